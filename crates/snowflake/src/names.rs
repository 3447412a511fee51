//! Snowflake's names, and how text gets into SQL.

use std::fmt;

use serde::{Deserialize, Serialize};
use wakeline_core::{Error, Result};

use crate::options::Case;

/// Holds Wakeline's bookkeeping, its stage, and the tables that readers need not see.
pub const OWN_SCHEMA: &str = "WAKELINE";
pub const STAGE: &str = "FILES";
pub const LONGEST_NAME: usize = 255;

/// A table, view or stage.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    pub schema: String,
    pub name: String,
}

impl Object {
    pub fn own(name: impl Into<String>) -> Self {
        Self { schema: OWN_SCHEMA.into(), name: name.into() }
    }

    /// An object of ours that stands for names of any length and spelling.
    pub fn hashed(prefix: &str, names: &[&str]) -> Self {
        Self::own(format!("{prefix}_{:032X}", xxhash_rust::xxh3::xxh3_128(names.join("\0").as_bytes())))
    }

    pub fn suffixed(&self, suffix: &str) -> Self {
        let kept = self.name.chars().take(LONGEST_NAME - suffix.len());
        Self { schema: self.schema.clone(), name: kept.chain(suffix.chars()).collect() }
    }

    pub fn sql(&self, database: &str) -> String {
        format!("{}.{}.{}", quoted(database), quoted(&self.schema), quoted(&self.name))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

impl Case {
    pub(crate) fn apply(self, name: &str) -> String {
        if self == Self::Upper { name.to_uppercase() } else { name.into() }
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// A name from the settings, read as Snowflake reads one in SQL.
pub fn resolved(written: &str) -> String {
    let inner = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.map_or_else(|| written.to_uppercase(), |inner| inner.replace("\"\"", "\""))
}

/// Whether it means itself without quotes, reserved words aside.
pub fn is_plain(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    name.chars().all(is_plain) && name.starts_with(|c: char| !c.is_ascii_digit())
}

/// Quoted only if it must be.
pub fn spelled(name: &str) -> String {
    if is_plain(name) { name.into() } else { quoted(name) }
}

pub fn require_short(name: &str) -> Result<()> {
    if name.chars().count() <= LONGEST_NAME {
        return Ok(());
    }
    let cause = format!("the name {name} is longer than the {LONGEST_NAME} characters that Snowflake allows");
    Err(Error::blocked(cause, "Shorten it, or leave it out."))
}

pub fn random_tag() -> String {
    uuid::Uuid::new_v4().simple().to_string()[16..].to_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_name_is_read_as_it_is_spelled() {
        wakeline_fuzz::Fuzz::of(["shop_1", r#""My ""own"" shop""#]).text(|written| {
            let name = resolved(written);
            assert_eq!(resolved(&spelled(&name)), name);
            true
        });
    }
}
