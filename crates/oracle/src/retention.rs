//! How long the database keeps redo.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::Result;

use crate::session::{DATE_FORMAT, Pool, Session};
use crate::values::Moment;

/// The view is read from the control file, which is slow.
const REUSE: Duration = Duration::from_secs(60);

/// The last answer, and when it was read.
#[derive(Default)]
pub(crate) struct Retention(Mutex<Option<(Instant, Option<Duration>)>>);

impl Retention {
    pub fn get(&self, pool: &Pool, incarnation: u64) -> Result<Option<Duration>> {
        if let Some((_, known)) = self.0.lock().filter(|(read_at, _)| read_at.elapsed() < REUSE) {
            return Ok(known);
        }
        let retention = pool.with(|session| read(session, incarnation))?;
        *self.0.lock() = Some((Instant::now(), retention));
        Ok(retention)
    }
}

/// How far back the archived logs go, once some have been deleted. No view has the rule by which that is done.
fn read(session: &Session, incarnation: u64) -> Result<Option<Duration>> {
    let times = session.one(
        &format!(
            "SELECT TO_CHAR(SYSDATE, {DATE_FORMAT}), \
             TO_CHAR(MIN(CASE WHEN STATUS = 'A' THEN FIRST_TIME END), {DATE_FORMAT}), \
             TO_CHAR(MAX(CASE WHEN STATUS <> 'A' THEN NEXT_TIME END), {DATE_FORMAT}) \
             FROM V$ARCHIVED_LOG WHERE STANDBY_DEST = 'NO' AND RESETLOGS_CHANGE# = :1"
        ),
        &[&incarnation],
    )?;
    let micros = |index| times.text(index).ok().and_then(Moment::parse).and_then(|time| time.micros());
    let kept = micros(0).zip(micros(2)).map(|(now, deleted)| now - micros(1).unwrap_or(deleted));
    Ok(kept.map(|micros| Duration::from_secs(micros.max(0) as u64 / 1_000_000)))
}

pub(crate) fn remedy(wanted: Duration) -> String {
    let hours = wanted.as_secs().div_ceil(3600);
    format!(
        "Have backups keep archived logs for {hours} hours. On RDS, run: BEGIN \
         rdsadmin.rdsadmin_util.set_configuration('archivelog retention hours', '{hours}'); COMMIT; END;"
    )
}
