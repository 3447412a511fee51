//! A snapshot's manifests, and how the next snapshot's follow from them.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{
    DataContentType, DataFile, FormatVersion, Manifest, ManifestContentType, ManifestEntry, ManifestFile, ManifestList,
    ManifestStatus, Operation, Snapshot, Summary,
};
use wakeline_core::Result;

use super::draft::Draft;
use crate::errors::invalid;
use crate::storage::Storage;
use crate::tables::entries::{FileId, with_first_row_id};
use crate::tables::files::Edits;

/// Replacing one file rewrites its whole manifest, so manifests stay small.
const MOST_ENTRIES: usize = 256;
/// Once there are this many manifests under half that size, they are merged.
const MOST_SMALL_MANIFESTS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Version {
    /// Of its manifest list.
    pub location: Option<String>,
    manifests: Vec<Listed>,
}

/// A manifest, and just enough of its live entries to know when to rewrite it.
#[derive(Clone)]
struct Listed {
    manifest: ManifestFile,
    files: Arc<[FileId]>,
    records: u64,
    bytes: u64,
}

impl Listed {
    fn new(manifest: ManifestFile, entries: &[ManifestEntry]) -> Self {
        let live = || entries.iter().filter(|entry| entry.is_alive());
        Self {
            manifest,
            files: live().map(|entry| FileId::of(&entry.data_file)).collect(),
            records: live().map(ManifestEntry::record_count).sum(),
            bytes: live().map(ManifestEntry::file_size_in_bytes).sum(),
        }
    }
}

pub(super) fn read_list(storage: &Storage, location: &str) -> Result<Vec<ManifestFile>> {
    // Version 3 only adds an optional field.
    let list = ManifestList::parse_with_version(&storage.read(location)?, FormatVersion::V3);
    Ok(list.map_err(invalid)?.consume_entries().into_iter().collect())
}

/// The live entries, with what they inherit from the manifest filled in.
pub(super) fn read_entries(storage: &Storage, manifest: &ManifestFile) -> Result<Vec<ManifestEntry>> {
    let (entries, _) = Manifest::parse_avro(&storage.read(&manifest.manifest_path)?).map_err(invalid)?.into_parts();
    let mut next_row_id = manifest.first_row_id;
    let inherit = |mut entry: ManifestEntry| {
        entry.snapshot_id.get_or_insert(manifest.added_snapshot_id);
        entry.sequence_number.get_or_insert(manifest.sequence_number);
        entry.file_sequence_number.get_or_insert(manifest.sequence_number);
        if let Some(id) = next_row_id.filter(|_| entry.data_file.first_row_id().is_none()) {
            entry.data_file = with_first_row_id(&entry.data_file, id as i64)?;
            next_row_id = Some(id.saturating_add(entry.record_count()));
        }
        Ok(entry)
    };
    entries.into_iter().map(Arc::unwrap_or_clone).filter(ManifestEntry::is_alive).map(inherit).collect()
}

impl Version {
    /// Also returns every live file.
    pub fn load(storage: &Storage, location: Option<&str>) -> Result<(Self, Vec<DataFile>)> {
        let (mut manifests, mut files) = (Vec::new(), Vec::new());
        let list = location.map(|location| read_list(storage, location)).transpose()?.unwrap_or_default();
        storage.prefetch(list.iter().map(|manifest| manifest.manifest_path.as_str()));
        for manifest in list {
            let entries = read_entries(storage, &manifest)?;
            manifests.push(Listed::new(manifest, &entries));
            files.extend(entries.into_iter().map(|entry| entry.data_file));
        }
        Ok((Self { location: location.map(String::from), manifests }, files))
    }

    pub fn has_only_spec(&self, id: i32) -> bool {
        self.manifests.iter().all(|listed| listed.files.is_empty() || listed.manifest.partition_spec_id == id)
    }

    pub fn live(&self) -> impl Iterator<Item = &FileId> {
        self.manifests.iter().flat_map(|listed| &listed.files[..])
    }

    /// Every file that this version needs.
    pub fn all_locations(&self) -> impl Iterator<Item = &str> {
        let manifests = self.manifests.iter().map(|listed| listed.manifest.manifest_path.as_str());
        self.live().map(|file| &*file.location).chain(manifests).chain(self.location.as_deref())
    }

    /// Of the manifests that have any `wanted` file.
    pub fn entries(&self, storage: &Storage, wanted: impl Fn(&FileId) -> bool) -> Result<Vec<ManifestEntry>> {
        read_all(storage, &Vec::from_iter(self.manifests.iter().filter(|listed| listed.files.iter().any(&wanted))))
    }

    /// Without an `operation`, the edits decide it.
    pub fn next(
        &self,
        edits: &Edits,
        mut draft: Draft,
        operation: Option<Operation>,
        mut summary: HashMap<String, String>,
    ) -> Result<(Self, Snapshot)> {
        let (mut manifests, mut counts) = (Vec::new(), Vec::new());
        let mut note = |key: String, number: u64| summary.insert(key, number.to_string());
        for (content, files_name, records_name, removed_name) in [
            (ManifestContentType::Data, "data-files", "records", "deleted"),
            (ManifestContentType::Deletes, "delete-files", "position-deletes", "removed"),
        ] {
            let (mut kept, mut entries) = self.carry_over(content, edits, &draft)?;
            let is_data = content == ManifestContentType::Data;
            let added = edits.lasting().filter(|file| (file.content_type() == DataContentType::Data) == is_data);
            entries.extend(
                added.map(|it| ManifestEntry::builder().status(ManifestStatus::Added).data_file(it.clone()).build()),
            );
            for some in entries.chunks(MOST_ENTRIES) {
                kept.push(Listed::new(draft.write_manifest(content, some)?, some));
            }

            for (name, status) in [("added", ManifestStatus::Added), (removed_name, ManifestStatus::Deleted)] {
                let these = || entries.iter().filter(|entry| entry.status == status);
                counts.push(these().count());
                note(format!("{name}-{files_name}"), these().count() as u64);
                note(format!("{name}-{records_name}"), these().map(ManifestEntry::record_count).sum());
            }
            note(format!("total-{files_name}"), kept.iter().map(|listed| listed.files.len() as u64).sum());
            note(format!("total-{records_name}"), kept.iter().map(|listed| listed.records).sum());
            manifests.extend(kept);
        }
        note("total-files-size".into(), manifests.iter().map(|listed| listed.bytes).sum());
        note("total-equality-deletes".into(), 0);
        let operation = operation.unwrap_or(match counts[..] {
            [_, 0, 0, 0] => Operation::Append,
            [0, ..] => Operation::Delete,
            _ => Operation::Overwrite,
        });
        self.location.iter().for_each(|list| draft.folder.storage.forget(list));
        edits
            .removed
            .iter()
            .filter(|file| file.blob.is_none())
            .for_each(|file| draft.folder.storage.forget(&file.location));
        let listed = manifests.iter_mut().map(|listed| &mut listed.manifest).collect();
        let snapshot = draft.finish(listed, Summary { operation, additional_properties: summary })?;
        Ok((Self { location: Some(snapshot.manifest_list().into()), manifests }, snapshot))
    }

    /// The manifests that stay as they are, and the entries of those that do not.
    fn carry_over(
        &self,
        content: ManifestContentType,
        edits: &Edits,
        draft: &Draft,
    ) -> Result<(Vec<Listed>, Vec<ManifestEntry>)> {
        let ours = || self.manifests.iter().filter(|it| it.manifest.content == content && !it.files.is_empty());
        let small = |listed: &Listed| listed.files.len() < MOST_ENTRIES / 2;
        let merge = ours().filter(|listed| small(listed)).count() >= MOST_SMALL_MANIFESTS;
        // Manifests with another partitioning are met only when a new copy replaces them.
        let ours = ours().filter(|listed| listed.manifest.partition_spec_id == draft.spec.spec_id()).cloned();
        let (rewritten, kept): (Vec<_>, _) = ours
            .partition(|listed| merge && small(listed) || listed.files.iter().any(|file| edits.removed.contains(file)));
        let storage = &draft.folder.storage;
        let mut entries = read_all(storage, &Vec::from_iter(&rewritten))?;
        rewritten.iter().for_each(|listed| storage.forget(&listed.manifest.manifest_path));
        for entry in &mut entries {
            let is_removed = edits.removed.contains(&FileId::of(&entry.data_file));
            entry.status = if is_removed { ManifestStatus::Deleted } else { ManifestStatus::Existing };
        }
        Ok((kept, entries))
    }
}

fn read_all(storage: &Storage, manifests: &[&Listed]) -> Result<Vec<ManifestEntry>> {
    storage.prefetch(manifests.iter().map(|listed| listed.manifest.manifest_path.as_str()));
    let entries = manifests.iter().map(|listed| read_entries(storage, &listed.manifest)).collect::<Result<Vec<_>>>()?;
    Ok(entries.into_iter().flatten().collect())
}
