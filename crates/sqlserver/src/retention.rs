//! How long the database keeps changes.

use std::time::Duration;

use wakeline_core::Result;

use crate::connection::Connection;
use crate::facts::{Facts, Platform};
use crate::shared::Modes;

const TRACKING: &str = "\
SELECT retention_period * CASE retention_period_units WHEN 1 THEN 1 WHEN 2 THEN 60 ELSE 1440 END
FROM sys.change_tracking_databases WHERE database_id = DB_ID() AND is_auto_cleanup_on = 1";

fn minutes(connection: &mut Connection, sql: &str) -> Result<Option<Duration>> {
    let row = connection.ask_row(sql)?;
    let minutes = row.map(|row| row.maybe::<u32>(0)).transpose()?.flatten();
    Ok(minutes.map(|minutes| Duration::from_secs(u64::from(minutes) * 60)))
}

pub(crate) fn of_tracking(connection: &mut Connection) -> Result<Option<Duration>> {
    minutes(connection, TRACKING)
}

/// `None` if the login may not see the cleanup job.
pub(crate) fn of_cdc(connection: &mut Connection, facts: &Facts) -> Result<Option<Duration>> {
    let jobs = match facts.platform {
        Platform::AzureDatabase => "cdc.cdc_jobs WHERE",
        _ => "msdb.dbo.cdc_jobs WHERE database_id = DB_ID() AND",
    };
    minutes(connection, &format!("SELECT retention FROM {jobs} job_type = N'cleanup'"))
}

pub(crate) fn remedy(modes: Modes, wanted: Duration) -> String {
    let days = wanted.as_secs().div_ceil(86_400);
    let cdc =
        modes.cdc.then(|| format!("EXEC sys.sp_cdc_change_job @job_type = N'cleanup', @retention = {};", days * 1440));
    let tracking =
        modes.tracking.then(|| format!("ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = {days} DAYS);"));
    cdc.into_iter().chain(tracking).collect::<Vec<_>>().join(" ")
}
