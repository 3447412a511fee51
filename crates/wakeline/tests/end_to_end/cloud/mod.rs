//! Iceberg on REST, Horizon, Glue and PostgreSQL catalogs, in S3 and Azure, and with each kind of delete.

mod access;
mod arrangement;
mod conformance;
mod deletes;
mod faults;
mod large_files;
mod names;
mod spark;
mod upkeep;

use serde_json::{Value, json};
use wakeline_core::TableName;
use wakeline_testkit::{Lake, SourceRig};

use crate::Trial;
use crate::trial_into;

const CHANGES: &str = "UPDATE items SET note = note || '+'; INSERT INTO items SELECT max(id) + 1, 'new' FROM items;
                       DELETE FROM items WHERE id = (SELECT min(id) FROM items);";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Local,
    Rest,
    Horizon,
    Glue,
    PostgresOnS3,
    PostgresOnAzure,
}

impl Place {
    const ALL: [Self; 6] =
        [Self::Local, Self::Rest, Self::Horizon, Self::Glue, Self::PostgresOnS3, Self::PostgresOnAzure];

    fn lake(self, keys: Value) -> Lake {
        match self {
            Self::Local => Lake::local(keys),
            Self::Rest => Lake::rest(keys),
            Self::Horizon => Lake::horizon(keys),
            Self::Glue => Lake::glue(keys),
            Self::PostgresOnS3 => Lake::postgres_on_s3(keys),
            Self::PostgresOnAzure => Lake::postgres_on_azure(keys),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Deletes {
    Positions,
    Vectors,
    Rewrites,
}

impl Deletes {
    const ALL: [Self; 3] = [Self::Positions, Self::Vectors, Self::Rewrites];

    fn keys(self) -> Value {
        match self {
            Self::Positions => json!({}),
            Self::Vectors => json!({"format_version": 3}),
            Self::Rewrites => json!({"readers": ["plain"]}),
        }
    }
}

fn current_summary(metadata: &Value) -> &Value {
    let mut snapshots = metadata["snapshots"].as_array().unwrap().iter();
    &snapshots.find(|snapshot| snapshot["snapshot-id"] == metadata["current-snapshot-id"]).unwrap()["summary"]
}

/// Of the table's `data-files`, `delete-files` or `records`.
fn total(lake: &Lake, table: &TableName, what: &str) -> u64 {
    current_summary(&lake.metadata(table))[format!("total-{what}")].as_str().unwrap().parse().unwrap()
}

fn public(table: &str) -> TableName {
    TableName::new("public", table)
}

/// Changes `items`, and waits for the running program to follow.
#[track_caller]
fn change(trial: &Trial) {
    trial.source.run_script(CHANGES);
    trial.wait_until_equal();
}
