//! Turns rows into data files: each of one partition, and in the table's order.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch, UInt32Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::SortOptions;
use iceberg::spec::{DataFile, PartitionSpecRef, SchemaRef, Struct};
use wakeline_core::{Arrangement, Direction, Error, Result};

use super::vectors::Container;
use super::{entries, partition};
use crate::data::{FileWriter, Layout, Sorter};
use crate::errors::invalid;
use crate::storage::{Drafts, Folder};

/// How a table's data files are made.
#[derive(Clone)]
pub(crate) struct Mould {
    pub folder: Folder,
    pub schema: SchemaRef,
    pub spec: PartitionSpecRef,
    pub layout: Layout,
    pub arrangement: Arrangement,
    pub vectors: Container,
    pub memory: usize,
}

pub(crate) struct RowWriter {
    sorter: Sorter,
    out: Output,
    rows: u64,
}

/// Takes rows that are in order.
struct Output {
    mould: Mould,
    writer: FileWriter,
    partition: Struct,
    files: Vec<DataFile>,
    drafts: Drafts,
    /// For each row in the files, how many were given before it. Empty if no row has moved.
    order: Option<Vec<u32>>,
}

impl Mould {
    pub fn writer(&self) -> RowWriter {
        let writer = FileWriter::new(self.folder.clone(), self.layout.clone(), self.memory);
        let (partition, files, drafts) = (Struct::empty(), Vec::new(), Drafts::default());
        let out = Output { mould: self.clone(), writer, partition, files, drafts, order: None };
        RowWriter { sorter: Sorter::new(self.folder.storage.spool().into(), self.memory / 4), out, rows: 0 }
    }

    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.arrangement
            .partition_by
            .iter()
            .map(|&(column, how)| partition::transform(rows.column(column), how))
            .collect()
    }

    fn sort_keys(&self, rows: &RecordBatch) -> Result<LargeBinaryArray> {
        let parts = self.partition_values(rows)?.into_iter().map(|values| (values, Direction::Ascending));
        let ordered =
            self.arrangement.sort_by.iter().map(|&(column, direction)| (rows.column(column).clone(), direction));
        let field = |(values, direction): (ArrayRef, Direction)| {
            let descending = direction == Direction::Descending;
            (
                SortField::new_with_options(
                    values.data_type().clone(),
                    SortOptions { descending, nulls_first: !descending },
                ),
                values,
            )
        };
        let (fields, columns): (Vec<_>, Vec<_>) = parts.chain(ordered).map(field).unzip();
        Ok(LargeBinaryArray::from_iter_values(&RowConverter::new(fields)?.convert_columns(&columns)?))
    }
}

impl RowWriter {
    /// For [`Self::take_order`].
    pub fn noting_order(mut self) -> Self {
        self.out.order = Some(Vec::new());
        self
    }

    /// For each row in the files, how many were written before it. Empty if they are in that very order.
    pub fn take_order(&mut self) -> Vec<u32> {
        self.out.order.take().unwrap_or_default()
    }

    /// Rows written since the last [`Self::finish`].
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let numbers = self.rows..self.rows + rows.num_rows() as u64;
        self.rows = numbers.end;
        let mould = &self.out.mould;
        if mould.arrangement.is_none() {
            return self.out.writer.write(rows);
        }
        self.out.writer.vet(rows)?;
        let numbers = UInt32Array::from_iter_values(numbers.map(|number| number as u32));
        let more: [ArrayRef; 2] = [Arc::new(numbers), Arc::new(mould.sort_keys(rows)?)];
        let columns = rows.columns().iter().cloned().chain(more).map(|column| ("", column, true));
        self.sorter.push(RecordBatch::try_from_iter_with_nullable(columns)?)?;
        if self.sorter.is_full() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.sorter.drain(&mut |rows| self.out.write_sorted(rows))?;
        self.out.close()
    }

    /// Hands the files over, in the order of their rows.
    pub fn finish(&mut self, drafts: &mut Drafts) -> Result<Vec<DataFile>> {
        self.flush()?;
        drafts.absorb(&mut self.out.drafts)?;
        self.rows = 0;
        Ok(std::mem::take(&mut self.out.files))
    }
}

impl Output {
    fn write_sorted(&mut self, mut rows: RecordBatch) -> Result<()> {
        let [_keys, numbers] = [(); 2].map(|()| rows.remove_column(rows.num_columns() - 1));
        self.order.iter_mut().for_each(|order| order.extend(numbers.as_primitive::<UInt32Type>().values()));
        let values = self.mould.partition_values(&rows)?;
        if values.is_empty() {
            return self.writer.write(&rows);
        }
        let types = self.mould.spec.partition_type(&self.mould.schema).map_err(invalid)?;
        for range in arrow_ord::partition::partition(&values)?.ranges() {
            let literals = values.iter().zip(types.fields()).map(|(values, field)| {
                let literals =
                    iceberg::arrow::arrow_primitive_to_literal(&values.slice(range.start, 1), &field.field_type);
                Ok(literals.map_err(Error::internal)?.pop().flatten())
            });
            let partition: Struct = literals.collect::<Result<_>>()?;
            if partition != self.partition {
                self.close()?;
                self.partition = partition;
            }
            self.writer.write(&rows.slice(range.start, range.len()))?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        for file in self.writer.finish(&mut self.drafts)? {
            self.files.push(entries::data_entry(&file, &self.mould.schema, &self.partition)?);
        }
        Ok(())
    }
}
