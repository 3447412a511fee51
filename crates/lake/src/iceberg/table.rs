//! A table in the catalog, and what Wakeline notes in its properties.

use iceberg::spec::{FormatVersion, PartitionSpec, Schema, TableMetadata};
use wakeline_core::{Checkpoint, Error, Lease, Result, TableName};

use super::hint::Hint;
use super::manifests::Version;
use super::{Place, add_idle_snapshot};
use crate::catalog::{Entry, Properties, Swap};
use crate::errors::{invalid, overtaken};
use crate::readers::Deletion;
use crate::storage::{Drafts, local};
use crate::tables::format::Format;

pub(super) const CHECKPOINT: &str = "wakeline.checkpoint";
const SOURCE_TABLE: &str = "wakeline.source-table";
/// Until the first commit after a rename.
pub(super) const FORMER_SOURCE_TABLE: &str = "wakeline.former-source-table";
/// The snapshot and schema of `main` that the checkpoint speaks of.
pub(super) const SNAPSHOT_ID: &str = "wakeline.snapshot-id";
pub(super) const SCHEMA_ID: &str = "wakeline.schema-id";
/// A shadow's fields are not in the table's own count.
pub(super) const LAST_FIELD_ID: &str = "wakeline.last-field-id";
/// How the rows on `main` are deleted.
pub(super) const DELETES: &str = "wakeline.deletes";

pub(super) struct Table {
    pub place: Place,
    pub entry: Entry,
    pub deletion: Deletion,
    /// The highest that any file may have.
    pub last_field_id: i32,
    /// What the next commit builds on.
    pub version: Version,
}

pub(crate) fn usual_properties() -> Properties {
    let properties = [
        ("write.parquet.compression-codec", "zstd"),
        ("write.delete.granularity", "file"),
        ("write.metadata.delete-after-commit.enabled", "true"),
        ("write.metadata.previous-versions-max", "20"),
    ];
    properties.map(|(key, value)| (key.into(), value.into())).into()
}

impl Table {
    pub fn new(place: &Place, mut entry: Entry) -> Result<Self> {
        let metadata = entry.metadata()?;
        if metadata.format_version() == FormatVersion::V1 {
            return Err(invalid("its format version is 1"));
        }
        let deletion = place.lake.audience.deletion(metadata.format_version() == FormatVersion::V3)?;
        let last_field_id = metadata.last_column_id().max(number(metadata, LAST_FIELD_ID).unwrap_or(0));
        Ok(Self { place: place.clone(), entry, deletion, last_field_id, version: Version::default() })
    }

    /// A REST catalog has the table before its first commit, and so before it has a checkpoint.
    pub fn load(place: &Place) -> Result<Option<(Self, Option<Checkpoint>)>> {
        let Some(mut entry) = place.lake.catalog.load(&place.name)? else { return Ok(None) };
        let properties = entry.metadata()?.properties();
        let source = |key| properties.get(key).and_then(|text| serde_json::from_str::<TableName>(text).ok());
        let owner = source(SOURCE_TABLE).ok_or_else(|| taken(place, "another program"))?;
        let is_half_renamed =
            source(FORMER_SOURCE_TABLE).as_ref() == Some(&place.source) && place.lake.name_of(&owner) != place.name;
        if owner != place.source && !is_half_renamed {
            return Err(taken(place, "another source table"));
        }
        let checkpoint = properties.get(CHECKPOINT).map(|text| Checkpoint::from_json(text)).transpose()?;
        if checkpoint.is_none() && entry.metadata()?.current_snapshot().is_some() {
            return Err(taken(place, "another program"));
        }
        require_at_home(place, &entry)?;
        Ok(Some((Self::new(place, entry)?, checkpoint)))
    }

    /// The catalog may give the schema other field ids.
    pub fn create(place: &Place, lease: &Lease, schema: Schema, spec: PartitionSpec) -> Result<Self> {
        let mut properties = usual_properties();
        properties.insert(SOURCE_TABLE.into(), json(&place.source)?);
        let is_version_3 = place.lake.audience.wanted == Deletion::Vectors;
        place.lake.catalog.require(lease)?;
        Self::new(place, place.lake.catalog.create(&place.name, (schema, spec), is_version_3, properties)?)
    }

    /// Makes the entry's amendments the table's.
    pub fn save(&mut self, lease: &Lease, drafts: &mut Drafts) -> Result<()> {
        let outcome = self.place.lake.catalog.commit(&self.place.name, &mut self.entry, Some(lease), drafts)?;
        conclude(outcome, &self.place, &self.entry)
    }

    pub fn move_to(mut self, to: &Place, lease: &Lease) -> Result<()> {
        let (from, mut drafts) = (&self.place, Drafts::default());
        let names = [(SOURCE_TABLE.into(), json(&to.source)?), (FORMER_SOURCE_TABLE.into(), json(&from.source)?)];
        self.entry.amend(|builder| builder.set_properties(names.into()))?;
        if from.lake.catalog.needs_snapshots() {
            add_idle_snapshot(&mut self.entry, &mut drafts)?;
        }
        let give_up_name = || Hint::of(from).filter(|_| from.name != to.name).map_or(Ok(()), |hint| hint.remove());
        let names = (&from.name, &to.name);
        conclude(from.lake.catalog.rename(names, &mut self.entry, lease, &mut drafts, give_up_name)?, to, &self.entry)
    }
}

/// A table that was never committed leaves no empty folders.
impl Drop for Table {
    fn drop(&mut self) {
        if self.entry.location.is_none() && Hint::of(&self.place).is_some() {
            let home = local::path(&self.entry.home);
            let _ = [home.join("data"), home.join("metadata"), home].iter().try_for_each(std::fs::remove_dir);
        }
    }
}

fn conclude(outcome: Swap, place: &Place, entry: &Entry) -> Result<()> {
    match outcome {
        Swap::Outdated => Err(overtaken()),
        Swap::NameTaken => Err(taken(place, "another source table or program")),
        Swap::Done => {
            Hint::of(place).zip(entry.location.as_ref()).into_iter().for_each(|(hint, at)| hint.write(at));
            Ok(())
        }
    }
}

/// Metadata names files by absolute path, so a copied lake would be written in the original's folder.
fn require_at_home(place: &Place, entry: &Entry) -> Result<()> {
    let (Some((_, warehouse)), home) = (place.lake.catalog.local(), local::path(&entry.home)) else { return Ok(()) };
    if home.ancestors().nth(2).map(local::resolved) == Some(local::resolved(&warehouse)) {
        return Ok(());
    }
    let cause = format!("Iceberg table {} lives in {}, outside this warehouse", place.name, home.display());
    Err(Error::blocked(cause, "Move the warehouse back, or start a new one in an empty folder."))
}

fn taken(place: &Place, by: &str) -> Error {
    let remedy = "Give the pipeline another `namespace`, or drop that table from the catalog.";
    Error::blocked(format!("Iceberg table {} already exists, and belongs to {by}", place.name), remedy)
}

pub(super) fn number<T: std::str::FromStr>(metadata: &TableMetadata, property: &str) -> Option<T> {
    metadata.properties().get(property)?.parse().ok()
}

pub(super) fn json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}
