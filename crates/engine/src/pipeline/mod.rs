//! One pipeline's decisions, made on one thread, a step at a time.
//!
//! A version that readers see is a state that the source table had, because a table commits only at a
//! position between transactions, with all of its changes before that position, and only after the
//! catalog has been found unchanged since the stream got there.

pub(crate) mod backlog;
mod cuts;
mod dispatch;
mod ending;
mod exposure;
mod fence;
mod judge;
mod log;
mod outcomes;
mod renames;
mod report;
mod steer;
mod survey;
mod sync;
mod table;
mod trouble;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use wakeline_core::{
    ChangeStream, Error, Keeping, Lease, PipelineRecord, Position, Result, Standing, Stop, TableName, TableRecord,
};

use self::dispatch::Dispatcher;
use self::steer::Promise;
use self::sync::SyncOrder;
use self::table::Table;
use self::trouble::Trouble;
use crate::jobs::Context;
use crate::spill::Spill;
use crate::stored::{record_or_new, require_same_database};
use crate::{Board, Budget, Plan, Scheduler, ownership};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Follow,
    /// Ends when every table has all that was committed before the start.
    Once,
    /// Writes nothing anywhere, and ends when every order to verify has been answered.
    Inspect,
}

pub struct Pipeline {
    context: Arc<Context>,
    mode: Mode,
    /// As last saved, but for what the next save will set.
    record: PipelineRecord,
    tables: BTreeMap<TableName, Table>,
    /// The record's tables as they were found, until the first survey has taken those that it needs.
    stored_tables: Vec<TableRecord>,
    /// The record must tell of it before readers see it.
    has_unrecorded_copy: bool,
    promises: Vec<Promise>,
    syncs: Vec<SyncOrder>,
    /// By what each is about.
    warnings: BTreeMap<String, String>,
    keeping: Keeping,
    /// How much more log the source can write before some that is needed goes.
    log_room: Option<u64>,
    jobs: Dispatcher,
    spill: Spill,
    stream: Option<Box<dyn ChangeStream>>,
    /// As of the last connection.
    log_start: Option<Position>,
    /// Where the log ended at various times, for telling lag.
    log_ends: VecDeque<(Position, DateTime<Utc>)>,
    /// With `--once`, the position that every table must reach.
    target: Option<Position>,
    timers: Timers,
    trouble: Option<Trouble>,
}

/// When each thing last happened.
#[derive(Default)]
struct Timers {
    survey: Option<Instant>,
    commit: Option<Instant>,
    /// The commits between a schedule's times.
    early: Option<Instant>,
    batch: Option<Instant>,
    release: Option<Instant>,
    /// The record was saved or read, which would have shown another owner.
    ownership: Option<Instant>,
    sweep: Option<Instant>,
    survey_took: Duration,
    /// When the schedule next fires.
    scheduled: Option<DateTime<Utc>>,
}

fn is_due(last: Option<Instant>, interval: Duration) -> bool {
    last.is_none_or(|last| last.elapsed() >= interval)
}

impl Pipeline {
    /// Takes the pipeline over. Errors here are not retried, so that a wrong setting shows at once.
    pub fn start(plan: Plan, budget: Budget, scheduler: Box<dyn Scheduler>, mode: Mode) -> Result<Self> {
        let origin = plan.source.origin()?;
        let load = || {
            let record = record_or_new(&plan, &origin)?;
            require_same_database(&record, &origin).map(|()| record)
        };
        load()?;
        // Before the claim, so that a second process is refused rather than fencing a live one.
        plan.source.log_start()?;
        // That waits for a process that is ending. Its last record accounts for the log that it released.
        let mut record = load()?;
        let claimed = Some(Instant::now());
        let (epoch, hides_current) = match mode {
            Mode::Inspect => (0, record.hides_current),
            _ => (ownership::claim(&plan, &mut record, Some(ownership::this_process()))?, !plan.outputs.current),
        };

        let scheduled = plan.schedule.as_ref().and_then(|schedule| schedule.next_after(Utc::now()));
        let context = Arc::new(Context {
            lease: Lease { pipeline: plan.name.clone(), epoch, memory: budget.per_job() },
            capabilities: plan.destination.capabilities(),
            plan,
            budget,
            database: origin.database,
            hides_current,
            allows_threads: scheduler.allows_threads(),
            closing: Stop::default(),
        });
        let mut pipeline = Self {
            jobs: Dispatcher::new(context.clone(), scheduler),
            spill: Spill::new(context.plan.scratch.clone()),
            target: (mode != Mode::Follow).then(|| context.plan.source.current_position()).transpose()?,
            context,
            mode,
            stored_tables: record.tables.clone(),
            record,
            tables: BTreeMap::new(),
            has_unrecorded_copy: false,
            promises: Vec::new(),
            syncs: Vec::new(),
            warnings: BTreeMap::new(),
            keeping: Keeping::default(),
            log_room: None,
            stream: None,
            log_start: None,
            log_ends: VecDeque::new(),
            timers: Timers { commit: Some(Instant::now()), ownership: claimed, scheduled, ..Timers::default() },
            trouble: None,
        };
        pipeline.finish_moves()?;
        pipeline.hide_or_show_current()?;
        for stored in pipeline.stored_tables.clone() {
            let is_draining = stored.dropped && matches!(stored.standing, Standing::Covered { .. });
            if is_draining || pipeline.context.plan.selection.matches(&stored.name) {
                pipeline.load_table(&stored.name)?;
            }
        }
        let recorded: Vec<TableName> = pipeline.stored_tables.iter().map(|stored| stored.name.clone()).collect();
        pipeline.connect()?;
        pipeline.show_abandoned(&recorded);
        pipeline.tidy();
        pipeline.report_unmatched();
        Ok(pipeline)
    }

    /// Runs until `stop` or, with `--once`, until done; then commits what it has.
    pub fn run(mut self, stop: &Stop, board: &Board) -> Result<()> {
        let mut posted = None;
        self.post(board);
        let mut outcome = Ok(());
        while outcome.is_ok() && !stop.is_requested() {
            for order in board.take_orders() {
                self.obey(order);
                // Before the answer, so that whoever gets that sees the order in the status.
                self.post(board);
            }
            if self.is_done() {
                break;
            }
            outcome = self.step();
            self.answer_syncs(board);
            if is_due(posted, Duration::from_millis(100)) {
                self.note_lag();
                self.post(board);
                posted = Some(Instant::now());
            }
        }
        let outcome = outcome.and_then(|()| self.finish());
        self.answer_syncs(board);
        // Jobs remove their uncommitted files as they end.
        self.context.closing.request();
        self.tables.values().for_each(|table| table.cancel.request());
        while !self.jobs.is_idle() {
            let _ = self.collect_outcomes();
            std::thread::sleep(self.context.plan.timing.poll);
        }
        self.post(board);
        if outcome.is_ok() && self.target.is_some() && self.mode != Mode::Inspect {
            self.tables.values().for_each(|table| table.writers.lock().clear());
            self.context.plan.destination.finish_upkeep(stop);
        }
        outcome
    }

    /// Does what can be done now. An error means that the pipeline cannot go on.
    pub fn step(&mut self) -> Result<()> {
        self.collect_outcomes()?;
        self.keep_promises();
        if self.context.capabilities.defers {
            let patience = self.context.plan.timing.upkeep * 2;
            self.show_backlogs(self.trouble.as_ref().is_some_and(|trouble| trouble.since.elapsed() > patience));
        }
        if self.trouble.as_ref().is_some_and(|trouble| Instant::now() < trouble.retry_at) {
            std::thread::sleep(self.context.plan.timing.poll);
            return Ok(());
        }
        if let Err(error) = self.advance() {
            self.close_stream();
            return self.endure(error);
        }
        if self.trouble.is_some() || is_due(self.timers.release, self.context.plan.release_interval()) {
            if let Err(error) = self.release() {
                return self.endure(error);
            }
            if self.trouble.take().is_some() {
                tracing::info!("running again");
            }
        }
        Ok(())
    }

    /// The source knows no epoch. So a process that has been away looks for a new owner before it changes what the
    /// source captures, which it would do by settings that may be out of date.
    fn require_ownership(&mut self) -> Result<()> {
        let plan = &self.context.plan;
        if self.mode == Mode::Inspect || !is_due(self.timers.ownership, plan.release_interval() * 21 / 20) {
            return Ok(());
        }
        self.timers.ownership = Some(Instant::now());
        // While the destination is down, a table that has become unsafe must still leave the capture.
        match plan.destination.load_record(&plan.name) {
            Ok(Some(stored)) if stored.epoch > self.record.epoch => Err(Error::taken_over(&plan.name)),
            _ => Ok(()),
        }
    }

    fn connect(&mut self) -> Result<()> {
        self.find_log()?;
        self.survey()?;
        self.open_stream()
    }

    fn advance(&mut self) -> Result<()> {
        let timing = self.context.plan.timing;
        if self.stream.is_none() && (self.log_start.is_some() || is_due(self.timers.survey, timing.upkeep)) {
            // Another process may have got at the log meanwhile.
            self.timers.ownership = None;
            self.connect()?;
        }
        self.read_log()?;
        self.cut_if_due()?;
        // Busy tables always have a commit due, and would never leave a turn to anything that came after them.
        self.start_comparisons();
        self.start_copies(1);
        if !self.start_applies() {
            self.start_copies(self.context.copy_workers());
        }
        Ok(())
    }
}
