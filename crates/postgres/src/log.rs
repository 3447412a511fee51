//! The write-ahead log: its identity and its positions.

use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{Error, ErrorKind, Origin, Position, Result, Stop, Wait};

use crate::pool::Pool;
use crate::session::Session;
use crate::wire::{Malformed, Mode};

pub(crate) fn format_lsn(position: Position) -> String {
    format!("{:X}/{:X}", position.0 >> 32, position.0 as u32)
}

pub(crate) fn parse_lsn(text: Option<&str>) -> Result<Position, Malformed> {
    let (high, low) = text.and_then(|text| text.split_once('/')).ok_or(Malformed)?;
    let half = |text| u32::from_str_radix(text, 16).map(u128::from).map_err(|_| Malformed);
    Ok(Position(half(high)? << 32 | half(low)?))
}

/// The SQL for how far the log can be streamed.
pub(crate) fn end_function(session: &Session) -> &'static str {
    if session.is_standby() { "pg_last_wal_replay_lsn()" } else { "pg_current_wal_flush_lsn()" }
}

pub(crate) fn end(session: &mut Session) -> Result<Position> {
    let sql = format!("SELECT {}", end_function(session));
    Ok(parse_lsn(session.query_row(&sql)?.text(0))?)
}

/// A position after every commit that a query could have seen so far.
pub(crate) fn current_position(pool: &Arc<Pool>, stop: &Stop) -> Result<Position> {
    if pool.is_standby() { replayed_position(pool, stop) } else { flush(&mut *pool.get()?, stop) }
}

/// Whether replay is between two records, then its position. It is if it has been paused, or has
/// used up all that was received and has no archive to read instead.
const REPLAY: &str = "
    SELECT pg_get_wal_replay_pause_state() = 'paused' OR pg_last_wal_receive_lsn() = pg_last_wal_replay_lsn()
               AND (current_setting('restore_command') = '' OR EXISTS (SELECT FROM pg_stat_wal_receiver)),
           pg_last_wal_replay_lsn()";

/// The replay position moves only after a record has taken effect, so a snapshot may already see a
/// commit that lies just beyond it. This waits until that record, if there is one, is done.
fn replayed_position(pool: &Arc<Pool>, stop: &Stop) -> Result<Position> {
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

/// The end of the last record written, once that is on disk. A position that a crash could take
/// back must never be stored: other transactions would then be written below it.
pub(crate) fn flush(session: &mut Session, stop: &Stop) -> Result<Position> {
    const PAGE_HEADER: u128 = 24;
    const SEGMENT_HEADER: u128 = 40;
    let row = session.query_row(
        "SELECT pg_current_wal_insert_lsn(), current_setting('wal_block_size'),
                pg_size_bytes(current_setting('wal_segment_size'))",
    )?;
    // At the start of a page the insert position lies past the header, where no record ends.
    let insert = parse_lsn(row.text(0))?.0;
    let written = Position(match (insert.checked_rem(row.get(2)?), insert.checked_rem(row.get(1)?)) {
        (Some(SEGMENT_HEADER), _) => insert - SEGMENT_HEADER,
        (_, Some(PAGE_HEADER)) => insert - PAGE_HEADER,
        _ => insert,
    });
    let mut waits = 0;
    while end(session)? < written {
        waits += 1;
        if waits == 3 {
            // The server flushes up to a commit, so give it an empty one.
            session.query("SELECT pg_current_xact_id()")?;
        }
        stop.sleep(Duration::from_millis(waits.min(20)))?;
    }
    Ok(written)
}

pub(crate) fn origin(pool: &Arc<Pool>) -> Result<Origin> {
    let system = pool.identify()?;
    let database = pool.get()?.query_row("SELECT oid FROM pg_database WHERE datname = current_database()")?;
    Ok(Origin {
        database: format!("postgres:{}:{}", system.id, database.get::<u32>(0)?),
        lineage: system.timeline.to_string(),
    })
}

pub(crate) fn verify_history(pool: &Pool, timeline: &str, position: Position) -> Result<()> {
    let system = pool.identify()?;
    let current = system.timeline;
    // A standby may be only behind, as it is for a while after each restart.
    let is_behind = |timeline: u32| (current, system.end) < (timeline, position);
    if pool.is_standby() && timeline.parse().is_ok_and(is_behind) {
        let cause = format!("the standby has yet to replay what was already replicated ({})", format_lsn(position));
        let remedy = "Let it catch up with its primary. If it never will, run `wakeline resync --all`.";
        return Err(Error::passing(cause).with_remedy(remedy));
    }
    let end = if current.to_string() == timeline {
        system.end
    } else if current > 1 {
        // Each line is a timeline, where the next one branched from it, and why.
        let mut session = pool.open(Mode::Replication)?;
        let history: String = session.query_row(&format!("TIMELINE_HISTORY {current}"))?.get(1)?;
        let line =
            history.lines().map(|line| line.split('\t')).find_map(|mut f| (f.next()? == timeline).then(|| f.next()));
        line.map_or(Ok(Position(0)), parse_lsn)?
    } else {
        Position(0)
    };
    if end >= position {
        return Ok(());
    }
    let cause = format!(
        "the server's log ends or forks at {}, before what was already replicated ({}): it was restored from a \
         backup, or a standby that lagged was promoted",
        format_lsn(end),
        format_lsn(position)
    );
    let remedy = "If this server is the right one, run `wakeline resync --all` to copy everything again.";
    Err(Error::new(ErrorKind::Gap, cause).with_remedy(remedy))
}
