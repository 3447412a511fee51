//! Sends entries to a journal: by a channel, and by the stage those that a channel cannot carry.

use wakeline_core::{Error, Result};

use super::{Batch, Packer, Writer};
use crate::names::Object;
use crate::sql::{Journal, definitions};
use crate::state::{Action, Entries, Mark, Span};
use crate::wire::Channel;

/// The channel to the present form's journal.
pub struct Feed {
    channel: Channel,
    packer: Packer,
}

impl Feed {
    pub fn flush(&mut self) -> Result<()> {
        self.packer.flush(&mut |body, mark| self.channel.append(body, mark.to_string()))
    }
}

impl Writer {
    pub(super) fn record(&mut self, batch: Batch) -> Result<()> {
        let (term, journal) = (self.claim()?, Journal::of(&self.work.form));
        let table = if self.is_guest { None } else { Some(self.journal_table(&journal)?) };
        // A draft's session might not see rows that were streamed after it began.
        let may_stream = self.stored.line.options().streams()
            && self.draft.is_none()
            && !self.stored.line.account.rejected.lock().contains(&self.stored.place);
        if let Some(table) = table.as_ref().filter(|_| may_stream && self.feed.is_none()) {
            self.open_feed(table)?;
        }

        let first = Mark { term, count: self.next_count() };
        let entries = Entries {
            journal: table,
            manner: batch.manner,
            spans: vec![Span { term, first: first.count, last: first.count + batch.count() as u64 - 1 }],
            files: Vec::new(),
            sets_origin: batch.sets_origin,
            unsent: batch.unsent.clone(),
            range: batch.range,
        };
        self.add(Action::Merge(entries), batch.count() as u64)?;
        let mut columns = batch.columns(&journal, first);
        if let Some(Feed { channel, packer }) = self.feed.as_mut().filter(|_| may_stream) {
            let left = packer
                .pack(&journal.fields, &columns, first, &mut |body, mark| channel.append(body, mark.to_string()))?;
            if left.true_count() == 0 {
                return Ok(());
            }
            columns =
                columns.iter().map(|column| arrow_select::filter::filter(column, &left)).collect::<Result<_, _>>()?;
        }
        self.loader(&journal.fields).write(columns)
    }

    fn open_feed(&mut self, table: &Object) -> Result<()> {
        let channel = self.stored.line.account.streams.open(table)?;
        let after = self.stored.ledger.reached;
        if channel.found_offset.as_ref().is_some_and(|found| *found > after.to_string()) {
            self.add(Action::Discard { journal: table.clone(), after }, 1)?;
        }
        self.feed = Some(Feed { channel, packer: Packer::default() });
        Ok(())
    }

    /// Waits until all that was streamed is in the journal.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.send()?;
        match self.feed.as_mut().map_or(Ok(0), |feed| feed.channel.settle())? {
            0 => Ok(()),
            skipped => {
                self.stored.line.account.rejected.lock().insert(self.stored.place.clone());
                Err(Error::passing(format!(
                    "Snowpipe Streaming skipped {skipped} rows; all will be sent again by the stage"
                )))
            }
        }
    }

    /// For when the form changes.
    pub(super) fn close_journal(&mut self) -> Result<()> {
        self.settle()?;
        self.feed = None;
        self.work.retire_journal();
        Ok(())
    }

    fn journal_table(&mut self, journal: &Journal) -> Result<Object> {
        if let Some(table) = self.work.journal.clone() {
            return self.require_journal(&table, journal).map(|()| table);
        }
        let (line, place) = (&self.stored.line, &self.stored.place);
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        let stem = match self.work.form.is_openflow() {
            true => place.clone(),
            false => Object::own(format!("J_{place}").chars().map(plain).collect::<String>()),
        };
        line.make_schema(&stem.schema)?;
        if let Some(left) = self.stored.ledger.unused_journal.take().filter(|left| !self.journals.contains(left)) {
            line.try_to(&format!("DROP TABLE IF EXISTS {}", line.sql(&left)));
        }
        // A name may be left from a crash, with other columns.
        let table = loop {
            self.work.generation += 1;
            let table = stem.suffixed(&format!("_JOURNAL_{}_{}", self.work.born, self.work.generation));
            match line.run(&format!("CREATE TABLE {} ({})", line.sql(&table), definitions(&journal.fields))) {
                Err(refusal) if refusal.is_taken() => continue,
                outcome => break outcome.map(|_| table)?,
            }
        };
        // If the commit fails, the next attempt must not leave one more behind.
        let mut stored = self.stored.ledger.clone();
        if stored.journal.is_none() && stored.form == self.work.form {
            (stored.journal, stored.generation) = (Some(table.clone()), self.work.generation);
        } else {
            stored.unused_journal = Some(table.clone());
        }
        self.store(stored)?;
        self.journals.insert(table.clone());
        (self.work.journal, self.work.unused_journal) = (Some(table.clone()), None);
        Ok(table)
    }

    /// Someone may have dropped it to save storage.
    pub(super) fn require_journal(&mut self, table: &Object, journal: &Journal) -> Result<()> {
        if !self.journals.contains(table) {
            let line = &self.stored.line;
            line.run(&format!("CREATE TABLE IF NOT EXISTS {} ({})", line.sql(table), definitions(&journal.fields)))?;
            self.journals.insert(table.clone());
        }
        Ok(())
    }
}
