//! One column's values in the open stripe.
//!
//! Timestamps are text. ORC's own cannot hold the last second of 1969, and Arrow reads them only up to the year 2262.

use std::io;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_schema::DataType;

use super::wire::{Message, flags, integers};
use crate::feed::formats::cells::Cells;
use crate::feed::formats::varint::{varint, zigzag};

pub(super) enum Stream {
    Present = 0,
    Data = 1,
    Length = 2,
    Secondary = 5,
}

/// But for `present`, these have nothing of a NULL.
#[derive(Default)]
struct Values {
    present: Vec<bool>,
    flags: Vec<bool>,
    /// Integers, lengths or scales.
    numbers: Vec<i64>,
    bytes: Vec<u8>,
}

pub(super) struct Column {
    kind: DataType,
    values: Values,
    /// These two count the whole file.
    filled: usize,
    has_null: bool,
}

/// To the first of these columns. A list's elements go to the next.
pub(super) fn push(columns: &mut [Column], array: &dyn Array) -> io::Result<()> {
    let [column, elements @ ..] = columns else { return Err(io::Error::other("a list has no column of elements")) };
    column.filled += array.len() - array.null_count();
    column.has_null |= array.null_count() > 0;
    let Values { present, flags, numbers, bytes } = &mut column.values;
    present.extend((0..array.len()).map(|row| array.is_valid(row)));
    match column.kind {
        DataType::Boolean => flags.extend(array.as_boolean().iter().flatten()),
        DataType::Int32 => numbers.extend(array.as_primitive::<Int32Type>().iter().flatten().map(i64::from)),
        DataType::Date32 => numbers.extend(array.as_primitive::<Date32Type>().iter().flatten().map(i64::from)),
        DataType::Int64 => numbers.extend(array.as_primitive::<Int64Type>().iter().flatten()),
        DataType::Float32 => {
            bytes.extend(array.as_primitive::<Float32Type>().iter().flatten().flat_map(f32::to_le_bytes))
        }
        DataType::Float64 => {
            bytes.extend(array.as_primitive::<Float64Type>().iter().flatten().flat_map(f64::to_le_bytes))
        }
        DataType::Decimal128(_, scale) => {
            for value in array.as_primitive::<Decimal128Type>().iter().flatten() {
                varint(bytes, zigzag(value));
                numbers.push(scale.into());
            }
        }
        DataType::Binary => {
            for value in array.as_binary::<i32>().iter().flatten() {
                bytes.extend_from_slice(value);
                numbers.push(value.len() as i64);
            }
        }
        DataType::List(_) => {
            for list in array.as_list::<i32>().iter().flatten() {
                push(elements, &list)?;
                numbers.push(list.len() as i64);
            }
        }
        _ => {
            let cells = Cells::new(array)?;
            for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
                let start = bytes.len();
                cells.text(row, bytes)?;
                numbers.push((bytes.len() - start) as i64);
            }
        }
    }
    Ok(())
}

impl Column {
    pub fn new(kind: &DataType) -> Self {
        Self { kind: kind.clone(), values: Values::default(), filled: 0, has_null: false }
    }

    pub fn len(&self) -> usize {
        self.values.present.len()
    }

    pub fn memory(&self) -> usize {
        let Values { present, flags, numbers, bytes } = &self.values;
        present.len() + flags.len() + 8 * numbers.len() + bytes.len()
    }

    pub fn take_streams(&mut self) -> Vec<(Stream, Vec<u8>)> {
        let Values { present, flags: booleans, numbers, bytes } = std::mem::take(&mut self.values);
        let mut streams = Vec::from_iter(present.contains(&false).then(|| (Stream::Present, flags(&present))));
        streams.extend(match self.kind {
            DataType::Boolean => vec![(Stream::Data, flags(&booleans))],
            DataType::Int32 | DataType::Int64 | DataType::Date32 => vec![(Stream::Data, integers(&numbers, true))],
            DataType::Float32 | DataType::Float64 => vec![(Stream::Data, bytes)],
            DataType::Decimal128(..) => vec![(Stream::Data, bytes), (Stream::Secondary, integers(&numbers, true))],
            DataType::List(_) => vec![(Stream::Length, integers(&numbers, false))],
            _ => vec![(Stream::Data, bytes), (Stream::Length, integers(&numbers, false))],
        });
        streams
    }

    /// Its type, by the specification's numbers.
    pub fn description(&self, id: usize) -> Message {
        let of_kind = |kind| Message::default().number(1, kind);
        match self.kind {
            DataType::Boolean => of_kind(0),
            DataType::Int32 => of_kind(3),
            DataType::Int64 => of_kind(4),
            DataType::Float32 => of_kind(5),
            DataType::Float64 => of_kind(6),
            DataType::Binary => of_kind(8),
            DataType::List(_) => of_kind(10).numbers(2, [id + 1]),
            DataType::Decimal128(precision, scale) => of_kind(14).number(5, precision.into()).number(6, scale as usize),
            DataType::Date32 => of_kind(15),
            _ => of_kind(7),
        }
    }

    pub fn statistics(&self) -> Message {
        Message::default().number(1, self.filled).number(10, self.has_null.into())
    }
}
