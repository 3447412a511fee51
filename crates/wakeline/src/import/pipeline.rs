//! A `[pipelines.NAME]` section for tables that are given by their exact names.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wakeline_core::{Result, Selection, TableName};

use super::draft::{Draft, Kind};
use super::fields::Fields;
use super::refusal;
use super::section::Section;
use crate::settings::spelling::{is_literal, nearest_pattern, odd_names};

pub(super) const CHANGES_ONLY: &str = "with `snapshot = \"never\"`, no row from before Wakeline's first start is \
                                       copied. Remove that line to have them all";

#[derive(Clone, Default)]
pub(super) struct Pipeline {
    /// All but those for its ends and its tables.
    pub keys: Section,
    pub tables: Vec<TableName>,
    pub regexes: Vec<String>,
    pub excluded: Vec<TableName>,
    pub rules: BTreeMap<TableName, Section>,
    pub column_filter: Vec<Value>,
}

impl Pipeline {
    /// `key` is `included` or `excluded`.
    pub fn filter_columns(&mut self, table: &TableName, key: &str, columns: &[String]) {
        self.column_filter.push(json!({"schema": table.schema, "table": table.name, key: columns}));
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.regexes.is_empty()
    }

    /// A pattern cannot spell `*` or `?`, so it is used only where it means none of the other tables.
    fn pattern(&self, table: &TableName) -> Result<String> {
        let name = table.to_string();
        let pattern = if is_literal(&name) { name } else { nearest_pattern(&name) };
        let selection = Selection::new(Some(std::slice::from_ref(&pattern)), &[]);
        match self.tables.iter().find(|other| *other != table && selection.matches(other)) {
            Some(other) => Err(refusal(format!("no pattern can tell table {table} from {other}"))),
            None => Ok(pattern),
        }
    }

    pub fn add_to(self, draft: &mut Draft, name: &str, source: &str, destination: &str) -> Result<()> {
        let mut section = Section::default();
        section.set("source", source);
        section.set("destination", destination);
        section.0.extend(self.keys.0.clone());

        let names: Vec<String> = self.tables.iter().map(TableName::to_string).collect();
        section.set_list("tables", &Vec::from_iter(names.iter().filter(|name| is_literal(name))));
        // A flag such as (?i) would reach the alternatives after it.
        let regexes: Vec<String> = odd_names(&names).into_iter().chain(self.regexes.clone()).collect();
        section.set_if_any("table_regex", (!regexes.is_empty()).then(|| regexes.join("|")));
        let excluded = self.excluded.iter().map(|table| self.pattern(table)).collect::<Result<Vec<_>>>()?;
        section.set_list("exclude_tables", &excluded);

        let mut rules = Section::default();
        for (table, keys) in self.rules.iter().filter(|(_, keys)| !keys.0.is_empty()) {
            rules.nest(&self.pattern(table)?, keys.clone());
        }
        section.nest("table", rules);
        if !self.column_filter.is_empty() {
            section.set("column_filter", draft.add_column_filter(name, self.column_filter));
        }
        draft.add(Kind::Pipeline, name, section);
        Ok(())
    }
}

/// Sets `copy_workers` from a limit on the queries that run at once.
pub(super) fn copy_workers(from: &mut Fields, key: &str, pipeline: &mut Section) -> Result<()> {
    match from.text(key)?.map(|text| text.parse::<u8>()) {
        None | Some(Ok(0)) => {}
        Some(Ok(workers)) => pipeline.set_number("copy_workers", workers.into()),
        Some(Err(_)) => from.note_left(key, "`copy_workers` is a number up to 255"),
    }
    Ok(())
}

/// Two tools that read one slot each miss what the other has taken. So Wakeline uses the other tool's only where it
/// makes no copy, and the slot is all that bridges the cut-over.
pub(super) fn slot(from: &mut Fields, key: &str, changes_only: Option<&mut Section>) -> Result<()> {
    match (from.text(key)?, changes_only) {
        (Some(slot), Some(pipeline)) => {
            pipeline.set("slot", slot);
            from.note_difference(key, "Wakeline goes on from this slot, so stop the other tool for good first");
        }
        (Some(slot), None) => from.note_left(
            key,
            &format!(
                "Wakeline makes a slot of its own. Drop {slot} after the cut-over, or the server keeps WAL for it"
            ),
        ),
        (None, _) => {}
    }
    Ok(())
}
