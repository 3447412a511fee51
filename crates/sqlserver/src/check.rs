//! The prerequisites and hazards that are not about one table.

use std::time::Duration;

use wakeline_core::{Error, Finding, Result};

use crate::clock::{Pulse, stalled};
use crate::connection::Connection;
use crate::errors::SEE_SETUP;
use crate::facts::{Facts, Platform};
use crate::{Capture, Modes, retention, sql};

const AGENT: &str = "SELECT status FROM sys.dm_server_services WHERE servicename LIKE N'SQL Server Agent%'";
const AGENT_RUNNING: i32 = 4;
const NEWEST_ERROR: &str = "\
SELECT TOP (1) error_message FROM sys.dm_cdc_errors
WHERE entry_time > DATEADD(MINUTE, -10, GETDATE()) ORDER BY entry_time DESC";
/// Long enough for a first scan on any platform.
const JUST_SET_UP: &str =
    "SELECT TOP (1) 1 FROM cdc.change_tables WHERE create_date BETWEEN DATEADD(SECOND, -30, GETDATE()) AND GETDATE()";
const LARGEST_VALUE: &str =
    "SELECT CAST(value_in_use AS int) FROM sys.configurations WHERE name = N'max text repl size (B)'";
const TRACKING_ON: &str =
    "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 3 DAYS, AUTO_CLEANUP = ON);";

pub(crate) fn require_supported(facts: &Facts) -> Result<()> {
    match facts.is_too_old() {
        true => {
            Err(Error::blocked(format!("SQL Server {} is too old", facts.version), "Upgrade to 2016 SP1 or later."))
        }
        false => Ok(()),
    }
}

/// `wanted` are the modes that the selected tables use, or would.
pub(crate) fn check(
    connection: &mut Connection,
    facts: &Facts,
    wanted: Modes,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    findings.extend(require_supported(facts).err().map(Finding::from));
    if wanted.cdc {
        check_cdc(connection, facts, findings)?;
    }
    if wanted.tracking {
        findings.push(match facts.has_tracking {
            true => Finding::ok("Change Tracking is on"),
            false => Error::blocked("Change Tracking is off for the database", TRACKING_ON).into(),
        });
    }
    if !facts.has_snapshots && !facts.is_read_only {
        let mut message = "snapshot isolation is off, so reading waits for writers and takes row locks".to_owned();
        message += if wanted.tracking { ", and Change Tracking can show part of a transaction" } else { "" };
        findings.push(Finding::warning(message, "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON;"));
    }
    if !facts.sees_definitions {
        let message = "this login cannot see whether row-level security hides rows from it";
        findings.push(Finding::warning(message, facts.grant("VIEW DEFINITION")));
    }
    Ok(())
}

fn check_cdc(connection: &mut Connection, facts: &Facts, findings: &mut Vec<Finding>) -> Result<()> {
    let unmet = if !facts.edition_has_cdc() {
        let remedy = format!("Set capture = \"change_tracking\", which every edition has, and run: {TRACKING_ON}");
        Some(Error::blocked(format!("{} has no Change Data Capture", facts.edition), remedy))
    } else if !facts.has_cdc {
        Some(Error::blocked("Change Data Capture is off for the database", facts.platform.enable_cdc(&facts.database)))
    } else if !facts.reads_cdc {
        Some(Error::blocked("this login may not read schema cdc", facts.grant("SELECT ON SCHEMA::cdc")))
    } else {
        None
    };
    if let Some(error) = unmet {
        findings.push(error.into());
        return Ok(());
    }
    findings.push(check_job(connection, facts)?);
    if !facts.sees_scans && !facts.is_read_only {
        let message = "this login cannot see the capture job, so knowing that it has caught up can take five minutes";
        findings.push(Finding::warning(message, facts.grant("VIEW DATABASE STATE")));
    }
    if !facts.manages_instances() && !facts.is_read_only {
        findings
            .push(Finding::warning("this login cannot add capture instances, so new columns are left out", SEE_SETUP));
    }
    if retention::of_cdc(connection, facts)?.is_none() {
        let user = sql::name(&facts.login);
        let remedy = format!("In msdb: CREATE USER {user} FOR LOGIN {user}; GRANT SELECT ON dbo.cdc_jobs TO {user};");
        findings.push(Finding::warning("this login cannot see how long changes are kept", remedy));
    }
    let largest = connection.ask_row(LARGEST_VALUE)?.and_then(|row| row.get::<i32>(0).ok());
    if let Some(bytes) = largest.filter(|bytes| (0..i32::MAX).contains(bytes)) {
        let message = format!("under CDC, the application cannot write a value of more than {bytes} bytes");
        findings.push(Finding::warning(message, "EXEC sys.sp_configure N'max text repl size', -1; RECONFIGURE;"));
    }
    findings
        .push(Finding::ok("under CDC, the server refuses TRUNCATE, renaming a column and changing the primary key"));
    Ok(())
}

/// What would work in a new database on this server.
pub fn usable_capture(connection: &mut Connection) -> Result<(Platform, Capture)> {
    let facts = Facts::read(connection)?;
    require_supported(&facts)?;
    let has_cdc = facts.edition_has_cdc() && !is_agent_stopped(connection, &facts)?;
    Ok((facts.platform, if has_cdc { Capture::Cdc } else { Capture::ChangeTracking }))
}

fn is_agent_stopped(connection: &mut Connection, facts: &Facts) -> Result<bool> {
    let has_agent = facts.platform != Platform::AzureDatabase && facts.sees_transactions && !facts.is_read_only;
    let agent = if has_agent { connection.ask_row(AGENT)? } else { None };
    Ok(agent.is_some_and(|row| row.get::<i32>(0).is_ok_and(|status| status != AGENT_RUNNING)))
}

fn check_job(connection: &mut Connection, facts: &Facts) -> Result<Finding> {
    if is_agent_stopped(connection, facts)? {
        let remedy = "Start its service. On Linux: mssql-conf set sqlagent.enabled true, then restart the server.";
        return Ok(Error::blocked("SQL Server Agent is stopped, so nothing is captured", remedy).into());
    }
    let mut pulse = Pulse::take(connection, facts)?;
    // A job that `setup` has just made has yet to give its first sign.
    while pulse.is_silent() && !connection.query(JUST_SET_UP)?.is_empty() {
        std::thread::sleep(Duration::from_millis(250));
        pulse = Pulse::take(connection, facts)?;
    }
    let error = if facts.sees_scans { connection.ask_row(NEWEST_ERROR)? } else { None };
    Ok(match error {
        Some(row) => {
            let cause = format!("the capture job fails: {}", row.maybe::<String>(0)?.unwrap_or_default());
            Error::blocked(cause, "sys.dm_cdc_errors has the rest. Remove the cause, and start the job.").into()
        }
        None if pulse.is_silent() => stalled(facts).into(),
        None => match pulse.lag().unwrap_or_default().as_secs() {
            // Azure scans every 20 seconds, and other servers every 5.
            lag @ 60.. if facts.sees_scans => Finding::warning(
                format!("the capture job is {lag} s behind"),
                stalled(facts).remedy.unwrap_or_default(),
            ),
            _ => Finding::ok("Change Data Capture is on, and its job is running"),
        },
    })
}
