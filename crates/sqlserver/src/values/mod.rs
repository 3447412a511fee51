//! SQL Server values into Arrow columns.
//!
//! Copy and stream agree because both end in [`Decoder::push`]. A value that its column does not hold as it
//! is goes by way of its text, which alone decides what is near and what is kept in `_wl_raw`.

mod buffered;
mod driver;
#[cfg(test)]
mod fuzz;
mod render;
#[cfg(test)]
mod tests;
pub(crate) mod types;

pub(crate) use buffered::fill;
pub(crate) use driver::{Cells, Writer};
use mssql_tds::datatypes::sql_string::EncodingType;
use wakeline_core::{ColumnType, Error, Fault, Result, RowsBuilder, SourceTable};

/// A tick is 100 ns.
pub(crate) const DAY_TICKS: i64 = 864_000_000_000;
/// From the year 1, where SQL Server counts from, to 1970, where Arrow does.
pub(crate) const EPOCH_DAYS: i32 = 719_162;
pub(crate) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * (DAY_TICKS / 10);
/// From the year 1 to 1900, where `datetime` counts from.
pub(crate) const DAYS_TO_1900: i64 = 693_595;

/// It has nothing to drop, so it stays in registers, and each of the driver's calls compiles to its own type's case.
pub(crate) type Value<'a> = Cell<&'a [u8]>;
/// A value that outlasts its packet.
pub(crate) type Held = Cell<Box<[u8]>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell<B> {
    Null,
    Bit(bool),
    Integer(i64),
    Real(f32),
    Float(f64),
    Decimal {
        digits: i128,
        scale: u8,
    },
    Date(i32),
    Time {
        ticks: i64,
        scale: u8,
    },
    /// With an offset, the ticks are UTC.
    Moment {
        ticks: i64,
        scale: u8,
        offset_minutes: Option<i16>,
    },
    Text(B, EncodingType),
    Bytes(B),
    Uuid(uuid::Uuid),
}

impl<B> Cell<B> {
    #[inline(always)]
    fn map<'a, C>(&'a self, convert: impl FnOnce(&'a B) -> C) -> Cell<C> {
        match *self {
            Self::Text(ref bytes, encoding) => Cell::Text(convert(bytes), encoding),
            Self::Bytes(ref bytes) => Cell::Bytes(convert(bytes)),
            Self::Null => Cell::Null,
            Self::Bit(bit) => Cell::Bit(bit),
            Self::Integer(whole) => Cell::Integer(whole),
            Self::Real(real) => Cell::Real(real),
            Self::Float(float) => Cell::Float(float),
            Self::Decimal { digits, scale } => Cell::Decimal { digits, scale },
            Self::Date(day) => Cell::Date(day),
            Self::Time { ticks, scale } => Cell::Time { ticks, scale },
            Self::Moment { ticks, scale, offset_minutes } => Cell::Moment { ticks, scale, offset_minutes },
            Self::Uuid(uuid) => Cell::Uuid(uuid),
        }
    }
}

impl Held {
    pub fn value(&self) -> Value<'_> {
        self.map(|bytes| &**bytes)
    }
}

impl Value<'_> {
    #[inline(always)]
    pub fn hold(self) -> Held {
        self.map(|&bytes| bytes.into())
    }

    /// For a call that is not inlined. It takes the copy's address, so only its own branch stores the value.
    #[inline(always)]
    fn copied(self) -> Self {
        self.map(|&bytes| bytes)
    }

    /// The bytes that it takes beyond a fixed width.
    #[inline(always)]
    pub fn weight(&self) -> usize {
        match self {
            Self::Text(bytes, _) | Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

/// Decodes one column's values.
pub(crate) struct Decoder {
    pub column: usize,
    is_key: bool,
    /// The settings let a seventh fractional digit and an offset go.
    truncates: bool,
    /// The destination stores its text in the same code page, so that must give the same bytes again.
    keeps_bytes: bool,
    /// For a decimal column, the first magnitude that is too large.
    limit: u128,
    scratch: Vec<u8>,
}

impl Decoder {
    pub fn new(table: &SourceTable, column: usize) -> Self {
        let (delivered, is_key) = (&table.schema.columns[column], table.schema.key.contains(&column));
        let truncates = !is_key && table.source_column(column).is_ok_and(types::is_truncated);
        Self {
            is_key,
            truncates,
            keeps_bytes: table.own_types.contains(&delivered.id),
            ..Self::plain(column, &delivered.kind)
        }
    }

    /// It keeps any value that does not fit in `_wl_raw`.
    pub fn plain(column: usize, kind: &ColumnType) -> Self {
        let limit = match *kind {
            ColumnType::Decimal { precision, .. } => 10_u128.saturating_pow(precision.into()),
            _ => 0,
        };
        Self { column, is_key: false, truncates: false, keeps_bytes: true, limit, scratch: Vec::new() }
    }

    /// Pushes a value even if it sets `fault`, so that the row stays whole.
    #[inline(always)]
    pub fn push(&mut self, rows: &mut RowsBuilder, value: Value, fault: &mut Option<Fault>) {
        let column = rows.column(self.column);
        match (value, column.kind()) {
            (Value::Null, _) => column.push_null(),
            (Value::Bit(bit), ColumnType::Boolean) => column.push(u8::from(bit)),
            (Value::Integer(whole), ColumnType::Int64) => column.push(whole),
            (Value::Integer(whole), ColumnType::Int32) if i32::try_from(whole).is_ok() => column.push(whole as i32),
            (Value::Real(real), ColumnType::Float32) => column.push(real),
            (Value::Real(real), ColumnType::Float64) => column.push(f64::from(real)),
            (Value::Float(float), ColumnType::Float64) => column.push(float),
            (Value::Decimal { digits, scale }, &ColumnType::Decimal { scale: wanted, .. })
                if scale == wanted && digits.unsigned_abs() < self.limit =>
            {
                column.push(digits)
            }
            (Value::Date(day), ColumnType::Date) => column.push(day - EPOCH_DAYS),
            (Value::Time { ticks, .. }, ColumnType::Time) if ticks % 10 == 0 || self.truncates => {
                column.push(ticks / 10)
            }
            (Value::Moment { ticks, offset_minutes, .. }, ColumnType::Timestamp | ColumnType::TimestampTz)
                if ticks % 10 == 0 && offset_minutes.unwrap_or(0) == 0 || self.truncates =>
            {
                column.push(ticks / 10 - EPOCH_MICROS)
            }
            (Value::Text(bytes, encoding), ColumnType::Text) => {
                match render::exactly(bytes, encoding, &mut self.scratch) {
                    Some(text) if !self.keeps_bytes || render::returns(text, bytes, encoding) => {
                        column.push_bytes(text)
                    }
                    _ => self.push_other(rows, &value.copied(), fault),
                }
            }
            (Value::Bytes(bytes), ColumnType::Binary) => column.push_bytes(bytes),
            (Value::Uuid(uuid), ColumnType::Text) => {
                column.push_bytes(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes())
            }
            _ => self.push_other(rows, &value.copied(), fault),
        }
    }

    #[cold]
    #[inline(never)]
    fn push_other(&self, rows: &mut RowsBuilder, value: &Value, fault: &mut Option<Fault>) {
        *fault = self.push_nearest(rows, value).err().or(fault.take());
    }

    fn push_nearest(&self, rows: &mut RowsBuilder, value: &Value) -> Result<(), Fault> {
        let (text, mut is_true) = value.text().unwrap_or_default();
        if let (Value::Text(bytes, encoding), true) = (value, self.keeps_bytes) {
            is_true &= render::returns(text.as_bytes(), bytes, *encoding);
        }
        let micros = match *value {
            Value::Moment { ticks, offset_minutes, .. } => {
                Some((ticks / 10 - EPOCH_MICROS, ticks % 10 == 0 && offset_minutes.unwrap_or(0) == 0))
            }
            _ => None,
        };
        if wakeline_core::push_nearest(rows.column(self.column), &text, micros) && is_true {
            return Ok(());
        }
        match value {
            Value::Text(..) if self.is_key && !is_true => Err(Error::blocked(
                "a value of its key is not valid text in its collation, or does not convert to Unicode and back",
                "Correct that value in the source, then run `wakeline resync` for the table.",
            ))?,
            _ if self.is_key => return Err(Fault::UnfitKey(self.column)),
            Value::Text(bytes, _) if !is_true => rows.keep_raw(self.column, render::hex(bytes)),
            _ => rows.keep_raw(self.column, text),
        }
        Ok(())
    }
}
