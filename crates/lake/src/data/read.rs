use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{RecordBatch, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::reader::Length;
use parquet::schema::types::TypePtr;
use roaring::RoaringBitmap;
use wakeline_core::{Batches, Error, Result};

use super::{Layout, damaged, parquet_failed};
use crate::storage::{Readable, Storage};

const BATCH_BYTES: usize = 4 << 20;
const USUAL_FOOTER_BYTES: u64 = 64 << 10;

pub(crate) enum Rows<'a> {
    All,
    Only(&'a RoaringBitmap),
    Except(&'a RoaringBitmap),
}

impl Rows<'_> {
    fn selection(&self, total: usize) -> Option<RowSelection> {
        let within = |row: u32| Some(row as usize).filter(|&row| row < total);
        match self {
            Self::Only(rows) => {
                let ranges = rows.iter().map_while(within).map(|row| row..row + 1);
                Some(RowSelection::from_consecutive_ranges(ranges, total))
            }
            Self::Except(rows) if !rows.is_empty() => {
                let mut start = 0;
                let ends = rows.iter().map_while(within).chain([total]);
                let gaps = ends.map(|end| std::mem::replace(&mut start, end + 1)..end).filter(|gap| !gap.is_empty());
                Some(RowSelection::from_consecutive_ranges(gaps, total))
            }
            Self::Except(_) | Self::All => None,
        }
    }
}

/// Batches that hold no file until the first is asked for.
pub(crate) fn lazily(open: impl FnOnce() -> Result<Batches> + Send + 'static) -> Batches {
    let opened = std::iter::once_with(open);
    Box::new(opened.flat_map(|batches| batches.unwrap_or_else(|error| Box::new([Err(error)].into_iter()))))
}

/// Where each column is among a file's fields; `None` if it was added after the file was written.
fn locate(location: &str, stored: &[TypePtr], layout: &Layout, columns: &[usize]) -> Result<Vec<Option<usize>>> {
    if !stored.iter().all(|field| field.get_basic_info().has_id()) {
        return Err(Error::stale(format!("another program added {location}, which has no field ids")));
    }
    let find = |&column: &usize| {
        let id = layout.field_ids[column];
        match stored.iter().position(|field| field.get_basic_info().id() == id) {
            None if !layout.stored.field(column).is_nullable() => {
                Err(damaged(location, format_args!("it has no field {id}")))
            }
            root => Ok(root),
        }
    };
    columns.iter().map(find).collect()
}

/// Spark writes timestamps as INT96. Read as nanoseconds, which is the library's way, those beyond 2262 would wrap around.
fn with_microseconds(metadata: ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    fn retype(field: &FieldRef) -> FieldRef {
        let kind = match field.data_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
            DataType::List(element) => DataType::List(retype(element)),
            other => other.clone(),
        };
        field.as_ref().clone().with_data_type(kind).into()
    }
    if !metadata.parquet_schema().columns().iter().any(|column| column.physical_type() == parquet::basic::Type::INT96) {
        return Ok(metadata);
    }
    let schema = Schema::new(Vec::from_iter(metadata.schema().fields().iter().map(retype)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), ArrowReaderOptions::new().with_schema(schema.into()))
}

/// Reads some of a file's columns, found by field id, in the order asked for and in the layout's types.
pub(crate) fn read(
    storage: &Storage,
    location: &str,
    layout: &Layout,
    columns: &[usize],
    rows: Rows,
) -> Result<Batches> {
    let mut rest = Some(guarded(location, || open(storage, location, layout, columns, rows))?);
    let location = location.to_owned();
    Ok(Box::new(std::iter::from_fn(move || {
        let mut batches = rest.take()?;
        let batch = guarded(&location, || batches.next().transpose()).transpose()?;
        rest = batch.is_ok().then_some(batches);
        Some(batch)
    })))
}

/// The library panics on some damage, such as a negative offset.
fn guarded<T>(location: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged(location, "it is damaged")))
}

fn open(storage: &Storage, location: &str, layout: &Layout, columns: &[usize], rows: Rows) -> Result<Batches> {
    let (file, location) = (storage.open(location)?, Arc::<str>::from(location));
    let with_footer = file.with(std::iter::once(file.len().saturating_sub(USUAL_FOOTER_BYTES)..file.len()))?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::load(&with_footer, options)
        .and_then(with_microseconds)
        .map_err(parquet_failed("read", &location))?;
    let roots = locate(&location, metadata.parquet_schema().root_schema().get_fields(), layout, columns)?;
    let projected: BTreeSet<usize> = roots.iter().flatten().copied().collect();
    let mask = ProjectionMask::roots(metadata.parquet_schema(), projected.iter().copied());
    let mut selection = rows.selection(metadata.metadata().file_metadata().num_rows() as usize);

    let (groups, name) = (0..metadata.metadata().num_row_groups(), location.clone());
    let reader = groups.flat_map(move |index| {
        let group = metadata.metadata().row_group(index);
        let selection = selection.as_mut().map(|all| all.split_off(group.num_rows() as usize));
        if selection.as_ref().is_some_and(|selection| !selection.selects_any()) {
            return Box::new(std::iter::empty()) as Batches;
        }
        let (file, metadata, mask, name) = (file.clone(), metadata.clone(), mask.clone(), name.clone());
        lazily(move || read_group(&file, name, metadata, index, mask, selection))
    });

    // The reader gives columns in the file's order and types, with its own labels on time zones and list elements.
    let places: Vec<_> = roots.iter().map(|root| root.map(|root| projected.range(..root).count())).collect();
    let schema = Arc::new(layout.plain.project(columns)?);
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(Box::new(reader.map(move |batch| {
        let conform = |batch: RecordBatch| {
            let columns = places.iter().zip(schema.fields()).map(|(place, field)| match place {
                Some(place) => cast_with_options(batch.column(*place), field.data_type(), &strict),
                None => Ok(new_null_array(field.data_type(), batch.num_rows())),
            });
            RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
        };
        conform(batch?).map_err(|error| damaged(&location, error))
    })))
}

fn read_group(
    file: &Readable,
    location: Arc<str>,
    metadata: ArrowReaderMetadata,
    index: usize,
    mask: ProjectionMask,
    selection: Option<RowSelection>,
) -> Result<Batches> {
    let group = metadata.metadata().row_group(index);
    let wanted =
        group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf)).map(|(_, chunk)| chunk);
    // The rows that are picked may all be large ones. Then only their row group's size bounds a batch.
    let sizes = wanted.clone().map(|it| it.uncompressed_size().max(it.unencoded_byte_array_data_bytes().unwrap_or(0)));
    let row_bytes = (sizes.sum::<i64>() / group.num_rows().max(1)).max(1) as usize;
    let file = file.with(wanted.map(|chunk| chunk.byte_range()).map(|(start, length)| start..start + length))?;
    let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
        .with_row_groups(vec![index])
        .with_projection(mask)
        .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, 8192));
    if let Some(selection) = selection {
        builder = builder.with_row_selection(selection);
    }
    let batches = builder.build().map_err(parquet_failed("read", &location))?;
    Ok(Box::new(batches.map(move |batch| batch.map_err(|error| damaged(&location, error)))))
}
