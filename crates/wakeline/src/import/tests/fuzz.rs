//! Secrets are put in after the damage, which could otherwise move one to where a name belongs.

use std::sync::LazyLock;

use regex::Regex;
use wakeline_fuzz::Fuzz;

use super::*;
use crate::import::address::Address;

fn address_with_secrets(text: &str) -> String {
    static BEFORE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?i)(password|pwd)=['"{]?|^DefaultEndpoints.*AccountKey=|^https:.*\bsig=|^jdbc:oracle:thin:\w+[/:]"#,
        )
        .unwrap()
    });
    BEFORE_SECRET.replace_all(text, format!("${{0}}{SECRET}")).into()
}

/// `name` is the setting that `value` is for.
fn add_secrets(value: &mut Value, name: &str) {
    let ends_in = |words: &str| words.split(' ').any(|word| name.to_lowercase().ends_with(word));
    match value {
        Value::String(text) if text.is_empty() || text.starts_with("[parameters(") => {}
        Value::String(text) if ends_in("password token credential _key accountkey principalkey") => *text += SECRET,
        Value::String(text) if ends_in("url uri endpoint connectionstring") => *text = address_with_secrets(text),
        // OLake's `source_defined_primary_key` is a list, and no secret.
        Value::Array(items) => items.iter_mut().for_each(|item| add_secrets(item, "")),
        Value::Object(entries) => {
            let is_sensitive = entries.get("sensitive").is_some_and(|flag| flag == true);
            let own = entries.get("name").and_then(Value::as_str).unwrap_or(name).to_owned();
            for (key, inner) in entries {
                add_secrets(
                    inner,
                    if key != "value" {
                        key
                    } else if is_sensitive {
                        "password"
                    } else {
                        &own
                    },
                );
            }
        }
        _ => {}
    }
}

/// Each sample is the files of one export. Their names are not used.
pub fn exports(tool: Tool, samples: &[&[(&str, Value)]]) {
    let as_list = |files: &&[(&str, Value)]| Value::from_iter(files.iter().map(|(_, content)| content.clone()));
    Fuzz::of(samples.iter().map(|files| as_list(files).to_string().replace(SECRET, "x"))).sparingly().json(
        |mut all| {
            add_secrets(&mut all, "");
            let contents = all.as_array().cloned().unwrap_or(vec![all]);
            let names = Vec::from_iter((0..contents.len()).map(|index| format!("{index}.json")));
            let outcome = try_import(tool, &Vec::from_iter(names.iter().map(String::as_str).zip(contents)), &[]);
            outcome.inspect_err(|error| assert_eq!(error.kind, wakeline_core::ErrorKind::Settings)).is_ok()
        },
    );
}

#[test]
fn an_address_loses_its_secrets() {
    let samples = [
        "jdbc:postgresql://db:5432,[::1]/sh%20op?user=u&password=p&ssl=true&ApplicationName=a+b",
        r"jdbc:sqlserver://db\one:1433;databaseName=shop;user=u;password={p;}}q};encrypt=false",
        "Data Source=tcp:db,1433;Initial Catalog=shop;User ID=u;PWD='p;q';App=a",
        "jdbc:oracle:thin:scott/p@//db:1521/SALES?wallet_password=w&retry_count=2",
        "jdbc:oracle:thin:@(DESCRIPTION=(ADDRESS=(HOST=db)(PORT=1521))(CONNECT_DATA=(SID=XE)))",
    ];
    Fuzz::of(samples).text(|text| {
        let notes = Notes::default();
        let address = Address::parse(&address_with_secrets(text), "url", &notes);
        notes.report().not_carried.iter().for_each(|note| assert_no_secret(&note.line()));
        let Ok(address) = address.inspect_err(|error| assert_no_secret(&error.to_string())) else { return false };
        let mut draft = Draft::new(Path::new("w.toml"), None, &notes);
        assert_no_secret(&address.url(&mut draft, "shop", None).0);
        true
    });
}
