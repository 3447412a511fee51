//! When a run is over, and what it commits on its way out.

use wakeline_core::{Position, Result};

use super::dispatch::Kind;
use super::table::Table;
use super::{Mode, Pipeline};

impl Pipeline {
    /// With `--once`: whether every table has reached the target or failed. On a busy source some
    /// job is always running, so this does not wait for them to end.
    pub fn is_done(&self) -> bool {
        let Some(target) = self.target else { return false };
        let is_done = |table: &Table| match table.following() {
            _ if !table.requests.is_empty() => false,
            _ if self.mode == Mode::Inspect => true,
            Some(following) => {
                let has_reached = following.cut >= target && following.position() >= target;
                table.is_held() || has_reached && following.duty.is_none() && table.is_whole() && !table.is_pending()
            }
            None => table.is_stopped(),
        };
        self.jobs.count(Kind::Verify) + self.jobs.count(Kind::Repair) == 0 && self.tables.values().all(is_done)
    }

    /// Commits what has been read, abandons unfinished chunks, and releases log.
    pub fn finish(&mut self) -> Result<()> {
        self.context.closing.request();
        for table in self.tables.values_mut() {
            if table.has_chunks_left() || table.wants_comparison() && table.running_jobs > 0 {
                table.cancel.request();
            }
            table.requests.clear();
            if let Some(following) = table.following_mut() {
                following.sample = None;
            }
        }
        if self.stream.is_some()
            && !self.is_done()
            && let Err(error) = self.fill_queues().and_then(|()| self.cut(true))
        {
            tracing::warn!("the last changes are left for the next run: {}", error.cause);
        }
        while self.start_applies() || !self.jobs.is_idle() || self.starts_last_showings() {
            std::thread::sleep(self.context.plan.timing.poll / 4);
            self.collect_outcomes()?;
            // A table that has an error now keeps its log, and tries again in the next run.
            let is_stuck = |table: &&mut Table| table.error.is_some() || table.cancel.is_requested();
            for following in self.tables.values_mut().filter(is_stuck).filter_map(Table::following_mut) {
                (following.cut, following.must_show) = (Position(0), false);
            }
        }
        self.keep_promises();
        if self.mode == Mode::Inspect {
            return Ok(());
        }
        self.record.runner = None;
        let position = self.record_progress()?;
        // The next run releases it if this does not get through.
        let _ = self.stream.take().map(|mut stream| stream.release(position));
        Ok(())
    }

    fn starts_last_showings(&mut self) -> bool {
        self.show_backlogs(true);
        !self.jobs.is_idle()
    }
}
