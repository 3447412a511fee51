//! A copy that holds exactly the transactions up to a known LSN.
//!
//! While one session holds a share lock on the table, no transaction that wrote to it is open and none can
//! commit. In that moment a second session fixes its snapshot and writes a log record. So every change to the
//! table is either in the snapshot and before that record, or in neither.

use std::sync::Arc;

use parking_lot::Mutex;
use wakeline_core::{Chunk, Fault, Position, Result, RowSink, SourceTable, Stop, TableCopy, Visibility};

use crate::history::{SAVEPOINT, savepoint_lsn};
use crate::mark::Mark;
use crate::pool::{Pool, Pooled};
use crate::sql;

pub(crate) struct Snapshot {
    /// Closing it ends the transaction.
    connection: Mutex<Pooled>,
    table: SourceTable,
    settled: Position,
}

impl Snapshot {
    pub fn take(pool: &Arc<Pool>, table: &SourceTable, cancel: &Stop) -> Result<Self> {
        let (mut locker, mut reader, name) = (pool.get()?, pool.get()?, sql::table(&table.name));
        reader.begin_snapshot()?;
        locker.query("BEGIN TRANSACTION")?;
        locker
            .briefly(&format!("SELECT TOP (1) 1 FROM {name} WITH (TABLOCK, HOLDLOCK)"))
            .map_err(|error| error.context("its writers left no moment to start the copy in"))?;
        // DDL that queues behind the lock would make this wait in turn, and the lock last.
        reader.briefly(&format!("SELECT TOP (1) 1 FROM cdc.change_tables; {SAVEPOINT}"))?;
        locker.end_transaction()?;
        let settled = Mark { lsn: savepoint_lsn(&mut reader)?, version: 0 }.position();
        reader.obey(cancel);
        Ok(Self { connection: Mutex::new(reader), table: table.clone(), settled })
    }
}

impl TableCopy for Snapshot {
    fn visibility(&self) -> Visibility {
        Visibility { settled: self.settled, ..Visibility::default() }
    }

    fn is_exact(&self) -> bool {
        true
    }

    /// Sessions cannot share a snapshot.
    fn plan(&self, _: usize) -> Result<Vec<Chunk>> {
        Ok(vec![Chunk("all".into())])
    }

    fn read(&self, _: &Chunk, sink: RowSink) -> Result<(), Fault> {
        super::read_rows(&mut self.connection.lock(), &self.table, "1 = 1", sink)
    }
}
