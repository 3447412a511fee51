//! One table: how work on it becomes durable, and how it then reaches the table.
//!
//! A writer turns each call into a step, and sends the step's rows to the stage or the journal. Committing stores the
//! steps in the [ledger](crate::state::Ledger). Applying carries them out, and only that needs a warehouse.

mod alter;
mod apply;
mod draft;
mod entries;
mod feed;
mod loader;
mod packer;
mod publish;
mod rename;
mod runner;
mod stored;
mod takeover;
mod tidy;
mod writer;

pub use self::entries::Batch;
pub use self::packer::Packer;
pub use self::stored::Stored;
pub use self::writer::Writer;
