//! Errors of the pipeline as a whole: which to sit out, and for how long.

use std::time::{Duration, Instant};

use wakeline_core::{Error, ErrorKind, Result};

use super::Pipeline;
use super::outcomes::ATTEMPTS;
use super::table::Table;

/// With `--once`, how long the source may stay away.
const PATIENCE: Duration = Duration::from_secs(60);

/// An error that concerns no single table, and is being retried.
pub(super) struct Trouble {
    pub error: Error,
    pub since: Instant,
    attempts: u32,
    pub retry_at: Instant,
}

impl Pipeline {
    /// Returns the error if the pipeline is to end with it.
    pub(super) fn endure(&mut self, error: Error) -> Result<()> {
        match error.kind {
            ErrorKind::Stopped => return Ok(()),
            ErrorKind::Fenced | ErrorKind::Gap => return Err(error),
            ErrorKind::Stale => {
                tracing::warn!("the log cannot be read beyond a certain change: {}", error.cause);
                self.tables.values_mut().for_each(Table::let_go);
                return Ok(());
            }
            _ => {}
        }
        let earlier = self.trouble.take();
        let (since, attempts) =
            earlier.as_ref().map_or((Instant::now(), 1), |earlier| (earlier.since, earlier.attempts + 1));
        let source_is_away = self.stream.is_none() && error.kind == ErrorKind::Passing;
        if self.target.is_some() && if source_is_away { since.elapsed() > PATIENCE } else { attempts >= ATTEMPTS } {
            return Err(error);
        }
        let is_news = earlier.is_none_or(|earlier| earlier.error != error);
        if is_news {
            self.record.trouble = Some(error.clone());
            // For `status`. The destination may be what is failing.
            match self.save_record(self.record.released) {
                Err(refusal) if refusal.kind == ErrorKind::Fenced => return Err(refusal),
                _ => tracing::warn!("will try again: {error}"),
            }
        }
        self.trouble = Some(Trouble {
            error,
            since,
            attempts,
            retry_at: Instant::now() + self.context.plan.timing.backoff(attempts),
        });
        Ok(())
    }
}
