//! The everyday commands.

use serde_json::json;
use wakeline_testkit::{DestinationRig, Running, SourceRig, wait_until};

use crate::{ITEMS, trial};

const FOOTPRINT: &str = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database(); SELECT count(*) FROM pg_publication";

#[test]
fn from_and_to_replicate_a_live_pgbench_database() {
    let trial = trial("");
    trial.source.client("pgbench", &["--initialize", "--quiet"], "");
    trial
        .source
        .sql("DELETE FROM pgbench_accounts WHERE aid > 20000; ALTER TABLE pgbench_history REPLICA IDENTITY FULL");
    std::fs::remove_file(trial.folder().join("wakeline.toml")).unwrap();
    let (url, lake) = (trial.source.url(), trial.destination.warehouse.to_str().unwrap());
    let running = Running::start(&mut trial.command(&["run", "--from", &url, "--to", lake]));
    trial.source.client("pgbench", &["--client=2", "--time=3", "--rate=500"], "");
    trial.wait_until_equal();
    running.stop();
    trial.run(&["status", "--from", &url, "--to", lake]).expect(0, &["public.pgbench_accounts", "20,000"]);
    trial.assert_sound();
}

#[test]
fn a_signal_commits_what_has_been_read() {
    let trial = trial(ITEMS);
    trial.commit_by("commit_interval = '1h'");
    let running = trial.start();
    trial.wait_until_equal();
    trial.source.sql("INSERT INTO items VALUES (3, 'c')");
    let end = trial.source.sql("SELECT pg_current_wal_lsn()");
    let received = format!(
        "SELECT write_lsn >= '{end}' FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datname = current_database()"
    );
    wait_until("the change is received", || trial.source.sql(&received) == "t");
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "2");
    running.stop();
    trial.assert_equal();
}

#[test]
fn check_status_and_setup_change_nothing_and_teardown_leaves_nothing() {
    let trial = trial(ITEMS);
    assert_eq!(trial.run(&["check", "--json"]).expect(0, &["nothing limits the WAL"]).json()["ok"], true);
    assert_eq!(trial.status("items")["state"], "NEW");
    trial.run(&["setup", "out"]).expect(0, &["mkdir -p"]);
    assert_eq!((trial.source.sql(FOOTPRINT), trial.destination.warehouse.exists()), ("0;0".into(), false));

    trial.sync();
    assert_eq!(trial.source.sql(FOOTPRINT), "1;1");
    trial.delete_state();
    let status = trial.status("items");
    assert_eq!((&status["state"], &status["rows"]), (&json!("INCREMENTAL_REPLICATION"), &json!(2)));
    assert!(trial.run(&["status", "--json"]).json()["pipelines"][0]["log_held_bytes"].is_u64());

    trial.run(&["teardown"]).expect(0, &["replication slot", "publication"]);
    assert_eq!(trial.source.sql(FOOTPRINT), "0;0");
    trial.assert_equal();
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.sync();
}

#[test]
fn show_prints_live_rows_safely() {
    let trial = trial(ITEMS);
    trial.sync();
    trial.source.sql(r"DELETE FROM items WHERE id = 1; UPDATE items SET note = E'\x1b[2J'");
    trial.sync();
    trial.run(&["show", "items"]).expect(0, &["_wl_op", r"\u{1b}[2J"]).without("\x1b");
    let rows = trial.run(&["show", "public.items", "--json"]).json();
    assert_eq!((rows.as_array().unwrap().len(), &rows[0]["id"], &rows[0]["note"]), (1, &json!(2), &json!("\x1b[2J")));
    trial.run(&["show", "itmes"]).expect(2, &["Did you mean public.items?"]);
}

#[test]
fn show_finds_every_output() {
    let trial = trial(ITEMS);
    trial.configure("outputs = ['journal', 'history']");
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial.source.sql("UPDATE items SET note = 'new' WHERE id = 1");
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial.run(&["show", "items__journal"]).expect(0, &["_wl_position", "new"]);
    trial.run(&["show", "public.items__history"]).expect(0, &["_wl_valid_to", "new"]);
    assert_eq!(trial.run(&["show", "items__state", "--json"]).json().as_array().unwrap().len(), 2);
    trial.run(&["show", "items"]).expect(2, &["Did you mean public.items__state?"]);
}

#[test]
fn a_misplaced_url_is_not_echoed() {
    let trial = trial("");
    let url = "postgres://u:hunter2@127.0.0.1/db";
    for arguments in [
        &["run", url][..],
        &[url],
        &["run", "-c", url],
        &["run", &format!("--once={url}")],
        &["run", "jdbc:postgresql:db?password=hunter2"],
        &["show", url],
        &["show", "items", "-n", url],
    ] {
        trial.run(arguments).expect(2, &["***"]).without("hunter2");
    }
}

#[test]
fn wrong_arguments_exit_with_2() {
    let trial = trial("");
    trial.run(&["run", "--pipeline", "nope"]).expect(2, &["Use one of: test."]);
    trial.run(&["run", "-c", "absent.toml"]).expect(2, &["cannot read absent.toml"]);
    trial
        .run(&["run", "--from", "mysql://a:hunter2@127.0.0.1/b", "--to", "x"])
        .expect(2, &["postgres://"])
        .without("hunter2");
}

#[test]
fn two_pipelines_share_a_process_and_a_lake() {
    let trial = trial(ITEMS);
    let other = trial.source.server.database();
    other.sql("CREATE TABLE items (id int PRIMARY KEY)");
    trial.configure(&format!(
        "[pipelines.other]\nsource = 'other'\ndestination = 'out'\nnamespace = '{{pipeline}}'\n[sources.other]\n{}",
        other.settings()
    ));
    trial.sync();
    other.sql("INSERT INTO items VALUES (1)");
    trial.source.sql("DELETE FROM items");
    trial.run(&["run", "--once", "--pipeline", "other"]).expect(0, &[]);
    assert_eq!(trial.destination.read("duckdb", "other")["items"].rows.len(), 1);
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "2");
}

#[test]
fn the_demo_shows_orders_arriving() {
    let trial = trial("");
    let running = Running::start(&mut trial.command(&["demo", "--duration", "10m"]));
    running.wait_for_output("orders arrived in the lake");
    running.stop().expect(0, &["ROWS IN THE LAKE"]);
}
