//! Delta Lake tables, with column mapping by name.

mod actions;
mod checkpoint;
mod commit;
#[cfg(test)]
mod fuzz;
mod log;
mod options;
mod record;
mod rename;
mod schema;
mod statistics;
mod stored;
mod table;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::Schema;
use wakeline_core::{Capabilities, Error, Finding, Lease, OutputSchema, PipelineRecord, Result, TableName};

pub use self::options::DeltaOptions;
use self::record::Records;
use self::table::Table;
use crate::data::Layout;
use crate::readers::Deletion;
use crate::storage::{Storage, is_cloud, local, local_path, own_folder};
use crate::tables::format::{Format, Loaded, Policy, Stored};
use crate::tables::vectors::Container;
use crate::tables::{self, Lake, Settings};

struct Delta {
    root: String,
    storage: Storage,
    namespace: String,
    deletion: Deletion,
    policy: Policy,
}

impl Lake {
    pub fn delta(Settings { options, namespace, folder, state }: Settings<DeltaOptions>) -> Result<Self> {
        options.validate(&folder)?;
        let (root, storage) = (options.root(&folder)?, Storage::new(options.storage, &state, true));
        let deletion = if options.deletion_vectors { Deletion::Vectors } else { Deletion::Rewrite };
        let (has_upkeep, reader_grace) = (options.upkeep, options.reader_grace.0);
        let policy = Policy { state, has_upkeep, reader_grace, widens: false, vectors: Container::Delta };
        Ok(Self::new(Delta { root, storage, namespace, deletion, policy }))
    }

    /// Tables that only Wakeline reads.
    pub(crate) fn private(
        root: String,
        storage: Storage,
        namespace: String,
        state: PathBuf,
        reader_grace: Duration,
    ) -> Self {
        let policy = Policy { state, has_upkeep: true, reader_grace, widens: false, vectors: Container::Delta };
        Self::new(Delta { root, storage, namespace, deletion: Deletion::Vectors, policy })
    }
}

impl Delta {
    fn home(&self, source: &TableName) -> String {
        format!("{}/{}", self.root, own_folder(&self.name_of(source)))
    }

    fn records(&self, pipeline: &str) -> Records<'_> {
        Records::new(&self.storage, &self.root, pipeline)
    }
}

impl Format for Delta {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn capabilities(&self) -> Capabilities {
        let is_remote = is_cloud(&self.root) && self.deletion != Deletion::Rewrite;
        Capabilities { is_remote, arranges: true, lacks_time: true, ..Capabilities::default() }
    }

    fn check(&self) -> Vec<Finding> {
        if let Some(path) = local_path(&self.root) {
            return local::check(&path);
        }
        let listed = self.records("").epoch().map(|_| format!("{} can be listed", self.root));
        vec![listed.map_or_else(Finding::from, Finding::ok)]
    }

    fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>> {
        self.records(pipeline).load()
    }

    fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        self.records(&record.pipeline).save(record, expected_epoch)
    }

    fn honours(&self, lease: &Lease) -> Result<bool> {
        Ok(lease.epoch > 0 && self.records(&lease.pipeline).epoch()? == lease.epoch)
    }

    fn name_of(&self, source: &TableName) -> TableName {
        TableName::new(self.namespace.replace("{schema}", &source.schema), &source.name)
    }

    fn adapt(&self, output: &OutputSchema) -> Result<OutputSchema> {
        if !output.arrangement.partition_by.is_empty() {
            return Err(Error::blocked(
                "`partition_by` is only for Iceberg",
                "Use `sort_by`, by which Delta's readers also skip files.",
            ));
        }
        match tables::schema::namesakes(output, str::to_lowercase) {
            Some((one, other)) => Err(Error::blocked(
                format!("columns {one:?} and {other:?} differ only in case, which Delta does not allow"),
                "Rename one, or leave it out with `exclude_columns`.",
            )),
            None => Ok(output.clone()),
        }
    }

    fn layout(&self, schema: &Schema, _: &OutputSchema) -> Result<Layout> {
        let layout = tables::schema::layout(schema)?;
        let fields = layout.stored.fields().iter().zip(&layout.field_ids);
        let fields: Vec<_> =
            fields.map(|(field, &id)| field.as_ref().clone().with_name(schema::physical_name(id))).collect();
        Ok(Layout { stored: arrow_schema::Schema::new(fields).into(), ..layout })
    }

    fn load(self: Arc<Self>, source: &TableName) -> Result<Option<Loaded>> {
        Ok(Table::load(&self, source)?.map(|(table, checkpoint)| (Box::new(table) as _, checkpoint)))
    }

    fn create(
        self: Arc<Self>,
        source: &TableName,
        output: &OutputSchema,
        _: &Lease,
        _: Option<&Path>,
    ) -> Result<Box<dyn Stored>> {
        Ok(Box::new(Table::new(&self, source, tables::schema::convert(output, None, 0)?.into())))
    }
}
