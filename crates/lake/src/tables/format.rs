//! What a table format supplies.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::{DataFile, ManifestEntry, PartitionSpecRef, Schema, SchemaRef};
use wakeline_core::{
    Capabilities, Checkpoint, Error, Finding, Lease, OutputSchema, PipelineRecord, Publish, Result, Stop, TableName,
};

use super::entries::FileId;
use super::target::Target;
use super::vectors::Container;
use crate::data::Layout;
use crate::errors::robbed_if_missing;
use crate::storage::Folder;

pub(crate) struct Policy {
    pub state: PathBuf,
    pub has_upkeep: bool,
    pub reader_grace: Duration,
    /// Whether a column's type can grow in place.
    pub widens: bool,
    pub vectors: Container,
}

/// A table, with its checkpoint unless it has had no commit.
pub(crate) type Loaded = (Box<dyn Stored>, Option<Checkpoint>);

/// One pipeline's view of a lake. Tables go by their source names.
pub(crate) trait Format: Send + Sync {
    fn policy(&self) -> &Policy;

    fn capabilities(&self) -> Capabilities;

    fn check(&self) -> Vec<Finding>;

    fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>>;

    fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()>;

    fn honours(&self, lease: &Lease) -> Result<bool>;

    fn require(&self, lease: &Lease) -> Result<()> {
        if self.honours(lease)? { Ok(()) } else { Err(Error::taken_over(&lease.pipeline)) }
    }

    fn name_of(&self, source: &TableName) -> TableName;

    /// The columns as the lake is to have them, or why it cannot.
    fn adapt(&self, output: &OutputSchema) -> Result<OutputSchema>;

    /// Rows in memory have the names of `output`.
    fn layout(&self, schema: &Schema, output: &OutputSchema) -> Result<Layout>;

    fn load(self: Arc<Self>, source: &TableName) -> Result<Option<Loaded>>;

    /// The schema may get other field ids. With `scratch`, the table is only tried out, in that folder.
    fn create(
        self: Arc<Self>,
        source: &TableName,
        output: &OutputSchema,
        lease: &Lease,
        scratch: Option<&Path>,
    ) -> Result<Box<dyn Stored>>;
}

#[derive(Clone)]
pub(crate) struct Address {
    pub format: Arc<dyn Format>,
    pub source: TableName,
}

impl Address {
    pub fn load(&self) -> Result<Option<Loaded>> {
        self.format.clone().load(&self.source)
    }
}

/// The table or its shadow, as a checkpoint speaks of it.
pub(crate) struct Contents {
    pub schema: SchemaRef,
    pub spec: PartitionSpecRef,
    pub files: Vec<DataFile>,
}

/// Reads the entries of a version, on any thread. It may leave out files that are not wanted.
pub(crate) type Listing = Box<dyn FnOnce(&dyn Fn(&FileId) -> bool) -> Result<Vec<ManifestEntry>> + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Replicate(Publish),
    /// The rows stay as they are.
    Upkeep,
}

/// One table as it was loaded, and as its own commits have left it since.
pub(crate) trait Stored: Send {
    fn data_folder(&self) -> Folder;

    /// Whether it was last written with another kind of delete.
    fn has_other_deletion(&mut self) -> bool;

    /// Whether rows have ids that they must keep.
    fn has_lineage(&self) -> bool {
        false
    }

    /// The highest that any file may have.
    fn last_field_id(&mut self) -> &mut i32;

    /// Finishes what a crash left undone.
    fn recover(&self, _lease: &Lease) -> Result<()> {
        Ok(())
    }

    fn served_schema(&mut self) -> Result<SchemaRef>;

    /// Whether readers see these columns, or another program has changed them.
    fn serves(&mut self, schema: &Schema) -> Result<bool>;

    fn served_files(&mut self) -> Result<Vec<DataFile>>;

    /// Whether readers still see the rows that the checkpoint speaks of. Compaction by others keeps them.
    ///
    /// `None` if the history that would tell has expired.
    fn is_as_committed(&mut self) -> Result<Option<bool>>;

    /// Makes the next commit build on what is stored, whoever changed it last.
    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<Contents>;

    /// Makes the next commit build on an empty shadow.
    fn start_shadow(&mut self, is_trial: bool) -> Result<()>;

    /// Of the version that the next commit builds on.
    fn listing(&self) -> Listing;

    /// Whether a commit would let go of old versions.
    fn has_surplus(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn commit(&mut self, target: &mut Target, lease: &Lease, checkpoint: &Checkpoint, purpose: Purpose) -> Result<()>;

    fn rename(self: Box<Self>, to: &TableName, lease: &Lease) -> Result<()>;

    /// Differs after each commit.
    fn stamp(&self) -> Option<String>;

    /// The files that Wakeline wrote for it, needed or not.
    fn own_files(&self) -> Result<Vec<String>>;

    /// Tells `needs` of each file that must stay, which says whether that is news. Returns false if all must.
    fn needed_files(&mut self, stop: &Stop, needs: &mut dyn FnMut(&str) -> bool) -> Result<bool>;

    /// Removes history that is not in files of [its own](Self::own_files).
    fn trim(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Readers' metadata does not name a shadow's files, so another program may have taken them for orphans.
pub(crate) fn require_whole<'a>(shadow: impl Iterator<Item = &'a str>, data: &Folder) -> Result<()> {
    let mut shadow = shadow.peekable();
    // A listing is quicker, where it is allowed.
    let listed: HashSet<String> = shadow.peek().and_then(|_| data.list_own().ok()).into_iter().flatten().collect();
    shadow
        .filter(|file| !listed.contains(*file))
        .try_for_each(|file| data.storage.require(file))
        .map_err(robbed_if_missing)
}
