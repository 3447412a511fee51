//! Writes the live rows of some files again, while the table goes on changing.
//!
//! Data files never change, so all that can happen to an input meanwhile is that it loses rows or leaves the table.
//! Either way those rows are no longer in the table by way of that file, wherever else they may be. Deleting just their
//! copies from the output makes it equal to what is left of the inputs, and so one can take the other's place.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch};
use iceberg::spec::{DataFile, ManifestEntry, NestedField, PrimitiveType, Schema, Type};
use roaring::RoaringBitmap;
use wakeline_core::{Error, Result, Stop};

use super::plan::Group;
use crate::data::{Rows, damaged};
use crate::errors::invalid;
use crate::storage::Drafts;
use crate::tables::files::read_rows;
use crate::tables::format::Listing;
use crate::tables::live_file::LiveFile;
use crate::tables::rows::Mould;
use crate::tables::schema;
use crate::tables::target::Target;

/// Format version 3 wants a row to keep these when it moves.
const LINEAGE: [(i32, &str); 2] = [(2_147_483_540, "_row_id"), (2_147_483_539, "_last_updated_sequence_number")];

type Inputs = Vec<(Arc<str>, LiveFile)>;

pub(super) struct Compaction {
    mould: Mould,
    groups: Vec<Inputs>,
    /// If rows have a lineage, what tells it.
    lineage: Option<Listing>,
}

pub(in crate::tables) struct Compacted {
    merges: Vec<Merge>,
    drafts: Drafts,
}

struct Merge {
    /// Each with the rows that were copied.
    inputs: Vec<(Arc<str>, RoaringBitmap)>,
    outputs: Vec<DataFile>,
    /// For each row of the outputs, its number among the copied rows. Empty if none has moved.
    order: Vec<u32>,
}

impl Compaction {
    /// The target must have no uncommitted work.
    pub fn new(target: &Target, groups: Vec<Group>, lineage: Option<Listing>) -> Self {
        let files: HashMap<_, _> = target.files.iter().collect();
        let inputs =
            |group: Group| group.into_iter().filter_map(|it| Some((it.clone(), (*files.get(&it)?).clone()))).collect();
        let groups = groups.into_iter().map(inputs).collect();
        Self { mould: target.mould.clone(), groups, lineage }
    }

    pub fn run(mut self, stop: &Stop) -> Result<Compacted> {
        let (storage, mut entries) = (self.mould.folder.storage.clone(), HashMap::new());
        let inputs = || self.groups.iter().flatten();
        let deletes = inputs().flat_map(|(_, file)| &file.delete_files).map(|file| &*file.location);
        storage.prefetch(
            inputs().filter(|(_, file)| file.bytes < 1 << 16).map(|(location, _)| &**location).chain(deletes),
        );
        if let Some(listing) = self.lineage {
            let wanted: HashSet<_> = inputs().map(|(location, _)| location).collect();
            let found = listing(&|file| wanted.contains(&file.location))?;
            entries.extend(found.into_iter().map(|entry| (entry.file_path().to_owned(), entry)));
            let own = self.mould.schema.as_struct().fields().iter().cloned();
            let more =
                LINEAGE.map(|(id, name)| NestedField::optional(id, name, Type::Primitive(PrimitiveType::Long)).into());
            self.mould.layout =
                schema::layout(&Schema::builder().with_fields(own.chain(more)).build().map_err(invalid)?)?;
        }

        let mut compacted = Compacted { merges: Vec::new(), drafts: Drafts::default() };
        for group in self.groups {
            let (mut writer, mut inputs) = (self.mould.writer().noting_order(), Vec::new());
            for (location, mut file) in group {
                let mut copied = RoaringBitmap::new();
                copied.insert_range(..file.rows as u32);
                let deleted = file.deleted(&storage)?;
                copied -= &*deleted;
                let (mut positions, expected) = (copied.iter(), writer.rows() + copied.len());
                for rows in read_rows(&storage, &location, &self.mould.layout, Rows::Except(deleted))? {
                    let rows = stop.check().and(rows)?;
                    writer.write(&match entries.get(&*location) {
                        Some(entry) => with_lineage(&rows, entry, &mut positions)?,
                        None => rows,
                    })?;
                }
                if writer.rows() != expected {
                    return Err(damaged(&location, "it has another number of rows than its manifest says"));
                }
                inputs.push((location, copied));
            }
            let outputs = writer.finish(&mut compacted.drafts)?;
            compacted.merges.push(Merge { inputs, outputs, order: writer.take_order() });
        }
        compacted.drafts.settle().map(|()| compacted)
    }
}

/// Fills in what rows inherit from their file.
fn with_lineage(
    rows: &RecordBatch,
    entry: &ManifestEntry,
    positions: &mut impl Iterator<Item = u32>,
) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    if let ([.., ids, sequences], Some(first)) = (&mut columns[..], entry.data_file.first_row_id()) {
        let inherited =
            ids.as_primitive::<Int64Type>().iter().zip(positions).map(|(id, row)| id.or(first.checked_add(row.into())));
        *ids = Arc::new(Int64Array::from_iter(inherited.collect::<Vec<_>>()));
        let inherited = sequences.as_primitive::<Int64Type>().iter().map(|number| number.or(entry.sequence_number));
        *sequences = Arc::new(Int64Array::from_iter(inherited));
    }
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

impl Compacted {
    /// Puts the outputs in the place of the inputs. Returns whether any of those were left.
    pub fn adopt(mut self, target: &mut Target) -> Result<bool> {
        let (rows, mut replaced) = (target.files.rows(), HashSet::new());
        let mut unused = Vec::new();
        for Merge { inputs, outputs, order } in self.merges {
            let (mut lost, mut start) = (RoaringBitmap::new(), 0);
            for (location, copied) in &inputs {
                let count = copied.len() as u32;
                match target.files.deleted(location)? {
                    Some(deleted) => {
                        lost.extend((deleted & copied).iter().map(|row| start + copied.rank(row) as u32 - 1))
                    }
                    None => drop(lost.insert_range(start..start + count)),
                }
                start += count;
            }
            let places: Vec<_> =
                outputs.iter().map(|file| (file.file_path().to_owned(), file.record_count() as u32)).collect();
            if start > 0 && lost.len() == u64::from(start) {
                unused.extend(places.into_iter().map(|(location, _)| location));
                continue;
            }
            if !order.is_empty() {
                lost =
                    order.iter().zip(0..).filter(|(number, _)| lost.contains(**number)).map(|(_, row)| row).collect();
            }
            target.files.add(outputs);
            let mut start = 0;
            for (location, count) in places {
                lost.range(start..start + count)
                    .try_for_each(|row| target.files.delete(&location, row - start).map(drop))?;
                start += count;
            }
            replaced.extend(inputs.into_iter().map(|(location, _)| location));
        }
        if !target.files.remove_files(|location, _| replaced.contains(location)) {
            return Ok(false);
        }
        if target.files.rows() != rows {
            return Err(Error::internal("compaction would have changed the number of rows"));
        }
        target.files.storage.remove_soon(unused);
        target.drafts.absorb(&mut self.drafts).map(|()| true)
    }
}
