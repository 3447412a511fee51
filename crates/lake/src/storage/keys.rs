//! From the settings, a catalog's word and the machine's own credentials to a client for one bucket.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredentialProvider};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore, RetryConfig, StaticCredentialProvider};
use wakeline_core::{Error, Result};

use crate::net::{Pool, address};

pub(crate) type Keys = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub(super) enum Provider {
    Aws,
    Azure,
    Google,
}

impl Provider {
    pub fn of(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" | "s3n" => Some(Self::Aws),
            "abfs" | "abfss" | "wasb" | "wasbs" => Some(Self::Azure),
            "gs" | "gcs" => Some(Self::Google),
            _ => None,
        }
    }
}

pub(crate) fn validate_keys(keys: &Keys) -> Result<()> {
    let is_known = |key: &&String| {
        key.parse::<AmazonS3ConfigKey>().is_ok()
            || key.parse::<AzureConfigKey>().is_ok()
            || key.parse::<GoogleConfigKey>().is_ok()
    };
    if let Some(key) = keys.keys().find(|key| !is_known(key)) {
        return Err(Error::settings(
            format!("unknown key `{key}` in `storage`"),
            "docs/iceberg.md lists the usual ones.",
        ));
    }
    // All buckets share one pool of connections.
    if let Some(key) = keys.keys().find(|key| key.parse::<ClientConfigKey>().is_ok() && *key != "allow_http") {
        return Err(Error::settings(
            format!("`{key}` in `storage` would have no effect"),
            "Use HTTPS_PROXY or SSL_CERT_FILE.",
        ));
    }
    // A request's signer panics on these.
    match keys.iter().find(|(key, value)| value.contains(char::is_control) && !key.contains("service_account")) {
        Some((key, _)) => Err(Error::settings(format!("`{key}` in `storage` has a line break"), "Remove it.")),
        None => keys.get("endpoint").map_or(Ok(()), |url| address("endpoint", url).map(drop)),
    }
}

/// When the first of a catalog's credentials ends.
pub(super) fn expiry(vended: &Keys) -> Option<DateTime<Utc>> {
    let times = vended.iter().filter(|(key, _)| key.contains("expires-at") || *key == "expiration-time");
    DateTime::from_timestamp_millis(times.filter_map(|(_, time)| time.parse().ok()).min()?)
}

/// The library's own message may quote a key.
fn unusable<T>(_: object_store::Error) -> Result<T> {
    Err(Error::blocked(
        "the settings for cloud storage are incomplete or malformed",
        "Check `warehouse` and `storage`.",
    ))
}

fn retries() -> RetryConfig {
    RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() }
}

fn known<K: std::str::FromStr>(keys: &Keys) -> impl Iterator<Item = (K, &String)> {
    keys.iter().filter_map(|(key, value)| Some((key.parse().ok()?, value)))
}

/// The keys of the profile that AWS's own tools would use, and whether it only says where to get them.
fn aws_profile() -> (Keys, bool) {
    let profile = std::env::var("AWS_PROFILE").unwrap_or("default".into());
    let mut keys = Keys::new();
    for (variable, file) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
        let usual = || std::env::home_dir().map(|home| home.join(".aws").join(file));
        let text = std::env::var_os(variable)
            .map(PathBuf::from)
            .or_else(usual)
            .and_then(|path| std::fs::read_to_string(path).ok());
        let mut is_meant = false;
        for line in text.as_deref().unwrap_or_default().lines().map(str::trim) {
            if let Some(heading) = line.strip_prefix('[') {
                is_meant = heading.trim_end_matches(']').trim_start_matches("profile ").trim() == profile;
            } else if let Some((key, value)) = line.split_once('=').filter(|_| is_meant) {
                keys.insert(key.trim().into(), value.trim().into());
            }
        }
    }
    let is_indirect =
        ["role_arn", "sso_session", "sso_start_url", "credential_process"].iter().any(|key| keys.contains_key(*key));
    keys.retain(|key, _| key == "region" || key.starts_with("aws_") && !is_indirect);
    (keys, is_indirect)
}

fn aws(own: &Keys, vended: &Keys) -> Result<AmazonS3Builder> {
    const VENDED: [(&str, &str); 7] = [
        ("s3.access-key-id", "access_key_id"),
        ("s3.secret-access-key", "secret_access_key"),
        ("s3.session-token", "session_token"),
        ("s3.endpoint", "endpoint"),
        ("client.region", "default_region"),
        ("s3.region", "region"),
        ("s3.sse.key", "sse_kms_key_id"),
    ];
    let has_kms = vended.get("s3.sse.type").is_some_and(|kind| kind == "kms");
    let vended = VENDED.iter().filter_map(|(theirs, ours)| Some((ours.to_string(), vended.get(*theirs)?.clone())));
    let vended = vended.filter(|(key, _)| has_kms || !key.starts_with("sse_"));
    let vended = vended.chain(has_kms.then(|| ("server_side_encryption".into(), "aws:kms".into())));
    let (profile, is_indirect) = aws_profile();
    let variables =
        std::env::vars_os().filter_map(|(key, value)| Some((key.to_str()?.to_lowercase(), value.into_string().ok()?)));
    let layers =
        [own.clone(), vended.collect(), variables.filter(|(key, _)| key.starts_with("aws_")).collect(), profile];
    // The first layer that has a login gives all of it: a token from another would not fit.
    let is_login = |key: &AmazonS3ConfigKey| {
        use AmazonS3ConfigKey::{AccessKeyId, SecretAccessKey, Token, WebIdentityTokenFile};
        matches!(key, AccessKeyId | SecretAccessKey | Token | WebIdentityTokenFile)
    };
    let login = layers.iter().position(|layer| known(layer).any(|(key, _)| is_login(&key)));
    if login.is_none() && is_indirect {
        let remedy =
            "Export its keys with `aws configure export-credentials --format env`, or give the machine a role.";
        return Err(Error::blocked(
            "the AWS profile logs in by SSO, a role or a program, which Wakeline cannot",
            remedy,
        ));
    }
    let mut builder = AmazonS3Builder::new().with_http_connector(Pool).with_retry(retries());
    for (index, layer) in layers.iter().enumerate().rev() {
        let usable = known(layer)
            .filter(|(key, value)| (login == Some(index) || !is_login(key)) && !value.contains(char::is_control));
        // The library ranks these two spellings of a key, which must not outweigh the layers.
        let mut usable: Vec<_> = usable.collect();
        usable.sort_by_key(|(key, _)| matches!(key, AmazonS3ConfigKey::Region | AmazonS3ConfigKey::S3Endpoint));
        builder = usable.into_iter().fold(builder, |builder, (key, value)| match key {
            AmazonS3ConfigKey::DefaultRegion => builder.with_region(value),
            AmazonS3ConfigKey::S3Endpoint => builder.with_endpoint(value),
            key => builder.with_config(key, value),
        });
    }
    Ok(builder)
}

/// Who signs requests to AWS's other services, and the region if one is set.
pub(crate) fn aws_identity(own: &Keys) -> Result<(AwsCredentialProvider, Option<String>)> {
    let builder = aws(own, &Keys::new())?.with_bucket_name("none");
    let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
    Ok((builder.build().or_else(unusable)?.credentials().clone(), region))
}

fn azure(authority: &str, own: &Keys, vended: &Keys) -> object_store::Result<Arc<dyn ObjectStore>> {
    let (container, host) = authority.split_once('@').unwrap_or((authority, ""));
    let account = host.split('.').next().unwrap_or_default();
    let is_ours = |key: &str| {
        key.strip_prefix("adls.sas-token.")
            .map_or(key == "adls.sas-token", |rest| rest.split('.').next() == Some(account))
    };
    let mut builder = match vended.iter().find(|(key, _)| is_ours(key)) {
        Some((_, token)) => MicrosoftAzureBuilder::new().with_config(AzureConfigKey::SasKey, token),
        None => MicrosoftAzureBuilder::from_env(),
    };
    if !account.is_empty() {
        builder =
            builder.with_account(account).with_endpoint(format!("https://{}", host.replacen(".dfs.", ".blob.", 1)));
    }
    let builder = known(own).fold(builder, |builder, (key, value)| builder.with_config(key, value));
    Ok(Arc::new(builder.with_container_name(container).with_http_connector(Pool).with_retry(retries()).build()?))
}

fn google(bucket: &str, own: &Keys, vended: &Keys) -> object_store::Result<Arc<dyn ObjectStore>> {
    let mut builder =
        known(own).fold(GoogleCloudStorageBuilder::from_env(), |builder, (key, value)| builder.with_config(key, value));
    if let Some(bearer) = vended.get("gcs.oauth2.token").cloned() {
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer })));
    }
    Ok(Arc::new(builder.with_bucket_name(bucket).with_http_connector(Pool).with_retry(retries()).build()?))
}

pub(super) fn connect(provider: Provider, bucket: &str, own: &Keys, vended: &Keys) -> Result<Arc<dyn ObjectStore>> {
    match provider {
        Provider::Aws => {
            vended.get("s3.endpoint").map_or(Ok(()), |url| address("s3.endpoint", url).map(drop))?;
            aws(own, vended)?.with_bucket_name(bucket).build().map(|store| Arc::new(store) as _)
        }
        Provider::Azure => azure(bucket, own, vended),
        Provider::Google => google(bucket, own, vended),
    }
    .or_else(unusable)
}
