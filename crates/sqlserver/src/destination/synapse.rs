//! What differs in a dedicated SQL pool of Azure Synapse.

use wakeline_core::{Error, Finding, Result, TableName};
use wakeline_sql::{Field, HOME, Relocation, Warehouse};

use super::object_id;
use crate::errors::SEE_SETUP;
use crate::{Connection, sql};

/// A pool always has the ANSI settings on, and ignores a time limit for locks.
const SESSION: &str = "SET XACT_ABORT ON; SET IMPLICIT_TRANSACTIONS OFF; SET TEXTSIZE 2147483647";
const MOST_INDEX_COLUMNS: usize = 16;

/// What a table loses if it is replaced.
pub(super) const FURNITURE: &str = "\
SELECT 1 FROM sys.database_permissions WHERE class = 1 AND major_id = @table
UNION ALL SELECT 1 FROM sys.security_predicates WHERE target_object_id = @table";

/// Sets a new connection up, and returns the database's collation.
pub(super) fn prepare(connection: &mut Connection) -> Result<String> {
    let database = "SELECT name, collation_name, is_read_committed_snapshot_on FROM sys.databases";
    let row = connection.row(&format!("{SESSION}; {database} WHERE name = DB_NAME()"))?;
    if !row.flag(2) {
        let name = sql::name(&row.get::<String>(0)?);
        return Err(Error::blocked(
            "the pool shows what is not committed, so Wakeline could go on from a checkpoint that is then undone",
            format!("While nobody uses the pool, run in master: ALTER DATABASE {name} SET READ_COMMITTED_SNAPSHOT ON;"),
        ));
    }
    row.get(1)
}

/// A pool has no function that tells a user's rights.
pub(super) fn check(connection: &mut Connection) -> Result<Vec<Finding>> {
    let row = connection.row(&format!("SELECT DB_NAME(), USER_NAME(), SCHEMA_ID({})", sql::text(HOME)))?;
    let (database, user): (String, String) = (row.get(0)?, row.get(1)?);
    let connected = Finding::ok(format!("connected to Synapse pool {database} as {user}, whose rights are not tested"));
    let homeless = (!row.flag(2)).then(|| Finding::warning(format!("there is no schema {HOME} yet"), SEE_SETUP));
    Ok([connected].into_iter().chain(homeless).collect())
}

fn exists(table: &TableName) -> String {
    format!("{} IS NOT NULL", object_id(table))
}

fn rename(table: &TableName, name: &str) -> String {
    format!("RENAME OBJECT {} TO {}", sql::table(table), sql::name(name))
}

fn when(condition: &str, statements: &str) -> String {
    format!("IF {condition} BEGIN {statements}; END")
}

/// Nothing runs after an error, which may have ended the transaction.
fn up_to_an_error(statements: &str) -> String {
    format!("BEGIN TRY {statements}; END TRY BEGIN CATCH IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION; THROW; END CATCH")
}

pub(super) struct Pool;

impl Warehouse for Pool {
    /// A columnstore, which is the default, takes no (max) type.
    fn table_options(&self, key: &[&Field]) -> String {
        let names = Vec::from_iter(key.iter().take(MOST_INDEX_COLUMNS).map(|field| sql::name(&field.name)));
        let layout = if key.is_empty() { "HEAP".into() } else { format!("CLUSTERED INDEX ({})", names.join(", ")) };
        format!(" WITH ({layout}, DISTRIBUTION = ROUND_ROBIN)")
    }

    fn atomically(&self, first: &[String], condition: &str, last: &[String]) -> String {
        let commit = when(condition, &format!("{}; COMMIT TRANSACTION; SELECT 1", last.join("; ")));
        up_to_an_error(&format!("BEGIN TRANSACTION; {}; {commit} ELSE ROLLBACK TRANSACTION", first.join("; ")))
    }

    fn relocate(&self, condition: &str, relocation: &Relocation, to: &TableName) -> String {
        let Relocation { from, via, replaces, former } = relocation;
        let is_former = |table| format!("{} = {former}", object_id(table));
        let (leaving, arriving) = (TableName::new(&from.schema, via), TableName::new(&to.schema, via));
        let replaced = TableName::new(&to.schema, format!("{via}_replaced"));
        let mut steps = Vec::new();
        steps.extend((*from != leaving).then(|| when(&is_former(from), &rename(from, via))));
        steps.push(when(
            &format!("{} AND {} IS NULL", exists(&leaving), object_id(&arriving)),
            &format!("ALTER SCHEMA {} TRANSFER {}", sql::name(&to.schema), sql::table(&leaving)),
        ));
        let is_taken = format!("{} AND {}", exists(&arriving), is_former(to));
        steps.extend(replaces.then(|| when(&is_taken, &rename(to, &replaced.name))));
        steps.push(when(&exists(&arriving), &rename(&arriving, &to.name)));
        // Of two requests that waited for the old table's lock, the second has renamed the new one.
        let is_mistaken = format!("{} IS NULL AND {} <> {former}", object_id(to), object_id(&replaced));
        steps.extend(replaces.then(|| when(&is_mistaken, &rename(&replaced, &to.name))));
        steps.extend(replaces.then(|| when(&exists(to), &self.drop_table(&replaced))));
        up_to_an_error(&when(condition, &steps.join("; ")))
    }

    fn table_id(&self, table: &TableName) -> String {
        object_id(table)
    }

    fn tables_in(&self, schema: &str) -> String {
        format!("SELECT name FROM sys.tables WHERE schema_id = SCHEMA_ID({})", sql::text(schema))
    }

    fn drop_table(&self, table: &TableName) -> String {
        when(&exists(table), &format!("DROP TABLE {}", sql::table(table)))
    }
}
