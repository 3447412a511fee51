//! Files by their locations, in a local folder or in a bucket. Except for the [named] ones, none changes
//! once it is written, and no name is used twice.

mod cache;
mod cloud;
mod drafts;
mod keys;
pub(crate) mod local;
mod named;
mod readable;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;
use wakeline_core::{Error, Result, TableName};

use self::cloud::{Cloud, Renewal};
pub(crate) use self::drafts::{Drafts, is_draft};
pub(crate) use self::keys::{Keys, aws_identity, validate_keys};
pub(crate) use self::named::numbered;
pub(crate) use self::readable::Readable;

/// In place of `parquet`, for tables that a search for Parquet files is not to find.
pub(crate) const CONCEALED: &str = "rows";

const MISSING: &str = "Check the path. If another program removed the file, restore it or run `wakeline resync`.";

/// One table's way to its files.
#[derive(Clone)]
pub(crate) struct Storage {
    cloud: Arc<Cloud>,
    /// What the names of Parquet files end in.
    pub extension: &'static str,
}

/// Where a table's new files go.
#[derive(Clone)]
pub(crate) struct Folder {
    pub storage: Storage,
    pub location: String,
    /// Its last four bytes end each file's id, and so tell Wakeline's files for this table from all others.
    pub table: Uuid,
}

pub(crate) fn is_cloud(location: &str) -> bool {
    location.split_once("://").is_some_and(|(scheme, _)| scheme != "file" && !scheme.contains('/'))
}

/// `None` in a bucket.
pub(crate) fn local_path(location: &str) -> Option<PathBuf> {
    (!is_cloud(location)).then(|| local::path(location))
}

/// As messages name it.
pub(crate) fn shown(location: &str) -> &str {
    location.strip_prefix("file://").unwrap_or(location)
}

/// A bucket needs none.
pub(crate) fn create_folder(location: &str) -> Result<()> {
    local_path(location).map_or(Ok(()), |path| local::create_folder(&path))
}

pub(crate) fn is_missing(error: &Error) -> bool {
    error.remedy.as_deref() == Some(MISSING)
}

/// The location that a setting names, in one spelling and without a slash at its end. A relative path starts from `folder`.
pub(crate) fn root(key: &str, text: &str, folder: &Path) -> Result<String> {
    if !is_cloud(text) {
        return local::absolute(key, text, folder).map(|path| local::location(&path));
    }
    let root = text.trim_end_matches('/');
    let is_plain = !root.contains(['?', '#', '%']) && cloud::split(&format!("{root}/file")).is_ok();
    is_plain.then(|| root.to_owned()).ok_or_else(|| {
        let remedy =
            "Write it as s3://bucket/path, gs://bucket/path or abfss://container@account.dfs.core.windows.net/path.";
        Error::settings(format!("the {key} is not a place in cloud storage"), remedy)
    })
}

/// A folder name for any table or schema name. Names that are not plain get a hash, which keeps them
/// apart on file systems that ignore case.
pub(crate) fn folder_name(name: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if (1..=100).contains(&name.len()) && name.chars().all(plain) {
        return name.to_owned();
    }
    let label: String = name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    format!("{label}-{:08x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32)
}

/// The folder of a table's name, as a path from its lake's root.
pub(crate) fn own_folder(name: &TableName) -> String {
    format!("{}/{}", folder_name(&name.schema), folder_name(&name.name))
}

impl Storage {
    /// `removes` says whether its buckets let objects be deleted.
    pub fn new(keys: Keys, state: &Path, removes: bool) -> Self {
        Self { cloud: Cloud::new(keys, state.join("uploads"), removes).into(), extension: "parquet" }
    }

    /// Its Parquet files are [`CONCEALED`].
    pub fn concealing(self) -> Self {
        Self { extension: CONCEALED, ..self }
    }

    /// The same, with what a catalog says about one table's storage.
    pub fn with_vended(&self, vended: Keys, renewal: Renewal) -> Self {
        Self { cloud: self.cloud.with_vended(vended, renewal).into(), ..*self }
    }

    /// A local folder for files without a name.
    pub fn spool(&self) -> &Path {
        &self.cloud.spool
    }

    /// The names of the files directly in a folder.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        local_path(folder).map_or_else(|| self.cloud.list(folder), |path| local::list(&path))
    }

    pub fn read(&self, location: &str) -> Result<Bytes> {
        if is_cloud(location) {
            return self.cloud.read(location);
        }
        let path = local::path(location);
        fs::read(&path).map(Bytes::from).map_err(local::failed("read", &path))
    }

    /// Fetches small files side by side, for reads that are to follow.
    pub fn prefetch<'a>(&self, locations: impl Iterator<Item = &'a str>) {
        // A failure shows when the file is read.
        let _ = self.cloud.prefetch(locations.filter(|location| is_cloud(location)));
    }

    /// For a file that the next commit will not read.
    pub fn forget(&self, location: &str) {
        cache::forget(location);
    }

    pub fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        self.open(location)?.range(range)
    }

    pub fn open(&self, location: &str) -> Result<Readable> {
        Readable::open(self, location)
    }

    /// Fails if it is not there.
    pub fn require(&self, location: &str) -> Result<()> {
        if is_cloud(location) { self.cloud.require(location) } else { self.open(location).map(drop) }
    }

    /// Does not wait for a bucket, unless they are many.
    pub fn remove_soon(&self, locations: Vec<String>) {
        if locations.len() > 16 || !locations.iter().all(|location| is_cloud(location)) {
            return self.remove(locations);
        }
        locations.iter().for_each(|location| drop(self.cloud.start_remove(location)));
    }

    /// A failure costs only space.
    pub fn remove(&self, locations: impl IntoIterator<Item = String>) {
        if let Err(error) = self.try_remove(locations) {
            tracing::debug!("could not tidy up: {}", error.cause);
        }
    }

    pub fn try_remove(&self, locations: impl IntoIterator<Item = String>) -> Result<()> {
        let (remote, local): (Vec<_>, Vec<_>) = locations.into_iter().partition(|location| is_cloud(location));
        let remove = |path: PathBuf| fs::remove_file(&path).map_err(local::failed("remove", &path));
        let failures = local.iter().filter_map(|location| remove(local::path(location)).err());
        let mut failures: Vec<_> = failures.filter(|error| !is_missing(error)).collect();
        failures.pop().map_or_else(|| self.cloud.remove(&remote), Err)
    }
}

impl Folder {
    pub fn new_file(&self, before: &str, after: &str) -> String {
        let mut id = Uuid::now_v7().into_bytes();
        id[12..].copy_from_slice(&self.table.as_bytes()[12..]);
        format!("{}/{before}{}{after}", self.location, Uuid::from_bytes(id))
    }

    pub fn parquet_ending(&self) -> String {
        format!(".{}", self.storage.extension)
    }

    fn is_own(&self, name: &str) -> bool {
        let mut ids = name.as_bytes().windows(36).filter_map(|text| Uuid::try_parse_ascii(text).ok());
        ids.any(|id| {
            id.get_version_num() == 7 && id != self.table && id.as_bytes()[12..] == self.table.as_bytes()[12..]
        })
    }

    /// The files that [`Self::new_file`] named.
    pub fn list_own(&self) -> Result<Vec<String>> {
        let names = self.storage.list(&self.location)?;
        Ok(names.iter().filter(|name| self.is_own(name)).map(|name| format!("{}/{name}", self.location)).collect())
    }

    pub fn create(&self) -> Result<()> {
        create_folder(&self.location)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder_or_meet_another() {
        assert_eq!(folder_name("orders_2"), "orders_2");
        assert!(!folder_name("../x").contains(['.', '/']));
        assert_ne!(folder_name("A b").to_lowercase(), folder_name("a b"));
    }
}
