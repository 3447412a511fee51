//! Reads change tables, a window of transactions at a time.
//!
//! Cleanup raises an instance's start and then deletes rows, and a read of the change table never complains.
//! So a window counts only if the instances that it was read from still start early enough afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use wakeline_core::{Error, Position, Result, SourceTable, TableName, Transaction};

use super::change_rows::{ChangeRows, lacks_values};
use super::rota::{Group, Rota};
use super::{Event, Outbox, having_rows};
use crate::catalog::{self, Instance, Instances};
use crate::connection::{Argument, Connection};
use crate::describe::Native;
use crate::mark::{Lsn, Mark};
use crate::sql;

const WINDOW: usize = 20_000;

const RETYPED: &str = "\
SELECT DISTINCT source_object_id, ddl_lsn FROM cdc.ddl_history
WHERE required_column_update = 1 AND ddl_lsn >= @first AND ddl_lsn <= @last";

struct Followed {
    table: Arc<SourceTable>,
    object_id: i64,
    next: Lsn,
    /// How many more changes of type its new description accounts for.
    retypings: usize,
}

fn retyped_columns(table: &SourceTable) -> usize {
    let earlier = table.earlier.iter().flat_map(|earlier| &earlier.described.schema.columns);
    earlier
        .filter(|was| table.described.schema.column(was.id).is_none_or(|is| is.source_type != was.source_type))
        .count()
}

/// Some transactions, and when each was committed.
pub(super) struct Window {
    last: Lsn,
    times: BTreeMap<Lsn, i64>,
}

impl Window {
    fn find(connection: &mut Connection, first: Lsn, end: Lsn) -> Result<Self> {
        // Commit times are the server's local ones.
        let sql = format!(
            "SELECT TOP ({WINDOW}) start_lsn, DATEADD(MINUTE, -DATEPART(TZOFFSET, SYSDATETIMEOFFSET()), tran_end_time) \
             FROM cdc.lsn_time_mapping WHERE start_lsn >= @first AND start_lsn <= @last ORDER BY start_lsn"
        );
        let rows = connection.query_with(&sql, &bounds(first, end))?;
        let last = rows.get(WINDOW - 1).map_or(Ok(end), |row| row.get(0))?;
        let times = rows.iter().map(|row| Ok((row.get(0)?, row.time(1)?.unwrap_or_default())));
        Ok(Self { last, times: times.collect::<Result<_>>()? })
    }

    fn newest(&self, first: Lsn, last: Lsn) -> Option<Lsn> {
        self.times.range(first..=last).next_back().map(|(lsn, _)| *lsn)
    }

    pub fn transaction(&self, lsn: Lsn) -> Transaction {
        let committed_at = self.times.get(&lsn).copied().unwrap_or_else(|| chrono::Utc::now().timestamp_micros());
        Transaction { position: lsn.position(), id: lsn.transaction_id(), committed_at }
    }
}

fn bounds(first: Lsn, last: Lsn) -> [(&'static str, Argument); 2] {
    [("@first", Argument::Lsn(first)), ("@last", Argument::Lsn(last))]
}

fn rows_in(instance: &Instance) -> String {
    format!(
        "cdc.{} c WHERE c.__$start_lsn >= @first AND c.__$start_lsn <= @last",
        sql::name(&format!("{}_CT", instance.name))
    )
}

/// Where to read from, each instance with its first and last LSN. `None` if none reaches back to the table.
fn legs<'a>(followed: &Followed, instances: &'a Instances, last: Lsn) -> Option<Vec<(&'a Instance, Lsn, Lsn)>> {
    let started = instances.get(&followed.object_id)?.iter().filter_map(|instance| Some((instance, instance.start?)));
    let mut started: Vec<_> = started.collect();
    let count = |instance: &Instance, retired: bool| {
        let wanted = followed.table.schema.columns.iter().filter(|column| column.retired == retired);
        wanted.filter(|column| instance.columns.contains_key(&column.id)).count()
    };
    started.sort_by_key(|(instance, _)| (count(instance, false), count(instance, true)));
    let (mut legs, mut last) = (Vec::new(), last);
    for (instance, start) in started.into_iter().rev() {
        let first = start.max(followed.next);
        if first <= last {
            legs.insert(0, (instance, first, last));
            last = first.previous();
        }
        if start <= followed.next {
            return Some(legs);
        }
    }
    None
}

/// A stretch of one table's log, and the instance that has it.
struct Leg<'a> {
    followed: &'a Followed,
    instance: &'a Instance,
    first: Lsn,
    last: Lsn,
    has_rows: bool,
}

/// The group's legs up to `last`.
fn probe<'a>(
    connection: &mut Connection,
    group: &'a Group<Followed>,
    instances: &'a Instances,
    last: Lsn,
) -> Result<Vec<Leg<'a>>> {
    let all_legs = group.tables.iter().flat_map(|followed| {
        let leg = move |(instance, first, last)| Leg { followed, instance, first, last, has_rows: false };
        legs(followed, instances, last).into_iter().flatten().map(leg)
    });
    let mut all_legs: Vec<Leg> = all_legs.collect();
    let first = all_legs.iter().map(|leg| leg.first).min().unwrap_or(last);
    let sources: Vec<String> = all_legs.iter().map(|leg| rows_in(leg.instance)).collect();
    for (leg, has_rows) in all_legs.iter_mut().zip(having_rows(connection, &sources, &bounds(first, last))?) {
        leg.has_rows = has_rows;
    }
    Ok(all_legs)
}

/// One statement for each group.
fn look_at_instances(
    connection: &mut Connection,
    due: &[&mut Group<Followed>],
    known: &Instances,
) -> Result<Instances> {
    let mut found = Instances::new();
    for group in due {
        let ids: Vec<i64> = group.tables.iter().map(|followed| followed.object_id).collect();
        found.extend(catalog::instances(connection, &ids, known)?);
    }
    Ok(found)
}

pub(super) struct Reader {
    rota: Rota<Followed>,
    /// As last seen, for their columns.
    instances: Instances,
    has_snapshots: bool,
}

impl Reader {
    pub fn new(tables: &[Arc<SourceTable>], from: Position, has_snapshots: bool) -> Self {
        let follow = |table: &Arc<SourceTable>| {
            let (object_id, next) = (Native::of(table)?.object_id, Lsn::wanted_at(from.max(table.read_from)));
            (!table.net_changes).then(|| Followed {
                table: table.clone(),
                object_id,
                next,
                retypings: retyped_columns(table),
            })
        };
        Self { rota: Rota::new(tables.iter().filter_map(follow)), instances: Instances::new(), has_snapshots }
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.rota.tables().map(|followed| &followed.table.name)
    }

    pub fn is_behind(&self, now: Mark) -> bool {
        self.rota.is_behind(now.position())
    }

    /// Returns the tables that it read up to `now`.
    pub fn read(&mut self, connection: &mut Connection, now: Mark, outbox: &Outbox) -> Result<Vec<TableName>> {
        let (mut due, end) = (self.rota.due(now.position()), now.lsn);
        let mut instances = look_at_instances(connection, &due, &self.instances)?;
        for group in &mut due {
            group.is_lively &= group.tables.iter().all(|followed| followed.next > end);
        }
        loop {
            for group in &mut due {
                for lost in group.tables.extract_if(.., |followed| legs(followed, &instances, end).is_none()) {
                    outbox.send(Event::Lost(lost.table.name.clone()))?;
                }
            }
            let tables = || due.iter().flat_map(|group| &group.tables);
            let names: Vec<TableName> = tables().map(|followed| followed.table.name.clone()).collect();
            let Some(first) = tables().map(|followed| followed.next).min().filter(|first| *first <= end) else {
                due.iter_mut().for_each(|group| group.reached = now.position());
                self.instances.extend(instances);
                return Ok(names);
            };
            let (window, all_legs) = next_window(connection, &due, &instances, end)?;
            for leg in all_legs.iter().flatten() {
                deliver(connection, leg, &window, self.has_snapshots, outbox)?;
            }
            let later = look_at_instances(connection, &due, &instances)?;
            all_legs.iter().flatten().try_for_each(|leg| require_kept(leg, &later))?;
            let had_rows: Vec<bool> = all_legs.iter().map(|legs| legs.iter().any(|leg| leg.has_rows)).collect();
            instances = later;
            doubt_retyped(connection, &mut due, first, &window, outbox)?;
            for (group, had_rows) in due.iter_mut().zip(had_rows) {
                group.is_lively |= had_rows;
                group.tables.iter_mut().for_each(|followed| followed.next = followed.next.max(window.last.next()));
            }
            outbox.send(Event::Reached(names, Mark { lsn: window.last, version: 0 }.position()))?;
        }
    }
}

/// With each group's legs in it. Commit times are read only from where a table has use for them.
fn next_window<'a>(
    connection: &mut Connection,
    due: &'a [&mut Group<Followed>],
    instances: &'a Instances,
    end: Lsn,
) -> Result<(Window, Vec<Vec<Leg<'a>>>)> {
    let probe_all = |connection: &mut Connection, last| {
        due.iter().map(|group| probe(connection, group, instances, last)).collect::<Result<Vec<_>>>()
    };
    let all_legs = probe_all(connection, end)?;
    let needs_times = |leg: &&Leg| leg.has_rows || lacks_values(&leg.followed.table, leg.instance, leg.last);
    let window = match all_legs.iter().flatten().filter(needs_times).map(|leg| leg.first).min() {
        Some(first) => Window::find(connection, first, end)?,
        None => Window { last: end, times: BTreeMap::new() },
    };
    let all_legs = if window.last < end { probe_all(connection, window.last)? } else { all_legs };
    Ok((window, all_legs))
}

fn deliver(
    connection: &mut Connection,
    leg: &Leg,
    window: &Window,
    has_snapshots: bool,
    outbox: &Outbox,
) -> Result<()> {
    let &Leg { followed: Followed { table, .. }, instance, first, last, has_rows } = leg;
    if has_rows {
        // The statement waits while the engine is busy, and must hold no lock that the capture job needs.
        has_snapshots.then(|| connection.begin_snapshot()).transpose()?;
        let outcome = read_leg(connection, table, instance, [first, last], window, outbox);
        outbox.confine(outcome, connection, table, window.transaction(last))?;
        has_snapshots.then(|| connection.end_transaction()).transpose()?;
    }
    // An update of only the columns that it lacks leaves no row at all.
    if let Some(lsn) = window.newest(first, last).filter(|lsn| lacks_values(table, instance, *lsn)) {
        let cause = "rows may have changed while no capture instance had all of its columns";
        outbox.fault(table, Error::stale(cause), window.transaction(lsn))?;
    }
    Ok(())
}

fn require_kept(&Leg { followed, instance, first, .. }: &Leg, later: &Instances) -> Result<()> {
    let mut same = later.get(&followed.object_id).into_iter().flatten().filter(|now| now.created == instance.created);
    match same.any(|now| now.object_id == instance.object_id && now.start.is_some_and(|start| start <= first)) {
        true => Ok(()),
        false => {
            Err(Error::passing(format!("changes of {} were removed while they were being read", followed.table.name)))
        }
    }
}

/// A type that was changed and changed back leaves altered values, and no trace in the table's catalog.
fn doubt_retyped(
    connection: &mut Connection,
    due: &mut [&mut Group<Followed>],
    first: Lsn,
    window: &Window,
    outbox: &Outbox,
) -> Result<()> {
    for row in connection.query_with(RETYPED, &bounds(first, window.last))? {
        let (object_id, lsn): (i64, Lsn) = (row.get(0)?, row.get(1)?);
        let is_concerned = |other: &&mut Followed| other.object_id == object_id && other.next <= lsn;
        for Followed { table, retypings, .. } in due.iter_mut().flat_map(|group| &mut group.tables).filter(is_concerned)
        {
            if *retypings > 0 && table.earlier_at(lsn.position()).is_some() {
                *retypings -= 1;
            } else {
                outbox.fault(table, Error::stale("a column's type was altered"), window.transaction(window.last))?;
            }
        }
    }
    Ok(())
}

fn read_leg(
    connection: &mut Connection,
    table: &SourceTable,
    instance: &Instance,
    [first, last]: [Lsn; 2],
    window: &Window,
    outbox: &Outbox,
) -> Result<()> {
    let mut rows = ChangeRows::new(table, instance, window);
    // By seqval alone, a statement that moves keys would insert a key before it is free.
    let sql = format!(
        "SELECT {} FROM {}{} ORDER BY c.__$start_lsn, c.__$command_id, c.__$seqval, c.__$operation",
        rows.select_list(),
        rows_in(instance),
        if rows.wants_before_images() { "" } else { " AND c.__$operation <> 3" }
    );
    connection.select(&sql, &bounds(first, last))?;
    while connection.fill(&mut rows)? {
        outbox.flush(table, rows.take())?;
    }
    rows.finish();
    outbox.flush(table, rows.take())
}
