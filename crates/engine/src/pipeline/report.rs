//! What a running pipeline tells of itself.

use wakeline_core::{Position, TableName};

use super::table::Table;
use super::{Mode, Pipeline};
use crate::stored::abandoned_logs;
use crate::{Board, PipelineStatus, Plan};

impl Pipeline {
    pub(super) fn report_unmatched(&self) {
        let plan = &self.context.plan;
        let names: Vec<&TableName> =
            self.tables.values().filter(|table| !table.dropped).map(|table| &table.name).collect();
        for pattern in plan.selection.unmatched(&names) {
            tracing::warn!("no table matches {pattern:?}");
        }
        plan.rules.unmatched(&plan.database, &names).iter().for_each(|message| tracing::warn!("{message}"));
        for finding in abandoned_logs(plan, &self.record) {
            tracing::warn!("{}", finding.message);
        }
        if names.is_empty() {
            tracing::warn!("there is no table to replicate yet");
        }
    }

    pub(super) fn post(&self, board: &Board) {
        let (Plan { observer, destination, .. }, status) = (&self.context.plan, self.status());
        observer.used_warehouse(&destination.take_spells());
        if self.mode != Mode::Inspect {
            observer.posted(&status);
        }
        board.post(status);
    }

    pub fn status(&self) -> PipelineStatus {
        let error = self.trouble.as_ref().map(|trouble| &trouble.error);
        // The log goes on growing while the source is out of sight.
        let sees_log = error.is_none() || self.stream.is_some();
        PipelineStatus {
            pipeline: self.context.plan.name.clone(),
            log_held_bytes: self
                .log_ends
                .back()
                .filter(|_| sees_log && self.log_start.is_some() && self.record.released > Position(0))
                .and_then(|(end, _)| self.context.plan.source.log_bytes(self.record.released, *end)),
            gap_in_seconds: self.seconds_to_gap().filter(|_| sees_log),
            error: error.map(|error| error.cause.clone()),
            remedy: error.and_then(|error| error.remedy.clone()),
            warnings: self.warnings.values().cloned().collect(),
            tables: self.tables.values().map(Table::status).collect(),
            ..PipelineStatus::default()
        }
        .with_keeping(self.keeping)
    }

    /// At the pace of the last ten minutes.
    fn seconds_to_gap(&self) -> Option<f64> {
        let (room, &(end, now)) = (self.log_room?, self.log_ends.back()?);
        let recent = self.log_ends.partition_point(|(_, time)| (now - *time).num_minutes() >= 10);
        let &(start, then) = self.log_ends.get(recent)?;
        let written = self.context.plan.source.log_bytes(start, end).filter(|bytes| *bytes > 0)?;
        Some(room as f64 / written as f64 * (now - then).as_seconds_f64())
    }

    /// A table that has passed where the log ended at some time holds everything from before that time.
    pub(super) fn note_lag(&mut self) {
        const MOST_SAMPLES: usize = 4096;
        if self.log_ends.len() > MOST_SAMPLES {
            self.log_ends = self.log_ends.iter().copied().step_by(2).collect();
        }
        for table in self.tables.values_mut().filter(|table| table.is_whole() && !table.is_pending()) {
            let passed = self.log_ends.partition_point(|(end, _)| Some(*end) <= table.position());
            table.as_of = table.as_of.max(passed.checked_sub(1).map(|sample| self.log_ends[sample].1));
        }
    }
}
