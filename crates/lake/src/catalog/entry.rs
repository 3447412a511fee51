//! A table's metadata as a catalog gave it, and the amendments that the next commit is to make.

use std::collections::HashMap;

use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, PartitionSpec, Schema, SortOrder, TableMetadata, TableMetadataBuilder,
};
use iceberg::{TableRequirement, TableUpdate};
use serde::Deserialize;
use serde::de::IgnoredAny;
use uuid::Uuid;
use wakeline_core::{Error, ErrorKind, Result};

use super::Swap;
use crate::errors::invalid;
use crate::storage::{Drafts, Folder, Storage};

pub(crate) type Properties = HashMap<String, String>;

pub(crate) type Definition = (Schema, PartitionSpec);

pub(crate) struct Entry {
    pub id: Uuid,
    pub home: String,
    /// Of the metadata file; `None` until the first commit.
    pub location: Option<String>,
    pub storage: Storage,
    /// The names of tags and branches, which the crate does not list.
    pub refs: Vec<String>,
    /// As committed, compressed.
    packed: Box<[u8]>,
    /// Dropped at each commit and unpacked when needed, as it would be most of an idle writer's memory.
    metadata: Option<TableMetadata>,
    pub(super) amendments: Vec<TableUpdate>,
    /// What the amendments rest on.
    pub(super) requirements: Vec<TableRequirement>,
}

/// At once, since a stream of unknown length would set up buffers for a large one.
fn pack(text: &[u8]) -> Result<Box<[u8]>> {
    zstd::bulk::compress(text, 1).map(Vec::into_boxed_slice).map_err(Error::internal)
}

impl Entry {
    fn with(metadata: TableMetadata, location: Option<String>, storage: Storage) -> Self {
        let (id, home) = (metadata.uuid(), metadata.location().trim_end_matches('/').to_owned());
        let (refs, packed, amendments, requirements) = Default::default();
        Self { id, home, location, storage, refs, packed, metadata: Some(metadata), amendments, requirements }
    }

    pub fn new(
        (schema, spec): Definition,
        home: String,
        is_version_3: bool,
        properties: Properties,
        storage: Storage,
    ) -> Result<Self> {
        let version = if is_version_3 { FormatVersion::V3 } else { FormatVersion::V2 };
        let order = SortOrder::unsorted_order();
        let builder = TableMetadataBuilder::new(schema, spec, order, home, version, properties);
        Ok(Self::with(builder.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata, None, storage))
    }

    pub(super) fn parse(text: &[u8], location: Option<String>, storage: Storage) -> Result<Self> {
        #[derive(Deserialize)]
        struct Refs {
            refs: Option<HashMap<String, IgnoredAny>>,
        }
        let Refs { refs } = serde_json::from_slice(text).map_err(invalid)?;
        let entry = Self::with(serde_json::from_slice(text).map_err(invalid)?, location, storage);
        Ok(Self { refs: refs.unwrap_or_default().into_keys().collect(), packed: pack(text)?, ..entry })
    }

    pub fn folder(&self, name: &str) -> Folder {
        Folder { storage: self.storage.clone(), location: format!("{}/{name}", self.home), table: self.id }
    }

    /// With the amendments so far.
    pub fn metadata(&mut self) -> Result<&TableMetadata> {
        let metadata = self.take_metadata()?;
        Ok(self.metadata.insert(metadata))
    }

    fn take_metadata(&mut self) -> Result<TableMetadata> {
        let unpack =
            || serde_json::from_slice(&zstd::decode_all(&self.packed[..]).map_err(Error::internal)?).map_err(invalid);
        self.metadata.take().map_or_else(unpack, Ok)
    }

    pub fn property(&mut self, key: &str) -> Result<Option<&str>> {
        Ok(self.metadata()?.properties().get(key).map(String::as_str))
    }

    pub fn amend(
        &mut self,
        change: impl FnOnce(TableMetadataBuilder) -> iceberg::Result<TableMetadataBuilder>,
    ) -> Result<()> {
        let metadata = self.take_metadata()?;
        if self.requirements.is_empty() {
            self.requirements = vec![
                TableRequirement::UuidMatch { uuid: self.id },
                TableRequirement::RefSnapshotIdMatch {
                    r#ref: MAIN_BRANCH.into(),
                    snapshot_id: metadata.current_snapshot_id(),
                },
                TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
                TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: metadata.last_column_id() },
                TableRequirement::DefaultSpecIdMatch { default_spec_id: metadata.default_partition_spec_id() },
            ];
        }
        let built = change(metadata.into_builder(None)).and_then(TableMetadataBuilder::build).map_err(invalid)?;
        self.amendments.extend(built.changes);
        self.metadata = Some(built.metadata);
        Ok(())
    }

    /// Writes the next metadata file, and has `swap` point the catalog from the old one to it.
    pub(super) fn point(
        &mut self,
        drafts: &mut Drafts,
        swap: impl FnOnce(Option<&str>, &str, &TableMetadata) -> Result<Swap>,
    ) -> Result<Swap> {
        let built = self.take_metadata()?.into_builder(self.location.clone()).build().map_err(invalid)?;
        let (folder, text) = (self.folder("metadata"), serde_json::to_vec(&built.metadata).map_err(Error::internal)?);
        let previous =
            self.location.as_deref().and_then(|old| old.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok());
        let number = previous.map_or(0, |number| u64::from(number) + 1);
        let (location, packed) = (folder.new_file(&format!("{number:05}-"), ".metadata.json"), pack(&text)?);
        drafts.write(&self.storage, &location, text.into())?;
        drafts.settle()?;

        let outcome = swap(self.location.as_deref(), &location, &built.metadata);
        // The files stay unless the commit is known not to have been made.
        if outcome.as_ref().map_or_else(|error| error.kind != ErrorKind::Fenced, |swap| *swap == Swap::Done) {
            drafts.keep();
        }
        if outcome == Ok(Swap::Done) {
            self.location.replace(location).inspect(|old| self.storage.forget(old));
            self.packed = packed;
            (self.amendments, self.requirements) = Default::default();
            self.storage.remove_soon(built.expired_metadata_logs.into_iter().map(|old| old.metadata_file).collect());
        }
        outcome
    }

    /// Takes on what a REST catalog has made of the amendments, and returns its current snapshot.
    pub(super) fn replace(&mut self, text: &[u8], location: Option<String>) -> Result<Option<i64>> {
        *self = Self::parse(text, location, self.storage.clone())?;
        Ok(self.metadata.take().and_then(|metadata| metadata.current_snapshot_id()))
    }
}
