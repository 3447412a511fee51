//! Soft deletes, the journal, the history, and when they are written.

use wakeline_testkit::{DestinationRig, Running, SourceRig, wait_until};

use crate::{ITEMS, MENDED, Trial, drop_slot, trial};

const ALL: &str = "outputs = ['current', 'journal', 'history']\ndeletes = 'soft'";
const LARGE: &str =
    "CREATE TABLE docs (id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
                     INSERT INTO docs VALUES (1, 0, repeat('x', 5000));";

pub fn started(script: &str, settings: &str) -> Trial {
    let trial = trial(script);
    trial.configure(settings);
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial
}

pub fn journal(trial: &Trial, table: &str, columns: &str) -> String {
    trial
        .destination
        .query(&format!("{table}__journal"), &format!("SELECT _wl_op, {columns} FROM t ORDER BY _wl_position"))
}

/// With whether each version is open, and whether the next one starts as it ends.
fn history(trial: &Trial) -> String {
    let joins = "coalesce(_wl_valid_to = lead(_wl_valid_from) OVER (PARTITION BY id ORDER BY _wl_valid_from), false)";
    let state = format!("CASE WHEN _wl_valid_to IS NULL THEN 'open' WHEN {joins} THEN 'replaced' ELSE 'ended' END");
    let sql = format!("SELECT id, note, {state} FROM t WHERE _wl_op <> 'g' ORDER BY id, _wl_valid_from");
    trial.destination.query("items__history", &sql)
}

fn scheduled(trial: &Trial, settings: &str) -> Running {
    trial.configure("");
    trial.commit_by(settings);
    trial.start()
}

fn flagged(trial: &Trial) -> String {
    trial.destination.query("items", "SELECT id, note, _wl_op FROM t WHERE _wl_deleted ORDER BY id")
}

#[test]
fn every_output_tells_the_same_story() {
    let trial = started(ITEMS, ALL);
    trial.source.run_script(
        "UPDATE items SET note = 'a2' WHERE id = 1;
         BEGIN; UPDATE items SET note = 'passing' WHERE id = 1; UPDATE items SET note = 'a3' WHERE id = 1; COMMIT;
         DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3, 'c'); UPDATE items SET id = 4 WHERE id = 3;",
    );
    trial.sync();
    assert_eq!(journal(&trial, "items", "id, note"), "u,1,a2;u,1,passing;u,1,a3;d,2,b;c,3,c;d,3,c;c,4,c");
    assert_eq!(trial.destination.query("items__journal", "SELECT count(DISTINCT _wl_transaction) FROM t"), "5");
    assert_eq!(history(&trial), "1,a,replaced;1,a2,replaced;1,a3,open;2,b,ended;3,c,ended;4,c,open");
    assert_eq!(flagged(&trial), "2,b,d;3,c,d");

    trial
        .source
        .run_script("INSERT INTO items VALUES (2, 'back'); TRUNCATE items; INSERT INTO items VALUES (1, 'new');");
    trial.sync();
    assert!(journal(&trial, "items", "id").ends_with("c,4;c,2;t,NULL;c,1"));
    assert_eq!(flagged(&trial), "2,back,d;3,c,d;4,c,d");
    assert_eq!(
        history(&trial),
        "1,a,replaced;1,a2,replaced;1,a3,ended;1,new,open;2,b,ended;2,back,ended;3,c,ended;4,c,ended"
    );
    trial.assert_sound();
}

#[test]
fn large_values_that_the_log_leaves_out_are_in_every_output() {
    let trial = started(LARGE, ALL);
    trial.source.run_script("UPDATE docs SET n = 1; UPDATE docs SET id = 2; DELETE FROM docs;");
    trial.sync();
    assert_eq!(journal(&trial, "docs", "length(body), _wl_unsent"), "u,5000,NULL;d,5000,NULL;c,5000,NULL;d,5000,NULL");
    assert_eq!(trial.destination.query("docs__history", "SELECT length(body) FROM t"), "5000;5000;5000");
    assert_eq!(trial.destination.query("docs", "SELECT length(body) FROM t"), "5000;5000");
}

#[test]
fn a_rebuild_keeps_the_journal_the_history_and_flagged_rows() {
    let trial = started(ITEMS, ALL);
    trial.source.run_script("DELETE FROM items WHERE id = 2; UPDATE items SET note = '5' WHERE id = 1;");
    trial.run(&["resync", "items"]).expect(0, &[]);
    trial.sync().expect(0, &[MENDED]);
    assert_eq!(journal(&trial, "items", "id, note"), "d,2,b;u,1,5");

    trial.source.run_script(
        "INSERT INTO items VALUES (3, '6'); ALTER TABLE items ALTER note TYPE int USING note::int + (id = 3)::int;",
    );
    trial.sync().expect(0, &[MENDED]);
    assert_eq!(
        journal(&trial, "items", "id, note, _wl_raw"),
        r#"d,2,NULL,{"note":"b"};u,1,5,NULL;c,3,6,NULL;r,3,7,NULL"#
    );
    assert_eq!(history(&trial), "1,NULL,replaced;1,5,open;2,NULL,ended;3,6,replaced;3,7,open");
    assert_eq!(flagged(&trial), "2,NULL,d");
    trial.assert_sound();
}

#[test]
fn a_gap_is_recorded() {
    let trial = started(ITEMS, ALL);
    drop_slot(&trial);
    trial.source.run_script(
        "UPDATE items SET note = 'unseen'; UPDATE items SET note = 'seen'; DELETE FROM items WHERE id = 2;",
    );
    trial.sync();
    trial.source.sql("INSERT INTO items VALUES (3, 'c')");
    trial.sync();
    assert_eq!(journal(&trial, "items", "id, note"), "g,NULL,NULL;d,2,b;r,1,seen;c,3,c");
    assert_eq!(history(&trial), "1,a,replaced;1,seen,open;2,b,ended;3,c,open");
    let gaps = "SELECT id, _wl_valid_from < _wl_valid_to FROM t WHERE _wl_op = 'g'";
    assert_eq!(trial.destination.query("items__history", gaps), "NULL,true");
    assert_eq!(flagged(&trial), "2,b,d");
}

#[test]
fn outputs_can_be_turned_on_and_off() {
    let mut trial = started(ITEMS, "");
    let run = |trial: &Trial, settings: &str, change: &str| {
        trial.configure(settings);
        trial.source.sql(change);
        trial.sync().without("copying").without(MENDED);
    };
    run(&trial, ALL, "DELETE FROM items WHERE id = 2");
    assert_eq!((flagged(&trial), history(&trial)), ("2,b,d".into(), "1,a,open".into()));
    run(&trial, "", "UPDATE items SET note = 'while off'");
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "1");
    trial.ignored = vec!["items"];
    run(&trial, "outputs = ['journal']", "INSERT INTO items VALUES (3, 'c')");
    assert_eq!(journal(&trial, "items", "id"), "d,2;g,NULL;c,3");
    assert!(trial.destination.read("duckdb", "public").is_empty());
    trial.ignored.clear();
    run(&trial, "", "DELETE FROM items WHERE id = 1");
    trial.assert_sound();
}

#[test]
fn a_table_without_a_key_has_a_journal_and_needs_a_key_for_a_history() {
    let script = "CREATE TABLE items (id int, note text); ALTER TABLE items REPLICA IDENTITY FULL;
                  INSERT INTO items VALUES (1, 'a'), (2, 'b'), (2, 'b');";
    let trial = started(script, ALL);
    trial.source.run_script("DELETE FROM items WHERE ctid = '(0,2)'; UPDATE items SET note = 'z' WHERE id = 1;");
    trial.sync().expect(0, &["gets no history"]);
    assert_eq!((journal(&trial, "items", "id, note"), flagged(&trial)), ("d,2,b;d,1,a;c,1,z".into(), "2,b,d".into()));

    trial.configure(&format!("{ALL}\n[pipelines.test.table.items]\nkey = ['id']"));
    trial.sync();
    trial.source.sql("UPDATE items SET note = 'y' WHERE id = 1");
    trial.sync().without(MENDED);
    assert_eq!(history(&trial), "1,z,replaced;1,y,open;2,b,open");
    // For a moment, two rows have the key 2.
    trial.source.sql("UPDATE items SET id = id + 1 WHERE id = 1; UPDATE items SET id = 3 WHERE note = 'b'");
    trial.sync();
    trial.source.sql("INSERT INTO items VALUES (3, 'twin')");
    trial.run(&["run", "--once"]).expect(1, &["two rows in the source have the same `key`"]);
}

#[test]
fn without_a_snapshot_an_update_inserts_its_row() {
    let trial = started(&format!("{ITEMS} {LARGE}"), "snapshot = 'never'\noutputs = ['current', 'journal']");
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "0");
    trial.source.run_script(
        "UPDATE items SET note = 'seen' WHERE id = 1; DELETE FROM items WHERE id = 2; UPDATE docs SET n = 1;",
    );
    trial.run(&["run", "--once"]).expect(0, &[]).without(MENDED);
    assert_eq!(trial.destination.query("items", "SELECT id, note FROM t"), "1,seen");
    assert_eq!(trial.destination.query("docs", "SELECT n, length(body) FROM t"), "1,5000");
    assert_eq!(journal(&trial, "items", "id, _wl_unsent"), r#"u,1,NULL;d,2,["note"]"#);

    trial.source.sql("ALTER TABLE items ADD plan text DEFAULT 'free'");
    trial.run(&["run", "--once"]).expect(0, &[]);
    assert_eq!(trial.destination.query("items", "SELECT id, plan FROM t"), "1,free");
}

#[test]
fn olake_conventions_give_its_columns_and_flag_deletes() {
    let pairs = "CREATE TABLE pairs (b text, a int, PRIMARY KEY (b, a)); INSERT INTO pairs VALUES ('x', 1);";
    let trial = started(&format!("{ITEMS} {pairs}"), "conventions = 'olake'");
    trial.source.run_script("DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3, 'c');");
    trial.run(&["run", "--once"]).expect(0, &[]);
    let sql = "SELECT _olake_id, _op_type, _olake_timestamp >= _cdc_timestamp FROM t ORDER BY id";
    assert_eq!(trial.destination.query("items", sql), "1,r,NULL;2,d,true;3,c,true");
    assert_eq!(trial.destination.query("pairs", "SELECT _olake_id = md5('1|x|') FROM t"), "true");
}

#[test]
fn old_journal_entries_go_even_if_nothing_changes() {
    let trial = started(ITEMS, "outputs = ['current', 'journal']\njournal_retention = '1h'");
    trial.source.sql("DELETE FROM items WHERE id = 2");
    trial.sync();
    trial.sync();
    assert_eq!(journal(&trial, "items", "id"), "d,2");
    trial.configure("outputs = ['current', 'journal']\njournal_retention = '1ms'");
    trial.sync();
    assert_eq!(journal(&trial, "items", "id"), "");
}

#[test]
fn a_schedule_holds_changes_until_it_fires_or_the_run_ends() {
    let trial = trial(ITEMS);
    let schedule = |text: &str| scheduled(&trial, &format!("schedule = '{text}'"));
    let running = schedule("0 0 0 1 1 ? 2099");
    trial.wait_until_equal();
    trial.source.sql("DELETE FROM items WHERE id = 2");
    // A new table is copied at once, and by then the stream has passed that delete.
    trial.source.sql("CREATE TABLE later (id int PRIMARY KEY)");
    trial.wait_for_state("later", "INCREMENTAL_REPLICATION");
    assert_eq!(trial.destination.query("items", "SELECT count(*) FROM t"), "2");
    running.stop();
    trial.assert_equal();

    let running = schedule("*/2 * * * * ?");
    trial.source.sql("DELETE FROM items");
    trial.wait_until_equal();
    running.stop();
}

#[test]
fn a_schedule_gives_way_before_the_source_holds_too_much_log() {
    let trial = trial(&format!("{ITEMS} CREATE TABLE noise (filler text);"));
    let running = scheduled(&trial, "schedule = '@yearly'\nmax_log_held = '2MiB'\ntables = ['items']");
    trial.wait_for_state("items", "INCREMENTAL_REPLICATION");
    trial
        .source
        .run_script("DELETE FROM items; INSERT INTO noise SELECT md5(n::text) FROM generate_series(1, 30000) n;");
    wait_until("it commits", || trial.destination.query("items", "SELECT count(*) FROM t") == "0");
    running.stop();
}

#[test]
fn what_another_program_does_to_a_journal_or_history_shows() {
    let trial = started(ITEMS, ALL);
    trial.destination.meddle("items__history", "delete_row");
    trial.run(&["verify"]).expect(1, &["another program changed public.items__history"]);
    trial.run(&["verify", "--repair"]).expect(0, &[]);
    trial.run(&["verify"]).expect(0, &[]);
    assert_eq!(history(&trial), "1,a,open;2,b,open");

    trial.destination.meddle("items__journal", "drop");
    trial.source.sql("DELETE FROM items WHERE id = 2");
    trial.sync();
    assert_eq!(journal(&trial, "items", "id"), "g,NULL;d,2");
}

#[test]
fn changes_that_wait_while_a_float_is_widened_keep_their_values() {
    let trial = started("CREATE TABLE items (id int PRIMARY KEY, x real); INSERT INTO items VALUES (1, 1);", ALL);
    trial.source.run_script("UPDATE items SET x = 0.1; ALTER TABLE items ALTER x TYPE double precision;");
    trial.sync();
    assert_eq!(journal(&trial, "items", "x"), "u,0.10000000149011612");
}
