//! The version hint, by which readers open a table of a local lake without the catalog.
//!
//! Files never move, so a renamed table lives in the folder of its first name. The hint is always in the folder of
//! the present name.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use wakeline_core::{Lease, Result};

use super::Place;
use crate::catalog::Sql;
use crate::storage::{local, own_folder};

const FILE: &str = "version-hint.text";

pub(super) struct Hint<'a> {
    place: &'a Place,
    catalog: &'a Sql,
    folder: PathBuf,
}

impl<'a> Hint<'a> {
    /// `None` unless the lake is local.
    pub fn of(place: &'a Place) -> Option<Self> {
        let (catalog, warehouse) = place.lake.catalog.local()?;
        Some(Self { place, catalog, folder: warehouse.join(own_folder(&place.name)).join("metadata") })
    }

    /// The metadata file's stem, as a path from the hint's folder.
    fn text(&self, metadata_location: &str) -> String {
        let stem = metadata_location.trim_end_matches(".metadata.json");
        match stem.rsplitn(5, '/').collect::<Vec<_>>()[..] {
            [file, "metadata", table, namespace, _]
                if format!("{namespace}/{table}") != own_folder(&self.place.name) =>
            {
                format!("../../../{namespace}/{table}/metadata/{file}")
            }
            _ => stem.rsplit('/').next().unwrap_or(stem).to_owned(),
        }
    }

    /// A failure is no more than a warning, as the commit stands and the next one mends the hint.
    pub fn write(&self, metadata_location: &str) {
        let (hint, next) = (self.folder.join(FILE), self.folder.join("version-hint.next"));
        let written = fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(&next, self.text(metadata_location)))
            .and_then(|()| fs::rename(&next, &hint));
        if let Err(error) = written {
            tracing::warn!("{}", local::failed("write", &hint)(error));
        }
    }

    /// Catches up with a crash just after a commit, or with another program's commit.
    pub fn mend(&self, metadata_location: &str, lease: &Lease) -> Result<()> {
        let is_right = fs::read_to_string(self.folder.join(FILE)).ok() == Some(self.text(metadata_location));
        if is_right || !self.place.lake.catalog.honours(lease)? {
            return Ok(());
        }
        self.catalog.while_at(&self.place.name, metadata_location, lease, || self.write(metadata_location))
    }

    /// Durably, before the name is given up. The folder goes too if the hint was all it held.
    pub fn remove(&self) -> Result<()> {
        let hint = self.folder.join(FILE);
        match fs::remove_file(&hint) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            removed => removed.map_err(local::failed("remove", &hint))?,
        }
        local::sync_folder(&self.folder)?;
        let _ = self.folder.ancestors().take(2).try_for_each(fs::remove_dir);
        Ok(())
    }
}
