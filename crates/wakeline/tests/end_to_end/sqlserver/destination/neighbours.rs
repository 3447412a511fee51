//! The server's settings, and other people and programs in it.

use wakeline_core::{ErrorKind, Publish, TableName};
use wakeline_testkit::conformance::destination::Bench;
use wakeline_testkit::sqlserver::{READER_PASSWORD, Server, Target};

use super::{POLICY, PREDICATE, target, trial_into};
use crate::{ITEMS, RECOPIED};

#[test]
fn check_names_what_is_missing_and_the_printed_script_supplies_it() {
    let trial = trial_into(Target::bare(&Server::stand_in(&[])), ITEMS);
    let theirs = &trial.destination.database;
    let user = format!("reader_{}", theirs.name);
    theirs
        .sql(&format!("CREATE LOGIN {user} WITH PASSWORD = N'{READER_PASSWORD}'; CREATE USER {user} FOR LOGIN {user}"));
    trial.run(&["check"]).expect(1, &["ALLOW_SNAPSHOT_ISOLATION", "may not create tables", "schema wakeline"]);
    theirs.sql(&trial.run(&["setup", "out"]).expect(0, &[]).without(READER_PASSWORD).stdout);
    trial.run(&["check"]).expect(0, &["READ_COMMITTED_SNAPSHOT"]);
    theirs.sql("ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON");
    trial.run(&["check"]).expect(0, &[]).without("READ_COMMITTED_SNAPSHOT");
    trial.sync();

    theirs.sql("ALTER DATABASE CURRENT SET DELAYED_DURABILITY = FORCED");
    trial.run(&["run", "--once"]).expect(1, &["delays durability"]);
    theirs.configure("edition", "fabric");
    trial.run(&["check"]).expect(1, &["Fabric", "COPY INTO"]);
}

#[test]
fn a_new_copy_keeps_indexes_and_grants_and_others_edits_are_repaired() {
    let trial = trial_into(target(), ITEMS);
    let theirs = &trial.destination.database;
    trial.sync();
    theirs.sql("ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON");
    theirs.sql(PREDICATE);
    for furniture in [
        "CREATE INDEX recent ON items (_wl_synced_at)",
        "DROP INDEX recent ON items; ALTER TABLE items ENABLE CHANGE_TRACKING",
        &format!("ALTER TABLE items DISABLE CHANGE_TRACKING; {POLICY} WITH (STATE = OFF)"),
        "DROP SECURITY POLICY dbo.hiding; GRANT SELECT ON items TO public",
    ] {
        let id = theirs.sql(&format!("{furniture}; SELECT OBJECT_ID(N'items')"));
        trial.run(&["resync", "*"]).expect(0, &[]);
        trial.source.sql("UPDATE items SET note = note || 'x'");
        trial.sync();
        assert_eq!(theirs.sql("SELECT OBJECT_ID(N'items')"), id);
    }
    theirs.sql("UPDATE items SET note = UPPER(note) WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items (id) VALUES (3)");
    trial.run(&["verify"]).expect(1, &["id=1", "id=2", "id=3"]);
    trial.run(&["verify", "--repair"]).expect(0, &[]);
    trial.assert_equal();

    theirs.sql("INSERT INTO items (id) VALUES (5)");
    trial.source.sql("INSERT INTO items VALUES (5, 'ours')");
    trial.sync().expect(0, &[RECOPIED]);
    trial.assert_sound();
}

#[test]
fn a_frozen_writer_is_put_out_by_a_login_that_may() {
    let target = target();
    let grant = format!("GRANT VIEW SERVER STATE, ALTER ANY CONNECTION TO reader_{}", target.database.name);
    target.database.server.sql("master", &grant);
    let (first, mut other) = (Bench::claim(&target, &[0]), Bench::claim_pipeline(&target, "other", &[0]));
    other.name.name = "theirs".into();
    let (mut frozen, mut busy) = (first.create("1,0"), other.create("1,0"));
    first.remove(&mut *frozen, "1", 0);
    other.remove(&mut *busy, "1", 0);

    let second = Bench::claim(&target, &[0]);
    let mut writer = second.open();
    second.remove(&mut *writer, "1", 0);
    second.append(&mut *writer, "1,1");
    second.publish(&mut *writer);
    other.publish(&mut *busy);
    assert_eq!(first.commit(&mut *frozen, Publish::Table).unwrap_err().kind, ErrorKind::Passing);
    second.assert_holds("1,1");
}

#[test]
fn a_commit_whose_reply_is_lost_is_not_made_twice() {
    let script = "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1)";
    let trial = trial_into(Target::on(&Server::stand_in(&[])), script);
    trial.sync();
    for (pattern, action) in [("^COMMIT", "KILL AFTER"), ("^COMMIT", "KILL"), ("^INSERT BULK", "KILL AFTER")] {
        trial.source.sql("INSERT INTO bag VALUES (1)");
        trial.destination.database.before(pattern, action);
        trial.sync().without(RECOPIED);
    }
}

#[test]
fn a_default_never_replaces_a_null() {
    let trial = trial_into(target(), ITEMS);
    trial.sync();
    trial.destination.database.sql("ALTER TABLE items ADD DEFAULT N'theirs' FOR note");
    trial.source.sql("INSERT INTO items VALUES (3, NULL)");
    trial.run(&["run", "--once"]).expect(1, &["column note has been given a default"]);
    assert_eq!(trial.destination.database.sql("SELECT COUNT(*) FROM items"), "2");
}

#[test]
fn a_mask_or_a_policy_fails_the_table_before_it_can_alter_a_row() {
    let trial = trial_into(target(), ITEMS);
    let theirs = &trial.destination.database;
    trial.configure("deletes = 'soft'");
    trial.sync();
    theirs.sql("ALTER TABLE items ALTER COLUMN note ADD MASKED WITH (FUNCTION = 'default()')");
    trial.source.sql("TRUNCATE items");
    trial.run(&["run", "--once"]).expect(1, &["note of dbo.items is a masked column", "GRANT UNMASK"]);
    theirs.sql(&format!("GRANT UNMASK TO reader_{}", theirs.name));
    trial.sync();
    assert_eq!(theirs.sql("SELECT note FROM items WHERE _wl_deleted = 1 ORDER BY id"), "a;b");

    trial.configure("");
    trial.sync();
    assert_eq!(
        theirs.sql("SELECT name FROM sys.columns WHERE object_id = OBJECT_ID(N'items') AND is_masked = 1"),
        "note"
    );

    theirs.sql(PREDICATE);
    theirs.sql(POLICY);
    trial.source.sql("INSERT INTO items VALUES (3, 'c')");
    trial.run(&["run", "--once"]).expect(1, &["hiding of dbo.items is a security policy"]);
}

#[test]
fn a_move_that_would_drop_grants_waits_and_stops_no_other_table() {
    let trial = trial_into(target(), &format!("{ITEMS} CREATE SCHEMA more; CREATE TABLE others (id int PRIMARY KEY);"));
    let theirs = &trial.destination.database;
    trial.sync();
    theirs.sql(&format!("GRANT CONTROL ON items TO reader_{}; GRANT SELECT ON items TO public", theirs.name));
    trial
        .source
        .sql("ALTER TABLE items SET SCHEMA more; DELETE FROM more.items WHERE id = 1; INSERT INTO others VALUES (7)");
    trial.run(&["run", "--once"]).expect(1, &["would drop the grants"]);
    assert_eq!(theirs.sql("SELECT id FROM others"), "7");
    theirs.sql("REVOKE SELECT ON items FROM public");
    trial.run(&["run", "--once"]).expect(0, &[]).without(RECOPIED);
    assert_eq!(theirs.sql("SELECT id FROM more.items"), "2");
}

#[test]
fn a_rename_is_rehearsed_without_waiting_long_for_a_lock() {
    let target = Target::on(&Server::stand_in(&[]));
    let bench = Bench::claim(&target, &[0]);
    let mut busy = bench.create("1,0");
    bench.remove(&mut *busy, "1", 0);
    let rehearse = || bench.destination.rehearse_rename(&bench.name, &TableName::new("s", "u"), &bench.lease);
    let error = rehearse().unwrap_err();
    assert!(error.kind == ErrorKind::Blocked && error.cause.contains("1222"), "{error}");
    assert!(target.database.statements().iter().any(|sent| sent == "SET LOCK_TIMEOUT 1000"));
    drop(busy);
    rehearse().unwrap();
    bench.assert_holds("1,0");
}

#[test]
fn schemas_that_differ_in_case_are_as_many_as_the_collation_says() {
    let server = Server::any();
    for (collation, schema) in [("Latin1_General_CI_AS", "s"), ("SQL_Latin1_General_CP1_CS_AS", "S")] {
        let target = Target::bare(&server);
        let name = &target.database.name;
        server.sql("master", &format!("DROP DATABASE {name}; CREATE DATABASE {name} COLLATE {collation}"));
        target.database.sql(&format!(
            "CREATE LOGIN reader_{name} WITH PASSWORD = N'{READER_PASSWORD}';
             CREATE USER reader_{name} FOR LOGIN reader_{name}; ALTER ROLE db_owner ADD MEMBER reader_{name}"
        ));
        let bench = Bench::claim(&target, &[0]);
        bench.create("1,0");
        bench.destination.rename(&bench.name, &TableName::new("S", "u"), &bench.lease).unwrap();
        assert_eq!(target.database.sql("SELECT SCHEMA_NAME(schema_id) FROM sys.tables WHERE name = N'u'"), schema);
    }
}
