//! PostgreSQL as the destination.

mod conformance;
mod mapping;
mod neighbours;
mod values;

use wakeline_testkit::{Database, Replica, Server};

use crate::trial_into;

type Trial = wakeline_testkit::Trial<Database, Replica>;

fn trial(script: &str) -> Trial {
    trial_into(Replica::on(Server::newest()), script)
}
