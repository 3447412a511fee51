//! What the engine asks of a database.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};
use serde::{Deserialize, Serialize};

use crate::{
    Changes, Column, Error, Fault, Finding, Position, Result, Selection, Stop, TableName, TableSchema, Visibility,
};

/// Which database this is, and which branch of its history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub database: String,
    pub lineage: String,
}

/// A piece of a table with storage of its own, such as a partition. The engine only compares the texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub id: String,
    /// Changes if capture was interrupted, however briefly.
    pub capture: String,
    /// Changes when the rows move.
    pub storage: String,
    /// Changes when a column is altered. If `storage` changes with it, values may have been rewritten.
    pub definition: String,
    /// Changes after anything else that the log may not have told truly, such as a spell without the key.
    pub trust: String,
    /// It has no rows, and the log may not say how that came about.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_emptied: bool,
}

/// A table as the catalog has it. It is stored, and must be all that decoding the table's log takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// Outlives a rename.
    pub id: String,
    /// In the order of their ids.
    pub schema: TableSchema,
    /// The highest id that any column has had.
    pub last_column: i64,
    pub parts: Vec<Part>,
}

/// What a table was when it was last committed, if it has been altered since.
#[derive(Clone, Debug)]
pub struct Earlier {
    pub described: Description,
    /// It was still so at this position.
    pub since: Position,
    /// Before this, the log may hold rows of that shape, or of any that the table had on the way.
    pub until: Position,
    /// By the id of a dropped column, the retired column that takes the values it still had in the log.
    pub dropped: BTreeMap<i64, usize>,
}

#[derive(Clone, Debug)]
pub struct SourceTable {
    pub name: TableName,
    pub described: Description,
    /// What to deliver. The engine may leave columns out, reorder and retype them, give a key, and add
    /// retired columns. Those are NULL in a new row and unsent in an update.
    pub schema: TableSchema,
    pub earlier: Option<Earlier>,
    /// Ids of the columns that gave existing rows a value when they were added.
    pub prefilled: BTreeSet<i64>,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
    /// Its log has only each key's last change between two readings, and may repeat one. A deletion has only the key.
    pub net_changes: bool,
    /// Its log starts here, if that may be later than [`Source::log_end`].
    pub captured_from: Position,
    /// The engine masks its key, so no [`Chunk`] may hold a value of that.
    pub hides_key: bool,
    /// Ids of the columns that keep their [own type](crate::OwnType), where equal texts may be different values.
    pub own_types: BTreeSet<i64>,
    /// For [`Source::stream`]: its changes before this are not wanted.
    pub read_from: Position,
    /// Why its changes cannot be followed.
    pub problem: Option<Error>,
    /// Why it cannot be copied.
    pub unreadable: Option<Error>,
    pub warnings: Vec<Finding>,
    /// Whatever else the connector needs to copy the table. Not stored.
    pub native: Arc<dyn Any + Send + Sync>,
}

impl SourceTable {
    /// With nothing known but its description, which is how a dropped table's log is read to its end.
    pub fn new(name: TableName, described: Description) -> Self {
        Self {
            name,
            schema: described.schema.clone(),
            described,
            earlier: None,
            prefilled: BTreeSet::new(),
            estimated_rows: None,
            estimated_bytes: None,
            net_changes: false,
            captured_from: Position(0),
            hides_key: false,
            own_types: BTreeSet::new(),
            read_from: Position(0),
            problem: None,
            unreadable: None,
            warnings: Vec::new(),
            native: Arc::new(()),
        }
    }

    /// The source's own account of a column of [`Self::schema`] that the table still has.
    pub fn source_column(&self, index: usize) -> Result<&Column> {
        let column = self.schema.columns.get(index).and_then(|column| self.described.schema.column(column.id));
        column.ok_or_else(|| Error::internal("a column that the source lacks was asked for"))
    }

    /// The column whose values in the log fill this one of [`Self::schema`]. It may have been dropped since.
    pub fn logged_column(&self, index: usize) -> Option<&Column> {
        let column = self.schema.columns.get(index)?;
        if !column.retired {
            return self.described.schema.column(column.id);
        }
        let earlier = self.earlier.as_ref().filter(|earlier| earlier.dropped.get(&column.id) == Some(&index))?;
        earlier.described.schema.column(column.id)
    }

    /// What it was, if the log at `position` may hold rows of an earlier shape.
    #[inline]
    pub fn earlier_at(&self, position: Position) -> Option<&Earlier> {
        self.earlier.as_ref().filter(|earlier| position < earlier.until)
    }
}

/// A share of a table's rows, in the connector's own notation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk(pub String);

/// Of a database that keeps changes for a time, whether or not they have been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keeping {
    /// How long ago the newest commit that can be streamed for sure was made.
    pub capture_lag: Option<Duration>,
    pub retention: Option<Duration>,
}

/// Takes rows in the layout of [`TableSchema::arrow`], a few megabytes at a time.
pub type RowSink<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<(), Fault>;

/// One pipeline's view of a database. Calls block, and may come from several threads at once.
pub trait Source: Send + Sync {
    /// Fails if the server cannot be followed at all. Only this call may move to another server; after a
    /// move, calls other than [`Self::verify_history`] may fail until [`Self::log_start`] has succeeded.
    fn origin(&self) -> Result<Origin>;

    /// Fails unless the log now served continues the one that was read up to `position`.
    fn verify_history(&self, lineage: &str, position: Position) -> Result<()>;

    /// Prerequisites and hazards that are not about one table. Changes nothing.
    fn check(&self) -> Vec<Finding>;

    /// The selected tables as they are now. Changes nothing and takes no locks.
    fn describe(&self, selection: &Selection) -> Result<Vec<SourceTable>>;

    /// Has the database capture the selected tables that are safe to capture, and no others; then
    /// describes them.
    fn capture(&self, selection: &Selection) -> Result<Vec<SourceTable>>;

    /// Whether a stored value reads the same after its column changed type without a rewrite.
    fn keeps_values(&self, before: &Column, after: &Column) -> bool;

    /// Whether a part that is being captured is known to have no row, not even an uncommitted one. Then the log
    /// has all that it will ever hold.
    fn is_blank(&self, _part: &Part) -> bool {
        false
    }

    /// Whether any row may have a value in this column of [`SourceTable::prefilled`].
    fn has_values(&self, _table: &SourceTable, _column: &Column) -> bool {
        true
    }

    /// The earliest position that can be streamed from, or `None` if no log is being kept. Waits
    /// out a dead reader of the log and refuses to compete with a live one.
    ///
    /// The defaults of this, [`Self::create_log`] and [`Self::has_log`] are for a database that keeps changes by time,
    /// for any reader. Its stream must find out how far back they go; see [`ChangeStream::take_lost`].
    fn log_start(&self) -> Result<Option<Position>> {
        Ok(Some(Position(0)))
    }

    /// Has the database keep its log from now on. Called only when [`Self::log_start`] is `None`.
    fn create_log(&self) -> Result<()> {
        Ok(())
    }

    /// What the database calls this pipeline's hold on its log.
    fn log_name(&self) -> String;

    /// Whether the database has a hold of this name.
    fn has_log(&self, _name: &str) -> Result<bool> {
        Ok(false)
    }

    /// How far the log reaches, found cheaply; the last few commits may lie beyond it.
    fn log_end(&self) -> Result<Position>;

    /// A position after every commit so far, which a stream will reach without further writes.
    fn current_position(&self) -> Result<Position>;

    /// Whether commits reach the log late, so that [`Self::current_position`] waits for seconds. Calls that wait
    /// together cost no more than one.
    fn capture_lags(&self) -> bool {
        false
    }

    fn keeping(&self) -> Result<Keeping> {
        Ok(Keeping::default())
    }

    /// How to have changes kept for at least this long.
    fn retention_remedy(&self, _wanted: Duration) -> String {
        String::new()
    }

    /// The size of the log between two positions, if the database can tell.
    fn log_bytes(&self, _from: Position, _to: Position) -> Option<u64> {
        None
    }

    /// The size of the log that the database keeps for this pipeline.
    fn log_held(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// How many more bytes of log can be written before the database drops what this pipeline needs,
    /// and the limit that makes it do so. `None` if there is no limit, or no log is being kept.
    fn log_headroom(&self) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }

    /// A source whose copies are not exact must allow several streams at once.
    fn begin_copy(&self, table: &SourceTable, cancel: &Stop) -> Result<Arc<dyn TableCopy>>;

    /// For a table that only an exact copy will do for, even if the database pays more for that.
    fn begin_exact_copy(&self, table: &SourceTable, cancel: &Stop) -> Result<Arc<dyn TableCopy>> {
        self.begin_copy(table, cancel)
    }

    /// Reads the rows that now have these keys.
    fn read_keys(&self, table: &SourceTable, keys: &[ArrayRef], sink: RowSink) -> Result<(), Fault>;

    /// Follows `tables`, starting with the first transaction at or after `from`. A row of a shape that
    /// cannot be told for sure comes after a [`Fault::Doubt`], as the best guess.
    fn stream(&self, tables: &[Arc<SourceTable>], from: Position) -> Result<Box<dyn ChangeStream>>;

    /// Removes what Wakeline made in the database, and names each thing removed.
    fn teardown(&self, made_logs: &BTreeSet<String>) -> Result<Vec<String>>;
}

/// A reading of one table.
pub trait TableCopy: Send + Sync {
    /// The transactions that every chunk contains.
    fn visibility(&self) -> Visibility;

    /// Whether the chunks contain no others, being read from one snapshot.
    fn is_exact(&self) -> bool;

    /// Divides the table among this many readers.
    fn plan(&self, readers: usize) -> Result<Vec<Chunk>>;

    /// Whether the chunk has rows of this part.
    fn covers(&self, _chunk: &Chunk, _part: &Part) -> bool {
        true
    }

    /// The chunk may come from an earlier copy's plan, if [`Part::storage`] has not changed since.
    fn read(&self, chunk: &Chunk, sink: RowSink) -> Result<(), Fault>;
}

/// About what a change takes beyond its row, for [`ChangeStream::buffered_bytes`].
pub const CHANGE_OVERHEAD: usize = 40;

/// The log, decoded. It stays connected however long the engine leaves it alone.
pub trait ChangeStream: Send {
    /// Decodes what has arrived, waiting up to `wait` for something to.
    fn read(&mut self, wait: Duration) -> Result<()>;

    /// About how much memory the decoded changes take.
    fn buffered_bytes(&self) -> usize;

    /// Every transaction before this has been decoded whole.
    fn reached(&self) -> Position;

    /// The same for one table, which may be behind the others.
    fn reached_by(&self, _table: &SourceTable) -> Position {
        self.reached()
    }

    /// The tables whose changes the database dropped before they were read. Nothing more comes for them.
    fn take_lost(&mut self) -> Vec<TableName> {
        Vec::new()
    }

    /// Hands over the decoded changes, some of which may lie beyond [`Self::reached`]. The stream never stands
    /// between two such changes of one batch.
    fn take(&mut self) -> Result<Vec<(TableName, Changes)>>;

    /// Lets the database drop the log before `position`.
    fn release(&mut self, position: Position) -> Result<()>;
}
