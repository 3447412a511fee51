//! The data files of one version of a table, and the edits that the next commit makes to them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use iceberg::spec::{DataContentType, DataFile, DataFileFormat};
use roaring::RoaringBitmap;
use wakeline_core::{Batches, Matches, Result};

use super::entries::FileId;
use super::live_file::{LiveFile, key_bounds};
use super::rows::Mould;
use super::{deletes, vectors};
use crate::data::{self, Layout, Rows};
use crate::errors::unreadable;
use crate::index::{self, Key};
use crate::readers::Deletion;
use crate::storage::{Drafts, Storage};

pub(crate) struct LiveFiles {
    pub storage: Storage,
    pub layout: Layout,
    pub identity: Vec<usize>,
    files: BTreeMap<Arc<str>, LiveFile>,
    edits: Edits,
}

/// What the next commit changes.
#[derive(Default)]
pub(crate) struct Edits {
    pub added: Vec<DataFile>,
    pub removed: HashSet<FileId>,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// The added files that have not been removed again.
    pub fn lasting(&self) -> impl Iterator<Item = &DataFile> {
        self.added.iter().filter(|file| !self.removed.contains(&FileId::of(file)))
    }
}

impl LiveFiles {
    pub fn new(storage: Storage, layout: Layout, identity: Vec<usize>, entries: &[DataFile]) -> Result<Self> {
        if let Some(file) = entries.iter().find(|file| !is_readable(file)) {
            return Err(unreadable(format_args!(
                "wrote {}, a kind of file that Wakeline does not read",
                file.file_path()
            )));
        }
        let (data, delete_files): (Vec<_>, Vec<_>) =
            entries.iter().partition(|it| it.content_type() == DataContentType::Data);
        let files =
            data.iter().map(|file| (file.file_path().into(), LiveFile::new(file, &layout, &identity))).collect();
        let mut live = Self { storage, layout, identity, files, edits: Edits::default() };
        live.attach(&delete_files).map(|()| live)
    }

    /// Other programs' delete files may overlap, span data files or outlive them. The next commit
    /// replaces those with one for each data file.
    fn attach(&mut self, delete_files: &[&DataFile]) -> Result<()> {
        let (storage, mut spanning) = (self.storage.clone(), Vec::new());
        for file in delete_files {
            match deletes::target(file).map(|target| self.files.get_mut(target.as_str())) {
                Some(Some(target)) => {
                    target.delete_files.push(FileId::of(file));
                    // Until they are read, as they may overlap or miscount.
                    target.deleted_rows = target.deleted_rows.saturating_add(file.record_count()).min(target.rows);
                }
                Some(None) => drop(self.edits.removed.insert(FileId::of(file))),
                None => spanning.push(FileId::of(file)),
            }
        }
        for file in self.files.values_mut().filter(|file| file.delete_files.len() > 1) {
            file.changed = !file.deleted(&storage)?.is_empty();
        }
        for id in spanning {
            deletes::read_each(&storage, &id.location, |file, row| self.delete(file, row).map(drop))?;
            self.edits.removed.insert(id);
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &LiveFile)> {
        self.files.iter()
    }

    /// Takes on other columns. `committed` are the files as of the last commit.
    pub fn alter<'a>(&mut self, layout: Layout, identity: Vec<usize>, committed: impl Iterator<Item = &'a DataFile>) {
        (self.layout, self.identity) = (layout, identity);
        self.files.values_mut().for_each(|file| file.key_bounds = None);
        let mut bound = |entry: &DataFile| {
            if let Some(file) = self.files.get_mut(entry.file_path()) {
                file.key_bounds = key_bounds(entry, &self.layout, &self.identity);
            }
        };
        committed.for_each(&mut bound);
        self.edits.added.iter().for_each(bound);
    }

    /// Says what the index's keys are made of, so that other keys get another index.
    pub fn key_recipe(&self) -> String {
        let part = |&column: &usize| {
            format!("{}:{};", self.layout.field_ids[column], self.layout.plain.field(column).data_type())
        };
        self.identity.iter().map(part).collect()
    }

    pub fn add(&mut self, files: Vec<DataFile>) {
        for file in files {
            self.files.insert(file.file_path().into(), LiveFile::new(&file, &self.layout, &self.identity));
            self.edits.added.push(file);
        }
    }

    pub fn rows(&self) -> u64 {
        self.files.values().map(LiveFile::live_rows).sum()
    }

    /// `None` if the file is not in the table.
    pub fn deleted(&mut self, file: &str) -> Result<Option<&RoaringBitmap>> {
        self.files.get_mut(file).map(|file| file.deleted(&self.storage).map(|rows| &*rows)).transpose()
    }

    /// Returns whether the row was in the table.
    pub fn delete(&mut self, file: &str, row: u32) -> Result<bool> {
        let Some(file) = self.files.get_mut(file).filter(|file| u64::from(row) < file.rows) else { return Ok(false) };
        let was_live = file.deleted(&self.storage)?.insert(row);
        file.deleted_rows += u64::from(was_live);
        file.changed |= was_live;
        Ok(was_live)
    }

    /// Returns whether there were any.
    pub fn remove_files(&mut self, goes: impl Fn(&str, &LiveFile) -> bool) -> bool {
        let count = self.files.len();
        for (location, file) in self.files.extract_if(.., |location, file| goes(location, file)) {
            self.edits.removed.extend(file.delete_files.into_iter().chain([FileId::whole(location)]));
        }
        self.files.len() < count
    }

    /// Writes what makes the deleted rows unseen, and drops the data files that have no rows left.
    pub fn take_edits(&mut self, mould: &Mould, deletion: Deletion, drafts: &mut Drafts) -> Result<Edits> {
        let (mut due_vectors, mut delete_files, mut rewritten, mut ended) = (vec![], vec![], vec![], HashSet::new());
        for (location, file) in &mut self.files {
            if !std::mem::take(&mut file.changed) && !file.has_deletes_unlike(deletion) {
                file.deleted = None;
                continue;
            }
            let deleted = std::mem::take(file.deleted(&self.storage)?);
            file.deleted = None;
            self.edits.removed.extend(file.delete_files.drain(..));
            match deletion {
                _ if deleted.is_empty() => {}
                _ if deleted.len() == file.rows => drop(ended.insert(location.clone())),
                Deletion::Vectors => due_vectors.push((&**location, file.partition.clone(), deleted)),
                Deletion::Positions => {
                    delete_files.extend(deletes::write(&mould.folder, location, &file.partition, &deleted, drafts)?)
                }
                Deletion::Rewrite => {
                    let mut writer = mould.writer();
                    read_rows(&self.storage, location, &self.layout, Rows::Except(&deleted))?
                        .try_for_each(|rows| writer.write(&rows?))?;
                    rewritten.extend(writer.finish(drafts)?);
                    ended.insert(location.clone());
                }
            }
        }
        delete_files.extend(vectors::write(mould, due_vectors, drafts)?);
        for entry in delete_files {
            let target = deletes::target(&entry).and_then(|target| self.files.get_mut(target.as_str()));
            target.into_iter().for_each(|file| file.delete_files.push(FileId::of(&entry)));
            self.edits.added.push(entry);
        }
        self.remove_files(|location, _| ended.contains(location));
        self.add(rewritten);
        Ok(std::mem::take(&mut self.edits))
    }

    /// Reads rows, given for each file as positions with the number to report for each.
    pub fn fetch(&self, wanted: BTreeMap<Arc<str>, BTreeMap<u32, usize>>) -> Matches {
        let shared = Arc::new((self.storage.clone(), self.layout.clone()));
        Box::new(wanted.into_iter().flat_map(move |(location, rows)| {
            let (shared, positions) = (shared.clone(), rows.keys().collect());
            let batches = data::lazily(move || read_rows(&shared.0, &location, &shared.1, Rows::Only(&positions)));
            let mut numbers = rows.into_values();
            batches.map(move |batch| batch.map(|batch| (numbers.by_ref().take(batch.num_rows()).collect(), batch)))
        }))
    }

    /// One piece for each file, with the rows that it has now.
    pub fn scan(&self) -> Vec<Batches> {
        let layout = Arc::new(self.layout.clone());
        let piece = |(location, file): (&Arc<str>, &LiveFile)| {
            let (storage, location, mut file, layout) =
                (self.storage.clone(), location.clone(), file.clone(), layout.clone());
            data::lazily(move || read_rows(&storage, &location, &layout, Rows::Except(file.deleted(&storage)?)))
        };
        self.files.iter().map(piece).collect()
    }
}

fn is_readable(file: &DataFile) -> bool {
    let is_vector = FileId::of(file).blob.is_some() && file.referenced_data_file().is_some();
    let is_parquet = file.file_format() == DataFileFormat::Parquet;
    match file.content_type() {
        DataContentType::Data => is_parquet && u32::try_from(file.record_count()).is_ok(),
        DataContentType::PositionDeletes => is_parquet || is_vector,
        DataContentType::EqualityDeletes => false,
    }
}

pub(crate) fn read_rows(storage: &Storage, location: &str, layout: &Layout, rows: Rows) -> Result<Batches> {
    data::read(storage, location, layout, &Vec::from_iter(0..layout.field_ids.len()), rows)
}

impl index::Files for LiveFiles {
    fn list(&self) -> impl Iterator<Item = (&Arc<str>, Option<(Key, Key)>)> {
        self.files.iter().map(|(location, file)| (location, file.key_bounds))
    }

    fn is_live(&self, file: &str) -> bool {
        self.files.contains_key(file)
    }

    fn read_keys(&self, file: &str) -> Result<Batches> {
        data::read(&self.storage, file, &self.layout, &self.identity, Rows::All)
    }
}
