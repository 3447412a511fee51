//! Sessions that are tied to one server.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wakeline_core::{Error, Lender, Loan, Position, Result, Stop};

use crate::copy::EarlyWriters;
use crate::session::{Instance, Session};
use crate::wire::Mode;
use crate::{Options, log};

pub(crate) type Pooled = Loan<Pool>;

/// What a server says of its log.
pub(crate) struct System {
    pub id: u64,
    pub timeline: u32,
    /// The log up to here is on that timeline, and can be streamed.
    pub end: Position,
}

/// Sessions with one run of one server, in one role and on one timeline. Once that server is found to
/// have changed, the pool gives only errors.
pub(crate) struct Pool {
    /// For that server's host alone.
    pub options: Options,
    pub stop: Stop,
    pub early_writers: Mutex<Option<EarlyWriters>>,
    instance: Instance,
    timeline: OnceLock<u32>,
    retired: AtomicBool,
    idle: Mutex<Vec<Session>>,
    lent: AtomicUsize,
    /// Only a replication session can ask a standby for its timeline, and that is asked often.
    witness: Mutex<Option<Session>>,
}

impl Pool {
    pub fn new(options: Options, first: Session, stop: &Stop) -> Self {
        Self {
            options,
            stop: stop.clone(),
            early_writers: Mutex::default(),
            instance: first.instance.clone(),
            timeline: OnceLock::new(),
            retired: AtomicBool::new(false),
            idle: Mutex::new(vec![first]),
            lent: AtomicUsize::new(0),
            witness: Mutex::default(),
        }
    }

    pub fn is_standby(&self) -> bool {
        self.instance.standby
    }

    pub fn serves(&self, session: &Session) -> bool {
        !self.is_retired() && session.instance == self.instance
    }

    pub fn get(self: &Arc<Self>) -> Result<Pooled> {
        loop {
            let Some(mut session) = self.idle.lock().pop() else { break };
            // Since this was last used the server may have restarted, or been promoted under it.
            let Ok(row) = session.query_row("SELECT pg_is_in_recovery()") else { continue };
            session.instance.standby = row.is_true(0);
            return Ok(self.lend(self.admit(session)?));
        }
        Ok(self.lend(self.open(Mode::Sql)?))
    }

    fn lend(self: &Arc<Self>, session: Session) -> Pooled {
        self.lent.fetch_add(1, Ordering::Relaxed);
        Loan::new(self, session)
    }

    pub fn open(&self, mode: Mode) -> Result<Session> {
        if self.is_retired() {
            return Err(self.changed());
        }
        self.admit(Session::open(&self.options, mode, &self.stop)?)
    }

    fn admit(&self, session: Session) -> Result<Session> {
        if self.serves(&session) { Ok(session) } else { Err(self.changed()) }
    }

    /// Fails if the timeline is not the one that the first call found.
    pub fn identify(&self) -> Result<System> {
        let mut witness = self.witness.lock();
        let mut session = witness.take().map_or_else(|| self.open(Mode::Replication), |kept| self.admit(kept))?;
        let end = log::end(&mut session)?;
        let row = session.query_row("IDENTIFY_SYSTEM")?;
        let system = System { id: row.get(0)?, timeline: row.get(1)?, end };
        if *self.timeline.get_or_init(|| system.timeline) != system.timeline {
            return Err(self.changed());
        }
        *witness = self.is_standby().then_some(session);
        Ok(system)
    }

    /// Retires the pool, and says why.
    pub fn changed(&self) -> Error {
        self.retire();
        Error::passing(format!("the server at {} was restarted, promoted or replaced", self.options.address()))
    }

    pub fn retire(&self) {
        self.retired.store(true, Ordering::SeqCst);
        self.idle.lock().clear();
    }

    fn is_retired(&self) -> bool {
        self.retired.load(Ordering::SeqCst)
    }
}

impl Lender for Pool {
    type Connection = Session;

    fn take_back(&self, session: Session) {
        // Copies of many tables borrow in bursts, and each new session costs the server a process.
        let most_idle = 4 + 2 * (self.lent.fetch_sub(1, Ordering::Relaxed) - 1);
        let mut idle = self.idle.lock();
        if !self.is_retired() && session.is_idle() {
            idle.push(session);
        }
        idle.truncate(most_idle);
    }
}
