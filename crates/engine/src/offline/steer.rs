//! Orders that change the pipeline's record.

use wakeline_core::{
    ErrorKind, Lease, Origin, Output, PipelineRecord, Position, Result, Selection, Standing, TableName,
};

use crate::ownership::claim;
use crate::pipeline::backlog;
use crate::stored::{new_entry, own_checkpoint, require_same_database};
use crate::{Action, Plan};

/// Leaves an order for the next run, about these tables or all. Returns those that it applies to.
///
/// A resync of all also accepts a source that is another database than before, or was restored.
pub fn steer(plan: &Plan, action: Action, only: Option<&Selection>) -> Result<Vec<TableName>> {
    let origin = plan.source.origin();
    // This waits for a process that is ending, whose last record must not be overwritten by an earlier one.
    if origin.is_ok() {
        plan.source.log_start()?;
    }
    let (mut record, origin) = match (plan.destination.load_record(&plan.name)?, origin) {
        (Some(record), Err(error)) if error.kind == ErrorKind::Passing && action != Action::Resync => (record, None),
        (Some(record), origin) => (record, Some(origin?)),
        (None, origin) => (PipelineRecord::new(&plan.name, origin.clone()?), Some(origin?)),
    };
    if let Some(origin) = origin {
        for table in plan.source.describe(&plan.selection)? {
            if record.table(&table.name).is_none() {
                record.tables.push(new_entry(plan, Some(&record), &table.name));
            }
        }
        if action == Action::Resync && only.is_none() && !continues(plan, &record, &origin)? {
            (record.origin, record.released, record.trouble) = (origin, Position(0), None);
            for table in &mut record.tables {
                (table.standing, table.position, table.id) = (Standing::LetGo, Position(0), None);
            }
        }
    }
    let mut chosen = Vec::new();
    for table in record.tables.iter_mut().filter(|table| only.is_none_or(|only| only.matches(&table.name))) {
        table.pause = action.pause_after(table.pause);
        table.resync |= action == Action::Resync;
        if action != Action::Pause {
            (table.failed, table.error) = (false, None);
        }
        chosen.extend((only.is_some() || !table.dropped).then(|| table.name.clone()));
    }
    if only.is_none() && action != Action::Resync {
        record.paused = action == Action::Pause;
    }
    if only.is_none() || !chosen.is_empty() {
        claim(plan, &mut record, None)?;
    }
    Ok(chosen)
}

/// Whether the source's log continues all that the destination has seen of it.
fn continues(plan: &Plan, record: &PipelineRecord, origin: &Origin) -> Result<bool> {
    let mut furthest = record.released;
    for table in &record.tables {
        furthest = furthest.max(table.position);
        for output in Output::ALL {
            let Ok(Some(stored)) = own_checkpoint(plan, &table.name, output, record.hides_current) else { continue };
            furthest = furthest
                .max(stored.durable)
                .max(stored.reread_at)
                .max(stored.copy.and_then(|copy| copy.until).unwrap_or_default());
        }
    }
    let history = || plan.source.verify_history(&record.origin.lineage, furthest);
    match require_same_database(record, origin).and_then(|()| history()) {
        Err(error) if error.kind == ErrorKind::Gap => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Removes what Wakeline made in the source, and names it. The destination's tables stay.
pub fn teardown(plan: &Plan) -> Result<Vec<String>> {
    let mut record = plan.destination.load_record(&plan.name)?;
    let removed = plan.source.teardown(&record.as_ref().map(|record| record.made_logs.clone()).unwrap_or_default())?;
    let defers = plan.destination.capabilities().defers;
    if let Some(record) = record.as_mut().filter(|record| defers || !record.made_logs.is_empty()) {
        record.made_logs.clear();
        let lease = Lease { pipeline: plan.name.clone(), epoch: claim(plan, record, None)?, memory: 0 };
        for table in record.tables.iter().filter(|_| defers) {
            let shown = backlog::show(plan, &lease, &Output::Current.table(&table.name, record.hides_current));
            shown.err().inspect(|error| backlog::warn(&table.name, error));
        }
    }
    Ok(removed)
}
