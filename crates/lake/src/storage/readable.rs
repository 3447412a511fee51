//! A file of which only parts are read.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use wakeline_core::{Error, Result};

use super::{Storage, is_cloud, local};

#[derive(Clone)]
pub(crate) struct Readable {
    location: Arc<str>,
    size: u64,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Local(Arc<File>),
    /// With the pieces that have been fetched, each after its offset.
    Remote(Storage, Vec<(u64, Bytes)>),
}

impl Readable {
    pub(super) fn open(storage: &Storage, location: &str) -> Result<Self> {
        let (size, body) = if is_cloud(location) {
            let (size, start) = storage.cloud.start_of(location)?;
            (size, Body::Remote(storage.clone(), vec![(0, start)]))
        } else {
            let path = local::path(location);
            let file = File::open(&path).and_then(|file| Ok((file.metadata()?.len(), Body::Local(file.into()))));
            file.map_err(local::failed("read", &path))?
        };
        Ok(Self { location: location.into(), size, body })
    }

    /// The same file, with these ranges fetched together so that reading them costs no more requests.
    pub fn with(&self, ranges: impl Iterator<Item = Range<u64>>) -> Result<Self> {
        let Body::Remote(storage, pieces) = &self.body else { return Ok(self.clone()) };
        let lacking: Vec<_> = ranges.filter(|range| range.end <= self.size && self.held(range).is_none()).collect();
        let fetched = if lacking.is_empty() { Vec::new() } else { storage.cloud.ranges(&self.location, &lacking)? };
        let pieces = pieces.iter().cloned().chain(lacking.iter().map(|range| range.start).zip(fetched)).collect();
        Ok(Self { body: Body::Remote(storage.clone(), pieces), ..self.clone() })
    }

    /// From the start of the range to the end of a piece that has all of it.
    fn held(&self, range: &Range<u64>) -> Option<Bytes> {
        let Body::Remote(_, pieces) = &self.body else { return None };
        let around =
            pieces.iter().filter(|(start, bytes)| *start <= range.start && range.end <= start + bytes.len() as u64);
        around.map(|(start, bytes)| bytes.slice((range.start - start) as usize..)).max_by_key(Bytes::len)
    }

    pub fn range(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            return Err(crate::data::damaged(&self.location, "it is shorter than its metadata says"));
        }
        let length = (range.end - range.start) as usize;
        match (&self.body, self.held(&range)) {
            (_, Some(bytes)) => Ok(bytes.slice(..length)),
            (Body::Remote(storage, _), None) => {
                Ok(storage.cloud.ranges(&self.location, &[range])?.pop().unwrap_or_default())
            }
            (Body::Local(file), None) => {
                let (mut bytes, path) = (vec![0; length], local::path(&self.location));
                file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into()).map_err(local::failed("read", &path))
            }
        }
    }
}

impl Length for Readable {
    fn len(&self) -> u64 {
        self.size
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(error.into())
}

impl ChunkReader for Readable {
    type T = Box<dyn std::io::Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match (&self.body, self.held(&(start..start.saturating_add(1)))) {
            (Body::Local(file), _) => Box::new(file.get_read(start)?),
            (_, Some(bytes)) => Box::new(bytes.reader()),
            (_, None) => Box::new(self.range(start..self.size).map_err(external)?.reader()),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.range(start..start.saturating_add(length as u64)).map_err(external)
    }
}
