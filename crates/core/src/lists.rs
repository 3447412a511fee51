use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, ListArray, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, FieldRef};
use serde_json::value::RawValue;

/// Reads lists that a destination stores as JSON arrays. Any element may be quoted, and bytes are in hex.
pub fn lists_from_json(texts: &StringArray, element: &FieldRef) -> Option<ArrayRef> {
    let (mut elements, mut lengths) = (Vec::<Option<String>>::new(), Vec::new());
    for text in texts {
        let list: Vec<&RawValue> = serde_json::from_str(text.unwrap_or("[]")).ok()?;
        lengths.push(list.len());
        let unquoted = |json: &RawValue| serde_json::from_str(json.get()).unwrap_or_else(|_| Some(json.get().into()));
        elements.extend(list.into_iter().map(unquoted));
    }
    let elements: ArrayRef = match element.data_type() {
        DataType::Binary => {
            let bytes = elements.into_iter().map(|text| text.map(hex::decode).transpose());
            Arc::new(bytes.collect::<Result<BinaryArray, _>>().ok()?)
        }
        kind => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(&StringArray::from(elements), kind, &strict).ok()?
        }
    };
    let offsets = OffsetBuffer::from_lengths(lengths);
    Some(Arc::new(ListArray::try_new(element.clone(), offsets, elements, texts.nulls().cloned()).ok()?))
}
