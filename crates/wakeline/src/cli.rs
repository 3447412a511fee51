use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use wakeline_core::Month;

/// Replicates database tables: copies them once, then follows the log.
#[derive(Parser)]
#[command(name = "wakeline", version)]
#[command(after_help = "Exit status: 0 fine; 1 a table or a check failed, or rows differ; 2 wrong settings or usage.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub scope: Scope,
    /// Log every commit
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// How log lines are written
    #[arg(long, global = true, value_enum, default_value = "text", env = "WAKELINE_LOG_FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Scope {
    /// The settings file [default: wakeline.toml]
    #[arg(short, long, global = true, value_name = "FILE", conflicts_with = "from")]
    #[arg(value_parser = PathBufValueParser::new().try_map(refuse_url))]
    pub config: Option<PathBuf>,
    /// Only this pipeline; may be repeated [default: those in WAKELINE_PIPELINES, between commas, or else all]
    #[arg(long = "pipeline", global = true, value_name = "NAME")]
    pub pipelines: Vec<String>,
    /// Instead of a settings file: every table of this database...
    #[arg(long, global = true, value_name = "URL", requires = "to")]
    pub from: Option<String>,
    /// ...into an Iceberg lake in this folder
    #[arg(long, global = true, value_name = "PATH", requires = "from")]
    pub to: Option<PathBuf>,
}

impl Scope {
    pub fn file(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new("wakeline.toml"))
    }

    /// The name for a pipeline that is being made.
    pub fn new_pipeline(&self) -> wakeline_core::Result<Option<&str>> {
        if self.pipelines.len() > 1 {
            return Err(wakeline_core::Error::settings("a new pipeline has one name", "Give --pipeline once."));
        }
        Ok(self.pipelines.first().map(String::as_str))
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Replicate until SIGINT or SIGTERM, then commit and exit; SIGHUP reloads the settings
    Run {
        /// Finish every copy, apply all that was committed before the start, and exit
        #[arg(long)]
        once: bool,
        /// Where to serve the console, in place of `listen` in the settings
        #[arg(long, value_name = "ADDRESS", conflicts_with = "once")]
        listen: Option<SocketAddr>,
        /// Wait for a pipeline that another process runs, until that stops or its sign of life is this late, as in 30s
        #[arg(long, value_name = "DURATION", value_parser = wakeline_core::parse_duration, conflicts_with = "once")]
        take_over_after: Option<Duration>,
    },
    /// Ask for the connections, list the tables, and add a pipeline to the settings file
    Init,
    /// Turn another tool's settings into a new settings file, and list what could not be carried over
    Import(Import),
    /// Replicate a throwaway shop database with live orders into a local lake
    Demo {
        /// Stop after this long, as in 30s [default: at Ctrl-C on a terminal, else 15s]
        #[arg(long, value_parser = wakeline_core::parse_duration)]
        duration: Option<Duration>,
        /// Each demo leaves its lake in a new folder under this one
        #[arg(long, default_value = "wakeline-demo")]
        dir: PathBuf,
        /// An administrator's URL of a SQL Server, on which the demo makes a database and drops it at the end
        /// [default: a throwaway PostgreSQL]
        #[arg(long, value_name = "URL")]
        source: Option<String>,
        /// Where to serve the console [default: 127.0.0.1:8480, or a free port]
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<SocketAddr>,
    },
    /// List every unmet prerequisite with its fix; changes nothing
    Check(Format),
    /// Print the least-privilege script for a source or destination
    Setup(Setup),
    /// Show each table's state, rows, lag and last error, and the log held back
    Status(Format),
    /// Show the first rows of a destination table
    Show {
        /// As schema.table, or just the table
        table: String,
        #[arg(short = 'n', long, default_value_t = 20)]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Compare source and destination, row by row
    Verify(Verify),
    /// Stop committing a table's changes; the source keeps its log meanwhile
    Pause {
        /// As schema.table, or a glob [default: the whole pipeline]
        table: Option<String>,
    },
    /// Go on after a pause, a failure, or a schema change that waits for approval
    Resume {
        /// As schema.table, or a glob [default: the whole pipeline]
        table: Option<String>,
    },
    /// Read a table again from the source; readers keep the old rows until then
    Resync {
        /// As schema.table, or a glob
        #[arg(required_unless_present = "all")]
        table: Option<String>,
        /// Every table; this also accepts a restored or different source database
        #[arg(long, conflicts_with = "table")]
        all: bool,
    },
    /// Have a running pipeline commit now, ahead of its interval or schedule
    Sync,
    /// Show monthly active rows, bytes and warehouse time, priced by your own rates
    Usage(Usage),
    /// Send a test message to each alert channel
    TestAlerts,
    /// Remove the slots, publications and capture instances that Wakeline made
    Teardown {
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Print the JSON Schema of the settings file, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
}

#[derive(Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Import {
    #[arg(value_enum)]
    pub tool: Tool,
    /// Its JSON files, or a folder of them
    #[arg(required = true, value_name = "PATH", value_parser = PathBufValueParser::new().try_map(refuse_url))]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Tool {
    /// Snowflake Openflow: flow definitions or parameter contexts
    Openflow,
    /// OLake: the source, destination and streams files
    Olake,
    /// Azure Data Factory: CDC resources and their linked services
    Adf,
}

#[derive(Args)]
pub struct Usage {
    /// As 2026-01 [default: all]
    #[arg(long)]
    pub month: Option<Month>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Do not ask Snowflake what it has billed, which wakes a warehouse
    #[arg(long)]
    pub no_billed: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Verify {
    /// As schema.table, or a glob [default: all]
    pub table: Option<String>,
    /// Rewrite the rows that differ
    #[arg(long)]
    pub repair: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Setup {
    /// A source or destination in the settings
    pub name: String,
    /// Run the script
    #[arg(long)]
    pub apply: bool,
    /// The administrator to run it as [default: the source's own user]
    #[arg(long, value_name = "URL", requires = "apply")]
    pub admin_url: Option<String>,
    /// Who runs the server [default: guessed from its host name]
    #[arg(long, value_enum)]
    pub service: Option<Service>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Service {
    SelfManaged,
    Rds,
    Aurora,
    CloudSql,
    Azure,
    /// Azure SQL Managed Instance
    ManagedInstance,
}

/// Exits on wrong usage. clap's message quotes what it did not expect, so it is made from redacted arguments.
pub fn parse() -> Cli {
    let mut cli = Cli::try_parse().unwrap_or_else(|error| {
        let again = Cli::try_parse_from(std::env::args_os().map(|argument| redacted(&argument.to_string_lossy())));
        again.err().unwrap_or_else(|| clap::Error::new(error.kind()).with_cmd(&Cli::command())).exit()
    });
    // Not clap's `env`, whose commas would also split a name after --pipeline.
    if let Some(names) = std::env::var_os("WAKELINE_PIPELINES").filter(|_| cli.scope.pipelines.is_empty()) {
        cli.scope.pipelines = names.to_string_lossy().split(',').map(String::from).collect();
    }
    cli
}

/// Cuts an argument off where a password could begin.
pub fn redacted(argument: &str) -> String {
    let lowercase = argument.to_ascii_lowercase();
    let ends = ["://", "password=", "pwd=", "token="].map(|mark| lowercase.find(mark).map(|start| start + mark.len()));
    ends.into_iter().flatten().min().map_or_else(|| argument.to_owned(), |end| format!("{}***", &argument[..end]))
}

/// Later errors quote the path.
fn refuse_url(path: PathBuf) -> Result<PathBuf, &'static str> {
    if path.to_string_lossy().contains("://") {
        Err("expected a file; a database's URL goes after --from")
    } else {
        Ok(path)
    }
}
