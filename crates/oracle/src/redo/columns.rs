//! Which column a name in redo means.
//!
//! LogMiner names a row's columns only if the table has had no DDL since. Otherwise it numbers them by their place
//! in the stored row, which changes when an earlier column is dropped. Up to the first drop in the stream, the
//! table's earlier description has the right numbers. After it the present one has, unless another drop follows;
//! that is seen before the rows are committed, and has the table read again.

use hashbrown::HashMap;
use wakeline_core::{Column, Position, SourceTable};

use crate::values::Decoder;
use crate::values::types::Wire;

/// A column that is delivered.
pub(super) struct Field {
    pub decoder: Decoder,
    pub has_default: bool,
    pub is_retired: bool,
}

impl Field {
    /// Whether its values are large objects that can still be read from the table.
    pub fn is_live_large(&self) -> bool {
        self.decoder.family.is_large() && !self.is_retired
    }
}

/// By place in the stored row, each column's field if it has one.
type Numbering = HashMap<usize, Option<usize>>;

pub(super) struct Columns {
    pub fields: Vec<Field>,
    by_name: HashMap<String, usize>,
    present: Numbering,
    /// Until a drop is met, or this position.
    earlier: Option<(Numbering, Position)>,
    /// The earlier columns are all still in their places.
    has_only_grown: bool,
    /// The stream began somewhere between the two descriptions.
    began_midway: bool,
    /// A value was placed by numbers that a later drop would disprove.
    has_guessed: bool,
}

pub(super) struct Unplaced;

impl Columns {
    pub fn new(table: &SourceTable) -> Self {
        let (now, earlier) = (&table.described.schema, table.earlier.as_ref());
        let (mut fields, mut by_id) = (Vec::new(), HashMap::new());
        for (index, column) in table.schema.columns.iter().enumerate() {
            let source = table.logged_column(index);
            let is_key = table.schema.key.contains(&index);
            if let Some((source, decoder)) = source.and_then(|it| Some((it, Decoder::of(it, index, is_key)?))) {
                by_id.insert(column.id, fields.len());
                fields.push(Field { decoder, has_default: Wire::of(source).has_default, is_retired: column.retired });
            }
        }
        let place = |column: &Column| (Wire::of(column).slot, by_id.get(&column.id).copied());
        let then = earlier.map_or(now, |earlier| &earlier.described.schema);
        let is_in_place = |old: &Column| now.column(old.id).is_some_and(|new| Wire::of(new).slot == Wire::of(old).slot);
        let has_only_grown = then.columns.iter().all(is_in_place);
        let until = earlier.map_or(Position(u128::MAX), |earlier| earlier.until);
        Self {
            by_name: fields.iter().enumerate().map(|(index, field)| (field.decoder.name.clone(), index)).collect(),
            fields,
            present: now.columns.iter().map(place).collect(),
            earlier: Some((then.columns.iter().map(place).collect(), until)),
            has_only_grown,
            began_midway: earlier.is_some_and(|earlier| table.read_from > earlier.since),
            has_guessed: false,
        }
    }

    /// `likely` is tried first, as columns mostly come in their order.
    #[inline]
    pub fn named(&self, name: &str, likely: usize) -> Option<usize> {
        match self.fields.get(likely) {
            Some(field) if field.decoder.name == name => Some(likely),
            _ => self.by_name.get(name).copied(),
        }
    }

    pub fn numbered(&mut self, number: usize, has_value: bool, at: Position) -> Result<Option<usize>, Unplaced> {
        let present = self.present.get(&number).copied().flatten();
        match &self.earlier {
            Some((_, until)) if at >= *until => return Ok(present),
            Some(_) if self.began_midway && !self.has_only_grown => return Err(Unplaced),
            Some((earlier, _)) if earlier.contains_key(&number) => return Ok(earlier[&number]),
            // A column that was added before others were dropped or renamed.
            Some(_) if !self.has_only_grown => return if has_value { Err(Unplaced) } else { Ok(None) },
            _ => {}
        }
        self.has_guessed |= present.is_some() && (has_value || self.earlier.is_none());
        Ok(present)
    }

    pub fn note_drop(&mut self) -> Result<(), Unplaced> {
        let has_misled = self.has_guessed;
        self.earlier = None;
        if has_misled { Err(Unplaced) } else { Ok(()) }
    }

    pub fn is_live(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|&field| !self.fields[field].is_retired)
    }
}
