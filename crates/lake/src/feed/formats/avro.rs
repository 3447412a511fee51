//! Avro, in the forms that most readers know.
//!
//! DuckDB takes a decimal for bytes unless it is `fixed`, and cannot open a file with `local-timestamp-micros`. So a
//! timestamp without a zone is text.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use arrow_array::RecordBatch;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::errors::AvroError;
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::{AvroFormat, AvroOcfFormat};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde_json::{Value, json};
use wakeline_core::{Error, OutputSchema, Result};

use super::varint::{varint, zigzag};
use super::{Compression, Rows};
use crate::tables::schema::namesakes;

/// Avro allows only ASCII letters, digits and `_`, and no digit in front. The escapes are Iceberg's.
fn field_name(name: &str) -> String {
    let spell = |(index, c): (usize, char)| match c {
        '0'..='9' if index == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.chars().enumerate().map(spell).collect()
}

pub(super) fn vet(schema: &OutputSchema) -> Result<()> {
    let Some((one, other)) = namesakes(schema, field_name) else { return Ok(()) };
    let cause = format!("columns {one:?} and {other:?} would have one name in Avro");
    Err(Error::blocked(cause, "Rename one, or leave it out with `exclude_columns`."))
}

fn stored(kind: &DataType) -> DataType {
    match kind {
        DataType::Timestamp(_, None) => DataType::Utf8,
        DataType::List(element) => DataType::new_list(stored(element.data_type()), true),
        _ => kind.clone(),
    }
}

/// Of a [`stored`] type. `place` is its column's.
fn avro_type(kind: &DataType, place: usize) -> io::Result<Value> {
    let present = match kind {
        DataType::Boolean => json!("boolean"),
        DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Binary => json!("bytes"),
        DataType::Date32 => json!({"type": "int", "logicalType": "date"}),
        DataType::Timestamp(..) => json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": true}),
        DataType::Decimal128(precision, scale) => json!({
            "type": "fixed", "name": format!("decimal_{place}"), "size": 16,
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        DataType::List(element) => json!({"type": "array", "items": avro_type(element.data_type(), place)?}),
        _ => return Err(io::Error::other(format!("Avro has no type for {kind}"))),
    };
    Ok(json!(["null", present]))
}

fn stored_schema(schema: &Schema) -> io::Result<SchemaRef> {
    let fields = schema.fields().iter().map(|it| Field::new(field_name(it.name()), stored(it.data_type()), true));
    let fields = Vec::from_iter(fields);
    let described = |(place, it): (usize, &Field)| {
        Ok(json!({"name": it.name(), "type": avro_type(it.data_type(), place)?, "default": null}))
    };
    let described = fields.iter().enumerate().map(described).collect::<io::Result<Vec<_>>>()?;
    let record = json!({"type": "record", "name": "row", "fields": described});
    Ok(Schema::new_with_metadata(fields, [(SCHEMA_METADATA_KEY.into(), record.to_string())].into()).into())
}

/// The library encodes rows by the Avro schema that it is given, but its own header would name another.
#[derive(Debug, Default)]
struct Container(AvroOcfFormat);

impl AvroFormat for Container {
    const NEEDS_PREFIX: bool = false;

    fn start_stream<W: Write>(
        &mut self,
        out: &mut W,
        schema: &Schema,
        codec: Option<CompressionCodec>,
    ) -> Result<(), AvroError> {
        // This draws the marker.
        self.0.start_stream(&mut io::sink(), schema, codec)?;
        let codec = match codec {
            None => "null",
            Some(CompressionCodec::Snappy) => "snappy",
            Some(CompressionCodec::ZStandard) => "zstandard",
            Some(_) => "deflate",
        };
        // The magic, and a map of two entries.
        let mut header = b"Obj\x01\x04".to_vec();
        for text in [SCHEMA_METADATA_KEY, &schema.metadata[SCHEMA_METADATA_KEY], "avro.codec", codec] {
            varint(&mut header, zigzag(text.len() as i128));
            header.extend(text.bytes());
        }
        header.push(0);
        header.extend(self.sync_marker().into_iter().flatten());
        Ok(out.write_all(&header)?)
    }

    fn sync_marker(&self) -> Option<&[u8; 16]> {
        self.0.sync_marker()
    }
}

pub(super) fn write(file: &File, schema: &Schema, rows: Rows, compression: Compression) -> io::Result<()> {
    let codec = match compression {
        Compression::None => None,
        Compression::Snappy => Some(CompressionCodec::Snappy),
        Compression::Zstd => Some(CompressionCodec::ZStandard),
        Compression::Gzip | Compression::Deflate | Compression::Zlib => Some(CompressionCodec::Deflate),
    };
    let (schema, strict) = (stored_schema(schema)?, CastOptions { safe: false, ..CastOptions::default() });
    let builder = WriterBuilder::new((*schema).clone()).with_compression(codec);
    let mut writer = builder.build::<_, Container>(BufWriter::new(file)).map_err(io::Error::other)?;
    // Some readers take a block without rows for the end of the file.
    for rows in rows.filter(|rows| rows.num_rows() > 0) {
        let columns = rows.columns().iter().zip(schema.fields());
        let columns = columns.map(|(values, field)| cast_with_options(values, field.data_type(), &strict));
        let rows = columns.collect::<Result<_, _>>().and_then(|columns| RecordBatch::try_new(schema.clone(), columns));
        writer.write(&rows.map_err(io::Error::other)?).map_err(io::Error::other)?;
    }
    writer.into_inner().flush()
}
