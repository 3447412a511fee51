//! Lists as JSON arrays.
//!
//! A number goes as a number only if a decimal holds it: Snowflake prints a double inside a document with too few
//! digits to read it back. Other numbers, NaN among them, go as strings, as do dates and times. Bytes go as hex.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, FieldRef};
use serde_json::Value;
use wakeline_core::{Error, Result, lists_from_json, plain_decimal};

pub(super) fn to_json(lists: &ArrayRef) -> Result<ArrayRef> {
    let lists = lists.as_list::<i32>();
    let elements = match lists.value_type() {
        // So that a list of them can be widened in place.
        DataType::Float32 => cast(lists.values(), &DataType::Float64)?,
        _ => lists.values().clone(),
    };
    let (texts, kind) = (ArrayFormatter::try_new(&elements, &FormatOptions::default())?, elements.data_type());
    let element = |index: usize| -> Result<String> {
        let text = texts.value(index).try_to_string()?;
        let number = (kind.is_numeric() && text != "-0.0").then(|| plain_decimal(&text)).flatten();
        Ok(match kind {
            _ if elements.is_null(index) => "null".into(),
            DataType::Boolean => text,
            _ => number.unwrap_or_else(|| Value::String(text).to_string()),
        })
    };
    let list = |(row, ends): (usize, &[i32])| {
        let elements = lists.is_valid(row).then(|| (ends[0] as usize..ends[1] as usize).map(element).collect());
        Ok(elements.transpose()?.map(|elements: Vec<String>| format!("[{}]", elements.join(","))))
    };
    Ok(Arc::new(lists.offsets().windows(2).enumerate().map(list).collect::<Result<StringArray>>()?))
}

pub(super) fn from_json(texts: &StringArray, element: &FieldRef) -> Result<ArrayRef> {
    lists_from_json(texts, element).ok_or_else(|| Error::stale("an ARRAY holds something other than Wakeline wrote"))
}

#[cfg(test)]
mod tests {
    use arrow_array::ListArray;
    use arrow_array::types::Float64Type;

    use super::*;

    #[test]
    fn every_float_comes_back() {
        let floats = [0.1 + 0.2, -0.0, 1e300, 5e-324, f64::NAN, f64::NEG_INFINITY].map(Some).into_iter().chain([None]);
        let lists = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(floats.collect()), None, Some(vec![])]);
        let (element, lists) = (lists.clone().into_parts().0, Arc::new(lists) as ArrayRef);
        let json = to_json(&lists).unwrap();
        assert_eq!(
            json.as_string::<i32>().value(0),
            r#"[0.30000000000000004,"-0.0","1e300","5e-324","NaN","-inf",null]"#
        );
        assert_eq!(&from_json(json.as_string(), &element).unwrap(), &lists);
    }
}
