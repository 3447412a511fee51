//! Tells which column each field of a logged row belongs to.
//!
//! The log names columns but does not number them, and the catalog shows only how the table was at the
//! last commit and how it is now. Fields come in the order of their numbers, and numbers are never
//! reused. So the count of fields tells which columns were there, whatever they were called, unless one
//! dropped column could stand in for another. Then the names decide, and that is marked as a guess.

use wakeline_core::{Column, Description, SourceTable};

use crate::catalog::Native;
use crate::values::{Declared, Decoder};
use crate::wire::{Malformed, Reader};

/// A Relation message.
pub(super) struct Relation {
    is_root: bool,
    sends_whole_rows: bool,
    fields: Vec<Announced>,
    /// The transaction that it came with.
    transaction: u32,
}

struct Announced {
    name: Vec<u8>,
    flagged: bool,
    type_oid: u32,
    modifier: i32,
}

/// How to read the rows of one leaf.
pub(super) struct Reading {
    pub fields: Vec<Field>,
    /// Retired columns that no field fills.
    pub absent: Vec<usize>,
    pub is_guess: bool,
}

pub(super) struct Field {
    /// `None` if the value is not wanted.
    pub decoder: Option<Decoder>,
    pub identifies: bool,
}

impl Relation {
    pub fn parse(mut message: Reader, is_root: bool, transaction: u32) -> Result<Self, Malformed> {
        message.c_string()?;
        message.c_string()?;
        let sends_whole_rows = message.u8()? == b'f';
        let mut fields = Vec::new();
        for _ in 0..message.u16()? {
            let (flagged, name) = (message.u8()? & 1 == 1, message.c_string()?.to_vec());
            fields.push(Announced { name, flagged, type_oid: message.u32()?, modifier: message.i32()? });
        }
        Ok(Self { is_root, sends_whole_rows, fields, transaction })
    }

    /// `None` if its rows cannot be read as the table's. With `early`, the table may have had an earlier shape.
    pub fn reading(&self, table: &SourceTable, early: bool, binary: bool, unchecked_text: bool) -> Option<Reading> {
        let earlier = table.earlier.as_ref().filter(|_| early);
        let (ids, mut is_guess) = match earlier {
            Some(earlier) => self.align(&earlier.described, table),
            None => (self.match_exactly(&table.described)?, false),
        };
        let schema = &table.schema;
        let mut fields = Vec::new();
        for (field, id) in self.fields.iter().zip(ids) {
            let live = schema.columns.iter().position(|column| Some(column.id) == id && !column.retired);
            let index = live.or_else(|| earlier?.dropped.get(&id?).copied());
            let descriptions = [Some(&table.described), earlier.map(|earlier| &earlier.described)];
            let known = descriptions.into_iter().flatten().find_map(|described| {
                let column = described.schema.column(id?)?;
                Declared::of(column).ok().filter(|declared| field.has_type(declared)).zip(Some(&column.kind))
            });
            let wire = known.map_or_else(|| Declared::built_in(field.type_oid), |(declared, _)| declared.wire);
            if index.is_some() && binary && !wire.has_binary() {
                return None;
            }
            let identifies = live.is_some_and(|index| schema.key.is_empty() || schema.key.contains(&index));
            if !self.sends_whole_rows && (schema.key.is_empty() || field.flagged != identifies) {
                earlier?;
                is_guess = true;
            }
            let natural = known.map(|(_, kind)| kind);
            fields.push(Field {
                decoder: index.map(|i| Decoder::new(schema, i, wire, natural, unchecked_text)),
                identifies,
            });
        }
        let is_filled = |index: &usize| fields.iter().flat_map(|field| &field.decoder).any(|d| d.column == *index);
        let absent = (0..schema.columns.len()).filter(|index| schema.columns[*index].retired && !is_filled(index));
        let absent = absent.collect();
        schema.key.iter().all(is_filled).then_some(Reading { fields, absent, is_guess })
    }

    /// A partition may order its columns differently.
    fn match_exactly(&self, now: &Description) -> Option<Vec<Option<i64>>> {
        let columns = &now.schema.columns;
        let id = |(place, field): (usize, &Announced)| {
            let column = if self.is_root { columns.get(place) } else { field.among(columns) }?;
            (field.is_named(column) && field.has_type(&Declared::of(column).ok()?)).then_some(Some(column.id))
        };
        (self.fields.len() == columns.len()).then(|| self.fields.iter().enumerate().map(id).collect())?
    }

    /// Each field's column, and whether that is a guess.
    fn align(&self, then: &Description, table: &SourceTable) -> (Vec<Option<i64>>, bool) {
        let (old, new) = (&then.schema, &table.described.schema);
        let mut all: Vec<i64> = old.columns.iter().chain(&new.columns).map(|column| column.id).collect();
        all.sort_unstable();
        all.dedup();
        let kept: Vec<i64> = all.iter().copied().filter(|&id| old.column(id).and(new.column(id)).is_some()).collect();
        let appended = all.iter().filter(|&&id| id > then.last_column).count();
        let none_unseen = table.described.last_column - then.last_column == appended as i64;
        let only_appended = kept.len() + appended == all.len();
        let count = self.fields.len();
        let by_count = match count {
            _ if count == kept.len() => Some(&kept[..]),
            _ if none_unseen && (only_appended || count == all.len()) => all.get(..count),
            _ => None,
        };
        if let Some(ids) = by_count.filter(|_| self.is_root) {
            return (ids.iter().copied().map(Some).collect(), false);
        }

        let mut is_guess = by_count.is_none();
        let id = |field: &Announced| match (field.among(&old.columns), field.among(&new.columns)) {
            (Some(old), Some(new)) if old.id != new.id => {
                is_guess = true;
                Some(if self.precedes(table, new) { old.id } else { new.id })
            }
            (old, new) => old.or(new).map(|column| column.id),
        };
        let mut ids: Vec<Option<i64>> = self.fields.iter().map(id).collect();
        for place in 0..ids.len() {
            if ids[..place].contains(&ids[place]) {
                ids[place] = None;
            }
        }
        is_guess |= by_count.is_some_and(|sure| sure.iter().any(|id| !ids.contains(&Some(*id))));
        (ids, is_guess)
    }

    /// Whether this came in a transaction that began before the one that last altered the column.
    fn precedes(&self, table: &SourceTable, column: &Column) -> bool {
        let altered_in = Native::of(table).ok().and_then(|native| native.altered_in.get(&column.id));
        altered_in.is_some_and(|other| (self.transaction.wrapping_sub(*other) as i32) < 0)
    }
}

impl Announced {
    fn is_named(&self, column: &Column) -> bool {
        column.name.as_bytes() == self.name
    }

    fn among<'a>(&self, columns: &'a [Column]) -> Option<&'a Column> {
        columns.iter().find(|column| self.is_named(column))
    }

    fn has_type(&self, declared: &Declared) -> bool {
        (self.type_oid, self.modifier) == (declared.oid, declared.modifier)
    }
}
