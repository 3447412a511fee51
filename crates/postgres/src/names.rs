use wakeline_core::Result;

use crate::Options;
use crate::slot::Slot;

/// The slot and publication of a pipeline.
#[derive(Clone, Debug)]
pub struct Names {
    own: String,
    pub(crate) slot: Option<String>,
    pub(crate) publication: Option<String>,
}

impl Names {
    /// What is not named, Wakeline makes under a name of its own. That name depends on the database
    /// and the destination too, since a server's slots share one namespace and must not be shared.
    pub fn new(
        options: &Options,
        pipeline: &str,
        destination: &str,
        slot: Option<String>,
        publication: Option<String>,
    ) -> Result<Self> {
        slot.as_deref().map(Slot::named).transpose()?;
        let label: String =
            pipeline.to_lowercase().chars().take(36).map(|c| if Slot::allows(c) { c } else { '_' }).collect();
        let hash = xxhash_rust::xxh3::xxh3_64([&options.database, pipeline, destination].join("\0").as_bytes());
        Ok(Self { own: format!("wakeline_{label}_{:012x}", hash >> 16), slot, publication })
    }

    pub fn slot(&self) -> &str {
        self.slot.as_deref().unwrap_or(&self.own)
    }

    pub fn publication(&self) -> &str {
        self.publication.as_deref().unwrap_or(&self.own)
    }
}
