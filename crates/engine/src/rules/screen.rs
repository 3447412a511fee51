//! Filters and masks rows on their way from the source.
//!
//! What comes out may be spilled to disk, buffers and all. So kept values are copied into new buffers: hiding the
//! others behind a null or a slice would leave their bytes in place.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use wakeline_core::{Capabilities, Changes, Error, Fault, Op, Result, TableSchema};

use super::mask::Masking;
use super::predicate::Predicate;
use super::verdicts::Judge;
use crate::outputs::fit;

/// Turns rows of [`Self::read_schema`] into rows of the landing columns, the retired ones and `_wl_raw`.
#[derive(Clone, Debug)]
pub(crate) struct Screen {
    read: TableSchema,
    layout: SchemaRef,
    /// For each column that lands or is retired. Those come first in `read`.
    masks: Vec<Option<Masking>>,
    predicate: Option<Predicate>,
    /// The columns that the predicate reads.
    reads: Vec<usize>,
    /// The names whose entries leave `_wl_raw`.
    hidden: Vec<String>,
    /// The destination's columns, and what it cannot hold.
    fitting: (TableSchema, Capabilities),
}

/// For each row of the output, the input row that a value comes from, or [`BLANK`].
type Picks = [(usize, usize)];

const BLANK: (usize, usize) = (1, 0);

/// By row, the entries that were taken out of `_wl_raw`.
type Withheld = BTreeMap<usize, BTreeMap<String, String>>;

impl Screen {
    pub(super) fn new(
        read: TableSchema,
        layout: SchemaRef,
        masks: Vec<Option<Masking>>,
        predicate: Option<Predicate>,
    ) -> Self {
        let columns = || read.columns.iter().enumerate();
        let is_read = |name: &str| predicate.as_ref().is_some_and(|predicate| predicate.reads(name));
        let reads =
            columns().filter(|(_, column)| !column.retired && is_read(&column.name)).map(|(index, _)| index).collect();
        let hidden = columns().filter(|(index, _)| !matches!(masks.get(*index), Some(None)));
        let hidden = hidden.map(|(_, column)| column.name.clone()).collect();
        Self { read, layout, masks, predicate, reads, hidden, fitting: Default::default() }
    }

    pub fn fitting(self, schema: TableSchema, limits: Capabilities) -> Self {
        Self { fitting: (schema, limits), ..self }
    }

    fn fit(&self, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(fit(&self.fitting.0, rows, self.fitting.1)?.0)
    }

    /// What the source is to deliver: the landing columns with their types before masking, the retired ones, and
    /// those that only the row filter needs.
    pub fn read_schema(&self) -> &TableSchema {
        &self.read
    }

    /// Filters and masks the rows of a copy.
    pub fn rows(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let Some(predicate) = &self.predicate else { return self.unfiltered(rows) };
        let picks: Vec<_> = predicate.passes(&rows, &self.reads)?.set_indices().map(|row| (0, row)).collect();
        self.land(&rows, Some((&picks, &picks)))
    }

    /// Masks every row, whatever the row filter says of it.
    pub(super) fn unfiltered(&self, rows: RecordBatch) -> Result<RecordBatch> {
        if self.hidden.is_empty() { self.fit(rows) } else { self.land(&rows, None) }
    }

    pub fn changes(&self, changes: Changes) -> Result<Changes> {
        if self.hidden.is_empty() && self.predicate.is_none() {
            return self.fit(changes.rows().clone()).map(|rows| changes.with_rows(rows));
        }
        let passing =
            self.predicate.as_ref().map(|predicate| predicate.passes(changes.rows(), &self.reads)).transpose()?;
        let is_keyed = !self.read.key.is_empty();
        let judge = Judge {
            changes: &changes,
            passes: &|row| passing.as_ref().is_none_or(|passing| passing.value(row)),
            is_keyed,
            knows_old_rows: !is_keyed || self.reads.iter().all(|column| self.read.key.contains(column)),
            reads: &self.reads,
        };
        let kept = judge.verdicts();
        let pick = |&(row, op): &(usize, Op)| match op {
            Op::Truncate | Op::Fault => (BLANK, BLANK),
            Op::Before | Op::Delete if is_keyed => ((0, row), BLANK),
            _ => ((0, row), (0, row)),
        };
        let (keys, others): (Vec<_>, Vec<_>) = kept.iter().map(pick).unzip();
        let rows = self.land(changes.rows(), Some((&keys, &others)))?;
        let stays_unsent =
            |column: usize| self.masks.get(column).is_some_and(|mask| mask.as_ref().is_none_or(Masking::is_hash));
        changes.rewrite(&kept, rows, stays_unsent, |row| self.cannot_judge(judge.unsent_input(row)))
    }

    fn cannot_judge(&self, column: Option<usize>) -> Fault {
        let name = column.map_or("", |column| &self.read.columns[column].name);
        let cause = format!("an update did not send column {name:?}, which `where` needs");
        Error::blocked(cause, "Give the table REPLICA IDENTITY FULL, then run `wakeline resync` for it.").into()
    }

    /// `picks` are those for the key columns and those for the others. With none, every row lands whole.
    fn land(&self, rows: &RecordBatch, picks: Option<(&Picks, &Picks)>) -> Result<RecordBatch> {
        if rows.num_columns() != self.read.columns.len() + 1 {
            return Err(Error::internal("rows do not have the columns that were asked for"));
        }
        let len = picks.map_or(rows.num_rows(), |(keys, _)| keys.len());
        let picked = |index: usize| match picks {
            Some((keys, others)) => {
                gather(rows.column(index), if self.read.key.contains(&index) { keys } else { others })
            }
            None => Ok(rows.column(index).clone()),
        };
        let (raw, withheld) = self.withhold(picked(self.read.columns.len())?)?;
        let mut columns = Vec::with_capacity(self.masks.len() + 1);
        for (index, (column, mask)) in self.read.columns.iter().zip(&self.masks).enumerate() {
            columns.push(match mask {
                None => picked(index)?,
                Some(Masking::Null) => new_null_array(&column.kind.arrow(), len),
                Some(Masking::Constant(_, value)) => {
                    let is_blank = |row: usize| picks.is_some_and(|(_, others)| others[row] == BLANK);
                    gather(value, &(0..len).map(|row| if is_blank(row) { BLANK } else { (0, 0) }).collect::<Vec<_>>())?
                }
                Some(Masking::Hash(key)) => {
                    let unfit = |row: usize| withheld.get(&row)?.get(&column.name).map(String::as_str);
                    key.hash(&picked(index)?, &column.kind, unfit)?
                }
            });
        }
        columns.push(raw);
        self.fit(RecordBatch::try_new(self.layout.clone(), columns)?)
    }

    fn withhold(&self, raw: ArrayRef) -> Result<(ArrayRef, Withheld)> {
        let mut withheld = Withheld::new();
        if self.hidden.is_empty() || raw.null_count() == raw.len() {
            return Ok((raw, withheld));
        }
        // The parser's own message could quote a value.
        let malformed = || Error::internal("_wl_raw is not a JSON object of texts");
        let mut rest = Vec::with_capacity(raw.len());
        for (row, json) in raw.as_string_opt::<i32>().ok_or_else(malformed)?.iter().enumerate() {
            let entries =
                json.map(serde_json::from_str::<BTreeMap<String, String>>).transpose().map_err(|_| malformed())?;
            let (taken, left): (BTreeMap<_, _>, BTreeMap<_, _>) =
                entries.into_iter().flatten().partition(|(name, _)| self.hidden.contains(name));
            rest.push((!left.is_empty()).then(|| left.into_iter().collect::<serde_json::Value>().to_string()));
            if !taken.is_empty() {
                withheld.insert(row, taken);
            }
        }
        Ok((Arc::new(StringArray::from(rest)), withheld))
    }
}

/// Not `take`, which leaves another row's value under a null.
fn gather(values: &ArrayRef, picks: &Picks) -> Result<ArrayRef> {
    Ok(interleave(&[values, &new_null_array(values.data_type(), 1)], picks)?)
}
