use wakeline_sqlserver::Capture::{self, Cdc, ChangeTracking};
use wakeline_testkit::conformance::{MENDED, RECOPIED};
use wakeline_testkit::{SourceRig, wait_until};

use super::{ITEMS, MODES, Trial, connect, count, staged_trial, trial};

const GAP: &str = "no longer has all the changes";

/// Expires every change so far.
fn cleanup(capture: Capture) -> &'static str {
    match capture {
        ChangeTracking => "EXEC standin.clean_change_tracking",
        _ => {
            "WAITFOR DELAY '00:00:00.300';
             DECLARE @newest binary(10) = sys.fn_cdc_get_max_lsn(), @instance sysname = N'';
             WHILE 1 = 1 BEGIN
                 SET @instance = (SELECT MIN(capture_instance) FROM cdc.change_tables WHERE capture_instance > @instance);
                 IF @instance IS NULL BREAK;
                 EXEC sys.sp_cdc_cleanup_change_table @instance, @newest;
             END"
        }
    }
}

fn change_twice(trial: &Trial) {
    trial.source.sql("DELETE FROM items WHERE id = 1\nGO\nUPDATE items SET note = 'later'");
}

#[test]
fn expired_changes_are_a_gap() {
    for capture in MODES {
        let trial = staged_trial(capture, ITEMS);
        trial.configure("on_gap = 'fail'");
        trial.sync();
        change_twice(&trial);
        trial.source.sql(cleanup(capture));
        trial.run(&["run", "--once"]).expect(1, &[GAP, "wakeline resync"]);
        assert_eq!(count(&trial, "dbo", "items"), 2);
        trial.configure("");
        trial.sync().expect(0, &[RECOPIED, GAP]);
    }
}

#[test]
fn cleanup_during_a_read_is_a_gap() {
    for (capture, read) in [(Cdc, "ORDER BY c.__\\$start_lsn"), (ChangeTracking, "LEFT JOIN \\[dbo\\]")] {
        let trial = staged_trial(capture, ITEMS);
        // In a snapshot, the read would not see the cleanup at all.
        trial.source.sql("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION OFF");
        trial.sync();
        change_twice(&trial);
        trial.source.before(read, cleanup(capture));
        trial.sync().expect(0, &[RECOPIED, GAP]);
    }
}

#[test]
fn capture_that_was_off_for_a_while_is_noticed() {
    let off = "EXEC sys.sp_cdc_disable_table N'dbo', N'items', N'all'";
    for (capture, off) in [(Cdc, off), (ChangeTracking, "ALTER TABLE items DISABLE CHANGE_TRACKING")] {
        let trial = trial(capture, ITEMS);
        trial.sync();
        trial.source.sql("UPDATE items SET note = 'seen'");
        trial.source.sql(off);
        change_twice(&trial);
        trial.source.set_up();
        trial.sync().expect(0, &[RECOPIED]);
    }
}

#[test]
fn a_quiet_table_outlasts_the_retention_even_beside_a_paused_one() {
    for capture in MODES {
        let trial = staged_trial(
            capture,
            &format!("{ITEMS} CREATE TABLE quiet (id int PRIMARY KEY); INSERT INTO quiet VALUES (1)"),
        );
        trial.sync();
        trial.run(&["pause", "items"]).expect(0, &[]);
        change_twice(&trial);
        trial.run(&["run", "--once"]).expect(0, &[]);
        trial.source.sql(cleanup(capture));
        trial.run(&["resume", "items"]).expect(0, &[]);
        trial.sync().expect(0, &["dbo.items: will be copied again"]).without("dbo.quiet: will be");
    }
}

#[test]
fn a_restored_database_stops_the_pipeline() {
    for capture in MODES {
        let trial = staged_trial(capture, ITEMS);
        let (server, name) = (&trial.source.server, &trial.source.name);
        trial.sync();
        server.sql("master", &format!("BACKUP DATABASE {name} TO DISK = N'backup'"));
        trial.source.sql("INSERT INTO items VALUES (3, 'to be lost')");
        trial.sync();
        server.sql("master", &format!("RESTORE DATABASE {name} FROM DISK = N'backup' WITH REPLACE, KEEP_CDC"));
        // Both clocks pass where they stood.
        trial.source.sql(&"UPDATE items SET note = 'other history'\nGO\n".repeat(20));
        trial.run(&["run", "--once"]).expect(1, &["was restored", "resync --all"]);
        assert_eq!(count(&trial, "dbo", "items"), 3);
        trial.run(&["resync", "--all"]).expect(0, &[]);
        trial.sync();
    }
}

#[test]
fn lost_connections_are_ridden_out() {
    for (capture, read) in [(Cdc, "ORDER BY c.__\\$start_lsn"), (ChangeTracking, "LEFT JOIN \\[dbo\\]")] {
        let trial = staged_trial(capture, ITEMS);
        trial.configure("outputs = ['current', 'journal']");
        trial.source.before("FROM \\[dbo\\].\\[items\\] t WHERE 1 = 1", "KILL");
        let running = trial.start();
        trial.wait_until_equal();
        trial.source.before(read, "KILL AFTER");
        trial.source.sql("INSERT INTO items VALUES (3, 'c')");
        trial.wait_until_equal();
        running.stop().expect(0, &["will try again"]).without(RECOPIED);
        assert_eq!(count(&trial, "dbo", "items__journal"), 1);
    }
}

#[test]
fn a_run_waits_for_a_slow_capture_and_names_a_stopped_one() {
    let trial = staged_trial(Cdc, ITEMS);
    trial.sync();
    trial.source.configure("capture_interval_ms", "1500");
    change_twice(&trial);
    trial.sync().without(RECOPIED);

    trial
        .source
        .sql("EXEC sys.sp_cdc_stop_job N'capture'; UPDATE items SET note = 'waits'; EXEC standin.advance_clock 30");
    trial.run(&["run", "--once"]).expect(1, &["capture job is not running", "sp_cdc_start_job"]);
    let status = trial.run(&["status", "--json"]).json();
    assert!(status["pipelines"][0]["capture_lag_seconds"].as_f64().unwrap() >= 1800.0, "{status}");
    trial.run(&["status"]).expect(0, &["capture lag 30m", "retention left 2days 23h", "capture is 30 minutes behind"]);
    trial.source.sql("EXEC sys.sp_cdc_start_job N'capture'");
    trial.sync().without(RECOPIED);
}

#[test]
fn a_type_that_is_changed_and_changed_back_is_noticed() {
    let trial = trial(Cdc, "CREATE TABLE t (id int PRIMARY KEY, price decimal(9,4)); INSERT INTO t VALUES (1, 1.2345)");
    trial.sync();
    trial.source.sql("ALTER TABLE t ALTER COLUMN price decimal(9,2); ALTER TABLE t ALTER COLUMN price decimal(9,4)");
    trial.sync().expect(0, &[RECOPIED]);
    trial.source.sql("ALTER TABLE t ALTER COLUMN price decimal(9,1); ALTER TABLE t ALTER COLUMN price decimal(12,4)");
    trial.sync().expect(0, &[MENDED]);
}

#[test]
fn an_open_transaction_delays_only_the_keyless_table_that_it_wrote() {
    let trial = trial(Cdc, &format!("{ITEMS} CREATE TABLE bag (id int); INSERT INTO bag VALUES (1)"));
    let mut writer = connect(&trial.source.server.url(), &trial.source.name);
    writer.query("BEGIN TRANSACTION; INSERT INTO bag VALUES (2); UPDATE items SET note = 'open'").unwrap();
    let running = trial.start();
    trial.wait_for_state("items", "INCREMENTAL_REPLICATION");
    running.wait_for_log("left no moment");
    writer.query("COMMIT").unwrap();
    trial.wait_until_equal();
    running.stop();
}

#[test]
fn a_table_that_may_no_longer_be_read_holds_up_no_other() {
    for capture in MODES {
        // Under Change Tracking, reading the first table is what fixes a poll's snapshot.
        let trial = trial(capture, &format!("{ITEMS} CREATE TABLE other (id int PRIMARY KEY)"));
        trial.sync();
        let running = trial.start();
        trial.source.sql("INSERT INTO other VALUES (1)");
        trial.wait_until_equal();
        trial.source.sql(&format!("DENY SELECT ON items TO reader_{}", trial.source.name));
        trial.source.sql("UPDATE items SET note = 'unseen'; INSERT INTO other VALUES (2)");
        wait_until("the row arrives", || count(&trial, "dbo", "other") == 2);
        trial.wait_for_state("items", "FAILED");
        trial.source.sql(&format!("GRANT SELECT ON items TO reader_{}", trial.source.name));
        trial.wait_until_equal();
        running.stop();
    }
}

#[test]
fn a_poll_reads_only_the_tables_that_changed() {
    for (capture, read) in [(Cdc, "ORDER BY c.__$start_lsn"), (ChangeTracking, "LEFT JOIN [dbo]")] {
        let tables: String = (0..30).map(|n| format!("CREATE TABLE t{n} (id int PRIMARY KEY);")).collect();
        let trial = staged_trial(capture, &format!("{ITEMS} {tables}"));
        trial.sync();
        let running = trial.start();
        trial.source.sql("UPDATE items SET note = 'first'");
        trial.wait_until_equal();
        let before = trial.source.statements().len();
        trial.source.sql("INSERT INTO t7 VALUES (1)");
        wait_until("the row arrives", || count(&trial, "dbo", "t7") == 1);
        running.stop();
        let sent = trial.source.statements().split_off(before);
        assert_eq!(sent.iter().filter(|text| text.contains(read)).count(), 1);
        assert!(
            sent.iter().filter(|text| text.contains("_CT]") || text.contains("CHANGETABLE")).count() <= 4,
            "{sent:#?}"
        );
    }
}

#[test]
fn auto_follows_each_table_by_what_is_on_for_it() {
    let trial = trial(Capture::Auto, ITEMS);
    trial.source.run_script(
        "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON\nGO\nCREATE TABLE tracked (id int PRIMARY KEY, n int);
         ALTER TABLE tracked ENABLE CHANGE_TRACKING; INSERT INTO tracked VALUES (1, 0)",
    );
    trial.configure("outputs = ['current', 'journal']");
    trial.sync().expect(0, &["dbo.tracked: the source gives only net changes"]).without("dbo.items: the source gives");
    for script in ["UPDATE tracked SET n = n + 1", "UPDATE items SET note = note + 'x' WHERE id = 1"].repeat(2) {
        trial.source.sql(&format!("{script}\nGO\n{script}"));
        trial.sync().without(RECOPIED);
    }
    assert_eq!((count(&trial, "dbo", "tracked__journal"), count(&trial, "dbo", "items__journal")), (2, 4));
}

#[test]
fn tracked_tables_go_on_while_another_waits_for_capture_and_stop_if_that_is_turned_off() {
    let trial = staged_trial(Capture::Auto, ITEMS);
    trial.source.run_script(
        "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON\nGO\nCREATE TABLE tracked (id int PRIMARY KEY);
         ALTER TABLE tracked ENABLE CHANGE_TRACKING",
    );
    trial.sync();
    let running = trial.start();
    trial.address_file("test");
    trial.source.sql("EXEC sys.sp_cdc_stop_job N'capture'");
    trial.run(&["resync", "items"]).expect(0, &[]);
    running.wait_for_log(RECOPIED);
    trial.source.sql("INSERT INTO tracked VALUES (1)");
    wait_until("the row arrives", || count(&trial, "dbo", "tracked") == 1);
    trial.source.sql("EXEC sys.sp_cdc_disable_db");
    running.wait().expect(1, &["Change Data Capture, which is now off"]);
}
