//! Waiting for something to happen, and keeping a database busy in that time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Long enough for a busy machine; a passing test never waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `attempt` succeeds, and panics with its last complaint if it never does.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(complaint) => assert!(start.elapsed() < PATIENCE, "waited in vain: {complaint}"),
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(500)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| if holds() { Ok(()) } else { Err(what.to_owned()) });
}

/// Repeats `chore` on another thread until `work` returns or panics. It is told how often it has run.
pub fn meanwhile<T>(mut chore: impl FnMut(u32) + Send, work: impl FnOnce() -> T) -> T {
    struct EndChore<'a>(&'a AtomicBool);
    impl Drop for EndChore<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }

    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _end_chore = EndChore(&has_ended);
        scope.spawn(|| (0..).take_while(|_| !has_ended.load(Ordering::SeqCst)).for_each(&mut chore));
        work()
    })
}
