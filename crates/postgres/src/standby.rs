//! Positions on a standby, and a stream that ends where the standby's timeline does.

use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{ChangeStream, Changes, Error, Position, Result, Stop, TableName, Wait};

use crate::log::{format_lsn, parse_lsn};
use crate::pool::Pool;
use crate::stream::Stream;

/// Whether replay is between two records, then its position. It is if it has been paused, or has
/// used up all that was received and has no archive to read instead.
const REPLAY: &str = "
    SELECT pg_get_wal_replay_pause_state() = 'paused' OR pg_last_wal_receive_lsn() = pg_last_wal_replay_lsn()
               AND (current_setting('restore_command') = '' OR EXISTS (SELECT FROM pg_stat_wal_receiver)),
           pg_last_wal_replay_lsn()";

/// The replay position moves only after a record has taken effect, so a snapshot may already see a
/// commit that lies just beyond it. This waits until that record, if there is one, is done.
pub(crate) fn current_position(pool: &Arc<Pool>, stop: &Stop) -> Result<Position> {
    // A primary may hold back the rest of a record until it next logs its running transactions.
    const PATIENCE: Duration = Duration::from_secs(45);
    let mut session = pool.get()?;
    let (wait, mut first) = (Wait::begin(), None);
    loop {
        // 55000: recovery is over.
        let row = session.query_row(REPLAY).map_err(|e| if e.state == "55000" { pool.changed() } else { e.error })?;
        let replayed = parse_lsn(row.text(1))?;
        if row.is_true(0) || replayed > *first.get_or_insert(replayed) {
            // Fails if the position is on a later timeline.
            pool.identify()?;
            return Ok(replayed);
        }
        if wait.elapsed() > PATIENCE {
            let remedy = "Check that it streams from its primary, with no recovery_min_apply_delay.";
            let cause = format!("the standby's replay is stuck at {}", format_lsn(replayed));
            return Err(Error::passing(cause).with_remedy(remedy));
        }
        wait.pause(stop, Duration::from_millis(1), Duration::from_millis(200))?;
    }
}

/// When a standby is promoted, or follows a new primary, its stream runs on into the new timeline
/// without a word. Positions from there must not be stored under the old timeline's name, or the
/// next connection would take them for a lost branch.
pub(crate) struct OneTimeline {
    stream: Stream,
    pool: Arc<Pool>,
    /// The log up to here is known to be on the pool's timeline.
    confirmed: Position,
}

impl OneTimeline {
    pub fn new(stream: Stream, pool: Arc<Pool>) -> Self {
        Self { confirmed: stream.reached(), stream, pool }
    }

    fn confirm(&mut self) -> Result<()> {
        if self.stream.reached() > self.confirmed {
            self.confirmed = self.pool.identify()?.end.max(self.stream.reached());
        }
        Ok(())
    }
}

impl ChangeStream for OneTimeline {
    fn read(&mut self, wait: Duration) -> Result<()> {
        self.stream.read(wait)?;
        self.confirm()
    }

    fn buffered_bytes(&self) -> usize {
        self.stream.buffered_bytes()
    }

    fn reached(&self) -> Position {
        self.stream.reached().min(self.confirmed)
    }

    fn take(&mut self) -> Result<Vec<(TableName, Changes)>> {
        self.confirm()?;
        self.stream.take()
    }

    fn release(&mut self, position: Position) -> Result<()> {
        self.stream.release(position)
    }
}
