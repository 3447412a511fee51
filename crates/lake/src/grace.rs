//! The setting `reader_grace`, which every kind of lake has.

use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use wakeline_core::{Error, Result};

/// How long a file stays after the last version that needs it.
#[derive(Clone, Copy)]
pub(crate) struct Grace(pub Duration);

impl Default for Grace {
    fn default() -> Self {
        Self(Duration::from_secs(3600))
    }
}

impl<'de> Deserialize<'de> for Grace {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let duration = wakeline_core::parse_duration(&String::deserialize(deserializer)?);
        duration.map(Self).map_err(|_| D::Error::custom("expected a duration, such as \"1h\""))
    }
}

impl Grace {
    pub fn validate(self) -> Result<()> {
        if self.0 < Duration::from_secs(1) {
            let remedy = "Make it longer than any query of the tables.";
            return Err(Error::settings("`reader_grace` is under a second", remedy));
        }
        Ok(())
    }
}
