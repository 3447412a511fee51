//! Reads Change Tracking: the keys that changed since a version, joined to the rows that they have now.
//!
//! In a snapshot those are the rows at the poll's version. Without one they may be newer, or gone; then the next
//! poll names the same keys again. A version that has expired raises no error, so it is looked for afterwards.

use std::collections::HashMap;
use std::sync::Arc;

use wakeline_core::{
    CHANGE_OVERHEAD, ChangesBuilder, Fault, Op, Position, Result, SourceTable, TableName, Transaction,
};

use super::rota::{Group, Rota};
use super::{Event, Outbox, having_rows};
use crate::catalog::for_ids;
use crate::clock::Clock;
use crate::connection::{Argument, Connection};
use crate::copy::BATCH_BYTES;
use crate::describe::Native;
use crate::mark::Mark;
use crate::sql;
use crate::values::{Cells, Decoder, Held, Value, types};

const KEPT: &str =
    "SELECT object_id, begin_version, min_valid_version FROM sys.change_tracking_tables WHERE object_id IN ";

struct Followed {
    table: Arc<SourceTable>,
    object_id: i64,
    position: Position,
    /// The version after which its changes are wanted. What a TRUNCATE made of those before, its description tells.
    since: i64,
    tracked_from: i64,
}

impl Followed {
    fn changes(&self, since: &str) -> String {
        format!("CHANGETABLE(CHANGES {}, {since}) c", sql::table(&self.table.name))
    }

    fn join(&self) -> String {
        let schema = &self.table.described.schema;
        let names = schema.key.iter().map(|&index| sql::name(&schema.columns[index].name));
        names.map(|name| format!("t.{name} = c.{name}")).collect::<Vec<_>>().join(" AND ")
    }
}

pub(super) struct Reader {
    rota: Rota<Followed>,
    has_snapshots: bool,
}

impl Reader {
    pub fn new(tables: &[Arc<SourceTable>], from: Position, has_snapshots: bool) -> Self {
        let follow = |table: &Arc<SourceTable>| {
            let (native, position) = (Native::of(table)?, from.max(table.read_from));
            let tracked_from = native.tracked_from?;
            let since = Mark::of(position).version.max(tracked_from);
            Some(Followed { table: table.clone(), object_id: native.object_id, position, since, tracked_from })
        };
        Self { rota: Rota::new(tables.iter().filter_map(follow)), has_snapshots }
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.rota.tables().map(|followed| &followed.table.name)
    }

    pub fn is_behind(&self, now: Mark) -> bool {
        self.rota.is_behind(now.position())
    }

    /// Returns the mark that it read up to, which is `now` or later, and the tables that it read.
    pub fn read(
        &mut self,
        connection: &mut Connection,
        clock: &Clock,
        mut now: Mark,
        outbox: &Outbox,
    ) -> Result<(Mark, Vec<TableName>)> {
        let mut due = self.rota.due(now.position());
        let Some(any) = due.iter().find_map(|group| group.tables.first()) else { return Ok((now, Vec::new())) };
        if self.has_snapshots {
            connection.begin_snapshot()?;
            // Only reading a table is documented to fix the snapshot.
            let pin = format!("DECLARE @pin int = (SELECT TOP (1) 1 FROM {});", sql::table(&any.table.name));
            now = clock.read_after(connection, &pin)?;
        }
        let at = Transaction {
            position: now.just_before(),
            id: now.version as u64,
            committed_at: chrono::Utc::now().timestamp_micros(),
        };
        for group in &mut due {
            read_group(connection, group, now, at, outbox)?;
            move_on(connection, group, now, outbox)?;
        }
        if self.has_snapshots {
            connection.end_transaction()?;
        }
        Ok((now, due.iter().flat_map(|group| &group.tables).map(|followed| followed.table.name.clone()).collect()))
    }
}

fn read_group(
    connection: &mut Connection,
    group: &mut Group<Followed>,
    now: Mark,
    at: Transaction,
    outbox: &Outbox,
) -> Result<()> {
    let is_due = |followed: &&Followed| followed.position < now.position() && followed.since < now.version;
    let due: Vec<&Followed> = group.tables.iter().filter(is_due).collect();
    let Some(oldest) = due.iter().map(|followed| followed.since).min() else { return Ok(()) };
    let sources: Vec<String> = due.iter().map(|followed| followed.changes("@since")).collect();
    let changed = having_rows(connection, &sources, &[("@since", Argument::Number(oldest))])?;
    group.is_lively = changed.contains(&true);
    for (followed, changed) in due.into_iter().zip(changed) {
        let outcome = read_table(connection, followed, changed, at, outbox);
        outbox.confine(outcome, connection, &followed.table, at)?;
    }
    Ok(())
}

/// Moves the tables to `now` if the server still keeps all that they were read for. The others are lost.
fn move_on(connection: &mut Connection, group: &mut Group<Followed>, now: Mark, outbox: &Outbox) -> Result<()> {
    let ids: Vec<i64> = group.tables.iter().map(|followed| followed.object_id).collect();
    let kept = for_ids(connection, KEPT, &ids)?;
    let kept = kept.iter().map(|row| Ok((row.get(0)?, (row.get(1)?, row.maybe(2)?))));
    // The oldest version is NULL for a table that this login may not read.
    let kept: HashMap<i64, (i64, Option<i64>)> = kept.collect::<Result<_>>()?;
    let is_lost = |followed: &mut Followed| {
        let went_back = followed.position < now.position() && now.version < followed.since;
        went_back
            || kept
                .get(&followed.object_id)
                .is_none_or(|&(begin, oldest)| oldest.is_none_or(|oldest| oldest > followed.since.max(begin)))
    };
    for lost in group.tables.extract_if(.., is_lost) {
        outbox.send(Event::Lost(lost.table.name.clone()))?;
    }
    for followed in group.tables.iter_mut().filter(|followed| followed.position < now.position()) {
        (followed.position, followed.since) = (now.position(), now.version);
    }
    group.reached = now.position();
    Ok(())
}

fn read_table(
    connection: &mut Connection,
    followed: &Followed,
    changed: bool,
    at: Transaction,
    outbox: &Outbox,
) -> Result<()> {
    let (table, since) = (&*followed.table, [("@since", Argument::Number(followed.since))]);
    let (name, changes, join) = (sql::table(&table.name), followed.changes("@since"), followed.join());
    let mut rows = NetRows::new(table, at);
    // A TRUNCATE at the version at which tracking began changes nothing in the catalog. If no row is older
    // than that version, emptying the table is right whether or not there was one.
    if followed.since == followed.tracked_from && table.described.parts.iter().any(|part| !part.is_emptied) {
        let inserted = format!("SELECT 1 FROM {changes} WHERE {join} AND c.SYS_CHANGE_OPERATION = N'I'");
        if connection
            .query_with(&format!("SELECT TOP (1) 1 FROM {name} t WHERE NOT EXISTS ({inserted})"), &since)?
            .is_empty()
        {
            rows.changes.end_change(Op::Truncate, at);
        }
    }
    if changed {
        let expression =
            |side: &str, index| table.source_column(index).map(|c| types::expression(c, &sql::column(side, &c.name)));
        let keys = table.schema.key.iter().flat_map(|&index| [expression("c", index), expression("t", index)]);
        let others = rows.others.iter().map(|decoder| expression("t", decoder.column));
        let list = keys.chain(others).collect::<Result<Vec<_>>>()?.join(", ");
        connection.select(
            &format!("SELECT c.SYS_CHANGE_OPERATION, {list} FROM {changes} LEFT JOIN {name} t ON {join}"),
            &since,
        )?;
        while connection.fill(&mut rows)? {
            rows.bytes = 0;
            outbox.flush(table, &mut rows.changes)?;
        }
    }
    outbox.flush(table, &mut rows.changes)
}

/// Takes the operation, each key column as tracked and as the table has it, then the other columns.
struct NetRows {
    changes: ChangesBuilder,
    at: Transaction,
    keys: Vec<Decoder>,
    others: Vec<Decoder>,
    retired: Vec<usize>,
    row_overhead: usize,
    bytes: usize,
    /// Of the row being read.
    op: Op,
    key_pairs: Vec<Held>,
    fault: Option<Fault>,
}

impl NetRows {
    fn new(table: &SourceTable, at: Transaction) -> Self {
        let schema = &table.schema;
        let rest = (0..schema.columns.len()).filter(|index| !schema.key.contains(index));
        let (retired, others): (Vec<usize>, Vec<usize>) = rest.partition(|&index| schema.columns[index].retired);
        let decoders = |indexes: &[usize]| indexes.iter().map(|&index| Decoder::new(table, index)).collect();
        let (keys, others, mut changes) = (decoders(&schema.key), decoders(&others), ChangesBuilder::new(schema));
        let row_overhead = changes.rows().row_overhead() + CHANGE_OVERHEAD;
        Self {
            changes,
            at,
            keys,
            others,
            retired,
            row_overhead,
            bytes: 0,
            op: Op::Insert,
            key_pairs: Vec::new(),
            fault: None,
        }
    }

    /// `side` is 0 for the tracked key and 1 for the table's.
    fn push_key(&mut self, side: usize) {
        for (decoder, pair) in self.keys.iter_mut().zip(self.key_pairs.chunks_exact(2)) {
            decoder.push(self.changes.rows(), pair[side].value(), &mut self.fault);
        }
    }

    fn end(&mut self, op: Op) {
        self.bytes += self.row_overhead;
        match self.fault.take() {
            Some(fault) => self.changes.end_with_fault(&fault, self.at),
            None => self.changes.end_change(op, self.at),
        }
    }

    fn begin_change(&mut self) {
        if self.key_pairs.get(1) == Some(&Held::Null) {
            self.op = Op::Delete;
            return self.push_key(0);
        }
        // The server finds the two equal, as it does 'a' and 'A'.
        if self.key_pairs.chunks_exact(2).any(|pair| pair[0] != pair[1]) {
            self.push_key(0);
            self.end(Op::Before);
            self.op = Op::Update;
        }
        self.push_key(1);
    }
}

impl Cells for NetRows {
    #[inline(always)]
    fn put(&mut self, column: usize, value: Value) {
        self.bytes += value.weight();
        let width = 2 * self.keys.len();
        if column == 0 {
            self.op = if matches!(&value, Value::Text(letter, _) if letter.starts_with(b"U")) {
                Op::Update
            } else {
                Op::Insert
            };
        } else if column <= width {
            self.key_pairs.push(value.hold());
            if column == width {
                self.begin_change();
            }
        } else if let Some(other) = self.others.get_mut(column - width - 1) {
            other.push(self.changes.rows(), value, &mut self.fault);
        }
    }

    fn end_row(&mut self) {
        if self.op == Op::Update {
            self.retired.iter().for_each(|&column| self.changes.mark_unsent(column));
        }
        self.end(self.op);
        self.key_pairs.clear();
    }

    fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }
}
