mod oracle;
mod postgres;
mod sqlserver;

use wakeline_core::{Error, Result, Stop};
use wakeline_sqlserver::SqlServerDialect;

use super::Verdict;
use crate::cli::Setup;
use crate::settings::{DestinationSettings, Settings, SourceSettings};
use crate::terminal::print;
use crate::wiring::{self, Options};

/// Takes each piece of a script, or word of what was done.
type Say<'a> = &'a mut dyn FnMut(String);

pub fn setup(settings: &Settings, arguments: &Setup) -> Result<Verdict> {
    set_up(settings, arguments, &mut print).map(|()| Verdict::Fine)
}

/// What `setup NAME` prints.
pub fn script(settings: &Settings, name: &str) -> Result<String> {
    let (arguments, mut pieces) =
        (Setup { name: name.into(), apply: false, admin_url: None, service: None }, Vec::new());
    set_up(settings, &arguments, &mut |piece| pieces.push(piece)).map(|()| pieces.join("\n"))
}

fn set_up(settings: &Settings, arguments: &Setup, say: Say) -> Result<()> {
    match (settings.sources.get(&arguments.name), settings.destinations.get(&arguments.name)) {
        (Some(source), _) => set_up_source(settings, source, arguments, say)?,
        (None, Some(DestinationSettings::Iceberg(lake))) if arguments.apply => {
            make_folder(lake.local_folder(&settings.folder), say)?
        }
        (None, Some(DestinationSettings::Iceberg(lake))) => say(wakeline_lake::setup_script(lake, &settings.folder)?),
        (None, Some(DestinationSettings::Delta(lake))) if arguments.apply => {
            make_folder(lake.local_folder(&settings.folder), say)?
        }
        (None, Some(DestinationSettings::Delta(lake))) => say(lake.setup_script(&settings.folder)),
        (None, Some(DestinationSettings::Files(files))) if arguments.apply => {
            make_folder(files.local_folder(&settings.folder), say)?
        }
        (None, Some(DestinationSettings::Files(files))) => say(files.setup_script(&settings.folder)),
        (None, Some(DestinationSettings::Snowflake(_))) if arguments.apply => {
            let remedy = "Leave out --apply, and have an administrator run what is printed.";
            return Err(Error::settings("Snowflake's script needs an administrator's login", remedy));
        }
        (None, Some(DestinationSettings::Snowflake(options))) => {
            say(wakeline_snowflake::setup_script(options, &settings.folder)?)
        }
        (None, Some(DestinationSettings::Database(..))) if arguments.apply => {
            let remedy = "Leave out --apply, and have an administrator run the lines that are needed.";
            return Err(Error::settings("a destination database's script has choices to make", remedy));
        }
        (None, Some(DestinationSettings::Database(engine, section))) => {
            match wiring::database_options(*engine, section)? {
                Options::Postgres(server) => say(wakeline_postgres::PostgresDialect(server).setup_script()),
                Options::SqlServer(server) => say(SqlServerDialect::new(server, &Stop::default()).setup_script()),
                Options::Oracle(_) => return Err(Error::internal("Oracle is not a destination")),
            }
        }
        (None, None) => {
            let names: Vec<&str> =
                settings.sources.keys().chain(settings.destinations.keys()).map(String::as_str).collect();
            let remedy = format!("Use one of: {}.", names.join(", "));
            return Err(Error::settings("the settings have no source or destination of that name", remedy));
        }
    }
    Ok(())
}

fn set_up_source(settings: &Settings, source: &SourceSettings, arguments: &Setup, say: Say) -> Result<()> {
    match source.kind() {
        "oracle" => oracle::set_up(settings, source, arguments, say),
        "sqlserver" => sqlserver::set_up(settings, source, arguments, say),
        _ => postgres::set_up(settings, source, arguments, say),
    }
}

fn make_folder(folder: Option<std::path::PathBuf>, say: Say) -> Result<()> {
    let folder = folder.ok_or_else(|| {
        Error::settings(
            "rights to a catalog or a bucket need an administrator's login",
            "Leave out --apply, and have an administrator do what is printed.",
        )
    })?;
    std::fs::create_dir_all(&folder).map_err(|error| Error::io(format_args!("create {}", folder.display()), &error))?;
    say(format!("{} is in place.", folder.display()));
    Ok(())
}
