//! A copy that is under way. It is noted in a property, as not every catalog allows branches.

use iceberg::spec::{SchemaRef, TableMetadata};
use serde::{Deserialize, Serialize};
use wakeline_core::Result;

use crate::errors::invalid;

pub(super) const SHADOW: &str = "wakeline.shadow";

/// It reads as a snapshot.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Shadow {
    pub snapshot_id: i64,
    pub manifest_list: String,
    pub schema: SchemaRef,
}

impl Shadow {
    pub fn of(metadata: &TableMetadata) -> Result<Option<Self>> {
        metadata.properties().get(SHADOW).map(|text| serde_json::from_str(text).map_err(invalid)).transpose()
    }
}
