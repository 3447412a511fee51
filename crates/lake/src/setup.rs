//! What an administrator must do before a lake can be written.

use std::path::{Path, PathBuf};

use wakeline_core::Result;

use crate::iceberg::Kind;
use crate::{DeltaOptions, FilesOptions, IcebergOptions};

/// It holds no secret. `folder` is what relative paths start from.
pub fn setup_script(options: &IcebergOptions, folder: &Path) -> Result<String> {
    const STORAGE: &str = "Wakeline reads, writes, lists and deletes objects under the warehouse.";
    Ok(match options.kind(folder)? {
        Kind::Sqlite(warehouse) => folder_script(&warehouse),
        Kind::Postgres(..) => format!(
            "-- The catalog's user needs CREATE on the first schema of its search path, where it makes three tables.\n-- {STORAGE}"
        ),
        Kind::Glue(..) => format!(
            "# Allow glue:GetDatabase, CreateDatabase, GetTable, CreateTable, UpdateTable and DeleteTable on the tables'\n\
             # databases and on the database `wakeline`.\n# {STORAGE}"
        ),
        Kind::Rest(_) => {
            "# Allow Wakeline's login to create namespaces, and to create, read, change and rename tables, in the tables'\n\
             # namespaces and in the namespace `wakeline`."
                .into()
        }
        Kind::Horizon { database, role, .. } => horizon(&database, &role),
    })
}

impl DeltaOptions {
    /// It holds no secret.
    pub fn setup_script(&self, folder: &Path) -> String {
        path_script(self.local_folder(folder))
    }
}

impl FilesOptions {
    /// It holds no secret.
    pub fn setup_script(&self, folder: &Path) -> String {
        path_script(self.local_folder(folder))
    }
}

fn path_script(local_folder: Option<PathBuf>) -> String {
    let remote = || "# Allow Wakeline to read, write, list and delete objects under the `path`.".into();
    local_folder.map_or_else(remote, |path| folder_script(&path))
}

fn folder_script(path: &Path) -> String {
    let path = path.to_string_lossy().replace('\'', r"'\''");
    format!("# A local lake needs only a folder that Wakeline's user can write.\nmkdir -p '{path}'")
}

fn horizon(database: &str, role: &str) -> String {
    let restriction = role.replace('\\', r"\\").replace('\'', "''");
    let [database, role] = [database, role].map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
    format!(
        "-- Run this in Snowflake as ACCOUNTADMIN.\n\
         CREATE ROLE IF NOT EXISTS {role};\n\
         GRANT ROLE {role} TO ROLE SYSADMIN;\n\
         -- For a bucket of your own, name its external volume here, and grant the role USAGE on that.\n\
         CREATE DATABASE IF NOT EXISTS {database} CATALOG = 'SNOWFLAKE' EXTERNAL_VOLUME = 'SNOWFLAKE_MANAGED';\n\
         GRANT USAGE, CREATE SCHEMA ON DATABASE {database} TO ROLE {role};\n\
         CREATE USER IF NOT EXISTS WAKELINE_LAKE TYPE = SERVICE DEFAULT_ROLE = {role};\n\
         GRANT ROLE {role} TO USER WAKELINE_LAKE;\n\
         -- A token needs a network policy, and Horizon takes only one that is set on the account, not on the user.\n\
         -- This shows the token once, and fails if it has been run before.\n\
         ALTER USER WAKELINE_LAKE ADD PROGRAMMATIC ACCESS TOKEN WAKELINE ROLE_RESTRICTION = '{restriction}' DAYS_TO_EXPIRY = 365;"
    )
}
