use std::sync::Arc;

use arrow_array::{ArrayRef, Int8Array, Int32Array, Int64Array, RecordBatch, StringArray, StructArray};
use arrow_ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use wakeline_core::{Column, ColumnType, Result};
use wakeline_fuzz::Fuzz;

use super::{Answer, Link, Refusal, table_in};
use crate::values::{Field, Form, read_rows};

fn link() -> Arc<Link> {
    let options = json!({"type": "snowflake", "account": "a", "user": "u", "token": "t", "database": "d", "url": "http://127.0.0.1:1"});
    Arc::new(Link::new(serde_json::from_value(options).unwrap(), ".".into()).unwrap())
}

#[test]
fn replies() {
    let link = link();
    let samples = [
        json!({"data": {"rowtype": [{"name": "rows", "scale": 2}, {"name": "tag"}], "queryResultFormat": "json",
            "rowset": [["7", r#"{"table":"s.t"}"#], [null]]}}),
        json!({"code": "000625", "message": "Locked in transaction 17.", "data": {"sqlState": "57014", "queryId": "q"}}),
    ];
    Fuzz::of(samples.map(|reply| reply.to_string())).text(|text| {
        // Further pages would be fetched.
        let Some(reply) = text.parse::<Value>().ok().filter(|reply| reply["data"]["chunks"].is_null()) else {
            return false;
        };
        let answer = Answer { link: link.clone(), data: reply["data"].clone() };
        let _ = (answer.scales(), answer.pages(), answer.counts::<1>());
        let tags = answer.named(["TAG"]).unwrap_or_default();
        Refusal::of(&reply).blocker().is_some() || tags.iter().any(|[tag]| table_in(tag).is_some())
    });
}

/// Two batches of two rows: a number, a text and a time.
fn page() -> Vec<u8> {
    let time: [(_, ArrayRef); 2] =
        [("epoch", Arc::new(Int64Array::from(vec![1, -1]))), ("fraction", Arc::new(Int32Array::from(vec![0, 5000])))];
    let columns: [(_, ArrayRef); 3] = [
        ("N", Arc::new(Int8Array::from(vec![Some(7), None]))),
        ("T", Arc::new(StringArray::from(vec!["é", ""]))),
        ("AT", Arc::new(StructArray::try_from(Vec::from(time)).unwrap())),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    (0..2).for_each(|_| writer.write(&batch).unwrap());
    writer.into_inner().unwrap()
}

/// Reads it as text and as a table's rows, and returns how many those are.
fn count_rows(link: &Arc<Link>, page: &[u8]) -> Result<usize> {
    let columns = json!([{"name": "N", "scale": 2}, {"name": "T"}, {"name": "AT", "scale": 9}]);
    let data = json!({"queryResultFormat": "arrow", "rowtype": columns, "rowsetBase64": BASE64_STANDARD.encode(page)});
    let answer = Answer { link: link.clone(), data };
    let _ = answer.named(["T"]);
    let kinds = [ColumnType::Decimal { precision: 9, scale: 2 }, ColumnType::Text, ColumnType::TimestampTz];
    let fields = kinds.map(|kind| Field { number: 0, name: "C".into(), column: Column::new(1, "c", kind) }).into();
    let pieces = read_rows(&answer, &Form { fields, ..Form::default() })?;
    pieces.into_iter().flatten().map(|rows| Ok(rows?.num_rows())).sum()
}

#[test]
fn pages() {
    let link = link();
    Fuzz::of([page()]).bytes(|page| count_rows(&link, page).is_ok());
}

#[test]
fn a_page_may_lack_its_end_mark_but_no_part_of_a_message() {
    let (link, page) = (link(), page());
    let without = |bytes: usize| count_rows(&link, &page[..page.len() - bytes]).ok();
    assert_eq!([0, 8, page.len()].map(without), [Some(4), Some(4), Some(0)]);
    assert_eq!([6, 9].map(without), [None, None]);
    assert!(wakeline_fuzz::is_frugal(|| assert!(count_rows(&link, &i32::MAX.to_le_bytes()).is_err())));
}
