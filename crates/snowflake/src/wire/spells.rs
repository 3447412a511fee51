//! When statements kept the warehouse busy.

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde_json::Value;
use wakeline_core::Spell;

/// Only a running pipeline takes them.
const MOST_KEPT: usize = 10_000;

#[derive(Default)]
pub struct Spells(Mutex<Vec<Spell>>);

impl Spells {
    /// For a statement that has just ended, however it did.
    pub fn note(&self, sql: &str, tag: &str, start: DateTime<Utc>) {
        if needs_warehouse(sql) {
            let spell = Spell { table: table_in(tag), start, end: Utc::now() };
            let mut kept = self.0.lock();
            if kept.len() < MOST_KEPT {
                kept.push(spell);
            }
        }
    }

    pub fn take(&self) -> Vec<Spell> {
        std::mem::take(&mut *self.0.lock())
    }
}

/// The table that a query tag names.
pub fn table_in(tag: &str) -> Option<String> {
    tag.parse::<Value>().ok()?["table"].as_str().map(String::from)
}

/// Knows statements only as Wakeline spells them.
fn needs_warehouse(sql: &str) -> bool {
    match sql.split_once(' ') {
        Some(("INSERT" | "UPDATE" | "DELETE" | "MERGE" | "COPY", _)) => true,
        Some(("SELECT", rest)) => !rest.starts_with("SYSTEM$"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_on_rows_is_a_spell() {
        let spells = Spells::default();
        let asleep = [
            "COMMIT",
            "SHOW COLUMNS IN TABLE \"T\"",
            "SELECT SYSTEM$ABORT_TRANSACTION(1)",
            "CREATE TABLE \"T\" CLONE \"S\"",
            "CREATE OR REPLACE VIEW \"V\" COPY GRANTS AS SELECT 1 FROM \"T\"",
        ];
        for sql in asleep.into_iter().chain(["SELECT 1 FROM \"T\""]) {
            spells.note(sql, r#"{"table":null}"#, Utc::now());
        }
        spells.note("DELETE FROM \"T\"", r#"{"table":"a.b"}"#, Utc::now());
        let tables: Vec<_> = spells.take().into_iter().map(|spell| spell.table).collect();
        assert_eq!(tables, [None, Some("a.b".to_owned())]);
        assert!(spells.take().is_empty());
    }
}
