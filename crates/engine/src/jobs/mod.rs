//! The work that runs beside a pipeline's own thread.
//!
//! Every job starts from the checkpoint that the destination holds, not from what the pipeline
//! believes. So a commit whose reply was lost is found, and is not made twice.

mod apply;
mod check;
mod copy;
mod mend;
mod metering;
mod stirred;
mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use apply::apply;
pub(crate) use check::{Sample, repair, sample, verify};
use chrono::Utc;
pub(crate) use copy::{begin, close, read_chunk};
pub(crate) use mend::mend;
use parking_lot::Mutex;
use wakeline_core::{
    Capabilities, Checkpoint, Description, Error, ErrorKind, Fault, Lease, Output, Position, Publish, Result,
    Selection, Stop, TableCopy, TableName, TableWriter,
};

use crate::budget::Permit;
use crate::shape::Shape;
use crate::stored::require_own;
use crate::{Budget, Plan};

pub type Job = Box<dyn FnOnce() + Send>;

/// Decides when jobs run. The simulation supplies one that runs them in an order of its choosing.
pub trait Scheduler: Send {
    fn spawn(&mut self, job: Job);

    /// Called in every step of the pipeline.
    fn turn(&mut self) {}

    /// Whether a job may start threads of its own.
    fn allows_threads(&self) -> bool;
}

/// Runs each job on a thread of its own. The memory budget limits how many there are.
pub struct Threads;

impl Scheduler for Threads {
    fn spawn(&mut self, job: Job) {
        let span = tracing::Span::current();
        std::thread::spawn(move || span.in_scope(job));
    }

    fn allows_threads(&self) -> bool {
        true
    }
}

/// What all of a pipeline's jobs share.
pub(crate) struct Context {
    pub plan: Plan,
    pub capabilities: Capabilities,
    pub budget: Budget,
    pub lease: Lease,
    pub database: String,
    pub hides_current: bool,
    pub allows_threads: bool,
    /// Calls off comparisons when the pipeline ends.
    pub closing: Stop,
}

impl Context {
    /// An inspection has no claim.
    pub fn writes(&self) -> bool {
        self.lease.epoch > 0
    }

    /// A recent position, which is the current one unless that takes a wait.
    pub fn position_without_waiting(&self) -> Result<Position> {
        let source = &self.plan.source;
        if source.capture_lags() { source.log_end() } else { source.current_position() }
    }

    pub fn copy_workers(&self) -> usize {
        self.plan.copy_workers.clamp(1, self.budget.most_copies())
    }

    pub fn reading_threads(&self) -> usize {
        if self.allows_threads { self.copy_workers() } else { 1 }
    }
}

/// A table's writers, kept between jobs while the budget has room for them.
pub(crate) type Writers = Arc<Mutex<BTreeMap<Output, (Box<dyn TableWriter>, Permit)>>>;

/// What one job works with.
pub(crate) struct Task {
    pub context: Arc<Context>,
    pub shape: Shape,
    pub writers: Writers,
    pub cancel: Stop,
    pub permit: Mutex<Option<Permit>>,
}

pub(crate) enum Done {
    /// With the copy, if chunks are left to read.
    Begun(Checkpoint, Option<Arc<dyn TableCopy>>),
    Committed(Checkpoint),
    Sampled(Sample),
    /// Nothing was changed.
    Looked,
    /// The changes cannot be made durable without reading the destination, and are left for its next time.
    Postponed,
}

impl Task {
    pub fn name(&self, output: Output) -> TableName {
        output.table(&self.shape.source.name, self.context.hides_current)
    }

    /// For when all that is left is to wait for the destination: lets another job have the memory.
    pub fn stand_aside(&self) {
        if let Some(permit) = self.context.budget.permit_waiting() {
            *self.permit.lock() = Some(permit);
        }
    }

    /// For work that may take long.
    pub fn check_cancelled(&self) -> Result<()> {
        self.cancel.check().and_then(|()| self.context.closing.check())
    }

    pub fn begin_reading(&self) -> Result<Arc<dyn TableCopy>> {
        let (source, table) = (&self.context.plan.source, &self.shape.source);
        if self.shape.may_overlap() {
            return source.begin_copy(table, &self.cancel);
        }
        let cause = "it has no key, and the source cannot read it from one snapshot";
        let copy = source.begin_exact_copy(table, &self.cancel)?;
        if copy.is_exact() { Ok(copy) } else { Err(Error::blocked(cause, "Give it a key.")) }
    }

    /// For after a reading. Columns are read by name, so a rename since the catalog was last looked at, even one
    /// that was undone, could have swapped them.
    pub fn require_unaltered(&self) -> Result<()> {
        let then = &self.shape.source;
        let now = self.context.plan.source.describe(&Selection::only(&then.name))?;
        let is_same = |now: &Description| {
            let definitions = now.parts.iter().map(|part| &part.definition);
            (&now.id, &now.schema) == (&then.described.id, &then.described.schema)
                && definitions.eq(then.described.parts.iter().map(|part| &part.definition))
        };
        match now.iter().any(|now| is_same(&now.described)) {
            true => Ok(()),
            false => Err(Error::passing("it was altered while it was being read")),
        }
    }

    /// What goes wrong while a table is being altered says nothing about how it will go on.
    pub fn blame(&self, fault: Fault) -> Fault {
        let is_lasting = |error: &Error| matches!(error.kind, ErrorKind::Stale | ErrorKind::Blocked);
        match &fault {
            Fault::Error(error) if !is_lasting(error) => fault,
            _ if self.shape.is_dropped => fault,
            _ => self.require_unaltered().map_or_else(Fault::Error, |()| fault),
        }
    }

    fn open(&self, output: Output) -> Result<Box<dyn TableWriter>> {
        self.open_under(&self.context.lease, output)
    }

    /// A writer that can commit nothing, and so can work beside one that does.
    pub fn open_for_trial(&self, output: Output) -> Result<Box<dyn TableWriter>> {
        self.open_under(&Lease { epoch: 0, ..self.context.lease.clone() }, output)
    }

    fn open_under(&self, lease: &Lease, output: Output) -> Result<Box<dyn TableWriter>> {
        let writer = self.context.plan.destination.open(&self.name(output), lease)?;
        // Another pipeline may have made the table since this one last looked.
        writer.checkpoint().map_or(Ok(()), |stored| require_own(&self.context.plan, stored, output))?;
        Ok(writer)
    }

    /// For a job that has the table to itself. A writer that is not handed back is dropped with its
    /// uncommitted work, as it must be after an error.
    pub fn take_writer(&self, output: Output) -> Result<Box<dyn TableWriter>> {
        let kept = self.writers.lock().remove(&output);
        kept.map_or_else(|| self.open(output), |(writer, _)| Ok(writer))
    }

    pub fn keep_writer(&self, output: Output, writer: Box<dyn TableWriter>) {
        self.writers.lock().extend(self.context.budget.permit_writer().map(|permit| (output, (writer, permit))));
    }

    /// For jobs that share the table, and take turns here.
    fn with_writer<T>(&self, work: impl FnOnce(&mut dyn TableWriter) -> Result<T, Fault>) -> Result<T, Fault> {
        let mut writers = self.writers.lock();
        let mut writer =
            writers.remove(&Output::Current).map_or_else(|| self.open(Output::Current), |(kept, _)| Ok(kept))?;
        let outcome = work(&mut *writer)?;
        writers.extend(self.context.budget.permit_writer().map(|permit| (Output::Current, (writer, permit))));
        Ok(outcome)
    }

    pub fn commit(
        &self,
        writer: &mut dyn TableWriter,
        mut checkpoint: Checkpoint,
        publish: Publish,
    ) -> Result<Checkpoint> {
        checkpoint.source.clone_from(&self.context.database);
        checkpoint.epoch = self.context.lease.epoch;
        checkpoint.serial += 1;
        checkpoint.rows = writer.rows();
        checkpoint.committed_at = Utc::now();
        let before = writer.checkpoint().map(|stored| &stored.described.schema);
        let is_reshaped = checkpoint.output == Output::Current && before != Some(&checkpoint.described.schema);
        let before = is_reshaped.then(|| before.cloned());
        writer.commit(&checkpoint, publish)?;
        if let Some(before) = before {
            self.context.plan.observer.reshaped(&self.shape.source.name, before.as_ref(), &checkpoint.described.schema);
        }
        Ok(writer.checkpoint().cloned().unwrap_or(checkpoint))
    }
}
