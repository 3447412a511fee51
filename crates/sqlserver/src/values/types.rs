//! What each type lands as, and how it is asked for.
//!
//! A column's `source_type` is its system type as T-SQL spells it. Its `wire` holds its collation, or one of the
//! words below.

use wakeline_core::{Column, ColumnType};

use crate::sql;

/// Only its bytes can be had: it is encrypted, or of a CLR type that is not built in.
const OPAQUE: &str = "opaque";
const TRUNCATED: &str = "truncated";

/// A column as `sys.columns` has it.
pub(crate) struct Declared {
    pub id: i64,
    pub name: String,
    pub type_name: String,
    /// In bytes, or -1 for (max).
    pub length: i32,
    pub precision: u8,
    pub scale: u8,
    pub collation: Option<String>,
    pub is_encrypted: bool,
}

impl Declared {
    pub fn column(&self, truncates: bool) -> Column {
        let Self { type_name, precision, scale, .. } = self;
        let sized = |bytes_each: i32| match self.length {
            -1 => format!("{type_name}(max)"),
            length => format!("{type_name}({})", length / bytes_each),
        };
        let source_type = match type_name.as_str() {
            "char" | "varchar" | "binary" | "varbinary" => sized(1),
            "nchar" | "nvarchar" => sized(2),
            "decimal" | "numeric" => format!("{type_name}({precision},{scale})"),
            "time" | "datetime2" | "datetimeoffset" => format!("{type_name}({scale})"),
            _ => type_name.clone(),
        };
        let kind = match type_name.as_str() {
            _ if self.is_encrypted => None,
            "bit" => Some(ColumnType::Boolean),
            "tinyint" | "smallint" | "int" => Some(ColumnType::Int32),
            "bigint" => Some(ColumnType::Int64),
            "real" => Some(ColumnType::Float32),
            "float" => Some(ColumnType::Float64),
            "decimal" | "numeric" => Some(ColumnType::Decimal { precision: *precision, scale: *scale }),
            "money" => Some(ColumnType::Decimal { precision: 19, scale: 4 }),
            "smallmoney" => Some(ColumnType::Decimal { precision: 10, scale: 4 }),
            "date" => Some(ColumnType::Date),
            "time" => Some(ColumnType::Time),
            "smalldatetime" | "datetime" | "datetime2" => Some(ColumnType::Timestamp),
            "datetimeoffset" => Some(ColumnType::TimestampTz),
            "binary" | "varbinary" | "image" | "timestamp" => Some(ColumnType::Binary),
            "char" | "varchar" | "text" | "nchar" | "nvarchar" | "ntext" | "xml" | "uniqueidentifier"
            | "sql_variant" | "hierarchyid" | "geometry" | "geography" | "json" | "vector" => Some(ColumnType::Text),
            _ => None,
        };
        let wire = match kind {
            None if self.is_encrypted => String::new(),
            None => OPAQUE.into(),
            Some(_) if truncates && self.has_more_than_a_lake_holds() => TRUNCATED.into(),
            Some(_) => self.collation.clone().unwrap_or_default(),
        };
        Column { source_type, wire, ..Column::new(self.id, &self.name, kind.unwrap_or(ColumnType::Binary)) }
    }

    fn has_more_than_a_lake_holds(&self) -> bool {
        self.type_name == "datetimeoffset" || self.scale == 7 && ["time", "datetime2"].contains(&&*self.type_name)
    }
}

/// The type's name, and what is in its brackets. (max) is the largest number.
fn parts(column: &Column) -> (&str, Vec<u32>) {
    let (name, sizes) = column.source_type.trim_end_matches(')').split_once('(').unwrap_or((&column.source_type, ""));
    (name, sizes.split_terminator(',').map(|size| size.parse().unwrap_or(u32::MAX)).collect())
}

pub(crate) fn is_truncated(column: &Column) -> bool {
    column.wire == TRUNCATED
}

/// Change tables have no earlier values for these.
pub(crate) fn is_legacy_lob(column: &Column) -> bool {
    ["text", "ntext", "image"].contains(&parts(column).0)
}

/// Whether the server can take two values as equal that land as different ones.
pub(crate) fn has_spellings(column: &Column) -> bool {
    ![
        "bit",
        "tinyint",
        "smallint",
        "int",
        "bigint",
        "uniqueidentifier",
        "date",
        "datetime",
        "datetime2",
        "decimal",
        "numeric",
    ]
    .contains(&parts(column).0)
}

pub(crate) fn is_integer(column: &Column) -> bool {
    matches!(column.kind, ColumnType::Int32 | ColumnType::Int64)
}

/// What to select for a column that SQL calls `reference`.
pub(crate) fn expression(column: &Column, reference: &str) -> String {
    match parts(column).0 {
        _ if column.wire == OPAQUE => format!("CAST({reference} AS varbinary(max))"),
        "hierarchyid" => format!("{reference}.ToString()"),
        "geometry" | "geography" => {
            format!("N'SRID=' + CAST({reference}.STSrid AS nvarchar(12)) + N';' + {reference}.AsTextZM()")
        }
        // As they are, the driver takes only 100 MiB of these.
        "text" => format!("CAST({reference} AS varchar(max))"),
        "image" => format!("CAST({reference} AS varbinary(max))"),
        "ntext" | "json" | "vector" => format!("CAST({reference} AS nvarchar(max))"),
        _ => reference.into(),
    }
}

/// A value's text as a constant of the column's own type, so that a comparison seeks the index. `None` if the
/// text does not say enough.
pub(crate) fn constant(column: &Column, text: &str) -> Option<String> {
    let (text, source_type) = (sql::text(text), &column.source_type);
    Some(match parts(column).0 {
        "sql_variant" => return None,
        _ if column.wire == OPAQUE => return None,
        _ if column.kind == ColumnType::Binary => format!("CONVERT(varbinary(8000), {text}, 1)"),
        "char" | "varchar" => {
            let collation =
                Some(&column.wire).filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))?;
            format!("CAST(({text}) COLLATE {collation} AS {source_type})")
        }
        // These read a date by the session's language; datetime2 does not.
        "datetime" | "smalldatetime" => format!("CAST(CAST({text} AS datetime2(7)) AS {source_type})"),
        _ => format!("CAST({text} AS {source_type})"),
    })
}

/// Whether every value reads the same after ALTER COLUMN.
pub(crate) fn keeps_values(before: &Column, after: &Column) -> bool {
    const INTEGERS: [&str; 4] = ["tinyint", "smallint", "int", "bigint"];
    let rank = |name| INTEGERS.iter().position(|integer| *integer == name);
    let ((was, old_sizes), (is, new_sizes)) = (parts(before), parts(after));
    before.wire == after.wire
        && match (was, is) {
            _ if before.source_type == after.source_type => true,
            ("varchar", "varchar" | "nvarchar") | ("nvarchar", "nvarchar") | ("varbinary", "varbinary") => {
                old_sizes <= new_sizes
            }
            ("decimal" | "numeric", "decimal" | "numeric") => before.kind.widens_to(&after.kind),
            _ => rank(was).is_some() && rank(was) <= rank(is),
        }
}
