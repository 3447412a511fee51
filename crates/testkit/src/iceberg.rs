//! Iceberg on each catalog and store, read by DuckDB and PyIceberg.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use wakeline_core::{Destination, TableName};
use wakeline_lake::Settings;

use crate::cloud::Cloud;
use crate::contents::join;
use crate::rig::section;
use crate::{Contents, Database, DestinationRig, Server, Tables, peer};

/// An empty lake of its own. The constructors take settings to add to the usual ones, or to put in their place.
pub struct Lake {
    /// The folder of a local lake.
    pub warehouse: PathBuf,
    /// The keys of its section. `null` leaves one out.
    pub keys: Value,
    cloud: Option<Cloud>,
    _catalog: Option<Database>,
    _folder: TempDir,
}

/// A file in S3.
#[derive(Debug, Deserialize)]
pub struct Object {
    pub key: String,
    pub size: u64,
    /// 0 if it was not a multipart upload.
    pub parts: u32,
}

impl Default for Lake {
    fn default() -> Self {
        Self::local(json!({}))
    }
}

impl Lake {
    pub fn local(keys: Value) -> Self {
        Self::new(keys, None, None)
    }

    /// Apache's REST catalog with nothing before it, on S3.
    pub fn rest(keys: Value) -> Self {
        Self::hosted("rest", keys)
    }

    /// The same behind a front that has a prefix, takes faults, and wants a login: `token`, `oauth` or `sigv4`.
    pub fn rest_with_login(login: &str, keys: Value) -> Self {
        Self::hosted(login, keys)
    }

    /// The same behind Horizon's login and rules. Only the keys that it vends open the storage.
    pub fn horizon(keys: Value) -> Self {
        Self::hosted("horizon", keys)
    }

    pub fn glue(keys: Value) -> Self {
        Self::hosted("glue", keys)
    }

    pub fn postgres_on_s3(keys: Value) -> Self {
        Self::in_postgres("postgres_on_s3", keys)
    }

    pub fn postgres_on_azure(keys: Value) -> Self {
        Self::in_postgres("postgres_on_azure", keys)
    }

    fn hosted(kind: &str, keys: Value) -> Self {
        Self::new(keys, Some(Cloud::create(kind, None)), None)
    }

    fn in_postgres(kind: &str, keys: Value) -> Self {
        let database = Server::newest().database();
        let cloud = Cloud::create(kind, Some(database.url()));
        Self::new(keys, Some(cloud), Some(database))
    }

    fn new(extra: Value, cloud: Option<Cloud>, catalog: Option<Database>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let warehouse = folder.path().canonicalize().unwrap().join("the lake");
        let mut keys = cloud.as_ref().map_or_else(|| json!({"warehouse": warehouse}), |cloud| cloud.keys.clone());
        keys["type"] = "iceberg".into();
        keys.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        Self { warehouse, keys, cloud, _catalog: catalog, _folder: folder }
    }

    /// Runs `sql` in Spark, where the catalog is `wakeline`. Rows are joined by `;` and values by `,`.
    pub fn spark(&self, sql: &str) -> Result<String, String> {
        let folder = self.warehouse.display();
        let local = json!({
            "type": "sql", "uri": format!("sqlite:///{folder}/catalog.db"), "warehouse": format!("file://{folder}"),
        });
        let catalog = self.cloud.as_ref().map_or(local, |cloud| cloud.catalog.clone());
        peer::ask_spark::<Vec<Vec<Option<String>>>>(&json!({"catalog": catalog, "sql": sql})).map(join)
    }

    /// Runs `sql` in DuckDB with a table of `public` as `t`. Rows are joined by `;` and values by `,`.
    pub fn query(&self, table: &str, sql: &str) -> String {
        self.query_table(&TableName::new("public", table), sql)
    }

    pub fn query_table(&self, table: &TableName, sql: &str) -> String {
        let rows: Vec<Vec<Option<String>>> = self.ask_about(table, json!({"op": "iceberg_query", "sql": sql}));
        join(rows)
    }

    /// Has PyIceberg change a table of `public`; [`DestinationRig::edit`] and `peers/lake_meddler.py` list the actions.
    pub fn meddle(&self, table: &str, action: &str) {
        self.edit(&TableName::new("public", table), action)
    }

    /// The same, with PyIceberg logging in as Wakeline would, and held to the same rules.
    pub fn meddle_as_client(&self, table: &str, action: &str) {
        let request = json!({"op": "iceberg_meddle", "action": action, "lake": self.cloud().client});
        self.ask_about(&TableName::new("public", table), request)
    }

    /// The table's metadata, as PyIceberg understands it.
    pub fn metadata(&self, table: &TableName) -> Value {
        self.ask_about(table, json!({"op": "iceberg_metadata"}))
    }

    /// `peers/cloud/conduct.py` lists the settings.
    pub fn configure(&self, settings: Value) {
        self.cloud().control("configure", settings)
    }

    /// Ends every token and vended key now, before the time that its holder was told.
    pub fn revoke(&self) {
        self.cloud().control("revoke", json!({}))
    }

    /// How many the front has seen of `requests`, `commits`, `faults`, `logins`, `logins_elsewhere`, `refused_tokens`,
    /// `vended`, `refused_credentials` or `unvended_requests`.
    pub fn count(&self, event: &str) -> u64 {
        self.cloud().control::<Value>("counts", json!({}))[event].as_u64().unwrap_or(0)
    }

    pub fn objects(&self) -> Vec<Object> {
        self.cloud().control("objects", json!({}))
    }

    fn cloud(&self) -> &Cloud {
        self.cloud.as_ref().expect("the lake is not local")
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, mut request: Value) -> T {
        if request["lake"].is_null() {
            request["lake"] = self.cloud.as_ref().map_or_else(|| json!(self.warehouse), |cloud| cloud.catalog.clone());
        }
        peer::ask(request)
    }

    #[track_caller]
    fn ask_about<T: DeserializeOwned>(&self, table: &TableName, mut request: Value) -> T {
        request["namespace"] = self.stored_name(&table.schema).into();
        request["table"] = self.stored_name(&table.name).into();
        self.ask(request)
    }
}

impl DestinationRig for Lake {
    fn settings(&self) -> String {
        section(&self.keys)
    }

    fn connector(&self, state: &Path) -> Arc<dyn Destination> {
        let mut keys = self.keys.clone();
        keys.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let options = serde_json::from_value(keys).unwrap();
        let settings = Settings { options, namespace: "{schema}".into(), folder: state.into(), state: state.into() };
        Arc::new(wakeline_lake::Lake::iceberg(settings).unwrap())
    }

    fn readers(&self) -> &[&str] {
        let is_azure = self.cloud.as_ref().is_some_and(|cloud| cloud.catalog["s3.endpoint"].is_null());
        if is_azure { &["pyiceberg"] } else { &["duckdb", "pyiceberg"] }
    }

    fn rest(&self) -> std::time::Duration {
        std::time::Duration::from_millis(if self.cloud.is_some() { 500 } else { 0 })
    }

    fn stored_name(&self, name: &str) -> String {
        if self.keys["case"] == "upper" { name.to_uppercase() } else { name.into() }
    }

    fn read(&self, reader: &str, schema: &str) -> Tables {
        self.ask(json!({"op": "iceberg", "namespace": self.stored_name(schema), "reader": reader}))
    }

    fn select(&self, reader: &str, table: &TableName, condition: &str) -> Contents {
        self.ask_about(table, json!({"op": "iceberg_select", "reader": reader, "condition": condition}))
    }

    fn declared_key(&self, table: &TableName) -> Option<Vec<String>> {
        let metadata = self.metadata(table);
        let mut schemas = metadata["schemas"].as_array().unwrap().iter();
        let schema = schemas.find(|schema| schema["schema-id"] == metadata["current-schema-id"]).unwrap();
        let identifiers = schema["identifier-field-ids"].as_array().cloned().unwrap_or_default();
        let key = schema["fields"].as_array().unwrap().iter().filter(|field| identifiers.contains(&field["id"]));
        Some(key.map(|field| field["name"].as_str().unwrap().to_owned()).collect())
    }

    /// PyIceberg writes no tables of format version 3.
    fn edit(&self, table: &TableName, action: &str) {
        self.ask_about(table, json!({"op": "iceberg_meddle", "action": action}))
    }

    fn history(&self, schema: &str, table: &str, aggregate: &str) -> Vec<Option<String>> {
        let versions: Vec<[[Option<String>; 1]; 1]> =
            self.ask_about(&TableName::new(schema, table), json!({"op": "iceberg_versions", "select": aggregate}));
        versions.into_iter().map(|[[value]]| value).collect()
    }

    fn audit(&self) -> Vec<String> {
        self.ask(json!({"op": "iceberg_audit"}))
    }
}
