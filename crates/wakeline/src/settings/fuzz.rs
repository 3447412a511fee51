use std::collections::BTreeSet;

use wakeline_core::ErrorKind;
use wakeline_fuzz::Fuzz;

use super::Settings;
use super::tests::ENDS;

const SAMPLES: [&str; 3] = [
    "[runtime]\nmemory = '1.5GiB'\nlisten = 'localhost:8480'\n\
     [pipelines.a]\ntables = ['public.a*', 'b?']\ncommit_interval = '1m 30s'\nmax_log_held = '50 GB'\n\
     namespace = '{pipeline}_{schema}'\noutputs = ['journal']\njournal_retention = '30d'\n",
    "[pipelines.a]\ndatabase = '${CARGO_PKG_NAME} $${x}'\ntables = ['*_20??']\n\
     [pipelines.b]\ntables = ['s.x*']\nexclude_tables = ['*_2*']\ncopy_workers = 2\n",
    "[pipelines.a.table.'s.*']\nkey = ['id']\nwhere = 'a > 1'\ntypes = { a = 'decimal(9,2)' }\n\
     masks = { b = { constant = 'x' } }\npartition_by = ['bucket(16, id)']\n",
];

#[test]
fn a_settings_file() {
    let folder = tempfile::tempdir().unwrap();
    Fuzz::of(SAMPLES).text(|rest| {
        let settings = Settings::parse(&format!("{ENDS}{rest}"), &folder.path().join("w.toml"));
        let settings = settings.and_then(Settings::without_conflicts);
        let Ok(settings) = settings.inspect_err(|error| assert_eq!(error.kind, ErrorKind::Settings)) else {
            return false;
        };
        // The engine waits for multiples of it.
        for interval in settings.pipelines.values().filter_map(|pipeline| pipeline.commit_interval) {
            assert!(interval.checked_mul(4).is_some());
        }
        true
    });
}

#[test]
fn globs_get_samples() {
    Fuzz::of(["a*b ?é* orders *_20??"]).sparingly().text(|text| {
        let samples = super::samples::samples(&BTreeSet::from_iter(text.split(' ')));
        assert!(samples.iter().all(|name| !name.is_empty() && !name.contains('.')));
        !samples.is_empty()
    });
}

#[test]
fn long_globs_take_little_memory() {
    for glob in ["*_2".repeat(2000), "*".repeat(16_000) + "a"] {
        assert!(wakeline_fuzz::is_frugal(|| drop(super::samples::samples(&[&*glob].into()))));
    }
}
