//! Oracle as the source, through Oracle's own driver.

mod access;
mod check;
mod conformance;
mod faults;
mod transactions;

use wakeline_core::TableName;
use wakeline_testkit::oracle::Database;
use wakeline_testkit::{Lake, SourceRig};

type Trial = wakeline_testkit::Trial<Database, Lake>;

const ITEMS: &str = "CREATE TABLE items (id NUMBER(9) PRIMARY KEY, note VARCHAR2(20));
                     INSERT INTO items VALUES (1, 'a'); INSERT INTO items VALUES (2, 'b');";
const READY: &str = "1 of 1 tables are ready";

fn trial_in(database: Database, script: &str) -> Trial {
    database.run_script(script);
    Trial::new(env!("CARGO_BIN_EXE_wakeline"), database, Lake::default())
}

/// On a real server, if there is one.
fn trial(script: &str) -> Trial {
    trial_in(Database::any(), script)
}

/// For a test that needs the stand-in's controls.
fn staged_trial(script: &str) -> Trial {
    trial_in(Database::stand_in(&[]), script)
}

/// Runs a query on the lake's copy of a table, as `t`.
fn landed(trial: &Trial, table: &str, sql: &str) -> String {
    trial.destination.query_table(&TableName::new(trial.source.schema(), table), sql)
}
