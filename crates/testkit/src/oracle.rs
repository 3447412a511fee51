//! Oracle: the stand-in in `peers/ora`, or the server that `WAKELINE_TEST_ORACLE_URL` names.

use std::collections::BTreeMap;
use std::process::Child;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use wakeline_core::{Selection, Source, Stop};
use wakeline_oracle::{Options, Oracle, Settings, SetupScript};

use crate::contents::join;
use crate::{SourceRig, Tables, peer};

pub const PASSWORD: &str = "System-pass-7";
/// Of the user that `wakeline setup` makes.
pub const READER_PASSWORD: &str = "Reader-pass-7";

/// A pipeline sees all of a real server's schemas, so tests take turns with it.
static IS_TAKEN: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());

/// Its tables are in the schema `APP`.
pub struct Database {
    /// `host:port/service`.
    pub address: String,
    pub tls_port: Option<u64>,
    /// The user that `wakeline setup` makes.
    pub reader: &'static str,
    password: String,
    scratch: TempDir,
    stand_in: Option<Child>,
}

/// A connection whose transaction stays open between a test's steps.
pub struct Session(oracledb::Connection);

impl Session {
    #[track_caller]
    pub fn run(&self, statement: &str) -> &Self {
        self.0.execute(statement, &[]).expect(statement);
        self
    }
}

impl Database {
    /// A pluggable database, set up, for a test that needs nothing but SQL.
    pub fn any() -> Self {
        let Ok(url) = std::env::var("WAKELINE_TEST_ORACLE_URL") else { return Self::stand_in(&["--multitenant"]) };
        let options = Options::parse(&url, None, None).unwrap();
        assert_eq!(options.user(), "SYSTEM");
        *IS_TAKEN.1.wait_while(IS_TAKEN.0.lock().unwrap(), |is_taken| *is_taken).unwrap() = true;
        let database = Self::at(format!("{}/{}", options.server(), options.database()), options.password(), None);
        if database.sql_in(None, "SELECT COUNT(*) FROM dba_users WHERE username = 'APP'") != "0" {
            database.sql_in(None, "DROP USER app CASCADE");
        }
        database.with_schema().ready()
    }

    /// Set up. `arguments` are those of `python -m ora`.
    pub fn stand_in(arguments: &[&str]) -> Self {
        Self::bare_stand_in(arguments).ready()
    }

    /// It ends when its input closes.
    pub fn bare_stand_in(arguments: &[&str]) -> Self {
        let arguments = [&["ora", "--password", PASSWORD], arguments].concat();
        let (ports, process): (Value, _) = peer::serve("WAKELINE_TEST_PYTHON", &arguments);
        let (service, reader) = match arguments.contains(&"--multitenant") {
            true => ("FREEPDB1", "C##READER"),
            false => ("ORCL", "READER"),
        };
        let mut database = Self::at(format!("127.0.0.1:{}/{service}", ports["port"]), PASSWORD, Some(process));
        (database.reader, database.tls_port) = (reader, ports["tls_port"].as_u64());
        database.with_schema()
    }

    fn at(address: String, password: &str, stand_in: Option<Child>) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self { address, tls_port: None, reader: "C##READER", password: password.into(), scratch, stand_in }
    }

    fn with_schema(self) -> Self {
        self.sql_in(None, "CREATE USER app IDENTIFIED BY unused; GRANT UNLIMITED TABLESPACE TO app");
        self
    }

    fn ready(self) -> Self {
        self.set_up();
        self
    }

    fn request(&self, op: &str, schema: Option<&str>, key: &str, value: Value) -> Value {
        json!({"op": op, "dsn": self.address, "password": self.password, "schema": schema, key: value})
    }

    #[track_caller]
    fn sql_in(&self, schema: Option<&str>, script: &str) -> String {
        let rows: Vec<Vec<Option<String>>> = peer::ask(self.request("oracle_script", schema, "script", script.into()));
        join(rows)
    }

    /// Runs a script as `SYSTEM` with python-oracledb, and commits. Of its last result, rows are joined by `;` and
    /// values by `,`.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.sql_in(Some(self.schema()), script)
    }

    pub fn session(&self) -> Session {
        let config = oracledb::Config::default().set_credentials("SYSTEM", &self.password);
        let session = Session(oracledb::connect(config.set_connect_string(&self.address).unwrap()).unwrap());
        session.run("ALTER SESSION SET CURRENT_SCHEMA = app");
        session
    }

    /// With a user that has only what `wakeline setup` gives.
    pub fn url(&self) -> String {
        format!("oracle://{}:{READER_PASSWORD}@{}", self.reader.replace('#', "%23"), self.address)
    }

    pub fn administrator_url(&self) -> String {
        format!("oracle://system:{}@{}", self.password, self.address)
    }

    /// As an administrator does for new tables.
    pub fn set_up(&self) {
        let [options, administrator] =
            [self.url(), self.administrator_url()].map(|url| Options::parse(&url, None, None).unwrap());
        SetupScript { options, is_rds: false, selections: vec![Selection::default()] }.apply(&administrator).unwrap();
    }

    /// Calls a procedure of the stand-in's own, as listed in `peers/ora/procedures.py`.
    #[track_caller]
    pub fn control(&self, call: &str) {
        self.sql(&format!("BEGIN standin.{call}; END;"));
    }

    /// Has the stand-in run a PL/SQL block's `statements` just before Wakeline next sends what matches `pattern`.
    pub fn before(&self, pattern: &str, statements: &str) {
        let action = if statements == "KILL" { statements.into() } else { format!("BEGIN {statements}; END;") };
        self.control(&format!("before('{}', '{}')", pattern.replace('\'', "''"), action.replace('\'', "''")));
    }

    /// Whether everything given to [`Self::before`] has happened.
    pub fn has_sprung(&self) -> bool {
        self.sql("SELECT COUNT(*) FROM standin_ambushes") == "0"
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some(process) = &mut self.stand_in {
            let _ = process.kill();
            let _ = process.wait();
        } else {
            *IS_TAKEN.0.lock().unwrap() = false;
            IS_TAKEN.1.notify_one();
        }
    }
}

impl SourceRig for Database {
    fn settings(&self) -> String {
        format!("url = '{}'", self.url())
    }

    fn connector(&self) -> Arc<dyn Source> {
        let (options, scratch) = (Options::parse(&self.url(), None, None).unwrap(), self.scratch.path().into());
        let settings = Settings { options, selection: Selection::default(), scratch, pace: Duration::from_millis(20) };
        Arc::new(Oracle::new(settings, &Stop::default()))
    }

    fn holds_log(&self) -> bool {
        false
    }

    fn schema(&self) -> &str {
        "APP"
    }

    fn int32(&self) -> &str {
        "NUMBER(9)"
    }

    fn run_script(&self, script: &str) {
        self.sql(script);
        if script.contains("CREATE TABLE") {
            self.set_up();
        }
    }

    fn expected(&self, text_keys: &BTreeMap<String, Vec<String>>) -> Tables {
        peer::ask(self.request("oracle", Some(self.schema()), "text_columns", json!(text_keys)))
    }

    fn create_workload(&self) {
        self.run_script(include_str!("../workloads/oracle-tables.sql"));
    }

    fn run_workload(&self, seed: u32) {
        let mut random = fastrand::Rng::with_seed(seed.into());
        let mut transaction = || {
            let (low, high, amount) = (random.u32(1..=6000), random.u32(6001..=12000), random.u32(1..=3));
            let (slot, account) = (random.u32(1..=40), high % 50);
            let other = match random.u8(..10) {
                0 => format!(r#"UPDATE "memos" SET id = id + 1000 WHERE slot = {slot}"#),
                1 => format!(r#"UPDATE "memos" SET body = RPAD('edited', 4000, '{low}') WHERE slot = {slot}"#),
                2 => format!(r#"DELETE FROM "receipts" WHERE account = {account} AND ROWNUM = 1"#),
                3 => format!(r#"SAVEPOINT s; UPDATE "ledger" SET "amount" = 9 WHERE "id" = {high}; ROLLBACK TO s"#),
                _ => format!(r#"UPDATE "memos" SET edits = edits + 1 WHERE slot = {slot}"#),
            };
            let end = if slot % 20 == 0 { "ROLLBACK" } else { "COMMIT" };
            format!(
                r#"UPDATE "ledger" SET "amount" = "amount" - {amount} WHERE "id" = {low};
                   INSERT INTO "receipts" VALUES ({account}, {amount});
                   -- pause
                   UPDATE "ledger" SET "amount" = "amount" + {amount} WHERE "id" = {high}; {other}; {end};"#
            )
        };
        let scripts: Vec<String> = (0..2).map(|_| (0..20).map(|_| transaction()).collect()).collect();
        peer::ask::<Value>(self.request("oracle_workload", Some(self.schema()), "scripts", json!(scripts)));
    }
}
