//! The program as a user runs it, with other people's programs reading both ends.
//!
//! Unless a module says otherwise, the source is a real PostgreSQL and the destination a local Iceberg lake.

mod access;
mod choosing;
mod cloud;
mod commands;
mod conformance;
mod console;
mod database;
mod delta;
mod describing;
mod failover;
mod faults;
mod files;
mod handover;
mod iceberg;
mod import;
mod newcomers;
mod oracle;
mod outputs;
mod reload;
mod schema;
mod settings;
mod snowflake;
mod sqlserver;
mod steering;
mod tables;
mod tls;
mod verify;

use wakeline_testkit::conformance::{MENDED, RECOPIED};
use wakeline_testkit::{Database, DestinationRig, Lake, Server, SourceRig, wait_until};

type Trial = wakeline_testkit::Trial<Database, Lake>;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, note text); INSERT INTO items VALUES (1, 'a'), (2, 'b');";

const OWN_SLOT: &str = "FROM pg_replication_slots WHERE database = current_database()";

fn is_exhaustive() -> bool {
    std::env::var_os("WAKELINE_TEST_ALL").is_some()
}

fn drop_slot<D>(trial: &wakeline_testkit::Trial<Database, D>) {
    let sql = format!("SELECT pg_drop_replication_slot(slot_name) {OWN_SLOT}");
    wait_until("the slot is free", || trial.source.connect().execute(&sql).is_ok());
}

fn trial_in(database: Database, script: &str) -> Trial {
    database.run_script(script);
    Trial::new(env!("CARGO_BIN_EXE_wakeline"), database, Lake::default())
}

fn trial_into<D: DestinationRig>(destination: D, script: &str) -> wakeline_testkit::Trial<Database, D> {
    let database = Server::newest().database();
    database.run_script(script);
    wakeline_testkit::Trial::new(env!("CARGO_BIN_EXE_wakeline"), database, destination)
}

fn trial(script: &str) -> Trial {
    trial_into(Lake::default(), script)
}

/// With a server of its own.
fn private_trial(settings: &str, script: &str) -> Trial {
    trial_in(Server::private(settings).database(), script)
}

fn on_every_version(script: &str) -> impl Iterator<Item = Trial> {
    Server::shared().iter().map(move |server| trial_in(server.database(), script))
}
