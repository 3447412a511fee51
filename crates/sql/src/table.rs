//! A table that Wakeline made: its columns and its index.

use serde::{Deserialize, Serialize};
use wakeline_core::{Column, Error, ErrorKind, OutputSchema, Result, TableName};

use crate::site::{Site, digest, fresh_name, list};
use crate::{Alteration, Field, Found, HOME, Session};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Table {
    pub name: TableName,
    pub fields: Vec<Field>,
    /// These three are as in [`OutputSchema`].
    pub identity: Vec<usize>,
    pub unique: bool,
    pub is_key: bool,
    /// On the identity. It is built when first needed, so that a copy is not slowed by it.
    pub index: Option<Index>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Index {
    pub name: String,
    pub is_key: bool,
}

impl Site {
    pub fn names<'a>(&self, prefix: &str, fields: impl IntoIterator<Item = &'a Field>) -> String {
        list(fields, ", ", |field| format!("{prefix}{}", self.dialect.name(&field.name)))
    }

    pub fn definitions(&self, fields: &[Field]) -> String {
        list(fields, ", ", |Field { name, storage, .. }| {
            format!("{} {}{} NULL", self.dialect.name(name), storage.sql_type, storage.collate_clause())
        })
    }

    /// An empty table of the session's own. Asking again with the same role and columns empties it.
    pub fn temporary(&self, session: &mut dyn Session, role: &str, fields: &[Field]) -> Result<String> {
        let definitions = self.definitions(fields);
        let table = self.dialect.temporary(&format!("{role}_{}", &digest(&[&definitions])[..20]));
        session.execute(&self.dialect.reset_temporary(&table, &definitions))?;
        Ok(table)
    }

    pub fn field(&self, session: &mut dyn Session, column: &Column, is_in_key: bool) -> Result<Field> {
        let (name, storage) = (self.shortened(&column.name), session.storage(column, is_in_key)?);
        Ok(Field { column: column.clone(), name, storage })
    }

    pub fn count(&self, session: &mut dyn Session, rows: &str) -> Result<u64> {
        let mut found = session.query(&format!("SELECT SUM(CAST(1 AS bigint)) FROM {rows}"))?;
        found.pop().and_then(|mut row| row.pop().flatten()).map_or(Ok(0), |sum| sum.parse().map_err(Error::internal))
    }

    /// Returns how many rows went, which a warehouse does not promise to say.
    pub fn delete(&self, session: &mut dyn Session, table: &str, condition: &str) -> Result<u64> {
        let counted = self.is_warehouse().then(|| self.count(session, &format!("{table} AS t WHERE {condition}")));
        let (counted, reported) = (counted.transpose()?, session.execute(&self.dialect.delete(table, condition))?);
        Ok(counted.unwrap_or(reported))
    }
}

fn is_in_key(schema: &OutputSchema, index: usize) -> bool {
    schema.unique && schema.identity.contains(&index)
}

impl Table {
    /// A shadow that is yet to be made.
    pub fn plan(site: &Site, session: &mut dyn Session, schema: &OutputSchema) -> Result<Self> {
        let fields = schema.columns.iter().enumerate();
        let fields = fields.map(|(index, column)| site.field(session, column, is_in_key(schema, index)));
        Ok(Self {
            name: TableName::new(HOME, fresh_name("shadow")),
            fields: fields.collect::<Result<_>>()?,
            identity: schema.identity.clone(),
            unique: schema.unique,
            is_key: schema.is_key,
            index: None,
        })
    }

    pub fn identity_fields(&self) -> Vec<&Field> {
        self.identity.iter().map(|&index| &self.fields[index]).collect()
    }

    /// Whether others have given it a column, or [anything else](Session::is_furnished) that a new table would lack.
    pub fn is_furnished(&self, session: &mut dyn Session) -> Result<bool> {
        let is_theirs = |found: &Found| self.fields.iter().all(|field| field.name != found.name);
        Ok(session.columns(&self.name)?.iter().any(is_theirs)
            || session.is_furnished(&self.name, self.index.as_ref().map(|index| &*index.name))?)
    }

    pub fn has_key(&self) -> bool {
        self.index.as_ref().is_some_and(|index| index.is_key)
    }

    /// Whether no row lacks its identity or, to the database, repeats another's.
    pub fn could_have_key(&self, site: &Site, session: &mut dyn Session) -> Result<bool> {
        let (table, names) = (site.dialect.table(&self.name), site.names("", self.identity_fields()));
        let is_null = list(self.identity_fields(), " OR ", |field| format!("{} IS NULL", site.names("", [field])));
        let twins = format!("(SELECT {names} FROM {table} GROUP BY {names} HAVING COUNT(*) > 1) AS twins");
        Ok(self.unique && site.count(session, &format!("{table} WHERE {is_null}"))? + site.count(session, &twins)? == 0)
    }

    /// While it `may_have_twins`, a plain index has to do.
    pub fn build_index(&mut self, session: &mut dyn Session, may_have_twins: bool) -> Result<()> {
        let is_key = self.is_key && !may_have_twins;
        if !self.unique || self.index.as_ref().is_some_and(|index| index.is_key || !is_key) {
            return Ok(());
        }
        self.drop_index(session)?;
        let index = Index { name: fresh_name("wakeline"), is_key };
        session.create_index(&self.name, &index.name, &self.identity_fields(), is_key).map_err(|error| {
            let cause = format!("to the destination, two of its rows have one key: {}", error.cause);
            let remedy = "Choose a `key` whose values the destination tells apart, or mask it with \"hash\".";
            if error.kind == ErrorKind::Stale { Error::blocked(cause, remedy) } else { error }
        })?;
        self.index = Some(index);
        Ok(())
    }

    fn drop_index(&mut self, session: &mut dyn Session) -> Result<()> {
        let Some(index) = self.index.take() else { return Ok(()) };
        session.drop_index(&self.name, &index.name, &self.identity_fields(), index.is_key)
    }

    /// What it would be with these columns, if its rows can stay where they are.
    pub fn altered(
        &self,
        site: &Site,
        session: &mut dyn Session,
        schema: &OutputSchema,
        from: &[Option<usize>],
    ) -> Result<Option<Self>> {
        let mut next = Self { name: self.name.clone(), ..Self::plan(site, session, schema)? };
        for (index, (field, origin)) in next.fields.iter_mut().zip(from).enumerate() {
            let Some(was) = origin.map(|origin| &self.fields[origin]) else { continue };
            let was_in_key = self.unique && origin.is_some_and(|origin| self.identity.contains(&origin));
            let (old, new, keeps_role) = (&was.column, &field.column, was_in_key == is_in_key(schema, index));
            if (&old.kind, &old.source_type) == (&new.kind, &new.source_type) && keeps_role {
                field.storage = was.storage.clone();
            }
            let widens = keeps_role && was.storage.is_own == field.storage.is_own;
            if from[..index].contains(origin)
                || !old.kind.widens_to(&new.kind)
                || was.storage != field.storage && !widens
            {
                return Ok(None);
            }
        }
        // Rows that were stored under another key may repeat this one, or lack it.
        next.is_key &= self.is_key && self.continues_identity(&next, from);
        Ok(Some(next))
    }

    fn continues_identity(&self, next: &Self, from: &[Option<usize>]) -> bool {
        next.identity.iter().map(|&index| from[index]).eq(self.identity.iter().copied().map(Some))
    }

    /// Whether the database would see no difference.
    pub fn is_stored_as(&self, next: &Self, from: &[Option<usize>]) -> bool {
        let stored = |table: &Self| Vec::from_iter(table.fields.iter().map(|it| (it.name.clone(), it.storage.clone())));
        from.iter().copied().eq((0..self.fields.len()).map(Some))
            && (stored(self), &self.identity, self.unique) == (stored(next), &next.identity, next.unique)
    }

    /// Whether the identity stays, and no name passes from one column to another.
    pub fn keeps_meanings(&self, next: &Self, from: &[Option<usize>]) -> bool {
        let keeps_name = |(field, origin): (&Field, &Option<usize>)| {
            self.fields.iter().position(|old| old.name == field.name).is_none_or(|old| Some(old) == *origin)
        };
        self.continues_identity(next, from) && next.fields.iter().zip(from).all(keeps_name)
    }

    /// `from` is as in [`TableWriter::alter`](wakeline_core::TableWriter::alter).
    pub fn alter(&mut self, site: &Site, session: &mut dyn Session, next: &Self, from: &[Option<usize>]) -> Result<()> {
        let old = self.fields.clone();
        let pairs = || next.fields.iter().zip(from).filter_map(|(field, origin)| Some((&old[(*origin)?], field)));
        let keeps_index = self.continues_identity(next, from)
            && (self.unique, self.is_key) == (next.unique, next.is_key)
            && self.identity_fields().iter().zip(next.identity_fields()).all(|(was, is)| was.storage == is.storage);
        if !keeps_index {
            self.drop_index(session)?;
        }
        let mut alter = |alteration| session.alter(&self.name, alteration);
        for (_, field) in old.iter().enumerate().filter(|(index, _)| !from.contains(&Some(*index))) {
            alter(Alteration::Drop(&field.name))?;
        }
        let is_taken = |name: &str| old.iter().any(|field| site.folded(&field.name) == site.folded(name));
        let renames = pairs().filter(|(was, is)| was.name != is.name);
        let renames: Vec<_> =
            renames.map(|(was, is)| (&was.name, is_taken(&is.name).then(|| fresh_name("_wl")), &is.name)).collect();
        for (was, aside, is) in &renames {
            alter(Alteration::Rename(was, aside.as_ref().unwrap_or(is)))?;
        }
        for (_, aside, is) in &renames {
            aside.iter().try_for_each(|aside| alter(Alteration::Rename(aside, is)))?;
        }
        pairs().filter(|(was, is)| was.storage != is.storage).try_for_each(|(_, is)| alter(Alteration::Retype(is)))?;
        for (field, _) in next.fields.iter().zip(from).filter(|(_, origin)| origin.is_none()) {
            alter(Alteration::Add(field))?;
        }
        *self = Self { name: self.name.clone(), index: self.index.take(), ..next.clone() };
        Ok(())
    }

    /// Takes a shadow's columns and rows in place of its own, and so keeps what others have built on it.
    pub fn refill(&mut self, site: &Site, session: &mut dyn Session, shadow: &Self) -> Result<()> {
        let (table, source) = (site.dialect.table(&self.name), site.dialect.table(&shadow.name));
        session.execute(&format!("DELETE FROM {table}"))?;
        let present = session.columns(&self.name)?;
        let is_present = |field: &Field| present.iter().any(|found| found.name == field.name);
        if !self.fields.iter().all(is_present) {
            self.identity.retain(|&index| is_present(&self.fields[index]));
            self.drop_index(session)?;
            self.fields.retain(is_present);
            self.identity.clear();
        }
        let origin =
            |new: &Field| self.fields.iter().position(|old| (&old.name, &old.storage) == (&new.name, &new.storage));
        let from: Vec<_> = shadow.fields.iter().map(origin).collect();
        self.alter(site, session, shadow, &from)?;
        let names = site.names("", &self.fields);
        session
            .execute(&format!("INSERT INTO {table} ({names}) SELECT {names} FROM {source}; DROP TABLE {source}"))
            .map(drop)
    }
}
