//! Reading the source's log, and letting go of it.
//!
//! Log is released only up to the least position that any table needs, and only after the pipeline's
//! record says so. That record is what tells "nothing happened to this table since its checkpoint"
//! from "its changes are gone".

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use wakeline_core::{Error, ErrorKind, PipelineRecord, Position, Result, Runner};

use super::table::{Failure, Table};
use super::{Mode, Pipeline};
use crate::status::{headroom_warning, keeping_warnings, seconds_since};
use crate::stored::require_same_database;

/// Decoded changes are handed to the queues in batches of about this size, or of this age.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_AGE: Duration = Duration::from_millis(250);

impl Pipeline {
    /// Makes sure that this is still the same log, and finds how far back it goes.
    pub(super) fn find_log(&mut self) -> Result<()> {
        let source = self.context.plan.source.clone();
        let origin = source.origin()?;
        require_same_database(&self.record, &origin)?;
        let furthest = self.tables.values().flat_map(|table| {
            let stored = table.checkpoint.as_ref().filter(|_| table.position().is_some());
            [
                table.following().map(|following| following.queued).or(table.position()),
                stored.map(|checkpoint| checkpoint.durable.max(checkpoint.reread_at)),
                stored.and(table.whole_at()),
            ]
        });
        let furthest = furthest.flatten().fold(self.record.released, Position::max);
        if furthest > Position(0) {
            source.verify_history(&self.record.origin.lineage, furthest)?;
        }
        // Saved before anything else is asked of this server, so that its positions go with its lineage.
        if self.record.origin != origin {
            let earlier = std::mem::replace(&mut self.record.origin, origin);
            self.save_record(self.record.released).inspect_err(|_| self.record.origin = earlier)?;
        }
        self.log_start = source.log_start()?;
        Ok(())
    }

    pub(super) fn open_stream(&mut self) -> Result<()> {
        let Some(log_start) = self.log_start else { return Ok(()) };
        let source = &self.context.plan.source;
        let followed = || self.tables.values().filter_map(Table::following);
        let from = match followed().map(|following| following.queued).min() {
            Some(from) => from,
            None => self.context.position_without_waiting()?,
        };
        let tables: Vec<_> = followed().map(|following| following.shape.streamed_from(following.queued)).collect();
        self.stream = Some(source.stream(&tables, from.max(log_start))?);
        Ok(())
    }

    pub(super) fn close_stream(&mut self) {
        self.stream = None;
        for following in self.tables.values_mut().filter_map(Table::following_mut) {
            following.queue.forget_from(following.queued);
        }
    }

    pub(super) fn read_log(&mut self) -> Result<()> {
        let (timing, budget) = (self.context.plan.timing, &self.context.budget);
        // A backlog waits better in the source's log than on our disk.
        let swamped = self.tables.values().any(|table| {
            let behind = table.following().is_some_and(|f| f.queue.has_ready(f.queued, 8 * budget.queues()));
            behind && table.running_jobs > 0 && table.is_applying
        });
        let Some(stream) = self.stream.as_mut().filter(|_| !swamped) else {
            std::thread::sleep(timing.poll);
            return Ok(());
        };
        // A worker that has read its chunk is idle until the next step.
        stream.read(if self.jobs.is_copying() { timing.poll / 8 } else { timing.poll })?;
        let (reached, bytes) = (stream.reached(), stream.buffered_bytes());
        let urgent = self.target.is_some_and(|target| reached >= target);
        if bytes == 0
            || bytes >= BATCH_BYTES.min(budget.queues() / 4)
            || urgent
            || super::is_due(self.timers.batch, BATCH_AGE.min(timing.commit))
        {
            self.fill_queues()?;
        }
        Ok(())
    }

    pub(super) fn fill_queues(&mut self) -> Result<()> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        for name in stream.take_lost() {
            self.tables.entry(name).and_modify(Table::let_go);
            self.timers.survey = None;
        }
        // After an error here no table has moved on, and closing the stream forgets what was queued.
        for (name, changes) in stream.take()? {
            if let Some(following) = self.tables.get_mut(&name).and_then(Table::following_mut) {
                let changes = following.shape.screen.changes(changes.split_at(following.queued).1)?;
                following.queue.push(&changes, following.queued, stream.reached_by(&following.shape.source))?;
            }
        }
        let mut followed: Vec<_> = self.tables.values_mut().filter_map(Table::following_mut).collect();
        for following in &mut followed {
            following.queued = following.queued.max(stream.reached_by(&following.shape.source));
        }
        self.timers.batch = Some(Instant::now());

        let resident: usize = followed.iter().map(|following| following.queue.resident_bytes()).sum();
        let mut excess = resident.saturating_sub(self.context.budget.queues());
        if excess > 0 {
            followed.sort_by_key(|following| Reverse(following.queue.resident_bytes()));
            for following in followed {
                excess = excess.saturating_sub(following.queue.spill(&mut self.spill, excess)?);
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self) -> Result<()> {
        if self.mode == Mode::Inspect {
            return Ok(());
        }
        let recorded = self.record_progress();
        let Some(stream) = &mut self.stream else { return recorded.map(drop) };
        let position = match &recorded {
            Ok(position) => *position,
            Err(error) => {
                // The disk that is too full for a table's rows is too full for the record. The log must not
                // grow for ever on that account; a restart would then see a gap, which is the safe mistake.
                let held = self.context.plan.source.log_bytes(self.record.released, stream.reached());
                if error.kind != ErrorKind::Passing || held.is_none_or(|held| held <= self.context.plan.max_log_held) {
                    return recorded.map(drop);
                }
                self.tables.values().filter_map(Table::position).fold(stream.reached(), Position::min)
            }
        };
        if let Err(error) = stream.release(position) {
            self.close_stream();
            return Err(error);
        }
        recorded.map(drop)
    }

    /// Records where every table stands, and returns how far the log may now be released.
    pub(super) fn record_progress(&mut self) -> Result<Position> {
        self.timers.release = Some(Instant::now());
        let reached = self.stream.as_ref().map_or(self.record.released, |stream| stream.reached());
        self.watch_log_held(reached);
        let needed = self.tables.values().filter_map(Table::position).fold(reached, Position::min);
        self.note_lag();
        self.record.trouble = None;
        self.save_record(needed.max(self.record.released))?;
        Ok(self.record.released)
    }

    pub(super) fn save_record(&mut self, released: Position) -> Result<()> {
        if self.mode == Mode::Inspect {
            return Ok(());
        }
        let mut tables: Vec<_> = self.tables.values().map(|table| table.record(&self.context.database)).collect();
        tables.extend(self.stored_tables.iter().filter(|stored| !self.tables.contains_key(&stored.name)).cloned());
        let runner = self.record.runner.map(|runner| Runner { beats: runner.beats + 1, ..runner });
        let (record, start) = (PipelineRecord { released, tables, runner, ..self.record.clone() }, Instant::now());
        self.context.plan.destination.save_record(&record, record.epoch)?;
        (self.record, self.timers.ownership, self.has_unrecorded_copy) = (record, Some(start), false);
        Ok(())
    }

    /// Warns at half of either limit on the log, and lets go of a stuck table at `max_log_held`.
    fn watch_log_held(&mut self, reached: Position) {
        let (plan, limit) = (&self.context.plan, self.context.plan.max_log_held);
        let mut warnings = BTreeMap::new();
        let headroom = plan.source.log_headroom().ok().flatten();
        warnings.extend(headroom.and_then(headroom_warning).map(|warning| (String::new(), warning)));
        self.log_room = headroom.map(|(left, _)| left);
        self.keeping = plan.source.keeping().unwrap_or_default();
        let oldest = self.tables.values().filter(|table| table.position().is_some()).filter_map(|table| table.as_of);
        let oldest = oldest.min().map(seconds_since);
        warnings.extend(keeping_warnings(self.keeping, oldest).map(|(about, warning)| (about.into(), warning)));
        for table in self.tables.values_mut() {
            let is_stuck = table.error.is_some() || table.following().is_none() && table.is_stopped();
            let held = table.position().filter(|_| is_stuck).and_then(|from| plan.source.log_bytes(from, reached));
            let spilled = table.following().map_or(0, |following| following.queue.spilled_bytes() as u64);
            let room = held.map(|held| limit.saturating_sub(held.max(spilled)));
            self.log_room = self.log_room.into_iter().chain(room).min();
            let held = held.unwrap_or(0).max(spilled);
            if held > limit {
                let mut cause =
                    format!("its waiting changes outgrew max_log_held ({}) and were let go", ByteSize(limit));
                cause.extend(table.error.as_ref().map(|error| format!(", after this: {}", error.cause)));
                let remedy = "Remove the cause, then run `wakeline resume`; the table must be read again.";
                table.fail(Error::new(ErrorKind::Gap, cause).with_remedy(remedy), Failure::UntilResumed);
                table.let_go();
            } else if held > limit / 2 && is_stuck {
                let (name, held, limit) = (&table.name, ByteSize(held), ByteSize(limit));
                let warning = format!("{name} holds back {held} of log; at max_log_held ({limit}) it will have a gap");
                warnings.insert(name.to_string(), warning);
            }
        }
        for (_, warning) in warnings.iter().filter(|(about, _)| !self.warnings.contains_key(*about)) {
            tracing::warn!("{warning}");
        }
        self.warnings = warnings;
    }
}
