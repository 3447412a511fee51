//! Every value is kept as it is, or refused.

use wakeline_core::TableName;
use wakeline_testkit::DestinationRig;

use super::{from_sqlserver, target, trial_into};

#[test]
fn within_sql_server_a_column_keeps_its_type() {
    let trial = from_sqlserver(
        "CREATE TABLE keyed (at datetime2(7) PRIMARY KEY, zoned datetimeoffset(3), price money, id uniqueidentifier, doc xml,
             word varchar(9) COLLATE Greek_CI_AS, broken nvarchar(4), old datetime, small tinyint);
         INSERT INTO keyed VALUES ('2024-01-02 03:04:05.1234567', '2024-01-01 00:10:00.5 -05:45', -0.0001, NEWID(), N'<a>é</a>',
             N'Ωμέγα ', NCHAR(55296), '2024-01-02T03:04:05.007', 255), ('2024-01-02 03:04:05.1234568', NULL, 1, NULL, NULL, '', N'', NULL, 0);
         CREATE TABLE keyless (zoned datetimeoffset(0), word varchar(9), bytes varbinary(2), broken nvarchar(1), doc xml);
         INSERT INTO keyless SELECT zoned, word, bytes, broken, N'<a/>'
         FROM (VALUES ('2024-01-01 01:00 +01:00'), ('2024-01-01 00:00 +00:00')) AS z (zoned), (VALUES ('a'), ('A'), ('a ')) AS w (word),
             (VALUES (0x01), (0x0100)) AS b (bytes), (VALUES (NCHAR(55296)), (NCHAR(55297))) AS n (broken);",
    );
    trial.configure("on_unfit_value = 'fail'");
    trial.sync();
    // To the server's `=`, each of these rows is like many others.
    trial.source.sql(
        "DELETE FROM keyless WHERE DATEPART(TZOFFSET, zoned) = 0 AND DATALENGTH(word) = 2 AND DATALENGTH(bytes) = 2;
         DELETE FROM keyless WHERE UNICODE(word) = 65 AND UNICODE(broken) = 55297;
         UPDATE keyed SET price = 2 WHERE small = 0",
    );
    trial.sync();
    trial.run(&["verify"]).expect(0, &[]);
    let types = "SELECT name, TYPE_NAME(user_type_id), max_length, scale, collation_name FROM sys.columns
        WHERE object_id = OBJECT_ID(N'keyed') AND LEFT(name, 4) <> N'_wl_' ORDER BY column_id";
    assert_eq!(trial.destination.database.sql(types), trial.source.sql(types));
    let raw = "SELECT COUNT(_wl_raw) FROM keyed UNION ALL SELECT COUNT(_wl_raw) FROM keyless";
    assert_eq!(trial.destination.database.sql(raw), "0;0");
}

#[test]
fn keys_that_differ_in_case_or_accent_stay_apart() {
    let trial = trial_into(
        target(),
        "CREATE TABLE words (word text PRIMARY KEY, n int); INSERT INTO words VALUES ('a', 1), ('A', 2), ('á', 3), ('b ', 4), ('😀', 5), ('😁', 6)",
    );
    trial.sync();
    trial.source.sql("DELETE FROM words WHERE n IN (2, 5); UPDATE words SET word = 'b' WHERE n = 4; INSERT INTO words VALUES ('B', 7)");
    trial.sync().without(crate::RECOPIED);
}

#[test]
fn keys_that_the_server_would_merge_or_cannot_hold_are_refused() {
    let trial = trial_into(
        target(),
        "CREATE TABLE spaced (word text PRIMARY KEY); INSERT INTO spaced VALUES ('a'), ('a ');
         CREATE TABLE long (word text PRIMARY KEY); INSERT INTO long VALUES (repeat('x', 451));
         CREATE TABLE wide (a text, b text, PRIMARY KEY (a, b)); INSERT INTO wide VALUES (repeat('x', 300), repeat('x', 300));
         CREATE TABLE nan (number float8 PRIMARY KEY); INSERT INTO nan VALUES ('NaN');",
    );
    let causes =
        ["two of its rows have one key", "at most 900 bytes", "maximum length of 900 bytes", "float cannot hold"];
    trial.run(&["run", "--once"]).expect(1, &causes);
    let tables = "SELECT COUNT(*) FROM sys.tables WHERE schema_id = SCHEMA_ID(N'dbo')";
    assert_eq!(trial.destination.database.sql(tables), "0");
}

#[test]
fn without_a_declared_key_trailing_spaces_tell_rows_apart() {
    let trial = trial_into(
        target(),
        "CREATE TABLE words (word text PRIMARY KEY); INSERT INTO words VALUES ('a'), ('a '), ('a  ')",
    );
    trial.configure("deletes = 'soft'");
    trial.sync();
    trial.source.sql("DELETE FROM words WHERE word = 'a '");
    trial.sync();
}

#[test]
fn a_table_that_is_rebuilt_from_its_own_rows_keeps_its_key() {
    let trial = trial_into(target(), crate::ITEMS);
    trial.configure("deletes = 'soft'");
    trial.sync();
    trial.configure("");
    trial.sync().without(crate::RECOPIED);
    assert_eq!(trial.destination.declared_key(&TableName::new("public", "items")).unwrap(), ["id"]);
}
