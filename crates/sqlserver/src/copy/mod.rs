//! Reads a table's rows.
//!
//! A table with a key is read in ranges of it, each by one statement that takes no lasting lock. The ranges see
//! different moments, all after the copy's position, and the replay from there puts that right.

mod ranges;
mod snapshot;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::display::array_value_to_string;
use wakeline_core::{
    Chunk, ColumnType, Error, Fault, Position, Result, RowSink, RowsBuilder, SourceTable, Stop, TableCopy, TableSchema,
    Visibility,
};

pub(crate) use self::snapshot::Snapshot;
use crate::connection::Connection;
use crate::pool::Pool;
use crate::sql;
use crate::values::{Cells, Decoder, Value, types};

pub(crate) const BATCH_BYTES: usize = 2 << 20;

pub(crate) struct Ranges {
    pub pool: Arc<Pool>,
    pub table: SourceTable,
    pub settled: Position,
    /// Then no statement takes row locks, nor waits for any.
    pub has_snapshots: bool,
    pub cancel: Stop,
}

impl Ranges {
    fn with_connection<T, E: From<Error>>(&self, work: impl FnOnce(&mut Connection) -> Result<T, E>) -> Result<T, E> {
        let mut connection = self.pool.get()?;
        connection.obey(&self.cancel);
        if !self.has_snapshots {
            return work(&mut connection);
        }
        connection.begin_snapshot()?;
        let outcome = work(&mut connection)?;
        connection.end_transaction()?;
        Ok(outcome)
    }
}

impl TableCopy for Ranges {
    fn visibility(&self) -> Visibility {
        Visibility { settled: self.settled, ..Visibility::default() }
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn plan(&self, readers: usize) -> Result<Vec<Chunk>> {
        self.with_connection(|connection| ranges::plan(connection, &self.table, readers))
    }

    fn read(&self, chunk: &Chunk, sink: RowSink) -> Result<(), Fault> {
        let condition = ranges::condition(&self.table, chunk)?;
        self.with_connection(|connection| read_rows(connection, &self.table, &condition, sink))
    }
}

pub(crate) struct Batch {
    rows: RowsBuilder,
    decoders: Vec<Decoder>,
    has_retired: bool,
    row_overhead: usize,
    bytes: usize,
    fault: Option<Fault>,
}

impl Batch {
    fn new(schema: &TableSchema, decoders: Vec<Decoder>) -> Self {
        let (rows, has_retired) = (RowsBuilder::new(schema), decoders.len() < schema.columns.len());
        Self { decoders, has_retired, row_overhead: rows.row_overhead(), rows, bytes: 0, fault: None }
    }

    /// For a result with all these columns, in which no value is a fault.
    pub fn plain(schema: &TableSchema) -> Self {
        Self::new(schema, schema.columns.iter().zip(0..).map(|(it, index)| Decoder::plain(index, &it.kind)).collect())
    }

    /// The next rows of the connection's result, and whether more may follow.
    pub fn read(&mut self, connection: &mut Connection) -> Result<(RecordBatch, bool)> {
        let has_more = connection.fill(self)?;
        self.bytes = 0;
        Ok((if has_more { self.rows.finish_one_of_many()? } else { self.rows.finish()? }, has_more))
    }
}

impl Cells for Batch {
    #[inline(always)]
    fn put(&mut self, column: usize, value: Value) {
        self.bytes += value.weight();
        if let Some(decoder) = self.decoders.get_mut(column) {
            decoder.push(&mut self.rows, value, &mut self.fault);
        }
    }

    #[inline]
    fn end_row(&mut self) {
        self.bytes += self.row_overhead;
        if self.has_retired { self.rows.end_partial_row() } else { self.rows.end_row() }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }
}

/// Decodes the rows that meet a condition.
pub fn read_rows(
    connection: &mut Connection,
    table: &SourceTable,
    condition: &str,
    sink: RowSink,
) -> Result<(), Fault> {
    let live: Vec<usize> =
        (0..table.schema.columns.len()).filter(|&index| !table.schema.columns[index].retired).collect();
    let expression = |&index| table.source_column(index).map(|c| types::expression(c, &sql::column("t", &c.name)));
    let list = live.iter().map(expression).collect::<Result<Vec<_>>>()?.join(", ");
    connection.select(&format!("SELECT {list} FROM {} t WHERE {condition}", sql::table(&table.name)), &[])?;

    let mut batch = Batch::new(&table.schema, live.iter().map(|&index| Decoder::new(table, index)).collect());
    loop {
        let (rows, has_more) = batch.read(connection)?;
        batch.fault.take().map_or(Ok(()), Err)?;
        if rows.num_rows() > 0 {
            sink(rows)?;
        }
        if !has_more {
            return Ok(());
        }
    }
}

pub(crate) fn read_keys(
    connection: &mut Connection,
    table: &SourceTable,
    keys: &[ArrayRef],
    sink: RowSink,
) -> Result<(), Fault> {
    let equals = |row: usize, (&index, values): (&usize, &ArrayRef)| {
        let (column, text) = (table.source_column(index)?, array_value_to_string(values, row)?);
        let text = match table.schema.columns[index].kind {
            ColumnType::Binary => format!("0x{text}"),
            ColumnType::Boolean => u8::from(text == "true").to_string(),
            _ => text,
        };
        let constant =
            types::constant(column, &text).ok_or_else(|| Error::stale("its rows cannot be looked up by key"))?;
        Ok(format!("{} = {constant}", sql::column("t", &column.name)))
    };
    let rows: Vec<usize> = (0..keys.first().map_or(0, |values| values.len())).collect();
    for rows in rows.chunks(200) {
        let matches = |&row: &usize| {
            let parts = table.schema.key.iter().zip(keys).map(|pair| equals(row, pair)).collect::<Result<Vec<_>>>()?;
            Ok(format!("({})", parts.join(" AND ")))
        };
        read_rows(connection, table, &rows.iter().map(matches).collect::<Result<Vec<_>>>()?.join(" OR "), sink)?;
    }
    Ok(())
}
