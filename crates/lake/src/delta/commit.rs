//! Turns a target's work into a log entry.
//!
//! An entry is created only if there is none of its version, so it extends the very state that it was based on, and
//! holds the rows and the checkpoint together. The epoch is checked just before. An outdated writer that slips through
//! in between does no harm: the new one's commit then fails, and it goes on from that entry.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::DataContentType;
use serde_json::json;
use wakeline_core::{Checkpoint, Error, Lease, Publish, Result};

use super::actions::{Action, Add, Domain, Metadata, Remove, file_key};
use super::table::{DOMAIN, Files, Shadow, Table};
use super::{schema, statistics};
use crate::errors::overtaken;
use crate::readers::Deletion;
use crate::storage::Drafts;
use crate::tables::files::Edits;
use crate::tables::format::{Format, Purpose, Stored, require_whole};
use crate::tables::target::Target;

pub(super) fn commit(
    table: &mut Table,
    target: &mut Target,
    lease: &Lease,
    checkpoint: &Checkpoint,
    purpose: Purpose,
) -> Result<()> {
    let edits = target.take_edits(table.lake.deletion)?;
    let stays_shadow = target.is_shadow && purpose == Purpose::Replicate(Publish::Nothing);
    if target.is_shadow && !stays_shadow {
        require_whole(
            Vec::from_iter(table.locations(table.base.files.values())).iter().map(String::as_str),
            &table.data_folder(),
        )?;
    }
    // No reader has seen these, so those that the new version does not need can go at once.
    let mut unseen: HashSet<String> = edits.added.iter().map(|file| file.file_path().into()).collect();
    unseen.extend(table.locations(table.shadow().unwrap_or_default().iter().flat_map(|shadow| &shadow.files)));
    unseen.extend(table.note.shadow.take().map(|path| format!("{}/{path}", table.home)));
    apply(&mut table.base.files, &edits)?;
    table.base.schema = target.mould.schema.clone();

    let mut actions = Vec::new();
    if stays_shadow {
        write_shadow(
            table,
            Shadow { schema: table.base.schema.clone(), files: table.base.files.values().cloned().collect() },
            &mut target.drafts,
        )?;
    } else {
        table.note.schema = table.base.schema.clone();
        actions = difference(table, &table.base.files, purpose != Purpose::Upkeep);
    }
    table.note.checkpoint = Some(serde_json::value::to_raw_value(checkpoint).map_err(Error::internal)?);
    (table.note.version, table.note.is_edited) = (table.log.next_version(), false);
    let redefines = !stays_shadow && (target.is_shadow || target.altered);
    let operation = if purpose == Purpose::Upkeep { "OPTIMIZE" } else { "MERGE" };
    save(table, lease, (operation, redefines), actions, &mut target.drafts)?;

    table.locations(table.base.files.values()).for_each(|location| _ = unseen.remove(&location));
    table.lake.storage.remove_soon(unseen.into_iter().collect());
    // Another program's vacuum spares a file for as long as its removal is remembered.
    let policy = &table.lake.policy;
    let memory =
        if policy.has_upkeep { policy.reader_grace.saturating_mul(2) } else { Duration::from_secs(7 * 24 * 3600) };
    if let Err(error) = table.log.checkpoint_if_due(memory) {
        tracing::warn!("{}: its log gets no checkpoint yet: {error}", table.note.source);
    }
    Ok(())
}

fn apply(files: &mut Files, edits: &Edits) -> Result<()> {
    edits.removed.iter().filter(|file| file.blob.is_none()).for_each(|file| drop(files.remove(&*file.location)));
    let (data, vectors): (Vec<_>, Vec<_>) =
        edits.lasting().partition(|file| file.content_type() == DataContentType::Data);
    for file in data {
        files.insert(file.file_path().into(), statistics::add(file)?.into());
    }
    for vector in vectors {
        let add = vector.referenced_data_file().and_then(|location| files.get_mut(&location));
        let add = add.ok_or_else(|| Error::internal("a deletion vector for no file"))?;
        *add = statistics::with_vector(add, vector)?.into();
    }
    Ok(())
}

pub(super) fn write_shadow(table: &mut Table, shadow: Shadow, drafts: &mut Drafts) -> Result<()> {
    let location = table.data_folder().new_file("shadow-", ".json");
    table.note.shadow = Some(statistics::own_path(&location));
    drafts.write(&table.lake.storage, &location, serde_json::to_vec(&shadow).map_err(Error::internal)?.into())
}

/// The actions that take the log's files to these.
pub(super) fn difference(table: &Table, files: &Files, data_change: bool) -> Vec<Action> {
    let wanted: BTreeMap<_, _> = files.values().map(|add| (file_key(&add.path, &add.deletion_vector), add)).collect();
    let deletion_timestamp = Some(chrono::Utc::now().timestamp_millis());
    let removed = table.log.files.iter().filter(|(key, _)| !wanted.contains_key(key)).map(|(_, add)| {
        let remove = Remove {
            path: add.path.clone(),
            deletion_timestamp,
            data_change,
            deletion_vector: add.deletion_vector.clone(),
        };
        Action { remove: Some(remove), ..Action::default() }
    });
    let added = wanted.iter().filter(|(key, _)| !table.log.files.contains_key(key));
    let add = |add: &Arc<Add>| Action { add: Some(Add { data_change, ..(**add).clone() }.into()), ..Action::default() };
    removed.chain(added.map(|(_, file)| add(file))).collect()
}

/// Appends the actions with the table's note. If it `redefines` the table, readers get the note's columns.
pub(super) fn save(
    table: &mut Table,
    lease: &Lease,
    (operation, redefines): (&str, bool),
    actions: Vec<Action>,
    drafts: &mut Drafts,
) -> Result<()> {
    let (metadata, none) = (metadata(table, redefines), Action::default);
    let has_vectors = actions.iter().filter_map(|action| action.add.as_ref()).any(|add| add.deletion_vector.is_some());
    let protocol =
        schema::protocol(&table.log.protocol, &metadata, has_vectors || table.lake.deletion == Deletion::Vectors);
    let info = json!({
        "timestamp": chrono::Utc::now().timestamp_millis(), "operation": operation, "operationParameters": {},
        "isBlindAppend": false, "engineInfo": concat!("Wakeline/", env!("CARGO_PKG_VERSION")),
    });
    let note = Domain {
        domain: DOMAIN.into(),
        configuration: serde_json::to_string(&table.note).map_err(Error::internal)?,
        removed: false,
    };
    let mut all = vec![Action { commit_info: Some(info), ..none() }];
    all.extend((protocol != table.log.protocol).then(|| Action { protocol: Some(protocol), ..none() }));
    all.extend(
        (Some(&metadata) != table.log.metadata.as_ref()).then(|| Action { meta_data: Some(metadata), ..none() }),
    );
    all.extend([Action { domain_metadata: Some(note), ..none() }].into_iter().chain(actions));

    let is_current = table.log.is_current()?;
    table.data_folder().create()?;
    drafts.settle().and_then(|()| table.lake.require(lease))?;
    if !is_current {
        return Err(overtaken());
    }
    // Whatever the answer, the entry may be there. What it does not need is left to the sweep.
    let outcome = table.log.append(all);
    drafts.keep();
    outcome
}

fn metadata(table: &Table, redefines: bool) -> Metadata {
    let settings = |pairs: &[(&str, &str)]| {
        Vec::from_iter(pairs.iter().map(|(key, value)| (key.to_string(), Some(value.to_string()))))
    };
    let present = table.inherited.as_ref().or(table.log.metadata.as_ref());
    let mut metadata = present.cloned().unwrap_or_else(|| Metadata {
        id: table.id,
        name: None,
        description: None,
        format: json!({"provider": "parquet", "options": {}}),
        schema_string: String::new(),
        partition_columns: Vec::new(),
        // Delta's usual 30 days would be half a million entries.
        configuration: settings(&[("delta.logRetentionDuration", "interval 1 days")]).into_iter().collect(),
        created_time: Some(chrono::Utc::now().timestamp_millis()),
    });
    let is_defined = schema::describes(&metadata, &table.note.schema) && metadata.partition_columns.is_empty();
    if !is_defined && (redefines || present.is_none()) {
        (metadata.schema_string, metadata.partition_columns) = (schema::text(&table.note.schema), Vec::new());
        let last_id = table.note.last_field_id.to_string();
        metadata
            .configuration
            .extend(settings(&[("delta.columnMapping.mode", "name"), ("delta.columnMapping.maxColumnId", &last_id)]));
    }
    let has_vectors = (table.lake.deletion == Deletion::Vectors).to_string();
    metadata.configuration.extend(settings(&[
        ("delta.enableDeletionVectors", &has_vectors),
        ("delta.checkpoint.writeStatsAsJson", "true"),
    ]));
    metadata
}
