//! Tables that the user made.

use wakeline_testkit::{Replica, Server};

use super::{Trial, trial_into};

const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY, total numeric(8,2), note text, secret text);
    INSERT INTO orders VALUES (1, 1.50, 'a', 's'), (2, 2.25, 'b', 's'), (3, 3, NULL, 's');";
const FACTS: &str = "CREATE SCHEMA dw; CREATE TABLE dw.facts (serial bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    number bigint NOT NULL UNIQUE, amount numeric(12,4), remark varchar(5), origin text NOT NULL DEFAULT 'shop');
    INSERT INTO dw.facts (number, amount, origin) VALUES (2, 0, 'before'), (99, 9, 'theirs');";
const COLUMNS: &str = "columns = { id = 'number', total = 'amount', note = 'remark' }";

fn mapped(table: &str, columns: &str) -> Trial {
    let more_settings = format!("[destinations.out.tables.'public.orders']\ninto = 'dw.facts'\n{columns}");
    let replica = Replica { more_settings, ..Replica::on(Server::newest()) };
    replica.database.sql(table);
    trial_into(replica, ORDERS)
}

#[track_caller]
fn assert_feeds(trial: &Trial, columns: &str, rows: &str) {
    trial.run(&["run", "--once"]).expect(0, &[]);
    assert_eq!(trial.destination.database.sql(&format!("SELECT {columns} FROM dw.facts ORDER BY 1")), rows);
    trial.run(&["verify"]).expect(0, &[]);
}

#[test]
fn rows_keep_their_identity_and_their_other_columns() {
    let trial = mapped(FACTS, COLUMNS);
    let theirs = |sql: &str| trial.destination.database.sql(sql);
    let all = "number, amount, remark, origin";
    trial.run(&["check"]).expect(0, &["public.orders feeds dw.facts"]);
    assert_feeds(&trial, all, "1,1.5000,a,shop;2,2.2500,b,before;3,3.0000,NULL,shop;99,9.0000,NULL,theirs");
    let serial = theirs("UPDATE dw.facts SET origin = 'kept' WHERE number = 1 RETURNING serial");

    trial.source.sql("UPDATE orders SET total = 7 WHERE id = 1; DELETE FROM orders WHERE id = 2; UPDATE orders SET id = 4 WHERE id = 3");
    assert_feeds(&trial, all, "1,7.0000,a,kept;4,3.0000,NULL,shop;99,9.0000,NULL,theirs");

    theirs("UPDATE dw.facts SET amount = 0 WHERE number = 1; DELETE FROM dw.facts WHERE number = 4");
    trial.run(&["verify"]).expect(1, &["id=1", "id=4"]);
    trial.run(&["verify", "--repair"]).expect(0, &[]);
    assert_feeds(&trial, "number, amount", "1,7.0000;4,3.0000;99,9.0000");

    // A new copy finds the row that went during a gap.
    crate::drop_slot(&trial);
    trial.source.sql("DELETE FROM orders WHERE id = 4; ALTER TABLE orders ALTER id TYPE bigint");
    assert_feeds(&trial, "number, origin", "1,kept;99,theirs");
    assert_eq!(theirs("SELECT serial FROM dw.facts WHERE number = 1"), serial);

    trial.source.sql("TRUNCATE orders; INSERT INTO orders VALUES (5)");
    assert_feeds(&trial, "number", "5;99");
    trial.assert_sound();
}

#[test]
fn a_key_may_be_an_identity_and_columns_go_by_name() {
    let table = "CREATE SCHEMA dw; CREATE TABLE dw.facts
        (note text, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, total numeric, secret text)";
    let trial = mapped(table, "");
    assert_feeds(&trial, "id, total, note", "1,1.50,a;2,2.25,b;3,3.00,NULL");
    trial.source.sql("ALTER TABLE orders ADD extra int; INSERT INTO orders (id, extra) VALUES (9, 9)");
    trial.run(&["run", "--once"]).expect(1, &["dw.facts has no column extra"]);
    trial.destination.database.sql("ALTER TABLE dw.facts ADD extra int");
    trial.run(&["resume", "*"]).expect(0, &[]);
    assert_feeds(&trial, "id, extra", "1,NULL;2,NULL;3,NULL;9,9");
}

#[test]
fn a_new_mapping_reaches_old_rows_and_can_carry_flags() {
    let mut trial = mapped(&format!("{FACTS} ALTER TABLE dw.facts ADD gone boolean"), "columns = { id = 'number' }");
    trial.configure("deletes = 'soft'");
    trial.run(&["run", "--once"]).expect(1, &["_wl_deleted", "not mapped"]);
    for (more, rows) in
        [("", "1,NULL,f;2,NULL,f;3,NULL,f;99,NULL,NULL"), (", note = 'remark'", "1,a,f;2,b,f;3,NULL,f;99,NULL,NULL")]
    {
        let start = trial.destination.more_settings.split_once("columns").unwrap().0;
        trial.destination.more_settings = format!("{start}columns = {{ id = 'number', _wl_deleted = 'gone'{more} }}");
        trial.configure("deletes = 'soft'");
        assert_feeds(&trial, "number, remark, gone", rows);
    }
    trial.source.sql("DELETE FROM orders WHERE id < 3; INSERT INTO orders (id) VALUES (2)");
    assert_feeds(&trial, "number, remark, gone", "1,a,t;2,NULL,f;3,NULL,f;99,NULL,NULL");
}

#[test]
fn a_value_is_never_cut_or_rounded() {
    let trial = mapped(FACTS, COLUMNS);
    assert_feeds(&trial, "count(*)", "4");
    trial.source.sql("UPDATE orders SET note = 'too long', total = 8 WHERE id = 1");
    trial.run(&["run", "--once"]).expect(1, &["column remark of dw.facts", "Widen"]);
    assert_eq!(trial.destination.database.sql("SELECT amount, remark FROM dw.facts WHERE number = 1"), "1.5000,a");
    trial.destination.database.sql("ALTER TABLE dw.facts ALTER remark TYPE text");
    trial.run(&["resume", "*"]).expect(0, &[]);
    assert_feeds(&trial, "max(remark)", "too long");

    let rounding = mapped(&FACTS.replace("numeric(12,4)", "numeric(12,1)"), COLUMNS);
    rounding.run(&["run", "--once"]).expect(1, &["column amount of dw.facts"]);
}

#[test]
fn keys_that_its_collation_would_merge_are_refused() {
    let table =
        "CREATE SCHEMA dw; CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE dw.facts (name text COLLATE blind PRIMARY KEY)";
    let trial = mapped(table, "columns = { note = 'name' }");
    trial
        .source
        .sql("DELETE FROM orders WHERE id = 3; ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (note)");
    assert_feeds(&trial, "name", "a;b");
    trial.source.sql("INSERT INTO orders (id, note) VALUES (7, 'A')");
    trial.run(&["run", "--once"]).expect(1, &["column name of dw.facts", "collation"]);
    trial.source.sql("INSERT INTO orders (id, note) VALUES (8, 'c'), (9, 'C')");
    trial.run(&["resync", "*"]).expect(0, &[]);
    trial.run(&["run", "--once"]).expect(1, &["dw.facts", "collation"]);
    assert_eq!(trial.destination.database.sql("SELECT name FROM dw.facts ORDER BY 1"), "a;b");
}

#[test]
fn a_wrong_mapping_is_named() {
    for (columns, words) in [
        ("columns = { id = 'number', nope = 'remark' }", "names column nope"),
        ("columns = { id = 'number', note = 'nope' }", "has no column nope"),
        ("columns = { total = 'amount' }", "column id tells its rows apart"),
        ("columns = { id = 'number', total = 'serial' }", "numbers column serial itself"),
        ("columns = { id = 'number', total = 'number' }", "two columns are mapped"),
    ] {
        mapped(FACTS, columns).run(&["run", "--once"]).expect(1, &[words]);
    }
    mapped("SELECT", COLUMNS).run(&["check"]).expect(1, &["no table dw.facts"]);
}

#[test]
fn a_row_that_a_filter_keeps_out_is_left_to_its_owner() {
    let trial = mapped(FACTS, COLUMNS);
    trial.configure("[pipelines.test.table.'public.orders']\nwhere = 'total < 5'");
    assert_feeds(&trial, "number", "1;2;3;99");
    trial.source.sql("INSERT INTO orders VALUES (99, 50)");
    assert_feeds(&trial, "number", "1;2;3;99");
    trial.source.sql("UPDATE orders SET total = 60 WHERE id IN (1, 99)");
    assert_feeds(&trial, "number, amount", "2,2.2500;3,3.0000;99,9.0000");
    trial.source.sql("DELETE FROM orders WHERE id = 99");
    assert_feeds(&trial, "number", "2;3;99");
}

#[test]
fn a_mapped_table_needs_its_copy() {
    let trial = mapped(FACTS, COLUMNS);
    trial.configure("snapshot = 'never'");
    trial.run(&["run", "--once"]).expect(2, &["Remove `snapshot`"]);
    trial.configure("snapshot = 'never'\nexclude_tables = ['public.orders']");
    trial.run(&["run", "--once"]).expect(0, &[]);
}

#[test]
fn a_renamed_table_waits_for_its_mapping() {
    let mut trial = mapped(FACTS, COLUMNS);
    assert_feeds(&trial, "number", "1;2;3;99");
    trial
        .source
        .sql("DELETE FROM orders WHERE id = 1; ALTER TABLE orders RENAME TO sales; INSERT INTO sales VALUES (4)");
    trial.run(&["run", "--once"]).expect(1, &["renamed to public.sales", "no longer feed dw.facts"]);
    trial.destination.more_settings = trial.destination.more_settings.replace("orders", "sales");
    trial.configure("");
    assert_feeds(&trial, "number", "2;3;4;99");
    trial.assert_sound();
}

#[test]
fn a_table_that_takes_a_mapped_name_replaces_the_earlier_rows() {
    let trial = mapped(FACTS, COLUMNS);
    trial.source.sql("CREATE TABLE next (LIKE orders INCLUDING ALL); INSERT INTO next VALUES (2), (7)");
    assert_feeds(&trial, "number", "1;2;3;99");
    trial.source.sql("ALTER TABLE orders RENAME TO old; ALTER TABLE next RENAME TO orders");
    assert_feeds(&trial, "number, origin", "2,before;7,shop;99,theirs");
    trial.source.sql(&format!("DROP TABLE orders; {ORDERS}"));
    assert_feeds(&trial, "number, origin", "1,shop;2,before;3,shop;99,theirs");
    assert_eq!(trial.destination.database.sql("SELECT id FROM orders__deleted ORDER BY 1"), "2;7");
    trial.assert_sound();
}

#[test]
fn a_key_whose_name_passes_to_another_column_leaves_no_rows_behind() {
    for settings in ["", "outputs = ['current', 'journal']"] {
        let trial = mapped(FACTS, "columns = { id = 'number' }");
        trial.configure(settings);
        trial.source.sql(
            "DROP TABLE orders; CREATE TABLE orders (code int, id int PRIMARY KEY); INSERT INTO orders VALUES (10, 1), (20, 2)",
        );
        assert_feeds(&trial, "number", "1;2;99");
        trial.source.sql(
            "ALTER TABLE orders RENAME id TO old; ALTER TABLE orders RENAME code TO id;
             ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id)",
        );
        assert_feeds(&trial, "number", "10;20;99");
    }
}

#[test]
fn a_foreign_key_within_the_table_is_satisfied_or_named() {
    let trial = mapped(
        "CREATE SCHEMA dw; CREATE TABLE dw.facts (id int PRIMARY KEY, parent int REFERENCES dw.facts, note text UNIQUE)",
        "columns = { id = 'id', parent = 'parent', note = 'note' }",
    );
    trial.source.sql("ALTER TABLE orders ADD parent int; UPDATE orders SET parent = 1 WHERE id = 2");
    assert_feeds(&trial, "id, parent", "1,NULL;2,1;3,NULL");
    trial.source.sql(
        "INSERT INTO orders (id) VALUES (4); UPDATE orders SET parent = 4 WHERE id = 2; DELETE FROM orders WHERE id = 1",
    );
    assert_feeds(&trial, "id, parent", "2,4;3,NULL;4,NULL");
    trial.source.sql("UPDATE orders SET id = 5 WHERE id = 2");
    assert_feeds(&trial, "id, parent", "3,NULL;4,NULL;5,4");
    trial.source.sql("UPDATE orders SET parent = 404 WHERE id = 3");
    trial.run(&["run", "--once"]).expect(1, &["facts_parent_fkey", "add that row or drop the key"]);
}

#[test]
fn a_difference_that_the_sources_type_would_hide_is_seen() {
    let trial = mapped(&format!("{FACTS} UPDATE dw.facts SET amount = 2.2549, remark = 'b' WHERE number = 2"), COLUMNS);
    assert_feeds(&trial, "amount", "1.5000;2.2500;3.0000;9.0000");
    trial.destination.database.sql("UPDATE dw.facts SET amount = 1.5001 WHERE number = 1");
    trial.run(&["verify"]).expect(1, &["id=1"]);
    trial.run(&["verify", "--repair"]).expect(0, &[]);
    assert_feeds(&trial, "amount", "1.5000;2.2500;3.0000;9.0000");
}
