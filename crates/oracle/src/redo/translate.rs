//! Turns one table's committed statements into changes.
//!
//! Redo has large objects in pieces, under placeholder ROWIDs, and only if they changed. So a statement that touches
//! one, or that moves its row to another key, has them all read by key as of its commit. If the row has left that
//! key by then, a later statement of the same transaction has removed it, or reads them again.

use std::sync::Arc;

use hashbrown::HashMap;
use wakeline_core::{
    CHANGE_OVERHEAD, Changes, ChangesBuilder, Error, ErrorKind, Fault, Op, Result, RowsBuilder, SourceTable,
    Transaction,
};
use xxhash_rust::xxh3::xxh3_64;

use super::REPORT;
use super::columns::{Columns, Field, Unplaced};
use super::ddl::{self, Effect};
use super::statement::{Form, Literal, Pairs, Statement, Unparsed};
use crate::values::{Decoder, Family, Storage, Value, types};

/// How many rows of one transaction are watched for landing on a key that another has yet to leave.
const MOST_MOVES: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Insert,
    Update,
    Delete,
    /// A write to large objects alone.
    Touch,
    Ddl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Redo<'a> {
    pub step: Step,
    pub scn: u64,
    pub rowid: &'a str,
    /// Its columns may be numbered, not named.
    pub lacks_dictionary: bool,
    pub text: &'a str,
}

/// Gives the current row the large objects of the row with this key, if there is one. Returns their size.
pub type LargeObjects<'a> = &'a mut dyn FnMut(&[String], &mut RowsBuilder) -> Result<usize, Fault>;

/// By field, the value that a statement gives it.
type Image<'a, 'b> = Vec<Option<&'a Literal<'b>>>;

pub struct Translator {
    pub table: Arc<SourceTable>,
    storage: Storage,
    columns: Columns,
    /// The key's fields, in its order.
    key: Vec<usize>,
    has_large: bool,
    /// The retired columns that redo does not have.
    absent: Vec<usize>,
    changes: ChangesBuilder,
    row_overhead: usize,
    bytes: usize,
    /// The transaction that the next two fields are about.
    transaction: u64,
    /// Hashes of the keys that rows moved to, and of those rows' ROWIDs.
    moves: HashMap<u64, u64>,
    /// The key of the last change, if its large objects were read.
    just_read: Option<Vec<String>>,
}

impl From<Unplaced> for Fault {
    fn from(_: Unplaced) -> Self {
        Error::stale("its redo is older than its columns, and does not tell which of them some values belong to").into()
    }
}

/// Calls `take` with the value that a literal stands for.
#[inline(always)]
fn with_value<T>(
    storage: Storage,
    decoder: &Decoder,
    literal: &Literal,
    take: impl FnOnce(Value) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let unreadable = || Error::blocked(format!("LogMiner does not show a value of column {}", decoder.name), REPORT);
    match literal {
        Literal::Null => take(Value::Null),
        Literal::Text(text) => take(Value::Text(text)),
        Literal::Hex(digits) => {
            let bytes = hex::decode(digits).map_err(|_| unreadable())?;
            if decoder.family == Family::Raw {
                return take(Value::Bytes(&bytes));
            }
            let cause = || format!("column {} has a value in older redo that cannot be read as stored", decoder.name);
            take(Value::Text(&storage.text(decoder.family, &bytes).ok_or_else(|| Error::stale(cause()))?))
        }
        Literal::EmptyLarge | Literal::Unsupported => Err(unreadable().into()),
    }
}

impl Translator {
    pub fn new(table: Arc<SourceTable>, storage: Storage) -> Self {
        let (columns, mut changes) = (Columns::new(&table), ChangesBuilder::new(&table.schema));
        let field = |column: &usize| columns.fields.iter().position(|field| field.decoder.column == *column);
        Self {
            key: table.schema.key.iter().filter_map(field).collect(),
            has_large: columns.fields.iter().any(Field::is_live_large),
            absent: (0..table.schema.columns.len()).filter(|column| field(column).is_none()).collect(),
            row_overhead: changes.rows().row_overhead() + CHANGE_OVERHEAD,
            table,
            storage,
            columns,
            changes,
            bytes: 0,
            transaction: 0,
            moves: HashMap::new(),
            just_read: None,
        }
    }

    /// About how much memory the changes so far take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn take(&mut self) -> Result<Option<Changes>> {
        self.bytes = 0;
        (!self.changes.is_empty()).then(|| self.changes.finish()).transpose()
    }

    pub fn fail(&mut self, fault: &Fault, transaction: Transaction) {
        self.bytes += self.row_overhead + 200;
        self.changes.end_with_fault(fault, transaction);
    }

    /// What is wrong with the statement becomes a fault among the changes. An error is one that may pass.
    pub fn add(&mut self, redo: &Redo, transaction: Transaction, large: LargeObjects) -> Result<()> {
        if std::mem::replace(&mut self.transaction, transaction.id) != transaction.id {
            (self.moves, self.just_read) = Default::default();
        }
        let outcome = match redo.step {
            Step::Ddl => self.add_ddl(redo.text, transaction),
            _ => self.add_dml(redo, transaction, large),
        };
        match outcome {
            Ok(()) => {}
            Err(Fault::Error(error)) if error.kind == ErrorKind::Passing => return Err(error),
            Err(Fault::Error(error)) => self.fail(&error.context(format!("at SCN {}", redo.scn)).into(), transaction),
            Err(fault) => self.fail(&fault, transaction),
        }
        Ok(())
    }

    fn add_ddl(&mut self, sql: &str, transaction: Transaction) -> Result<(), Fault> {
        let freed = match ddl::effect(sql) {
            Effect::None => return Ok(()),
            Effect::Truncate => {
                self.end(Op::Truncate, transaction);
                return Ok(());
            }
            Effect::Unlogged(cause) => return Err(Error::stale(cause).into()),
            Effect::RenamesColumn(name) => vec![name],
            Effect::DropsColumns(names) => self.columns.note_drop().map(|()| names)?,
        };
        match freed.iter().find(|name| self.columns.is_live(name)) {
            Some(name) => Err(Error::stale(format!("column {name} gave up its name, which another may have")).into()),
            None => Ok(()),
        }
    }

    fn image<'a, 'b>(&mut self, pairs: &'a Pairs<'b>, redo: &Redo, at: Transaction) -> Result<Image<'a, 'b>, Fault> {
        let (mut image, mut likely) = (vec![None; self.columns.fields.len()], 0);
        for (name, literal) in pairs {
            let number = redo.lacks_dictionary.then(|| name.strip_prefix("COL ")?.parse().ok()).flatten();
            let field = match number {
                Some(number) => self.columns.numbered(number, *literal != Literal::Null, at.position)?,
                None => self.columns.named(name, likely),
            };
            if let Some(field) = field {
                if image[field].replace(literal).is_some_and(|other| other != literal) {
                    return Err(Error::blocked(format!("a statement in redo has column {name} twice"), REPORT).into());
                }
                likely = field + 1;
            }
        }
        Ok(image)
    }

    fn key_texts(&self, image: &Image) -> Result<Vec<String>, Fault> {
        let text = |&field: &usize| {
            let (decoder, literal) = (&self.columns.fields[field].decoder, image[field].unwrap_or(&Literal::Null));
            with_value(self.storage, decoder, literal, |value| Ok(decoder.canonical(value)?.into_owned()))
        };
        self.key.iter().map(text).collect()
    }

    fn add_dml(&mut self, redo: &Redo, transaction: Transaction, large: LargeObjects) -> Result<(), Fault> {
        let statement = Statement::parse(redo.text).map_err(|Unparsed { expected, offset }| {
            Error::blocked(format!("a statement in redo cannot be parsed: byte {offset} is not {expected}"), REPORT)
        })?;
        if self.has_large {
            types::require_key_for_large(&self.table)?;
        }
        let (mut new, old) =
            (self.image(&statement.set, redo, transaction)?, self.image(&statement.old, redo, transaction)?);
        let mut large_values = self.columns.fields.iter().zip(&new).filter(|(field, _)| field.is_live_large());
        let mut reads_large = self.has_large && large_values.any(|(_, new)| new.is_some_and(|it| *it != Literal::Null));
        // Numbered columns may be from before one was added.
        let needs_all = self.key.is_empty() && !redo.lacks_dictionary;
        let lacks_old = statement.old.is_empty()
            || self.key.iter().any(|&field| old[field].is_none())
            || needs_all && self.columns.fields.iter().zip(&old).any(|(field, old)| !field.is_retired && old.is_none());
        if statement.form != Form::Insert && lacks_old {
            return Err(Error::stale("a change in redo lacks its key, as it does without supplemental logging").into());
        }
        let just_read = self.just_read.take();
        self.bytes += redo.text.len() / 2;

        let op = match statement.form {
            Form::Insert => Op::Insert,
            Form::Delete => return self.put(&old, Op::Delete, false).map(|()| self.end(Op::Delete, transaction)),
            Form::Update | Form::Locate if redo.step == Step::Touch => {
                if !self.has_large || just_read == Some(self.key_texts(&old)?) {
                    self.just_read = just_read;
                    return Ok(());
                }
                // Its other values may be from before or after a change that the same statement made.
                self.key.iter().for_each(|&field| new[field] = old[field]);
                reads_large = true;
                Op::Update
            }
            Form::Update | Form::Locate => {
                let is_keyless = self.key.is_empty();
                let has_moved = self.key.iter().any(|&field| new[field].is_some_and(|new| Some(new) != old[field]));
                for ((new, old), field) in new.iter_mut().zip(&old).zip(&self.columns.fields) {
                    let is_doubtful = |old: &&Literal| {
                        field.decoder.family.is_large()
                            || **old == Literal::Null && field.has_default && !field.decoder.is_key && !is_keyless
                    };
                    *new = new.or(old.filter(|old| !is_doubtful(old)));
                }
                if has_moved {
                    self.note_move(&old, &new, redo.rowid)?;
                }
                if has_moved || is_keyless {
                    self.put(&old, Op::Before, false)?;
                    self.end(Op::Before, transaction);
                }
                reads_large |= has_moved && self.has_large;
                Op::Update
            }
        };
        self.put(&new, op, reads_large)?;
        if reads_large {
            let key = self.key_texts(&new)?;
            self.bytes += large(&key, self.changes.rows())?;
            self.just_read = Some(key);
        }
        self.end(op, transaction);
        Ok(())
    }

    /// Oracle checks a key at the end of a statement, so within one, as in `SET id = id + 1`, two rows may share it.
    fn note_move(&mut self, old: &Image, new: &Image, rowid: &str) -> Result<(), Fault> {
        let hash = |image| self.key_texts(image).map(|texts| xxh3_64(texts.join("\0").as_bytes()));
        let (from, to, row) = (hash(old)?, hash(new)?, xxh3_64(rowid.as_bytes()));
        if self.moves.remove(&from).is_some_and(|other| other != row) || self.moves.len() >= MOST_MOVES {
            return Err(Error::stale("one statement may have moved rows onto each other's keys").into());
        }
        self.moves.insert(to, row);
        Ok(())
    }

    fn put(&mut self, image: &Image, op: Op, reads_large: bool) -> Result<(), Fault> {
        let may_be_unsent = |field: &Field| op == Op::Update && (!self.key.is_empty() || field.is_retired);
        for (field @ Field { decoder, .. }, literal) in self.columns.fields.iter().zip(image) {
            let is_large = decoder.family.is_large();
            match literal.filter(|literal| !is_large || **literal == Literal::Null) {
                _ if is_large && reads_large && !field.is_retired => {}
                Some(literal) => {
                    with_value(self.storage, decoder, literal, |it| decoder.push(self.changes.rows(), it))?
                }
                None if may_be_unsent(field) => self.changes.mark_unsent(decoder.column),
                None => {}
            }
        }
        if op == Op::Update {
            self.absent.iter().for_each(|&column| self.changes.mark_unsent(column));
        }
        Ok(())
    }

    fn end(&mut self, op: Op, transaction: Transaction) {
        self.bytes += self.row_overhead;
        self.changes.end_change(op, transaction);
    }
}
