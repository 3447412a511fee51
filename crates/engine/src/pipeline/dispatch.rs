//! Starts jobs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use wakeline_core::{Error, Fault, TableName};

use super::table::{Duty, Table};
use super::{Mode, Pipeline};
use crate::Scheduler;
use crate::budget::Permit;
use crate::jobs::{self, Context, Done, Task};
use crate::orders::Request;

/// A snapshot that takes this long is waiting for the table's writers, and lets other tables go first.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(2);
/// Each holds a connection, and an open one holds back the source's vacuuming.
const MOST_SNAPSHOTS: usize = 12;
/// They only wait, all for the same thing.
const MOST_CLOSINGS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Begin,
    Chunk,
    Close,
    Apply,
    Sample,
    Mend,
    Repair,
    Verify,
    Show,
}

pub(super) enum Event {
    /// A job is done with its table.
    Outcome {
        table: TableName,
        kind: Kind,
        result: Box<Result<Done, Fault>>,
    },
    Ended(u64),
}

pub(super) struct Dispatcher {
    context: Arc<Context>,
    scheduler: Box<dyn Scheduler>,
    channel: (Sender<Event>, Receiver<Event>),
    running: Vec<(u64, Kind, Instant)>,
    started: u64,
    /// The chunk jobs that still read the source. One that only commits leaves its turn to the next.
    readers: Arc<AtomicUsize>,
}

impl Dispatcher {
    pub fn new(context: Arc<Context>, scheduler: Box<dyn Scheduler>) -> Self {
        Self {
            context,
            scheduler,
            channel: std::sync::mpsc::channel(),
            running: Vec::new(),
            started: 0,
            readers: Arc::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.running.iter().filter(|(_, other, _)| *other == kind).count()
    }

    pub fn is_copying(&self) -> bool {
        self.count(Kind::Begin) + self.count(Kind::Chunk) > 0
    }

    pub fn turn(&mut self) {
        self.scheduler.turn();
    }

    pub fn next_outcome(&mut self) -> Option<(TableName, Kind, Result<Done, Fault>)> {
        loop {
            match self.channel.1.try_recv().ok()? {
                Event::Outcome { table, kind, result } => return Some((table, kind, *result)),
                Event::Ended(job) => self.running.retain(|(other, ..)| *other != job),
            }
        }
    }

    /// `work` may call its second argument to leave the table to other jobs before it ends.
    fn spawn(
        &mut self,
        table: &mut Table,
        kind: Kind,
        permit: Option<Permit>,
        work: impl FnOnce(&Task, &dyn Fn()) -> Result<Done, Fault> + Send + 'static,
    ) {
        let Some(shape) = table.following().map(|following| following.shape.clone()) else { return };
        // A verification outlasts its hold on the table, and only the pipeline's end calls it off.
        let cancel = if kind == Kind::Verify { self.context.closing.clone() } else { table.cancel.clone() };
        let task = Task {
            context: self.context.clone(),
            shape,
            writers: table.writers.clone(),
            cancel,
            permit: permit.into(),
        };
        self.launch(table, kind, move |detach| work(&task, detach).map_err(|fault| task.blame(fault)));
    }

    pub fn launch(
        &mut self,
        table: &mut Table,
        kind: Kind,
        work: impl FnOnce(&dyn Fn()) -> Result<Done, Fault> + Send + 'static,
    ) {
        let (name, events, job) = (table.name.clone(), self.channel.0.clone(), self.started);
        (table.running_jobs, table.last_job) = (table.running_jobs + 1, Instant::now());
        table.is_applying = kind == Kind::Apply;
        self.started += 1;
        self.running.push((job, kind, Instant::now()));
        self.scheduler.spawn(Box::new(move || {
            let has_reported = AtomicBool::new(false);
            let report = |result| {
                if !has_reported.swap(true, Ordering::SeqCst) {
                    let _ = events.send(Event::Outcome { table: name.clone(), kind, result: Box::new(result) });
                }
            };
            let result = catch_unwind(AssertUnwindSafe(|| work(&|| report(Ok(Done::Looked)))));
            report(result.unwrap_or_else(|_| Err(Error::internal("a job panicked").into())));
            let _ = events.send(Event::Ended(job));
        }));
    }
}

/// Tells the user why a comparison failed, and passes the fault on.
fn refuse(request: Request, fault: Fault) -> Fault {
    request.refuse(&match &fault {
        Fault::Error(error) => error.clone(),
        _ => Error::blocked("it must be read again first", "Try again when `wakeline run` has done that."),
    });
    fault
}

impl Pipeline {
    /// The tables that are furthest behind go first. Returns whether any had to wait for its turn.
    pub(super) fn start_applies(&mut self) -> bool {
        let (writes, is_scheduled) = (self.mode != Mode::Inspect, self.defers_to_schedule());
        let mut due: Vec<&mut Table> =
            self.tables.values_mut().filter(|table| writes && table.has_changes_due()).collect();
        due.sort_by_key(|table| table.position());
        for table in due {
            let Some(permit) = self.context.budget.permit_apply() else { return true };
            let may_wait = is_scheduled && table.can_commit_unseen();
            let Some(following) = table.following_mut() else { continue };
            let shows = following.must_show || !may_wait;
            let (cut, entries) = (following.cut, following.queue.lend(following.cut));
            self.jobs.spawn(table, Kind::Apply, Some(permit), move |task, _| jobs::apply(task, &entries, cut, shows));
        }
        false
    }

    pub(super) fn start_copies(&mut self, workers: usize) {
        let is_quick =
            |(_, kind, since): &&(u64, Kind, Instant)| *kind == Kind::Begin && since.elapsed() < SNAPSHOT_PATIENCE;
        let mut readings = self.jobs.running.iter().filter(is_quick).count();
        for table in self.tables.values_mut() {
            while let Some(reading) = table.following_mut().and_then(|following| following.reading.as_mut())
                && !reading.unread.is_empty()
                // One that commits still holds its snapshot.
                && self.jobs.count(Kind::Chunk) <= workers
                && let Some(turn) = Permit::among(&self.jobs.readers, workers)
                && let Some(permit) = self.context.budget.permit_copy()
                && let Some(chunk) = reading.unread.pop_front()
            {
                let (copy, rows_read) = (reading.copy.clone(), table.rows_read.clone());
                self.jobs.spawn(table, Kind::Chunk, Some(permit), move |task, _| {
                    jobs::read_chunk(task, &copy, chunk, turn, &rows_read)
                });
            }
            let reading = table.following().and_then(|following| following.reading.as_ref());
            readings += usize::from(reading.is_some_and(|reading| !reading.unread.is_empty()));
        }
        // Where other tables keep the workers busy, dividing a small one would only add commits and files.
        let waiting = Vec::from_iter(self.tables.values_mut().filter(|table| table.has_chunks_left()));
        let readers = if waiting.len() > 4 * workers { 1 } else { self.context.copy_workers() };
        // Few snapshots are taken ahead of their turn.
        for table in waiting.into_iter().filter(|table| table.may_start_job()) {
            let has_room = readings < workers.max(2) && self.jobs.count(Kind::Begin) < MOST_SNAPSHOTS;
            let reading = table.following().map(|following| following.reading.as_ref());
            if reading.flatten().is_some_and(|reading| reading.unread.is_empty()) {
                if self.jobs.count(Kind::Close) < MOST_CLOSINGS {
                    // Its snapshot, if it has one, is not held through the wait.
                    table.following_mut().into_iter().for_each(|following| following.reading = None);
                    self.jobs.spawn(table, Kind::Close, None, |task, _| jobs::close(task));
                }
            } else if has_room && !table.is_held() && matches!(reading, Some(None)) {
                let afresh = if let Some(Duty::Copy(position)) = table.duty() { Some(position) } else { None };
                self.jobs.spawn(table, Kind::Begin, None, move |task, _| jobs::begin(task, afresh, readers));
                readings += 1;
            }
        }
    }

    pub(super) fn start_comparisons(&mut self) {
        let has_sample = |table: &Table| table.following().is_some_and(|following| following.sample.is_some());
        let mut snapshots =
            self.jobs.count(Kind::Sample) + self.tables.values().filter(|table| has_sample(table)).count();
        let most = self.context.budget.most_samples().min(MOST_SNAPSHOTS);
        for table in self.tables.values_mut().filter(|table| table.wants_comparison() && table.may_start_job()) {
            let Some(following) = table.following_mut() else { continue };
            let (cut, duty) = (following.cut, following.duty);
            let Some(until) = following.sample.as_ref().map(|sample| sample.until) else {
                if snapshots < most {
                    self.jobs.spawn(table, Kind::Sample, None, |task, _| jobs::sample(task));
                    snapshots += 1;
                }
                continue;
            };
            let Some(permit) = (until <= cut).then(|| self.context.budget.permit_copy()).flatten() else { continue };
            let (Some(sample), entries) = (following.sample.take(), following.queue.lend(cut)) else { continue };
            if let Some(Duty::Mend { gap }) = duty {
                self.jobs.spawn(table, Kind::Mend, Some(permit), move |task, _| {
                    jobs::mend(task, &entries, &sample, cut, gap)
                });
            } else if let Some(request) = table.requests.pop_front() {
                let kind = if request.repair { Kind::Repair } else { Kind::Verify };
                self.jobs.spawn(table, kind, Some(permit), move |task, detach| {
                    let outcome = match kind {
                        Kind::Repair => jobs::repair(task, &entries, &sample, cut),
                        _ => jobs::verify(task, entries, &sample, cut, detach).map(|result| (Done::Looked, result)),
                    };
                    match outcome {
                        Ok((done, result)) => {
                            request.answer(result);
                            Ok(done)
                        }
                        Err(fault) => Err(refuse(request, fault)),
                    }
                });
            }
        }
    }
}

impl Table {
    /// Whether nothing stands in the way of a plain commit.
    pub(super) fn may_commit(&self) -> bool {
        let is_free = |sample: bool| !sample && !matches!(self.duty(), Some(Duty::Mend { .. }));
        self.following().is_some_and(|following| is_free(following.sample.is_some()))
            && self.may_start_job()
            && !self.has_chunks_left()
            && !self.is_held()
    }

    fn has_changes_due(&self) -> bool {
        let Some(following) = self.following().filter(|f| self.may_commit() && f.cut >= f.floor) else { return false };
        following.queue.has_ready(following.cut, 0)
            || following.must_show && self.is_pending()
            || following.duty == Some(Duty::Commit) && following.cut > wakeline_core::Position(0)
            || self.whole_at().is_some_and(|until| until <= following.cut)
    }
}
