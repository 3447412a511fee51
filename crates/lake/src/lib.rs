//! Lake destinations: Iceberg and Delta tables and plain files, in a local folder or in cloud storage.

mod catalog;
mod data;
mod delta;
mod errors;
mod feed;
mod grace;
mod iceberg;
mod index;
mod net;
mod readers;
mod setup;
mod storage;
mod tables;

pub use crate::delta::DeltaOptions;
pub use crate::feed::{Files, FilesOptions};
pub use crate::iceberg::IcebergOptions;
pub use crate::setup::setup_script;
pub use crate::tables::{Lake, Settings};
