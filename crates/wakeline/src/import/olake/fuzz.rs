use serde_json::{Value, json};
use wakeline_engine::TableRules;
use wakeline_fuzz::Fuzz;

use super::{filter, streams};
use crate::import::fields::Fields;
use crate::import::notes::Notes;

fn choices(value: Value) -> Fields {
    Fields::new("stream".into(), value, &Notes::default()).unwrap()
}

/// A rule that the settings refuse would cost the whole job, and not only its table.
fn assert_loads(section: Value) {
    let refusal = serde_json::from_value::<TableRules>(section.clone()).err();
    assert!(refusal.is_none(), "{section}: {refusal:?}");
}

#[test]
fn a_filter_becomes_a_where() {
    Fuzz::of([r#"id>=-1.50 and "my note" = "it's""#, "note != NULL OR is_on = TRUE", "n < 12"]).text(|text| {
        let condition = filter::condition(&mut choices(json!({"filter": text})), &Value::Null).ok().flatten();
        condition.inspect(|condition| assert_loads(json!({"where": condition}))).is_some()
    });
}

#[test]
fn a_partition_pattern_becomes_terms() {
    Fuzz::of(["/{at, month}/{'id', bucket[16]}/{now(), day}", "/{a b,truncate[3]}/{c,identity}"]).text(|text| {
        let terms = streams::partitions(&mut choices(json!({"partition_regex": text})), &[]).unwrap();
        assert_loads(json!({"partition_by": terms}));
        !terms.is_empty()
    });
}
