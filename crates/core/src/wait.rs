use std::time::{Duration, Instant};

use crate::{Result, Stop};

/// A wait for something that can only be asked about again and again.
pub struct Wait {
    began: Instant,
    is_told: bool,
}

impl Wait {
    pub fn begin() -> Self {
        Self { began: Instant::now(), is_told: false }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// True only the first time that it is found to have lasted this long, which is when to tell the user.
    pub fn has_just_outlasted(&mut self, time: Duration) -> bool {
        self.elapsed() > time && !std::mem::replace(&mut self.is_told, true)
    }

    /// Sleeps for a quarter of the time so far, so that a short wait ends promptly and a long one asks seldom.
    pub fn pause(&self, stop: &Stop, shortest: Duration, longest: Duration) -> Result<()> {
        stop.sleep((self.elapsed() / 4).clamp(shortest, longest))
    }
}
