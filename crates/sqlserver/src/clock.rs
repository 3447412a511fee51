//! Where the database's changes have got to.
//!
//! No position here lies beyond what the capture job has delivered. So if the job is wrongly taken to have
//! caught up, a table is called current too early, but no change is passed over; and the engine upserts.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::{Error, Result, Stop, Wait};

use crate::Capture;
use crate::connection::Connection;
use crate::facts::{Facts, Platform};
use crate::mark::Mark;

/// Without CDC, `fn_cdc_get_max_lsn` fails.
const LSN: &str = "\
DECLARE @lsn binary(10);
IF EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() AND is_cdc_enabled = 1) SET @lsn = sys.fn_cdc_get_max_lsn();";

/// A secondary refuses Change Tracking.
pub(crate) const VERSION: &str = "\
DECLARE @version bigint;
IF CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128)) <> N'READ_ONLY'
    SET @version = CHANGE_TRACKING_CURRENT_VERSION();";

const NEWEST_COMMIT: &str =
    "SELECT GETDATE(), (SELECT TOP (1) tran_end_time FROM cdc.lsn_time_mapping ORDER BY start_lsn DESC)";

const NEWEST_SCANS: &str = "\
SELECT TOP (2) session_id, start_time, end_time, tran_count, error_count, empty_scan_count, log_record_count
FROM sys.dm_cdc_log_scan_sessions WHERE session_id > 0 ORDER BY session_id DESC";

/// A working job leaves a sign every five minutes, even in an idle database.
const LONGEST_SILENCE: Duration = Duration::from_secs(330);

pub(crate) struct Clock {
    capture: Capture,
    one_at_a_time: Mutex<()>,
    /// The last wait for the capture job: from when on it counts, and how it ended.
    last_wait: Mutex<Option<(Instant, Result<()>)>>,
}

/// How the capture job is doing. Times are microseconds, by the server's clock.
pub(crate) struct Pulse {
    now: i64,
    newest_commit: Option<i64>,
    /// The last that ended.
    scan: Option<Scan>,
    /// If a scan is running, how many log records it has read.
    scanning: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
struct Scan {
    start: i64,
    end: i64,
    /// It read to the end of the log and found nothing.
    is_empty: bool,
    /// Empty scans in a row share one session.
    count: (i64, i64),
}

impl Pulse {
    pub fn take(connection: &mut Connection, facts: &Facts) -> Result<Self> {
        let row = connection.row(NEWEST_COMMIT)?;
        let mut pulse =
            Self { now: row.time(0)?.unwrap_or(0), newest_commit: row.time(1)?, scan: None, scanning: None };
        let scans = if facts.sees_scans { connection.query(NEWEST_SCANS)? } else { Vec::new() };
        for row in scans.iter().rev() {
            // A session that has not ended may show 1900 in place of NULL.
            let ended = row.time(1)?.zip(row.time(2)?).filter(|(start, end)| start <= end);
            pulse.scanning = Some(row.maybe(6)?.unwrap_or(0)).filter(|_| ended.is_none() && !row.flag(4));
            // One that failed is no sign of life.
            if let Some((start, end)) = ended.filter(|_| !row.flag(4)) {
                let count = (row.get(0)?, row.maybe(5)?.unwrap_or(0));
                pulse.scan = Some(Scan { start, end, is_empty: !row.flag(3), count });
            }
        }
        Ok(pulse)
    }

    fn age(&self, time: Option<i64>) -> Option<Duration> {
        time.map(|time| Duration::from_micros((self.now - time).max(0) as u64))
    }

    pub fn lag(&self) -> Option<Duration> {
        self.age(self.newest_commit.max(self.scan.filter(|scan| scan.is_empty).map(|scan| scan.end)))
    }

    /// Whether the job has given no sign for longer than a working one would.
    pub fn is_silent(&self) -> bool {
        let silence = self.age(self.newest_commit.max(self.scan.map(|scan| scan.end)));
        self.scanning.is_none() && silence.is_none_or(|silence| silence > LONGEST_SILENCE)
    }
}

pub(crate) fn stalled(facts: &Facts) -> Error {
    Error::passing("the capture job is not running, so no change arrives and the log cannot be truncated").with_remedy(
        match facts.platform {
            Platform::AzureDatabase => "Look in sys.dm_cdc_errors, and see that the database is not paused.",
            _ if facts.is_read_only => "Start the job on the primary, where each new primary needs sys.sp_cdc_add_job.",
            _ => {
                "Start SQL Server Agent, then run: EXEC sys.sp_cdc_start_job N'capture'; \
                  after a restore or a failover, first: EXEC sys.sp_cdc_add_job N'capture';"
            }
        },
    )
}

impl Clock {
    pub fn new(capture: Capture) -> Self {
        Self { capture, one_at_a_time: Mutex::default(), last_wait: Mutex::default() }
    }

    pub fn read(&self, connection: &mut Connection) -> Result<Mark> {
        self.read_after(connection, "")
    }

    /// `first` may fix a snapshot, whose version the mark then has.
    pub fn read_after(&self, connection: &mut Connection, first: &str) -> Result<Mark> {
        let sql = match self.capture {
            Capture::Cdc => format!("{LSN} SELECT @lsn, 0"),
            Capture::ChangeTracking => format!("{first} {VERSION} SELECT NULL, @version"),
            Capture::Auto => format!("{first} {LSN} {VERSION} SELECT @lsn, @version"),
        };
        let _turn = self.one_at_a_time.lock();
        let row = connection.row(&sql)?;
        Mark::new(row.maybe(0)?.unwrap_or_default(), row.maybe(1)?.unwrap_or(0))
    }

    /// Waits until the change tables have every commit so far. One wait serves all who asked before it began.
    pub fn catch_up(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let asked = Instant::now();
        let mut last = self.last_wait.lock();
        if let Some((_, outcome)) = last.as_ref().filter(|(counts_until, _)| asked < *counts_until) {
            return outcome.clone();
        }
        let (began, outcome) = (Instant::now(), wait());
        *last = Some((if outcome.is_ok() { began } else { Instant::now() }, outcome.clone()));
        outcome
    }
}

/// Ends when the job has delivered a later commit, or has found nothing in a scan that began later.
pub(crate) fn wait_for_capture(connection: &mut Connection, facts: &Facts, stop: &Stop) -> Result<()> {
    let first = Pulse::take(connection, facts)?;
    // A secondary's clock may be behind the one that stamps the commits.
    let (asked, wait) = (first.now.max(first.newest_commit.unwrap_or(0)), Wait::begin());
    let (mut last, mut moved, mut scans_ended) = (first, Instant::now(), 0);
    loop {
        wait.pause(stop, Duration::from_millis(20), Duration::from_secs(1))?;
        let pulse = Pulse::take(connection, facts)?;
        scans_ended += usize::from(pulse.scan != last.scan);
        let is_later = |scan: Scan| scan.is_empty && (scan.start > asked || scans_ended >= 2);
        if pulse.newest_commit > Some(asked) || pulse.scan.is_some_and(is_later) {
            return Ok(());
        }
        if (pulse.scan, pulse.scanning, pulse.newest_commit) != (last.scan, last.scanning, last.newest_commit) {
            moved = Instant::now();
        }
        // Without the scans, a job that works through a backlog shows only when it delivers.
        let patience = Duration::from_secs(if pulse.scan.is_some() { 2 } else { 30 });
        if pulse.is_silent() && moved.elapsed() > patience || moved.elapsed() > 2 * LONGEST_SILENCE {
            return Err(stalled(facts));
        }
        last = pulse;
    }
}
