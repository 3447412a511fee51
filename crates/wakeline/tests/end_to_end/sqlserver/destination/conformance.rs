use wakeline_testkit::Case;
use wakeline_testkit::conformance::{self, destination};
use wakeline_testkit::sqlserver::Target;

use super::{from_sqlserver, target, trial_into};

macro_rules! rules {
    ($rig:expr => $($name:ident)*) => {
        $(#[test]
        fn $name() {
            destination::$name(&$rig);
        })*
    };
}

// Others' edits leave no trace, and their columns are let be.
rules! { target() =>
    only_commits_last a_fenced_writer_commits_nothing a_writer_without_a_claim_disturbs_nothing
    pipelines_commit_side_by_side types_are_widened a_change_that_cannot_be_made_changes_nothing
    the_identity_changes a_key_stops_being_declared a_shadow_is_altered_unseen
    a_lone_identity_may_be_null part_of_an_identity_may_be_null a_scan_is_of_its_moment
    a_table_is_rebuilt_from_its_own_rows old_rows_of_a_journal_expire a_table_is_renamed_with_its_rows
}

rules! { Target::watched() => a_shadow_is_unseen_until_swapped columns_are_added_renamed_and_dropped }

#[test]
fn agrees_with_a_model() {
    [true, false].into_iter().for_each(|keyed| destination::agrees_with_a_model(&target(), keyed));
}

/// The first names are of the cases that always run.
pub(super) fn cases(source: &str, usual: &[&str], more: &[&str]) -> Vec<Case> {
    let names = usual.iter().chain(more.iter().filter(|_| crate::is_exhaustive()));
    let load = |name: &&str| {
        let mut case = Case::load(&format!("{source}/{name}.sql"));
        if *name == "identities" {
            // Its long keys become the longest that are not refused.
            case.steps[0] = case.steps[0].replace("2500", "450");
        }
        case
    };
    names.map(load).collect()
}

pub(super) const MORE_IN_ONE_RUN: &[&str] = &[
    "added-columns",
    "binary-stream",
    "bulk-and-savepoints",
    "identities",
    "partitions",
    "rare-types",
    "tables-come-and-go",
];

#[test]
fn cases_from_postgres_in_one_run() {
    for case in cases("postgres", &["types", "renamed-and-dropped-columns"], MORE_IN_ONE_RUN) {
        conformance::case_in_one_run(&trial_into(target(), ""), &case);
    }
}

#[test]
fn cases_from_postgres_with_every_output() {
    let more = ["key-changes", "truncate", "types-and-keys", "unchanged-large-values"];
    for case in cases("postgres", &["no-key", "unfit-values"], &more) {
        conformance::case_with_every_output(&trial_into(target(), ""), &case);
    }
}

#[test]
fn cases_from_sqlserver() {
    for case in cases("sqlserver", &["types", "columns"], &["key-changes", "keys-of-every-type", "no-key"]) {
        let trial = from_sqlserver("");
        conformance::case_in_single_runs(&trial, &case);
        trial.run(&["verify"]).expect(0, &[]);
    }
}

#[test]
fn crashes_under_load() {
    conformance::crashes_under_load(&trial_into(Target::watched(), ""), 1);
}

#[test]
fn converges_under_load() {
    conformance::converges_under_load(&trial_into(target(), ""));
}
