//! Reads a table by page ranges, all under one exported snapshot.
//!
//! Why the snapshot and the stream meet exactly: a transaction that wrote the table before it was
//! published may be missing from the stream, and one that has logged its commit may not be visible
//! yet. Both still hold their locks, so waiting for the table's current writers puts both in the
//! snapshot. Every other transaction is either in the snapshot by its id, or in the stream.
//! A standby shows neither locks nor ids; [`standby`] has the argument for it.

mod standby;

use std::sync::Arc;
use std::time::Duration;

use arrow_array::ArrayRef;
use parking_lot::Mutex;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use wakeline_core::{
    Chunk, Column, Error, Fault, Part, Result, RowSink, RowsBuilder, SourceTable, Stop, TableCopy, Visibility, Wait,
};

pub(crate) use self::standby::EarlyWriters;
use crate::catalog::{Leaf, Native};
use crate::log::{current_position, flush};
use crate::pool::{Pool, Pooled};
use crate::session::Session;
use crate::values::{Declared, Decoder, literal};
use crate::wire::{Malformed, Reader, WireError};

/// A chunk is the work that a crash can cost, and the time for which a table lock is held.
const CHUNK_BYTES: u64 = 256 << 20;
/// Below this, a second reader costs more than it saves.
const SMALLEST_CHUNK_BYTES: u64 = 1 << 20;
/// The plan is stored with every commit of the copy.
const MOST_CHUNKS: u64 = 1024;
/// Small enough to be encoded while it is still in the processor's cache.
const BATCH_BYTES: usize = 2 << 20;

pub(crate) struct Snapshot {
    pool: Arc<Pool>,
    table: SourceTable,
    /// Keeps the snapshot alive. It locks no table.
    holder: Mutex<Pooled>,
    name: String,
    visibility: Visibility,
}

impl Snapshot {
    pub fn take(pool: &Arc<Pool>, table: &SourceTable, cancel: &Stop) -> Result<Self> {
        let mut holder = pool.get()?;
        let (name, visibility) = if holder.is_standby() {
            standby::export(pool, &mut holder, table, cancel)?
        } else {
            Self::export(&mut holder, table, cancel)?
        };
        // The snapshot may see asynchronous commits, which a crash could undo until they are flushed.
        current_position(pool, cancel)?;
        Ok(Self { pool: pool.clone(), table: table.clone(), name, holder: Mutex::new(holder), visibility })
    }

    fn export(holder: &mut Session, table: &SourceTable, cancel: &Stop) -> Result<(String, Visibility)> {
        let settled = flush(holder, cancel)?;
        wait_for_writers(holder, table, cancel)?;
        let row = holder.query_row(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_export_snapshot(), pg_current_snapshot()",
        )?;
        let ids: String = row.get(1)?;
        let mut ids =
            ids.split([':', ',']).skip(1).filter(|id| !id.is_empty()).map(|id| id.parse().map_err(|_| Malformed));
        let next = ids.next().ok_or(Malformed)??;
        let mut open = ids.collect::<Result<Vec<u64>, _>>()?;
        open.sort_unstable();
        Ok((row.get(0)?, Visibility { settled, next, open }))
    }

    /// Starts a transaction that sees the snapshot, and makes sure that the leaf's pages are still
    /// those that the snapshot can read: after a rewrite the table would look empty.
    fn enter(&self, session: &mut Session, leaf: &Leaf) -> Result<()> {
        let sql = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {};
             LOCK TABLE ONLY {} IN ACCESS SHARE MODE; SELECT pg_relation_filenode({})",
            escape_literal(&self.name),
            leaf.quoted,
            escape_literal(&leaf.quoted)
        );
        let row = session.query_row(&sql).map_err(|refusal| match refusal.state.as_str() {
            "22023" | "42704" | "55000" => Error::passing("the copy's snapshot ended with its connection"),
            _ => if_altered(refusal),
        })?;
        if row.get::<u32>(0)? != leaf.filenode {
            return Err(Error::stale("the table was truncated or rewritten during the copy"));
        }
        Ok(())
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let _ = self.holder.get_mut().query("ROLLBACK");
    }
}

/// Finds none on a standby, whose stream has only commits that queries already see.
fn wait_for_writers(session: &mut Session, table: &SourceTable, cancel: &Stop) -> Result<()> {
    let leaves: Vec<&str> = table.described.parts.iter().map(|part| part.id.as_str()).collect();
    let writers: String = session
        .query_row(&format!(
            "WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
             SELECT ARRAY(SELECT own.transactionid::text FROM locks own JOIN locks held USING (virtualtransaction)
                 WHERE own.locktype = 'transactionid' AND own.mode = 'ExclusiveLock'
                   AND held.relation = ANY ('{{{}}}') AND held.mode NOT IN ('AccessShareLock', 'RowShareLock')
                   AND held.database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
            leaves.join(",")
        ))?
        .get(0)?;
    let still_open = format!(
        "SELECT transactionid FROM pg_locks WHERE mode = 'ExclusiveLock' AND transactionid::text = ANY ({})",
        escape_literal(&writers)
    );
    let mut wait = Wait::begin();
    while let Some(writer) = session.query(&still_open)?.pop() {
        if wait.has_just_outlasted(Duration::from_secs(5)) {
            tracing::info!("{}: the copy waits for transaction {} to end", table.name, writer.get::<u32>(0)?);
        }
        wait.pause(cancel, Duration::from_millis(5), Duration::from_secs(1))?;
    }
    Ok(())
}

/// A missing table, schema, column or operator means that our description is out of date.
fn if_altered(refusal: WireError) -> Error {
    match refusal.state.as_str() {
        "42P01" | "3F000" | "42703" | "42883" => Error::stale(refusal.error.cause),
        _ => refusal.error,
    }
}

impl TableCopy for Snapshot {
    fn visibility(&self) -> Visibility {
        self.visibility.clone()
    }

    fn is_exact(&self) -> bool {
        true
    }

    /// A chunk is `leaf:first page:end page`. A leaf's last chunk has no end, as the leaf may grow.
    fn plan(&self, readers: usize) -> Result<Vec<Chunk>> {
        let mut session = self.pool.get()?;
        let mut sizes = Vec::new();
        for Leaf { oid, .. } in &Native::of(&self.table)?.leaves {
            let row = session.query_row(&format!(
                "SELECT coalesce(pg_table_size({oid}), 0),
                        coalesce(pg_relation_size({oid}), 0) / current_setting('block_size')::int"
            ))?;
            sizes.push((oid, row.get::<u64>(0)?, row.get::<u64>(1)?));
        }
        let chunk_bytes = CHUNK_BYTES.max(sizes.iter().map(|(_, bytes, _)| bytes).sum::<u64>() / MOST_CHUNKS);
        let mut chunks = Vec::new();
        for (oid, bytes, pages) in sizes {
            let count = bytes.div_ceil(chunk_bytes).next_multiple_of(readers.max(1) as u64);
            let count = count.min(bytes / SMALLEST_CHUNK_BYTES).min(pages).max(1);
            chunks.extend((0..count).map(|index| {
                let end = if index + 1 < count { (pages * (index + 1) / count).to_string() } else { String::new() };
                Chunk(format!("{oid}:{}:{end}", pages * index / count))
            }));
        }
        Ok(chunks)
    }

    fn covers(&self, chunk: &Chunk, part: &Part) -> bool {
        chunk.0.split(':').next() == Some(&part.id)
    }

    fn read(&self, chunk: &Chunk, sink: RowSink) -> Result<(), Fault> {
        let unknown = || Error::stale("the copy's plan no longer fits the table");
        let mut numbers = chunk.0.split(':').map(|number| number.parse::<u32>().ok());
        let (oid, first, end) = (numbers.next().flatten(), numbers.next().flatten(), numbers.next().flatten());
        let leaf = Native::of(&self.table)?.leaves.iter().find(|leaf| Some(leaf.oid) == oid).ok_or_else(unknown)?;
        let mut condition = format!("ctid >= '({},0)'", first.ok_or_else(unknown)?);
        condition.extend(end.map(|end| format!(" AND ctid < '({end},0)'")));

        let mut session = self.pool.get()?;
        self.enter(&mut session, leaf)?;
        // The planner would otherwise answer a large range by scanning the whole table.
        session.query("SET LOCAL enable_seqscan = off")?;
        copy_out(&mut session, &self.table, leaf, &condition, sink)?;
        session.query("COMMIT")?;
        Ok(())
    }
}

fn declared(table: &SourceTable, index: usize) -> Result<(&Column, Declared)> {
    let column = table.source_column(index)?;
    Ok((column, Declared::of(column)?))
}

pub(crate) fn read_keys(pool: &Arc<Pool>, table: &SourceTable, keys: &[ArrayRef], sink: RowSink) -> Result<(), Fault> {
    const KEYS_PER_QUERY: usize = 200;
    let native = Native::of(table)?;
    let key = table.schema.key.iter().map(|&index| Ok((&table.schema.columns[index].kind, declared(table, index)?)));
    let key = key.collect::<Result<Vec<_>>>()?;
    let condition = |row: usize| {
        let equalities = key.iter().zip(keys).map(|((kind, (column, Declared { wire, .. })), values)| {
            let value = escape_literal(&literal(*wire, kind, values, row));
            format!("{} = {value}::{}", escape_identifier(&column.name), column.source_type)
        });
        format!("({})", equalities.collect::<Vec<_>>().join(" AND "))
    };
    let conditions: Vec<String> = (0..keys.first().map_or(0, |column| column.len())).map(condition).collect();
    let mut session = pool.get()?;
    // The change that raised the question may be in the log and not visible yet.
    wait_for_writers(&mut session, table, &pool.stop)?;
    for some in conditions.chunks(KEYS_PER_QUERY) {
        // One snapshot for all leaves, lest a row be found in two.
        session.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
        for leaf in &native.leaves {
            copy_out(&mut session, table, leaf, &some.join(" OR "), sink)?;
        }
        session.query("COMMIT")?;
    }
    Ok(())
}

pub(crate) fn copy_out(
    session: &mut Session,
    table: &SourceTable,
    leaf: &Leaf,
    condition: &str,
    sink: RowSink,
) -> Result<(), Fault> {
    const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
    const TRAILER: u16 = u16::MAX;
    let (retired, live): (Vec<usize>, _) =
        (0..table.schema.columns.len()).partition(|&index| table.schema.columns[index].retired);
    let (mut fields, mut expressions) = (Vec::new(), Vec::new());
    for index in live {
        let (column, Declared { wire, .. }) = declared(table, index)?;
        let (name, binary) = (escape_identifier(&column.name), wire.has_binary());
        fields.push((Decoder::new(&table.schema, index, wire, Some(&column.kind), session.unchecked_text), binary));
        // `format` calls the type's output function, as the stream does; a cast to text alters some values.
        expressions.push(if binary {
            name
        } else {
            format!("CASE num_nulls({name}) WHEN 0 THEN format('%s', {name}) END")
        });
    }
    let list = expressions.join(", ");
    session.start(&format!(
        "COPY (SELECT {list} FROM ONLY {} WHERE {condition}) TO STDOUT (FORMAT binary)",
        leaf.quoted
    ))?;
    session.set_bulk(true);

    let mut rows = RowsBuilder::new(&table.schema);
    let overhead = rows.row_overhead();
    let mut bytes = 0;
    loop {
        // The server sends one message for each row; the first also holds the file's header.
        let mut row = match session.next().map_err(if_altered)? {
            (b'd', body) => Reader(body),
            (b'Z', _) => break,
            (b'c', _) => {
                session.set_bulk(false);
                continue;
            }
            _ => continue,
        };
        bytes += row.0.len().max(overhead);
        if let Some(rest) = row.0.strip_prefix(SIGNATURE) {
            row = Reader(rest);
            row.u32()?;
            row.value()?;
        }
        match row.u16()? {
            TRAILER => continue,
            count if usize::from(count) != fields.len() => return Err(Malformed.into()),
            _ => {}
        }
        for (decoder, binary) in &fields {
            match row.value()? {
                None => rows.column(decoder.column).push_null(),
                Some(value) if *binary => decoder.push_binary(&mut rows, value)?,
                Some(value) => decoder.push_text(&mut rows, value)?,
            }
        }
        retired.iter().for_each(|&index| rows.column(index).push_null());
        rows.end_row();
        if bytes >= BATCH_BYTES {
            sink(rows.finish_one_of_many()?)?;
            bytes = 0;
        }
    }
    if rows.is_empty() { Ok(()) } else { sink(rows.finish()?) }
}
