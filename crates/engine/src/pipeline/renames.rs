//! Gives destination tables the names that their source tables now have.
//!
//! Tables are known by the source's id. The renames are saved in the pipeline's record, together with the
//! tables' new names, before the first is made; and each is made only if the old name still holds that
//! id. So after a crash the same list is simply gone through again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use wakeline_core::{Error, ErrorKind, Move, Output, Result, SourceTable, TableName, retired_name};

use super::exposure::hides_less;
use super::table::Failure;
use super::{Mode, Pipeline};
use crate::stored::own_checkpoint;

type Described = BTreeMap<TableName, SourceTable>;
/// Each table's new name, or `None` if it must make way.
type Wishes = BTreeMap<TableName, Option<TableName>>;

impl Pipeline {
    /// Returns the names whose tables cannot be judged yet.
    pub(super) fn follow_renames(&mut self, described: &Described) -> Result<BTreeSet<TableName>> {
        let involved =
            |wishes: &Wishes| -> BTreeSet<_> { wishes.keys().chain(wishes.values().flatten()).cloned().collect() };
        let first = involved(&self.wishes(described));
        self.tables.values_mut().for_each(|table| table.is_blocked = false);
        let mut is_settled = true;
        for table in self.tables.values_mut().filter(|table| first.contains(&table.name)) {
            table.rest();
            is_settled &= table.settle(&self.context)?;
        }
        let mut wishes = self.wishes(described);
        let mut waiting = involved(&wishes);
        if waiting.is_empty() && is_settled {
            return Ok(waiting);
        }
        if !is_settled || !waiting.is_subset(&first) || self.mode == Mode::Inspect {
            return Ok(&waiting | &first);
        }

        let all = wishes.clone();
        for from in all.keys() {
            if !self.may_rename(from, described, &all)? {
                wishes.remove(from);
            }
        }
        let is_in_the_way = |wishes: &Wishes, to: &TableName| all.contains_key(to) && !wishes.contains_key(to);
        while let Some((from, _)) =
            wishes.iter().find(|(_, to)| to.as_ref().is_some_and(|to| is_in_the_way(&wishes, to)))
        {
            wishes.remove(&from.clone());
        }
        waiting = involved(&all.into_iter().filter(|(from, _)| !wishes.contains_key(from)).collect());
        self.rename(wishes, described)?;
        described.keys().try_for_each(|name| self.load_table(name))?;
        for table in self.tables.values_mut().filter(|table| waiting.contains(&table.name)) {
            table.is_blocked = true;
            table
                .refuse_requests(&Error::blocked("a rename is pending", "See `wakeline status` for what holds it up."));
        }
        Ok(waiting)
    }

    fn wishes(&self, described: &Described) -> Wishes {
        let database = &self.context.database;
        let mut names: HashMap<&str, &TableName> =
            described.values().map(|t| (t.described.id.as_str(), &t.name)).collect();
        let ids = || self.tables.values().filter_map(|table| Some((&table.name, table.id(database)?)));
        let is_in_place = |name: &TableName, id: &str| described.get(name).is_some_and(|now| now.described.id == id);
        for (_, id) in ids().filter(|(name, id)| is_in_place(name, id)) {
            names.remove(id);
        }
        let misplaced = ids().filter(|(name, id)| !is_in_place(name, id));
        let wishes = misplaced.map(|(name, id)| (name.clone(), names.remove(id).cloned()));
        wishes.filter(|(name, to)| to.is_some() || described.contains_key(name)).collect()
    }

    fn may_rename(&mut self, from: &TableName, described: &Described, all: &Wishes) -> Result<bool> {
        let (plan, now) = (&self.context.plan, all[from].as_ref().and_then(|to| described.get(to)));
        let (to, exposes) = (now.map(|now| &now.name), now.is_some_and(|now| hides_less(plan, from, now)));
        let is_taken = match to.filter(|to| !all.contains_key(to) && !plan.destination.is_one_place(from, to)) {
            Some(to) => !self.is_free(to)?,
            None => false,
        };
        let is_succeeded = described.contains_key(from);
        let objection = to.filter(|_| !is_succeeded).and_then(|to| plan.destination.vet_new_name(from, to).err());
        let Some(table) = self.tables.get_mut(from) else { return Ok(false) };
        let change =
            to.map_or("it was dropped, and another table took its name".into(), |to| format!("it was renamed to {to}"));
        if table.needs_approval(&self.context) {
            table.pause_for(&change);
        } else if exposes {
            let cause = format!("{change}, and the settings hide less of a table of that name");
            let remedy = "Give its masks, `where` and column filter the new name, then reload or restart.";
            table.fail(Error::blocked(cause, remedy), Failure::UntilFixed);
        } else if is_taken {
            let cause = format!("{change}, and the destination has a table, journal or history of that name");
            table.fail(Error::blocked(cause, "Rename or drop that one."), Failure::UntilFixed);
        } else if let Some(error) = objection {
            table.fail(error.context(change), Failure::UntilFixed);
        } else if table.pause.holds() {
            table.refuse_requests(&Error::blocked(change, "Run `wakeline resume` first."));
        } else if table.failure != Some(Failure::UntilFixed) || table.may_start_job() {
            // Once a rename is saved, no table goes on until it is made.
            let (lease, of) =
                (&self.context.lease, |output: Output, name| output.table(name, self.context.hides_current));
            let rehearse = |it| plan.destination.rehearse_rename(&of(it, from), &of(it, to.unwrap_or(from)), lease);
            let Err(error) = Output::ALL.into_iter().try_for_each(rehearse) else { return Ok(true) };
            if matches!(error.kind, ErrorKind::Passing | ErrorKind::Fenced) {
                return Err(error);
            }
            let remedy = error.remedy.as_deref().unwrap_or("End the transactions that use it. It is tried again.");
            table.fail(
                Error::blocked(format!("{change}, which has to wait: {}", error.cause), remedy),
                Failure::UntilFixed,
            );
            table.retry_at = Some(Instant::now() + plan.timing.upkeep * 2);
        }
        Ok(false)
    }

    fn is_free(&self, name: &TableName) -> Result<bool> {
        for output in Output::ALL {
            match self.context.plan.destination.load_checkpoint(&output.table(name, self.context.hides_current)) {
                Ok(None) => {}
                Err(error) if error.kind != ErrorKind::Blocked => return Err(error),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn parking_place(&self, name: &TableName, described: &Described, moves: &[Move]) -> Result<TableName> {
        let mut failure = None;
        let place = retired_name(&name.name, |candidate| {
            let candidate = TableName::new(&name.schema, candidate);
            let current = Output::Current.table(&candidate, self.context.hides_current);
            let is_known = self.tables.contains_key(&candidate) || described.contains_key(&candidate);
            !is_known
                && moves.iter().all(|other| other.to != current)
                && self.is_free(&candidate).unwrap_or_else(|error| failure.replace(error).is_none())
        });
        failure.map_or(Ok(TableName::new(&name.schema, place)), Err)
    }

    fn rename(&mut self, wishes: Wishes, described: &Described) -> Result<()> {
        let (mut moves, mut finals) = (Vec::new(), Vec::new());
        // By where each table is by now, its first name and its wish.
        let mut left: BTreeMap<_, _> = wishes.into_iter().map(|(from, to)| (from.clone(), (from, to))).collect();
        while let Some(first) = left.keys().next() {
            let can_go = |to: &Option<TableName>| to.as_ref().is_none_or(|to| !left.contains_key(to));
            let from = left.iter().find(|(_, (_, to))| can_go(to)).map_or(first, |(from, _)| from).clone();
            let Some((original, wish)) = left.remove(&from) else { break };
            let to = match wish.clone().filter(|to| !left.contains_key(to)) {
                Some(to) => to,
                None => self.parking_place(&from, described, &moves)?,
            };
            let id = self.tables.get(&original).and_then(|table| table.id(&self.context.database)).unwrap_or_default();
            let of = |output: Output, name| output.table(name, self.context.hides_current);
            moves.extend(Output::ALL.map(|output| Move {
                id: id.into(),
                from: of(output, &from),
                to: of(output, &to),
            }));
            if wish.as_ref().is_some_and(|wish| *wish != to) {
                // Tables that swap names go by way of a third.
                left.insert(to, (original, wish));
            } else {
                finals.push((original, to, wish.is_none()));
            }
        }

        let tables: Vec<_> = finals.iter().map(|(from, ..)| self.tables.remove(from)).collect();
        for ((from, to, makes_way), table) in finals.into_iter().zip(tables) {
            let Some(mut table) = table else { continue };
            match makes_way {
                true => tracing::warn!("{from}: another table took its name, so its rows are kept as {to}"),
                false => tracing::info!("{from}: renamed to {to}"),
            }
            self.context.plan.observer.renamed(&from, &to);
            table.writers.lock().clear();
            (table.name, table.must_reload) = (to.clone(), true);
            table.failure.take_if(|failure| *failure == Failure::UntilFixed);
            table.dropped |= makes_way;
            // Users may have given it orders under its new name.
            if let Some(namesake) = self.tables.remove(&to) {
                table.pause = if namesake.pause.holds() { namesake.pause } else { table.pause };
                table.resync |= namesake.resync;
                table.requests.extend(namesake.requests);
            }
            self.tables.insert(to, table);
        }
        self.record.moves = moves;
        self.finish_moves()
    }

    /// Renames the tables of current rows, if they are to be hidden and are not, or the reverse.
    pub(super) fn hide_or_show_current(&mut self) -> Result<()> {
        let (plan, hides) = (&self.context.plan, self.context.hides_current);
        if self.record.hides_current == hides {
            return Ok(());
        }
        let mut moves = Vec::new();
        for table in &self.record.tables {
            let stored = match own_checkpoint(plan, &table.name, Output::Current, !hides) {
                Ok(Some(stored)) => stored,
                Err(error) if error.kind != ErrorKind::Blocked => return Err(error),
                _ => continue,
            };
            let [from, to] = [!hides, hides].map(|hidden| Output::Current.table(&table.name, hidden));
            if plan.destination.load_checkpoint(&to)?.is_some() {
                return Err(Error::blocked(
                    format!("{from} is to become {to}, which exists"),
                    "Rename or drop that one.",
                ));
            }
            moves.push(Move { id: stored.described.id, from, to });
        }
        (self.record.moves, self.record.hides_current) = (moves, hides);
        self.finish_moves()
    }

    pub(super) fn finish_moves(&mut self) -> Result<()> {
        if self.record.moves.is_empty() || self.mode == Mode::Inspect {
            return Ok(());
        }
        self.save_record(self.record.released)?;
        let (plan, lease) = (&self.context.plan, &self.context.lease);
        for rename @ Move { id, from, to } in &self.record.moves {
            let stored = match plan.destination.load_checkpoint(from) {
                Err(error) if error.kind == ErrorKind::Blocked => None,
                stored => stored?,
            };
            if stored.is_some_and(|stored| stored.pipeline == plan.name && stored.described.id == *id) {
                plan.destination.rename(from, to, lease)?;
            } else {
                plan.destination.reclaim(rename, lease)?;
            }
        }
        self.record.moves.clear();
        self.save_record(self.record.released)
    }
}
