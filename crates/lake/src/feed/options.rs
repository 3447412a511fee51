//! A `[destinations.NAME]` section of type `files`. It is not `Debug`, since it holds secrets.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use wakeline_core::{Error, Result};

use super::formats::{Compression, Csv, Format, Style};
use crate::grace::Grace;
use crate::storage::{self, Keys};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [destinations.NAME] section")]
#[schemars(title = "Files destination")]
pub struct FilesOptions {
    #[serde(rename = "type")]
    #[schemars(extend("const" = "files"))]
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
    /// See [Formats](files.md#formats).
    /// Default: `"parquet"`.
    #[serde(default)]
    format: Format,
    /// Each [format](files.md#formats) has some of these.
    /// Default: by format.
    compression: Option<Compression>,
    /// A file ends soon after it reaches this size, which is at most 4 GiB.
    /// Default: `"128MiB"`.
    #[serde(default = "usual_size", deserialize_with = "size")]
    #[schemars(with = "String")]
    pub(super) roll_size: u64,
    /// For CSV: one ASCII character.
    /// Default: `","`.
    delimiter: Option<String>,
    /// For CSV: what stands for NULL, such as `'\N'`.
    /// Default: `""`.
    null: Option<String>,
    /// Replaced files of [the current rows](files.md#what-wakeline-keeps-for-itself) stay for one to two times this.
    /// Keep it above your longest `verify`.
    /// Default: `"1h"`.
    #[serde(default)]
    #[schemars(with = "String")]
    pub(super) reader_grace: Grace,
}

fn usual_size() -> u64 {
    128 << 20
}

/// S3 copies at most 5 GiB in one request.
fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let size = String::deserialize(deserializer)?.parse::<bytesize::ByteSize>().ok();
    let size = size.map(|size| size.0).filter(|size| (1 << 10..=4 << 30).contains(size));
    size.ok_or_else(|| D::Error::custom("expected a size from \"1KiB\" to \"4GiB\""))
}

impl FilesOptions {
    /// `folder` is what relative paths start from.
    pub fn validate(&self, folder: &Path) -> Result<()> {
        self.root(folder).and(self.style()).and(storage::validate_keys(&self.storage)).and(self.reader_grace.validate())
    }

    pub(super) fn root(&self, folder: &Path) -> Result<String> {
        storage::root("path", &self.path, folder)
    }

    pub(super) fn style(&self) -> Result<Style> {
        let (format, offered) = (self.format, self.format.compressions());
        let compression = self.compression.unwrap_or(offered[0]);
        if !offered.contains(&compression) {
            let names = Vec::from_iter(offered.iter().map(|it| format!("{it:?}").to_lowercase())).join(", ");
            return Err(Error::settings("this `format` has no such `compression`", format!("Use one of: {names}.")));
        }
        if format != Format::Csv && (self.delimiter.is_some() || self.null.is_some()) {
            return Err(Error::settings("`delimiter` and `null` are only for CSV", "Remove them."));
        }
        let csv = Csv::new(self.delimiter.as_deref().unwrap_or(","), self.null.as_deref().unwrap_or(""))?;
        Ok(Style { format, compression, csv })
    }

    /// Tells this destination from others.
    pub fn place(&self, folder: &Path) -> Result<String> {
        Ok(format!("files:{}", self.root(folder)?))
    }

    pub fn local_folder(&self, folder: &Path) -> Option<PathBuf> {
        storage::local_path(&self.root(folder).ok()?)
    }
}
