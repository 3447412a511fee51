//! A PostgreSQL database as the destination, read by psycopg.

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wakeline_core::{Destination, TableName};
use wakeline_postgres::{Options, PostgresDialect};
use wakeline_sql::Settings;

use crate::contents::sort_rows;
use crate::{Contents, Database, DestinationRig, Server, Tables, peer};

pub struct Replica {
    pub database: Database,
    /// Follows the keys of its section.
    pub more_settings: String,
}

impl Replica {
    pub fn on(server: &Server) -> Self {
        let database = server.database();
        database.sql(include_str!("versions.sql"));
        Self { database, more_settings: String::new() }
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, mut request: Value) -> T {
        request["url"] = self.database.url().into();
        peer::ask(request)
    }
}

impl DestinationRig for Replica {
    fn settings(&self) -> String {
        format!("type = 'postgres'\nurl = '{}'\n{}", self.database.url(), self.more_settings)
    }

    fn connector(&self, state: &Path) -> Arc<dyn Destination> {
        let url = self.database.url();
        let options = serde_json::from_value(json!({"type": "postgres", "url": url})).unwrap();
        let (pipeline, namespace) = ("test".into(), "{schema}".into());
        let settings = Settings { options, pipeline, namespace, has_own_types: false, scratch: state.into() };
        Arc::new(wakeline_sql::Database::new(PostgresDialect(Options::parse(&url).unwrap()), settings))
    }

    fn readers(&self) -> &[&str] {
        &["psycopg"]
    }

    fn align(&self, expected: &mut Contents, found: &mut Contents) {
        found.order_columns_as(expected);
        sort_rows([expected, found]);
    }

    fn read(&self, _: &str, schema: &str) -> Tables {
        self.ask(json!({"op": "replica", "schema": schema}))
    }

    fn select(&self, _: &str, table: &TableName, condition: &str) -> Contents {
        self.ask(json!({"op": "replica_select", "schema": table.schema, "table": table.name, "condition": condition}))
    }

    fn declared_key(&self, table: &TableName) -> Option<Vec<String>> {
        let names = self.database.sql(&format!(
            "SELECT attname FROM pg_index, unnest(indkey) WITH ORDINALITY AS k (number, place), pg_attribute \
             WHERE indrelid = '{table}'::regclass AND indisprimary AND (attrelid, attnum) = (indrelid, number) \
             ORDER BY place"
        ));
        Some(names.split_terminator(';').map(String::from).collect())
    }

    fn edit(&self, table: &TableName, action: &str) {
        self.ask(json!({"op": "replica_meddle", "schema": table.schema, "table": table.name, "action": action}))
    }

    fn history(&self, schema: &str, table: &str, aggregate: &str) -> Vec<Option<String>> {
        let (mut connection, mut versions) = (self.database.connect(), Vec::new());
        let log =
            format!("SELECT number, has_shadow FROM versions.log WHERE name = '{schema}.{table}' ORDER BY number");
        for entry in connection.execute(&log).unwrap() {
            let [Some(number), Some(has_shadow)] = &entry.0[..] else { panic!("{entry:?}") };
            let rows = connection.execute(&format!("SELECT {aggregate} FROM versions.v{number}")).unwrap();
            let value = rows[0].0[0].clone();
            // Work on a shadow is no new version, unless it shows.
            if has_shadow == "f" || versions.last() != Some(&value) {
                versions.push(value);
            }
        }
        versions
    }

    fn audit(&self) -> Vec<String> {
        self.ask::<Vec<Vec<String>>>(json!({"op": "replica_audit"})).concat()
    }
}
