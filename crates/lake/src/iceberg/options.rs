//! A `[destinations.NAME]` section of type `iceberg`. It is not `Debug`, since it holds secrets.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use wakeline_core::{Error, Result};

use crate::catalog::Dialect;
use crate::grace::Grace;
use crate::net::address;
use crate::readers::{Audience, Reader};
use crate::storage::{self, Keys};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a [destinations.NAME] section")]
#[schemars(title = "Iceberg destination")]
pub struct IcebergOptions {
    #[serde(rename = "type")]
    #[schemars(extend("const" = "iceberg"))]
    _kind: String,
    /// Where tables go: a local folder, or with a `catalog` a place in cloud storage. For a REST catalog, its name for
    /// the warehouse, if it wants one.
    pub(crate) warehouse: Option<String>,
    /// `"horizon"`, `"glue"`, a REST catalog's address or a `postgres://` URL. Each [takes some of these
    /// keys](iceberg.md#catalogs).
    /// Default: SQLite, in the warehouse.
    catalog: Option<String>,
    /// Where tables land: text with `{pipeline}`, `{database}` and `{schema}`.
    /// Default: `"{schema}"`.
    pub namespace: Option<String>,
    /// Of namespaces, tables and columns.
    /// Default: `"preserve"`, but `"lower"` in S3 Tables.
    case: Option<Case>,

    /// A REST catalog's bearer token, or Horizon's programmatic access token.
    pub(crate) token: Option<String>,
    /// For a REST catalog.
    pub(crate) oauth_client_id: Option<String>,
    /// For a REST catalog, in place of `token`.
    pub(crate) oauth_client_secret: Option<String>,
    /// Where OAuth tokens come from.
    /// Default: the catalog's usual.
    pub(crate) oauth_token_url: Option<String>,
    /// What they are asked for.
    /// Default: the catalog's usual.
    pub(crate) oauth_scope: Option<String>,
    /// In place of `token`, the AWS service to sign requests for, such as `"s3tables"`.
    pub(crate) sigv4: Option<String>,
    /// Whether to ask a REST catalog for storage credentials.
    /// Default: `true`, unless `storage` has keys or there is `sigv4`.
    vended_credentials: Option<bool>,
    /// Horizon: `ORGANIZATION-ACCOUNT`.
    account: Option<String>,
    /// Horizon: the database that holds the tables.
    database: Option<String>,
    /// Horizon: the role to act as.
    role: Option<String>,
    /// Replaces Horizon's or Glue's usual address, as for a private link.
    url: Option<String>,
    /// The [keys of the cloud storage](iceberg.md#storage).
    pub(crate) storage: Keys,

    /// 2 or 3. See [Deletes](iceberg.md#deletes).
    /// Default: by `readers`.
    #[schemars(range(min = 2, max = 3))]
    format_version: Option<u8>,
    /// The programs that must [see deleted rows go](iceberg.md#deletes).
    /// Default: `["snowflake", "duckdb", "spark"]`.
    readers: Option<Vec<Reader>>,
    /// Whether Wakeline [compacts tables and removes old files](iceberg.md#upkeep).
    /// Default: `true`, unless the catalog does its own.
    upkeep: Option<bool>,
    /// How long a file stays after the last version that needs it. Set it above your longest query.
    /// Default: `"1h"`.
    #[schemars(with = "String")]
    pub(super) reader_grace: Grace,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Case {
    Preserve,
    Upper,
    Lower,
}

/// Which catalog it is, with what that kind needs.
pub(crate) enum Kind {
    Sqlite(PathBuf),
    Postgres(Box<wakeline_postgres::Options>, String),
    /// With any address in place of AWS's own.
    Glue(Option<Url>, String),
    Rest(Url),
    Horizon {
        base: Url,
        account: String,
        database: String,
        role: String,
    },
}

/// As Snowflake stores a name: in capitals, unless it is in quotes.
fn resolved(name: &str) -> String {
    let quoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| name.to_uppercase(), |inner| inner.replace("\"\"", "\""))
}

impl Case {
    pub fn apply(self, name: &str) -> String {
        match self {
            Self::Preserve => name.to_owned(),
            Self::Upper => name.to_uppercase(),
            Self::Lower => name.to_lowercase(),
        }
    }
}

impl IcebergOptions {
    pub fn local(warehouse: &Path) -> Self {
        Self { warehouse: Some(warehouse.to_string_lossy().into()), ..Self::default() }
    }

    /// `folder` is what relative paths start from.
    pub fn validate(&self, folder: &Path) -> Result<()> {
        let kind = self.kind(folder)?;
        let (is_rest, is_horizon) = (matches!(kind, Kind::Rest(_)), matches!(kind, Kind::Horizon { .. }));
        let has_oauth =
            [&self.oauth_client_id, &self.oauth_token_url, &self.oauth_scope].iter().any(|key| key.is_some());
        let logins = [&self.token, &self.oauth_client_secret, &self.sigv4].iter().filter(|key| key.is_some()).count();
        let objection = if !is_horizon && (self.account.is_some() || self.database.is_some() || self.role.is_some()) {
            Some("`account`, `database` and `role` are only for catalog = \"horizon\"")
        } else if is_horizon && (self.token.is_none() || self.warehouse.is_some()) {
            Some("Horizon needs a `token`, and takes no `warehouse`")
        } else if !is_rest && (has_oauth || logins > usize::from(is_horizon)) {
            Some("`token`, `sigv4` and the `oauth_` keys are only for a REST catalog")
        } else if logins > 1 || has_oauth && self.oauth_client_secret.is_none() {
            Some("a REST catalog takes one of `token`, `oauth_client_secret` and `sigv4`")
        } else if self.url.is_some() && !is_horizon && !matches!(kind, Kind::Glue(..)) {
            Some("`url` is only for Horizon and Glue; a REST catalog's address is its `catalog`")
        } else if self.sigv4.as_deref() == Some("glue") && self.dialect() != Dialect::S3Tables {
            Some("Glue's REST address serves only for S3 Tables; for other tables, set catalog = \"glue\"")
        } else {
            None
        };
        objection.map_or(Ok(()), |cause| Err(Error::settings(cause, "docs/iceberg.md lists each catalog's keys.")))?;
        self.oauth_token_url.iter().try_for_each(|url| address("oauth_token_url", url).map(drop))?;
        storage::validate_keys(&self.storage).and(self.audience()).and(self.reader_grace.validate())
    }

    pub(crate) fn kind(&self, folder: &Path) -> Result<Kind> {
        let url = self.url.as_deref().map(|url| address("url", url)).transpose()?;
        Ok(match self.catalog.as_deref() {
            None => Kind::Sqlite(self.local_warehouse(folder)?),
            Some("glue") => Kind::Glue(url, self.root(folder)?),
            Some("horizon") => {
                let need = |key: &str, value: &Option<String>| {
                    value.clone().ok_or_else(|| Error::settings(format!("Horizon needs `{key}`"), "Add it."))
                };
                let account = need("account", &self.account)?.to_uppercase();
                if !account.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                    || account.contains("SNOWFLAKECOMPUTING")
                {
                    return Err(Error::settings(
                        "`account` is not an account identifier",
                        "Write it as ORGANIZATION-ACCOUNT.",
                    ));
                }
                let usual =
                    || address("account", &format!("https://{}.snowflakecomputing.com", account.replace('_', "-")));
                let mut base = url.map_or_else(usual, Ok)?;
                base.set_path("/polaris/api/catalog");
                let (database, role) =
                    (resolved(&need("database", &self.database)?), resolved(&need("role", &self.role)?));
                Kind::Horizon { base, account, database, role }
            }
            Some(text) if wakeline_postgres::Options::accepts(text) => {
                Kind::Postgres(wakeline_postgres::Options::parse(text)?.into(), self.root(folder)?)
            }
            Some(text) => Kind::Rest(address("catalog", text).map_err(|error| {
                error.with_remedy("Give a REST catalog's address, \"horizon\", \"glue\" or a postgres:// URL.")
            })?),
        })
    }

    fn required_warehouse(&self) -> Result<&str> {
        self.warehouse.as_deref().ok_or_else(|| Error::settings("missing key `warehouse`", "Add it."))
    }

    /// The location under which Wakeline itself puts tables.
    fn root(&self, folder: &Path) -> Result<String> {
        storage::root("warehouse", self.required_warehouse()?, folder)
    }

    fn local_warehouse(&self, folder: &Path) -> Result<PathBuf> {
        let remedy = "Give the path of a local folder. Cloud storage needs a `catalog` too.";
        storage::local::absolute("warehouse", self.required_warehouse()?, folder)
            .map_err(|error| error.with_remedy(remedy))
    }

    /// The warehouse, if it and its catalog are a local folder.
    pub fn local_folder(&self, folder: &Path) -> Option<PathBuf> {
        if let Ok(Kind::Sqlite(path)) = self.kind(folder) { Some(path) } else { None }
    }

    /// Tells this destination from others, however one logs in to it.
    pub fn place(&self, folder: &Path) -> Result<String> {
        Ok(match self.kind(folder)? {
            Kind::Sqlite(path) => path.to_string_lossy().into(),
            Kind::Postgres(options, root) => format!("postgres:{}:{root}", options.database()),
            Kind::Glue(_, root) => format!("glue:{root}"),
            Kind::Rest(base) => {
                format!("{}#{}", base.as_str().trim_end_matches('/'), self.warehouse.as_deref().unwrap_or_default())
            }
            Kind::Horizon { account, database, .. } => format!("horizon://{account}/{database}"),
        })
    }

    pub(crate) fn dialect(&self) -> Dialect {
        let [catalog, warehouse, sigv4] =
            [&self.catalog, &self.warehouse, &self.sigv4].map(|it| it.as_deref().unwrap_or(""));
        Dialect::of(catalog, warehouse, sigv4)
    }

    pub(crate) fn audience(&self) -> Result<Audience> {
        let mut readers = self.readers.clone().unwrap_or(vec![Reader::Snowflake, Reader::Duckdb, Reader::Spark]);
        readers.extend((self.dialect() == Dialect::Unity).then_some(Reader::Databricks));
        Audience::new(&readers, self.format_version, self.dialect() != Dialect::Horizon)
    }

    pub(crate) fn case(&self) -> Case {
        self.case.unwrap_or(if self.dialect() == Dialect::S3Tables { Case::Lower } else { Case::Preserve })
    }

    pub(crate) fn has_upkeep(&self) -> bool {
        self.upkeep.unwrap_or(!self.dialect().does_own_upkeep())
    }

    pub(crate) fn asks_for_credentials(&self) -> bool {
        let is_login = |key: &String| key.contains("key") && !key.contains("sse_");
        self.vended_credentials.unwrap_or(self.sigv4.is_none() && !self.storage.keys().any(is_login))
    }
}
