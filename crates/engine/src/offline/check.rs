//! What stands in a pipeline's way.

use std::collections::HashMap;
use std::time::Duration;

use wakeline_core::{Error, Finding, Output, Result, Severity, SourceTable, TableName};

use crate::Plan;
use crate::shape::{Past, Shape};
use crate::stored::{abandoned_logs, own_checkpoint, require_same_database};

/// Every unmet prerequisite. Changes nothing.
pub fn check(plan: &Plan) -> Vec<Finding> {
    let mut findings = plan.source.check();
    let reachable = findings.iter().any(|finding| finding.severity == Severity::Ok);
    findings.extend(plan.destination.check());
    if reachable && let Err(error) = check_tables(plan, &mut findings) {
        // A destination that cannot be reached has said so already.
        let is_news = !findings.iter().any(|finding| finding.message == error.cause);
        findings.extend(is_news.then(|| error.into()));
    }
    findings
}

/// Changes that wait for a commit must still be in the source after a crash.
fn short_retention(plan: &Plan, retention: Duration) -> Option<Finding> {
    const WEEKEND: Duration = Duration::from_secs(60 * 3600);
    let defers = plan.destination.capabilities().defers && !plan.outputs.journal && !plan.outputs.history;
    let wait = if defers { plan.timing.commit } else { plan.longest_wait() };
    let kept = format!("the source keeps changes for {} minutes", retention.as_secs() / 60);
    let remedy = plan.source.retention_remedy(wait + WEEKEND);
    if retention <= wait {
        Some(Error::blocked(format!("{kept}, and commits are up to {} apart", wait.as_secs() / 60), remedy).into())
    } else {
        let message = format!("{kept}, so an outage over a weekend would end in a new copy");
        (retention < wait + WEEKEND).then(|| Finding::warning(message, remedy))
    }
}

const SEE_RULES: &str = "Check the pipeline's settings; docs/choosing-data.md explains them.";

/// The selected tables, each with what stands in its way. Asks only the source.
pub fn inspect_tables(plan: &Plan) -> Result<Vec<(SourceTable, Vec<Finding>)>> {
    let mut lookalikes = HashMap::<String, Vec<TableName>>::new();
    let inspect = |table: SourceTable| {
        let shape = Shape::new(plan, table.clone(), Past::none());
        let earlier = lookalikes.entry(table.name.name.to_uppercase()).or_default();
        let collision = earlier.iter().find(|other| plan.destination.is_one_place(other, &table.name)).map(|other| {
            let remedy = "List one of them in exclude_tables, or give it a pipeline and a `namespace` of its own.";
            Error::blocked(format!("it would have the same name in the destination as {other}"), remedy)
        });
        earlier.push(table.name.clone());
        let problems = [collision, table.problem.clone(), table.unreadable.clone(), shape.as_ref().err().cloned()];
        let warnings =
            shape.iter().flat_map(|shape| &shape.warnings).map(|warning| Finding::warning(warning, SEE_RULES));
        let problems = problems.into_iter().flatten().map(Finding::from);
        let findings = problems.chain(table.warnings.clone()).chain(warnings).collect();
        (table, findings)
    };
    Ok(plan.source.describe(&plan.selection)?.into_iter().map(inspect).collect())
}

fn check_tables(plan: &Plan, findings: &mut Vec<Finding>) -> Result<()> {
    if let (Some(record), Ok(origin)) = (plan.destination.load_record(&plan.name)?, plan.source.origin()) {
        let continues = require_same_database(&record, &origin)
            .and_then(|()| plan.source.verify_history(&record.origin.lineage, record.released));
        findings.extend(continues.err().map(Finding::from));
        findings.extend(abandoned_logs(plan, &record));
    }
    findings.extend(plan.source.keeping()?.retention.and_then(|retention| short_retention(plan, retention)));
    let (tables, mut ready) = (inspect_tables(plan)?, 0);
    for (table, own) in &tables {
        let layout = Shape::new(plan, table.clone(), Past::none());
        let outputs = layout.iter().flat_map(|shape| shape.followers.iter().copied()).chain([Output::Current]);
        let taken = outputs.filter_map(|output| own_checkpoint(plan, &table.name, output, !plan.outputs.current).err());
        let all: Vec<Finding> = taken.map(Finding::from).chain(own.iter().cloned()).collect();
        ready += usize::from(all.iter().all(|finding| finding.severity != Severity::Failure));
        let about = |finding: Finding| Finding { message: format!("{}: {}", table.name, finding.message), ..finding };
        findings.extend(all.into_iter().map(about));
    }
    let names: Vec<&TableName> = tables.iter().map(|(table, _)| &table.name).collect();
    let unmatched = plan.rules.unmatched(&plan.database, &names);
    findings.extend(unmatched.into_iter().map(|message| Finding::warning(message, SEE_RULES)));
    for pattern in plan.selection.unmatched(&names) {
        let remedy =
            "Write it as schema.table, in the case that the database uses. A partition goes by its parent's name.";
        findings.push(Error::blocked(format!("no table matches {pattern:?}"), remedy).into());
    }
    findings.push(match tables.len() {
        0 => Finding::warning("there is no table to replicate", "Check the database in the source's URL."),
        all => Finding::ok(format!("{ready} of {all} tables are ready")),
    });
    Ok(())
}
