//! Position-delete files. Each lists every deleted row of one data file, and replaces the one before.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use iceberg::spec::{
    DataContentType, DataFile, Datum, NestedField, PrimitiveLiteral, PrimitiveType, Schema, Struct, Type,
};
use roaring::RoaringBitmap;
use wakeline_core::Result;

use super::{entries, schema};
use crate::data::{self, FileWriter, Layout, Rows};
use crate::errors::invalid;
use crate::storage::{Drafts, Folder, Storage};

const FILE_PATH: i32 = 2_147_483_546;
const POSITION: i32 = 2_147_483_545;

fn layout() -> Result<Layout> {
    let fields = [
        NestedField::required(FILE_PATH, "file_path", Type::Primitive(PrimitiveType::String)).into(),
        NestedField::required(POSITION, "pos", Type::Primitive(PrimitiveType::Long)).into(),
    ];
    schema::layout(&Schema::builder().with_fields(fields).build().map_err(invalid)?)
}

/// The one data file that a delete file is about, if there is just one.
pub(crate) fn target(file: &DataFile) -> Option<String> {
    let by_bounds =
        || match (file.lower_bounds().get(&FILE_PATH)?.literal(), file.upper_bounds().get(&FILE_PATH)?.literal()) {
            (PrimitiveLiteral::String(lower), PrimitiveLiteral::String(upper)) if lower == upper => Some(lower.clone()),
            _ => None,
        };
    file.referenced_data_file().or_else(by_bounds)
}

/// The rows of a delete file that has a [`target`].
pub(crate) fn read(storage: &Storage, location: &str) -> Result<RoaringBitmap> {
    let mut rows = RoaringBitmap::new();
    for batch in data::read(storage, location, &layout()?, &[1], Rows::All)? {
        rows.extend(batch?.column(0).as_primitive::<Int64Type>().iter().filter_map(row_number));
    }
    Ok(rows)
}

/// Calls `deleted` with each data file and row that a delete file names.
pub(crate) fn read_each(
    storage: &Storage,
    location: &str,
    mut deleted: impl FnMut(&str, u32) -> Result<()>,
) -> Result<()> {
    for batch in data::read(storage, location, &layout()?, &[0, 1], Rows::All)? {
        let batch = batch?;
        let rows = batch.column(1).as_primitive::<Int64Type>().iter().map(row_number);
        let mut pairs = batch.column(0).as_string::<i32>().iter().zip(rows).filter_map(|(file, row)| file.zip(row));
        pairs.try_for_each(|(file, row)| deleted(file, row))?;
    }
    Ok(())
}

fn row_number(position: Option<i64>) -> Option<u32> {
    position?.try_into().ok()
}

pub(crate) fn write(
    folder: &Folder,
    data_file: &str,
    partition: &Struct,
    rows: &RoaringBitmap,
    drafts: &mut Drafts,
) -> Result<Vec<DataFile>> {
    const BATCH_ROWS: usize = 4096;
    const MEMORY: usize = 24 << 20;
    let layout = layout()?;
    let mut writer = FileWriter::new(folder.clone(), layout.clone(), MEMORY).without_row_limit();
    let paths = StringArray::from_iter_values(std::iter::repeat_n(data_file, BATCH_ROWS.min(rows.len() as usize)));
    let mut positions = rows.iter().map(i64::from).peekable();
    while positions.peek().is_some() {
        let some = Int64Array::from_iter_values(positions.by_ref().take(BATCH_ROWS));
        let columns: Vec<ArrayRef> = vec![Arc::new(paths.slice(0, some.len())), Arc::new(some)];
        writer.write(&RecordBatch::try_new(layout.plain.clone(), columns)?)?;
    }
    // Readers match a delete file to its data file by these bounds, so they are never cut short.
    let bounds = || HashMap::from([(FILE_PATH, Datum::string(data_file))]);
    let entry = |file| {
        let mut entry = entries::entry(file, DataContentType::PositionDeletes, partition);
        entry.referenced_data_file(Some(data_file.to_owned())).lower_bounds(bounds()).upper_bounds(bounds());
        entry.build().map_err(invalid)
    };
    writer.finish(drafts)?.iter().map(entry).collect()
}
