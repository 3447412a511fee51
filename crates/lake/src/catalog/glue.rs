//! AWS Glue, which holds the location of each table's metadata.

use iceberg::spec::{PrimitiveType, TableMetadata, Type};
use serde_json::{Value, json};
use url::Url;
use wakeline_core::{Error, Result, TableName};

use super::Swap;
use super::http::{Reply, Request};
use super::login::Login;
use crate::errors::overtaken;
use crate::net::address;
use crate::storage::Keys;

const ABSENT: &str = "EntityNotFoundException";
const PRESENT: &str = "AlreadyExistsException";

pub(super) struct Glue {
    url: Url,
    login: Login,
}

impl Glue {
    pub fn new(url: Option<Url>, keys: &Keys) -> Result<Self> {
        let (login, region) = Login::aws("glue", keys, url.as_ref())?;
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        let usual = || address("region", &format!("https://glue.{region}.amazonaws.com{suffix}"));
        Ok(Self { url: url.map_or_else(usual, Ok)?, login })
    }

    fn call(&self, action: &str, body: Value) -> Result<Reply> {
        let mut request = Request::post(self.url.clone(), "application/x-amz-json-1.1", body.to_string());
        request.headers.push(("x-amz-target", format!("AWSGlue.{action}")));
        Request { is_repeatable: action.starts_with("Get"), ..request }.send(&self.login)
    }

    /// `None` if what it is about does not exist.
    fn call_if_there(&self, action: &str, body: Value) -> Result<Option<Value>> {
        match self.call(action, body)? {
            reply if reply.is_ok() => reply.json().map(Some),
            reply if reply.kind() == ABSENT => Ok(None),
            reply => Err(reply.refusal(action)),
        }
    }

    pub fn check(&self) -> Result<String> {
        self.call_if_there("GetDatabase", json!({"Name": "wakeline"})).map(|_| "logged in to Glue".into())
    }

    fn table(&self, name: &TableName) -> Result<Option<Value>> {
        Ok(self
            .call_if_there("GetTable", json!({"DatabaseName": name.schema, "Name": name.name}))?
            .map(|answer| answer["Table"].clone()))
    }

    pub fn metadata_location(&self, name: &TableName) -> Result<Option<String>> {
        let foreign = || {
            Error::blocked(
                format!("Glue's table {name} is not an Iceberg table"),
                "Give the pipeline another `namespace`.",
            )
        };
        self.table(name)?.map(|table| location_of(&table).map(String::from).ok_or_else(foreign)).transpose()
    }

    /// Points the table at `new` if it still points at `old`.
    pub fn swap(&self, name: &TableName, old: Option<&str>, new: &str, metadata: &TableMetadata) -> Result<Swap> {
        let found = self.table(name)?;
        if found.as_ref().map(location_of) != old.map(Some) {
            return Ok(Swap::Outdated);
        }
        let input = table_input(name, found.as_ref(), new, metadata);
        let mut body = json!({"DatabaseName": name.schema, "TableInput": input});
        let reply = match found {
            Some(found) => {
                let version =
                    found["VersionId"].as_str().ok_or_else(|| Error::passing("Glue gave no version of the table"))?;
                // Glue limits the versions that it keeps.
                (body["VersionId"], body["SkipArchive"]) = (version.into(), true.into());
                self.call("UpdateTable", body)?
            }
            None => self.require_database(&name.schema).and_then(|()| self.call("CreateTable", body))?,
        };
        match reply.kind().as_str() {
            _ if reply.is_ok() => Ok(Swap::Done),
            // Not `Outdated`, which would have the files removed: if a proxy sent it twice, the conflict is with itself.
            "ConcurrentModificationException" | PRESENT | ABSENT => Err(overtaken()),
            _ => Err(reply.refusal(format_args!("commit to {name}"))),
        }
    }

    fn require_database(&self, name: &str) -> Result<()> {
        if self.call_if_there("GetDatabase", json!({"Name": name}))?.is_some() {
            return Ok(());
        }
        let reply = self.call("CreateDatabase", json!({"DatabaseInput": {"Name": name}}))?;
        if reply.is_ok() || reply.kind() == PRESENT {
            Ok(())
        } else {
            Err(reply.refusal(format_args!("create database {name}")))
        }
    }

    /// Its files stay.
    pub fn remove(&self, name: &TableName) -> Result<()> {
        self.call_if_there("DeleteTable", json!({"DatabaseName": name.schema, "Name": name.name})).map(drop)
    }
}

fn location_of(table: &Value) -> Option<&str> {
    table["Parameters"]["metadata_location"].as_str()
}

/// Keeps what others have said about the table.
fn table_input(name: &TableName, found: Option<&Value>, location: &str, metadata: &TableMetadata) -> Value {
    let mut parameters = found.and_then(|found| found["Parameters"].as_object()).cloned().unwrap_or_default();
    parameters.extend(found.and_then(location_of).map(|old| ("previous_metadata_location".into(), old.into())));
    parameters.extend([("table_type".into(), "ICEBERG".into()), ("metadata_location".into(), location.into())]);
    let fields = metadata.current_schema().as_struct().fields().iter();
    let columns: Vec<Value> =
        fields.map(|field| json!({"Name": field.name, "Type": hive_type(&field.field_type)})).collect();
    let mut input = json!({
        "Name": name.name,
        "TableType": "EXTERNAL_TABLE",
        "Parameters": parameters,
        "StorageDescriptor": {"Location": metadata.location(), "Columns": columns},
    });
    for key in ["Description", "Owner"] {
        found.and_then(|found| found.get(key)).into_iter().for_each(|value| input[key] = value.clone());
    }
    input
}

/// Only for display: engines read the metadata.
fn hive_type(kind: &Type) -> String {
    match kind {
        Type::List(list) => format!("array<{}>", hive_type(&list.element_field.field_type)),
        Type::Primitive(PrimitiveType::Long) => "bigint".into(),
        Type::Primitive(PrimitiveType::Time) => "string".into(),
        Type::Primitive(PrimitiveType::Timestamptz) => "timestamp".into(),
        other => other.to_string().replace(' ', ""),
    }
}
