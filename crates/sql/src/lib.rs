//! A SQL database as a destination, written once over the little in which databases [differ](Dialect).

mod dialect;
mod draft;
mod feed;
mod keys;
mod options;
mod overlay;
mod references;
mod registry;
mod renames;
mod site;
mod spool;
mod stager;
mod table;
mod transaction;
mod unfit;
mod warehouse;
mod writer;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use dialect::{Alteration, Dialect, Field, Found, Likeness, Session, Storage, Values};
pub use options::{Mapping, Options};
pub use references::dangling;
use wakeline_core::{
    Batches, Capabilities, Checkpoint, Column, Destination, Error, ErrorKind, Finding, Lease, Move, OutputSchema,
    OwnType, PipelineRecord, Result, TableName, TableWriter,
};
pub use warehouse::{Relocation, Warehouse};

use crate::site::Site;
use crate::transaction::Transaction;
use crate::writer::Writer;

/// The schema of Wakeline's records, shadows and mirrors.
pub const HOME: &str = "wakeline";

pub struct Settings {
    pub options: Options,
    pub pipeline: String,
    /// With only `{schema}` left to fill in.
    pub namespace: String,
    /// The source is the same kind of database.
    pub has_own_types: bool,
    /// A folder for rows that are put aside.
    pub scratch: PathBuf,
}

pub struct Database {
    site: Arc<Site>,
    has_own_types: bool,
}

impl Database {
    pub fn new(dialect: impl Dialect + 'static, settings: Settings) -> Self {
        let Settings { options, pipeline, namespace, has_own_types, scratch } = settings;
        let (dialect, mappings) = (Box::new(dialect), options.tables);
        let (idle, refusals, expired) = Default::default();
        let site = Site { dialect, pipeline, namespace, mappings, scratch, idle, refusals, expired };
        Self { site: site.into(), has_own_types }
    }

    fn findings(&self, session: &mut dyn Session) -> Result<Vec<Finding>> {
        let mut findings = session.check()?;
        if self.site.is_warehouse() && !self.site.mappings.is_empty() {
            findings.push(warehouse::unmappable().into());
            return Ok(findings);
        }
        for (source, Mapping { into, columns }) in &self.site.mappings {
            let (found, into) = (session.columns(&into.0)?, &into.0);
            let is_absent =
                |name: &&String| found.iter().all(|it| self.site.folded(&it.name) != self.site.folded(name));
            let remedy = "Make it, or correct the destination's `tables`.";
            findings.push(match columns.iter().flat_map(|columns| columns.values()).find(is_absent) {
                _ if found.is_empty() => Error::blocked(format!("there is no table {into}"), remedy).into(),
                Some(name) => Error::blocked(format!("{into} has no column {name}"), remedy).into(),
                None => Finding::ok(format!("{source} feeds {into}")),
            });
        }
        Ok(findings)
    }
}

impl Destination for Database {
    fn capabilities(&self) -> Capabilities {
        self.site.dialect.capabilities()
    }

    fn own_type(&self, column: &Column, before: Option<&Column>) -> Option<OwnType> {
        self.has_own_types.then(|| self.site.dialect.own_type(column, before)).flatten()
    }

    fn vet(&self, table: &TableName, schema: &OutputSchema) -> Result<()> {
        let (site, mut names) = (&self.site, HashMap::new());
        if site.mapping(table).is_none() && site.folded(&site.home(table).schema) == HOME {
            let cause = format!("it would land in schema {HOME}, which holds Wakeline's own records");
            return Err(Error::blocked(cause, "Set `namespace`, or add it to `exclude_tables`."));
        }
        for name in schema.columns.iter().map(|column| &column.name) {
            if let Some(other) = names.insert(site.folded(&site.shortened(name)), name) {
                let cause = format!("to the destination, columns {other:?} and {name:?} have one name");
                return Err(Error::blocked(cause, "Leave one out with `exclude_columns`."));
            }
        }
        site.mapping(table).map_or(Ok(()), |mapping| mapping.vet(schema))
    }

    fn check(&self) -> Vec<Finding> {
        self.site.with(|session| self.findings(session)).unwrap_or_else(|error| vec![error.into()])
    }

    fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>> {
        self.site.load_record(pipeline)
    }

    fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        self.site.save_record(record, expected_epoch)
    }

    fn load_checkpoint(&self, table: &TableName) -> Result<Option<Checkpoint>> {
        Ok(self.site.with(|session| self.site.load_entry(session, &self.site.home(table)))?.checkpoint)
    }

    fn recover(&self, table: &TableName, lease: &Lease) -> Result<()> {
        if lease.epoch == 0 {
            return Ok(());
        }
        match self.site.finish_relocation(&self.site.home(table)) {
            Err(error) if error.kind == ErrorKind::Blocked => {
                tracing::warn!("{table} is not in its place yet: {error}")
            }
            outcome => outcome?,
        }
        // The table's next commit tries again, and can report the cause as that table's alone.
        if self.site.mapping(table).is_some()
            && let Err(error) = Writer::open(&self.site, table, lease).and_then(Writer::follow_mapping)
        {
            tracing::warn!("{table}: its new mapping is not in force yet: {error}");
        }
        Ok(())
    }

    fn open(&self, table: &TableName, lease: &Lease) -> Result<Box<dyn TableWriter>> {
        Ok(Box::new(Writer::open(&self.site, table, lease)?))
    }

    fn scan(&self, table: &TableName) -> Result<Option<Batches>> {
        let (site, home) = (&self.site, self.site.home(table));
        let snapshot = Transaction::begin(site, |session| session.begin_snapshot(&home))?;
        let Some(served) = snapshot.with(|session| site.load_readable(session, &home))?.served else { return Ok(None) };
        let mut rows = snapshot.read(served.fields, site.dialect.table(&home));
        Ok(Some(Box::new(std::iter::from_fn(move || {
            let _lasts_as_long = &snapshot;
            rows.next()
        }))))
    }

    fn is_one_place(&self, one: &TableName, other: &TableName) -> bool {
        self.site.id(&self.site.home(one)) == self.site.id(&self.site.home(other))
    }

    fn vet_new_name(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.site.vet_new_name(from, to)
    }

    fn rehearse_rename(&self, from: &TableName, to: &TableName, lease: &Lease) -> Result<()> {
        self.site.rehearse_rename(from, to, lease)
    }

    fn reclaim(&self, rename: &Move, lease: &Lease) -> Result<()> {
        self.site.reclaim(rename, lease)
    }

    fn rename(&self, from: &TableName, to: &TableName, lease: &Lease) -> Result<()> {
        self.site.rename(from, to, lease)
    }
}
