//! Replicas and workers, on a real Temporal service.

mod library;
mod program;

use std::process::Command;
use std::time::{Duration, Instant};

use graph_core::ThreadId;
use serde_json::Value;

use super::service;
use crate::serve::{Client, PATIENCE};

/// A task queue of one test's own.
struct Queue {
    address: String,
    name: String,
}

impl Queue {
    fn new() -> Self {
        Self { address: service("TEMPORAL"), name: ThreadId::generate().to_string() }
    }

    /// What `temporal workflow ARGS` prints of the run at this path.
    fn workflow(&self, args: &[&str], run: &str) -> String {
        let id = format!("deepgraph-{}", run.rsplit('/').next().unwrap());
        let mut command = temporal();
        command.arg("workflow").args(args).args(["--address", &self.address, "--workflow-id", &id]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Waits until the run's workflow has closed, and gives its status and all that Temporal keeps of it.
    fn closed(&self, run: &str) -> (String, String) {
        let status = || {
            let described: Value =
                serde_json::from_str(&self.workflow(&["describe", "-o", "json"], run)).unwrap();
            let status = described["workflowExecutionInfo"]["status"].as_str().unwrap();
            status.trim_start_matches("WORKFLOW_EXECUTION_STATUS_").to_owned()
        };
        until("the workflow closes", || status() != "RUNNING");
        (status(), self.workflow(&["show", "--detailed"], run))
    }
}

fn temporal() -> Command {
    let mut command = Command::new(service("TEMPORAL_BIN"));
    command.env_clear().env("TEMPORAL_VERSION_CHECK_DISABLED", "1").env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

#[track_caller]
fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Waits for the run to end.
fn status(client: &Client, run: &str) -> Value {
    client.join(run);
    client.ok(&format!("GET {run}"), Value::Null)["status"].take()
}
