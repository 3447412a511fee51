//! Finds the file and position of the rows that have a key.
//!
//! The index is only a cache, and cannot go stale: data files never change and their names are never
//! reused, so "row 7 of this file has this key" stays true. Whether that row is still in the table is
//! for the caller to say. A file is indexed when a key first falls within its bounds.

mod folder;
mod run;

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_schema::DataType;
pub(crate) use folder::IndexFolder;
pub(crate) use run::Key;
use run::{Entry, Run};
use siphasher::sip128::SipHasher13;
use tempfile::TempDir;
use wakeline_core::{Batches, Result, encode_keys};

use crate::storage::local::{self, failed};

/// This many runs of about one size are merged into one.
const FAN_IN: usize = 8;
/// A probe reads all of a run's fences: 4 MiB at this size.
const LARGEST_RUN: usize = 64 << 20;
const SMALL_RUN: usize = 1 << 17;
/// How many keys are sorted in memory. Wakeline's own files have no more.
const LARGEST_SORT: usize = 1 << 20;

/// The data files of a table, as the index needs to know them.
pub(crate) trait Files {
    /// Each live file, with bounds on its keys if it has any.
    fn list(&self) -> impl Iterator<Item = (&Arc<str>, Option<(Key, Key)>)>;

    fn is_live(&self, file: &str) -> bool;

    /// The identity columns of all its rows, deleted or not.
    fn read_keys(&self, file: &str) -> Result<Batches>;
}

/// A lone integer that is NULL. It sorts after every other.
pub(crate) const NULL_KEY: Key = (u64::MAX, 1);

pub(crate) fn integer_key(value: i64) -> Key {
    (value as u64 ^ 1 << 63, 0)
}

fn integer_keys<T: ArrowPrimitiveType<Native: Into<i64>>>(column: &PrimitiveArray<T>) -> Vec<Key> {
    column.iter().map(|value| value.map_or(NULL_KEY, |value| integer_key(value.into()))).collect()
}

pub(crate) struct Index {
    folder: PathBuf,
    hasher: SipHasher13,
    runs: Vec<Run>,
    indexed: HashSet<Arc<str>>,
    /// The folder, if it goes when the index does.
    _scratch: Option<TempDir>,
}

impl Index {
    /// `seed` must be the same each time the folder is opened.
    fn open(folder: PathBuf, seed: &[u8; 16]) -> Self {
        let mut runs = Vec::new();
        for file in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            match Run::open(&file.path()) {
                Some(run) => runs.push(run),
                None => drop(std::fs::remove_file(file.path()).or_else(|_| std::fs::remove_dir_all(file.path()))),
            }
        }
        // A crash during a merge leaves its inputs beside its output.
        runs.sort_by_key(|run| Reverse(run.files.len()));
        let hasher = SipHasher13::new_with_key(seed);
        let mut index = Self { folder, hasher, runs: Vec::new(), indexed: HashSet::new(), _scratch: None };
        for run in runs {
            if run.files.iter().any(|file| index.indexed.contains(file)) { run.remove() } else { index.add(run) }
        }
        index
    }

    fn add(&mut self, run: Run) {
        self.indexed.extend(run.files.iter().cloned());
        self.runs.push(run);
    }

    fn discard(&mut self, runs: Vec<Run>) {
        for run in runs {
            run.remove();
            for file in &run.files {
                self.indexed.remove(file);
            }
        }
    }

    /// A lone integer keeps its order, so that files' bounds apply to it. All else is hashed to 128 bits.
    pub fn keys(&self, columns: &[ArrayRef]) -> Result<Vec<Key>> {
        Ok(match columns {
            [only] if *only.data_type() == DataType::Int32 => integer_keys(only.as_primitive::<Int32Type>()),
            [only] if *only.data_type() == DataType::Int64 => integer_keys(only.as_primitive::<Int64Type>()),
            _ => encode_keys(columns)?.iter().map(|row| self.hasher.hash(row.as_ref()).as_u64()).collect(),
        })
    }

    /// Indexes the files that may hold any of `keys`, which are sorted.
    pub fn cover(&mut self, files: &impl Files, keys: &[Key]) -> Result<()> {
        let dead = self.runs.extract_if(.., |run| !run.files.iter().any(|file| files.is_live(file))).collect();
        self.discard(dead);
        let may_hold =
            |(first, last)| keys.get(keys.partition_point(|key| *key < first)).is_some_and(|key| *key <= last);
        for (file, bounds) in files.list() {
            if !self.indexed.contains(file) && bounds.is_none_or(may_hold) {
                self.add(self.build(files, file, bounds.is_some())?);
                while self.merge_some(files)? {}
            }
        }
        Ok(())
    }

    fn build(&self, files: &impl Files, file: &Arc<str>, is_ordered: bool) -> Result<Run> {
        let write = |folder: &Path, mut entries: Vec<Entry>| {
            // A copied file is often in key order but for a few rows, which the stable sort exploits.
            if is_ordered {
                entries.sort_by_key(|it| it.key)
            } else {
                entries.sort_unstable_by_key(|it| it.key)
            }
            Run::write(folder, vec![file.clone()], entries.into_iter().map(Ok))
        };
        std::fs::create_dir_all(&self.folder).map_err(failed("create", &self.folder))?;
        // Parts are kept aside, where a crash cannot leave one to be taken for the whole.
        let (mut entries, mut parts, mut aside, mut rows) = (Vec::new(), Vec::new(), None, 0..u32::MAX);
        for batch in files.read_keys(file)? {
            if entries.len() >= LARGEST_SORT {
                let folder = aside.take().map_or_else(|| local::scratch_folder(&self.folder), Ok)?;
                parts.push(write(aside.insert(folder).path(), std::mem::take(&mut entries))?);
            }
            for (key, row) in self.keys(batch?.columns())?.into_iter().zip(&mut rows) {
                if !entries.last_mut().is_some_and(|entry: &mut Entry| entry.extend(key)) {
                    entries.push(Entry { key, file: 0, more: 0, row });
                }
            }
        }
        let Some(aside) = aside else { return write(&self.folder, entries) };
        parts.push(write(aside.path(), entries)?);
        self.merge(&parts, files)
    }

    /// Calls `found` with the key's index, the file and the row of every indexed row that has one of
    /// `keys`, which are sorted and distinct.
    pub fn probe(&self, keys: &[Key], mut found: impl FnMut(usize, &Arc<str>, u32) -> Result<()>) -> Result<()> {
        self.runs
            .iter()
            .try_for_each(|run| run.probe(keys, |key, file, row| found(key, &run.files[usize::from(file)], row)))
    }

    fn merge_some(&mut self, files: &impl Files) -> Result<bool> {
        let mut tiers: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for (index, run) in self.runs.iter().enumerate() {
            tiers.entry(run.entries.max(1).ilog(FAN_IN)).or_default().push(index);
        }
        let mut groups = tiers.values().filter_map(|tier| tier.last_chunk::<FAN_IN>());
        let Some(group) = groups.find(|group| worth_merging(&group.map(|index| &self.runs[index]))) else {
            return Ok(false);
        };
        let inputs: Vec<Run> = group.iter().rev().map(|&index| self.runs.remove(index)).collect();
        let merged = self.merge(&inputs, files);
        self.discard(inputs);
        self.add(merged?);
        Ok(true)
    }

    fn merge(&self, inputs: &[Run], files: &impl Files) -> Result<Run> {
        let (mut kept, mut scans) = (Vec::new(), Vec::new());
        for run in inputs {
            let mut renumber = |file: &Arc<str>| {
                kept.push(file.clone());
                (kept.len() - 1) as u16
            };
            let numbers: Vec<Option<u16>> =
                run.files.iter().map(|file| files.is_live(file).then(|| renumber(file))).collect();
            let renumbered = move |entry: Entry| numbers[entry.file as usize].map(|file| Entry { file, ..entry });
            scans.push(run.scan()?.filter_map(move |entry| entry.map(&renumbered).transpose()));
        }
        let mut heads = BinaryHeap::new();
        for (input, scan) in scans.iter_mut().enumerate() {
            heads.extend(scan.next().transpose()?.map(|entry| Reverse((entry, input))));
        }
        let sorted = std::iter::from_fn(|| {
            let mut head = heads.peek_mut()?;
            let Reverse((entry, input)) = *head;
            match scans[input].next() {
                Some(Ok(next)) => *head = Reverse((next, input)),
                Some(Err(error)) => return Some(Err(error)),
                None => drop(PeekMut::pop(head)),
            }
            Some(Ok(entry))
        });
        Run::write(&self.folder, kept, sorted)
    }
}

/// Large runs that lie side by side are left alone, as a key is looked for in only one of them anyway.
fn worth_merging(runs: &[&Run]) -> bool {
    let entries: usize = runs.iter().map(|run| run.entries).sum();
    let spans: f64 = runs.iter().map(|run| (run.last.0 - run.first.0) as f64).sum();
    let whole =
        runs.iter().map(|run| run.last.0).max().unwrap_or(0) - runs.iter().map(|run| run.first.0).min().unwrap_or(0);
    runs.iter().map(|run| run.files.len()).sum::<usize>() <= u16::MAX.into()
        && (entries <= FAN_IN * SMALL_RUN || entries <= LARGEST_RUN && spans > 3.0 * whole as f64)
}

#[cfg(test)]
mod tests;
