//! SQL Server as a source, by Change Data Capture (CDC) or Change Tracking, and as a destination.

mod catalog;
mod check;
mod clock;
mod connection;
mod connection_string;
mod copy;
mod describe;
mod destination;
mod entra;
mod errors;
mod facts;
mod history;
mod instances;
mod mark;
mod options;
mod pool;
mod recall;
mod retention;
mod setup;
mod shared;
mod sql;
mod stream;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::ArrayRef;
pub use check::usable_capture;
pub use connection::{Connection, Row};
pub use connection_string::pairs as connection_pairs;
pub use copy::read_rows;
pub use destination::SqlServerDialect;
pub use facts::Platform;
pub use options::Options;
use schemars::JsonSchema;
use serde::Deserialize;
pub use setup::SetupScript;
use wakeline_core::{
    ChangeStream, Column, Fault, Finding, Keeping, Origin, Position, Result, RowSink, Selection, Source, SourceTable,
    Stop, TableCopy,
};

use crate::clock::Pulse;
use crate::mark::Mark;
use crate::shared::{Modes, Shared};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Capture {
    /// For each table, whichever is on. CDC if both are.
    #[default]
    Auto,
    Cdc,
    ChangeTracking,
}

pub struct Settings {
    pub options: Options,
    pub capture: Capture,
    /// Globs over `schema.table.column`: the times that lose their seventh digit and their offset.
    pub truncate_times: Vec<String>,
    pub selection: Selection,
    /// From [`instance_prefix`].
    pub prefix: String,
}

/// Starts the names of the capture instances that one pipeline may drop.
pub fn instance_prefix(pipeline: &str, destination: &str) -> String {
    format!("wakeline_{:08x}_", xxhash_rust::xxh3::xxh3_64(format!("{pipeline}\0{destination}").as_bytes()) as u32)
}

pub struct SqlServer(Arc<Shared>);

impl SqlServer {
    /// Connects only when asked something.
    pub fn new(settings: Settings, stop: &Stop) -> Self {
        Self(Arc::new(Shared::new(settings, stop)))
    }
}

impl Source for SqlServer {
    fn origin(&self) -> Result<Origin> {
        // They may lead to a server that has since stopped being the primary.
        self.0.pool.clear();
        self.0.recall.doubt_all();
        self.0.with_facts(|connection, facts| {
            check::require_supported(facts)?;
            Ok(self.0.origin.lock().insert(history::origin(connection, facts)?).clone())
        })
    }

    fn verify_history(&self, lineage: &str, position: Position) -> Result<()> {
        self.0.with_facts(|connection, facts| {
            let now = self.0.clock.read(connection)?;
            history::verify(connection, facts, self.0.capture, lineage, Mark::of(position), now)
        })
    }

    fn check(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let outcome = self.0.with_facts(|connection, facts| {
            let server = self.0.pool.options.server();
            findings.push(Finding::ok(format!(
                "connected to SQL Server {} ({}) at {server}",
                facts.version, facts.edition
            )));
            let wanted = self.0.wanted_modes(connection, facts)?;
            check::check(connection, facts, wanted, &mut findings)
        });
        findings.extend(outcome.err().map(Finding::from));
        findings
    }

    fn describe(&self, selection: &Selection) -> Result<Vec<SourceTable>> {
        self.0.with_facts(|connection, facts| self.0.describe(connection, facts, selection))
    }

    /// Turning capture on changes what the application may do, so that is left to `setup`.
    fn capture(&self, selection: &Selection) -> Result<Vec<SourceTable>> {
        self.0.with_facts(|connection, facts| self.0.survey(connection, facts, selection))
    }

    fn keeps_values(&self, before: &Column, after: &Column) -> bool {
        values::types::keeps_values(before, after)
    }

    fn has_values(&self, table: &SourceTable, column: &Column) -> bool {
        /// The other tables wait meanwhile.
        const PATIENCE: Duration = Duration::from_secs(10);
        let sql =
            format!("SELECT TOP (1) 1 FROM {} WHERE {} IS NOT NULL", sql::table(&table.name), sql::name(&column.name));
        let found = self.0.pool.get().and_then(|mut connection| connection.query_within(PATIENCE, &sql, &[]));
        !found.is_ok_and(|rows| rows.is_empty())
    }

    fn log_name(&self) -> String {
        self.0.keeper.prefix().into()
    }

    fn log_end(&self) -> Result<Position> {
        Ok(self.0.clock.read(&mut *self.0.pool.get()?)?.position())
    }

    fn current_position(&self) -> Result<Position> {
        if self.0.modes()?.cdc {
            let wait =
                || self.0.with_facts(|connection, facts| clock::wait_for_capture(connection, facts, &self.0.pool.stop));
            self.0.clock.catch_up(wait)?;
        }
        self.log_end().inspect(|_| self.0.recall.doubt_all())
    }

    fn capture_lags(&self) -> bool {
        self.0.capture != Capture::ChangeTracking
    }

    fn keeping(&self) -> Result<Keeping> {
        let modes = self.0.modes()?;
        self.0.with_facts(|connection, facts| {
            let pulse = modes.cdc.then(|| Pulse::take(connection, facts)).transpose()?;
            Ok(Keeping {
                capture_lag: pulse.and_then(|pulse| pulse.lag()),
                retention: self.0.retention(connection, facts, modes)?,
            })
        })
    }

    fn retention_remedy(&self, wanted: Duration) -> String {
        retention::remedy(self.0.modes().unwrap_or_default(), wanted)
    }

    fn begin_copy(&self, table: &SourceTable, cancel: &Stop) -> Result<Arc<dyn TableCopy>> {
        let has_snapshots = self.0.with_facts(|_, facts| Ok(facts.has_snapshots))?;
        let (pool, settled) = (self.0.pool.clone(), self.log_end()?.max(table.captured_from));
        Ok(Arc::new(copy::Ranges { pool, table: table.clone(), settled, has_snapshots, cancel: cancel.clone() }))
    }

    fn begin_exact_copy(&self, table: &SourceTable, cancel: &Stop) -> Result<Arc<dyn TableCopy>> {
        self.0.with_facts(|connection, facts| {
            describe::exact_copy_obstacle(facts).map_or_else(|| history::require_savepoint_lsn(connection), Err)
        })?;
        Ok(Arc::new(copy::Snapshot::take(&self.0.pool, table, cancel)?))
    }

    fn read_keys(&self, table: &SourceTable, keys: &[ArrayRef], sink: RowSink) -> Result<(), Fault> {
        copy::read_keys(&mut *self.0.pool.get()?, table, keys, sink)
    }

    fn stream(&self, tables: &[Arc<SourceTable>], from: Position) -> Result<Box<dyn ChangeStream>> {
        Ok(Box::new(stream::Stream::start(&self.0, tables, from)?))
    }

    fn teardown(&self, _: &BTreeSet<String>) -> Result<Vec<String>> {
        self.0.with_facts(|connection, facts| self.0.drop_own_instances(connection, facts))
    }
}
