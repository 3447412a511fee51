//! The vocabulary that the engine and the connectors share, and the two traits between them.
//!
//! Nothing here does I/O. A [`Source`] and a [`Destination`] never meet: the engine carries rows
//! from one to the other.

mod arrangement;
mod builder;
mod changes;
mod checkpoint;
mod convert;
mod decimal;
mod destination;
mod duration;
mod error;
#[cfg(test)]
mod fuzz;
mod json;
mod keys;
mod layout;
mod lists;
mod loan;
mod position;
mod read_ahead;
mod schema;
mod selection;
mod source;
mod stop;
mod usage;
mod wait;

pub use arrangement::{Arrangement, Direction, Transform};
pub use builder::{ColumnBuilder, RowsBuilder};
pub use changes::{Changes, ChangesBuilder, Fault, Op, Transaction};
pub use checkpoint::{
    Checkpoint, CopyProgress, Move, Owed, Pause, PipelineRecord, Rereads, Runner, Standing, TableRecord, read_versioned,
};
pub use convert::push_nearest;
pub use decimal::{is_plain_number, nearest_decimal};
pub use destination::{
    Batches, Capabilities, Destination, Lease, Matches, OwnType, Publish, Revision, Revisions, Staged, Stager,
    Strictness, TableWriter,
};
pub use duration::parse_duration;
pub use error::{Error, ErrorKind, Finding, Result, Severity};
pub use json::{canonical_json, plain_decimal, plain_decimal_within};
pub use keys::encode_keys;
pub use layout::{Conventions, Deletes, Extra, Layout, Output, retired_name};
pub use lists::lists_from_json;
pub use loan::{Lender, Loan};
pub use position::{Position, Visibility};
pub use read_ahead::{Outlet, ReadAhead};
pub use schema::{Column, ColumnType, EXTRA_PREFIX, OutputSchema, TableName, TableSchema, Variety};
pub use selection::{NameRegex, Selection};
pub use source::{
    CHANGE_OVERHEAD, ChangeStream, Chunk, Description, Earlier, Keeping, Origin, Part, RowSink, Source, SourceTable,
    TableCopy,
};
pub use stop::Stop;
pub use usage::{Bill, Month, Spell};
pub use wait::Wait;
