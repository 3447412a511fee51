//! Finds the CDC resources and linked services in a factory's repository, an ARM template, or a reply of Azure's API.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::import::documents::Document;
use crate::import::fields::{items, member};
use crate::import::notes::Notes;

pub(super) struct Resource {
    pub name: String,
    /// For notes.
    pub place: String,
    pub properties: Value,
}

#[derive(Default)]
pub(super) struct Resources {
    pub captures: Vec<Resource>,
    /// Those of the named files come first.
    pub services: Vec<Resource>,
}

const NEITHER: &str = "it is neither a CDC resource nor a linked service";

/// Stands for a value that only a deployment or a run knows.
pub(super) fn unknown() -> Value {
    json!({"is_unknown": true})
}

/// The values of an ARM template's parameters.
struct Parameters<'a> {
    template: &'a Document,
    documents: &'a [Document],
}

impl Parameters<'_> {
    /// From the parameter files beside the template if they agree, and otherwise the template's default.
    fn get(&self, name: &str) -> Value {
        let near = self.documents.iter().filter(|document| document.folder() == self.template.folder());
        let given = near.map(|document| (document.is_named, &member(&document.value["parameters"], name)["value"]));
        let mut given: Vec<(bool, &Value)> = given.filter(|(_, value)| !value.is_null()).collect();
        if given.iter().any(|(is_named, _)| *is_named) {
            given.retain(|(is_named, _)| *is_named);
        }
        given.dedup();
        match given[..] {
            [(_, value)] if value != "" => value.clone(),
            [] | [_] => Some(member(&self.template.value["parameters"], name)["defaultValue"].clone())
                .filter(|value| !value.is_null() && value != "")
                .unwrap_or_else(unknown),
            _ => unknown(),
        }
    }

    fn resolve(&self, value: &Value) -> Value {
        static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\[parameters\('([^']*)'\)\]$").unwrap());
        match value {
            Value::String(text) if text.starts_with('[') && text.ends_with(']') => match PARAMETER.captures(text) {
                Some(found) => self.get(&found[1]),
                None if text.starts_with("[[") => text[1..].into(),
                None => unknown(),
            },
            Value::Array(items) => items.iter().map(|item| self.resolve(item)).collect(),
            Value::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), self.resolve(value))).collect(),
            other => other.clone(),
        }
    }
}

/// In a template it is `[concat(parameters('factoryName'), '/orders')]`.
fn short_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name).trim_end_matches("')]")
}

impl Resources {
    pub fn find(documents: &[Document], notes: &Notes) -> Self {
        let mut resources = Self::default();
        for document in documents {
            let parameters = Parameters { template: document, documents };
            let is_template = document.value["resources"].is_array();
            let found = resources.gather(document, &document.value, is_template.then_some(&parameters), notes);
            if document.is_named && !found && !is_template && !document.value["parameters"].is_object() {
                notes.leave(&document.name, NEITHER);
            }
        }
        resources
    }

    /// Returns whether it found any.
    fn gather(&mut self, document: &Document, value: &Value, parameters: Option<&Parameters>, notes: &Notes) -> bool {
        let properties = value.get("properties").unwrap_or(value);
        let stem = document.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = value["name"].as_str().map_or(&*stem, short_name);
        let resource = || Resource {
            name: name.into(),
            place: format!("{} > {name}", document.name),
            properties: parameters.map_or_else(|| properties.clone(), |parameters| parameters.resolve(properties)),
        };
        // Datasets and triggers have a type and its properties too.
        let kind = value["type"].as_str().filter(|kind| kind.contains('/')).map(str::to_lowercase);
        let is_service = kind.map_or_else(
            || properties["type"].is_string() && properties["linkedServiceName"].is_null(),
            |kind| kind.ends_with("/linkedservices"),
        );
        if !member(properties, "sourceConnectionsInfo").is_null() {
            self.captures.extend(document.is_named.then(resource));
            true
        } else if is_service && properties["typeProperties"].is_object() {
            self.services.push(resource());
            true
        } else {
            if document.is_named && parameters.is_some() && value["name"].is_string() && value["resources"].is_null() {
                notes.leave(&resource().place, NEITHER);
            }
            let inner = [value, &value["value"], &value["resources"]].into_iter().flat_map(items);
            inner.filter(|inner| self.gather(document, inner, parameters, notes)).count() > 0
        }
    }
}
