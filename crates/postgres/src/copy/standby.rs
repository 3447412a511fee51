//! Exports a snapshot on a standby, and finds exactly which transactions it contains.
//!
//! Why the snapshot and the stream meet exactly. A transaction that wrote the table before it was
//! published may be missing from the stream. A standby does not show who writes what, but it has
//! replayed that write before the publication, and so knows the transaction's id: waiting for every
//! id that it knows puts the transaction in the snapshot. Any other is in the stream, and the copy
//! must say whether it is in the snapshot too. `pg_current_snapshot()` lists no open transactions
//! here, so each id is asked for its status just before the snapshot is taken and again just after.
//! A transaction that has ended never opens again, so if the two lists agree they are the
//! snapshot's. If not, a commit was replayed in that fraction of a millisecond, and we try again.
//!
//! A temporary slot's snapshot would be exact as well, but each table would then take a slot and wait
//! for the primary to log its running transactions, which an idle primary never does.

use std::time::Duration;

use wakeline_core::{Result, SourceTable, Stop, Visibility, Wait};

use crate::log;
use crate::pool::Pool;
use crate::session::Session;
use crate::wire::{Malformed, Row};

/// Every transaction that began before the publications came to be as they are has an id below `next`.
pub(crate) struct EarlyWriters {
    publications: String,
    next: u64,
}

/// The transactions below `next` that have not ended, in order.
#[derive(Default, PartialEq)]
struct Open {
    next: u64,
    ids: Vec<u64>,
}

impl Open {
    /// Asks only about the ids that were open or unused at the last look, so that it is quick.
    fn look_again(&self) -> String {
        let ids: Vec<String> = self.ids.iter().map(u64::to_string).collect();
        format!(
            "SELECT next, array_to_string(ARRAY(
                 SELECT id FROM (SELECT unnest('{{{}}}'::int8[]) UNION ALL
                                 SELECT generate_series(greatest(oldest, {}), next - 1)) ids(id)
                 WHERE pg_xact_status(id::text::xid8) = 'in progress' ORDER BY id), ',')
             FROM (SELECT pg_snapshot_xmin(s)::text::int8, pg_snapshot_xmax(s)::text::int8
                   FROM pg_current_snapshot() s) bounds(oldest, next)",
            ids.join(","),
            self.next
        )
    }

    fn read(row: &Row) -> Result<Self, Malformed> {
        let ids = row.text(1).ok_or(Malformed)?.split_terminator(',').map(|id| id.parse().map_err(|_| Malformed));
        Ok(Self { next: row.get(0)?, ids: ids.collect::<Result<_, _>>()? })
    }
}

/// Leaves `holder` in the transaction that keeps the snapshot, and returns the snapshot's name.
pub(super) fn export(
    pool: &Pool,
    holder: &mut Session,
    table: &SourceTable,
    cancel: &Stop,
) -> Result<(String, Visibility)> {
    wait_for_early_writers(pool, holder, table, cancel)?;
    let settled = log::end(holder)?;
    let mut open = Open::read(&holder.query_row(&Open::default().look_again())?)?;
    let mut wait = Wait::begin();
    loop {
        let look = open.look_again();
        let rows =
            holder.query(&format!("BEGIN; {look}; COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {look}"))?;
        let [before, after] = &rows[..] else { return Err(Malformed.into()) };
        open = Open::read(after)?;
        if open == Open::read(before)? {
            let name = holder.query_row("SELECT pg_export_snapshot()")?.get(0)?;
            return Ok((name, Visibility { settled, next: open.next, open: open.ids }));
        }
        holder.query("ROLLBACK")?;
        if wait.has_just_outlasted(Duration::from_secs(5)) {
            tracing::info!("{}: the copy waits for a moment in which the standby replays no commit", table.name);
        }
        cancel.sleep(Duration::from_millis(2))?;
    }
}

/// Tables that were published together wait once, not each in turn for whatever is open by then.
fn wait_for_early_writers(pool: &Pool, session: &mut Session, table: &SourceTable, cancel: &Stop) -> Result<()> {
    // A snapshot's upper bound follows the last transaction to end; `age` counts on to the last to begin.
    let row = session.query_row(
        "SELECT (SELECT md5(coalesce(string_agg(oid || ':' || xmin::text, ',' ORDER BY oid), '')) FROM (
                     SELECT oid, xmin FROM pg_publication UNION ALL SELECT oid, xmin FROM pg_publication_rel
                     UNION ALL SELECT oid, xmin FROM pg_publication_namespace) entries),
                bound::text::int8 + age(bound::xid)
         FROM pg_snapshot_xmax(pg_current_snapshot()) bound",
    )?;
    let now = EarlyWriters { publications: row.get(0)?, next: row.get(1)? };
    let next = {
        let mut known = pool.early_writers.lock();
        known.take_if(|known| known.publications != now.publications);
        known.get_or_insert(now).next
    };
    let mut wait = Wait::begin();
    loop {
        let oldest: u64 = session.query_row("SELECT pg_snapshot_xmin(pg_current_snapshot())")?.get(0)?;
        if oldest >= next {
            return Ok(());
        }
        if wait.has_just_outlasted(Duration::from_secs(5)) {
            tracing::info!("{}: the copy waits for transaction {} to end on the primary", table.name, oldest as u32);
        }
        wait.pause(cancel, Duration::from_millis(5), Duration::from_secs(1))?;
    }
}
