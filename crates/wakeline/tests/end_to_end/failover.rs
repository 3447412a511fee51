//! Real standbys: promoted under a running pipeline, and read from.

use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{ErrorKind, Selection, Source, Stop};
use wakeline_postgres::{Names, Options, Postgres};
use wakeline_testkit::{Outcome, Server, SourceRig, meanwhile, wait_until};

use crate::{ITEMS, RECOPIED, Trial, private_trial, trial_in};

const FEEDBACK: &str = "hot_standby_feedback = on";
const LOGICAL_SLOT: &str = "FROM pg_replication_slots WHERE slot_type = 'logical'";

fn read_from(trial: &Trial, servers: &[&Server], rest: &str) {
    trial.configure_source(&format!("url = '{}'", trial.source.url_on(servers)), rest);
}

fn catch_up(trial: &Trial, standby: &Server) {
    let end = trial.source.sql("SELECT pg_current_wal_flush_lsn()");
    let replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{end}'");
    wait_until("the standby catches up", || trial.source.sql_on(standby, &replayed) == "t");
}

/// Ends the primary as a power cut would, and makes the standby the trial's source.
fn fail_over(trial: &mut Trial, standby: &Server) {
    trial.source.server.control(&["stop", "-m", "immediate"]).unwrap();
    standby.control(&["promote"]).unwrap();
    trial.source.server = standby.clone();
}

/// Runs on the primary what a message says to run there.
fn follow_remedy(trial: &Trial, standby: &Server, outcome: &Outcome) {
    let text = format!("{}{}", outcome.stdout, outcome.stderr);
    let remedy = text.lines().find_map(|line| line.split_once("Run on the primary: ")).expect(&text).1;
    trial.source.sql(remedy);
    catch_up(trial, standby);
}

/// A slot on a standby is made only once the primary has logged its running transactions.
fn with_running_transactions_logged<T>(trial: &Trial, work: impl FnOnce() -> T) -> T {
    let mut primary = trial.source.connect();
    let log_them = move |_| {
        primary.execute("SELECT pg_log_standby_snapshot()").unwrap();
        std::thread::sleep(Duration::from_millis(100));
    };
    meanwhile(log_them, work)
}

#[test]
fn a_synced_slot_carries_a_running_pipeline_through_a_failover() {
    let mut trial = private_trial("", "");
    trial.source.create_workload();
    let standby = trial.source.server.standby(&format!("{FEEDBACK}\nsync_replication_slots = on"));
    read_from(&trial, &[&trial.source.server, &standby], "on_gap = 'fail'");
    let wait_for_standby = "ALTER SYSTEM SET synchronized_standby_slots = 'standby';";
    trial.run(&["check"]).expect(0, &["can run ahead of the standby", wait_for_standby]);
    trial.source.run_script(&format!("{wait_for_standby} SELECT pg_reload_conf();"));

    let running = trial.start();
    running.wait_for_log("following its changes");
    wait_until("the standby has a lasting copy of the slot", || {
        trial.source.sql("SELECT pg_log_standby_snapshot()");
        // A reload wakes the worker that copies slots.
        trial.source.sql_on(&standby, "SELECT pg_reload_conf()");
        trial.source.sql_on(&standby, &format!("SELECT synced AND NOT temporary {LOGICAL_SLOT}")) == "t"
    });
    trial.run(&["check"]).expect(0, &["has a copy of slot"]).without("run ahead").without("would lose");
    trial.wait_until_equal();
    read_from(&trial, &[&standby], "");
    trial.run(&["check"]).expect(1, &["unusable until promotion"]);

    trial.source.run_workload(1);
    standby.control(&["stop"]).unwrap();
    read_from(&trial, &[&trial.source.server], "");
    trial.run(&["check"]).expect(0, &["holds back all changes until a standby connects to slot standby"]);
    // The standby never gets this, so neither may the destination.
    trial.source.sql("DELETE FROM ledger WHERE id <= 100");
    trial.source.server.control(&["stop", "-m", "immediate"]).unwrap();
    standby.control(&["start"]).unwrap();
    running.wait_for_log("is a standby, not a primary");
    standby.control(&["promote"]).unwrap();
    trial.source.server = standby;
    trial.source.run_workload(2);
    trial.wait_until_equal();
    assert_eq!(trial.destination.query("ledger", "SELECT count(*) FROM t"), "12000");
    running.stop().expect(0, &["now reading the primary"]).without(RECOPIED);
}

#[test]
fn a_copy_does_not_run_ahead_of_an_awaited_standby() {
    let trial = private_trial("synchronized_standby_slots = 'standby'", ITEMS);
    let running = trial.start();
    running.wait_for_log("public.items: will try again: the server holds back all changes");
    let _standby = trial.source.server.standby("");
    trial.wait_until_equal();
    running.stop();
}

#[test]
fn a_failover_without_the_slot_is_a_gap() {
    let mut trial = private_trial("", ITEMS);
    let (primary, standby) = (trial.source.server.clone(), trial.source.server.standby(""));
    read_from(&trial, &[&standby, &primary], "");
    trial.sync();
    trial.run(&["check"]).expect(0, &["does not copy slots", "sync_replication_slots"]);
    catch_up(&trial, &standby);
    fail_over(&mut trial, &standby);
    trial.source.sql("DELETE FROM items WHERE id = 1");

    // The first host is down.
    read_from(&trial, &[&primary, &standby], "on_gap = 'fail'");
    trial.run(&["run", "--once"]).expect(1, &["no longer has all the changes", "resync"]);
    read_from(&trial, &[&primary, &standby], "");
    trial.sync().expect(0, &[RECOPIED]);
}

#[test]
fn a_promoted_standby_that_lagged_stops_the_pipeline() {
    let mut trial = private_trial("", ITEMS);
    let (primary, standby) = (trial.source.server.clone(), trial.source.server.standby(""));
    standby.control(&["stop"]).unwrap();
    read_from(&trial, &[&primary, &standby], "");
    trial.source.sql("INSERT INTO items VALUES (3, 'only on the primary')");
    let running = trial.start();
    running.wait_for_log("following its changes");
    primary.control(&["stop", "-m", "immediate"]).unwrap();
    standby.control(&["start"]).unwrap();
    standby.control(&["promote"]).unwrap();
    trial.source.server = standby;
    running.wait().expect(1, &["a standby that lagged was promoted", "resync --all"]);
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "3");
}

#[test]
fn a_standby_is_copied_under_load_and_followed_through_its_promotion() {
    let mut trial = private_trial("", "");
    trial.source.create_workload();
    let standby = trial.source.server.standby(FEEDBACK);
    read_from(&trial, &[&standby], "on_gap = 'fail'");
    follow_remedy(&trial, &standby, &trial.run(&["run"]).expect(1, &["a standby cannot create it"]));
    trial.run(&["check"]).expect(0, &["a standby", "3 of 3 tables are ready"]).without("hot_standby_feedback");

    let mut writer = trial.source.connect();
    writer.execute("BEGIN; INSERT INTO receipts VALUES (-1, 0)").unwrap();
    let running = meanwhile(
        |seed| trial.source.run_workload(seed),
        || {
            let running = trial.start();
            running.wait_for_log("SELECT pg_log_standby_snapshot();");
            writer.execute("INSERT INTO receipts VALUES (-2, 0); COMMIT").unwrap();
            let is_copied = || running.log().matches("following its changes").count() == 3;
            with_running_transactions_logged(&trial, || wait_until("every table is copied", is_copied));
            running
        },
    );
    trial.wait_until_equal();

    // The stream's connection outlives the promotion.
    fail_over(&mut trial, &standby);
    trial.source.run_workload(100);
    trial.wait_until_equal();
    running.stop().expect(0, &["now reading the primary", "is now a failover slot"]).without(RECOPIED);
    trial.source.sql("DELETE FROM receipts WHERE account = -1");
    trial.run(&["run", "--once"]).expect(0, &[]).without(RECOPIED);
    assert_eq!(trial.destination.query("receipts", "SELECT account FROM t WHERE account < 0"), "-2");
}

#[test]
fn a_standby_that_follows_a_new_primary_is_read_on_with_few_rights() {
    let grants = "CREATE ROLE reader LOGIN REPLICATION PASSWORD 'pw'; GRANT SELECT ON items TO reader;";
    let mut trial = private_trial("", &format!("{ITEMS} {grants} CREATE PUBLICATION pub FOR TABLE items;"));
    let heir = trial.source.server.standby(FEEDBACK);
    let standby = heir.standby(FEEDBACK);
    let as_reader = |trial: &Trial, addresses: String, query: &str| {
        let url = format!("postgres://reader:pw@{addresses}/{}?{query}", trial.source.name);
        trial.configure_source(&format!("url = '{url}'\npublication = 'pub'"), "on_gap = 'fail'");
    };
    let [first, last] = [&trial.source.server, &standby].map(|server| format!("127.0.0.1:{}", server.port()));
    as_reader(&trial, first.clone(), "");
    trial.run(&["check"]).expect(0, &["can run ahead of the standby on slot standby"]);
    as_reader(&trial, format!("{first},{last}"), "target_session_attrs=prefer-standby");
    trial.run(&["check"]).expect(0, &[&format!("{last}, a standby"), "a move costs a new copy"]);

    let running = trial.start();
    with_running_transactions_logged(&trial, || running.wait_for_log("following its changes"));
    fail_over(&mut trial, &heir);
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.wait_until_equal();
    running.stop().expect(0, &["now reading the standby"]);
    trial.source.sql("INSERT INTO items VALUES (3, 'on the second timeline')");
    catch_up(&trial, &standby);
    trial.sync();
}

#[test]
fn a_snapshot_on_a_standby_knows_exactly_what_it_contains() {
    let trial = private_trial("", &format!("{ITEMS} CREATE PUBLICATION pub;"));
    let standby = trial.source.server.standby(FEEDBACK);
    let options = Options::parse(&trial.source.url_on(&[&standby])).unwrap();
    let names = Names::new(&options, "test", "", None, Some("pub".into())).unwrap();
    let source = Postgres::new(options, &names, &Stop::default());
    let lineage = source.origin().unwrap().lineage;
    with_running_transactions_logged(&trial, || source.create_log().unwrap());
    let start = source.log_start().unwrap().unwrap();

    // The stream lacks this write, as it comes before the publication. Its id is the later of the two.
    let (mut publisher, mut early) = (trial.source.connect(), trial.source.connect());
    publisher.execute("BEGIN; ALTER PUBLICATION pub ADD TABLE items").unwrap();
    early.execute("BEGIN; INSERT INTO items VALUES (3, 'early')").unwrap();
    publisher.execute("COMMIT").unwrap();
    catch_up(&trial, &standby);
    let table = Arc::new(source.capture(&Selection::default()).unwrap().remove(0));
    let count_rows = || {
        let (copy, mut rows) = (source.begin_copy(&table, &Stop::default()).unwrap(), 0);
        for chunk in copy.plan(1).unwrap() {
            let mut count = |batch: arrow_array::RecordBatch| {
                rows += batch.num_rows();
                Ok(())
            };
            copy.read(&chunk, &mut count).unwrap();
        }
        (rows, copy.visibility())
    };
    std::thread::scope(|scope| {
        let copy = scope.spawn(count_rows);
        let waits = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT pg_snapshot_xmin%'";
        wait_until("the copy waits", || copy.is_finished() || trial.source.sql_on(&standby, waits) == "1");
        early.execute("COMMIT").unwrap();
        assert_eq!(copy.join().unwrap().0, 3);
    });

    // One transaction stays open throughout, while two writers commit out of the order of their ids.
    trial.source.sql("CREATE SEQUENCE ids START 10");
    early.execute("BEGIN; INSERT INTO items VALUES (4, 'open')").unwrap();
    let (mut outer, mut inner) = (trial.source.connect(), trial.source.connect());
    let commit_two = |_| {
        outer.execute("BEGIN; INSERT INTO items VALUES (nextval('ids'))").unwrap();
        inner.execute("INSERT INTO items VALUES (nextval('ids'))").unwrap();
        outer.execute("COMMIT").unwrap();
    };
    let copies: Vec<_> = meanwhile(commit_two, || (0..150).map(|_| count_rows()).collect());
    early.execute("COMMIT").unwrap();
    catch_up(&trial, &standby);

    let (mut stream, end) =
        (source.stream(std::slice::from_ref(&table), start).unwrap(), source.current_position().unwrap());
    wait_until("the stream reaches the end", || {
        stream.read(Duration::from_millis(20)).is_ok() && stream.reached() >= end
    });
    let changes = stream.take().unwrap().remove(0).1;
    let total: usize = trial.source.sql("SELECT count(*) FROM items").parse().unwrap();
    for (rows, visibility) in copies {
        let all = (0..changes.len()).map(|row| changes.transaction(row));
        assert_eq!(rows + all.filter(|at| !visibility.contains(at.position, at.id)).count(), total, "{visibility:?}");
    }

    // Nothing from the next timeline passes for this one's, and nothing is read until the server is checked.
    standby.control(&["promote"]).unwrap();
    trial.source.sql_on(&standby, "INSERT INTO items VALUES (5, 'promoted')");
    wait_until("the stream ends", || stream.read(Duration::from_millis(20)).is_err());
    let reached = stream.reached();
    drop(stream);
    assert_eq!(source.log_end().unwrap_err().kind, ErrorKind::Passing);
    assert_eq!((&*lineage, &*source.origin().unwrap().lineage), ("1", "2"));
    source.verify_history(&lineage, reached).unwrap();
    assert_eq!(source.current_position().unwrap_err().kind, ErrorKind::Passing);
    source.log_start().unwrap();
    assert!(source.current_position().unwrap() > reached);
}

#[test]
fn a_slot_that_recovery_invalidates_is_a_gap() {
    let trial = private_trial("", ITEMS);
    let standby = trial.source.server.standby("");
    read_from(&trial, &[&standby], "");
    follow_remedy(&trial, &standby, &trial.run(&["check"]).expect(1, &["hot_standby_feedback is off"]));
    with_running_transactions_logged(&trial, || {
        let running = trial.start();
        running.wait_for_log("following its changes");
        wait_until("vacuuming the catalog invalidates the slot", || {
            trial.source.run_script("CREATE TABLE brief (); DROP TABLE brief; VACUUM pg_class;");
            running.log().contains("will try again")
        });
        trial.source.sql("DELETE FROM items WHERE id = 1");
        running.wait_for_log(RECOPIED);
        trial.wait_until_equal();
        running.stop();
    });
    trial.source.sql("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)");
    catch_up(&trial, &standby);
    follow_remedy(&trial, &standby, &trial.run(&["check"]).expect(1, &["a standby cannot change"]));
    with_running_transactions_logged(&trial, || trial.sync());
    trial.run(&["teardown"]).expect(0, &["replication slot", "run on the primary: DROP PUBLICATION"]);
}

#[test]
fn the_oldest_server_says_what_its_standby_cannot_do() {
    let trial = trial_in(Server::private_oldest().database(), ITEMS);
    let (version, standby) = (trial.source.version(), trial.source.server.standby(""));
    catch_up(&trial, &standby);
    let warning = if version < 17 { "a failover would lose the slot" } else { "can run ahead of the standby" };
    wait_until("it streams", || trial.run(&["check"]).stdout.contains(warning));
    read_from(&trial, &[&standby], "");
    let refusal: &[&str] = if version < 16 {
        &["only PostgreSQL 16 and later", "Connect to the primary"]
    } else {
        &["a standby cannot create it"]
    };
    trial.run(&["run"]).expect(1, refusal);
}

#[test]
fn the_log_that_is_left_is_known_before_it_runs_out() {
    let trial = private_trial("idle_replication_slot_timeout = 1d", ITEMS);
    let source = trial.source.connector();
    source.create_log().unwrap();
    assert_eq!(source.log_headroom().unwrap(), None);
    trial.source.run_script("ALTER SYSTEM SET max_slot_wal_keep_size = '64MB'; SELECT pg_reload_conf();");
    wait_until("there is a limit", || source.log_headroom().unwrap().is_some());
    let warns = |text: &str| source.check().iter().any(|finding| finding.message.contains(text));
    assert!(warns("idle_replication_slot_timeout is 1d") && !warns("will be lost"));

    trial.source.run_script(&"UPDATE items SET note = 'x'; SELECT pg_switch_wal();".repeat(4));
    let (left, limit) = source.log_headroom().unwrap().unwrap();
    assert_eq!((left.div_ceil(16 << 20), limit), (1, 64 << 20));
    assert!(warns("more of WAL; max_slot_wal_keep_size is 64 MB"));
}
