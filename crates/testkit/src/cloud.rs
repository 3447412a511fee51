//! The catalogs and object stores in `peers/cloud`.

use std::process::Child;
use std::sync::OnceLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// One process serves all tests, and starts each server when it is first needed. All end when its input closes.
fn port() -> u16 {
    static SERVERS: OnceLock<(u16, Child)> = OnceLock::new();
    let start = || crate::peer::serve("WAKELINE_TEST_PYTHON", &["cloud"]);
    SERVERS.get_or_init(start).0
}

fn ask(action: &str, arguments: &Value) -> Result<Value, String> {
    crate::web::post(&format!("http://127.0.0.1:{}/{action}", port()), arguments)
}

/// A bucket and a catalog of its own. `peers/cloud/lakes.py` explains the fields.
#[derive(Deserialize)]
pub(crate) struct Cloud {
    name: String,
    pub keys: Value,
    pub catalog: Value,
    pub client: Value,
}

impl Cloud {
    pub fn create(kind: &str, database_url: Option<String>) -> Self {
        let created = ask("create", &json!({"kind": kind, "database_url": database_url}));
        serde_json::from_value(created.unwrap_or_else(|error| panic!("no {kind} lake: {error}"))).unwrap()
    }

    #[track_caller]
    pub fn control<T: DeserializeOwned>(&self, action: &str, mut arguments: Value) -> T {
        arguments["name"] = self.name.clone().into();
        serde_json::from_value(ask(action, &arguments).unwrap_or_else(|error| panic!("{action}: {error}"))).unwrap()
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        let _ = ask("drop", &json!({"name": self.name}));
    }
}
