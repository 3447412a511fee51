//! Refuses pipelines that would share a slot or a destination table.

use std::collections::BTreeSet;

use wakeline_core::{Error, Result, Selection, TableName};

use super::samples::samples;
use super::{PipelineSettings, Settings, find};
use crate::wiring::{self, Options};

/// What one pipeline needs for itself.
struct Claim {
    servers: Vec<String>,
    slot: String,
    place: String,
    namespace: String,
    /// `None` if a publication decides, which only the source can tell.
    selection: Option<Selection>,
}

pub(super) fn refuse(settings: &Settings) -> Result<()> {
    let mut claims: Vec<(&str, Claim)> = Vec::new();
    for (name, pipeline) in &settings.pipelines {
        let claim = Claim::of(settings, name, pipeline)
            .map_err(|error| error.context(format_args!("{}: pipeline {name}", pipeline.place)))?;
        for (other, earlier) in &claims {
            let share = |what: String, remedy: &str| {
                Err(Error::settings(format!("pipelines {other} and {name} {what}"), remedy).context(&pipeline.place))
            };
            if claim.slot == earlier.slot && claim.servers.iter().any(|server| earlier.servers.contains(server)) {
                return share(format!("name the same slot, {}", claim.slot), "Give each its own, or leave `slot` out.");
            }
            if let Some(table) = claim.shared_table(earlier) {
                let remedy = "Give each its own `namespace`, such as \"{pipeline}_{schema}\", or keep them apart \
                              with `tables` and `exclude_tables`.";
                return share(format!("would write the same destination table, such as {table}"), remedy);
            }
        }
        claims.push((name, claim));
    }
    Ok(())
}

impl Claim {
    fn of(settings: &Settings, name: &str, pipeline: &PipelineSettings) -> Result<Self> {
        let source = find("source", &pipeline.source, &settings.sources)?;
        let target = find("destination", &pipeline.destination, &settings.destinations)?;
        let options = wiring::pipeline_options(settings, pipeline)?;
        let follows_publication = pipeline.publication.is_some() || source.publication.is_some();
        let records = TableName::new(wakeline_sql::HOME, "tables");
        let place = wiring::place(settings, pipeline)?;
        if place == options.place() && wiring::selection(pipeline).matches(&records) {
            let remedy = "Name the schemas to read in `tables`, and have them land in others with `namespace`.";
            return Err(Error::settings("it would read what it writes, as both ends are one database", remedy));
        }
        let (servers, slot) = match &options {
            Options::Postgres(options) => (
                options.servers().iter().map(|server| one_spelling(server)).collect(),
                wiring::names(settings, name, pipeline, options)?.slot().to_owned(),
            ),
            // Any number of pipelines can read its changes.
            Options::SqlServer(_) | Options::Oracle(_) => {
                wiring::refuse_postgres_keys(settings, pipeline).map(|()| Default::default())?
            }
        };
        Ok(Self {
            servers,
            slot,
            place,
            namespace: wiring::namespace(name, pipeline, target, &options)?,
            selection: Some(wiring::selection(pipeline)).filter(|tables| tables.is_explicit() || !follows_publication),
        })
    }

    /// A destination table that both would write. Each answer is tried on the selections, so it is never wrong;
    /// what only a regex or an unusual name would share is missed, and left to the destination's ownership check.
    fn shared_table(&self, other: &Self) -> Option<TableName> {
        let (ours, theirs) = (self.selection.as_ref()?, other.selection.as_ref()?);
        if self.place != other.place {
            return None;
        }
        let [our_schemas, our_names] = globs(ours);
        let [their_schemas, their_names] = globs(theirs);
        let (our_schemas, their_schemas) = if self.namespace == other.namespace {
            let schemas = samples(&(&our_schemas | &their_schemas));
            (schemas.clone(), schemas)
        } else {
            (self.certain_schemas(&our_schemas), other.certain_schemas(&their_schemas))
        };
        let mut names = None;
        for (our_schema, their_schema) in our_schemas.iter().flat_map(|a| their_schemas.iter().map(move |b| (a, b))) {
            let namespace = self.namespace.replace("{schema}", our_schema);
            if namespace != other.namespace.replace("{schema}", their_schema) {
                continue;
            }
            let in_both = |name: &&String| {
                ours.matches(&TableName::new(our_schema, *name)) && theirs.matches(&TableName::new(their_schema, *name))
            };
            let names = names.get_or_insert_with(|| samples(&(&our_names | &their_names)));
            if let Some(name) = names.iter().find(in_both) {
                return Some(TableName::new(namespace, name));
            }
        }
        None
    }

    /// Two different templates can meet through an unlikely schema name, so only schemas that are named count.
    fn certain_schemas(&self, globs: &BTreeSet<&str>) -> BTreeSet<String> {
        if self.namespace.contains("{schema}") {
            globs.iter().filter(|glob| !glob.contains(['*', '?'])).map(|schema| schema.to_string()).collect()
        } else {
            samples(globs)
        }
    }
}

/// The selection's globs over schemas, and those over tables.
fn globs(selection: &Selection) -> [BTreeSet<&str>; 2] {
    let (included, excluded) = selection.patterns();
    let patterns = included.into_iter().flatten().chain(excluded);
    let (schemas, names) = patterns.map(|pattern| pattern.split_once('.').unwrap_or(("*", pattern))).unzip();
    [schemas, names]
}

fn one_spelling(server: &str) -> String {
    match server.rsplit_once(':') {
        Some(("127.0.0.1" | "::1" | "[::1]", port)) => format!("localhost:{port}"),
        _ => server.to_lowercase(),
    }
}
