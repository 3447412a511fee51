use std::fs::File;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int64Array,
    RecordBatch, StringArray,
};
use arrow_schema::{DataType, Field, Schema};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;

use super::encode::Encoder;
use super::{Layout, Rows, read};
use crate::storage::Storage;

/// Of every type, each column with its own share of NULLs. Values repeat less and less, so dictionaries overflow.
fn random_rows(random: &mut Rng) -> RecordBatch {
    let rows = [1, 9, 300, 25_000][random.usize(..4)];
    let mut draw = || {
        let (nulls, variety) = ([0, 0, 1, 50, 100][random.usize(..5)], [1, 3, 200, 1 << 24][random.usize(..4)]);
        let mut value = |row: i64| (random.u8(..100) >= nulls).then(|| random.i64(-2..variety.min(2 + row / 4)));
        (0..rows).map(&mut value).collect::<Vec<_>>().into_iter()
    };
    let float = |n: i64| [f64::NAN, -0.0, 0.0].get((n + 2) as usize).copied().unwrap_or(n as f64 / 3.0);
    let text =
        |n: i64| if n == 0 { String::new() } else { format!("{}\0{n}", "ü".repeat((n.abs() * 7 % 45) as usize)) };
    let decimals = |values: std::vec::IntoIter<Option<i64>>, precision| {
        let values: Decimal128Array = values.map(|value| value.map(i128::from)).collect();
        Arc::new(values.with_precision_and_scale(precision, 2).unwrap())
    };
    let columns: [ArrayRef; 10] = [
        Arc::new(draw().map(|n| n.map(|n| n << 40)).collect::<Int64Array>()),
        Arc::new(draw().map(|n| n.map(|n| n as i32)).collect::<Date32Array>()),
        Arc::new(draw().map(|n| n.map(float)).collect::<Float64Array>()),
        Arc::new(draw().map(|n| n.map(|n| float(n) as f32)).collect::<Float32Array>()),
        Arc::new(draw().map(|n| n.map(text)).collect::<StringArray>()),
        Arc::new(
            draw()
                .map(|n| n.map(|n| n.to_be_bytes()[n.unsigned_abs() as usize % 9..].to_vec()))
                .collect::<BinaryArray>(),
        ),
        Arc::new(draw().map(|n| n.map(|n| n > 0)).collect::<BooleanArray>()),
        decimals(draw(), 9),
        decimals(draw(), 18),
        decimals(draw(), 30),
    ];
    let named = columns.into_iter().enumerate().map(|(index, column)| {
        let is_optional = column.null_count() > 0 || random.bool();
        (format!("c{index}"), column, is_optional)
    });
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

fn library_metadata(rows: &RecordBatch) -> ParquetMetaData {
    let properties = WriterProperties::builder().set_statistics_truncate_length(Some(super::statistics::LONGEST_BOUND));
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap()
}

#[test]
fn the_library_reads_our_pages_and_would_give_them_the_same_statistics() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (rows, file) = (random_rows(&mut random), tempfile::NamedTempFile::new().unwrap());
        let (sample, memory) = (rows.slice(0, rows.num_rows().min(2000)), [400 << 10, 20 << 20][random.usize(..2)]);
        let mut encoder = Encoder::new(file.reopen().unwrap(), rows.schema(), &sample, memory).unwrap();
        let mut offset = 0;
        while offset < rows.num_rows() {
            let length = random.usize(1..=(rows.num_rows() - offset).min(3000));
            encoder.write(&rows.slice(offset, length)).unwrap();
            offset += length;
        }
        let metadata = encoder.finish().unwrap();

        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(file.path()).unwrap()).unwrap();
        let read = reader.with_batch_size(rows.num_rows()).build().unwrap().next().unwrap().unwrap();
        assert_eq!(read.columns(), rows.columns(), "seed {seed}");
        offset = 0;
        for group in metadata.row_groups() {
            let theirs = library_metadata(&rows.slice(offset, group.num_rows() as usize));
            offset += group.num_rows() as usize;
            for (ours, theirs) in group.columns().iter().zip(theirs.row_group(0).columns()) {
                assert_eq!(ours.statistics(), theirs.statistics(), "seed {seed}, {}", ours.column_path());
            }
        }
    }
}

#[test]
fn a_file_with_any_byte_damaged_is_read_or_named() {
    let field = Field::new("a", DataType::Utf8, true).with_metadata([("PARQUET:field_id".into(), "1".into())].into());
    let schema = Arc::new(Schema::new(vec![field]));
    let layout = Layout { plain: schema.clone(), stored: schema.clone(), field_ids: vec![1] };
    let texts = StringArray::from(vec![Some("x"), None, Some("x"), Some("x")]);
    let rows = RecordBatch::try_new(schema.clone(), vec![Arc::new(texts)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (storage, path) = (Storage::new(Default::default(), folder.path(), false), folder.path().join("rows.parquet"));
    let mut encoder = Encoder::new(File::create(&path).unwrap(), schema, &rows, 1 << 20).unwrap();
    encoder.write(&rows).and_then(|()| encoder.finish()).unwrap();

    let (whole, mut causes) = (std::fs::read(&path).unwrap(), Vec::new());
    for (place, bit) in (0..whole.len()).flat_map(|place| [(place, 1), (place, 0x40)]) {
        let mut bytes = whole.clone();
        bytes[place] ^= bit;
        std::fs::write(&path, bytes).unwrap();
        let batches = read(&storage, path.to_str().unwrap(), &layout, &[0], Rows::All);
        causes.extend(batches.and_then(|mut batches| batches.try_for_each(|it| it.map(drop))).err().map(|it| it.cause));
    }
    assert!(causes.iter().all(|cause| cause.contains("rows.parquet")), "{causes:?}");
    assert!(causes.iter().any(|cause| cause.ends_with("it is damaged")));
}
