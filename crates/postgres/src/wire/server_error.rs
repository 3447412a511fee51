//! The server's errors, sorted by who must act.

use wakeline_core::{Error, ErrorKind, Fault};

use super::{Malformed, Reader};

/// An error, with the SQLSTATE if the server raised it.
#[derive(Debug)]
pub(crate) struct WireError {
    pub(crate) state: String,
    pub(crate) error: Error,
}

impl WireError {
    pub(crate) fn parse(body: &[u8]) -> Self {
        let mut fields = Reader(body);
        let (mut state, mut cause, mut detail, mut hint) = (String::new(), String::new(), None, None);
        while let (Ok(code), Ok(text)) = (fields.u8(), fields.c_string()) {
            let text = String::from_utf8_lossy(text).into_owned();
            match code {
                b'C' => state = text,
                b'M' => cause = text,
                b'D' => detail = Some(text),
                b'H' => hint = Some(text),
                _ => {}
            }
        }
        if let Some(detail) = detail {
            cause = format!("{cause} ({})", detail.trim_end_matches('.'));
        }
        let (kind, remedy) = classify(&state);
        let remedy = remedy
            .map(String::from)
            .or(hint)
            .or_else(|| (kind == ErrorKind::Blocked).then(|| "Run `wakeline check`, and see the server's log.".into()));
        Self { state, error: Error { kind, cause: format!("PostgreSQL says: {cause}"), remedy } }
    }
}

fn classify(state: &str) -> (ErrorKind, Option<&'static str>) {
    use ErrorKind::{Blocked, Passing};
    match state {
        "28P01" => (Blocked, Some("Correct the user or password in the source's URL, or in PGPASSWORD.")),
        "28000" => (Blocked, Some("Check the user and sslmode, and let this client in through pg_hba.conf.")),
        "3D000" => (Blocked, Some("Correct the database name in the source's URL.")),
        "42501" => (Blocked, Some("Run `wakeline check`, which prints the grants that are missing.")),
        "53400" => (Blocked, None),
        "53300" => (Passing, Some("Close other connections, or raise max_connections and max_wal_senders.")),
        // Reading conflicts with nothing but a standby's recovery.
        "40001" => {
            (Passing, Some("On the standby, turn on hot_standby_feedback or raise max_standby_streaming_delay."))
        }
        // An object in use, or a lock that was not granted in time.
        "55006" | "55P03" => (Passing, None),
        // Connection, rollback, resources, operator intervention, system.
        _ if ["08", "40", "53", "57", "58"].iter().any(|class| state.starts_with(class)) => (Passing, None),
        _ => (Blocked, None),
    }
}

impl From<Error> for WireError {
    fn from(error: Error) -> Self {
        Self { state: String::new(), error }
    }
}

impl From<Malformed> for WireError {
    fn from(malformed: Malformed) -> Self {
        Error::from(malformed).into()
    }
}

impl From<WireError> for Error {
    fn from(wire: WireError) -> Self {
        wire.error
    }
}

impl From<WireError> for Fault {
    fn from(wire: WireError) -> Self {
        wire.error.into()
    }
}
