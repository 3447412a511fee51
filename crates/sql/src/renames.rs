//! Gives a table another name.
//!
//! A mapping goes by name. So a mirror that leaves a mapped name leaves its keys there, and the table that takes the
//! name removes the user's rows that only the earlier one had.

use std::sync::Arc;

use wakeline_core::{Checkpoint, Column, Error, ErrorKind, Lease, Move, Result, TableName};

use crate::registry::Entry;
use crate::site::{Site, fresh_name};
use crate::table::Table;
use crate::transaction::Transaction;
use crate::{Field, HOME, Session};

impl Site {
    /// The user's table that `from` feeds, if `to` does not.
    fn forsaken(&self, from: &TableName, to: &TableName) -> Option<&TableName> {
        let into = |source| self.mapping(source).map(|mapping| &mapping.into.0);
        into(from).filter(|target| into(to) != Some(target))
    }

    pub fn vet_new_name(&self, from: &TableName, to: &TableName) -> Result<()> {
        let Some(into) = self.forsaken(from, to) else { return Ok(()) };
        Err(Error::blocked(
            format!("under that name it would no longer feed {into}"),
            "Give its mapping in the destination's `tables` the new name, or remove it. Then reload or restart.",
        ))
    }

    pub fn rehearse_rename(&self, from: &TableName, to: &TableName, lease: &Lease) -> Result<()> {
        let served = match self.with(|session| self.load_entry(session, &self.home(from))) {
            // A table that Wakeline did not make is not renamed.
            Err(error) if error.kind == ErrorKind::Blocked => None,
            entry => entry?.served,
        };
        let Some(served) = served else { return Ok(()) };
        if self.is_warehouse() {
            return self.with(|session| self.make_way(session, &served, &self.home(to)));
        }
        // The new name may not be free yet.
        let place = TableName::new(self.home(to).schema, fresh_name("wakeline"));
        let mut session = self.dialect.connect()?;
        session.become_impatient()?;
        let outcome = session
            .create_schema(&place.schema)
            .and_then(|()| session.begin(lease))
            .and_then(|()| session.rename(&served.name, &place));
        match (outcome, session.roll_back()) {
            // The session lives, so it was others' locks.
            (Err(error), Ok(())) if error.kind == ErrorKind::Passing => {
                Err(Error { kind: ErrorKind::Blocked, ..error })
            }
            (outcome, undone) => outcome.and(undone),
        }
    }

    pub fn rename(self: &Arc<Self>, from: &TableName, to: &TableName, lease: &Lease) -> Result<()> {
        self.relocate(&self.home(from), &self.home(to), self.forsaken(from, to).is_some(), lease)
    }

    /// Finds a mirror whose mapping was given the table's new name before the rename was followed.
    pub fn reclaim(self: &Arc<Self>, Move { id, from, to }: &Move, lease: &Lease) -> Result<()> {
        // A warehouse's record moves before its table does.
        self.finish_relocation(&self.home(to))?;
        let Some(mapping) = self.mapping(to) else { return Ok(()) };
        let (old, new) = (self.mirror(from, mapping), self.home(to));
        let stored = |home| self.with(|session| Ok(self.load_entry(session, home)?.checkpoint));
        let is_due = stored(&old)?.is_some_and(|stored| stored.described.id == *id) && stored(&new)?.is_none();
        if is_due { self.relocate(&old, &new, false, lease) } else { Ok(()) }
    }

    fn relocate(self: &Arc<Self>, old: &TableName, new: &TableName, leaves_keys: bool, lease: &Lease) -> Result<()> {
        Transaction::begin(self, |session| session.begin(lease))?.commit(|session| {
            self.require(session, lease)?;
            let mut entry = self.load_settled(session, old)?;
            if entry.checkpoint.is_none() {
                return Err(Error::stale(format!("the destination has no table {old}")));
            }
            self.lock_entry(session, old, &entry)?;
            let present = if self.id(old) == self.id(new) { Entry::default() } else { self.load_entry(session, new)? };
            if present.checkpoint.is_some() {
                return Err(Error::blocked(format!("the destination already has a table {new}"), "Rename or drop it."));
            }
            if self.is_warehouse() {
                return self.move_entry(session, lease, (old, &entry), (new, &present));
            }
            let mut left = Entry::default();
            if leaves_keys {
                left.leftovers = std::mem::take(&mut entry.leftovers);
                let fed =
                    entry.served.as_ref().filter(|_| entry.checkpoint.as_ref().is_some_and(Checkpoint::is_served));
                left.leftovers.extend(fed.map(|mirror| self.copy_keys(session, mirror)).transpose()?);
            }
            entry.leftovers.extend(present.leftovers);
            if let Some(served) = entry.served.as_mut().filter(|served| served.name != *new) {
                self.with(|other| other.create_schema(&new.schema))?;
                session.rename(&std::mem::replace(&mut served.name, new.clone()), new)?;
            }
            self.remove_entry(session, old)?;
            self.remove_entry(session, new)?;
            if !left.leftovers.is_empty() {
                self.save_entry(session, old, &mut left)?;
            }
            self.save_entry(session, new, &mut Entry { stamp: None, fed: None, ..entry })
        })
    }

    fn copy_keys(&self, session: &mut dyn Session, mirror: &Table) -> Result<Table> {
        // Its columns' ids mean nothing in another table.
        let unnumbered = |it: &Field| Field { column: Column { id: i64::MAX, ..it.column.clone() }, ..it.clone() };
        let fields: Vec<_> = mirror.identity_fields().into_iter().map(unnumbered).collect();
        let (name, identity) = (TableName::new(HOME, fresh_name("keys")), (0..fields.len()).collect());
        let (table, source, names) =
            (self.dialect.table(&name), self.dialect.table(&mirror.name), self.names("", &fields));
        session.execute(&format!("CREATE TABLE {table} ({})", self.definitions(&fields)))?;
        session.execute(&format!("INSERT INTO {table} ({names}) SELECT {names} FROM {source}"))?;
        Ok(Table { name, fields, identity, unique: true, is_key: false, index: None })
    }
}
