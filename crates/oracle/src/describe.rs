//! From the dictionary's tables to the engine's, with what keeps each from being followed.

use std::sync::Arc;

use wakeline_core::{Column, ColumnType, Description, Error, Finding, Part, SourceTable, TableName, TableSchema};
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::{Field, Table};
use crate::errors::SEE_SETUP;
use crate::facts::Facts;
use crate::values::types::{self, Family, Wire};

/// LogMiner passes over a table with a longer name, or with a column that has one.
const MOST_NAME_BYTES: usize = 30;
const PARTITIONED: &str = "partitioned";

pub(crate) fn is_partitioned(table: &SourceTable) -> bool {
    table.described.parts.iter().any(|part| part.definition == PARTITIONED)
}

/// Oracle renumbers columns when one is dropped, so only the name can tell a column from others.
fn column(field: &Field) -> Column {
    let id = (xxh3_64(field.name.as_bytes()) >> 12) as i64 + 1;
    Column {
        source_type: field.source_type.clone(),
        wire: Wire { slot: field.slot as usize, has_default: field.has_default }.to_string(),
        ..Column::new(id, &field.name, types::landing(&field.source_type).unwrap_or(ColumnType::Text))
    }
}

pub(crate) fn describe(name: TableName, mut table: Table, facts: &Facts) -> SourceTable {
    let problem = problem(&name, &table);
    table.columns.retain(|field| !field.is_virtual);
    let required = |name: &String| table.columns.iter().position(|field| field.name == *name && !field.is_nullable);
    let key = table.keys.iter().find_map(|key| key.iter().map(required).collect()).unwrap_or_default();
    let schema = TableSchema { columns: table.columns.iter().map(column).collect(), key };

    // A partition that is merely added moves no rows.
    let moved = table.segments.iter().filter(|segment| segment.data_object != segment.object);
    let moved = Vec::from_iter(moved.flat_map(|segment| segment.data_object.to_le_bytes()));
    let part = Part {
        id: table.id.to_string(),
        capture: table.log_group.clone().unwrap_or_default(),
        storage: format!("{:x}", xxh3_64(&moved)),
        definition: if table.is_partitioned { PARTITIONED.into() } else { String::new() },
        ..Part::default()
    };
    SourceTable {
        // A new column may be an old one under another name, so the engine must ask whether it has values.
        prefilled: schema.columns.iter().map(|column| column.id).collect(),
        estimated_rows: table.rows,
        estimated_bytes: table.rows.map(|rows| rows.saturating_mul(table.row_bytes)),
        problem,
        warnings: warnings(&table, &schema, facts),
        native: Arc::new(table.segments),
        ..SourceTable::new(name, Description { id: part.id.clone(), schema, last_column: 0, parts: vec![part] })
    }
}

fn problem(name: &TableName, table: &Table) -> Option<Error> {
    let mut names = [&name.schema, &name.name].into_iter().chain(table.columns.iter().map(|field| &field.name));
    let is_unreadable = |field: &&Field| field.is_extended || Family::of(&field.source_type).is_none();
    let leave_out = "List the table in exclude_tables.";
    if let Some(long) = names.find(|name| name.len() > MOST_NAME_BYTES) {
        let cause = format!("LogMiner ignores this table, as the name {long} has more than {MOST_NAME_BYTES} bytes");
        Some(Error::blocked(cause, "Shorten the name, or list the table in exclude_tables."))
    } else if let Some(Field { name, source_type, .. }) =
        table.columns.iter().filter(|field| !field.is_virtual).find(is_unreadable)
    {
        Some(Error::blocked(
            format!("column {name} is of type {source_type}, which cannot be read from redo"),
            leave_out,
        ))
    } else if table.is_index_organized {
        Some(Error::blocked("it is index-organized, and redo does not tell such rows apart", leave_out))
    } else {
        table.log_group.is_none().then(|| Error::blocked("it lacks supplemental logging of all columns", SEE_SETUP))
    }
}

fn warnings(table: &Table, schema: &TableSchema, facts: &Facts) -> Vec<Finding> {
    let mut warnings = Vec::new();
    if !table.is_logging && !facts.forces_logging {
        let message = "it is NOLOGGING, so a direct-path load leaves no redo and would be missed";
        warnings.push(Finding::warning(message, "Run ALTER TABLE ... LOGGING, or ALTER DATABASE FORCE LOGGING."));
    }
    if table.columns.iter().any(|field| field.is_identity) && facts.major_version() < 23 {
        let message = "it has an identity column, which Oracle lists among what LogMiner may ignore before 23ai";
        warnings.push(Finding::warning(message, "Change a row, then run `wakeline verify`."));
    }
    if schema.key.is_empty() && schema.columns.iter().any(types::is_large) {
        warnings.push(Finding::warning("it has large objects, which need a key", types::GIVE_KEY));
    }
    warnings
}
