//! Rows from Snowflake's Arrow, in which a column's type follows the values that a page happens to hold.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use wakeline_core::{Batches, ColumnType, Error, Result, canonical_json};

use super::{Field, Form, lists};
use crate::wire::{Answer, Page};

/// The answer's columns must be those of `form`. Each piece is fetched when it is first read.
pub fn read_rows(answer: &Answer, form: &Form) -> Result<Vec<Batches>> {
    let shape = Arc::new((form.fields.clone(), answer.scales(), form.arrow()));
    let piece = |page: Page| -> Batches {
        let shape = shape.clone();
        let open = move || -> Batches {
            let convert = move |batch: Result<RecordBatch>| {
                let (batch, (fields, scales, schema)) = (batch?, &*shape);
                let columns = fields.iter().zip(scales).zip(batch.columns());
                let columns = columns.map(|((field, scale), values)| decode(field, *scale, values));
                Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
            };
            match page().and_then(Answer::batches) {
                Ok(batches) => Box::new(batches.map(convert)),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        };
        Box::new(std::iter::once_with(open).flatten())
    };
    Ok(answer.pages()?.into_iter().map(piece).collect())
}

pub(super) fn decode(field: &Field, scale: u32, values: &ArrayRef) -> Result<ArrayRef> {
    let kind = field.column.kind.arrow();
    if values.logical_null_count() == values.len() {
        return Ok(new_null_array(&kind, values.len()));
    }
    let decoded = match (&field.column.kind, &kind) {
        (_, DataType::List(element)) => {
            return lists::from_json(strict(values, &DataType::Utf8).ok_or_else(|| unfit(field))?.as_string(), element);
        }
        (ColumnType::Text, _) if field.column.variety.is_json => values.as_string_opt::<i32>().map(|texts| {
            let canonical = |text: &str| canonical_json(text).unwrap_or_else(|| text.into());
            Arc::new(texts.iter().map(|text| text.map(canonical)).collect::<StringArray>()) as ArrayRef
        }),
        (ColumnType::Decimal { precision, .. }, _) => {
            unscaled(values, scale).and_then(|values| strict(&values, &DataType::Decimal128(*precision, scale as i8)))
        }
        (ColumnType::Time | ColumnType::Timestamp | ColumnType::TimestampTz, _) => micros(values, scale),
        _ => Some(values.clone()),
    };
    decoded.and_then(|values| strict(&values, &kind)).ok_or_else(|| unfit(field))
}

fn unfit(field: &Field) -> Error {
    Error::stale(format!("column {} in Snowflake holds a value that the source's type cannot", field.name))
}

fn strict(values: &ArrayRef, kind: &DataType) -> Option<ArrayRef> {
    cast_with_options(values, kind, &CastOptions { safe: false, ..CastOptions::default() }).ok()
}

/// Whole numbers count the column's last decimal place.
fn unscaled(values: &ArrayRef, scale: u32) -> Option<ArrayRef> {
    let whole =
        if values.data_type().is_integer() { strict(values, &DataType::Decimal128(38, 0))? } else { values.clone() };
    Some(Arc::new(whole.as_primitive_opt::<Decimal128Type>()?.clone().with_precision_and_scale(38, scale as i8).ok()?))
}

/// A time is a count of `scale` decimal places, or else seconds and nanoseconds.
fn micros(values: &ArrayRef, scale: u32) -> Option<ArrayRef> {
    let whole = |values: &ArrayRef| Some(strict(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone());
    let parts = values.as_struct_opt();
    let counts = whole(parts.map_or(Some(values), |parts| parts.column_by_name("epoch"))?)?;
    let nanos = parts.and_then(|parts| parts.column_by_name("fraction")).and_then(whole);
    let micros = |row: usize| {
        let count = i128::from(counts.value(row));
        let nanos = match &nanos {
            Some(nanos) => count * 1_000_000_000 + i128::from(nanos.value(row)),
            None => count * 10_i128.pow(9 - scale.min(9)),
        };
        (values.is_valid(row) && counts.is_valid(row)).then(|| i64::try_from(nanos.div_euclid(1000))).transpose()
    };
    Some(Arc::new((0..values.len()).map(micros).collect::<Result<Int64Array, _>>().ok()?))
}
