//! The pipeline record in a catalog that holds nothing but tables: a property of an empty table of its own.
//!
//! A new epoch comes with a snapshot. An earlier writer's saves rest on the snapshot before, and so fail.

use base64::prelude::{BASE64_STANDARD, Engine};
use iceberg::spec::{NestedField, PartitionSpec, PrimitiveType, Schema, Type};
use parking_lot::Mutex;
use wakeline_core::{Error, PipelineRecord, Result, TableName};

use super::{Catalog, Entry, Properties, Swap};
use crate::errors::{invalid, overtaken};
use crate::iceberg::{add_idle_snapshot, usual_properties};
use crate::storage::Drafts;

const RECORD: &str = "wakeline.record";
const EPOCH: &str = "wakeline.epoch";

/// The table as it was last saved.
#[derive(Default)]
pub(super) struct Records(Mutex<Option<Entry>>);

fn name(pipeline: &str) -> TableName {
    TableName::new("wakeline", format!("pipeline_{:016x}", xxhash_rust::xxh3::xxh3_64(pipeline.as_bytes())))
}

fn epoch_of(entry: &mut Entry) -> Result<u64> {
    Ok(entry.property(EPOCH)?.and_then(|epoch| epoch.parse().ok()).unwrap_or(0))
}

pub(super) fn epoch(catalog: &Catalog, pipeline: &str) -> Result<u64> {
    catalog.load(&name(pipeline))?.as_mut().map_or(Ok(0), epoch_of)
}

pub(super) fn load(catalog: &Catalog, pipeline: &str) -> Result<Option<PipelineRecord>> {
    let Some(mut entry) = catalog.load(&name(pipeline))? else { return Ok(None) };
    let read = |text: &str| {
        let json = zstd::decode_all(&BASE64_STANDARD.decode(text).map_err(invalid)?[..]).map_err(invalid)?;
        PipelineRecord::from_json(str::from_utf8(&json).map_err(invalid)?)
    };
    entry.property(RECORD)?.map(read).transpose()
}

fn create(catalog: &Catalog, pipeline: &str) -> Result<Entry> {
    let field = NestedField::optional(1, "unused", Type::Primitive(PrimitiveType::Int));
    let schema = Schema::builder().with_fields([field.into()]).build().map_err(invalid)?;
    let mut properties = usual_properties();
    properties.insert("comment".into(), format!("Where Wakeline's pipeline {pipeline} stands. Do not drop it."));
    catalog.create(&name(pipeline), (schema, PartitionSpec::unpartition_spec()), false, properties)
}

impl Records {
    pub fn save(&self, catalog: &Catalog, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        let (pipeline, json) = (&record.pipeline, serde_json::to_vec(record).map_err(Error::internal)?);
        let packed = BASE64_STANDARD.encode(zstd::encode_all(&json[..], 3).map_err(Error::internal)?);
        let properties = Properties::from([(RECORD.into(), packed), (EPOCH.into(), record.epoch.to_string())]);
        let mut kept = self.0.lock();
        // What was kept may be outdated, which only an attempt shows.
        for known in [kept.take().filter(|_| record.epoch == expected_epoch), None] {
            let mut entry = match known.map_or_else(|| catalog.load(&name(pipeline)), |entry| Ok(Some(entry)))? {
                Some(entry) => entry,
                None if expected_epoch == 0 => create(catalog, pipeline)?,
                None => return Err(Error::taken_over(pipeline)),
            };
            if epoch_of(&mut entry)? != expected_epoch {
                return Err(Error::taken_over(pipeline));
            }
            let (mut drafts, mut expired) = (Drafts::default(), Vec::new());
            entry.folder("metadata").create()?;
            if record.epoch != expected_epoch && catalog.needs_snapshots() {
                let earlier = entry.metadata()?.snapshots().filter(|_| !catalog.dialect.does_own_upkeep());
                let (ids, lists): (Vec<_>, _) =
                    earlier.map(|it| (it.snapshot_id(), it.manifest_list().to_owned())).unzip();
                add_idle_snapshot(&mut entry, &mut drafts)?;
                entry.amend(|builder| Ok(builder.remove_snapshots(&ids)))?;
                expired = lists;
            }
            entry.amend(|builder| builder.set_properties(properties.clone()))?;
            if catalog.commit(&name(pipeline), &mut entry, None, &mut drafts)? == Swap::Done {
                entry.storage.remove_soon(expired);
                *kept = Some(entry);
                return Ok(());
            }
        }
        Err(overtaken())
    }
}
