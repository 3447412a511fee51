//! Changes one table. All between two commits is one transaction of the database's, which also stores the checkpoint.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch};
use wakeline_core::{
    Batches, Checkpoint, Error, Lease, Matches, Output, OutputSchema, Publish, Result, Staged, Stager, TableName,
    TableWriter,
};

use crate::draft::Draft;
use crate::keys::{Keys, number_field};
use crate::registry::{Entry, fenced};
use crate::site::Site;
use crate::spool::Spool;
use crate::stager::{self, Held, Stage};
use crate::transaction::Transaction;
use crate::{Session, warehouse};

pub(crate) struct Writer {
    site: Arc<Site>,
    lease: Lease,
    transaction: Option<Transaction>,
    committed: Entry,
    draft: Draft,
    /// The `from` of each alteration so far.
    alterations: Vec<Vec<Option<usize>>>,
}

impl Writer {
    pub fn open(site: &Arc<Site>, source: &TableName, lease: &Lease) -> Result<Self> {
        let home = site.home(source);
        let held =
            site.with(|session| site.holds(session, lease)?.then(|| site.load_settled(session, &home)).transpose())?;
        if site.is_warehouse() && site.mapping(source).is_some() {
            return Err(warehouse::unmappable());
        }
        let (transaction, committed) = match held {
            Some(entry) => (None, entry),
            None => {
                let snapshot = Transaction::begin(site, |session| session.begin_snapshot(&home))?;
                let entry = snapshot.with(|session| site.load_readable(session, &home))?;
                (Some(snapshot), entry)
            }
        };
        let mut draft = Draft::new(site, source, lease, &committed);
        transaction.iter().try_for_each(|snapshot| snapshot.with(|session| draft.start_trial(session)))?;
        Ok(Self { site: site.clone(), lease: lease.clone(), transaction, committed, draft, alterations: Vec::new() })
    }

    fn begin(&self) -> Result<Transaction> {
        Transaction::begin(&self.site, |session| session.begin(&self.lease))
    }

    fn take_on(&mut self, transaction: Transaction) -> Result<()> {
        transaction.with(|session| self.site.lock_entry(session, &self.draft.home, &self.committed))?;
        transaction.with(|session| self.draft.vet(session))?;
        self.transaction = Some(transaction);
        Ok(())
    }

    fn in_transaction(&mut self) -> Result<(&Transaction, &mut Draft)> {
        if self.transaction.is_none() {
            let transaction = self.begin()?;
            self.draft.overlay = transaction.with(|session| self.draft.new_overlay(session))?;
            self.take_on(transaction)?;
        }
        Ok((self.transaction.as_ref().ok_or_else(|| Error::internal("no transaction"))?, &mut self.draft))
    }

    fn work<T>(&mut self, work: impl FnOnce(&mut Draft, &mut dyn Session) -> Result<T>) -> Result<T> {
        let (transaction, draft) = self.in_transaction()?;
        let outcome = transaction.with(|session| work(draft, session));
        self.site.refusals.count(&self.draft.home, outcome)
    }

    /// Passes every row on again if the mapping is not the one that they were passed on under.
    pub fn follow_mapping(mut self) -> Result<()> {
        let whole = self.committed.checkpoint.clone().filter(|_| self.committed.shadow.is_none());
        let due = whole.filter(|_| !self.draft.is_trial() && self.draft.is_remapped());
        due.map_or(Ok(()), |checkpoint| self.commit(&checkpoint, Publish::Table))
    }
}

impl TableWriter for Writer {
    fn checkpoint(&self) -> Option<&Checkpoint> {
        self.committed.checkpoint.as_ref()
    }

    fn start_shadow(&mut self, schema: &OutputSchema) -> Result<()> {
        self.work(|draft, session| draft.start_shadow(session, schema))
    }

    fn alter(&mut self, schema: &OutputSchema, from: &[Option<usize>]) -> Result<bool> {
        let is_altered = self.work(|draft, session| draft.alter(session, schema, from))?;
        self.alterations.extend(is_altered.then(|| from.to_vec()));
        Ok(is_altered)
    }

    /// Only a changed number of rows shows. A journal or history is asked before every commit, and is not counted.
    fn accept_foreign_edits(&mut self) -> Result<bool> {
        self.rest();
        let is_current = self.checkpoint().is_some_and(|checkpoint| checkpoint.output == Output::Current);
        Ok(is_current && self.work(Draft::recount)?)
    }

    fn stager(&self) -> Result<Box<dyn Stager>> {
        let copy = self.checkpoint().and_then(|checkpoint| checkpoint.copy.as_ref());
        let held = match self.transaction.is_none() && copy.is_some_and(|copy| copy.done.len() < copy.chunks.len()) {
            true => {
                let transaction = self.begin()?;
                let overlay = transaction.with(|session| self.draft.new_overlay(session))?;
                Held::Uncommitted(transaction, overlay.map(Box::new))
            }
            false => Held::Spooled(Spool::new(&self.site.scratch).into()),
        };
        let (site, table) = (self.site.clone(), self.draft.table()?.clone());
        Ok(Box::new(Stage { site, table, alterations: self.alterations.len(), rows: 0, held }))
    }

    fn adopt(&mut self, staged: Staged) -> Result<()> {
        let stage = staged.downcast::<Stage>().map_err(|_| Error::internal("another destination's rows"))?;
        let table = self.draft.table()?;
        let is_known = stage.table.name == table.name || self.draft.former_names.contains(&stage.table.name);
        match stage.held {
            _ if !is_known => Err(Error::stale("the destination no longer has this copy")),
            Held::Uncommitted(..) if self.transaction.is_some() => Err(Error::internal("a chunk among other work")),
            Held::Uncommitted(transaction, overlay) => {
                self.draft.overlay = overlay.map(|overlay| *overlay);
                self.draft.rows += stage.rows;
                self.take_on(transaction)
            }
            Held::Spooled(spool) => {
                let unchanged = (0..stage.table.fields.len()).map(Some).collect();
                let from = self.alterations.iter().skip(stage.alterations).fold(unchanged, |so_far: Vec<_>, from| {
                    from.iter().map(|origin| origin.and_then(|origin| so_far[origin])).collect()
                });
                stager::recast(spool.into_batches()?, table.fields.clone(), from)
                    .try_for_each(|rows| self.append(&rows?))
            }
        }
    }

    fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 { Ok(()) } else { self.work(|draft, session| draft.append(session, rows)) }
    }

    fn remove(&mut self, keys: &[ArrayRef]) -> Result<Option<usize>> {
        match keys.first().map_or(0, |column| column.len()) {
            0 => Ok(Some(0)),
            count => Ok(Some(count.saturating_sub(self.work(|draft, session| draft.remove(session, keys))? as usize))),
        }
    }

    fn previous(&mut self, keys: &[ArrayRef]) -> Result<Matches> {
        if keys.first().is_none_or(|column| column.is_empty()) {
            return Ok(Box::new(std::iter::empty()));
        }
        let (site, place) = (self.site.clone(), number_field("_wl_place"));
        let keys = self.work(|draft, session| draft.stage(session, keys, Keys::stage_numbered))?;
        let (transaction, draft) = self.in_transaction()?;
        let query = keys.look_up(&site, draft.table()?, &draft.changed_rows()?, &place);
        let found = transaction.read([&draft.table()?.fields[..], &[place]].concat(), query);
        Ok(Box::new(found.map(|rows| {
            let mut rows = rows?;
            let places = rows.remove_column(rows.num_columns() - 1);
            Ok((places.as_primitive::<Int64Type>().values().iter().map(|&place| place as usize).collect(), rows))
        })))
    }

    fn scan(&mut self) -> Result<Vec<Batches>> {
        if self.draft.is_trial() && self.site.is_warehouse() {
            self.work(Draft::freeze)?;
        }
        let (transaction, draft) = self.in_transaction()?;
        Ok(vec![transaction.read(draft.table()?.fields.clone(), draft.all_rows()?)])
    }

    fn truncate(&mut self) -> Result<()> {
        self.work(Draft::truncate)
    }

    /// It scans the table, so a limit that found nothing is not tried again.
    fn expire(&mut self, column: usize, before: i64) -> Result<bool> {
        if self.site.expired.lock().get(&self.draft.home) == Some(&before) {
            return Ok(false);
        }
        let has_removed = self.work(|draft, session| draft.expire(session, column, before))?;
        self.site.expired.lock().extend((!has_removed).then(|| (self.draft.home.clone(), before)));
        Ok(has_removed)
    }

    fn rows(&self) -> u64 {
        self.draft.rows
    }

    fn commit(&mut self, checkpoint: &Checkpoint, publish: Publish) -> Result<()> {
        if self.draft.is_trial() {
            self.transaction = None;
            return Err(fenced());
        }
        self.in_transaction()?;
        // Before a shadow is given the name that it does not have yet.
        let changes =
            self.draft.overlay.as_ref().zip(self.draft.table().ok()).map(|(it, of)| it.changes(&self.site, of));
        if publish == Publish::Table {
            self.work(|draft, session| draft.publish(session, checkpoint.output().is_key))?;
        }
        let transaction = self.transaction.take().ok_or_else(|| Error::internal("no transaction"))?;
        let mut entry = Entry { checkpoint: Some(checkpoint.clone()), ..self.draft.entry.clone() };
        let outcome = transaction.commit(|session| {
            if self.site.is_warehouse() {
                return self.draft.commit_at_once(session, &changes.unwrap_or_default(), &self.committed, &mut entry);
            }
            self.site.save_entry(session, &self.draft.home, &mut entry)?;
            self.site.require(session, &self.lease)
        });
        self.site.refusals.count(&self.draft.home, outcome)?;
        self.site.refusals.forget(&self.draft.home);
        self.committed = entry;
        self.rest();
        Ok(())
    }

    fn rest(&mut self) {
        if !self.draft.is_trial() {
            (self.transaction, self.draft) =
                (None, Draft::new(&self.site, &self.draft.source, &self.lease, &self.committed));
        }
    }
}
