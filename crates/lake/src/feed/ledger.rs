//! One folder's commits.
//!
//! Files are written out of sight. A commit is an entry that holds the checkpoint and lists them, created only if
//! there is none of its number. Only then do they move into view, and the next entry waits until all have. So after a
//! crash it is enough to move what the newest entry lists and is still staged: a file appears whole, and once.
//!
//! A staged file carries the number of the entry that it is meant for. Once that number is taken and its files have
//! moved, no process can commit the file, and it may go.

use std::path::{Component, Path};
use std::sync::Arc;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;
use wakeline_core::{Checkpoint, Error, ErrorKind, Lease, Owed, Result, TableName, read_versioned};

use super::Feeds;
use crate::errors::{gone, invalid, overtaken};
use crate::storage::{self, Drafts, is_draft, numbered, own_folder};

const FORMAT: u32 = 1;

pub(super) struct Ledger {
    pub feeds: Arc<Feeds>,
    source: TableName,
    /// Where readers look.
    home: String,
    /// Where the entries and the staged files are.
    desk: String,
    /// Of the newest entry; zero if there is none.
    number: u64,
    /// `None` unless a table feeds the folder now.
    pub checkpoint: Option<Checkpoint>,
    /// Counting those of the tables that fed it before.
    pub rows: u64,
    pub next_era: u32,
    /// The newest entry's files that may still be staged.
    waiting: Vec<Delivery>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u32,
    source: TableName,
    checkpoint: Option<Box<RawValue>>,
    rows: u64,
    next_era: u32,
    /// The [dialect](super::Style::dialect) of the files.
    dialect: String,
    files: Vec<Delivery>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Delivery {
    staged: String,
    /// From the folder that readers see.
    path: String,
    bytes: u64,
}

/// Files that wait for an entry. Dropping this removes them.
#[derive(Default)]
pub(super) struct Parcel {
    /// Each one's name and size.
    pub files: Vec<(String, u64)>,
    pub rows: u64,
    pub drafts: Drafts,
}

/// Names the files that are meant for one entry.
pub(super) struct Stage {
    pub folder: String,
    number: u64,
}

impl Entry {
    fn parse(text: &[u8]) -> Result<Self> {
        let entry: Self = read_versioned("ledger of a feed", str::from_utf8(text).map_err(invalid)?, FORMAT)?;
        let stays_inside = |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        let is_sound = |file: &Delivery| file.staged.ends_with(".staged") && stays_inside(&file.path);
        if !entry.files.iter().all(is_sound) {
            return Err(invalid("the ledger of a feed would move a file that is not staged, or move it elsewhere"));
        }
        Ok(entry)
    }
}

impl Stage {
    pub fn new_name(&self) -> String {
        format!("{:020}-{}.staged", self.number, Uuid::now_v7())
    }
}

fn entry_name(number: u64) -> String {
    format!("{number:020}.entry")
}

fn newest_entry(names: &[String]) -> u64 {
    names
        .iter()
        .rev()
        .find_map(|name| numbered(name).filter(|(_, rest)| *rest == ".entry"))
        .map_or(0, |(number, _)| number)
}

impl Ledger {
    pub fn load(feeds: &Arc<Feeds>, source: &TableName) -> Result<Self> {
        let (Feeds { root, storage, style, lake, .. }, source) = (&**feeds, source.clone());
        let folder = own_folder(&lake.format.name_of(&source));
        let (home, desk) = (format!("{root}/{folder}"), format!("{root}/.wakeline/feeds/{folder}"));
        let newest = || storage.list_after(&desk, "").map(|names| newest_entry(&names));
        let mut number = newest()?;
        let is_used = number == 0 && !storage.list_after(&home, "")?.is_empty();
        // A running process may have made its first commit meanwhile.
        if is_used {
            number = newest()?;
        }
        let (checkpoint, rows, next_era, waiting) = Default::default();
        let mut ledger = Self { feeds: feeds.clone(), source, home, desk, number, checkpoint, rows, next_era, waiting };
        if number == 0 {
            let cause = format!("{} already has files that Wakeline has no record of", ledger.shown());
            let remedy = "Give the pipeline another `namespace`, or remove that folder.";
            return if is_used { Err(Error::blocked(cause, remedy)) } else { Ok(ledger) };
        }
        let text = storage.read_if_there(&ledger.at_desk(&entry_name(number)))?.ok_or_else(overtaken)?;
        let entry = Entry::parse(&text)?;
        ledger.checkpoint = entry.checkpoint.map(|text| Checkpoint::from_json(text.get())).transpose()?;
        // Whoever reads the new kind of file has missed the deletions since it was last written, if it ever was.
        if let Some(checkpoint) = ledger.checkpoint.as_mut().filter(|_| entry.dialect != style.dialect()) {
            checkpoint.owed = Owed::FreshStart;
        }
        (ledger.rows, ledger.next_era, ledger.waiting) = (entry.rows, entry.next_era, entry.files);
        Ok(ledger)
    }

    /// Also finishes the newest commit and clears up after a crash, unless the lease is one that can write nothing.
    pub fn open(feeds: &Arc<Feeds>, source: &TableName, lease: &Lease) -> Result<Self> {
        let mut ledger = Self::load(feeds, source)?;
        if lease.epoch == 0 {
            return Ok(ledger);
        }
        // A listing that began before the entry was there could have missed its files.
        let names = feeds.storage.list_after(&ledger.desk, "")?;
        ledger.waiting.retain(|file| names.binary_search(&file.staged).is_ok());
        ledger.deliver()?;
        // The next commit may need their room, and they can go only once their number is taken.
        let next = format!("{:020}-", ledger.number + 1);
        if names.iter().any(|name| name.starts_with(&next) && !is_draft(&ledger.at_desk(name))) {
            let committed = ledger.commit(ledger.checkpoint.clone().as_ref(), Parcel::default(), lease);
            committed.or_else(|error| if error.kind == ErrorKind::Fenced { Ok(()) } else { Err(error) })?;
        }
        Ok(ledger)
    }

    pub fn shown(&self) -> &str {
        storage::shown(&self.home)
    }

    fn at_desk(&self, name: &str) -> String {
        format!("{}/{name}", self.desk)
    }

    pub fn stage(&self) -> Result<Stage> {
        storage::create_folder(&self.desk)?;
        Ok(Stage { folder: self.desk.clone(), number: self.number + 1 })
    }

    /// It takes the parcel's list of files.
    fn entry(&self, number: u64, checkpoint: Option<&Checkpoint>, parcel: &mut Parcel) -> Result<Entry> {
        let (day, count, ending) = (Utc::now().date_naive(), parcel.files.len(), self.feeds.style.ending());
        let delivery = |((staged, bytes), part): ((String, u64), usize)| Delivery {
            staged,
            path: format!("{day}/{number:012}-{part:05}-of-{count:05}.{ending}"),
            bytes,
        };
        Ok(Entry {
            format: FORMAT,
            source: self.source.clone(),
            checkpoint: checkpoint.map(serde_json::value::to_raw_value).transpose().map_err(Error::internal)?,
            rows: self.rows.saturating_add(parcel.rows),
            next_era: checkpoint.map_or(self.next_era, |checkpoint| checkpoint.era.saturating_add(1)),
            dialect: self.feeds.style.dialect(),
            files: parcel.files.drain(..).zip(1..).map(delivery).collect(),
        })
    }

    /// After an error the entry may be there, and the ledger must be opened again.
    pub fn commit(&mut self, checkpoint: Option<&Checkpoint>, mut parcel: Parcel, lease: &Lease) -> Result<()> {
        let (feeds, number) = (self.feeds.clone(), self.stage()?.number);
        let entry = self.entry(number, checkpoint, &mut parcel)?;
        let text = serde_json::to_vec(&entry).map_err(Error::internal)?;
        parcel.drafts.settle()?;
        feeds.lake.format.require(lease)?;
        parcel.drafts.keep();
        let is_written = feeds.storage.write_new(&self.at_desk(&entry_name(number)), text.into())?;
        // An outdated process may find its number free again, as old entries are removed.
        let names = feeds.storage.list_after(&self.desk, "")?;
        if !is_written || newest_entry(&names) != number {
            return Err(overtaken());
        }
        (self.number, self.checkpoint) = (number, checkpoint.cloned());
        (self.rows, self.next_era, self.waiting) = (entry.rows, entry.next_era, entry.files.clone());
        self.deliver()?;

        // The entry before stays, for a program that has just listed it.
        let is_spent = |name: &&String| match numbered(name) {
            Some((its, ".entry")) => its + 1 < number,
            Some((its, _)) => its <= number && entry.files.iter().all(|file| file.staged != **name),
            None => false,
        };
        feeds.storage.remove_soon(names.iter().filter(is_spent).map(|name| self.at_desk(name)).collect());
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        for Delivery { staged, path, bytes } in &self.waiting {
            let staged = self.at_desk(staged);
            self.feeds.storage.forget(&staged);
            self.feeds.storage.relocate(&staged, &format!("{}/{path}", self.home), *bytes)?;
        }
        self.waiting.clear();
        Ok(())
    }

    /// For a table that is renamed. Its files stay, or readers would meet them twice; the new folder is owed its rows.
    pub fn hand_over(mut self, mut heir: Self, lease: &Lease) -> Result<()> {
        let mut checkpoint = self.checkpoint.clone().ok_or_else(gone)?;
        let identity = |it: &Checkpoint| (it.pipeline.clone(), it.described.id.clone(), it.serial);
        match &heir.checkpoint {
            // A crash came between the two entries.
            Some(other) if identity(other) == identity(&checkpoint) => {}
            Some(_) => {
                let cause = format!("{} holds the changes of another table", heir.shown());
                return Err(Error::blocked(cause, "Give the pipeline another `namespace`."));
            }
            None => {
                checkpoint.era = checkpoint.era.max(heir.next_era);
                checkpoint.owed = checkpoint.owed.max(if heir.rows > 0 { Owed::FreshStart } else { Owed::Rows });
                heir.commit(Some(&checkpoint), Parcel::default(), lease)?;
            }
        }
        self.commit(None, Parcel::default(), lease)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;
    use tempfile::TempDir;
    use wakeline_core::Output;

    use super::*;
    use crate::{Files, Settings};

    /// Where the ledger of table `s.t` is.
    struct Desk(TempDir, Arc<Feeds>);

    impl Desk {
        fn new() -> Self {
            let home = tempfile::tempdir().unwrap();
            let options = serde_json::from_value(json!({"type": "files", "path": "."})).unwrap();
            let (folder, state) = (home.path().into(), home.path().join("state"));
            let feeds = Files::new(Settings { options, namespace: "s".into(), folder, state }).unwrap().0;
            fs::create_dir_all(home.path().join(".wakeline/feeds/s/t")).unwrap();
            Self(home, feeds)
        }

        fn load_with(&self, name: &str, text: impl AsRef<[u8]>) -> Result<Ledger> {
            fs::write(self.0.path().join(".wakeline/feeds/s/t").join(name), text).unwrap();
            Ledger::load(&self.1, &TableName::new("s", "t"))
        }
    }

    fn sample(staged: &str, path: &str) -> String {
        let checkpoint = Checkpoint::new("p", "d", Default::default(), Default::default(), Output::Journal);
        let checkpoint = Checkpoint { era: u32::MAX, committed_at: Default::default(), ..checkpoint };
        let files = [json!({"staged": staged, "path": path, "bytes": 9})];
        json!({"format": 1, "source": TableName::new("s", "t"), "checkpoint": checkpoint, "rows": u64::MAX,
            "next_era": 1, "dialect": "parquet", "files": files})
        .to_string()
    }

    #[test]
    fn an_entry_moves_only_staged_files_and_only_into_its_folder() {
        let loads = |staged, path| Desk::new().load_with(&entry_name(1), sample(staged, path)).is_ok();
        assert!(loads("1.staged", "day/1.parquet"));
        assert!(!loads("1.staged", "../u/1.parquet") && !loads(&entry_name(1), "day/1.parquet"));
    }

    #[test]
    fn a_stray_file_is_not_taken_for_the_newest_entry() {
        let desk = Desk::new();
        desk.load_with(&entry_name(1), sample("1.staged", "1.parquet")).unwrap();
        for stray in ["7.entry", &entry_name(u64::MAX)] {
            assert_eq!(desk.load_with(stray, "").unwrap().number, 1);
        }
    }

    #[test]
    fn fuzzed_entries_can_be_followed_by_another() {
        let desk = Desk::new();
        wakeline_fuzz::Fuzz::of([sample("1.staged", "day/1.parquet")]).bytes(|text| {
            let Ok(ledger) = desk.load_with(&entry_name(1), text) else { return false };
            let mut parcel = Parcel { files: vec![("2.staged".into(), 9)], rows: 1, ..Parcel::default() };
            let next = ledger.entry(2, ledger.checkpoint.as_ref(), &mut parcel).unwrap();
            let next = Entry::parse(&serde_json::to_vec(&next).unwrap()).unwrap();
            assert_eq!(next.checkpoint.map(|text| Checkpoint::from_json(text.get()).unwrap()), ledger.checkpoint);
            true
        });
    }
}
