//! What the suites need of a system, besides its connector.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use wakeline_core::{Destination, Source, TableName};

use crate::{Contents, Tables};

/// An empty database of its own.
pub trait SourceRig: Sync {
    /// The keys of its `[sources.NAME]` section.
    fn settings(&self) -> String;

    fn connector(&self) -> Arc<dyn Source>;

    /// Whether the database keeps its log for a reader, and not for a time.
    fn holds_log(&self) -> bool {
        true
    }

    /// Where unqualified tables go.
    fn schema(&self) -> &str;

    /// The type that lands as a 32-bit integer.
    fn int32(&self) -> &str {
        "int"
    }

    /// Runs a script with the vendor's own client.
    fn run_script(&self, script: &str);

    /// What a correct destination holds. `text_keys` are the key columns, by table, that land as text.
    fn expected(&self, text_keys: &BTreeMap<String, Vec<String>>) -> Tables;

    /// Creates `ledger`, whose `amount` always adds up to zero, `receipts`, which has no key, and `memos`,
    /// whose values are too large for the log to repeat.
    fn create_workload(&self);

    /// Runs some transactions on those tables, from several sessions at once.
    fn run_workload(&self, seed: u32);
}

/// An empty destination of its own.
pub trait DestinationRig: Sync {
    /// The keys of its `[destinations.NAME]` section.
    fn settings(&self) -> String;

    /// `state` is a folder for its caches.
    fn connector(&self, state: &Path) -> Arc<dyn Destination>;

    /// Other people's programs that can read it, the quickest first.
    fn readers(&self) -> &[&str];

    /// Between a load's bursts, for a stand-in that would never catch up on a busy machine.
    fn rest(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    /// What a schema, table or column of the source is called.
    fn stored_name(&self, name: &str) -> String {
        name.into()
    }

    /// Rewrites both so that they are equal if they differ only in how the destination spells values, or in the order
    /// of columns where it has no say in that.
    fn align(&self, _expected: &mut Contents, _found: &mut Contents) {}

    fn read(&self, reader: &str, schema: &str) -> Tables;

    /// The rows that meet a plain SQL condition, which the reader applies itself.
    fn select(&self, reader: &str, table: &TableName, condition: &str) -> Contents;

    /// The columns that readers are told are the key. `None` if it declares no keys.
    fn declared_key(&self, table: &TableName) -> Option<Vec<String>>;

    /// Has another program change a table. Going by the first column:
    ///
    /// - `delete_row` deletes the lowest row, and `delete_rows` all;
    /// - `update_value` adds 1 to the lowest row's second column or, if that is text, sets it to `theirs`;
    /// - `append_row` adds the highest row again with 1000 added, and `duplicate_row` the lowest as it is;
    /// - `add_column` adds `theirs`.
    fn edit(&self, table: &TableName, action: &str);

    /// One aggregate, at each version of the table that a reader could ever see.
    fn history(&self, schema: &str, table: &str, aggregate: &str) -> Vec<Option<String>>;

    /// Faults in what is stored that reading the rows would not show.
    fn audit(&self) -> Vec<String>;
}

/// A destination's keys as lines of TOML. `null` leaves one out.
pub(crate) fn section(keys: &Value) -> String {
    let given = keys.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
    Vec::from_iter(given.map(|(key, value)| format!("{key} = {}", toml::Value::try_from(value).unwrap()))).join("\n")
}

/// A script that breaks careless replicators. At each `-- sync` line, and at the end, both ends must be equal.
/// A step may have its table read again only if it has a line `-- rereads`.
pub struct Case {
    pub steps: Vec<String>,
    /// From a line `-- unfit`: values may go to `_wl_raw`.
    pub has_unfit_values: bool,
}

impl Case {
    /// `name` is a path under `cases/`.
    pub fn load(name: &str) -> Self {
        let text = std::fs::read_to_string(Self::folder().join(name)).expect(name);
        let has_unfit_values = text.lines().any(|line| line == "-- unfit");
        Self { steps: text.split("\n-- sync\n").map(String::from).collect(), has_unfit_values }
    }

    pub fn folder() -> &'static Path {
        Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/cases"))
    }
}
