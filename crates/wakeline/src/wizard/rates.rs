//! Puts new rates into the settings' text, touching only the values that differ.

use toml_edit::{DocumentMut, Item, Table, TableLike};
use wakeline_core::{Error, Result};
use wakeline_meter::Rates;

use crate::settings::spelling::unexpanded;

pub(super) fn rewrite(text: &str, rates: &Rates) -> Result<String> {
    // The text has been read as settings, and the error would quote a line of it.
    let mut document: DocumentMut = text.parse().map_err(|_| Error::internal("the settings cannot be edited"))?;
    let rates = Rates { currency: rates.currency.as_deref().map(unexpanded), ..rates.clone() };
    let wanted =
        toml_edit::ser::to_document(&rates).map_err(|error| Error::settings(error.to_string(), "Correct it."))?;
    merge_section(document.as_table_mut(), "rates", wanted.as_table());
    Ok(document.to_string())
}

fn merge_section(parent: &mut dyn TableLike, name: &str, wanted: &dyn TableLike) {
    if !parent.contains_key(name) {
        let mut section = Table::new();
        section.set_implicit(!wanted.is_empty() || name == "connectors");
        parent.insert(name, Item::Table(section));
    }
    let Some(own) = parent.get_mut(name).and_then(Item::as_table_like_mut) else { return };
    let gone: Vec<String> = own.iter().map(|(key, _)| key.to_owned()).filter(|key| !wanted.contains_key(key)).collect();
    gone.iter().for_each(|key| drop(own.remove(key)));
    for (key, item) in wanted.iter() {
        match (item.as_table_like(), own.get_mut(key).and_then(Item::as_value_mut), item.as_value()) {
            (Some(section), ..) => merge_section(own, key, section),
            (None, Some(old), Some(new)) if number(old).is_some() && number(old) == number(new) => {}
            (None, Some(old), Some(new)) => {
                let comments = old.decor().clone();
                *old = new.clone();
                *old.decor_mut() = comments;
            }
            _ => drop(own.insert(key, item.clone())),
        }
    }
}

fn number(value: &toml_edit::Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}
