//! Runs the pipelines of one process, each on a thread of its own, and changes them when the settings do.

mod control;
mod reload;
mod shift;
mod worker;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_console::{Alerter, Endpoint, Exposure, Listener, Reloaded};
use wakeline_core::{Result, Stop};
use wakeline_engine::{Budget, Mode, PipelineStatus};
use wakeline_meter::Rates;

pub use self::shift::unverified;
use self::worker::{Receipt, Version, Worker};
use crate::lock::Lock;
use crate::progress::Progress;
use crate::settings::{Runtime, Settings};
use crate::wiring;
use crate::wizard::SettingsFile;

const TICK: Duration = Duration::from_millis(50);
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

pub enum Run<'a> {
    Once,
    Follow(Service<'a>),
}

/// What a process needs to serve its console.
#[derive(Clone, Copy)]
pub struct Service<'a> {
    /// Reads the settings again, on request or when `hangup` is set.
    pub load: &'a dyn Fn() -> Result<Settings>,
    pub hangup: &'a AtomicBool,
    /// The settings file, if the console may add to it.
    pub file: Option<&'a Path>,
    /// In place of the settings' own.
    pub listen: Option<SocketAddr>,
    /// With this, a pipeline that another process runs is waited for, until that is this late with a sign of life.
    pub take_over_after: Option<Duration>,
    /// Is told the console's address.
    pub greet: &'a dyn Fn(&str),
}

enum Event {
    /// A pipeline has ended, which may end the process.
    Ended,
    Reload(Sender<Result<Reloaded>>),
}

/// What the pipelines' threads have in common.
struct Crew {
    mode: Mode,
    take_over_after: Option<Duration>,
    budget: Budget,
    size: AtomicUsize,
    /// The console is being used to set pipelines up, so the process outlives their failures.
    attended: AtomicBool,
    events: Sender<Event>,
}

impl Crew {
    fn resize(&self, pipelines: usize) {
        self.size.store(pipelines, Ordering::Relaxed);
        self.budget.share_among(pipelines);
    }

    fn is_attended(&self) -> bool {
        self.attended.load(Ordering::Relaxed)
    }

    fn has_several(&self) -> bool {
        self.size.load(Ordering::Relaxed) > 1
    }
}

/// The pipelines that the settings name, which the API sees too.
struct Fleet {
    crew: Arc<Crew>,
    workers: Mutex<BTreeMap<String, Arc<Worker>>>,
    /// As last loaded.
    settings: Mutex<Arc<Settings>>,
    /// The console changes these without a reload.
    rates: Mutex<Rates>,
    file: Option<SettingsFile>,
}

impl Fleet {
    fn statuses(&self) -> Vec<PipelineStatus> {
        self.workers.lock().values().map(|worker| Arc::unwrap_or_clone(worker.board.read())).collect()
    }

    fn has_ended(&self) -> bool {
        !self.crew.is_attended() && self.workers.lock().values().all(|worker| worker.has_ended())
    }
}

struct Supervisor {
    fleet: Arc<Fleet>,
    /// As at the start.
    runtime: Runtime,
    endpoint: Option<Endpoint>,
    /// Pipelines that a reload has removed, until they have made their last commit.
    leaving: Vec<(Arc<Worker>, Receipt)>,
}

/// Runs until `stop`, or until no pipeline can go on, calling `watch` a few times a second. Returns how each
/// pipeline ended.
pub fn supervise(
    settings: Settings,
    run: Run,
    stop: &Stop,
    mut watch: impl FnMut(&[PipelineStatus]),
) -> Result<Vec<PipelineStatus>> {
    let settings = Arc::new(settings);
    let service = if let Run::Follow(service) = run { Some(service) } else { None };
    let file = service.and_then(|service| service.file).map(SettingsFile::new);
    let awaits_setup = settings.pipelines.is_empty() && file.is_some();
    let mut versions = Vec::new();
    for plan in if awaits_setup { Vec::new() } else { wiring::plans(&settings, &Stop::default())? } {
        let (fingerprint, lock) = (wiring::fingerprint(&settings, &plan.name)?, Arc::new(Lock::take(&plan)?));
        versions.push((plan.name.clone(), Version::new(&settings, &plan, fingerprint, lock)?));
    }
    let bind = |service: Service| {
        let exposure = settings.exposure()?;
        Listener::bind(&Exposure { listen: service.listen.or(exposure.listen), ..exposure })
    };
    let listener = service.map(bind).transpose()?;

    let (events, inbox) = mpsc::channel();
    let mode = if service.is_some() { Mode::Follow } else { Mode::Once };
    let budget = Budget::new(settings.runtime.memory as usize, versions.len().max(1));
    let take_over_after = service.and_then(|service| service.take_over_after);
    let (size, attended) = (versions.len().into(), awaits_setup.into());
    let crew = Arc::new(Crew { mode, take_over_after, budget, size, attended, events });
    let (runtime, rates) = (settings.runtime.clone(), settings.rates.clone().into());
    let fleet = Arc::new(Fleet { crew, workers: Mutex::default(), settings: settings.into(), rates, file });
    let endpoint = listener.as_ref().map(Listener::endpoint);
    let serve = |(listener, service): (Listener, Service)| {
        let url = listener.url().to_owned();
        listener.serve(fleet.clone()).inspect(|_| (service.greet)(&url))
    };
    let _server = listener.zip(service).map(serve).transpose()?;
    let _alerter = Alerter::start(fleet.clone(), mode == Mode::Follow)?;
    let mut supervisor = Supervisor { fleet: fleet.clone(), runtime, endpoint, leaving: Vec::new() };
    for (name, version) in versions {
        let lock = version.lock.clone();
        supervisor.hire(&name, version, None)?;
        supervisor.announce(&lock);
    }

    let (mut progress, mut watched) = (Progress::new(), Instant::now());
    // Requests wait for removed pipelines to leave, since the settings may bring them back.
    let mut reloads = Vec::new();
    while !stop.is_requested() && !fleet.has_ended() {
        if let Ok(Event::Reload(reply)) = inbox.recv_timeout(TICK) {
            reloads.push(reply);
        }
        supervisor.see_off();
        if let Some(Service { load, hangup, .. }) = service
            && supervisor.leaving.is_empty()
            && (!reloads.is_empty() || hangup.swap(false, Ordering::SeqCst))
        {
            supervisor.reload(load(), reloads.pop());
        }
        if watched.elapsed() >= WATCH_INTERVAL {
            let statuses = fleet.statuses();
            progress.update(&statuses);
            watch(&statuses);
            watched = Instant::now();
        }
    }
    drop((inbox, reloads));
    supervisor.dismiss_all().map(|()| fleet.statuses())
}

impl Supervisor {
    fn hire(&self, name: &str, version: Version, receipt: Option<Receipt>) -> Result<()> {
        let worker = Worker::spawn(name, version, receipt, self.fleet.crew.clone())?;
        self.fleet.workers.lock().insert(name.to_owned(), worker);
        Ok(())
    }

    fn announce(&self, lock: &Lock) {
        self.endpoint.iter().for_each(|endpoint| lock.announce(endpoint));
    }

    /// Lets every pipeline commit. Returns the error of one that was not running, if any.
    fn dismiss_all(&mut self) -> Result<()> {
        let mut workers: Vec<Arc<Worker>> = self.leaving.drain(..).map(|(worker, _)| worker).collect();
        workers.extend(self.fleet.workers.lock().values().cloned());
        workers.iter().for_each(|worker| worker.close());
        let mut outcome = Ok(());
        for worker in workers {
            outcome = outcome.and(worker.join());
        }
        outcome
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.dismiss_all();
    }
}
