//! What the engine asks of a lake or warehouse.

use std::any::Any;

use arrow_array::{ArrayRef, RecordBatch};
use serde::{Deserialize, Serialize};

use crate::{
    Bill, Checkpoint, Column, Error, Finding, Month, Move, Op, OutputSchema, PipelineRecord, Result, Spell, Stop,
    TableName,
};

/// The right to write a pipeline's tables, good until a record with a later epoch is saved.
#[derive(Clone, Debug)]
pub struct Lease {
    pub pipeline: String,
    pub epoch: u64,
    /// About how much memory a writer or stager may use while it works.
    pub memory: usize,
}

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Batches of rows, each row with the index of the key that found it.
pub type Matches = Box<dyn Iterator<Item = Result<(Vec<usize>, RecordBatch)>> + Send>;

/// Rows that are written but in no table yet. Dropping this discards them.
pub type Staged = Box<dyn Any + Send>;

/// Where a warehouse differs from a lake.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// Writing is cheap and reading is not. Its writers take [`revise`](TableWriter::revise), and show their
    /// commits only on [`apply`](TableWriter::apply).
    pub defers: bool,
    /// Once its writers are [flushed](TableWriter::flush), a commit takes a while but little memory.
    pub is_remote: bool,
    /// It follows a table's [arrangement](crate::Arrangement).
    pub arranges: bool,
    /// Readers get only the journal, so that must hold the copy too. Its entries never change, nor can they be read back.
    pub is_feed: bool,
    pub holds_json: bool,
    /// Times of day land as text.
    pub lacks_time: bool,
    /// Its text cannot hold the character NUL.
    pub lacks_nul: bool,
    /// Its floats hold neither NaN nor the infinities.
    pub lacks_nan: bool,
    /// Decimals with more places than this land as text.
    pub most_scale: Option<u8>,
    /// Its text and binary columns are to be [large](crate::Variety).
    pub has_large_values: bool,
    /// Values over the [limit](crate::Variety::most_bytes) are to be left out, where it would refuse them.
    pub nulls_oversized: bool,
}

/// A source's type, which a destination of the same kind can give its column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnType {
    /// Becomes the [`Column::source_type`] of the layout.
    pub name: String,
    /// Only the source's text says all about its values.
    pub is_text: bool,
}

/// One pipeline's view of a destination. Tables go by their source names.
pub trait Destination: Send + Sync {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// For a source's column, if the destination keeps its type, and so holds every value. `before` is that column in
    /// the layout that is to evolve, whose stored values must all fit too. Asks no server.
    fn own_type(&self, _column: &Column, _before: Option<&Column>) -> Option<OwnType> {
        None
    }

    /// Refuses a table that it could not hold. Asks no server.
    fn vet(&self, _table: &TableName, _schema: &OutputSchema) -> Result<()> {
        Ok(())
    }

    /// Makes another program's table the pipeline's own, if there is one and the settings say so. It gets this
    /// checkpoint, with any columns that only it has as retired ones. Returns whether it did.
    fn take_over(&self, _table: &TableName, _lease: &Lease, _checkpoint: &Checkpoint) -> Result<bool> {
        Ok(false)
    }

    /// Changes nothing.
    fn check(&self) -> Vec<Finding>;

    fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>>;

    /// Saves durably if the stored record's epoch is `expected_epoch` (zero for none). Otherwise
    /// fails as [`Fenced`](crate::ErrorKind::Fenced).
    fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()>;

    /// `None` if there is no such table; an error if there is one that Wakeline did not make.
    fn load_checkpoint(&self, table: &TableName) -> Result<Option<Checkpoint>>;

    /// Finishes what a crash just after a commit or a rename left undone, such as a pointer for readers.
    fn recover(&self, _table: &TableName, _lease: &Lease) -> Result<()> {
        Ok(())
    }

    /// Opens a table, which need not exist yet. Under an epoch other than the stored one, all but a
    /// commit works, and the pipeline's own writer is not disturbed.
    fn open(&self, table: &TableName, lease: &Lease) -> Result<Box<dyn TableWriter>>;

    /// The rows that readers see, in the layout of [`OutputSchema::arrow`].
    fn scan(&self, table: &TableName) -> Result<Option<Batches>>;

    /// The same, but it may end after this many rows.
    fn peek(&self, table: &TableName, _rows: usize) -> Result<Option<Batches>> {
        self.scan(table)
    }

    /// The times that it has kept a warehouse busy since the last call.
    fn take_spells(&self) -> Vec<Spell> {
        Vec::new()
    }

    /// What it has billed from the start of this month on, or `None` if it keeps no such records. Asking may cost.
    fn bills(&self, _since: Month) -> Result<Option<Vec<Bill>>> {
        Ok(None)
    }

    /// For the end of a single run, when no writer is open: waits for the upkeep that is due.
    fn finish_upkeep(&self, _stop: &Stop) {}

    /// Whether two source tables would land under one name.
    fn is_one_place(&self, one: &TableName, other: &TableName) -> bool {
        one == other
    }

    /// Refuses a source table's new name if nothing takes the old one, and the settings need that. Asks no server.
    fn vet_new_name(&self, _from: &TableName, _to: &TableName) -> Result<()> {
        Ok(())
    }

    /// Fails as [`Blocked`](crate::ErrorKind::Blocked), and soon, if others' locks or a lack of rights would hold up a
    /// [`rename`](Self::rename) now. Either table may or may not exist, and neither changes.
    fn rehearse_rename(&self, _from: &TableName, _to: &TableName, _lease: &Lease) -> Result<()> {
        Ok(())
    }

    /// In place of a rename whose `from` does not hold the table: earlier settings may have put it elsewhere.
    fn reclaim(&self, _rename: &Move, _lease: &Lease) -> Result<()> {
        Ok(())
    }

    /// Gives a table another name atomically, with its rows and checkpoint. Writers opened before can
    /// commit nothing more.
    ///
    /// Fails as [`Blocked`](crate::ErrorKind::Blocked) if `to` is another table, and as
    /// [`Stale`](crate::ErrorKind::Stale) if there is no `from`.
    fn rename(&self, from: &TableName, to: &TableName, lease: &Lease) -> Result<()>;
}

/// What a commit shows to readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Publish {
    /// Nothing: the work goes to the shadow table.
    Nothing,
    /// The table as it now is. A shadow takes its place.
    Table,
}

/// Changes to a table that has a key, in the order of the log.
pub struct Revisions {
    /// In the table's layout. Of a deletion, only the key and Wakeline's own columns count.
    pub rows: RecordBatch,
    pub each: Vec<Revision>,
    /// For the rows that have moved, their key at the origin.
    pub former_keys: Vec<ArrayRef>,
    /// The table as it is just before these is the origin, for these and for later ones.
    pub sets_origin: bool,
    pub strictness: Strictness,
}

pub struct Revision {
    /// An insert, an update or a deletion. A row that changes its key is deleted and inserted.
    pub op: Op,
    /// The columns that keep their values.
    pub unsent: Vec<usize>,
    /// Those values are in the row that had its former key at the origin, and not in the row that has its key.
    pub has_moved: bool,
}

/// Which changes show that a table is [stale](crate::ErrorKind::Stale).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strictness {
    /// An insert of a key that it has, and an update or deletion of one that it lacks.
    Exact,
    /// An update of a key that it lacks.
    Updates,
    Loose,
}

/// Changes one table, or its shadow while it has one.
///
/// Each call sees the calls before it. Nothing lasts until [`commit`](Self::commit); after any error
/// the writer is dropped and the table opened again. Dropping it discards the work since the last commit.
pub trait TableWriter: Send {
    /// The last one committed.
    fn checkpoint(&self) -> Option<&Checkpoint>;

    /// For a feed's new journal, an era after all that earlier tables of its name have left there.
    fn first_era(&self) -> u32 {
        0
    }

    /// Starts an empty shadow table, in place of any earlier one.
    fn start_shadow(&mut self, schema: &OutputSchema) -> Result<()>;

    /// Changes the columns in place. `from[i]` is the present column that column `i` continues; with `None`
    /// it is new, and NULL in existing rows. A column that nothing continues is dropped.
    ///
    /// Returns false, having changed nothing, if any of it cannot be done in place.
    fn alter(&mut self, schema: &OutputSchema, from: &[Option<usize>]) -> Result<bool>;

    /// Goes on from the table as it is stored now, with whatever another program did to its rows, and
    /// discards uncommitted work. Returns whether there were such edits.
    ///
    /// Edits that cannot be read fail as [`Stale`](crate::ErrorKind::Stale).
    fn accept_foreign_edits(&mut self) -> Result<bool>;

    /// A way to write rows on another thread, for [`adopt`](Self::adopt).
    fn stager(&self) -> Result<Box<dyn Stager>>;

    fn adopt(&mut self, staged: Staged) -> Result<()>;

    fn append(&mut self, rows: &RecordBatch) -> Result<()>;

    /// Removes rows by their identity columns: every row that has one of these keys or, in a
    /// multiset, one row for each. Returns how many keys matched nothing, if that is known.
    fn remove(&mut self, keys: &[ArrayRef]) -> Result<Option<usize>>;

    /// Only for a destination that [defers](Capabilities::defers). With soft deletes, a deletion flags its row.
    fn revise(&mut self, _revisions: &Revisions) -> Result<()> {
        Err(Error::internal("this destination takes no revisions"))
    }

    /// The rows that have these keys at the time of the call, one for each key that has any.
    fn previous(&mut self, keys: &[ArrayRef]) -> Result<Matches>;

    /// The rows at the time of the call, in pieces that open when first read, on any thread. They stay
    /// as they are until the writer commits or is dropped.
    fn scan(&mut self) -> Result<Vec<Batches>>;

    fn truncate(&mut self) -> Result<()>;

    /// Removes rows whose timestamp `column` is below `before`, in microseconds, as far as that is cheap:
    /// some may stay. NULL is below nothing. Returns whether it removed any.
    fn expire(&mut self, column: usize, before: i64) -> Result<bool>;

    /// How many rows there are, uncommitted work included. A destination that defers may have to guess, but
    /// says none only if it is sure.
    fn rows(&self) -> u64;

    /// Makes the work and the checkpoint durable together, or neither. After an error it may be either.
    ///
    /// [`Checkpoint::output`] must be the present layout.
    fn commit(&mut self, checkpoint: &Checkpoint, publish: Publish) -> Result<()>;

    /// For when its work changed nothing and will not be committed: lets go of what that work holds.
    fn rest(&mut self) {}

    /// Sends what it holds in memory, so that a commit only waits.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Shows readers all that was published. There must be no uncommitted work.
    fn apply(&mut self) -> Result<()> {
        Ok(())
    }
}

pub trait Stager: Send {
    fn append(&mut self, rows: &RecordBatch) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<Staged>;
}
