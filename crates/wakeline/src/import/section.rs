//! A section of the settings. Text that is put in it stays text: only a [`Written`] can name a variable.

use toml_edit::{Array, Item, Table};

use crate::settings::spelling::unexpanded;

/// A string as the settings file has it.
#[derive(Clone)]
pub(super) struct Written(pub String);

impl<T: AsRef<str>> From<T> for Written {
    fn from(text: T) -> Self {
        Self(unexpanded(text.as_ref()))
    }
}

#[derive(Clone)]
pub(super) struct Section(pub Table);

impl Default for Section {
    fn default() -> Self {
        let mut table = Table::new();
        table.set_implicit(true);
        Self(table)
    }
}

impl Section {
    pub fn of_type(kind: &str) -> Self {
        let mut section = Self::default();
        section.set("type", kind);
        section
    }

    pub fn set(&mut self, key: &str, text: impl Into<Written>) {
        self.0.insert(key, toml_edit::value(text.into().0));
    }

    pub fn set_if_any(&mut self, key: &str, text: Option<impl Into<Written>>) {
        text.into_iter().for_each(|text| self.set(key, text));
    }

    pub fn set_number(&mut self, key: &str, number: i64) {
        self.0.insert(key, toml_edit::value(number));
    }

    /// Unless it is empty.
    pub fn set_list(&mut self, key: &str, items: &[impl AsRef<str>]) {
        let mut list: Array = items.iter().map(|item| unexpanded(item.as_ref())).collect();
        if list.to_string().len() > 80 {
            list.iter_mut().for_each(|item| item.decor_mut().set_prefix("\n    "));
            list.set_trailing_comma(true);
            list.set_trailing("\n");
        }
        if !list.is_empty() {
            self.0.insert(key, toml_edit::value(list));
        }
    }

    /// Unless it is empty.
    pub fn nest(&mut self, key: &str, inner: Self) {
        if !inner.0.is_empty() {
            self.0.insert(key, Item::Table(inner.0));
        }
    }

    pub fn text(&self) -> String {
        toml_edit::DocumentMut::from(self.0.clone()).to_string()
    }
}
