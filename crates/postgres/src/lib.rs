//! PostgreSQL as a source: binary COPY for the first copy, `pgoutput` for the changes. And as a destination.

mod catalog;
mod check;
mod copy;
mod destination;
mod eligibility;
mod failover;
#[cfg(test)]
mod fuzz;
mod host;
mod log;
mod names;
mod options;
mod pool;
mod publication;
mod servers;
mod session;
mod setup;
mod slot;
mod stream;
mod target;
mod throwaway;
mod values;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::ArrayRef;
pub use destination::PostgresDialect;
pub use host::Host;
pub use names::Names;
pub use options::Options;
pub use setup::{SetupPlan, SetupScript};
pub use throwaway::Throwaway;
use wakeline_core::{
    ChangeStream, Column, Error, Fault, Finding, Origin, Part, Position, Result, RowSink, Selection, Source,
    SourceTable, Stop, TableCopy,
};
pub use wire::{Connection, Row};

use crate::pool::Pooled;
use crate::publication::Publication;
use crate::servers::Servers;
use crate::slot::Slot;
use crate::values::Declared;

pub struct Postgres {
    servers: Servers,
    slot: Slot,
    publication: Publication,
}

impl Postgres {
    /// Connects only when first used.
    pub fn new(options: Options, names: &Names, stop: &Stop) -> Self {
        Self {
            servers: Servers::new(options, names.slot(), stop),
            slot: Slot { name: names.slot().to_owned(), own: names.slot.is_none() },
            publication: Publication::new(names.publication(), names.publication.is_none()),
        }
    }

    fn session(&self) -> Result<Pooled> {
        self.servers.pool()?.get()
    }
}

impl Source for Postgres {
    fn origin(&self) -> Result<Origin> {
        let pool = self.servers.choose()?;
        check::require_usable(&mut *pool.get()?)?;
        log::origin(&pool)
    }

    fn verify_history(&self, lineage: &str, position: Position) -> Result<()> {
        log::verify_history(&*self.servers.candidate()?, lineage, position)
    }

    fn check(&self) -> Vec<Finding> {
        check::findings(&self.servers, &self.slot, &self.publication)
    }

    fn describe(&self, selection: &Selection) -> Result<Vec<SourceTable>> {
        self.publication.describe(&mut *self.session()?, selection)
    }

    fn capture(&self, selection: &Selection) -> Result<Vec<SourceTable>> {
        self.publication.capture(&mut *self.session()?, selection)
    }

    fn keeps_values(&self, before: &Column, after: &Column) -> bool {
        matches!((Declared::of(before), Declared::of(after)), (Ok(before), Ok(after)) if before.prints_like(after))
    }

    fn is_blank(&self, part: &Part) -> bool {
        // A write gives the file its first page at once, long before it commits.
        let sql = |oid: u32| format!("SET LOCAL lock_timeout = 200; SELECT coalesce(pg_relation_size({oid}), 1)");
        let size = |oid| Ok::<u64, Error>(self.session()?.query_row(&sql(oid))?.get(0)?);
        part.id.parse().is_ok_and(|oid| size(oid) == Ok(0))
    }

    fn log_start(&self) -> Result<Option<Position>> {
        let pool = self.servers.candidate()?;
        let start = self.slot.start(&pool)?;
        // The engine asks this last when it connects, once it has accepted the server's history.
        self.servers.accept(&pool);
        Ok(start)
    }

    fn create_log(&self) -> Result<()> {
        self.slot.create(&self.servers.pool()?)
    }

    fn log_name(&self) -> String {
        self.slot.name.clone()
    }

    fn has_log(&self, name: &str) -> Result<bool> {
        Ok(Slot::named(name)?.state(&mut *self.session()?)?.is_some())
    }

    fn log_end(&self) -> Result<Position> {
        log::end(&mut *self.session()?)
    }

    fn current_position(&self) -> Result<Position> {
        let pool = self.servers.pool()?;
        log::current_position(&pool, &pool.stop)
    }

    fn log_bytes(&self, from: Position, to: Position) -> Option<u64> {
        Some(to.0.saturating_sub(from.0) as u64)
    }

    fn log_held(&self) -> Result<Option<u64>> {
        Ok(self.slot.state(&mut *self.session()?)?.and_then(|state| state.held))
    }

    fn log_headroom(&self) -> Result<Option<(u64, u64)>> {
        Ok(self.slot.state(&mut *self.session()?)?.and_then(|state| state.headroom))
    }

    fn begin_copy(&self, table: &SourceTable, cancel: &Stop) -> Result<Arc<dyn TableCopy>> {
        let pool = self.servers.pool()?;
        let snapshot = copy::Snapshot::take(&pool, table, cancel)?;
        failover::wait_for_standbys(&pool, &self.slot, cancel)?;
        Ok(Arc::new(snapshot))
    }

    fn read_keys(&self, table: &SourceTable, keys: &[ArrayRef], sink: RowSink) -> Result<(), Fault> {
        copy::read_keys(&self.servers.pool()?, table, keys, sink)
    }

    fn stream(&self, tables: &[Arc<SourceTable>], from: Position) -> Result<Box<dyn ChangeStream>> {
        let pool = self.servers.pool()?;
        let stream = stream::Stream::start(&pool, &self.slot, &self.publication.name, tables, from)?;
        Ok(if pool.is_standby() { Box::new(stream::OneTimeline::new(stream, pool)) } else { Box::new(stream) })
    }

    fn teardown(&self, made_logs: &BTreeSet<String>) -> Result<Vec<String>> {
        let mut removed = Vec::new();
        let own = self.slot.own.then_some(&self.slot.name).filter(|name| !made_logs.contains(*name));
        for name in made_logs.iter().chain(own) {
            if Slot::named(name)?.remove(&self.servers.pool()?)? {
                removed.push(format!("replication slot {name}"));
            }
        }
        if self.publication.own && self.publication.remove(&mut *self.session()?)? {
            removed.push(format!("publication {}", self.publication.name));
        }
        Ok(removed)
    }
}
