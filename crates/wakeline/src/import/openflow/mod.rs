//! Snowflake Openflow's connectors for PostgreSQL, SQL Server and Oracle.

mod contexts;
#[cfg(test)]
mod fuzz;
mod snowflake;
mod table_regex;
mod tables;

use wakeline_core::Result;
use wakeline_engine::Schedule;

use super::address::{Address, Engine};
use super::documents::Document;
use super::draft::{Draft, Kind};
use super::fields::Fields;
use super::pipeline::{self, CHANGES_ONLY};
use super::refusal;
use super::section::Section;

pub(super) fn import(documents: &[Document], draft: &mut Draft) -> Result<()> {
    for connector in contexts::connectors(documents, &draft.notes) {
        draft.attempt(&connector.place, |draft| {
            let mut parameters = Fields::new(connector.place.clone(), connector.parameters?, &draft.notes)?;
            let name = draft.job_name(&connector.name);
            translate(&mut parameters, &name, draft)
        });
    }
    Ok(())
}

fn translate(from: &mut Fields, name: &str, draft: &mut Draft) -> Result<()> {
    let (prefix, engine, mut address) = address(from, draft)?;
    let home = address.as_ref().and_then(|address| address.database.clone());
    let mut keys = Section::default();
    keys.set("conventions", "openflow");
    let (pipelines, has_two_parts) = tables::by_database(from, engine, home.as_deref())?;
    snowflake::namespace(from, has_two_parts, &mut keys)?;

    let mut source = Section::default();
    let user = from.text_if_shown(from.among([&format!("{prefix} Username"), &format!("{prefix} User")]));
    let url = match &mut address {
        Some(address) => {
            address.user = user.or(address.user.take());
            if engine == Engine::SqlServer && home.is_none() {
                address.database = pipelines.keys().flatten().next().cloned();
            }
            address.url(draft, name, None)
        }
        None => engine.variable(draft, name, &format!("the source of {name}")),
    };
    source.set("url", url);
    from.secret(&format!("{prefix} Password"));
    if !address.is_some_and(|address| address.is_managed()) {
        let holds = format!("the password for the source of {name}");
        source.set("password", draft.variable(&format!("{name}_password"), &holds));
    }
    for driver in ["JDBC Driver", "Driver"] {
        from.leave(&format!("{prefix} {driver}"), "Wakeline needs no driver");
    }

    let is_changes_only = ingestion(from, &mut keys)?;
    match engine {
        Engine::Postgres => postgres(from, &mut source, is_changes_only.then_some(&mut keys))?,
        Engine::SqlServer => sql_server(from, &mut source),
        Engine::Oracle => oracle(from)?,
    }
    let source = draft.add(Kind::Source, name, source);
    let destination = snowflake::destination(from, engine, name, draft)?;
    let destination = draft.add(Kind::Destination, name, destination);
    let is_alone = pipelines.len() == 1;
    for (database, mut pipeline) in pipelines {
        pipeline.keys = keys.clone();
        pipeline.keys.set_if_any("database", database.as_ref());
        let name = if is_alone { name.into() } else { format!("{name}_{}", database.unwrap_or_default()) };
        pipeline.add_to(draft, &name, &source, &destination)?;
    }
    Ok(())
}

/// How the source's parameters begin, its kind, and its address unless the export hides that.
fn address(from: &mut Fields, draft: &Draft) -> Result<(&'static str, Engine, Option<Address>)> {
    for (prefix, engine) in [
        ("PostgreSQL", Some(Engine::Postgres)),
        ("Postgres", Some(Engine::Postgres)),
        ("SQLServer", Some(Engine::SqlServer)),
        ("Oracle", Some(Engine::Oracle)),
        ("Source Database", None),
    ] {
        let key = format!("{prefix} Connection URL");
        if from.has(&key) {
            let parsed = from.text_if_shown(&key).map(|url| Address::parse(&url, &from.at(&key), &draft.notes));
            let address = parsed.transpose()?;
            let engine = address.as_ref().map(|address| address.engine).or(engine);
            return Ok((prefix, engine.ok_or_else(|| refusal(format!("the export hides its {key}")))?, address));
        }
    }
    Err(refusal("it has no Connection URL for PostgreSQL, SQL Server or Oracle"))
}

/// Returns whether it makes no copy.
fn ingestion(from: &mut Fields, keys: &mut Section) -> Result<bool> {
    const SCHEDULE: &str = "Merge Task Schedule CRON";
    const KIND: &str = "Ingestion Type";
    if let Some(cron) = from.text(SCHEDULE)? {
        match Schedule::parse(&cron, None) {
            Ok(_) => keys.set("schedule", cron),
            Err(error) => {
                from.note_left(SCHEDULE, &format!("{}. Without a `schedule`, merges are continuous", error.cause));
            }
        }
    }
    let workers = from.among(["Concurrent Snapshot Queries", "Concurrent Select Queries For Snapshot"]);
    pipeline::copy_workers(from, workers, keys)?;
    match &*from.word(KIND)? {
        "" | "full" => Ok(false),
        "incremental" => {
            keys.set("snapshot", "never");
            from.note_difference(KIND, CHANGES_ONLY);
            Ok(true)
        }
        _ => Err(refusal(format!("its {KIND} is neither full nor incremental"))),
    }
}

fn postgres(from: &mut Fields, source: &mut Section, changes_only: Option<&mut Section>) -> Result<()> {
    let key = from.among(["Publication Name", "Source Database Publication Name"]);
    if let Some(publication) = from.text(key)? {
        source.set("publication", publication);
        let reason = "Wakeline refuses one with `publish_via_partition_root`. Turn that off once Openflow has stopped";
        from.note_difference(key, reason);
    }
    from.leave("Table Key Configuration Service", "its keys are not parameters. Give each of those tables a `key`");
    pipeline::slot(from, "Replication Slot Name", changes_only)
}

fn sql_server(from: &mut Fields, source: &mut Section) {
    // Only these tell the two connectors apart.
    for (key, capture) in [("Starting CDC Position", "cdc"), ("Starting Change Tracking Position", "change_tracking")] {
        if let Some(position) = from.text_if_shown(key) {
            source.set("capture", capture);
            if !position.eq_ignore_ascii_case("latest") {
                from.note_left(key, "Wakeline reads the changes from its own first start");
            }
        }
    }
}

fn oracle(from: &mut Fields) -> Result<()> {
    const TLS: &str = "Oracle SSL Mode";
    if !matches!(&*from.word(TLS)?, "" | "disabled") {
        from.note_left(TLS, "the connection is encrypted only if `url` asks for tcps");
    }
    from.leave("Oracle Wallet Filename", "name the wallet's folder in `url`, as wallet_location");
    for key in ["XStream Out Server Name", "XStream Out Server URL"] {
        from.leave(key, "Wakeline reads the log with LogMiner. `wakeline setup` prints the grants for that");
    }
    Ok(())
}
