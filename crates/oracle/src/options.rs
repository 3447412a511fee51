//! Where the database is, and how to log in.

use percent_encoding::percent_decode_str;
use wakeline_core::{Error, Result};

const FORMS: &str = "Write oracle://user:password@host:1521/service, or jdbc:oracle:thin:user/password@ and then an Easy \
                     Connect string, a descriptor or a TNS alias.";

/// Has no `Debug`, as it holds passwords.
#[derive(Clone, Default)]
pub struct Options {
    user: String,
    password: String,
    /// As the driver takes it.
    address: String,
    host: String,
    port: String,
    service: String,
    /// The container to move to after logging in.
    container: Option<String>,
    wallet: Option<String>,
    wallet_password: Option<String>,
    tns_admin: Option<String>,
}

/// Never quotes the URL: a mistake in it may put the password anywhere.
fn refusal(cause: &str) -> Error {
    Error::settings(format!("the Oracle URL {cause}"), FORMS)
}

fn decoded(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| refusal("has an escape that is not UTF-8"))?.into())
}

fn unquoted(text: &str) -> Option<&str> {
    text.strip_prefix('"')?.strip_suffix('"')
}

impl Options {
    pub fn accepts(url: &str) -> bool {
        url.starts_with("oracle:") || url.starts_with("jdbc:oracle:")
    }

    /// `database` names a container other than the service's own. `password` replaces the URL's.
    pub fn parse(url: &str, database: Option<&str>, password: Option<&str>) -> Result<Self> {
        let as_url = url.strip_prefix("oracle://");
        let rest = as_url.or(url.strip_prefix("jdbc:oracle:thin:")).or(url.strip_prefix("oracle:"));
        let rest = rest.ok_or_else(|| refusal("is not for the thin driver"))?;
        // A parameter may have an @ too, and a password a question mark.
        let login_end = rest.find("\"@").or(rest.find('@'));
        let before_parameters = login_end.and_then(|at| Some(at + rest[at..].find('?')?)).unwrap_or(rest.len());
        let (login, place) = match rest[..before_parameters].rfind('@') {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => ("", rest),
        };
        let (user, own) = login.split_once(if as_url.is_some() { ':' } else { '/' }).unwrap_or((login, ""));
        let mut options = Self { container: database.map(String::from), ..Self::default() };
        (options.user, options.password) = match as_url {
            Some(_) => (decoded(user)?, decoded(own)?),
            None => (user.into(), unquoted(own).unwrap_or(own).into()),
        };
        options.read_place(place)?;
        options.password = password.map_or(options.password, String::from);
        if options.user.is_empty() {
            return Err(refusal("names no user"));
        }
        options.config().map(|_| options)
    }

    fn read_place(&mut self, place: &str) -> Result<()> {
        let (address, parameters) = place.split_once('?').unwrap_or((place, ""));
        let (address, mut protocol, mut passed_on) = (address.trim_start_matches("//"), None, Vec::new());
        for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').ok_or_else(|| refusal("has a parameter without a value"))?;
            match &*key.to_ascii_lowercase() {
                "user" => self.user = decoded(value)?,
                "password" => self.password = decoded(value)?,
                "wallet_location" => self.wallet = Some(decoded(value)?),
                "wallet_password" => self.wallet_password = Some(decoded(value)?),
                "tns_admin" => self.tns_admin = Some(decoded(value)?),
                "protocol" if ["tcp", "tcps"].contains(&value) => protocol = Some(value),
                "connect_timeout"
                | "expire_time"
                | "retry_count"
                | "retry_delay"
                | "sdu"
                | "ssl_server_cert_dn"
                | "ssl_server_dn_match"
                | "transport_connect_timeout" => passed_on.push(parameter),
                // A misspelt `protocol` would send everything in the clear.
                _ => {
                    let remedy = "Use protocol=tcps, wallet_location, wallet_password, tns_admin, user or password.";
                    return Err(Error::settings("the Oracle URL has a parameter that is not known", remedy));
                }
            }
        }
        let address = match address.split(':').collect::<Vec<_>>()[..] {
            // JDBC's oldest form, which Easy Connect lacks.
            [host, port, sid] if !address.contains(['/', '(', '[']) => {
                let protocol = protocol.unwrap_or("tcp");
                format!(
                    "(DESCRIPTION=(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={port}))(CONNECT_DATA=(SID={sid})))"
                )
            }
            _ => protocol.map_or(address.to_owned(), |protocol| format!("{protocol}://{address}")),
        };
        self.address = if passed_on.is_empty() { address } else { format!("{address}?{}", passed_on.join("&")) };

        let descriptor = self.config()?.get_connect_descriptor();
        let part = |key: &str| Some(descriptor.split_once(&format!("({key}="))?.1.split_once(')')?.0.to_owned());
        self.host = part("HOST").ok_or_else(|| refusal("names no host"))?;
        self.port = part("PORT").unwrap_or_else(|| "1521".into());
        let service = part("SERVICE_NAME").or(part("SID")).ok_or_else(|| refusal("names no service"))?;
        self.service = service.split('.').next().unwrap_or_default().to_uppercase();
        self.wallet = self.wallet.take().or(part("MY_WALLET_DIRECTORY"));
        if self.wallet.is_some() && !part("PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("tcps")) {
            return Err(Error::settings("the Oracle URL has a wallet, but does not ask for TLS", "Add protocol=tcps."));
        }
        Ok(())
    }

    pub(crate) fn config(&self) -> Result<oracledb::Config> {
        let mut config = oracledb::Config::default().set_credentials(&self.user, &self.password);
        // The driver has been seen to lose its place in the replies to cached statements.
        config = config.set_stmtcachesize(0);
        if let Some(folder) = &self.tns_admin {
            config = config.set_config_dir(folder);
        }
        if let Some(folder) = &self.wallet {
            config = config.set_wallet_location(folder);
        }
        if let Some(password) = &self.wallet_password {
            config = config.set_wallet_password(password);
        }
        let config = crate::errors::guarded(|| config.set_program("wakeline")?.set_connect_string(&self.address));
        config.map_err(|_| refusal("has an address that cannot be read, or an alias that tnsnames.ora lacks"))
    }

    /// As the dictionary spells it.
    pub fn user(&self) -> String {
        unquoted(&self.user).map_or_else(|| self.user.to_uppercase(), String::from)
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn server(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The first part of a three-part name: the container, or else the service without its domain.
    pub fn database(&self) -> &str {
        self.container.as_ref().unwrap_or(&self.service)
    }

    pub(crate) fn container(&self) -> Option<&str> {
        self.container.as_deref().filter(|container| *container != self.service)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_names_the_same_place() {
        for url in [
            "oracle://scott:p%40ss@db:1522/orcl.example.com",
            "oracle://scott:p@ss@db:1522/orcl?protocol=tcps&wallet_location=/a@b",
            "oracle://db:1522/orcl?user=scott&password=p%40ss",
            "oracle:scott/p@ss@tcps://db:1522/orcl?retry_count=2",
            "jdbc:oracle:thin:scott/\"p@ss\"@//db:1522/orcl",
            "jdbc:oracle:thin:scott/p@ss@db:1522:orcl",
            "oracle://scott:p%40ss@db:1522:orcl?protocol=tcps&wallet_location=/w",
            "jdbc:oracle:thin:scott/p@ss@(DESCRIPTION=(ADDRESS=(HOST=db)(PORT=1522))(CONNECT_DATA=(SERVICE_NAME=orcl)))",
        ] {
            let options = Options::parse(url, None, None).unwrap_or_else(|error| panic!("{url}: {error}"));
            let found = [&*options.user(), options.password(), &options.server(), options.database()].join(" ");
            assert_eq!(found, "SCOTT p@ss db:1522 ORCL", "{url}");
        }
    }

    #[test]
    fn a_quoted_password_may_hold_anything() {
        let options = Options::parse(r#"oracle:scott/"a@b?c/d"@db/orcl?retry_count=2"#, None, None).unwrap();
        assert_eq!([options.password(), options.database()], ["a@b?c/d", "ORCL"]);
    }

    #[test]
    fn a_refusal_keeps_the_password_to_itself() {
        for url in [
            "oracle://scott:secret@db",
            "oracle://scott:secret/orcl",
            "oracle://scott:a@(secret?x@db/orcl",
            "oracle://scott:secret@db/orcl?protocl=tcps",
            "oracle://scott:secret@db/orcl?wallet_location=/w",
            "jdbc:oracle:oci:scott/secret@db",
        ] {
            assert!(!Options::parse(url, None, None).err().expect(url).to_string().contains("secret"));
        }
    }
}
