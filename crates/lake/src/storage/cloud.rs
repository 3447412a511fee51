//! Objects in S3, Azure and Google Cloud Storage. Every request can be repeated without harm.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use wakeline_core::{Error, Result};

use super::keys::{self, Keys, Provider};
use super::{MISSING, cache, local};
use crate::net::{self, wait};

const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 3;
const MOST_PREFETCHES: usize = 128;

type Store = Arc<dyn ObjectStore>;

/// Asks the catalog for a table's credentials again.
pub(super) type Renewal = Box<dyn Fn() -> Result<Keys> + Send + Sync>;

pub(super) struct Cloud {
    own: Keys,
    /// Where a file grows until it is uploaded.
    pub spool: PathBuf,
    /// Whether it lets objects be deleted.
    removes: bool,
    renewal: Option<Renewal>,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    vended: Keys,
    renew_at: Option<DateTime<Utc>>,
    /// By bucket.
    stores: HashMap<String, Store>,
}

impl Session {
    fn new(vended: Keys) -> Self {
        let early = |end: DateTime<Utc>| end - ((end - Utc::now()) / 2).min(TimeDelta::minutes(10));
        Self { renew_at: keys::expiry(&vended).map(early), vended, stores: HashMap::new() }
    }
}

/// The provider, the bucket and the object's name.
pub(super) fn split(location: &str) -> Result<(Provider, &str, Path)> {
    let parts = || {
        let (scheme, rest) = location.split_once("://")?;
        let (bucket, name) = rest.split_once('/')?;
        let is_plain = !bucket.is_empty() && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@$".contains(c));
        Some((Provider::of(scheme).filter(|_| is_plain)?, bucket, Path::parse(name).ok()?))
    };
    parts().ok_or_else(|| {
        Error::blocked(format!("{location} is not a location that Wakeline can reach"), "Use S3, Azure or GCS.")
    })
}

/// An answer's body may echo the request's credentials, so only its status and code are passed on.
fn failed(action: &str, location: &str, error: &object_store::Error) -> Error {
    let text = error.to_string();
    let after = |mark: &str, end: fn(char) -> bool| Some(text.split_once(mark)?.1.split(end).next()?.trim());
    let status = after("status code: ", |c| !c.is_ascii_alphanumeric() && c != ' ');
    let code = after("<Code>", |c| !c.is_ascii_alphanumeric()).map(|code| format!(" ({code})")).unwrap_or_default();
    let cause = status.map_or_else(|| format!("{:.200}", net::root_cause(error)), |status| format!("{status}{code}"));
    let remedy = match error {
        object_store::Error::NotFound { .. } if !code.contains("Bucket") && !code.contains("Container") => MISSING,
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
            "Check the credentials, and that they may read, write, list and delete there."
        }
        _ => "If this lasts, check the bucket's name and region, `storage`, and the network.",
    };
    Error::passing(format!("cannot {action} {location}: {cause}")).with_remedy(remedy)
}

impl Cloud {
    pub fn new(own: Keys, spool: PathBuf, removes: bool) -> Self {
        Self { own, spool, removes, renewal: None, session: Mutex::default() }
    }

    pub fn with_vended(&self, vended: Keys, renewal: Renewal) -> Self {
        let (own, spool) = (self.own.clone(), self.spool.clone());
        Self { own, spool, renewal: Some(renewal), session: Session::new(vended).into(), ..*self }
    }

    fn store(&self, location: &str, renews: bool) -> Result<(Store, Path)> {
        let ((provider, bucket, path), mut session) = (split(location)?, self.session.lock());
        let is_due = renews || session.renew_at.is_some_and(|time| time <= Utc::now());
        if let Some(renew) = self.renewal.as_ref().filter(|_| is_due) {
            *session = Session::new(renew()?);
        }
        if let Some(store) = session.stores.get(bucket) {
            return Ok((store.clone(), path));
        }
        let store = keys::connect(provider, bucket, &self.own, &session.vended)?;
        session.stores.insert(bucket.into(), store.clone());
        Ok((store, path))
    }

    /// A catalog's credentials may end unannounced, and providers report that in many ways. So any failure earns one
    /// more attempt with new ones.
    pub fn ask<T>(
        &self,
        action: &str,
        location: &str,
        request: impl AsyncFn(Store, Path) -> object_store::Result<T>,
    ) -> Result<T> {
        let attempt = |renews| {
            let (store, path) = self.store(location, renews)?;
            wait(request(store, path))?.map_err(|error| failed(action, location, &error))
        };
        match attempt(false) {
            Err(error) if self.renewal.is_some() && !super::is_missing(&error) => attempt(true),
            outcome => outcome,
        }
    }

    pub fn read(&self, location: &str) -> Result<Bytes> {
        let fetch = || self.ask("read", location, async |store, path| store.get(&path).await?.bytes().await);
        cache::get(location).map_or_else(|| fetch().inspect(|bytes| cache::put(location, bytes)), Ok)
    }

    pub fn prefetch<'a>(&self, locations: impl Iterator<Item = &'a str>) -> Result<()> {
        let lacking = locations.filter(|location| cache::get(location).is_none()).take(MOST_PREFETCHES);
        let lacking =
            lacking.map(|location| Ok((location, self.store(location, false)?))).collect::<Result<Vec<_>>>()?;
        let fetch = async |(location, (store, path)): (&str, (Store, Path))| {
            if let Ok(answer) = store.get(&path).await
                && answer.meta.size <= cache::LARGEST as u64
                && let Ok(bytes) = answer.bytes().await
            {
                cache::put(location, &bytes);
            }
        };
        if lacking.len() > 1 { wait(stream::iter(lacking).for_each_concurrent(16, fetch)) } else { Ok(()) }
    }

    /// Its size, and its first bytes: all of them if it is small.
    pub fn start_of(&self, location: &str) -> Result<(u64, Bytes)> {
        if let Some(bytes) = cache::get(location) {
            return Ok((bytes.len() as u64, bytes));
        }
        let (size, bytes) = self.ask("read", location, async |store, path| {
            let options = GetOptions { range: Some((0..cache::LARGEST as u64).into()), ..GetOptions::default() };
            let answer = store.get_opts(&path, options).await?;
            Ok((answer.meta.size, answer.bytes().await?))
        })?;
        if size == bytes.len() as u64 {
            cache::put(location, &bytes);
        }
        Ok((size, bytes))
    }

    pub fn ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.ask("read", location, async |store, path| store.get_ranges(&path, ranges).await)
    }

    pub fn require(&self, location: &str) -> Result<()> {
        self.ask("look for", location, async |store, path| store.head(&path).await).map(drop)
    }

    pub fn put(&self, location: &str, bytes: &Bytes) -> Result<()> {
        self.ask("write", location, async |store, path| store.put(&path, bytes.clone().into()).await.map(drop))
    }

    /// One attempt, in the background. It tells whether it worked; meanwhile the file is read from memory.
    pub fn start_put(&self, location: &str, bytes: Bytes) -> Result<JoinHandle<bool>> {
        cache::put(location, &bytes);
        let (store, path) = self.store(location, false)?;
        Ok(net::runtime()?.spawn(async move { store.put(&path, bytes.into()).await.is_ok() }))
    }

    pub fn start_remove(&self, location: &str) -> Result<()> {
        if self.removes {
            let (store, path) = self.store(location, false)?;
            net::runtime()?.spawn(async move { store.delete(&path).await });
        }
        Ok(())
    }

    pub fn upload(&self, location: &str, file: &File, size: u64) -> Result<()> {
        let part = |start: u64| {
            let mut bytes = vec![0; PART_BYTES.min(size - start) as usize];
            let read = file.read_exact_at(&mut bytes, start).map(|()| bytes.into());
            read.map_err(|error| object_store::Error::Generic { store: "spool", source: error.into() })
        };
        self.ask("write", location, async |store, path| {
            if size <= PART_BYTES {
                return store.put(&path, part(0)?).await.map(drop);
            }
            let mut upload = store.put_multipart(&path).await?;
            let parts =
                stream::iter((0..size).step_by(PART_BYTES as usize)).map(|start| Ok(upload.put_part(part(start)?)));
            let sent = parts.try_buffer_unordered(PARTS_AT_ONCE).try_collect::<()>().await;
            let outcome = if sent.is_ok() { upload.complete().await.map(drop) } else { sent };
            if outcome.is_err() {
                let _ = upload.abort().await;
            }
            outcome
        })
    }

    /// Copies an object by way of the spool.
    pub fn upload_again(&self, from: &str, to: &str, size: u64) -> Result<()> {
        let file = local::spool_file(&self.spool)?;
        for start in (0..size).step_by(PART_BYTES as usize) {
            let range = start..size.min(start + PART_BYTES);
            let part = self.ask("read", from, async |store, path| store.get_range(&path, range.clone()).await)?;
            file.write_all_at(&part, start).map_err(local::failed("write in", &self.spool))?;
        }
        self.upload(to, &file, size)
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let found = self.ask("list", folder, async |store, path| store.list_with_delimiter(Some(&path)).await)?;
        Ok(found.objects.iter().filter_map(|object| object.location.filename().map(String::from)).collect())
    }

    pub fn remove(&self, locations: &[String]) -> Result<()> {
        let folder = |location: &str| location.rsplit_once('/').map(|(folder, _)| folder.to_owned());
        for some in locations.chunk_by(|one, other| folder(one) == folder(other)).filter(|_| self.removes) {
            let paths = some.iter().map(|location| Ok(split(location)?.2)).collect::<Result<Vec<_>>>()?;
            self.ask("remove", &some[0], async |store, _| {
                let outcomes =
                    store.delete_stream(stream::iter(paths.clone()).map(Ok).boxed()).collect::<Vec<_>>().await;
                let mut errors = outcomes.into_iter().filter_map(Result::err);
                errors.find(|error| !matches!(error, object_store::Error::NotFound { .. })).map_or(Ok(()), Err)
            })?;
        }
        Ok(())
    }
}
