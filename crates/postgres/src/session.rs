//! Sessions whose settings are pinned.

use std::ops::{Deref, DerefMut};

use wakeline_core::{Result, Stop};

use crate::wire::{Malformed, Mode};
use crate::{Connection, Host, Options};

/// A role or database may change how values print, hide rows, or end a long statement. The scale of
/// money is read first, as it depends on the locale that the second statement replaces.
///
/// If this process freezes, the server must free the slot for another; if its machine is lost, its snapshots too.
const PIN_SETTINGS: &str = "
    SELECT pg_catalog.scale(0::pg_catalog.money::pg_catalog.numeric), pg_catalog.current_setting('server_encoding'),
           pg_catalog.current_setting('server_version_num');
    SET search_path = pg_catalog; SET lc_monetary = 'C'; SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC';
    SET IntervalStyle = iso_8601; SET extra_float_digits = 3; SET bytea_output = hex; SET array_nulls = on;
    SET quote_all_identifiers = off; SET row_security = off; SET standard_conforming_strings = on; SET jit = off;
    SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET max_parallel_workers_per_gather = 0;
    SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout');
    SELECT set_config(name, '1min', false) FROM pg_settings
    WHERE name = 'wal_sender_timeout' AND CASE WHEN vartype = 'integer' THEN setting::int NOT BETWEEN 1 AND 60000 END;
    SELECT rolname FROM pg_roles WHERE rolname IN ('rdsadmin', 'cloudsqladmin', 'azure_pg_admin')
    UNION ALL SELECT 'aurora' FROM pg_proc WHERE proname = 'aurora_version';
    SELECT pg_postmaster_start_time(), pg_is_in_recovery()";

/// Tells servers apart without any rights. A primary cannot change its system or timeline, or go into
/// recovery, without starting anew.
#[derive(Clone, PartialEq)]
pub(crate) struct Instance {
    started: String,
    pub standby: bool,
}

pub(crate) struct Session {
    pub connection: Connection,
    pub version: u32,
    pub money_scale: u8,
    /// The database stores text without knowing its encoding.
    pub unchecked_text: bool,
    pub host: Host,
    pub user: String,
    pub database: String,
    pub instance: Instance,
}

impl Session {
    pub fn open(options: &Options, mode: Mode, stop: &Stop) -> Result<Self> {
        let mut connection = Connection::open(options, mode, stop)?;
        let rows = connection.query(PIN_SETTINGS)?;
        let [facts, markers @ .., instance] = &rows[..] else { return Err(Malformed.into()) };
        let unchecked_text = facts.text(1) == Some("SQL_ASCII");
        if unchecked_text {
            // Otherwise one bad value would make the server end the stream of every table.
            connection.query("SET client_encoding = SQL_ASCII")?;
        }
        Ok(Self {
            connection,
            version: facts.get(2)?,
            money_scale: facts.get(0)?,
            unchecked_text,
            host: Host::from_markers(&markers.iter().filter_map(|row| row.text(0)).collect::<Vec<_>>()),
            user: options.user.clone(),
            database: options.database.clone(),
            instance: Instance { started: instance.get(0)?, standby: instance.is_true(1) },
        })
    }

    /// As of when the session was opened, or taken from its pool.
    pub fn is_standby(&self) -> bool {
        self.instance.standby
    }
}

impl Deref for Session {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}
