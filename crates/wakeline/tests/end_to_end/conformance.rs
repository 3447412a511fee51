//! The conformance suites, from PostgreSQL into a local Iceberg lake.

use wakeline_testkit::conformance::{self, destination, source};
use wakeline_testkit::{Case, Lake, Server};

use crate::{on_every_version, trial_in};

macro_rules! cases {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            let case = Case::load(&format!("postgres/{}.sql", stringify!($name).replace('_', "-")));
            // Usually each way is taken on one version, and each version gets one way.
            let (all, versions) = (crate::is_exhaustive(), Server::shared());
            for server in &versions[..if all { versions.len() } else { 1 }] {
                conformance::case_in_single_runs(&trial_in(server.database(), ""), &case);
            }
            for server in &versions[if all { 0 } else { versions.len() - 1 }..] {
                conformance::case_in_one_run(&trial_in(server.database(), ""), &case);
            }
            conformance::case_with_every_output(&crate::trial(""), &case);
        })*

        #[test]
        fn every_case_file_has_a_test() {
            let files = std::fs::read_dir(Case::folder().join("postgres")).unwrap();
            assert_eq!(files.count(), [$(stringify!($name)),*].len());
        }
    };
}

cases! {
    added_columns renamed_and_dropped_columns tables_come_and_go types_and_keys
    binary_stream bulk_and_savepoints identities key_changes keys_of_every_type names no_key partitions rare_types truncate types
    unchanged_large_values unfit_values
}

#[test]
fn crashes_under_load() {
    for (trial, seed) in on_every_version("").zip(1..) {
        conformance::crashes_under_load(&trial, seed);
    }
}

#[test]
fn postgres_is_a_source() {
    for server in Server::shared() {
        source::copy_and_stream_meet(&server.database());
        source::log_is_kept_until_released(&server.database());
        source::positions_divide_the_changes(&server.database());
        source::rows_are_found_by_key(&server.database());
    }
}

mod iceberg_is_a_destination {
    use super::{Lake, destination};

    macro_rules! rules {
        ($($name:ident)*) => {
            $(#[test]
            fn $name() {
                destination::$name(&Lake::default());
            })*
        };
    }

    rules! {
        only_commits_last a_shadow_is_unseen_until_swapped a_fenced_writer_commits_nothing
        a_writer_without_a_claim_disturbs_nothing pipelines_commit_side_by_side
        columns_are_added_renamed_and_dropped types_are_widened a_change_that_cannot_be_made_changes_nothing
        the_identity_changes a_key_stops_being_declared a_shadow_is_altered_unseen
        a_lone_identity_may_be_null part_of_an_identity_may_be_null a_scan_is_of_its_moment
        a_table_is_rebuilt_from_its_own_rows old_rows_of_a_journal_expire
        foreign_edits_are_accepted_on_request foreign_columns_need_a_new_copy a_table_is_renamed_with_its_rows
    }

    #[test]
    fn agrees_with_a_model() {
        destination::agrees_with_a_model(&Lake::default(), true);
        destination::agrees_with_a_model(&Lake::default(), false);
    }
}
