//! Applies queued changes in one commit for each output, a slice at a time so that memory stays bounded.
//!
//! The current rows commit last, and only their checkpoint says where the table stands. After a crash
//! in between, the log is read again from there, and each other output passes over what it has.

use chrono::Utc;
use wakeline_core::{Checkpoint, CopyProgress, ErrorKind, Fault, Op, Output, Owed, Position, Transaction};

use super::metering::Metering;
use super::{Done, Task};
use crate::drift::may_be_rewritten;
use crate::fold::{Tolerance, fold};
use crate::outputs::{Current, History, Journal, Policy, Slice, Target, count_unfit, feed};
use crate::queue::Entry;

/// `entries` are all of the table's changes before `cut` that may not have been committed. Unless it `shows`, a
/// destination that defers only makes them durable.
pub(crate) fn apply(task: &Task, entries: &[Entry], cut: Position, shows: bool) -> Result<Done, Fault> {
    let mut update = Update::open(task, Current::open(task, false)?)?;
    update.current.may_read = shows;
    match update.replay(entries, Tolerance::default(), |_| true) {
        Err(Fault::Error(error)) if error.kind == ErrorKind::Stopped && !shows => Ok(Done::Postponed),
        replayed => replayed.and_then(|()| update.commit(cut, shows)).map(Done::Committed),
    }
}

/// A table's outputs between two commits.
pub(super) struct Update<'a> {
    task: &'a Task,
    pub current: Current,
    pub journal: Option<Journal>,
    pub history: Option<History>,
    /// The current rows lack changes that came before those being replayed.
    follows_gap: bool,
    /// When the last change that was replayed was committed.
    last_change: Option<i64>,
    metering: Metering,
}

impl<'a> Update<'a> {
    pub fn without_followers(task: &'a Task, current: Current) -> Self {
        let metering = Metering::default();
        Self { task, current, journal: None, history: None, follows_gap: false, last_change: None, metering }
    }

    pub fn open(task: &'a Task, current: Current) -> Result<Self, Fault> {
        let mut update = Self::without_followers(task, current);
        if task.shape.followers.contains(&Output::Journal) && !feed::awaits_copy(task, &update.current.target)? {
            let mut journal = Journal::open(task)?;
            if update.was_left_behind(&journal.target.checkpoint) {
                journal.target.checkpoint.durable = Position(0);
                journal.note_gap()?;
                feed::owe(task, &mut journal.target, Owed::FreshStart);
            }
            update.journal = Some(journal);
        }
        if task.shape.followers.contains(&Output::History) && update.can_history_follow()? {
            update.open_history()?;
        }
        Ok(update)
    }

    /// For a table whose rows are about to be compared with the source, as they may not be what it had.
    pub fn open_for_comparison(task: &'a Task) -> Result<Self, Fault> {
        let mut update = Self::open(task, Current::open(task, true)?)?;
        let (current, schema) = (&update.current, &task.shape.layout.schema);
        let doubts_all =
            current.is_edited || may_be_rewritten(&current.target.checkpoint.described, &task.shape.source.described);
        if let Some(journal) = &mut update.journal {
            let live = schema.columns[..schema.live()].iter().map(|column| column.id);
            journal.doubted = live.filter(|id| doubts_all || current.target.unsettled.contains(id)).collect();
            feed::expect_comparison(task, &mut journal.target, &current.target);
        }
        Ok(update)
    }

    /// If not, it joins once the current rows are whole.
    fn can_history_follow(&self) -> Result<bool, Fault> {
        if self.current.target.checkpoint.followers.contains(&Output::History) {
            return Ok(true);
        }
        // It may have joined just before a crash.
        let stored = self.task.context.plan.destination.load_checkpoint(&self.task.name(Output::History))?;
        Ok(stored.is_some_and(|stored| !self.was_left_behind(&stored)))
    }

    fn open_history(&mut self) -> Result<(), Fault> {
        let mut history = History::open(self.task)?;
        if self.was_left_behind(&history.target.checkpoint) {
            history.note_gap();
        }
        self.history = Some(history);
        Ok(())
    }

    /// Whether an output lacks some of what it should have been fed.
    fn was_left_behind(&self, own: &Checkpoint) -> bool {
        let current = &self.current.target.checkpoint;
        // A copy can contain changes from beyond its position, and those are never replayed.
        let predates = |copy: &CopyProgress| own.durable <= copy.visibility.settled && Some(own.durable) < copy.until;
        let is_behind = own.durable < current.durable
            || own.epoch < current.epoch
            || own.source != self.task.context.database
            || own.rows > 0 && current.copy.as_ref().is_some_and(predates);
        // One that should exist and does not was dropped by another program.
        if current.followers.contains(&own.output) { own.serial == 0 } else { own.serial > 0 && is_behind }
    }

    /// Some changes are missing here, though the log goes on.
    pub fn note_gap(&mut self) -> Result<(), Fault> {
        self.history.iter_mut().for_each(History::note_gap);
        Ok(self.journal.iter_mut().try_for_each(Journal::note_gap)?)
    }

    /// The log has been read only from `position`, and not from where the table stands.
    pub fn start_after_gap(&mut self, position: Position) -> Result<(), Fault> {
        // An earlier process may have read another history, in which positions mean nothing here.
        let epoch = self.task.context.lease.epoch;
        let skips = |target: &mut Target| {
            let checkpoint = &mut target.checkpoint;
            let skips = checkpoint.epoch != epoch || checkpoint.durable < position;
            if skips {
                (checkpoint.durable, checkpoint.reread_at, target.changed) = (position, Position(0), true);
            }
            skips && checkpoint.serial > 0
        };
        self.follows_gap = skips(&mut self.current.target);
        if let Some(journal) = &mut self.journal
            && skips(&mut journal.target)
        {
            journal.note_gap()?;
        }
        if let Some(history) = &mut self.history
            && skips(&mut history.target)
        {
            history.note_gap();
        }
        Ok(())
    }

    pub fn replay(
        &mut self,
        entries: &[Entry],
        tolerance: Tolerance,
        wanted: impl Fn(Transaction) -> bool,
    ) -> Result<(), Fault> {
        let mut entries = entries.iter().peekable();
        while entries.peek().is_some() {
            self.task.cancel.check()?;
            let (mut batches, mut bytes) = (Vec::new(), 0);
            while let Some(entry) = entries.next_if(|_| bytes <= self.task.context.budget.slice()) {
                bytes += entry.bytes;
                batches.push(entry.load()?);
            }
            self.replay_slice(Slice { task: self.task, batches: &batches }, tolerance, &wanted)?;
        }
        self.follows_gap = false;
        Ok(())
    }

    fn replay_slice(
        &mut self,
        slice: Slice,
        tolerance: Tolerance,
        wanted: &impl Fn(Transaction) -> bool,
    ) -> Result<(), Fault> {
        let (checkpoint, layout) = (&self.current.target.checkpoint, &self.task.shape.layout);
        let (from, copied) = (checkpoint.durable, checkpoint.copy.as_ref().map(|copy| copy.visibility.clone()));
        let is_new = |at: Transaction| {
            at.position >= from
                && wanted(at)
                && !copied.as_ref().is_some_and(|copied| copied.contains(at.position, at.id))
        };
        let overlap = checkpoint.copy.as_ref().filter(|copy| copy.overlaps).and_then(|copy| copy.until);
        let overlap = overlap.or(Some(checkpoint.blurred_until).filter(|until| from < *until));
        let is_net = self.task.shape.source.net_changes;
        let may_lack_rows = overlap.is_some() || layout.is_partial() && !layout.schema.key.is_empty();
        let upserts = tolerance.upserts || may_lack_rows || layout.changes_only;
        // Where a reading ended is known only as well as whether such a capture had caught up.
        let is_unsure = self.task.context.plan.source.capture_lags() && self.task.shape.may_overlap();
        let stored = self.current.target.writer.checkpoint().unwrap_or(checkpoint);
        let policy = Policy {
            tolerance: Tolerance { upserts: upserts || is_net || is_unsure, ..tolerance },
            has_updated_rows: is_net && !upserts,
            rereads: (may_lack_rows || is_unsure) && !tolerance.skips_faults,
            overlaps_until: overlap.unwrap_or_default().max(checkpoint.reread_at),
            retired_overlap_until: overlap.unwrap_or_default().max(stored.reread_at),
            live: layout.schema.live(),
            may_defer: self.task.context.capabilities.defers && overlap.is_none() && !tolerance.upserts,
        };

        let mut segments = fold(&layout.schema, slice.batches, policy.tolerance, is_new)?;
        if self.journal.is_none() && !self.current.is_soft() {
            segments.drain(..segments.len() - 1);
        }
        for changes in slice.batches {
            let counts = |row| matches!(changes.op(row), Op::Insert | Op::Update) && is_new(changes.transaction(row));
            // A value that the table no longer has cannot be a reason to refuse it.
            let on_unfit = if tolerance.skips_faults { Default::default() } else { self.task.context.plan.on_unfit };
            self.current.target.checkpoint.unfit_values +=
                count_unfit(&layout.schema, changes.rows(), counts, on_unfit)?;
            self.last_change = changes.len().checked_sub(1).map(|last| changes.transaction(last).committed_at);
        }
        self.metering.count(slice, is_new)?;
        for folded in &segments {
            if let Some(place) = folded.truncate {
                self.current.truncate(slice, place)?;
            }
            if let Some(journal) = &mut self.journal {
                let is_true = overlap.is_none() && !self.follows_gap;
                let trusts = |unsent: &_| is_true && policy.trusts(unsent);
                journal.apply(slice, folded, &mut self.current.target, policy.tolerance.upserts, trusts)?;
                // A filter passes on a removal for each change to a row that it keeps out.
                if folded.has_holes || folded.removes_twice && layout.filter.is_none() && !is_net {
                    journal.note_gap()?;
                }
            }
            self.current.apply(slice, folded, policy)?;
        }
        drop(segments);
        // A value that the current rows got early is not in the history, which keeps track of its own.
        let policy = Policy { overlaps_until: overlap.unwrap_or_default(), ..policy };
        self.history.as_mut().map_or(Ok(()), |history| history.apply(slice, policy, is_new))
    }

    /// Makes the history's open versions equal to the current rows, if it is adrift or `regardless`.
    pub fn mend_history(&mut self, time: i64, regardless: bool) -> Result<(), Fault> {
        if self.history.is_none() && self.task.shape.followers.contains(&Output::History) {
            self.open_history()?;
        }
        match &mut self.history {
            Some(history) if history.is_adrift || regardless => history.mend(self.task, &mut self.current.target, time),
            _ => Ok(()),
        }
    }

    pub fn commit(mut self, cut: Position, shows: bool) -> Result<Checkpoint, Fault> {
        let (task, current) = (self.task, &mut self.current.target);
        let position = current.checkpoint.durable.max(cut);
        let is_whole = |copy: &mut CopyProgress| copy.until.is_some_and(|until| until <= position);
        current.changed |= current.checkpoint.copy.take_if(is_whole).is_some();

        if current.checkpoint.copy.is_none() {
            self.mend_history(self.last_change.unwrap_or_else(|| Utc::now().timestamp_micros()), false)?;
            feed::settle(task, &mut self.journal, &mut self.current.target, position)?;
        }

        if task.context.capabilities.is_remote {
            let followers =
                [self.journal.as_mut().map(|j| &mut j.target), self.history.as_mut().map(|h| &mut h.target)];
            followers.into_iter().flatten().chain([&mut self.current.target]).try_for_each(|t| t.writer.flush())?;
            task.stand_aside();
        }
        let mut followers = Vec::new();
        if let Some(mut journal) = self.journal {
            journal.expire(task)?;
            let position = position.max(journal.target.checkpoint.durable);
            followers.push(journal.target.commit(task, position, true)?.output);
        }
        if let Some(history) = self.history {
            let position = position.max(history.target.checkpoint.durable);
            followers.push(history.target.commit(task, position, true)?.output);
        }
        let mut current = self.current.target;
        let described = &task.shape.source.described;
        if current.checkpoint.followers != followers || current.checkpoint.described != *described {
            (current.checkpoint.followers, current.checkpoint.described) = (followers, described.clone());
            current.changed = true;
        }
        Ok(current.commit_then(task, position, shows, || self.metering.report(task))?)
    }
}
