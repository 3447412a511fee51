//! What `wakeline check` says of the database.

use wakeline_core::{Error, ErrorKind, Finding, Result, Selection};

use crate::errors::{SEE_SETUP, is_too_old};
use crate::facts::Facts;
use crate::session::{Pool, Session};
use crate::{catalog, clock, sql, stream};

pub(crate) fn check(pool: &Pool, selection: &Selection, findings: &mut Vec<Finding>) -> Result<()> {
    let session = &pool.open()?;
    let facts = Facts::read(session)?;
    let container = facts.container.as_ref().map(|name| format!(", container {name}")).unwrap_or_default();
    findings.push(Finding::ok(format!(
        "connected to Oracle {} at {}{container}",
        facts.version,
        pool.options.server()
    )));
    let obstacles = facts.obstacles();
    if !obstacles.is_empty() {
        findings.extend(obstacles.into_iter().map(Finding::from));
        return Ok(());
    }
    findings.push(Finding::ok("ARCHIVELOG and supplemental logging are on"));
    findings.push(match stream::probe(pool, &facts, clock::next_scn(session)?) {
        Ok(()) => Finding::ok("this user can run LogMiner"),
        Err(error) => error.context("cannot run LogMiner").into(),
    });
    unreadable_tables(session, selection, findings)
}

fn unreadable_tables(session: &Session, selection: &Selection, findings: &mut Vec<Finding>) -> Result<()> {
    let scn = clock::now(session)?.as_of();
    for name in catalog::list(session, selection)?.keys() {
        match session.all(&format!("SELECT 1 FROM {} AS OF SCN :1 WHERE 1 = 0", sql::table(name)), &[&scn]) {
            Err(failure) if failure.error.kind == ErrorKind::Blocked => findings
                .push(Error::blocked(format!("this user lacks SELECT or FLASHBACK on {name}"), SEE_SETUP).into()),
            Err(failure) if !is_too_old(failure.code) => return Err(failure.error),
            _ => {}
        }
    }
    Ok(())
}
