//! The driver's errors, sorted by who must act.

use mssql_tds::error::{Error as DriverError, SqlErrorInfo};
use wakeline_core::Error;

pub(crate) const SEE_SETUP: &str = "Have an administrator run the script that `wakeline setup` prints.";
pub(crate) const SEE_CHECK: &str = "Remove the cause in the source; `wakeline check` may say more.";

pub(crate) fn from_driver(error: DriverError) -> Error {
    match error {
        DriverError::SqlServerError { diagnostics } => from_server(&diagnostics.errors),
        DriverError::TlsError(_)
        | DriverError::TlsHandshakeError { .. }
        | DriverError::CertificateExpired
        | DriverError::CertificateMismatch => Error::passing(error.to_string()).with_remedy(
            "Name the server's certificate file with serverCertificate=PATH, or its authority's with SSL_CERT_FILE; \
             trustServerCertificate=true checks nothing. A server without TLS needs encrypt=false.",
        ),
        DriverError::CertificateNotFound { .. } | DriverError::InvalidCertificateFormat { .. } => {
            Error::settings(error.to_string(), "Correct serverCertificate in the URL.")
        }
        DriverError::ProtocolError(text) if text.contains("does not support encryption") => {
            Error::passing("the server does not offer TLS").with_remedy("Give it a certificate, or use encrypt=false.")
        }
        _ => Error::passing(error.to_string()),
    }
}

/// Whether the server does not know a table or view. [`from_server`] ends each cause with the error's number.
pub(crate) fn is_unknown_object(error: &Error) -> bool {
    error.cause.ends_with("(error 208)")
}

fn from_server(errors: &[SqlErrorInfo]) -> Error {
    let Some(first) = errors.first() else { return Error::passing("the server reported an error without a text") };
    let cause = format!("{} (error {})", first.message.trim_end().trim_end_matches('.'), first.number);
    match first.number {
        18456 | 18452 | 18470 | 18486..=18488 => Error::blocked(cause, "Check the login and its password."),
        4060 | 911 | 916 => Error::blocked(cause, "Check the database's name, and that the login has a user in it."),
        40615 | 40914 => Error::blocked(cause, "Let this machine through the server's firewall."),
        229 | 230 | 262 | 297 | 300 | 15247 | 22902 | 22904 => Error::blocked(cause, SEE_SETUP),
        207 if first.message.contains("__$command_id") => {
            Error::blocked(cause, "Install the server's latest cumulative update, then run: EXEC sys.sp_cdc_vupgrade;")
        }
        // DDL got there first, and the catalog will show it.
        207 | 208 | 539 | 601 | 3952 | 3961 | 22105 => Error::passing(cause),
        // Locks, a database that is starting or failing over, and Azure's throttling.
        1205 | 1222 | 596 | 6005 | 921..=927 | 942 | 945 | 952 | 976..=983 | 4221 | 18401 => Error::passing(cause),
        10928 | 10929 | 10936 | 40143 | 40197 | 40501 | 40540 | 40613 | 42108 | 42109 | 49918..=49920 => {
            Error::passing(cause)
        }
        _ if first.class >= 17 => Error::passing(cause),
        _ => Error::blocked(cause, SEE_CHECK),
    }
}
