//! What schema changes leave in the destination, beyond the equality that the cases check.

use wakeline_testkit::{DestinationRig, SourceRig};

use crate::{ITEMS, MENDED, RECOPIED, on_every_version, trial};

#[test]
fn changes_that_pile_up_are_made_in_place() {
    for trial in on_every_version(ITEMS) {
        trial.sync();
        let untouched = "SELECT _wl_synced_at FROM t WHERE id = 1";
        let synced_at = trial.destination.query("items", untouched);
        trial.source.run_script(
            "UPDATE items SET note = 'x' WHERE id = 2; ALTER TABLE items RENAME note TO remark;
             ALTER TABLE items ADD n int; INSERT INTO items VALUES (3, 'c', 7); ALTER TABLE items RENAME TO things;",
        );
        trial.sync().without(RECOPIED).without(MENDED).expect(0, &["renamed to public.things"]);
        trial.source.sql("ALTER TABLE things ALTER id TYPE bigint");
        trial.sync().without(RECOPIED);
        assert_eq!(trial.destination.query("things", untouched), synced_at);
        assert_eq!(trial.destination.query("things", "SELECT DISTINCT typeof(id) FROM t"), "BIGINT");
        trial.assert_sound();
    }
}

#[test]
fn a_dropped_column_keeps_its_last_values_through_updates_and_rebuilds() {
    let trial = trial(ITEMS);
    let rows = |columns: &str| trial.destination.query("items", &format!("SELECT id, {columns} FROM t ORDER BY id"));
    trial.sync();
    trial.source.run_script(
        "UPDATE items SET note = 'last' WHERE id = 2; ALTER TABLE items DROP note;
         UPDATE items SET id = 5 WHERE id = 1; INSERT INTO items VALUES (3);",
    );
    trial.sync().without(MENDED);
    assert_eq!(rows("note__deleted"), "2,last;3,NULL;5,a");

    trial.source.sql("ALTER TABLE items ADD note int DEFAULT 7");
    trial.sync();
    trial.source.sql("ALTER TABLE items ALTER note TYPE text; UPDATE items SET note = 'again' WHERE id = 2");
    trial.sync();
    trial.source.sql("ALTER TABLE items DROP note");
    trial.run(&["resync", "items"]).expect(0, &[]);
    trial.sync();
    assert_eq!(rows("note__deleted, note__deleted_2"), "2,last,again;3,NULL,7;5,a,7");
    trial.assert_sound();
}

#[test]
fn a_value_that_did_not_fit_follows_its_column() {
    let trial = trial("CREATE TABLE days (id int PRIMARY KEY, day date); INSERT INTO days VALUES (1, 'infinity');");
    trial.sync();
    trial.source.sql("ALTER TABLE days RENAME day TO until");
    trial.sync().without(RECOPIED);
    trial.source.sql("ALTER TABLE days DROP until; UPDATE days SET id = 2");
    trial.sync();
    assert_eq!(trial.destination.query("days", "SELECT id, _wl_raw FROM t"), r#"2,{"until__deleted":"infinity"}"#);
}

#[test]
fn a_dropped_table_gets_its_last_changes_and_makes_way() {
    let mut trial = trial(ITEMS);
    trial.configure("outputs = ['current', 'journal']");
    trial.sync();
    trial.source.run_script("INSERT INTO items VALUES (3, 'last'); DROP TABLE items;");
    trial.ignored = vec!["items"];
    trial.sync().expect(0, &["no longer has it"]);
    assert_eq!(trial.status("items")["state"], "DROPPED");
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "3");

    trial.ignored.clear();
    for (id, kept_as, kept) in [(7, "items__deleted", "1;2;3"), (8, "items__deleted_2", "7")] {
        trial.source.sql(&format!("DROP TABLE IF EXISTS items; CREATE TABLE items (id) AS VALUES ({id}); ALTER TABLE items ADD PRIMARY KEY (id)"));
        trial.sync();
        assert_eq!(trial.destination.query(kept_as, "SELECT id FROM t ORDER BY id"), kept);
    }
    assert_eq!(trial.destination.query("items__deleted__journal", "SELECT note FROM t"), "last");
    assert_eq!(trial.destination.query("items__journal", "SELECT count(*) FROM t"), "0");
    trial.assert_sound();
}

#[test]
fn a_table_moves_to_another_schema_with_its_rows() {
    let trial = trial(&format!("{ITEMS} CREATE SCHEMA archive;"));
    trial.configure("tables = ['public.items']");
    trial.sync();
    trial.source.sql("ALTER TABLE items SET SCHEMA archive; DELETE FROM archive.items WHERE id = 1");
    trial.configure("tables = ['archive.items']");
    trial.sync().without("copying");
    assert_eq!(trial.destination.read("duckdb", "archive")["items"].rows.len(), 1);
}

#[test]
fn migrations_under_load_and_crashes_lose_nothing() {
    let trial = trial("");
    trial.source.create_workload();
    trial.configure("outputs = ['current', 'journal', 'history']\ndeletes = 'soft'");
    trial.sync();
    let migrations = [
        "ADD spare int",
        "RENAME spare TO extra",
        "ALTER extra TYPE bigint",
        "DROP extra, ADD extra text DEFAULT 'x'",
        "ALTER extra DROP DEFAULT, ALTER extra TYPE int USING 1",
        "DROP extra",
    ];
    for (migration, seed) in migrations.into_iter().zip(0..) {
        let running = trial.start();
        std::thread::scope(|scope| {
            scope.spawn(|| trial.source.run_workload(seed));
            for table in ["ledger", "memos", "receipts"] {
                trial.source.sql(&format!("ALTER TABLE {table} {migration}"));
            }
        });
        running.kill().without("FAILED");
    }
    trial.sync();
    trial.assert_sound();
    let sums = trial.destination.history("public", "ledger", "sum(amount) FILTER (NOT _wl_deleted)");
    assert!(sums.iter().all(|sum| sum.as_deref() == Some("0")), "{sums:?}");
    let open = "SELECT sum(amount), count(*) FROM t WHERE _wl_valid_to IS NULL";
    assert_eq!(trial.destination.query("ledger__history", open), "0,12000");
}

#[test]
fn a_spell_outside_someone_elses_publication_is_noticed() {
    let script = "CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
                  CREATE TABLE part PARTITION OF whole DEFAULT; CREATE TABLE plain (id int PRIMARY KEY);";
    for (publishes, spell) in [
        (
            "TABLE whole, plain",
            "ALTER TABLE whole DETACH PARTITION part; INSERT INTO part VALUES (1); ALTER TABLE whole ATTACH PARTITION part DEFAULT;",
        ),
        ("ALL TABLES", "ALTER TABLE plain SET UNLOGGED; INSERT INTO plain VALUES (1); ALTER TABLE plain SET LOGGED;"),
        (
            "TABLES IN SCHEMA public",
            "CREATE SCHEMA s; ALTER TABLE plain SET SCHEMA s; INSERT INTO s.plain VALUES (1); ALTER TABLE s.plain SET SCHEMA public;",
        ),
    ] {
        let trial = trial(&format!("{script} CREATE PUBLICATION theirs FOR {publishes};"));
        trial.configure("publication = 'theirs'");
        trial.sync();
        trial.source.run_script(spell);
        trial.sync().expect(0, &[RECOPIED]);
    }
}

#[test]
fn tables_that_wait_for_a_writer_do_not_hold_up_the_rest() {
    let trial = crate::private_trial("", ITEMS);
    trial.sync();
    trial.source.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE c (LIKE a INCLUDING ALL)");
    trial.configure("copy_workers = 2");
    let mut writer = trial.source.connect();
    writer.execute("BEGIN; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)").unwrap();
    let running = trial.start();
    trial.wait_for_state("c", "INCREMENTAL_REPLICATION");
    writer.execute("COMMIT").unwrap();
    trial.wait_until_equal();
    running.stop();
}
