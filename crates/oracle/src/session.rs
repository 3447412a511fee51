//! Connections, on which every value has one spelling.

use std::time::Duration;

use oracledb::ToDbValue;
use parking_lot::Mutex;
use wakeline_core::{Error, Result};

use crate::errors::{Failure, guarded};
use crate::{Options, sql};

pub(crate) const DATE_FORMAT: &str = "'SYYYY-MM-DD HH24:MI:SS'";
pub(crate) const TIMESTAMP_FORMAT: &str = "'SYYYY-MM-DD HH24:MI:SS.FF9'";
pub(crate) const ZONED_FORMAT: &str = "'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM'";
pub(crate) const ROOT: &str = "CDB$ROOT";

/// How long the server may be silent. A scan of a table or a log can be so for long.
const PATIENCE: Duration = Duration::from_secs(120);
const SCAN_PATIENCE: Duration = Duration::from_secs(1800);

pub(crate) type Binds<'a> = &'a [&'a dyn ToDbValue];

pub(crate) struct Row(oracledb::Row);

fn unexpected(error: oracledb::Error) -> Error {
    Error::internal(format!("Oracle sent a value of another type than was asked for: {error}"))
}

impl Row {
    /// Oracle has no empty text, so that stands for NULL.
    pub fn text(&self, index: usize) -> Result<&str> {
        Ok(self.0.get::<Option<&str>>(index).map_err(unexpected)?.unwrap_or_default())
    }

    pub fn bytes(&self, index: usize) -> Result<&[u8]> {
        Ok(self.0.get::<Option<&[u8]>>(index).map_err(unexpected)?.unwrap_or_default())
    }

    pub fn signed(&self, index: usize) -> Result<Option<i64>> {
        self.0.get(index).map_err(unexpected)
    }

    pub fn number(&self, index: usize) -> Result<Option<u64>> {
        self.0.get(index).map_err(unexpected)
    }

    /// Zero for NULL.
    pub fn count(&self, index: usize) -> Result<u64> {
        Ok(self.number(index)?.unwrap_or(0))
    }
}

pub(crate) struct Rows(oracledb::Cursor);

impl Iterator for Rows {
    type Item = Result<Row, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        guarded(|| self.0.next().transpose()).map(|row| row.map(Row)).transpose()
    }
}

pub(crate) struct Session(Option<oracledb::Connection>);

impl Session {
    /// In `container`, or else where the service leads.
    pub fn open(options: &Options, container: Option<&str>) -> Result<Self> {
        // The driver brings a second provider, and rustls panics rather than choose.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let config = options.config()?;
        let connection = guarded(|| oracledb::connect(config));
        let session = Self(Some(
            connection.map_err(|failure| failure.error.context(format!("cannot connect to {}", options.server())))?,
        ));
        if let Some(container) = container {
            session.enter(container)?;
        }
        session.execute(
            &format!(
                "ALTER SESSION SET NLS_CALENDAR = 'GREGORIAN' NLS_DATE_FORMAT = {DATE_FORMAT} NLS_TIMESTAMP_FORMAT = \
                 {TIMESTAMP_FORMAT} NLS_TIMESTAMP_TZ_FORMAT = {ZONED_FORMAT} NLS_NUMERIC_CHARACTERS = '.,' \
                 NLS_COMP = 'BINARY' TIME_ZONE = '+00:00'"
            ),
            &[],
        )?;
        Ok(session)
    }

    fn enter(&self, container: &str) -> Result<()> {
        if self.one("SELECT SYS_CONTEXT('USERENV', 'CON_NAME') FROM DUAL", &[])?.text(0)? == container {
            return Ok(());
        }
        let entered = self.execute(&format!("ALTER SESSION SET CONTAINER = {}", sql::name(container)), &[]);
        entered.map_err(|failure| failure.error.context(format!("cannot enter container {container}")))
    }

    fn connection(&self, patience: Duration) -> Result<&oracledb::Connection, Failure> {
        let connection = self.0.as_ref().ok_or_else(|| Error::internal("a closed session was used"))?;
        guarded(|| connection.set_call_timeout(Some(patience))).map(|()| connection)
    }

    pub fn execute(&self, sql: &str, binds: Binds) -> Result<(), Failure> {
        let connection = self.connection(PATIENCE)?;
        guarded(|| connection.execute(sql, binds).map(drop))
    }

    pub fn query_within(&self, patience: Duration, sql: &str, binds: Binds, at_once: u32) -> Result<Rows, Failure> {
        let connection = self.connection(patience)?;
        // Before 23ai nothing marks a reply's end, so the driver parses it from its start at every packet.
        let at_once = if guarded(|| connection.version())?.0 < 23 { at_once.div_ceil(10).max(2) } else { at_once };
        guarded(|| connection.statement(sql)?.prefetch_rows(at_once).fetch_array_size(at_once).build()?.query(binds))
            .map(Rows)
    }

    /// Fetches `at_once` rows in each round trip.
    pub fn scan(&self, sql: &str, binds: Binds, at_once: u32) -> Result<Rows, Failure> {
        self.query_within(SCAN_PATIENCE, sql, binds, at_once)
    }

    pub fn all(&self, sql: &str, binds: Binds) -> Result<Vec<Row>, Failure> {
        self.query_within(PATIENCE, sql, binds, 1000)?.collect()
    }

    pub fn one(&self, sql: &str, binds: Binds) -> Result<Row, Failure> {
        let row = self.all(sql, binds)?.into_iter().next();
        Ok(row.ok_or_else(|| Error::passing("a view of the database's state has no row"))?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.connection(Duration::from_secs(2));
        let _ = guarded(|| {
            self.0 = None;
            Ok(())
        });
    }
}

/// Sessions in the container that has the tables.
pub(crate) struct Pool {
    pub options: Options,
    idle: Mutex<Vec<Session>>,
}

impl Pool {
    pub fn new(options: Options) -> Self {
        Self { options, idle: Mutex::default() }
    }

    pub fn open(&self) -> Result<Session> {
        Session::open(&self.options, self.options.container())
    }

    /// A session is not used again after an error, which may have left a reply half read.
    pub fn with<T, E: From<Error>>(&self, work: impl FnOnce(&Session) -> Result<T, E>) -> Result<T, E> {
        const MOST_IDLE: usize = 4;
        let idle = self.idle.lock().pop();
        let session = idle.map_or_else(|| self.open(), Ok)?;
        let result = work(&session).inspect_err(|_| self.clear())?;
        let mut idle = self.idle.lock();
        if idle.len() < MOST_IDLE {
            idle.push(session);
        }
        Ok(result)
    }

    pub fn clear(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        drop(idle);
    }
}
