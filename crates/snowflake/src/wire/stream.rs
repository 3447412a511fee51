//! Snowpipe Streaming's REST API, on a table's default pipe.
//!
//! An accepted append proves nothing: rows count only once the channel reports their offset as committed, with no
//! more errors than it had when it was opened. Bad rows are otherwise skipped without a word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;
use wakeline_core::{Error, Result};

use super::auth::Kind;
use super::http::{Reply, Request, encoded, query};
use super::{Link, Refusal};
use crate::names::{Object, is_plain, quoted, spelled};

/// Before compression, so that it stays within the 4 MB on the wire even if compression gains nothing.
pub const LARGEST_APPEND: usize = 3_900_000;
const CHANNEL: &str = "WAKELINE";
const COMMIT_PATIENCE: Duration = Duration::from_secs(600);
const OR_STAGE: &str = "If this lasts, `ingest = \"stage\"` does without Snowpipe Streaming.";

/// The way in to the account's ingest host.
pub struct Streams {
    link: Arc<Link>,
    pass: Mutex<Option<Pass>>,
}

#[derive(Clone)]
struct Pass {
    origin: String,
    token: String,
    renew_at: Instant,
}

pub struct Channel {
    streams: Arc<Streams>,
    pipe: String,
    continuation: String,
    errors: u64,
    /// The last offset that is not known to be committed.
    awaited: Option<String>,
    /// What it had committed when it was opened.
    pub found_offset: Option<String>,
}

fn accepted(reply: Reply, what: &str) -> Result<Reply> {
    if reply.is_ok() {
        return Ok(reply);
    }
    let body = reply.json();
    let known = Refusal::of(&body).error.remedy;
    let code = body["code"].as_str().or(body["error"].as_str()).unwrap_or("no reason given");
    let cause = format!("Snowpipe Streaming refused {what}: {code:.100} (status {})", reply.status);
    Err(Error::passing(cause).with_remedy(known.unwrap_or(OR_STAGE.into())))
}

/// These replies are documented as JSON, and come as bare text.
fn lone_value(reply: &Reply, keys: &[&str]) -> String {
    let body = reply.json();
    let named = keys.iter().find_map(|key| body[key].as_str()).or(body.as_str());
    named.map_or_else(|| String::from_utf8_lossy(&reply.body).trim().into(), String::from)
}

fn seconds_left(token: &str) -> Option<u64> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    claims["exp"].as_u64()?.checked_sub(chrono::Utc::now().timestamp() as u64)
}

impl Streams {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, pass: Mutex::default() }
    }

    pub fn check(&self) -> Result<()> {
        self.pass().map(drop)
    }

    fn pass(&self) -> Result<Pass> {
        let mut held = self.pass.lock();
        match held.clone().filter(|pass| Instant::now() < pass.renew_at) {
            Some(pass) => Ok(pass),
            None => Ok(held.insert(self.ask_for_pass().inspect_err(|_| self.link.credential.forget())?).clone()),
        }
    }

    fn ask_for_pass(&self) -> Result<Pass> {
        let (link, (kind, proof)) = (&self.link, self.link.proof(self.link.role_scope())?);
        let kind_name = match kind {
            Kind::KeyPair => "KEYPAIR_JWT",
            Kind::Pat => "PROGRAMMATIC_ACCESS_TOKEN",
            Kind::Oauth => "OAUTH",
        };
        let request = |method, path| {
            let request = Request::new(method, link.url(path)).header("Authorization", format!("Bearer {proof}"));
            request.header("X-Snowflake-Authorization-Token-Type", kind_name)
        };
        let reply = accepted(link.http.send(|_| Ok(request("GET", "/v2/streaming/hostname")))?, "to name its host")?;
        let host = lone_value(&reply, &["hostname"]).replace('_', "-");

        let scope = [Some(host.clone()), link.role_scope().filter(|_| kind != Kind::KeyPair)];
        let (scope, subject) = (scope.into_iter().flatten().collect::<Vec<_>>().join(" "), kind_name.to_lowercase());
        let form = match kind {
            Kind::Pat => vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("subject_token_type", &subject),
                ("subject_token", &proof),
                ("scope", &scope),
            ],
            _ => vec![("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("scope", &scope)],
        };
        let reply = accepted(link.http.send(|_| Ok(request("POST", "/oauth/token").form(&form)))?, "to give a token")?;
        let token = lone_value(&reply, &["token", "access_token"]);
        let life = Duration::from_secs(seconds_left(&token).unwrap_or(120).min(3600));
        Ok(Pass { origin: link.origin_of(&host), token, renew_at: Instant::now() + life / 2 })
    }

    fn call<'a>(
        &self,
        what: &str,
        method: &'static str,
        path: &str,
        fill: impl Fn(Request<'a>) -> Request<'a>,
    ) -> Result<Value> {
        let send = || {
            self.link.http.send(|_| {
                let Pass { origin, token, .. } = self.pass()?;
                let request = Request::new(method, format!("{origin}/v2/streaming/{path}"));
                Ok(fill(request.header("Authorization", format!("Bearer {token}"))))
            })
        };
        let mut reply = send()?;
        if reply.status == 401 {
            self.pass.lock().take();
            reply = send()?;
        }
        Ok(accepted(reply, what)?.json())
    }

    /// Shuts out whoever had the channel, and discards what they had not committed.
    pub fn open(self: &Arc<Self>, table: &Object) -> Result<Channel> {
        let pipe = format!("{}-STREAMING", table.name);
        let pipe = if is_plain(&table.name) { pipe } else { quoted(&pipe) };
        let [database, schema, pipe] =
            [spelled(&self.link.database), spelled(&table.schema), pipe].map(|name| encoded(&name));
        let pipe = format!("databases/{database}/schemas/{schema}/pipes/{pipe}");
        let path = format!("{pipe}/channels/{CHANNEL}?requestId={}", Uuid::new_v4());
        let reply = self.call("to open a channel", "PUT", &path, |request| request.json(&json!({})))?;
        let status = &reply["channel_status"];
        Ok(Channel {
            streams: self.clone(),
            pipe,
            continuation: continuation(&reply)?,
            errors: error_count(status)?,
            awaited: None,
            found_offset: status["last_committed_offset_token"].as_str().map(String::from),
        })
    }
}

fn continuation(reply: &Value) -> Result<String> {
    let token = reply["next_continuation_token"].as_str().map(String::from);
    token.ok_or_else(|| Error::passing("Snowpipe Streaming gave no continuation token").with_remedy(OR_STAGE))
}

fn error_count(status: &Value) -> Result<u64> {
    let count = status["rows_error_count"].as_u64().or(status["rows_errors"].as_u64());
    count
        .ok_or_else(|| Error::passing("Snowpipe Streaming does not say how many rows it skipped").with_remedy(OR_STAGE))
}

impl Channel {
    /// `rows` are NDJSON, compressed with zstd.
    pub fn append(&mut self, rows: &[u8], offset: String) -> Result<()> {
        let id = Uuid::new_v4().to_string();
        let parameters = query(&[
            ("continuationToken", &self.continuation),
            ("startOffsetToken", &offset),
            ("endOffsetToken", &offset),
            ("requestId", &id),
        ]);
        let path = format!("data/{}/channels/{CHANNEL}/rows?{parameters}", self.pipe);
        let reply = self.streams.call("some rows", "POST", &path, |request| {
            request.header("Content-Type", "application/x-ndjson").header("Content-Encoding", "zstd").body(rows)
        })?;
        (self.continuation, self.awaited) = (continuation(&reply)?, Some(offset));
        Ok(())
    }

    /// Waits until all that was appended is committed. Returns how many rows were skipped.
    pub fn settle(&mut self) -> Result<u64> {
        let Some(awaited) = self.awaited.take() else { return Ok(0) };
        let (start, path) = (Instant::now(), format!("{}:bulk-channel-status", self.pipe));
        while start.elapsed() < COMMIT_PATIENCE {
            let ask = |request: Request<'static>| request.json(&json!({"channel_names": [CHANNEL]}));
            let reply = self.streams.call("to report on a channel", "POST", &path, ask)?;
            let status = &reply["channel_statuses"][CHANNEL];
            let health = status["channel_status_code"].as_str().unwrap_or("it is gone");
            if !matches!(health, "SUCCESS" | "ACTIVE") {
                return Err(Error::passing(format!("the streaming channel must be opened again: {health:.100}")));
            }
            let skipped = error_count(status)?.abs_diff(self.errors);
            if skipped > 0 || status["last_committed_offset_token"] == *awaited {
                return Ok(skipped);
            }
            std::thread::sleep((start.elapsed() / 2).clamp(Duration::from_millis(100), Duration::from_secs(1)));
        }
        Err(Error::passing("Snowpipe Streaming has not committed rows in ten minutes").with_remedy(OR_STAGE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_tokens_are_read_bare_or_from_json() {
        let token = format!("head.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":99999999999}"#));
        let samples = [format!("{token}\n"), json!(token).to_string(), json!({"token": token}).to_string()];
        wakeline_fuzz::Fuzz::of(samples).bytes(|body| {
            let found = lone_value(&Reply { status: 200, body: body.into() }, &["token"]);
            seconds_left(&found).is_some() && found == token
        });
    }
}
