mod adf;
mod fuzz;
mod olake;
mod openflow;

use std::sync::Arc;

use serde_json::Value;
use wakeline_core::{Column, ColumnType, Selection, TableName, TableSchema};
use wakeline_engine::Rules;

use super::*;
use crate::settings::Settings;
use crate::wiring;

/// In every sample, each secret has this in it.
const SECRET: &str = "hunter2";

/// What a pipeline reads, as the settings loader has it.
struct Choices {
    database: String,
    selection: Selection,
    rules: Arc<Rules>,
}

struct Outcome {
    settings: toml::Table,
    plans: Vec<Choices>,
    imported: Imported,
}

#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(!text.to_lowercase().contains(SECRET), "a secret is in: {text}");
}

/// Imports the files at `named`, or their whole folder. They are saved as on Windows.
/// Whatever they hold, the result must have no secret, and any settings must load.
fn try_import(tool: Tool, files: &[(&str, Value)], named: &[&str]) -> Result<Outcome> {
    let folder = tempfile::tempdir().unwrap();
    for (name, value) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("\u{feff}{value:#}\n").replace('\n', "\r\n")).unwrap();
    }
    let paths = Vec::from_iter(if named.is_empty() { &[""] } else { named }.iter().map(|it| folder.path().join(it)));
    let file = folder.path().join("w.toml");
    let imported = translate(tool, &paths, &file, None).inspect_err(|error| assert_no_secret(&error.to_string()))?;
    for (path, text) in &imported.files {
        assert_no_secret(text);
        std::fs::write(path, text).unwrap();
    }
    imported.summary.iter().for_each(|line| assert_no_secret(line));
    let text = &imported.files[0].1;
    let settings = Settings::parse(&Draft::with_samples(text, &imported.variables), &file);
    let settings = settings.and_then(Settings::without_conflicts).unwrap();
    let choices = |pipeline| Choices {
        database: wiring::pipeline_options(&settings, pipeline).unwrap().database().into(),
        selection: wiring::selection(pipeline),
        rules: pipeline.rules.clone(),
    };
    Ok(Outcome { settings: text.parse().unwrap(), plans: settings.pipelines.values().map(choices).collect(), imported })
}

#[track_caller]
fn import(tool: Tool, files: &[(&str, Value)]) -> Outcome {
    try_import(tool, files, &[]).unwrap()
}

#[track_caller]
fn refusal_of(tool: Tool, files: &[(&str, Value)]) -> String {
    let error = try_import(tool, files, &[]).err().expect("it is refused");
    assert_eq!(error.kind, wakeline_core::ErrorKind::Settings);
    error.cause
}

/// `base` with the keys of `more` in place of its own.
fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

impl Outcome {
    /// `path` is as in a TOML heading, and `expected` is all of that section.
    #[track_caller]
    fn assert_section(&self, path: &str, expected: &str) {
        let (kind, name) = path.split_once('.').unwrap();
        let expected: toml::Value = expected.parse::<toml::Table>().unwrap().into();
        assert!(self.settings[kind].get(name) == Some(&expected), "{path} differs:\n{}", self.imported.files[0].1);
    }

    #[track_caller]
    fn text(&self, path: &str) -> &str {
        let mut keys = path.split('.');
        let first = &self.settings[keys.next().unwrap()];
        keys.fold(first, |value, key| &value[key]).as_str().unwrap()
    }

    /// The last part of each key that was not carried over, sorted.
    fn left(&self) -> Vec<&str> {
        let notes = self.imported.report.not_carried.iter();
        let mut keys = Vec::from_iter(notes.filter_map(|note| note.key.rsplit(['>', '/']).next()).map(str::trim));
        keys.sort_unstable();
        keys
    }

    #[track_caller]
    fn assert_says(&self, text: &str) {
        assert!(self.imported.summary.iter().any(|line| line.contains(text)), "{:#?}", self.imported.summary);
    }

    fn variables(&self) -> Vec<&str> {
        self.imported.variables.iter().map(|variable| &*variable.name).collect()
    }

    /// Which of these `database.schema.table` names some pipeline selects.
    fn selects<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
        let is_selected = |name: &&str| {
            let [database, schema, table] = name.splitn(3, '.').collect::<Vec<_>>()[..] else { panic!("{name}") };
            let table = TableName::new(schema, table);
            self.plans.iter().any(|plan| plan.database == database && plan.selection.matches(&table))
        };
        names.iter().copied().filter(is_selected).collect()
    }

    /// What the first pipeline's rules make of a table with these text columns and no key.
    fn choose(&self, schema: &str, table: &str, columns: &[&str]) -> wakeline_engine::Choice {
        let columns = columns.iter().zip(1..).map(|(name, id)| Column::new(id, *name, ColumnType::Text));
        let (plan, described) = (&self.plans[0], TableSchema { columns: columns.collect(), key: Vec::new() });
        plan.rules.choose(&plan.database, &TableName::new(schema, table), &described).unwrap()
    }

    fn landing(&self, schema: &str, table: &str, columns: &[&str]) -> Vec<String> {
        self.choose(schema, table, columns).schema.columns.into_iter().map(|column| column.name).collect()
    }
}
