//! Decides, from a table's checkpoint and its description now, how it goes on.
//!
//! A table is followed under one description. At any difference it rests, and once its jobs have ended
//! it is judged from what the destination holds, exactly as after a restart. So changes that pile up,
//! or that come in the middle of handling another, take no path of their own.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet, VecDeque};

use wakeline_core::{
    Checkpoint, Conventions, Description, Error, ErrorKind, Layout, Output, Pause, Position, Result, SourceTable,
    Standing, TableName,
};

use super::exposure::{require_hidden_like, require_still_hidden};
use super::table::{Failure, Phase, Table};
use crate::drift::{self, Need};
use crate::jobs::Context;
use crate::outputs::feed;
use crate::shape::{Past, Shape};
use crate::stored::own_checkpoint;
use crate::{OnGap, OnSchemaChange, Snapshot};

pub(super) struct Scene<'a> {
    pub context: &'a Context,
    pub log_start: Option<Position>,
    /// The parts of all described tables.
    pub parts: &'a HashSet<String>,
}

/// A table that is to be followed.
pub(super) struct Start {
    pub name: TableName,
    pub shape: Shape,
    pub how: How,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum How {
    /// From this position, as it was.
    AsBefore(Position),
    /// From this position, in a new shape.
    Altered(Position),
    /// From this position, with its rows compared with the source's.
    Mended(Position),
    /// The same, but from now.
    MendedAfterGap,
    Copied,
}

fn resync_remedy(name: &TableName) -> String {
    format!("The destination keeps its rows. To read the table again as it is now, run: wakeline resync '{name}'")
}

impl Table {
    /// Reads the checkpoint again, if that is needed and no job can change it. Returns whether it is now sure.
    pub(super) fn settle(&mut self, context: &Context) -> Result<bool> {
        if self.must_reload && self.running_jobs == 0 {
            self.writers.lock().clear();
            match own_checkpoint(&context.plan, &self.name, Output::Current, context.hides_current) {
                Ok(checkpoint) => {
                    for &output in checkpoint.iter().flat_map(|stored| stored.followers.iter().chain([&stored.output]))
                    {
                        context
                            .plan
                            .destination
                            .recover(&output.table(&self.name, context.hides_current), &context.lease)?;
                    }
                    self.checkpoint = checkpoint;
                }
                Err(error) if error.kind == ErrorKind::Blocked => {
                    self.checkpoint = None;
                    self.fail(error, Failure::UntilResumed);
                }
                Err(error) => return Err(error),
            }
            self.must_reload = false;
        }
        Ok(self.running_jobs == 0)
    }

    pub(super) fn judge(&mut self, now: Option<SourceTable>, scene: &Scene) -> Result<Option<Start>> {
        if self.position().is_some_and(|position| scene.log_start.is_none_or(|start| position < start)) {
            self.let_go();
        }
        let Some(now) = now else { return self.judge_dropped(scene) };
        if std::mem::take(&mut self.dropped) {
            self.rest();
        }
        if let Some(problem) = now.problem {
            self.fail(problem, Failure::UntilFixed);
            self.let_go();
            return Ok(None);
        }

        if self.pause.holds() {
            let error = Error::blocked("it is paused", "Run `wakeline resume` first.");
            let (repairs, others): (VecDeque<_>, _) = self.requests.drain(..).partition(|request| request.repair);
            repairs.into_iter().for_each(|request| request.refuse(&error));
            self.requests = others;
        }
        let (waits, stage) = (self.is_held() && self.requests.is_empty() && self.running_jobs == 0, self.stage());
        if let Some(following) = self.following_mut() {
            if !waits && !drift::is_disturbed(&following.shape.source.described, &now.described, stage) {
                following.shape.refresh(now);
                return Ok(None);
            }
            self.rest();
        }
        if waits || !self.settle(scene.context)? || !self.may_start_job() {
            return Ok(None);
        }
        if self.waits_for_approval(&now, scene.context) || self.is_held() && self.requests.is_empty() {
            return Ok(None);
        }
        match self.choose(now, scene.context) {
            Ok(start) if self.is_held() && !matches!(start.how, How::AsBefore(_) | How::Altered(_)) => {
                self.refuse_requests(&Error::blocked("it waits to be read again", "Run `wakeline resume` first."));
                Ok(None)
            }
            Ok(start) => Ok(Some(start)),
            Err(error) if matches!(error.kind, ErrorKind::Blocked | ErrorKind::Gap | ErrorKind::Settings) => {
                self.fail(error, Failure::UntilFixed);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// With `on_schema_change = "pause"`, pauses it if it was altered.
    fn waits_for_approval(&mut self, now: &SourceTable, context: &Context) -> bool {
        let served = self.checkpoint.as_ref().filter(|stored| stored.is_served() && stored.source == context.database);
        match served.and_then(|stored| drift::schema_change(&stored.described, &now.described)) {
            Some(change) if self.needs_approval(context) => {
                self.pause_for(&change);
                return true;
            }
            Some(_) => {}
            None if self.pause == Pause::Lifted => self.pause = Pause::No,
            None => {}
        }
        false
    }

    pub(super) fn needs_approval(&self, context: &Context) -> bool {
        context.plan.on_schema_change == OnSchemaChange::Pause && self.pause != Pause::Lifted && self.is_served()
    }

    pub(super) fn pause_for(&mut self, change: &str) {
        let error = Error::blocked(change, format!("To follow this change, run: wakeline resume '{}'", self.name));
        self.rest();
        self.refuse_requests(&error);
        // A user's own pause outlasts the approval that a resync gives.
        if self.pause == Pause::ByUser {
            return;
        }
        if self.pause != Pause::BySchemaChange {
            tracing::warn!("{} PAUSED: {error}", self.name);
        }
        (self.pause, self.error) = (Pause::BySchemaChange, Some(error));
    }

    fn choose(&mut self, now: SourceTable, context: &Context) -> Result<Start> {
        let (plan, name) = (&context.plan, self.name.clone());
        if self.checkpoint.is_none() && plan.conventions == Conventions::Openflow && context.writes() {
            self.take_over(&now, context)?;
        }
        let shape = self.shape(now.clone(), context, self.checkpoint.as_ref())?;
        if self.checkpoint.as_ref().is_some_and(Checkpoint::is_taken_over) {
            now.unreadable.clone().map_or(Ok(()), Err)?;
            self.let_go();
            return Ok(Start { name, shape, how: How::MendedAfterGap });
        }
        match (&self.checkpoint, &self.parent) {
            _ if self.resync => {}
            (Some(stored), _) if stored.source == context.database => {
                require_still_hidden(plan, stored, &shape.layout, &name)?
            }
            (None, Some(parent)) => require_hidden_like(plan, parent, &now)?,
            _ => {}
        }
        let need = match (&self.phase, &self.checkpoint) {
            (Phase::Resting(_), Some(stored)) => match drift::need(&*plan.source, stored, &shape) {
                Need::Nothing if feed::is_in_debt(context, &name, stored)? => Need::Commit,
                need => need,
            },
            (Phase::Out(Standing::LetGo), Some(_)) => Need::Gap,
            _ => Need::Reread(String::new()),
        };
        let asked = self.resync.then(|| "that was asked for".to_owned()).or(self.stale.clone());
        let (reason, position) = match (need, asked, self.position()) {
            (Need::Gap, ..) => {
                self.let_go();
                let cause = "the source no longer has all the changes made since its last commit";
                if plan.on_gap == OnGap::Fail && self.is_served() && !self.resync {
                    return Err(Error::new(ErrorKind::Gap, cause).with_remedy(resync_remedy(&name)));
                }
                (if self.is_served() { cause.to_owned() } else { String::new() }, None)
            }
            (Need::Nothing, None, Some(position)) => return Ok(Start { name, shape, how: How::AsBefore(position) }),
            (Need::Commit, None, Some(position)) => {
                self.announce_alteration(&now, context);
                return Ok(Start { name, shape, how: How::Altered(position) });
            }
            (Need::Reread(reason), asked, position) => (asked.unwrap_or(reason), position),
            (_, asked, position) => (asked.unwrap_or_default(), position),
        };
        now.unreadable.clone().map_or(Ok(()), Err)?;

        self.announce_alteration(&now, context);
        let whole = self.checkpoint.as_ref().filter(|stored| stored.copy.is_none());
        let is_widening = |stored| position.is_some() && !self.resync && drift::is_widening(stored, &shape);
        let mends = whole.is_some_and(|stored| shape.is_irreplaceable() || is_widening(stored));
        if !reason.is_empty() && self.checkpoint.is_some() && context.writes() && self.fence.is_none() {
            let step = if mends { "compared with the source and mended" } else { "copied again" };
            tracing::warn!("{name}: will be {step}, because {reason}");
        }
        if mends {
            let shape = Shape { is_resync: self.resync, ..shape };
            return Ok(Start { name, shape, how: position.map_or(How::MendedAfterGap, How::Mended) });
        }
        if let Some(stored) = self.checkpoint.as_ref().filter(|_| !self.resync) {
            self.text_keys.extend(&stored.layout.text_keys);
        }
        Ok(Start { name, shape: self.shape(now, context, None)?, how: How::Copied })
    }

    fn take_over(&mut self, now: &SourceTable, context: &Context) -> Result<()> {
        let (plan, layout) = (&context.plan, (*self.shape(now.clone(), context, None)?.layout).clone());
        let described = Description { parts: Vec::new(), ..now.described.clone() };
        // Its rows have not been through the masks.
        let layout = Layout { masks: Default::default(), ..layout };
        let checkpoint = Checkpoint::new(&plan.name, &context.database, described, layout, Output::Current);
        let checkpoint = Checkpoint { epoch: context.lease.epoch, serial: 1, ..checkpoint };
        self.must_reload = true;
        if plan.destination.take_over(
            &Output::Current.table(&self.name, context.hides_current),
            &context.lease,
            &checkpoint,
        )? {
            tracing::info!("{}: taken over; will be compared with the source and mended", self.name);
        }
        self.settle(context).map(drop)
    }

    fn announce_alteration(&self, now: &SourceTable, context: &Context) {
        let is_news = context.writes() && self.fence.is_none();
        let stored = self.checkpoint.as_ref().filter(|stored| stored.source == context.database && is_news);
        if let Some(change) = stored.and_then(|stored| drift::schema_change(&stored.described, &now.described)) {
            tracing::info!("{}: {change}", self.name);
        }
    }

    /// `stored` is the checkpoint whose layout is to evolve.
    fn shape(&self, now: SourceTable, context: &Context, stored: Option<&Checkpoint>) -> Result<Shape> {
        let plan = &context.plan;
        let mut outputs: Vec<Checkpoint> = stored.into_iter().cloned().collect();
        for (output, _) in
            [(Output::Journal, plan.outputs.journal), (Output::History, plan.outputs.history)].iter().filter(|o| o.1)
        {
            let follower = own_checkpoint(plan, &self.name, *output, false)?;
            outputs.extend(follower.filter(|follower| follower.described.id == now.described.id));
        }
        // A journal or history that committed just before a crash has already taken the next layout.
        outputs.sort_by_key(|output| Reverse(output.durable));
        let lead = outputs.split_first().map(|(lead, others)| {
            let others = others.iter().filter(|other| other.source == lead.source);
            let layout = others.fold(lead.layout.clone(), |layout, other| layout.covering(&other.layout));
            (layout, lead.source != context.database)
        });

        let mut text_keys = self.text_keys.clone();
        text_keys.extend(stored.iter().flat_map(|stored| &stored.layout.text_keys));
        let (schema, earlier) =
            (&now.described.schema, self.checkpoint.as_ref().map(|stored| &stored.described.schema));
        let is_unaltered = |id: i64| {
            let (was, is) = (earlier.and_then(|schema| schema.column(id)), schema.column(id));
            self.stale.is_some() || was.zip(is).is_none_or(|(was, is)| was.kind == is.kind)
        };
        let text_keys: BTreeSet<i64> = text_keys.into_iter().filter(|id| is_unaltered(*id)).collect();
        let was_copied =
            self.checkpoint.as_ref().is_some_and(|stored| stored.is_served() && !stored.layout.changes_only);
        let past = Past {
            layout: lead.as_ref().map(|(layout, _)| layout),
            is_foreign: lead.as_ref().is_some_and(|(_, is_foreign)| *is_foreign),
            text_keys: &text_keys,
            changes_only: plan.snapshot == Snapshot::Never && !was_copied && !self.is_newcomer,
        };
        Shape::new(plan, now, past)
    }

    /// Its last changes are still in the log, and are read as its checkpoint describes it.
    fn judge_dropped(&mut self, scene: &Scene) -> Result<Option<Start>> {
        if !std::mem::replace(&mut self.dropped, true) {
            if self.is_served() {
                tracing::warn!(
                    "{}: the source no longer has it among the selected tables; its rows are kept",
                    self.name
                );
            }
            self.failure.take_if(|failure| *failure == Failure::UntilFixed);
            self.rest();
        }
        self.refuse_requests(&Error::blocked("the source no longer has it", "List it in exclude_tables."));
        if let Some(following) = self.following() {
            if following.duty.is_some() || self.running_jobs > 0 {
                return Ok(None);
            }
        } else if !self.settle(scene.context)? || self.pause.holds() {
            return Ok(None);
        } else if let Some(position) = self.position() {
            if let Some(shape) = self.last_shape(scene)? {
                return Ok(Some(Start { name: self.name.clone(), shape, how: How::Altered(position) }));
            }
            tracing::warn!("{}: its last changes may be missing", self.name);
        }
        self.let_go();
        (self.failure, self.error, self.resync) = (None, None, false);
        Ok(None)
    }

    /// The shape in which a dropped table can take its last changes, if they are all that it lacks.
    fn last_shape(&self, scene: &Scene) -> Result<Option<Shape>> {
        let is_sound = self.stale.is_none() && self.failure.is_none();
        let Some(stored) = self.checkpoint.as_ref().filter(|stored| is_sound && stored.copy.is_none()) else {
            return Ok(None);
        };
        // A table that became a partition has handed its log to its parent.
        if stored.described.parts.iter().any(|part| scene.parts.contains(&part.id)) {
            return Ok(None);
        }
        let source = SourceTable::new(self.name.clone(), stored.described.clone());
        let shape = match self.shape(source, scene.context, Some(stored)) {
            Ok(shape) => Shape { is_dropped: true, ..shape },
            Err(error) if error.kind == ErrorKind::Passing => return Err(error),
            Err(_) => return Ok(None),
        };
        let need = drift::need(&*scene.context.plan.source, stored, &shape);
        Ok(matches!(need, Need::Nothing | Need::Commit).then_some(shape))
    }
}
