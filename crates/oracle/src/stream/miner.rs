//! Reads redo, one window of SCNs after another.
//!
//! The stream moves on only at the end of a window, once its logs are known to have been whole. After any error
//! it is started anew from where the tables stand, so no window is ever half repeated.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use wakeline_core::{Error, Position, Result, SourceTable, Stop};

use super::delivery::Delivery;
use super::logminer::{Joiner, LogMiner, Refusal};
use super::logs::{self, Logs};
use super::transactions::{Entry, Transactions, code};
use crate::Shared;
use crate::clock::{self, Mark, Rank};
use crate::facts::Facts;
use crate::session::Session;
use crate::values::Moment;

/// A window takes more logs while it lasts less than this, and fewer when it lasts much longer.
const WINDOW_TIME: Duration = Duration::from_secs(5);
const MOST_LOGS: usize = 64;
/// A change in several records is shown only once its last is written, perhaps under the SCN of its first. So for an
/// open transaction the last window is read again, and at least this many SCNs.
const LEAST_OVERLAP_SCNS: u64 = 1000;
/// LogMiner's memory in the server grows until its session ends.
const SESSION_LIFE: Duration = Duration::from_secs(600);

pub(super) struct Miner {
    shared: Arc<Shared>,
    facts: Facts,
    tables: Vec<Arc<SourceTable>>,
    closed: Stop,
    /// In the tables' container. It is never replaced, so a restore of that container ends the stream.
    session: Session,
    transactions: Transactions,
    delivery: Delivery,
    reached: Position,
    /// Where mining began, and the first SCN that is not yet read.
    began: u64,
    next: u64,
    /// Where the last window's new redo began, or else its last log.
    horizon: u64,
    /// A moment by which every transaction that began before its restart had ended.
    census: Option<Mark>,
    most_logs: usize,
}

enum Window {
    Read {
        is_last: bool,
    },
    /// Redo is whole only from this SCN on.
    Missing(u64),
}

impl Miner {
    pub fn new(
        shared: Arc<Shared>,
        facts: Facts,
        tables: Vec<Arc<SourceTable>>,
        from: Position,
        delivery: Delivery,
        closed: Stop,
    ) -> Result<Self> {
        let (session, began) = (shared.pool.open()?, Mark::of(from).restart);
        if Facts::read(&session)?.origin != facts.origin {
            return Err(Error::passing("the database has changed since it was identified"));
        }
        let transactions = Transactions::new(&tables, shared.scratch.clone());
        Ok(Self {
            shared,
            facts,
            tables,
            closed,
            session,
            transactions,
            delivery,
            reached: from,
            began,
            next: began,
            horizon: began,
            census: None,
            most_logs: 1,
        })
    }

    /// Ends only with an error.
    pub fn run(&mut self) -> Result<()> {
        loop {
            let (mut logminer, opened) =
                (LogMiner::open(&self.shared.pool, &self.facts, &self.tables)?, Instant::now());
            self.census = self.census.or(Some(clock::now(&self.session)?));
            while opened.elapsed() < SESSION_LIFE {
                let started = Instant::now();
                match self.read_window(&mut logminer)? {
                    Window::Missing(scn) => self.pass_gap(scn)?,
                    Window::Read { is_last: true } => self.rest(started.elapsed())?,
                    Window::Read { is_last: false } => {
                        self.most_logs = match started.elapsed() {
                            took if took < WINDOW_TIME => MOST_LOGS.min(self.most_logs * 2),
                            took if took > WINDOW_TIME * 4 => self.most_logs.div_ceil(2),
                            _ => self.most_logs,
                        }
                    }
                }
            }
        }
    }

    /// Each window has the server read the current log from its start, so a slow one earns it a longer rest.
    fn rest(&self, took: Duration) -> Result<()> {
        let (started, rest) = (Instant::now(), self.shared.pace.max(took.min(WINDOW_TIME)));
        while started.elapsed() < rest && self.shared.awaited.load(Ordering::Relaxed) <= self.next {
            self.shared.stop.check()?;
            self.closed.sleep(Duration::from_millis(10))?;
        }
        self.closed.check()
    }

    /// Starts LogMiner on the next window's logs. Returns them and its end, or else where redo is whole from.
    fn open_window(&self, logminer: &mut LogMiner, start: u64, flushed: u64) -> Result<Result<(Logs, u64), u64>> {
        let (mut unreadable, mut doubts) = (BTreeSet::new(), 0);
        loop {
            let mut logs = logs::list(&logminer.session, self.facts.incarnation, start, &unreadable)?;
            let whole_since = logs::whole_since(&logs);
            if whole_since > self.next {
                // The views are not read at one moment, and a file may be away for one.
                if doubts == 2 {
                    return Ok(Err(whole_since));
                }
                (unreadable, doubts) = (BTreeSet::new(), doubts + 1);
                self.closed.sleep(Duration::from_millis(200))?;
                continue;
            }
            logs.retain(|_, log| log.first >= whole_since);
            let end = logs::narrow(&mut logs, self.next, flushed, self.most_logs);
            match logminer.start(&logs) {
                Ok(()) => return Ok(Ok((logs, end))),
                Err(Refusal::Unreadable(path)) => {
                    tracing::warn!("the server cannot open the archived log {path}");
                    unreadable.insert(path);
                }
                Err(Refusal::Other(error)) => return Err(error),
            }
        }
    }

    fn read_window(&mut self, logminer: &mut LogMiner) -> Result<Window> {
        let flushed = clock::flushed_scn(&self.session)?;
        if flushed <= self.next {
            self.closed.sleep(Duration::from_millis(100))?;
            return Ok(Window::Read { is_last: true });
        }
        let horizon = self.horizon.min(self.next.saturating_sub(LEAST_OVERLAP_SCNS)).max(self.began);
        let start = self.transactions.longest_silent_since().map_or(self.next, |scn| scn.max(horizon).min(self.next));
        let (logs, end) = match self.open_window(logminer, start, flushed)? {
            Ok(opened) => opened,
            Err(whole_since) => return Ok(Window::Missing(whole_since)),
        };
        let (offset, mut joiner) = (logminer.clock_offset()?, Joiner::default());
        for row in logminer.rows(start, end)? {
            self.closed.check()?;
            if let Some(Some(scn)) = joiner.add(row?, |entry| self.take(entry, offset))? {
                logs::require_not_overwritten(&logminer.session, &logs)?;
                return Ok(Window::Missing(scn + 1));
            }
        }
        joiner.finish()?;
        logs::require_not_overwritten(&logminer.session, &logs)?;
        self.delivery.flush()?;
        self.horizon = logs.values().map(|log| log.first).fold(self.next, u64::max);
        self.next = end;
        if let Some(census) = self.census.take_if(|census| census.scn <= end) {
            self.transactions.forget_empty_before(census.restart);
        }
        self.reached = self.reached.max(self.transactions.mark(end).position(Rank::Reached));
        self.delivery.announce(self.reached)?;
        Ok(Window::Read { is_last: end == flushed })
    }

    /// Returns the entry's SCN if it says that redo is missing there.
    fn take(&mut self, entry: &Entry, clock_offset: i64) -> Result<Option<u64>> {
        if entry.scn < self.next && !self.transactions.is_late(entry) {
            return Ok(None);
        }
        if entry.code == code::MISSING_SCN {
            return Ok(Some(entry.scn));
        }
        if let Some(committed) = self.transactions.add(entry)? {
            let time = Moment::parse(entry.time).and_then(|time| time.micros()).map_or(0, |time| time - clock_offset);
            self.delivery.deliver(committed, time, &self.session, |error| self.transactions.trouble(error))?;
        }
        Ok(None)
    }

    fn pass_gap(&mut self, whole_since: u64) -> Result<()> {
        let now = clock::now(&self.session)?;
        if now.restart < whole_since {
            let remedy = "End that transaction, which V$TRANSACTION shows, and keep archived logs for longer.";
            return Err(Error::passing("an open transaction began in redo that is gone").with_remedy(remedy));
        }
        tracing::warn!("redo before SCN {whole_since} is missing");
        self.reached = self.delivery.lose_before(whole_since, self.reached)?.unwrap_or(now.position(Rank::Clock));
        self.transactions = Transactions::new(&self.tables, self.shared.scratch.clone());
        self.began = Mark::of(self.reached).restart;
        self.next = self.began;
        Ok(())
    }
}
