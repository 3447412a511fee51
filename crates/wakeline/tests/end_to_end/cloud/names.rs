//! The case of names.

use serde_json::json;
use wakeline_testkit::{DestinationRig, Lake, SourceRig};

use super::{CHANGES, public, trial_into};
use crate::{ITEMS, RECOPIED};

#[test]
fn names_on_horizon_need_no_quotes() {
    let trial = trial_into(Lake::horizon(json!({"case": "upper"})), ITEMS);
    trial.sync();
    for step in [CHANGES, "ALTER TABLE items ADD size int; UPDATE items SET size = id", CHANGES] {
        trial.source.run_script(step);
        trial.sync().without(RECOPIED);
    }
    assert_eq!(trial.destination.read("duckdb", "PUBLIC")["ITEMS"].columns, ["ID", "NOTE", "SIZE"]);
    assert_eq!(trial.destination.declared_key(&public("items")), Some(vec!["ID".into()]));
    trial.run(&["verify"]).expect(0, &[]);
    trial.assert_sound();
}
