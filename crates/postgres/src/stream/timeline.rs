//! A stream that ends where the standby's timeline does.

use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{ChangeStream, Changes, Position, Result, TableName};

use super::Stream;
use crate::pool::Pool;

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
