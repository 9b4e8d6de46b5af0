use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use deep_models::Message;
use serde_json::{Value, json};

use crate::model::Stage;
use crate::support::Running;

struct Served {
    address: String,
    _process: Running,
}

impl Served {
    fn start(stage: &Stage) -> Self {
        let mut process = Running(stage.example("serve").arg("0").stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { address: line.split_once("http://").unwrap().1.to_owned(), _process: process }
    }

    /// In HTTP/1.0, so that the reply is not in chunks.
    fn post(&self, path: &str, body: Value) -> Value {
        let (address, body) = (&self.address, body.to_string());
        let mut socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let head =
            format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        write!(socket, "POST {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").unwrap();
        let reply = std::io::read_to_string(socket).unwrap();
        assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

#[test]
fn a_run_pauses_over_http_and_goes_on_after_a_kill() {
    let stage = Stage::with_replies([Message::assistant("We are sorry.")]);
    let served = Served::start(&stage);
    let thread = served.post("/threads", json!({}));
    let wait = format!("/threads/{}/runs/wait", thread["thread_id"].as_str().unwrap());
    let paused =
        served.post(&wait, json!({ "assistant_id": "support", "input": { "complaint": "It is late." } }));
    assert_eq!(paused["__interrupt__"][0]["value"], "We are sorry.", "{paused}");
    drop(served);

    let done = Served::start(&stage)
        .post(&wait, json!({ "assistant_id": "support", "command": { "resume": true } }));
    assert_eq!(done, json!({ "complaint": "It is late.", "reply": "We are sorry.", "approved": true }));
    let [asked] = &stage.asked()[..] else { panic!("the model was asked again") };
    assert_eq!(asked.texts("user"), ["It is late."]);
}
