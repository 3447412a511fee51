//! What readers report, and the ways in which destinations may differ from their source.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// A table's source columns and sorted rows, in the notation of `peers/cells.py`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Contents {
    pub columns: Vec<String>,
    pub rows: Vec<Value>,
    /// From a reader whose cells alone do not tell them.
    #[serde(default)]
    pub types: Vec<String>,
}

pub type Tables = BTreeMap<String, Contents>;

impl Contents {
    /// For a destination in which a column that is added comes last. Says whether both have the same columns.
    pub(crate) fn order_columns_as(&mut self, other: &Self) -> bool {
        let places = other.columns.iter().map(|name| self.columns.iter().position(|own| own == name));
        let Some(places) = places.collect::<Option<Vec<_>>>().filter(|all| all.len() == self.columns.len()) else {
            return false;
        };
        self.rows.iter_mut().for_each(|row| *row = places.iter().map(|&place| row[place].take()).collect());
        self.types = places.iter().filter_map(|&place| self.types.get(place).cloned()).collect();
        self.columns.clone_from(&other.columns);
        true
    }

    /// For a destination in which a time of day lands as the source's text.
    pub(crate) fn spell_times_as_text(&mut self) {
        self.rows.iter_mut().for_each(spell_time_as_text);
    }
}

fn spell_time_as_text(cell: &mut Value) {
    match cell {
        Value::Array(cells) => cells.iter_mut().for_each(spell_time_as_text),
        Value::String(text) if text == "raw:24:00:00" => *text = "text:24:00:00".into(),
        Value::String(text) if text.starts_with("time:") => {
            let time = if text.contains('.') { text.trim_end_matches('0') } else { text.as_str() };
            *text = time.replacen("time:", "text:", 1);
        }
        _ => {}
    }
}

/// Puts the rows of both in one order again, after cells have been rewritten.
pub(crate) fn sort_rows(both: [&mut Contents; 2]) {
    both.into_iter().for_each(|contents| contents.rows.sort_by_cached_key(Value::to_string));
}

/// Rows are joined by `;` and values by `,`.
pub(crate) fn join(rows: impl IntoIterator<Item = Vec<Option<String>>>) -> String {
    let row = |cells: Vec<Option<String>>| Vec::from_iter(cells.into_iter().map(|cell| cell.unwrap_or("NULL".into())));
    Vec::from_iter(rows.into_iter().map(|cells| row(cells).join(","))).join(";")
}
