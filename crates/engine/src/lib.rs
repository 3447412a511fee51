//! The loop that keeps destination tables equal to source tables.
//!
//! One thread per pipeline makes every decision ([`Pipeline`]). Reading chunks and writing to the
//! destination are jobs that run beside it and report back.

mod budget;
mod compare;
mod drift;
mod fold;
mod jobs;
mod observer;
mod offline;
mod orders;
mod outputs;
mod ownership;
mod pipeline;
mod queue;
mod rules;
mod schedule;
mod settings;
mod shape;
mod spill;
mod status;
mod stored;

pub use budget::Budget;
pub use jobs::{Job, Scheduler, Threads};
pub use observer::{Flow, Observer};
pub use offline::{check, inspect_tables, report, steer, teardown};
pub use orders::{Action, Difference, Mismatch, Order, Synced, Verification};
pub use ownership::Vigil;
pub use pipeline::{Mode, Pipeline};
pub use rules::{Choice, ColumnFilter, Rules, TableRules};
pub use schedule::Schedule;
pub use settings::{OnGap, OnSchemaChange, OnUnfit, Outputs, Plan, Snapshot, Timing};
pub use status::{Board, CopyStatus, PipelineStatus, State, TableStatus};
