//! Turns a target's work into a snapshot, and makes it the table's.
//!
//! A copy grows where readers do not look. Publishing it is one snapshot on `main` that removes every
//! old file and adds the copy's, so readers see the old table or the new, never a mix.

use std::collections::HashSet;

use iceberg::spec::{FormatVersion, MAIN_BRANCH, Operation, Snapshot, TableMetadataBuilder};
use wakeline_core::{Checkpoint, Lease, Publish, Result};

use super::Place;
use super::draft::Draft;
use super::manifests::Version;
use super::shadow::{SHADOW, Shadow};
use super::snapshots::{self, POSITION, add_idle_snapshot};
use super::table::{self, Table, json};
use crate::catalog::{Entry, Properties};
use crate::readers::Deletion;
use crate::tables::files::Edits;
use crate::tables::format::{Purpose, require_whole};
use crate::tables::rows::Mould;
use crate::tables::target::Target;
use crate::tables::{partition, schema};

pub(super) fn commit(
    table: &mut Table,
    target: &mut Target,
    lease: &Lease,
    checkpoint: &Checkpoint,
    purpose: Purpose,
) -> Result<()> {
    let storage = table.entry.storage.clone();
    let mut edits = target.take_edits(table.deletion)?;
    let stays_shadow = target.is_shadow && purpose == Purpose::Replicate(Publish::Nothing);
    let swaps = target.is_shadow && !stays_shadow;
    let old_shadow = Shadow::of(table.entry.metadata()?)?;
    let unseen = unseen_files(table, &edits, old_shadow.as_ref());
    let upgrades = table.deletion == Deletion::Vectors && table.entry.metadata()?.format_version() != FormatVersion::V3;
    if upgrades {
        table.entry.amend(|builder| builder.upgrade_format_version(FormatVersion::V3))?;
    }
    if swaps {
        (table.version, edits) = replacement(table, target, edits)?;
    }
    if swaps || target.altered && !stays_shadow {
        define(&mut table.entry, &mut target.mould)?;
    }

    // New columns get a snapshot too: a reader that names one takes its schema from it.
    let has_news = target.is_shadow || target.altered || upgrades || !edits.is_empty();
    let mut snapshot = None;
    if has_news {
        let (folder, Mould { schema, spec, .. }) = (table.entry.folder("metadata"), &target.mould);
        let draft = Draft::new(table.entry.metadata()?, folder, schema.clone(), spec.clone(), &mut target.drafts);
        let draft = if stays_shadow { draft.without_row_ids() } else { draft };
        let operation = (purpose == Purpose::Upkeep).then_some(Operation::Replace);
        let summary = [(POSITION.into(), checkpoint.applied.to_string())].into();
        let (version, made) = table.version.next(&edits, draft, operation, summary)?;
        (table.version, snapshot) = (version, Some(made));
    }
    let mut properties = Properties::from([(table::CHECKPOINT.into(), json(checkpoint)?)]);
    if let Some(made) = snapshot.take_if(|_| stays_shadow) {
        let (snapshot_id, manifest_list) = (made.snapshot_id(), made.manifest_list().into());
        properties
            .insert(SHADOW.into(), json(&Shadow { snapshot_id, manifest_list, schema: target.mould.schema.clone() })?);
        table.entry.amend(|builder| builder.set_properties(properties.clone()))?;
    }
    move_main(table, target, snapshot)?;
    if !stays_shadow {
        let id = table.entry.metadata()?.current_snapshot_id();
        properties.insert(table::SNAPSHOT_ID.into(), id.map_or("none".into(), |id| id.to_string()));
        properties.insert(table::SCHEMA_ID.into(), target.mould.schema.schema_id().to_string());
        properties.insert(table::DELETES.into(), table.deletion.name().into());
    }
    update_properties(table, properties, purpose)?;
    table.save(lease, &mut target.drafts)?;

    let needed: HashSet<&str> =
        if unseen.is_empty() { HashSet::new() } else { table.version.all_locations().collect() };
    storage.remove_soon(unseen.into_iter().filter(|location| !needed.contains(location.as_str())).collect());
    Ok(())
}

fn move_main(table: &mut Table, target: &mut Target, snapshot: Option<Snapshot>) -> Result<()> {
    match snapshot {
        Some(snapshot) => table.entry.amend(|builder| builder.set_branch_snapshot(snapshot, MAIN_BRANCH)),
        None if table.place.lake.catalog.needs_snapshots() => add_idle_snapshot(&mut table.entry, &mut target.drafts),
        None => Ok(()),
    }
}

/// No requirement of a REST commit covers a tag that was set since the table was read, so it is read again first.
fn expiring(table: &mut Table, purpose: Purpose) -> Result<Vec<i64>> {
    const WORTH_A_READ: usize = 10;
    let Place { lake, name, .. } = &table.place;
    let mut surplus = if lake.policy.has_upkeep { snapshots::surplus(&mut table.entry)? } else { Vec::new() };
    if lake.catalog.needs_snapshots() {
        let is_due = surplus.len() >= if purpose == Purpose::Upkeep { 1 } else { WORTH_A_READ };
        let fresh = is_due.then(|| lake.catalog.load(name)).transpose()?.flatten();
        let confirmed = fresh.map(|mut fresh| snapshots::surplus(&mut fresh)).transpose()?.unwrap_or_default();
        surplus.retain(|id| confirmed.contains(id));
    }
    Ok(surplus)
}

/// Sets the properties that differ, and removes what has had its time.
fn update_properties(table: &mut Table, mut properties: Properties, purpose: Purpose) -> Result<()> {
    let surplus = expiring(table, purpose)?;
    let stored = table.entry.metadata()?.properties();
    let is_over = |key: &String| stored.contains_key(key) && !properties.contains_key(key);
    let over: Vec<_> = [SHADOW, table::FORMER_SOURCE_TABLE].map(String::from).into_iter().filter(is_over).collect();
    properties.insert(table::LAST_FIELD_ID.into(), table.last_field_id.to_string());
    properties.retain(|key, value| stored.get(key) != Some(value));
    table.entry.amend(|builder| builder.remove_snapshots(&surplus).remove_properties(&over)?.set_properties(properties))
}

/// Makes the mould's schema, partitioning and order the table's. The mould gets their ids.
fn define(entry: &mut Entry, mould: &mut Mould) -> Result<()> {
    const NEW: i32 = TableMetadataBuilder::LAST_ADDED;
    let (metadata, Mould { schema, arrangement, .. }) = (entry.metadata()?, &*mould);
    // A REST catalog does not count adding what it has as adding, so those are named by their ids.
    let known_schema = metadata.schemas_iter().find(|other| schema::is_same(other, schema)).map(|it| it.schema_id());
    let known_spec = partition::find_spec(metadata, schema, arrangement).map(|spec| spec.spec_id());
    let (spec, order) =
        (partition::new_spec(schema, arrangement, Some(metadata))?, partition::sort_order(schema, arrangement));
    let known_order = metadata.sort_orders_iter().find(|other| other.fields == order.fields).map(|it| it.order_id);
    entry.amend(|mut builder| {
        builder = if known_schema.is_none() { builder.add_schema((**schema).clone())? } else { builder };
        builder = builder.set_current_schema(known_schema.unwrap_or(NEW))?;
        builder = if known_spec.is_none() { builder.add_partition_spec(spec.into_unbound())? } else { builder };
        builder = builder.set_default_partition_spec(known_spec.unwrap_or(NEW))?;
        builder = if known_order.is_none() { builder.add_sort_order(order)? } else { builder };
        builder.set_default_sort_order(known_order.unwrap_or(NEW.into()))
    })?;
    let metadata = entry.metadata()?;
    (mould.schema, mould.spec) = (metadata.current_schema().clone(), metadata.default_partition_spec().clone());
    Ok(())
}

/// No reader has seen these files, so those that the new version does not need can go at once.
fn unseen_files(table: &Table, edits: &Edits, old_shadow: Option<&Shadow>) -> Vec<String> {
    let mut unseen: Vec<String> = edits.added.iter().map(|file| file.file_path().to_owned()).collect();
    if let Some(list) = old_shadow.map(|old| old.manifest_list.as_str()) {
        let is_abandoned = Some(list) != table.version.location.as_deref();
        let abandoned = is_abandoned.then(|| Version::load(&table.entry.storage, Some(list)).unwrap_or_default().0);
        unseen.extend(abandoned.as_ref().unwrap_or(&table.version).all_locations().map(String::from));
    }
    unseen
}

/// What readers see now, and the edits that turn it into the shadow.
fn replacement(
    Table { entry, version, .. }: &mut Table,
    shadow: &Target,
    mut edits: Edits,
) -> Result<(Version, Edits)> {
    let storage = &shadow.files.storage;
    require_whole(version.live().map(|file| &*file.location), &entry.folder("data"))?;
    edits.added.extend(version.entries(storage, |_| true)?.into_iter().map(|entry| entry.data_file));
    let (metadata, Mould { schema, spec, .. }) = (entry.metadata()?, &shadow.mould);
    // Entries whose partitions have narrower types cannot be written again, even to say that they are gone.
    let is_alike = spec.partition_type(metadata.current_schema()).ok() == spec.partition_type(schema).ok();
    let list = metadata.current_snapshot().filter(|_| is_alike).map(|snapshot| snapshot.manifest_list());
    let served = Version::load(storage, list).unwrap_or_default().0;
    let removed = served.live().cloned().collect();
    Ok((served, Edits { added: edits.lasting().cloned().collect(), removed }))
}
