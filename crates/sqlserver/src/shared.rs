//! What one pipeline's threads share: its connections, and what it last saw of the database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::{Error, Origin, Position, Result, Selection, SourceTable, Stop};
use wildmatch::WildMatch;

use crate::catalog::{self, Catalog, Instances, Table};
use crate::clock::Clock;
use crate::connection::Connection;
use crate::describe::Describer;
use crate::facts::Facts;
use crate::instances::{Keeper, Step, drop_instance};
use crate::pool::Pool;
use crate::recall::Recall;
use crate::{Capture, Settings, history, retention};

/// Which kinds of capture some tables use.
#[derive(Clone, Copy, Default)]
pub(crate) struct Modes {
    pub cdc: bool,
    pub tracking: bool,
}

pub(crate) struct Shared {
    pub pool: Arc<Pool>,
    pub capture: Capture,
    pub clock: Clock,
    pub keeper: Keeper,
    pub recall: Recall,
    /// As last reported to the engine.
    pub origin: Mutex<Option<Origin>>,
    selection: Selection,
    truncate_times: Vec<WildMatch>,
    /// Of the tables that can be followed.
    modes: Mutex<Option<Modes>>,
    /// A login that may not ask is not made to be refused every few seconds.
    cdc_retention: Mutex<Option<(Instant, Option<Duration>)>>,
}

impl Shared {
    pub fn new(settings: Settings, stop: &Stop) -> Self {
        Self {
            pool: Pool::new(settings.options, stop),
            capture: settings.capture,
            clock: Clock::new(settings.capture),
            keeper: Keeper::new(settings.prefix),
            recall: Recall::default(),
            origin: Mutex::default(),
            selection: settings.selection,
            truncate_times: settings.truncate_times.iter().map(|pattern| WildMatch::new(pattern)).collect(),
            modes: Mutex::default(),
            cdc_retention: Mutex::default(),
        }
    }

    pub fn with_facts<T>(&self, work: impl FnOnce(&mut Connection, &Facts) -> Result<T>) -> Result<T> {
        let mut connection = self.pool.get()?;
        let facts = Facts::read(&mut connection)?;
        work(&mut connection, &facts)
    }

    fn describer<'a>(&'a self, facts: &'a Facts) -> Describer<'a> {
        Describer { facts, capture: self.capture, truncate_times: &self.truncate_times }
    }

    fn instances(&self, connection: &mut Connection, facts: &Facts, tables: &[&Table]) -> Result<Instances> {
        let ids: Vec<i64> = tables.iter().map(|table| table.object_id).collect();
        match facts.has_cdc && facts.reads_cdc {
            true => catalog::instances(connection, &ids, &Instances::new()),
            false => Ok(Instances::new()),
        }
    }

    /// Reads the selected tables, or those of them that have these ids.
    fn read_catalog(
        &self,
        connection: &mut Connection,
        facts: &Facts,
        selection: &Selection,
        ids: Option<&[i64]>,
    ) -> Result<Catalog> {
        let mut tables = match ids {
            Some(ids) => catalog::tables_among(connection, selection, ids)?,
            None => catalog::tables(connection, selection)?,
        };
        let captured: Vec<&Table> = tables.iter().filter(|table| self.describer(facts).uses_cdc(table)).collect();
        let instances = self.instances(connection, facts, &captured)?;
        catalog::find_new_columns(connection, &mut tables, &instances)?;
        Ok(Catalog { tables: tables.into_iter().map(|table| (table.object_id, table)).collect(), instances })
    }

    /// Describes the tables from a new reading.
    pub fn describe(
        &self,
        connection: &mut Connection,
        facts: &Facts,
        selection: &Selection,
    ) -> Result<Vec<SourceTable>> {
        Ok(self.describe_from(&self.read_catalog(connection, facts, selection, None)?, facts, selection))
    }

    /// Adds the capture instances that new columns need, and describes the tables.
    pub fn survey(
        &self,
        connection: &mut Connection,
        facts: &Facts,
        selection: &Selection,
    ) -> Result<Vec<SourceTable>> {
        let read =
            |connection: &mut Connection, ids: Option<&[i64]>| self.read_catalog(connection, facts, selection, ids);
        self.recall.with_catalog(connection, facts, selection, read, |connection, catalog| {
            let step = |table: &Table, catalog: &Catalog| self.keeper.step(facts, table, catalog.of(table));
            let mut has_acted = false;
            for table in catalog.tables.values() {
                if let Step::Add(evicted) = step(table, catalog) {
                    self.keeper.add(connection, facts, table, catalog.of(table), evicted.as_deref())?;
                    has_acted = true;
                }
            }
            if has_acted {
                *catalog = read(connection, None)?;
            }
            if let Some(table) = catalog.tables.values().find(|table| matches!(step(table, catalog), Step::Add(_))) {
                return Err(Error::passing(format!("{} was altered while capture instances were added", table.name)));
            }
            self.keeper.note_draining(facts, catalog.tables.values().map(|table| (table, catalog.of(table))));
            Ok(self.describe_from(catalog, facts, selection))
        })
    }

    fn describe_from(&self, catalog: &Catalog, facts: &Facts, selection: &Selection) -> Vec<SourceTable> {
        let describe = |table: &Table| {
            let instances = catalog.of(table);
            self.describer(facts).describe(table, instances, &self.keeper.step(facts, table, instances))
        };
        let described: Vec<SourceTable> = catalog.tables.values().map(describe).collect();
        if selection.fingerprint() == self.selection.fingerprint() {
            let any = |is_net| described.iter().any(|table| table.problem.is_none() && table.net_changes == is_net);
            *self.modes.lock() = Some(Modes { cdc: any(false), tracking: any(true) });
        }
        described
    }

    pub fn modes(&self) -> Result<Modes> {
        if self.modes.lock().is_none() {
            self.with_facts(|connection, facts| self.describe(connection, facts, &self.selection))?;
        }
        Ok(self.modes.lock().unwrap_or_default())
    }

    /// Counting the tables for which capture is still off.
    pub fn wanted_modes(&self, connection: &mut Connection, facts: &Facts) -> Result<Modes> {
        if self.capture != Capture::Auto {
            return Ok(Modes { cdc: self.capture == Capture::Cdc, tracking: self.capture != Capture::Cdc });
        }
        let (describer, tables) = (self.describer(facts), catalog::tables(connection, &self.selection)?);
        let cdc = tables.iter().any(|table| table.has_cdc) || !facts.has_tracking;
        Ok(Modes { cdc, tracking: tables.iter().any(|table| !describer.uses_cdc(table)) })
    }

    pub fn retention(&self, connection: &mut Connection, facts: &Facts, modes: Modes) -> Result<Option<Duration>> {
        let mut known = self.cdc_retention.lock();
        known.take_if(|(time, retention)| retention.is_some() || time.elapsed() > Duration::from_secs(3600));
        if known.is_none() && modes.cdc {
            *known = Some((Instant::now(), retention::of_cdc(connection, facts)?));
        }
        let tracking = modes.tracking.then(|| retention::of_tracking(connection)).transpose()?.flatten();
        Ok(known.and_then(|(_, retention)| retention).into_iter().chain(tracking).min())
    }

    pub fn require_known_history(&self, connection: &mut Connection, facts: &Facts) -> Result<()> {
        let now = history::origin(connection, facts)?;
        match self.origin.lock().as_ref().is_none_or(|known| *known == now) {
            true => Ok(()),
            false => Err(Error::passing("the database was replaced a moment ago")),
        }
    }

    /// One that cannot be dropped now does no harm, and is found again.
    pub fn drop_drained(&self, released: Position) -> Result<()> {
        for (table, instance) in self.keeper.take_drained(released) {
            let mut connection = self.pool.get()?;
            match Facts::read(&mut connection)
                .and_then(|facts| drop_instance(&mut connection, &facts, &table, &instance))
            {
                Ok(()) => tracing::info!("{table}: dropped capture instance {instance}, which is drained"),
                Err(error) => tracing::debug!("{table}: cannot drop capture instance {instance} yet: {error}"),
            }
        }
        Ok(())
    }

    pub fn drop_own_instances(&self, connection: &mut Connection, facts: &Facts) -> Result<Vec<String>> {
        let tables = catalog::tables(connection, &Selection::default())?;
        let (instances, mut dropped) =
            (self.instances(connection, facts, &tables.iter().collect::<Vec<_>>())?, Vec::new());
        for table in &tables {
            for instance in
                instances.get(&table.object_id).into_iter().flatten().filter(|instance| self.keeper.owns(instance))
            {
                drop_instance(connection, facts, &table.name, &instance.name)?;
                dropped.push(format!("capture instance {}", instance.name));
            }
        }
        Ok(dropped)
    }
}
