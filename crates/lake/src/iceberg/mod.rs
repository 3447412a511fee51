//! Iceberg format versions 2 and 3.
//!
//! The `iceberg` crate supplies the format's types and encodings. Its own commits cannot add delete
//! files, so snapshots are put together here.

mod commit;
mod draft;
mod hint;
mod manifests;
mod options;
mod shadow;
mod snapshots;
mod stored;
mod table;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use iceberg::spec::{Schema, SchemaRef};
use wakeline_core::{Capabilities, Error, Finding, Lease, OutputSchema, PipelineRecord, Result, TableName};

pub use self::options::IcebergOptions;
pub(crate) use self::options::{Case, Kind};
pub(crate) use self::snapshots::add_idle_snapshot;
use self::table::Table;
pub(crate) use self::table::usual_properties;
use crate::catalog::{Catalog, Dialect, Entry, Properties};
use crate::data::Layout;
use crate::readers::{Audience, Deletion};
use crate::storage::local;
use crate::tables::format::{Format, Loaded, Policy, Stored};
use crate::tables::vectors::Container;
use crate::tables::{Lake, Settings, partition, schema};

/// What a pipeline's tables share.
struct Iceberg {
    catalog: Catalog,
    audience: Audience,
    policy: Policy,
    namespace: String,
    case: Case,
}

/// A source table's name in the catalog.
#[derive(Clone)]
struct Place {
    lake: Arc<Iceberg>,
    source: TableName,
    name: TableName,
}

impl Place {
    fn new(lake: &Arc<Iceberg>, source: &TableName) -> Self {
        Self { lake: lake.clone(), source: source.clone(), name: lake.name_of(source) }
    }
}

impl Lake {
    pub fn iceberg(Settings { options, namespace, folder, state }: Settings<IcebergOptions>) -> Result<Self> {
        options.validate(&folder)?;
        let (catalog, audience) = (Catalog::new(&options, &folder, &state)?, options.audience()?);
        let (has_upkeep, reader_grace) = (options.has_upkeep(), options.reader_grace.0);
        let policy = Policy { state, has_upkeep, reader_grace, widens: true, vectors: Container::Puffin };
        Ok(Self::new(Iceberg { catalog, audience, policy, namespace, case: options.case() }))
    }
}

impl Format for Iceberg {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn capabilities(&self) -> Capabilities {
        let is_remote = self.catalog.local().is_none() && self.audience.wanted != Deletion::Rewrite;
        Capabilities { is_remote, arranges: true, ..Capabilities::default() }
    }

    fn check(&self) -> Vec<Finding> {
        self.catalog.check()
    }

    fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>> {
        self.catalog.load_record(pipeline)
    }

    fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        self.catalog.save_record(record, expected_epoch)
    }

    fn honours(&self, lease: &Lease) -> Result<bool> {
        self.catalog.honours(lease)
    }

    fn name_of(&self, source: &TableName) -> TableName {
        let case = if self.catalog.ignores_case() { Case::Lower } else { self.case };
        TableName::new(case.apply(&self.namespace.replace("{schema}", &source.schema)), case.apply(&source.name))
    }

    fn adapt(&self, output: &OutputSchema) -> Result<OutputSchema> {
        if let Some((one, other)) = schema::namesakes(output, |name| self.case.apply(name)) {
            let cause = format!("columns {one:?} and {other:?} would have the same name");
            return Err(Error::blocked(cause, "Leave `case` out, or one of them with `exclude_columns`."));
        }
        let mut cased = output.clone();
        cased.is_key &= self.catalog.dialect != Dialect::Unity;
        cased.columns.iter_mut().for_each(|column| column.name = self.case.apply(&column.name));
        Ok(cased)
    }

    fn layout(&self, schema: &Schema, output: &OutputSchema) -> Result<Layout> {
        let originals: HashMap<_, _> = output.columns.iter().map(|it| (self.case.apply(&it.name), &it.name)).collect();
        let layout = schema::layout(schema)?;
        let fields = layout.plain.fields().iter().map(|field| {
            field.as_ref().clone().with_name(originals.get(field.name()).copied().unwrap_or(field.name()))
        });
        Ok(Layout { plain: arrow_schema::Schema::new(fields.collect::<Vec<_>>()).into(), ..layout })
    }

    fn load(self: Arc<Self>, source: &TableName) -> Result<Option<Loaded>> {
        Ok(Table::load(&Place::new(&self, source))?.map(|(table, checkpoint)| (Box::new(table) as _, checkpoint)))
    }

    fn create(
        self: Arc<Self>,
        source: &TableName,
        output: &OutputSchema,
        lease: &Lease,
        scratch: Option<&Path>,
    ) -> Result<Box<dyn Stored>> {
        let (place, schema) = (Place::new(&self, source), SchemaRef::new(schema::convert(output, None, 0)?));
        let (spec, schema) = (partition::new_spec(&schema, &output.arrangement, None)?, (*schema).clone());
        let Some(scratch) = scratch else { return Ok(Box::new(Table::create(&place, lease, schema, spec)?)) };
        let entry = Entry::new(
            (schema, spec),
            local::location(scratch),
            false,
            Properties::new(),
            self.catalog.storage.clone(),
        )?;
        Ok(Box::new(Table::new(&place, entry)?))
    }
}
