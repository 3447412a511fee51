//! When tables commit.

use std::time::{Duration, Instant};

use chrono::Utc;
use wakeline_core::{Output, Position, Result};

use super::table::{Duty, Table};
use super::{Mode, Pipeline, is_due};

/// How long a table keeps its writers open without using them.
const WRITER_PATIENCE: Duration = Duration::from_secs(60);

impl Pipeline {
    /// Surveys if that is due, or if a table wants to commit.
    pub(super) fn cut_if_due(&mut self) -> Result<()> {
        let (plan, now) = (&self.context.plan, Utc::now());
        let is_asked = self.is_sync_due();
        let commit_due = is_asked
            || match &plan.schedule {
                Some(_) => self.timers.scheduled.is_some_and(|time| time <= now),
                None => is_due(self.timers.commit, plan.timing.commit),
            };
        // One cut serves every table, and with many tables it is not cheap. Each that ends its copy asks for one.
        let is_rested =
            is_due(self.timers.survey, self.timers.survey_took * if self.jobs.is_copying() { 32 } else { 4 });
        let wants_survey = |table: &Table| match table.following() {
            Some(following) => {
                let has_news = following.queue.has_ready(following.queued, 0);
                commit_due && (has_news || table.is_pending() && !following.must_show)
                    || is_rested && self.needs_cut(table)
            }
            None => is_rested && table.awaits_judgement(self.mode),
        };
        if is_asked || is_due(self.timers.survey, plan.timing.upkeep) || self.tables.values().any(wants_survey) {
            self.cut(commit_due)?;
        }
        if is_asked {
            self.note_cut();
        }
        if commit_due {
            self.tables.values_mut().for_each(Table::show_soon);
            self.timers.commit = Some(Instant::now());
            self.timers.scheduled = self.context.plan.schedule.as_ref().and_then(|schedule| schedule.next_after(now));
        }
        Ok(())
    }

    /// Whether changes are made durable as they come, and only shown on the schedule.
    pub(super) fn defers_to_schedule(&self) -> bool {
        self.context.capabilities.defers && self.context.plan.schedule.is_some() && self.mode == Mode::Follow
    }

    fn is_early_commit_due(&self) -> bool {
        is_due(self.timers.early, self.context.plan.timing.commit * 4)
    }

    /// Whether a table should commit, or be compared, without waiting for its time.
    fn needs_cut(&self, table: &Table) -> bool {
        let Some(following) = table.following() else { return false };
        let passes = |goal: Position| following.cut < goal && goal <= following.queued;
        if let Some(sample) = &following.sample {
            return passes(sample.until);
        }
        if !table.may_commit() || self.mode == Mode::Inspect {
            return false;
        }
        let plan = &self.context.plan;
        let enough = match plan.schedule {
            Some(_) => usize::try_from(plan.max_log_held / 2).unwrap_or(usize::MAX),
            None => self.context.budget.slice(),
        };
        // The source keeps all of its log from the oldest change that waits.
        let held = plan.source.log_bytes(following.position(), following.queued);
        let enough = if held.is_some_and(|held| held > plan.max_log_held / 2) { 0 } else { enough };
        let is_early = self.defers_to_schedule() && table.can_commit_unseen();
        let enough = match is_early {
            true if self.is_early_commit_due() => 0,
            true => enough.min(self.context.budget.slice()),
            false => enough,
        };
        let is_full =
            !following.queue.has_ready(following.cut, 0) && following.queue.has_ready(following.queued, enough);
        let duty = (following.duty == Some(Duty::Commit)).then_some(following.floor.max(Position(1)));
        is_full || [table.whole_at(), self.target, duty].into_iter().flatten().any(passes)
    }

    /// Checks the catalog, then lets tables commit what they had queued before that.
    pub(super) fn cut(&mut self, all: bool) -> Result<()> {
        let start = Instant::now();
        self.survey()?;
        self.timers.survey_took = start.elapsed().min(self.context.plan.timing.upkeep / 4);
        // Tried once, so that a full disk does not keep every step from releasing log.
        if std::mem::take(&mut self.has_unrecorded_copy) {
            self.save_record(self.record.released)?;
        }
        self.tidy();
        let is_early_due = self.is_early_commit_due();
        let due: Vec<bool> = self.tables.values().map(|table| all || self.needs_cut(table)).collect();
        if is_early_due && due.contains(&true) {
            self.timers.early = Some(Instant::now());
        }
        for (table, _) in self.tables.values_mut().zip(due).filter(|(_, due)| *due) {
            if let Some(following) = table.following_mut() {
                following.cut = following.queued;
            }
            if all || self.target.is_some() {
                table.show_soon();
            }
        }
        Ok(())
    }

    /// Closes idle writers, and has journals drop their old entries even if no change comes.
    pub(super) fn tidy(&mut self) {
        // In a warehouse that would cost credits while nothing happens.
        let may_sweep = self.mode != Mode::Inspect && !self.context.capabilities.defers;
        let retention = self.context.plan.journal_retention.filter(|_| may_sweep);
        let sweeps = retention.is_some_and(|time| is_due(self.timers.sweep, (time / 8).min(Duration::from_secs(3600))));
        for table in self.tables.values_mut().filter(|table| table.running_jobs == 0) {
            if table.last_job.elapsed() > WRITER_PATIENCE {
                table.writers.lock().clear();
            }
            let is_whole = table.is_whole();
            if let Some(following) = table.following_mut().filter(|f| f.shape.followers.contains(&Output::Journal)) {
                following.duty = following.duty.or((sweeps && is_whole).then_some(Duty::Commit));
            }
        }
        if sweeps {
            self.timers.sweep = Some(Instant::now());
        }
    }
}

impl Table {
    fn show_soon(&mut self) {
        let may_be_pending = self.is_pending() || self.running_jobs > 0;
        if let Some(following) = self.following_mut() {
            following.must_show |= may_be_pending || following.queue.has_ready(following.cut, 0);
        }
    }

    /// Whether it is not being followed, and a survey could change that.
    pub(super) fn awaits_judgement(&self, mode: Mode) -> bool {
        self.may_start_job() && (!self.requests.is_empty() || !self.is_stopped() && mode != Mode::Inspect)
    }
}
