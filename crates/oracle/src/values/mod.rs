//! One decoder for the copy and for redo, so that a value lands the same whichever way it came.

mod stored;
#[cfg(test)]
mod tests;
mod time;
pub(crate) mod types;

use std::borrow::Cow;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use wakeline_core::{
    Column, ColumnType, Error, Fault, Result, RowsBuilder, SourceTable, nearest_decimal, plain_decimal_within,
    push_nearest,
};

pub use self::stored::Storage;
pub(crate) use self::time::Moment;
pub(crate) use self::types::Family;

/// Forty digits, of which the first may be 130 places after the point.
const MOST_DIGITS: i64 = 171;

/// Text is in the session's formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Null,
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    pub fn size(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

/// Fills one column of a table's rows.
#[derive(Clone)]
pub(crate) struct Decoder {
    pub column: usize,
    pub name: String,
    pub family: Family,
    pub is_key: bool,
}

/// Without an exponent or a needless zero, but with one before the point. Oracle's infinities are tildes.
fn plain_number(text: &str) -> Option<Cow<'_, str>> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let points = digits.iter().filter(|byte| !byte.is_ascii_digit()).count();
    match digits {
        [b'1'..=b'9', ..] if points == 0 => Some(text.into()),
        [b'1'..=b'9', .., b'1'..=b'9'] if points == 1 && digits.contains(&b'.') => Some(text.into()),
        b"~" => Some(text.replace('~', "Infinity").into()),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => plain_decimal_within(text, MOST_DIGITS).map(Cow::from),
        _ => None,
    }
}

impl Decoder {
    /// For a column of [`SourceTable::schema`] that the table still has.
    pub fn new(table: &SourceTable, index: usize) -> Option<Self> {
        Self::of(table.source_column(index).ok()?, index, table.schema.key.contains(&index))
    }

    pub fn of(source: &Column, column: usize, is_key: bool) -> Option<Self> {
        Some(Self { column, name: source.name.clone(), family: Family::of(&source.source_type)?, is_key })
    }

    fn moment_text(&self, moment: Moment) -> String {
        moment.text(self.family != Family::Date, matches!(self.family, Family::Zoned | Family::LocalZoned))
    }

    fn is_moment(&self) -> bool {
        matches!(self.family, Family::Date | Family::Timestamp | Family::Zoned | Family::LocalZoned)
    }

    /// The one text that a value has, however Oracle spelt it. It is what a column of text gets.
    pub fn canonical<'a>(&self, value: Value<'a>) -> Result<Cow<'a, str>> {
        let text = match value {
            Value::Null => return Ok("".into()),
            Value::Bytes(bytes) => return Ok(hex::encode_upper(bytes).into()),
            Value::Text(text) => text,
        };
        let canonical = match self.family {
            Family::Text | Family::NationalText | Family::Rowid | Family::Clob => Some(text.into()),
            Family::Number => plain_number(text.trim_ascii()),
            Family::Float => text.trim_ascii().parse().ok().map(|float: f32| float.to_string().into()),
            Family::Double => text.trim_ascii().parse().ok().map(|float: f64| float.to_string().into()),
            Family::YearsToMonths => time::years_to_months(text).map(Cow::from),
            Family::DaysToSeconds => time::days_to_seconds(text).map(Cow::from),
            Family::Raw | Family::Blob => None,
            _ => Moment::parse(text).map(|moment| self.moment_text(moment).into()),
        };
        canonical.ok_or_else(|| {
            let cause = format!("a value of column {} is not spelt as its type is", self.name);
            Error::blocked(cause, crate::redo::REPORT)
        })
    }

    /// The same for a value that has landed.
    pub fn canonical_of(&self, column: &ArrayRef, row: usize) -> Result<String> {
        if let Some(times) = column.as_primitive_opt::<TimestampMicrosecondType>().filter(|_| self.is_moment()) {
            return Ok(Moment::from_micros(times.value(row)).map(|at| self.moment_text(at)).unwrap_or_default());
        }
        match column.as_binary_opt::<i32>().filter(|_| self.family != Family::Raw) {
            Some(bytes) => Ok(String::from_utf8_lossy(bytes.value(row)).into()),
            None => Ok(arrow_cast::display::array_value_to_string(column, row)?),
        }
    }

    #[inline]
    pub fn push(&self, rows: &mut RowsBuilder, value: Value) -> Result<(), Fault> {
        let column = rows.column(self.column);
        let pushed = match (value, self.family, column.kind()) {
            (Value::Null, ..) => {
                column.push_null();
                return Ok(());
            }
            (Value::Bytes(bytes), _, ColumnType::Binary) => {
                column.push_bytes(bytes);
                return Ok(());
            }
            (Value::Text(text), Family::Text | Family::NationalText | Family::Clob, ColumnType::Text) => {
                column.push_bytes(text.as_bytes());
                return Ok(());
            }
            (Value::Text(text), family, kind) => match (family, kind) {
                (Family::Number, ColumnType::Int32) => text.parse().ok().map(|n: i32| column.push(n)),
                (Family::Number, ColumnType::Int64) => text.parse().ok().map(|n: i64| column.push(n)),
                (Family::Number, &ColumnType::Decimal { precision, scale }) => {
                    nearest_decimal(text, precision, scale).filter(|(_, exact)| *exact).map(|(n, _)| column.push(n))
                }
                (Family::Float, ColumnType::Float32) => text.trim_ascii().parse().ok().map(|n: f32| column.push(n)),
                (Family::Double, ColumnType::Float64) => text.trim_ascii().parse().ok().map(|n: f64| column.push(n)),
                (_, ColumnType::Timestamp | ColumnType::TimestampTz) if self.is_moment() => {
                    let exact = Moment::parse(text).filter(|moment| moment.nanos % 1000 == 0);
                    exact.and_then(|moment| moment.micros()).map(|micros| column.push(micros))
                }
                _ => None,
            },
            (Value::Bytes(_), ..) => None,
        };
        pushed.map_or_else(|| self.push_nearest(rows, value), Ok)
    }

    fn push_nearest(&self, rows: &mut RowsBuilder, value: Value) -> Result<(), Fault> {
        let text = self.canonical(value)?;
        let moment = self.is_moment().then(|| Moment::parse(&text)).flatten();
        let micros = moment.and_then(|moment| Some((moment.micros()?, moment.nanos % 1000 == 0)));
        match push_nearest(rows.column(self.column), &text, micros) {
            true => {}
            false if self.is_key => return Err(Fault::UnfitKey(self.column)),
            false => rows.keep_raw(self.column, text.into()),
        }
        Ok(())
    }
}
