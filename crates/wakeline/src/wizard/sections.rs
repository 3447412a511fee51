//! A draft as sections of the settings. Its text stays text: nothing in it can name a variable or a file to expand.

use std::fmt::Write;

use toml_edit::{Key, Value};
use wakeline_console::{DestinationDraft, Draft, PipelineDraft, SourceDraft};
use wakeline_core::{Error, Result};

use super::files::SECRETS;
use crate::settings::spelling::{free_name, is_literal, nearest_pattern, odd_names, unexpanded};
use crate::settings::{Settings, find};

pub(super) const HEADING: &str = "# Wakeline's settings; docs/reference.md lists every key.\n\
                                  # After a change, restart `wakeline run` or send it SIGHUP.\n";
const PLAIN_KEYS: [&str; 8] = ["type", "account", "user", "database", "warehouse", "role", "url", "namespace"];
const SECRET_KEYS: [&str; 3] = ["token", "private_key", "private_key_passphrase"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Secrets {
    /// For settings that are only tried.
    Inline,
    InFiles,
}

pub(super) struct Addition<'a> {
    pub text: String,
    /// Each file, from the settings' folder, with what it is to hold.
    pub secrets: Vec<(String, String)>,
    pub pipeline: String,
    keeping: Secrets,
    settings: &'a Settings,
}

pub fn lake(name: &str, warehouse: &str) -> DestinationDraft {
    let keys = [("type", "iceberg"), ("warehouse", warehouse)].map(|(key, value)| (key.into(), value.into()));
    DestinationDraft { name: name.into(), keys: keys.into() }
}

fn quoted(text: &str) -> String {
    Value::from(unexpanded(text)).to_string()
}

fn list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<String> = items.iter().map(|item| quoted(item.as_ref())).collect();
    let line = format!("[{}]", items.join(", "));
    if line.len() <= 80 { line } else { format!("[\n    {},\n]", items.join(",\n    ")) }
}

/// Whether it is sure to hold no password: at most a user, a host, a port and a database.
fn is_harmless(url: &str) -> bool {
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let is_word = |text: &str, marks: &str| text.chars().all(|c| c.is_alphanumeric() || marks.contains(c));
    let Some((_, rest)) = url.split_once("://") else { return false };
    let (user, place) = rest.split_once('@').unwrap_or(("", rest));
    let is_mode = query.is_empty() || query.strip_prefix("sslmode=").is_some_and(|mode| is_word(mode, "-"));
    is_word(user, "_-.%") && is_word(place, "_-.%:/[],") && is_mode
}

impl<'a> Addition<'a> {
    pub fn new(draft: &Draft, settings: &'a Settings, keeping: Secrets) -> Result<Self> {
        let no_destination = || Error::settings("there is no destination", "Choose one first.");
        let destination = draft.destination.as_ref().ok_or_else(no_destination)?;
        let usual = || free_name(&draft.source.name, |name| settings.pipelines.contains_key(name));
        let pipeline = draft.pipeline.name.clone().unwrap_or_else(usual);
        let mut addition = Self { text: String::new(), secrets: Vec::new(), pipeline, keeping, settings };
        addition.source(&draft.source)?;
        addition.destination(destination)?;
        addition.pipeline(&draft.pipeline, &draft.source.name, &destination.name).map(|()| addition)
    }

    fn section(&mut self, kind: &str, name: &str, is_taken: bool) -> Result<()> {
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return Err(Error::settings(
                format!("that is no name for a {kind}"),
                "Use up to 64 letters, digits, _ and -.",
            ));
        }
        if is_taken {
            return Err(Error::settings(
                format!("the settings already have a {kind} named {name}"),
                "Use another name.",
            ));
        }
        let _ = writeln!(self.text, "{}[{kind}s.{name}]", if self.text.is_empty() { "" } else { "\n" });
        Ok(())
    }

    fn key(&mut self, key: &str, value: Option<String>) {
        let _ = value.map(|value| writeln!(self.text, "{key} = {value}"));
    }

    /// Without a value, the key is there as a comment, for the reader to find.
    fn choice(&mut self, key: &str, value: Option<String>, usual: &str, meaning: &str) {
        let line = value.map_or(format!("# {key} = {usual}"), |value| format!("{key} = {value}"));
        let _ = writeln!(self.text, "{line:31} # {meaning}");
    }

    fn secret(&mut self, owner: &str, key: &str, secret: &str) {
        if self.keeping == Secrets::Inline {
            return self.key(key, Some(quoted(secret)));
        }
        let file = free_name(&format!("{SECRETS}/{owner}.{key}"), |file| {
            self.settings.folder.join(file).symlink_metadata().is_ok()
        });
        self.key(key, Some(format!("\"${{file:{file}}}\"")));
        self.secrets.push((file, secret.into()));
    }

    fn url(&mut self, owner: &str, url: &str) {
        if is_harmless(url) { self.key("url", Some(quoted(url))) } else { self.secret(owner, "url", url) }
    }

    fn source(&mut self, SourceDraft { name, url, password }: &SourceDraft) -> Result<()> {
        let Some(url) = url.as_deref().map(str::trim) else {
            return find("source", name, &self.settings.sources).map(drop);
        };
        self.section("source", name, self.settings.sources.contains_key(name))?;
        self.url(name, url);
        password
            .iter()
            .filter(|password| !password.is_empty())
            .for_each(|password| self.secret(name, "password", password));
        Ok(())
    }

    fn destination(&mut self, DestinationDraft { name, keys }: &DestinationDraft) -> Result<()> {
        if keys.is_empty() {
            return find("destination", name, &self.settings.destinations).map(drop);
        }
        // Other keys name files, which whoever uses the console may have no right to read.
        let is_offered = |key: &String| PLAIN_KEYS.contains(&key.as_str()) || SECRET_KEYS.contains(&key.as_str());
        if !keys.keys().all(is_offered) {
            let remedy =
                format!("Use {} or {}. Others go in the settings file.", PLAIN_KEYS.join(", "), SECRET_KEYS.join(", "));
            return Err(Error::settings("the destination has a key that cannot be set here", remedy));
        }
        let given = |key: &'static str| Some((key, keys.get(key).filter(|value| !value.is_empty())?));
        if given("private_key").is_some_and(|(_, key)| !key.contains("-----BEGIN")) {
            return Err(Error::settings("the private key is not PEM text", "Paste all of it, from -----BEGIN on."));
        }
        self.section("destination", name, self.settings.destinations.contains_key(name))?;
        for (key, value) in PLAIN_KEYS.into_iter().filter_map(given) {
            if key == "url" { self.url(name, value) } else { self.key(key, Some(quoted(value))) }
        }
        SECRET_KEYS.into_iter().filter_map(given).for_each(|(key, value)| self.secret(name, key, value));
        Ok(())
    }

    fn pipeline(&mut self, draft: &PipelineDraft, source: &str, destination: &str) -> Result<()> {
        let (name, text) = (self.pipeline.clone(), |value: &Option<String>| value.as_deref().map(quoted));
        self.section("pipeline", &name, self.settings.pipelines.contains_key(&name))?;
        self.key("source", Some(quoted(source)));
        self.key("destination", Some(quoted(destination)));
        match &draft.tables {
            None => self.choice("tables", None, r#"["public.*"]"#, "all if left out, new ones too"),
            Some(tables) if tables.is_empty() => {
                return Err(Error::settings("no table is chosen", "Tick at least one."));
            }
            Some(tables) => {
                let plain: Vec<_> = tables.iter().filter(|table| is_literal(table)).collect();
                self.key("tables", Some(list(&plain)));
                self.key("table_regex", text(&odd_names(tables)));
            }
        }
        let excluded: Vec<String> = draft.exclude_tables.iter().map(|table| nearest_pattern(table)).collect();
        self.key("exclude_tables", (!excluded.is_empty()).then(|| list(&excluded)));
        self.key("namespace", text(&draft.namespace));
        self.choice(
            "outputs",
            draft.outputs.as_deref().map(list),
            r#"["current"]"#,
            r#"of "current", "journal" and "history""#,
        );
        self.choice("deletes", text(&draft.deletes), r#""hard""#, r#""soft" keeps a deleted row, and flags it"#);
        if draft.schedule.is_none() || draft.commit_interval.is_some() {
            self.choice("commit_interval", text(&draft.commit_interval), r#""5s""#, "or a cron `schedule`");
        }
        self.key("schedule", text(&draft.schedule));
        self.key("timezone", text(&draft.timezone));
        for (table, columns) in draft.exclude_columns.iter().filter(|(_, columns)| !columns.is_empty()) {
            let _ = writeln!(self.text, "\n[pipelines.{name}.table.{}]", Key::new(nearest_pattern(table)));
            self.key("exclude_columns", Some(list(columns)));
        }
        Ok(())
    }
}
