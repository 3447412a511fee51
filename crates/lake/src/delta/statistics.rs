//! Between a file's entry and its `add` action.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Datelike, NaiveDate, SecondsFormat, TimeDelta};
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveLiteral, PrimitiveType, Schema,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use wakeline_core::{Error, Result};

use super::actions::{Add, Vector, locate};
use super::schema::physical_name;
use crate::errors::{invalid, unreadable};

/// Raw, so that no decimal passes through a float.
type ByColumn = BTreeMap<String, Box<RawValue>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Statistics {
    num_records: Option<u64>,
    min_values: ByColumn,
    max_values: ByColumn,
    null_count: ByColumn,
    /// Never true, so that they still hold once rows are deleted.
    tight_bounds: bool,
}

/// A vector's length and checksum are not in the size that the log gives.
pub(super) const VECTOR_FRAME: u32 = 8;

/// Times are rounded outward to milliseconds, which is all that readers take. Floats get no bounds, as JSON has no infinity.
fn bound(datum: &Datum, is_upper: bool) -> Option<Box<RawValue>> {
    let is_plain = |year: i32| (1..=9999).contains(&year);
    let text = match (datum.data_type(), datum.literal()) {
        (PrimitiveType::Int, PrimitiveLiteral::Int(number)) => number.to_string(),
        (PrimitiveType::Long, PrimitiveLiteral::Long(number)) => number.to_string(),
        (PrimitiveType::String, PrimitiveLiteral::String(text)) => json!(text).to_string(),
        (&PrimitiveType::Decimal { scale, .. }, PrimitiveLiteral::Int128(number)) => {
            let digits = format!("{:0width$}", number.unsigned_abs(), width = scale as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
            format!("{}{whole}{}{fraction}", if *number < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
        }
        (PrimitiveType::Date, &PrimitiveLiteral::Int(day)) => {
            format!(
                "\"{}\"",
                NaiveDate::default()
                    .checked_add_signed(TimeDelta::days(day.into()))
                    .filter(|it| is_plain(it.year()))?
            )
        }
        (kind @ (PrimitiveType::Timestamp | PrimitiveType::Timestamptz), &PrimitiveLiteral::Long(micros)) => {
            let millis = micros.div_euclid(1000) + i64::from(is_upper && micros % 1000 != 0);
            let time = DateTime::from_timestamp_millis(millis).filter(|time| is_plain(time.year()))?;
            let text = time.to_rfc3339_opts(SecondsFormat::Millis, true);
            json!(if *kind == PrimitiveType::Timestamp { text.trim_end_matches('Z') } else { &text }).to_string()
        }
        _ => return None,
    };
    RawValue::from_string(text).ok()
}

/// `file` is one of Wakeline's, in the table's folder `data`.
pub(super) fn add(file: &DataFile) -> Result<Add> {
    let bounds = |bounds: &HashMap<i32, Datum>, is_upper| {
        bounds.iter().filter_map(|(&id, datum)| Some((physical_name(id), bound(datum, is_upper)?))).collect()
    };
    let nulls = file
        .null_value_counts()
        .iter()
        .map(|(&id, count)| Ok((physical_name(id), RawValue::from_string(count.to_string())?)));
    let statistics = Statistics {
        num_records: Some(file.record_count()),
        min_values: bounds(file.lower_bounds(), false),
        max_values: bounds(file.upper_bounds(), true),
        null_count: nulls.collect::<serde_json::Result<_>>().map_err(Error::internal)?,
        tight_bounds: false,
    };
    Ok(Add {
        path: own_path(file.file_path()),
        size: file.file_size_in_bytes(),
        modification_time: chrono::Utc::now().timestamp_millis(),
        stats: Some(serde_json::to_string(&statistics).map_err(Error::internal)?),
        ..Add::default()
    })
}

pub(super) fn own_path(location: &str) -> String {
    format!("data/{}", location.rsplit('/').next().unwrap_or_default())
}

fn statistics(add: &Add) -> Result<Statistics> {
    add.stats.as_deref().map_or_else(|| Ok(Statistics::default()), |text| serde_json::from_str(text).map_err(invalid))
}

/// The same file, with the vector of which this is the entry.
pub(super) fn with_vector(add: &Add, entry: &DataFile) -> Result<Add> {
    let vector = || {
        let (offset, size) =
            (entry.content_offset()?.try_into().ok(), u32::try_from(entry.content_size_in_bytes()?).ok()?);
        let (storage_type, path_or_inline_dv) = Default::default();
        let vector = Vector {
            storage_type,
            path_or_inline_dv,
            offset,
            size_in_bytes: size - VECTOR_FRAME,
            cardinality: entry.record_count(),
        };
        vector.in_file(entry.file_path())
    };
    let vector = vector().ok_or_else(|| Error::internal("a deletion vector has no place"))?;
    let stats =
        serde_json::to_string(&Statistics { tight_bounds: false, ..statistics(add)? }).map_err(Error::internal)?;
    Ok(Add { stats: Some(stats), deletion_vector: Some(vector), ..add.clone() })
}

/// The file's entry and that of its vector, with the bounds by which rows are found and expired.
pub(super) fn entries(add: &Add, home: &str, schema: &Schema) -> Result<impl Iterator<Item = DataFile> + use<>> {
    let (statistics, location) = (statistics(add)?, locate(home, &add.path));
    let lacks = |what: &str| unreadable(format_args!("added {location} {what}"));
    let value = |values: &ByColumn, id| serde_json::from_str::<Value>(values.get(&physical_name(id))?.get()).ok();
    let fields = || schema.as_struct().fields().iter();
    let bounds = |values: &ByColumn| {
        let datum = |kind: &PrimitiveType, value: Value| match kind {
            PrimitiveType::Int | PrimitiveType::Long => value.as_i64().map(Datum::long),
            PrimitiveType::Timestamptz => Datum::timestamptz_from_str(value.as_str()?).ok(),
            _ => None,
        };
        fields()
            .filter_map(|it| Some((it.id, datum(it.field_type.as_primitive_type()?, value(values, it.id)?)?)))
            .collect()
    };
    let mut data = DataFileBuilder::default();
    data.content(DataContentType::Data)
        .file_path(location.clone())
        .file_format(DataFileFormat::Parquet)
        .record_count(statistics.num_records.ok_or_else(|| lacks("without a count of its rows"))?)
        .file_size_in_bytes(add.size)
        .null_value_counts(
            fields().filter_map(|it| Some((it.id, value(&statistics.null_count, it.id)?.as_u64()?))).collect(),
        )
        .lower_bounds(bounds(&statistics.min_values))
        .upper_bounds(bounds(&statistics.max_values));
    let vector = add.deletion_vector.as_ref().map(|vector| {
        DataFileBuilder::default()
            .content(DataContentType::PositionDeletes)
            .file_path(vector.location(home).ok_or_else(|| lacks("with a deletion vector that is not in a file"))?)
            .file_format(DataFileFormat::Puffin)
            .record_count(vector.cardinality)
            .file_size_in_bytes(0)
            .referenced_data_file(Some(location.clone()))
            .content_offset(Some(vector.offset.unwrap_or(0).into()))
            .content_size_in_bytes(Some(i64::from(vector.size_in_bytes) + i64::from(VECTOR_FRAME)))
            .build()
            .map_err(invalid)
    });
    Ok(std::iter::once(data.build().map_err(invalid)?).chain(vector.transpose()?))
}
