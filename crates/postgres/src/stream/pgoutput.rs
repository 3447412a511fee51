//! Decodes `pgoutput` messages (protocol version 1) into each table's changes.

use std::collections::HashMap;
use std::sync::Arc;

use wakeline_core::{
    CHANGE_OVERHEAD, Changes, ChangesBuilder, Error, Fault, Op, Position, Result, SourceTable, TableName, Transaction,
};

use super::relation::{Field, Reading, Relation};
use crate::values::{Decoder, EPOCH_MICROS};
use crate::wire::{Malformed, Reader};

pub(crate) struct Translator {
    tables: Vec<Table>,
    routes: HashMap<u32, Route>,
    transaction: Transaction,
    in_transaction: bool,
    binary: bool,
    unchecked_text: bool,
    pub reached: Position,
    pub buffered_bytes: usize,
}

struct Table {
    source: Arc<SourceTable>,
    changes: ChangesBuilder,
    row_overhead: usize,
    /// One fault says all there is to say about a transaction.
    faulted_at: Option<Position>,
    doubted_at: Option<Position>,
}

/// Where one leaf's changes go.
struct Route {
    table: usize,
    /// The leaf has since been detached or dropped.
    is_former: bool,
    relation: Option<Relation>,
    /// Whether `reading` allows for an earlier shape. `None` if it has yet to be worked out.
    early: Option<bool>,
    /// `None` while the leaf is not as the table was described.
    reading: Option<Reading>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cell<'a> {
    Null,
    Unchanged,
    Text(&'a [u8]),
    Binary(&'a [u8]),
}

impl<'a> Cell<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match reader.u8()? {
            b'b' => Self::Binary(reader.value()?.ok_or(Malformed)?),
            b't' => Self::Text(reader.value()?.ok_or(Malformed)?),
            b'n' => Self::Null,
            b'u' => Self::Unchanged,
            _ => return Err(Malformed),
        })
    }
}

fn altered() -> Fault {
    Error::stale("the log holds rows of another shape than the table had when it was copied").into()
}

impl Translator {
    /// `recent_transaction` is any full transaction id of about now.
    pub fn new(
        sources: &[Arc<SourceTable>],
        from: Position,
        recent_transaction: u64,
        binary: bool,
        unchecked_text: bool,
    ) -> Result<Self> {
        let (mut tables, mut routes) = (Vec::new(), HashMap::new());
        for source in sources {
            let former = source.earlier.iter().flat_map(|earlier| &earlier.described.parts).map(|part| (part, true));
            for (part, is_former) in former.chain(source.described.parts.iter().map(|part| (part, false))) {
                let oid: u32 = part.id.parse().map_err(Error::internal)?;
                // A detached partition can be a table of its own now.
                if !is_former || !routes.contains_key(&oid) {
                    routes.insert(
                        oid,
                        Route { table: tables.len(), is_former, relation: None, early: None, reading: None },
                    );
                }
            }
            let mut changes = ChangesBuilder::new(&source.schema);
            tables.push(Table {
                source: source.clone(),
                row_overhead: changes.rows().row_overhead() + CHANGE_OVERHEAD,
                changes,
                faulted_at: None,
                doubted_at: None,
            });
        }
        Ok(Self {
            tables,
            routes,
            transaction: Transaction { id: recent_transaction, ..Transaction::default() },
            in_transaction: false,
            binary,
            unchecked_text,
            reached: from,
            buffered_bytes: 0,
        })
    }

    /// The server has sent everything before `position`.
    pub fn keepalive(&mut self, position: Position) {
        if !self.in_transaction {
            self.reached = self.reached.max(position);
        }
    }

    pub fn take(&mut self) -> Result<Vec<(TableName, Changes)>> {
        self.buffered_bytes = 0;
        let changed = self.tables.iter_mut().filter(|table| !table.changes.is_empty());
        changed.map(|table| Ok((table.source.name.clone(), table.changes.finish()?))).collect()
    }

    pub fn decode(&mut self, mut message: Reader) -> Result<()> {
        match message.u8()? {
            b'B' => {
                let position = Position(message.u64()?.into());
                let committed_at = message.i64()?.saturating_add(EPOCH_MICROS);
                // The log has the low 32 bits of an id; ids in use lie within 2^31 of each other.
                let distance = message.u32()?.wrapping_sub(self.transaction.id as u32) as i32;
                let id = self.transaction.id.wrapping_add_signed(distance.into());
                self.transaction = Transaction { position, id, committed_at };
                self.reached = self.reached.max(position);
                self.in_transaction = true;
            }
            b'C' => {
                message.bytes(9)?;
                self.reached = self.reached.max(Position(message.u64()?.into()));
                self.in_transaction = false;
            }
            b'R' => {
                let oid = message.u32()?;
                if let Some(route) = self.routes.get_mut(&oid) {
                    let is_root = self.tables[route.table].source.described.id == oid.to_string();
                    route.relation = Some(Relation::parse(message, is_root, self.transaction.id as u32)?);
                    route.early = None;
                }
            }
            kind @ (b'I' | b'U' | b'D') => self.row(kind, message)?,
            b'T' => self.truncate(message)?,
            // Types, origins and messages carry no rows.
            _ => {}
        }
        Ok(())
    }

    fn row(&mut self, kind: u8, mut message: Reader) -> Result<()> {
        let Some(route) = self.routes.get_mut(&message.u32()?) else { return Ok(()) };
        let (table, at) = (&mut self.tables[route.table], self.transaction);
        let early = table.source.earlier_at(at.position).is_some();
        if table.faulted_at == Some(at.position) || route.is_former && !early {
            return Ok(());
        }
        if route.early != Some(early) {
            let reading =
                |relation: &Relation| relation.reading(&table.source, early, self.binary, self.unchecked_text);
            (route.early, route.reading) = (Some(early), route.relation.as_ref().and_then(reading));
        }
        self.buffered_bytes += message.0.len().max(table.row_overhead);
        let reading = route.reading.as_ref().ok_or_else(altered);
        if let Err(fault) = reading.and_then(|reading| table.change(kind, reading, message, at)) {
            table.fault(&fault, at);
        }
        Ok(())
    }

    fn truncate(&mut self, mut message: Reader) -> Result<()> {
        let count = message.u32()?;
        message.u8()?;
        let mut emptied_leaves: HashMap<usize, usize> = HashMap::new();
        for _ in 0..count {
            if let Some(route) = self.routes.get(&message.u32()?).filter(|route| !route.is_former) {
                *emptied_leaves.entry(route.table).or_default() += 1;
            }
        }
        for (table, leaves) in emptied_leaves {
            let table = &mut self.tables[table];
            self.buffered_bytes += table.row_overhead;
            if leaves == table.source.described.parts.len() {
                table.changes.end_change(Op::Truncate, self.transaction);
            } else {
                table.fault(&Error::stale("one of its partitions was truncated").into(), self.transaction);
            }
        }
        Ok(())
    }
}

/// Splits off one tuple's cells.
fn tuple<'a>(message: &mut Reader<'a>, fields: usize, skip: bool) -> Result<Reader<'a>, Fault> {
    if usize::from(message.u16()?) != fields {
        return Err(altered());
    }
    let cells = *message;
    for _ in 0..if skip { fields } else { 0 } {
        Cell::read(message)?;
    }
    Ok(cells)
}

impl Table {
    fn fault(&mut self, fault: &Fault, transaction: Transaction) {
        self.changes.end_with_fault(fault, transaction);
        self.faulted_at = Some(transaction.position);
    }

    fn change(&mut self, kind: u8, reading: &Reading, mut message: Reader, at: Transaction) -> Result<(), Fault> {
        let fields = &reading.fields[..];
        if reading.is_guess && self.doubted_at.replace(at.position) != Some(at.position) {
            self.changes.end_with_fault(&Fault::Doubt, at);
        }
        // `K` brings the old key, if that changed or is stored out of line; `O` the whole old row.
        let mut old = None;
        if matches!(message.u8()?, b'K' | b'O') {
            let cells = tuple(&mut message, fields.len(), true)?;
            if kind == b'D' {
                return self.identity(Op::Delete, fields, cells, at);
            }
            message.u8()?;
            old = Some(cells);
        }
        let mut new = tuple(&mut message, fields.len(), false)?;
        match old {
            Some(old) if self.source.schema.key.is_empty() || key_differs(fields, old, new)? => {
                self.identity(Op::Before, fields, old, at)?;
            }
            None if kind == b'U' && self.source.schema.key.is_empty() && !reading.is_guess => return Err(altered()),
            _ => {}
        }
        for field in fields {
            let (cell, before) = (Cell::read(&mut new)?, old.as_mut().map(Cell::read).transpose()?);
            let Some(decoder) = &field.decoder else { continue };
            match (cell, before) {
                (Cell::Unchanged, Some(cell @ (Cell::Text(_) | Cell::Binary(_)))) => self.push(decoder, cell)?,
                (Cell::Unchanged, _) if kind == b'U' && !field.identifies => self.changes.mark_unsent(decoder.column),
                (cell, _) => self.push(decoder, cell)?,
            }
        }
        if kind == b'U' {
            reading.absent.iter().for_each(|&column| self.changes.mark_unsent(column));
        }
        self.changes.end_change(if kind == b'I' { Op::Insert } else { Op::Update }, at);
        Ok(())
    }

    fn identity(&mut self, op: Op, fields: &[Field], mut cells: Reader, at: Transaction) -> Result<(), Fault> {
        for field in fields {
            let cell = Cell::read(&mut cells)?;
            if let Some(decoder) = field.decoder.as_ref().filter(|_| field.identifies) {
                self.push(decoder, cell)?;
            }
        }
        self.changes.end_change(op, at);
        Ok(())
    }

    #[inline]
    fn push(&mut self, decoder: &Decoder, cell: Cell) -> Result<(), Fault> {
        match cell {
            Cell::Binary(bytes) => decoder.push_binary(self.changes.rows(), bytes),
            Cell::Text(bytes) => decoder.push_text(self.changes.rows(), bytes),
            Cell::Null => Ok(()),
            Cell::Unchanged => Err(Error::stale("the log lacks a value that identifies a row").into()),
        }
    }
}

fn key_differs(fields: &[Field], mut old: Reader, mut new: Reader) -> Result<bool, Malformed> {
    for field in fields {
        let (old, new) = (Cell::read(&mut old)?, Cell::read(&mut new)?);
        if field.identifies && new != Cell::Unchanged && new != old {
            return Ok(true);
        }
    }
    Ok(false)
}
