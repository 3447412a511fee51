//! Files as the entries of manifests.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Schema, Struct, Type,
};
use wakeline_core::Result;

use crate::data::{Bound, WrittenFile};
use crate::errors::invalid;

/// Tells a table's entries apart. One file may hold many deletion vectors.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub location: Arc<str>,
    pub blob: Option<Range<u64>>,
}

impl FileId {
    pub fn of(file: &DataFile) -> Self {
        let place = file.content_offset().zip(file.content_size_in_bytes());
        let blob = place.filter(|_| file.file_format() == DataFileFormat::Puffin);
        let blob = blob.map(|(start, size)| start as u64..start.saturating_add(size) as u64);
        Self { location: file.file_path().into(), blob }
    }

    pub fn whole(location: Arc<str>) -> Self {
        Self { location, blob: None }
    }
}

/// The crate has no way to change a data file's entry.
pub(crate) fn with_first_row_id(file: &DataFile, first_row_id: i64) -> Result<DataFile> {
    let mut builder = DataFileBuilder::default();
    builder
        .content(file.content_type())
        .file_path(file.file_path().into())
        .file_format(file.file_format())
        .partition(file.partition().clone())
        .record_count(file.record_count())
        .file_size_in_bytes(file.file_size_in_bytes())
        .column_sizes(file.column_sizes().clone())
        .value_counts(file.value_counts().clone())
        .null_value_counts(file.null_value_counts().clone())
        .nan_value_counts(file.nan_value_counts().clone())
        .lower_bounds(file.lower_bounds().clone())
        .upper_bounds(file.upper_bounds().clone())
        .key_metadata(file.key_metadata().map(Vec::from))
        .split_offsets(file.split_offsets().map(Vec::from))
        .first_row_id(Some(first_row_id));
    if let Some(order) = file.sort_order_id() {
        builder.sort_order_id(order);
    }
    builder.build().map_err(invalid)
}

/// The facts that data files and delete files share.
pub(crate) fn entry(file: &WrittenFile, content: DataContentType, partition: &Struct) -> DataFileBuilder {
    let mut builder = DataFileBuilder::default();
    builder
        .content(content)
        .file_path(file.location.clone())
        .file_format(DataFileFormat::Parquet)
        .partition(partition.clone())
        .record_count(file.rows)
        .file_size_in_bytes(file.bytes)
        .split_offsets(Some(file.row_group_offsets.clone()));
    builder
}

pub(crate) fn data_entry(file: &WrittenFile, schema: &Schema, partition: &Struct) -> Result<DataFile> {
    let [mut sizes, mut values, mut nulls, mut nans] = std::array::from_fn(|_| HashMap::new());
    let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
    for (field, statistics) in schema.as_struct().fields().iter().zip(&file.columns) {
        let (Type::Primitive(kind), Some(statistics)) = (&*field.field_type, statistics) else { continue };
        sizes.insert(field.id, statistics.bytes);
        values.insert(field.id, file.rows);
        nulls.extend(statistics.nulls.map(|count| (field.id, count)));
        if matches!(kind, PrimitiveType::Float | PrimitiveType::Double) {
            nans.insert(field.id, statistics.nans);
        }
        if let Some((low, high)) = &statistics.bounds {
            lower.insert(field.id, datum(low, kind)?);
            upper.insert(field.id, datum(high, kind)?);
        }
    }
    (entry(file, DataContentType::Data, partition).column_sizes(sizes).value_counts(values).null_value_counts(nulls))
        .nan_value_counts(nans)
        .lower_bounds(lower)
        .upper_bounds(upper)
        .build()
        .map_err(invalid)
}

fn datum(bound: &Bound, kind: &PrimitiveType) -> Result<Datum> {
    let bytes = match (bound, kind) {
        (&Bound::Integer(value), PrimitiveType::Boolean) => vec![value as u8],
        (&Bound::Integer(value), PrimitiveType::Int | PrimitiveType::Date) => (value as i32).to_le_bytes().into(),
        (&Bound::Integer(value), PrimitiveType::Decimal { .. }) => value.to_be_bytes().into(),
        (&Bound::Integer(value), _) => (value as i64).to_le_bytes().into(),
        (&Bound::Float(value), PrimitiveType::Float) => (value as f32).to_le_bytes().into(),
        (&Bound::Float(value), _) => value.to_le_bytes().into(),
        (Bound::Bytes(bytes), _) => bytes.clone(),
    };
    Datum::try_from_bytes(&bytes, kind.clone()).map_err(invalid)
}
