//! Lists, for which SQL Server has no type, as JSON arrays.
//!
//! Equal lists get equal texts, also after their type is widened: a 32-bit float is written as the 64-bit one that it is.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use wakeline_core::{ColumnType, Error, Result, lists_from_json};

fn cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Each as JSON, which has no number for NaN and the infinities.
fn spell(elements: &ArrayRef, kind: &ColumnType) -> Result<Vec<Option<String>>> {
    let texts = |spell: fn(&str) -> String| {
        Ok(cast(elements, &DataType::Utf8)?.as_string::<i32>().iter().map(|text| text.map(spell)).collect())
    };
    match kind {
        ColumnType::Float32 | ColumnType::Float64 => {
            let spell = |float: f64| match float {
                _ if float.is_finite() => format!("{float:?}"),
                _ => quoted(&float.to_string().replace("inf", "Infinity")),
            };
            Ok(cast(elements, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .iter()
                .map(|it| it.map(spell))
                .collect())
        }
        ColumnType::Binary => {
            Ok(elements.as_binary::<i32>().iter().map(|bytes| Some(quoted(&hex::encode(bytes?)))).collect())
        }
        ColumnType::Boolean | ColumnType::Int32 | ColumnType::Int64 | ColumnType::Decimal { .. } => {
            texts(str::to_owned)
        }
        _ => texts(quoted),
    }
}

/// Any other array stays as it is.
pub(super) fn as_stored(array: &ArrayRef, kind: &ColumnType) -> Result<ArrayRef> {
    let ColumnType::List(element) = kind else { return Ok(array.clone()) };
    let write = |list: ArrayRef| {
        let elements = spell(&list, element)?;
        Ok(format!("[{}]", Vec::from_iter(elements.iter().map(|json| json.as_deref().unwrap_or("null"))).join(",")))
    };
    let texts = array.as_list::<i32>().iter().map(|list| list.map(write).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

/// Undoes [`as_stored`].
pub(super) fn as_read(array: &ArrayRef, kind: &ColumnType, name: &str) -> Result<ArrayRef> {
    let DataType::List(element) = kind.arrow() else { return Ok(array.clone()) };
    lists_from_json(array.as_string(), &element).ok_or_else(|| {
        let cause = format!("in the destination, column {name} has a value that is not a list of its type");
        Error::blocked(cause, "Correct it there, or run `wakeline resync` for the table.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_list_comes_back_as_it_was() {
        for (element, json) in [
            (ColumnType::Boolean, "[true,null,false]"),
            (ColumnType::Int64, "[-9223372036854775808]"),
            (ColumnType::Float32, r#"[0.10000000149011612,-0.0,"NaN","Infinity","-Infinity"]"#),
            (ColumnType::Float64, "[5e-324,1.7976931348623157e308]"),
            (ColumnType::Decimal { precision: 38, scale: 2 }, "[-999999999999999999999999999999999999.99,0.50]"),
            (ColumnType::Date, r#"["0001-01-01","9999-12-31"]"#),
            (ColumnType::Time, r#"["23:59:59.999999"]"#),
            (ColumnType::Timestamp, r#"["0001-01-01T00:00:00.000001"]"#),
            (ColumnType::TimestampTz, r#"["9999-12-31T23:59:59.999999Z"]"#),
            (ColumnType::Binary, r#"["00ff",""]"#),
            (ColumnType::Text, r#"["null",null,"\"1\"\u0000"]"#),
        ] {
            let kind = ColumnType::List(element.into());
            let texts: ArrayRef = Arc::new(StringArray::from(vec![Some(json), None, Some("[]")]));
            assert_eq!(&as_stored(&as_read(&texts, &kind, "c").unwrap(), &kind).unwrap(), &texts);
        }
    }
}
