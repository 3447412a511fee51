//! One folder's commits.
//!
//! Files are written out of sight. A commit is an entry that holds the checkpoint and lists them, created only if
//! there is none of its number. Only then do they move into view, and the next entry waits until all have. So after a
//! crash it is enough to move what the newest entry lists and is still staged: a file appears whole, and once.
//!
//! A staged file carries the number of the entry that it is meant for. Once that number is taken and its files have
//! moved, no process can commit the file, and it may go.

use std::sync::Arc;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;
use wakeline_core::{Checkpoint, Error, ErrorKind, Lease, Owed, Result, TableName, read_versioned};

use super::Feeds;
use crate::errors::{gone, invalid, overtaken};
use crate::storage::{self, Drafts, is_draft, own_folder};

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

impl Stage {
    pub fn new_name(&self) -> String {
        format!("{:020}-{}.staged", self.number, Uuid::now_v7())
    }
}

fn entry_name(number: u64) -> String {
    format!("{number:020}.entry")
}

fn newest_entry(names: &[String]) -> u64 {
    names.iter().rev().find_map(|name| name.strip_suffix(".entry")?.parse().ok()).unwrap_or(0)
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
        let entry: Entry = read_versioned("ledger of a feed", str::from_utf8(&text).map_err(invalid)?, FORMAT)?;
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

    /// After an error the entry may be there, and the ledger must be opened again.
    pub fn commit(&mut self, checkpoint: Option<&Checkpoint>, mut parcel: Parcel, lease: &Lease) -> Result<()> {
        let (feeds, number) = (self.feeds.clone(), self.stage()?.number);
        let (day, count, ending) = (Utc::now().date_naive(), parcel.files.len(), feeds.style.ending());
        let delivery = |((staged, bytes), part): ((String, u64), usize)| Delivery {
            staged,
            path: format!("{day}/{number:012}-{part:05}-of-{count:05}.{ending}"),
            bytes,
        };
        let entry = Entry {
            format: FORMAT,
            source: self.source.clone(),
            checkpoint: checkpoint.map(serde_json::value::to_raw_value).transpose().map_err(Error::internal)?,
            rows: self.rows + parcel.rows,
            next_era: checkpoint.map_or(self.next_era, |checkpoint| checkpoint.era + 1),
            dialect: feeds.style.dialect(),
            files: parcel.files.drain(..).zip(1..).map(delivery).collect(),
        };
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
        let is_spent = |name: &&String| match name.get(..20).and_then(|digits| digits.parse::<u64>().ok()) {
            Some(its) if name.ends_with(".entry") => its + 1 < number,
            Some(its) => its <= number && entry.files.iter().all(|file| file.staged != **name),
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
