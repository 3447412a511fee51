//! Parquet data files, whatever table format lists them.

mod column;
mod encode;
mod pages;
mod press;
mod read;
mod sort;
mod statistics;
#[cfg(test)]
mod tests;
mod write;

use arrow_schema::SchemaRef;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
pub(crate) use read::{Rows, lazily, read};
pub(crate) use sort::Sorter;
pub(crate) use statistics::{Bound, ColumnStatistics};
use wakeline_core::Error;
pub(crate) use write::{FileWriter, WrittenFile};

use crate::storage::shown;

fn compression() -> Compression {
    Compression::ZSTD(ZstdLevel::default())
}

/// A table's columns in memory and in its files.
#[derive(Clone)]
pub(crate) struct Layout {
    /// As the engine hands rows over.
    pub plain: SchemaRef,
    /// The same with field ids, and with the columns that are required marked so.
    pub stored: SchemaRef,
    pub field_ids: Vec<i32>,
}

fn parquet_failed<'a>(action: &'a str, location: &'a str) -> impl Fn(ParquetError) -> Error + 'a {
    move |error| {
        let ParquetError::External(inner) = &error else { return damaged(location, error) };
        let of_disk = || Some(Error::io(format_args!("{action} {}", shown(location)), inner.downcast_ref()?));
        inner.downcast_ref::<Error>().cloned().or_else(of_disk).unwrap_or_else(|| damaged(location, &error))
    }
}

pub(crate) fn damaged(location: &str, cause: impl std::fmt::Display) -> Error {
    let remedy = "Restore the file, or run `wakeline resync` for the table.";
    Error::blocked(format!("cannot use {}: {cause}", shown(location)), remedy)
}
