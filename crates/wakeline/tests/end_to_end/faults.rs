//! Servers that restart, slots that vanish, disks that fill.

use std::path::{Path, PathBuf};
use std::process::Command;

use wakeline_testkit::{DestinationRig, Running, Server, SourceRig, wait_until};

use crate::{ITEMS, OWN_SLOT, RECOPIED, Trial, drop_slot, on_every_version, private_trial, trial, trial_in};

/// A limit on file size makes writes fail as a full disk does, and needs no rights.
fn start_with_small_files(trial: &Trial, arguments: &str) -> Running {
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!(r#"ulimit -f 200 && exec "$0" {arguments}"#), env!("CARGO_BIN_EXE_wakeline")]);
    Running::start(limited.current_dir(trial.folder()))
}

#[test]
fn an_idle_pipeline_on_a_busy_server_holds_back_no_log() {
    let trial = private_trial("", ITEMS);
    let running = trial.start();
    trial.wait_until_equal();
    let neighbour = trial.source.server.database();
    let end = neighbour.sql("CREATE TABLE busy AS SELECT generate_series(1, 300000); SELECT pg_current_wal_lsn()");
    wait_until("the slot keeps none of that", || {
        // The server moves `restart_lsn` only to a record of running transactions, which this writes.
        neighbour.sql("INSERT INTO busy VALUES (1); CHECKPOINT");
        trial.source.sql(&format!("SELECT restart_lsn >= '{end}' {OWN_SLOT}")) == "t"
    });
    running.kill();
    trial.delete_state();
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.sync().without(RECOPIED);
}

#[test]
fn a_source_restart_is_ridden_out() {
    let trial = private_trial("", "");
    trial.source.create_workload();
    let running = trial.start();
    trial.wait_until_equal();
    for (mode, seed) in [("fast", 1), ("immediate", 2)] {
        trial.source.run_workload(seed);
        trial.source.server.control(&["restart", "-m", mode]).unwrap();
        trial.source.run_workload(seed + 10);
        trial.wait_until_equal();
    }
    running.stop().expect(0, &["running again"]).without(RECOPIED);
}

#[test]
fn a_transaction_that_began_before_the_table_was_published_is_not_lost() {
    let trial = private_trial("", ITEMS);
    trial.sync();
    trial.source.sql("CREATE TABLE late (id int PRIMARY KEY)");
    let mut writer = trial.source.connect();
    writer.execute("BEGIN; INSERT INTO late VALUES (1)").unwrap();
    let running = trial.start();
    running.wait_for_log("the copy waits for transaction");
    trial.source.sql("INSERT INTO items VALUES (3, 'meanwhile')");
    wait_until("other tables flow", || trial.destination.query("items", "SELECT count(*) FROM t") == "3");
    writer.execute("INSERT INTO late VALUES (2); COMMIT").unwrap();
    trial.wait_until_equal();
    running.stop();
}

#[test]
fn a_copy_goes_on_from_its_last_chunk() {
    let trial = trial(
        "CREATE TABLE big (id int PRIMARY KEY, n int, body text) PARTITION BY RANGE (id);
         CREATE TABLE first PARTITION OF big FOR VALUES FROM (0) TO (100);
         CREATE TABLE second PARTITION OF big FOR VALUES FROM (100) TO (MAXVALUE);
         ALTER TABLE big ALTER body SET STORAGE EXTERNAL;
         INSERT INTO big SELECT i, 0, repeat(md5(i::text), 200) FROM generate_series(0, 198, 2) i;
         INSERT INTO big SELECT i, 0, md5(i::text) FROM generate_series(1000, 20000) i;",
    );
    trial.configure("copy_workers = 1");
    // Only the first partition's file is small enough to be written.
    let running = start_with_small_files(&trial, "run");
    running.wait_for_log("cannot write");
    running.kill();
    trial.source.sql(
        "UPDATE big SET id = 101 WHERE id = 2; UPDATE big SET id = 3 WHERE id = 102; UPDATE big SET n = 1 WHERE id % 10 = 0;
         UPDATE big SET id = 105 WHERE id = 104; DELETE FROM big WHERE id IN (6, 106); INSERT INTO big VALUES (107, 0, 'new')",
    );
    trial.delete_state();
    trial.sync().expect(0, &["1 of 2 chunks done"]);
    trial.assert_sound();
}

#[test]
fn a_lost_slot_ends_in_a_new_copy_or_a_stop() {
    let trial = trial(ITEMS);
    trial.sync();
    drop_slot(&trial);
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.configure("on_gap = 'fail'");
    trial.run(&["run", "--once"]).expect(1, &["no longer has all the changes", "resync"]);
    trial.configure("");
    trial.sync().expect(0, &[RECOPIED]);

    trial.source.sql("INSERT INTO items VALUES (5, 'skipped')");
    let advance = format!("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) {OWN_SLOT}");
    wait_until("the slot is free", || trial.source.connect().execute(&advance).is_ok());
    trial.sync().expect(0, &[RECOPIED]);
}

#[test]
fn a_slot_that_outgrew_its_limit_is_replaced() {
    let trial = private_trial("max_slot_wal_keep_size = 1MB", ITEMS);
    trial.sync();
    wait_until("the server gives the slot up", || {
        trial.source.run_script("UPDATE items SET note = note || 'x'; SELECT pg_switch_wal(); CHECKPOINT;");
        trial.source.sql(&format!("SELECT wal_status {OWN_SLOT}")) == "lost"
    });
    trial.run(&["check"]).expect(0, &["has lost log"]).without("nothing limits");
    trial.sync().expect(0, &[RECOPIED]);
}

#[test]
fn a_change_that_the_server_cannot_send_is_a_gap_and_fails_only_its_table() {
    let database = Server::newest().database_with("TEMPLATE template0 ENCODING WIN1252");
    let trial = trial_in(database, &format!("{ITEMS} CREATE TABLE odd (id text PRIMARY KEY);"));
    trial.sync();
    trial.source.run_script("INSERT INTO odd VALUES (chr(129)); DELETE FROM items WHERE id = 1;");
    trial.run(&["run", "--once"]).expect(1, &["public.odd FAILED", "0x81"]);
    assert_eq!(trial.destination.query("items", "SELECT id FROM t"), "2");
}

#[test]
fn a_transaction_older_than_the_publication_does_not_stop_the_log() {
    let server = Server::private_oldest();
    let trial = trial_in(server.database(), ITEMS);
    trial.source.sql("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')");
    trial.configure("slot = 'theirs'");
    let mut writer = trial.source.connect();
    writer.execute("BEGIN; INSERT INTO items VALUES (3, 'early')").unwrap();
    let running = trial.start();
    running.wait_for_log("the copy waits for transaction");
    writer.execute("COMMIT").unwrap();
    trial.wait_until_equal();
    running.stop();
}

#[test]
fn teardown_removes_the_slots_that_were_made_and_no_other() {
    let trial = trial(ITEMS);
    trial.sync();
    let theirs = format!("theirs_{}", trial.source.name);
    trial.source.sql(&format!("SELECT pg_create_logical_replication_slot('{theirs}', 'pgoutput')"));
    trial.configure(&format!("slot = '{theirs}'"));
    trial.sync().expect(0, &["is no longer used"]);
    trial.run(&["teardown", "--yes"]).expect(0, &[]);
    assert_eq!(trial.source.sql(&format!("SELECT slot_name {OWN_SLOT}")), theirs);
}

#[test]
fn a_stuck_table_is_warned_of_and_then_let_go() {
    let trial = private_trial("", &format!("{ITEMS} CREATE TABLE busy (id serial PRIMARY KEY, body text);"));
    trial.sync();
    trial.run(&["pause", "items"]).expect(0, &[]);
    trial.configure("max_log_held = '8MiB'");
    let start = trial.source.sql("SELECT pg_current_wal_lsn()");
    let write_until = |mib: u32| {
        while trial.source.sql(&format!("SELECT pg_current_wal_lsn() - '{start}' < {mib} << 20")) == "t" {
            trial.source.sql("INSERT INTO busy (body) SELECT repeat('x', 1000) FROM generate_series(1, 200)");
        }
    };
    write_until(5);
    trial.run(&["run", "--once"]).expect(0, &["public.items holds back"]);
    write_until(9);
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.run(&["run", "--once"]).expect(1, &["outgrew max_log_held"]);
    trial.run(&["resume"]).expect(0, &[]);
    trial.sync().expect(0, &[RECOPIED]);
}

#[test]
fn a_publication_that_was_dropped_is_a_gap() {
    for trial in on_every_version(ITEMS) {
        trial.sync();
        trial.source.run_script("SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication \\gexec\nDELETE FROM items WHERE id = 1;");
        trial.sync().expect(0, &[RECOPIED]);
    }
}

fn data_directory(trial: &Trial) -> PathBuf {
    trial.source.sql("SHOW data_directory").into()
}

fn while_stopped(trial: &Trial, work: impl FnOnce()) {
    trial.source.server.control(&["stop"]).unwrap();
    work();
    trial.source.server.control(&["start"]).unwrap();
}

fn replace_folder(from: &Path, to: &Path) {
    let _ = std::fs::remove_dir_all(to);
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

fn promote(trial: &Trial) {
    while_stopped(trial, || drop(trial.source.server.write_file("standby.signal", b"").unwrap()));
    trial.source.server.control(&["promote"]).unwrap();
}

#[test]
fn a_restored_server_is_refused_and_a_promoted_one_is_followed() {
    let trial = private_trial("", ITEMS);
    let (data, backup) = (data_directory(&trial), trial.folder().join("backup"));
    trial.sync();
    promote(&trial);
    trial.source.sql("INSERT INTO items VALUES (3, 'on the second timeline')");
    trial.sync().without(RECOPIED);

    while_stopped(&trial, || replace_folder(&data, &backup));
    trial.source.sql("INSERT INTO items SELECT generate_series(10, 2000)");
    trial.sync();
    while_stopped(&trial, || replace_folder(&backup, &data));
    trial.run(&["run", "--once"]).expect(1, &["restored from a backup", "resync --all"]);
    promote(&trial);
    trial.source.sql("INSERT INTO items SELECT generate_series(5000, 15000)");
    trial.run(&["run", "--once"]).expect(1, &["restored from a backup"]);
    trial.run(&["resync", "--all"]).expect(0, &[]);
    trial.sync();
}

#[test]
fn another_database_is_refused() {
    let trial = trial(ITEMS);
    trial.sync();
    let other = trial.source.server.database();
    other.sql("CREATE TABLE items (id int PRIMARY KEY, note text)");
    trial.configure_source(&other.settings(), "");
    trial.run(&["run", "--once"]).expect(1, &["filled from another database"]);
    trial.assert_equal();
}

#[test]
fn a_second_process_is_refused() {
    let trial = trial(ITEMS);
    let first = trial.start();
    trial.wait_until_equal();
    trial.run(&["run"]).expect(1, &["another process is running"]);
    trial.configure("[runtime]\nstate_dir = 'elsewhere'");
    trial.run(&["run"]).expect(1, &["in use by another process"]);
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.wait_until_equal();
    first.stop();
}

#[test]
fn a_disk_that_takes_no_more_loses_nothing() {
    let fill = |first: u32| {
        format!("INSERT INTO items SELECT i, md5(i::text) FROM generate_series({first}, {first} + 30000) i;")
    };
    let trial = trial(&format!("{ITEMS} {}", fill(10)));
    for _in_copy_then_stream in 0..2 {
        start_with_small_files(&trial, "run --once").wait().expect(1, &["cannot write", "disk"]);
        trial.sync();
        trial.source.sql(&format!("DELETE FROM items WHERE id > 100000; {}", fill(200_000)));
    }
    trial.assert_sound();
}

#[test]
fn a_transaction_larger_than_memory_arrives_whole() {
    let trial =
        trial("CREATE TABLE wide (id int PRIMARY KEY, body text); ALTER TABLE wide ALTER body SET STORAGE PLAIN;");
    trial.configure("[runtime]\nmemory = '128MiB'");
    trial.sync();
    trial.source.sql(
        "INSERT INTO wide SELECT i, repeat(md5(i::text), 60) FROM generate_series(1, 70000) i;
         UPDATE wide SET id = -id WHERE id % 100 = 0; DELETE FROM wide WHERE id % 100 > 0",
    );
    trial.sync().without(RECOPIED);
    let counts = trial.destination.history("public", "wide", "count(*)");
    assert_eq!(counts, [Some("0".into()), Some("700".into())]);
}

#[test]
fn a_version_hint_that_a_crash_left_behind_is_mended_at_the_start() {
    let trial = trial(ITEMS);
    trial.sync();
    let hint = trial.destination.warehouse.join("public/items/metadata/version-hint.text");
    let right = std::fs::read_to_string(&hint).unwrap();
    std::fs::write(&hint, "").unwrap();
    trial.sync();
    assert_eq!(std::fs::read_to_string(&hint).unwrap(), right);
}

#[test]
fn a_damaged_index_is_only_a_cache() {
    fn damage(path: &Path) -> usize {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| damage(&entry.unwrap().path())).sum(),
            Err(_) => {
                let bytes: Vec<u8> = std::fs::read(path).unwrap().iter().map(|byte| byte ^ 1).collect();
                std::fs::write(path, &bytes).map(|()| bytes.len()).unwrap()
            }
        }
    }
    let trial = trial(&format!("{ITEMS} INSERT INTO items SELECT generate_series(3, 20000);"));
    trial.sync();
    trial.source.sql("UPDATE items SET note = 'x' WHERE id % 7 = 0");
    trial.sync();
    assert!(damage(&trial.folder().join(".wakeline")) > 0);
    trial.source.sql("DELETE FROM items WHERE id % 3 = 0");
    trial.sync().without(RECOPIED);
}
