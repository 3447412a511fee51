//! Keeps our publication equal to the list of tables that are safe to publish.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use wakeline_core::{Error, Result, Selection, SourceTable};

use crate::catalog::{self, Catalog, Native, PublicationRow};
use crate::session::Session;

/// How long a change that failed, mostly for want of a lock, is left alone.
const COOL_DOWN: Duration = Duration::from_secs(30);

pub(crate) struct Publication {
    pub name: String,
    /// Whether it has the name that Wakeline chose.
    pub own: bool,
    failed: Mutex<BTreeMap<String, (Instant, Error)>>,
}

impl Publication {
    pub fn new(name: &str, own: bool) -> Self {
        Self { name: name.to_owned(), own, failed: Mutex::default() }
    }

    /// Wakeline changes only a publication of its own. One that an administrator made from the setup
    /// script has our name but not our owner, and is used as it is.
    pub fn is_managed(&self, row: Option<&PublicationRow>) -> bool {
        self.own && row.is_none_or(|row| row.owned)
    }

    pub fn require_usable(&self, row: Option<&PublicationRow>) -> Result<()> {
        let name = escape_identifier(&self.name);
        match row {
            None if self.own => Ok(()),
            None => Err(Error::blocked(
                format!("publication {name} does not exist"),
                "Create it (`wakeline setup` prints the script), or remove `publication` from the settings.",
            )),
            Some(row) if !(row.pubinsert && row.pubupdate && row.pubdelete && row.pubtruncate) => Err(Error::blocked(
                format!("publication {name} leaves out some kinds of change"),
                format!("ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate');"),
            )),
            Some(row) if row.pubviaroot => Err(Error::blocked(
                format!("publication {name} publishes through partition roots, which hides a partition's TRUNCATE"),
                format!("ALTER PUBLICATION {name} SET (publish_via_partition_root = false);"),
            )),
            Some(_) => Ok(()),
        }
    }

    pub fn exists(&self, session: &mut Session) -> Result<bool> {
        let sql = format!("SELECT FROM pg_publication WHERE pubname = {}", escape_literal(&self.name));
        Ok(!session.query(&sql)?.is_empty())
    }

    pub fn describe(&self, session: &mut Session, selection: &Selection) -> Result<Vec<SourceTable>> {
        let mut catalog = catalog::read(session, self, selection)?;
        if session.is_standby() && self.is_managed(catalog.publication.as_ref()) {
            self.leave_to_primary(&mut catalog, session.version)?;
        }
        Ok(catalog.tables)
    }

    /// A standby takes no writes, so each change that is due becomes a problem with its statement.
    fn leave_to_primary(&self, catalog: &mut Catalog, version: u32) -> Result<()> {
        let name = escape_identifier(&self.name);
        let mut all_missing = Vec::new();
        for table in &mut catalog.tables {
            let native = Native::of(table)?;
            let list = |published: bool| {
                let leaves = native.leaves.iter().filter(|leaf| catalog.members.contains_key(&leaf.oid) == published);
                let list = leaves.map(|leaf| format!("ONLY {}", leaf.quoted)).collect::<Vec<_>>().join(", ");
                Some(list).filter(|list| !list.is_empty())
            };
            let (safe, published, missing) = (native.safe_to_publish, list(true), list(false));
            if let Some(missing) =
                missing.filter(|_| safe && table.described.parts.iter().any(|part| part.capture.is_empty()))
            {
                table.problem = Some(Error::blocked(
                    format!("it is not in publication {name}, which a standby cannot change"),
                    format!("Run on the primary: ALTER PUBLICATION {name} ADD TABLE {missing};"),
                ));
                all_missing.push(missing);
            } else if let (false, Some(published), Some(problem)) = (safe, published, &mut table.problem) {
                problem.remedy.get_or_insert_default().push_str(&format!(
                    " Until then, run on the primary: ALTER PUBLICATION {name} DROP TABLE {published};"
                ));
            }
        }
        if catalog.publication.is_some() || all_missing.is_empty() {
            return Ok(());
        }
        Err(Error::blocked(
            format!("publication {name} does not exist, and a standby cannot create it"),
            format!(
                "Run on the primary: CREATE PUBLICATION {name} FOR TABLE {}{};",
                all_missing.join(", "),
                options(version)
            ),
        ))
    }

    pub fn capture(&self, session: &mut Session, selection: &Selection) -> Result<Vec<SourceTable>> {
        if session.is_standby() {
            return self.describe(session, selection);
        }
        let mut catalog = catalog::read(session, self, selection)?;
        if !self.is_managed(catalog.publication.as_ref()) {
            return Ok(catalog.tables);
        }
        let mut failures = BTreeMap::new();
        if self.update(session, &catalog, &mut failures)? {
            catalog = catalog::read(session, self, selection)?;
        }
        for table in &mut catalog.tables {
            let missing = table.described.parts.iter().any(|part| part.capture.is_empty());
            if missing && table.problem.is_none() {
                let failure = failures.remove(&table.described.id).or_else(|| table.unreadable.clone());
                table.problem = Some(failure.unwrap_or_else(|| Error::passing("it is not published yet")));
            }
        }
        Ok(catalog.tables)
    }

    /// Returns whether it tried to change anything.
    fn update(&self, session: &mut Session, catalog: &Catalog, failures: &mut BTreeMap<String, Error>) -> Result<bool> {
        let name = escape_identifier(&self.name);
        let is_ready = |table: &SourceTable| table.problem.is_none() && table.unreadable.is_none();
        let mut wanted = BTreeSet::new();
        let mut additions = Vec::new();
        for table in &catalog.tables {
            let native = Native::of(table)?;
            if native.safe_to_publish {
                wanted.extend(native.leaves.iter().map(|leaf| leaf.oid));
            }
            let missing = native.leaves.iter().filter(|leaf| !catalog.members.contains_key(&leaf.oid));
            let missing: Vec<String> = missing.map(|leaf| format!("ONLY {}", leaf.quoted)).collect();
            if is_ready(table) && !missing.is_empty() {
                additions
                    .push((&table.described.id, format!("ALTER PUBLICATION {name} ADD TABLE {}", missing.join(", "))));
            }
        }
        let mut changed = catalog.publication.is_none() && catalog.tables.iter().any(is_ready);
        if changed {
            self.create(session)?;
        }
        for (_, table) in catalog.members.iter().filter(|(oid, _)| !wanted.contains(oid)) {
            match self.alter(session, &format!("ALTER PUBLICATION {name} DROP TABLE ONLY {table}")) {
                Ok(()) => tracing::info!("took {table} out of publication {name}"),
                Err(error) => tracing::warn!("cannot take {table} out of publication {name} yet: {error}"),
            }
            changed = true;
        }
        for (table, statement) in additions {
            if let Err(error) = self.alter(session, &statement) {
                failures.insert(table.clone(), error.context("cannot publish it"));
            }
            changed = true;
        }
        Ok(changed)
    }

    fn create(&self, session: &mut Session) -> Result<()> {
        let sql = format!("CREATE PUBLICATION {}{}", escape_identifier(&self.name), options(session.version));
        match session.query(&sql) {
            Err(refusal) if refusal.state == "42501" => Err(may_not_create(session)),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    /// The lock that this takes does not block reads or writes. The timeout is long enough for the
    /// server to move autovacuum out of the way; but every table waits meanwhile, so not after one has failed.
    fn alter(&self, session: &mut Session, statement: &str) -> Result<()> {
        let mut failed = self.failed.lock();
        failed.retain(|_, (when, _)| when.elapsed() < COOL_DOWN);
        if let Some((_, error)) = failed.get(statement) {
            return Err(error.clone());
        }
        // One query string is one transaction, which ends the SET LOCAL.
        let sql = format!("SET LOCAL lock_timeout = {}; {statement}", if failed.is_empty() { 3000 } else { 50 });
        let Err(refusal) = session.query(&sql) else { return Ok(()) };
        let mut error = refusal.error;
        if refusal.state == "55P03" {
            error = error.with_remedy("Let the VACUUM, index build or ALTER TABLE that holds the table finish.");
        }
        if !refusal.state.is_empty() {
            failed.insert(statement.to_owned(), (Instant::now(), error.clone()));
        }
        Err(error)
    }

    pub fn remove(&self, session: &mut Session) -> Result<bool> {
        let statement = format!("DROP PUBLICATION {}", escape_identifier(&self.name));
        if session.is_standby() {
            if self.exists(session)? {
                tracing::warn!("a standby cannot remove the publication; run on the primary: {statement};");
            }
            return Ok(false);
        }
        match session.query(&statement) {
            Err(refusal) if refusal.state == "42704" => Ok(false),
            Err(refusal) if refusal.state == "42501" => {
                tracing::warn!("the publication is an administrator's, who can remove it with: {statement};");
                Ok(false)
            }
            outcome => Ok(outcome.map(|_| true)?),
        }
    }
}

fn options(version: u32) -> &'static str {
    if version >= 18_00_00 { " WITH (publish_generated_columns = stored)" } else { "" }
}

pub(crate) fn may_not_create(session: &Session) -> Error {
    let (user, database) = (escape_identifier(&session.user), escape_identifier(&session.database));
    Error::blocked(
        format!("user {user} may not create a publication"),
        format!(
            "Have an administrator run the script from `wakeline setup`. Or run: GRANT CREATE ON DATABASE {database} TO {user};"
        ),
    )
}
