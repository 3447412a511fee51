//! A journal's writer, which can only append.

use arrow_array::{ArrayRef, RecordBatch};
use wakeline_core::{
    Batches, Checkpoint, Error, Lease, Matches, OutputSchema, Publish, Result, Staged, Stager, TableWriter,
};

use super::ledger::{Ledger, Parcel};
use super::roll::Roll;

pub(super) struct Writer {
    ledger: Ledger,
    lease: Lease,
    roll: Option<Roll>,
    /// What was flushed.
    parcel: Parcel,
    appended: u64,
}

fn only_grows<T>() -> Result<T> {
    Err(Error::internal("a feed's journal can only be appended to"))
}

impl Writer {
    pub fn new(ledger: Ledger, lease: Lease) -> Self {
        Self { ledger, lease, roll: None, parcel: Parcel::default(), appended: 0 }
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let roll = match self.roll.take() {
            Some(roll) => roll,
            None => Roll::start(self.ledger.feeds.clone(), self.ledger.stage()?, self.lease.memory),
        };
        self.roll = Some(roll.push(rows.clone())?);
        Ok(())
    }
}

impl TableWriter for Writer {
    fn checkpoint(&self) -> Option<&Checkpoint> {
        self.ledger.checkpoint.as_ref()
    }

    fn first_era(&self) -> u32 {
        self.ledger.next_era
    }

    /// Each file has the columns of its own time, so a change of them rewrites nothing.
    fn start_shadow(&mut self, _: &OutputSchema) -> Result<()> {
        self.flush()
    }

    fn alter(&mut self, _: &OutputSchema, _: &[Option<usize>]) -> Result<bool> {
        self.flush().map(|()| true)
    }

    fn scan(&mut self) -> Result<Vec<Batches>> {
        Ok(Vec::new())
    }

    /// Files that have appeared are the readers' own, to move or delete.
    fn accept_foreign_edits(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        self.appended += rows.num_rows() as u64;
        if rows.num_rows() == 0 { Ok(()) } else { self.write(rows) }
    }

    fn rows(&self) -> u64 {
        self.ledger.rows.saturating_add(self.appended)
    }

    fn flush(&mut self) -> Result<()> {
        let Some(mut parcel) = self.roll.take().map(Roll::finish).transpose()? else { return Ok(()) };
        self.parcel.files.append(&mut parcel.files);
        self.parcel.drafts.absorb(&mut parcel.drafts)
    }

    fn commit(&mut self, checkpoint: &Checkpoint, _: Publish) -> Result<()> {
        // A file without rows tells readers of a new table, or of new columns.
        let is_known = |stored: &Checkpoint| stored.owed.is_nothing() && stored.output() == checkpoint.output();
        if self.appended == 0 && !self.checkpoint().is_some_and(is_known) && self.ledger.feeds.style.names_columns() {
            self.write(&RecordBatch::new_empty(checkpoint.output().arrow()))?;
        }
        self.flush()?;
        self.parcel.rows = std::mem::take(&mut self.appended);
        self.ledger.commit(Some(checkpoint), std::mem::take(&mut self.parcel), &self.lease)
    }

    fn stager(&self) -> Result<Box<dyn Stager>> {
        only_grows()
    }

    fn adopt(&mut self, _: Staged) -> Result<()> {
        only_grows()
    }

    fn remove(&mut self, _: &[ArrayRef]) -> Result<Option<usize>> {
        only_grows()
    }

    fn previous(&mut self, _: &[ArrayRef]) -> Result<Matches> {
        only_grows()
    }

    fn truncate(&mut self) -> Result<()> {
        only_grows()
    }

    fn expire(&mut self, _: usize, _: i64) -> Result<bool> {
        only_grows()
    }
}
