//! What each column is stored as.
//!
//! An own type is noted as in a definition, such as `varchar(20) COLLATE Greek_CI_AS`.

use wakeline_core::{Column, ColumnType, OwnType};
use wakeline_sql::Storage;

use crate::values::types::{is_truncated, keeps_values};

pub(super) const LONG_TEXT: &str = "nvarchar(max)";
pub(super) const BINARY_COLLATION: &str = "Latin1_General_BIN2";
/// Of a clustered index.
const KEY_BYTES: u32 = 900;
const COLLATE: &str = " COLLATE ";

/// Without its size.
pub(super) fn name_of(sql_type: &str) -> &str {
    sql_type.split('(').next().unwrap_or_default()
}

/// As the source describes a column that has this own type.
fn described(own_type: &str, like: &Column) -> Column {
    let (source_type, collation) = own_type.split_once(COLLATE).unwrap_or((own_type, ""));
    Column { source_type: source_type.into(), wire: collation.into(), ..like.clone() }
}

fn is_time(name: &str) -> bool {
    ["time", "datetime2", "datetimeoffset"].contains(&name)
}

fn holds_all(before: &Column, after: &Column) -> bool {
    let (was, is) = (name_of(&before.source_type), name_of(&after.source_type));
    keeps_values(before, after)
        || [("real", "float"), ("smallmoney", "money"), ("smalldatetime", "datetime")].contains(&(was, is))
        || was == is && is_time(is) && before.source_type <= after.source_type
}

pub(super) fn own(column: &Column, before: Option<&Column>) -> Option<OwnType> {
    let (declared, name) = (column.source_type.as_str(), name_of(&column.source_type));
    let is_bytes = ["binary", "varbinary", "image", "timestamp"].contains(&name);
    // Only the bytes of an encrypted value arrive.
    if is_bytes != (column.kind == ColumnType::Binary) {
        return None;
    }
    let collated = |sql_type: &str| {
        let is_name = !column.wire.is_empty() && column.wire.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        is_name.then(|| format!("{sql_type}{COLLATE}{}", column.wire))
    };
    let own_type = match name {
        "char" | "varchar" | "nchar" | "nvarchar" => collated(declared)?,
        // These three can be neither compared nor sorted.
        "text" => collated("varchar(max)")?,
        "ntext" => collated(LONG_TEXT)?,
        "image" => "varbinary(max)".into(),
        // The server would put its own numbers in a rowversion.
        "timestamp" => "binary(8)".into(),
        // These arrive as text, which a bulk load cannot make them from.
        "hierarchyid" | "geometry" | "geography" | "sql_variant" | "json" | "vector" => return None,
        _ => declared.into(),
    };
    let is_finer = name == "datetimeoffset" || is_time(name) && declared.ends_with("(7)");
    before
        .is_none_or(|before| holds_all(&described(&before.source_type, before), &described(&own_type, column)))
        .then(|| OwnType { name: own_type, is_text: is_finer && !is_truncated(column) })
}

/// No index takes a (max) type.
fn indexable(sql_type: &str) -> String {
    match sql_type.strip_suffix("(max)") {
        Some("nvarchar") => format!("nvarchar({})", KEY_BYTES / 2),
        Some(name) => format!("{name}({KEY_BYTES})"),
        None => sql_type.into(),
    }
}

fn plain(kind: &ColumnType) -> String {
    match kind {
        ColumnType::Boolean => "bit",
        ColumnType::Int32 => "int",
        ColumnType::Int64 => "bigint",
        ColumnType::Float32 => "real",
        ColumnType::Float64 => "float",
        ColumnType::Decimal { precision, scale } => return format!("decimal({precision},{scale})"),
        ColumnType::Date => "date",
        ColumnType::Time => "time(6)",
        ColumnType::Timestamp => "datetime2(6)",
        ColumnType::TimestampTz => "datetimeoffset(6)",
        ColumnType::Binary => "varbinary(max)",
        ColumnType::Text | ColumnType::List(_) => LONG_TEXT,
    }
    .into()
}

/// Text always names its collation, since a temporary table would take tempdb's and not the `usual` one.
pub(super) fn storage(column: &Column, is_in_key: bool, usual: &str) -> Storage {
    let is_own = !(column.source_type.is_empty() || is_in_key && column.source_type == "xml");
    let (sql_type, collation) = match described(&column.source_type, column) {
        Column { source_type, wire, .. } if is_own => (source_type, Some(wire).filter(|name| !name.is_empty())),
        _ => {
            let sql_type = plain(&column.kind);
            let collation = (sql_type == LONG_TEXT).then(|| if is_in_key { BINARY_COLLATION } else { usual }.into());
            (sql_type, collation)
        }
    };
    Storage {
        sql_type: if is_in_key { indexable(&sql_type) } else { sql_type },
        collation,
        is_own,
        wire: String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(source_type: &str, wire: &str, kind: ColumnType) -> Column {
        Column { source_type: source_type.into(), wire: wire.into(), ..Column::new(1, "c", kind) }
    }

    #[test]
    fn an_own_type_is_kept_only_while_it_holds_what_was_stored() {
        let now = column("varchar(20)", "Greek_CI_AS", ColumnType::Text);
        let after = |stored| own(&now, Some(&column(stored, "", ColumnType::Text))).map(|own| own.name);
        assert_eq!(after("varchar(5) COLLATE Greek_CI_AS").unwrap(), "varchar(20) COLLATE Greek_CI_AS");
        for stored in ["varchar(max) COLLATE Greek_CI_AS", "varchar(5) COLLATE Japanese_CI_AS", "xml", ""] {
            assert_eq!(after(stored), None, "{stored}");
        }
    }

    #[test]
    fn a_type_that_grows_stays_its_own() {
        let is_kept = |stored, now| {
            own(&column(now, "", ColumnType::Text), Some(&column(stored, "", ColumnType::Text))).is_some()
        };
        for (narrow, wide) in
            [("real", "float"), ("smallmoney", "money"), ("smalldatetime", "datetime"), ("time(3)", "time(7)")]
        {
            assert!(is_kept(narrow, wide) && !is_kept(wide, narrow), "{narrow}");
        }
    }

    #[test]
    fn ciphertext_has_no_own_type() {
        assert_eq!(own(&column("int", "", ColumnType::Binary), None), None);
    }
}
