//! Follows redo on a thread of its own, since LogMiner may be silent for minutes.

mod delivery;
mod logminer;
mod logs;
mod miner;
mod stack;
#[cfg(test)]
mod tests;
mod transactions;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{ChangeStream, Changes, Error, Position, ReadAhead, Result, SourceTable, TableName};

use self::delivery::Delivery;
use self::logminer::{LogMiner, Refusal};
use self::miner::Miner;
use crate::Shared;
use crate::facts::Facts;
use crate::session::Pool;

enum News {
    Changes(Vec<(TableName, Changes)>),
    Reached(Position),
    Lost(Vec<TableName>),
}

pub(crate) struct Stream {
    news: ReadAhead<News>,
    reached: Position,
    changes: Vec<(TableName, Changes)>,
    lost: Vec<TableName>,
}

impl Stream {
    pub fn start(shared: &Arc<Shared>, tables: &[Arc<SourceTable>], from: Position) -> Result<Self> {
        let (facts, shared, tables) = (shared.facts()?, shared.clone(), tables.to_vec());
        let news = ReadAhead::start("logminer", move |outlet, closed| {
            let delivery = Delivery::new(&tables, from, facts.storage, outlet);
            Miner::new(shared, facts, tables, from, delivery, closed)?.run()
        })?;
        Ok(Self { news, reached: from, changes: Vec::new(), lost: Vec::new() })
    }
}

impl ChangeStream for Stream {
    fn read(&mut self, wait: Duration) -> Result<()> {
        match self.news.receive(wait)? {
            Some(News::Changes(changes)) => self.changes.extend(changes),
            Some(News::Reached(position)) => self.reached = position,
            Some(News::Lost(tables)) => self.lost.extend(tables),
            None => {}
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.changes.iter().map(|(_, changes)| changes.bytes()).sum()
    }

    fn reached(&self) -> Position {
        self.reached
    }

    fn take_lost(&mut self) -> Vec<TableName> {
        std::mem::take(&mut self.lost)
    }

    fn take(&mut self) -> Result<Vec<(TableName, Changes)>> {
        Ok(std::mem::take(&mut self.changes))
    }

    fn release(&mut self, _: Position) -> Result<()> {
        Ok(())
    }
}

/// Runs LogMiner as a stream would, on the current log.
pub(crate) fn probe(pool: &Pool, facts: &Facts, scn: u64) -> Result<()> {
    let mut logminer = LogMiner::open(pool, facts, &[])?;
    logminer.start(&logs::list(&logminer.session, facts.incarnation, scn, &BTreeSet::new())?).map_err(|refusal| {
        match refusal {
            Refusal::Unreadable(path) => Error::passing(format!("the server cannot open {path}")),
            Refusal::Other(error) => error,
        }
    })?;
    logminer.rows(0, scn)?.next().transpose()?;
    Ok(())
}
