//! Iceberg's REST protocol, which Snowflake's Horizon, Polaris, Lakekeeper, Unity and S3 Tables speak.
//!
//! Only what all of them allow is used: no location of our own, no staged table, and no branch but `main`.

use std::sync::{Arc, OnceLock};

use iceberg::TableUpdate;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;
use wakeline_core::{Error, Result, TableName};

use super::Swap;
use super::entry::{Definition, Entry, Properties};
use super::http::{Reply, Request};
use super::login::Login;
use crate::IcebergOptions;
use crate::errors::{gone, overtaken};
use crate::net::address;
use crate::storage::{Drafts, Keys, Storage};

pub(super) struct Rest {
    /// Up to and with `/v1`.
    base: Url,
    warehouse: Option<String>,
    login: Login,
    asks_for_credentials: bool,
    storage: Storage,
    config: OnceLock<Keys>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata: Box<RawValue>,
    metadata_location: Option<String>,
    config: Option<Keys>,
    storage_credentials: Option<Vec<Credential>>,
}

#[derive(Deserialize)]
struct Credential {
    prefix: String,
    config: Keys,
}

/// Servers differ on `+` and its like, so nothing is left to them.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn under<'a>(base: &Url, parts: impl IntoIterator<Item = &'a str>) -> Url {
    let rest: String = parts.into_iter().map(|part| format!("/{}", utf8_percent_encode(part, RESERVED))).collect();
    let mut url = base.clone();
    url.set_path(&format!("{}{rest}", base.path().trim_end_matches('/')));
    url
}

impl Rest {
    pub fn new(base: Url, options: &IcebergOptions, storage: Storage) -> Result<Arc<Self>> {
        let base = if base.path().trim_end_matches('/').ends_with("/v1") { base } else { under(&base, ["v1"]) };
        let login = match (&options.token, &options.oauth_client_secret, &options.sigv4) {
            (Some(token), ..) => Login::Token(token.clone()),
            (_, Some(secret), _) => {
                let url = options.oauth_token_url.as_deref().map(|url| address("oauth_token_url", url)).transpose()?;
                let (id, scope) = (
                    options.oauth_client_id.as_deref(),
                    options.oauth_scope.as_deref().unwrap_or(options.dialect().oauth_scope()),
                );
                Login::exchange(url.unwrap_or_else(|| under(&base, ["oauth", "tokens"])), id, secret, scope)
            }
            (.., Some(service)) => Login::aws(service, &options.storage, Some(&base))?.0,
            _ => Login::None,
        };
        let (warehouse, asks_for_credentials) = (options.warehouse.clone(), options.asks_for_credentials());
        Ok(Self { base, warehouse, login, asks_for_credentials, storage, config: OnceLock::new() }.into())
    }

    pub fn horizon(base: Url, database: String, role: &str, options: &IcebergOptions, storage: Storage) -> Arc<Self> {
        let (base, token) = (under(&base, ["v1"]), options.token.as_deref().unwrap_or_default());
        let login = Login::exchange(under(&base, ["oauth", "tokens"]), None, token, &format!("session:role:{role}"));
        let asks_for_credentials = options.asks_for_credentials();
        Self { base, warehouse: Some(database), login, asks_for_credentials, storage, config: OnceLock::new() }.into()
    }

    fn config(&self) -> Result<&Keys> {
        #[derive(Deserialize)]
        struct Config {
            defaults: Option<Keys>,
            overrides: Option<Keys>,
        }
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let mut url = under(&self.base, ["config"]);
        if let Some(name) = &self.warehouse {
            url.set_query(Some(&format!("warehouse={}", utf8_percent_encode(name, RESERVED))));
        }
        let reply = Request::get(url).send(&self.login)?;
        if !reply.is_ok() {
            let remedy = "Check the catalog's address, the `token` or other login, and the `warehouse` or `database`.";
            return Err(reply.refusal("give its configuration").with_remedy(remedy));
        }
        let Config { defaults, overrides } = reply.json()?;
        Ok(self.config.get_or_init(|| defaults.into_iter().chain(overrides).flatten().collect()))
    }

    fn url<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Result<Url> {
        let mut base = self.base.clone();
        // It comes encoded, and may have several parts.
        if let Some(prefix) = self.config()?.get("prefix") {
            base.set_path(&format!("{}/{}", self.base.path().trim_end_matches('/'), prefix.trim_matches('/')));
        }
        Ok(under(&base, parts))
    }

    fn table_url(&self, name: &TableName) -> Result<Url> {
        // An address cannot hold these, and would come to mean another.
        if [&name.schema, &name.name].iter().any(|part| matches!(part.as_str(), "." | "..")) {
            return Err(Error::blocked(
                format!("a REST catalog cannot hold a table named {name}"),
                "Rename or exclude it.",
            ));
        }
        self.url(["namespaces", &name.schema, "tables", &name.name])
    }

    fn send(&self, mut request: Request) -> Result<Reply> {
        request
            .headers
            .extend(self.asks_for_credentials.then(|| ("x-iceberg-access-delegation", "vended-credentials".into())));
        request.send(&self.login)
    }

    fn post(&self, url: Url, body: &Value) -> Result<Reply> {
        self.send(Request::post(url, "application/json", body.to_string()))
    }

    pub fn check(&self) -> Result<String> {
        let reply = self.send(Request::get(self.url(["namespaces"])?))?;
        // A login that may not list can still have all that it needs.
        if reply.is_ok() || reply.status == 403 {
            return Ok(format!("logged in to the catalog at {}", self.base.host_str().unwrap_or_default()));
        }
        Err(reply.refusal("list its namespaces"))
    }

    fn fetch(&self, name: &TableName) -> Result<Option<Loaded>> {
        match self.send(Request::get(self.table_url(name)?))? {
            reply if reply.is_ok() => reply.json().map(Some),
            Reply { status: 404, .. } => Ok(None),
            reply => Err(reply.refusal(format_args!("load {name}"))),
        }
    }

    /// What the catalog says about the storage of the table's files. The narrowest word counts.
    fn storage_keys(&self, loaded: &mut Loaded) -> Result<Keys> {
        let location = loaded.metadata_location.as_deref().unwrap_or_default();
        let mut credentials = loaded.storage_credentials.take().unwrap_or_default();
        credentials.sort_by_key(|credential| (location.starts_with(&credential.prefix), credential.prefix.len()));
        let region = self.login.region().map(|region| Keys::from([("client.region".into(), region.into())]));
        let layers =
            [region, Some(self.config()?.clone()), loaded.config.take(), credentials.pop().map(|best| best.config)];
        Ok(layers.into_iter().flatten().flatten().collect())
    }

    fn entry(self: &Arc<Self>, name: &TableName, mut loaded: Loaded) -> Result<Entry> {
        let (rest, name, keys) = (self.clone(), name.clone(), self.storage_keys(&mut loaded)?);
        let renewal = move || rest.storage_keys(&mut rest.fetch(&name)?.ok_or_else(gone)?);
        let storage = self.storage.with_vended(keys, Box::new(renewal));
        Entry::parse(loaded.metadata.get().as_bytes(), loaded.metadata_location.or(Some(String::new())), storage)
    }

    pub fn load(self: &Arc<Self>, name: &TableName) -> Result<Option<Entry>> {
        self.fetch(name)?.map(|loaded| self.entry(name, loaded)).transpose()
    }

    fn require_namespace(&self, name: &str) -> Result<()> {
        let exists = || Ok::<_, Error>(self.send(Request::get(self.url(["namespaces", name])?))?.is_ok());
        if exists()? {
            return Ok(());
        }
        let reply = self.post(self.url(["namespaces"])?, &json!({"namespace": [name], "properties": {}}))?;
        if reply.is_ok() || exists()? { Ok(()) } else { Err(reply.refusal(format_args!("create namespace {name}"))) }
    }

    pub fn create(
        self: &Arc<Self>,
        name: &TableName,
        (schema, spec): &Definition,
        is_version_3: bool,
        mut properties: Properties,
    ) -> Result<Entry> {
        self.table_url(name).and_then(|_| self.require_namespace(&name.schema))?;
        properties.insert("format-version".into(), if is_version_3 { "3" } else { "2" }.into());
        let body = json!({"name": name.name, "schema": schema, "partition-spec": spec, "stage-create": false, "properties": properties});
        match self.post(self.url(["namespaces", &name.schema, "tables"])?, &body)? {
            reply if reply.is_ok() => self.entry(name, reply.json()?),
            reply => Err(reply.refusal(format_args!("create {name}"))),
        }
    }

    pub fn commit(&self, name: &TableName, entry: &mut Entry, drafts: &mut Drafts) -> Result<Swap> {
        let (last_column, snapshot) = entry.metadata().map(|it| (it.last_column_id(), it.current_snapshot_id()))?;
        let spell = |update: &TableUpdate| match update {
            // Servers before Iceberg 1.9 need the first, and take snapshots only one at a time.
            TableUpdate::AddSchema { schema } => {
                vec![json!({"action": "add-schema", "schema": schema, "last-column-id": last_column})]
            }
            TableUpdate::RemoveSnapshots { snapshot_ids } => {
                snapshot_ids.iter().map(|id| json!({"action": "remove-snapshots", "snapshot-ids": [id]})).collect()
            }
            other => vec![json!(other)],
        };
        let updates: Vec<Value> = entry.amendments.iter().flat_map(spell).collect();
        let body = json!({"identifier": identifier(name), "requirements": entry.requirements, "updates": updates});
        let url = self.table_url(name)?;
        drafts.settle()?;

        let take_on = |reply: Reply| match reply.status {
            404 | 409 => Ok(Swap::Outdated),
            _ if !reply.is_ok() => Err(reply.refusal(format_args!("commit to {name}"))),
            _ => {
                let Loaded { metadata, metadata_location, .. } = reply.json()?;
                // The answer may already hold someone's later commit, which the next one must not be taken to follow.
                let now = entry.replace(metadata.get().as_bytes(), metadata_location.or(Some(String::new())))?;
                if now == snapshot { Ok(Swap::Done) } else { Err(overtaken()) }
            }
        };
        let outcome = self.post(url, &body).and_then(take_on);
        // Even a conflict may be with itself, if a proxy sent it twice. What is not needed is left to the sweep.
        drafts.keep();
        outcome
    }

    pub fn rename(&self, from: &TableName, to: &TableName) -> Result<Swap> {
        self.table_url(to).and_then(|_| self.require_namespace(&to.schema))?;
        match self.post(
            self.url(["tables", "rename"])?,
            &json!({"source": identifier(from), "destination": identifier(to)}),
        )? {
            reply if reply.is_ok() => Ok(Swap::Done),
            Reply { status: 409, .. } => Ok(Swap::NameTaken),
            reply => Err(reply.refusal(format_args!("rename {from} to {to}"))),
        }
    }
}

fn identifier(name: &TableName) -> Value {
    json!({"namespace": [name.schema], "name": name.name})
}
