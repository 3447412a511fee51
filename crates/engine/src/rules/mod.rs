//! Which columns and rows of a table land, and in what form.
//!
//! [`Rules`] are the settings. Applied to a table's description they give a [`Choice`], and that gives the
//! [`Screen`] which every row passes before it is queued.

mod arrange;
mod choice;
mod column_filter;
mod condition;
mod literal;
mod mask;
mod names;
mod predicate;
mod screen;
mod section;
#[cfg(test)]
mod tests;
mod verdicts;

use std::collections::BTreeMap;
use std::sync::Arc;

use wakeline_core::{Error, Result, Selection, TableName};

pub use self::choice::Choice;
pub use self::column_filter::ColumnFilter;
use self::mask::{Mask, MaskKey};
pub(crate) use self::screen::Screen;
pub use self::section::TableRules;

#[derive(Default)]
pub struct Rules {
    column_filter: ColumnFilter,
    /// The most specific last.
    sections: Vec<Section>,
    mask_key: Option<Arc<MaskKey>>,
    /// Those that pipelines with these same rules follow.
    databases: Vec<String>,
}

struct Section {
    glob: String,
    tables: Selection,
    rules: TableRules,
}

impl Section {
    /// A glob of three parts names the database too.
    fn matches(&self, database: &str, table: &TableName) -> bool {
        let qualified = || TableName::new(format!("{database}.{}", table.schema), &table.name);
        self.tables.matches(table) || self.glob.matches('.').count() > 1 && self.tables.matches(&qualified())
    }
}

impl Rules {
    /// `sections` go by a table's name or a glob.
    pub fn new(
        column_filter: ColumnFilter,
        sections: BTreeMap<String, TableRules>,
        mask_key: Option<&str>,
    ) -> Result<Self> {
        let hashing = sections.iter().find(|(_, rules)| rules.masks.values().any(|mask| *mask == Mask::Hash));
        if let (Some((glob, _)), None) = (hashing, mask_key) {
            return Err(Error::settings(
                format!("section {glob:?} has a hash mask, but the pipeline has no `mask_key`"),
                "Give it a long random secret, as in mask_key = \"${MASK_KEY}\".",
            ));
        }
        let section = |(glob, rules): (String, TableRules)| Section {
            tables: Selection::new(Some(std::slice::from_ref(&glob)), &[]),
            glob,
            rules,
        };
        let mut sections: Vec<Section> = sections.into_iter().map(section).collect();
        sections.sort_by_key(|Section { glob, .. }| {
            (!glob.contains(['*', '?']), glob.chars().filter(|&c| c != '*').count())
        });
        Ok(Self {
            column_filter,
            sections,
            mask_key: mask_key.map(|key| Arc::new(MaskKey::new(key))),
            databases: Vec::new(),
        })
    }

    pub fn spanning(self, databases: Vec<String>) -> Self {
        Self { databases, ..self }
    }

    /// A message for each column filter entry and each section that matches none of `tables`.
    pub fn unmatched(&self, database: &str, tables: &[&TableName]) -> Vec<String> {
        let idle = self.sections.iter().filter(|section| !tables.iter().any(|table| section.matches(database, table)));
        let is_elsewhere = |glob: &str| {
            let named = glob.split_once('.').map_or("", |(first, _)| first);
            named != database && self.databases.iter().any(|other| other == named)
        };
        let idle = idle.filter(|section| !is_elsewhere(&section.glob));
        let sections = idle.map(|section| format!("table section {:?} matches no table", section.glob));
        self.column_filter.unmatched(database, tables).into_iter().chain(sections).collect()
    }
}
