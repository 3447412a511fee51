//! A `[destinations.NAME]` section of type `snowflake`. It is not `Debug`, since it holds secrets.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::{Host, Url};
use wakeline_core::{Error, Result};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [destinations.NAME] section")]
#[schemars(title = "Snowflake destination")]
pub struct Options {
    #[serde(rename = "type")]
    #[schemars(extend("const" = "snowflake"))]
    _kind: String,
    /// `ORGANIZATION-ACCOUNT`, or a locator with its region.
    pub(crate) account: String,
    /// Logs in with one of `private_key`, `token`, `token_file` and `oauth_token_url`.
    pub(crate) user: String,
    /// An RSA key in PEM form, or its path.
    pub(crate) private_key: Option<String>,
    /// If that key is encrypted.
    pub(crate) private_key_passphrase: Option<String>,
    /// A programmatic access token, or an OAuth one.
    pub(crate) token: Option<String>,
    /// A file that holds such a token.
    pub(crate) token_file: Option<String>,
    /// Which of the two the token is.
    /// Default: `"pat"`.
    #[serde(default)]
    pub(crate) token_type: TokenType,
    /// Where OAuth tokens come from.
    pub(crate) oauth_token_url: Option<String>,
    /// Needed with `oauth_token_url`.
    pub(crate) oauth_client_id: Option<String>,
    /// That client's secret.
    pub(crate) oauth_client_secret: Option<String>,
    /// Renews the login. Without it, the client's credentials do.
    pub(crate) oauth_refresh_token: Option<String>,
    /// What tokens are asked for.
    pub(crate) oauth_scope: Option<String>,
    /// Read as in SQL: upper-cased unless in double quotes.
    pub(crate) database: String,
    /// Read as in SQL: upper-cased unless in double quotes.
    /// Default: the user's.
    pub(crate) warehouse: Option<String>,
    /// Read as in SQL: upper-cased unless in double quotes.
    /// Default: the user's.
    pub(crate) role: Option<String>,
    /// For a private link. `HTTPS_PROXY` and `NO_PROXY` apply.
    /// Default: from `account`.
    url: Option<String>,
    /// Where tables land: text with `{pipeline}`, `{database}` and `{schema}`.
    /// Default: `"{schema}"`.
    pub namespace: Option<String>,
    /// [How rows get there](snowflake.md#how-rows-get-there).
    /// Default: `"streaming"`.
    #[serde(default)]
    ingest: Ingest,
    /// `"preserve"` makes names that must be quoted. Tables or columns that would get one name are refused.
    /// Default: `"upper"`.
    #[serde(default)]
    pub(crate) case: Case,
    /// Whether to go on in [Openflow's tables](snowflake.md#replacing-openflow).
    /// Default: `false`.
    #[serde(default)]
    pub take_over: bool,
    /// With soft deletes, adds a view `<TABLE>__LIVE` without the flagged rows.
    /// Default: `false`.
    #[serde(default)]
    pub(crate) live_view: bool,
    /// How long merged entries stay in the journals, such as `"7d"`.
    /// Default: forever.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub(crate) journal_retention: Option<Duration>,
    /// Raises the [limit on a value](snowflake.md#types).
    /// Default: `false`.
    #[serde(default)]
    pub(crate) large_values: bool,
    /// What a value over that limit does.
    /// Default: `"fail"`.
    #[serde(default)]
    pub(crate) on_oversized: OnOversized,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TokenType {
    #[default]
    Pat,
    Oauth,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Ingest {
    #[default]
    Streaming,
    Stage,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Case {
    #[default]
    Upper,
    Preserve,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnOversized {
    #[default]
    Fail,
    Null,
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let duration = wakeline_core::parse_duration(&String::deserialize(deserializer)?);
    duration.map(Some).map_err(|_| D::Error::custom("expected a duration, such as \"7d\""))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// An address that secrets may be sent to.
pub(crate) fn safe_url(key: &str, text: &str) -> Result<Url> {
    let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
    Url::parse(text).ok().filter(|url| is_safe(url) && url.password().is_none()).ok_or_else(|| {
        Error::settings(format!("`{key}` is not an https:// address"), "Plain http:// is only for this machine itself.")
    })
}

impl Options {
    pub fn validate(&self) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if self.account.is_empty() || !self.account.chars().all(is_plain) || self.account.contains("snowflakecomputing")
        {
            let remedy = "Write it as ORGANIZATION-ACCOUNT. A whole address belongs in `url`.";
            return Err(Error::settings("`account` is not an account identifier", remedy));
        }
        let ways = [&self.private_key, &self.token, &self.token_file, &self.oauth_token_url];
        if ways.iter().filter(|way| way.is_some()).count() != 1 {
            let remedy = "Set exactly one of `private_key`, `token`, `token_file` and `oauth_token_url`.";
            return Err(Error::settings("there must be one way to log in to Snowflake", remedy));
        }
        if let Some(url) = &self.oauth_token_url {
            safe_url("oauth_token_url", url)?;
            if self.oauth_client_id.is_none() {
                return Err(Error::settings("`oauth_token_url` needs `oauth_client_id`", "Add it."));
            }
        }
        self.base_url().map(drop)
    }

    /// Whether changes go by Snowpipe Streaming, which bills for their bytes.
    pub fn streams(&self) -> bool {
        self.ingest == Ingest::Streaming
    }

    /// Tells this destination from others, however it is reached.
    pub fn place(&self) -> String {
        format!("snowflake://{}/{}", self.account_name(), crate::names::resolved(&self.database))
    }

    /// As a login has it: a locator goes without its region.
    pub(crate) fn account_name(&self) -> String {
        self.account.split('.').next().unwrap_or_default().to_uppercase()
    }

    pub(crate) fn base_url(&self) -> Result<Url> {
        let usual = || format!("https://{}.snowflakecomputing.com", self.account.replace('_', "-"));
        safe_url("url", &self.url.clone().unwrap_or_else(usual))
    }
}
