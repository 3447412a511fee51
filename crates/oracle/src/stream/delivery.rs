//! Turns committed transactions into batches of changes.

use std::sync::Arc;

use oracledb::ToDbValue;
use wakeline_core::{Error, Fault, Outlet, Position, Result, RowsBuilder, SourceTable, Transaction};

use super::News;
use super::transactions::Committed;
use crate::clock::{Mark, Rank};
use crate::copy::select::{self, Select};
use crate::errors::is_too_old;
use crate::redo::{Storage, Translator};
use crate::session::Session;
use crate::values::Family;

const BATCH_BYTES: usize = 2 << 20;

pub(super) struct Delivery {
    translators: Vec<Translator>,
    /// For each table, the position before which its changes are not wanted.
    floors: Vec<Position>,
    bytes: usize,
    news: Outlet<News>,
}

/// Once the undo is gone, the present values stand in. Any change since then has them read again.
fn read_large(
    session: &Session,
    table: &SourceTable,
    scn: u64,
    key: &[String],
    rows: &mut RowsBuilder,
) -> Result<usize, Fault> {
    const NO_SUCH_COLUMN: usize = 904;
    const NO_SUCH_TABLE: usize = 942;
    let (select, decoders) = (Select::new(table, Family::is_large), select::key_decoders(table));
    let binds = Vec::from_iter([&scn as &dyn ToDbValue].into_iter().chain(key.iter().map(|text| text as _)));
    let first = |rest: String, binds| session.scan(&format!("{} {rest}", select.opening), binds, 2)?.next().transpose();
    let found = match first(format!("AS OF SCN :1 WHERE {}", select::has_key(&decoders, 2)), &binds) {
        Err(failure) if is_too_old(failure.code) => {
            first(format!("WHERE {}", select::has_key(&decoders, 1)), &binds[1..])
        }
        found => found,
    };
    match found {
        Ok(row) => row.map_or(Ok(0), |row| select.push(&row, rows)),
        Err(failure) if [NO_SUCH_COLUMN, NO_SUCH_TABLE].contains(&failure.code) => {
            Err(Error::stale(format!("its large objects cannot be read: {}", failure.error.cause)).into())
        }
        Err(failure) => Err(failure.into()),
    }
}

impl Delivery {
    pub fn new(tables: &[Arc<SourceTable>], from: Position, storage: Storage, news: Outlet<News>) -> Self {
        Self {
            translators: tables.iter().map(|table| Translator::new(table.clone(), storage)).collect(),
            floors: tables.iter().map(|table| table.read_from.max(from)).collect(),
            bytes: 0,
            news,
        }
    }

    pub fn announce(&self, reached: Position) -> Result<()> {
        self.news.send(News::Reached(reached))
    }

    /// `trouble` explains a failure of the disk.
    pub fn deliver(
        &mut self,
        Committed { mark, id, transaction: open }: Committed,
        committed_at: i64,
        session: &Session,
        trouble: impl Fn(&std::io::Error) -> Error,
    ) -> Result<()> {
        let wanted = |floor: Position| {
            (mark.scn >= Mark::of(floor).scn).then(|| Transaction {
                position: mark.position(Rank::Commit).max(floor),
                id,
                committed_at,
            })
        };
        for (table, error) in open.faults {
            if let Some(transaction) = wanted(self.floors[table]) {
                self.translators[table].fail(&error.into(), transaction);
            }
        }
        let mut records = open.statements.into_records().map_err(|error| trouble(&error))?;
        while let Some((table, redo)) = records.read().map_err(|error| trouble(&error))? {
            let Some(transaction) = wanted(self.floors[table]) else { continue };
            let translator = &mut self.translators[table];
            let (source, before) = (translator.table.clone(), translator.bytes());
            translator.add(&redo, transaction, &mut |key, rows| read_large(session, &source, mark.scn, key, rows))?;
            self.bytes += translator.bytes() - before;
            if self.bytes >= BATCH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut batches = Vec::new();
        for translator in &mut self.translators {
            batches.extend(translator.take()?.map(|changes| (translator.table.name.clone(), changes)));
        }
        self.bytes = 0;
        if batches.is_empty() { Ok(()) } else { self.news.send(News::Changes(batches)) }
    }

    /// Gives up the tables that need redo from before this SCN, and returns where the earliest other one stands.
    pub fn lose_before(&mut self, scn: u64, reached: Position) -> Result<Option<Position>> {
        const NEVER: Position = Position(u128::MAX);
        let mut lost = Vec::new();
        for (translator, floor) in self.translators.iter_mut().zip(&mut self.floors).filter(|(_, it)| **it != NEVER) {
            translator.take()?;
            *floor = reached.max(*floor);
            if Mark::of(*floor).restart < scn {
                lost.push(translator.table.name.clone());
                *floor = NEVER;
            }
        }
        self.news.send(News::Lost(lost))?;
        Ok(self.floors.iter().copied().min().filter(|floor| *floor != NEVER))
    }
}
