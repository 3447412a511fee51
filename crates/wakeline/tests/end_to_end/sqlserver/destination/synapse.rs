//! A dedicated SQL pool, as the stand-in plays one.

use wakeline_core::{ErrorKind, Lease, Move, Publish, TableName};
use wakeline_sqlserver::Capture;
use wakeline_testkit::conformance::destination::Bench;
use wakeline_testkit::conformance::{self, destination};
use wakeline_testkit::sqlserver::{Server, Target};
use wakeline_testkit::{DestinationRig, Trial};

use super::conformance::{MORE_IN_ONE_RUN, cases};
use super::{POLICY, PREDICATE, trial_into};
use crate::{ITEMS, RECOPIED, is_exhaustive};

/// The first always run.
fn chosen<T: Copy>(usual: &[T], more: &[T]) -> Vec<T> {
    usual.iter().chain(more.iter().filter(|_| is_exhaustive())).copied().collect()
}

#[test]
fn rules() {
    use destination::*;
    let usual: [fn(&Target); 8] = [
        only_commits_last,
        a_fenced_writer_commits_nothing,
        a_writer_without_a_claim_disturbs_nothing,
        a_shadow_is_unseen_until_swapped,
        columns_are_added_renamed_and_dropped,
        the_identity_changes,
        old_rows_of_a_journal_expire,
        a_table_is_renamed_with_its_rows,
    ];
    let more: [fn(&Target); 10] = [
        pipelines_commit_side_by_side,
        types_are_widened,
        a_change_that_cannot_be_made_changes_nothing,
        a_key_stops_being_declared,
        a_shadow_is_altered_unseen,
        a_lone_identity_may_be_null,
        part_of_an_identity_may_be_null,
        a_scan_is_of_its_moment,
        |rig| agrees_with_a_model(rig, true),
        |rig| agrees_with_a_model(rig, false),
    ];
    chosen(&usual, &more).into_iter().for_each(|rule| rule(&Target::synapse()));
    a_table_is_rebuilt_from_its_own_rows(&Target { has_open_shadow: true, ..Target::synapse() });
}

#[test]
fn cases_in_one_run() {
    let more = [&["types"], MORE_IN_ONE_RUN].concat();
    for case in cases("postgres", &["renamed-and-dropped-columns"], &more) {
        conformance::case_in_one_run(&trial_into(Target::synapse(), ""), &case);
    }
}

#[test]
fn cases_with_every_output() {
    let more = ["unfit-values", "key-changes", "truncate", "types-and-keys", "unchanged-large-values"];
    for case in cases("postgres", &["no-key"], &more) {
        conformance::case_with_every_output(&trial_into(Target::synapse(), ""), &case);
    }
}

#[test]
fn cases_from_sqlserver() {
    for case in cases("sqlserver", &["types"], &["columns", "key-changes", "keys-of-every-type", "no-key"]) {
        let source = Server::any().database(Capture::Cdc);
        let trial = Trial::new(env!("CARGO_BIN_EXE_wakeline"), source, Target::synapse());
        conformance::case_in_single_runs(&trial, &case);
        trial.run(&["verify"]).expect(0, &[]);
    }
}

#[test]
fn refusals_have_remedies() {
    let trial = trial_into(Target::synapse(), ITEMS);
    let theirs = &trial.destination.database;
    trial.run(&["check"]).expect(0, &["Synapse pool"]);
    trial.sync();

    theirs.sql("GRANT SELECT ON items TO public");
    trial.source.sql("ALTER TABLE items ADD more int; INSERT INTO items VALUES (3, 'c', 3)");
    trial.run(&["run", "--once"]).expect(1, &["would be lost", "on the schema"]);
    theirs.sql("REVOKE SELECT ON items FROM public");
    trial.sync().without(RECOPIED);
    trial.assert_sound();

    trial.source.sql("DELETE FROM items WHERE id = 1");
    theirs.sql("ALTER TABLE items ALTER COLUMN note ADD MASKED WITH (FUNCTION = 'default()')");
    trial.run(&["run", "--once"]).expect(1, &["note of dbo.items is a masked column", "Drop the mask"]);
    for statement in ["ALTER TABLE items ALTER COLUMN note DROP MASKED", PREDICATE, POLICY] {
        theirs.sql(statement);
    }
    trial.run(&["run", "--once"]).expect(1, &["hiding of dbo.items is a security policy", "Turn it off. "]);

    theirs.sql("ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT OFF");
    trial.run(&["check"]).expect(1, &["READ_COMMITTED_SNAPSHOT ON"]);

    let more_settings = "[destinations.out.tables.'public.items']\ninto = 'dbo.theirs'".into();
    let trial = trial_into(Target { more_settings, ..Target::synapse() }, ITEMS);
    for command in [&["check"][..], &["run", "--once"]] {
        trial.run(command).expect(1, &["cannot feed an existing table"]);
    }
}

#[test]
fn a_swap_that_was_cut_short_is_finished_and_one_that_was_not_committed_is_swept() {
    let rig = Target::synapse();
    let mut bench = Bench::claim(&rig, &[0]);
    bench.create("0,0");
    let mut held = "0,0".to_owned();
    let steps = [
        "ALTER SCHEMA s TRANSFER wakeline.SHADOW",
        "EXEC sys.sp_rename 's.t', 'SHADOW_replaced'",
        "EXEC sys.sp_rename 's.SHADOW', 't'",
    ];
    let commit = "INSERT INTO .wakeline...tables";
    let cuts = [(commit, "KILL", 0), (commit, "KILL AFTER", 0), ("RENAME OBJECT", "KILL AFTER", 0)];
    let half_way = (0..=steps.len()).map(|done| ("RENAME OBJECT", "KILL", done));
    for (round, (pattern, action, done)) in cuts.into_iter().chain(half_way).enumerate() {
        let (mut writer, rows, lasts) = (bench.open(), format!("1,{round}"), round > 0);
        writer.start_shadow(&bench.output).unwrap();
        bench.append(&mut *writer, &rows);
        let shadow = rig.database.sql("SELECT name FROM sys.tables WHERE name LIKE 'shadow%'");
        rig.database.before(pattern, action);
        assert_eq!(bench.commit(&mut *writer, Publish::Table).unwrap_err().kind, ErrorKind::Passing);
        steps[..done].iter().for_each(|step| drop(rig.database.sql(&step.replace("SHADOW", &shadow))));
        drop(writer);
        bench = Bench::claim(&rig, &[0]);
        bench.destination.recover(&bench.name, &bench.lease).unwrap();
        held = if lasts { rows } else { held };
        bench.assert_holds(&held);
        assert_eq!(rig.database.sql("SELECT name FROM sys.tables WHERE name LIKE 'shadow%'"), "");
    }

    // A process that was frozen sends its requests long afterwards.
    let sent = rig.database.statements();
    let (from, to) = (bench.name.clone(), TableName::new("other", "u"));
    rig.database.before("RENAME OBJECT", "KILL");
    bench.destination.rename(&from, &to, &bench.lease).unwrap_err();
    bench.destination.reclaim(&Move { id: Default::default(), from, to: to.clone() }, &bench.lease).unwrap();
    bench.create("7,7");
    for request in rig.database.statements().iter().skip(sent.len()).filter(|it| it.contains("RENAME OBJECT")) {
        rig.database.sql(request);
    }
    bench.assert_holds("7,7");
    bench.name = to;
    bench.assert_holds(&held);
}

#[test]
fn a_relocation_takes_no_other_table_for_its_own() {
    let rig = Target::synapse();
    let mut bench = Bench::claim(&rig, &[0]);
    bench.create("0,0");
    let (from, to) = (bench.name.clone(), TableName::new("s", "u"));
    rig.database.before("RENAME OBJECT", "KILL AFTER");
    bench.destination.rename(&from, &to, &bench.lease).unwrap_err();
    rig.database.sql("CREATE TABLE s.t (theirs int)");
    bench.destination.reclaim(&Move { id: Default::default(), from, to: to.clone() }, &bench.lease).unwrap();
    assert_eq!(rig.database.sql("SELECT COUNT(theirs) FROM s.t"), "0");
    rig.database.sql("DROP TABLE s.t");
    bench.name = to;
    bench.assert_holds("0,0");

    let mut writer = bench.open();
    writer.start_shadow(&bench.output).unwrap();
    let shadow = rig.database.sql("SELECT name FROM sys.tables WHERE name LIKE 'shadow%'");
    rig.database.before("RENAME OBJECT", "KILL");
    bench.commit(&mut *writer, Publish::Table).unwrap_err();
    rig.database.sql(&format!("DROP TABLE wakeline.{shadow}"));
    assert!(bench.destination.open(&bench.name, &bench.lease).err().unwrap().cause.contains("is gone"));
}

#[test]
fn a_commit_that_fails_half_way_changes_nothing() {
    let rig = Target::synapse();
    let bench = Bench::claim(&rig, &[0]);
    let mut writer = bench.create("1,0");
    bench.remove(&mut *writer, "1", 0);
    bench.append(&mut *writer, "2,");
    rig.database.sql("ALTER TABLE s.t ALTER COLUMN n int NOT NULL");
    assert!(bench.commit(&mut *writer, Publish::Table).unwrap_err().cause.contains("NULL"));
    bench.assert_holds("1,0");
    assert_eq!(rig.history("s", "t", "sum(id)"), [Some("1".into()), Some("1".into())]);
}

#[test]
fn a_trial_reads_one_version_or_fails() {
    let rig = Target::synapse();
    let bench = Bench::claim(&rig, &[0]);
    let mut writer = bench.create("1,0");
    let guest = || bench.destination.open(&bench.name, &Lease { epoch: 0, ..bench.lease.clone() }).unwrap();
    let (mut early, mut late) = (guest(), guest());
    let rows = early.scan().unwrap();
    bench.append(&mut *writer, "2,0");
    bench.publish(&mut *writer);
    assert_eq!(bench.text(rows), "1,0");
    assert_eq!(late.scan().err().unwrap().kind, ErrorKind::Passing);
}

#[test]
fn converges_and_crashes_under_load() {
    let crashes: fn(&Trial<_, _>) = |trial| conformance::crashes_under_load(trial, 1);
    for check in chosen(&[conformance::converges_under_load as fn(&Trial<_, _>)], &[crashes]) {
        check(&trial_into(Target::synapse(), ""));
    }
}
