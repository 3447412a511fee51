//! Compresses pages.

use bytes::Bytes;
use parquet::basic::ZstdLevel;
use parquet::column::page::{CompressedPage, Page};
use parquet::errors::Result;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, compress_bound};

/// How many earlier places zstd remembers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recall {
    Usual,
    /// Few enough for the processor's first cache. Ids, hashes and text of few words compress as well, a quarter sooner.
    Short,
}

/// What the columns of a file share.
pub(super) struct Press {
    /// By [`Recall`].
    compressors: [Compressor<'static>; 2],
    /// What is to be compressed next.
    pub page: Vec<u8>,
    packed: Vec<u8>,
    pub page_bytes: usize,
}

impl Press {
    pub fn new(page_bytes: usize) -> Result<Self> {
        let level = ZstdLevel::default().compression_level();
        let (usual, mut short) = (Compressor::new(level)?, Compressor::new(level)?);
        short.set_parameter(CParameter::HashLog(10))?;
        Ok(Self { compressors: [usual, short], page: Vec::new(), packed: Vec::new(), page_bytes })
    }

    /// Tries both on the start of the page, unless that is too small to be worth it.
    pub fn choose_recall(&mut self) -> Result<Recall> {
        const SAMPLE_BYTES: usize = 32 << 10;
        if self.page.len() < 4 * SAMPLE_BYTES {
            return Ok(Recall::Usual);
        }
        let (usual, short) = (self.pack(SAMPLE_BYTES, Recall::Usual)?, self.pack(SAMPLE_BYTES, Recall::Short)?);
        Ok(if short <= usual + usual / 40 { Recall::Short } else { Recall::Usual })
    }

    /// Takes the page.
    pub fn compress(&mut self, recall: Recall, describe: impl FnOnce(Bytes) -> Page) -> Result<CompressedPage> {
        self.pack(self.page.len(), recall)?;
        let page = CompressedPage::new(describe(Bytes::copy_from_slice(&self.packed)), self.page.len());
        for buffer in [&mut self.page, &mut self.packed] {
            empty(buffer, self.page_bytes);
        }
        Ok(page)
    }

    fn pack(&mut self, bytes: usize, recall: Recall) -> Result<usize> {
        self.packed.clear();
        self.packed.reserve(compress_bound(bytes));
        Ok(self.compressors[recall as usize].compress_to_buffer(&self.page[..bytes], &mut self.packed)?)
    }
}

/// Keeps the room that a page usually takes, but not what one huge value did.
pub(super) fn empty(buffer: &mut Vec<u8>, page_bytes: usize) {
    buffer.clear();
    buffer.shrink_to(4 * page_bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recall_is_short_only_where_that_costs_no_room() {
        let mut random = fastrand::Rng::with_seed(0);
        let words: Vec<String> = (0..2000).map(|_| (0..9).map(|_| random.lowercase()).collect()).collect();
        let prose: String = (0..20_000).map(|_| &*words[random.usize(..words.len())]).collect();
        let hashes: String = (0..200_000).map(|_| random.digit(16)).collect();
        for (text, recall) in [(prose, Recall::Usual), (hashes, Recall::Short)] {
            let mut press = Press::new(256 << 10).unwrap();
            press.page = text.into();
            assert_eq!(press.choose_recall().unwrap(), recall);
        }
    }
}
