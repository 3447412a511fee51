//! Moves a table to a new capture instance when it gets a column, since an instance never takes one on.
//!
//! Nothing is remembered: each step follows from the catalog, so a crash after any of them changes nothing. An
//! instance is dropped only if it is ours and the table's other instance has all the log that is still needed.
//! The stream reads each LSN from the best instance that has it, and has the table read again if that one lacks values.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wakeline_core::{Error, Position, Result, TableName};

use crate::catalog::{Attribute, Instance, Table};
use crate::connection::Connection;
use crate::facts::Facts;
use crate::mark::Lsn;
use crate::sql;

const RETRY: Duration = Duration::from_secs(30);

/// What it takes for an instance to have all of a table's columns.
pub(crate) enum Step {
    Nothing,
    /// With the instance of ours that must make room.
    Add(Option<String>),
    Impossible(Error),
}

pub(crate) struct Keeper {
    /// Starts the name of each instance that is this pipeline's.
    prefix: String,
    /// By table, the last attempt that failed.
    refusals: Mutex<HashMap<i64, (Instant, Error)>>,
    /// Instances to drop once the log before an LSN is released.
    draining: Mutex<Vec<(TableName, String, Lsn)>>,
}

/// The one that has the table's newest columns.
pub(crate) fn best<'a>(table: &Table, instances: &'a [Instance]) -> Option<&'a Instance> {
    instances.iter().max_by_key(|instance| {
        let live = table.columns.iter().map(|column| column.declared.id).filter(|id| instance.columns.contains_key(id));
        (live.clone().max(), live.count())
    })
}

impl Keeper {
    pub fn new(prefix: String) -> Self {
        Self { prefix, refusals: Mutex::default(), draining: Mutex::default() }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn owns(&self, instance: &Instance) -> bool {
        instance.name.starts_with(&self.prefix)
    }

    pub fn step(&self, facts: &Facts, table: &Table, instances: &[Instance]) -> Step {
        if !table.columns.iter().any(|column| column.is_new) {
            return Step::Nothing;
        }
        let blocked = |cause: &str, remedy: String| Step::Impossible(Error::blocked(cause, remedy));
        let name = format!("table_{}_{}", table.object_id, table.last_column);
        let by_hand = format!("{}, @role_name = NULL;", enable(table, instances, &name));
        if let Some((_, error)) = self.refusals.lock().get(&table.object_id).filter(|(time, _)| time.elapsed() < RETRY)
        {
            return Step::Impossible(error.clone());
        }
        match instances {
            _ if facts.is_read_only => {
                blocked("a read-only replica can add none", format!("On the primary: {by_hand}"))
            }
            _ if !facts.manages_instances() => blocked(
                "this login may add none",
                format!("Install the procedures that `wakeline setup` prints, or run: {by_hand}"),
            ),
            [_, newer] if self.owns(newer) => Step::Add(Some(newer.name.clone())),
            [older, _] if self.owns(older) => {
                blocked("both instances are in use", "Wait until ours is drained.".into())
            }
            [older, newer, ..] => blocked(
                &format!("both instances, {} and {}, belong to others", older.name, newer.name),
                "Drop one that no program reads, with sys.sp_cdc_disable_table.".into(),
            ),
            _ => Step::Add(None),
        }
    }

    /// A refusal concerns this table alone, and is kept for [`Self::step`] to report.
    pub fn add(
        &self,
        connection: &mut Connection,
        facts: &Facts,
        table: &Table,
        instances: &[Instance],
        evicted: Option<&str>,
    ) -> Result<()> {
        let (id, name) = (table.object_id, format!("{}{}_{}", self.prefix, table.object_id, table.last_column));
        let statement = match facts.has_wrappers {
            true => format!(
                "EXEC dbo.wakeline_add_capture_instance {id}, {}, {}",
                sql::text(&name),
                column_list(table, instances)
            ),
            false => format!(
                "DECLARE @role sysname, @group sysname, @switch bit; \
                 SELECT @role = role_name, @group = filegroup_name, @switch = partition_switch \
                 FROM cdc.change_tables WHERE source_object_id = {id}; \
                 {}, @role_name = @role, @filegroup_name = @group, @allow_partition_switch = @switch",
                enable(table, instances, &name)
            ),
        };
        let room = evicted.map_or(Ok(()), |evicted| drop_instance(connection, facts, &table.name, evicted));
        match room.and_then(|()| connection.briefly(&statement)) {
            Ok(()) => tracing::info!("{}: added capture instance {name} for its new columns", table.name),
            Err(error) if connection.is_usable() => {
                self.refusals.lock().insert(table.object_id, (Instant::now(), error));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn note_draining<'a>(&self, facts: &Facts, tables: impl Iterator<Item = (&'a Table, &'a [Instance])>) {
        let draining = tables.filter(|_| facts.manages_instances()).filter_map(|(table, instances)| {
            let [older, newer] = instances else { return None };
            let is_superseded = best(table, instances) == Some(newer);
            (self.owns(older) && is_superseded).then_some((table.name.clone(), older.name.clone(), newer.start?))
        });
        *self.draining.lock() = draining.collect();
    }

    /// Takes the instances that nothing needs once the log before `released` is not.
    pub fn take_drained(&self, released: Position) -> Vec<(TableName, String)> {
        let mut draining = self.draining.lock();
        let drained = draining.extract_if(.., |(.., successor)| *successor <= Lsn::wanted_at(released));
        drained.map(|(table, instance, _)| (table, instance)).collect()
    }
}

/// Whether the table's next instance is to have this column.
pub(crate) fn is_wanted(column: &Attribute, instances: &[Instance]) -> bool {
    column.is_new || instances.iter().any(|instance| instance.columns.contains_key(&column.declared.id))
}

fn column_list(table: &Table, instances: &[Instance]) -> String {
    let wanted = table.columns.iter().filter(|column| is_wanted(column, instances));
    sql::text(&wanted.map(|column| sql::name(&column.declared.name)).collect::<Vec<_>>().join(","))
}

/// Lacks `@role_name`.
fn enable(table: &Table, instances: &[Instance], name: &str) -> String {
    format!(
        "EXEC sys.sp_cdc_enable_table @source_schema = {}, @source_name = {}, @capture_instance = {}, \
         @captured_column_list = {}, @supports_net_changes = 0",
        sql::text(&table.name.schema),
        sql::text(&table.name.name),
        sql::text(name),
        column_list(table, instances)
    )
}

pub(crate) fn drop_instance(
    connection: &mut Connection,
    facts: &Facts,
    table: &TableName,
    instance: &str,
) -> Result<()> {
    let instance = sql::text(instance);
    let statement = match facts.has_wrappers {
        true => format!("EXEC dbo.wakeline_drop_capture_instance {instance}"),
        false => format!(
            "EXEC sys.sp_cdc_disable_table @source_schema = {}, @source_name = {}, @capture_instance = {instance}",
            sql::text(&table.schema),
            sql::text(&table.name)
        ),
    };
    connection.briefly(&statement)
}
