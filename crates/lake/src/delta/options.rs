//! A `[destinations.NAME]` section of type `delta`. It is not `Debug`, since it holds secrets.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_core::Result;

use crate::grace::Grace;
use crate::storage::{self, Keys};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [destinations.NAME] section")]
#[schemars(title = "Delta Lake destination")]
pub struct DeltaOptions {
    #[serde(rename = "type")]
    #[schemars(extend("const" = "delta"))]
    _kind: String,
    /// A local folder, or a place in cloud storage that can create an object only if it is absent, as S3, Azure, GCS
    /// and MinIO can.
    path: String,
    /// Where tables land: text with `{pipeline}`, `{database}` and `{schema}`.
    /// Default: `"{schema}"`.
    pub namespace: Option<String>,
    /// The [keys of the cloud storage](iceberg.md#storage).
    #[serde(default)]
    pub(super) storage: Keys,
    /// With `false`, a file that loses a row is written again, which older readers need. The next run removes the
    /// vectors that a table has.
    /// Default: `true`.
    #[serde(default = "yes")]
    pub(super) deletion_vectors: bool,
    /// Whether Wakeline [compacts tables and removes old files](delta.md#upkeep).
    /// Default: `true`.
    #[serde(default = "yes")]
    pub(super) upkeep: bool,
    /// How long a file stays after the last version that needs it. Set it above your longest query.
    /// Default: `"1h"`.
    #[serde(default)]
    #[schemars(with = "String")]
    pub(super) reader_grace: Grace,
}

fn yes() -> bool {
    true
}

impl DeltaOptions {
    /// `folder` is what relative paths start from.
    pub fn validate(&self, folder: &Path) -> Result<()> {
        self.root(folder).and(storage::validate_keys(&self.storage)).and(self.reader_grace.validate())
    }

    pub(super) fn root(&self, folder: &Path) -> Result<String> {
        storage::root("path", &self.path, folder)
    }

    /// Tells this destination from others.
    pub fn place(&self, folder: &Path) -> Result<String> {
        Ok(format!("delta:{}", self.root(folder)?))
    }

    pub fn local_folder(&self, folder: &Path) -> Option<PathBuf> {
        storage::local_path(&self.root(folder).ok()?)
    }
}
