//! Delta Lake. Usually each rule is held in one store with one kind of delete.

use serde_json::json;
use wakeline_core::{ColumnType, ErrorKind, Stop, TableName};
use wakeline_testkit::conformance::destination::Bench;
use wakeline_testkit::conformance::{self, destination};
use wakeline_testkit::{Case, DeltaLake, DestinationRig, eventually};

use crate::trial_into;
use crate::{ITEMS, MENDED, RECOPIED, is_exhaustive};

const VECTORS: bool = true;
const REWRITES: bool = false;

fn lakes(usual: (&'static str, bool)) -> impl Iterator<Item = DeltaLake> {
    let all = [("local", VECTORS), ("local", REWRITES), ("s3", VECTORS), ("azure", REWRITES)];
    (if is_exhaustive() { all.to_vec() } else { vec![usual] }).into_iter().map(|(store, has_vectors)| {
        println!("in {store}, with vectors: {has_vectors}");
        DeltaLake::new(store, json!({"deletion_vectors": has_vectors}))
    })
}

macro_rules! rules {
    ($($name:ident: $store:literal $deletes:ident,)*) => {
        $(#[test]
        fn $name() {
            lakes(($store, $deletes)).for_each(|lake| destination::$name(&lake));
        })*
    };
}

// Types are not widened in place, which `deltalake` could not read.
rules! {
    only_commits_last: "azure" VECTORS,
    a_shadow_is_unseen_until_swapped: "local" VECTORS,
    a_fenced_writer_commits_nothing: "s3" VECTORS,
    a_writer_without_a_claim_disturbs_nothing: "local" VECTORS,
    pipelines_commit_side_by_side: "local" VECTORS,
    columns_are_added_renamed_and_dropped: "local" VECTORS,
    a_change_that_cannot_be_made_changes_nothing: "local" REWRITES,
    the_identity_changes: "local" VECTORS,
    a_key_stops_being_declared: "local" REWRITES,
    a_lone_identity_may_be_null: "local" VECTORS,
    part_of_an_identity_may_be_null: "local" REWRITES,
    a_scan_is_of_its_moment: "local" VECTORS,
    a_table_is_rebuilt_from_its_own_rows: "local" REWRITES,
    old_rows_of_a_journal_expire: "local" VECTORS,
    a_table_is_renamed_with_its_rows: "s3" VECTORS,
}

/// Not on Azurite, where `deltalake` cannot commit.
#[test]
fn foreign_edits_are_accepted_on_request() {
    for (store, has_vectors) in [("local", VECTORS), ("s3", REWRITES)] {
        destination::foreign_edits_are_accepted_on_request(&DeltaLake::new(
            store,
            json!({"deletion_vectors": has_vectors}),
        ));
    }
}

#[test]
fn foreign_columns_need_a_new_copy() {
    destination::foreign_columns_need_a_new_copy(&DeltaLake::new("local", json!({})));
}

#[test]
fn agrees_with_a_model() {
    lakes(("local", VECTORS)).for_each(|lake| destination::agrees_with_a_model(&lake, true));
    lakes(("local", REWRITES)).for_each(|lake| destination::agrees_with_a_model(&lake, false));
}

macro_rules! cases {
    ($($name:ident: $way:ident $store:literal $deletes:ident,)*) => {
        $(#[test]
        fn $name() {
            let case = Case::load(&format!("postgres/{}.sql", stringify!($name).replace('_', "-")));
            lakes(($store, $deletes)).for_each(|lake| conformance::$way(&trial_into(lake, ""), &case));
        })*
    };
}

cases! {
    types: case_in_one_run "local" VECTORS,
    names: case_in_single_runs "local" VECTORS,
    types_and_keys: case_in_single_runs "local" VECTORS,
    renamed_and_dropped_columns: case_in_one_run "local" REWRITES,
    tables_come_and_go: case_in_single_runs "local" VECTORS,
    no_key: case_with_every_output "s3" VECTORS,
}

#[test]
fn crashes_under_load() {
    lakes(("local", VECTORS))
        .zip(1..)
        .for_each(|(lake, seed)| conformance::crashes_under_load(&trial_into(lake, ""), seed));
}

#[test]
fn a_wider_type_takes_a_rebuild() {
    let lake = DeltaLake::new("local", json!({}));
    let mut bench = Bench::claim(&lake, &[0]);
    let mut writer = bench.create("1,2");
    assert!(!bench.alter(&mut *writer, &[("id", ColumnType::Int32, Some(0)), ("n", ColumnType::Int64, Some(1))], &[0]));
}

#[test]
fn statistics_hide_no_row() {
    let lake = DeltaLake::new("local", json!({}));
    let mut bench = Bench::claim(&lake, &[0]);
    let columns = [
        ("id", ColumnType::Int32),
        ("d", ColumnType::Decimal { precision: 38, scale: 3 }),
        ("at", ColumnType::Timestamp),
        ("day", ColumnType::Date),
        ("s", ColumnType::Text),
    ];
    bench.define(&columns, &[0]);
    let long = "ż".repeat(50);
    let (low, high) = (
        "1,-0.005,1969-12-31T23:59:59.999999,0001-01-01,a",
        format!("2,12345678901234567890123.457,2020-01-01T00:00:00.000001,2020-02-29,{long}"),
    );
    bench.create(&format!("{low};{high}"));
    for condition in ["d < 0", "\"at\" < TIMESTAMP '1970-01-01 00:00:00'", "day < DATE '0002-01-01'", "s = 'a'"] {
        bench.assert_selects(condition, low);
    }
    let above = [
        "d > CAST('12345678901234567890123.456' AS decimal(38, 3))",
        "\"at\" > TIMESTAMP '2020-01-01 00:00:00'",
        &format!("s = '{long}'"),
    ];
    above.into_iter().for_each(|condition| bench.assert_selects(condition, &high));
}

#[test]
fn files_are_merged_and_vacuumed_and_the_log_is_trimmed() {
    let lake = DeltaLake::new("local", json!({"reader_grace": "1s"}));
    let bench = Bench::claim(&lake, &[0]);
    bench.create("0,0");
    lake.edit(&bench.name, "shorten_log");
    let mut writer = bench.open();
    for id in 1..=35 {
        bench.remove(&mut *writer, &(id - 1).to_string(), 0);
        bench.append(&mut *writer, &format!("{id},0;{},1", id + 100));
        bench.publish(&mut *writer);
    }
    drop(writer);
    eventually(|| {
        bench.destination.finish_upkeep(&Stop::default());
        let (facts, stored) = (lake.facts(&bench.name), std::fs::read_dir(lake.path.join("s/t/data")).unwrap().count());
        let count = |what: &str| facts[what].as_u64().unwrap() as usize;
        let is_tidy = count("files") < 8 && stored <= count("files") + count("vectors") && count("entries") <= 10;
        is_tidy.then_some(()).ok_or(format!("only what is needed is left: {facts}, {stored} stored"))
    });
    bench.assert_holds(&Vec::from_iter((101..=135).map(|id| format!("{id},1")).chain(["35,0".into()])).join(";"));
}

#[test]
fn others_may_checkpoint_and_vacuum_but_not_forbid_changes() {
    let mut trial = trial_into(
        DeltaLake::new("local", json!({})),
        &format!("{ITEMS} INSERT INTO items SELECT generate_series(3, 9)"),
    );
    let items = TableName::new("public", "items");
    trial.sync();
    for (action, id) in ["checkpoint", "vacuum", "checkpoint"].into_iter().zip(1..) {
        trial.source.sql(&format!("UPDATE items SET note = 'before' WHERE id = {id}"));
        trial.sync().without(RECOPIED).without(MENDED);
        trial.destination.edit(&items, action);
    }
    trial.run(&["verify"]).expect(0, &[]);
    assert_eq!(trial.destination.facts(&items)["vectors"], 1);

    trial.destination.keys["deletion_vectors"] = false.into();
    trial.configure("");
    trial.sync().without(RECOPIED);
    assert_eq!(trial.destination.facts(&items)["vectors"], 0);

    trial.destination.edit(&items, "append_only");
    trial.run(&["run", "--once"]).expect(1, &["delta.appendOnly"]);
}

#[test]
fn without_vectors_older_readers_can_read_it() {
    let lake = DeltaLake::new("local", json!({"deletion_vectors": false}));
    let bench = Bench::claim(&lake, &[0]);
    bench.create("1,0");
    assert_eq!(lake.facts(&bench.name)["features"], json!([]));
}

#[test]
fn another_programs_table_is_left_alone() {
    let lake = DeltaLake::new("local", json!({}));
    let bench = Bench::claim(&lake, &[0]);
    lake.edit(&bench.name, "create");
    let error = bench.destination.open(&bench.name, &bench.lease).err().unwrap();
    assert!(error.kind == ErrorKind::Blocked && error.cause.contains("another program"), "{error}");
}

#[test]
fn a_rename_that_was_cut_short_is_finished() {
    let lake = DeltaLake::new("local", json!({}));
    let mut bench = Bench::claim(&lake, &[0]);
    let mut writer = bench.create("1,0;2,0");
    bench.remove(&mut *writer, "1", 0);
    bench.publish(&mut *writer);
    let (old, new, saved) = (bench.name.clone(), TableName::new("s", "u"), lake.path.with_file_name("saved"));
    assert!(
        std::process::Command::new("cp")
            .arg("-r")
            .args([lake.path.join("s/t"), saved.clone()])
            .status()
            .unwrap()
            .success()
    );
    bench.destination.rename(&old, &new, &bench.lease).unwrap();
    std::fs::remove_dir_all(lake.path.join("s/t")).unwrap();
    std::fs::rename(saved, lake.path.join("s/t")).unwrap();

    bench.destination.rename(&old, &new, &bench.lease).unwrap();
    assert_eq!(bench.destination.load_checkpoint(&old).unwrap(), None);
    bench.name = new;
    bench.assert_holds("2,0");
}

#[test]
fn far_times_outlast_another_programs_compaction() {
    let lake = DeltaLake::new("local", json!({"deletion_vectors": false}));
    let mut bench = Bench::claim(&lake, &[0]);
    bench.define(&[("id", ColumnType::Int32), ("at", ColumnType::Timestamp)], &[0]);
    bench.create("1,9999-12-31T00:00:00;2,");
    lake.edit(&bench.name, "optimize");
    let mut writer = bench.open();
    bench.remove(&mut *writer, "2", 0);
    bench.publish(&mut *writer);
    bench.assert_holds("1,9999-12-31T00:00:00");
}

#[test]
fn an_edit_is_still_noticed_after_a_rename() {
    let lake = DeltaLake::new("local", json!({}));
    let mut bench = Bench::claim(&lake, &[0]);
    bench.create("1,0;2,0");
    lake.edit(&bench.name, "update_value");
    let old = std::mem::replace(&mut bench.name, TableName::new("s", "u"));
    bench.destination.rename(&old, &bench.name, &bench.lease).unwrap();
    let mut writer = bench.open();
    assert!(writer.scan().is_err() && writer.accept_foreign_edits().unwrap());
    bench.publish(&mut *writer);
    assert_eq!(bench.text(bench.open().scan().unwrap()), "1,1;2,0");
}

#[test]
fn an_empty_table_outlasts_the_loss_of_its_folder() {
    let lake = DeltaLake::new("local", json!({}));
    let bench = Bench::claim(&lake, &[0]);
    bench.create("");
    std::fs::remove_dir(lake.path.join("s/t/data")).unwrap();
    let mut writer = bench.open();
    bench.append(&mut *writer, "1,0");
    bench.publish(&mut *writer);
    bench.assert_holds("1,0");
}
