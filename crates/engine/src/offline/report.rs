use std::collections::BTreeSet;

use wakeline_core::{Error, Output, Result, TableName};

use crate::status::{headroom_warning, keeping_warnings, seconds_since};
use crate::stored::{new_entry, own_checkpoint};
use crate::{PipelineStatus, Plan, State, TableStatus};

/// The status as the destination has it, with what the source can add if it answers.
pub fn report(plan: &Plan) -> Result<PipelineStatus> {
    let record = plan.destination.load_record(&plan.name)?;
    let live =
        || Ok::<_, Error>((plan.source.describe(&plan.selection)?, plan.source.log_end()?, plan.source.log_held()?));
    let (described, log_end, log_held_bytes, error) = match live() {
        Ok((described, end, held)) => (described, Some(end), held, None),
        Err(error) => (Vec::new(), None, None, Some(error)),
    };
    let recorded = record.iter().flat_map(|record| &record.tables).map(|table| &table.name);
    let names: BTreeSet<&TableName> = recorded.chain(described.iter().map(|table| &table.name)).collect();
    let status = |name: &TableName| {
        let stored = record.as_ref().and_then(|record| record.table(name));
        let hidden = record.as_ref().is_some_and(|record| record.hides_current);
        let (checkpoint, unusable) = own_checkpoint(plan, name, Output::Current, hidden)
            .map_or_else(|error| (None, Some(error)), |found| (found, None));
        let mut entry = stored.cloned().unwrap_or_else(|| new_entry(plan, record.as_ref(), name));
        entry.failed |= unusable.is_some();
        let state = State::of(checkpoint.as_ref(), &entry);
        let error = unusable.as_ref().or(stored.and_then(|stored| stored.error.as_ref()));
        let position =
            record.as_ref().zip(checkpoint.as_ref()).map(|(record, checkpoint)| record.position_of(name, checkpoint));
        let caught_up = state == State::IncrementalReplication
            && log_end.is_some()
            && position >= log_end
            && !checkpoint.as_ref().is_some_and(|stored| stored.is_pending);
        TableStatus {
            estimated_rows: described.iter().find(|table| table.name == *name).and_then(|table| table.estimated_rows),
            lag_seconds: if caught_up { Some(0.0) } else { entry.as_of.filter(|_| !entry.dropped).map(seconds_since) },
            ..TableStatus::new(name.to_string(), state, checkpoint.as_ref(), error)
        }
    };
    let headroom = error.is_none().then(|| plan.source.log_headroom().ok()).flatten().flatten();
    let warnings = headroom.and_then(headroom_warning).into_iter().collect();
    let keeping = error.is_none().then(|| plan.source.keeping().ok()).flatten().unwrap_or_default();
    let error = error.or(record.as_ref().and_then(|record| record.trouble.clone()));
    let mut status = PipelineStatus {
        pipeline: plan.name.clone(),
        warnings,
        log_held_bytes,
        remedy: error.as_ref().and_then(|error| error.remedy.clone()),
        error: error.map(|error| error.cause),
        tables: names.into_iter().filter(|name| plan.selection.matches(name)).map(status).collect(),
        ..PipelineStatus::default()
    };
    status.warnings.extend(keeping_warnings(keeping, status.greatest_lag()).map(|(_, warning)| warning));
    Ok(status.with_keeping(keeping))
}
