//! Where the server is and how to log in, from a URL, a JDBC URL or an ADO.NET connection string.
//!
//! No error quotes the text, as any part of a wrongly quoted one may be a password.

use std::path::PathBuf;

use mssql_tds::connection::client_context::{ClientContext, TdsAuthenticationMethod, VectorVersion};
use mssql_tds::core::{EncryptionOptions, EncryptionSetting};
use mssql_tds::message::login_options::ApplicationIntent;
use wakeline_core::{Error, Result};

use crate::connection_string::{self, SEE_MANUAL};
use crate::entra::{Credential, Tokens};

/// They concern a client's own pooling and statements.
const IGNORED: [&str; 14] = [
    "multipleactiveresultsets",
    "persistsecurityinfo",
    "pooling",
    "minpoolsize",
    "maxpoolsize",
    "connectretrycount",
    "connectretryinterval",
    "commandtimeout",
    "querytimeout",
    "sockettimeout",
    "sendstringparametersasunicode",
    "selectmethod",
    "responsebuffering",
    "packetsize",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Login {
    Password,
    ServicePrincipal,
    ManagedIdentity,
    AccessToken,
}

#[derive(Clone)]
pub struct Options {
    host: String,
    port: Option<u16>,
    instance: Option<String>,
    database: String,
    user: String,
    /// Or the client secret, or the access token.
    password: String,
    login: Login,
    encryption: EncryptionOptions,
    is_read_only: bool,
    multi_subnet: Option<bool>,
    application: String,
    timeout_seconds: u32,
    tokens: Tokens,
}

impl Options {
    pub fn accepts(text: &str) -> bool {
        connection_string::accepts(text)
    }

    /// `database` and `password` replace those of the text.
    pub fn parse(text: &str, database: Option<&str>, password: Option<&str>) -> Result<Self> {
        let mut options = Self {
            host: String::new(),
            port: None,
            instance: None,
            database: String::new(),
            user: String::new(),
            password: String::new(),
            login: Login::Password,
            encryption: EncryptionOptions { mode: EncryptionSetting::Required, ..EncryptionOptions::new() },
            is_read_only: false,
            multi_subnet: None,
            application: "wakeline".into(),
            timeout_seconds: 15,
            tokens: Tokens::default(),
        };
        for (key, value) in connection_string::pairs(text)? {
            options.set(&key.to_lowercase().replace([' ', '_'], ""), value)?;
        }
        options.database = database.map_or(options.database, String::from);
        options.password = password.map_or(options.password, String::from);
        options.require_whole().map(|()| options)
    }

    fn set(&mut self, key: &str, value: String) -> Result<()> {
        let wrong =
            |expected: &str| Error::settings(format!("the URL has a wrong `{key}`"), format!("Use {expected}."));
        let word = value.to_lowercase().replace(' ', "");
        let flag = || match &*word {
            "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err(wrong("true or false")),
        };
        match key {
            "server" | "datasource" | "address" | "addr" | "networkaddress" | "servername" => {
                let address =
                    value.get(..4).filter(|start| start.eq_ignore_ascii_case("tcp:")).map_or(&*value, |_| &value[4..]);
                let (address, port) =
                    address.split_once(',').map_or((address, None), |(rest, port)| (rest, Some(port)));
                let (host, instance) =
                    address.split_once('\\').map_or((address, None), |(host, name)| (host, Some(name)));
                self.host = match host.trim() {
                    "." | "(local)" => "localhost".into(),
                    host => host.trim_matches(['[', ']']).into(),
                };
                port.map_or(Ok(()), |port| self.set("port", port.trim().into()))?;
                instance.map_or(Ok(()), |name| self.set("instance", name.into()))?;
            }
            "port" | "portnumber" => {
                self.port = Some(value.parse().map_err(|_| wrong("a number, and quote any password"))?)
            }
            "instance" | "instancename" => self.instance = Some(value),
            "database" | "databasename" | "initialcatalog" => self.database = value,
            "user" | "userid" | "uid" | "username" | "msiclientid" => self.user = value,
            "password" | "pwd" => self.password = value,
            "accesstoken" => (self.login, self.password) = (Login::AccessToken, value),
            "authentication" | "fedauth" => {
                self.login = match word.trim_start_matches("activedirectory") {
                    "sqlpassword" | "notspecified" => Login::Password,
                    "serviceprincipal" => Login::ServicePrincipal,
                    "managedidentity" | "msi" => Login::ManagedIdentity,
                    "accesstoken" => Login::AccessToken,
                    _ => Err(wrong(
                        "SqlPassword, ActiveDirectoryServicePrincipal, ActiveDirectoryManagedIdentity or AccessToken",
                    ))?,
                }
            }
            "integratedsecurity" | "trustedconnection" if flag() != Ok(false) => {
                return Err(Error::settings("Windows authentication is not supported", "Use a SQL login or Entra ID."));
            }
            "integratedsecurity" | "trustedconnection" => {}
            "encrypt" => {
                self.encryption.mode = match &*word {
                    "strict" => EncryptionSetting::Strict,
                    "true" | "yes" | "mandatory" => EncryptionSetting::Required,
                    "false" | "no" | "optional" => EncryptionSetting::PreferOff,
                    _ => Err(wrong("true, false or strict"))?,
                }
            }
            "trustservercertificate" => self.encryption.trust_server_certificate = flag()?,
            // Azure's portal writes a wildcard for the certificate's own name, which is what is checked anyway.
            "hostnameincertificate" => {
                self.encryption.host_name_in_cert = Some(value).filter(|name| !name.starts_with("*."))
            }
            "servercertificate" => self.encryption.server_certificate = Some(PathBuf::from(value)),
            "applicationintent" if word == "readonly" || word == "readwrite" => self.is_read_only = word == "readonly",
            "applicationintent" => Err(wrong("ReadOnly or ReadWrite"))?,
            "multisubnetfailover" => self.multi_subnet = Some(flag()?),
            "applicationname" | "app" | "appname" => self.application = value,
            "connecttimeout" | "connectiontimeout" | "logintimeout" | "timeout" => {
                self.timeout_seconds = value.parse().map_err(|_| wrong("a number of seconds"))?
            }
            _ if IGNORED.contains(&key) => {}
            _ => Err(Error::settings("the URL has an option that Wakeline does not know", SEE_MANUAL))?,
        }
        Ok(())
    }

    fn require_whole(&self) -> Result<()> {
        let lacks = |what: &str| Err(Error::settings(format!("the URL lacks {what}"), SEE_MANUAL));
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || ".-_:$#%".contains(c));
        if self.host.is_empty() || !is_name(&self.host) || !self.instance.as_deref().is_none_or(is_name) {
            lacks("a valid host")
        } else if self.database.is_empty() {
            lacks("a database")
        } else if self.user.is_empty() && matches!(self.login, Login::Password | Login::ServicePrincipal) {
            lacks("a user")
        } else if self.login != Login::Password && self.encryption.mode == EncryptionSetting::PreferOff {
            Err(Error::settings("an Entra ID token must not travel unencrypted", "Remove encrypt=false."))
        } else {
            Ok(())
        }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    pub(crate) fn uses_entra(&self) -> bool {
        self.login != Login::Password
    }

    pub fn with_database(&self, database: &str) -> Self {
        Self { database: database.into(), ..self.clone() }
    }

    /// For messages. A port wins over an instance's name.
    pub fn server(&self) -> String {
        match (self.port, &self.instance) {
            (None, Some(instance)) => format!("{}\\{instance}", self.host),
            (port, _) => format!("{},{}", self.host, port.unwrap_or(1433)),
        }
    }

    pub(crate) fn address(&self) -> String {
        format!("tcp:{}", self.server())
    }

    pub(crate) fn token_trouble(&self) -> Option<Error> {
        self.tokens.take_trouble()
    }

    pub(crate) fn context(&self) -> ClientContext {
        let mut context = ClientContext::with_data_source(&self.address());
        context.database.clone_from(&self.database);
        context.application_name.clone_from(&self.application);
        context.encryption_options = self.encryption.clone();
        context.multi_subnet_failover = self.multi_subnet;
        context.connect_timeout = self.timeout_seconds;
        context.packet_size = 16_000;
        context.vector_version = VectorVersion::Off;
        // A session that came back unnoticed could be in a restored database, or have lost its snapshot.
        context.connect_retry_count = 0;
        if self.is_read_only {
            context.application_intent = ApplicationIntent::ReadOnly;
        }
        let (client, secret) = (self.user.clone(), self.password.clone());
        let (method, credential) = match self.login {
            Login::Password => {
                (context.user_name, context.password) = (client, secret);
                return context;
            }
            Login::AccessToken => {
                (context.tds_authentication_method, context.access_token) =
                    (TdsAuthenticationMethod::AccessToken, Some(secret));
                return context;
            }
            Login::ServicePrincipal => {
                (TdsAuthenticationMethod::ActiveDirectoryServicePrincipal, Credential::Secret { client, secret })
            }
            Login::ManagedIdentity => {
                (TdsAuthenticationMethod::ActiveDirectoryManagedIdentity, Credential::Managed { client })
            }
        };
        context.tds_authentication_method = method.clone();
        context.auth_method_map.insert(method, Box::new(self.tokens.factory(credential)));
        context
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn brief(text: &str) -> String {
        let options = Options::parse(text, None, None).unwrap();
        format!(
            "{} {} {} {} {:?}",
            options.server(),
            options.database,
            options.user,
            options.password,
            options.encryption.mode
        )
    }

    #[test]
    fn reads_each_spelling() {
        for (text, expected) in [
            ("sqlserver://u:p%40%3B@h/shop", "h,1433 shop u p@; Required"),
            ("mssql://u:p@ss@[::1]:7/shop?encrypt=strict", "::1,7 shop u p@ss Strict"),
            ("sqlserver://u:p@h/EXPRESS?database=shop", "h\\EXPRESS shop u p Required"),
            ("sqlserver://u:p@h\\EXPRESS/shop?encrypt=false", "h\\EXPRESS shop u p PreferOff"),
            ("jdbc:sqlserver://h:7;databaseName=shop;user=u;password={a;}}b};", "h,7 shop u a;}b Required"),
            ("jdbc:sqlserver://;serverName=h;instanceName=I;database=shop;user=u", "h\\I shop u  Required"),
            (
                " Server=tcp:h,7; Initial Catalog=shop;Persist Security Info=False;User ID=u;Password='it''s; \"x\"';Encrypt=True",
                "h,7 shop u it's; \"x\" Required",
            ),
            (
                "Data Source=.\\I;Database=shop;Authentication=\"Active Directory Managed Identity\"",
                "localhost\\I shop   Required",
            ),
        ] {
            assert!(Options::accepts(text), "{text}");
            assert_eq!(brief(text), expected);
        }
    }

    #[test]
    fn no_error_shows_a_password() {
        for text in [
            "sqlserver://u:hunter2/x@h/shop?x",
            "sqlserver://u:hunter2@h",
            "sqlserver://u:hunter2",
            "Server=h;Database=d;User=u;Password=a;hunter2=b",
            "Server=h;Database=d;User=u;Password='hunter2",
            "jdbc:sqlserver://h;database=d;user=u;password=a;hunter2",
            "Server=h;Database=d;AccessToken=hunter2;Encrypt=no",
        ] {
            let error = Options::parse(text, None, None).err().expect(text).to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn fuzzed_connection_strings() {
        let samples = [
            "sqlserver://u:p%40%3B@[::1]:7/I?database=shop&encrypt=strict&connect+timeout=5",
            "jdbc:sqlserver://h\\I:7;databaseName=shop;user=u;password={a;}}b};",
            " Server=tcp:h,7; Initial Catalog=shop;User ID=u;Password='it''s; \"x\"';Encrypt=True",
        ];
        wakeline_fuzz::Fuzz::of(samples).text(|text| {
            let quoted = format!("Server=h;Database=d;User=u;Password='{}'", text.replace('\'', "''"));
            assert_eq!(Options::parse(&quoted, None, None).unwrap().password, text);
            Options::accepts(text) & Options::parse(text, None, None).is_ok()
        });
    }
}
