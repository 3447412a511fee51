//! What the program tells editors and shells about itself, judged by theirs.

use std::process::Command;

use serde_json::{Value, json};
use wakeline_testkit::{Outcome, Running, python};

const SOUND: &str = r#"
    runtime = { memory = "1GiB", meter = false }
    sources.db = { url = "sqlserver://app@localhost/shop", capture = "change_tracking" }
    alerts.oncall = { type = "slack", url = "http://127.0.0.1/hook", lag = "1m" }
    rates.connectors.rows = { per_month = 5, tiers = [{ above = 10, per_million_rows = 1.5 }] }
    defaults = { source = "db", outputs = ["current", "journal"] }

    [destinations]
    out = { type = "iceberg", warehouse = "lake", readers = ["duckdb", "spark"], format_version = 3, case = "upper" }
    delta = { type = "delta", path = "delta", reader_grace = "2h", upkeep = false }
    files = { type = "files", path = "files", format = "csv", compression = "gzip", roll_size = "1MiB" }
    snow = { type = "snowflake", account = "a-b", user = "u", database = "d", token = "t", ingest = "stage" }
    sql = { type = "postgres", url = "postgres://app@localhost/copy", tables."s.t" = { into = "s.u" } }

    [pipelines.shop]
    destination = "out"
    copy_workers = 2
    deletes = "soft"
    table.t = { where = "a > 1", key = ["a"], masks = { b = "null", c = { constant = "x" } }, types = { d = "text" } }
"#;

/// Each spoils [`SOUND`].
const SLIPS: [(&str, &str); 14] = [
    ("meter = false", "meter = 'no'"),
    ("memory = \"1GiB\"", "memory = 1024"),
    ("capture =", "captures ="),
    ("type = \"slack\", ", ""),
    ("above = 10, ", ""),
    ("\"journal\"]", "\"log\"]"),
    ("type = \"iceberg\", ", ""),
    ("format_version = 3", "format_version = 4"),
    ("upkeep = false", "roll_size = '1MiB'"),
    ("\"gzip\"", "\"zip\""),
    ("user = \"u\", ", ""),
    ("copy_workers = 2", "copy_workers = 0"),
    ("\"soft\"", "\"gentle\""),
    ("b = \"null\"", "b = \"constant\""),
];

fn wakeline(arguments: &[&str]) -> Outcome {
    Running::start(Command::new(env!("CARGO_BIN_EXE_wakeline")).args(arguments).env_clear()).wait()
}

fn complaints(files: &[String], fragments: &[String]) -> Vec<Value> {
    let request = json!({"schema": wakeline(&["schema"]).json(), "files": files, "fragments": fragments});
    let answer = Running::start_with_input(&mut python("schema_check.py"), &request.to_string()).wait();
    serde_json::from_value(answer.expect(0, &[]).json()).unwrap()
}

#[test]
fn the_schema_and_the_program_judge_settings_alike() {
    let mut files = vec![SOUND.to_owned()];
    files.extend(SLIPS.map(|(right, wrong)| SOUND.replacen(right, wrong, 1)));
    let file = tempfile::NamedTempFile::new().unwrap();
    for (index, (text, complaint)) in files.iter().zip(complaints(&files, &[])).enumerate() {
        assert_eq!(complaint.is_null(), index == 0, "{complaint} for {text}");
        std::fs::write(&file, text).unwrap();
        wakeline(&["setup", "out", "-c", file.path().to_str().unwrap()]).expect(if index == 0 { 0 } else { 2 }, &[]);
    }
}

#[test]
fn the_examples_in_the_manual_meet_the_schema() {
    let list = |folder| std::fs::read_dir(format!("{}/../../{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let pages = ["docs", "docs/guides"].into_iter().flat_map(list);
    let pages = pages.map(|page| page.unwrap().path()).filter(|page| page.extension().is_some_and(|it| it == "md"));
    let manual: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let examples: Vec<String> =
        Vec::from_iter(manual.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.into()));
    assert!(examples.len() > 10);
    for (example, complaint) in examples.iter().zip(complaints(&[], &examples)) {
        assert!(complaint.is_null(), "{complaint} in\n{example}");
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let script = wakeline(&["completions", "bash"]).expect(0, &[]).stdout;
    let ask = "try() { COMP_WORDS=(wakeline \"$@\") COMP_CWORD=$#; _wakeline wakeline \"${!#}\" ''; echo $COMPREPLY; }";
    let input = format!("{script}\n{ask}\ntry tear\ntry run --take");
    let answer = Running::start_with_input(&mut Command::new("bash"), &input).wait();
    assert_eq!(answer.stdout, "teardown\n--take-over-after\n");
}
