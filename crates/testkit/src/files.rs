//! Plain files, replayed by DuckDB, pyarrow, fastavro and Python's own JSON parser.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use wakeline_core::{Destination, TableName};
use wakeline_lake::{Files, Settings};

use crate::cloud::Cloud;
use crate::contents::sort_rows;
use crate::rig::section;
use crate::{Contents, DestinationRig, Tables, peer};

/// An empty folder or bucket of its own.
pub struct Feeds {
    /// The folder, if it is local.
    pub path: PathBuf,
    /// The keys of its section.
    pub keys: Value,
    cloud: Option<Cloud>,
    _folder: TempDir,
}

impl Feeds {
    /// `store` is `local`, `s3` or `azure`. `keys` are its settings, but for the place.
    pub fn new(store: &str, mut keys: Value) -> Self {
        let (folder, cloud) = (tempfile::tempdir().unwrap(), (store != "local").then(|| Cloud::create(store, None)));
        let path = folder.path().canonicalize().unwrap().join("feeds");
        (keys["type"], keys["path"], keys["storage"]) = match &cloud {
            Some(cloud) => ("files".into(), cloud.keys["warehouse"].clone(), cloud.keys["storage"].clone()),
            None => ("files".into(), json!(path), json!({})),
        };
        Self { path, keys, cloud, _folder: folder }
    }

    /// A table's entries in order, each as its operation and its values, with `; ` between them.
    pub fn changes(&self, table: &str) -> String {
        self.ask::<Vec<String>>(json!({"op": "files_changes", "namespace": "public", "table": table})).join("; ")
    }

    /// The files in a local table's folder, oldest first.
    pub fn files(&self, table: &str) -> Vec<PathBuf> {
        let list = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
        let mut files = Vec::from_iter(list(self.path.join("public").join(table)).flat_map(list));
        files.sort();
        files
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, mut request: Value) -> T {
        let storage = self.cloud.as_ref().map_or(json!({}), |cloud| cloud.catalog.clone());
        request["lake"] = json!({"root": self.keys["path"], "storage": storage});
        for key in ["format", "delimiter", "null"].into_iter().filter(|key| !self.keys[key].is_null()) {
            request["style"][key] = self.keys[key].clone();
        }
        request.as_object_mut().unwrap().entry("reader").or_insert(self.readers()[0].into());
        peer::ask(request)
    }
}

impl DestinationRig for Feeds {
    fn settings(&self) -> String {
        section(&self.keys)
    }

    fn connector(&self, state: &Path) -> Arc<dyn Destination> {
        let options = serde_json::from_value(self.keys.clone()).unwrap();
        let settings = Settings { options, namespace: "{schema}".into(), folder: state.into(), state: state.into() };
        Arc::new(Files::new(settings).unwrap())
    }

    fn readers(&self) -> &[&str] {
        match self.keys["format"].as_str().unwrap() {
            "parquet" | "csv" => &["pyarrow", "duckdb"],
            "avro" => &["fastavro", "duckdb"],
            "orc" => &["pyarrow"],
            _ => &["python"],
        }
    }

    /// Its readers replay every change that a load has made.
    fn rest(&self) -> Duration {
        Duration::from_millis(250)
    }

    fn align(&self, expected: &mut Contents, found: &mut Contents) {
        expected.spell_times_as_text();
        sort_rows([expected, found]);
    }

    fn read(&self, reader: &str, schema: &str) -> Tables {
        self.ask(json!({"op": "files", "namespace": schema, "reader": reader}))
    }

    fn select(&self, _: &str, _: &TableName, _: &str) -> Contents {
        panic!("a condition cannot be applied before a feed is replayed")
    }

    fn declared_key(&self, _: &TableName) -> Option<Vec<String>> {
        None
    }

    fn edit(&self, _: &TableName, _: &str) {
        panic!("Wakeline never reads a feed's files, so it cannot notice an edit")
    }

    /// A version is what the files of some commits add up to.
    fn history(&self, schema: &str, table: &str, aggregate: &str) -> Vec<Option<String>> {
        self.ask(json!({"op": "files_versions", "namespace": schema, "table": table, "select": aggregate}))
    }

    fn audit(&self) -> Vec<String> {
        self.ask(json!({"op": "files_audit"}))
    }
}
