//! The streams file: each table's choices under `selected_streams`, and its description under `streams`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use wakeline_core::{Result, TableName};

use super::destination::Target;
use super::filter;
use super::names::reformat;
use crate::import::fields::Fields;
use crate::import::pipeline::CHANGES_ONLY;
use crate::import::section::Section;

/// Those of OLake's own columns that its conventions give.
const KEPT: [&str; 4] = ["_olake_id", "_olake_timestamp", "_op_type", "_cdc_timestamp"];

pub(super) struct Stream {
    /// For notes.
    pub place: String,
    pub table: TableName,
    /// Where OLake puts it.
    pub lands_as: TableName,
    /// Those that land, as far as the file tells.
    pub columns: Vec<String>,
    pub keeps_column_names: bool,
    pub is_changes_only: bool,
    pub has_journal: bool,
    pub rules: Section,
    /// `included` or `excluded`, and the columns.
    pub column_filter: Option<(&'static str, Vec<String>)>,
}

pub(super) fn read(catalog: &mut Fields, target: &Target) -> Result<Vec<Stream>> {
    let mut descriptions = BTreeMap::new();
    for mut entry in catalog.objects("streams", "name")? {
        let name = |key: &str| entry.peek("stream")[key].as_str().unwrap_or_default().to_owned();
        descriptions.insert(TableName::new(name("namespace"), name("name")), entry.take("stream"));
    }
    let mut chosen = Vec::new();
    if catalog.peek("selected_streams").is_null() {
        for table in descriptions.keys() {
            chosen.push((table.clone(), catalog.part(&table.to_string(), Value::Null)?));
        }
    }
    let mut selected = catalog.object("selected_streams")?;
    for schema in selected.keys() {
        for mut choices in selected.objects(&schema, "stream_name")? {
            chosen.push((TableName::new(&schema, choices.required("stream_name")?), choices));
        }
    }

    let (mut streams, describes_any) = (Vec::new(), !descriptions.is_empty());
    for (table, mut choices) in chosen {
        let Some(description) = descriptions.remove(&table).or((!describes_any).then_some(Value::Null)) else {
            choices.abandon("`streams` does not describe it, so OLake does not replicate it either");
            continue;
        };
        let mut description = catalog.part(&format!("streams > {table}"), description)?;
        let types = description.take("type_schema");
        match filter::condition(&mut choices, &types["properties"]) {
            Ok(condition) => {
                let mut stream = stream(table, &mut choices, &mut description, target)?;
                columns(&mut stream, &mut choices, &mut description, &types["properties"], catalog)?;
                stream.rules.set_if_any("where", condition);
                streams.push(stream);
            }
            Err(error) => {
                description.discard();
                choices.abandon(&format!("left out, so that no filtered row lands: {}", error.cause));
            }
        }
    }
    Ok(streams)
}

fn stream(table: TableName, choices: &mut Fields, description: &mut Fields, target: &Target) -> Result<Stream> {
    description.pass_over(&[
        "name",
        "namespace",
        "supported_sync_modes",
        "available_cursor_fields",
        "default_stream_properties",
    ]);
    let mode = description.word("sync_mode")?;
    match &*mode {
        "" | "cdc" => {}
        "strictcdc" => description.note_difference("sync_mode", CHANGES_ONLY),
        _ => description
            .note_left("sync_mode", "Wakeline copies the table once and then follows the log, deletes included"),
    }
    if mode == "incremental" {
        description.leave("cursor_field", "Wakeline needs no cursor");
    }
    description.pass_over(&["cursor_field"]);
    if choices.flag("normalization")? != Some(true) {
        choices.note_left("normalization", "each column lands as a column, and there is no `data` column of JSON");
    }
    if !target.is_iceberg {
        choices.leave("partition_regex", "Wakeline's files are in a folder for each day");
    }
    // Files hold every change anyway.
    let has_journal = choices.flag("append_mode")? == Some(true) && target.is_iceberg;
    if has_journal {
        choices.note_difference("append_mode", "the table holds the current rows, and <table>__journal every change");
    }

    let namespace = description.text("destination_database")?.map(|name| reformat(&name));
    let namespace = namespace.or(target.database.clone()).unwrap_or(table.schema.clone());
    Ok(Stream {
        place: description.place().into(),
        lands_as: TableName::new(namespace, description.text("destination_table")?.unwrap_or(table.name.clone())),
        table,
        columns: Vec::new(),
        keeps_column_names: choices.flag("use_source_column_names")? == Some(true),
        is_changes_only: mode == "strictcdc",
        has_journal,
        rules: Section::default(),
        column_filter: None,
    })
}

/// `types` has each column that OLake has seen, by name.
fn columns(
    stream: &mut Stream,
    choices: &mut Fields,
    description: &mut Fields,
    types: &Value,
    catalog: &Fields,
) -> Result<()> {
    let is_added =
        |name: &String| types[name]["olake_column"] == true || KEPT.contains(&&**name) || name.starts_with("_cdc_");
    let all = types.as_object().into_iter().flatten().map(|(name, _)| name.clone());
    let (added, known): (Vec<_>, Vec<_>) = all.partition(is_added);
    for name in added.iter().filter(|name| !KEPT.contains(&name.as_str())) {
        catalog.note_left(name, "Wakeline does not add this column");
    }

    let mut selection = choices.object("selected_columns")?;
    let (mut selected, takes_new) = (selection.texts("columns")?, selection.flag("sync_new_columns")? == Some(true));
    if selected.is_empty() {
        stream.columns = known;
    } else {
        selected.retain(|name| !is_added(name));
        let left_out: Vec<String> = known.iter().filter(|name| !selected.contains(name)).cloned().collect();
        for key in description.texts("source_defined_primary_key")?.iter().filter(|key| !selected.contains(key)) {
            selection.note_difference("columns", &format!("{key} lands too, since it is in the key"));
        }
        stream.column_filter = match takes_new && !known.is_empty() {
            true => (!left_out.is_empty()).then_some(("excluded", left_out)),
            false => Some(("included", selected.clone())),
        };
        stream.columns = selected;
    }
    description.pass_over(&["source_defined_primary_key"]);
    let terms = partitions(choices, &stream.columns)?;
    stream.rules.set_list("partition_by", &terms);
    Ok(())
}

/// From `/{created_at, month}/{id, bucket[16]}`.
pub(super) fn partitions(choices: &mut Fields, columns: &[String]) -> Result<Vec<String>> {
    const KEY: &str = "partition_regex";
    static TERM: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([^,{}]+),([^}]+)\}").unwrap());
    let Some(pattern) = choices.text(KEY)? else { return Ok(Vec::new()) };
    if !TERM.is_match(&pattern) {
        choices.note_left(KEY, "it has no term such as {column, day}");
    }
    let mut terms = Vec::new();
    for (term, parts) in TERM.captures_iter(&pattern).map(|found| found.extract()) {
        let [name, transform] = parts.map(|part: &str| part.trim().trim_matches(['\'', '"']));
        // OLake takes a column by either of its names.
        let column = columns.iter().find(|column| *column == name);
        let column = column.or(columns.iter().find(|column| reformat(column) == reformat(name))).map(String::as_str);
        let is_own = !name.starts_with("_cdc_") && !KEPT.contains(&name) && name != "now()";
        let column = column.or((columns.is_empty() && is_own).then_some(name));
        let transform = transform.to_lowercase();
        let sized = transform.strip_suffix(']').and_then(|rest| rest.split_once('['));
        match (column, sized.map(|(function, size)| (function, size.parse::<i32>())), &*transform) {
            (None, ..) => choices.note_left(KEY, &format!("{term} is not on a column of the source that lands")),
            (Some(column), Some((function @ ("bucket" | "truncate"), Ok(size @ 1..))), _) => {
                terms.push(format!("{function}({size}, {column})"));
            }
            (Some(column), _, "identity" | "year" | "month" | "day" | "hour") => {
                terms.push(format!("{transform}({column})"));
            }
            _ => choices.note_left(KEY, &format!("{term} has a transform that Wakeline lacks")),
        }
    }
    Ok(terms)
}
