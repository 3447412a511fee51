//! OLake's source, destination and streams files.

mod destination;
mod filter;
#[cfg(test)]
mod fuzz;
mod names;
mod source;
mod streams;

use std::collections::BTreeMap;

use serde_json::Value;
use wakeline_core::Result;

use self::names::Case;
use super::documents::Document;
use super::draft::{Draft, Kind};
use super::fields::{Fields, member};
use super::pipeline::{self, Pipeline};
use super::refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Source,
    Destination,
    Streams,
}

/// By its content, since the files may have any names.
fn role(document: &Document) -> Option<Role> {
    let has = |key: &str| !member(&document.value, key).is_null();
    // The state file has `streams` too, and the file of differences is no job.
    if has("selected_streams") || member(&document.value, "streams")[0]["stream"].is_object() {
        (!document.path.ends_with("difference_streams.json")).then_some(Role::Streams)
    } else if has("writer") {
        Some(Role::Destination)
    } else {
        ["host", "hosts", "bootstrap_servers", "bucket_name"].into_iter().any(has).then_some(Role::Source)
    }
}

/// The nearest file of that role.
fn companion<'a>(documents: &'a [Document], streams: &Document, wanted: Role, what: &str) -> Result<&'a Document> {
    let distance = |document: &&Document| (!document.is_named, document.folder() != streams.folder());
    let mut found: Vec<&Document> = documents.iter().filter(|document| role(document) == Some(wanted)).collect();
    found.sort_by_key(distance);
    match found[..] {
        [] => Err(refusal(format!("there is no {what} file with it, or that file is encrypted"))),
        [one, other, ..] if distance(&one) == distance(&other) => {
            Err(refusal(format!("its {what} could be {} or {}. Name the three files", one.name, other.name)))
        }
        [nearest, ..] => Ok(nearest),
    }
}

pub(super) fn import(documents: &[Document], draft: &mut Draft) -> Result<()> {
    let mut jobs: Vec<&Document> = documents.iter().filter(|document| role(document) == Some(Role::Streams)).collect();
    if jobs.iter().any(|streams| streams.is_named) {
        jobs.retain(|streams| streams.is_named);
    }
    if jobs.is_empty() {
        return Err(refusal("there is no streams file, which has `selected_streams`"));
    }
    let mut used = jobs.clone();
    for streams in jobs {
        draft.attempt(&streams.name, |draft| {
            let source = companion(documents, streams, Role::Source, "source")?;
            let destination = companion(documents, streams, Role::Destination, "destination")?;
            used.extend([source, destination]);
            let fields = |it: &Document| Fields::new(it.name.clone(), it.value.clone(), &draft.notes);
            translate(fields(source)?, fields(destination)?, fields(streams)?, &streams.value, draft)
        });
    }
    for document in documents.iter().filter(|it| it.is_named && used.iter().all(|used| used.path != it.path)) {
        draft.notes.leave(&document.name, "it is not the source, destination or streams of a job");
    }
    Ok(())
}

fn translate(mut from: Fields, mut to: Fields, mut catalog: Fields, raw: &Value, draft: &mut Draft) -> Result<()> {
    let engine = source::engine(&mut from, raw)?;
    let name = draft.job_name(from.peek(from.among(["database", "service_name", "sid"])).as_str().unwrap_or("olake"));
    let mut source = source::section(&mut from, engine, &name, draft)?;
    let mut target = destination::read(&mut to, &name, draft)?;
    let streams = streams::read(&mut catalog, &target)?;

    let case = if target.is_iceberg { Case::closest_for(&streams) } else { Case::Preserve };
    if target.is_iceberg {
        target.section.set("case", case.word());
    }
    let mut usual = Pipeline::default();
    usual.keys.set("conventions", "olake");
    pipeline::copy_workers(&mut from, "max_threads", &mut usual.keys)?;

    // Tables share a pipeline, and so a slot, unless they need different keys of it.
    let mut pipelines = BTreeMap::<_, Pipeline>::new();
    for stream in streams {
        names::note_changes(&stream, case, target.is_iceberg, &draft.notes);
        let key = (stream.is_changes_only, stream.has_journal, names::namespace(&stream, case));
        let pipeline = pipelines.entry(key).or_insert_with(|| usual.clone());
        if let Some((key, columns)) = &stream.column_filter {
            pipeline.filter_columns(&stream.table, key, columns);
        }
        pipeline.tables.push(stream.table.clone());
        pipeline.rules.insert(stream.table, stream.rules);
    }
    let mut method = from.object("update_method")?;
    method.pass_over(&["type"]);
    source.set_if_any("publication", method.text("publication")?);
    let changes_only = pipelines.iter_mut().find(|((is_changes_only, ..), _)| *is_changes_only);
    pipeline::slot(&mut method, "replication_slot", changes_only.map(|(_, pipeline)| &mut pipeline.keys))?;

    if pipelines.is_empty() {
        return Ok(());
    }
    let (source, destination) =
        (draft.add(Kind::Source, &name, source), draft.add(Kind::Destination, &name, target.section));
    for ((is_changes_only, has_journal, namespace), mut pipeline) in pipelines {
        if namespace.replace("{schema}", "").contains(['{', '}']) {
            return Err(refusal("a `namespace` cannot have the braces that its iceberg_db has"));
        }
        pipeline.keys.set("namespace", namespace);
        pipeline.keys.set_if_any("snapshot", is_changes_only.then_some("never"));
        if has_journal {
            pipeline.keys.set_list("outputs", &["current", "journal"]);
        }
        pipeline.add_to(draft, &name, &source, &destination)?;
    }
    Ok(())
}
