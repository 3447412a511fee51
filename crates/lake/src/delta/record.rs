//! The pipeline record: a file for each epoch, of which the highest counts.
//!
//! A claim creates its file, which only one process can. Every save is followed by a look for a higher one, so a writer
//! that is told that its save counts had not been replaced when it was made.

use wakeline_core::{Error, PipelineRecord, Result};

use crate::errors::{invalid, overtaken};
use crate::storage::{Storage, create_folder, folder_name, numbered};

pub(super) struct Records<'a> {
    storage: &'a Storage,
    folder: String,
}

impl<'a> Records<'a> {
    pub fn new(storage: &'a Storage, root: &str, pipeline: &str) -> Self {
        // No namespace's folder has a dot.
        Self { storage, folder: format!("{root}/.wakeline/{}", folder_name(pipeline)) }
    }

    fn location(&self, epoch: u64) -> String {
        format!("{}/{epoch:020}.json", self.folder)
    }

    fn epochs(&self) -> Result<Vec<u64>> {
        let names = self.storage.list_after(&self.folder, "")?;
        Ok(names
            .iter()
            .filter_map(|name| numbered(name))
            .filter(|(_, rest)| *rest == ".json")
            .map(|(epoch, _)| epoch)
            .collect())
    }

    pub fn epoch(&self) -> Result<u64> {
        Ok(self.epochs()?.pop().unwrap_or(0))
    }

    pub fn load(&self) -> Result<Option<PipelineRecord>> {
        let Some(epoch) = self.epochs()?.pop() else { return Ok(None) };
        let text = self.storage.read_if_there(&self.location(epoch))?.ok_or_else(overtaken)?;
        PipelineRecord::from_json(str::from_utf8(&text).map_err(invalid)?).map(Some)
    }

    pub fn save(&self, record: &PipelineRecord, expected_epoch: u64) -> Result<()> {
        let (location, text) =
            (self.location(record.epoch), serde_json::to_vec(record).map_err(Error::internal)?.into());
        if self.epoch()? != expected_epoch {
            return Err(Error::taken_over(&record.pipeline));
        }
        create_folder(&self.folder)?;
        let is_written = match record.epoch == expected_epoch {
            true => self.storage.overwrite(&location, text).map(|()| true)?,
            false => self.storage.write_new(&location, text)?,
        };
        let mut epochs = self.epochs()?;
        if !is_written || epochs.pop() != Some(record.epoch) {
            return Err(Error::taken_over(&record.pipeline));
        }
        // The one before stays, for a program that has just listed it.
        self.storage.remove_soon(epochs.iter().rev().skip(1).map(|&epoch| self.location(epoch)).collect());
        Ok(())
    }
}
