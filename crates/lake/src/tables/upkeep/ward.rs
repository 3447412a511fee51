//! The upkeep of one table, across the writers that come and go.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use wakeline_core::{Error, ErrorKind, Lease, Result, Stop};

use super::compact::{Compacted, Compaction};
use super::lane::{HEAVY, QUICK, SWEEPS, Slot, VISITS};
use super::plan::plan;
use super::sweep::{Marks, sweep};
use crate::tables::format::{Address, Stored};
use crate::tables::live_file::LiveFile;
use crate::tables::target::Target;
use crate::tables::writer::Writer;

/// A table that had a writer this lately will soon have another.
const QUIET: Duration = Duration::from_secs(10);
/// Heavy work waits this long, so as not to slow a table that is catching up and would wear the new files as well.
const PATIENCE: Duration = Duration::from_secs(60);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

pub(in crate::tables) struct Ward {
    address: Address,
    pub(super) stop: Stop,
    /// Held during a visit, so that the pipeline's writer does not start from the version before.
    door: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lease: Option<Lease>,
    writers: usize,
    trials: usize,
    left_at: Option<Instant>,
    wants_visit: bool,
    /// When the heavy work that is due may start.
    heavy_from: Option<Instant>,
    failed_at: Option<Instant>,
    swept_at: Option<SystemTime>,
    running: Vec<Task>,
    compacted: Option<Compacted>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Compact,
    Visit,
    Sweep,
}

/// A writer's stay.
pub(in crate::tables) struct Presence {
    pub ward: Arc<Ward>,
    stay: Stay,
}

enum Stay {
    Pipeline,
    /// Of a writer that can commit nothing.
    Trial,
    Visit,
}

impl Drop for Presence {
    fn drop(&mut self) {
        let mut state = self.ward.state.lock();
        match self.stay {
            Stay::Trial => state.trials -= 1,
            Stay::Pipeline => (state.writers, state.left_at) = (state.writers - 1, Some(Instant::now())),
            Stay::Visit => {}
        }
    }
}

impl State {
    fn rests(&self) -> bool {
        self.failed_at.is_some_and(|time| time.elapsed() < REST_AFTER_FAILURE)
    }

    fn may_do_heavy(&self) -> bool {
        self.heavy_from.is_some_and(|time| time <= Instant::now())
    }
}

impl Ward {
    pub(super) fn new(address: Address) -> Arc<Self> {
        Arc::new(Self { address, stop: Stop::default(), door: Mutex::default(), state: Mutex::default() })
    }

    pub(super) fn entrust(&self, lease: &Lease) {
        let mut state = self.state.lock();
        state.lease = Some(lease.clone());
        if self.address.format.policy().has_upkeep {
            state.swept_at.get_or_insert_with(|| Marks::load(&self.address).made_at);
        }
    }

    pub fn enter(self: Arc<Self>, lease: &Lease) -> Presence {
        if lease.epoch == 0 {
            self.state.lock().trials += 1;
            return Presence { ward: self, stay: Stay::Trial };
        }
        let door = self.door.lock();
        self.state.lock().writers += 1;
        drop(door);
        Presence { ward: self, stay: Stay::Pipeline }
    }

    pub fn ask_for_visit(&self) {
        self.state.lock().wants_visit = true;
    }

    pub fn take_compacted(&self) -> Option<Compacted> {
        self.state.lock().compacted.take()
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.state.lock().running.is_empty()
    }

    pub(super) fn dismiss(&self) {
        self.stop.request();
        drop(self.door.lock());
    }

    /// Starts whatever compaction the target is due, if there is room for it.
    pub fn compact(self: &Arc<Self>, target: &Target, table: &dyn Stored) {
        let mut state = self.state.lock();
        if state.running.contains(&Task::Compact) || state.compacted.is_some() || state.rests() {
            return;
        }
        // Rows expire with their whole file, so they stay at most an eighth longer for being merged.
        let era = |file: &LiveFile| {
            let (field_id, before) = target.expiry?;
            Some(
                file.latest(field_id)?
                    >> (chrono::Utc::now().timestamp_micros().saturating_sub(before) / 8).max(1).ilog2(),
            )
        };
        let mut plan = plan(target.files.iter(), |file| era(file).unwrap_or(0));
        state.heavy_from = plan.heavy.is_some().then(|| state.heavy_from.unwrap_or(Instant::now() + PATIENCE));
        let heavy = state.may_do_heavy().then(|| HEAVY.enter()).flatten();
        plan.light.extend(plan.heavy.filter(|_| heavy.is_some()));
        let slot = heavy.or_else(|| QUICK.enter()).filter(|_| !plan.light.is_empty());
        state.wants_visit = slot.is_none() && !plan.light.is_empty();
        if let Some(slot) = slot {
            let compaction = Compaction::new(target, plan.light, table.has_lineage().then(|| table.listing()));
            self.start(&mut state, Task::Compact, slot, move |ward| {
                let compacted = compaction.run(&ward.stop)?;
                ward.stop.check().map(|()| ward.state.lock().compacted = Some(compacted))
            });
        }
    }

    /// Starts what is due that no writer will. Returns whether any work is due or under way.
    ///
    /// What falls due after the `last_call` is left for the next run.
    pub(super) fn attend(self: &Arc<Self>, last_call: Option<SystemTime>) -> bool {
        let mut state = self.state.lock();
        let Some(lease) = state.lease.clone().filter(|_| !state.rests() && !self.stop.is_requested()) else {
            return !state.running.is_empty();
        };
        let is_over = |time: SystemTime| {
            last_call
                .unwrap_or_else(SystemTime::now)
                .duration_since(time)
                .is_ok_and(|since| since >= self.address.format.policy().reader_grace)
        };
        let wants_sweep = state.swept_at.is_some_and(is_over) && !state.running.contains(&Task::Sweep);
        if let Some(slot) = wants_sweep.then(|| SWEEPS.enter()).flatten() {
            // This is also when a table that is only ever run for moments gets its heavy work.
            (state.wants_visit, state.heavy_from) = (true, Some(Instant::now()));
            let lease = lease.clone();
            self.start(&mut state, Task::Sweep, slot, move |ward| {
                let swept = sweep(&ward.address, &lease, &ward.stop, || ward.state.lock().trials > 0);
                ward.state.lock().swept_at = Some(SystemTime::now());
                swept
            });
        }
        let is_free = state.writers == 0 && state.running.iter().all(|task| *task == Task::Sweep);
        let is_quiet = last_call.is_some() || state.left_at.is_none_or(|time| time.elapsed() > QUIET);
        let wants_visit =
            is_free && is_quiet && (state.wants_visit || state.compacted.is_some() || state.may_do_heavy());
        let can_act = state.wants_visit || state.compacted.is_some() || HEAVY.has_room();
        if let Some(slot) = (wants_visit && can_act).then(|| VISITS.enter()).flatten() {
            self.start(&mut state, Task::Visit, slot, move |ward| ward.visit(lease));
        }
        wants_sweep || wants_visit || !state.running.is_empty()
    }

    fn visit(self: &Arc<Self>, lease: Lease) -> Result<()> {
        let _door = self.door.lock();
        let mut state = self.state.lock();
        if state.writers > 0 || self.stop.is_requested() {
            return Ok(());
        }
        state.wants_visit = false;
        drop(state);
        let presence = Presence { ward: self.clone(), stay: Stay::Visit };
        if !Writer::open(self.address.clone(), lease, presence)?.keep_up(false)? {
            self.state.lock().heavy_from = None;
        }
        Ok(())
    }

    fn start(
        self: &Arc<Self>,
        state: &mut State,
        task: Task,
        slot: Slot,
        work: impl FnOnce(&Arc<Self>) -> Result<()> + Send + 'static,
    ) {
        state.running.push(task);
        let (ward, span) = (self.clone(), tracing::Span::current());
        std::thread::spawn(move || {
            let _span = span.enter();
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&ward)))
                .unwrap_or_else(|_| Err(Error::internal("upkeep panicked")));
            drop(slot);
            let mut state = ward.state.lock();
            state.running.retain(|other| *other != task);
            match outcome {
                Err(error) if error.kind == ErrorKind::Fenced => state.lease = None,
                Err(error) if error.kind != ErrorKind::Stopped => {
                    tracing::warn!("{}: its upkeep is put off: {error}", ward.address.source);
                    state.failed_at = Some(Instant::now());
                }
                _ => {}
            }
        });
    }
}
