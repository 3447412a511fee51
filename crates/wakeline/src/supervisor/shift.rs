//! One pipeline's thread: starts it, and decides what follows each time that it ends.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wakeline_console::Phase;
use wakeline_core::{Error, ErrorKind, Result, Stop};
use wakeline_engine::{Mode, Order, Pipeline, PipelineStatus, Plan, Threads, Verification, Vigil};

use super::worker::Worker;
use super::{Crew, Event};
use crate::settings::Settings;
use crate::terminal::printable;
use crate::wiring;

/// It doubles up to 32 times this.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_LOOK_AWAY: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

pub struct Shift {
    worker: Arc<Worker>,
    crew: Arc<Crew>,
    has_started: bool,
    /// What keeps it from running, and how many attempts in a row have failed.
    trouble: Option<(Error, u32)>,
}

impl Shift {
    pub fn new(worker: Arc<Worker>, crew: Arc<Crew>) -> Self {
        Self { worker, crew, has_started: false, trouble: None }
    }

    /// Returns an error if the pipeline was down in the end.
    pub fn work(mut self) -> Result<()> {
        while let Some((settings, stop)) = self.next_attempt() {
            let _span =
                self.crew.has_several().then(|| tracing::info_span!("run", pipeline = self.worker.name).entered());
            let outcome = guarded(|| self.attempt(&settings, &stop));
            match outcome.err().filter(|error| error.kind != ErrorKind::Stopped || !stop.is_requested()) {
                None => {}
                Some(error) if !self.gives_way(&error) && self.falls_back(&error, &stop) => {}
                Some(error) => self.endure(error, &settings, &stop),
            }
            if self.crew.mode == Mode::Once {
                self.worker.close();
            }
        }
        self.worker.board.take_orders().into_iter().for_each(|order| refuse(&self.worker.name, order, &closed()));
        self.go_down_unless(&Stop::default());
        self.trouble.take().filter(|(error, _)| !self.gives_way(error)).map_or(Ok(()), |(error, _)| Err(error))
    }

    /// Whether the error only says that it is another process's turn.
    fn gives_way(&self, error: &Error) -> bool {
        error.kind == ErrorKind::Fenced && self.crew.take_over_after.is_some()
    }

    fn next_attempt(&self) -> Option<(Arc<Settings>, Stop)> {
        let mut duty = self.worker.duty.lock();
        (duty.stop, duty.phase) = (Stop::default(), Phase::Starting);
        (!duty.is_closing).then(|| (duty.version.settings.clone(), duty.stop.clone()))
    }

    fn plan(&self, settings: &Settings, stop: &Stop) -> Result<Plan> {
        wiring::plan(settings, &self.worker.name, stop)
    }

    fn attempt(&mut self, settings: &Settings, stop: &Stop) -> Result<()> {
        let plan = self.plan(settings, stop)?;
        if let Some(lateness) = self.crew.take_over_after {
            self.await_turn(Vigil::new(&plan, lateness), stop)?;
        }
        let pipeline = Pipeline::start(plan.clone(), self.crew.budget.clone(), Box::new(Threads), self.crew.mode)?;
        self.has_started = true;
        match self.trouble.take() {
            Some((error, _)) if self.gives_way(&error) => tracing::info!("has taken the pipeline over"),
            Some(_) => tracing::info!("running again"),
            None => {}
        }
        let mut duty = self.worker.duty.lock();
        // Otherwise the fallback and the receipt belong to a later reload.
        if !stop.is_requested() {
            duty.phase = Phase::Running;
            if duty.fallback.take().is_some_and(|earlier| !earlier.lock.covers(&plan)) {
                tracing::warn!(
                    "its destination changed: the earlier slot keeps the source's log until `wakeline teardown` is run \
                     with the earlier settings"
                );
            }
            let _ = duty.receipt.take().map(|receipt| receipt.send(Ok(())));
        }
        drop(duty);
        pipeline.run(stop, &self.worker.board)
    }

    fn await_turn(&mut self, mut vigil: Vigil, stop: &Stop) -> Result<()> {
        if vigil.is_over()? {
            return Ok(());
        }
        let notice = Error::new(ErrorKind::Fenced, "another process runs this pipeline, so this one waits")
            .with_remedy("Use that process. This one takes over when that stops or falls silent.");
        tracing::info!("{}", notice.cause);
        let (pipeline, error, remedy) = (self.worker.name.clone(), Some(notice.cause.clone()), notice.remedy.clone());
        self.worker.board.post(PipelineStatus { pipeline, error, remedy, ..PipelineStatus::default() });
        self.trouble = Some((notice.clone(), 0));
        // A reload has nothing more to wait for.
        let _ = self.worker.duty.lock().receipt.take_if(|_| !stop.is_requested()).map(|receipt| receipt.send(Ok(())));

        let (start, mut looked) = (Instant::now(), Instant::now());
        loop {
            stop.sleep(POLL)?;
            // Carrying one out would shut out the process that runs.
            self.worker.board.take_orders().into_iter().for_each(|order| refuse(&self.worker.name, order, &notice));
            if looked.elapsed() >= (start.elapsed() / 8).clamp(FIRST_WAIT, LONGEST_LOOK_AWAY) {
                if vigil.is_over()? {
                    return Ok(());
                }
                looked = Instant::now();
            }
        }
    }

    /// Goes back to the settings that ran before a reload, if it is the new ones that could not start.
    fn falls_back(&self, error: &Error, stop: &Stop) -> bool {
        let mut duty = self.worker.duty.lock();
        let Some(earlier) = duty.fallback.take_if(|_| !stop.is_requested()) else { return false };
        duty.version = earlier;
        let error = error.clone().context("the new settings cannot start, so it goes back to the old ones");
        tracing::error!("{}", printable(&error.to_string()));
        let _ = duty.receipt.take().map(|receipt| receipt.send(Err(error)));
        true
    }

    /// Shows the error, and waits for a reason to start again.
    fn endure(&mut self, error: Error, settings: &Settings, stop: &Stop) {
        let earlier = self.trouble.take();
        let failures = earlier.as_ref().map_or(1, |(_, failures)| failures.saturating_add(1));
        self.trouble = Some((error.clone(), failures));
        let (follows, has_company) =
            (self.crew.mode == Mode::Follow, self.crew.has_several() || self.crew.is_attended());
        // A lone pipeline's first error ends the process, so that a wrong setting shows at once.
        let is_patient = has_company || self.has_started || self.crew.take_over_after.is_some();
        let retries = follows && is_patient && (error.kind == ErrorKind::Passing || self.gives_way(&error));
        let is_news = earlier.is_none_or(|(earlier, _)| earlier != error);
        let is_replaced = stop.is_requested() && !self.worker.duty.lock().is_closing;
        let text = printable(&error.to_string());
        if self.gives_way(&error) {
            is_news.then(|| tracing::warn!("gives way: {}", printable(&error.cause)));
        } else if is_news && retries && !stop.is_requested() {
            tracing::warn!("will start again: {text}");
        } else if is_news && (has_company || is_replaced) {
            tracing::error!("stopped: {text}");
        }

        let mut status = Arc::unwrap_or_clone(self.worker.board.read());
        (status.error, status.remedy) = (Some(error.cause.clone()), error.remedy.clone());
        (status.log_held_bytes, status.gap_in_seconds, status.retention_left_seconds) = (None, None, None);
        status.tables.iter_mut().for_each(|table| table.lag_seconds = None);
        self.worker.board.post(status);
        let mut duty = self.worker.duty.lock();
        duty.phase = Phase::Starting;
        let _ = duty.receipt.take_if(|_| !stop.is_requested()).map(|receipt| receipt.send(Err(error.clone())));
        drop(duty);
        if follows {
            let retry_at = retries.then(|| Instant::now() + FIRST_WAIT * (1 << (failures - 1).min(5)));
            self.rest(&error, retry_at, settings, stop);
        }
    }

    /// Until `retry_at`, an order or `stop`.
    fn rest(&self, error: &Error, retry_at: Option<Instant>, settings: &Settings, stop: &Stop) {
        // A comparison that waited for this attempt must not bring about another, and so on without end.
        if stop.is_requested() || self.obey(self.worker.board.take_orders(), Some(error), settings, stop) {
            return;
        }
        if retry_at.is_none() {
            self.go_down_unless(stop);
        }
        while stop.sleep(POLL).is_ok() && retry_at.is_none_or(|time| Instant::now() < time) {
            let orders = self.worker.board.take_orders();
            if !orders.is_empty() {
                self.worker.duty.lock().phase = Phase::Starting;
                self.obey(orders, None, settings, stop);
                return;
            }
        }
    }

    /// Carries out what needs no running pipeline, and returns whether there was any. The rest is refused if
    /// there is a `refusal`, and otherwise left for the next start.
    fn obey(&self, orders: Vec<Order>, refusal: Option<&Error>, settings: &Settings, stop: &Stop) -> bool {
        let mut has_steered = false;
        for order in orders {
            match (order, refusal) {
                (Order::Steer { action, tables, reply }, _) => {
                    let steer = || wakeline_engine::steer(&self.plan(settings, stop)?, action, tables.as_ref());
                    let _ = reply.send(guarded(steer));
                    has_steered = true;
                }
                (order, Some(error)) => refuse(&self.worker.name, order, error),
                (order, None) => self.worker.board.order(order),
            }
        }
        has_steered
    }

    /// `stop` means that new settings have come meanwhile.
    fn go_down_unless(&self, stop: &Stop) {
        let mut duty = self.worker.duty.lock();
        if !stop.is_requested() {
            duty.phase = Phase::Down;
            let _ = self.crew.events.send(Event::Ended);
        }
    }
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(panicked()))
}

pub fn panicked() -> Error {
    Error::internal("its thread panicked")
}

pub fn closed() -> Error {
    Error::passing("the pipeline stopped before it took the order").with_remedy("Try again.")
}

pub fn refuse(pipeline: &str, order: Order, error: &Error) {
    match order {
        Order::Steer { reply, .. } => drop(reply.send(Err(error.clone()))),
        Order::Sync { reply } => drop(reply.send(Err(error.clone()))),
        Order::Verify { reply, .. } => drop(reply.send(unverified(pipeline, error))),
    }
}

/// Stands for all the tables of a pipeline that could not be compared.
pub fn unverified(pipeline: &str, error: &Error) -> Verification {
    Verification {
        pipeline: pipeline.to_owned(),
        table: "*".into(),
        error: Some(error.cause.clone()),
        remedy: error.remedy.clone(),
        ..Verification::default()
    }
}
