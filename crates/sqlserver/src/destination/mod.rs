//! SQL Server as a destination: its side of [`wakeline_sql`].

mod bulk;
mod encode;
mod errors;
#[cfg(test)]
mod fuzz;
mod given;
mod hazards;
mod likeness;
mod lists;
mod server;
mod session;
mod setup;
mod synapse;
mod types;

use std::sync::OnceLock;

use chrono::DateTime;
use wakeline_core::{Capabilities, Column, OwnType, Result, Stop, TableName};
use wakeline_sql::{Dialect, Field, Likeness, Session, Storage, Warehouse};

use crate::{Options, sql};

fn object_id(table: &TableName) -> String {
    format!("OBJECT_ID({})", sql::text(&sql::table(table)))
}

pub struct SqlServerDialect {
    options: Options,
    stop: Stop,
    is_synapse: OnceLock<bool>,
}

impl SqlServerDialect {
    /// Connects only when asked something.
    pub fn new(options: Options, stop: &Stop) -> Self {
        Self { options, stop: stop.clone(), is_synapse: OnceLock::new() }
    }
}

impl Dialect for SqlServerDialect {
    fn connect(&self) -> Result<Box<dyn Session>> {
        let link = session::Link::open(&self.options, &self.stop)?;
        self.is_synapse.get_or_init(|| link.is_synapse);
        Ok(Box::new(link))
    }

    fn warehouse(&self) -> Option<&dyn Warehouse> {
        (self.is_synapse.get() == Some(&true)).then_some(&synapse::Pool)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { lacks_nan: true, ..Capabilities::default() }
    }

    fn own_type(&self, column: &Column, before: Option<&Column>) -> Option<OwnType> {
        types::own(column, before)
    }

    fn longest_name(&self) -> usize {
        128
    }

    fn ignores_case(&self) -> bool {
        true
    }

    /// A role has the name of PostgreSQL's usual schema, so no schema can.
    fn schema<'a>(&self, name: &'a str) -> &'a str {
        if name.eq_ignore_ascii_case("public") { "dbo" } else { name }
    }

    fn name(&self, name: &str) -> String {
        sql::name(name)
    }

    /// An index on `varchar` may not find an `nvarchar`, and a scan would wait for every other table's record.
    fn text(&self, text: &str) -> String {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_plain { format!("'{text}'") } else { sql::text(text) }
    }

    fn time(&self, micros: i64) -> String {
        let time = DateTime::from_timestamp_micros(micros.clamp(*given::MICROS.start(), *given::MICROS.end()));
        format!("CAST('{} +00:00' AS datetimeoffset(6))", time.unwrap_or_default().naive_utc())
    }

    fn long_text(&self) -> &'static str {
        types::LONG_TEXT
    }

    fn temporary(&self, name: &str) -> String {
        format!("#{name}")
    }

    fn reset_temporary(&self, table: &str, definitions: &str) -> String {
        let options = self.warehouse().map(|pool| pool.table_options(&[])).unwrap_or_default();
        format!(
            "IF OBJECT_ID(N'tempdb..{table}') IS NULL CREATE TABLE {table} ({definitions}){options} \
             ELSE TRUNCATE TABLE {table}"
        )
    }

    fn same(&self, field: &Field, one: &str, other: &str, likeness: Likeness) -> String {
        likeness::same(field, one, other, likeness)
    }

    /// Sources spell a UUID in lower case, and the server in upper.
    fn read_back(&self, column: &str, storage: &Storage) -> String {
        if storage.sql_type == "uniqueidentifier" { format!("LOWER({column})") } else { column.into() }
    }

    fn precedence(&self, fields: &[Field]) -> String {
        likeness::precedence(fields)
    }

    fn delete(&self, table: &str, condition: &str) -> String {
        format!("DELETE t FROM {table} AS t WHERE {condition}")
    }

    fn update(&self, table: &str, assignments: &str, other: &str, condition: &str) -> String {
        format!("UPDATE t SET {assignments} FROM {table} AS t JOIN {other} AS k ON {condition}")
    }

    fn insert(&self, table: &str, columns: &str, query: &str, sets_identity: bool) -> String {
        let insert = format!("INSERT INTO {table} ({columns}) {query}");
        match sets_identity {
            true => format!("SET IDENTITY_INSERT {table} ON; {insert}; SET IDENTITY_INSERT {table} OFF"),
            false => insert,
        }
    }

    /// Either hint also has the row read as it is now, and not from an older version.
    fn select_locking(&self, column: &str, table: &str, condition: &str, is_exclusive: bool) -> String {
        if self.warehouse().is_some() {
            return format!("SELECT {column} FROM {table} WHERE {condition}");
        }
        let hint = if is_exclusive { "UPDLOCK" } else { "REPEATABLEREAD" };
        format!("SELECT {column} FROM {table} WITH ({hint}, ROWLOCK) WHERE {condition}")
    }
}
