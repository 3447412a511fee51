//! One column of a row group that is being written.
//!
//! Lists, booleans and wide decimals are left to the library. Others are encoded as [`Pages`], and the library
//! is given only their least and greatest values, so that statistics follow its rules for every type.

use std::fs::File;
use std::io::BufWriter;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, FieldRef};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use parquet::basic::{Encoding, PageType, Type};
use parquet::column::page::{CompressedPage, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};

use super::compression;
use super::pages::{Pages, Text, Value};
use super::press::Press;

pub(super) struct Column {
    field: FieldRef,
    physical: Type,
    library: ArrowColumnWriter,
    pages: Option<Pages>,
    rows: u64,
    nulls: u64,
}

pub(super) fn is_flat(field: &FieldRef, physical: Type) -> bool {
    !field.data_type().is_nested() && !matches!(physical, Type::BOOLEAN | Type::FIXED_LEN_BYTE_ARRAY | Type::INT96)
}

impl Column {
    pub fn new(field: FieldRef, physical: Type, library: ArrowColumnWriter, repeats: bool) -> Self {
        let pages =
            is_flat(&field, physical).then(|| Pages::new(field.is_nullable(), repeats, physical == Type::BYTE_ARRAY));
        Self { field, physical, library, pages, rows: 0, nulls: 0 }
    }

    pub fn memory(&self) -> usize {
        self.library.memory_size() + self.pages.as_ref().map_or(0, Pages::memory)
    }

    pub fn push(&mut self, array: &ArrayRef, press: &mut Press) -> Result<()> {
        self.rows += array.len() as u64;
        self.nulls += array.null_count() as u64;
        let for_library = match &mut self.pages {
            None => array.clone(),
            Some(pages) => {
                let Some(rows) = push_flat(pages, self.physical, array, press)? else { return Ok(()) };
                let distinct = rows.iter().skip((rows[0] == rows[1]).into()).map(|&row| row as u64);
                arrow_select::take::take(array, &UInt64Array::from_iter_values(distinct), None)?
            }
        };
        compute_leaves(&self.field, &for_library)?.iter().try_for_each(|leaf| self.library.write(leaf))
    }

    pub fn close(self, group: &mut SerializedRowGroupWriter<BufWriter<File>>, press: &mut Press) -> Result<()> {
        let chunk = self.library.close()?;
        let Some(pages) = self.pages else { return chunk.append_to_row_group(group) };
        let (bytes, metadata) = serialize(pages.finish(press)?, &chunk.close().metadata, self.rows, self.nulls)?;
        let (bytes_written, rows_written) = (bytes.len() as u64, self.rows);
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        let result =
            ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index };
        group.append_column(&bytes, result)
    }
}

fn push_flat(pages: &mut Pages, physical: Type, array: &ArrayRef, press: &mut Press) -> Result<Option<[usize; 2]>> {
    fn numbers<N: Value + ArrowNativeType>(
        pages: &mut Pages,
        array: &ArrayRef,
        press: &mut Press,
    ) -> Result<Option<[usize; 2]>> {
        let data = array.to_data();
        let values = data.buffer::<N>(0);
        pages.push(array, |row| values[row], press)
    }
    let decimals = array.as_primitive_opt::<Decimal128Type>().map(|decimals| decimals.values());
    match (physical, decimals) {
        // The column's precision keeps them within the narrower type.
        (Type::INT32, Some(values)) => pages.push(array, |row| values[row] as i32, press),
        (_, Some(values)) => pages.push(array, |row| values[row] as i64, press),
        (Type::INT32, _) => numbers::<i32>(pages, array, press),
        (Type::INT64, _) => numbers::<i64>(pages, array, press),
        (Type::FLOAT, _) => numbers::<f32>(pages, array, press),
        (Type::DOUBLE, _) => numbers::<f64>(pages, array, press),
        _ if *array.data_type() == DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            pages.push(array, |row| Text::new(texts.value(row).as_bytes()), press)
        }
        _ => {
            let bytes = array.as_binary::<i32>();
            pages.push(array, |row| Text::new(bytes.value(row)), press)
        }
    }
}

/// `extremes` describes the same column with only its least and greatest values.
fn serialize(
    pages: Vec<CompressedPage>,
    extremes: &ColumnChunkMetaData,
    rows: u64,
    nulls: u64,
) -> Result<(Bytes, ColumnChunkMetaData)> {
    const HEADER_BYTES: usize = 32;
    let room = pages.iter().map(|page| page.compressed_size() + HEADER_BYTES).sum();
    let mut bytes = TrackedWrite::new(Vec::with_capacity(room));
    let (mut dictionary_bytes, mut uncompressed) = (0, 0);
    for page in pages {
        let written = SerializedPageWriter::new(&mut bytes).write_page(page)?;
        uncompressed += written.uncompressed_size;
        dictionary_bytes += if written.page_type == PageType::DICTIONARY_PAGE { written.bytes_written } else { 0 };
    }
    let (bytes, has_dictionary) = (bytes.into_inner()?, dictionary_bytes > 0);
    let encodings =
        [Encoding::PLAIN, Encoding::RLE].into_iter().chain(has_dictionary.then_some(Encoding::RLE_DICTIONARY));
    let mut metadata = ColumnChunkMetaData::builder(extremes.column_descr_ptr())
        .set_compression(compression())
        .set_encodings(encodings.collect())
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(uncompressed as i64)
        .set_dictionary_page_offset(has_dictionary.then_some(0))
        .set_data_page_offset(dictionary_bytes as i64);
    if let Some(statistics) = extremes.statistics().and_then(|statistics| with_nulls(statistics, nulls)) {
        metadata = metadata.set_statistics(statistics);
    }
    Ok((bytes.into(), metadata.build()?))
}

fn with_nulls(statistics: &Statistics, nulls: u64) -> Option<Statistics> {
    fn counted<T: Clone>(old: &ValueStatistics<T>, nulls: u64, is_signed: bool) -> ValueStatistics<T> {
        ValueStatistics::new(old.min_opt().cloned(), old.max_opt().cloned(), None, Some(nulls), false)
            .with_min_is_exact(old.min_is_exact())
            .with_max_is_exact(old.max_is_exact())
            .with_backwards_compatible_min_max(is_signed)
    }
    let is_signed = statistics.is_min_max_backwards_compatible();
    Some(match statistics {
        Statistics::Int32(old) => Statistics::Int32(counted(old, nulls, is_signed)),
        Statistics::Int64(old) => Statistics::Int64(counted(old, nulls, is_signed)),
        Statistics::Float(old) => Statistics::Float(counted(old, nulls, is_signed)),
        Statistics::Double(old) => Statistics::Double(counted(old, nulls, is_signed)),
        Statistics::ByteArray(old) => Statistics::ByteArray(counted(old, nulls, is_signed)),
        _ => return None,
    })
}
