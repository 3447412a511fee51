//! Whether a table can be published and read, and the statement that makes it so.
//!
//! PostgreSQL refuses UPDATE and DELETE on a published table that lacks a usable replica identity.
//! Publishing such a table would break the application, so these rules come before any publishing.

use postgres_protocol::escape::escape_identifier;
use wakeline_core::{EXTRA_PREFIX, Error};

use crate::catalog::{Attribute, Relation};
use crate::session::Session;

pub(crate) struct Candidate<'a> {
    pub session: &'a Session,
    pub publication: &'a str,
    /// Whether Wakeline adds tables to it.
    pub managed: bool,
    pub root: &'a Relation,
    pub leaves: Vec<&'a Relation>,
    pub streams_stored: bool,
}

impl Candidate<'_> {
    pub fn streams(&self, column: &Attribute) -> bool {
        column.generated.is_empty() || column.generated == "s" && self.streams_stored
    }

    /// Empty for a multiset.
    pub fn key(&self) -> &[String] {
        let streamed = |name: &String| self.root.columns.iter().any(|c| c.name == *name && self.streams(c));
        self.root.key.as_deref().filter(|key| key.iter().all(streamed)).unwrap_or_default()
    }

    /// One statement for each leaf that `applies` to; `None` if there is no such leaf.
    fn statements(
        &self,
        applies: impl Fn(&Relation) -> bool,
        statement: impl Fn(&Relation) -> String,
    ) -> Option<String> {
        let all: Vec<String> = self.leaves.iter().filter(|leaf| applies(leaf)).map(|leaf| statement(leaf)).collect();
        (!all.is_empty()).then(|| all.join(" "))
    }
}

/// Why the table must stay out of the publication.
pub(crate) fn hazard(table: &Candidate) -> Option<Error> {
    let mut hazard = find_hazard(table)?;
    let publication = escape_identifier(table.publication);
    let drop = |leaf: &Relation| format!("ALTER PUBLICATION {publication} DROP TABLE ONLY {};", leaf.quoted);
    if let Some(fix) = table.statements(|leaf| leaf.listed && !table.managed, drop)
        && hazard.cause.contains(BREAKS_WRITES)
    {
        hazard.cause += "; and it is published already";
        hazard.remedy = hazard.remedy.map(|remedy| format!("{remedy} To let writes through meanwhile: {fix}"));
    }
    Some(hazard)
}

const BREAKS_WRITES: &str = "would make the application's updates and deletes fail";

fn find_hazard(table: &Candidate) -> Option<Error> {
    const LEAVE_OUT: &str = "Or list the table in exclude_tables.";
    let blocked = |cause: &str, fix: String| Some(Error::blocked(cause, format!("{fix} {LEAVE_OUT}")));
    if let Some(column) = table.root.columns.iter().find(|column| column.name.starts_with(EXTRA_PREFIX)) {
        let cause = format!("column {} has the prefix of Wakeline's own columns", column.name);
        return blocked(&cause, "Rename the column.".into());
    }
    let detach = |leaf: &Relation| format!("Detach {}.", leaf.quoted);
    if let Some(fix) = table.statements(|leaf| leaf.kind == 'f', detach) {
        return blocked("a partition is a foreign table, whose changes are not in this server's log", fix);
    }
    if let Some(fix) = table.statements(|leaf| !leaf.logged, |leaf| format!("ALTER TABLE {} SET LOGGED;", leaf.quoted))
    {
        return blocked("it is unlogged, so its changes are not in the log", fix);
    }
    let key = table.key();
    let sends_key = |leaf: &Relation| {
        let same = |own: &Vec<String>| own.len() == key.len() && own.iter().all(|name| key.contains(name));
        leaf.identity == 'f' || leaf.identity != 'n' && leaf.key.as_ref().is_some_and(same)
    };
    let full = |leaf: &Relation| format!("ALTER TABLE {} REPLICA IDENTITY FULL;", leaf.quoted);
    if let Some(fix) = table.statements(|leaf| !sends_key(leaf), full) {
        return if key.is_empty() {
            let cause = format!("it has no usable primary key or replica identity, so publishing it {BREAKS_WRITES}");
            blocked(&cause, format!("Add a primary key that is not deferrable, or run: {fix}"))
        } else {
            blocked("its replica identity is not its key, so updates and deletes cannot be followed", fix)
        };
    }
    let unstreamed = table.root.columns.iter().find(|column| !table.streams(column));
    if let Some(column) = unstreamed.filter(|_| table.session.version >= 18_00_00)
        && table.leaves.iter().any(|leaf| leaf.identity == 'f')
    {
        let cause = format!(
            "REPLICA IDENTITY FULL covers generated column {}, which is not published, so publishing the table \
             {BREAKS_WRITES}",
            column.name
        );
        let fix = format!("Give it a primary key and run: ALTER TABLE {} REPLICA IDENTITY DEFAULT;", table.root.quoted);
        return blocked(&cause, fix);
    }
    None
}

/// Why its changes will not be in the stream.
pub(crate) fn unpublished(table: &Candidate) -> Option<Error> {
    let publication = escape_identifier(table.publication);
    if table.managed {
        let foreign = table.leaves.iter().find(|leaf| leaf.capture.is_none() && !leaf.owned)?;
        return Some(Error::blocked(
            format!("only its owner, {}, can add it to a publication", foreign.owner),
            format!(
                "Have an administrator run the script from `wakeline setup`. Or run: GRANT {} TO {};",
                escape_identifier(&foreign.owner),
                escape_identifier(&table.session.user)
            ),
        ));
    }
    let add = |leaf: &Relation| format!("ALTER PUBLICATION {publication} ADD TABLE ONLY {};", leaf.quoted);
    if let Some(fix) = table.statements(|leaf| leaf.capture.is_none(), add) {
        return Some(Error::blocked(format!("it is not in publication {publication}"), fix));
    }
    let readd =
        |leaf: &Relation| format!("ALTER PUBLICATION {publication} DROP TABLE ONLY {}; {}", leaf.quoted, add(leaf));
    let fix = table.statements(|leaf| leaf.filtered, readd)?;
    Some(Error::blocked(format!("publication {publication} has a row filter or column list for it"), fix))
}

/// Why it cannot be copied whole.
pub(crate) fn unreadable(table: &Candidate) -> Option<Error> {
    let user = escape_identifier(&table.session.user);
    let grant = |leaf: &Relation| {
        let select = format!("GRANT SELECT ON {} TO {user};", leaf.quoted);
        let usage = format!("GRANT USAGE ON SCHEMA {} TO {user};", escape_identifier(&leaf.schema));
        if leaf.reachable { select } else { format!("{usage} {select}") }
    };
    if let Some(fix) = table.statements(|leaf| !leaf.reachable || !leaf.readable, grant) {
        return Some(Error::blocked(format!("user {user} may not read it"), fix));
    }
    table.leaves.iter().any(|leaf| leaf.rows_hidden).then(|| {
        Error::blocked(
            format!("row security would hide rows from user {user}"),
            format!("ALTER ROLE {user} BYPASSRLS;"),
        )
    })
}
