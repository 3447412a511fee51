//! The steps of a setup, for the console and for `init`.
//!
//! Every step turns its draft into the text that would be added to the settings, and reads the whole as any command
//! would. So what was checked is what is saved, and no rule of the settings is written twice.

mod files;
mod rates;
mod sections;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use wakeline_console::{Checked, DestinationDraft, Draft, Editor, End, Existing, Offered, OfferedTable, Preview};
use wakeline_core::{Error, Result, Selection, Stop};
use wakeline_engine::Plan;
use wakeline_meter::{ColumnView, Rates};

pub use self::sections::lake;
use self::sections::{Addition, Secrets};
use crate::commands::setup::script;
use crate::settings::spelling::odd_names;
use crate::settings::{Settings, read_text};
use crate::wiring;

/// It need not exist yet.
pub struct SettingsFile {
    path: PathBuf,
    writing: Mutex<()>,
}

impl SettingsFile {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), writing: Mutex::default() }
    }

    fn read(&self) -> Result<(String, Settings)> {
        let text = if self.path.exists() { read_text(&self.path, "Check its rights.")? } else { String::new() };
        Settings::parse(&text, &self.path).map(|settings| (text, settings))
    }

    /// The settings as they would be, and the new pipeline's name.
    fn with(&self, draft: &Draft) -> Result<(Settings, String)> {
        let (text, settings) = self.read()?;
        let added = Addition::new(draft, &settings, Secrets::Inline)?;
        let settings = Settings::parse(&format!("{text}\n{}", added.text), &self.path);
        Ok((settings.map_err(|error| self.without_line(error))?, added.pipeline))
    }

    fn with_all_checks(&self, draft: &Draft) -> Result<(Settings, String)> {
        let (settings, pipeline) = self.with(draft)?;
        let chosen = draft.pipeline.tables.as_deref().map(odd_names);
        let regex = settings.pipelines.get(&pipeline).and_then(|own| own.table_regex.as_ref());
        if chosen.is_some_and(|own| own.is_none()) && regex.is_some() {
            let remedy = "Move it into the pipelines that need it, or write this pipeline in the file.";
            return Err(Error::settings("`table_regex` under [defaults] would add tables that are not chosen", remedy));
        }
        Ok((settings.without_conflicts().map_err(|error| self.without_line(error))?, pipeline))
    }

    /// The line is not in the file yet.
    fn without_line(&self, mut error: Error) -> Error {
        let rest =
            error.cause.strip_prefix(&format!("{}:", self.path.display())).and_then(|rest| rest.split_once(": "));
        error.cause = rest.map_or(&*error.cause, |(_, cause)| cause).to_owned();
        error
    }

    fn plan(&self, draft: &Draft) -> Result<(Settings, Plan)> {
        let (settings, pipeline) = self.with(draft)?;
        wiring::plan(&settings, &pipeline, &Stop::default()).map(|plan| (settings, plan))
    }

    /// The files that the draft's secrets would go to.
    pub fn secret_files(&self, draft: &Draft) -> Result<Vec<String>> {
        let added = Addition::new(draft, &self.read()?.1, Secrets::InFiles)?.secrets;
        Ok(added.into_iter().map(|(file, _)| file).collect())
    }

    pub fn set_rates(&self, rates: &Rates) -> Result<()> {
        let _writing = self.writing.lock();
        let text = rates::rewrite(&self.read()?.0, rates)?;
        Settings::parse(&text, &self.path).and_then(|_| files::replace(&self.path, &text))
    }
}

impl Editor for SettingsFile {
    fn existing(&self) -> Result<Existing> {
        let (_, settings) = self.read()?;
        let end = |name: &String, kind| End { name: name.clone(), kind };
        Ok(Existing {
            file: Some(std::path::absolute(&self.path).unwrap_or(self.path.clone()).display().to_string()),
            sources: settings.sources.iter().map(|(name, source)| end(name, source.kind())).collect(),
            destinations: settings.destinations.iter().map(|(name, target)| end(name, target.kind())).collect(),
            pipelines: settings.pipelines.into_keys().collect(),
        })
    }

    fn check_source(&self, draft: &Draft) -> Result<Checked> {
        // A plan needs a destination, which is not asked anything.
        let stand_in = match self.read()?.1.destinations.into_keys().next() {
            Some(name) => DestinationDraft { name, ..DestinationDraft::default() },
            None => lake("lake", "lake"),
        };
        let alone = Draft { source: draft.source.clone(), destination: Some(stand_in), ..Draft::default() };
        let (mut settings, plan) = self.plan(&alone)?;
        // Its script is only for the login: tables have yet to be chosen.
        settings.pipelines.clear();
        Ok(Checked { findings: plan.source.check(), script: script(&settings, &draft.source.name).ok() })
    }

    fn check_destination(&self, draft: &Draft) -> Result<Checked> {
        let (mut settings, plan) = self.plan(draft)?;
        // A source of the same name would be taken for it.
        settings.sources.clear();
        let script = draft.destination.as_ref().and_then(|destination| script(&settings, &destination.name).ok());
        Ok(Checked { findings: plan.destination.check(), script })
    }

    fn tables(&self, draft: &Draft) -> Result<Offered> {
        let plan = self.plan(&Draft { pipeline: Default::default(), ..draft.clone() })?.1;
        let tables = wakeline_engine::inspect_tables(&Plan { selection: Selection::default(), ..plan })?;
        let tables = tables.into_iter().map(|(table, findings)| OfferedTable {
            table: table.name.to_string(),
            estimated_rows: table.estimated_rows,
            estimated_bytes: table.estimated_bytes,
            columns: ColumnView::all(&table.described.schema),
            findings,
        });
        Ok(Offered { tables: tables.collect() })
    }

    fn preview(&self, draft: &Draft) -> Result<Preview> {
        let (settings, pipeline) = self.with_all_checks(draft)?;
        let findings = wakeline_engine::check(&wiring::plan(&settings, &pipeline, &Stop::default())?);
        Ok(Preview {
            checked: Checked { findings, script: script(&settings, &draft.source.name).ok() },
            secret_files: self.secret_files(draft)?,
            settings: Addition::new(draft, &self.read()?.1, Secrets::InFiles)?.text,
        })
    }

    fn save(&self, draft: &Draft) -> Result<String> {
        let _writing = self.writing.lock();
        self.with_all_checks(draft)?;
        let (text, settings) = self.read()?;
        let added = Addition::new(draft, &settings, Secrets::InFiles)?;
        let before = match text.as_str() {
            "" => sections::HEADING.to_owned(),
            text if text.ends_with('\n') => text.to_owned(),
            text => format!("{text}\n"),
        };
        let write = || files::replace(&self.path, &format!("{before}\n{}", added.text));
        files::with_secrets(&settings.folder, &added.secrets, write).map(|()| added.pipeline)
    }
}
