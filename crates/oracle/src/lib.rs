//! Oracle as a source: flashback queries for the copy, and LogMiner for the changes.

mod catalog;
mod check;
mod clock;
mod copy;
mod describe;
mod errors;
mod facts;
#[cfg(test)]
mod fuzz;
mod options;
pub mod redo;
mod retention;
mod session;
mod setup;
mod sql;
mod stream;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow_array::ArrayRef;
pub use options::Options;
use parking_lot::Mutex;
pub use setup::SetupScript;
use wakeline_core::{
    ChangeStream, Column, Error, ErrorKind, Fault, Finding, Keeping, Origin, Position, Result, RowSink, Selection,
    Source, SourceTable, Stop, TableCopy,
};

use crate::clock::{Mark, Rank};
use crate::facts::Facts;
use crate::retention::Retention;
use crate::session::Pool;

pub struct Settings {
    pub options: Options,
    pub selection: Selection,
    /// A folder for open transactions that outgrow memory.
    pub scratch: PathBuf,
    /// How long to leave LogMiner alone once all redo is read.
    pub pace: Duration,
}

struct Shared {
    pool: Pool,
    selection: Selection,
    scratch: PathBuf,
    pace: Duration,
    stop: Stop,
    /// As they were when the server was last identified.
    facts: Mutex<Option<Facts>>,
    retention: Retention,
    /// The highest SCN that anyone waits for a stream to reach.
    awaited: AtomicU64,
}

impl Shared {
    fn facts(&self) -> Result<Facts> {
        let known = self.facts.lock().clone();
        known.map_or_else(|| self.pool.with(Facts::read), Ok)
    }
}

pub struct Oracle(Arc<Shared>);

impl Oracle {
    /// Connects only when asked something.
    pub fn new(Settings { options, selection, scratch, pace }: Settings, stop: &Stop) -> Self {
        let (pool, stop, (facts, retention, awaited)) = (Pool::new(options), stop.clone(), Default::default());
        Self(Arc::new(Shared { pool, selection, scratch, pace, stop, facts, retention, awaited }))
    }
}

impl Source for Oracle {
    fn origin(&self) -> Result<Origin> {
        self.0.pool.clear();
        let facts = self.0.pool.with(Facts::read)?;
        facts.obstacles().into_iter().next().map_or(Ok(()), Err)?;
        Ok(self.0.facts.lock().insert(facts).origin.clone())
    }

    fn verify_history(&self, lineage: &str, position: Position) -> Result<()> {
        let cause = if self.0.pool.with(Facts::read)?.origin.lineage != lineage {
            "the database has a new incarnation, and may lack changes that the destination has"
        } else if Mark::of(position).scn > self.0.pool.with(clock::next_scn)? {
            "the database's redo ends before changes that the destination has"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Gap, cause).with_remedy("To copy the tables again, run: wakeline resync --all"))
    }

    fn check(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let outcome = check::check(&self.0.pool, &self.0.selection, &mut findings);
        findings.extend(outcome.err().map(Finding::from));
        findings
    }

    fn describe(&self, selection: &Selection) -> Result<Vec<SourceTable>> {
        let (facts, tables) = (self.0.facts()?, self.0.pool.with(|session| catalog::read(session, selection))?);
        Ok(tables.into_iter().map(|(name, table)| describe::describe(name, table, &facts)).collect())
    }

    /// Supplemental logging takes an administrator and a table's lock, so it is left to `setup`.
    fn capture(&self, selection: &Selection) -> Result<Vec<SourceTable>> {
        let tables = self.describe(selection)?;
        let captured_from = self.0.pool.with(clock::now)?.position(Rank::Clock);
        Ok(tables.into_iter().map(|table| SourceTable { captured_from, ..table }).collect())
    }

    fn keeps_values(&self, before: &Column, after: &Column) -> bool {
        values::types::keeps_values(before, after)
    }

    fn has_values(&self, table: &SourceTable, column: &Column) -> bool {
        /// The other tables wait meanwhile.
        const PATIENCE: Duration = Duration::from_secs(10);
        let (table, column) = (sql::table(&table.name), sql::name(&column.name));
        let sql = format!("SELECT 1 FROM {table} WHERE {column} IS NOT NULL AND ROWNUM = 1");
        let found = self.0.pool.with(|session| session.query_within(PATIENCE, &sql, &[], 2)?.next().transpose());
        !matches!(found, Ok(None))
    }

    fn log_name(&self) -> String {
        "redo".into()
    }

    fn log_end(&self) -> Result<Position> {
        Ok(Mark { scn: self.0.pool.with(clock::next_scn)?, restart: 0 }.position(Rank::Clock))
    }

    fn current_position(&self) -> Result<Position> {
        let now = self.0.pool.with(clock::now)?;
        self.0.awaited.fetch_max(now.scn, Ordering::Relaxed);
        Ok(now.position(Rank::Clock))
    }

    fn keeping(&self) -> Result<Keeping> {
        let retention = self.0.retention.get(&self.0.pool, self.0.facts()?.incarnation)?;
        Ok(Keeping { capture_lag: None, retention })
    }

    fn retention_remedy(&self, wanted: Duration) -> String {
        retention::remedy(wanted)
    }

    fn begin_copy(&self, table: &SourceTable, cancel: &Stop) -> Result<Arc<dyn TableCopy>> {
        Ok(Arc::new(copy::Flashback::begin(&self.0, table, cancel)?))
    }

    fn read_keys(&self, table: &SourceTable, keys: &[ArrayRef], sink: RowSink) -> Result<(), Fault> {
        self.0.pool.with(|session| copy::read_keys(session, table, keys, sink))
    }

    fn stream(&self, tables: &[Arc<SourceTable>], from: Position) -> Result<Box<dyn ChangeStream>> {
        Ok(Box::new(stream::Stream::start(&self.0, tables, from)?))
    }

    fn teardown(&self, _: &BTreeSet<String>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
