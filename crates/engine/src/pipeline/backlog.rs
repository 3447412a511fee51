//! Shows what a destination that defers already holds, when the table's usual commits will not.
//!
//! The source's log for that work is gone, so it must not wait for a table that has stopped or a source that is away.

use std::time::Instant;

use wakeline_core::{Checkpoint, Error, ErrorKind, Fault, Lease, Output, Result, TableName};

use super::dispatch::Kind;
use super::table::Table;
use super::{Mode, Pipeline};
use crate::Plan;
use crate::jobs::{Context, Done};
use crate::stored::require_own;

/// Returns the table's checkpoint afterwards.
pub(crate) fn show(plan: &Plan, lease: &Lease, table: &TableName) -> Result<Option<Checkpoint>> {
    let mut writer = plan.destination.open(table, lease)?;
    if let Some(stored) = writer.checkpoint().filter(|stored| stored.is_pending) {
        require_own(plan, stored, Output::Current)?;
        writer.apply()?;
    }
    Ok(writer.checkpoint().cloned())
}

impl Pipeline {
    /// Without `all`, only of tables that have stopped.
    pub(super) fn show_backlogs(&mut self, all: bool) {
        let is_due = |table: &&mut Table| {
            let has_stopped = table.following().is_none() && table.is_stopped();
            let is_new = table.checkpoint.as_ref().map(|stored| stored.serial) != table.shown_serial;
            table.is_pending() && (all || has_stopped) && is_new && table.may_start_job()
        };
        for table in self.tables.values_mut().filter(|_| self.mode != Mode::Inspect).filter(is_due) {
            let Some(permit) = self.context.budget.permit_waiting() else { return };
            let (context, name) =
                (self.context.clone(), Output::Current.table(&table.name, self.context.hides_current));
            table.writers.lock().clear();
            table.shown_serial = table.checkpoint.as_ref().map(|stored| stored.serial);
            self.jobs.launch(table, Kind::Show, move |_| {
                let _permit = permit;
                Ok(show(&context.plan, &context.lease, &name)?.map_or(Done::Looked, Done::Committed))
            });
        }
    }

    /// For tables that the settings no longer name.
    pub(super) fn show_abandoned(&self, names: &[TableName]) {
        let Context { plan, lease, capabilities, hides_current, .. } = &*self.context;
        for name in names
            .iter()
            .filter(|name| capabilities.defers && self.mode != Mode::Inspect && !self.tables.contains_key(name))
        {
            show(plan, lease, &Output::Current.table(name, *hides_current)).err().inspect(|error| warn(name, error));
        }
    }
}

pub(crate) fn warn(name: &TableName, error: &Error) {
    tracing::warn!("{name}: its last changes are in the destination, but not in the table: {error}");
}

impl Table {
    pub(super) fn note_shown(&mut self, result: Result<Done, Fault>, context: &Context) {
        match result {
            Ok(Done::Committed(checkpoint)) => self.checkpoint = Some(checkpoint),
            Err(Fault::Error(error)) => {
                warn(&self.name, &error);
                if error.kind == ErrorKind::Passing && !context.closing.is_requested() {
                    (self.shown_serial, self.retry_at) =
                        (None, Some(Instant::now() + context.plan.timing.backoff(u32::MAX)));
                }
            }
            _ => {}
        }
    }
}
