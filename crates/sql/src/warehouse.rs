//! Databases that allow no DDL in a transaction, enforce no key, and lock whole tables for as long as it takes.
//!
//! No transaction outlasts a request there, so a process that freezes holds no lock. Changes collect in an
//! [overlay](crate::overlay). One request applies it, locks the registry, and commits with the checkpoint if the epoch
//! and the table's stamp are as expected. An unchanged stamp also shows that all reads before it saw one version.
//!
//! A new shadow is a table that no record names yet, so it is written directly. A change of columns makes one. The
//! commit that publishes a shadow, or renames a table, only records a [`Relocation`], which is carried out afterwards
//! and again after a crash. DDL cannot be fenced, so it drops only names that are never used twice.

use serde::{Deserialize, Serialize};
use wakeline_core::{Error, Lease, Result, TableName};

use crate::registry::Entry;
use crate::site::{Site, digest, fresh_name};
use crate::table::Table;
use crate::{Field, HOME, Session};

/// What such a database supplies besides. Its sessions never begin a transaction of their own accord.
pub trait Warehouse {
    /// Follows a new table's columns. Its rows will be looked for by `key`, unless that is empty.
    fn table_options(&self, key: &[&Field]) -> String;

    /// One request that runs `first` in a transaction. If `condition` then holds, it runs `last`, commits and gives a
    /// row. Otherwise, and after any error, it rolls back.
    fn atomically(&self, first: &[String], condition: &str, last: &[String]) -> String;

    /// One request that, if `condition` holds, does whatever remains of a relocation.
    fn relocate(&self, condition: &str, relocation: &Relocation, to: &TableName) -> String;

    /// An expression for the number that tells a table from any other that has its name before or after.
    fn table_id(&self, table: &TableName) -> String;

    /// A query for the names of a schema's tables.
    fn tables_in(&self, schema: &str) -> String;

    /// If it exists.
    fn drop_table(&self, table: &TableName) -> String;
}

/// A table's way to the name that its record gives it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Relocation {
    pub from: TableName,
    /// Its name on the way, which nothing else ever has.
    pub via: String,
    /// The table that has the name now is to go.
    pub replaces: bool,
    /// The id of the table that gives up its name: the replaced one, or else the one that moves.
    pub former: i64,
}

pub(crate) fn unmappable() -> Error {
    Error::blocked(
        "this destination cannot feed an existing table",
        "Remove the mapping from the destination's `tables`, and fill your table from the one that Wakeline makes.",
    )
}

fn shadow_prefix(pipeline: &str) -> String {
    format!("shadow_{}_", &digest(&[pipeline])[..16])
}

/// It tells [`Site::sweep`] who may still commit it.
pub(crate) fn shadow_name(lease: &Lease) -> TableName {
    TableName::new(HOME, fresh_name(&format!("{}{}", shadow_prefix(&lease.pipeline), lease.epoch)))
}

impl Site {
    pub fn is_warehouse(&self) -> bool {
        self.dialect.warehouse().is_some()
    }

    pub fn warehouse(&self) -> Result<&dyn Warehouse> {
        self.dialect.warehouse().ok_or_else(|| Error::internal("the destination is no warehouse"))
    }

    /// For a table that is to be replaced, or to leave its schema.
    pub fn require_bare(&self, session: &mut dyn Session, table: &Table) -> Result<()> {
        if table.is_furnished(session)? {
            return Err(Error::blocked(
                format!("{} has a grant, a denial, a policy or a column of yours, which would be lost", table.name),
                "Remove that, and put it on the schema or on a view instead. Then run `wakeline resume`.",
            ));
        }
        Ok(())
    }

    /// Zero if there is no such table.
    pub fn table_id(&self, session: &mut dyn Session, table: &TableName) -> Result<i64> {
        let found = session.query(&format!("SELECT {}", self.warehouse()?.table_id(table)))?.concat().pop().flatten();
        found.map_or(Ok(0), |id| id.parse().map_err(Error::internal))
    }

    /// As much of a rename as does no harm.
    pub fn make_way(&self, session: &mut dyn Session, served: &Table, new: &TableName) -> Result<()> {
        if served.name.schema != new.schema {
            self.require_bare(session, served)?;
        }
        session.create_schema(&new.schema)
    }

    /// Commits a rename, and then carries it out. `present` is what the new name has, which is no table.
    pub fn move_entry(
        &self,
        session: &mut dyn Session,
        lease: &Lease,
        (old, entry): (&TableName, &Entry),
        (new, present): (&TableName, &Entry),
    ) -> Result<()> {
        let mut moved = entry.clone();
        if let Some(served) = moved.served.as_mut().filter(|served| served.name != *new) {
            self.make_way(session, served, new)?;
            let from = std::mem::replace(&mut served.name, new.clone());
            let former = self.table_id(session, &from)?;
            moved.relocation = Some(Relocation { from, via: fresh_name("moving"), replaces: false, former });
        }
        let former = [(old, entry), (new, if self.id(old) == self.id(new) { entry } else { present })];
        self.commit_entry(session, lease, &[], &former, (new, &mut moved))?;
        self.settle(session, new, &mut moved)
    }

    /// Carries out the entry's relocation, if it has one. That changes its stamp, so nobody starts it again once the
    /// old name may be another table's.
    pub fn settle(&self, session: &mut dyn Session, home: &TableName, entry: &mut Entry) -> Result<()> {
        let Some(relocation) = entry.relocation.take() else { return Ok(()) };
        session.execute(&self.warehouse()?.relocate(&self.is_unchanged(home, entry), &relocation, home))?;
        // The record's checkpoint is not true of the old rows.
        if relocation.replaces && self.table_id(session, home)? == relocation.former {
            return Err(Error::blocked(
                format!("{}, which was to replace {home}, is gone", relocation.via),
                "Rename or drop the old table, and run `wakeline resume` to copy it again.",
            ));
        }
        self.save_entry(session, home, entry)
    }

    /// For the pipeline's own process.
    pub fn load_settled(&self, session: &mut dyn Session, home: &TableName) -> Result<Entry> {
        let mut entry = self.load_entry(session, home)?;
        if entry.relocation.is_none() {
            return Ok(entry);
        }
        self.settle(session, home, &mut entry)?;
        self.load_entry(session, home)
    }

    /// For after a crash.
    pub fn finish_relocation(&self, home: &TableName) -> Result<()> {
        self.with(|session| match self.is_warehouse() && self.has_relocation(session, home)? {
            true => self.load_settled(session, home).map(drop),
            false => Ok(()),
        })
    }

    /// Nothing may name these shadows, now or later. One that stays is swept by the next process.
    pub fn discard(&self, shadows: &[TableName]) {
        for shadow in shadows {
            if let Err(error) = self.with(|session| session.execute(&self.warehouse()?.drop_table(shadow))) {
                tracing::warn!("cannot drop {shadow}, which is no longer needed: {error}");
            }
        }
    }

    /// Drops the shadows that earlier epochs made, and that no record names. Those epochs can commit no more.
    pub fn sweep(&self, pipeline: &str, epoch: u64) -> Result<()> {
        let (names, records) = self.with(|session| {
            Ok((session.query(&self.warehouse()?.tables_in(HOME))?.concat(), self.table_records(session)?))
        })?;
        let prefix = shadow_prefix(pipeline);
        let made_in = |name: &str| name.strip_prefix(&prefix)?.split_once('_')?.0.parse::<u64>().ok();
        let is_left = |name: &String| {
            made_in(name).is_some_and(|made_in| made_in < epoch) && !records.iter().any(|it| it.contains(name))
        };
        self.discard(&Vec::from_iter(names.into_iter().flatten().filter(is_left).map(|it| TableName::new(HOME, it))));
        Ok(())
    }
}
