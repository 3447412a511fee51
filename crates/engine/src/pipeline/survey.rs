//! Brings the pipeline's tables in line with the source's catalog.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use chrono::Utc;
use wakeline_core::{Error, Pause, Position, Result, SourceTable, Standing, Stop, TableName, TableRecord};

use super::judge::{How, Scene, Start};
use super::table::{Duty, Failure, Following, Phase, Table};
use super::{Mode, Pipeline};
use crate::stored::new_entry;

impl Pipeline {
    pub(super) fn survey(&mut self) -> Result<()> {
        self.finish_moves()?;
        let context = self.context.clone();
        let (plan, source) = (&context.plan, &context.plan.source);
        let time = Utc::now();
        self.log_ends.push_back((source.log_end()?, time));
        self.require_ownership()?;
        let described = match self.mode {
            Mode::Inspect => source.describe(&plan.selection)?,
            _ => source.capture(&plan.selection)?,
        };
        let mut described: BTreeMap<TableName, SourceTable> =
            described.into_iter().map(|table| (table.name.clone(), table)).collect();
        self.load_tables(&described)?;
        let unsettled = self.follow_renames(&described)?;
        self.note_parents(&described);
        // A table that came and went without a commit leaves nothing to report.
        let has_left_traces = |table: &Table| table.checkpoint.is_some() || table.must_reload || table.running_jobs > 0;
        self.tables
            .retain(|name, table| described.contains_key(name) || unsettled.contains(name) || has_left_traces(table));

        let parts: HashSet<String> =
            described.values().flat_map(|table| &table.described.parts).map(|part| part.id.clone()).collect();
        let scene = Scene { context: &context, log_start: self.log_start, parts: &parts };
        let mut starts = Vec::new();
        for table in self.tables.values_mut().filter(|table| !unsettled.contains(&table.name)) {
            starts.extend(table.judge(described.remove(&table.name), &scene)?);
        }
        if self.mode == Mode::Inspect {
            self.keep_inspectable(&mut starts);
        }
        if source.capture_lags() {
            self.hold_back_unfenced(&mut starts);
        }
        if !starts.is_empty() {
            self.admit(starts)?;
        }
        self.timers.survey = Some(Instant::now());
        Ok(())
    }

    fn load_tables(&mut self, described: &BTreeMap<TableName, SourceTable>) -> Result<()> {
        // The settings may name a table by what it has been renamed to.
        if !self.stored_tables.is_empty() {
            let ids: HashSet<&String> = described.values().map(|table| &table.described.id).collect();
            let is_described = |stored: &&TableRecord| stored.id.as_ref().is_some_and(|id| ids.contains(id));
            for stored in self.stored_tables.clone().iter().filter(is_described) {
                self.load_table(&stored.name)?;
            }
        }
        described.keys().try_for_each(|name| self.load_table(name))?;
        self.stored_tables.clear();
        self.record.selection = Some(self.context.plan.selection.fingerprint());
        Ok(())
    }

    /// Finds the new tables that were partitions of another, while that one's checkpoint still lists them.
    fn note_parents(&mut self, described: &BTreeMap<TableName, SourceTable>) {
        let stored = self.tables.values().filter_map(|table| Some((&table.name, table.checkpoint.as_ref()?)));
        let stored = stored.filter(|(_, checkpoint)| checkpoint.source == self.context.database);
        let parents: HashMap<&String, &TableName> =
            stored.flat_map(|(name, stored)| stored.described.parts.iter().map(move |part| (&part.id, name))).collect();
        let parent = |now: &SourceTable| {
            let parent = now.described.parts.iter().find_map(|part| parents.get(&part.id))?;
            self.tables.get(&now.name)?.checkpoint.is_none().then(|| (now.name.clone(), (*parent).clone()))
        };
        for (name, parent) in described.values().filter_map(parent).collect::<Vec<_>>() {
            self.tables.entry(name).and_modify(|table| table.parent = Some(parent));
        }
    }

    /// Starts tracking a table from what the destination holds.
    pub(super) fn load_table(&mut self, name: &TableName) -> Result<()> {
        if self.tables.contains_key(name) {
            return Ok(());
        }
        let mut table = Table::new(name.clone());
        table.settle(&self.context)?;
        let stored = self.record.table(name);
        if let Some(checkpoint) = &table.checkpoint {
            let position = self.record.position_of(name, checkpoint);
            let has_lost_log = position < self.record.released || checkpoint.source != self.context.database;
            table.phase = match stored.map(|stored| stored.standing) {
                Some(standing @ (Standing::Rebuild | Standing::LetGo)) => Phase::Out(standing),
                _ if has_lost_log => Phase::Out(Standing::LetGo),
                _ => Phase::Resting(position),
            };
        }
        let entry = stored.cloned().unwrap_or_else(|| new_entry(&self.context.plan, Some(&self.record), name));
        (table.followed_id, table.as_of, table.parent) = (entry.id, entry.as_of, entry.parent);
        (table.pause, table.resync) = (entry.pause, entry.resync);
        (table.dropped, table.is_newcomer) = (entry.dropped, entry.is_newcomer);
        table.error = table.error.take().or(entry.error.filter(|_| entry.pause == Pause::BySchemaChange));
        self.tables.insert(name.clone(), table);
        Ok(())
    }

    /// Without writing, only a table that is asked about and whose stored rows can go on is of any use.
    fn keep_inspectable(&mut self, starts: &mut Vec<Start>) {
        starts.retain(|start| {
            let Some(table) = self.tables.get(&start.name) else { return false };
            let is_whole = table.checkpoint.as_ref().is_some_and(|stored| stored.copy.is_none());
            is_whole && !table.requests.is_empty() && matches!(start.how, How::AsBefore(_) | How::Altered(_))
        });
        let error =
            Error::blocked("the destination does not have it as it is now", "Let `wakeline run` catch up first.");
        let started: HashSet<&TableName> = starts.iter().map(|start| &start.name).collect();
        for table in
            self.tables.values_mut().filter(|table| table.following().is_none() && !started.contains(&table.name))
        {
            table.refuse_requests(&error);
        }
    }

    /// Starts following tables. They are captured already, so the log from now on has all that a reading
    /// of them will lack.
    fn admit(&mut self, starts: Vec<Start>) -> Result<()> {
        let source = self.context.plan.source.clone();
        self.close_stream();
        // Whoever made the log, and loaded the destination by other means, wants all that is in it.
        let is_first = self.record.released == Position(0) && self.tables.values().all(|t| t.checkpoint.is_none());
        let is_theirs = is_first && !self.record.made_logs.contains(&source.log_name());
        // A log that is simply there has no start that anyone chose.
        let inherited = self.log_start.filter(|start| is_theirs && *start > Position(0));
        if self.log_start.is_none() {
            self.record.made_logs.insert(source.log_name());
            self.save_record(self.record.released)?;
            source.create_log()?;
            self.log_start = source.log_start()?;
        }
        let now = self.context.position_without_waiting()?;
        for Start { name, mut shape, how } in starts {
            let Some(table) = self.tables.get_mut(&name) else { continue };
            // What a dropped table last was is unknown, so the count of a row's fields proves nothing.
            if let (How::Altered(since) | How::Mended(since), Some(stored), false) =
                (how, &table.checkpoint, shape.is_dropped)
            {
                shape.read_back_to(stored, since, now);
            }
            let warnings = shape.source.warnings.iter().map(|finding| &finding.message).chain(&shape.warnings);
            warnings.for_each(|warning| tracing::warn!("{name}: {warning}"));
            let start = now.max(shape.source.captured_from);
            let (position, floor, duty) = match how {
                How::AsBefore(position) => (position, Position(0), None),
                How::Altered(position) => (position, now, Some(Duty::Commit)),
                How::Mended(position) => (position, now, Some(Duty::Mend { gap: None })),
                How::MendedAfterGap => (start, now, Some(Duty::Mend { gap: Some(start) })),
                How::Copied => {
                    let position = inherited.filter(|_| shape.layout.changes_only).unwrap_or(start);
                    (table.resync, table.stale) = (false, None);
                    (position, Position(0), Some(Duty::Copy(position)))
                }
            };
            table.followed_id = Some(shape.source.described.id.clone());
            table.phase = Phase::Following(Following::new(shape, position, floor, duty));
            (table.cancel, table.rows_read, table.fence) = (Stop::default(), Default::default(), None);
            if table.failure != Some(Failure::UntilResumed) {
                (table.failure, table.error) = (None, None);
            }
        }
        Ok(())
    }
}
