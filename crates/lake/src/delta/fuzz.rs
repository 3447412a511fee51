use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use parquet::arrow::ArrowWriter;
use serde_json::json;
use wakeline_fuzz::Fuzz;

use super::actions::{Action, Metadata};
use super::{checkpoint, log, schema, statistics};

fn columns() -> Schema {
    let kinds = [PrimitiveType::Long, PrimitiveType::Timestamptz];
    let fields = (1..).zip(kinds).map(|(id, kind)| NestedField::optional(id, id, Type::Primitive(kind)).into());
    Schema::builder().with_fields(fields).build().unwrap()
}

fn entries() -> [String; 3] {
    let stats = json!({"numRecords": 9, "minValues": {"col-1": -5, "col-2": "2026-01-01T00:00:00.000Z"},
        "maxValues": {"col-1": 7}, "nullCount": {"col-1": 0}});
    let vector = json!({"storageType": "u", "pathOrInlineDv": format!("data{}", z85::encode([7; 16])),
        "offset": 1, "sizeInBytes": 36, "cardinality": 2});
    let samples = [
        json!({"add": {"path": "data/a%20b.parquet", "size": 8, "modificationTime": 1, "dataChange": true,
            "stats": stats.to_string(), "deletionVector": vector}}),
        json!({"remove": {"path": "a", "deletionTimestamp": 1, "dataChange": false, "deletionVector": vector}}),
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "writerFeatures": ["deletionVectors"]},
            "metaData": {"id": uuid::Uuid::nil(), "format": {"provider": "parquet"},
                "schemaString": schema::text(&columns()), "configuration": {"age": "interval 7 days"}}}),
    ];
    samples.map(|action| action.to_string())
}

#[test]
fn log_entries() {
    let columns = columns();
    Fuzz::of(entries()).bytes(|entry| {
        let Ok(actions) = log::parse(entry) else { return false };
        // A checkpoint has no room for sizes of 2^63 and more.
        if let Ok(file) = checkpoint::encode(&actions) {
            let files = |actions: &[Action]| json!(Vec::from_iter(actions.iter().map(|it| &it.add)));
            assert_eq!(files(&checkpoint::decode(file).unwrap()), files(&actions));
        }
        actions.iter().all(|action| {
            let is_usable = |metadata: &Metadata| {
                schema::require_writable(&action.protocol.clone().unwrap_or_default(), metadata).is_ok()
                    & schema::describes(metadata, &columns)
                    & metadata.interval("age").is_some()
            };
            action.add.iter().all(|add| statistics::entries(add, "/t", &columns).is_ok())
                && action.remove.iter().flat_map(|it| &it.deletion_vector).all(|it| it.location("/t").is_some())
                && action.meta_data.iter().all(is_usable)
        })
    });
}

/// With whatever columns and types the entry suggests, as another program might write it.
fn foreign_checkpoint(entry: &[u8]) -> Option<Bytes> {
    let schema = Arc::new(arrow_json::reader::infer_json_schema(entry, None).ok()?.0);
    let rows = arrow_json::ReaderBuilder::new(schema.clone()).build(entry).ok()?.next()?.ok()?;
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, None).ok()?;
    writer.write(&rows).and_then(|()| writer.into_inner()).map(Bytes::from).ok()
}

#[test]
fn checkpoints_of_other_shapes() {
    let files = |actions: &[Action]| {
        let added = actions.iter().flat_map(|action| &action.add);
        json!(Vec::from_iter(added.map(|add| (&add.path, &add.stats, &add.deletion_vector))))
    };
    Fuzz::of(entries()).bytes(|entry| {
        let Some(Ok(actions)) = foreign_checkpoint(entry).map(checkpoint::decode) else { return false };
        log::parse(entry).inspect(|listed| assert_eq!(files(&actions), files(listed))).is_ok()
    });
}

#[test]
fn damaged_checkpoints() {
    let file = checkpoint::encode(&log::parse(entries().concat().as_bytes()).unwrap()).unwrap();
    Fuzz::of([file]).bytes(|file| checkpoint::decode(Bytes::copy_from_slice(file)).is_ok());
}

#[test]
fn names_in_the_log() {
    let samples = ["00000000000000000010.checkpoint.parquet", "00000000000000000020.checkpoint.0000000001.1.parquet"];
    Fuzz::of(samples).text(|name| log::checkpoints(&[name.into()]).count() == 1);
}
