//! Reads a pipeline's record and checkpoints, and refuses those that are another's.

use wakeline_core::{
    Checkpoint, Error, ErrorKind, Finding, Origin, Output, Pause, PipelineRecord, Result, TableName, TableRecord,
};

use crate::Plan;

pub(crate) fn record_or_new(plan: &Plan, origin: &Origin) -> Result<PipelineRecord> {
    Ok(plan.destination.load_record(&plan.name)?.unwrap_or_else(|| PipelineRecord::new(&plan.name, origin.clone())))
}

pub(crate) fn require_own(plan: &Plan, checkpoint: &Checkpoint, output: Output) -> Result<()> {
    if checkpoint.pipeline != plan.name {
        let cause = format!("its destination table belongs to pipeline {}", checkpoint.pipeline);
        return Err(Error::blocked(cause, "Give this pipeline that name, or another `namespace`."));
    }
    if checkpoint.output != output {
        let cause = "a source table has the name of another's journal or history";
        return Err(Error::blocked(
            cause,
            "List one of them in exclude_tables, or give it a pipeline and a `namespace` of its own.",
        ));
    }
    Ok(())
}

pub(crate) fn own_checkpoint(
    plan: &Plan,
    table: &TableName,
    output: Output,
    hidden: bool,
) -> Result<Option<Checkpoint>> {
    let checkpoint = plan.destination.load_checkpoint(&output.table(table, hidden))?;
    checkpoint.iter().try_for_each(|checkpoint| require_own(plan, checkpoint, output)).map(|()| checkpoint)
}

/// For a table that the record does not list yet.
pub(crate) fn new_entry(plan: &Plan, record: Option<&PipelineRecord>, name: &TableName) -> TableRecord {
    let pause = if record.is_some_and(|record| record.paused) { Pause::ByUser } else { Pause::No };
    let is_newcomer = record.is_some_and(|record| record.selection == Some(plan.selection.fingerprint()));
    TableRecord { pause, is_newcomer, ..TableRecord::new(name.clone()) }
}

pub(crate) fn require_same_database(record: &PipelineRecord, origin: &Origin) -> Result<()> {
    if record.origin.database == origin.database {
        return Ok(());
    }
    let cause = format!(
        "the destination was filled from another database ({}, not {})",
        record.origin.database, origin.database
    );
    let remedy = "Correct the source's URL. If this database is the right one, run `wakeline resync --all`.";
    Err(Error::new(ErrorKind::Gap, cause).with_remedy(remedy))
}

/// Holds on the log that Wakeline made under earlier settings.
pub(crate) fn abandoned_logs(plan: &Plan, record: &PipelineRecord) -> Vec<Finding> {
    let is_abandoned = |name: &&String| **name != plan.source.log_name() && plan.source.has_log(name) == Ok(true);
    let finding = |name| {
        let message =
            format!("{name} was made for this pipeline, is no longer used, and keeps the source's log without end");
        Finding::warning(message, "Drop it in the source. `wakeline teardown` would too, along with the one in use.")
    };
    record.made_logs.iter().filter(is_abandoned).map(finding).collect()
}
