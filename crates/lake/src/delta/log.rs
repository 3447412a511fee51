//! A table's log, and the state that it adds up to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use wakeline_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::actions::{Action, Add, Domain, FileKey, Metadata, Protocol, Remove, file_key};
use super::checkpoint;
use crate::errors::{invalid, overtaken};
use crate::storage::{CONCEALED, Storage, numbered};

const LAST_CHECKPOINT: &str = "_last_checkpoint";
const CHECKPOINT_EVERY: u64 = 10;

pub(super) struct Log {
    storage: Storage,
    pub folder: String,
    /// The newest entry's version, and its hash.
    tip: Option<(u64, u64)>,
    checkpointed: u64,
    pub protocol: Protocol,
    pub metadata: Option<Metadata>,
    pub domains: BTreeMap<String, Domain>,
    pub files: BTreeMap<FileKey, Arc<Add>>,
    tombstones: BTreeMap<FileKey, Remove>,
    transactions: BTreeMap<String, Value>,
}

/// The whole checkpoints among names that are in order, each with its parts.
pub(super) fn checkpoints(names: &[String]) -> impl DoubleEndedIterator<Item = (u64, Vec<&String>)> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        let Some((version, rest)) = numbered(name) else { continue };
        let parts = match rest.split('.').collect::<Vec<_>>()[..] {
            ["", "checkpoint", "parquet" | CONCEALED] => Some(1),
            ["", "checkpoint", _, parts, "parquet"] => parts.parse().ok(),
            _ => None,
        };
        parts.into_iter().for_each(|parts: usize| found.entry((version, parts)).or_default().push(name));
    }
    found.into_iter().filter(|((_, parts), names)| names.len() == *parts).map(|((version, _), names)| (version, names))
}

pub(super) fn parse(text: &[u8]) -> Result<Vec<Action>> {
    serde_json::Deserializer::from_slice(text).into_iter().map(|action| action.map_err(invalid)).collect()
}

impl Log {
    pub fn empty(storage: &Storage, home: &str) -> Self {
        let (storage, folder) = (storage.clone(), format!("{home}/_delta_log"));
        let (protocol, metadata, domains, files, tombstones, transactions) = Default::default();
        Self {
            storage,
            folder,
            tip: None,
            checkpointed: 0,
            protocol,
            metadata,
            domains,
            files,
            tombstones,
            transactions,
        }
    }

    pub fn load(storage: &Storage, home: &str) -> Result<Self> {
        let mut log = Self::empty(storage, home);
        let names = log.recent_names()?;
        let mut entries = names.iter().filter_map(|name| numbered(name)).filter(|(_, rest)| *rest == ".json");
        let Some((version, _)) = entries.next_back() else { return Ok(log) };
        let (newest, mut first) = (log.read_entries(version..version + 1)?.remove(0), 0);
        log.tip = Some((version, xxh3_64(&newest)));
        if let Some((at, parts)) = checkpoints(&names).rfind(|(at, _)| *at <= version) {
            for part in storage.read_named(&Vec::from_iter(parts.iter().map(|name| log.location(name))))? {
                log.apply(checkpoint::decode(part)?);
            }
            (log.checkpointed, first) = (at, at + 1);
        }
        for start in (first..version).step_by(64) {
            for entry in log.read_entries(start..version.min(start + 64))? {
                log.apply(parse(&entry)?);
            }
        }
        log.apply(parse(&newest)?);
        Ok(log)
    }

    /// From the last checkpoint on, if that is known.
    fn recent_names(&self) -> Result<Vec<String>> {
        let hint = self.storage.read_if_there(&self.location(LAST_CHECKPOINT))?;
        let version = hint.and_then(|text| serde_json::from_slice::<Value>(&text).ok()?["version"].as_u64());
        let names =
            self.storage.list_after(&self.folder, &version.map(|it| format!("{it:020}")).unwrap_or_default())?;
        if version.is_none() || checkpoints(&names).next().is_some() {
            Ok(names)
        } else {
            self.storage.list_after(&self.folder, "")
        }
    }

    fn location(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    fn entry_location(&self, version: u64) -> String {
        self.location(&format!("{version:020}.json"))
    }

    fn read_entries(&self, versions: std::ops::Range<u64>) -> Result<Vec<Bytes>> {
        self.storage.read_named(&Vec::from_iter(versions.map(|version| self.entry_location(version))))
    }

    pub fn next_version(&self) -> u64 {
        self.tip.map_or(0, |(version, _)| version + 1)
    }

    fn apply(&mut self, actions: Vec<Action>) {
        for Action { protocol, meta_data, txn, domain_metadata, add, remove, .. } in actions {
            protocol.into_iter().for_each(|protocol| self.protocol = protocol);
            self.metadata = meta_data.or(self.metadata.take());
            self.transactions.extend(txn.map(|txn| (txn["appId"].to_string(), txn)));
            self.domains.extend(domain_metadata.map(|domain| (domain.domain.clone(), domain)));
            if let Some(remove) = remove {
                let key = file_key(&remove.path, &remove.deletion_vector);
                self.files.remove(&key);
                self.tombstones.insert(key, remove);
            }
            if let Some(add) = add {
                let key = file_key(&add.path, &add.deletion_vector);
                self.tombstones.remove(&key);
                self.files.insert(key, add);
            }
        }
        self.domains.retain(|_, domain| !domain.removed);
    }

    /// Whether any entry after `version` changes rows. `None` if some that would tell are gone.
    pub fn has_changes_after(&self, version: u64) -> Result<Option<bool>> {
        let later = version.saturating_add(1)..self.next_version();
        let names = if later.is_empty() {
            Vec::new()
        } else {
            self.storage.list_after(&self.folder, &format!("{:020}", later.start))?
        };
        let is_later = |name: &&String| numbered(name).is_some_and(|(at, rest)| later.contains(&at) && rest == ".json");
        let locations: Vec<_> = names.iter().filter(is_later).map(|name| self.location(name)).collect();
        let changes =
            |it: &Action| it.add.iter().any(|add| add.data_change) || it.remove.iter().any(|gone| gone.data_change);
        for some in locations.chunks(64) {
            if parse(&self.storage.read_named(some)?.concat())?.iter().any(changes) {
                return Ok(Some(true));
            }
        }
        Ok((locations.len() == later.count()).then_some(false))
    }

    /// Whether the newest entry that is known is still there. If not, a free version may be one that has been cleaned up,
    /// or another table's.
    pub fn is_current(&self) -> Result<bool> {
        let Some((version, hash)) = self.tip else {
            return Ok(self.recent_names()?.iter().all(|name| numbered(name).is_none()));
        };
        Ok(self.storage.read_if_there(&self.entry_location(version))?.is_some_and(|entry| xxh3_64(&entry) == hash))
    }

    /// After an error the entry may be there.
    pub fn append(&mut self, actions: Vec<Action>) -> Result<()> {
        let lines = actions.iter().map(|action| serde_json::to_string(action).map(|line| line + "\n"));
        let text = lines.collect::<Result<String, _>>().map_err(Error::internal)?;
        let tip = (self.next_version(), xxh3_64(text.as_bytes()));
        if !self.storage.write_new(&self.entry_location(tip.0), text.into())? {
            return Err(overtaken());
        }
        self.tip = Some(tip);
        self.apply(actions);
        Ok(())
    }

    /// Files that were removed more than `memory` ago are forgotten.
    pub fn checkpoint_if_due(&mut self, memory: Duration) -> Result<()> {
        let Some((version, _)) = self.tip.filter(|(version, _)| *version >= self.checkpointed + CHECKPOINT_EVERY)
        else {
            return Ok(());
        };
        let oldest =
            chrono::Utc::now().timestamp_millis().saturating_sub(memory.as_millis().try_into().unwrap_or(i64::MAX));
        self.tombstones.retain(|_, remove| remove.deletion_timestamp > Some(oldest));
        let none = Action::default;
        let mut actions = vec![
            Action { protocol: Some(self.protocol.clone()), ..none() },
            Action { meta_data: self.metadata.clone(), ..none() },
        ];
        actions.extend(self.transactions.values().map(|txn| Action { txn: Some(txn.clone()), ..none() }));
        actions.extend(self.domains.values().map(|domain| Action { domain_metadata: Some(domain.clone()), ..none() }));
        actions.extend(self.files.values().map(|add| Action { add: Some(add.clone()), ..none() }));
        actions.extend(self.tombstones.values().map(|remove| Action { remove: Some(remove.clone()), ..none() }));
        let name = format!("{version:020}.checkpoint.{}", self.storage.extension);
        self.storage.overwrite(&self.location(&name), checkpoint::encode(&actions)?)?;
        self.checkpointed = version;
        self.storage.overwrite(
            &self.location(LAST_CHECKPOINT),
            json!({"version": version, "size": actions.len()}).to_string().into(),
        )
    }

    /// Removes all before the newest checkpoint that is older than `retention`, and not after `version`.
    pub fn trim(&self, retention: Duration, version: u64) -> Result<()> {
        let names = self.storage.list_after(&self.folder, "")?;
        let found: Vec<_> = checkpoints(&names).filter(|(at, _)| *at <= version).collect();
        let is_old = |name: &str| {
            self.storage
                .written_at(&self.location(name))
                .is_ok_and(|time| (chrono::Utc::now() - time).to_std().is_ok_and(|age| age > retention))
        };
        let Some((first_kept, _)) = found[..found.partition_point(|(_, parts)| is_old(parts[0]))].last() else {
            return Ok(());
        };
        let old = names.iter().filter(|name| numbered(name).is_some_and(|(version, _)| version < *first_kept));
        self.storage.try_remove(old.map(|name| self.location(name)))
    }
}
