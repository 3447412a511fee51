//! The kinds of file. Each is one function, from rows to a whole file.

mod avro;
mod cells;
mod lines;
mod orc;
mod parquet;
mod varint;

use std::fs::File;
use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_core::{OutputSchema, Result};

pub(super) use self::lines::Csv;

/// Higher levels cost much more time than they save space.
const QUICK_DEFLATE: flate2::Compression = flate2::Compression::new(3);

type Rows<'a> = &'a mut dyn Iterator<Item = RecordBatch>;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    #[default]
    Parquet,
    Avro,
    Orc,
    Csv,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Compression {
    None,
    Snappy,
    Zstd,
    // This and the next two are one algorithm, as each format names it.
    Gzip,
    Deflate,
    Zlib,
}

impl Format {
    /// The usual one first.
    pub fn compressions(self) -> &'static [Compression] {
        use Compression::{Deflate, Gzip, None, Snappy, Zlib, Zstd};
        match self {
            Self::Parquet => &[Snappy, Zstd, Gzip, None],
            Self::Avro => &[Deflate, Snappy, Zstd, None],
            Self::Orc => &[Zlib, Snappy, Zstd, None],
            Self::Csv | Self::Json => &[Gzip, Zstd, None],
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Avro => "avro",
            Self::Orc => "orc",
            Self::Csv => "csv",
            Self::Json => "jsonl",
        }
    }
}

pub(super) struct Style {
    pub format: Format,
    /// One of the format's.
    pub compression: Compression,
    pub csv: Csv,
}

impl Style {
    pub fn ending(&self) -> String {
        let wrapping = match (self.format, self.compression) {
            (Format::Csv | Format::Json, Compression::Gzip) => ".gz",
            (Format::Csv | Format::Json, Compression::Zstd) => ".zst",
            _ => "",
        };
        format!("{}{wrapping}", self.format.extension())
    }

    /// All that a reader must be told about the files.
    pub fn dialect(&self) -> String {
        if self.format == Format::Csv { format!("{} {}", self.ending(), self.csv) } else { self.ending() }
    }

    /// Whether a file without rows says anything.
    pub fn names_columns(&self) -> bool {
        self.format != Format::Json
    }

    pub fn vet(&self, schema: &OutputSchema) -> Result<()> {
        if self.format == Format::Avro { avro::vet(schema) } else { Ok(()) }
    }

    /// It keeps about `buffer` bytes in memory.
    pub fn write(&self, file: &File, schema: SchemaRef, rows: Rows, buffer: usize) -> io::Result<()> {
        match self.format {
            Format::Parquet => parquet::write(file, schema, rows, self.compression, buffer).map_err(io::Error::other),
            Format::Avro => avro::write(file, &schema, rows, self.compression),
            Format::Orc => orc::write(file, &schema, rows, self.compression, buffer),
            Format::Csv => lines::compress(file, self.compression, |out| self.csv.write(out, &schema, rows)),
            Format::Json => lines::compress(file, self.compression, |out| lines::write_json(out, &schema, rows)),
        }
    }
}
