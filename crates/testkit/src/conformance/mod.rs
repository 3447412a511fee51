//! What every connector must do.
//!
//! [`source`] and [`destination`] hold a connector to its trait. The checks here run the program between
//! any two rigs, so a new source runs them into Iceberg and a new destination runs them from PostgreSQL.

pub mod destination;
pub mod source;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use wakeline_core::TableName;

use crate::{Case, DestinationRig, Outcome, SourceRig, Tables, Trial, meanwhile};

/// What the log says of a table that is copied again. A needless copy would hide a fault in following the log.
pub const RECOPIED: &str = "copied again";
/// The same of one that is mended in place.
pub const MENDED: &str = "compared with the source";

fn assert_fits(case: &Case, tables: &Tables) {
    assert!(tables.values().any(|table| !table.rows.is_empty()), "the case has no rows");
    let has_raw = tables.values().flat_map(|table| &table.rows).any(|row| row.to_string().contains("\"raw:"));
    assert!(case.has_unfit_values || !has_raw, "a value went to _wl_raw");
}

fn assert_in_place(step: &str, log: &str) {
    let may_reread = step.lines().any(|line| line == "-- rereads");
    assert!(may_reread || !log.contains(RECOPIED) && !log.contains(MENDED), "read again after {step}:\n{log}");
}

/// `run --once` after each step.
pub fn case_in_single_runs(trial: &Trial<impl SourceRig, impl DestinationRig>, case: &Case) {
    for step in &case.steps {
        trial.source.run_script(step);
        assert_in_place(step, &trial.run(&["run", "--once"]).expect(0, &[]).stderr);
        assert_fits(case, &trial.assert_equal());
    }
    trial.assert_sound();
}

/// The same where tables are mended in place, since they hold what a new copy would lose.
pub fn case_with_every_output(trial: &Trial<impl SourceRig, impl DestinationRig>, case: &Case) {
    trial.configure("outputs = ['current', 'journal', 'history']\ndeletes = 'soft'");
    case_in_single_runs(trial, case);
}

/// One process follows all the steps.
pub fn case_in_one_run(trial: &Trial<impl SourceRig, impl DestinationRig>, case: &Case) {
    let (mut running, mut seen) = (None, 0);
    for step in &case.steps {
        trial.source.run_script(step);
        let running = running.get_or_insert_with(|| trial.start());
        assert_fits(case, &trial.wait_until_equal());
        let log = running.log();
        assert_in_place(step, &log[std::mem::replace(&mut seen, log.len())..]);
    }
    running.unwrap().stop();
    trial.assert_sound();
}

/// `work` may lengthen the rests between bursts, by some milliseconds.
fn under_load(trial: &Trial<impl SourceRig, impl DestinationRig>, work: impl FnOnce(&AtomicU64)) {
    let (source, rest) = (&trial.source, trial.destination.rest());
    source.create_workload();
    let respite = AtomicU64::new(0);
    let burst = |seed| {
        source.run_workload(seed);
        std::thread::sleep(rest + Duration::from_millis(respite.load(Ordering::SeqCst)));
    };
    meanwhile(burst, || work(&respite));
}

/// Under load, `verify` raises no false alarm and misses no true one, and a mended table stays right.
pub fn converges_under_load(trial: &Trial<impl SourceRig, impl DestinationRig>) {
    trial.configure("deletes = 'soft'");
    under_load(trial, |_| {
        trial.run(&["run", "--once"]).expect(0, &[]);
        trial.run(&["verify"]).expect(0, &[]);
        trial.destination.edit(&TableName::new(trial.source.schema(), "ledger"), "append_row");
        trial.run(&["verify", "ledger"]).expect(1, &["id=13000"]);
        trial.run(&["verify", "--repair"]).expect(0, &[]);
        trial.run(&["resync", "*"]).expect(0, &[]);
        trial.run(&["run", "--once"]).expect(0, &[MENDED]);
    });
    trial.sync().without(MENDED);
}

/// `kill -9` at random moments of copy and stream, under load, sometimes with the state directory deleted.
pub fn crashes_under_load(trial: &Trial<impl SourceRig, impl DestinationRig>, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    under_load(trial, |respite| {
        for copy in 0..3 {
            // Lives grow longer until the copy is through, so that deaths fall all along it on any machine.
            let (mut longest, mut deaths_in_stream) = (100, 0);
            while deaths_in_stream < 3 {
                // A mend starts over at each death. Under a steady load its backlog would grow as fast as the lives.
                respite.store(u64::saturating_sub(longest, 2000) / 4, Ordering::SeqCst);
                let running = trial.start();
                std::thread::sleep(Duration::from_millis(random.u64(longest / 2..longest)));
                running.kill().without("FAILED").without("does not have");
                if random.u8(..3) == 0 {
                    trial.delete_state();
                }
                let follows = |table| trial.status(table)["state"] == "INCREMENTAL_REPLICATION";
                deaths_in_stream += usize::from(["ledger", "receipts", "memos"].into_iter().all(follows));
                longest += longest / 6;
                assert!(longest < 60_000, "the copy never ends");
            }
            respite.store(0, Ordering::SeqCst);
            trial.run(&["run", "--once"]).expect(0, &[]).without(RECOPIED);
            if copy < 2 {
                trial.run(&["resync", "*"]).expect(0, &[]);
            }
        }
    });
    trial.sync().without(RECOPIED);
    assert_whole_transactions(trial);
}

/// Under load, a pipeline goes to another machine while its process is frozen, and comes back when that one stops.
pub fn hands_over_under_load(trial: &Trial<impl SourceRig, impl DestinationRig>) {
    const WAITS: &str = "so this one waits";
    const TAKES: &str = "has taken the pipeline over";
    const YIELDS: &str = "gives way";
    let start = |machine| {
        let running = trial.start_on(machine, &["run", "--take-over-after", "5s"]);
        running.console();
        running
    };
    let commit_on = |machine| {
        let asked = || trial.start_on(machine, &["sync"]).wait();
        (0..3).for_each(|_| crate::wait_until("it commits", || asked().code == 0));
    };
    let assert_no_copy = |outcome: Outcome| outcome.without(RECOPIED).without(MENDED).without("FAILED");
    let mut last = None;
    under_load(trial, |respite| {
        respite.store(200, Ordering::SeqCst);
        trial.run(&["run", "--once"]).expect(0, &[]);
        let old = start("one");
        commit_on("one");
        let new = start("two");
        new.wait_for_log(WAITS);
        trial.start_on("two", &["pause"]).wait().expect(1, &[WAITS]);
        commit_on("one");

        old.freeze();
        new.wait_for_log(TAKES);
        commit_on("two");
        old.wake();
        old.wait_for_log(YIELDS);
        old.wait_for_log(WAITS);
        commit_on("two");
        assert_no_copy(old.kill()).without(TAKES);

        let restarted = start("one");
        restarted.wait_for_log(WAITS);
        commit_on("two");
        assert_no_copy(new.stop());
        restarted.wait_for_log(TAKES);
        commit_on("one");
        last = Some(restarted);
    });
    trial.wait_until_equal();
    trial.start_on("one", &["verify"]).wait().expect(0, &[]);
    assert_no_copy(last.unwrap().stop());
    assert_whole_transactions(trial);
}

fn assert_whole_transactions(trial: &Trial<impl SourceRig, impl DestinationRig>) {
    trial.assert_sound();
    let history = trial.destination.history(trial.source.schema(), "ledger", "sum(amount) || ' in ' || count(*)");
    assert!(history.len() > 5, "too few versions to prove anything: {history:?}");
    assert!(history.iter().all(|version| version.as_deref() == Some("0 in 12000")), "half a transaction: {history:?}");
}
