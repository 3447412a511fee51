//! What one kind of database supplies.
//!
//! Tables given as `&str` are SQL already: quoted names, or a query in brackets. All other names are plain.

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use serde::{Deserialize, Serialize};
use wakeline_core::{Capabilities, Column, Finding, Lease, OwnType, Result, TableName};

use crate::Warehouse;

/// A column as a table stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// As the engine has it.
    pub column: Column,
    /// The column's name, shortened if need be.
    pub name: String,
    pub storage: Storage,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    /// As in a CAST.
    pub sql_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
    /// It is the source's own type, so it also holds the values that its [`Column::kind`] cannot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own: bool,
    /// For the dialect's own use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub wire: String,
}

impl Storage {
    /// What follows the type in a definition, or follows a CAST. Empty if it names no collation.
    pub fn collate_clause(&self) -> String {
        self.collation.as_ref().map(|collation| format!(" COLLATE {collation}")).unwrap_or_default()
    }
}

/// One column's values on their way in.
#[derive(Clone)]
pub struct Values {
    pub array: ArrayRef,
    /// Only for an [own](Storage::is_own) type. Where it is not NULL, the source's text for the true value.
    pub exact: Option<StringArray>,
}

/// A column as the database's catalog has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub name: String,
    /// Its `sql_type` and `collation` alone.
    pub storage: Storage,
    /// The database numbers it.
    pub is_identity: bool,
}

/// How two values are compared. In each way NULL equals NULL, unless that is said not to occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// Exactly, and so that an index on the first serves. Neither is NULL.
    Key,
    /// Exactly, for any type. It is never unknown, so NOT can go before it.
    Exact,
    /// As `Exact`, but numbers go by their values alone.
    Value,
}

/// One change to a table's columns.
pub enum Alteration<'a> {
    Add(&'a Field),
    Drop(&'a str),
    Rename(&'a str, &'a str),
    /// To a type that holds every value of its present one, and with NULL allowed. It is in no index of Wakeline's.
    Retype(&'a Field),
}

pub trait Dialect: Send + Sync {
    /// Returns a session that is in no transaction.
    fn connect(&self) -> Result<Box<dyn Session>>;

    fn capabilities(&self) -> Capabilities;

    /// If it is one, which may be known only once it has connected.
    fn warehouse(&self) -> Option<&dyn Warehouse> {
        None
    }

    /// See [`Destination::own_type`](wakeline_core::Destination::own_type). Asked only if the source is of this kind.
    fn own_type(&self, column: &Column, before: Option<&Column>) -> Option<OwnType>;

    /// In bytes.
    fn longest_name(&self) -> usize;

    /// Whether names that differ only in case may be one.
    fn ignores_case(&self) -> bool;

    /// The schema that stands in for one of this name, if it can have none.
    fn schema<'a>(&self, name: &'a str) -> &'a str {
        name
    }

    fn name(&self, name: &str) -> String;

    fn table(&self, table: &TableName) -> String {
        format!("{}.{}", self.name(&table.schema), self.name(&table.name))
    }

    /// A constant.
    fn text(&self, text: &str) -> String;

    /// A constant for a time with a zone, given in microseconds since 1970.
    fn time(&self, micros: i64) -> String;

    /// The type for text of any length.
    fn long_text(&self) -> &'static str;

    /// What a session calls its own table of this name, which has only letters, digits and underscores.
    fn temporary(&self, name: &str) -> String;

    /// Makes a [temporary](Self::temporary) table exist and be empty. If it exists, it has these columns.
    fn reset_temporary(&self, table: &str, definitions: &str) -> String;

    /// A condition on two expressions that have this field's type.
    fn same(&self, field: &Field, one: &str, other: &str, likeness: Likeness) -> String;

    /// A condition that `value` is the same key as one that `query` gives, if there is one that looks them up in the
    /// index's own order. It may be very slow without an index.
    fn among_keys(&self, _field: &Field, _value: &str, _query: &str) -> Option<String> {
        None
    }

    /// A user's column, ready to be cast back to the type that its values came from.
    fn read_back(&self, column: &str, _storage: &Storage) -> String {
        column.into()
    }

    /// An order for the rows of a table called `t`. Of equal rows, the first is the one that is found and removed.
    fn precedence(&self, fields: &[Field]) -> String;

    /// Deletes the rows of `table`, called `t`, that meet the condition.
    fn delete(&self, table: &str, condition: &str) -> String;

    /// Updates the rows of `table`, called `t`, that meet the condition with a row of `other`, called `k`.
    fn update(&self, table: &str, assignments: &str, other: &str, condition: &str) -> String;

    /// With `sets_identity`, a column that the database numbers is among the `columns`.
    fn insert(&self, table: &str, columns: &str, query: &str, sets_identity: bool) -> String;

    /// Reads a column of the rows that meet the condition. Until the transaction ends, nobody can change them, nor
    /// lock them exclusively; but they can be read.
    fn select_locking(&self, column: &str, table: &str, condition: &str, is_exclusive: bool) -> String;
}

/// After any error it is dropped, which ends its transaction.
///
/// A key that is given twice fails as [`Stale`](wakeline_core::ErrorKind::Stale), and so does a missing column. What
/// a foreign key refuses fails as [`dangling`](crate::dangling).
pub trait Session: Send {
    /// Returns how many rows the last statement changed.
    fn execute(&mut self, sql: &str) -> Result<u64>;

    /// Values as text.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>>;

    fn begin(&mut self, lease: &Lease) -> Result<()>;

    /// Starts a transaction that sees the database, and `table` if there is one, as they are at its first query. It
    /// changes only temporary tables, and holds up no change to rows.
    fn begin_snapshot(&mut self, table: &TableName) -> Result<()>;

    /// Durably.
    fn commit(&mut self) -> Result<()>;

    fn roll_back(&mut self) -> Result<()>;

    /// From now on, waits at most a second for a lock.
    fn become_impatient(&mut self) -> Result<()>;

    /// Ends the transactions of the pipeline's earlier epochs, where the database allows that.
    fn evict(&mut self, pipeline: &str, epoch: u64) -> Result<()>;

    /// Adds rows in bulk. `fields` are all the table's columns, though not in its order. It may return before the
    /// server has answered, and then the next call reports what went wrong.
    fn load(&mut self, table: &str, fields: &[Field], values: &[Values]) -> Result<()>;

    /// Starts to read these columns of `rows`, which is a table or a query in brackets.
    fn select(&mut self, fields: &[Field], rows: &str) -> Result<()>;

    /// The next rows of the last [`select`](Self::select), which is read to its end before any other call. After the
    /// fields' columns comes one like `_wl_raw`, for the values that their kinds cannot hold.
    fn fetch(&mut self) -> Result<Option<RecordBatch>>;

    /// Deletes up to `k.n` of the rows `t` of `table` that meet the condition with a row `k` of `keys`, by
    /// [precedence](Dialect::precedence). `k.i` numbers the keys, no row matches two, and `fields` are the table's.
    /// Returns how many went.
    fn delete_some(&mut self, table: &str, fields: &[Field], keys: &str, condition: &str) -> Result<u64>;

    /// How a new column is stored. It has a `source_type` only if that came from [`Dialect::own_type`].
    fn storage(&mut self, column: &Column, is_in_key: bool) -> Result<Storage>;

    /// Empty if there is no such table.
    fn columns(&mut self, table: &TableName) -> Result<Vec<Found>>;

    /// Whether others have given it something that would go if it were dropped, or keep it from being dropped: an
    /// index other than `own_index`, a grant, a trigger, a view.
    fn is_furnished(&mut self, table: &TableName, own_index: Option<&str>) -> Result<bool>;

    /// Refuses a table of Wakeline's that others have made unable to take or show its rows as they are.
    fn vet(&mut self, table: &TableName) -> Result<()>;

    /// Unless it exists. Outside a transaction, and perhaps while another session does the same.
    fn create_schema(&mut self, schema: &str) -> Result<()>;

    fn alter(&mut self, table: &TableName, alteration: Alteration) -> Result<()>;

    /// To another name, in a schema that exists.
    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()>;

    /// With `is_key`, a primary key, whose columns then hold no NULL.
    fn create_index(&mut self, table: &TableName, name: &str, fields: &[&Field], is_key: bool) -> Result<()>;

    /// Undoes all of [`create_index`](Self::create_index).
    fn drop_index(&mut self, table: &TableName, name: &str, fields: &[&Field], is_key: bool) -> Result<()>;

    /// Gathers a freshly filled table's statistics, if the database needs telling.
    fn analyze(&mut self, table: &str) -> Result<()>;

    /// What keeps this login from making tables, with the schema [`crate::HOME`] and others. Changes nothing.
    fn check(&mut self) -> Result<Vec<Finding>>;
}
