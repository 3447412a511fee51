//! One Parquet file, a row group at a time.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufWriter;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use wakeline_core::encode_keys;

use super::column::{Column, is_flat};
use super::press::Press;
use super::{compression, statistics};

pub(super) struct Encoder {
    file: SerializedFileWriter<BufWriter<File>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    press: Press,
    repeats: Vec<bool>,
    row_group_bytes: usize,
    /// The open row group, and what it takes when it is read back.
    columns: Vec<Column>,
    arrow_bytes: usize,
}

impl Encoder {
    /// Each of the schema's fields is one Parquet column.
    pub fn new(file: File, schema: SchemaRef, sample: &RecordBatch, row_group_bytes: usize) -> Result<Self> {
        // Each column buffers a page, so a wide table gets small ones.
        let page_bytes = (row_group_bytes / (4 * sample.num_columns())).clamp(8 << 10, 256 << 10);
        let rows_in_page =
            sample.num_rows() * page_bytes / sample.get_array_memory_size().max(1) * sample.num_columns();
        // Statistics longer than this are cut, and a cut maximum is rounded up, so both stay bounds.
        let mut properties = WriterProperties::builder()
            .set_statistics_truncate_length(Some(statistics::LONGEST_BOUND))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_compression(Compression::UNCOMPRESSED)
            .set_data_page_size_limit(page_bytes)
            .set_dictionary_page_size_limit(page_bytes)
            .set_write_batch_size(rows_in_page.clamp(1, 1024))
            .set_dictionary_enabled(false);
        let repeats = sample.columns().iter().map(repeats).collect::<Result<Vec<_>>>()?;
        let layout = ArrowSchemaConverter::new().convert(&schema)?;
        for ((field, column), &repeats) in schema.fields().iter().zip(layout.columns()).zip(&repeats) {
            if !is_flat(field, column.physical_type()) {
                properties = properties
                    .set_column_compression(column.path().clone(), compression())
                    .set_column_dictionary_enabled(column.path().clone(), repeats);
            }
        }
        // The library would make a system call for every 8 KiB.
        let file = BufWriter::with_capacity(256 << 10, file);
        let file = SerializedFileWriter::new(file, layout.root_schema_ptr(), properties.build().into())?;
        let (factory, press) = (ArrowRowGroupWriterFactory::new(&file, schema.clone()), Press::new(page_bytes)?);
        Ok(Self { file, factory, schema, press, repeats, row_group_bytes, columns: Vec::new(), arrow_bytes: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.columns.is_empty() {
            let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
            let column = |(index, writer)| {
                let physical = self.file.schema_descr().column(index).physical_type();
                Column::new(self.schema.fields()[index].clone(), physical, writer, self.repeats[index])
            };
            self.columns = writers.into_iter().enumerate().map(column).collect();
        }
        for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
            column.push(array, &mut self.press)?;
            self.arrow_bytes += array.to_data().get_slice_memory_size()?;
        }
        let memory: usize = self.columns.iter().map(Column::memory).sum();
        if memory > self.row_group_bytes || self.arrow_bytes > 2 * self.row_group_bytes {
            self.close_row_group()?;
        }
        Ok(())
    }

    fn close_row_group(&mut self) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        self.arrow_bytes = 0;
        let mut group = self.file.next_row_group()?;
        self.columns.drain(..).try_for_each(|column| column.close(&mut group, &mut self.press))?;
        group.close().map(drop)
    }

    pub fn bytes_written(&self) -> usize {
        self.file.bytes_written()
    }

    pub fn file(&self) -> &File {
        self.file.inner().get_ref()
    }

    pub fn finish(&mut self) -> Result<ParquetMetaData> {
        self.close_row_group()?;
        self.file.finish()
    }
}

/// Whether a dictionary would pay. Building one that is then abandoned costs more than compressing.
fn repeats(column: &ArrayRef) -> Result<bool> {
    const SAMPLE: usize = 1024;
    if column.data_type().is_nested() {
        return Ok(false);
    }
    let sample = column.slice(0, column.len().min(SAMPLE));
    let keys = encode_keys(std::slice::from_ref(&sample)).map_err(|error| ParquetError::General(error.cause))?;
    let distinct = keys.iter().collect::<HashSet<_>>().len() - sample.null_count().min(1);
    let values = sample.len() - sample.null_count();
    // A few repeats in a full sample mean some thousands of values in all, which is few if they are numbers.
    let few_numbers = sample.len() == SAMPLE && column.data_type().is_primitive() && (values - distinct) * 64 >= values;
    Ok(2 * distinct <= values || few_numbers)
}
