//! Encodes the pages of a column of numbers or bytes, straight from Arrow's buffers.
//!
//! The library's encoder is made for any nesting, and spends a level and an index on every value; in a copy
//! that is a third of our work. A flat column's levels are its validity bitmap as it is. Only the first version
//! of data pages is written, in the plain and dictionary encodings, which every reader has.

use std::hash::{BuildHasher, Hash};

use arrow_array::Array;
use arrow_buffer::BooleanBufferBuilder;
use hashbrown::{DefaultHashBuilder, HashTable};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page};
use parquet::errors::Result;

use super::press::{Press, Recall, empty};

const MOST_PAGE_ROWS: usize = 20_000;

/// Ordered as Parquet's statistics order it.
pub(super) trait Value: Copy + PartialOrd {
    fn write(self, plain: &mut Vec<u8>);

    /// Whether `plain` starts with what [`Self::write`] writes.
    fn leads(self, plain: &[u8]) -> bool;

    fn bits(self) -> impl Hash;
}

macro_rules! numbers {
    ($($number:ty => $bits:ty),*) => {$(
        impl Value for $number {
            fn write(self, plain: &mut Vec<u8>) {
                plain.extend_from_slice(&self.to_le_bytes());
            }

            fn leads(self, plain: &[u8]) -> bool {
                plain.first_chunk() == Some(&self.to_le_bytes())
            }

            fn bits(self) -> impl Hash {
                <$bits>::from_le_bytes(self.to_le_bytes())
            }
        }
    )*};
}

numbers!(i32 => u32, i64 => u64, f32 => u32, f64 => u64);

/// Bytes, after a number made of the first eight that settles most comparisons.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Text<'a>(u64, &'a [u8]);

impl<'a> Text<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let padded = || bytes.iter().zip((0..8).rev()).map(|(&byte, place)| u64::from(byte) << (8 * place)).sum();
        Self(bytes.first_chunk().map_or_else(padded, |&first| u64::from_be_bytes(first)), bytes)
    }
}

impl Value for Text<'_> {
    #[inline]
    fn write(self, plain: &mut Vec<u8>) {
        (self.1.len() as i32).write(plain);
        plain.extend_from_slice(self.1);
    }

    #[inline]
    fn leads(self, plain: &[u8]) -> bool {
        (self.1.len() as i32).leads(plain) && plain[4..].starts_with(self.1)
    }

    fn bits(self) -> impl Hash {
        self.1
    }
}

#[derive(Default)]
struct Dictionary {
    plain: Vec<u8>,
    /// Each value's hash, number, and place in `plain`.
    entries: HashTable<(u64, u32, u32)>,
    hasher: DefaultHashBuilder,
    /// The numbers of the open page's values.
    numbers: Vec<u32>,
}

impl Dictionary {
    /// Returns whether the value is new.
    #[inline(always)]
    fn push(&mut self, value: impl Value) -> bool {
        let (hash, count) = (self.hasher.hash_one(value.bits()), self.entries.len() as u32);
        let is_it = |entry: &(u64, u32, u32)| entry.0 == hash && value.leads(&self.plain[entry.2 as usize..]);
        if let Some(entry) = self.entries.find(hash, is_it) {
            self.numbers.push(entry.1);
            return false;
        }
        self.entries.insert_unique(hash, (hash, count, self.plain.len() as u32), |entry| entry.0);
        self.numbers.push(count);
        value.write(&mut self.plain);
        true
    }

    /// Moves the numbers to `page`, as their width and one bit-packed run.
    fn drain_numbers(&mut self, page: &mut Vec<u8>) {
        let width = self.entries.len().max(2).next_power_of_two().ilog2();
        page.push(width as u8);
        if self.numbers.is_empty() {
            return;
        }
        self.numbers.resize(self.numbers.len().next_multiple_of(8), 0);
        write_run_header((self.numbers.len() / 8) << 1 | 1, page);
        let (mut pending, mut bits) = (0_u64, 0);
        for number in self.numbers.drain(..) {
            pending |= u64::from(number) << bits;
            bits += width;
            if bits >= 32 {
                page.extend_from_slice(&(pending as u32).to_le_bytes());
                (pending, bits) = (pending >> 32, bits - 32);
            }
        }
        page.extend_from_slice(&pending.to_le_bytes()[..bits as usize / 8]);
    }
}

fn write_run_header(mut header: usize, page: &mut Vec<u8>) {
    while header >= 0x80 {
        page.push(header as u8 | 0x80);
        header >>= 7;
    }
    page.push(header as u8);
}

/// One column of one row group.
pub(super) struct Pages {
    is_optional: bool,
    /// Until it outgrows a page; the rest of the column is then plain.
    dictionary: Option<Dictionary>,
    /// For text, chosen with the first plain page.
    recall: Option<Recall>,
    /// Of the open page.
    validity: BooleanBufferBuilder,
    plain: Vec<u8>,
    closed: Vec<CompressedPage>,
    closed_bytes: usize,
}

impl Pages {
    pub fn new(is_optional: bool, repeats: bool, is_text: bool) -> Self {
        let (dictionary, validity) = (repeats.then(Dictionary::default), BooleanBufferBuilder::new(0));
        let recall = (!is_text).then_some(Recall::Usual);
        Self { is_optional, dictionary, recall, validity, plain: Vec::new(), closed: Vec::new(), closed_bytes: 0 }
    }

    pub fn memory(&self) -> usize {
        let size = |own: &Dictionary| own.plain.capacity() + own.entries.allocation_size() + 4 * own.numbers.capacity();
        self.closed_bytes + self.plain.capacity() + self.dictionary.as_ref().map_or(0, size)
    }

    /// Returns two rows that, with those returned before, include the least and the greatest value but NaN.
    pub fn push<V: Value>(
        &mut self,
        array: &dyn Array,
        value: impl Fn(usize) -> V,
        press: &mut Press,
    ) -> Result<Option<[usize; 2]>> {
        let extremes = match array.nulls() {
            Some(nulls) => {
                self.validity.append_buffer(nulls.inner());
                self.push_values(nulls.valid_indices(), value)
            }
            None => {
                self.validity.append_n(array.len(), true);
                self.push_values(0..array.len(), value)
            }
        };
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.plain.len() > press.page_bytes) {
            self.close_dictionary(press)?;
        } else if self.plain.len() >= press.page_bytes || self.validity.len() >= MOST_PAGE_ROWS {
            self.close_page(press)?;
        }
        Ok(extremes)
    }

    fn push_values<V: Value>(
        &mut self,
        rows: impl Iterator<Item = usize>,
        value: impl Fn(usize) -> V,
    ) -> Option<[usize; 2]> {
        let values = rows.map(|row| (row, value(row)));
        match &mut self.dictionary {
            Some(dictionary) => extremes(values.filter(|(_, value)| dictionary.push(*value))),
            None => extremes(values.inspect(|(_, value)| value.write(&mut self.plain))),
        }
    }

    fn close_page(&mut self, press: &mut Press) -> Result<()> {
        let (validity, page) = (self.validity.finish(), &mut press.page);
        if validity.is_empty() {
            return Ok(());
        }
        if self.is_optional {
            let mut levels = Vec::new();
            let valid = validity.count_set_bits();
            if valid == 0 || valid == validity.len() {
                write_run_header(validity.len() << 1, &mut levels);
                levels.push((valid > 0).into());
            } else {
                write_run_header(validity.values().len() << 1 | 1, &mut levels);
                levels.extend_from_slice(validity.values());
            }
            Text::new(&levels).write(page);
        }
        match &mut self.dictionary {
            Some(dictionary) => dictionary.drain_numbers(page),
            None => page.extend_from_slice(&self.plain),
        }
        empty(&mut self.plain, press.page_bytes);
        if self.recall.is_none() && self.dictionary.is_none() {
            self.recall = Some(press.choose_recall()?);
        }
        let page = press.compress(self.recall.unwrap_or(Recall::Usual), |buf| Page::DataPage {
            buf,
            num_values: validity.len() as u32,
            encoding: if self.dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.closed_bytes += page.compressed_size();
        self.closed.push(page);
        Ok(())
    }

    fn close_dictionary(&mut self, press: &mut Press) -> Result<()> {
        self.close_page(press)?;
        let Some(Dictionary { plain, entries, .. }) = self.dictionary.take() else { return Ok(()) };
        press.page.extend(plain);
        let num_values = entries.len() as u32;
        let page = press.compress(Recall::Usual, |buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        self.closed_bytes += page.compressed_size();
        self.closed.insert(0, page);
        Ok(())
    }

    pub fn finish(mut self, press: &mut Press) -> Result<Vec<CompressedPage>> {
        self.close_dictionary(press)?;
        Ok(self.closed)
    }
}

/// Goes through all of `values`, and returns the rows of the least and the greatest but NaN.
#[inline(always)]
fn extremes<V: Value>(mut values: impl Iterator<Item = (usize, V)>) -> Option<[usize; 2]> {
    let first = values.find(|(_, value)| value.partial_cmp(value).is_some())?;
    let (mut least, mut greatest) = (first, first);
    for next in values {
        if next.1 < least.1 {
            least = next;
        } else if next.1 > greatest.1 {
            greatest = next;
        }
    }
    Some([least.0, greatest.0])
}
