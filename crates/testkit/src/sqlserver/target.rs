//! A SQL Server database as the destination, read by python-tds.

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use wakeline_core::{Destination, Stop, TableName};
use wakeline_sql::Settings;
use wakeline_sqlserver::{Capture, Options, SqlServerDialect};

use super::{Database, READER_PASSWORD, Server};
use crate::contents::sort_rows;
use crate::{Contents, DestinationRig, Tables, peer};

pub struct Target {
    pub database: Database,
    /// Follows the keys of its section.
    pub more_settings: String,
    /// For a test that audits a Synapse pool while a writer has a shadow that it has not committed.
    pub has_open_shadow: bool,
}

fn stored_schema(schema: &str) -> &str {
    if schema == "public" { "dbo" } else { schema }
}

impl Target {
    /// With a login that has only what `wakeline setup` gives.
    pub fn on(server: &Arc<Server>) -> Self {
        let target = Self::bare(server);
        target.database.sql(&target.dialect().setup_script().replace("choose a password", READER_PASSWORD));
        target
    }

    pub fn bare(server: &Arc<Server>) -> Self {
        Self { database: server.bare_database(Capture::Auto), more_settings: String::new(), has_open_shadow: false }
    }

    /// On the stand-in, which keeps the [history](DestinationRig::history) of the tables `t` and `ledger`.
    pub fn watched() -> Self {
        let target = Self::on(&Server::stand_in(&[]));
        target.database.sql("EXEC standin.watch N't'; EXEC standin.watch N'ledger'");
        target
    }

    /// A dedicated pool on the stand-in, watched likewise.
    pub fn synapse() -> Self {
        let target = Self::bare(&Server::stand_in(&[]));
        target.database.configure("edition", "synapse");
        target.database.sql(&target.dialect().setup_script_for(true).replace("choose a password", READER_PASSWORD));
        // Only the readers use snapshots.
        target.database.sql("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON");
        target.database.sql("EXEC standin.watch N't'; EXEC standin.watch N'ledger'");
        target
    }

    fn dialect(&self) -> SqlServerDialect {
        SqlServerDialect::new(Options::parse(&self.database.url(), None, None).unwrap(), &Stop::default())
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, op: &str, rest: Value) -> T {
        peer::ask(self.database.server.request(op, &self.database.name, rest))
    }
}

/// As the destination keeps what a `float` lacks.
fn keep_raw(cell: &mut Value) {
    match cell.as_str() {
        Some("float:nan") => *cell = "raw:NaN".into(),
        Some("float:inf") => *cell = "raw:Infinity".into(),
        Some("float:-inf") => *cell = "raw:-Infinity".into(),
        _ => {}
    }
}

/// From a JSON array's text to a list whose elements have this tag.
fn as_list(cell: &Value, tag: &str) -> Option<Value> {
    let elements: Vec<Option<&RawValue>> = serde_json::from_str(cell.as_str()?.strip_prefix("text:")?).ok()?;
    let plain = |json: &RawValue| serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned());
    // The readers spell what is no number as Python does.
    let spelt =
        |text: String| if tag == "float" { text.replace("NaN", "nan").replace("Infinity", "inf") } else { text };
    Some(elements.into_iter().map(|json| json.map(|json| format!("{tag}:{}", spelt(plain(json))))).collect())
}

impl DestinationRig for Target {
    fn settings(&self) -> String {
        format!("type = 'sqlserver'\nurl = '{}'\n{}", self.database.url(), self.more_settings)
    }

    fn connector(&self, state: &Path) -> Arc<dyn Destination> {
        let options = serde_json::from_value(json!({"type": "sqlserver", "url": self.database.url()})).unwrap();
        let (pipeline, namespace) = ("test".into(), "{schema}".into());
        let settings = Settings { options, pipeline, namespace, has_own_types: false, scratch: state.into() };
        Arc::new(wakeline_sql::Database::new(self.dialect(), settings))
    }

    fn readers(&self) -> &[&str] {
        &["python-tds"]
    }

    fn rest(&self) -> std::time::Duration {
        std::time::Duration::from_millis(500)
    }

    fn align(&self, expected: &mut Contents, found: &mut Contents) {
        if !found.order_columns_as(expected) {
            return;
        }
        expected.rows.iter_mut().filter_map(Value::as_array_mut).flatten().for_each(keep_raw);
        for column in 0..found.columns.len() {
            let lists = Vec::from_iter(expected.rows.iter().filter_map(|row| row[column].as_array()));
            let tag = lists.iter().copied().flatten().find_map(|cell| Some(cell.as_str()?.split_once(':')?.0));
            for row in found.rows.iter_mut().filter(|_| !lists.is_empty()) {
                row[column] = as_list(&row[column], tag.unwrap_or_default()).unwrap_or(row[column].clone());
            }
        }
        sort_rows([expected, found]);
    }

    fn read(&self, _: &str, schema: &str) -> Tables {
        self.ask("sqlserver_target", json!({"schema": stored_schema(schema)}))
    }

    fn select(&self, _: &str, TableName { schema, name }: &TableName, condition: &str) -> Contents {
        self.ask("sqlserver_select", json!({"schema": stored_schema(schema), "table": name, "condition": condition}))
    }

    fn declared_key(&self, TableName { schema, name }: &TableName) -> Option<Vec<String>> {
        if self.database.sql("SELECT CAST(SERVERPROPERTY('EngineEdition') AS int)") == "6" {
            return None;
        }
        let names = self.database.sql(&format!(
            "SELECT c.name FROM sys.indexes i
             JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
             JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
             WHERE i.object_id = OBJECT_ID(N'{}.{name}') AND i.is_primary_key = 1 ORDER BY k.key_ordinal",
            stored_schema(schema)
        ));
        Some(names.split_terminator(';').map(String::from).collect())
    }

    fn edit(&self, TableName { schema, name }: &TableName, action: &str) {
        self.ask("sqlserver_meddle", json!({"schema": stored_schema(schema), "table": name, "action": action}))
    }

    fn history(&self, schema: &str, table: &str, aggregate: &str) -> Vec<Option<String>> {
        let value = format!("CONCAT({}, '')", aggregate.replace(" || ", ", ")).replace('\'', "''");
        let versions = format!("EXEC standin.versions N'{}', N'{table}', N'{value}'", stored_schema(schema));
        self.database.server.rows(&self.database.name, &versions).concat()
    }

    fn audit(&self) -> Vec<String> {
        let mut faults: Vec<String> = self.ask("sqlserver_audit", json!({}));
        if let Some(open) = faults.iter().position(|it| self.has_open_shadow && it.starts_with("nothing needs shadow"))
        {
            faults.remove(open);
        }
        faults
    }
}
