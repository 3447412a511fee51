//! A blocking connection over Microsoft's driver.

use std::future::Future;
use std::pin::pin;
use std::str::FromStr;
use std::time::{Duration, Instant};

use mssql_tds::connection::tds_client::{StatementResult, TdsClient};
use mssql_tds::connection_provider::tds_connection_provider::TdsConnectionProvider;
use mssql_tds::core::TdsResult;
use mssql_tds::datatypes::sqltypes::SqlType;
use mssql_tds::error::Error as DriverError;
use mssql_tds::message::parameters::rpc_parameters::{RpcParameter, StatusFlags};
use tokio::runtime::Runtime;
use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::Options;
use crate::errors::{from_driver, is_unknown_object};
use crate::mark::Lsn;
use crate::values::{self, Cells, Value, Writer};

/// No lock is waited for without end.
const USUAL_LOCK_TIMEOUT: &str = "SET LOCK_TIMEOUT 30000";
/// For what is not a table's rows.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Lsn(Lsn),
    Number(i64),
}

/// Values as text.
#[derive(Clone, Debug, Default)]
pub struct Row(pub Vec<Option<String>>);

impl Row {
    pub(crate) fn maybe<T: FromStr>(&self, index: usize) -> Result<Option<T>> {
        let odd = || Error::blocked(format!("the server's reply has an odd value in column {index}"), "Report this.");
        self.0.get(index).ok_or_else(odd)?.as_deref().map(|text| text.parse().map_err(|_| odd())).transpose()
    }

    pub(crate) fn get<T: FromStr>(&self, index: usize) -> Result<T> {
        self.maybe(index)?.ok_or_else(|| Error::passing("the catalog changed while it was being read"))
    }

    /// NULL is false.
    pub(crate) fn flag(&self, index: usize) -> bool {
        matches!(self.0.get(index), Some(Some(text)) if text != "0")
    }

    /// Microseconds since 1970, by the clock that it came from.
    pub(crate) fn time(&self, index: usize) -> Result<Option<i64>> {
        let parse = |text: String| chrono::NaiveDateTime::parse_from_str(&text, "%Y-%m-%d %H:%M:%S%.f").ok();
        Ok(self.maybe(index)?.and_then(parse).map(|time| time.and_utc().timestamp_micros()))
    }
}

impl Cells for Row {
    fn put(&mut self, _: usize, value: Value) {
        self.0.push(value.text().map(|(text, _)| text));
    }
}

pub struct Connection {
    client: Box<TdsClient>,
    runtime: Runtime,
    stop: Stop,
    /// A request was abandoned half-way.
    is_broken: bool,
    /// The isolation level outlasts a transaction that an error ended.
    reads_snapshots: bool,
    explain: fn(DriverError) -> Error,
}

/// `None` if it was called off.
fn wait<T>(runtime: &Runtime, work: impl Future<Output = T>, gives_up: impl Fn() -> bool) -> Option<T> {
    runtime.block_on(async {
        let mut work = pin!(work);
        loop {
            match tokio::time::timeout(Duration::from_millis(200), &mut work).await {
                Ok(outcome) => return Some(outcome),
                Err(_) if gives_up() => return None,
                Err(_) => {}
            }
        }
    })
}

impl Connection {
    pub fn open(options: &Options, stop: &Stop) -> Result<Self> {
        let mut connection = Self::open_bare(options, stop, from_driver)?;
        // In a deadlock the application wins.
        connection.query(&format!(
            "SET NOCOUNT ON; SET DEADLOCK_PRIORITY LOW; {USUAL_LOCK_TIMEOUT}; SET TEXTSIZE -1; \
             SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
        ))?;
        Ok(connection)
    }

    /// With the session's settings as the login leaves them.
    pub(crate) fn open_bare(options: &Options, stop: &Stop, explain: fn(DriverError) -> Error) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::passing(format!("cannot open a connection: {error}")))?;
        let (provider, address) = (TdsConnectionProvider::new(), options.address());
        let opening = Box::pin(provider.create_client(options.context(), &address, None));
        let client = wait(&runtime, opening, || stop.is_requested()).ok_or_else(Error::stopped)?.map_err(|error| {
            let mut error = options.token_trouble().unwrap_or_else(|| explain(error));
            error.remedy.get_or_insert("Check the host, the port or instance, and that TCP/IP is enabled.".into());
            error.context(format_args!("cannot connect to {}", options.server()))
        })?;
        let (client, stop) = (Box::new(client), stop.clone());
        Ok(Self { client, runtime, stop, is_broken: false, reads_snapshots: false, explain })
    }

    /// From now on, this alone calls a request off.
    pub(crate) fn obey(&mut self, stop: &Stop) {
        self.stop = stop.clone();
    }

    pub(crate) fn run<T>(
        &mut self,
        patience: Duration,
        work: impl AsyncFnOnce(&mut TdsClient) -> TdsResult<T>,
    ) -> Result<T> {
        if self.is_broken {
            return Err(Error::passing("the connection was lost"));
        }
        let (start, stop) = (Instant::now(), &self.stop);
        let gives_up = || stop.is_requested() || start.elapsed() > patience;
        let outcome = wait(&self.runtime, Box::pin(work(&mut self.client)), gives_up);
        self.is_broken = !matches!(outcome, Some(Ok(_) | Err(DriverError::SqlServerError { .. })));
        match outcome {
            Some(outcome) => outcome.map_err(self.explain),
            None => self.stop.check().and(Err(Error::passing("the server did not answer in time"))),
        }
    }

    /// Runs a batch, and returns the rows of all its results.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.query_within(PATIENCE, sql, &[])
    }

    pub(crate) fn query_with(&mut self, sql: &str, arguments: &[(&str, Argument)]) -> Result<Vec<Row>> {
        self.query_within(PATIENCE, sql, arguments)
    }

    pub(crate) fn query_within(
        &mut self,
        time: Duration,
        sql: &str,
        arguments: &[(&str, Argument)],
    ) -> Result<Vec<Row>> {
        self.run(time, async |client| {
            let (mut rows, mut row) = (Vec::new(), Row::default());
            let mut has_result = send(client, sql, arguments).await?;
            while has_result {
                while client.next_row_into(&mut Writer::new(&mut row)).await? {
                    rows.push(std::mem::take(&mut row));
                }
                has_result = client.advance_to_rows().await?;
            }
            client.close_query().await.map(|()| rows)
        })
    }

    /// Runs a batch for as long as it takes. Returns the last count of rows, which follows those of any triggers.
    pub(crate) fn execute(&mut self, sql: &str) -> Result<u64> {
        self.run(Duration::MAX, async |client| {
            let (mut result, mut count) = (client.execute(sql.to_owned(), ()).await?, 0);
            while result != StatementResult::End {
                if let StatementResult::NoRows { rows_affected: Some(rows) } = result {
                    count = rows;
                }
                result = client.advance().await?;
            }
            client.close_query().await.map(|()| count)
        })
    }

    pub(crate) fn row(&mut self, sql: &str) -> Result<Row> {
        self.query(sql)?.pop().ok_or_else(|| Error::passing("the server's reply has no row"))
    }

    /// Runs a statement that locks a table, and that the application's writes queue behind while it waits.
    pub(crate) fn briefly(&mut self, statement: &str) -> Result<()> {
        self.query("SET LOCK_TIMEOUT 1000")?;
        let outcome = self.query(statement);
        outcome.and(self.query(USUAL_LOCK_TIMEOUT)).map(drop)
    }

    /// Starts a SELECT, whose rows [`Self::fill`] reads.
    pub(crate) fn select(&mut self, sql: &str, arguments: &[(&str, Argument)]) -> Result<()> {
        match self.run(Duration::MAX, async |client| send(client, sql, arguments).await)? {
            true => Ok(()),
            false => Err(Error::passing("the server's reply has no result")),
        }
    }

    /// Reads rows until `cells` is full. Returns whether more may follow.
    pub(crate) fn fill(&mut self, cells: &mut impl Cells) -> Result<bool> {
        self.run(Duration::MAX, async |client| {
            if values::fill(client, cells).await? {
                return Ok(true);
            }
            // An error that ends a statement early can follow its last row.
            while client.advance_to_rows().await? {}
            client.close_query().await.map(|()| false)
        })
    }

    /// Starts a transaction whose first read fixes what all of them see.
    pub(crate) fn begin_snapshot(&mut self) -> Result<()> {
        self.reads_snapshots = true;
        self.query("SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION").map(drop)
    }

    pub(crate) fn end_transaction(&mut self) -> Result<()> {
        self.query("IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION; SET TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        self.reads_snapshots = false;
        Ok(())
    }

    /// For a question that some logins and platforms are not allowed, or do not know.
    pub(crate) fn ask(&mut self, sql: &str) -> Result<Option<Vec<Row>>> {
        match self.query(sql) {
            Ok(rows) => Ok(Some(rows)),
            Err(error) if self.was_refused(&error) || self.is_usable() && is_unknown_object(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `None` also if the answer has no row.
    pub(crate) fn ask_row(&mut self, sql: &str) -> Result<Option<Row>> {
        Ok(self.ask(sql)?.and_then(|mut rows| rows.pop()))
    }

    /// Whether an error will last, but concerns only its own statement.
    pub(crate) fn was_refused(&self, error: &Error) -> bool {
        error.kind == ErrorKind::Blocked && self.is_usable()
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.is_broken && !self.is_dead() && !self.client.has_open_batch()
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.client.is_connection_dead()
    }

    pub(crate) fn is_as_new(&self) -> bool {
        self.is_usable() && !self.reads_snapshots && !self.client.has_active_transaction()
    }
}

/// Returns whether there is a result with rows.
async fn send(client: &mut TdsClient, sql: &str, arguments: &[(&str, Argument)]) -> TdsResult<bool> {
    let parameter = |&(name, argument): &(&str, Argument)| {
        let value = match argument {
            Argument::Lsn(lsn) => SqlType::VarBinary(Some(lsn.bytes()), 10),
            Argument::Number(number) => SqlType::BigInt(Some(number)),
        };
        RpcParameter::new(Some(name.to_owned()), StatusFlags::NONE, value)
    };
    let first = match arguments {
        [] => client.execute(sql.to_owned(), ()).await?,
        _ => client.execute_sp_executesql(sql.to_owned(), arguments.iter().map(parameter).collect(), ()).await?,
    };
    Ok(first == StatementResult::Rows || client.advance_to_rows().await?)
}
