//! The Python programs in `peers/`, which read both ends without any of our code.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde_json::Value;

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

/// Starting one takes seconds, so tests take turns with them. Each ends when its input closes.
static IDLE: Mutex<Vec<Peer>> = Mutex::new(Vec::new());

struct Peer {
    process: Child,
    replies: BufReader<ChildStdout>,
}

/// Runs one of the programs in `peers/`.
pub fn python(program: &str) -> Command {
    interpreter("WAKELINE_TEST_PYTHON", &[&format!("{PEERS}/{program}")])
}

/// The Python that `variable` names.
fn interpreter(variable: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(crate::required_variable(variable));
    command.arg("-B").args(arguments).env("PYTHONPATH", PEERS).env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

impl Peer {
    fn start(mut command: Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("Python starts");
        Self { replies: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        line
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T, String> {
        writeln!(self.process.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut reply: Value = serde_json::from_str(&self.next_line()).expect("the reader replies");
        match reply["error"].as_str() {
            Some(error) => Err(error.into()),
            None => Ok(serde_json::from_value(reply["ok"].take()).unwrap()),
        }
    }
}

#[track_caller]
pub(crate) fn ask<T: DeserializeOwned>(request: Value) -> T {
    let idle = IDLE.lock().unwrap().pop();
    let mut peer = idle.unwrap_or_else(|| Peer::start(python("serve.py")));
    let reply = peer.ask(&request);
    IDLE.lock().unwrap().push(peer);
    reply.unwrap_or_else(|error| panic!("{} failed: {error}", request["op"]))
}

/// All tests take turns with one.
pub(crate) fn ask_spark<T: DeserializeOwned>(request: &Value) -> Result<T, String> {
    static SPARK: Mutex<Option<Peer>> = Mutex::new(None);
    let start = || Peer::start(interpreter("WAKELINE_TEST_SPARK_PYTHON", &["-m", "spark_sql"]));
    SPARK.lock().unwrap().get_or_insert_with(start).ask(request)
}

/// Starts a module of `peers` with the Python that `variable` names. It prints its ports, and ends when its input closes.
pub(crate) fn serve<Ports: DeserializeOwned>(variable: &str, module_and_arguments: &[&str]) -> (Ports, Child) {
    let mut peer = Peer::start(interpreter(variable, &[&["-m"], module_and_arguments].concat()));
    (serde_json::from_str(&peer.next_line()).expect("the server starts"), peer.process)
}
