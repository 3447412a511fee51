//! Gives orders, and judges the answers.

use std::sync::mpsc::{Receiver, TryRecvError, channel};

use fastrand::Rng;
use wakeline_core::{Result, Selection, TableName};
use wakeline_engine::{Action, Order, Pipeline, Plan, Verification};

use crate::world::{Shared, World, pick};

pub struct User {
    world: Shared,
    random: Rng,
    pauses: Vec<Receiver<Result<Vec<TableName>>>>,
    comparisons: Vec<Comparison>,
    pub verifications: Vec<Verification>,
}

/// An order to verify or repair, with how the destination was when it was given.
struct Comparison {
    answers: Receiver<Verification>,
    repair: bool,
    /// How many edits had been made, if none of them was left.
    clean_at: Option<u32>,
    /// The source's ids of the tables that had a row which it never had, each with its last commit. A later commit
    /// has taken in that edit, so a row like it is from another, which may have come after the comparison.
    haunted: Vec<(String, u64)>,
}

pub fn name(text: &str) -> TableName {
    text.split_once('.').map(|(schema, name)| TableName::new(schema, name)).unwrap()
}

impl World {
    fn note_order(&mut self, action: Action) {
        self.was_resumed |= action != Action::Pause;
        match action {
            Action::Resume => self.paused.clear(),
            Action::Resync => self.database.tables.iter_mut().for_each(|table| table.past.may_be_read_again = true),
            Action::Pause => {}
        }
    }

    fn note_paused(&mut self, tables: &[TableName]) {
        let record = self.record.as_ref().unwrap();
        let is_by_user =
            |name: &&TableName| record.table(name).is_some_and(|t| t.pause == wakeline_core::Pause::ByUser);
        assert!(tables.iter().all(|name| record.table(name).is_none_or(|table| table.pause.holds())));
        let ids = tables.iter().filter(is_by_user).filter_map(|name| record.table(name)?.id.clone());
        self.paused.extend(ids);
    }
}

impl User {
    pub fn new(world: Shared, random: Rng) -> Self {
        Self { world, random, pauses: Vec::new(), comparisons: Vec::new(), verifications: Vec::new() }
    }

    fn some_tables(&mut self) -> Option<Selection> {
        let one = pick(&mut self.random, self.world.lock().database.live().map(|table| Selection::only(&table.name)));
        one.filter(|_| self.random.bool())
    }

    fn any_action(&mut self) -> Action {
        match self.random.u8(..5) {
            0 => Action::Pause,
            1 if self.world.lock().climate.upheavals => Action::Resync,
            _ => Action::Resume,
        }
    }

    pub fn give_any_order(&mut self, pipeline: &mut Pipeline) {
        let tables = self.some_tables();
        if self.random.bool() {
            let repair = self.random.bool();
            return self.verify(pipeline, tables, repair);
        }
        let (action, (reply, answer)) = (self.any_action(), channel());
        tracing::debug!("order to {action:?} {:?}", tables.as_ref().map(Selection::patterns));
        self.world.lock().note_order(action);
        match action {
            Action::Pause => self.pauses.push(answer),
            _ => self.pauses.clear(),
        }
        pipeline.obey(Order::Steer { action, tables, reply });
    }

    pub fn verify(&mut self, pipeline: &mut Pipeline, tables: Option<Selection>, repair: bool) {
        tracing::debug!("order to verify {:?}, repair: {repair}", tables.as_ref().map(Selection::patterns));
        let (reply, answers) = channel();
        let mut world = self.world.lock();
        world.awaits_repair |= repair;
        let clean_at = world.stored.values().all(|stored| !stored.is_edited).then_some(world.edits);
        let haunted = world.stored.values().filter(|stored| stored.is_haunted());
        let haunted =
            haunted.map(|stored| (stored.checkpoint.described.id.clone(), stored.checkpoint.serial)).collect();
        self.comparisons.push(Comparison { answers, repair, clean_at, haunted });
        drop(world);
        pipeline.obey(Order::Verify { tables, repair, reply });
    }

    pub fn leave_any_order(&mut self, plan: &Plan) -> Result<()> {
        let (action, tables) = (self.any_action(), self.some_tables());
        self.leave_order(plan, action, tables)
    }

    pub fn leave_order(&mut self, plan: &Plan, action: Action, tables: Option<Selection>) -> Result<()> {
        tracing::debug!("offline order to {action:?} {:?}", tables.as_ref().map(Selection::patterns));
        self.world.lock().note_order(action);
        let chosen = wakeline_engine::steer(plan, action, tables.as_ref())?;
        if action == Action::Pause && !chosen.is_empty() {
            self.world.lock().note_paused(&chosen);
        }
        Ok(())
    }

    pub fn read_answers(&mut self) {
        let mut world = self.world.lock();
        self.pauses.retain(|answer| match answer.try_recv() {
            Ok(tables) => {
                tables.iter().for_each(|tables| world.note_paused(tables));
                false
            }
            Err(error) => error == TryRecvError::Empty,
        });
        self.comparisons.retain(|comparison| {
            loop {
                match comparison.answers.try_recv() {
                    Ok(answer) => self.verifications.push(comparison.judge(answer, &mut world)),
                    Err(error) => return error == TryRecvError::Empty,
                }
            }
        });
        world.awaits_repair = self.comparisons.iter().any(|comparison| comparison.repair);
    }
}

impl Comparison {
    fn judge(&self, answer: Verification, world: &mut World) -> Verification {
        tracing::debug!("{answer:?}");
        if let Some(error) = &answer.error {
            assert!(!error.contains("internal error"), "{error}");
        } else if answer.differing() > 0 {
            assert!(self.clean_at != Some(world.edits), "a false alarm: {answer:?}");
            world.met.insert(if self.repair { "repaired" } else { "edit seen" });
        } else {
            world.met.insert("verified");
            if let Some(stored) = world.current_rows(&name(&answer.table)).filter(|stored| stored.is_haunted()) {
                let (id, applied) = (&stored.checkpoint.described.id, stored.checkpoint.applied);
                let mut waiting = world.database.changes(id, applied..world.database.end);
                let was_there = self.haunted.contains(&(id.clone(), stored.checkpoint.serial));
                assert!(!was_there || waiting.any(|change| change.is_truncate()), "an edit was missed");
            }
        }
        answer
    }
}
