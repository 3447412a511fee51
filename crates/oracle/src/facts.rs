//! What kind of database this is, and whether it can be followed.

use wakeline_core::{Error, Origin, Result};

use crate::errors::SEE_SETUP;
use crate::session::{ROOT, Session};
use crate::values::Storage;

#[derive(Clone)]
pub(crate) struct Facts {
    pub version: String,
    /// In a multitenant database, the container that has the tables.
    pub container: Option<String>,
    pub is_archiving: bool,
    pub has_minimal_logging: bool,
    pub forces_logging: bool,
    pub is_primary: bool,
    pub is_cluster: bool,
    /// The SCN at which this incarnation began.
    pub incarnation: u64,
    pub origin: Origin,
    pub storage: Storage,
}

impl Facts {
    pub fn read(session: &Session) -> Result<Self> {
        let database = session.one(
            "SELECT DBID, CON_DBID, RESETLOGS_CHANGE#, CDB, LOG_MODE, SUPPLEMENTAL_LOG_DATA_MIN, FORCE_LOGGING, \
             DATABASE_ROLE, SYS_CONTEXT('USERENV', 'CON_NAME'), DBTIMEZONE FROM V$DATABASE",
            &[],
        );
        let database = database.map_err(|failure| failure.error.context("cannot read V$DATABASE"))?;
        let instance = session.one("SELECT VERSION, PARALLEL FROM V$INSTANCE", &[])?;
        let character_set = |parameter: &str| -> Result<String> {
            let sql = "SELECT VALUE FROM NLS_DATABASE_PARAMETERS WHERE PARAMETER = :1";
            Ok(session.one(sql, &[&parameter])?.text(0)?.into())
        };
        let container = Some(database.text(8)?.to_owned()).filter(|_| database.text(3) == Ok("YES"));
        let incarnation = database.count(2)?;
        let mut lineage = incarnation.to_string();
        if container.is_some() {
            // A pluggable database can be taken back in time on its own.
            let own = session.one("SELECT MAX(PDB_INCARNATION#) FROM V$PDB_INCARNATION", &[])?;
            lineage = format!("{lineage}.{}", own.count(0)?);
        }
        Ok(Self {
            version: instance.text(0)?.into(),
            container,
            is_archiving: database.text(4)? == "ARCHIVELOG",
            has_minimal_logging: database.text(5)? != "NO",
            forces_logging: database.text(6)? != "NO",
            is_primary: database.text(7)? == "PRIMARY",
            is_cluster: instance.text(1)? == "YES",
            incarnation,
            origin: Origin { database: format!("oracle:{}.{}", database.count(0)?, database.count(1)?), lineage },
            storage: Storage {
                is_utf8: character_set("NLS_CHARACTERSET")? == "AL32UTF8",
                is_national_utf16: character_set("NLS_NCHAR_CHARACTERSET")? == "AL16UTF16",
                is_utc: ["+00:00", "-00:00", "UTC"].contains(&database.text(9)?),
            },
        })
    }

    pub fn major_version(&self) -> u32 {
        self.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }

    /// Why its changes cannot be followed.
    pub fn obstacles(&self) -> Vec<Error> {
        let obstacles = [
            (self.major_version() < 19, "this Oracle is older than 19c", "Upgrade it."),
            (
                self.is_cluster,
                "this is a RAC database, and Wakeline reads only one thread of redo",
                "Follow a database with a single instance.",
            ),
            (!self.is_primary, "this database is a standby", "Connect to the primary."),
            (
                self.container.as_deref() == Some(ROOT),
                "this service leads to the root container, which has no tables of yours",
                "Name a pluggable database's service in the URL, or set `database`.",
            ),
            (!self.is_archiving, "ARCHIVELOG is off, so redo is overwritten before it can be read", SEE_SETUP),
            (!self.has_minimal_logging, "the database has no supplemental logging", SEE_SETUP),
        ];
        obstacles.into_iter().filter(|(holds, ..)| *holds).map(|(_, cause, fix)| Error::blocked(cause, fix)).collect()
    }
}
