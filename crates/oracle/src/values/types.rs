//! Oracle's types, and what each lands as.

use std::fmt;

use wakeline_core::{Column, ColumnType, Error, Result, SourceTable};

use crate::session::{DATE_FORMAT, TIMESTAMP_FORMAT, ZONED_FORMAT};

pub(crate) const GIVE_KEY: &str = "Give it a primary key or a `key`, or leave those columns out.";

/// Types that are spelt alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Number,
    Float,
    Double,
    Text,
    NationalText,
    Rowid,
    Raw,
    Date,
    Timestamp,
    Zoned,
    LocalZoned,
    YearsToMonths,
    DaysToSeconds,
    Clob,
    Blob,
}

fn base(source_type: &str) -> &str {
    source_type.split('(').next().unwrap_or_default()
}

impl Family {
    pub fn of(source_type: &str) -> Option<Self> {
        Some(match base(source_type) {
            "NUMBER" | "FLOAT" => Self::Number,
            "BINARY_FLOAT" => Self::Float,
            "BINARY_DOUBLE" => Self::Double,
            "CHAR" | "VARCHAR2" => Self::Text,
            "NCHAR" | "NVARCHAR2" => Self::NationalText,
            "ROWID" => Self::Rowid,
            "RAW" => Self::Raw,
            "DATE" => Self::Date,
            "TIMESTAMP" if source_type.ends_with("LOCAL TIME ZONE") => Self::LocalZoned,
            "TIMESTAMP" if source_type.ends_with("TIME ZONE") => Self::Zoned,
            "TIMESTAMP" => Self::Timestamp,
            "INTERVAL YEAR" => Self::YearsToMonths,
            "INTERVAL DAY" => Self::DaysToSeconds,
            "CLOB" | "NCLOB" => Self::Clob,
            "BLOB" => Self::Blob,
            _ => return None,
        })
    }

    pub fn is_large(self) -> bool {
        matches!(self, Self::Clob | Self::Blob)
    }

    /// SQL that gives a column's value as redo spells it. The driver rounds some of these types, and refuses others.
    pub fn spelling(self, column: &str) -> String {
        match self {
            Self::Text | Self::NationalText | Self::Raw | Self::Clob | Self::Blob => column.into(),
            Self::Rowid => format!("ROWIDTOCHAR({column})"),
            Self::Number => format!("TO_CHAR({column}, 'TM9')"),
            Self::Float | Self::Double | Self::YearsToMonths | Self::DaysToSeconds => format!("TO_CHAR({column})"),
            Self::Date => format!("TO_CHAR({column}, {DATE_FORMAT})"),
            Self::Timestamp => format!("TO_CHAR({column}, {TIMESTAMP_FORMAT})"),
            Self::Zoned | Self::LocalZoned => format!("TO_CHAR(SYS_EXTRACT_UTC({column}), {TIMESTAMP_FORMAT})"),
        }
    }

    /// SQL that gives the value of a canonical text, in a type that lets the column's index be used.
    pub fn reading(self, text: &str) -> String {
        match self {
            Self::Text | Self::NationalText | Self::Clob | Self::Blob => text.into(),
            Self::Rowid => format!("CHARTOROWID({text})"),
            Self::Raw => format!("HEXTORAW({text})"),
            Self::Number => format!("TO_NUMBER({text})"),
            Self::Float => format!("TO_BINARY_FLOAT({text})"),
            Self::Double => format!("TO_BINARY_DOUBLE({text})"),
            Self::Date => format!("TO_DATE({text}, {DATE_FORMAT})"),
            Self::Timestamp => format!("TO_TIMESTAMP({text}, {TIMESTAMP_FORMAT})"),
            Self::Zoned | Self::LocalZoned => format!("TO_TIMESTAMP_TZ({text}, {ZONED_FORMAT})"),
            Self::YearsToMonths => format!("TO_YMINTERVAL({text})"),
            Self::DaysToSeconds => format!("TO_DSINTERVAL({text})"),
        }
    }
}

/// The precision and scale of a NUMBER that has them.
fn digits(source_type: &str) -> Option<(i32, i32)> {
    let (precision, scale) = source_type.strip_prefix("NUMBER(")?.strip_suffix(')')?.split_once(',')?;
    Some((precision.parse().unwrap_or(38), scale.parse().ok()?))
}

pub(crate) fn landing(source_type: &str) -> Option<ColumnType> {
    Some(match Family::of(source_type)? {
        Family::Number => {
            match digits(source_type).map(|(all, scale)| ((all - scale.min(0)).max(scale), scale.max(0))) {
                Some((..=9, 0)) => ColumnType::Int32,
                Some((..=18, 0)) => ColumnType::Int64,
                Some((all @ ..=38, scale)) => ColumnType::Decimal { precision: all as u8, scale: scale as u8 },
                _ => ColumnType::Text,
            }
        }
        Family::Float => ColumnType::Float32,
        Family::Double => ColumnType::Float64,
        Family::Raw | Family::Blob => ColumnType::Binary,
        Family::Date | Family::Timestamp => ColumnType::Timestamp,
        Family::Zoned | Family::LocalZoned => ColumnType::TimestampTz,
        _ => ColumnType::Text,
    })
}

pub(crate) fn is_large(column: &Column) -> bool {
    Family::of(&column.source_type).is_some_and(Family::is_large)
}

/// Redo lacks the values of large objects, so rows cannot be told apart by them.
pub(crate) fn require_key_for_large(table: &SourceTable) -> Result<()> {
    match table.schema.identity().into_iter().any(|index| table.source_column(index).is_ok_and(is_large)) {
        true => Err(Error::blocked("it has large objects, which need a key of other columns", GIVE_KEY)),
        false => Ok(()),
    }
}

/// Oracle lets a column with values only grow. CHAR is padded when it does.
pub(crate) fn keeps_values(before: &Column, after: &Column) -> bool {
    let (before, after) = (&before.source_type, &after.source_type);
    before == after || Family::of(before) == Family::of(after) && !base(after).ends_with("CHAR")
}

/// What reading a column from redo takes besides its type.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wire {
    /// Its place in the stored row.
    pub slot: usize,
    /// A row that is older than the column has no value for it in redo, though queries show the default.
    pub has_default: bool,
}

impl Wire {
    pub fn of(column: &Column) -> Self {
        Self { slot: column.wire.trim_end_matches('d').parse().unwrap_or(0), has_default: column.wire.ends_with('d') }
    }
}

impl fmt::Display for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.slot, if self.has_default { "d" } else { "" })
    }
}
