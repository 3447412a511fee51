//! What can be asked of a pipeline without running it. The destination is the record, so none of
//! this needs the state directory.

mod check;
mod report;
mod steer;

pub use check::{check, inspect_tables};
pub use report::report;
pub use steer::{steer, teardown};
