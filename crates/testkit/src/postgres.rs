//! Real PostgreSQL servers, and a database in one as the source, read by psycopg.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use serde_json::json;
use wakeline_core::{Source, Stop};
use wakeline_postgres::{Connection, Names, Options, Postgres, Throwaway};

use crate::contents::join;
use crate::{SourceRig, Tables, peer};

/// A standby needs limits at least as high as its primary's.
const SETTINGS: &str = "fsync = off\nmax_connections = 200\nmax_replication_slots = 64\nmax_wal_senders = 64\n";

#[derive(Clone)]
pub struct Server(Arc<Throwaway>);

/// The program folders of the versions under test, oldest first.
fn versions() -> Vec<PathBuf> {
    std::env::split_paths(&crate::required_variable("WAKELINE_TEST_POSTGRES_BINS")).collect()
}

impl Server {
    /// One for each version, shared by the tests that keep to a database of their own.
    pub fn shared() -> &'static [Self] {
        static SHARED: LazyLock<Vec<Server>> =
            LazyLock::new(|| versions().iter().map(|programs| Server::start(programs, "")).collect());
        &SHARED
    }

    pub fn newest() -> &'static Self {
        Self::shared().last().unwrap()
    }

    /// The newest version, for a test that restarts or reconfigures it, or keeps a transaction open.
    pub fn private(settings: &str) -> Self {
        Self::start(versions().last().unwrap(), settings)
    }

    pub fn private_oldest() -> Self {
        Self::start(&versions()[0], "")
    }

    fn start(programs: &Path, settings: &str) -> Self {
        let server = Throwaway::start(programs, &format!("{SETTINGS}{settings}")).unwrap();
        // From version 16, this spares each of the superuser's logins 4,096 rounds of hashing. Other roles have them.
        let url = reqwest::Url::parse(&server.url("postgres")).unwrap();
        let rehash = format!(
            "SELECT set_config(name, '1', true) FROM pg_settings WHERE name = 'scram_iterations';
             ALTER ROLE postgres PASSWORD '{}'",
            url.password().unwrap()
        );
        server.connect("postgres").unwrap().execute(&rehash).unwrap();
        Self(Arc::new(server))
    }

    /// A standby that streams through the physical slot `standby`.
    pub fn standby(&self, settings: &str) -> Self {
        Self(Arc::new(self.start_standby("standby", &format!("{SETTINGS}{settings}")).unwrap()))
    }

    pub fn database(&self) -> Database {
        self.database_with("")
    }

    /// `options` are those of CREATE DATABASE.
    pub fn database_with(&self, options: &str) -> Database {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.connect("postgres").unwrap().execute(&format!("CREATE DATABASE {name} {options}")).unwrap();
        Database { server: self.clone(), name }
    }
}

impl Deref for Server {
    type Target = Throwaway;

    fn deref(&self) -> &Throwaway {
        &self.0
    }
}

pub struct Database {
    pub server: Server,
    pub name: String,
}

impl Database {
    pub fn url(&self) -> String {
        self.server.url(&self.name)
    }

    pub fn url_as(&self, user: &str, password: &str) -> String {
        format!("postgres://{user}:{password}@127.0.0.1:{}/{}", self.server.port(), self.name)
    }

    /// The superuser's URL of this database on these servers, which are its own or standbys of it.
    pub fn url_on(&self, servers: &[&Server]) -> String {
        let address = |server: &Server| format!("127.0.0.1:{}", server.port());
        let addresses: Vec<String> = servers.iter().map(|server| address(server)).collect();
        self.url().replace(&address(&self.server), &addresses.join(","))
    }

    pub fn connect(&self) -> Connection {
        self.server.connect(&self.name).unwrap()
    }

    /// Runs statements as one transaction. Rows are joined by `;` and values by `,`.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_on(&self.server, sql)
    }

    #[track_caller]
    pub fn sql_on(&self, server: &Server, sql: &str) -> String {
        join(server.connect(&self.name).unwrap().execute(sql).unwrap().into_iter().map(|row| row.0))
    }

    pub fn version(&self) -> u32 {
        self.sql("SHOW server_version_num").parse::<u32>().unwrap() / 10_000
    }

    /// Runs one of PostgreSQL's client programs on this database, with `input` as its standard input.
    #[track_caller]
    pub fn client(&self, program: &str, arguments: &[&str], input: &str) {
        let mut command = Command::new(self.server.programs().join(program));
        command.args(arguments).arg(self.url()).env("PGCLIENTENCODING", "UTF8");
        let mut client = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        client.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = client.wait_with_output().unwrap();
        assert!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Database {
    /// Frees its slots, of which a shared server has only so many.
    fn drop(&mut self) {
        let drop_it = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        let _ = self.server.connect("postgres").and_then(|mut admin| admin.execute(&drop_it));
    }
}

impl SourceRig for Database {
    fn settings(&self) -> String {
        format!("url = '{}'", self.url())
    }

    fn connector(&self) -> Arc<dyn Source> {
        let options = Options::parse(&self.url()).unwrap();
        let names = Names::new(&options, "test", "", None, None).unwrap();
        Arc::new(Postgres::new(options, &names, &Stop::default()))
    }

    fn schema(&self) -> &str {
        "public"
    }

    fn run_script(&self, script: &str) {
        self.client("psql", &["--no-psqlrc", "--set=ON_ERROR_STOP=1"], script);
    }

    fn expected(&self, text_keys: &BTreeMap<String, Vec<String>>) -> Tables {
        peer::ask(json!({"op": "postgres", "url": self.url(), "schema": "public", "text_columns": text_keys}))
    }

    fn create_workload(&self) {
        self.run_script(include_str!("../workloads/postgres-tables.sql"));
    }

    fn run_workload(&self, seed: u32) {
        let options = ["--no-vacuum", "--client=3", "--transactions=60", "--rate=600", "--file=-"];
        let transaction = include_str!("../workloads/postgres-transaction.sql");
        self.client("pgbench", &[&options[..], &[&format!("--random-seed={seed}")]].concat(), transaction);
    }
}
