//! Snowflake's protocols: that of its drivers, uploads to a stage, and Snowpipe Streaming.

mod answer;
mod auth;
mod errors;
#[cfg(test)]
mod fuzz;
mod http;
mod session;
mod spells;
mod stream;
mod upload;

use std::path::PathBuf;

use url::Url;
use wakeline_core::Result;

pub use self::answer::{Answer, Page};
pub use self::auth::private_key;
pub use self::errors::{Outcome, Refusal};
pub use self::session::{Pool, Session};
pub use self::spells::table_in;
pub use self::stream::{Channel, LARGEST_APPEND, Streams};
pub use self::upload::upload;
use crate::Options;
use crate::names::resolved;

/// What every request needs.
pub struct Link {
    pub options: Options,
    pub database: String,
    pub spells: spells::Spells,
    base: Url,
    http: http::Http,
    credential: auth::Credential,
}

impl Link {
    /// `folder` is what relative paths start from.
    pub fn new(options: Options, folder: PathBuf) -> Result<Self> {
        options.validate()?;
        let (database, base) = (resolved(&options.database), options.base_url()?);
        let (http, credential) = (http::Http::new(), auth::Credential::new(folder));
        Ok(Self { options, database, spells: spells::Spells::default(), base, http, credential })
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base.origin().ascii_serialization())
    }

    /// Another host of Snowflake's, which is reached as safely as the account.
    fn origin_of(&self, host: &str) -> String {
        format!("{}://{host}", self.base.scheme())
    }
}
