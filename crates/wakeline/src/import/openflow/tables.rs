//! The tables, columns and keys in a connector's Ingestion Parameters.

use std::collections::BTreeMap;

use serde_json::Value;
use wakeline_core::{NameRegex, Result, TableName};
use wakeline_engine::ColumnFilter;

use super::table_regex::{self, Databases};
use crate::import::address::Engine;
use crate::import::fields::{Fields, items};
use crate::import::pipeline::Pipeline;
use crate::import::refusal;
use crate::settings::spelling::is_literal;

pub(super) const NAMES: [&str; 2] = ["Included Table Names", "Included Comma Separated Source Table Names"];
pub(super) const REGEX: [&str; 2] = ["Included Table Regex", "Included Source Table Pattern"];
const EXCLUSIONS: &str = "Re-snapshot Table Exclusions";

/// `None` is the URL's database.
pub(super) type Pipelines = BTreeMap<Option<String>, Pipeline>;

/// The parts of each name in a list such as `shop.orders, "my.schema"."a ""b"", c"`. `None` if a quote is left open.
pub(super) fn paths(list: &str) -> Option<Vec<Vec<String>>> {
    fn split_outside_quotes<'a>(text: &'a str, marks: &'a [char]) -> impl Iterator<Item = &'a str> {
        let mut is_quoted = false;
        let is_mark = move |c: char| {
            is_quoted ^= c == '"';
            !is_quoted && marks.contains(&c)
        };
        text.split(is_mark).map(str::trim)
    }
    let unquoted = |part: &str| match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => part.into(),
    };
    let names = split_outside_quotes(list, &[',', '\n']).filter(|name| !name.is_empty());
    let paths = names.map(|name| split_outside_quotes(name, &['.']).map(unquoted).collect());
    list.matches('"').count().is_multiple_of(2).then(|| paths.collect())
}

struct Place<'a> {
    engine: Engine,
    /// The URL's database, where it is known.
    home: Option<&'a str>,
}

impl Place<'_> {
    fn other_than_home(&self, database: &str) -> Option<String> {
        (Some(database) != self.home).then(|| database.into())
    }

    fn tables(&self, from: &mut Fields, key: &str) -> Result<Vec<(Option<String>, TableName)>> {
        let paths = paths(&from.text(key)?.unwrap_or_default());
        let table = |path: Vec<String>| match &path[..] {
            _ if path.iter().any(String::is_empty) => Err(path),
            [schema, name] => Ok((None, TableName::new(schema, name))),
            [database, schema, name] if self.engine != Engine::Postgres || Some(&**database) == self.home => {
                Ok((self.other_than_home(database), TableName::new(schema, name)))
            }
            _ => Err(path),
        };
        let tables = paths.ok_or_else(|| refusal(format!("a quote is left open in its {key}")))?.into_iter().map(table);
        let form = if self.engine == Engine::Postgres { "schema.table" } else { "database.schema.table" };
        let wrong = |path: Vec<String>| refusal(format!("{} in its {key} is not {form}", path.join(".")));
        tables.collect::<Result<_, _>>().map_err(wrong)
    }
}

/// A pipeline for each database. Also whether a SQL Server connector names its tables as `schema.table`, as early ones did.
pub(super) fn by_database(from: &mut Fields, engine: Engine, home: Option<&str>) -> Result<(Pipelines, bool)> {
    let (place, mut pipelines) = (Place { engine, home }, Pipelines::new());
    let key = from.among(NAMES);
    let first = from.peek(key).as_str().and_then(paths).unwrap_or_default().into_iter().next();
    let has_two_parts = engine == Engine::SqlServer
        && first.map_or_else(
            || from.peek(from.among(REGEX)).as_str().is_some_and(|regex| regex.starts_with(r"dbo\.")),
            |path| path.len() == 2,
        );
    for (database, table) in place.tables(from, key)? {
        let tables = &mut pipelines.entry(database).or_default().tables;
        tables.extend((!tables.contains(&table)).then_some(table));
    }
    regex(from, &place, engine == Engine::Postgres || has_two_parts, &mut pipelines)?;
    for (database, table) in place.tables(from, EXCLUSIONS)? {
        if !is_literal(&table.to_string()) {
            from.note_difference(EXCLUSIONS, &format!("the pattern for {table} has a `?`, and may exclude others too"));
        }
        if let Some(pipeline) = pipelines.get_mut(&database) {
            pipeline.tables.retain(|other| *other != table);
            pipeline.excluded.push(table);
        }
    }
    pipelines.retain(|_, pipeline| !pipeline.is_empty());
    if pipelines.is_empty() {
        return Err(refusal("it names no table"));
    }
    column_filter(from, &place, &mut pipelines)?;
    keys(from, &place, &mut pipelines)?;
    Ok((pipelines, has_two_parts))
}

fn regex(from: &mut Fields, place: &Place, has_two_parts: bool, pipelines: &mut Pipelines) -> Result<()> {
    let key = from.among(REGEX);
    let Some(regex) = from.text(key)? else { return Ok(()) };
    let mut left = Vec::new();
    match NameRegex::new(&regex) {
        Err(error) => left.push(error.cause),
        Ok(_) if has_two_parts => pipelines.entry(None).or_default().regexes.push(regex),
        Ok(_) => {
            let mut branches = Vec::new();
            for branch in table_regex::branches(&regex) {
                if table_regex::may_end_in_database(branch) {
                    let reason = format!("{branch} is matched against schema.table, without the database's name");
                    from.note_difference(key, &reason);
                }
                match table_regex::without_database(branch) {
                    Some(split) => branches.push(split),
                    None => left.push(format!("{branch} does not start with a database's name")),
                }
            }
            // The databases that are named come first, since a branch for any database applies to them too.
            branches.sort_by_key(|(databases, _)| matches!(databases, Databases::Any));
            for (databases, rest) in branches {
                let mut databases = match databases {
                    Databases::Named(names) => names.iter().map(|name| place.other_than_home(name)).collect(),
                    Databases::Any => {
                        from.note_difference(key, "it applies only to the databases that the connector names");
                        let has_home = place.home.is_some() || place.engine == Engine::Oracle && pipelines.is_empty();
                        Vec::from_iter(has_home.then_some(None).into_iter().chain(pipelines.keys().cloned()))
                    }
                };
                databases.dedup();
                left.extend(databases.is_empty().then(|| "the connector names no database".into()));
                databases.into_iter().for_each(|it| pipelines.entry(it).or_default().regexes.push(rest.clone()));
            }
        }
    }
    if !left.is_empty() && pipelines.is_empty() {
        return Err(refusal(format!("its {key} cannot be used: {}", left.join("; "))));
    }
    left.iter()
        .for_each(|cause| from.note_left(key, &format!("{cause}. Add those tables to `tables` or `table_regex`")));
    Ok(())
}

/// The entries of a parameter that holds a JSON list.
fn entries(from: &mut Fields, key: &str) -> Result<Vec<Value>> {
    let list = match from.peek(key) {
        Value::Array(_) => from.take(key),
        _ => serde_json::from_str(&from.text(key)?.unwrap_or("[]".into()))
            .map_err(|error| refusal(format!("its {key} is not JSON: {error}")))?,
    };
    Ok(if list.is_array() { items(&list).to_vec() } else { vec![list] })
}

/// A filter that cannot be read stops the connector's import, as its columns must not land.
fn column_filter(from: &mut Fields, place: &Place, pipelines: &mut Pipelines) -> Result<()> {
    let key = from.among(["Column Filter JSON", "Filter JSON"]);
    let entries = entries(from, key)?;
    ColumnFilter::parse(&format!("{:#}", Value::from(entries.clone())), key)?;
    let followed: Vec<Option<String>> = pipelines.keys().cloned().collect();
    for (database, pipeline) in pipelines {
        let is_for_another = |entry: &&Value| {
            let named = entry["database"].as_str().map(|name| place.other_than_home(name));
            named.is_some_and(|named| named != *database && followed.contains(&named))
        };
        pipeline.column_filter = entries.iter().filter(|entry| !is_for_another(entry)).cloned().collect();
    }
    Ok(())
}

fn keys(from: &mut Fields, place: &Place, pipelines: &mut Pipelines) -> Result<()> {
    const KEYS: &str = "Table Key Configuration JSON";
    for entry in entries(from, KEYS)? {
        let columns: Option<Vec<&str>> = items(&entry["logicalKey"]).iter().map(Value::as_str).collect();
        let table = entry["schema"].as_str().zip(entry["table"].as_str()).map(|(it, name)| TableName::new(it, name));
        let Some((table, columns)) = table.zip(columns.filter(|columns| !columns.is_empty())) else {
            return Err(refusal(format!("an entry of its {KEYS} lacks schema, table or logicalKey")));
        };
        let database = entry["database"].as_str().and_then(|name| place.other_than_home(name));
        match pipelines.get_mut(&database) {
            Some(pipeline) => {
                pipeline.rules.entry(table).or_default().set_list("key", &columns);
                from.note_difference(
                    KEYS,
                    "a table that has a different key of its own fails until its `key` is removed",
                );
            }
            None => from.note_left(KEYS, &format!("the key of {table} is for a database that is not replicated")),
        }
    }
    Ok(())
}
