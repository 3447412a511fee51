//! Tells a database from its copies and from its own restored past.

use wakeline_core::{Error, ErrorKind, Origin, Result};

use crate::Capture;
use crate::connection::Connection;
use crate::facts::{Facts, Platform};
use crate::mark::{Lsn, Mark};

const FORK: &str = "\
SELECT family_guid, recovery_fork_guid
FROM sys.database_recovery_status WHERE database_id = DB_ID()";

/// A savepoint is a log record, and the transaction's row has its LSN.
pub(crate) const SAVEPOINT: &str = "SAVE TRANSACTION wakeline";
const SAVEPOINT_LSN: &str = "\
SELECT database_transaction_most_recent_savepoint_lsn FROM sys.dm_tran_database_transactions
WHERE transaction_id = CURRENT_TRANSACTION_ID() AND database_id = DB_ID()";

pub(crate) fn savepoint_lsn(connection: &mut Connection) -> Result<Lsn> {
    Lsn::from_decimal(connection.row(SAVEPOINT_LSN)?.get(0)?)
        .ok_or_else(|| Error::internal("a savepoint has no valid LSN"))
}

/// In Azure's elastic pools and smallest tiers, no right in the database is enough for that view.
pub(crate) fn require_savepoint_lsn(connection: &mut Connection) -> Result<()> {
    let remedy = "Give the table a primary key, or use a login that is a member of ##MS_ServerStateReader##.";
    connection
        .ask(SAVEPOINT_LSN)?
        .map(drop)
        .ok_or_else(|| Error::blocked("this login cannot see where a snapshot stands in the log", remedy))
}

fn gap(cause: &str) -> Error {
    let remedy = "Correct the source's URL. If this is the right database as it is now, run `wakeline resync --all`.";
    Error::new(ErrorKind::Gap, cause).with_remedy(remedy)
}

/// A restore starts a new lineage.
pub(crate) fn origin(connection: &mut Connection, facts: &Facts) -> Result<Origin> {
    let fork = if facts.platform == Platform::AzureDatabase { None } else { connection.query(FORK)?.pop() };
    match fork.filter(|row| row.flag(0) && row.flag(1)) {
        Some(row) => Ok(Origin { database: row.get(0)?, lineage: row.get(1)? }),
        // Azure restores only into a new database, which then takes the old one's name.
        None => {
            let created = connection.row("SELECT create_date FROM sys.databases WHERE name = DB_NAME()")?.get(0)?;
            Ok(Origin { database: facts.database.clone(), lineage: created })
        }
    }
}

/// Fails unless the database, whose clocks stand at `now`, continues the one that was `read` up to that mark.
pub(crate) fn verify(
    connection: &mut Connection,
    facts: &Facts,
    capture: Capture,
    lineage: &str,
    read: Mark,
    now: Mark,
) -> Result<()> {
    if origin(connection, facts)?.lineage != lineage {
        Err(gap("the database was restored, and may lack changes that the destination has"))
    } else if read.version > now.version && facts.has_tracking && !facts.is_read_only && capture != Capture::Cdc {
        Err(gap("the database's Change Tracking version is lower than one that was read"))
    } else if read.lsn <= now.lsn || log_reaches(connection, facts, read.lsn)? {
        Ok(())
    } else if !facts.has_cdc || capture == Capture::ChangeTracking {
        Err(gap("the pipeline followed Change Data Capture, which is now off"))
    } else if facts.is_read_only {
        Err(Error::passing("this replica is behind what was already read"))
    } else {
        Err(gap("the database's log ends before changes that the destination has"))
    }
}

/// Whether the log has got as far as `lsn`, which the change tables have not.
fn log_reaches(connection: &mut Connection, facts: &Facts, lsn: Lsn) -> Result<bool> {
    if facts.has_cdc && connection.row("SELECT MAX(start_lsn) FROM cdc.change_tables")?.maybe(0)? >= Some(lsn) {
        return Ok(true);
    }
    if !facts.has_cdc || !facts.sees_transactions || facts.is_read_only {
        return Ok(false);
    }
    connection.query(&format!("BEGIN TRANSACTION; {SAVEPOINT}"))?;
    let end = savepoint_lsn(connection)?;
    connection.end_transaction().map(|()| end >= lsn)
}
