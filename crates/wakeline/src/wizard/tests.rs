use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use wakeline_core::TableName;

use super::*;

fn draft(url: &str, pipeline: serde_json::Value) -> Draft {
    let destination = json!({"name": "lake", "keys": {"type": "iceberg", "warehouse": "./lake"}});
    let source = json!({"name": "shop", "url": url});
    serde_json::from_value(json!({"source": source, "destination": destination, "pipeline": pipeline})).unwrap()
}

fn file_with(text: &str) -> (tempfile::TempDir, SettingsFile) {
    let folder = tempfile::tempdir().unwrap();
    let file = SettingsFile::new(&folder.path().join("wakeline.toml"));
    std::fs::write(&file.path, text).unwrap();
    (folder, file)
}

fn text(file: &SettingsFile) -> String {
    std::fs::read_to_string(&file.path).unwrap()
}

#[test]
fn a_password_in_any_spelling_goes_to_a_private_file() {
    for url in [
        "postgres://app:hunter2@db/shop",
        "postgres://app@db/shop?sslmode=require&password=hunter2",
        "jdbc:sqlserver://db;databaseName=shop;user=app;password=hunter2",
        "Server=db;Database=shop;User Id=app;Password=hunter2${HOME}",
    ] {
        let (folder, file) = file_with("");
        file.save(&draft(url, json!({}))).unwrap();
        assert!(!text(&file).contains("hunter2"), "{url}");
        assert_eq!(Settings::read(&file.path).unwrap().sources["shop"].url, url);
        let mode = |path| folder.path().join(path).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode("secrets"), mode("secrets/shop.url")), (0o700, 0o600));
        assert_eq!(std::fs::read_to_string(folder.path().join("secrets/.gitignore")).unwrap(), "\n/shop.url");
    }
}

#[test]
fn a_password_in_a_destinations_url_goes_to_a_private_file() {
    let (_folder, file) = file_with("");
    let mut draft = draft("postgres://app@db/shop", json!({}));
    let keys = json!({"type": "postgres", "url": "postgres://app:hunter2@dw/marts"});
    draft.destination.as_mut().unwrap().keys = serde_json::from_value(keys).unwrap();
    assert_eq!(file.secret_files(&draft).unwrap(), ["secrets/lake.url"]);
    file.save(&draft).unwrap();
    assert!(!text(&file).contains("hunter2") && Settings::read(&file.path).is_ok());
}

#[test]
fn what_the_user_wrote_stays_as_it_was() {
    let before = "\u{feff}# mine\r\n[runtime]   # too\r\nmemory = '1GiB'";
    let (_folder, file) = file_with(before);
    file.save(&draft("postgres://app@db:5433/shop?sslmode=require", json!({}))).unwrap();
    let after = text(&file);
    assert!(
        after.starts_with(before) && after.contains("db:5433") && !after.replace("\r\n", "").contains('\n'),
        "{after}"
    );
}

#[test]
fn names_stay_text() {
    let (_folder, file) = file_with("");
    let names = ["a*", "b.c", "${HOME}", "x\"]\n[y", "'''"];
    let tables = names.map(|name| format!("s.{name}"));
    let columns = json!({"s.x\"]\n[y": ["${file:nothing}"]});
    file.save(&draft("sqlserver://app@db/shop", json!({"tables": tables, "exclude_columns": columns}))).unwrap();
    let plans = wiring::plans(&Settings::read(&file.path).unwrap(), &Stop::default()).unwrap();
    let is_chosen = |name: &&str| plans[0].selection.matches(&TableName::new("s", *name));
    assert_eq!(plans.len(), 1);
    assert!(names.iter().all(is_chosen) && !["ab", "bxc"].iter().any(is_chosen));
}

#[test]
fn a_draft_that_cannot_run_leaves_nothing_behind() {
    let (folder, file) = file_with("# mine\n");
    let refusal = |draft: Draft| file.save(&draft).unwrap_err().cause;
    let with = |pipeline| draft("postgres://app:secret@db/shop", pipeline);
    assert!(refusal(with(json!({"schedule": "often"}))).starts_with("not a schedule"));
    assert_eq!(refusal(with(json!({"name": "../up"}))), "that is no name for a pipeline");
    assert_eq!(refusal(with(json!({"tables": []}))), "no table is chosen");
    for (key, cause) in [("token_file", "cannot be set here"), ("private_key", "not PEM text")] {
        let mut reading = with(json!({}));
        reading.destination.as_mut().unwrap().keys.insert(key.into(), "some/file".into());
        assert!(refusal(reading).contains(cause));
    }
    assert_eq!((&*text(&file), folder.path().read_dir().unwrap().count()), ("# mine\n", 1));
}

#[test]
fn a_default_does_not_add_to_the_chosen_tables() {
    let (_folder, file) = file_with("[defaults]\ntable_regex = '.*'\n");
    let refusal = file.save(&draft("postgres://app@db/shop", json!({"tables": ["s.t"]}))).unwrap_err();
    assert!(refusal.cause.contains("not chosen"));
}

#[test]
fn new_rates_keep_the_comments_beside_the_old() {
    let (_folder, file) =
        file_with("# mine\n[rates]\n# ours\nper_credit = 3 # list\nhosting_per_month = 40\ncurrency = 'EUR'\n");
    let tiers = json!([{"above": 5, "per_million_rows": 1}]);
    let rates =
        json!({"per_credit": 2.5, "hosting_per_month": 40, "connectors": {"a b": {"tiers": tiers}, "free": {}}});
    let rates: Rates = serde_json::from_value(rates).unwrap();
    file.set_rates(&rates).unwrap();
    let after = text(&file);
    assert!(after.starts_with("# mine\n[rates]\n# ours\nper_credit = 2.5 # list\nhosting_per_month = 40\n"), "{after}");
    assert!(Settings::read(&file.path).unwrap().rates == rates, "{after}");

    let rates: Rates = serde_json::from_value(json!({"currency": "${HOME}"})).unwrap();
    file.set_rates(&rates).unwrap();
    assert!(Settings::read(&file.path).unwrap().rates == rates);
}
