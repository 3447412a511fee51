use wakeline_testkit::SourceRig;
use wakeline_testkit::oracle::Database;

use super::{ITEMS, Trial, landed, staged_trial, trial, trial_in};
use crate::RECOPIED;

const GAP: &str = "no longer has all the changes";
const MINING: &str = r"FROM V\$LOGMNR_CONTENTS";

fn notes(trial: &Trial) -> String {
    landed(trial, "ITEMS", "SELECT note FROM t ORDER BY id")
}

#[test]
fn a_chunk_whose_undo_is_gone_is_read_again_and_reconciled() {
    let trial = staged_trial(
        "CREATE TABLE many (id NUMBER(9) PRIMARY KEY, n NUMBER(9));
         INSERT INTO many SELECT LEVEL, 0 FROM dual CONNECT BY LEVEL <= 7000;",
    );
    let changes = "UPDATE app.many SET id = -id WHERE MOD(id, 500) = 0; DELETE FROM app.many WHERE MOD(id, 500) = 1";
    trial.source.before("ROWID >= ", &format!("{changes}; COMMIT; standin.expire_undo"));
    trial.sync().expect(0, &["ORA-01555"]);
    assert!(trial.source.has_sprung());
}

#[test]
fn a_table_that_is_moved_during_its_copy_is_copied_whole() {
    let trial = staged_trial(
        "CREATE TABLE many (id NUMBER(9) PRIMARY KEY); INSERT INTO many SELECT LEVEL FROM dual CONNECT BY LEVEL <= 7000;",
    );
    trial.source.before("ROWID >= ", "EXECUTE IMMEDIATE 'ALTER TABLE app.many MOVE ONLINE'");
    trial.sync();
    assert!(trial.source.has_sprung());
}

#[test]
fn a_large_object_whose_undo_is_gone_is_still_read() {
    let trial =
        staged_trial("CREATE TABLE docs (id NUMBER(9) PRIMARY KEY, body CLOB); INSERT INTO docs VALUES (1, 'a');");
    trial.sync();
    trial
        .source
        .sql("UPDATE docs SET body = 'b'; COMMIT; UPDATE docs SET id = 2; COMMIT; INSERT INTO docs VALUES (1, 'c')");
    trial.source.control("expire_undo");
    trial.sync().without(RECOPIED);
}

#[test]
fn an_online_log_that_is_overwritten_is_read_from_its_archive() {
    let trial = staged_trial(ITEMS);
    trial.sync();
    for (round, moment) in ["V\\$ARCHIVED_LOG WHERE STATUS", "ADD_LOGFILE", MINING].into_iter().enumerate() {
        trial.source.sql(&format!("INSERT INTO items VALUES ({round} + 3, 'new')"));
        trial.source.before(moment, "standin.switch(3)");
        trial.sync().without(RECOPIED);
        assert!(trial.source.has_sprung());
    }
}

#[test]
fn a_missing_log_is_a_gap() {
    // The oldest, deleted by RMAN; then one in the middle, which the control file still lists.
    for loss in ["lose_logs(1, 2)", "lose_logs(2, 2, 'rm')"] {
        let trial = staged_trial(ITEMS);
        trial.configure("on_gap = 'fail'");
        trial.sync();
        trial.source.control("switch(1)");
        trial.source.sql("DELETE FROM items WHERE id = 1");
        trial.source.control("switch(4)");
        trial.source.sql("UPDATE items SET note = 'later'");
        trial.source.control(loss);
        trial.run(&["run", "--once"]).expect(1, &[GAP, "wakeline resync"]);
        assert_eq!(notes(&trial), "a;b");
        trial.configure("");
        trial.sync().expect(0, &[RECOPIED, GAP]);
    }
}

#[test]
fn logs_that_were_read_may_go() {
    let trial = staged_trial(ITEMS);
    trial.sync();
    trial.source.control("switch(4)");
    trial.sync();
    trial.source.control("lose_logs");
    trial.source.control("switch(3)");
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.sync().without(RECOPIED);
}

#[test]
fn a_row_that_says_redo_is_missing_is_a_gap() {
    let trial = staged_trial(ITEMS);
    trial.sync();
    trial.source.control("inject('ITEMS', 34, NULL)");
    trial.sync().expect(0, &[RECOPIED, GAP]);
}

#[test]
fn a_new_incarnation_is_a_gap() {
    for (arguments, reset) in [(&[][..], "reset_logs"), (&["--multitenant"], "configure('PDB_INCARNATION', '1')")] {
        let trial = trial_in(Database::stand_in(arguments), ITEMS);
        trial.sync();
        trial.source.control(reset);
        trial.source.sql("UPDATE items SET note = 'other history'");
        trial.run(&["run", "--once"]).expect(1, &["new incarnation", "resync"]);
        assert_eq!(notes(&trial), "a;b");
        trial.run(&["resync", "--all"]).expect(0, &[]);
        trial.sync();
    }
}

#[test]
fn redo_that_cannot_be_read_fails_only_its_table() {
    let mut trial = staged_trial(&format!("{ITEMS} CREATE TABLE other (id NUMBER(9) PRIMARY KEY);"));
    trial.sync();
    let undoubled = r#"3, 'update "APP"."ITEMS" set "NOTE" = ''it''s'' where "ID" = ''1'';'"#;
    for (id, (row, cause)) in
        [(undoubled, "cannot be parsed: byte"), ("255, 'Unsupported'", "code 255")].iter().enumerate()
    {
        trial.source.control(&format!("inject('ITEMS', {row})"));
        trial.source.sql(&format!("INSERT INTO other VALUES ({id}); UPDATE items SET note = 'after {id}'"));
        let before = notes(&trial);
        trial.run(&["run", "--once"]).expect(1, &["APP.ITEMS", "at SCN 2000", cause]);
        assert_eq!(notes(&trial), before);
        trial.ignored = vec!["ITEMS"];
        trial.assert_equal();
        trial.ignored.clear();
        trial.run(&["resync", "ITEMS"]).expect(0, &[]);
        trial.sync();
    }
}

#[test]
fn supplemental_logging_that_was_off_for_a_while_is_noticed() {
    let trial = trial(ITEMS);
    trial.sync();
    trial.source.sql("ALTER TABLE items DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS; UPDATE items SET note = 'unseen'");
    trial.source.set_up();
    trial.sync().expect(0, &[RECOPIED]);
}

#[test]
fn killed_sessions_are_ridden_out() {
    let trial = staged_trial(ITEMS);
    trial.configure("outputs = ['current', 'journal']");
    trial.source.before(r#""NOTE" FROM "APP"."ITEMS""#, "KILL");
    let running = trial.start();
    trial.wait_until_equal();
    trial.source.before(MINING, "KILL");
    trial.source.run_script("INSERT INTO items VALUES (3, 'c')");
    wakeline_testkit::wait_until("both are killed", || trial.source.has_sprung());
    trial.source.run_script("INSERT INTO items VALUES (4, 'd')");
    trial.wait_until_equal();
    running.stop().expect(0, &["ORA-00028", "will try again"]).without(RECOPIED);
    assert_eq!(landed(&trial, "ITEMS__journal", "SELECT id FROM t ORDER BY id"), "3;4");
}
