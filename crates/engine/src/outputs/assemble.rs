//! Gathers rows' values from a slice of changes.
//!
//! A value that an update did not send comes from an earlier change or from the destination's row.
//! While the replay overlaps a copy, that row may be missing, or newer than the change. A newer value
//! under the same key does no harm, as the change that set it is still to come. But a value that
//! follows its row to another key would stay wrong, so those, like the missing ones, are read from
//! the source; and a shadow is then not published until the replay has passed that reading. The same
//! holds for a table that is meant to lack some rows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use wakeline_core::{
    Changes, Error, Extra, Fault, Matches, Op, Position, Result, TableSchema, Transaction, encode_keys,
};

use super::form::{texts, times};
use super::{Target, count_unfit, raw};
use crate::fold::{Image, Place, Tolerance, Unsent, Version, diverged};
use crate::jobs::Task;

#[derive(Clone, Copy, Default)]
pub(crate) struct Policy {
    pub tolerance: Tolerance,
    /// Upserts or not, the destination has each row that is updated. If it seems not to, the source spells
    /// the key in another way now, and the old spelling would stay.
    pub has_updated_rows: bool,
    /// Values that the destination cannot supply are read from the source.
    pub rereads: bool,
    /// Before this, the destination's row may be newer than a change.
    pub overlaps_until: Position,
    /// The same for its retired columns, which no reading since the last commit has touched.
    pub retired_overlap_until: Position,
    /// The columns from here on are retired.
    pub live: usize,
    /// The destination defers, and its rows are a state that the source had.
    pub may_defer: bool,
}

impl Policy {
    pub fn trusts(&self, unsent: &Unsent) -> bool {
        let lacks_live = unsent.columns.iter().any(|(column, origin)| *column < self.live && origin.is_none());
        let is_settled = |moved| moved >= self.overlaps_until || !lacks_live && moved >= self.retired_overlap_until;
        !self.rereads || unsent.moved_at.is_none_or(is_settled)
    }
}

/// A row that is to be written.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub image: &'a Image,
    pub version: &'a Version,
    /// The change that it stands for: the version's beginning or its end.
    pub at: Place,
    pub is_deletion: bool,
}

impl<'a> Row<'a> {
    pub fn begun(version: &'a Version) -> Self {
        Self { image: &version.image, version, at: version.image.place, is_deletion: false }
    }
}

/// Takes rows with their values, in the layout of [`TableSchema::arrow`].
pub(super) type Sink<'s, 'a> = &'s mut dyn FnMut(&[Row<'a>], RecordBatch) -> Result<()>;

/// Rows for which the destination has been asked.
pub(super) struct Lookup<'a> {
    complete: Vec<Row<'a>>,
    /// By the index of the key that was looked up.
    waiting: Vec<Vec<Row<'a>>>,
    untrusted: Vec<Row<'a>>,
    matches: Option<Matches>,
}

/// Rows that wait for the values of the same key.
#[derive(Default)]
struct Groups<'a, 'k> {
    by_key: HashMap<&'k [u8], usize>,
    rows: Vec<Vec<Row<'a>>>,
    /// For each group, a change that has its key.
    places: Vec<Place>,
}

impl<'a, 'k> Groups<'a, 'k> {
    fn new(rows: Vec<Row<'a>>, places: Vec<Place>, keys: impl Iterator<Item = &'k [u8]>) -> Self {
        let mut groups = Self::default();
        for ((row, place), key) in rows.into_iter().zip(places).zip(keys) {
            let group = *groups.by_key.entry(key).or_insert(groups.rows.len());
            if group == groups.rows.len() {
                groups.rows.push(Vec::new());
                groups.places.push(place);
            }
            groups.rows[group].push(row);
        }
        groups
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub task: &'a Task,
    pub batches: &'a [Arc<Changes>],
}

impl<'a> Slice<'a> {
    const BATCH_ROWS: usize = 8192;
    const BATCH_BYTES: usize = 4 << 20;

    pub(super) fn schema(&self) -> &'a TableSchema {
        &self.task.shape.layout.schema
    }

    pub(super) fn op(&self, (batch, row): Place) -> Op {
        self.batches[batch].op(row)
    }

    pub(super) fn transaction(&self, (batch, row): Place) -> Transaction {
        self.batches[batch].transaction(row)
    }

    /// The identity columns of the changes at `places`.
    pub(super) fn identities(&self, places: &[Place]) -> Result<Vec<ArrayRef>> {
        self.schema().identity().into_iter().map(|column| self.gather(None, column, places)).collect()
    }

    /// One column's values at `places`. `extra` counts as the batch after the last.
    fn gather(&self, extra: Option<&RecordBatch>, column: usize, places: &[Place]) -> Result<ArrayRef> {
        let batches = self.batches.iter().map(|changes| changes.rows()).chain(extra);
        let arrays: Vec<&dyn Array> = batches.map(|rows| &**rows.column(column)).collect();
        Ok(arrow_select::interleave::interleave(&arrays, places)?)
    }

    /// Images for the stored ones among `versions`, for [`Self::deletions`].
    pub(super) fn stored_images(&self, versions: &[&Version]) -> Vec<Image> {
        let stored = versions.iter().filter(|version| version.stored);
        stored.map(|version| Image::stored(self.schema(), version.image.place)).collect()
    }

    /// A row for the end of each version, with the values that it last had.
    pub(super) fn deletions(&self, versions: &[&'a Version], stored: &'a [Image]) -> Vec<Row<'a>> {
        let mut stored = stored.iter();
        let row = |&version: &&'a Version| {
            let image = if version.stored { stored.next()? } else { &version.image };
            Some(Row { image, version, at: version.end?, is_deletion: true })
        };
        versions.iter().filter_map(row).collect()
    }

    /// `_wl_op` and `_wl_committed_at`.
    pub(super) fn stamps(&self, rows: &[Row]) -> Vec<(Extra, ArrayRef)> {
        let op = |row: &Row| match self.op(row.at) {
            _ if row.is_deletion => "d",
            Op::Insert => "c",
            _ => "u",
        };
        let time = |row: &Row| Some(self.transaction(row.at).committed_at);
        vec![(Extra::Op, texts(rows.iter().map(op))), (Extra::CommittedAt, times(rows.iter().map(time)))]
    }

    /// Asks `target`, as it is now, for the values that the changes lack.
    pub(super) fn look_up(
        &self,
        target: &mut Target,
        rows: Vec<Row<'a>>,
        trusts: impl Fn(&Unsent) -> bool,
    ) -> Result<Lookup<'a>> {
        let mut lookup = Lookup { complete: Vec::new(), waiting: Vec::new(), untrusted: Vec::new(), matches: None };
        let (mut lacking, mut places) = (Vec::new(), Vec::new());
        for row in rows {
            match row.image.lacking().map(|unsent| unsent.old_key.filter(|_| trusts(unsent))) {
                None => lookup.complete.push(row),
                Some(None) => lookup.untrusted.push(row),
                Some(Some(place)) => {
                    lacking.push(row);
                    places.push(place);
                }
            }
        }
        if lacking.is_empty() {
            return Ok(lookup);
        }
        let keys = encode_keys(&self.identities(&places)?)?;
        let Groups { rows, places, .. } = Groups::new(lacking, places, keys.iter().map(|key| key.data()));
        lookup.waiting = rows;
        lookup.matches = Some(target.writer.previous(&target.form.keys(self.identities(&places)?, false))?);
        Ok(lookup)
    }

    /// Hands over the rows whose values are now known, and returns the rest.
    pub(super) fn complete(&self, mut lookup: Lookup<'a>, sink: Sink<'_, 'a>) -> Result<Vec<Row<'a>>> {
        self.write(&lookup.complete, None, sink)?;
        for found in lookup.matches.into_iter().flatten() {
            let (groups, values) = found?;
            self.write_groups(&mut lookup.waiting, groups.into_iter().map(Some), &values, sink)?;
        }
        lookup.untrusted.extend(lookup.waiting.into_iter().flatten());
        Ok(lookup.untrusted)
    }

    /// Writes, for each row of `values`, the group of rows that waits for it.
    fn write_groups(
        &self,
        waiting: &mut [Vec<Row<'a>>],
        groups: impl Iterator<Item = Option<usize>>,
        values: &RecordBatch,
        sink: Sink<'_, 'a>,
    ) -> Result<()> {
        let (mut rows, mut origins) = (Vec::new(), Vec::new());
        for (origin, group) in groups.enumerate() {
            rows.extend(group.and_then(|group| waiting.get_mut(group)).map(std::mem::take).unwrap_or_default());
            origins.resize(rows.len(), origin);
        }
        self.write(&rows, Some((values, &origins)), sink)
    }

    /// Hands over what [`Self::complete`] could not. Returns how far the source's log reached, if it was read.
    pub(super) fn complete_otherwise(
        &self,
        mut rows: Vec<Row<'a>>,
        policy: Policy,
        sink: Sink<'_, 'a>,
    ) -> Result<Option<Position>, Fault> {
        if !rows.is_empty() && !policy.tolerance.upserts {
            return Err(diverged());
        }
        rows.retain(|row| !row.version.stored);
        let (live, shape, source) = (self.schema().live(), &self.task.shape, &self.task.context.plan.source);
        let is_reread = |row: &Row| policy.rereads && row.image.missing().any(|column| column < live);
        let (reread, mut blank): (Vec<Row>, Vec<Row>) = rows.into_iter().partition(is_reread);
        if reread.is_empty() {
            return Ok(self.write(&blank, None, sink).map(|()| None)?);
        }
        if !shape.can_read_by_key() {
            return Err(Error::stale(
                "an update left out a large value that the destination does not have; REPLICA IDENTITY FULL avoids that",
            ).into());
        }

        let places: Vec<Place> = reread.iter().map(|row| row.image.place).collect();
        let keys = encode_keys(&self.identities(&places)?)?;
        let Groups { by_key, rows: mut waiting, places } =
            Groups::new(reread, places, keys.iter().map(|key| key.data()));
        source.read_keys(&shape.source, &self.identities(&places)?, &mut |values| {
            let values = shape.screen.rows(values)?;
            count_unfit(self.schema(), &values, |_| true, self.task.context.plan.on_unfit)?;
            // The source's idea of equal keys can be wider than ours.
            let found = encode_keys(values.project(&self.schema().key)?.columns())?;
            Ok(self.write_groups(
                &mut waiting,
                found.iter().map(|key| by_key.get(key.data()).copied()),
                &values,
                sink,
            )?)
        })?;
        self.task.require_unaltered()?;
        // The rest have since been deleted or moved. They hold NULLs until the replay gets there.
        blank.extend(waiting.into_iter().flatten());
        self.write(&blank, None, sink)?;
        Ok(Some(source.current_position()?))
    }

    /// `fallback` has, for each row, a row with the values that no change sent. Without it they are NULL.
    pub(super) fn write(
        &self,
        rows: &[Row<'a>],
        fallback: Option<(&RecordBatch, &[usize])>,
        sink: Sink<'_, 'a>,
    ) -> Result<()> {
        let (mut start, mut bytes) = (0, 0);
        for (index, row) in rows.iter().enumerate() {
            // One large value can be repeated by any number of small updates.
            for &(column, origin) in row.image.unsent.iter().flat_map(|unsent| &unsent.columns) {
                let origin = origin.map(|(batch, row)| (self.batches[batch].rows(), row));
                let origin = origin.or(fallback.map(|(values, origins)| (values, origins[index])));
                bytes += origin.map_or(0, |(values, row)| weight(values.column(column), row));
            }
            let end = index + 1;
            if end == rows.len() || end - start == Self::BATCH_ROWS || bytes >= Self::BATCH_BYTES {
                let fallback = fallback.map(|(values, origins)| (values, &origins[start..end]));
                sink(&rows[start..end], self.assemble(&rows[start..end], fallback)?)?;
                (start, bytes) = (end, 0);
            }
        }
        Ok(())
    }

    fn assemble(&self, rows: &[Row], fallback: Option<(&RecordBatch, &[usize])>) -> Result<RecordBatch> {
        let (schema, extra) = (self.schema(), fallback.map(|(values, _)| values));
        let places: Vec<Place> = rows.iter().map(|row| row.image.place).collect();
        let rows_of = |batch: usize| self.batches.get(batch).map(|changes| changes.rows()).or(extra);
        let mut patched: BTreeMap<usize, Vec<Place>> = BTreeMap::new();
        let raw = raw::build(rows.len(), |index| {
            let image = rows[index].image;
            let mut unfit = raw::unfit_values(self.batches[image.place.0].rows(), image.place.1)?;
            for &(column, origin) in image.unsent.iter().flat_map(|unsent| &unsent.columns) {
                let origin = origin.or(fallback.map(|(_, origins)| (self.batches.len(), origins[index])));
                if let Some((origin, values)) = origin.and_then(|origin| Some((origin, rows_of(origin.0)?))) {
                    patched.entry(column).or_insert_with(|| places.clone())[index] = origin;
                    unfit.extend(raw::unfit_values(values, origin.1)?.remove_entry(&schema.columns[column].name));
                }
            }
            Ok(unfit)
        })?;
        let column = |column| self.gather(extra, column, patched.get(&column).unwrap_or(&places));
        let columns = (0..schema.columns.len()).map(column).chain([Ok(raw)]);
        Ok(RecordBatch::try_new(schema.arrow(), columns.collect::<Result<_>>()?)?)
    }
}

/// About how many bytes a value takes.
fn weight(values: &ArrayRef, row: usize) -> usize {
    match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().value_length(row) as usize,
        DataType::Binary => values.as_binary::<i32>().value_length(row) as usize,
        DataType::List(_) => values.as_list::<i32>().value(row).to_data().get_slice_memory_size().unwrap_or(0),
        _ => 8,
    }
}
