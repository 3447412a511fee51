//! A log's checkpoints, which are its actions as Parquet.

use std::panic::catch_unwind;
use std::sync::Arc;

use arrow_schema::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow_schema::{Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use wakeline_core::{Error, Result};

use super::actions::Action;
use crate::errors::invalid;

const BATCH_ROWS: usize = 1024;

fn record<const N: usize>(fields: [(&str, DataType); N]) -> DataType {
    DataType::Struct(fields.into_iter().map(|(name, kind)| Field::new(name, kind, true)).collect())
}

fn schema() -> Arc<Schema> {
    let (key, value) = (Field::new("key", Utf8, false), Field::new("value", Utf8, true));
    let texts = Field::new_map("", "key_value", key, value, false, true).data_type().clone();
    let (map, list) = (|| texts.clone(), || DataType::List(Field::new("element", Utf8, true).into()));
    let vector = || {
        record([
            ("storageType", Utf8),
            ("pathOrInlineDv", Utf8),
            ("offset", Int32),
            ("sizeInBytes", Int32),
            ("cardinality", Int64),
        ])
    };
    let actions = [
        ("txn", record([("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        (
            "add",
            record([
                ("path", Utf8),
                ("partitionValues", map()),
                ("size", Int64),
                ("modificationTime", Int64),
                ("dataChange", Boolean),
                ("stats", Utf8),
                ("tags", map()),
                ("deletionVector", vector()),
            ]),
        ),
        (
            "remove",
            record([
                ("path", Utf8),
                ("deletionTimestamp", Int64),
                ("dataChange", Boolean),
                ("deletionVector", vector()),
            ]),
        ),
        (
            "metaData",
            record([
                ("id", Utf8),
                ("name", Utf8),
                ("description", Utf8),
                ("format", record([("provider", Utf8), ("options", map())])),
                ("schemaString", Utf8),
                ("partitionColumns", list()),
                ("configuration", map()),
                ("createdTime", Int64),
            ]),
        ),
        (
            "protocol",
            record([
                ("minReaderVersion", Int32),
                ("minWriterVersion", Int32),
                ("readerFeatures", list()),
                ("writerFeatures", list()),
            ]),
        ),
        ("domainMetadata", record([("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)])),
    ];
    Schema::new(actions.map(|(name, kind)| Field::new(name, kind, true)).to_vec()).into()
}

pub(super) fn encode(actions: &[Action]) -> Result<Bytes> {
    let mut decoder = arrow_json::ReaderBuilder::new(schema()).build_decoder()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema(), Some(properties)).map_err(Error::internal)?;
    for some in actions.chunks(BATCH_ROWS) {
        decoder.serialize(some)?;
        decoder.flush()?.map_or(Ok(()), |batch| writer.write(&batch)).map_err(Error::internal)?;
    }
    writer.into_inner().map(Bytes::from).map_err(Error::internal)
}

/// The library panics on some damage, which would stop every table of the pipeline.
pub(super) fn decode(file: Bytes) -> Result<Vec<Action>> {
    catch_unwind(|| read_actions(file)).unwrap_or_else(|_| Err(invalid("a checkpoint of the log is damaged")))
}

fn read_actions(file: Bytes) -> Result<Vec<Action>> {
    let (builder, known) = (ParquetRecordBatchReaderBuilder::try_new(file).map_err(invalid)?, schema());
    let is_known = |path: &[String]| match (known.field_with_name(&path[0]).map(Field::data_type), path.get(1)) {
        (Ok(DataType::Struct(fields)), Some(name)) => fields.find(name).is_some(),
        _ => false,
    };
    let columns = builder.parquet_schema().columns().iter().enumerate();
    let mask = ProjectionMask::leaves(
        builder.parquet_schema(),
        columns.filter(|(_, it)| is_known(it.path().parts())).map(|(leaf, _)| leaf),
    );
    let mut actions = Vec::new();
    for batch in builder.with_projection(mask).with_batch_size(BATCH_ROWS).build().map_err(invalid)? {
        let mut text = arrow_json::ArrayWriter::new(Vec::new());
        batch.and_then(|batch| text.write(&batch)).and_then(|()| text.finish()).map_err(invalid)?;
        actions.extend(serde_json::from_slice::<Vec<Action>>(&text.into_inner()).map_err(invalid)?);
    }
    Ok(actions)
}
