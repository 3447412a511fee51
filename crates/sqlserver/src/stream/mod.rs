//! Polls for changes on a thread of its own, a few batches ahead of the engine.
//!
//! Each poll reads the clock once, then what the tables that are due have up to that mark. A table's position is
//! announced only after everything before it has been sent and the server has been found to still keep all of it.

mod cdc;
mod change_rows;
mod rota;
mod tracking;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wakeline_core::{
    ChangeStream, Changes, ChangesBuilder, Error, Fault, Outlet, Position, ReadAhead, Result, SourceTable, Stop,
    TableName, Transaction,
};

use crate::Shared;
use crate::connection::{Argument, Connection};
use crate::facts::Facts;
use crate::mark::Mark;

/// After a poll that found nothing, the pause doubles between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

enum Event {
    Changes(TableName, Box<Changes>),
    Lost(TableName),
    /// By these tables, and by those that have no log.
    Reached(Vec<TableName>, Position),
}

struct Outbox(Outlet<Event>);

impl Outbox {
    fn send(&self, event: Event) -> Result<()> {
        self.0.send(event)
    }

    fn flush(&self, table: &SourceTable, changes: &mut ChangesBuilder) -> Result<()> {
        if changes.is_empty() {
            Ok(())
        } else {
            self.send(Event::Changes(table.name.clone(), changes.finish()?.into()))
        }
    }

    fn fault(&self, table: &SourceTable, error: Error, at: Transaction) -> Result<()> {
        let mut changes = ChangesBuilder::new(&table.schema);
        changes.end_with_fault(&Fault::Error(error), at);
        self.flush(table, &mut changes)
    }

    /// Keeps a lasting error in reading one table from stopping the others.
    fn confine(
        &self,
        outcome: Result<()>,
        connection: &Connection,
        table: &SourceTable,
        at: Transaction,
    ) -> Result<()> {
        match outcome {
            Err(error) if connection.was_refused(&error) => self.fault(table, error, at),
            outcome => outcome,
        }
    }
}

/// Which of `sources` have a row, found in one statement. Each is what follows a FROM.
fn having_rows(connection: &mut Connection, sources: &[String], arguments: &[(&str, Argument)]) -> Result<Vec<bool>> {
    if sources.is_empty() {
        return Ok(Vec::new());
    }
    let probe = |(source, index)| format!("SELECT {index} WHERE EXISTS (SELECT 1 FROM {source})");
    let probes: Vec<String> = sources.iter().zip(0..).map(probe).collect();
    match connection.query_with(&probes.join(" UNION ALL "), arguments) {
        Ok(rows) => {
            let found: Vec<usize> = rows.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
            Ok((0..sources.len()).map(|index| found.contains(&index)).collect())
        }
        // Reading each shows which is to blame.
        Err(error) if connection.was_refused(&error) => Ok(vec![true; sources.len()]),
        Err(error) => Err(error),
    }
}

struct Poller {
    shared: Arc<Shared>,
    connection: Connection,
    captured: cdc::Reader,
    tracked: tracking::Reader,
    outbox: Outbox,
    stop: Stop,
}

impl Poller {
    fn run(&mut self) -> Result<()> {
        let (mut last, mut pause) = (None, SHORTEST_PAUSE);
        loop {
            let Self { shared, connection, captured, tracked, outbox, .. } = self;
            let now = shared.clock.read(connection)?;
            if last.is_some_and(|last: Mark| now.lsn < last.lsn || now.version < last.version) {
                // The next connection finds out what that means.
                return Err(Error::passing("capture was turned off for the database"));
            } else if last == Some(now) && !captured.is_behind(now) && !tracked.is_behind(now) {
                pause = (pause * 2).min(LONGEST_PAUSE);
            } else {
                let (now, mut tables) = tracked.read(connection, &shared.clock, now, outbox)?;
                tables.extend(captured.read(connection, now, outbox)?);
                outbox.send(Event::Reached(tables, now.position()))?;
                (last, pause) = (Some(now), SHORTEST_PAUSE);
            }
            self.stop.sleep(pause)?;
        }
    }
}

pub(crate) struct Stream {
    shared: Arc<Shared>,
    events: ReadAhead<Event>,
    changes: Vec<(TableName, Changes)>,
    bytes: usize,
    lost: Vec<TableName>,
    /// Of each table that is being read.
    positions: HashMap<TableName, Position>,
    /// The furthest that any has got.
    reached: Position,
}

impl Stream {
    pub fn start(shared: &Arc<Shared>, tables: &[Arc<SourceTable>], from: Position) -> Result<Self> {
        let mut connection = Connection::open(&shared.pool.options, &shared.pool.stop)?;
        let facts = Facts::read(&mut connection)?;
        // A restore ends every session, so this one stays with the history that it finds now.
        shared.require_known_history(&mut connection, &facts)?;
        let captured = cdc::Reader::new(tables, from, facts.has_snapshots);
        let tracked = tracking::Reader::new(tables, from, facts.has_snapshots);
        let positions = captured.names().chain(tracked.names()).map(|name| (name.clone(), Position(0))).collect();
        let pollers_share = shared.clone();
        let events = ReadAhead::start("poller", move |outlet, stop| {
            connection.obey(&stop);
            Poller { shared: pollers_share, connection, captured, tracked, outbox: Outbox(outlet), stop }.run()
        })?;
        let (changes, lost) = (Vec::new(), Vec::new());
        Ok(Self { shared: shared.clone(), events, changes, bytes: 0, lost, positions, reached: Position(0) })
    }
}

impl ChangeStream for Stream {
    fn read(&mut self, wait: Duration) -> Result<()> {
        let deadline = Instant::now() + wait;
        while let Some(event) = self.events.receive(deadline.saturating_duration_since(Instant::now()))? {
            match event {
                Event::Changes(table, changes) => {
                    self.bytes += changes.bytes();
                    self.changes.push((table, *changes));
                    if self.bytes >= crate::copy::BATCH_BYTES {
                        break;
                    }
                }
                Event::Lost(table) => self.lost.push(table),
                Event::Reached(tables, position) => {
                    for table in tables {
                        self.positions.entry(table).and_modify(|reached| *reached = position.max(*reached));
                    }
                    self.reached = self.reached.max(position);
                }
            }
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.bytes
    }

    fn reached(&self) -> Position {
        self.reached
    }

    fn reached_by(&self, table: &SourceTable) -> Position {
        self.positions.get(&table.name).copied().unwrap_or(self.reached)
    }

    fn take_lost(&mut self) -> Vec<TableName> {
        self.shared.recall.doubt(self.lost.iter());
        std::mem::take(&mut self.lost)
    }

    fn take(&mut self) -> Result<Vec<(TableName, Changes)>> {
        self.shared.recall.doubt(self.changes.iter().map(|(table, _)| table));
        self.bytes = 0;
        Ok(std::mem::take(&mut self.changes))
    }

    /// The server keeps changes by time, so all there is to let go of are drained capture instances.
    fn release(&mut self, position: Position) -> Result<()> {
        self.shared.drop_drained(position)
    }
}
