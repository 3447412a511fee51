//! Files that no commit refers to yet.
//!
//! Small ones are uploaded side by side, so a commit waits for storage once and not once for each file.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use wakeline_core::Result;

use super::{Storage, cache, is_cloud, local, local_path};
use crate::net::wait;

const MOST_UPLOADS: usize = 16;

/// All of this process's, which no sweep may take for orphans.
static ALL: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub(crate) fn is_draft(location: &str) -> bool {
    ALL.lock().contains(location)
}

/// Dropping this removes them. They are all one table's.
#[derive(Default)]
pub(crate) struct Drafts {
    storage: Option<Storage>,
    locations: Vec<String>,
    uploads: Vec<(String, Bytes, JoinHandle<bool>)>,
}

impl Drafts {
    fn add(&mut self, storage: &Storage, location: &str) {
        ALL.lock().insert(location.into());
        self.storage = Some(storage.clone());
        self.locations.push(location.into());
    }

    /// To be handed to [`Self::close`].
    pub fn create(&mut self, storage: &Storage, location: &str) -> Result<File> {
        self.add(storage, location);
        match local_path(location) {
            Some(path) => File::create_new(&path).map_err(local::failed("create", &path)),
            None => local::spool_file(storage.spool()),
        }
    }

    pub fn close(&mut self, storage: &Storage, location: &str, file: &File, size: u64) -> Result<()> {
        if !is_cloud(location) {
            return file.sync_all().map_err(local::failed("write", &local::path(location)));
        }
        if size > cache::LARGEST as u64 {
            return storage.cloud.upload(location, file, size);
        }
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, 0).map_err(local::failed("read in", storage.spool()))?;
        self.upload(storage, location, bytes.into())
    }

    pub fn write(&mut self, storage: &Storage, location: &str, bytes: Bytes) -> Result<()> {
        if is_cloud(location) {
            self.add(storage, location);
            return self.upload(storage, location, bytes);
        }
        let mut file = self.create(storage, location)?;
        file.write_all(&bytes).and_then(|()| file.sync_all()).map_err(local::failed("write", &local::path(location)))
    }

    pub fn copy(&mut self, storage: &Storage, from: &str, to: &str) -> Result<()> {
        self.add(storage, to);
        storage.copy(from, to)
    }

    fn upload(&mut self, storage: &Storage, location: &str, bytes: Bytes) -> Result<()> {
        self.settle_beyond(MOST_UPLOADS)?;
        let upload = storage.cloud.start_put(location, bytes.clone())?;
        self.uploads.push((location.into(), bytes, upload));
        Ok(())
    }

    /// Waits until every file is durable, and its name too.
    pub fn settle(&mut self) -> Result<()> {
        self.settle_beyond(0)?;
        let folders = BTreeSet::from_iter(self.locations.iter().filter_map(|file| Some(file.rsplit_once('/')?.0)));
        folders.into_iter().filter_map(local_path).try_for_each(|folder| local::sync_folder(&folder))
    }

    fn settle_beyond(&mut self, most: usize) -> Result<()> {
        while let Some(storage) = self.storage.as_ref().filter(|_| self.uploads.len() > most) {
            let (location, bytes, upload) = self.uploads.remove(0);
            if !wait(upload)?.unwrap_or(false) {
                storage.cloud.put(&location, &bytes)?;
            }
        }
        Ok(())
    }

    pub fn absorb(&mut self, other: &mut Self) -> Result<()> {
        self.storage = other.storage.take().or(self.storage.take());
        self.locations.append(&mut other.locations);
        self.uploads.append(&mut other.uploads);
        self.settle_beyond(MOST_UPLOADS)
    }

    /// Keeps the files, as a commit refers to them or may.
    pub fn keep(&mut self) {
        let mut all = ALL.lock();
        for location in self.locations.drain(..) {
            all.remove(&location);
        }
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        self.uploads.drain(..).for_each(|(.., upload)| drop(wait(upload)));
        self.storage.iter().for_each(|storage| storage.remove(self.locations.iter().cloned()));
        self.keep();
    }
}
