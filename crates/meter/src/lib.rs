//! What has happened to a pipeline, and what it has used.
//!
//! A [`Recorder`] writes both to one SQLite file in the pipeline's state folder. A [`Reader`] has a connection of its
//! own, and in SQLite's write-ahead mode never makes the writer wait. Replication depends on none of it.

mod distinct;
mod events;
mod export;
mod forecast;
mod rates;
mod reader;
mod recorder;
mod store;
#[cfg(test)]
mod tests;
mod usage;

pub use events::{ColumnView, Dated, SchemaChange, StateChange};
pub use export::to_csv;
pub use rates::Rates;
pub use reader::{Activity, Bookmark, Reader, Totals};
pub use recorder::Recorder;
pub use usage::{Amounts, Metered, MonthUsage, Usage, usage};
