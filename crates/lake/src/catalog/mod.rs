//! Where tables are found by name, and where a commit becomes a fact.
//!
//! A SQL catalog checks the writer's epoch in the transaction that commits. Glue and REST catalogs have no transaction
//! across tables, so there the epoch is checked just before. An outdated writer that slips through in between does no
//! harm: a commit goes through only on the very version that it was based on, so its rows and checkpoint extend that
//! version truly, and the new writer, whose own commit then fails, goes on from them. That is also how a commit is
//! found whose answer was lost.

mod dialect;
mod entry;
mod glue;
mod http;
mod login;
mod record;
mod rest;
mod sql;
mod sql_database;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wakeline_core::{Error, Finding, Lease, PipelineRecord, Result, TableName};

pub(crate) use self::dialect::Dialect;
pub(crate) use self::entry::{Definition, Entry, Properties};
use self::glue::Glue;
use self::record::Records;
use self::rest::Rest;
pub(crate) use self::sql::Sql;
use crate::iceberg::{IcebergOptions, Kind};
use crate::storage::{self, Drafts, Storage, local, own_folder};

pub(crate) struct Catalog {
    backend: Backend,
    pub dialect: Dialect,
    pub storage: Storage,
    /// The location under which tables go, unless the catalog chooses.
    root: Option<String>,
    records: Records,
}

enum Backend {
    Sql(Arc<Sql>),
    Glue(Box<Glue>),
    Rest(Arc<Rest>),
}

/// How a change to a table went. After an error it may have been made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Swap {
    Done,
    /// The table is no longer as it was when the change was based on it.
    Outdated,
    NameTaken,
}

impl Catalog {
    /// Connects to nothing yet.
    pub fn new(options: &IcebergOptions, folder: &Path, state: &Path) -> Result<Self> {
        let storage = Storage::new(options.storage.clone(), state, options.dialect() != Dialect::S3Tables);
        let (backend, root) = match options.kind(folder)? {
            Kind::Sqlite(path) => (Backend::Sql(Sql::in_file(path.join("catalog.db"))), Some(local::location(&path))),
            Kind::Postgres(options, root) => (Backend::Sql(Sql::on_server(*options)), Some(root)),
            Kind::Glue(url, root) => (Backend::Glue(Glue::new(url, &options.storage)?.into()), Some(root)),
            Kind::Rest(base) => (Backend::Rest(Rest::new(base, options, storage.clone())?), None),
            Kind::Horizon { base, database, role, .. } => {
                (Backend::Rest(Rest::horizon(base, database, &role, options, storage.clone())), None)
            }
        };
        Ok(Self { backend, dialect: options.dialect(), storage, root, records: Records::default() })
    }

    /// The catalog, if its tables are in a local folder, where programs may also read them without it.
    pub fn local(&self) -> Option<(&Sql, PathBuf)> {
        let Backend::Sql(sql) = &self.backend else { return None };
        Some((sql, storage::local_path(self.root.as_deref()?)?))
    }

    /// Whether a commit can be made to depend on the last one only by moving `main`.
    pub fn needs_snapshots(&self) -> bool {
        matches!(self.backend, Backend::Rest(_))
    }

    pub fn ignores_case(&self) -> bool {
        matches!(self.backend, Backend::Glue(_))
    }

    pub fn check(&self) -> Vec<Finding> {
        let reached = match &self.backend {
            Backend::Sql(sql) => sql.check(),
            Backend::Glue(glue) => glue.check().map(Some),
            Backend::Rest(rest) => rest.check().map(Some),
        };
        let list =
            |root: &String| self.storage.list(&format!("{root}/wakeline")).map(|_| format!("{root} can be listed"));
        let stored = self.root.as_ref().filter(|root| storage::is_cloud(root)).map(list);
        let remote = reached.transpose().into_iter().chain(stored).map(|it| it.map_or_else(Finding::from, Finding::ok));
        remote.chain(self.local().into_iter().flat_map(|(_, warehouse)| local::check(&warehouse))).collect()
    }

    pub fn load(&self, name: &TableName) -> Result<Option<Entry>> {
        let location = match &self.backend {
            Backend::Rest(rest) => return rest.load(name),
            Backend::Sql(sql) => sql.metadata_location(name)?,
            Backend::Glue(glue) => glue.metadata_location(name)?,
        };
        let read =
            |location: String| Entry::parse(&self.storage.read(&location)?, Some(location), self.storage.clone());
        location.map(read).transpose()
    }

    /// A REST catalog makes the table at once, as only it can say where the files go. In others, it comes with
    /// its first commit. Either may give the schema other field ids.
    pub fn create(
        &self,
        name: &TableName,
        definition: Definition,
        is_version_3: bool,
        mut properties: Properties,
    ) -> Result<Entry> {
        properties.retain(|key, _| self.dialect != Dialect::Unity || !key.starts_with("write."));
        let folder = match &self.backend {
            Backend::Rest(rest) => return rest.create(name, &definition, is_version_3, properties),
            Backend::Sql(sql) => sql.free_folder(&own_folder(name))?,
            // A renamed table may live in the folder of this name.
            Backend::Glue(_) => format!("{}-{:08x}", own_folder(name), uuid::Uuid::new_v4().as_fields().0),
        };
        let home = format!("{}/{folder}", self.root.as_deref().unwrap_or_default());
        Entry::new(definition, home, is_version_3, properties, self.storage.clone())
    }

    /// Makes the entry's amendments the table's. With a `lease`, only for the pipeline's present writer.
    pub fn commit(
        &self,
        name: &TableName,
        entry: &mut Entry,
        lease: Option<&Lease>,
        drafts: &mut Drafts,
    ) -> Result<Swap> {
        if let (Backend::Sql(sql), Some(lease)) = (&self.backend, lease) {
            return entry.point(drafts, |old, new, _| sql.swap(name, old, new, lease));
        }
        lease.map_or(Ok(()), |lease| self.require(lease))?;
        match &self.backend {
            Backend::Rest(rest) => rest.commit(name, entry, drafts),
            Backend::Glue(glue) => entry.point(drafts, |old, new, metadata| glue.swap(name, old, new, metadata)),
            Backend::Sql(_) => Err(Error::internal("a commit without a lease")),
        }
    }

    /// Gives a table another name, with the entry's amendments. Outside a SQL catalog they come first, and a failure
    /// may leave them under the old name. `beforehand` runs in a SQL catalog once only a failure can stop the change.
    pub fn rename(
        &self,
        (from, to): (&TableName, &TableName),
        entry: &mut Entry,
        lease: &Lease,
        drafts: &mut Drafts,
        beforehand: impl FnOnce() -> Result<()>,
    ) -> Result<Swap> {
        if let Backend::Sql(sql) = &self.backend {
            return entry.point(drafts, |old, new, _| {
                sql.rename((from, old.unwrap_or_default()), (to, new), lease, beforehand)
            });
        }
        self.require(lease)?;
        // Glue renames in two steps, and may have been stopped between them.
        let namesake = if from == to { None } else { self.load(to)? };
        if namesake.as_ref().is_some_and(|other| other.id != entry.id) {
            return Ok(Swap::NameTaken);
        }
        match (self.commit(from, entry, None, drafts)?, &self.backend) {
            (Swap::Done, Backend::Rest(rest)) if from != to => rest.rename(from, to),
            (Swap::Done, Backend::Glue(glue)) if from != to => {
                let location = entry.location.clone().unwrap_or_default();
                let old = namesake.and_then(|other| other.location);
                let copied = glue.swap(to, old.as_deref(), &location, entry.metadata()?)?;
                if copied == Swap::Done { glue.remove(from).map(|()| copied) } else { Ok(copied) }
            }
            (outcome, _) => Ok(outcome),
        }
    }

    pub fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>> {
        match &self.backend {
            Backend::Sql(sql) => sql.load_record(pipeline),
            _ => record::load(self, pipeline),
        }
    }

    pub fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        match &self.backend {
            Backend::Sql(sql) => sql.save_record(record, expected_epoch),
            _ => self.records.save(self, record, expected_epoch),
        }
    }

    pub fn honours(&self, lease: &Lease) -> Result<bool> {
        match &self.backend {
            _ if lease.epoch == 0 => Ok(false),
            Backend::Sql(sql) => sql.honours(lease),
            _ => Ok(record::epoch(self, &lease.pipeline)? == lease.epoch),
        }
    }

    pub fn require(&self, lease: &Lease) -> Result<()> {
        if self.honours(lease)? { Ok(()) } else { Err(Error::taken_over(&lease.pipeline)) }
    }
}
