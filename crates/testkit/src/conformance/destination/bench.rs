//! One table, as one process sees it.
//!
//! Rows are written as text: `1,a;2,` is two rows, the second with a NULL. Columns left off the end are NULL.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_cast::display::array_value_to_string;
use arrow_cast::{CastOptions, cast_with_options};
use serde_json::Value;
use tempfile::TempDir;
use wakeline_core::{
    Batches, Checkpoint, Column, ColumnType, CopyProgress, Description, Destination, Layout, Lease, Origin, Output,
    OutputSchema, PipelineRecord, Position, Publish, Result, TableName, TableSchema, TableWriter,
};

use crate::{Contents, DestinationRig};

pub struct Bench<'a, R> {
    pub rig: &'a R,
    pub destination: Arc<dyn Destination>,
    pub lease: Lease,
    pub name: TableName,
    /// At first two integers, `id` and `n`.
    pub schema: TableSchema,
    /// The layout of `schema`, unless a test changes it.
    pub output: OutputSchema,
    pub state: TempDir,
}

fn sorted<T: AsRef<str>>(rows: impl IntoIterator<Item = T>) -> String {
    let mut rows: Vec<String> = rows.into_iter().map(|row| row.as_ref().to_owned()).collect();
    rows.sort();
    rows.join(";")
}

fn table_schema(columns: &[(&str, ColumnType)], key: &[usize]) -> TableSchema {
    let columns = columns.iter().zip(1..).map(|((name, kind), id)| Column::new(id, *name, kind.clone()));
    TableSchema { columns: columns.collect(), key: key.to_vec() }
}

fn layout(schema: &TableSchema) -> Layout {
    Layout { schema: schema.clone(), ..Layout::default() }
}

/// A reader's rows, sorted.
fn text_of(contents: &Contents) -> String {
    fn value(cell: &Value) -> String {
        match cell {
            Value::String(tagged) => tagged.split_once(':').unwrap().1.to_owned(),
            Value::Array(elements) => format!("[{}]", values(elements)),
            _ => String::new(),
        }
    }
    fn values(cells: &[Value]) -> String {
        cells.iter().map(value).collect::<Vec<_>>().join(",")
    }
    sorted(contents.rows.iter().map(|row| values(row.as_array().unwrap())))
}

impl<'a, R: DestinationRig> Bench<'a, R> {
    /// Takes the pipeline over, with an empty state directory.
    pub fn claim(rig: &'a R, key: &[usize]) -> Self {
        Self::claim_pipeline(rig, "test", key)
    }

    pub fn claim_pipeline(rig: &'a R, pipeline: &str, key: &[usize]) -> Self {
        let state = tempfile::tempdir().unwrap();
        let destination = rig.connector(state.path());
        let epoch = destination.load_record(pipeline).unwrap().map_or(0, |record| record.epoch) + 1;
        let lease = Lease { pipeline: pipeline.into(), epoch, memory: 32 << 20 };
        let schema = table_schema(&[("id", ColumnType::Int32), ("n", ColumnType::Int32)], key);
        let name = TableName::new("s", "t");
        let bench =
            Self { rig, destination, lease, name, output: layout(&schema).output(Output::Current), schema, state };
        bench.destination.save_record(&bench.record(), epoch - 1).unwrap();
        bench
    }

    pub fn record(&self) -> PipelineRecord {
        let origin = Origin { database: "db".into(), lineage: "1".into() };
        PipelineRecord { epoch: self.lease.epoch, ..PipelineRecord::new(&self.lease.pipeline, origin) }
    }

    pub fn define(&mut self, columns: &[(&str, ColumnType)], key: &[usize]) {
        self.schema = table_schema(columns, key);
        self.output = layout(&self.schema).output(Output::Current);
    }

    /// Each column comes with the present one that it continues. Wakeline's own columns carry on.
    pub fn alter(
        &mut self,
        writer: &mut dyn TableWriter,
        columns: &[(&str, ColumnType, Option<usize>)],
        key: &[usize],
    ) -> bool {
        let named: Vec<_> = columns.iter().map(|(name, kind, _)| (*name, kind.clone())).collect();
        let extras = (self.schema.columns.len()..self.output.columns.len()).map(Some);
        let from: Vec<_> = columns.iter().map(|column| column.2).chain(extras).collect();
        let altered = writer.alter(&layout(&table_schema(&named, key)).output(Output::Current), &from).unwrap();
        if altered {
            self.define(&named, key);
        }
        altered
    }

    pub fn open(&self) -> Box<dyn TableWriter> {
        self.destination.open(&self.name, &self.lease).unwrap()
    }

    pub fn create(&self, rows: &str) -> Box<dyn TableWriter> {
        let mut writer = self.open();
        writer.start_shadow(&self.output).unwrap();
        self.append(&mut *writer, rows);
        self.publish(&mut *writer);
        writer
    }

    pub fn rows(&self, rows: &str) -> RecordBatch {
        let (layout, rows) = (self.output.arrow(), Vec::from_iter(rows.split_terminator(';')));
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let columns = layout.fields().iter().enumerate().map(|(index, field)| {
            let texts = rows.iter().map(|row| row.split(',').nth(index).filter(|text| !text.is_empty()));
            match texts.clone().flatten().next() {
                Some(_) => cast_with_options(&StringArray::from_iter(texts), field.data_type(), &strict).unwrap(),
                None => new_null_array(field.data_type(), rows.len()),
            }
        });
        RecordBatch::try_new(layout.clone(), columns.collect()).unwrap()
    }

    fn identities(&self, rows: &str) -> Vec<ArrayRef> {
        self.rows(rows).project(&self.output.identity).unwrap().columns().to_vec()
    }

    pub fn append(&self, writer: &mut dyn TableWriter, rows: &str) {
        writer.append(&self.rows(rows)).unwrap();
    }

    /// Removes by the identities of these rows, of which `absent` are to match nothing.
    #[track_caller]
    pub fn remove(&self, writer: &mut dyn TableWriter, rows: &str, absent: usize) {
        assert_eq!(writer.remove(&self.identities(rows)).unwrap().unwrap_or(absent), absent, "removing {rows}");
    }

    /// What is found by the identity of each of these rows, in their order; `-` for nothing.
    pub fn previous(&self, writer: &mut dyn TableWriter, rows: &str) -> String {
        let mut found = vec!["-".to_owned(); rows.split_terminator(';').count()];
        for matches in writer.previous(&self.identities(rows)).unwrap() {
            let (indexes, batch) = matches.unwrap();
            indexes.into_iter().zip(self.lines(&batch)).for_each(|(index, row)| found[index] = row);
        }
        found.join(";")
    }

    fn lines(&self, batch: &RecordBatch) -> Vec<String> {
        assert_eq!(batch.schema(), self.output.arrow());
        let columns = &batch.columns()[..self.schema.columns.len()];
        let line = |row| Vec::from_iter(columns.iter().map(|column| array_value_to_string(column, row).unwrap()));
        (0..batch.num_rows()).map(|row| line(row).join(",")).collect()
    }

    /// The rows of all the pieces, sorted.
    pub fn text(&self, pieces: impl IntoIterator<Item = Batches>) -> String {
        sorted(pieces.into_iter().flatten().flat_map(|batch| self.lines(&batch.unwrap())))
    }

    #[track_caller]
    pub fn publish(&self, writer: &mut dyn TableWriter) {
        self.commit(writer, Publish::Table).unwrap();
    }

    pub fn commit(&self, writer: &mut dyn TableWriter, publish: Publish) -> Result<()> {
        let serial = writer.checkpoint().map_or(0, |checkpoint| checkpoint.serial) + 1;
        let layout = Layout { arrangement: self.output.arrangement.clone(), ..layout(&self.schema) };
        let checkpoint = Checkpoint {
            epoch: self.lease.epoch,
            serial,
            applied: Position(serial.into()),
            durable: Position(serial.into()),
            copy: (publish == Publish::Nothing).then(|| CopyProgress {
                replaces: true,
                chunks: Vec::new(),
                done: Default::default(),
                visibility: Default::default(),
                overlaps: false,
                rereads: None,
                until: None,
            }),
            rows: writer.rows(),
            ..Checkpoint::new(&self.lease.pipeline, "db", Description::default(), layout, Output::Current)
        };
        writer.commit(&checkpoint, publish)?;
        if publish == Publish::Table {
            writer.apply()?;
        }
        let rows = if self.defers() { writer.rows() } else { checkpoint.rows };
        assert_eq!(self.destination.load_checkpoint(&self.name).unwrap(), Some(Checkpoint { rows, ..checkpoint }));
        Ok(())
    }

    /// If so, it knows how many rows it has only once they are published.
    pub fn defers(&self) -> bool {
        self.destination.capabilities().defers
    }

    #[track_caller]
    pub(super) fn assert_declares(&self, key: &[&str]) {
        self.rig.declared_key(&self.name).into_iter().for_each(|declared| assert_eq!(declared, key));
    }

    /// With its columns in the present order, if the destination has no say in that.
    fn aligned(&self, mut found: Contents) -> Contents {
        let columns = self.schema.columns.iter().map(|column| column.name.clone()).collect();
        self.rig.align(&mut Contents { columns, ..Contents::default() }, &mut found);
        found
    }

    /// Every reader sees these rows, under the present columns, and the audit is clean.
    #[track_caller]
    pub fn assert_holds(&self, rows: &str) {
        let expected = sorted(rows.split_terminator(';'));
        let names = Vec::from_iter(self.schema.columns.iter().map(|column| column.name.clone()));
        for reader in self.rig.readers() {
            // Glue has table names only in lower case.
            let mut tables = self.rig.read(reader, &self.name.schema);
            let table = tables.remove(&self.name.name).or_else(|| tables.remove(&self.name.name.to_lowercase()));
            let contents = &self.aligned(table.unwrap());
            assert_eq!((&contents.columns, &text_of(contents)), (&names, &expected), "{reader}");
        }
        assert_eq!(self.text(self.destination.scan(&self.name).unwrap()), expected);
        assert_eq!(self.rig.audit(), Vec::<String>::new());
    }

    #[track_caller]
    pub fn assert_selects(&self, condition: &str, rows: &str) {
        for reader in self.rig.readers() {
            let found = text_of(&self.aligned(self.rig.select(reader, &self.name, condition)));
            assert_eq!(found, sorted(rows.split_terminator(';')), "{reader}: {condition}");
        }
    }
}
