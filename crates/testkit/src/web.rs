//! Both ends of HTTP: asking the program or a stand-in, and being told things by the program.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, LazyLock, Mutex};

use reqwest::blocking::Client;
use serde_json::Value;

use crate::waiting::PATIENCE;

/// It keeps no connection, since a port passes from one test's program to another's.
static CLIENT: LazyLock<Client> =
    LazyLock::new(|| Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap());

/// `request` reads like `GET /metrics`.
#[track_caller]
pub fn http(origin: &str, request: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
    let (method, path) = request.split_once(' ').unwrap();
    let request = CLIENT.request(method.parse().unwrap(), format!("{origin}{path}")).body(body.to_owned());
    let response = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

/// Calls one of a stand-in's controls.
pub(crate) fn post(url: &str, arguments: &Value) -> Result<Value, String> {
    let reply = CLIENT.post(url).json(arguments).send().map_err(|error| error.to_string())?;
    if reply.status().is_success() { Ok(reply.json().unwrap()) } else { Err(reply.text().unwrap()) }
}

/// Keeps the JSON that is posted to it.
pub struct Webhook {
    /// Its path stands for a secret.
    pub url: String,
    taken: Arc<Mutex<Vec<Value>>>,
}

impl Webhook {
    /// Answers the first `refusals` requests with an error.
    pub fn start(refusals: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hunter2", listener.local_addr().unwrap());
        let taken = Arc::new(Mutex::new(Vec::new()));
        let kept = taken.clone();
        std::thread::spawn(move || {
            for (earlier, mut stream) in listener.incoming().flatten().map(BufReader::new).enumerate() {
                let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let length = head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; length.last().unwrap()];
                stream.read_exact(&mut body).unwrap();
                let is_taken = earlier >= refusals;
                kept.lock().unwrap().extend(is_taken.then(|| serde_json::from_slice(&body).unwrap()));
                let status = if is_taken { "200 OK" } else { "503 Busy" };
                let _ = write!(stream.get_mut(), "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
            }
        });
        Self { url, taken }
    }

    pub fn taken(&self) -> Vec<Value> {
        self.taken.lock().unwrap().clone()
    }

    /// The first whose `key` holds `text`, once there is one.
    #[track_caller]
    pub fn wait_for(&self, key: &str, text: &str) -> Value {
        let is_meant = |message: &Value| message[key].as_str().is_some_and(|value| value.contains(text));
        crate::eventually(|| self.taken().into_iter().find(is_meant).ok_or(format!("{text} among {:?}", self.taken())))
    }
}
