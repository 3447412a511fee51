//! What each kind of delete leaves in the table.

use serde_json::json;
use wakeline_testkit::conformance::destination::Bench;
use wakeline_testkit::{Lake, SourceRig};

use super::{CHANGES, Deletes, current_summary, public, total, trial_into};
use crate::{ITEMS, RECOPIED};

#[test]
fn the_settings_choose_the_kind_of_delete() {
    let expected = [(2, "1", false), (3, "1", true), (2, "0", false)];
    for (deletes, (version, delete_files, has_puffin)) in Deletes::ALL.into_iter().zip(expected) {
        let lake = Lake::rest(deletes.keys());
        let bench = Bench::claim(&lake, &[0]);
        let mut writer = bench.create("1,0;2,0;3,0;4,0");
        for row in ["1", "3"] {
            bench.remove(&mut *writer, row, 0);
            bench.publish(&mut *writer);
        }
        bench.assert_holds("2,0;4,0");
        let metadata = lake.metadata(&bench.name);
        assert_eq!(metadata["format-version"], version, "{deletes:?}");
        assert_eq!(current_summary(&metadata)["total-delete-files"], delete_files, "{deletes:?}");
        assert_eq!(lake.objects().iter().any(|object| object.key.ends_with(".puffin")), has_puffin, "{deletes:?}");
    }
}

#[test]
fn deletes_are_rewritten_for_new_readers_even_if_no_row_changes() {
    for readers in ["plain", "databricks"] {
        let mut trial =
            trial_into(Lake::rest(json!({})), &format!("{ITEMS} INSERT INTO items SELECT generate_series(3, 9)"));
        trial.sync();
        trial.source.sql("DELETE FROM items WHERE id IN (2, 5)");
        trial.sync();
        trial.destination.keys["readers"] = json!([readers]);
        trial.configure("");
        trial.sync().without(RECOPIED);
        trial.assert_sound();
        let (lake, is_plain) = (&trial.destination, readers == "plain");
        assert_eq!(lake.metadata(&public("items"))["format-version"], if is_plain { 2 } else { 3 });
        assert_eq!(total(lake, &public("items"), "records"), if is_plain { 7 } else { 9 });
        let kinds = lake.spark("SELECT file_format FROM wakeline.public.items.delete_files").unwrap();
        assert_eq!(kinds, if is_plain { "" } else { "PUFFIN" });
        trial.source.run_script(CHANGES);
        trial.sync();
        if !is_plain {
            trial.destination.keys["readers"] = json!(["athena"]);
            trial.configure("");
            trial.run(&["run", "--once"]).expect(1, &["format version 3", "`readers`"]);
        }
    }
}
