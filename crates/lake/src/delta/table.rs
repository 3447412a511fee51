//! A Delta table, and the note that Wakeline keeps in its log.

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg::spec::SchemaRef;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;
use wakeline_core::{Checkpoint, Error, Result, TableName, read_versioned};

use super::actions::{Add, Metadata, locate};
use super::log::Log;
use super::{Delta, schema};
use crate::errors::{invalid, robbed_if_missing};
use crate::storage::{local_path, shown};

pub(super) const DOMAIN: &str = "wakeline";
const FORMAT: u32 = 1;

/// By location.
pub(super) type Files = BTreeMap<String, Arc<Add>>;

/// It is in each of Wakeline's log entries, as metadata of a domain.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Note {
    pub format: u32,
    pub source: TableName,
    /// `None` once the table has moved to another folder.
    pub checkpoint: Option<Box<RawValue>>,
    /// The last in which the rows were as the checkpoint says.
    pub version: u64,
    /// Of what readers see.
    pub schema: SchemaRef,
    /// The path of the [`Shadow`]'s file.
    pub shadow: Option<String>,
    pub last_field_id: i32,
    /// The [origin](Table::origin) of a renamed copy.
    pub moved_from: Option<String>,
    /// It was copied with another program's edits.
    pub is_edited: bool,
}

/// A copy that is under way.
#[derive(Serialize, Deserialize)]
pub(super) struct Shadow {
    pub schema: SchemaRef,
    pub files: Vec<Arc<Add>>,
}

/// What the next commit builds on: the table or its shadow.
#[derive(Clone)]
pub(super) struct Base {
    pub files: Files,
    pub schema: SchemaRef,
}

pub(super) struct Table {
    pub lake: Arc<Delta>,
    pub home: String,
    pub id: Uuid,
    pub log: Log,
    pub note: Note,
    pub base: Base,
    /// What a renamed table brings to its next entry.
    pub inherited: Option<Metadata>,
}

impl Table {
    pub fn new(lake: &Arc<Delta>, source: &TableName, schema: SchemaRef) -> Self {
        let (home, last_field_id) = (lake.home(source), schema.highest_field_id());
        let base = Base { files: Files::new(), schema: schema.clone() };
        let (checkpoint, version, shadow, moved_from, is_edited) = Default::default();
        let note = Note {
            format: FORMAT,
            source: source.clone(),
            checkpoint,
            version,
            schema,
            shadow,
            last_field_id,
            moved_from,
            is_edited,
        };
        Self {
            lake: lake.clone(),
            id: Uuid::new_v4(),
            log: Log::empty(&lake.storage, &home),
            home,
            note,
            base,
            inherited: None,
        }
    }

    /// One that has been vacated has no checkpoint, and is anyone's.
    pub fn load(lake: &Arc<Delta>, source: &TableName) -> Result<Option<(Self, Option<Checkpoint>)>> {
        let home = lake.home(source);
        let log = Log::load(&lake.storage, &home)?;
        if log.next_version() == 0 {
            return Ok(None);
        }
        let text = &log.domains.get(DOMAIN).ok_or_else(|| taken(&home, "another program"))?.configuration;
        let mut note: Note = read_versioned("note in a Delta table", text, FORMAT)?;
        if std::mem::replace(&mut note.source, source.clone()) != *source && note.checkpoint.is_some() {
            return Err(taken(&home, "another source table"));
        }
        let metadata = log.metadata.as_ref().ok_or_else(|| invalid("the log has no metadata"))?;
        schema::require_writable(&log.protocol, metadata)?;
        let highest = metadata.setting("delta.columnMapping.maxColumnId").and_then(|id| id.parse().ok());
        note.last_field_id = note.last_field_id.max(highest.unwrap_or(0));
        let checkpoint = note.checkpoint.as_ref().map(|text| Checkpoint::from_json(text.get())).transpose()?;
        let (id, base) = (metadata.id, Base { files: Files::new(), schema: note.schema.clone() });
        Ok(Some((Self { lake: lake.clone(), home, id, log, note, base, inherited: None }, checkpoint)))
    }

    /// Tells these rows from those of every other table, and of this one at any other of Wakeline's commits.
    pub fn origin(&self) -> String {
        format!("{} {}", self.id, self.note.version)
    }

    pub fn located<'a>(&self, files: impl Iterator<Item = &'a Arc<Add>>) -> Files {
        files.map(|add| (locate(&self.home, &add.path), add.clone())).collect()
    }

    pub fn shadow(&self) -> Result<Option<Shadow>> {
        let read = |path: &String| self.lake.storage.read(&locate(&self.home, path)).map_err(robbed_if_missing);
        self.note.shadow.as_ref().map(|path| serde_json::from_slice(&read(path)?).map_err(invalid)).transpose()
    }

    /// The locations of these files, and of their vectors.
    pub fn locations<'a>(
        &'a self,
        files: impl Iterator<Item = &'a Arc<Add>> + 'a,
    ) -> impl Iterator<Item = String> + 'a {
        let vector = |add: &Add| add.deletion_vector.as_ref()?.location(&self.home);
        files.flat_map(move |add| vector(add).into_iter().chain([locate(&self.home, &add.path)]))
    }
}

pub(super) fn taken(home: &str, by: &str) -> Error {
    let remedy = "Give the pipeline another `namespace`, or delete that table.";
    Error::blocked(format!("a Delta table already exists in {}, and belongs to {by}", shown(home)), remedy)
}

/// A table that was never committed leaves no empty folders.
impl Drop for Table {
    fn drop(&mut self) {
        if self.log.next_version() == 0
            && let Some(home) = local_path(&self.home)
        {
            let _ = [home.join("data"), home.join("_delta_log"), home].iter().try_for_each(std::fs::remove_dir);
        }
    }
}
