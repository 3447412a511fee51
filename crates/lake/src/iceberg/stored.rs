//! An Iceberg table, as writers and upkeep use it.

use iceberg::spec::{DataFile, Schema, SchemaRef};
use wakeline_core::{Checkpoint, Lease, Result, Stop, TableName};

use super::commit::commit;
use super::hint::Hint;
use super::manifests::{Version, read_entries, read_list};
use super::shadow::Shadow;
use super::table::{DELETES, SCHEMA_ID, Table, number};
use super::{Place, snapshots};
use crate::errors::{robbed, robbed_if_missing, unreadable};
use crate::readers::Deletion;
use crate::storage::Folder;
use crate::tables::format::{Contents, Listing, Purpose, Stored};
use crate::tables::target::Target;
use crate::tables::{partition, schema};

impl Table {
    fn served(&mut self) -> Result<(Version, Vec<DataFile>)> {
        let storage = self.entry.storage.clone();
        Version::load(&storage, self.entry.metadata()?.current_snapshot().map(|snapshot| snapshot.manifest_list()))
    }
}

impl Stored for Table {
    fn data_folder(&self) -> Folder {
        self.entry.folder("data")
    }

    fn has_other_deletion(&mut self) -> bool {
        self.entry.property(DELETES).ok().flatten().unwrap_or(Deletion::Positions.name()) != self.deletion.name()
    }

    fn has_lineage(&self) -> bool {
        self.deletion == Deletion::Vectors
    }

    fn last_field_id(&mut self) -> &mut i32 {
        &mut self.last_field_id
    }

    fn recover(&self, lease: &Lease) -> Result<()> {
        Hint::of(&self.place).zip(self.entry.location.as_ref()).map_or(Ok(()), |(hint, at)| hint.mend(at, lease))
    }

    fn served_schema(&mut self) -> Result<SchemaRef> {
        Ok(self.entry.metadata()?.current_schema().clone())
    }

    fn serves(&mut self, ours: &Schema) -> Result<bool> {
        Ok(schema::same_columns(self.entry.metadata()?.current_schema(), ours))
    }

    fn served_files(&mut self) -> Result<Vec<DataFile>> {
        Ok(self.served()?.1)
    }

    fn is_as_committed(&mut self) -> Result<Option<bool>> {
        self.entry.metadata().map(snapshots::is_as_committed)
    }

    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<Contents> {
        let arrangement = checkpoint.output().arrangement;
        let ((version, files), spec, schema) = if checkpoint.copy.is_some() {
            let Shadow { manifest_list, schema, .. } = Shadow::of(self.entry.metadata()?)?.ok_or_else(robbed)?;
            let shadow = Version::load(&self.entry.storage, Some(&manifest_list)).map_err(robbed_if_missing)?;
            (shadow, Some(partition::provisional_spec(&schema, &arrangement)?), schema)
        } else {
            let (served, metadata) = (self.served()?, self.entry.metadata()?);
            let schema = number(metadata, SCHEMA_ID).and_then(|id| metadata.schema_by_id(id));
            let schema = schema.ok_or_else(|| unreadable("changed the destination table's columns"))?;
            (served, partition::find_spec(metadata, schema, &arrangement), schema.clone())
        };
        self.version = version;
        let spec = spec.filter(|spec| self.version.has_only_spec(spec.spec_id()));
        Ok(Contents { schema, spec: spec.ok_or_else(|| unreadable("partitioned the destination table"))?, files })
    }

    fn start_shadow(&mut self, is_trial: bool) -> Result<()> {
        self.version = Version::default();
        ["data", "metadata"].iter().filter(|_| !is_trial).try_for_each(|name| self.entry.folder(name).create())
    }

    fn listing(&self) -> Listing {
        let (version, storage) = (self.version.clone(), self.entry.storage.clone());
        Box::new(move |wanted| version.entries(&storage, wanted))
    }

    fn has_surplus(&mut self) -> Result<bool> {
        Ok(!snapshots::surplus(&mut self.entry)?.is_empty())
    }

    fn commit(&mut self, target: &mut Target, lease: &Lease, checkpoint: &Checkpoint, purpose: Purpose) -> Result<()> {
        commit(self, target, lease, checkpoint, purpose)
    }

    fn rename(self: Box<Self>, to: &TableName, lease: &Lease) -> Result<()> {
        let to = Place::new(&self.place.lake, to);
        self.move_to(&to, lease)
    }

    fn stamp(&self) -> Option<String> {
        self.entry.location.clone()
    }

    fn own_files(&self) -> Result<Vec<String>> {
        Ok([self.entry.folder("data").list_own()?, self.entry.folder("metadata").list_own()?].concat())
    }

    fn needed_files(&mut self, stop: &Stop, needs: &mut dyn FnMut(&str) -> bool) -> Result<bool> {
        let (storage, location) = (self.entry.storage.clone(), self.entry.location.clone());
        let metadata = self.entry.metadata()?;
        if !snapshots::may_collect(metadata) {
            return Ok(false);
        }
        let shadow = Shadow::of(metadata)?.map(|shadow| shadow.manifest_list);
        let lists: Vec<_> = metadata.snapshots().map(|it| it.manifest_list()).chain(shadow.as_deref()).collect();
        let versions = metadata.metadata_log().iter().map(|earlier| earlier.metadata_file.as_str());
        for location in versions.chain(location.as_deref()).chain(lists.iter().copied()) {
            needs(location);
        }
        storage.prefetch(lists.iter().copied());
        for list in lists {
            for manifest in read_list(&storage, list)? {
                if stop.check().map(|()| needs(&manifest.manifest_path))? {
                    for entry in read_entries(&storage, &manifest)? {
                        needs(entry.file_path());
                    }
                }
            }
        }
        Ok(true)
    }
}
