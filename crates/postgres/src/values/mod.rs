//! PostgreSQL values into Arrow columns.
//!
//! Copy and stream agree because both end here. The binary path handles only values that fit their
//! column exactly; any other value is rendered as the text that the server would have sent and takes
//! the text path, which alone decides what is near and what goes to `_wl_raw`.

mod binary;
mod convert;
#[cfg(test)]
mod fuzz;
mod literal;
mod render;
#[cfg(test)]
mod tests;
mod text;
mod types;

pub(crate) use literal::literal;
pub(crate) use render::timestamp as timestamp_text;
pub(crate) use types::{Declared, Scalar, TypeCatalog, TypeRow, WireType};
use wakeline_core::{ColumnType, Error, Fault, RowsBuilder, TableSchema};

use crate::wire::Malformed;

/// Days from 1970, where Arrow counts from, to 2000, where PostgreSQL does.
pub(crate) const EPOCH_DAYS: i32 = 10_957;
const DAY_MICROS: i64 = 86_400_000_000;
pub(crate) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;
/// 0001-01-01 and 9999-12-31, in days since 1970.
const FIRST_DAY: i32 = -719_162;
const LAST_DAY: i32 = 2_932_896;
const FIRST_MICRO: i64 = FIRST_DAY as i64 * DAY_MICROS;
const LAST_MICRO: i64 = (LAST_DAY as i64 + 1) * DAY_MICROS - 1;

/// Decodes one column's values.
#[derive(Clone, Debug)]
pub(crate) struct Decoder {
    pub column: usize,
    name: String,
    wire: WireType,
    is_key: bool,
    /// The column is text although the type is not: a very wide numeric, or a key that once did not fit.
    as_text: bool,
    /// The column has some other type than this one lands as.
    converts: bool,
    /// A binary value that fits needs no detour through text.
    direct: bool,
}

impl Decoder {
    /// `natural` is what the wire type lands as by default, if that is known. With `unchecked_text`, the database does
    /// not vouch for its text being UTF-8.
    pub fn new(
        schema: &TableSchema,
        index: usize,
        wire: WireType,
        natural: Option<&ColumnType>,
        unchecked_text: bool,
    ) -> Self {
        let column = &schema.columns[index];
        let is_text = column.kind == ColumnType::Text;
        let any_decimal =
            wire.scalar == Scalar::Numeric && wire.array.is_none() && matches!(column.kind, ColumnType::Decimal { .. });
        let as_text = is_text && (wire.array.is_some() || !wire.scalar.lands_as_text());
        let converts = !is_text && !any_decimal && natural != Some(&column.kind);
        let direct = !(as_text || converts || unchecked_text && wire.scalar.lands_as_text());
        Self {
            column: index,
            name: column.name.clone(),
            wire,
            is_key: schema.key.contains(&index),
            as_text,
            converts,
            direct,
        }
    }

    #[inline(always)]
    pub fn push_binary(&self, rows: &mut RowsBuilder, bytes: &[u8]) -> Result<(), Fault> {
        if self.direct && binary::push(self.wire, rows.column(self.column), bytes) == Ok(true) {
            return Ok(());
        }
        self.push_rendered(rows, bytes)
    }

    #[cold]
    fn push_rendered(&self, rows: &mut RowsBuilder, bytes: &[u8]) -> Result<(), Fault> {
        self.push_text(rows, &render::text(self.wire, bytes).map_err(|_| self.malformed())?)
    }

    pub fn push_text(&self, rows: &mut RowsBuilder, bytes: &[u8]) -> Result<(), Fault> {
        let text = str::from_utf8(bytes).map_err(|_| {
            let remedy = "Convert the value to UTF-8 in the source, then run `wakeline resync` for the table.";
            Error::blocked(format!("column {} holds text that is not UTF-8", self.name), remedy)
        })?;
        let float = (self.as_text || self.converts).then(|| render::same_float(self.wire, text)).flatten();
        let text = float.as_deref().unwrap_or(text);
        let scalar = if self.converts { convert::push_scalar } else { text::push_scalar };
        if self.as_text {
            rows.column(self.column).push_bytes(text.as_bytes());
        } else if !text::push(self.wire, rows.column(self.column), text, scalar).map_err(|_| self.malformed())? {
            if self.is_key {
                return Err(Fault::UnfitKey(self.column));
            }
            rows.keep_raw(self.column, text.to_owned());
        }
        Ok(())
    }

    #[cold]
    fn malformed(&self) -> Error {
        Error::from(Malformed).context(format_args!("column {}", self.name))
    }
}
