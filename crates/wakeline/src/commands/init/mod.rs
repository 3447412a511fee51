//! The console's setup, as questions in the terminal.

mod prompt;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;

use wakeline_console::{Checked, DestinationDraft, Draft, Editor, End, Existing, PipelineDraft, SourceDraft};
use wakeline_core::{ErrorKind, Result};

use self::prompt::{ask, choose, items, secret};
use super::check::{passes, print_finding};
use super::{Verdict, run};
use crate::cli::Scope;
use crate::settings::spelling::free_name;
use crate::settings::{SourceSettings, read_text};
use crate::terminal::{self, print};
use crate::wiring;
use crate::wizard::{SettingsFile, lake};

pub fn init(scope: &Scope) -> Result<Verdict> {
    let file = SettingsFile::new(scope.file());
    let existing = file.existing()?;
    let name = scope.new_pipeline()?.map(String::from);
    let mut draft = Draft { pipeline: PipelineDraft { name, ..Default::default() }, ..Draft::default() };
    let is_given = scope.from.is_some();
    if let Some((url, warehouse)) = scope.from.clone().zip(scope.to.as_ref()) {
        draft.source = new_source(url, None, &existing)?;
        draft.destination = Some(lake(&unlike(&existing.destinations, "lake"), &warehouse.to_string_lossy()));
        tables::take_all(&file.tables(&draft)?.tables, &mut draft.pipeline);
        file.preview(&draft)?.checked.findings.iter().for_each(print_finding);
    } else {
        interview(&file, &existing, &mut draft)?;
    }
    let secrets = file.secret_files(&draft)?;
    let pipeline = file.save(&draft)?;
    print(format_args!("\nPipeline {pipeline} is in {}.", scope.file().display()));
    secrets.iter().for_each(|secret| print(format_args!("Only you can read {secret}, which holds a secret.")));

    // A process that already runs the other pipelines would hold their locks.
    let may_start = !is_given && existing.pipelines.is_empty();
    if may_start && choose("Start it now?", &["yes", "no"]) == Ok("yes") {
        return run::run(scope, None, None);
    }
    print("To start it: `wakeline run`, or SIGHUP to the one that is running.");
    Ok(Verdict::Fine)
}

fn interview(file: &SettingsFile, existing: &Existing, draft: &mut Draft) -> Result<()> {
    print("1 of 4: the source");
    until_accepted(
        draft,
        |draft| ask_source(existing).map(|source| draft.source = source),
        |draft| file.check_source(draft),
    )?;
    print("\n2 of 4: the destination");
    let ask = |draft: &mut Draft| ask_destination(existing).map(|destination| draft.destination = Some(destination));
    until_accepted(draft, ask, |draft| file.check_destination(draft))?;
    print("\n3 of 4: tables and columns");
    let offered = file.tables(draft).inspect_err(terminal::report).map_or(Vec::new(), |offered| offered.tables);
    tables::choose(&offered, &mut draft.pipeline)?;
    print("\n4 of 4: outputs and schedule");
    let ask = |draft: &mut Draft| ask_outputs(&mut draft.pipeline, existing);
    until_accepted(draft, ask, |draft| file.preview(draft).map(|preview| preview.checked))
}

/// Asks again after each mistake.
fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(error) if error.kind != ErrorKind::Stopped => terminal::report(&error),
            outcome => return outcome,
        }
    }
}

fn until_accepted(
    draft: &mut Draft,
    ask: impl Fn(&mut Draft) -> Result<()>,
    check: impl Fn(&Draft) -> Result<Checked>,
) -> Result<()> {
    let mut attempt = || {
        ask(draft)?;
        loop {
            let Checked { findings, script } = check(draft)?;
            findings.iter().for_each(print_finding);
            if passes(&findings) {
                return Ok(true);
            }
            match choose("Now what?", &["retry", "edit", "script", "ignore"])? {
                "retry" => {}
                "script" => print(script.unwrap_or_default()),
                other => return Ok(other == "ignore"),
            }
        }
    };
    while !patiently(&mut attempt)? {}
    Ok(())
}

fn unlike(taken: &[End], wanted: &str) -> String {
    free_name(wanted, |name| taken.iter().any(|end| end.name == name))
}

/// One that the settings already have, if the user wants it.
fn reuse(ends: &[End]) -> Result<Option<String>> {
    if ends.is_empty() {
        return Ok(None);
    }
    let names: Vec<&str> = ends.iter().map(|end| &*end.name).collect();
    let answer = ask(&format!("Use one of {}, or a new one", names.join(", ")), "new")?;
    Ok(names.contains(&&*answer).then_some(answer))
}

/// Named after its database.
fn new_source(url: String, password: Option<String>, existing: &Existing) -> Result<SourceDraft> {
    let options = wiring::source_options(&SourceSettings { url: url.clone(), ..SourceSettings::default() }, None)?;
    let name: String =
        options.database().chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    Ok(SourceDraft { name: unlike(&existing.sources, &name), url: Some(url), password })
}

fn ask_source(existing: &Existing) -> Result<SourceDraft> {
    if let Some(name) = reuse(&existing.sources)? {
        return Ok(SourceDraft { name, ..SourceDraft::default() });
    }
    let url = ask("URL, as postgres://user@host/database, or the same with sqlserver:// or oracle://", "")?;
    let source = new_source(url, Some(secret("Password, unless the URL has it")?), existing)?;
    Ok(SourceDraft { name: ask("Name", &source.name)?, ..source })
}

fn ask_destination(existing: &Existing) -> Result<DestinationDraft> {
    if let Some(name) = reuse(&existing.destinations)? {
        return Ok(DestinationDraft { name, ..DestinationDraft::default() });
    }
    if choose("Kind", &["iceberg", "snowflake"])? == "iceberg" {
        return Ok(lake(&unlike(&existing.destinations, "lake"), &ask("Folder", "./lake")?));
    }
    let mut keys = BTreeMap::from([("type".to_owned(), "snowflake".to_owned())]);
    keys.insert("account".into(), ask("Account, as ORGANIZATION-ACCOUNT", "")?);
    for (key, question) in [("user", "User"), ("role", "Role"), ("database", "Database"), ("warehouse", "Warehouse")] {
        keys.insert(key.into(), ask(question, "WAKELINE")?);
    }
    match ask("Private key's file, or nothing for an access token", "")?.as_str() {
        "" => keys.insert("token".into(), secret("Token")?),
        path => {
            keys.insert("private_key".into(), read_text(Path::new(path), "Give the path of a PEM file.")?);
            keys.insert("private_key_passphrase".into(), secret("Its passphrase, if any")?)
        }
    };
    Ok(DestinationDraft { name: unlike(&existing.destinations, "snowflake"), keys })
}

fn ask_outputs(draft: &mut PipelineDraft, existing: &Existing) -> Result<()> {
    draft.outputs =
        Some(items(&ask("Outputs, of current, journal and history", "current")?).map(String::from).collect());
    draft.deletes = Some(choose("Deletes", &["hard", "soft"])?.into());
    let timing = ask("Commit every, such as 1m, or on a cron schedule", "5s")?;
    let is_interval = wakeline_core::parse_duration(&timing).is_ok();
    (draft.commit_interval, draft.schedule) = if is_interval { (Some(timing), None) } else { (None, Some(timing)) };
    // Only then can its tables be in the way of another pipeline's.
    if !existing.pipelines.is_empty() {
        draft.namespace =
            Some(ask("Namespace in the destination", "{schema}")?).filter(|template| template != "{schema}");
    }
    Ok(())
}
