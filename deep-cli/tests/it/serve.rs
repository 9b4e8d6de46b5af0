//! `deepgraph serve`, through the real program.

mod platform;
mod rewind;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::time::Duration;

use deep_models::test_server::{Reply, TestServer};
use serde_json::{Value, json};

use crate::support::{User, calls, column, say, texts, write_file};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const SERVE: [&str; 3] = ["serve", "--port", "0"];

/// The program, which is killed when this is dropped.
pub(crate) struct Serving {
    child: Child,
    client: Client,
}

pub(crate) struct Client {
    pub address: String,
    pub key: &'static str,
}

impl Deref for Serving {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Serving {
    pub(crate) fn start(user: &User, flags: &[&str]) -> Self {
        Self::spawn(&mut user.command(&[&SERVE, flags].concat()))
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut serving =
            Self { child: command.spawn().unwrap(), client: Client { address: String::new(), key: "" } };
        let stdout = BufReader::new(serving.child.stdout.as_mut().unwrap());
        let lines: Vec<String> = stdout.lines().take(2).map(Result::unwrap).collect();
        assert_eq!(lines.len(), 2, "{:?}", std::io::read_to_string(serving.child.stderr.take().unwrap()));
        serving.client.address = lines[0].strip_prefix("Listening on http://").unwrap().to_owned();
        assert!(serving.address.starts_with("127.0.0.1:"), "{lines:?}");
        assert_eq!(lines[1], format!("Inspector: http://{}/inspector", serving.address));
        serving
    }

    #[cfg(unix)]
    fn terminate(&mut self) {
        terminate(&mut self.child);
    }
}

impl Client {
    /// HTTP/1.0, so that the body is all that follows the head.
    pub(crate) fn send(&self, request: &str, body: &Value) -> (u16, Value) {
        let Self { address, key, .. } = self;
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let head = format!(
            "{request} HTTP/1.0\r\nhost: {address}\r\nx-api-key: {key}\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n",
            body.len()
        );
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all((head + &body).as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
    }

    #[track_caller]
    pub(crate) fn ok(&self, request: &str, body: Value) -> Value {
        let (status, reply) = self.send(request, &body);
        assert_eq!(status, 200, "{request}: {reply}");
        reply
    }

    pub(crate) fn thread(&self) -> String {
        self.ok("POST /threads", json!({}))["thread_id"].as_str().unwrap().to_owned()
    }

    /// Starts a run in the background, and returns its path.
    pub(crate) fn submit(&self, thread: &str, prompt: &str) -> String {
        let run = self.ok(&format!("POST /threads/{thread}/runs"), asking(prompt));
        format!("/threads/{thread}/runs/{}", run["run_id"].as_str().unwrap())
    }

    pub(crate) fn join(&self, run: &str) -> Value {
        self.ok(&format!("GET {run}/join"), Value::Null)
    }

    pub(crate) fn ask(&self, thread: &str, prompt: &str) -> Value {
        self.ok(&format!("POST /threads/{thread}/runs/wait"), asking(prompt))
    }
}

/// Sends SIGTERM, and waits until the program has seen it.
#[cfg(unix)]
pub(crate) fn terminate(child: &mut Child) {
    use rustix::process::{Pid, Signal, kill_process};
    kill_process(Pid::from_child(child), Signal::TERM).unwrap();
    let stderr = BufReader::new(child.stderr.as_mut().unwrap());
    assert!(stderr.lines().any(|line| line.unwrap().starts_with("Stopping")));
}

impl Drop for Serving {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

pub(crate) fn asking(prompt: &str) -> Value {
    json!({ "assistant_id": "agent", "input": { "messages": [{ "role": "user", "content": prompt }] } })
}

/// A user whose model gives `replies` in order, and a channel that tells of each request.
pub(crate) fn watched(replies: Vec<Reply>) -> (User, impl Fn()) {
    let ((arrived, arrival), mut replies) = (mpsc::channel(), replies.into_iter());
    let server = TestServer::start(move |_| {
        arrived.send(()).unwrap_or_default();
        replies.next().unwrap()
    });
    (User::with(server.unwrap()), move || arrival.recv_timeout(PATIENCE).unwrap())
}

pub(crate) fn stall() -> Reply {
    Reply::raw(": wait\n\n").then_stall()
}

#[test]
fn a_served_thread_is_the_command_lines_too() {
    let user = User::new([calls([write_file("/a.txt", "A")]), say("Written."), say("Still here.")]);
    let serving = Serving::start(&user, &[]);
    let thread = serving.thread();
    assert_eq!(texts(&serving.ask(&thread, "Write it")["messages"]).last().unwrap(), "Written.");
    assert_eq!(user.read("a.txt").as_deref(), Some("A"));

    assert_eq!(column(&user.json(&["threads"]), "/id"), json!([thread]));
    let history = serving.ok(&format!("POST /threads/{thread}/history"), json!({ "limit": 100 }));
    assert_eq!(user.json(&["history"]).as_array().unwrap().len(), history.as_array().unwrap().len());
    assert!(user.exits(0, &["replay"]).stdout.contains("Written."));
    user.types(0, &["chat", "--continue"], "And now?\n");
    let state = serving.ok(&format!("GET /threads/{thread}/state"), Value::Null);
    assert!(texts(&state["values"]["messages"]).ends_with(&["And now?".into(), "Still here.".into()]));
}

#[test]
fn a_thread_of_the_command_line_is_served_whatever_its_id() {
    let user = User::new([calls([write_file("/a.txt", "A")]), say("Written.")]);
    user.write("agent.toml", "interrupt_on.write_file = true");
    user.exits(3, &["run", "--thread", "my notes/é", "Write it"]);
    let serving = Serving::start(&user, &[]);
    let found = serving.ok("POST /threads/search", json!({}));
    assert_eq!((&found[0]["thread_id"], &found[0]["status"]), (&json!("my notes/é"), &json!("interrupted")));

    let path = "/threads/my%20notes%2F%C3%A9";
    let state = serving.ok(&format!("GET {path}/state"), Value::Null);
    assert_eq!(state["interrupts"][0]["value"]["action_requests"][0]["name"], "write_file");
    let approval =
        json!({ "assistant_id": "agent", "command": { "resume": { "decisions": [{ "type": "approve" }] } } });
    serving.ok(&format!("POST {path}/runs/wait"), approval);
    assert_eq!(user.read("a.txt").as_deref(), Some("A"));
    assert_eq!(user.exits(0, &["resume", "--thread", "my notes/é"]).stdout, "Written.\n");
}

#[test]
fn a_chat_can_start_in_a_thread_that_a_client_left_empty() {
    let user = User::new([say("Hello.")]);
    let thread = Serving::start(&user, &[]).thread();
    assert_eq!(user.types(0, &["chat", "--thread", &thread], "/history\n/usage\nHi\n").stdout, "Hello.\n");
    assert_eq!(column(&user.json(&["threads"]), "/id"), json!([thread]));
}

#[test]
fn runs_carry_on_after_a_kill_and_no_pii_of_theirs_is_on_disk() {
    let first = calls([write_file("/a.txt", "A")]);
    let (user, request) = watched(vec![first.into(), stall(), say("One.").into(), say("Two.").into()]);
    user.write("agent.toml", "[[pii]]\nkind = 'email'");
    let flags = ["--db", "data/runs.db"];
    user.write("data/.keep", "");
    let is_on_disk = |text: &str| {
        let files = user.files_in("data").into_iter().map(|name| user.path("data").join(name));
        let mut contents = files.filter_map(|file| std::fs::read(file).ok());
        contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };

    let serving = Serving::start(&user, &flags);
    let thread = serving.thread();
    let running = serving.submit(&thread, "First ann@example.com");
    request();
    request();
    let queued = serving.submit(&thread, "Second bob@example.com");
    assert_eq!(serving.ok(&format!("GET {queued}"), Value::Null)["status"], "pending");
    drop(serving);
    assert!(is_on_disk("Second [REDACTED_EMAIL]") && !is_on_disk("@example.com"));

    std::fs::remove_file(user.path("a.txt")).unwrap();
    let serving = Serving::start(&user, &flags);
    let said = texts(&serving.join(&queued)["messages"]);
    assert_eq!(said[0], "First [REDACTED_EMAIL]");
    assert_eq!(said[3..], ["One.", "Second [REDACTED_EMAIL]", "Two."]);
    assert_eq!(serving.ok(&format!("GET {running}"), Value::Null)["status"], "success");
    assert_eq!((user.read("a.txt"), user.server.requests().len()), (None, 4), "finished work ran again");
    assert!(!is_on_disk("@example.com"));
    assert!(user.exits(0, &["replay", "--db", "data/runs.db"]).stdout.contains("Two."));
}

#[cfg(unix)]
#[test]
fn sigterm_lets_a_step_finish_and_the_next_start_goes_on() {
    let wait = json!({ "command": "echo ran >> log; until [ -e go ]; do sleep 0.05; done" });
    let (user, request) = watched(vec![calls([("execute", wait)]).into(), say("Finished.").into()]);
    user.write("agent.toml", "shell = true");
    user.exits(0, &["trust"]);
    let mut serving = Serving::start(&user, &["--grace", "1m"]);
    let run = serving.submit(&serving.thread(), "Go");
    request();
    serving.terminate();
    user.write("go", "");
    assert_eq!(serving.child.wait().unwrap().code(), Some(0));
    assert_eq!(texts(&Serving::start(&user, &[]).join(&run)["messages"]).last().unwrap(), &"Finished.");
    assert_eq!((user.read("log").as_deref(), user.server.requests().len()), (Some("ran\n"), 2));
}

#[cfg(unix)]
#[test]
fn a_run_that_outlasts_the_drain_goes_on_at_the_next_start() {
    for (grace, exit) in [("0s", 0), ("1m", 130)] {
        let (user, request) = watched(vec![stall(), say("Back.").into()]);
        let mut serving = Serving::start(&user, &["--grace", grace]);
        let run = serving.submit(&serving.thread(), "Go");
        request();
        serving.terminate();
        if exit == 130 {
            let id = rustix::process::Pid::from_child(&serving.child);
            rustix::process::kill_process(id, rustix::process::Signal::INT).unwrap();
        }
        assert_eq!(serving.child.wait().unwrap().code(), Some(exit));
        assert_eq!(texts(&Serving::start(&user, &[]).join(&run)["messages"]), ["Go", "Back."]);
    }
}

#[cfg(unix)]
#[test]
fn the_key_guards_the_server_and_no_command_gets_it() {
    for is_in_file in [false, true] {
        let user = User::new([calls([("execute", json!({ "command": "env" }))]), say("Done.")]);
        user.write("agent.toml", "shell.inherit_env = true");
        user.exits(0, &["trust"]);
        let mut command = user.command(&SERVE);
        command.env("INHERITED", "yes");
        command.envs(["TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_DATA"].map(|name| (name, "sesame")));
        if is_in_file {
            user.write(".env", "DEEPGRAPH_API_KEY=open-sesame");
            user.exits(0, &["trust"]);
        } else {
            command.env("DEEPGRAPH_API_KEY", "open-sesame");
        }
        let mut serving = Serving::spawn(&mut command);
        assert_eq!(serving.send("POST /threads", &json!({})).0, 401);
        serving.client.key = "open-sesame";
        let values = serving.ask(&serving.thread(), "Show the environment").to_string();
        assert!(values.contains("INHERITED=yes") && !values.contains("sesame"), "{values}");
    }
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let user = User::new([]);
    let refused = user.exits(2, &["serve", "--host", "0.0.0.0", "--port", "0", "--db", "a.db"]);
    refused.complains(&["0.0.0.0", "DEEPGRAPH_API_KEY"]);
    assert!(!user.path("a.db").exists());
    user.exits(2, &["serve", "--port", "0", "--allow-origin", "not a site"]).complains(&["not a site"]);

    let serving = Serving::start(&user, &[]);
    let port = serving.address.rsplit(':').next().unwrap();
    user.exits(1, &["serve", "--port", port, "--db", "b.db"]).complains(&[port, "another address or port"]);
    user.exits(1, &SERVE).complains(&["another server"]);
}

#[test]
fn a_pool_says_what_it_lacks_and_creates_nothing() {
    let user = User::new([]);
    let remedy = if cfg!(feature = "temporal") { "--db postgres://" } else { "--features temporal" };
    for command in [&SERVE[..], &["worker"]] {
        user.exits(2, &[command, &["--temporal", "--db", "a.db"]].concat()).complains(&[remedy]);
    }
    user.exits(2, &[&SERVE[..], &["--task-queue", "q"]].concat()).complains(&["need --temporal"]);
    assert!(user.files_in("").is_empty());
}

#[test]
fn limits_are_flags() {
    let (user, request) = watched(vec![stall()]);
    let serving =
        Serving::start(&user, &["--max-running", "1", "--max-queued", "1", "--max-body-bytes", "200"]);
    serving.submit(&serving.thread(), "One");
    request();
    serving.submit(&serving.thread(), "Two");
    let another = format!("POST /threads/{}/runs", serving.thread());
    assert_eq!(serving.send(&another, &asking("Three")).0, 429);
    assert_eq!(serving.send(&another, &asking(&"long ".repeat(40))).0, 413);
}

#[test]
fn a_run_that_keeps_dying_with_its_server_is_given_up() {
    let (user, request) = watched(vec![stall(), stall(), say("Too late.").into()]);
    let start = || Serving::start(&user, &["--max-attempts", "2"]);
    let first = start();
    let run = first.submit(&first.thread(), "Go");
    request();
    drop(first);
    let second = start();
    request();
    drop(second);
    let ending = start().send(&format!("GET {run}/join"), &Value::Null).1.to_string();
    assert!(ending.contains("GAVE_UP"), "{ending}");
    user.exits(2, &[&SERVE[..], &["--max-attempts", "2", "--temporal"]].concat())
        .complains(&["cannot be used with"]);
}

#[test]
fn a_failure_has_the_code_that_run_gives_it() {
    let user = User::with(TestServer::with_replies([Reply::error(401, "no")]).unwrap());
    let serving = Serving::start(&user, &[]);
    assert_eq!(serving.ask(&serving.thread(), "Go")["__error__"]["error"], "MODEL_AUTH");
}
