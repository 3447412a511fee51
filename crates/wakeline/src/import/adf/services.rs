//! Linked services: where a database or a storage account is, and how to log in.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use wakeline_core::Result;

use super::resources::{Resource, unknown};
use crate::import::address::{Address, Engine};
use crate::import::draft::Draft;
use crate::import::fields::{Fields, member};
use crate::import::refusal;
use crate::import::section::{Section, Written};

/// What a CDC resource says about one of its connections.
pub(super) struct Service {
    pub name: String,
    /// As `AzureSqlDatabase`.
    pub kind: String,
    /// Its place and its properties, if the export has it.
    definition: Option<(String, Value)>,
}

/// Fills in each `@{linkedService().name}`. Text with any other expression becomes [`unknown`].
fn resolve(value: &Value, parameter: &impl Fn(&str) -> Option<String>) -> Value {
    static EXPRESSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"@\{linkedService\(\)\.(\w+)\}|^@linkedService\(\)\.(\w+)$").unwrap());
    match value {
        Value::String(text) => {
            let fill = |found: &Captures| {
                found.get(1).or(found.get(2)).and_then(|name| parameter(name.as_str())).unwrap_or(found[0].into())
            };
            let text = EXPRESSION.replace_all(text, fill);
            if text.starts_with('@') || text.contains("@{") { unknown() } else { text.into() }
        }
        Value::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), resolve(value, parameter))).collect(),
        other => other.clone(),
    }
}

/// A connection string may be wrapped as a `SecureString`.
fn connection_string(from: &mut Fields) -> Option<String> {
    let value = from.take("connectionString");
    value.as_str().or(value["value"].as_str()).filter(|text| text.contains('=')).map(String::from)
}

impl Service {
    pub fn of(connection: &mut Fields, known: &[Resource]) -> Result<Self> {
        connection.pass_over(&["type", "isInlineDataset"]);
        let reference = connection.take("linkedService");
        let name = member(&reference, "referenceName").as_str().or(reference["name"].as_str());
        let name = name.ok_or_else(|| refusal(format!("{} names no linked service", connection.place())))?;
        let inline = reference.get("properties").unwrap_or(&reference);
        let definition = match inline["typeProperties"].is_object() {
            true => Some((connection.at("linkedService"), inline)),
            false => {
                known.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| (it.place.clone(), &it.properties))
            }
        };
        let definition = definition.map(|(place, properties)| {
            let parameter = |name: &str| {
                let (given, usual) = (&reference["parameters"][name], &properties["parameters"][name]["defaultValue"]);
                let is_secret = properties["parameters"][name]["type"] == "SecureString";
                if given.is_null() { usual } else { given }.as_str().filter(|_| !is_secret).map(String::from)
            };
            (place, resolve(properties, &parameter))
        });
        let own_kind = definition.as_ref().and_then(|(_, properties)| properties["type"].as_str().map(String::from));
        let kind = connection.text("linkedServiceType")?.or(own_kind).unwrap_or_default();
        Ok(Self { name: name.into(), kind, definition })
    }

    pub fn is_sql_server(&self) -> bool {
        ["AzureSqlDatabase", "AzureSqlMI", "SqlServer"].iter().any(|kind| kind.eq_ignore_ascii_case(&self.kind))
    }

    pub fn is_storage(&self) -> bool {
        ["AzureBlobFS", "AzureBlobStorage"].iter().any(|kind| kind.eq_ignore_ascii_case(&self.kind))
    }

    /// Its `typeProperties`, which are empty if the export lacks it.
    fn properties(&self, draft: &Draft) -> Result<Fields> {
        let (place, properties) = self.definition.clone().unwrap_or_else(|| (self.name.clone(), Value::Null));
        let mut service = Fields::new(place, properties, &draft.notes)?;
        service.pass_over(&["name", "referenceName", "type", "version", "description", "annotations", "parameters"]);
        service.leave("connectVia", "Wakeline connects from its own machine, which must be able to reach it");
        service.object("typeProperties")
    }

    fn variable(&self, draft: &mut Draft, what: &str) -> Written {
        draft.variable(&format!("{}_{what}", self.name), &format!("the {what} of linked service {}", self.name))
    }

    /// Sets `url` and `password`.
    pub fn database(&self, section: &mut Section, draft: &mut Draft) -> Result<()> {
        let mut from = self.properties(draft)?;
        let mut address = match (connection_string(&mut from), from.text_if_shown("server")) {
            (Some(text), _) => Address::parse(&text, &from.at("connectionString"), &draft.notes)?,
            (None, Some(server)) if !from.peek("database").is_object() => Address::of_sql_server(&server),
            _ => {
                from.discard();
                let holds = format!("the address of linked service {}", self.name);
                section.set("url", Engine::SqlServer.variable(draft, &self.name, &holds));
                section.set("password", self.variable(draft, "password"));
                return Ok(());
            }
        };
        address.database = from.text_if_shown("database").or(address.database);
        address.user = from.text_if_shown("userName").or(address.user);
        for key in [
            "encrypt",
            "trustServerCertificate",
            "hostNameInCertificate",
            "applicationIntent",
            "connectTimeout",
            "multiSubnetFailover",
        ] {
            if let Some(value) = from.text(key)? {
                address.offer(key, &value, &from.at(key), &draft.notes);
            }
        }

        let login = from.word("authenticationType")?;
        // A password that was typed into the portal is exported only like this.
        let has_password = from.secret("password") | from.secret("encryptedCredential");
        let mut secret = Some("password");
        if login == "serviceprincipal" || from.has("servicePrincipalId") {
            address.user = from.text_if_shown("servicePrincipalId");
            address.set("authentication", "ActiveDirectoryServicePrincipal");
            // The server names its tenant at each login.
            from.pass_over(&["servicePrincipalKey", "servicePrincipalCredential", "tenant"]);
            if from.word("servicePrincipalCredentialType")? == "serviceprincipalcert" {
                from.note_left("servicePrincipalCredentialType", "Wakeline needs a client secret, not a certificate");
            }
            secret = Some("client secret");
        } else if login.ends_with("managedidentity") || login.is_empty() && address.user.is_none() && !has_password {
            if !address.is_managed() {
                address.set("authentication", "ActiveDirectoryManagedIdentity");
            }
            from.pass_over(&["credential"]);
            let reason = "Wakeline logs in as its own machine's managed identity, which needs the factory's rights";
            from.note_difference("authenticationType", reason);
            secret = None;
        } else if !matches!(&*login, "" | "sql") {
            from.note_left("authenticationType", "Wakeline needs a SQL login or Entra ID");
        }
        section.set("url", address.url(draft, &self.name, None));
        section.set_if_any("password", secret.map(|what| self.variable(draft, what)));
        Ok(())
    }

    /// The account's host, and the keys of `storage`.
    pub fn storage(&self, draft: &mut Draft) -> Result<(Written, Section)> {
        static HOST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^https://(\w+)\.(?:dfs|blob)\.([\w.]+)(?:[/?]|$)").unwrap());
        let mut from = self.properties(draft)?;
        let has_signature = from.has("sasUri") | from.secret("sasToken");
        let has_key = from.has("connectionString") | from.secret("accountKey") | from.secret("encryptedCredential");
        let url = from.take(from.among(["url", "serviceEndpoint", "sasUri"]));
        let from_url = url.as_str().or(url["value"].as_str()).and_then(|url| HOST.captures(url));
        let text = connection_string(&mut from).unwrap_or_default();
        let part = |key: &str| text.split(';').find_map(|pair| pair.trim().strip_prefix(key)?.strip_prefix('='));
        let suffix = part("EndpointSuffix").unwrap_or("core.windows.net");
        let host = match (from_url, part("AccountName")) {
            (Some(found), _) => Written::from(format!("{}.dfs.{}", &found[1], &found[2])),
            (None, Some(account)) => Written::from(format!("{account}.dfs.{suffix}")),
            (None, None) => Written(format!("{}.dfs.core.windows.net", self.variable(draft, "storage account").0)),
        };
        from.pass_over(&["accountKind", "authenticationType", "sasUri", "servicePrincipalCredentialType"]);

        let mut storage = Section::default();
        if from.has("servicePrincipalId") {
            from.pass_over(&["servicePrincipalKey", "servicePrincipalCredential"]);
            for (ours, theirs) in [("client_id", "servicePrincipalId"), ("tenant_id", "tenant")] {
                let value = from.text_if_shown(theirs).map(Written::from);
                storage.set(ours, value.unwrap_or_else(|| self.variable(draft, &ours.replace('_', " "))));
            }
            storage.set("client_secret", self.variable(draft, "client secret"));
        } else if has_signature {
            storage.set("sas_token", self.variable(draft, "SAS token"));
        } else if has_key {
            storage.set("account_key", self.variable(draft, "account key"));
        } else {
            from.pass_over(&["credential"]);
            let reason = "the export has none, so Wakeline uses the AZURE_ variables or its machine's managed identity";
            from.note_difference("login", reason);
        }
        Ok((host, storage))
    }
}
