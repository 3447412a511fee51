//! Takes the three kinds of connection string apart into keys and values.

use percent_encoding::percent_decode_str;
use wakeline_core::{Error, Result};

pub(crate) const SEE_MANUAL: &str = "docs/sqlserver.md lists the forms and options. A password that holds ; / ? or % must be \
                                     quoted or escaped, or go into the `password` key.";

type Pairs = Vec<(String, String)>;

fn malformed() -> Error {
    Error::settings("the URL is not well formed", SEE_MANUAL)
}

fn without_scheme(text: &str) -> Option<&str> {
    text.strip_prefix("sqlserver://").or_else(|| text.strip_prefix("mssql://"))
}

pub(crate) fn accepts(text: &str) -> bool {
    let names_server = |pair: &str| {
        let key = pair.split_once('=').map(|(key, _)| key.trim().to_lowercase());
        key.is_some_and(|key| ["server", "data source", "address", "addr", "network address"].contains(&&*key))
    };
    without_scheme(text).is_some() || text.starts_with("jdbc:sqlserver://") || text.split(';').any(names_server)
}

pub fn pairs(text: &str) -> Result<Pairs> {
    match (without_scheme(text), text.strip_prefix("jdbc:sqlserver://")) {
        (Some(rest), _) => url(rest),
        (_, Some(rest)) => {
            let (server, rest) = rest.split_once(';').unwrap_or((rest, ""));
            Ok([address(server), list(rest, &[('{', '}')])?].concat())
        }
        _ => list(text, &[('\'', '\''), ('"', '"')]),
    }
}

/// `host\instance:port`
fn address(text: &str) -> Pairs {
    match text.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((server, port)) => vec![("server".into(), server.into()), ("port".into(), port.into())],
        None => vec![("server".into(), text.into())],
    }
}

fn url(text: &str) -> Result<Pairs> {
    let decode = |part: &str| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| malformed());
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    let (authority, path) = text.split_once('/').unwrap_or((text, ""));
    let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let mut pairs = address(&decode(server)?);
    pairs.extend([("user".into(), decode(user)?), ("password".into(), decode(password)?)]);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').ok_or_else(malformed)?;
        pairs.push((decode(&key.replace('+', " "))?, decode(value)?));
    }
    // With the database among the options, the path names an instance, as in Microsoft's Go driver.
    let has_database = pairs.iter().any(|(key, _)| key.eq_ignore_ascii_case("database"));
    if !path.is_empty() {
        pairs.push((if has_database { "instance" } else { "database" }.into(), decode(path)?));
    }
    Ok(pairs)
}

/// `key=value;...`, where a value may be quoted, with its closing quote doubled inside.
fn list(mut rest: &str, quotes: &[(char, char)]) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    loop {
        rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        if rest.is_empty() {
            return Ok(pairs);
        }
        let (key, after) = rest.split_once('=').ok_or_else(malformed)?;
        let after = after.trim_start();
        let mut value = String::new();
        match quotes.iter().find_map(|&(open, close)| Some((after.strip_prefix(open)?, close))) {
            Some((inside, close)) => {
                rest = inside;
                loop {
                    let (piece, tail) = rest.split_once(close).ok_or_else(malformed)?;
                    value += piece;
                    rest = tail.strip_prefix(close).unwrap_or(tail);
                    if rest.len() == tail.len() {
                        break;
                    }
                    value.push(close);
                }
            }
            None => {
                let (plain, tail) = after.split_once(';').unwrap_or((after, ""));
                (value, rest) = (plain.trim_end().into(), tail);
            }
        }
        pairs.push((key.trim().into(), value));
    }
}
