//! From settings to connectors. This is the only place that pairs them with the engine.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{Conventions, Destination, Error, Result, Selection, Source, Stop};
use wakeline_engine::{Outputs, Plan, Timing};
use wakeline_lake::{self as lake, Files, Lake};
use wakeline_meter::Recorder;
use wakeline_oracle::{self as oracle, Oracle};
use wakeline_postgres::{self as postgres, Names, Postgres, PostgresDialect};
use wakeline_snowflake::{self as snowflake, Snowflake};
use wakeline_sql::{self as sql, Database};
use wakeline_sqlserver::{self as sqlserver, SqlServer, SqlServerDialect};

use crate::settings::{DestinationSettings, Engine, PipelineSettings, Settings, SourceSettings, find};

/// How to reach a source's database.
pub enum Options {
    Postgres(postgres::Options),
    SqlServer(sqlserver::Options),
    Oracle(Box<oracle::Options>),
}

impl Options {
    pub fn database(&self) -> &str {
        match self {
            Self::Postgres(options) => options.database(),
            Self::SqlServer(options) => options.database(),
            Self::Oracle(options) => options.database(),
        }
    }

    /// What tells the database from others.
    pub fn place(&self) -> String {
        match self {
            Self::Postgres(options) => format!("postgres://{}/{}", options.servers().join(","), options.database()),
            Self::SqlServer(options) => format!("sqlserver://{}/{}", options.server(), options.database()),
            Self::Oracle(options) => format!("oracle://{}/{}", options.server(), options.database()),
        }
    }
}

pub fn plans(settings: &Settings, stop: &Stop) -> Result<Vec<Plan>> {
    if settings.pipelines.is_empty() {
        let remedy = "Add a [pipelines.NAME] section with a `source` and a `destination`.";
        return Err(Error::settings("the settings have no pipeline", remedy));
    }
    settings.pipelines.keys().map(|name| plan(settings, name, stop)).collect()
}

pub fn plan(settings: &Settings, name: &str, stop: &Stop) -> Result<Plan> {
    let pipeline = find("pipeline", name, &settings.pipelines)?;
    let options = pipeline_options(settings, pipeline)?;
    let target = find("destination", &pipeline.destination, &settings.destinations)?;
    let scratch = scratch(settings, name, &place(settings, pipeline)?);
    let namespace = namespace(name, pipeline, target, &options)?;
    let (folder, state) = (settings.folder.clone(), scratch.clone());
    let destination: Arc<dyn Destination> = match target {
        DestinationSettings::Iceberg(options) => {
            Arc::new(Lake::iceberg(lake::Settings { options: (**options).clone(), namespace, folder, state })?)
        }
        DestinationSettings::Delta(options) => {
            Arc::new(Lake::delta(lake::Settings { options: (**options).clone(), namespace, folder, state })?)
        }
        DestinationSettings::Files(options) => {
            Arc::new(Files::new(lake::Settings { options: (**options).clone(), namespace, folder, state })?)
        }
        DestinationSettings::Snowflake(options) => {
            let (options, pipeline) = ((**options).clone(), name.into());
            Arc::new(Snowflake::new(snowflake::Settings { options, pipeline, namespace, folder })?)
        }
        DestinationSettings::Database(engine, section) => {
            let server = database_options(*engine, section)?;
            let has_own_types = std::mem::discriminant(&server) == std::mem::discriminant(&options);
            let (options, pipeline, scratch) = ((**section).clone(), name.into(), state);
            let settings = sql::Settings { options, pipeline, namespace, has_own_types, scratch };
            match server {
                Options::Postgres(server) => Arc::new(Database::new(PostgresDialect(server), settings)),
                Options::SqlServer(server) => Arc::new(Database::new(SqlServerDialect::new(server, stop), settings)),
                Options::Oracle(_) => return Err(Error::internal("Oracle is not a destination")),
            }
        }
    };
    let database = options.database().to_owned();
    let commit_interval = pipeline.commit_interval.unwrap_or(Duration::from_secs(5));
    let source: Arc<dyn Source> = match options {
        Options::Postgres(options) => {
            let names = names(settings, name, pipeline, &options)?;
            Arc::new(Postgres::new(options, &names, stop))
        }
        Options::SqlServer(options) => {
            Arc::new(SqlServer::new(sqlserver_settings(settings, name, pipeline, options)?, stop))
        }
        Options::Oracle(options) => {
            refuse_postgres_keys(settings, pipeline)?;
            let (options, selection, scratch) = (*options, selection(pipeline), scratch.clone());
            let pace = (commit_interval / 2).min(Duration::from_secs(10));
            Arc::new(Oracle::new(oracle::Settings { options, selection, scratch, pace }, stop))
        }
    };
    let outputs = if destination.capabilities().is_feed { Outputs::FEED } else { pipeline.outputs };
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    Ok(Plan {
        name: name.to_owned(),
        database,
        source,
        destination,
        selection: selection(pipeline),
        rules: pipeline.rules.clone(),
        outputs,
        deletes: pipeline.deletes(),
        conventions: pipeline.conventions,
        snapshot: pipeline.snapshot,
        on_schema_change: pipeline.on_schema_change,
        schedule: pipeline.schedule.clone(),
        journal_retention: pipeline.journal_retention,
        on_gap: pipeline.on_gap,
        on_unfit: pipeline.on_unfit_value,
        max_log_held: pipeline.max_log_held.unwrap_or(50 << 30),
        copy_workers: pipeline.copy_workers.map_or(cores.clamp(2, 4), |workers| workers.get().into()),
        observer: Arc::new(Recorder::new(scratch.clone(), settings.runtime.meter)),
        scratch,
        timing: Timing::committing_every(commit_interval),
    })
}

/// Changes whenever the pipeline's [`plan`] would. It is a plain hash of secrets: keep it in memory.
pub fn fingerprint(settings: &Settings, name: &str) -> Result<u128> {
    let pipeline = find("pipeline", name, &settings.pipelines)?;
    let place = place(settings, pipeline)?;
    // PostgreSQL's may come from outside the settings.
    let password = match pipeline_options(settings, pipeline)? {
        Options::Postgres(options) => format!("{:?}", options.password()),
        Options::SqlServer(_) | Options::Oracle(_) => String::new(),
    };
    let inputs = (name, pipeline.digest, password, scratch(settings, name, &place), &place);
    Ok(xxhash_rust::xxh3::xxh3_128(format!("{inputs:?}").as_bytes()))
}

/// Pipelines of one name may share a state directory if their destinations differ.
fn scratch(settings: &Settings, name: &str, place: &str) -> PathBuf {
    let label: String = name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let hash = xxhash_rust::xxh3::xxh3_64(format!("{name}\0{place}").as_bytes()) as u32;
    settings.folder.join(&settings.runtime.state_dir).join(format!("{label}-{hash:08x}"))
}

/// With only `{schema}` left to fill in.
pub fn namespace(
    name: &str,
    pipeline: &PipelineSettings,
    target: &DestinationSettings,
    options: &Options,
) -> Result<String> {
    let is_openflows = pipeline.conventions == Conventions::Openflow && !matches!(options, Options::Postgres(_));
    let usual = if pipeline.branch_of.is_some() || is_openflows { "{database}_{schema}" } else { "{schema}" };
    let template = pipeline.namespace.as_ref().or(target.namespace()).map_or(usual, String::as_str);
    let literal =
        ["{pipeline}", "{database}", "{schema}"].iter().fold(template.to_owned(), |rest, part| rest.replace(part, ""));
    if template.is_empty() || literal.contains(['{', '}']) {
        return Err(Error::settings(
            "`namespace` is not a template",
            "Use text with {pipeline}, {database} or {schema}.",
        ));
    }
    Ok(template
        .replace("{pipeline}", pipeline.branch_of.as_deref().unwrap_or(name))
        .replace("{database}", options.database()))
}

pub fn selection(pipeline: &PipelineSettings) -> Selection {
    Selection::new(pipeline.tables.as_deref(), &pipeline.exclude_tables).with_regex(pipeline.table_regex.clone())
}

pub fn source_options(source: &SourceSettings, database: Option<&str>) -> Result<Options> {
    if postgres::Options::accepts(&source.url) {
        postgres_options(source, database).map(Options::Postgres)
    } else if sqlserver::Options::accepts(&source.url) {
        sqlserver::Options::parse(&source.url, database, source.password.as_deref()).map(Options::SqlServer)
    } else if oracle::Options::accepts(&source.url) {
        oracle_options(source, database).map(|options| Options::Oracle(options.into()))
    } else {
        let remedy = "Start it with postgres://, sqlserver://, oracle://, the jdbc: form of one of those, or Server=.";
        Err(Error::settings("the source URL is not of a kind that Wakeline knows", remedy))
    }
}

pub fn database_options(engine: Engine, section: &sql::Options) -> Result<Options> {
    match engine {
        Engine::SqlServer => {
            sqlserver::Options::parse(&section.url, None, section.password.as_deref()).map(Options::SqlServer)
        }
        Engine::Postgres => {
            Ok(Options::Postgres(postgres::Options::parse(&section.url)?.with_password(section.password.clone())))
        }
    }
}

pub fn postgres_options(source: &SourceSettings, database: Option<&str>) -> Result<postgres::Options> {
    let options = match database {
        Some(database) => postgres::Options::parse_for_database(&source.url, database)?,
        None => postgres::Options::parse(&source.url)?,
    };
    refuse_sqlserver_keys(source)?;
    Ok(options.with_password(source.password.clone()))
}

pub fn oracle_options(source: &SourceSettings, database: Option<&str>) -> Result<oracle::Options> {
    refuse_sqlserver_keys(source)?;
    oracle::Options::parse(&source.url, database, source.password.as_deref())
}

fn refuse_sqlserver_keys(source: &SourceSettings) -> Result<()> {
    let keys = [("capture", source.capture.is_some()), ("truncate_times", !source.truncate_times.is_empty())];
    refuse_keys(keys, "SQL Server")
}

pub fn refuse_postgres_keys(settings: &Settings, pipeline: &PipelineSettings) -> Result<()> {
    let source = find("source", &pipeline.source, &settings.sources)?;
    let has_slot = pipeline.slot.is_some() || source.slot.is_some();
    let has_publication = pipeline.publication.is_some() || source.publication.is_some();
    refuse_keys([("slot", has_slot), ("publication", has_publication)], "PostgreSQL")
}

/// Each key with whether it is set.
fn refuse_keys(keys: [(&str, bool); 2], meant_for: &str) -> Result<()> {
    match keys.into_iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(Error::settings(format!("`{key}` is only for {meant_for}"), "Remove it.")),
        None => Ok(()),
    }
}

pub fn sqlserver_settings(
    settings: &Settings,
    name: &str,
    pipeline: &PipelineSettings,
    options: sqlserver::Options,
) -> Result<sqlserver::Settings> {
    let source = find("source", &pipeline.source, &settings.sources)?;
    let place = place(settings, pipeline)?;
    refuse_postgres_keys(settings, pipeline)?;
    Ok(sqlserver::Settings {
        options,
        capture: source.capture.unwrap_or_default(),
        truncate_times: source.truncate_times.clone(),
        selection: selection(pipeline),
        prefix: sqlserver::instance_prefix(name, &place),
    })
}

/// What a user wrote for a table, without the name of this plan's database in front.
pub fn local_pattern<'a>(plan: &Plan, pattern: &'a str) -> &'a str {
    let rest = pattern.strip_prefix(&plan.database).and_then(|rest| rest.strip_prefix('.'));
    rest.filter(|rest| rest.contains('.')).unwrap_or(pattern)
}

pub fn pipeline_options(settings: &Settings, pipeline: &PipelineSettings) -> Result<Options> {
    source_options(find("source", &pipeline.source, &settings.sources)?, pipeline.database.as_deref())
}

pub fn names(
    settings: &Settings,
    name: &str,
    pipeline: &PipelineSettings,
    options: &postgres::Options,
) -> Result<Names> {
    let source = find("source", &pipeline.source, &settings.sources)?;
    let place = place(settings, pipeline)?;
    let slot = pipeline.slot.clone().or(source.slot.clone());
    let publication = pipeline.publication.clone().or(source.publication.clone());
    Names::new(options, name, &place, slot, publication)
}

/// What tells the pipeline's destination from others. The slot's name depends on it.
pub fn place(settings: &Settings, pipeline: &PipelineSettings) -> Result<String> {
    match find("destination", &pipeline.destination, &settings.destinations)? {
        DestinationSettings::Iceberg(options) => options.place(&settings.folder),
        DestinationSettings::Delta(options) => options.place(&settings.folder),
        DestinationSettings::Files(options) => options.place(&settings.folder),
        DestinationSettings::Snowflake(options) => Ok(options.place()),
        DestinationSettings::Database(engine, section) => Ok(database_options(*engine, section)?.place()),
    }
}
