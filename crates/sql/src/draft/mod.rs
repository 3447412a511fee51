//! A table as its open transaction has it, and the statements that change it.

mod warehouse;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use wakeline_core::{Error, Lease, OutputSchema, Result, TableName, encode_keys};

use crate::feed::{Feed, Touched};
use crate::keys::Keys;
use crate::overlay::Overlay;
use crate::registry::Entry;
use crate::site::Site;
use crate::table::Table;
use crate::{Mapping, Session, stager};

type Staging = fn(&Site, &mut dyn Session, &Table, &[ArrayRef]) -> Result<Keys>;

pub(crate) struct Draft {
    site: Arc<Site>,
    pub source: TableName,
    pub home: TableName,
    pub entry: Entry,
    pub rows: u64,
    is_trial: bool,
    /// A trial's, once it has a table. In a warehouse, any writer's over a table that has been committed.
    pub overlay: Option<Overlay>,
    touched: Touched,
    lease: Lease,
    /// The shadows that it has made in a warehouse, which no rollback undoes.
    made: Vec<TableName>,
    /// What its table was called before alterations in a warehouse.
    pub former_names: Vec<TableName>,
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.site.discard(&self.made);
    }
}

fn gone() -> Error {
    Error::stale("the destination table is gone")
}

fn current(entry: &mut Entry) -> Result<&mut Table> {
    entry.shadow.as_mut().or(entry.served.as_mut()).ok_or_else(gone)
}

/// Each row then finds its part of the index in the server's cache.
fn in_key_order(table: &Table, rows: &RecordBatch) -> Result<RecordBatch> {
    let keys = encode_keys(rows.project(&table.identity)?.columns())?;
    let mut order = Vec::from_iter(0..rows.num_rows() as u32);
    order.sort_by_key(|&row| keys.row(row as usize));
    Ok(take_record_batch(rows, &UInt32Array::from(order))?)
}

impl Draft {
    pub fn new(site: &Arc<Site>, source: &TableName, lease: &Lease, entry: &Entry) -> Self {
        Self {
            site: site.clone(),
            source: source.clone(),
            home: site.home(source),
            entry: entry.clone(),
            rows: entry.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.rows),
            is_trial: false,
            overlay: None,
            touched: Touched::default(),
            lease: lease.clone(),
            made: Vec::new(),
            former_names: Vec::new(),
        }
    }

    /// The shadow while there is one.
    pub fn table(&self) -> Result<&Table> {
        self.entry.shadow.as_ref().or(self.entry.served.as_ref()).ok_or_else(gone)
    }

    pub fn is_trial(&self) -> bool {
        self.is_trial
    }

    /// If changes go to a mirror that is being served.
    fn feeding(&self) -> Option<(&Mapping, &Table)> {
        self.site.mapping(&self.source).zip(self.entry.served.as_ref().filter(|_| self.entry.shadow.is_none()))
    }

    fn notes_keys(&self) -> bool {
        !self.is_trial && self.feeding().is_some()
    }

    pub fn is_remapped(&self) -> bool {
        self.feeding().is_some_and(|(mapping, mirror)| self.entry.fed != Some(mapping.fingerprint(mirror)))
    }

    /// Of a mirror, only those that the user's table has too.
    fn shown_rows(&self, session: &mut dyn Session) -> Result<String> {
        match self.feeding().filter(|_| !self.is_remapped()) {
            Some((mapping, mirror)) => Ok(Feed::new(&self.site, session, mapping, mirror)?.held_rows()),
            None => Ok(self.site.dialect.table(&self.table()?.name)),
        }
    }

    pub fn vet(&self, session: &mut dyn Session) -> Result<()> {
        self.entry.served.iter().try_for_each(|served| session.vet(&served.name))
    }

    pub fn start_trial(&mut self, session: &mut dyn Session) -> Result<()> {
        self.vet(session)?;
        self.is_trial = true;
        let Ok(table) = self.table() else { return Ok(()) };
        let base = self.shown_rows(session)?;
        self.overlay = Some(Overlay::new(&self.site, session, table, Some(base))?);
        // The overlay has no key.
        current(&mut self.entry)?.index = None;
        Ok(())
    }

    /// The table that statements change.
    pub fn changed_rows(&self) -> Result<String> {
        Ok(self.overlay.as_ref().map_or(self.site.dialect.table(&self.table()?.name), |overlay| overlay.rows.clone()))
    }

    pub fn all_rows(&self) -> Result<String> {
        self.overlay.as_ref().map_or_else(|| self.changed_rows(), |it| Ok(it.all_rows(&self.site, self.table()?)))
    }

    /// Returns whether another program has added or removed rows, or changed any that a mirror feeds.
    pub fn recount(&mut self, session: &mut dyn Session) -> Result<bool> {
        let (site, before) = (&self.site, self.rows);
        self.rows = site.count(session, &format!("{} AS t", self.all_rows()?))?;
        self.require_unchanged(session)?;
        if self.notes_keys() {
            let shown = self.shown_rows(session)?;
            if site.count(session, &format!("{shown} AS t"))? < self.rows {
                self.entry.fed = None;
                return Ok(true);
            }
        }
        Ok(self.rows != before)
    }

    pub fn start_shadow(&mut self, session: &mut dyn Session, schema: &OutputSchema) -> Result<()> {
        let (site, shadow) = (&self.site, Table::plan(&self.site, session, schema)?);
        if self.is_trial {
            self.overlay = Some(Overlay::new(site, session, &shadow, None)?);
        } else if site.is_warehouse() {
            self.former_names.clear();
            self.rows = 0;
            return self.make_shadow(session, shadow);
        } else {
            // A mapping that is wrong should fail before the copy, not after it.
            site.mapping(&self.source).map(|mapping| Feed::new(site, session, mapping, &shadow)).transpose()?;
            if let Some(earlier) = &self.entry.shadow {
                session.execute(&format!("DROP TABLE {}", site.dialect.table(&earlier.name)))?;
            }
            self.settle_feed(session)?;
            let (name, columns) = (self.site.dialect.table(&shadow.name), self.site.definitions(&shadow.fields));
            session.execute(&format!("CREATE TABLE {name} ({columns})"))?;
        }
        (self.entry.shadow, self.rows) = (Some(shadow), 0);
        Ok(())
    }

    pub fn alter(&mut self, session: &mut dyn Session, schema: &OutputSchema, from: &[Option<usize>]) -> Result<bool> {
        let next = self.table()?.altered(&self.site, session, schema, from)?;
        // A mapping goes by name, and only a new mirror has the user's rows matched and written afresh.
        let misleads = |next: &Table| self.feeding().is_some_and(|(_, mirror)| !mirror.keeps_meanings(next, from));
        let Some(next) = next.filter(|next| !self.is_trial && !misleads(next)) else { return Ok(false) };
        if self.site.is_warehouse() {
            return self.rebuild(session, next, from).map(|()| true);
        }
        self.settle_feed(session)?;
        current(&mut self.entry)?.alter(&self.site, session, &next, from)?;
        Ok(true)
    }

    pub fn append(&mut self, session: &mut dyn Session, rows: &RecordBatch) -> Result<()> {
        if self.notes_keys() {
            let keys = rows.project(&self.table()?.identity)?;
            let keys = Keys::stage(&self.site, session, self.table()?, keys.columns(), &[])?;
            self.touched.note_keys(&self.site, session, current(&mut self.entry)?, &keys)?;
        }
        self.rows += rows.num_rows() as u64;
        let table = self.table()?;
        let rows = if table.has_key() { &in_key_order(table, rows)? } else { rows };
        stager::load(session, table, &self.changed_rows()?, rows)
    }

    /// Readies [`Self::changed_rows`] to be searched for these keys.
    pub fn stage(&mut self, session: &mut dyn Session, keys: &[ArrayRef], how: Staging) -> Result<Keys> {
        let copy = self.entry.checkpoint.as_ref().and_then(|checkpoint| checkpoint.copy.as_ref());
        let may_have_twins = copy.is_some_and(|copy| copy.overlaps);
        let table = current(&mut self.entry)?;
        let keys = how(&self.site, session, table, keys)?;
        match &mut self.overlay {
            Some(overlay) => overlay.bring_in(&self.site, session, table, &keys)?,
            None if table.unique && table.index.is_none() && !self.site.is_warehouse() => {
                table.build_index(session, may_have_twins)?;
                session.analyze(&self.site.dialect.table(&table.name))?;
            }
            None => {}
        }
        self.require_unchanged(session).map(|()| keys)
    }

    /// Returns how many of the keys matched.
    pub fn remove(&mut self, session: &mut dyn Session, keys: &[ArrayRef]) -> Result<u64> {
        let plain: Staging = |site, session, table, keys| Keys::stage(site, session, table, keys, &[]);
        let keys = self.stage(session, keys, if self.table()?.unique { plain } else { Keys::stage_counted })?;
        if self.notes_keys() {
            self.touched.note_held(&self.site, session, current(&mut self.entry)?, &keys)?;
        }
        let (removed, matched) = keys.remove(&self.site, session, self.table()?, &self.changed_rows()?)?;
        self.rows = self.rows.saturating_sub(removed);
        Ok(matched)
    }

    /// TRUNCATE would shut readers out, or show an empty table to one whose snapshot is older.
    pub fn truncate(&mut self, session: &mut dyn Session) -> Result<()> {
        if self.notes_keys() {
            let mirror = current(&mut self.entry)?;
            self.touched.note_all(&self.site, session, mirror, mirror)?;
        }
        self.overlay.iter_mut().for_each(|overlay| overlay.base = None);
        self.rows = 0;
        session.execute(&format!("DELETE FROM {}", self.changed_rows()?)).map(drop)
    }

    pub fn expire(&mut self, session: &mut dyn Session, column: usize, before: i64) -> Result<bool> {
        let (site, field) = (&self.site, &self.table()?.fields[column]);
        let is_old = format!("{} < {}", site.names("t.", [field]), site.dialect.time(before));
        let shown = format!("{} AS t WHERE {is_old}", self.all_rows()?);
        let shown = self.overlay.as_ref().map(|_| site.count(session, &shown)).transpose()?;
        let removed = site.delete(session, &self.changed_rows()?, &is_old)?;
        let removed = shown.unwrap_or(removed);
        self.overlay.iter_mut().filter(|_| removed > 0).for_each(|overlay| overlay.removals.push(is_old.clone()));
        self.rows = self.rows.saturating_sub(removed);
        Ok(removed > 0)
    }

    /// For before the mirror's columns change, as the touched keys are in their terms.
    fn settle_feed(&mut self, session: &mut dyn Session) -> Result<()> {
        if self.touched.is_empty() { Ok(()) } else { self.feed(session) }
    }

    fn feed(&mut self, session: &mut dyn Session) -> Result<()> {
        let touched = std::mem::take(&mut self.touched);
        if let Some((mapping, mirror)) = self.feeding() {
            let feed = Feed::new(&self.site, session, mapping, mirror)?;
            feed.pass_on(session, touched, self.is_remapped(), self.site.refusals.puts_parents_first(&self.home))?;
            self.entry.fed = Some(mapping.fingerprint(mirror));
        }
        Ok(())
    }

    /// With `is_key`, its layout has a key to declare.
    pub fn publish(&mut self, session: &mut dyn Session, is_key: bool) -> Result<()> {
        // Again, as nothing kept others from altering it before the first change.
        self.vet(session)?;
        if self.site.is_warehouse() {
            return self.plan_swap(session);
        }
        if let Some(mut shadow) = self.entry.shadow.take() {
            // One that was made from the table's own rows starts without, as those may not have had it.
            shadow.is_key |= is_key && !shadow.is_key && shadow.could_have_key(&self.site, session)?;
            self.swap(session, shadow)?;
        }
        current(&mut self.entry)?.build_index(session, false)?;
        for keys in std::mem::take(&mut self.entry.leftovers) {
            self.touched.note_all(&self.site, session, current(&mut self.entry)?, &keys)?;
            session.execute(&format!("DROP TABLE {}", self.site.dialect.table(&keys.name)))?;
        }
        self.feed(session)
    }

    fn swap(&mut self, session: &mut dyn Session, mut shadow: Table) -> Result<()> {
        let site = &self.site;
        self.entry.fed = None;
        if let Some(served) = &mut self.entry.served {
            if site.mapping(&self.source).is_some() {
                self.touched.note_all(site, session, &shadow, served)?;
            }
            if served.is_furnished(session)? {
                return served.refill(site, session, &shadow);
            }
        }
        // All that takes long comes before readers are shut out. A key tells the planner all that Wakeline's own
        // statements need, and the database gathers the rest by itself.
        if shadow.index.is_none() && !shadow.is_key {
            session.analyze(&site.dialect.table(&shadow.name))?;
        }
        shadow.build_index(session, false)?;
        match self.entry.served {
            Some(_) => drop(session.execute(&format!("DROP TABLE {}", site.dialect.table(&self.home)))?),
            // In this transaction it would hold up the others that need it, which may be this thread's.
            None => site.with(|other| other.create_schema(&self.home.schema))?,
        }
        session.rename(&shadow.name, &self.home)?;
        self.entry.served = Some(Table { name: self.home.clone(), ..shadow });
        Ok(())
    }
}
