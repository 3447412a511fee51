//! Tables that the user made.

use wakeline_testkit::sqlserver::Target;
use wakeline_testkit::{Database, Trial};

use super::{target, trial_into};

const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY, total numeric(8,2), note text, token uuid);
    INSERT INTO orders VALUES (1, 1.50, 'a', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'), (2, 2.25, 'b', NULL), (3, 3, NULL, NULL);";

fn mapped(table: &str, columns: &str) -> Trial<Database, Target> {
    let more_settings = format!("[destinations.out.tables.'public.orders']\ninto = 'dbo.facts'\n{columns}");
    let target = Target { more_settings, ..target() };
    target.database.sql(table);
    trial_into(target, ORDERS)
}

#[track_caller]
fn assert_feeds(trial: &Trial<Database, Target>, columns: &str, rows: &str) {
    trial.run(&["run", "--once"]).expect(0, &[]);
    assert_eq!(trial.destination.database.sql(&format!("SELECT {columns} FROM facts ORDER BY 1")), rows);
    trial.run(&["verify"]).expect(0, &[]);
}

#[test]
fn rows_keep_their_identity_and_their_other_columns() {
    let trial = mapped(
        "CREATE TABLE facts (serial bigint IDENTITY PRIMARY KEY, number bigint NOT NULL UNIQUE, amount money, remark varchar(5),
             origin varchar(9) NOT NULL DEFAULT 'shop');
         INSERT INTO facts (number, amount, origin) VALUES (2, 0, 'before'), (99, 9, 'theirs');",
        "columns = { id = 'number', total = 'amount', note = 'remark' }",
    );
    let (theirs, all) = (|sql: &str| trial.destination.database.sql(sql), "number, amount, remark, origin");
    assert_feeds(&trial, all, "1,1.5000,a,shop;2,2.2500,b,before;3,3.0000,NULL,shop;99,9.0000,NULL,theirs");
    let serial = theirs("SELECT serial FROM facts WHERE number = 1");
    trial.source.sql("UPDATE orders SET note = 'A' WHERE id = 1; DELETE FROM orders WHERE id = 2; UPDATE orders SET id = 4 WHERE id = 3");
    assert_feeds(&trial, all, "1,1.5000,A,shop;4,3.0000,NULL,shop;99,9.0000,NULL,theirs");
    assert_eq!(theirs("SELECT serial FROM facts WHERE number = 1"), serial);

    // A cast would put a question mark.
    trial.source.sql("UPDATE orders SET note = '東', total = 8 WHERE id = 1");
    trial.run(&["run", "--once"]).expect(1, &["column remark of dbo.facts"]);
    assert_eq!(theirs("SELECT amount, remark FROM facts WHERE number = 1"), "1.5000,A");
}

#[test]
fn a_key_may_be_an_identity_and_columns_go_by_name() {
    let trial = mapped(
        "CREATE TABLE facts (Note nvarchar(9), ID int IDENTITY PRIMARY KEY, Total decimal(9,3), Token uniqueidentifier,
             Photo image)",
        "",
    );
    trial.source.sql("ALTER TABLE orders ADD photo bytea DEFAULT 'abc'; UPDATE orders SET id = 70 WHERE id = 3");
    let rows = "1,1.500,a,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11;2,2.250,b,NULL;70,3.000,NULL,NULL";
    assert_feeds(&trial, "ID, Total, Note, Token", rows);
    assert_feeds(&trial, "SUM(DATALENGTH(Photo))", "9");
}

#[test]
fn keys_that_its_collation_would_merge_are_refused() {
    let trial = mapped(
        "CREATE TABLE facts (name nvarchar(9) COLLATE Latin1_General_CI_AS PRIMARY KEY)",
        "columns = { note = 'name' }",
    );
    trial
        .source
        .sql("DELETE FROM orders WHERE id = 3; ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (note)");
    assert_feeds(&trial, "name", "a;b");
    trial.source.sql("INSERT INTO orders (id, note) VALUES (7, 'A')");
    trial.run(&["run", "--once"]).expect(1, &["column name of dbo.facts", "collation"]);
    assert_eq!(trial.destination.database.sql("SELECT name FROM facts ORDER BY 1"), "a;b");
}

#[test]
fn only_rows_that_the_name_has_fed_are_removed_and_none_is_left_nearly_right() {
    let trial = mapped(
        "CREATE TABLE facts (id int PRIMARY KEY, total decimal(9,4), note ntext);
         INSERT INTO facts VALUES (2, 2.2549, N'b'), (99, 9, NULL);",
        "columns = { id = 'id', total = 'total', note = 'note' }",
    );
    trial.configure("[pipelines.test.table.'public.orders']\nwhere = 'total < 5'");
    trial.source.sql("INSERT INTO orders VALUES (99, 50)");
    assert_feeds(&trial, "id, total", "1,1.5000;2,2.2500;3,3.0000;99,9.0000");
    trial.source.sql("UPDATE orders SET total = 60 WHERE id IN (1, 99)");
    assert_feeds(&trial, "id", "2;3;99");
    trial.source.sql(&format!("DROP TABLE orders; {ORDERS} DELETE FROM orders WHERE id = 3"));
    assert_feeds(&trial, "id", "1;2;99");
    trial.assert_sound();
}
