//! Takes in how jobs ended.

use std::sync::atomic::Ordering;
use std::time::Instant;

use wakeline_core::{Checkpoint, Error, ErrorKind, Fault, Pause, Position, Result};

use super::Pipeline;
use super::dispatch::Kind;
use super::table::{Duty, Failure, Reading, Table};
use crate::OnUnfit;
use crate::jobs::{Context, Done};

/// A table gives up after this many rebuilds in a row. With `--once`, errors count too.
pub(super) const ATTEMPTS: u32 = 5;

impl Pipeline {
    pub(super) fn collect_outcomes(&mut self) -> Result<()> {
        self.jobs.turn();
        while let Some((name, kind, result)) = self.jobs.next_outcome() {
            let Some(table) = self.tables.get_mut(&name) else { continue };
            table.running_jobs -= 1;
            table.must_reload |= result.is_err();
            if kind == Kind::Show {
                table.note_shown(result, &self.context);
                continue;
            }
            // Until the record says that a copy has begun, a restart would begin it again. One chunk is little to lose.
            let is_small =
                matches!(&result, Ok(Done::Begun(Checkpoint { copy: Some(copy), .. }, _)) if copy.chunks.len() == 1);
            if let Some(following) = table.following_mut().filter(|_| is_small) {
                // It is published after the next cut, which saves the record.
                (following.cut, self.has_unrecorded_copy) = (Position(0), true);
            }
            if matches!(kind, Kind::Begin | Kind::Mend) && !is_small || result.is_err() {
                self.timers.release = None;
            }
            if result.is_err() {
                self.timers.survey = None;
            }
            if let Some(following) = table.following_mut().filter(|_| !matches!(kind, Kind::Begin | Kind::Chunk)) {
                following.queue.settle(matches!(result, Ok(Done::Committed(_))));
            }
            match result {
                Ok(done) => table.succeeded(kind, done),
                Err(Fault::Error(error)) if error.kind == ErrorKind::Fenced => return Err(error),
                Err(_) if table.cancel.is_requested() => {}
                // While the source is away, its errors are not the table's.
                Err(fault) => table.faulted(kind, fault, &self.context, self.target.is_some() && self.stream.is_some()),
            }
        }
        Ok(())
    }
}

impl Table {
    fn succeeded(&mut self, kind: Kind, done: Done) {
        let checkpoint = match done {
            Done::Looked => return,
            Done::Postponed => {
                if let Some(following) = self.following_mut() {
                    following.has_to_read = true;
                    following.cut = if following.must_show { following.cut } else { Position(0) };
                }
                return;
            }
            Done::Sampled(sample) => {
                if let Some(following) = self.following_mut() {
                    following.sample = Some(sample);
                }
                return;
            }
            Done::Begun(checkpoint, copy) => {
                if let Some(progress) = &checkpoint.copy {
                    let (done, all) = (progress.done.len(), progress.chunks.len());
                    tracing::info!("{}: copying, {done} of {all} chunks done", self.name);
                    self.rows_read.store(checkpoint.rows, Ordering::Relaxed);
                    if let Some(following) = self.following_mut() {
                        let unread = (0..all).filter(|chunk| !progress.done.contains(chunk)).collect();
                        let start = (Instant::now(), checkpoint.rows);
                        following.reading = copy.map(|copy| Reading { copy, unread, start });
                    }
                }
                checkpoint
            }
            Done::Committed(checkpoint) => checkpoint,
        };
        self.announce(kind, &checkpoint);
        let (is_whole, is_pending) = (checkpoint.copy.is_none(), checkpoint.is_pending);
        // Chunks commit in one order and may report in another.
        let earlier =
            self.checkpoint.take().filter(|earlier| kind == Kind::Chunk && earlier.serial > checkpoint.serial);
        self.checkpoint = earlier.or(Some(checkpoint));

        let Some(following) = self.following_mut() else { return };
        following.unproven_from = None;
        following.must_show &= is_pending || following.queue.has_ready(following.cut, 0);
        if following.duty.take().is_some() && self.pause == Pause::Lifted {
            self.pause = Pause::No;
        }
        match kind {
            Kind::Mend => (self.resync, self.stale) = (false, None),
            Kind::Repair => self.failure = None,
            _ => {}
        }
        if is_whole {
            (self.setbacks, self.rebuilds) = (0, 0);
        }
        let (read_all, settled) = (!self.has_chunks_left(), kind != Kind::Begin && self.running_jobs == 0);
        if let Some(following) = self.following_mut() {
            following.reading.take_if(|_| read_all);
            if settled && (read_all || following.reading.is_some()) {
                self.error = None;
            }
        }
    }

    fn announce(&self, kind: Kind, checkpoint: &Checkpoint) {
        let (name, earlier, rows) = (&self.name, self.checkpoint.as_ref(), checkpoint.rows);
        if earlier.is_none_or(|earlier| earlier.unfit_values == 0) && checkpoint.unfit_values > 0 {
            tracing::warn!("{name}: some values do not fit their columns, and are kept in _wl_raw");
        }
        match kind {
            Kind::Mend => tracing::info!("{name}: equals the source again; following its changes"),
            _ if checkpoint.copy.is_none() && earlier.is_some_and(|earlier| earlier.copy.is_some()) => {
                tracing::info!("{name}: copied {rows} rows; following its changes")
            }
            _ => tracing::debug!("{name}: committed at {} with {rows} rows", checkpoint.applied),
        }
    }

    fn faulted(&mut self, kind: Kind, fault: Fault, context: &Context, may_give_up: bool) {
        let is_mending = matches!(self.duty(), Some(Duty::Mend { .. }));
        let Some(following) = self.following_mut() else { return };
        following.reading = None;
        let source = following.shape.source.clone();
        let needs_mending = !matches!(&fault, Fault::Error(error) if error.kind != ErrorKind::Stale);
        if kind == Kind::Repair && needs_mending {
            // Mending repairs it too. The edit may keep a plain commit from ever meeting this fault.
            self.failure = None;
        } else if matches!(kind, Kind::Sample | Kind::Verify | Kind::Repair) && !is_mending {
            // What a user asked for has failed, and the user is told. Its changes will show any fault of the table's.
            if let (Kind::Sample, Fault::Error(error)) = (kind, &fault) {
                self.requests.pop_front().into_iter().for_each(|request| request.refuse(error));
            }
            return;
        }
        self.setbacks += 1;
        self.retry_at = Some(Instant::now() + context.plan.timing.backoff(self.setbacks));
        let error = match fault {
            Fault::UnfitKey(index) => {
                let column = &source.schema.columns[index];
                let cause = format!("a value of key column {} does not fit its type", column.name);
                if context.plan.on_unfit == OnUnfit::Fail {
                    OnUnfit::Fail.refusal(&column.name)
                } else if self.text_keys.insert(column.id) {
                    Error::stale(format!("{cause}; the column will be text"))
                } else {
                    Error::blocked(cause, "Give that column another type under `types`.")
                }
            }
            Fault::Doubt => Error::stale("the log does not tell which of its columns some values belong to"),
            Fault::Error(error) => error,
        };
        let gives_up = may_give_up && self.setbacks >= ATTEMPTS;
        match error.kind {
            ErrorKind::Stopped => {}
            ErrorKind::Stale | ErrorKind::Gap if gives_up => {
                let remedy = "Remove the cause, or run again when the table is calmer.";
                self.fail(error.with_remedy(remedy), Failure::UntilResumed)
            }
            // Each attempt reads the whole source table.
            ErrorKind::Stale if self.rebuilds >= ATTEMPTS => {
                self.rebuilds = 0;
                let remedy = "Reading it again did not help. Remove the cause, or drop the table from the destination. \
                              Then run `wakeline resume`.";
                self.fail(error.with_remedy(remedy), Failure::UntilResumed)
            }
            ErrorKind::Stale | ErrorKind::Gap => {
                self.rebuilds += 1;
                self.stale = Some(error.cause);
                self.rest();
            }
            ErrorKind::Passing if !gives_up => {
                if self.error.as_ref().is_none_or(|earlier| earlier.remedy != error.remedy) {
                    tracing::warn!("{}: will try again: {error}", self.name);
                }
                self.error = Some(error);
            }
            _ => self.fail(error, Failure::UntilResumed),
        }
    }
}
