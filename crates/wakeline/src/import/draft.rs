//! The settings that an import is putting together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::Value;
use wakeline_core::{Error, Result};

use super::notes::Notes;
use super::refusal;
use super::section::{Section, Written};
use crate::settings::Settings;
use crate::settings::spelling::free_name;

#[derive(Clone, Serialize)]
pub struct Variable {
    pub name: String,
    pub holds: String,
    /// Stands for its value when the settings are tried.
    #[serde(skip)]
    sample: String,
}

impl Variable {
    pub fn line(&self) -> String {
        format!("{}: {}", self.name, self.holds)
    }
}

#[derive(Clone)]
pub(super) struct Draft {
    pub notes: Notes,
    file: PathBuf,
    chosen_name: Option<String>,
    jobs: BTreeSet<String>,
    /// By kind, then by name.
    sections: BTreeMap<Kind, BTreeMap<String, Section>>,
    variables: Vec<Variable>,
    /// By the file's name.
    column_filters: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Source,
    Destination,
    Pipeline,
}

/// Fit for a section, a file and, in upper case, a variable.
fn plain(text: &str) -> String {
    let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words.join("_").to_lowercase().chars().take(60).collect::<String>() {
        name if name.starts_with(char::is_alphabetic) => name,
        name => format!("imported_{name}").trim_end_matches('_').into(),
    }
}

impl Draft {
    pub fn new(file: &Path, chosen_name: Option<&str>, notes: &Notes) -> Self {
        let (jobs, sections, variables, column_filters) = Default::default();
        let (notes, file, chosen_name) = (notes.clone(), file.into(), chosen_name.map(String::from));
        Self { notes, file, chosen_name, jobs, sections, variables, column_filters }
    }

    pub fn pipelines(&self) -> Vec<String> {
        self.sections.get(&Kind::Pipeline).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// What the sections and variables of a job are named after.
    pub fn job_name(&mut self, own: &str) -> String {
        let name = free_name(&self.chosen_name.clone().unwrap_or_else(|| plain(own)), |name| self.jobs.contains(name));
        self.jobs.insert(name.clone());
        name
    }

    /// A reference to a variable, which `holds` tells from all others.
    pub fn variable(&mut self, wanted: &str, holds: &str) -> Written {
        self.variable_like(wanted, holds, str::to_owned)
    }

    /// `sample` gives a value of the right form, from a word that no other variable has.
    pub fn variable_like(&mut self, wanted: &str, holds: &str, sample: impl Fn(&str) -> String) -> Written {
        let is_anothers = |name: &str| self.variables.iter().any(|known| known.name == name && known.holds != holds);
        let name = free_name(&plain(wanted).to_uppercase(), is_anothers);
        if self.variables.iter().all(|known| known.name != name) {
            let sample = sample(&format!("sample{}", self.variables.len()));
            self.variables.push(Variable { name: name.clone(), holds: holds.into(), sample });
        }
        Written(format!("${{{name}}}"))
    }

    /// Returns the name that it got. An equal section of that name serves for both.
    pub fn add(&mut self, kind: Kind, wanted: &str, section: Section) -> String {
        let wanted = if self.chosen_name.as_deref() == Some(wanted) { wanted.into() } else { plain(wanted) };
        let sections = self.sections.entry(kind).or_default();
        let name = free_name(&wanted, |name| sections.get(name).is_some_and(|known| known.text() != section.text()));
        sections.insert(name.clone(), section);
        name
    }

    /// Returns its path from the folder of the settings.
    pub fn add_column_filter(&mut self, pipeline: &str, entries: Vec<Value>) -> String {
        let stem = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let file = |name: &str| format!("{stem}.{name}.columns.json");
        let file = file(&free_name(&plain(pipeline), |name| self.column_filters.contains_key(&file(name))));
        self.column_filters.insert(file.clone(), format!("{:#}\n", Value::from(entries)));
        file
    }

    /// Keeps what `job` adds only if it succeeds and the settings then load. Otherwise the job is listed as a whole.
    pub fn attempt(&mut self, place: &str, job: impl FnOnce(&mut Self) -> Result<()>) {
        let (before, report) = (self.clone(), self.notes.report());
        if let Err(error) = job(self).and_then(|()| self.load()) {
            *self = before;
            self.notes.go_back_to(report);
            let remedy = error.remedy.map(|remedy| format!(". {}", remedy.trim_end_matches('.'))).unwrap_or_default();
            self.notes.leave(place, &format!("left out, since {}{remedy}", error.cause));
        }
    }

    fn text(&self) -> String {
        let mut all = Section::default();
        for (kind, sections) in &self.sections {
            let mut group = Section::default();
            sections.iter().for_each(|(name, section)| group.nest(name, section.clone()));
            all.nest(["sources", "destinations", "pipelines"][*kind as usize], group);
        }
        all.text()
    }

    pub fn files(&self, comments: &str) -> Vec<(PathBuf, String)> {
        let filters = self.column_filters.iter().map(|(name, text)| (self.file.with_file_name(name), text.clone()));
        std::iter::once((self.file.clone(), format!("{comments}\n{}", self.text()))).chain(filters).collect()
    }

    /// The text, with a sample in place of each variable.
    pub fn with_samples(text: &str, variables: &[Variable]) -> String {
        variables.iter().fold(text.into(), |text, it| text.replace(&format!("${{{}}}", it.name), &it.sample))
    }

    fn load(&self) -> Result<()> {
        static TRIED_LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^.*?tried\.toml:\d+: ").unwrap());
        let unwritable = |error| Error::io("write a temporary file", &error);
        let folder = tempfile::tempdir().map_err(unwritable)?;
        for (name, text) in &self.column_filters {
            std::fs::write(folder.path().join(name), text).map_err(unwritable)?;
        }
        let text = Self::with_samples(&self.text(), &self.variables);
        let loaded = Settings::parse(&text, &folder.path().join("tried.toml")).and_then(Settings::without_conflicts);
        loaded.map(drop).map_err(|error| refusal(TRIED_LINE.replace(&error.cause, "")))
    }
}
