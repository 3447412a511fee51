//! Plain files, replayed by other people's readers. Usually each case is held in one format.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use wakeline_core::{Checkpoint, ErrorKind, Output, Publish};
use wakeline_testkit::conformance::destination::Bench;
use wakeline_testkit::conformance::{self, MENDED};
use wakeline_testkit::{Case, Database, Feeds, SourceRig, wait_until};

use crate::{ITEMS, OWN_SLOT, drop_slot, is_exhaustive};

type Trial = wakeline_testkit::Trial<Database, Feeds>;

const FORMATS: [&str; 5] = ["parquet", "avro", "orc", "csv", "json"];

fn trial_in(store: &str, keys: Value, script: &str) -> Trial {
    println!("in {store}, with {keys}");
    crate::trial_into(Feeds::new(store, keys), script)
}

fn trial(format: &str, script: &str) -> Trial {
    trial_in("local", json!({"format": format}), script)
}

fn formats(usual: &[&'static str]) -> Vec<&'static str> {
    if is_exhaustive() { FORMATS.into() } else { usual.into() }
}

fn change(trial: &Trial, sql: &str) {
    trial.source.run_script(sql);
    trial.sync();
}

/// Puts a folder back as it was before `work`, which is what a crash just before its commit leaves.
fn undoing(folder: &Path, work: impl FnOnce()) {
    let saved = tempfile::tempdir().unwrap();
    assert!(Command::new("cp").arg("-r").arg(folder).arg(saved.path().join("it")).status().unwrap().success());
    work();
    fs::remove_dir_all(folder).unwrap();
    fs::rename(saved.path().join("it"), folder).unwrap();
}

macro_rules! cases {
    ($($name:ident: $way:ident $store:literal $usual:expr,)*) => {
        $(#[test]
        fn $name() {
            let case = Case::load(&format!("postgres/{}.sql", stringify!($name).replace('_', "-")));
            for format in formats(&$usual) {
                conformance::$way(&trial_in($store, json!({"format": format}), ""), &case);
            }
        })*
    };
}

cases! {
    types: case_in_single_runs "local" FORMATS,
    rare_types: case_in_single_runs "local" ["avro", "orc", "json"],
    unfit_values: case_in_single_runs "local" ["orc"],
    names: case_in_single_runs "local" ["avro", "csv"],
    added_columns: case_in_one_run "local" ["json"],
    renamed_and_dropped_columns: case_in_single_runs "local" ["csv"],
    types_and_keys: case_in_single_runs "local" ["orc"],
    tables_come_and_go: case_in_single_runs "local" ["parquet"],
    truncate: case_in_one_run "local" ["avro"],
    unchanged_large_values: case_in_single_runs "local" ["parquet"],
    key_changes: case_in_single_runs "local" ["json"],
    no_key: case_in_single_runs "s3" ["csv"],
    identities: case_in_single_runs "local" ["avro"],
    partitions: case_in_single_runs "local" ["parquet"],
    keys_of_every_type: case_in_single_runs "local" ["csv"],
    bulk_and_savepoints: case_in_single_runs "local" ["orc"],
    binary_stream: case_in_single_runs "local" ["orc"],
}

#[test]
fn crashes_under_load() {
    let in_clouds = [("s3", "csv"), ("azure", "parquet")].into_iter().filter(|_| is_exhaustive());
    let places = formats(&["parquet"]).into_iter().map(|format| ("local", format)).chain(in_clouds);
    for ((store, format), seed) in places.zip(1..) {
        conformance::crashes_under_load(&trial_in(store, json!({"format": format, "roll_size": "256KiB"}), ""), seed);
    }
}

#[test]
fn the_copy_is_followed_by_each_change_and_is_told_again_only_when_needed() {
    let trial = trial("parquet", ITEMS);
    let mut seen = String::new();
    let mut expect = |sql: &str, news: &str| {
        change(&trial, sql);
        let all = trial.destination.changes("items");
        assert_eq!(all.split("; ").skip(seen.split_terminator("; ").count()).collect::<Vec<_>>().join("; "), news);
        seen = all;
    };
    expect("", "r 1 a; r 2 b");
    trial.delete_state();
    expect("INSERT INTO items VALUES (3, 'c'); UPDATE items SET id = 4 WHERE id = 3", "c 3 c; d 3 c; c 4 c");
    expect("TRUNCATE items; ALTER TABLE items ADD n int; INSERT INTO items VALUES (5, 'e', 1)", "t; c 5 e 1");
    expect("ALTER TABLE items DROP n", "");
    expect("ALTER TABLE items RENAME note TO remark", "r 5 e");
    trial.run(&["resync", "items"]).expect(0, &[]);
    expect("", "r 5 e");
    expect("ALTER TABLE items RENAME id TO number", "t; r 5 e");
    drop_slot(&trial);
    expect("DELETE FROM items; INSERT INTO items VALUES (6, 'f')", "g; d 5 e; r 6 f");
    trial.run(&["verify"]).expect(0, &[]);
    trial.run(&["show", "items"]).expect(0, &["remark"]);
    trial.assert_sound();
}

#[test]
fn a_crash_between_the_steps_of_a_commit_loses_and_repeats_nothing() {
    let trial =
        trial("json", "CREATE TABLE taps (n int); ALTER TABLE taps REPLICA IDENTITY FULL; INSERT INTO taps VALUES (1)");
    let hidden = trial.destination.path.join(".wakeline");
    trial.sync();
    // Another slot keeps the log, as the pipeline's own would until its current rows have it.
    let slot = trial.source.sql(&format!("SELECT slot_name {OWN_SLOT}"));
    trial.source.sql(&format!("SELECT pg_copy_logical_replication_slot('{slot}', '{slot}_')"));
    undoing(&hidden.join("current"), || change(&trial, "INSERT INTO taps VALUES (2)"));
    let drop =
        |name: &str| trial.source.connect().execute(&format!("SELECT pg_drop_replication_slot('{name}')")).is_ok();
    wait_until("the slot is free", || drop(&slot));
    trial.source.sql(&format!("SELECT pg_copy_logical_replication_slot('{slot}_', '{slot}')"));
    assert!(drop(&format!("{slot}_")));

    let desk = hidden.join("feeds/public/taps");
    let entry: Value = serde_json::from_slice(&fs::read(desk.join(format!("{:020}.entry", 2))).unwrap()).unwrap();
    let staged = desk.join(entry["files"][0]["staged"].as_str().unwrap());
    fs::rename(&trial.destination.files("taps")[1], staged).unwrap();
    let orphan = desk.join(format!("{:020}-lost.staged", 3));
    fs::write(&orphan, "half a file").unwrap();
    change(&trial, "INSERT INTO taps VALUES (3)");
    assert_eq!(trial.destination.changes("taps"), "r 1; c 2; c 3");
    assert!(!orphan.exists());

    drop_slot(&trial);
    undoing(&hidden.join("current"), || change(&trial, "INSERT INTO taps VALUES (4)"));
    drop_slot(&trial);
    trial.sync().expect(0, &[MENDED]);
    trial.assert_sound();
}

#[test]
fn a_repair_reaches_the_files() {
    let trial = trial(
        "csv",
        "CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'calm')",
    );
    trial.sync();
    // The log says nothing of this.
    trial.source.sql("ALTER TYPE mood RENAME VALUE 'calm' TO 'serene'");
    trial.run(&["verify"]).expect(1, &["id=1"]);
    trial.run(&["verify", "--repair"]).expect(0, &[]);
    assert_eq!(trial.destination.changes("t"), "r 1 calm; t; r 1 serene");
}

#[test]
fn a_fenced_writer_shows_nothing() {
    let feeds = Feeds::new("local", json!({"format": "parquet"}));
    let mut first = Bench::claim(&feeds, &[0]);
    first.create("");
    let current = first.destination.load_checkpoint(&first.name).unwrap().unwrap();
    let checkpoint = Checkpoint { output: Output::Journal, ..current };
    (first.name, first.output) = (Output::Journal.table(&first.name, false), checkpoint.output());
    let mut writer = first.open();
    first.append(&mut *writer, "1,0");
    let second = Bench::claim(&feeds, &[0]);
    assert_eq!(writer.commit(&checkpoint, Publish::Table).unwrap_err().kind, ErrorKind::Fenced);
    assert_eq!(second.destination.load_checkpoint(&first.name).unwrap(), None);
    assert!(!feeds.path.join("s").exists());
}

/// Text that CSV must quote, and integers with runs, steps and outliers for ORC.
const AWKWARD: &str = r#"
    SELECT setseed(0.5);
    CREATE TABLE mix AS SELECT i AS id, (ARRAY[NULL, '', ' ', '\N', ';', '"', E'a\r\nb', md5(i::text)])[1 + i % 8] AS note,
        CASE i / 100 % 6 WHEN 0 THEN i / 7 WHEN 1 THEN -i * i WHEN 2 THEN 2147483647 * (1 - i % 3)
            ELSE (random() ^ 40 * 2 ^ (i / 97 % 31) - random() * i)::int END AS small,
        CASE WHEN i % 601 = 0 THEN -9223372036854775808 WHEN i % 997 = 0 THEN 9223372036854775807
            ELSE (random() ^ 60 * 2 ^ (i / 47 % 63))::bigint - i % 5 END AS big
    FROM generate_series(1, 3000) i;
    ALTER TABLE mix ADD PRIMARY KEY (id)"#;

#[test]
fn files_roll_by_size_under_each_compression() {
    let offered = [
        ("parquet", "zstd gzip none snappy"),
        ("avro", "snappy zstd none deflate"),
        ("orc", "zstd snappy none zlib"),
        ("csv", "none zstd gzip"),
        ("json", "zstd none gzip"),
    ];
    for (format, compressions) in offered {
        for compression in compressions.split(' ').take(if is_exhaustive() { 4 } else { 1 }) {
            let mut keys = json!({"format": format, "compression": compression, "roll_size": "16KiB"});
            if format == "csv" {
                (keys["delimiter"], keys["null"]) = (";".into(), r"\N".into());
            }
            let trial = trial_in("local", keys, AWKWARD);
            trial.sync();
            let sizes =
                Vec::from_iter(trial.destination.files("mix").iter().map(|file| file.metadata().unwrap().len()));
            assert!(sizes.len() > 1 && sizes.iter().all(|size| *size < 64 << 10), "{sizes:?}");
        }
    }
}

#[test]
fn readers_may_take_files_away_and_a_new_format_gets_a_new_copy() {
    let mut trial = trial("json", ITEMS);
    trial.sync();
    fs::remove_dir_all(trial.destination.path.join("public")).unwrap();
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.run(&["run", "--once"]).expect(0, &[]);
    assert_eq!(trial.destination.changes("items"), "d 1 a");

    fs::remove_dir_all(trial.destination.path.join("public")).unwrap();
    trial.destination.keys["format"] = "avro".into();
    trial.configure("");
    trial.sync();
}

#[test]
fn going_back_to_a_format_revives_no_row() {
    let mut trial = trial("json", ITEMS);
    trial.sync();
    trial.source.sql("DELETE FROM items WHERE id = 1");
    for format in ["avro", "json"] {
        trial.destination.keys["format"] = format.into();
        trial.configure("");
        trial.run(&["run", "--once"]).expect(0, &[]);
    }
    let others = trial.destination.files("items").into_iter().filter(|file| file.extension().unwrap() == "avro");
    others.for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(trial.destination.changes("items"), "r 1 a; r 2 b; t; r 2 b");
}

#[test]
fn what_a_crash_left_staged_goes_before_more_is_written() {
    let trial = trial("json", ITEMS);
    trial.sync();
    let orphan = trial.destination.path.join(format!(".wakeline/feeds/public/items/{:020}-lost.staged", 2));
    fs::write(&orphan, "half a file").unwrap();
    trial.sync();
    assert!(!orphan.exists());
    change(&trial, "INSERT INTO items VALUES (3, 'c')");
    assert_eq!(trial.destination.changes("items"), "r 1 a; r 2 b; c 3 c");
}

#[test]
fn a_file_of_several_parts_reaches_azure_whole() {
    let script =
        "CREATE TABLE big AS SELECT i AS id, repeat(md5(i::text), 3000) AS note FROM generate_series(1, 100) i;
        ALTER TABLE big ADD PRIMARY KEY (id)";
    trial_in("azure", json!({"format": "json", "compression": "none"}), script).sync();
}

#[test]
fn changes_only_have_no_copy() {
    let trial = trial("csv", ITEMS);
    trial.configure("snapshot = 'never'");
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial.source.sql("UPDATE items SET note = '' WHERE id = 2");
    trial.run(&["run", "--once"]).expect(0, &[]);
    assert_eq!(trial.destination.changes("items"), "u 2 ");
}

#[test]
fn what_files_cannot_do_is_refused() {
    let mut trial = trial("parquet", ITEMS);
    let theirs = trial.destination.path.join("public/items");
    fs::create_dir_all(&theirs).and_then(|()| fs::write(theirs.join("theirs.parquet"), "")).unwrap();
    trial.run(&["run", "--once"]).expect(1, &["already has files"]);
    assert_eq!(fs::read_dir(theirs).unwrap().count(), 1);

    for (rest, complaint) in [("outputs = ['history']", "a history"), ("journal_retention = '1d'", "removes no files")]
    {
        trial.configure(rest);
        trial.run(&["check"]).expect(2, &[complaint]);
    }
    let usual = trial.destination.keys.clone();
    for (keys, complaint) in [
        (json!({"compression": "zlib"}), "snappy, zstd, gzip, none"),
        (json!({"delimiter": ";"}), "only for CSV"),
        (json!({"format": "csv", "delimiter": "||"}), "cannot separate"),
        (json!({"format": "csv", "null": "a,b"}), "would need quotes"),
        (json!({"roll_size": "5GiB"}), "4GiB"),
    ] {
        trial.destination.keys = usual.clone();
        trial.destination.keys.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        trial.configure("");
        trial.run(&["check"]).expect(2, &[complaint]);
    }
}

#[test]
fn replaced_files_of_the_current_rows_go_after_their_grace() {
    let trial = trial_in("local", json!({"format": "parquet", "reader_grace": "1s"}), ITEMS);
    let list = || fs::read_dir(trial.destination.path.join(".wakeline/current/public/items/data")).unwrap();
    trial.sync();
    let replaced = Vec::from_iter(list().map(|file| file.unwrap().path()));
    assert!(!replaced.is_empty());
    change(&trial, "TRUNCATE items; INSERT INTO items VALUES (7)");
    wait_until("they are removed", || {
        trial.sync();
        replaced.iter().all(|file| !file.exists())
    });
}
