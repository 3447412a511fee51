//! Tables of Parquet files whose rows are deleted by position, whichever [format](format::Format) lists the files.
//!
//! Iceberg's types describe columns and files throughout, as they can say all that Delta's can.

mod deletes;
pub(crate) mod entries;
pub(crate) mod files;
pub(crate) mod format;
mod live_file;
pub(crate) mod partition;
pub(crate) mod rows;
pub(crate) mod schema;
pub(crate) mod target;
mod upkeep;
pub(crate) mod vectors;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use wakeline_core::{
    Batches, Capabilities, Checkpoint, Destination, Finding, Lease, OutputSchema, PipelineRecord, Result, Stop,
    TableName, TableWriter,
};

use self::files::LiveFiles;
use self::format::{Address, Format, Stored};
use self::upkeep::Upkeep;
use self::writer::Writer;
use crate::errors::gone;

pub struct Settings<Options> {
    pub options: Options,
    /// `{schema}` in it stands for the source table's schema.
    pub namespace: String,
    /// What relative paths start from.
    pub folder: PathBuf,
    /// For caches and temporary files.
    pub state: PathBuf,
}

/// It creates nothing until something is saved.
pub struct Lake {
    pub(crate) format: Arc<dyn Format>,
    upkeep: Upkeep,
}

impl Lake {
    pub(crate) fn new(format: impl Format + 'static) -> Self {
        Self { format: Arc::new(format), upkeep: Upkeep::default() }
    }

    fn address(&self, source: &TableName) -> Address {
        Address { format: self.format.clone(), source: source.clone() }
    }

    /// `None` also if it has no commit yet.
    fn load(&self, source: &TableName) -> Result<Option<(Box<dyn Stored>, Checkpoint)>> {
        Ok(self.address(source).load()?.and_then(|(table, checkpoint)| Some((table, checkpoint?))))
    }
}

impl Destination for Lake {
    fn capabilities(&self) -> Capabilities {
        self.format.capabilities()
    }

    fn vet(&self, _: &TableName, output: &OutputSchema) -> Result<()> {
        let schema = schema::convert(&self.format.adapt(output)?, None, 0)?;
        partition::provisional_spec(&schema.into(), &output.arrangement).map(drop)
    }

    fn check(&self) -> Vec<Finding> {
        self.format.check()
    }

    fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>> {
        self.format.load_record(pipeline)
    }

    fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        self.format.save_record(record, expected_epoch)
    }

    fn load_checkpoint(&self, table: &TableName) -> Result<Option<Checkpoint>> {
        Ok(self.load(table)?.map(|(_, checkpoint)| checkpoint))
    }

    fn recover(&self, source: &TableName, lease: &Lease) -> Result<()> {
        let Some((mut table, _)) = self.load(source)?.filter(|_| lease.epoch > 0) else { return Ok(()) };
        table.recover(lease)?;
        let ward = self.upkeep.ward(&self.address(source), lease);
        if table.has_other_deletion() {
            ward.ask_for_visit();
        }
        Ok(())
    }

    fn open(&self, table: &TableName, lease: &Lease) -> Result<Box<dyn TableWriter>> {
        let address = self.address(table);
        let presence = self.upkeep.ward(&address, lease).enter(lease);
        Ok(Box::new(Writer::open(address, lease.clone(), presence)?))
    }

    fn scan(&self, table: &TableName) -> Result<Option<Batches>> {
        let Some((mut table, checkpoint)) = self.load(table)? else { return Ok(None) };
        let layout = self.format.layout(&*table.served_schema()?, &checkpoint.output())?;
        let files = LiveFiles::new(table.data_folder().storage, layout, Vec::new(), &table.served_files()?)?;
        Ok(Some(Box::new(files.scan().into_iter().flatten())))
    }

    fn finish_upkeep(&self, stop: &Stop) {
        self.upkeep.finish(stop);
    }

    fn is_one_place(&self, one: &TableName, other: &TableName) -> bool {
        self.format.name_of(one) == self.format.name_of(other)
    }

    fn rename(&self, from: &TableName, to: &TableName, lease: &Lease) -> Result<()> {
        self.upkeep.dismiss(from);
        self.load(from)?.ok_or_else(gone)?.0.rename(to, lease)
    }
}
