//! One connection to the destination.

use std::time::Duration;

use arrow_array::RecordBatch;
use wakeline_core::{Column, ColumnType, Error, Finding, Lease, Result, Stop, TableName, TableSchema};
use wakeline_sql::{Alteration, Field, Found, Session, Storage, Values};
use xxhash_rust::xxh3::xxh3_64;

use super::{bulk, errors, hazards, likeness, lists, object_id, server, synapse, types};
use crate::copy::Batch;
use crate::values::types::Declared;
use crate::{Connection, Options, Row, sql};

const COLUMNS: &str = "\
SELECT name, TYPE_NAME(CASE system_type_id WHEN 240 THEN user_type_id ELSE system_type_id END), max_length, precision,
    scale, collation_name, is_identity FROM sys.columns WHERE object_id =";

/// Of `@table`, but for the index `@own`.
const FURNITURE: &str = "\
SELECT 1 WHERE EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = @table AND name <> @own)
    OR EXISTS (SELECT 1 FROM sys.objects WHERE parent_object_id = @table AND name <> @own)
    OR EXISTS (SELECT 1 FROM sys.database_permissions WHERE class = 1 AND major_id = @table)
    OR EXISTS (SELECT 1 FROM sys.foreign_keys WHERE referenced_object_id = @table)
    OR EXISTS (SELECT 1 FROM sys.sql_dependencies WHERE class IN (0, 1) AND referenced_major_id = @table)
    OR EXISTS (SELECT 1 FROM sys.columns WHERE object_id = @table AND is_masked = 1)
    OR EXISTS (SELECT 1 FROM sys.security_predicates WHERE target_object_id = @table)
    OR EXISTS (SELECT 1 FROM sys.tables WHERE object_id = @table AND is_tracked_by_cdc = 1)
    OR EXISTS (SELECT 1 FROM sys.change_tracking_tables WHERE object_id = @table)";

pub(super) struct Link {
    connection: Connection,
    collation: String,
    /// Then it is in a transaction only within one request.
    pub is_synapse: bool,
    /// Its transaction has done nothing but load, as a chunk of a copy does.
    only_loads: bool,
    /// Until its last rows have been read.
    reading: Option<(Batch, Vec<Field>)>,
}

fn definition(Field { name, storage, .. }: &Field, nulls: &str) -> String {
    format!("{} {}{} {nulls}", sql::name(name), storage.sql_type, storage.collate_clause())
}

/// In hexadecimal. It starts the tag of each of the pipeline's transactions, and the epoch ends it.
fn tag(pipeline: &str) -> String {
    format!("0x{:016X}", xxh3_64(format!("wakeline\0{pipeline}").as_bytes()))
}

fn found(row: &Row) -> Result<Found> {
    let (name, type_name, collation) = (row.get(0)?, row.get(1)?, row.maybe(5)?);
    let (length, precision, scale) = (row.get(2)?, row.get(3)?, row.get(4)?);
    let declared = Declared { id: 0, name, type_name, length, precision, scale, collation, is_encrypted: false };
    let storage =
        Storage { sql_type: declared.column(false).source_type, collation: declared.collation, ..Storage::default() };
    Ok(Found { name: declared.name, storage, is_identity: row.flag(6) })
}

impl Link {
    pub fn open(options: &Options, stop: &Stop) -> Result<Self> {
        let mut connection = Connection::open_bare(options, stop, errors::explain)?;
        let is_synapse = server::is_synapse(&mut connection)?;
        let collation = if is_synapse { synapse::prepare(&mut connection) } else { server::prepare(&mut connection) }?;
        // A pipeline that is told to stop has its last commit to make.
        connection.obey(&Stop::default());
        Ok(Self { connection, collation, is_synapse, only_loads: false, reading: None })
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.execute(sql).map(drop)
    }

    fn control_transaction(&mut self, sql: &str) -> Result<()> {
        if self.is_synapse { Ok(()) } else { self.run(sql) }
    }

    fn alter_table(&mut self, table: &TableName, action: &str) -> Result<()> {
        self.run(&format!("ALTER TABLE {} {action}", sql::table(table)))
    }

    fn set_nulls(&mut self, table: &TableName, fields: &[&Field], nulls: &str) -> Result<()> {
        fields
            .iter()
            .try_for_each(|field| self.alter_table(table, &format!("ALTER COLUMN {}", definition(field, nulls))))
    }

    fn require_no_grants(&mut self, table: &TableName) -> Result<()> {
        let others = "SELECT 1 FROM sys.database_permissions WHERE class = 1 AND grantee_principal_id <> USER_ID()";
        if self.query(&format!("{others} AND major_id = {}", object_id(table)))?.is_empty() {
            return Ok(());
        }
        Err(Error::blocked(
            format!("moving {table} to another schema would drop the grants and denials on it"),
            "Revoke them, and give them again once it has moved.",
        ))
    }

    fn sp_rename(&mut self, quoted: &str, name: &str, kind: &str) -> Result<()> {
        // A procedure's arguments cannot be expressions, as some constants are.
        let (quoted, name) = (sql::text(quoted), sql::text(name));
        self.run(&format!(
            "DECLARE @old nvarchar(1035) = {quoted}, @new sysname = {name}; EXEC sys.sp_rename @old, @new, '{kind}'"
        ))
    }
}

impl Session for Link {
    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.only_loads = false;
        self.connection.execute(sql)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        self.only_loads = false;
        Ok(self.connection.query_within(Duration::MAX, sql, &[])?.into_iter().map(|row| row.0).collect())
    }

    fn begin(&mut self, lease: &Lease) -> Result<()> {
        self.control_transaction(&format!(
            "SET CONTEXT_INFO {}{:016X}; BEGIN TRANSACTION",
            tag(&lease.pipeline),
            lease.epoch
        ))?;
        self.only_loads = true;
        Ok(())
    }

    /// If the table is replaced meanwhile, the server fails the reading.
    fn begin_snapshot(&mut self, _: &TableName) -> Result<()> {
        self.control_transaction("SET CONTEXT_INFO 0x00; SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION")
    }

    fn commit(&mut self) -> Result<()> {
        self.control_transaction("COMMIT TRANSACTION; SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
    }

    fn roll_back(&mut self) -> Result<()> {
        self.only_loads = false;
        if self.is_synapse { Ok(()) } else { self.connection.end_transaction() }
    }

    fn become_impatient(&mut self) -> Result<()> {
        self.run("SET LOCK_TIMEOUT 1000")
    }

    /// Without the rights to see and end other sessions, their locks are waited for.
    fn evict(&mut self, pipeline: &str, epoch: u64) -> Result<()> {
        let earlier = format!(
            "FROM sys.dm_exec_sessions WHERE database_id = DB_ID() AND open_transaction_count > 0 \
             AND SUBSTRING(context_info, 1, 8) = {} AND SUBSTRING(context_info, 9, 8) < 0x{epoch:016X}",
            tag(pipeline)
        );
        for row in self.connection.ask(&format!("SELECT session_id {earlier}"))?.unwrap_or_default() {
            // The server gives a session's number to another once it has ended.
            let id: u16 = row.get(0)?;
            self.connection.ask(&format!("IF EXISTS (SELECT 1 {earlier} AND session_id = {id}) KILL {id}"))?;
        }
        Ok(())
    }

    /// Chunks lock their heap for bulk loading, which they can share, and which spares the log. With row locks, the
    /// first would soon be given the whole table. Other loads are small, and would each start new pages.
    fn load(&mut self, table: &str, fields: &[Field], values: &[Values]) -> Result<()> {
        if values.first().is_none_or(|values| values.array.is_empty()) {
            return Ok(());
        }
        let (is_synapse, locks_table) = (self.is_synapse, self.only_loads);
        let load = async |client: &mut _| match is_synapse {
            true => bulk::load(bulk::for_synapse(client, table, fields), fields, values).await,
            false => bulk::load(bulk::for_server(client, table, locks_table), fields, values).await,
        };
        self.connection.run(Duration::MAX, load)??;
        if table.starts_with('#') {
            Ok(())
        } else {
            bulk::require_nulls_kept(&mut self.connection, table, fields, values)
        }
    }

    fn select(&mut self, fields: &[Field], rows: &str) -> Result<()> {
        let names = Vec::from_iter(fields.iter().map(|field| format!("r.{}", sql::name(&field.name)))).join(", ");
        self.only_loads = false;
        self.connection.select(&format!("SELECT {names} FROM {rows} AS r"), &[])?;
        let stored = |Field { column, .. }: &Field| match column.kind {
            ColumnType::List(_) => Column { kind: ColumnType::Text, ..column.clone() },
            _ => column.clone(),
        };
        let schema = TableSchema { columns: fields.iter().map(stored).collect(), key: Vec::new() };
        self.reading = Some((Batch::plain(&schema), fields.to_vec()));
        Ok(())
    }

    fn fetch(&mut self) -> Result<Option<RecordBatch>> {
        let Some((mut batch, fields)) = self.reading.take() else { return Ok(None) };
        let (rows, has_more) = batch.read(&mut self.connection)?;
        let mut columns = rows.columns().to_vec();
        for (values, Field { column, .. }) in columns.iter_mut().zip(&fields) {
            *values = lists::as_read(values, &column.kind, &column.name)?;
        }
        let schema =
            TableSchema { columns: fields.iter().map(|field| field.column.clone()).collect(), key: Vec::new() };
        self.reading = has_more.then_some((batch, fields));
        Ok(Some(RecordBatch::try_new(schema.arrow(), columns)?).filter(|rows| rows.num_rows() > 0))
    }

    /// A derived table can be deleted from only if it joins no other, so the key is found by subqueries.
    fn delete_some(&mut self, table: &str, fields: &[Field], keys: &str, condition: &str) -> Result<u64> {
        let (its_key, order) = (format!("FROM {keys} AS k WHERE {condition}"), likeness::precedence(fields));
        self.execute(&format!(
            "DELETE numbered FROM (SELECT ROW_NUMBER() OVER (PARTITION BY (SELECT MIN(k.i) {its_key}) ORDER BY {order}) \
             AS nth, (SELECT MIN(k.n) {its_key}) AS most FROM {table} AS t WHERE EXISTS (SELECT 1 {its_key})) \
             AS numbered WHERE nth <= most"
        ))
    }

    fn storage(&mut self, column: &Column, is_in_key: bool) -> Result<Storage> {
        let is_lacked = self.is_synapse && column.source_type == "xml";
        let source_type = if is_lacked { String::new() } else { column.source_type.clone() };
        Ok(types::storage(&Column { source_type, ..column.clone() }, is_in_key, &self.collation))
    }

    fn columns(&mut self, table: &TableName) -> Result<Vec<Found>> {
        self.connection
            .query(&format!("{COLUMNS} {} ORDER BY column_id", object_id(table)))?
            .iter()
            .map(found)
            .collect()
    }

    fn is_furnished(&mut self, table: &TableName, own_index: Option<&str>) -> Result<bool> {
        let (table, own) = (object_id(table), sql::text(own_index.unwrap_or_default()));
        let query = match self.is_synapse {
            true => format!("DECLARE @table int = {table}; {}", synapse::FURNITURE),
            false => format!("DECLARE @table int = {table}, @own sysname = {own}; {FURNITURE}"),
        };
        Ok(!self.query(&query)?.is_empty())
    }

    fn vet(&mut self, table: &TableName) -> Result<()> {
        hazards::require_none(&mut self.connection, table, self.is_synapse)
    }

    fn create_schema(&mut self, schema: &str) -> Result<()> {
        let is_absent = format!("SCHEMA_ID({}) IS NULL", sql::text(schema));
        let create = sql::text(&format!("CREATE SCHEMA {}", sql::name(schema)));
        self.run(&format!("IF {is_absent} EXEC ({create})"))
            .or_else(|error| self.query(&format!("SELECT 1 WHERE {is_absent}"))?.is_empty().then_some(()).ok_or(error))
    }

    fn alter(&mut self, table: &TableName, alteration: Alteration) -> Result<()> {
        match alteration {
            Alteration::Add(field) => self.alter_table(table, &format!("ADD {}", definition(field, "NULL"))),
            Alteration::Drop(name) => self.alter_table(table, &format!("DROP COLUMN {}", sql::name(name))),
            Alteration::Retype(field) => self.set_nulls(table, &[field], "NULL"),
            Alteration::Rename(old, new) => {
                self.sp_rename(&format!("{}.{}", sql::table(table), sql::name(old)), new, "COLUMN")
            }
        }
    }

    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let mut present = from.clone();
        let (old, new) = (sql::text(&from.schema), sql::text(&to.schema));
        // Only the server knows whether case tells them apart.
        if self.query(&format!("SELECT 1 WHERE SCHEMA_ID({old}) = SCHEMA_ID({new})"))?.is_empty() {
            self.require_no_grants(from)?;
            // The other schema may have a table of its name.
            present.name = format!("moving_{}", uuid::Uuid::new_v4().simple());
            self.sp_rename(&sql::table(from), &present.name, "OBJECT")?;
            self.run(&format!("ALTER SCHEMA {} TRANSFER {}", sql::name(&to.schema), sql::table(&present)))?;
            present.schema.clone_from(&to.schema);
        }
        self.sp_rename(&sql::table(&present), &to.name, "OBJECT")
    }

    fn create_index(&mut self, table: &TableName, name: &str, fields: &[&Field], is_key: bool) -> Result<()> {
        let (name, columns) = (sql::name(name), Vec::from_iter(fields.iter().map(|it| sql::name(&it.name))).join(", "));
        if !is_key {
            return self.run(&format!("CREATE CLUSTERED INDEX {name} ON {} ({columns})", sql::table(table)));
        }
        self.set_nulls(table, fields, "NOT NULL")?;
        self.alter_table(table, &format!("ADD CONSTRAINT {name} PRIMARY KEY CLUSTERED ({columns})"))
    }

    fn drop_index(&mut self, table: &TableName, name: &str, fields: &[&Field], is_key: bool) -> Result<()> {
        if !is_key {
            return self.run(&format!("DROP INDEX IF EXISTS {} ON {}", sql::name(name), sql::table(table)));
        }
        self.alter_table(table, &format!("DROP CONSTRAINT IF EXISTS {}", sql::name(name)))?;
        let present = self.columns(table)?;
        let remaining = fields.iter().copied().filter(|field| present.iter().any(|found| found.name == field.name));
        self.set_nulls(table, &Vec::from_iter(remaining), "NULL")
    }

    /// The server gathers statistics when a query first needs them.
    fn analyze(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn check(&mut self) -> Result<Vec<Finding>> {
        if self.is_synapse { synapse::check(&mut self.connection) } else { server::check(&mut self.connection) }
    }
}
