//! The settings file. Nothing here is `Debug`, since it holds passwords.
//!
//! The comments on keys, here and in the connectors, are the manual: see `schema.rs`.

mod branches;
mod conflicts;
mod defaults;
mod destination;
#[cfg(test)]
mod fuzz;
mod parse;
mod pipeline;
#[cfg(test)]
mod reference;
mod samples;
mod schema;
pub mod spelling;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use wakeline_console::{Channels, Exposure};
use wakeline_core::{Error, Result};
use wakeline_meter::Rates;

use self::destination::Heading;
pub use self::destination::{DestinationSettings, Engine};
pub use self::parse::read_text;
pub use self::pipeline::PipelineSettings;
pub use self::schema::schema;
use crate::cli::Scope;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(title = "Wakeline's settings")]
pub struct Settings {
    /// The process as a whole.
    pub runtime: Runtime,
    /// The databases that are read.
    pub sources: BTreeMap<String, SourceSettings>,
    /// Where their tables land.
    #[serde(rename = "destinations")]
    headings: BTreeMap<String, Heading>,
    #[serde(skip)]
    pub destinations: BTreeMap<String, DestinationSettings>,
    /// Any key of a pipeline, for [all that do not set it](settings.md#many-pipelines).
    // Read only for its errors: each pipeline already holds what it inherits.
    #[serde(rename = "defaults")]
    _defaults: PipelineSettings,
    /// What goes where. The destination's tables remember the pipeline's name, and no pipeline of another name writes
    /// them.
    pub pipelines: BTreeMap<String, PipelineSettings>,
    /// Who is [told of trouble](monitoring.md#alerts).
    pub alerts: Channels,
    /// Your own [prices](usage.md#rates).
    pub rates: Rates,
    /// How many pipelines `--pipeline` has set aside.
    #[serde(skip)]
    pub set_aside: usize,
    /// What relative paths start from.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a [runtime] section")]
#[schemars(title = "Runtime")]
pub struct Runtime {
    /// Key indexes, spilled changes, usage and the console's history. Deleting it costs time and those records, never
    /// rows.
    /// Default: `".wakeline"`.
    pub state_dir: PathBuf,
    /// What all pipelines together aim to stay under. At least `"128MiB"`. More lets more tables commit at once.
    /// Default: `"512MiB"`.
    #[serde(deserialize_with = "values::memory")]
    #[schemars(with = "String")]
    pub memory: u64,
    /// Where `run` serves [the console](console.md), the API and the metrics. If the default is taken, any free
    /// loopback port; an address that you set must be free.
    /// Default: `"127.0.0.1:8480"`.
    #[serde(deserialize_with = "values::address")]
    #[schemars(with = "String")]
    pub listen: Option<SocketAddr>,
    /// Allows everything. At least 16 characters. [Any address but loopback](console.md#reaching-it-from-elsewhere)
    /// needs this or `read_token`.
    token: Option<String>,
    /// Allows only reading. At least 16 characters.
    read_token: Option<String>,
    /// A PEM file, for HTTPS.
    tls_certificate: Option<PathBuf>,
    /// That certificate's key, in a PEM file.
    tls_key: Option<PathBuf>,
    /// Whether changes are [counted](usage.md).
    /// Default: `true`.
    pub meter: bool,
}

impl Default for Runtime {
    fn default() -> Self {
        let (listen, token, read_token, tls_certificate, tls_key) = Default::default();
        let (state_dir, memory) = (".wakeline".into(), 512 << 20);
        Self { state_dir, memory, listen, token, read_token, tls_certificate, tls_key, meter: true }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [sources.NAME] section")]
#[schemars(title = "Source")]
pub struct SourceSettings {
    /// For [PostgreSQL](postgres.md#connecting), [SQL Server](sqlserver.md#connecting) or
    /// [Oracle](oracle.md#connecting).
    pub url: String,
    /// Needs no percent-encoding.
    /// Default: the URL's.
    pub password: Option<String>,
    /// PostgreSQL: a `pgoutput` slot to use. Created if it does not exist.
    /// Default: one of Wakeline's own.
    pub slot: Option<String>,
    /// PostgreSQL: a publication to use. `run` never alters it; the script from `setup` adds the tables that `tables`
    /// or `table_regex` select.
    /// Default: one of Wakeline's own.
    pub publication: Option<String>,
    /// SQL Server: how changes are read. `"auto"` takes for each table whichever is on.
    /// Default: `"auto"`.
    pub capture: Option<wakeline_sqlserver::Capture>,
    /// SQL Server: the columns that may lose a [seventh digit or an offset](sqlserver.md#times).
    #[serde(default)]
    pub truncate_times: Vec<String>,
}

impl SourceSettings {
    pub fn kind(&self) -> &'static str {
        match &self.url {
            url if wakeline_oracle::Options::accepts(url) => "oracle",
            url if wakeline_sqlserver::Options::accepts(url) => "sqlserver",
            _ => "postgres",
        }
    }
}

impl Settings {
    /// Keeps only the pipelines that the command is about.
    pub fn load(scope: &Scope) -> Result<Self> {
        let mut settings = match (&scope.from, &scope.to) {
            (Some(url), Some(warehouse)) => Self::quick(url, warehouse, scope.new_pipeline()?.unwrap_or("default")),
            _ => Self::read(scope.file())?,
        };
        let means = |wanted: &String, name: &String, pipeline: &PipelineSettings| {
            name == wanted || pipeline.branch_of.as_ref() == Some(wanted)
        };
        for wanted in &scope.pipelines {
            if !settings.pipelines.iter().any(|(name, pipeline)| means(wanted, name, pipeline)) {
                find("pipeline", wanted, &settings.pipelines)?;
            }
        }
        let is_set_aside = |name: &String, pipeline: &mut PipelineSettings| {
            !scope.pipelines.is_empty() && !scope.pipelines.iter().any(|wanted| means(wanted, name, pipeline))
        };
        settings.set_aside = settings.pipelines.extract_if(.., is_set_aside).count();
        Ok(settings)
    }

    /// Refuses a file in which any pipeline could not start.
    pub fn read(path: &Path) -> Result<Self> {
        const IF_ABSENT: &str =
            "Make one with `wakeline init`, name one with -c, or do without: wakeline run --from URL --to PATH";
        Self::parse(&read_text(path, IF_ABSENT)?, path)?.without_conflicts()
    }

    /// `text` is, or would be, that of the file at `path`. Pipelines may yet be in each other's way.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut settings = parse::parse(text, path)?;
        for name in settings.alerts.values().flat_map(|channel| channel.pipelines.iter().flatten()) {
            find("pipeline", name, &settings.pipelines).map_err(|error| error.context("[alerts]"))?;
        }
        branches::split(&mut settings).map(|()| settings)
    }

    pub fn without_conflicts(self) -> Result<Self> {
        conflicts::refuse(&self).map(|()| self)
    }

    pub fn exposure(&self) -> Result<Exposure> {
        let Runtime { listen, token, read_token, tls_certificate, tls_key, .. } = self.runtime.clone();
        if tls_certificate.is_some() != tls_key.is_some() {
            return Err(Error::settings("`tls_certificate` and `tls_key` go together", "Set both under [runtime]."));
        }
        let tls = tls_certificate.zip(tls_key).map(|(one, other)| (self.folder.join(one), self.folder.join(other)));
        Ok(Exposure { listen, token, read_token, tls })
    }

    fn quick(url: &str, warehouse: &Path, name: &str) -> Self {
        let pipeline = PipelineSettings::between("source", "lake");
        let lake = DestinationSettings::lake(warehouse);
        Self {
            sources: [("source".into(), SourceSettings { url: url.into(), ..SourceSettings::default() })].into(),
            destinations: [("lake".into(), lake)].into(),
            pipelines: [(name.into(), pipeline)].into(),
            ..Self::default()
        }
    }
}

pub fn find<'a, T>(what: &str, name: &str, among: &'a BTreeMap<String, T>) -> Result<&'a T> {
    among.get(name).ok_or_else(|| {
        let remedy = match among.keys().map(String::as_str).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => format!("Add a [{what}s.NAME] section."),
            names => format!("Use one of: {names}."),
        };
        // Someone may have put a URL, with its password, where a name belongs.
        let shown = if name.contains("://") { "by that URL".into() } else { format!("named {name:?}") };
        Error::settings(format!("the settings have no {what} {shown}"), remedy)
    })
}
