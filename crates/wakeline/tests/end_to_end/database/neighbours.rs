//! Other people and programs in the destination.

use wakeline_core::{ErrorKind, Publish};
use wakeline_testkit::conformance::destination::Bench;
use wakeline_testkit::{Replica, Server, wait_until};

use super::{Trial, trial};
use crate::{ITEMS, RECOPIED};

/// Has the destination log in as this user, with the password `sesame`.
fn write_as(trial: &Trial, user: &str) {
    let theirs = &trial.destination.database;
    let path = trial.folder().join("wakeline.toml");
    let (usual, own) = (format!("'{}'", theirs.url()), format!("'{}'", theirs.url_as(user, "sesame")));
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(&usual, &own)).unwrap();
}

#[test]
fn a_table_that_is_not_wakelines_is_left_alone() {
    let trial = trial(ITEMS);
    let theirs = &trial.destination.database;
    theirs.sql("CREATE TABLE items AS SELECT 7 AS id");
    trial.run(&["run", "--once"]).expect(1, &["did not make", "`into`"]);
    assert_eq!(theirs.sql("TABLE items"), "7");
    theirs.sql("DROP TABLE items");
    trial.run(&["resume", "*"]).expect(0, &[]);
    trial.sync();
    theirs.sql("DROP TABLE items");
    trial.sync();
    trial.assert_sound();
}

#[test]
fn a_new_copy_keeps_indexes_views_and_grants() {
    let trial = trial(ITEMS);
    let theirs = &trial.destination.database;
    theirs.sql("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO pg_monitor");
    trial.sync();
    theirs.sql("CREATE INDEX by_note ON items (note); CREATE VIEW notes AS SELECT note FROM items");
    trial.source.sql("ALTER TABLE items ADD extra int DEFAULT 5; UPDATE items SET note = 'c' WHERE id = 1");
    trial.sync().expect(0, &[RECOPIED]);
    assert_eq!(theirs.sql("SELECT note FROM notes ORDER BY 1"), "b;c");
    assert_eq!(
        theirs.sql("SELECT to_regclass('by_note'), has_table_privilege('pg_monitor', 'items', 'SELECT')"),
        "by_note,t"
    );
    trial.assert_sound();
}

#[test]
fn others_edits_are_found_and_repaired() {
    let trial = trial(ITEMS);
    let theirs = &trial.destination.database;
    trial.sync();
    theirs.sql("UPDATE items SET note = 'theirs' WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3), (4)");
    trial.run(&["verify"]).expect(1, &["id=1", "id=2", "id=3"]);
    trial.run(&["verify", "--repair"]).expect(0, &[]);
    trial.assert_equal();
    trial.assert_sound();

    theirs.sql("INSERT INTO items VALUES (5, 'theirs')");
    trial.source.sql("INSERT INTO items VALUES (5, 'ours')");
    trial.sync().expect(0, &[RECOPIED]);
}

#[test]
fn a_frozen_writer_is_put_out() {
    let replica = Replica::on(Server::newest());
    let first = Bench::claim(&replica, &[0]);
    let mut frozen = first.create("1,0");
    first.remove(&mut *frozen, "1", 0);
    let second = Bench::claim(&replica, &[0]);
    let mut writer = second.open();
    second.remove(&mut *writer, "1", 0);
    second.append(&mut *writer, "1,1");
    second.publish(&mut *writer);
    assert_eq!(first.commit(&mut *frozen, Publish::Table).unwrap_err().kind, ErrorKind::Passing);
    assert_eq!(first.commit(&mut *first.open(), Publish::Table).unwrap_err().kind, ErrorKind::Fenced);
    second.assert_holds("1,1");
}

#[test]
fn the_printed_grants_are_enough() {
    let trial = trial(&format!("{ITEMS} CREATE SCHEMA more; CREATE TABLE more.things (id int PRIMARY KEY);"));
    let theirs = &trial.destination.database;
    let user = format!("writer_{}", theirs.name);
    write_as(&trial, &user);
    theirs.sql(&format!("CREATE ROLE {user} LOGIN PASSWORD 'sesame'"));
    trial.run(&["check"]).expect(1, &["CREATE SCHEMA IF NOT EXISTS wakeline"]).without("sesame");
    let script = trial.run(&["setup", "out"]).expect(0, &[]).without("sesame").stdout;
    theirs.sql(&script.replace("CREATE ROLE", "ALTER ROLE"));
    trial.run(&["check"]).expect(0, &[]);
    trial.sync();
    trial.run(&["verify"]).expect(0, &[]);
    trial.run(&["show", "items"]).expect(0, &["note"]);
}

#[test]
fn one_database_can_be_both_ends_if_they_are_kept_apart() {
    let trial = trial(ITEMS);
    let (path, source, destination) =
        (trial.folder().join("wakeline.toml"), trial.source.url(), trial.destination.database.url());
    let settings = std::fs::read_to_string(&path).unwrap().replace(&format!("'{destination}'"), &format!("'{source}'"));
    std::fs::write(&path, &settings).unwrap();
    trial.run(&["run", "--once"]).expect(2, &["read what it writes"]);
    let apart = "tables = ['public.*']\nnamespace = 'copy'\ncommit_interval";
    std::fs::write(&path, settings.replace("commit_interval", apart)).unwrap();
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial.source.sql("DELETE FROM items WHERE id = 1");
    trial.run(&["run", "--once"]).expect(0, &[]);
    assert_eq!(trial.source.sql("SELECT id, note FROM copy.items"), "2,b");
}

#[test]
fn long_names_stay_apart() {
    let long = "x".repeat(62);
    let trial = trial(&format!(
        "CREATE TABLE {long} (id int PRIMARY KEY, {long}a int, {long}b int); INSERT INTO {long} VALUES (1, 2, 3);"
    ));
    trial.configure("outputs = ['current', 'journal', 'history']");
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial.source.sql(&format!("ALTER TABLE {long} DROP {long}a, DROP {long}b; INSERT INTO {long} VALUES (2)"));
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial.run(&["verify"]).expect(0, &[]);
    let theirs = &trial.destination.database;
    assert_eq!(theirs.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "3");
    assert!(theirs.sql(&format!("SELECT * FROM {long} WHERE id = 1")).starts_with("1,2,3,"));
}

#[test]
fn a_constraint_that_no_new_copy_satisfies_fails_the_table() {
    let trial = trial(ITEMS);
    trial.sync();
    trial.destination.database.sql("CREATE UNIQUE INDEX by_note ON items (note)");
    trial.source.sql("INSERT INTO items VALUES (3, 'a')");
    let running = trial.start();
    running.wait_for_log("Reading it again did not help");
    assert_eq!(trial.destination.database.sql("SELECT count(*) FROM items; DROP INDEX by_note"), "2");
    trial.run(&["resume", "*"]).expect(0, &[]);
    trial.wait_until_equal();
}

#[test]
fn a_rename_that_a_reader_holds_up_stops_no_other_table() {
    let trial = trial(&format!("{ITEMS} CREATE TABLE others (id int PRIMARY KEY);"));
    let theirs = &trial.destination.database;
    trial.sync();
    let mut reader = theirs.connect();
    reader.execute("BEGIN; TABLE items").unwrap();
    trial.source.sql("ALTER TABLE items RENAME TO things; DELETE FROM things WHERE id = 1");
    let running = trial.start();
    running.wait_for_log("which has to wait");
    trial.source.sql("INSERT INTO others VALUES (1)");
    wait_until("the other table goes on", || theirs.sql("SELECT id FROM others") == "1");
    drop(reader);
    trial.wait_until_equal();
    running.stop().without(RECOPIED);
}

#[test]
fn a_connection_that_is_lost_in_a_rename_fails_no_table() {
    let trial = trial(ITEMS);
    trial.sync();
    trial.destination.database.sql(
        "CREATE SEQUENCE public.tries;
         CREATE FUNCTION public.hang_up() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
             IF current_query() LIKE '%RENAME TO%' AND nextval('public.tries') = 1 THEN
                 PERFORM pg_terminate_backend(pg_backend_pid());
             END IF;
         END $$;
         CREATE EVENT TRIGGER hang_up ON ddl_command_start EXECUTE FUNCTION public.hang_up()",
    );
    trial.source.sql("CREATE TABLE others (id int PRIMARY KEY)");
    let running = trial.start();
    running.wait_for_log("others: copied");
    trial.source.sql("ALTER TABLE items RENAME TO things; DELETE FROM things WHERE id = 1");
    running.wait_for_log("will try again");
    running.wait_for_log("renamed to public.things");
    trial.wait_until_equal();
    running.stop().without("FAILED");
}

#[test]
fn a_journal_is_not_searched_for_old_entries_at_each_commit() {
    let trial = trial(ITEMS);
    let theirs = &trial.destination.database;
    trial.configure("outputs = ['current', 'journal']\njournal_retention = '30d'");
    trial.sync();
    theirs.sql(
        "CREATE SEQUENCE searches;
         CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM nextval(''searches''); RETURN NULL; END';
         CREATE TRIGGER tally AFTER DELETE ON items__journal EXECUTE FUNCTION tally()",
    );
    let _running = trial.start();
    for id in 3..8 {
        trial.source.sql(&format!("INSERT INTO items VALUES ({id})"));
        wait_until("it is committed", || theirs.sql("SELECT max(id) FROM items") == id.to_string());
    }
    // The hour may turn meanwhile.
    assert_eq!(theirs.sql("SELECT is_called AND last_value <= 2 FROM searches"), "t");
}

#[test]
fn rows_that_a_policy_would_hide_do_not_outlast_a_truncate() {
    let trial = trial(ITEMS);
    let theirs = &trial.destination.database;
    let user = format!("hidden_{}", theirs.name);
    theirs.sql(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD 'sesame'; GRANT CREATE ON DATABASE {} TO {user};
         GRANT CREATE ON SCHEMA public TO {user}",
        theirs.name
    ));
    write_as(&trial, &user);
    trial.sync();
    theirs.sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    trial.source.sql("TRUNCATE items");
    trial.run(&["run", "--once"]).expect(1, &["row-level security"]);
    theirs.sql("ALTER TABLE items NO FORCE ROW LEVEL SECURITY");
    trial.sync();
}
