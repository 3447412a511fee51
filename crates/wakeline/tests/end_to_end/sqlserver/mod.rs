//! SQL Server as the source, and as the destination. Microsoft's parser reads every statement that these tests make Wakeline send.

mod access;
mod check;
mod conformance;
mod crowd;
mod destination;
mod faults;
mod instances;
mod outputs;
mod packets;

use wakeline_core::TableName;
use wakeline_sqlserver::{Capture, Connection, Options};
use wakeline_testkit::sqlserver::{Database, Server};
use wakeline_testkit::{DestinationRig, Lake, SourceRig};

type Trial = wakeline_testkit::Trial<Database, Lake>;

const ITEMS: &str =
    "CREATE TABLE items (id int PRIMARY KEY, note varchar(20)); INSERT INTO items VALUES (1, 'a'), (2, 'b');";
const MODES: [Capture; 2] = [Capture::Cdc, Capture::ChangeTracking];

fn trial_in(database: Database) -> Trial {
    Trial::new(env!("CARGO_BIN_EXE_wakeline"), database, Lake::default())
}

/// On a real server, if there is one.
fn trial(capture: Capture, script: &str) -> Trial {
    let trial = trial_in(Server::any().database(capture));
    trial.source.run_script(script);
    trial
}

/// For a test that needs the stand-in's controls.
fn staged_trial(capture: Capture, script: &str) -> Trial {
    let trial = trial_in(Server::stand_in(&[]).database(capture));
    trial.source.run_script(script);
    trial
}

fn connect(url: &str, database: &str) -> Connection {
    Connection::open(&Options::parse(url, Some(database), None).unwrap(), &Default::default()).unwrap()
}

fn count(trial: &Trial, namespace: &str, table: &str) -> usize {
    trial.destination.select(trial.destination.readers()[0], &TableName::new(namespace, table), "id > 0").rows.len()
}
