//! What a pipeline knows about one table.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use chrono::{DateTime, Utc};
use wakeline_core::{Checkpoint, Error, Pause, Position, Standing, Stop, TableCopy, TableName, TableRecord};

use super::fence::Fence;
use crate::drift::Stage;
use crate::jobs::{Sample, Writers};
use crate::orders::Request;
use crate::queue::Queue;
use crate::shape::Shape;
use crate::status::{CopyStatus, State, TableStatus, seconds_since};

pub(super) struct Table {
    pub name: TableName,
    pub phase: Phase,
    /// The latest that a job reported.
    pub checkpoint: Option<Checkpoint>,
    /// The source's id for it when it was last followed, which is all that tells it before its first commit.
    pub followed_id: Option<String>,
    /// The destination may hold a later checkpoint, or none.
    pub must_reload: bool,
    /// Ids of the key columns that must land as text, beyond those that the checkpoint has.
    pub text_keys: BTreeSet<i64>,
    pub writers: Writers,
    pub running_jobs: usize,
    pub last_job: Instant,
    /// The latest job only applies changes, and so ends sooner if fewer are queued.
    pub is_applying: bool,
    /// Calls off the running jobs; their outcomes then count for nothing but their checkpoints.
    pub cancel: Stop,
    pub error: Option<Error>,
    pub failure: Option<Failure>,
    pub pause: Pause,
    /// A user asked for it to be read again.
    pub resync: bool,
    /// Why it must be read again. A restart finds that out anew.
    pub stale: Option<String>,
    pub dropped: bool,
    pub is_newcomer: bool,
    pub parent: Option<TableName>,
    /// Its name, or the one that it is to get, belongs to a table that waits for a user.
    pub is_blocked: bool,
    pub requests: VecDeque<Request>,
    /// Errors and rebuilds since it last made progress.
    pub setbacks: u32,
    /// The rebuilds among those.
    pub rebuilds: u32,
    /// The commit whose backlog was last shown by itself.
    pub shown_serial: Option<u64>,
    pub retry_at: Option<Instant>,
    pub fence: Option<Fence>,
    pub as_of: Option<DateTime<Utc>>,
    pub rows_read: Arc<AtomicU64>,
}

pub(super) enum Phase {
    /// Its log is kept from this position, and not read. Each survey considers following it.
    Resting(Position),
    Following(Box<Following>),
    /// No log is kept for it. Each survey considers reading it again.
    Out(Standing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    /// The catalog shows the cause, and will show when it is gone.
    UntilFixed,
    /// Until a restart, too.
    UntilResumed,
}

pub(super) struct Following {
    pub shape: Shape,
    pub queue: Queue,
    /// Every change before this is committed or in the queue.
    pub queued: Position,
    /// The catalog was found unchanged after the stream had reached this, so it may be committed.
    pub cut: Position,
    /// It takes its new shape in one commit with all changes of earlier shapes, which lie before this.
    pub floor: Position,
    /// Its time has come to show readers all before `cut`.
    pub must_show: bool,
    /// Its changes have needed an answer from the destination.
    pub has_to_read: bool,
    pub duty: Option<Duty>,
    /// Until it has committed its new shape, its log is kept from here. It may yet go back to its old shape,
    /// which wants changes that the new one passes over.
    pub unproven_from: Option<Position>,
    pub reading: Option<Reading>,
    pub sample: Option<Sample>,
}

/// What a table needs besides its changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    /// A new copy, with the log read from this position.
    Copy(Position),
    /// A commit, even without changes.
    Commit,
    /// A comparison with the source. `gap` is where its log starts again, if some is missing.
    Mend { gap: Option<Position> },
}

pub(super) struct Reading {
    pub copy: Arc<dyn TableCopy>,
    pub unread: VecDeque<usize>,
    /// When it began, and the rows that earlier readings had copied by then.
    pub start: (Instant, u64),
}

impl Following {
    pub fn new(shape: Shape, position: Position, floor: Position, duty: Option<Duty>) -> Box<Self> {
        let (queue, cut) = (Queue::default(), Position(0));
        let unproven_from = matches!(duty, Some(Duty::Commit | Duty::Mend { gap: None })).then_some(position);
        Box::new(Self {
            shape,
            queue,
            queued: position,
            cut,
            floor,
            must_show: false,
            has_to_read: false,
            duty,
            unproven_from,
            reading: None,
            sample: None,
        })
    }

    pub fn position(&self) -> Position {
        self.queue.first_position().into_iter().chain(self.unproven_from).fold(self.queued, Position::min)
    }
}

impl Table {
    /// Its checkpoint has yet to be read.
    pub fn new(name: TableName) -> Self {
        Self {
            name,
            phase: Phase::Out(Standing::Rebuild),
            checkpoint: None,
            followed_id: None,
            must_reload: true,
            text_keys: BTreeSet::new(),
            writers: Writers::default(),
            running_jobs: 0,
            last_job: Instant::now(),
            is_applying: false,
            cancel: Stop::default(),
            error: None,
            failure: None,
            pause: Pause::No,
            resync: false,
            stale: None,
            dropped: false,
            is_newcomer: false,
            parent: None,
            is_blocked: false,
            requests: VecDeque::new(),
            setbacks: 0,
            rebuilds: 0,
            shown_serial: None,
            retry_at: None,
            fence: None,
            as_of: None,
            rows_read: Arc::default(),
        }
    }

    pub fn following(&self) -> Option<&Following> {
        if let Phase::Following(following) = &self.phase { Some(following) } else { None }
    }

    pub fn following_mut(&mut self) -> Option<&mut Following> {
        if let Phase::Following(following) = &mut self.phase { Some(following) } else { None }
    }

    pub fn duty(&self) -> Option<Duty> {
        self.following()?.duty
    }

    /// The source's id for the table that the destination holds, or is about to, under this name.
    pub fn id(&self, database: &str) -> Option<&str> {
        let stored = self.checkpoint.as_ref().filter(|checkpoint| checkpoint.source == database);
        stored.map(|checkpoint| &*checkpoint.described.id).or(self.followed_id.as_deref())
    }

    /// Where the log that it needs begins.
    pub fn position(&self) -> Option<Position> {
        match &self.phase {
            Phase::Resting(position) => Some(*position),
            Phase::Following(following) => Some(following.position()),
            Phase::Out(_) => None,
        }
    }

    pub fn standing(&self) -> Standing {
        match (&self.phase, self.duty()) {
            (Phase::Out(standing), _) => *standing,
            (_, Some(Duty::Copy(_) | Duty::Mend { gap: Some(_) })) => Standing::Rebuild,
            _ => {
                let (epoch, serial) = self.checkpoint.as_ref().map_or((0, 0), |stored| (stored.epoch, stored.serial));
                Standing::Covered { epoch, serial }
            }
        }
    }

    /// Whether it waits for a user, and commits nothing meanwhile.
    pub fn is_held(&self) -> bool {
        self.pause.holds() || self.failure == Some(Failure::UntilResumed)
    }

    /// Of a table that is not being followed: whether that is how it stays for now.
    pub fn is_stopped(&self) -> bool {
        self.failure.is_some() || self.pause.holds() || self.is_blocked || self.dropped && self.position().is_none()
    }

    pub fn is_served(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(Checkpoint::is_served)
    }

    pub fn is_pending(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.is_pending)
    }

    /// Whether its changes can be made durable without reading the destination, which a journal or history does.
    pub fn can_commit_unseen(&self) -> bool {
        self.is_whole()
            && self.following().is_some_and(|f| f.duty.is_none() && !f.has_to_read && f.shape.followers.is_empty())
    }

    pub fn stage(&self) -> Stage {
        let stored = self.checkpoint.as_ref().filter(|_| !matches!(self.duty(), Some(Duty::Copy(_))));
        stored.map_or(Stage::Reading, Stage::of)
    }

    /// Whether a copy has rows still to read from the source.
    pub fn has_chunks_left(&self) -> bool {
        self.stage() == Stage::Reading
    }

    /// The position at which its shadow can be published.
    pub fn whole_at(&self) -> Option<Position> {
        self.checkpoint.as_ref()?.copy.as_ref()?.until
    }

    /// Whether it is to be compared with the source, and can be.
    pub fn wants_comparison(&self) -> bool {
        let is_asked = !self.requests.is_empty() && self.following().is_some_and(|f| !f.shape.is_dropped);
        matches!(self.duty(), Some(Duty::Mend { .. })) || is_asked && self.stage() == Stage::Whole
    }

    /// Whether the destination's rows are, but for lag, the source's.
    pub fn is_whole(&self) -> bool {
        let is_covered = matches!(self.standing(), Standing::Covered { .. });
        let is_mending = matches!(self.duty(), Some(Duty::Mend { .. }));
        is_covered && !is_mending && self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.copy.is_none())
    }

    pub fn may_start_job(&self) -> bool {
        self.running_jobs == 0
            && !self.fence.as_ref().is_some_and(Fence::is_pending)
            && self.retry_at.is_none_or(|time| time <= Instant::now())
    }

    /// Stops following it, but keeps its log if it has a use for that.
    pub fn rest(&mut self) {
        let Some(position) = self.following().map(Following::position) else { return };
        self.cancel.request();
        self.phase = match self.standing() {
            Standing::Covered { .. } => Phase::Resting(position),
            standing => Phase::Out(standing),
        };
    }

    /// Gives up its log. A rebuild that was decided stays decided.
    pub fn let_go(&mut self) {
        self.cancel.request();
        self.phase = Phase::Out(if self.standing() == Standing::Rebuild { Standing::Rebuild } else { Standing::LetGo });
    }

    /// Fails it. If all its rows have been read, its log is kept so that it can go on from there.
    pub fn fail(&mut self, error: Error, failure: Failure) {
        if self.failure.is_none() || self.error.as_ref() != Some(&error) {
            tracing::error!("{} FAILED: {error}", self.name);
        }
        // Rows that another program changed can still be compared, and repaired.
        if failure == Failure::UntilFixed || !self.is_served() {
            self.refuse_requests(&error);
        }
        (self.error, self.failure, self.fence) = (Some(error), Some(failure), None);
        if self.is_served() || self.whole_at().is_some() { self.rest() } else { self.let_go() }
    }

    pub fn refuse_requests(&mut self, error: &Error) {
        self.requests.drain(..).for_each(|request| request.refuse(error));
    }

    pub fn record(&self, database: &str) -> TableRecord {
        TableRecord {
            name: self.name.clone(),
            id: self.id(database).map(String::from),
            standing: self.standing(),
            position: self.position().unwrap_or_default(),
            failed: self.failure.is_some(),
            error: self.error.clone(),
            as_of: self.as_of,
            pause: self.pause,
            resync: self.resync,
            dropped: self.dropped,
            is_newcomer: self.is_newcomer,
            parent: self.parent.clone(),
        }
    }

    pub fn status(&self) -> TableStatus {
        let is_read = matches!(self.duty(), Some(Duty::Mend { .. }));
        let record = self.record("");
        let state = State::of(self.checkpoint.as_ref(), &TableRecord { resync: self.resync || is_read, ..record });
        let mut status = TableStatus::new(self.name.to_string(), state, self.checkpoint.as_ref(), self.error.as_ref());
        if state == State::SnapshotReplication && self.has_chunks_left() {
            status.rows = self.rows_read.load(Ordering::Relaxed);
        }
        status.estimated_rows = self.following().and_then(|following| following.shape.source.estimated_rows);
        status.copy = self.following().and_then(|following| following.reading.as_ref()).map(|reading| {
            let (since, earlier) = reading.start;
            let rate = status.rows.saturating_sub(earlier) as f64 / since.elapsed().as_secs_f64().max(0.1);
            CopyStatus::new(rate, status.rows, status.estimated_rows)
        });
        status.lag_seconds = self.as_of.filter(|_| !self.dropped).map(seconds_since);
        status
    }
}
