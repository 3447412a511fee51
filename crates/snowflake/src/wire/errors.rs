//! What Snowflake's error codes mean for us.

use serde_json::Value;
use wakeline_core::Error;

pub type Outcome<T> = Result<T, Refusal>;

const ABOUT_ROWS: std::ops::Range<u32> = 100_000..101_000;
const SEE_SETUP: &str = "`wakeline setup` prints the grants that are needed; have an administrator run them.";

pub struct Refusal {
    /// Zero if it is not Snowflake's.
    pub code: u32,
    pub error: Error,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { code: 0, error }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

pub fn code_of(reply: &Value) -> u32 {
    reply["code"].as_str().and_then(|code| code.parse().ok()).unwrap_or(0)
}

impl Refusal {
    pub fn of(reply: &Value) -> Self {
        let (code, data) = (code_of(reply), &reply["data"]);
        let said = reply["message"].as_str().unwrap_or("no reason given").replace('\n', " ");
        let said = said.trim_end_matches(['.', ' ']);
        let query = data["queryId"].as_str().map_or(String::new(), |id| format!(", query {id}"));
        let is_about_rows = ABOUT_ROWS.contains(&code);
        // Those messages quote values, and errors are logged.
        let cause = match is_about_rows {
            true => format!("Snowflake refused some rows (error {code}{query})"),
            false => format!("Snowflake says: {said:.400} (error {code:06})"),
        };
        let is_lasting =
            data["sqlState"].as_str().is_some_and(|state| ["42", "22", "0A"].contains(&state.get(..2).unwrap_or("")));
        let error = match remedy(code) {
            Some(remedy) => Error::passing(cause).with_remedy(remedy),
            // Trying again would keep the warehouse awake for nothing.
            None if is_about_rows || is_lasting => Error::blocked(
                cause,
                "Snowflake's query history has the statement and its error. Remove the cause, then run `wakeline resume`.",
            ),
            None => Error::passing(cause),
        };
        Self { code, error }
    }

    /// Also when it exists and may not be seen.
    pub fn is_missing(&self) -> bool {
        matches!(self.code, 2003 | 2043)
    }

    pub fn is_about_rows(&self) -> bool {
        ABOUT_ROWS.contains(&self.code)
    }

    pub fn is_taken(&self) -> bool {
        self.code == 2002
    }

    pub fn lacks_column(&self) -> bool {
        self.code == 904
    }

    pub fn has_lost_session(&self) -> bool {
        matches!(self.code, 390_104 | 390_111..=390_115)
    }

    /// The transaction whose lock a statement waited for in vain.
    pub fn blocker(&self) -> Option<u64> {
        let (_, rest) = self.error.cause.split_once("in transaction ").filter(|_| self.code == 625)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// For a statement on rows that we stored: if they are not there, only the source still has them.
    pub fn stale_if_gone(self) -> Error {
        let is_gone = self.is_missing() || self.lacks_column() || self.code == 100_112;
        if is_gone { Error::stale(self.error.cause) } else { self.error }
    }
}

fn remedy(code: u32) -> Option<&'static str> {
    Some(match code {
        390_144 | 394_300..=394_399 => {
            "Check `account`, `user` and this machine's clock, and that the user's RSA_PUBLIC_KEY is the one that \
             `wakeline setup` prints."
        }
        394_400..=394_499 => {
            "The token is wrong or has expired. Make another with ALTER USER ... ADD PROGRAMMATIC ACCESS TOKEN."
        }
        390_303 | 390_318 => "The OAuth token is wrong or has expired. With `oauth_token_url`, Wakeline renews it.",
        390_432 => "A user with an access token needs a network policy: ALTER USER ... SET NETWORK_POLICY = ...",
        390_422 => "Add this machine's address to the network policy.",
        390_100..=390_102 => "Check `account` and `user`, and that the user is neither locked nor disabled.",
        390_186 | 390_189 => "Check `role`, and grant that role to the user.",
        606 => "Set `warehouse`, grant USAGE on it to the role, and let it resume by itself.",
        390_201 | 2003 | 2043 | 3001 => SEE_SETUP,
        625 => "Another transaction holds the table. If this lasts, SHOW LOCKS tells whose it is.",
        90_064 | 90_073 => "Let the warehouse resume: check its AUTO_RESUME and its resource monitor.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wakeline_core::ErrorKind;

    use super::*;

    #[test]
    fn a_row_is_never_quoted() {
        let refusal = Refusal::of(&json!({"code": "100090", "message": "Duplicate row: [1, hunter2]", "data": {}}));
        assert!(!refusal.error.to_string().contains("hunter2"));
        assert_eq!(refusal.error.kind, ErrorKind::Blocked);
    }
}
