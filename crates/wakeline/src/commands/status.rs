use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use wakeline_console::Statuses;
use wakeline_core::Result;
use wakeline_engine::{PipelineStatus, Plan, State, TableStatus};

use super::Verdict;
use crate::lock;
use crate::terminal::{self, printable};

pub fn status(plans: &[Plan], json: bool) -> Result<Verdict> {
    let pipelines = plans.iter().map(status_of).collect::<Result<Vec<_>>>()?;
    let verdict = Verdict::of(pipelines.iter().all(PipelineStatus::is_healthy));
    if json {
        terminal::print_json(&Statuses { pipelines })?;
    } else {
        pipelines.iter().for_each(print);
    }
    Ok(verdict)
}

fn status_of(plan: &Plan) -> Result<PipelineStatus> {
    match lock::live_status(plan) {
        Some(live) if !live.tables.is_empty() => Ok(live),
        // A pipeline that has not got through its start knows no tables, but may know why.
        Some(live) if live.error.is_some() => {
            Ok(PipelineStatus { tables: wakeline_engine::report(plan).unwrap_or_default().tables, ..live })
        }
        _ => wakeline_engine::report(plan),
    }
}

/// In its two largest units.
fn span(seconds: f64) -> String {
    let whole = humantime::format_duration(Duration::from_secs(seconds as u64)).to_string();
    Vec::from_iter(whole.split(' ').take(2)).join(" ")
}

pub fn print(status: &PipelineStatus) {
    let facts = [
        status.log_held_bytes.map(|bytes| format!("the source holds back {} of log", ByteSize(bytes))),
        status.capture_lag_seconds.map(|lag| format!("capture lag {}", span(lag))),
        status.retention_left_seconds.map(|left| format!("retention left {}", span(left - left % 60.0))),
        (status.gap_in_seconds.filter(|_| status.retention_left_seconds.is_none()))
            .map(|left| format!("room for {} more", span(left - left % 60.0))),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    terminal::print(format_args!("pipeline {}{}{facts}", status.pipeline, if facts.is_empty() { "" } else { ": " }));
    let row = |table: &TableStatus| {
        vec![
            table.table.clone(),
            table.state.name().into(),
            HumanCount(table.rows).to_string(),
            table.lag_seconds.map_or("-".into(), |seconds| format!("{seconds:.0} s")),
            HumanCount(table.unfit_values).to_string(),
        ]
    };
    let header = ["TABLE", "STATE", "ROWS", "LAG", "UNFIT VALUES"].map(String::from).into();
    terminal::print(terminal::table(header, status.tables.iter().map(row)));

    for table in &status.tables {
        terminal::print_trouble(&table.table, table.error.as_deref(), table.remedy.as_deref());
    }
    terminal::print_trouble("the pipeline", status.error.as_deref(), status.remedy.as_deref());
    for (state, meaning) in [
        (State::Paused, "A paused table's changes wait in the source, until `wakeline resume`."),
        (State::Dropped, "A dropped table is gone from the source. The destination keeps its rows."),
    ] {
        if status.tables.iter().any(|table| table.state == state) {
            terminal::print(format_args!("\n{meaning}"));
        }
    }
    status.warnings.iter().for_each(|warning| terminal::print(format_args!("\nwarning: {}", printable(warning))));
}
