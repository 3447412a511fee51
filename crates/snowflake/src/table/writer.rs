//! Turns the engine's calls into steps, and commits those to the ledger.

use std::collections::HashSet;

use arrow_array::{ArrayRef, RecordBatch};
use wakeline_core::{
    Batches, Checkpoint, Error, ErrorKind, Extra, Lease, Matches, Op, OutputSchema, Publish, Result, Revisions, Staged,
    Stager, TableWriter,
};

use super::draft::Draft;
use super::feed::Feed;
use super::loader::{Loader, RowStager};
use super::stored::not_ours;
use super::{Batch, Stored};
use crate::names::{Object, random_tag};
use crate::state::{Action, Ledger, Manner, Mark, Records, Step, Work};
use crate::values::{Field, Form};
use crate::wire::Session;

/// A statement may have a megabyte. A ledger of a quarter of that is applied, whatever the schedule.
const LARGEST_LEDGER: usize = 256 << 10;

pub struct Writer {
    pub(super) stored: Stored,
    /// The ledger with the uncommitted work.
    pub(super) work: Ledger,
    pub(super) is_dirty: bool,
    pub(super) standing: Option<Checkpoint>,
    lease: Lease,
    /// Names its term, its folder in the stage and its shadows.
    pub(super) tag: String,
    /// Taken at the first write, so that a writer that only reads shuts no other out.
    term: Option<u64>,
    /// It cannot commit, and so writes to nothing that others use.
    pub(super) is_guest: bool,
    /// Counts folders, so that one usually holds just the files of one step.
    pub(super) lot: u32,
    /// These hold rows of the last step.
    pub(super) feed: Option<Feed>,
    loader: Option<Loader>,
    /// Those that are known to exist.
    pub(super) journals: HashSet<Object>,
    pub(super) session: Option<Session>,
    pub(super) draft: Option<Draft>,
}

impl Writer {
    pub fn new(stored: Stored, lease: &Lease) -> Self {
        Self {
            work: stored.ledger.clone(),
            standing: stored.ledger.standing(),
            stored,
            is_dirty: false,
            lease: lease.clone(),
            tag: random_tag(),
            term: None,
            is_guest: lease.epoch == 0,
            lot: 0,
            feed: None,
            loader: None,
            journals: HashSet::new(),
            session: None,
            draft: None,
        }
    }

    /// Returns its term.
    pub(super) fn claim(&mut self) -> Result<u64> {
        if let Some(term) = self.term {
            return Ok(term);
        }
        match self.require_current() {
            Err(error) if error.kind == ErrorKind::Fenced => self.is_guest = true,
            outcome => outcome?,
        }
        let (term, predecessor) = (self.stored.cell.term() + 1, self.stored.cell.owner().map(String::from));
        if !self.is_guest {
            let session = self.stored.cell.take(&self.stored.line, &self.tag)?;
            self.session = Some(session.ok_or_else(|| self.displaced())?);
        }
        self.work.litter.extend(predecessor.clone());
        self.stored.ledger.litter.extend(predecessor);
        Ok(*self.term.insert(term))
    }

    pub(super) fn require_current(&self) -> Result<()> {
        Records::require_current(&self.stored.line, &self.lease)
    }

    /// For when another writer has begun a term.
    pub(super) fn displaced(&self) -> Error {
        self.require_current().err().unwrap_or_else(|| Error::passing("another writer has had the table meanwhile"))
    }

    /// Makes the working ledger the stored one.
    pub(super) fn save(&mut self) -> Result<()> {
        self.store(self.work.clone())?;
        (self.standing, self.is_dirty) = (self.work.standing(), false);
        Ok(())
    }

    pub(super) fn store(&mut self, ledger: Ledger) -> Result<()> {
        let json = serde_json::to_string(&ledger).map_err(Error::internal)?;
        if self.is_guest || !self.stored.cell.write(&self.stored.line, &json)? {
            return Err(self.displaced());
        }
        self.stored.ledger = ledger;
        Ok(())
    }

    pub(super) fn next_count(&self) -> u64 {
        if Some(self.work.reached.term) == self.term { self.work.reached.count + 1 } else { 1 }
    }

    /// Adds a step on rows that takes this many marks, as part of the last one if it can.
    pub(super) fn add(&mut self, action: Action, marks: u64) -> Result<()> {
        let mark = Mark { term: self.claim()?, count: self.next_count() + marks - 1 };
        let work = Work { mark, is_forgiving: false, action };
        let is_drafted = self.draft.as_ref().is_some_and(|draft| draft.done == self.work.steps.len());
        // One of an earlier term may have been carried out already.
        let is_absorbed = match self.work.steps.last_mut() {
            Some(Step::Rows(last)) => last.mark.term == mark.term && !is_drafted && last.absorb(&work),
            _ => false,
        };
        if !is_absorbed {
            self.push(Step::Rows(work))?;
        }
        (self.work.reached, self.is_dirty) = (mark, true);
        Ok(())
    }

    pub(super) fn push(&mut self, step: Step) -> Result<()> {
        self.send()?;
        self.work.steps.push(step);
        (self.lot, self.is_dirty) = (self.lot + 1, true);
        Ok(())
    }

    pub(super) fn new_loader(&self, kind: &str, fields: &[Field]) -> Loader {
        Loader::new(&self.stored.line, format!("{}/{kind}{}", self.tag, self.lot), fields, self.lease.memory)
    }

    /// For rows of the last step.
    pub(super) fn loader(&mut self, fields: &[Field]) -> &mut Loader {
        let loader = self.loader.take().unwrap_or_else(|| self.new_loader("W", fields));
        self.loader.insert(loader)
    }

    /// Sends the last step's rows that are still in memory.
    pub(super) fn send(&mut self) -> Result<()> {
        self.feed.iter_mut().try_for_each(Feed::flush)?;
        let Some(sent) = self.loader.take().map(Loader::finish).transpose()? else { return Ok(()) };
        self.work.litter.insert(self.tag.clone());
        match self.work.steps.last_mut() {
            Some(Step::Rows(Work { action: Action::Load { files, .. }, .. })) => files.extend(sent),
            Some(Step::Rows(Work { action: Action::Merge(entries), .. })) => entries.files.extend(sent),
            _ => return Err(Error::internal("staged rows belong to no step")),
        }
        Ok(())
    }

    pub(super) fn discard_work(&mut self) {
        // Marks that were given out stay so, as entries may have gone under them.
        self.work = Ledger { reached: self.work.reached, ..self.stored.ledger.clone() };
        (self.feed, self.loader, self.is_dirty) = (None, None, false);
        self.drop_draft();
    }

    fn guess_rows(&mut self, added: u64, removed: u64) {
        let most = self.work.rows + added;
        self.work.rows = most.saturating_sub(removed).max(most.min(1));
    }
}

impl TableWriter for Writer {
    fn checkpoint(&self) -> Option<&Checkpoint> {
        self.standing.as_ref()
    }

    fn start_shadow(&mut self, schema: &OutputSchema) -> Result<()> {
        if self.stored.foreign.is_some() {
            return Err(not_ours(&self.stored.place));
        }
        let form = Form::new(schema, self.stored.line.options().case)?;
        self.claim()?;
        self.close_journal()?;
        self.drop_draft();
        for step in std::mem::take(&mut self.work.steps) {
            self.work.scrap.extend(if let Step::Create { shadow, .. } = step { Some(shadow) } else { None });
        }
        self.work.scrap.extend(self.work.made.shadow.take());
        (self.work.form, self.work.has_shadow, self.work.rows) = (form.clone(), true, 0);
        self.work.expired_before = 0;
        self.push(Step::Create { shadow: Object::own(format!("S_{}_{}", self.tag, self.lot)), form })
    }

    fn alter(&mut self, schema: &OutputSchema, from: &[Option<usize>]) -> Result<bool> {
        self.plan_alteration(schema, from)
    }

    fn accept_foreign_edits(&mut self) -> Result<bool> {
        self.take_as_found()
    }

    fn stager(&self) -> Result<Box<dyn Stager>> {
        let form = self.work.form.clone();
        Ok(Box::new(RowStager { loader: self.new_loader("S", &form.fields), form }))
    }

    fn adopt(&mut self, staged: Staged) -> Result<()> {
        let action =
            *staged.downcast::<Action>().map_err(|_| Error::internal("rows staged for another destination"))?;
        let Action::Load { files, .. } = &action else { return Ok(()) };
        self.work.litter.extend(files.iter().filter_map(|file| file.path.split('/').next()).map(String::from));
        self.work.rows += files.iter().map(|file| file.rows).sum::<u64>();
        if files.is_empty() { Ok(()) } else { self.add(action, 1) }
    }

    fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.work.rows += rows.num_rows() as u64;
        if let Some(Step::Rows(Work { action: Action::Merge(entries), .. })) = self.work.steps.last()
            && entries.manner == Manner::Edits
        {
            return self.record(Batch::additions(&self.work.form, rows)?);
        }
        let form = self.work.form.clone();
        self.add(Action::Load { known: form.next_number, files: Vec::new() }, 1)?;
        self.loader(&form.fields).write(form.carry(rows)?)
    }

    fn remove(&mut self, keys: &[ArrayRef]) -> Result<Option<usize>> {
        let batch = Batch::removals(&self.work.form, keys)?;
        if batch.count() > 0 {
            self.guess_rows(0, batch.count() as u64);
            self.record(batch)?;
        }
        Ok(None)
    }

    fn revise(&mut self, revisions: &Revisions) -> Result<()> {
        let batch = Batch::changes(&self.work.form, revisions)?;
        if batch.count() == 0 {
            return Ok(());
        }
        let is_soft = self.work.form.extra(Extra::Deleted).is_some();
        self.work.rows = self.work.rows.max(batch.count_of(Op::Update).min(1));
        self.guess_rows(batch.count_of(Op::Insert), if is_soft { 0 } else { batch.count_of(Op::Delete) });
        self.record(batch)
    }

    fn previous(&mut self, keys: &[ArrayRef]) -> Result<Matches> {
        self.look_up(keys)
    }

    fn scan(&mut self) -> Result<Vec<Batches>> {
        self.read_all()
    }

    fn truncate(&mut self) -> Result<()> {
        self.work.rows = 0;
        self.add(Action::Truncate, 1)
    }

    fn expire(&mut self, column: usize, before: i64) -> Result<bool> {
        if before <= self.work.expired_before {
            return Ok(false);
        }
        let old = self.count_older(column, before)?;
        self.work.expired_before = before;
        if old > 0 {
            self.guess_rows(0, old);
            self.add(Action::Expire { column, before }, 1)?;
        }
        Ok(old > 0)
    }

    fn rows(&self) -> u64 {
        self.work.rows
    }

    fn commit(&mut self, checkpoint: &Checkpoint, publish: Publish) -> Result<()> {
        let term = self.claim()?;
        self.settle()?;
        self.require_current()?;
        if publish == Publish::Table && std::mem::take(&mut self.work.has_shadow) {
            self.work.reached = Mark { term, count: self.next_count() };
            self.push(Step::Publish(self.work.reached))?;
        }
        if let Some(shown) = self.standing.as_ref().filter(|standing| standing.copy.is_none()) {
            self.work.shown = shown.applied;
        }
        (self.work.name, self.work.checkpoint) = (Some(self.stored.name.clone()), Some(checkpoint.clone()));
        self.drop_draft();
        self.save()?;
        self.stored.line.account.rejected.lock().remove(&self.stored.place);
        if self.stored.cell.size() > LARGEST_LEDGER { self.take_steps() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.send()
    }

    fn apply(&mut self) -> Result<()> {
        if self.work.steps.is_empty() {
            return Ok(());
        }
        self.take_steps()?;
        self.tidy()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.is_guest && self.term.is_some() {
            self.stored.line.try_to(&format!("REMOVE {}", self.stored.line.stage(&format!("{}/", self.tag))));
        }
    }
}
