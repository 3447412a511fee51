//! The SQL catalog, in the layout that PyIceberg and Iceberg's JDBC catalog use.
//!
//! A commit is one transaction that checks the writer's epoch and swaps the table's metadata location, so a
//! fenced writer commits nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::{FairMutex, Mutex};
use wakeline_core::{Error, Lease, PipelineRecord, Result, TableName};

use super::Swap;
use super::sql_database::{Connection, Database};
use crate::storage::local;

const TABLES: [(&str, &str); 3] = [
    (
        "iceberg_tables",
        "catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
         metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
         PRIMARY KEY (catalog_name, table_namespace, table_name)",
    ),
    (
        "iceberg_namespace_properties",
        "catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL,
         property_value VARCHAR(1000) NOT NULL, PRIMARY KEY (catalog_name, namespace, property_key)",
    ),
    ("wakeline_pipelines", "pipeline TEXT PRIMARY KEY, epoch BIGINT NOT NULL, record TEXT NOT NULL"),
];

const LOCATION: &str = "SELECT metadata_location FROM iceberg_tables
    WHERE catalog_name = 'wakeline' AND table_namespace = ? AND table_name = ?";
const EPOCH: &str = "SELECT CAST(epoch AS TEXT) FROM wakeline_pipelines WHERE pipeline = ?";

pub(crate) struct Sql {
    database: Database,
    /// With whether the tables are known to exist.
    kept: FairMutex<Option<(Connection, bool)>>,
}

impl Sql {
    /// A process has one for each file, so that its pipelines queue in turn. SQLite's own lock is
    /// polled, and lets some wait for ever.
    pub fn in_file(path: PathBuf) -> Arc<Self> {
        static OPEN: Mutex<BTreeMap<PathBuf, Weak<Sql>>> = Mutex::new(BTreeMap::new());
        let real_path = local::resolved(&path);
        let mut open = OPEN.lock();
        open.retain(|_, catalog| catalog.strong_count() > 0);
        open.get(&real_path).and_then(Weak::upgrade).unwrap_or_else(|| {
            let catalog = Arc::new(Self { database: Database::File(path), kept: FairMutex::default() });
            open.insert(real_path, Arc::downgrade(&catalog));
            catalog
        })
    }

    pub fn on_server(options: wakeline_postgres::Options) -> Arc<Self> {
        Arc::new(Self { database: Database::Server(options.into()), kept: FairMutex::default() })
    }

    /// After an error the connection is dropped.
    fn with<T>(&self, work: impl FnOnce(&mut Connection, &mut bool) -> Result<T>) -> Result<T> {
        let mut kept = self.kept.lock();
        let (mut connection, mut is_set_up) =
            kept.take().map_or_else(|| self.database.connect().map(|new| (new, false)), Ok)?;
        work(&mut connection, &mut is_set_up).inspect(|_| *kept = Some((connection, is_set_up)))
    }

    /// One text from `table`. Reading creates nothing.
    fn read(&self, table: &str, sql: &str, values: &[&str]) -> Result<Option<String>> {
        if self.database.is_absent() {
            return Ok(None);
        }
        self.with(|connection, is_set_up| match *is_set_up || connection.has_table(table)? {
            true => connection.query(sql, values),
            false => Ok(None),
        })
    }

    /// Runs `change` if the pipeline's stored epoch is `epoch`.
    fn write<T>(&self, pipeline: &str, epoch: u64, change: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.with(|connection, is_set_up| {
            if !std::mem::replace(is_set_up, true) {
                set_up(connection)?;
            }
            connection.begin(pipeline)?;
            if connection.query(EPOCH, &[pipeline])?.unwrap_or("0".into()) != epoch.to_string() {
                return Err(Error::taken_over(pipeline));
            }
            let outcome = change(connection)?;
            connection.query("COMMIT", &[]).map(|_| outcome)
        })
    }

    pub(super) fn check(&self) -> Result<Option<String>> {
        if matches!(self.database, Database::File(_)) {
            return Ok(None);
        }
        let may_create = "SELECT 'yes' WHERE has_schema_privilege(current_schema(), 'CREATE')";
        let is_usable = |server: &mut Connection, _: &mut bool| {
            Ok(server.has_table("wakeline_pipelines")? || server.query(may_create, &[])?.is_some())
        };
        match self.with(is_usable)? {
            true => Ok(Some("logged in to the catalog's database".into())),
            false => {
                Err(Error::blocked("the catalog's user may not create its tables", "Grant it CREATE on its schema."))
            }
        }
    }

    pub(super) fn load_record(&self, pipeline: &str) -> Result<Option<PipelineRecord>> {
        let json =
            self.read("wakeline_pipelines", "SELECT record FROM wakeline_pipelines WHERE pipeline = ?", &[pipeline])?;
        json.as_deref().map(PipelineRecord::from_json).transpose()
    }

    pub(super) fn save_record(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        let json = serde_json::to_string(record).map_err(Error::internal)?;
        self.write(&record.pipeline, expected_epoch, |connection| {
            let sql = "INSERT INTO wakeline_pipelines VALUES (?, ?, ?)
                       ON CONFLICT (pipeline) DO UPDATE SET epoch = excluded.epoch, record = excluded.record";
            connection.query(sql, &[&record.pipeline, &record.epoch.to_string(), &json]).map(drop)
        })
    }

    pub fn metadata_location(&self, table: &TableName) -> Result<Option<String>> {
        self.read("iceberg_tables", LOCATION, &[&table.schema, &table.name])
    }

    pub(super) fn honours(&self, lease: &Lease) -> Result<bool> {
        Ok(self.read("wakeline_pipelines", EPOCH, &[&lease.pipeline])? == Some(lease.epoch.to_string()))
    }

    /// Where a new table goes: the folder of its name, with a number if a renamed table lives there.
    pub(super) fn free_folder(&self, own: &str) -> Result<String> {
        let sql = "SELECT metadata_location FROM iceberg_tables WHERE replace(metadata_location, ?, '') <> metadata_location LIMIT 1";
        let (mut folder, mut number) = (own.to_owned(), 1);
        while self.read("iceberg_tables", sql, &[&format!("/{folder}/metadata/")])?.is_some() {
            number += 1;
            folder = format!("{own}-{number}");
        }
        Ok(folder)
    }

    /// Points the table at `new` if it still points at `old`.
    pub(super) fn swap(&self, table: &TableName, old: Option<&str>, new: &str, lease: &Lease) -> Result<Swap> {
        self.write(&lease.pipeline, lease.epoch, |connection| {
            if let Some(old) = old {
                return repoint(connection, (table, old), (table, new));
            }
            create_namespace(connection, &table.schema)?;
            let sql = "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location)
                       VALUES ('wakeline', ?, ?, ?) ON CONFLICT DO NOTHING RETURNING table_name";
            connection.query(sql, &[&table.schema, &table.name, new]).map(outcome)
        })
    }

    /// Like [`Self::swap`], with a new name. `beforehand` runs once only a failure can stop the change.
    pub(super) fn rename(
        &self,
        from: (&TableName, &str),
        to: (&TableName, &str),
        lease: &Lease,
        beforehand: impl FnOnce() -> Result<()>,
    ) -> Result<Swap> {
        self.write(&lease.pipeline, lease.epoch, |connection| {
            if from.0 != to.0 && location_of(connection, to.0)?.is_some() {
                return Ok(Swap::NameTaken);
            }
            let swap = repoint(connection, from, to)?;
            if swap == Swap::Done {
                create_namespace(connection, &to.0.schema).and_then(|()| beforehand())?;
            }
            Ok(swap)
        })
    }

    /// Runs `work` if the table points at `location`, and keeps it there meanwhile.
    pub fn while_at(&self, table: &TableName, location: &str, lease: &Lease, work: impl FnOnce()) -> Result<()> {
        self.write(&lease.pipeline, lease.epoch, |connection| {
            if location_of(connection, table)?.as_deref() == Some(location) {
                work();
            }
            Ok(())
        })
    }
}

fn set_up(connection: &mut Connection) -> Result<()> {
    connection.begin("")?;
    for (name, columns) in TABLES {
        if !connection.has_table(name)? {
            connection.query(&format!("CREATE TABLE {name} ({columns})"), &[])?;
        }
    }
    connection.query("COMMIT", &[]).map(drop)
}

fn outcome(changed_row: Option<String>) -> Swap {
    if changed_row.is_some() { Swap::Done } else { Swap::Outdated }
}

fn location_of(connection: &mut Connection, table: &TableName) -> Result<Option<String>> {
    connection.query(LOCATION, &[&table.schema, &table.name])
}

fn create_namespace(connection: &mut Connection, namespace: &str) -> Result<()> {
    let sql =
        "INSERT INTO iceberg_namespace_properties VALUES ('wakeline', ?, 'exists', 'true') ON CONFLICT DO NOTHING";
    connection.query(sql, &[namespace]).map(drop)
}

fn repoint(
    connection: &mut Connection,
    (from, old): (&TableName, &str),
    (to, new): (&TableName, &str),
) -> Result<Swap> {
    let sql = "UPDATE iceberg_tables
               SET table_namespace = ?, table_name = ?, metadata_location = ?, previous_metadata_location = ?
               WHERE catalog_name = 'wakeline' AND table_namespace = ? AND table_name = ? AND metadata_location = ?
               RETURNING table_name";
    connection.query(sql, &[&to.schema, &to.name, new, old, &from.schema, &from.name, old]).map(outcome)
}
