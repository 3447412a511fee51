use std::time::Duration;

use wakeline_core::{Column, ColumnType, Conventions, Deletes, Stop, TableName, TableSchema};
use wakeline_engine::{OnSchemaChange, Outputs, Plan, Snapshot};

use super::*;
use crate::wiring;

pub(super) const ENDS: &str = "[sources.db]\nurl = 'postgres://app@localhost/shop'\n\
                               [destinations.lake]\ntype = 'iceberg'\nwarehouse = 'lake'\n\
                               [defaults]\nsource = 'db'\ndestination = 'lake'\n";

/// `rest` starts on line 9, inside `[defaults]`.
fn read_in(folder: &Path, rest: &str) -> Result<Settings> {
    std::fs::write(folder.join("w.toml"), format!("{ENDS}{rest}")).unwrap();
    Settings::read(&folder.join("w.toml"))
}

fn read(rest: &str) -> Result<Settings> {
    read_in(tempfile::tempdir().unwrap().path(), rest)
}

fn plans(rest: &str) -> Vec<Plan> {
    wiring::plans(&read(rest).unwrap(), &Stop::default()).unwrap()
}

#[test]
fn the_longest_wait_of_a_busy_schedule_spans_its_weekend() {
    let plans = plans("[pipelines.a]\nschedule = '*/5 9-17 * * 1-5'");
    assert_eq!(plans[0].longest_wait(), Duration::from_secs(227_100));
}

#[test]
fn a_pipeline_inherits_what_it_does_not_set() {
    let plans = plans(
        "namespace = '{database}'\nconventions = 'olake'\nschedule = '0 3 * * *'\ntimezone = 'Asia/Tokyo'\n\
         outputs = ['journal', 'history']\njournal_retention = '2d'\n\
         [pipelines.a]\ndatabase = 'a&b c'\nsnapshot = 'never'\non_schema_change = 'pause'\n\
         [pipelines.b]\ndeletes = 'hard'\ncommit_interval = '1s'\noutputs = ['current']",
    );
    let (a, b) = (&plans[0], &plans[1]);
    assert_eq!((&*a.database, a.conventions, a.deletes), ("a&b c", Conventions::Olake, Deletes::Soft));
    assert_eq!((a.snapshot, a.on_schema_change), (Snapshot::Never, OnSchemaChange::Pause));
    assert_eq!(a.outputs, Outputs { current: false, journal: true, history: true });
    assert_eq!(a.journal_retention, Some(Duration::from_secs(2 * 86_400)));
    let next = a.schedule.as_ref().unwrap().next_after("2030-01-01T00:00:00Z".parse().unwrap());
    assert_eq!(next.unwrap().to_string(), "2030-01-01 18:00:00 UTC");

    assert_eq!((&*b.database, b.deletes, b.outputs), ("shop", Deletes::Hard, Outputs::default()));
    assert_eq!((b.schedule.is_some(), b.timing.commit.as_secs(), b.journal_retention), (false, 1, None));
}

#[test]
fn a_pipeline_that_adds_a_rule_keeps_the_default_ones() {
    let plans = plans(
        "[defaults.table.t]\nmasks = { a = 'null', b = { constant = 'x' } }\nwhere = 'a IS NULL -- why'\n\
         [pipelines.p.table.t]\nmasks = { b = 'null', c = 'null' }\nwhere = 'b IS NULL OR c IS NULL'",
    );
    let columns = ["a", "b", "c", "d"].iter().zip(1..).map(|(name, id)| Column::new(id, *name, ColumnType::Text));
    let described = TableSchema { columns: columns.collect(), key: vec![] };
    let choice = plans[0].rules.choose("shop", &TableName::new("s", "t"), &described).unwrap();
    assert_eq!(choice.masks, [1, 2, 3].map(|id| (id, "null".to_owned())).into());
    assert_eq!(choice.filter.unwrap(), r#"(("b" IS NULL OR "c" IS NULL) AND "a" IS NULL)"#);
}

#[test]
fn listen_is_an_address_or_nothing() {
    assert_eq!(read("").unwrap().runtime.listen, None);
    assert_eq!(read("[runtime]\nlisten = 'localhost:1'").unwrap().runtime.listen, Some(([127, 0, 0, 1], 1).into()));
}

#[test]
fn pipelines_conflict_exactly_when_some_table_would_be_written_twice() {
    for (a, b, shared) in [
        ("", "", Some("x.x")),
        ("tables = ['s.a*']", "tables = ['s.*b']", Some("s.ab")),
        ("tables = ['orders']", "tables = ['sales.*']", Some("sales.orders")),
        ("tables = ['s.a*']", "tables = ['s.b*', 't.*']", None),
        ("tables = ['s.a?']", "tables = ['s.a', 's.a??*']", None),
        ("tables = ['s.log_*']", "exclude_tables = ['log*']", None),
        ("tables = ['s.log*']", "exclude_tables = ['s.log', 'log_*']", Some("s.logx")),
        ("tables = ['s.a*']", "exclude_tables = ['a', 'a?*']", None),
        ("table_regex = 's[.]a.*'", "table_regex = 's[.]b.*'", None),
        ("table_regex = 's[.]a.*'", "tables = ['s.abc']", Some("s.abc")),
        ("namespace = '{pipeline}_{schema}'", "namespace = '{pipeline}_{schema}'", None),
        ("namespace = 'n'\ntables = ['s.t']", "namespace = 'n'\ntables = ['u.*']", Some("n.t")),
        ("namespace = 'n'\ntables = ['s.t']", "namespace = 'n'\ntables = ['s.u']", None),
        ("namespace = 'public'", "tables = ['public.t']", Some("public.t")),
        ("namespace = 'other'", "", None),
        ("publication = 'one'", "publication = 'two'", None),
        ("", "destination = 'far'\n[destinations.far]\ntype = 'iceberg'\nwarehouse = 'far'", None),
        ("", "destination = 'near'\n[destinations.near]\ntype = 'iceberg'\nwarehouse = 'x/../lake'", Some("x.x")),
    ] {
        let error = read(&format!("[pipelines.a]\n{a}\n[pipelines.b]\n{b}")).err();
        let named = error.as_ref().map(|error| error.cause.rsplit("such as ").next().unwrap());
        assert_eq!(named, shared, "{a} | {b}");
    }
}

#[test]
fn a_slot_belongs_to_its_server_whatever_the_source_is_called() {
    let with = |url: &str| {
        let rest = "namespace = '{pipeline}'\nslot = 'one'\n[pipelines.a]\n[pipelines.b]\nsource = 'again'";
        read(&format!("{rest}\n[sources.again]\nurl = '{url}'")).err().map(|error| error.cause)
    };
    let cause = with("jdbc:postgresql://127.0.0.1:5432/other?user=u").unwrap();
    assert!(cause.ends_with("w.toml:12: pipelines a and b name the same slot, one"), "{cause}");
    assert_eq!(with("postgres://app@localhost:5433/shop"), None);
}

#[test]
fn a_fingerprint_follows_all_that_the_pipeline_depends_on_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, text: &str| std::fs::write(folder.path().join(file), text).unwrap();
    let fingerprint = |defaults: &str, more: &str| {
        let own = "[pipelines.a]\nmask_key = '${file:key}'\ncolumn_filter = 'columns.json'";
        wiring::fingerprint(&read_in(folder.path(), &format!("{defaults}\n{own}\n{more}")).unwrap(), "a").unwrap()
    };
    write("key", "one");
    write("columns.json", "[]");
    let first = fingerprint("", "");
    assert_eq!(first, fingerprint("# a comment\nmask_key = 'overridden'", "[pipelines.b]\nnamespace = 'b'"));

    let mut seen = vec![first, fingerprint("on_gap = 'fail'", ""), fingerprint("", "[runtime]\nstate_dir = 'x'")];
    write("key", "two");
    seen.push(fingerprint("", ""));
    write("columns.json", r#"[{"table": "t", "excluded": ["a"]}]"#);
    seen.push(fingerprint("", ""));
    assert_eq!(seen.iter().collect::<std::collections::BTreeSet<_>>().len(), 5);
}
