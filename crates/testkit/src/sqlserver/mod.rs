//! SQL Server: the stand-in in `peers/mssql`, or the server that `WAKELINE_TEST_SQLSERVER_URL` names.

mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Child;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use wakeline_core::{Selection, Source, Stop};
use wakeline_sqlserver::{Capture, Options, Platform, Settings, SetupScript, SqlServer};

pub use self::target::Target;
use crate::contents::join;
use crate::{SourceRig, Tables, peer};

pub const PASSWORD: &str = "Sa-pass-7 not shown";
/// Of the login that `wakeline setup` makes.
pub const READER_PASSWORD: &str = "Reader-pass-7";

/// A batch, with how many tables and views it opened and how many rows it returned.
#[derive(Clone)]
pub struct Sent {
    pub text: String,
    pub tables: usize,
    pub rows: usize,
}

pub struct Server {
    pub host: String,
    pub port: u16,
    password: String,
    stand_in: Option<Child>,
}

impl Server {
    /// For a test that needs nothing but T-SQL.
    pub fn any() -> Arc<Self> {
        let Ok(url) = std::env::var("WAKELINE_TEST_SQLSERVER_URL") else { return Self::stand_in(&[]) };
        let options = Options::parse(&url, Some("master"), None).unwrap();
        assert_eq!(options.user(), "sa");
        let port = options.server().rsplit(',').next().unwrap().parse().unwrap();
        Arc::new(Self { host: options.host().into(), port, password: options.password().into(), stand_in: None })
    }

    /// It ends when its input closes. `arguments` are those of `python -m mssql`.
    pub fn stand_in(arguments: &[&str]) -> Arc<Self> {
        let (ports, process): (Value, _) =
            peer::serve("WAKELINE_TEST_PYTHON", &[&["mssql", "--password", PASSWORD], arguments].concat());
        let port = ports["port"].as_u64().unwrap() as u16;
        let host = arguments.iter().skip_while(|argument| **argument != "--address").nth(1).unwrap_or(&"127.0.0.1");
        Arc::new(Self { host: host.to_string(), port, password: PASSWORD.into(), stand_in: Some(process) })
    }

    fn request(&self, op: &str, database: &str, mut rest: Value) -> Value {
        let login = json!({"op": op, "host": self.host, "port": self.port, "user": "sa", "password": self.password, "database": database});
        rest.as_object_mut().unwrap().extend(login.as_object().unwrap().clone());
        rest
    }

    #[track_caller]
    fn rows(&self, database: &str, script: &str) -> Vec<Vec<Option<String>>> {
        peer::ask(self.request("sqlserver_script", database, json!({"script": script})))
    }

    /// Runs a script as `sa` with python-tds. Of its last result, rows are joined by `;` and values by `,`.
    #[track_caller]
    pub fn sql(&self, database: &str, script: &str) -> String {
        join(self.rows(database, script))
    }

    /// As `sa`, without a database.
    pub fn url(&self) -> String {
        format!("Server={},{};User Id=sa;Password={};Encrypt=false", self.host, self.port, self.password)
    }

    /// An empty one, in which nothing is set up.
    pub fn bare_database(self: &Arc<Self>, capture: Capture) -> Database {
        let name = format!("db{:x}", fastrand::u32(..));
        self.sql("master", &format!("CREATE DATABASE {name}"));
        Database { server: self.clone(), name, capture, has_snapshots: true }
    }

    pub fn database(self: &Arc<Self>, capture: Capture) -> Database {
        let database = self.bare_database(capture);
        database.set_up();
        if self.stand_in.is_none() && capture != Capture::ChangeTracking {
            database.sql("EXEC sys.sp_configure N'max text repl size', -1; RECONFIGURE;");
        }
        database
    }

    /// What Wakeline has sent to the stand-in.
    pub fn sent(&self) -> Vec<Sent> {
        let sent = |row: Vec<Option<String>>| {
            let [text, tables, rows] = <[_; 3]>::try_from(row).unwrap().map(Option::unwrap);
            Sent { text, tables: tables.parse().unwrap(), rows: rows.parse().unwrap() }
        };
        self.rows("master", "EXEC standin.statements N'wakeline'").into_iter().map(sent).collect()
    }

    /// Has Microsoft's parser read what Wakeline sent that no earlier test did.
    fn check_syntax(&self) {
        static CHECKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let sent = self.sent().into_iter().map(|sent| sent.text);
        let statements: Vec<String> = sent.filter(|text| CHECKED.lock().unwrap().insert(text.clone())).collect();
        assert_eq!(syntax_errors(&statements), Vec::<String>::new());
    }
}

/// By Microsoft's parser for SQL Server 2016.
pub fn syntax_errors(statements: &[String]) -> Vec<String> {
    peer::ask(json!({"op": "tsql_check", "statements": statements}))
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut process) = self.stand_in.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

pub struct Database {
    pub server: Arc<Server>,
    pub name: String,
    pub capture: Capture,
    pub has_snapshots: bool,
}

impl Database {
    /// With a login that has only what `wakeline setup` gives.
    pub fn url(&self) -> String {
        let Self { server, name, .. } = self;
        format!("sqlserver://reader_{name}:{READER_PASSWORD}@{}:{}/{name}?encrypt=false", server.host, server.port)
    }

    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.server.sql(&self.name, script)
    }

    /// As an administrator does for new tables.
    pub fn set_up(&self) {
        let pipelines = vec![(Selection::default(), "wakeline_administrator_".into())];
        let options = Options::parse(&self.url(), None, None).unwrap();
        let script = SetupScript { options, platform: Platform::SelfManaged, capture: self.capture, pipelines };
        script.apply(&Options::parse(&self.server.url(), Some("master"), None).unwrap()).unwrap();
        if !self.has_snapshots {
            self.sql("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION OFF");
        }
    }

    /// Has the stand-in run `action` just before the next batch that matches `pattern`.
    pub fn before(&self, pattern: &str, action: &str) {
        self.sql(&format!("EXEC standin.before N'{}', N'{}'", pattern.replace('\'', "''"), action.replace('\'', "''")));
    }

    pub fn configure(&self, name: &str, value: &str) {
        self.sql(&format!("EXEC standin.configure N'{name}', N'{value}'"));
    }

    /// The batches that Wakeline has sent to the stand-in.
    pub fn statements(&self) -> Vec<String> {
        self.server.sent().into_iter().map(|sent| sent.text).collect()
    }

    /// The keys of its `[sources.NAME]` section, with another URL.
    pub fn settings_with(&self, url: &str) -> String {
        let capture = match self.capture {
            Capture::Auto => "auto",
            Capture::Cdc => "cdc",
            Capture::ChangeTracking => "change_tracking",
        };
        format!("url = '{url}'\ncapture = '{capture}'")
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.server.stand_in.is_some() && !std::thread::panicking() {
            self.server.check_syntax();
        } else if !std::thread::panicking() {
            let name = &self.name;
            self.server.sql(
                "master",
                &format!("ALTER DATABASE {name} SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE {name}"),
            );
        }
    }
}

impl SourceRig for Database {
    fn settings(&self) -> String {
        self.settings_with(&self.url())
    }

    fn connector(&self) -> Arc<dyn Source> {
        let (options, prefix) = (Options::parse(&self.url(), None, None).unwrap(), "wakeline_test_".into());
        let settings = Settings {
            options,
            capture: self.capture,
            truncate_times: Vec::new(),
            selection: Selection::default(),
            prefix,
        };
        Arc::new(SqlServer::new(settings, &Stop::default()))
    }

    fn holds_log(&self) -> bool {
        false
    }

    fn schema(&self) -> &str {
        "dbo"
    }

    fn run_script(&self, script: &str) {
        self.sql(script);
        if script.contains("CREATE TABLE") {
            self.set_up();
        }
    }

    fn expected(&self, text_keys: &BTreeMap<String, Vec<String>>) -> Tables {
        peer::ask(self.server.request("sqlserver", &self.name, json!({"schema": "dbo", "text_columns": text_keys})))
    }

    fn create_workload(&self) {
        self.sql(include_str!("../../workloads/sqlserver-tables.sql"));
        if self.capture == Capture::ChangeTracking {
            self.sql("ALTER TABLE receipts ADD id int IDENTITY PRIMARY KEY");
        }
        self.set_up();
    }

    fn run_workload(&self, seed: u32) {
        let mut random = fastrand::Rng::with_seed(seed.into());
        let mut transaction = || {
            let (low, high, amount) = (random.u32(1..=6000), random.u32(6001..=12000), random.u32(1..=3));
            format!(
                "EXEC transfer {low}, {high}, {amount}, {}, {}; WAITFOR DELAY '00:00:00.020'\nGO\n",
                random.u32(1..=40),
                random.u32(1..=10)
            )
        };
        let scripts: Vec<String> = (0..2).map(|_| (0..20).map(|_| transaction()).collect()).collect();
        peer::ask::<Value>(self.server.request("sqlserver_workload", &self.name, json!({"scripts": scripts})));
    }
}
