//! Plain files: each table's journal, as a folder that only ever grows.
//!
//! The journal needs the current rows, so those are kept too, in Delta tables that only Wakeline reads.

mod formats;
mod ledger;
mod options;
mod roll;
mod writer;

use std::sync::Arc;

use wakeline_core::{
    Batches, Capabilities, Checkpoint, Destination, Error, Finding, Lease, Output, OutputSchema, PipelineRecord,
    Result, Stop, TableName, TableWriter,
};

use self::formats::Style;
use self::ledger::Ledger;
pub use self::options::FilesOptions;
use self::writer::Writer;
use crate::storage::Storage;
use crate::tables::{Lake, Settings};

/// It creates nothing until something is saved.
pub struct Files(Arc<Feeds>);

struct Feeds {
    root: String,
    storage: Storage,
    style: Style,
    roll_size: u64,
    /// Has the current rows and the pipeline's record.
    lake: Lake,
}

/// The source table whose journal has this name.
fn journalled(table: &TableName) -> Option<TableName> {
    let suffix = Output::Journal.table(&TableName::new("", ""), false).name;
    Some(TableName::new(&table.schema, table.name.strip_suffix(&suffix)?))
}

impl Files {
    pub fn new(Settings { options, namespace, folder, state }: Settings<FilesOptions>) -> Result<Self> {
        options.validate(&folder)?;
        let (root, style, roll_size) = (options.root(&folder)?, options.style()?, options.roll_size);
        let storage = Storage::new(options.storage, &state, true).concealing();
        // No namespace's folder has a dot.
        let lake = Lake::private(
            format!("{root}/.wakeline/current"),
            storage.clone(),
            namespace,
            state,
            options.reader_grace.0,
        );
        Ok(Self(Arc::new(Feeds { root, storage, style, roll_size, lake })))
    }
}

impl Destination for Files {
    fn capabilities(&self) -> Capabilities {
        Capabilities { is_feed: true, arranges: false, ..self.0.lake.capabilities() }
    }

    fn vet(&self, table: &TableName, schema: &OutputSchema) -> Result<()> {
        if journalled(table).is_some() {
            return Err(Error::blocked("it is named like a journal", "Rename it, or list it in exclude_tables."));
        }
        self.0.style.vet(schema).and_then(|()| self.0.lake.vet(table, schema))
    }

    fn check(&self) -> Vec<Finding> {
        self.0.lake.check()
    }

    fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>> {
        self.0.lake.load_record(pipeline)
    }

    fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        self.0.lake.save_record(record, expected_epoch)
    }

    fn load_checkpoint(&self, table: &TableName) -> Result<Option<Checkpoint>> {
        match journalled(table) {
            Some(source) => Ok(Ledger::load(&self.0, &source)?.checkpoint),
            None => self.0.lake.load_checkpoint(table),
        }
    }

    fn recover(&self, table: &TableName, lease: &Lease) -> Result<()> {
        match journalled(table) {
            Some(source) => Ledger::open(&self.0, &source, lease).map(drop),
            None => self.0.lake.recover(table, lease),
        }
    }

    fn open(&self, table: &TableName, lease: &Lease) -> Result<Box<dyn TableWriter>> {
        match journalled(table) {
            Some(source) => Ok(Box::new(Writer::new(Ledger::open(&self.0, &source, lease)?, lease.clone()))),
            None => self.0.lake.open(table, lease),
        }
    }

    fn scan(&self, table: &TableName) -> Result<Option<Batches>> {
        let Some(source) = journalled(table) else { return self.0.lake.scan(table) };
        let remedy = format!("Read those in {}, or show {source} itself.", Ledger::load(&self.0, &source)?.shown());
        Err(Error::blocked("Wakeline does not read a feed's files", remedy))
    }

    fn finish_upkeep(&self, stop: &Stop) {
        self.0.lake.finish_upkeep(stop);
    }

    fn is_one_place(&self, one: &TableName, other: &TableName) -> bool {
        self.0.lake.is_one_place(one, other)
    }

    fn rename(&self, from: &TableName, to: &TableName, lease: &Lease) -> Result<()> {
        match journalled(from).zip(journalled(to)) {
            Some((from, to)) if self.is_one_place(&from, &to) => Ok(()),
            Some((from, to)) => {
                Ledger::open(&self.0, &from, lease)?.hand_over(Ledger::open(&self.0, &to, lease)?, lease)
            }
            None => self.0.lake.rename(from, to, lease),
        }
    }
}
