//! A Delta table, as writers and upkeep use it.

use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::{DataFile, ManifestEntry, ManifestStatus, PartitionSpec, Schema, SchemaRef};
use wakeline_core::{Checkpoint, Lease, Result, Stop, TableName};

use super::actions::Add;
use super::table::{Base, Table};
use super::{commit, rename, schema, statistics};
use crate::errors::{robbed, unreadable};
use crate::readers::Deletion;
use crate::storage::{Folder, create_folder};
use crate::tables::format::{Contents, Listing, Purpose, Stored};
use crate::tables::target::Target;

fn entries<'a>(files: impl Iterator<Item = &'a Arc<Add>>, home: &str, schema: &Schema) -> Result<Vec<DataFile>> {
    Ok(files
        .map(|add| statistics::entries(add, home, schema))
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}

impl Stored for Table {
    fn data_folder(&self) -> Folder {
        Folder { storage: self.lake.storage.clone(), location: format!("{}/data", self.home), table: self.id }
    }

    fn has_other_deletion(&mut self) -> bool {
        self.lake.deletion == Deletion::Rewrite && self.log.files.values().any(|add| add.deletion_vector.is_some())
    }

    fn last_field_id(&mut self) -> &mut i32 {
        &mut self.note.last_field_id
    }

    /// Another program's vacuum removes a folder that is empty.
    fn recover(&self, lease: &Lease) -> Result<()> {
        if lease.epoch == 0 { Ok(()) } else { self.data_folder().create() }
    }

    fn served_schema(&mut self) -> Result<SchemaRef> {
        Ok(self.note.schema.clone())
    }

    fn serves(&mut self, schema: &Schema) -> Result<bool> {
        Ok(self.log.metadata.as_ref().is_some_and(|metadata| schema::describes(metadata, schema)))
    }

    fn served_files(&mut self) -> Result<Vec<DataFile>> {
        entries(self.log.files.values(), &self.home, &self.note.schema)
    }

    fn is_as_committed(&mut self) -> Result<Option<bool>> {
        if self.note.is_edited {
            return Ok(Some(false));
        }
        Ok(self.log.has_changes_after(self.note.version)?.map(|has_changes| !has_changes))
    }

    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<Contents> {
        let (files, schema) = match checkpoint.copy {
            Some(_) => {
                self.shadow()?.map(|shadow| (self.located(shadow.files.iter()), shadow.schema)).ok_or_else(robbed)?
            }
            None if self.log.metadata.as_ref().is_some_and(|metadata| !metadata.partition_columns.is_empty()) => {
                return Err(unreadable("partitioned the destination table"));
            }
            None => (self.located(self.log.files.values()), self.note.schema.clone()),
        };
        self.base = Base { files, schema: schema.clone() };
        let files = entries(self.base.files.values(), &self.home, &schema)?;
        Ok(Contents { schema, spec: PartitionSpec::unpartition_spec().into(), files })
    }

    fn start_shadow(&mut self, is_trial: bool) -> Result<()> {
        self.base.files.clear();
        if is_trial { Ok(()) } else { self.data_folder().create().and(create_folder(&self.log.folder)) }
    }

    fn listing(&self) -> Listing {
        let (Base { files, schema }, home) = (self.base.clone(), self.home.clone());
        let entry = |file| ManifestEntry::builder().status(ManifestStatus::Existing).data_file(file).build();
        Box::new(move |_| Ok(entries(files.values(), &home, &schema)?.into_iter().map(entry).collect()))
    }

    fn commit(&mut self, target: &mut Target, lease: &Lease, checkpoint: &Checkpoint, purpose: Purpose) -> Result<()> {
        commit::commit(self, target, lease, checkpoint, purpose)
    }

    fn rename(self: Box<Self>, to: &TableName, lease: &Lease) -> Result<()> {
        rename::rename(*self, to, lease)
    }

    fn stamp(&self) -> Option<String> {
        Some(format!("{} {}", self.id, self.log.next_version()))
    }

    fn own_files(&self) -> Result<Vec<String>> {
        self.data_folder().list_own()
    }

    fn needed_files(&mut self, _: &Stop, needs: &mut dyn FnMut(&str) -> bool) -> Result<bool> {
        let shadow = self.shadow()?.map(|shadow| shadow.files).unwrap_or_default();
        for location in self.locations(self.log.files.values().chain(&shadow)).chain(self.note.shadow.clone()) {
            needs(&location);
        }
        Ok(true)
    }

    fn trim(&mut self) -> Result<()> {
        const USUAL_RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
        let metadata =
            self.log.metadata.as_ref().filter(|it| it.setting("delta.enableExpiredLogCleanup") != Some("false"));
        metadata.map_or(Ok(()), |it| {
            self.log.trim(it.interval("delta.logRetentionDuration").unwrap_or(USUAL_RETENTION), self.note.version)
        })
    }
}
