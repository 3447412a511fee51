//! Snowflake: the strict stand-in in `peers/snow`, or stock fakesnow. Snowflake's own connector reads both.

use std::path::Path;
use std::process::Child;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wakeline_core::{Destination, TableName, canonical_json, plain_decimal};
use wakeline_snowflake::{Settings, Snowflake};

use crate::contents::{join, sort_rows};
use crate::rig::section;
use crate::{Contents, DestinationRig, Tables, web};

#[derive(Deserialize)]
struct Ports {
    port: u16,
    stock_port: u16,
}

/// One serves all tests. It ends when its input closes.
fn ports() -> &'static Ports {
    static STAND_IN: OnceLock<(Ports, Child)> = OnceLock::new();
    let start = || crate::peer::serve("WAKELINE_TEST_SNOWFLAKE_PYTHON", &["snow", "--stock"]);
    &STAND_IN.get_or_init(start).0
}

/// A database with a user of the same name.
pub struct Warehouse {
    pub name: String,
    /// The keys of its section. `null` leaves one out.
    pub keys: Value,
    is_stock: bool,
}

#[derive(Debug, Deserialize)]
pub struct Statement {
    pub sql: String,
    pub tag: Option<String>,
    /// Whether it needed a running warehouse.
    pub warehouse: bool,
    pub error: Option<String>,
}

impl Warehouse {
    pub fn new(keys: Value) -> Self {
        Self::create(keys, false)
    }

    pub fn on_stock_fakesnow() -> Self {
        Self::create(json!({"ingest": "stage"}), true)
    }

    fn create(mut keys: Value, is_stock: bool) -> Self {
        let name = format!("DB{:X}", fastrand::u64(..));
        let (token, port) = (format!("secret-{name}"), if is_stock { ports().stock_port } else { ports().port });
        let usual = json!({
            "type": "snowflake", "account": "testorg-testacct", "user": name, "token": token, "database": name,
            "warehouse": "wh", "role": "wakeline", "url": format!("http://127.0.0.1:{port}"),
        });
        for (key, value) in usual.as_object().unwrap() {
            keys.as_object_mut().unwrap().entry(key).or_insert(value.clone());
        }
        let warehouse = Self { name, keys, is_stock };
        warehouse.control::<()>("create", json!({"user": warehouse.name, "token": token}));
        warehouse
    }

    /// The stand-in's address. It is also the proxy for the clouds' storage.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", ports().port)
    }

    /// `peers/snow/controls.py` lists the actions.
    #[track_caller]
    pub fn control<T: DeserializeOwned>(&self, action: &str, arguments: Value) -> T {
        serde_json::from_value(self.try_control(action, arguments).unwrap_or_else(|error| panic!("{action}: {error}")))
            .unwrap()
    }

    fn try_control(&self, action: &str, mut arguments: Value) -> Result<Value, String> {
        (arguments["database"], arguments["stock"]) = (self.name.clone().into(), self.is_stock.into());
        web::post(&format!("{}/standin/{action}", self.url()), &arguments)
    }

    /// `peers/snow/catalog.py` lists the settings.
    pub fn configure(&self, settings: Value) {
        self.control("configure", settings)
    }

    /// Rows are joined by `;` and values by `,`.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        join(self.control::<Vec<Vec<Option<String>>>>("query", json!({"sql": sql})))
    }

    /// What Wakeline has sent since this was last asked.
    pub fn statements(&self) -> Vec<Statement> {
        self.control("statements", json!({"clear": true}))
    }

    pub fn requests(&self, kind: &str) -> u64 {
        self.control::<Value>("requests", json!({}))[kind].as_u64().unwrap()
    }

    /// Every table in a schema, journals included.
    pub fn tables(&self, schema: &str) -> Tables {
        self.control("read", json!({"schema": schema, "everything": true}))
    }

    fn place(&self, table: &TableName) -> Value {
        json!({"schema": self.stored_name(&table.schema), "table": self.stored_name(&table.name)})
    }

    /// The suites write columns in lower case, and nothing else but functions.
    fn with_stored_names(&self, sql: &str) -> String {
        let word = regex::Regex::new(r"'[^']*'|\b[a-z_]+\b\(?").unwrap();
        let quote = |found: &regex::Captures| match &found[0] {
            other if other.ends_with(['\'', '(']) => other.into(),
            column => format!("\"{}\"", self.stored_name(column)),
        };
        word.replace_all(sql, quote).into()
    }
}

impl Drop for Warehouse {
    fn drop(&mut self) {
        let _ = self.try_control("drop", json!({}));
    }
}

/// One spelling for an element of a list, which an ARRAY holds without its type.
fn element(tag: &str, text: &str) -> Value {
    let text = match tag {
        "float" => format!("{:?}", text.parse::<f64>().unwrap()),
        "decimal" => plain_decimal(text).unwrap_or(text.into()),
        "time" | "timestamp" | "timestamptz" => {
            let text = text.trim_end_matches("+00:00").trim_end_matches('Z');
            if text.contains('.') { text.trim_end_matches('0') } else { text }.into()
        }
        _ => text.into(),
    };
    format!("{tag}:{text}").into()
}

/// A cell from either end, in a column of this type.
fn comparable(cell: &Value, kind: &str, element_tag: &str) -> Value {
    let untagged = |cell: &Value| cell.as_str().map(|cell| cell.split_once(':').unwrap().1.to_owned());
    match (cell, cell.as_str().and_then(|cell| cell.split_once(':'))) {
        (Value::Array(cells), _) => {
            cells.iter().map(|cell| untagged(cell).map(|text| element(element_tag, &text))).collect()
        }
        (_, Some(("array", text))) => {
            let elements: Vec<&serde_json::value::RawValue> = serde_json::from_str(text).unwrap();
            let text = |raw: &str| serde_json::from_str::<Option<String>>(raw).unwrap_or(Some(raw.into()));
            elements.iter().map(|raw| text(raw.get()).map(|text| element(element_tag, &text))).collect()
        }
        (_, Some(("text" | "json", text))) if kind == "VARIANT" => {
            canonical_json(text).map_or(format!("raw:{text}"), |json| format!("json:{json}")).into()
        }
        (_, Some(("decimal", text))) if kind == "TEXT" => format!("text:{text}").into(),
        (_, Some(("decimal", text))) if kind.ends_with(",0)") => format!("int:{text}").into(),
        _ => cell.clone(),
    }
}

impl DestinationRig for Warehouse {
    fn rest(&self) -> std::time::Duration {
        std::time::Duration::from_secs(1)
    }

    fn settings(&self) -> String {
        section(&self.keys)
    }

    fn connector(&self, state: &Path) -> Arc<dyn Destination> {
        let options = serde_json::from_value(self.keys.clone()).unwrap();
        let settings =
            Settings { options, pipeline: "test".into(), namespace: "{schema}".into(), folder: state.into() };
        Arc::new(Snowflake::new(settings).unwrap())
    }

    fn readers(&self) -> &[&str] {
        &["snowflake-connector-python"]
    }

    fn stored_name(&self, name: &str) -> String {
        if self.keys["case"] == "preserve" { name.into() } else { name.to_uppercase() }
    }

    fn read(&self, _: &str, schema: &str) -> Tables {
        self.control("read", json!({"schema": self.stored_name(schema)}))
    }

    /// Snowflake puts new columns last, and has types of its own for JSON, lists and whole numbers.
    fn align(&self, expected: &mut Contents, found: &mut Contents) {
        if !found.order_columns_as(expected) {
            return;
        }
        for (column, kind) in found.types.iter().enumerate() {
            let mut elements = expected.rows.iter().filter_map(|row| row[column].as_array()).flatten();
            let tag = elements.find_map(|cell| Some(cell.as_str()?.split_once(':')?.0.to_owned())).unwrap_or_default();
            for row in expected.rows.iter_mut().chain(&mut found.rows) {
                row[column] = comparable(&row[column], kind, &tag);
            }
        }
        sort_rows([expected, found]);
    }

    fn select(&self, _: &str, table: &TableName, condition: &str) -> Contents {
        let mut request = self.place(table);
        request["condition"] = self.with_stored_names(condition).into();
        self.control("select", request)
    }

    fn declared_key(&self, _: &TableName) -> Option<Vec<String>> {
        None
    }

    fn edit(&self, table: &TableName, action: &str) {
        let mut request = self.place(table);
        request["action"] = action.into();
        self.control("edit", request)
    }

    fn history(&self, schema: &str, table: &str, aggregate: &str) -> Vec<Option<String>> {
        let mut request = self.place(&TableName::new(schema, table));
        request["select"] = self.with_stored_names(aggregate).into();
        let versions: Vec<[[Option<String>; 1]; 1]> = self.control("versions", request);
        versions.into_iter().map(|[[value]]| value).collect()
    }

    /// Statements without a tag, and statements that Snowflake would not compile or that break its rules for rows.
    fn audit(&self) -> Vec<String> {
        let all: Vec<Statement> = if self.is_stock { Vec::new() } else { self.control("statements", json!({})) };
        let is_faulty = |statement: &&Statement| {
            let is_wrong = |error: &String| ["001", "000603", "100090"].iter().any(|code| error.starts_with(code));
            statement.error.as_ref().is_some_and(is_wrong)
                || !statement.tag.as_ref().is_some_and(|tag| tag.contains("pipeline"))
        };
        all.iter().filter(is_faulty).map(|statement| format!("{statement:?}")).collect()
    }
}
