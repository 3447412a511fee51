//! What `wakeline check` says about Snowflake. None of it wakes a warehouse.

use std::collections::HashMap;

use wakeline_core::{Error, Finding, Result};

use crate::account::Line;
use crate::names::{OWN_SCHEMA, resolved, spelled};

const MOST_PIPES: usize = 50_000;
const MOST_CHANNELS: usize = 2000;
/// Some SHOW commands stop here.
const MOST_SHOWN: usize = 10_000;
const SEE_SETUP: &str = "`wakeline setup` prints the grants; have an administrator run them.";

pub fn check(line: &Line) -> Vec<Finding> {
    let info = match line.session() {
        Ok(session) => session.info.clone(),
        Err(error) => return vec![error.into()],
    };
    let got = |key: &str| info[key].as_str().filter(|name| !name.is_empty());
    let (options, role) = (line.options(), got("roleName").unwrap_or_default());
    let mut findings = vec![Finding::ok(format!("logged in to Snowflake as {}, with role {role}", options.user))];
    let lacks = |what: String| {
        Err(Error::blocked(format!("{what} does not exist, or role {role} lacks USAGE on it"), SEE_SETUP))
    };
    let mut note = |outcome: Result<Vec<Finding>>| findings.extend(outcome.unwrap_or_else(|error| vec![error.into()]));
    note(match (got("warehouseName"), &options.warehouse) {
        (Some(name), _) => check_warehouse(line, name),
        (None, Some(name)) => lacks(format!("warehouse {}", resolved(name))),
        (None, None) => Err(Error::blocked("the user has no default warehouse", "Set `warehouse`.")),
    });
    note(match got("databaseName") {
        Some(_) => check_grants(line, role),
        None => lacks(format!("database {}", line.account.link.database)),
    });
    if options.streams() {
        note(line.account.streams.check().and_then(|()| check_limits(line)));
    }
    findings
}

fn check_warehouse(line: &Line, name: &str) -> Result<Vec<Finding>> {
    let all = line.run("SHOW WAREHOUSES")?.named(["name", "auto_suspend", "auto_resume"])?;
    let Some([_, suspend, resume]) = all.iter().find(|[other, ..]| other == name) else { return Ok(Vec::new()) };
    let remedy = format!("ALTER WAREHOUSE {} SET AUTO_SUSPEND = 60 AUTO_RESUME = TRUE;", spelled(name));
    Ok(vec![match suspend.parse::<u32>() {
        _ if resume != "true" => Finding::warning(format!("warehouse {name} does not resume by itself"), remedy),
        Ok(1..=300) => Finding::ok(format!("warehouse {name} suspends after {suspend} idle seconds")),
        _ => Finding::warning(format!("warehouse {name} runs on for over five minutes after each merge"), remedy),
    }])
}

fn check_grants(line: &Line, role: &str) -> Result<Vec<Finding>> {
    let database = &line.account.link.database;
    let grants =
        line.run(&format!("SHOW GRANTS TO ROLE {}", spelled(role)))?.named(["privilege", "granted_on", "name"])?;
    let has = |wanted: &str, kind: &str, object: &str| {
        let allows = |privilege: &str| privilege == wanted || privilege == "OWNERSHIP";
        grants.iter().any(|[privilege, on, name]| allows(privilege) && on == kind && name == object)
    };
    if has("CREATE SCHEMA", "DATABASE", &spelled(database)) {
        return Ok(vec![Finding::ok(format!("role {role} may create schemas in {database}"))]);
    }
    let lack = format!("role {role} lacks CREATE SCHEMA on database {database}");
    let has_own_schema = has("CREATE TABLE", "SCHEMA", &format!("{}.{OWN_SCHEMA}", spelled(database)));
    Ok(vec![match grants.iter().any(|[_, on, _]| on.ends_with("ROLE")) {
        true => Finding::warning(format!("{lack}, unless it inherits that"), SEE_SETUP),
        false if has_own_schema => Finding::warning(format!("{lack}, so each schema must be made for it"), SEE_SETUP),
        false => Error::blocked(lack, SEE_SETUP).into(),
    }])
}

/// Each table takes one pipe with one channel, and another pair after each change of its columns.
fn check_limits(line: &Line) -> Result<Vec<Finding>> {
    let mut findings = vec![Finding::ok("Snowpipe Streaming accepts this user")];
    let pipes = line.run("SHOW PIPES IN ACCOUNT")?.named(["name"])?.len();
    if pipes >= MOST_PIPES * 4 / 5 || pipes == MOST_SHOWN {
        findings.push(Finding::warning(
            format!("the account has at least {pipes} of the {MOST_PIPES} pipes that it may; each journal takes one"),
            "Set `journal_retention`, drop journals that are no longer written, or use `ingest = \"stage\"`.",
        ));
    }
    let mut channels = HashMap::<[String; 3], usize>::new();
    for table in line.run("SHOW CHANNELS IN ACCOUNT")?.named(["database_name", "schema_name", "table_name"])? {
        *channels.entry(table).or_default() += 1;
    }
    findings.extend(channels.into_iter().filter(|(_, count)| *count >= MOST_CHANNELS * 4 / 5).map(|(table, count)| {
        let message = format!("{} has {count} of the {MOST_CHANNELS} channels that a pipe may", table.join("."));
        Finding::warning(message, "Drop the channels that are no longer used. Wakeline needs one for each journal.")
    }));
    Ok(findings)
}
