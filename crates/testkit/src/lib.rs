//! Real servers, other people's readers, and the two conformance suites.
//!
//! The source is the oracle and someone else's program is the reader. A connector joins the suites by
//! implementing [`SourceRig`] or [`DestinationRig`]. Everything here panics on failure.

mod cloud;
pub mod conformance;
mod contents;
mod delta;
mod files;
mod iceberg;
pub mod oracle;
mod peer;
mod postgres;
mod program;
mod replica;
mod rig;
mod snowflake;
pub mod sqlserver;
mod trial;
mod waiting;
mod web;

pub use contents::{Contents, Tables};
pub use delta::DeltaLake;
pub use files::Feeds;
pub use iceberg::{Lake, Object};
pub use peer::python;
pub use postgres::{Database, Server};
pub use program::{Outcome, Running};
pub use replica::Replica;
pub use rig::{Case, DestinationRig, SourceRig};
pub use snowflake::{Statement, Warehouse};
pub use trial::Trial;
pub use waiting::{eventually, meanwhile, wait_until};
pub use web::{Webhook, http};

pub fn required_variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run the tests with scripts/test"))
}
