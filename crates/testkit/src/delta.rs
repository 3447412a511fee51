//! Delta tables, read by DuckDB and the `deltalake` package.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use wakeline_core::{Destination, TableName};
use wakeline_lake::{Lake, Settings};

use crate::cloud::Cloud;
use crate::contents::sort_rows;
use crate::rig::section;
use crate::{Contents, DestinationRig, Tables, peer};

/// An empty lake of its own.
pub struct DeltaLake {
    /// The folder of a local lake.
    pub path: PathBuf,
    /// The keys of its section.
    pub keys: Value,
    cloud: Option<Cloud>,
    _folder: TempDir,
}

impl DeltaLake {
    /// `store` is `local`, `s3` or `azure`. `extra` are settings to add.
    pub fn new(store: &str, extra: Value) -> Self {
        let (folder, cloud) = (tempfile::tempdir().unwrap(), (store != "local").then(|| Cloud::create(store, None)));
        let path = folder.path().canonicalize().unwrap().join("lake");
        let mut keys = match &cloud {
            Some(cloud) => json!({"type": "delta", "path": cloud.keys["warehouse"], "storage": cloud.keys["storage"]}),
            None => json!({"type": "delta", "path": path}),
        };
        keys.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        Self { path, keys, cloud, _folder: folder }
    }

    /// Its numbers of `files`, `vectors` and log `entries`, and the `features` that readers need.
    pub fn facts(&self, table: &TableName) -> Value {
        self.ask_about(table, json!({"op": "delta_facts"}))
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, mut request: Value) -> T {
        let storage = self.cloud.as_ref().map_or(json!({}), |cloud| cloud.catalog.clone());
        request["lake"] = json!({"root": self.keys["path"], "storage": storage});
        peer::ask(request)
    }

    #[track_caller]
    fn ask_about<T: DeserializeOwned>(&self, table: &TableName, mut request: Value) -> T {
        (request["namespace"], request["table"]) = (table.schema.clone().into(), table.name.clone().into());
        self.ask(request)
    }
}

impl DestinationRig for DeltaLake {
    fn settings(&self) -> String {
        section(&self.keys)
    }

    fn connector(&self, state: &Path) -> Arc<dyn Destination> {
        let options = serde_json::from_value(self.keys.clone()).unwrap();
        let settings = Settings { options, namespace: "{schema}".into(), folder: state.into(), state: state.into() };
        Arc::new(Lake::delta(settings).unwrap())
    }

    fn readers(&self) -> &[&str] {
        let is_azure = self.keys["path"].as_str().unwrap().starts_with("abfss");
        if is_azure { &["deltalake"] } else { &["duckdb", "deltalake"] }
    }

    fn align(&self, expected: &mut Contents, found: &mut Contents) {
        expected.spell_times_as_text();
        sort_rows([expected, found]);
    }

    fn read(&self, reader: &str, schema: &str) -> Tables {
        self.ask(json!({"op": "delta", "namespace": schema, "reader": reader}))
    }

    fn select(&self, reader: &str, table: &TableName, condition: &str) -> Contents {
        self.ask_about(table, json!({"op": "delta_select", "reader": reader, "condition": condition}))
    }

    fn declared_key(&self, _: &TableName) -> Option<Vec<String>> {
        None
    }

    /// Also `create`, `optimize`, `checkpoint`, `vacuum`, `shorten_log` and `append_only`.
    fn edit(&self, table: &TableName, action: &str) {
        self.ask_about(table, json!({"op": "delta_meddle", "action": action}))
    }

    fn history(&self, schema: &str, table: &str, aggregate: &str) -> Vec<Option<String>> {
        self.ask_about(&TableName::new(schema, table), json!({"op": "delta_versions", "select": aggregate}))
    }

    fn audit(&self) -> Vec<String> {
        self.ask(json!({"op": "delta_audit"}))
    }
}
