//! Divides a table by its key. Only the server compares bounds, so its collations and its order of GUIDs hold.

use serde::{Deserialize, Serialize};
use wakeline_core::{Chunk, Column, Error, Result, SourceTable};

use crate::connection::Connection;
use crate::describe::Native;
use crate::sql;
use crate::values::types;

const FEWEST_ROWS: u64 = 10_000;
/// Also bounds how long one statement keeps row versions alive.
const MOST_ROWS: u64 = 2_000_000;

/// The values of the key's first columns, as text.
type Bound = Vec<String>;

#[derive(Serialize, Deserialize)]
struct Range {
    after: Bound,
    through: Bound,
}

fn key(table: &SourceTable) -> Vec<&Column> {
    table.described.schema.key.iter().filter_map(|&index| table.described.schema.columns.get(index)).collect()
}

fn reference(column: &Column) -> String {
    sql::column("t", &column.name)
}

/// T-SQL cannot compare rows. The server seeks each of these terms, which it would not if they were nested.
/// `last` is the operator for the last column.
fn compare(key: &[&Column], bound: &[String], strict: &str, last: &str) -> Option<String> {
    let (mut terms, mut equal) = (Vec::new(), String::new());
    for (index, value) in bound.iter().enumerate() {
        let column = key.get(index)?;
        let (name, constant) = (reference(column), types::constant(column, value)?);
        terms.push(format!("{equal}{name} {} {constant}", if index + 1 == bound.len() { last } else { strict }));
        equal += &format!("{name} = {constant} AND ");
    }
    Some(if terms.is_empty() { "1 = 1".into() } else { format!("({})", terms.join(" OR ")) })
}

pub(super) fn condition(table: &SourceTable, chunk: &Chunk) -> Result<String> {
    let key = key(table);
    let both = |range: Range| {
        Some(compare(&key, &range.after, ">", ">")? + " AND " + &compare(&key, &range.through, "<", "<=")?)
    };
    serde_json::from_str(&chunk.0)
        .ok()
        .and_then(both)
        .ok_or_else(|| Error::stale("its copy was planned for another key"))
}

pub(super) fn plan(connection: &mut Connection, table: &SourceTable, readers: usize) -> Result<Vec<Chunk>> {
    let (rows, mut key) = (table.estimated_rows.unwrap_or(0), key(table));
    key.truncate(Native::of(table).map_or(0, |native| native.ordered_key));
    let each = (rows / (2 * readers.max(1) as u64)).clamp(FEWEST_ROWS, MOST_ROWS);
    let bounds = match key.first() {
        // Bounds are stored with the checkpoint, and a key under a mask must not be.
        Some(first) if rows > each && table.schema.key.len() >= key.len() && !table.hides_key => {
            match evenly(connection, table, first, rows, each)? {
                Some(bounds) => bounds,
                None => by_counting(connection, table, &key, each)?,
            }
        }
        _ => Vec::new(),
    };
    let edges: Vec<Bound> = [vec![Bound::new()], bounds, vec![Bound::new()]].concat();
    let chunk = |pair: &[Bound]| serde_json::to_string(&Range { after: pair[0].clone(), through: pair[1].clone() });
    edges.windows(2).map(|pair| chunk(pair).map(Chunk).map_err(Error::internal)).collect()
}

/// For whole numbers with few holes, which takes two seeks instead of a pass over the index.
fn evenly(
    connection: &mut Connection,
    table: &SourceTable,
    first: &Column,
    rows: u64,
    each: u64,
) -> Result<Option<Vec<Bound>>> {
    if !types::is_integer(first) {
        return Ok(None);
    }
    let (name, from) = (reference(first), sql::table(&table.name));
    let ends =
        connection.row(&format!("SELECT (SELECT MIN({name}) FROM {from} t), (SELECT MAX({name}) FROM {from} t)"))?;
    let Some((least, greatest)) = ends.maybe::<i128>(0)?.zip(ends.maybe::<i128>(1)?) else { return Ok(None) };
    let (span, count) = (greatest - least + 1, i128::from(rows.div_ceil(each)));
    let is_dense = (i128::from(rows) / 16..=i128::from(rows) * 4).contains(&span);
    Ok(is_dense.then(|| (1..count).map(|part| vec![(least + span * part / count).to_string()]).collect()))
}

fn by_counting(connection: &mut Connection, table: &SourceTable, key: &[&Column], each: u64) -> Result<Vec<Bound>> {
    let list = key.iter().map(|column| types::expression(column, &reference(column))).collect::<Vec<_>>().join(", ");
    let order = key.iter().map(|column| reference(column)).collect::<Vec<_>>().join(", ");
    let (mut bounds, mut after) = (Vec::new(), "1 = 1".to_owned());
    loop {
        let from = sql::table(&table.name);
        let sql = format!(
            "SELECT {list} FROM {from} t WHERE {after} ORDER BY {order} OFFSET {each} ROWS FETCH NEXT 1 ROWS ONLY"
        );
        let bound = connection.query(&sql)?.pop().and_then(|row| row.0.into_iter().collect::<Option<Bound>>());
        // Text that did not decode would stand for another place in the order.
        let bound =
            bound.filter(|bound| !bound.iter().any(|value| value.contains('\u{fffd}')) && bounds.last() != Some(bound));
        let Some((next, bound)) = bound.and_then(|bound| Some((compare(key, &bound, ">", ">")?, bound))) else {
            return Ok(bounds);
        };
        bounds.push(bound);
        after = next;
    }
}
