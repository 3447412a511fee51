//! `verify` raises no false alarm, and sees what other programs did to the lake.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wakeline_testkit::{SourceRig, meanwhile};

use crate::{ITEMS, Trial, trial};

const EDITS: [&str; 4] = ["append_row", "delete_row", "duplicate_row", "update_value"];

/// Each table's entry, by its name without the schema.
#[track_caller]
fn verify(trial: &Trial, arguments: &[&str], code: i32) -> BTreeMap<String, Value> {
    let answer = trial.run(&[&["verify", "--json"], arguments].concat()).expect(code, &[]).json();
    let entry = |table: &Value| (table["table"].as_str().unwrap().replace("public.", ""), table.clone());
    answer["tables"].as_array().unwrap().iter().map(entry).collect()
}

/// Every file with its contents, but for SQLite's side files, which readers touch too.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else if !path.to_string_lossy().contains("catalog.db-") {
            found.insert(path.clone(), std::fs::read(path).unwrap());
        }
    }
    found
}

/// A table for each kind of edit, named after it, and edited so.
fn edited_tables(key: &str) -> Trial {
    let create = |name| {
        format!(
            "CREATE TABLE {name} (id int {key}, note text, size int); ALTER TABLE {name} REPLICA IDENTITY FULL; \
             INSERT INTO {name} VALUES (1, 'a', 5), (2, 'b', NULL), (3, 'c', 7);"
        )
    };
    let trial = trial(&EDITS.map(create).concat());
    trial.run(&["run", "--once"]).expect(0, &[]);
    EDITS.iter().for_each(|edit| trial.destination.meddle(edit, edit));
    trial
}

#[test]
fn writes_during_a_comparison_raise_no_alarm() {
    let trial = trial("");
    // So that each table has another commit due whenever one ends.
    trial.commit_by("commit_interval = '1ms'");
    trial.source.create_workload();
    trial.run(&["run", "--once"]).expect(0, &[]);
    let checks = || {
        assert_eq!(verify(&trial, &[], 0)["ledger"]["rows"], 12000);
        let running = trial.start();
        trial.address_file("test");
        for arguments in [&[][..], &["--repair"], &[]] {
            let tables = verify(&trial, arguments, 0);
            assert_eq!((tables.len(), &tables["memos"]["rows"]), (3, &json!(400)));
            assert!(tables.values().all(|table| table["differences"] == json!([])), "{tables:?}");
        }
        running.stop();
    };
    meanwhile(|seed| trial.source.run_workload(seed), checks);
    trial.sync();
}

#[test]
fn a_backlog_raises_no_alarm_and_the_lake_is_left_untouched() {
    let trial = trial(ITEMS);
    trial.sync();
    trial.source.sql("DELETE FROM items WHERE id = 1; UPDATE items SET id = 5; INSERT INTO items VALUES (6), (7)");
    let before = files(&trial.destination.warehouse);
    assert_eq!(verify(&trial, &[], 0)["items"]["rows"], 3);
    assert!(files(&trial.destination.warehouse) == before, "the lake changed");
    trial.run(&["verify", "absent"]).expect(2, &["no table matches"]);

    trial.run(&["pause"]).expect(0, &[]);
    let running = trial.start();
    trial.address_file("test");
    trial.run(&["verify", "items"]).expect(0, &["equal"]);
    trial.run(&["verify", "absent"]).expect(2, &["no table matches"]);
    running.stop();
    assert_eq!(trial.destination.query("items", "SELECT id FROM t ORDER BY id"), "1;2");
    trial.run(&["resume"]).expect(0, &[]);
    trial.sync();
}

#[test]
fn what_has_never_run_is_not_verified() {
    let trial = trial(ITEMS);
    for arguments in [&["verify"][..], &["verify", "--repair"]] {
        trial.run(arguments).expect(1, &["public.items", "NOT COMPARED", "wakeline run"]);
    }
    assert_eq!(trial.source.sql("SELECT count(*) FROM pg_publication"), "0");
    assert!(!trial.destination.warehouse.exists());
    trial.configure("tables = ['absent']");
    trial.run(&["verify"]).expect(1, &["no table to compare"]);
}

#[test]
fn foreign_edits_are_named_and_only_those_rows_repaired() {
    let trial = edited_tables("PRIMARY KEY");
    let expected = [
        ("extra", "1003", json!([])),
        ("missing", "1", json!([])),
        ("extra", "1", json!([])),
        ("changed", "1", json!(["note"])),
    ];
    let tables = verify(&trial, &[], 1);
    for (edit, (kind, id, columns)) in EDITS.into_iter().zip(expected) {
        assert_eq!(
            tables[edit]["differences"],
            json!([{"kind": kind, "key": {"id": id}, "columns": columns}]),
            "{edit}"
        );
        assert_eq!((&tables[edit]["rows"], &tables[edit][kind]), (&json!(3), &json!(1)), "{edit}");
    }
    trial.run(&["verify", "update_value"]).expect(1, &["DIFFERS", "changed  id=1: differs in note"]).without("append");

    let others =
        || EDITS.map(|edit| trial.destination.query(edit, "SELECT epoch_us(_wl_synced_at) FROM t WHERE id IN (2, 3)"));
    let before = others();
    assert!(verify(&trial, &["--repair"], 0).values().all(|table| table["repaired"] == true));
    assert_eq!(others(), before);
    trial.assert_equal();
    verify(&trial, &[], 0);
}

#[test]
fn a_table_without_a_key_is_compared_by_whole_rows() {
    let trial = edited_tables("");
    let running = trial.start();
    trial.address_file("test");
    let tables = verify(&trial, &[], 1);
    let counts = EDITS.map(|edit| json!([tables[edit]["missing"], tables[edit]["extra"]]));
    assert_eq!(json!(counts), json!([[0, 1], [1, 0], [0, 1], [1, 1]]));
    assert_eq!(tables["delete_row"]["differences"][0]["key"], json!({"id": "1", "note": "a", "size": "5"}));
    verify(&trial, &["--repair"], 0);
    trial.assert_equal();
    running.stop();
}

#[test]
fn a_repair_revives_a_table_that_failed_on_a_foreign_edit() {
    let trial = trial(ITEMS);
    trial.sync();
    trial.destination.meddle("items", "update_value");
    trial.source.sql("INSERT INTO items VALUES (3, 'c')");
    trial.run(&["run", "--once"]).expect(1, &["another program changed"]);
    trial.run(&["verify", "--repair"]).expect(0, &["repaired", "id=1"]);
    assert_eq!(trial.status("items")["state"], "INCREMENTAL_REPLICATION");
    trial.assert_equal();
}

#[test]
fn a_repair_revives_such_a_table_in_a_running_process() {
    let trial = trial(ITEMS);
    let running = trial.start();
    trial.wait_until_equal();
    trial.destination.meddle("items", "delete_row");
    trial.source.sql("INSERT INTO items VALUES (4, 'd')");
    trial.wait_for_state("items", "FAILED");
    assert_eq!(verify(&trial, &[], 1)["items"]["missing"], 1);
    trial.run(&["verify", "--repair"]).expect(0, &["repaired", "missing  id=1"]);
    trial.source.sql("INSERT INTO items VALUES (5, 'e')");
    trial.wait_until_equal();
    trial.wait_for_state("items", "INCREMENTAL_REPLICATION");
    running.stop();
}

#[test]
fn a_large_paused_table_is_compared_while_others_commit() {
    let trial = trial(&format!(
        "{ITEMS} CREATE TABLE large (id int PRIMARY KEY, note text); \
         INSERT INTO large SELECT i, md5(i::text) FROM generate_series(1, 100000) i"
    ));
    let running = trial.start();
    trial.wait_for_state("large", "INCREMENTAL_REPLICATION");
    trial.run(&["pause", "large"]).expect(0, &[]);
    std::thread::scope(|scope| {
        let comparison = scope.spawn(|| verify(&trial, &["large"], 0));
        while !comparison.is_finished() {
            trial.source.sql("UPDATE items SET note = random()");
        }
        assert_eq!(comparison.join().unwrap()["large"]["rows"], 100_000);
    });
    running.stop();
}
