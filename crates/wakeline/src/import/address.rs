//! A database's URL, without its secrets and with only the options that Wakeline's own clients take.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use wakeline_core::Result;

use super::draft::Draft;
use super::notes::Notes;
use super::refusal;
use super::section::Written;
use crate::settings::SourceSettings;
use crate::wiring;

const IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const IN_VALUE: &AsciiSet = &IN_NAME.remove(b'/').remove(b':').remove(b',').remove(b'*').remove(b'=');
const IN_HOST: &AsciiSet = &IN_NAME.remove(b':').remove(b',').remove(b'[').remove(b']').remove(b'\\');

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Engine {
    Postgres,
    SqlServer,
    Oracle,
}

impl Engine {
    fn scheme(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::SqlServer => "sqlserver",
            Self::Oracle => "oracle",
        }
    }

    /// For a URL that the export does not have.
    pub fn variable(self, draft: &mut Draft, name: &str, holds: &str) -> Written {
        let scheme = self.scheme();
        let holds = format!("{holds}, as {scheme}://USER@HOST:PORT/DATABASE");
        draft.variable_like(&format!("{name}_url"), &holds, |word| format!("{scheme}://user@{word}/{word}"))
    }
}

pub(super) struct Address {
    pub engine: Engine,
    /// As in a URL. For Oracle, whatever follows the `@`.
    server: String,
    pub database: Option<String>,
    pub user: Option<String>,
    /// Each as `key=value`, encoded.
    options: Vec<String>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

const SECRET_WORDS: [&str; 4] = ["password", "pwd", "token", "secret"];

fn is_secret(key: &str) -> bool {
    SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word))
}

/// After a wrong or missing separator, a secret option is the end of the part before it.
fn hides_secret(part: &str) -> bool {
    static OPTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"(?i)({})\s*=", SECRET_WORDS.join("|"))).unwrap());
    OPTION.is_match(part)
}

impl Address {
    pub fn new(engine: Engine, host: &str, port: Option<&str>) -> Self {
        let host = host.trim();
        let server = match port {
            Some(port) if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
            Some(port) if !host.contains(':') || host.ends_with(']') => format!("{host}:{port}"),
            _ => host.into(),
        };
        Self::at(engine, utf8_percent_encode(&server, IN_HOST).to_string())
    }

    /// From `tcp:host\instance,port`.
    pub fn of_sql_server(server: &str) -> Self {
        let server =
            server.get(..4).filter(|start| start.eq_ignore_ascii_case("tcp:")).map_or(server, |_| &server[4..]);
        let (host, port) = server.split_once(',').map_or((server, None), |(host, port)| (host, Some(port.trim())));
        Self::new(Engine::SqlServer, host, port)
    }

    fn at(engine: Engine, server: String) -> Self {
        Self { engine, server, database: None, user: None, options: Vec::new() }
    }

    /// From a JDBC URL or an ADO.NET connection string. `place` is where the export has it.
    pub fn parse(text: &str, place: &str, notes: &Notes) -> Result<Self> {
        let unreadable = || refusal(format!("{place} is not a URL of PostgreSQL, SQL Server or Oracle"));
        let query = |text: &str| -> Vec<(String, String)> {
            let pairs = text.split('&').filter(|pair| !pair.is_empty());
            let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "true")));
            pairs.map(|(key, value)| (key.into(), decoded(&value.replace('+', " ")))).collect()
        };
        let (mut address, options) = if let Some(rest) = text.strip_prefix("jdbc:postgresql://") {
            let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
            if rest.contains('@') {
                return Err(unreadable());
            }
            let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
            let database = Some(decoded(database)).filter(|database| !database.is_empty());
            (Self { database, ..Self::new(Engine::Postgres, server, None) }, query(options))
        } else if let Some(rest) = text.strip_prefix("jdbc:oracle:") {
            // A password may have an @ or a question mark.
            let mut is_quoted = false;
            let ends_login = |c: char| {
                is_quoted ^= c == '"';
                c == '@' && !is_quoted
            };
            let first = rest.find(ends_login).ok_or_else(unreadable)?;
            let end = rest[first..].find('?').map_or(rest.len(), |mark| first + mark);
            let (login, server) = rest[..end].rsplit_once('@').ok_or_else(unreadable)?;
            if server.to_lowercase().contains("password") {
                return Err(refusal(format!("{place} has a password inside its descriptor")));
            }
            let user = login.split_once(':').and_then(|(_, login)| login.split(['/', ':']).next());
            let user = user.filter(|user| !user.is_empty()).map(String::from);
            let server = server.trim_start_matches("//").into();
            (Self { user, ..Self::at(Engine::Oracle, server) }, query(rest.get(end + 1..).unwrap_or_default()))
        } else if wakeline_sqlserver::Options::accepts(text) {
            Self::parse_sql_server(text).map_err(|_| unreadable())?
        } else {
            return Err(unreadable());
        };

        // JDBC checks the certificate where libpq does not.
        let has_mode = options.iter().any(|(key, _)| key == "sslmode");
        let mut follows_secret = false;
        for ((key, value), number) in options.iter().zip(1..) {
            match (&*key.to_lowercase().replace(' ', ""), &**value) {
                (_, "") | ("password" | "pwd", _) => {}
                ("user" | "userid" | "uid" | "username", _) => address.user = Some(value.clone()),
                ("ssl", "true") if address.engine == Engine::Postgres && !has_mode => {
                    address.set("sslmode", "verify-full");
                }
                ("ssl", _) if address.engine == Engine::Postgres => {}
                // After a password that lacks its quotes, a key may be the rest of it.
                _ if follows_secret || !key.chars().all(|c| c.is_alphanumeric() || "._ ".contains(c)) => {
                    address.offer(key, value, &format!("{place} > option {number}"), notes)
                }
                _ => address.offer(key, value, &format!("{place} > {key}"), notes),
            }
            follows_secret |= is_secret(key) && !value.is_empty() || hides_secret(value);
        }
        if [&decoded(&address.server)]
            .into_iter()
            .chain(&address.database)
            .chain(&address.user)
            .any(|it| hides_secret(it))
        {
            let cause = format!("{place} has a secret inside its host, database or user");
            return Err(refusal(cause).with_remedy("Check what separates its options."));
        }
        Ok(address)
    }

    fn parse_sql_server(text: &str) -> Result<(Self, Vec<(String, String)>)> {
        let mut pairs = wakeline_sqlserver::connection_pairs(text)?;
        let mut take = |names: &[&str]| {
            let named = pairs.extract_if(.., |(key, _)| names.contains(&&*key.to_lowercase().replace(' ', "")));
            named.map(|(_, value)| value).filter(|value| !value.is_empty()).last()
        };
        let server = take(&["server", "servername", "datasource", "address", "addr", "networkaddress"]);
        let port = take(&["port", "portnumber"]).map(|port| format!(",{port}"));
        let database = take(&["database", "databasename", "initialcatalog"]);
        let server = server.unwrap_or_default() + &port.unwrap_or_default();
        Ok((Self { database, ..Self::of_sql_server(&server) }, pairs))
    }

    pub fn set(&mut self, key: &str, value: &str) {
        let key = key.replace(' ', "");
        self.options.push(format!("{}={}", utf8_percent_encode(&key, IN_NAME), utf8_percent_encode(value, IN_VALUE)));
    }

    /// Takes the option if Wakeline's client would, and otherwise lists it.
    pub fn offer(&mut self, key: &str, value: &str, place: &str, notes: &Notes) {
        if is_secret(key) || hides_secret(value) {
            return notes.leave(place, "it is a secret. If it is still needed, add it to `url` as a ${VARIABLE}");
        }
        self.set(key, value);
        let url = self.spelled("user@", self.database.as_deref().or(Some("any")));
        if let Err(error) = wiring::source_options(&SourceSettings { url, ..SourceSettings::default() }, None) {
            self.options.pop();
            notes.leave(place, &error.cause);
        }
    }

    fn spelled(&self, login: &str, database: Option<&str>) -> String {
        let is_whole = self.engine == Engine::Oracle && self.database.is_none();
        let path = database.filter(|_| !is_whole).map(|name| format!("/{}", utf8_percent_encode(name, IN_NAME)));
        let query = if self.options.is_empty() { String::new() } else { format!("?{}", self.options.join("&")) };
        let place = Written::from(format!("{}{}{query}", self.server, path.unwrap_or_default()));
        format!("{}://{login}{}", self.engine.scheme(), place.0)
    }

    /// Whether it logs in as the machine.
    pub fn is_managed(&self) -> bool {
        let options = self.options.iter().map(|option| option.to_lowercase().replace("%20", ""));
        options.into_iter().any(|it| it.ends_with("managedidentity") || it.ends_with("activedirectorymsi"))
    }

    /// A user that the export lacks becomes a variable, named after `name`.
    pub fn url(&self, draft: &mut Draft, name: &str, password: Option<Written>) -> Written {
        let user = match &self.user {
            Some(user) => utf8_percent_encode(user, IN_NAME).to_string(),
            None if self.is_managed() => return Written(self.spelled("", self.database.as_deref())),
            None => draft.variable(&format!("{name}_user"), &format!("the user for {name}, percent-encoded")).0,
        };
        let password = password.map(|password| format!(":{}", password.0)).unwrap_or_default();
        Written(self.spelled(&format!("{user}{password}@"), self.database.as_deref()))
    }
}
