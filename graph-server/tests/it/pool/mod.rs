//! Replicas and workers in this process, with Temporal and Postgres played by `Workflows` and `Memory`.

#![allow(clippy::duplicate_mod, reason = "a replica must pass the single server's tests")]

#[path = "../assistants.rs"]
mod assistants;
#[path = "../clients.rs"]
mod clients;
#[path = "../queue.rs"]
mod queue;
#[path = "../scheduled.rs"]
mod scheduled;
#[path = "../socket.rs"]
mod socket;
#[path = "../streams.rs"]
mod streams;
#[path = "../thread_events.rs"]
mod thread_events;
#[path = "../threads.rs"]
mod threads;
#[path = "../waking.rs"]
mod waking;

mod crons;
mod expiry;
mod faults;
mod fences;
mod format;
mod process;
mod replicas;
mod watch;

mod support {
    pub(crate) use crate::support::*;

    pub(crate) type TestServer = Served<true>;
}

use std::sync::Arc;
use std::time::Duration;

use graph_checkpoint::Memory;
use graph_server::Server;
use graph_server::dispatch::{self, Attempt, Performed, PoolWorker, Ticket, WorkerOptions};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use self::process::Process;
use crate::support::{Client, TestServer, Workflows, form, steps, until};

/// What a pool's members share.
struct Pool {
    database: Memory,
    workflows: Workflows,
    gate: Arc<Semaphore>,
}

impl Pool {
    fn new() -> Self {
        Self { database: Memory::new(), workflows: Workflows::default(), gate: Arc::new(Semaphore::new(0)) }
    }

    fn process(&self) -> Process {
        Process::new(self.database.clone(), self.workflows.clone())
    }

    fn server_in(&self, process: &Process) -> Server {
        let server = dispatch::replica(process.clone(), Arc::new(process.clone())).grace(Duration::ZERO);
        server.graph("steps", steps(self.gate.clone())).graph("form", form())
    }

    async fn replica(&self) -> TestServer {
        TestServer::serve(self.server_in(&self.process())).await
    }

    /// One that makes only the attempts that a test gives it. It gives up after three deaths.
    async fn worker_in(&self, process: &Process) -> PoolWorker {
        let (graphs, options) = self.server_in(process).worker_setup();
        let options = WorkerOptions { max_attempts: 3, ..options };
        PoolWorker::start(process.clone(), graphs, Arc::new(process.clone()), options).await.unwrap()
    }

    async fn worker(&self) -> PoolWorker {
        self.worker_in(&self.process()).await
    }

    async fn hire(&self) {
        self.workflows.hire(self.worker().await);
    }

    /// Lets a gated run save one more step.
    async fn step(&self, client: &Client, thread: &str) {
        let before = log(client, thread).await;
        self.gate.add_permits(1);
        until(async || log(client, thread).await != before).await;
    }
}

async fn log(client: &Client, thread: &str) -> Value {
    let log = client.values(thread).await["log"].take();
    if log.is_null() { Value::Array(Vec::new()) } else { log }
}

/// At the run with this path.
fn attempt(run: &str, number: u32) -> Attempt {
    let parts: Vec<_> = run.split('/').collect();
    let ticket = Ticket { thread: parts[2].into(), run: parts[4].into() };
    let (cancelled, leave, drain) = Default::default();
    Attempt { ticket, number, cancelled, leave, drain }
}

/// Aborting it is a kill.
fn spawn(worker: &PoolWorker, attempt: Attempt) -> JoinHandle<Performed> {
    let worker = worker.clone();
    tokio::spawn(async move { worker.perform(attempt).await })
}
