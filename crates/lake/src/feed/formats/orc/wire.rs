//! ORC's bytes: its metadata in Protocol Buffers, its run lengths and its compressed blocks.

use std::borrow::Cow;
use std::io::{self, Write};

use flate2::write::DeflateEncoder;

use crate::feed::formats::varint::{varint, zigzag};
use crate::feed::formats::{Compression, QUICK_DEFLATE};

pub(super) const BLOCK_BYTES: usize = 256 << 10;
const MOST_LITERALS: usize = 128;
const SHORTEST_RUN: usize = 3;
const LONGEST_RUN: usize = 130;

/// Each method adds a field, by its tag in the specification's `orc_proto.proto`.
#[derive(Default)]
pub(super) struct Message(Vec<u8>);

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Message {
    pub fn number(mut self, tag: u128, value: usize) -> Self {
        varint(&mut self.0, tag << 3);
        varint(&mut self.0, value as u128);
        self
    }

    pub fn numbers(self, tag: u128, values: impl IntoIterator<Item = usize>) -> Self {
        let mut packed = Vec::new();
        values.into_iter().for_each(|value| varint(&mut packed, value as u128));
        self.bytes(tag, packed)
    }

    pub fn bytes(mut self, tag: u128, value: impl AsRef<[u8]>) -> Self {
        varint(&mut self.0, tag << 3 | 2);
        varint(&mut self.0, value.as_ref().len() as u128);
        self.0.extend_from_slice(value.as_ref());
        self
    }

    pub fn repeated(self, tag: u128, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        values.into_iter().fold(self, |message, value| message.bytes(tag, value))
    }
}

/// As literals only, which leaves runs to the compression.
pub(super) fn flags(values: &[bool]) -> Vec<u8> {
    let byte = |bits: &[bool]| bits.iter().zip((0..8).rev()).map(|(&bit, place)| u8::from(bit) << place).sum::<u8>();
    let mut out = Vec::new();
    for group in values.chunks(8 * MOST_LITERALS) {
        out.push((group.len().div_ceil(8) as u8).wrapping_neg());
        out.extend(group.chunks(8).map(byte));
    }
    out
}

/// The step and the length of the run that these start with.
fn run(values: &[i64]) -> Option<(i8, usize)> {
    let mut steps = values.windows(2).map(|pair| i8::try_from(pair[1].checked_sub(pair[0])?).ok());
    let step = steps.next()??;
    let length = 2 + steps.take(LONGEST_RUN - 2).take_while(|next| *next == Some(step)).count();
    (length >= SHORTEST_RUN).then_some((step, length))
}

/// In version 1 of the run-length encoding.
pub(super) fn integers(mut values: &[i64], is_signed: bool) -> Vec<u8> {
    let mut out = Vec::new();
    while !values.is_empty() {
        let (spelled, covered) = match run(values) {
            Some((step, length)) => {
                out.extend([(length - SHORTEST_RUN) as u8, step as u8]);
                (1, length)
            }
            None => {
                let most = values.len().min(MOST_LITERALS);
                let count = (1..most).find(|&start| run(&values[start..]).is_some()).unwrap_or(most);
                out.push((count as u8).wrapping_neg());
                (count, count)
            }
        };
        for &value in &values[..spelled] {
            varint(&mut out, if is_signed { zigzag(value.into()) } else { value as u128 });
        }
        values = &values[covered..];
    }
    out
}

pub(super) fn codec(compression: Compression) -> usize {
    match compression {
        Compression::None => 0,
        Compression::Gzip | Compression::Deflate | Compression::Zlib => 1,
        Compression::Snappy => 2,
        Compression::Zstd => 5,
    }
}

pub(super) fn compress(bytes: &[u8], compression: Compression) -> io::Result<Cow<'_, [u8]>> {
    let mut out = Vec::new();
    for block in bytes.chunks(BLOCK_BYTES) {
        let packed = match compression {
            Compression::None => return Ok(bytes.into()),
            Compression::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
            Compression::Zstd => zstd::bulk::compress(block, zstd::DEFAULT_COMPRESSION_LEVEL)?,
            Compression::Gzip | Compression::Deflate | Compression::Zlib => {
                let mut encoder = DeflateEncoder::new(Vec::new(), QUICK_DEFLATE);
                encoder.write_all(block).and_then(|()| encoder.finish())?
            }
        };
        let is_original = packed.len() >= block.len();
        let body = if is_original { block } else { &packed };
        out.extend_from_slice(&(body.len() << 1 | usize::from(is_original)).to_le_bytes()[..3]);
        out.extend_from_slice(body);
    }
    Ok(out.into())
}
