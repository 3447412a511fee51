//! Files that are found by their names, which may be used again. They are never cached, and appear whole or not at all.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tempfile::NamedTempFile;
use wakeline_core::Result;

use super::cloud::split;
use super::keys::Provider;
use super::{Storage, is_cloud, is_missing, local};

/// The number of 20 digits that a name starts with, and the rest. It leaves room to count on.
pub(crate) fn numbered(name: &str) -> Option<(u64, &str)> {
    let (digits, rest) = name.split_at_checked(20).filter(|(digits, _)| digits.starts_with('0'))?;
    Some((digits.parse().ok()?, rest))
}

/// Beside the file that it is to become.
fn stage(path: &Path, bytes: &[u8]) -> std::io::Result<NamedTempFile> {
    // Others must be able to read it, as far as the umask lets them.
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).map(|()| file)
}

impl Storage {
    /// All are in one folder.
    pub fn read_named(&self, locations: &[String]) -> Result<Vec<Bytes>> {
        let Some(first) = locations.first().filter(|first| is_cloud(first)) else {
            return locations.iter().map(|location| self.read(location)).collect();
        };
        let paths = locations.iter().map(|location| Ok(split(location)?.2)).collect::<Result<Vec<_>>>()?;
        self.cloud.ask("read", first, async |store, _| {
            let read = async |path| store.get(path).await?.bytes().await;
            stream::iter(&paths).map(read).buffered(16).try_collect().await
        })
    }

    pub fn read_if_there(&self, location: &str) -> Result<Option<Bytes>> {
        match self.read_named(&[location.into()]) {
            Err(error) if is_missing(&error) => Ok(None),
            read => read.map(|mut bytes| bytes.pop()),
        }
    }

    /// Returns false if there is one already. In a bucket that may be this very one, from an attempt whose answer was lost.
    pub fn write_new(&self, location: &str, bytes: Bytes) -> Result<bool> {
        if is_cloud(location) {
            return self.cloud.ask("write", location, async |store, path| {
                match store.put_opts(&path, bytes.clone().into(), PutMode::Create.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                    written => written.map(|_| true),
                }
            });
        }
        let path = local::path(location);
        match stage(&path, &bytes).and_then(|file| Ok(file.persist_noclobber(&path)?)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            written => {
                written.map_err(local::failed("write", &path)).and_then(|_| local::sync_parent(&path)).map(|()| true)
            }
        }
    }

    pub fn overwrite(&self, location: &str, bytes: Bytes) -> Result<()> {
        if is_cloud(location) {
            return self.cloud.put(location, &bytes);
        }
        let path = local::path(location);
        stage(&path, &bytes).and_then(|file| Ok(file.persist(&path)?)).map_err(local::failed("write", &path))?;
        local::sync_parent(&path)
    }

    /// The names in a folder that come after `start`, in order.
    pub fn list_after(&self, folder: &str, start: &str) -> Result<Vec<String>> {
        let mut names = if is_cloud(folder) {
            self.cloud.ask("list", folder, async |store, path| {
                let offset = path.clone().join(start);
                let found = if start.is_empty() {
                    store.list(Some(&path))
                } else {
                    store.list_with_offset(Some(&path), &offset)
                };
                let name = |object: object_store::ObjectMeta| {
                    object.location.as_ref().get(path.as_ref().len() + 1..).map(String::from)
                };
                Ok(found.map_ok(name).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
            })?
        } else {
            local::list(&local::path(folder))?
        };
        names.retain(|name| name.as_str() > start);
        names.sort_unstable();
        Ok(names)
    }

    pub fn written_at(&self, location: &str) -> Result<DateTime<Utc>> {
        if is_cloud(location) {
            return self
                .cloud
                .ask("look for", location, async |store, path| Ok(store.head(&path).await?.last_modified));
        }
        let path = local::path(location);
        fs::metadata(&path).and_then(|facts| facts.modified()).map(Into::into).map_err(local::failed("look for", &path))
    }

    /// Gives a whole file of this size another name, in the same bucket or disk. One that is gone counts as moved.
    ///
    /// In a bucket it has both names for a moment, and after a crash until it is moved again.
    pub fn relocate(&self, from: &str, to: &str, bytes: u64) -> Result<()> {
        let moved = if is_cloud(from) {
            // Azure lists a copy before it is finished.
            let is_azure = matches!(split(from)?.0, Provider::Azure);
            let copied = if is_azure { self.cloud.upload_again(from, to, bytes) } else { self.copy(from, to) };
            copied.and_then(|()| self.try_remove([from.to_owned()]))
        } else {
            let (from, to) = (local::path(from), local::path(to));
            to.parent().map_or(Ok(()), local::create_folder)?;
            fs::rename(&from, &to).map_err(local::failed("move", &from)).and_then(|()| local::sync_parent(&to))
        };
        // What is missing may also be the folder that it was to go to.
        moved.or_else(|error| if self.require(from).is_err_and(|it| is_missing(&it)) { Ok(()) } else { Err(error) })
    }

    /// Within one bucket or disk, without the bytes passing through this process.
    pub fn copy(&self, from: &str, to: &str) -> Result<()> {
        if is_cloud(from) {
            let target = split(to)?.2;
            return self.cloud.ask("copy", from, async |store, path| store.copy(&path, &target).await);
        }
        let (from, to) = (local::path(from), local::path(to));
        fs::hard_link(&from, to).map_err(local::failed("link", &from))
    }
}
