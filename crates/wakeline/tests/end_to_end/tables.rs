//! Tables that are unusual, or that change under the pipeline.

use wakeline_testkit::{DestinationRig, Server, SourceRig, wait_until};

use crate::{ITEMS, RECOPIED, on_every_version, trial, trial_in};

#[test]
fn a_table_that_is_unsafe_to_publish_fails_alone_and_stays_writable() {
    let script =
        format!("{ITEMS} CREATE TABLE bare (n int); INSERT INTO bare VALUES (1); CREATE UNLOGGED TABLE fast ();");
    for mut trial in on_every_version(&script) {
        let fixes = ["ALTER TABLE public.bare REPLICA IDENTITY FULL;", "ALTER TABLE public.fast SET LOGGED;"];
        trial.run(&["check"]).expect(1, &fixes);
        trial.run(&["run", "--once"]).expect(1, &fixes);
        assert_eq!(trial.status("bare")["state"], "FAILED");
        trial.source.sql("UPDATE bare SET n = 2");
        trial.ignored = vec!["bare", "fast"];
        trial.assert_equal();

        trial.source.sql(&format!("{} DROP TABLE fast", fixes[0]));
        trial.ignored.clear();
        trial.sync();
    }
}

#[test]
fn a_table_that_becomes_unsafe_is_unpublished() {
    let trial = trial(ITEMS);
    let running = trial.start();
    trial.wait_until_equal();
    trial.source.sql("ALTER TABLE items DROP CONSTRAINT items_pkey");
    wait_until("updates work again", || trial.source.connect().execute("UPDATE items SET note = 'z'").is_ok());
    running.wait_for_log("public.items FAILED");
    running.stop();
    assert_eq!(trial.destination.query("items", "SELECT note FROM t ORDER BY id"), "a;b");
}

#[test]
fn a_generated_column_that_is_not_streamed_is_left_out_with_a_warning() {
    for trial in on_every_version("") {
        let kind = if trial.source.version() >= 18 { "VIRTUAL" } else { "STORED" };
        trial
            .source
            .sql(&format!("CREATE TABLE g (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) {kind})"));
        trial.sync().expect(0, &["generated column twice is left out"]);
        trial.source.sql("INSERT INTO g VALUES (1), (2); UPDATE g SET id = 3 WHERE id = 1");
        trial.sync();
    }
}

#[test]
fn rows_that_change_without_a_word_in_the_log_are_copied_again() {
    let trial = trial(&format!(
        "{ITEMS} CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF sales FOR VALUES FROM (0) TO (10);
         CREATE TABLE mid PARTITION OF sales FOR VALUES FROM (10) TO (20); INSERT INTO sales VALUES (1), (11);"
    ));
    trial.sync();
    for change in [
        "ALTER TABLE items ALTER note TYPE text USING upper(note)",
        "CREATE TABLE high (id int PRIMARY KEY); INSERT INTO high VALUES (21);
         ALTER TABLE sales ATTACH PARTITION high FOR VALUES FROM (20) TO (30)",
        "TRUNCATE low",
        "DROP TABLE mid",
    ] {
        trial.source.sql(change);
        trial.sync().expect(0, &[RECOPIED]);
    }
    trial.source.sql("VACUUM FULL");
    trial.source.sql("TRUNCATE sales; INSERT INTO sales VALUES (2); UPDATE items SET note = 'kept'");
    trial.sync().without(RECOPIED);
}

#[test]
fn tables_come_and_go_under_a_running_pipeline() {
    let mut trial = trial("");
    let running = trial.start();
    running.wait_for_log("no table to replicate yet");
    trial.source.sql(ITEMS);
    trial.wait_until_equal();
    trial.source.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1); DROP TABLE items");
    trial.ignored = vec!["items"];
    trial.wait_until_equal();
    running.stop().expect(0, &["public.items: the source no longer has it"]);
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "2");
}

#[test]
fn only_selected_tables_are_published_and_one_that_returns_is_copied_again() {
    let trial =
        trial(&format!("{ITEMS} CREATE TABLE tmp_1 (n int); CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY);"));
    let published = || trial.source.sql("SELECT tablename FROM pg_publication_tables ORDER BY 1");
    let select = |selection: &str| {
        trial.configure(selection);
        trial.run(&["run", "--once"]).expect(0, &[]);
    };
    select("tables = ['public.*']\nexclude_tables = ['*.tmp_*']");
    assert_eq!(published(), "items");
    select("tables = ['s.t']");
    assert_eq!(published(), "t");
    trial.source.sql("DROP TABLE tmp_1; INSERT INTO items VALUES (3, 'while left out')");
    select("");
    trial.assert_equal();
}

#[test]
fn a_key_that_does_not_fit_becomes_text() {
    let mut trial = trial(
        "CREATE TABLE early (id date PRIMARY KEY); INSERT INTO early VALUES ('infinity'), ('9999-12-31');
         CREATE TABLE late (id numeric PRIMARY KEY); INSERT INTO late VALUES (1);",
    );
    trial.text_keys.insert("early".into(), vec!["id".into()]);
    trial.sync();
    trial.source.sql("INSERT INTO late VALUES (1e-30), (2e-30); DELETE FROM early WHERE id = 'infinity'");
    trial.text_keys.insert("late".into(), vec!["id".into()]);
    trial.sync();
    trial.source.sql("DELETE FROM late WHERE id = 1e-30");
    trial.sync().without(RECOPIED);
    trial.assert_sound();
}

#[test]
fn unfit_values_can_fail_the_table_and_lose_nothing() {
    let trial = trial("CREATE TABLE days (id int PRIMARY KEY, day date); INSERT INTO days VALUES (1, '2024-01-01');");
    trial.configure("on_unfit_value = 'fail'");
    trial.sync();
    trial.source.sql("INSERT INTO days VALUES (2, 'infinity')");
    trial.run(&["run", "--once"]).expect(1, &["column day does not fit", "keep_raw"]);
    trial.configure("");
    trial.sync().without(RECOPIED);
    assert_eq!(trial.status("days")["unfit_values"], 1);
    let nearest = trial.destination.query("days", "SELECT day, _wl_raw FROM t WHERE id = 2");
    assert_eq!(nearest, r#"9999-12-31,{"day":"infinity"}"#);
}

#[test]
fn extra_columns_say_what_happened_and_when() {
    let trial = trial(ITEMS);
    trial.sync();
    trial.source.sql("UPDATE items SET note = 'c' WHERE id = 2; INSERT INTO items VALUES (3, 'd')");
    trial.sync();
    let sql = "SELECT _wl_op, _wl_synced_at - _wl_committed_at BETWEEN '0 s' AND '1 h' FROM t ORDER BY id";
    assert_eq!(trial.destination.query("items", sql), "r,NULL;u,true;c,true");
}

#[test]
fn text_in_other_encodings_arrives_as_it_reads() {
    for encoding in ["LATIN1", "SQL_ASCII"] {
        let database = Server::newest().database_with(&format!("TEMPLATE template0 ENCODING {encoding}"));
        let trial =
            trial_in(database, "CREATE TABLE \"größe\" (id text PRIMARY KEY); INSERT INTO \"größe\" VALUES ('é');");
        trial.sync();
        trial.source.sql("INSERT INTO \"größe\" VALUES ('ß')");
        trial.sync();
    }
}

#[test]
fn another_programs_table_is_never_overwritten() {
    let trial = trial(ITEMS);
    trial.destination.meddle("items", "create");
    trial.run(&["run", "--once"]).expect(1, &["belongs to another program", "namespace"]);
    assert_eq!(trial.destination.query("items", "SELECT * FROM t"), "42");
    trial.configure("namespace = '{pipeline}_{schema}'");
    trial.run(&["run", "--once"]).expect(0, &[]);
    assert_eq!(trial.destination.read("pyiceberg", "test_public")["items"].rows.len(), 2);
}

#[test]
fn upkeep_by_others_is_kept_and_their_edits_are_noticed() {
    let trial = trial(ITEMS);
    let running = trial.start();
    trial.wait_until_equal();
    for action in ["set_property", "expire_snapshots"] {
        trial.destination.meddle("items", action);
        trial.source.sql("UPDATE items SET note = note || 'x'");
        trial.wait_until_equal();
    }
    running.stop().without(RECOPIED);

    trial.destination.meddle("items", "delete_rows");
    trial.source.sql("INSERT INTO items VALUES (3, 'c')");
    trial.run(&["run", "--once"]).expect(1, &["another program changed", "resync"]);
    trial.run(&["resync", "items"]).expect(0, &[]);
    trial.sync();
    trial.destination.meddle("items", "drop");
    trial.sync();
    trial.assert_sound();
}

#[test]
fn a_namespace_that_is_taken_up_again_has_a_gap() {
    let trial = trial(ITEMS);
    for (namespace, id) in [("public", 3), ("public", 4), ("public", 5), ("other", 6), ("public", 7)] {
        trial.configure(&format!("namespace = '{namespace}'"));
        trial.source.sql(&format!("INSERT INTO items VALUES ({id})"));
        trial.run(&["run", "--once"]).expect(0, &[]);
    }
    trial.assert_equal();
}

#[test]
fn a_table_moves_between_schemas_that_share_a_namespace() {
    let trial = trial(ITEMS);
    trial.configure("namespace = 'public'");
    trial.sync();
    trial
        .source
        .run_script("CREATE SCHEMA other; ALTER TABLE items SET SCHEMA other; DELETE FROM other.items WHERE id = 2;");
    trial.run(&["run", "--once"]).expect(0, &["renamed to other.items"]).without("copying");
    assert_eq!(trial.destination.query("items", "SELECT id FROM t"), "1");
}
