//! A new table or partition is not in the log until it is published, so its first rows must be read.

use wakeline_testkit::SourceRig;

use crate::outputs::{journal, started};
use crate::{ITEMS, MENDED, RECOPIED, Trial, drop_slot};

const SALES: &str = "CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id);
                     CREATE TABLE low PARTITION OF sales FOR VALUES FROM (0) TO (10); INSERT INTO sales VALUES (1), (2);";
const HIGH: &str = "CREATE TABLE high PARTITION OF sales FOR VALUES FROM (10) TO (20);";
const NEVER: &str = "snapshot = 'never'\noutputs = ['current', 'journal']";

fn ids_after(trial: &Trial, script: &str, table: &str) -> String {
    trial.source.run_script(script);
    trial.run(&["run", "--once"]).expect(0, &[]);
    trial.destination.query(table, "SELECT id FROM t ORDER BY id")
}

#[test]
fn a_partition_that_is_published_before_its_first_row_costs_nothing() {
    let trial = started(SALES, "outputs = ['current', 'journal']");
    for script in [HIGH, "INSERT INTO sales VALUES (11)"] {
        trial.source.sql(script);
        trial.sync().without(MENDED);
    }
    assert_eq!(journal(&trial, "sales", "id"), "c,11");
}

#[test]
fn a_partition_that_is_written_before_it_is_published_is_a_gap() {
    let trial = started(SALES, "outputs = ['current', 'journal', 'history']");
    trial
        .source
        .run_script(&format!("{HIGH} INSERT INTO sales VALUES (3), (11), (12); DELETE FROM high WHERE id = 12;"));
    trial.sync().expect(0, &[MENDED]);
    assert_eq!(journal(&trial, "sales", "id"), "g,NULL;c,3;r,11");
    assert_eq!(trial.destination.query("sales__history", "SELECT count(*) FROM t WHERE _wl_op = 'g'"), "1");
}

#[test]
fn an_uncommitted_row_keeps_a_partition_from_passing_as_blank() {
    let trial = started(SALES, "");
    trial.source.sql(HIGH);
    let mut writer = trial.source.connect();
    writer.execute("BEGIN; INSERT INTO sales VALUES (11)").unwrap();
    let running = trial.start();
    running.wait_for_log(RECOPIED);
    writer.execute("COMMIT").unwrap();
    trial.wait_until_equal();
    running.stop();
}

#[test]
fn without_a_snapshot_what_is_created_later_still_arrives_whole() {
    let trial = started(&format!("{SALES} {ITEMS}"), &format!("{NEVER}\nexclude_tables = ['items']"));
    let script = format!(
        "INSERT INTO sales VALUES (3); {HIGH} INSERT INTO sales VALUES (11); UPDATE sales SET id = 13 WHERE id = 3;"
    );
    assert_eq!(ids_after(&trial, &script, "sales"), "11;13");
    assert_eq!(
        ids_after(&trial, "CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1);", "later"),
        "1"
    );
    trial.configure(NEVER);
    assert_eq!(ids_after(&trial, "", "items"), "");
}

#[test]
fn without_a_snapshot_a_table_that_may_have_lost_rows_gets_all() {
    let start = || {
        let trial = started(ITEMS, NEVER);
        assert_eq!(ids_after(&trial, "INSERT INTO items VALUES (3);", "items"), "3");
        trial
    };
    let trial = start();
    assert_eq!(ids_after(&trial, "ALTER TABLE items ALTER id TYPE bigint;", "items"), "3");
    assert_eq!(ids_after(&trial, "ALTER TABLE items ALTER id TYPE bigint USING id + 10;", "items"), "11;12;13");

    let trial = start();
    drop_slot(&trial);
    assert_eq!(ids_after(&trial, "INSERT INTO items VALUES (4);", "items"), "1;2;3;4");

    let trial = start();
    trial.destination.meddle("items", "delete_row");
    trial.run(&["verify"]).expect(1, &["missing  id=3"]);
    trial.run(&["verify", "--repair"]).expect(0, &["repaired"]);
    trial.assert_equal();
}
