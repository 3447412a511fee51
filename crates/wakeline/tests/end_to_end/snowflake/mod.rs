//! The Snowflake destination, against a stand-in and against fakesnow.

mod access;
mod backlog;
mod conformance;
mod cost;
mod faults;
mod openflow;
mod usage;
mod values;

use serde_json::{Value, json};
use wakeline_testkit::{Database, Warehouse};

use crate::trial_into;

type Trial = wakeline_testkit::Trial<Database, Warehouse>;

const INGESTS: [&str; 2] = ["streaming", "stage"];
const NEVER: &str = "schedule = '0 0 0 1 1 ? 2099'";
const CHANGES: &str = "UPDATE items SET note = note || '+'; INSERT INTO items SELECT max(id) + 1, 'new' FROM items;
                       DELETE FROM items WHERE id = (SELECT min(id) FROM items);";

/// `keys` are the destination's.
fn trial(keys: Value, script: &str) -> Trial {
    trial_into(Warehouse::new(keys), script)
}

/// After a first copy. `settings` are the pipeline's.
fn started(keys: Value, script: &str, settings: &str) -> Trial {
    let trial = trial(keys, script);
    trial.configure(settings);
    trial.sync();
    trial
}

/// Changes keys of the destination, and puts the pipeline's settings back to the usual.
fn reconfigure(trial: &mut Trial, keys: Value) {
    trial.destination.keys.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    trial.configure("");
}

fn by(ingest: &str) -> Value {
    json!({"ingest": ingest})
}
