//! From a change table's rows to changes.

use wakeline_core::{CHANGE_OVERHEAD, ChangesBuilder, Error, Fault, Op, SourceTable};

use super::cdc::Window;
use crate::catalog::Instance;
use crate::copy::BATCH_BYTES;
use crate::mark::Lsn;
use crate::sql;
use crate::values::{Cells, Decoder, Held, Value, types};

const HEADER: [&str; 4] = ["c.__$start_lsn", "c.__$seqval", "c.__$operation", "c.__$update_mask"];
const DELETE: i64 = 1;
const INSERT: i64 = 2;
const BEFORE: i64 = 3;
const AFTER: i64 = 4;

struct Field {
    decoder: Decoder,
    expression: String,
    /// In the update mask.
    ordinal: usize,
    /// A NULL that an update did not set may stand for a value: the column was dropped, or is text, ntext or image.
    may_be_unsent: bool,
    is_identity: bool,
}

pub(super) struct ChangeRows<'a> {
    window: &'a Window,
    changes: ChangesBuilder,
    fields: Vec<Field>,
    /// The delivered columns that no update sends.
    absent: Vec<usize>,
    is_keyed: bool,
    wants_before_images: bool,
    row_overhead: usize,
    bytes: usize,
    /// Of the row being read.
    lsn: Option<Lsn>,
    seqval: Option<Lsn>,
    operation: i64,
    mask: Vec<u8>,
    fault: Option<Fault>,
    /// Its values, if it is half of an update whose halves must be compared.
    held: Vec<Held>,
    /// The first half, with its LSN and seqval.
    before: Option<([Option<Lsn>; 2], Vec<Held>)>,
}

/// Whether the instance lacks a column that may have had a value at `lsn`. Whether a column that is just being
/// added has any, the engine asks the table.
pub(super) fn lacks_values(table: &SourceTable, instance: &Instance, lsn: Lsn) -> bool {
    let earlier = table.earlier_at(lsn.position());
    let is_new = |id| earlier.is_some_and(|earlier| id > earlier.described.last_column);
    table
        .schema
        .columns
        .iter()
        .any(|column| !column.retired && !instance.columns.contains_key(&column.id) && !is_new(column.id))
}

impl<'a> ChangeRows<'a> {
    pub fn new(table: &SourceTable, instance: &Instance, window: &'a Window) -> Self {
        let (schema, described) = (&table.schema, &table.described.schema);
        let (identity, is_keyed) = (schema.identity(), !schema.key.is_empty());
        let (mut fields, mut absent) = (Vec::new(), Vec::new());
        for (index, column) in schema.columns.iter().enumerate() {
            match table.logged_column(index).zip(instance.columns.get(&column.id)) {
                Some((source, (name, ordinal))) => fields.push(Field {
                    decoder: Decoder::new(table, index),
                    expression: types::expression(source, &sql::column("c", name)),
                    ordinal: *ordinal,
                    may_be_unsent: column.retired || types::is_legacy_lob(source),
                    is_identity: identity.contains(&index),
                }),
                None if identity.contains(&index) => {}
                None => absent.push(index),
            }
        }
        // A change of the table's own key comes as a delete and an insert, unless the server finds both spellings equal.
        let is_steady = schema.key_ids() == described.key_ids()
            && !described.key.iter().any(|&index| types::has_spellings(&described.columns[index]));
        let mut changes = ChangesBuilder::new(schema);
        Self {
            window,
            row_overhead: changes.rows().row_overhead() + CHANGE_OVERHEAD,
            changes,
            fields,
            absent,
            is_keyed,
            wants_before_images: !is_keyed || !is_steady,
            bytes: 0,
            lsn: None,
            seqval: None,
            operation: 0,
            mask: Vec::new(),
            fault: None,
            held: Vec::new(),
            before: None,
        }
    }

    pub fn select_list(&self) -> String {
        HEADER.into_iter().chain(self.fields.iter().map(|field| &*field.expression)).collect::<Vec<_>>().join(", ")
    }

    pub fn wants_before_images(&self) -> bool {
        self.wants_before_images
    }

    pub fn take(&mut self) -> &mut ChangesBuilder {
        self.bytes = 0;
        &mut self.changes
    }

    /// After the last row.
    pub fn finish(&mut self) {
        if self.before.take().is_some() {
            self.end_unpaired();
        }
    }

    /// Ordinal 1 is the lowest bit of the last byte.
    fn was_set(&self, ordinal: usize) -> bool {
        let bit = ordinal.saturating_sub(1);
        self.mask.iter().nth_back(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1)
    }

    #[inline(always)]
    fn push(&mut self, index: usize, value: Value, is_update: bool) {
        let Some(field) = self.fields.get(index) else { return };
        if is_update && field.may_be_unsent && matches!(value, Value::Null) && !self.was_set(field.ordinal) {
            self.changes.mark_unsent(field.decoder.column);
        } else {
            self.fields[index].decoder.push(self.changes.rows(), value, &mut self.fault);
        }
    }

    fn end(&mut self, op: Op) {
        let transaction = self.window.transaction(self.lsn.unwrap_or_default());
        self.bytes += self.row_overhead;
        if op == Op::Update {
            self.absent.iter().for_each(|&column| self.changes.mark_unsent(column));
        }
        match self.fault.take() {
            Some(fault) => self.changes.end_with_fault(&fault, transaction),
            None => self.changes.end_change(op, transaction),
        }
    }

    fn end_unpaired(&mut self) {
        self.fault = Some(Error::stale("its change table has a row that makes no sense where it stands").into());
        self.end(Op::Fault);
    }

    fn end_pair(&mut self, mut before: Vec<Held>, after: &[Held]) {
        let mut has_moved = !self.is_keyed;
        for ((field, old), new) in self.fields.iter().zip(&mut before).zip(after) {
            // A large value that stayed is left out of the first half.
            if *old == Held::Null && !self.was_set(field.ordinal) && field.is_identity {
                *old = new.clone();
            }
            has_moved |= field.is_identity && old != new;
        }
        if has_moved {
            before.iter().enumerate().for_each(|(index, held)| self.push(index, held.value(), false));
            self.end(Op::Before);
        }
        after.iter().enumerate().for_each(|(index, held)| self.push(index, held.value(), true));
        self.end(Op::Update);
    }
}

impl Cells for ChangeRows<'_> {
    #[inline(always)]
    fn put(&mut self, column: usize, value: Value) {
        self.bytes += value.weight();
        match (column, value) {
            (0, Value::Bytes(bytes)) => self.lsn = Lsn::from_bytes(bytes),
            (1, Value::Bytes(bytes)) => self.seqval = Lsn::from_bytes(bytes),
            (2, Value::Integer(operation)) => self.operation = operation,
            (3, Value::Bytes(bytes)) => bytes.clone_into(&mut self.mask),
            (0..=3, _) => {}
            (_, value) if self.wants_before_images && self.operation >= BEFORE => self.held.push(value.hold()),
            (_, value) => self.push(column - HEADER.len(), value, self.operation == AFTER),
        }
    }

    fn end_row(&mut self) {
        let (place, held) = ([self.lsn, self.seqval], std::mem::take(&mut self.held));
        match (std::mem::take(&mut self.operation), self.before.take()) {
            (DELETE, None) => self.end(Op::Delete),
            (INSERT, None) => self.end(Op::Insert),
            (BEFORE, None) => self.before = Some((place, held)),
            (AFTER, None) if !self.wants_before_images => self.end(Op::Update),
            (AFTER, Some((first, before))) if first == place => self.end_pair(before, &held),
            _ => self.end_unpaired(),
        }
        self.mask.clear();
    }

    fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }
}
