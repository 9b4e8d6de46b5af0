//! Replicas and workers, each a real process, on a schema and a task queue of their own.

#![allow(dead_code, reason = "the benchmark shares it")]

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::client::Client;

/// A variable that `tests/services.sh` sets.
pub(crate) fn service(name: &str) -> String {
    let name = format!("DEEPGRAPH_TEST_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set; run this through tests/services.sh"))
}

/// Waits for as long as a pool on a busy machine could need.
pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < Duration::from_secs(240), "still waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) struct Pool {
    name: String,
    folder: TempDir,
    heartbeat_seconds: u32,
}

impl Pool {
    /// A worker counts as gone when it has been silent for this long.
    pub(crate) fn new(heartbeat_seconds: u32) -> Self {
        let name = format!("pool_{:016x}", fastrand::u64(..));
        Self { name, folder: tempfile::tempdir().unwrap(), heartbeat_seconds }
    }

    pub(crate) fn url(&self) -> String {
        format!("{}?schema={}", service("POSTGRES"), self.name)
    }

    pub(crate) fn trace_file(&self) -> PathBuf {
        self.folder.path().join("trace")
    }

    pub(crate) fn replica(&self) -> Replica {
        let mut process = self.start(&[]);
        let address =
            process.line().strip_prefix("listening on http://").expect("no address").parse().unwrap();
        Replica { client: Client::new(address), _process: process }
    }

    pub(crate) fn worker(&self, slots: usize) -> Process {
        let mut process = self.start(&["--worker", &slots.to_string()]);
        assert_eq!(process.line(), "working");
        process
    }

    fn start(&self, options: &[&str]) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_conformance-server"));
        command.args(["0", "--extra", "--db", &self.url(), "--temporal", &service("TEMPORAL")]);
        command.args(["--queue", &self.name, "--heartbeat", &self.heartbeat_seconds.to_string()]);
        let mut child = command
            .arg("--trace")
            .arg(self.trace_file())
            .args(options)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Process { output: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

/// Dropping it is `kill -9`.
pub(crate) struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }

    pub(crate) fn signal(&self, name: &str) {
        let sent = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.id())).status();
        assert!(sent.unwrap().success());
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Lets it finish what it has, and end.
    pub(crate) async fn drain(mut self) {
        self.signal("TERM");
        until("the process has ended", async || !self.is_alive()).await;
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub(crate) struct Replica {
    client: Client,
    _process: Process,
}

impl Replica {
    /// Starts a run in a new thread, and gives its path.
    pub(crate) async fn submit(&self, body: Value) -> String {
        self.start(&self.thread().await, body).await
    }

    pub(crate) async fn all_succeed(&self, runs: &[String]) {
        for run in runs {
            let mut found = Value::Null;
            until(&format!("{run} has ended"), async || {
                found = self.read(run).await;
                found["status"] != "pending" && found["status"] != "running"
            })
            .await;
            assert_eq!(found["status"], "success", "{}", self.join(run).await);
        }
    }
}

impl Deref for Replica {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
