//! `Server::replica` and `Worker`, in this process.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use graph_checkpoint::Postgres;
use graph_core::{Graph, START, State, StateGraph};
use graph_server::{Server, Temporal, Worker};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;

use super::{Queue, status, until};
use crate::serve::{Client, PATIENCE};
use crate::services::database;

#[derive(Clone, Default, State)]
struct Job {
    /// How long the node blocks its thread.
    block_ms: u64,
}

/// Counts the nodes, which wait at its gate.
struct Probe {
    gate: Semaphore,
    begun: AtomicUsize,
    running: AtomicUsize,
    most: AtomicUsize,
}

struct Running(Arc<Probe>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

/// A replica of the graphs `a` and `b`.
struct Pool {
    runtime: Runtime,
    queue: Queue,
    temporal: Temporal,
    postgres: Postgres,
    probe: Arc<Probe>,
    client: Client,
}

/// A worker on a runtime of its own, with one thread.
struct Spawned {
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<graph_server::Result<()>>,
    _runtime: Runtime,
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

fn graph(probe: &Arc<Probe>) -> Graph<Job> {
    let probe = probe.clone();
    let work = move |job: Arc<Job>, _| {
        let probe = probe.clone();
        async move {
            probe.most.fetch_max(probe.running.fetch_add(1, SeqCst) + 1, SeqCst);
            let _running = Running(probe.clone());
            probe.begun.fetch_add(1, SeqCst);
            probe.gate.acquire().await?.forget();
            std::thread::sleep(Duration::from_millis(job.block_ms));
            Ok(())
        }
    };
    StateGraph::<Job>::new().node("work", work).edge(START, "work").compile().unwrap()
}

impl Pool {
    fn new() -> Self {
        let (runtime, queue) = (runtime(), Queue::new());
        let temporal =
            Temporal::new(&queue.address).task_queue(&queue.name).heartbeat_timeout(Duration::from_secs(3));
        let probe =
            Arc::new(Probe { gate: Semaphore::new(0), begun: 0.into(), running: 0.into(), most: 0.into() });
        let postgres = runtime.block_on(Postgres::connect(database())).unwrap();
        let server = runtime.block_on(Server::replica(postgres.clone(), temporal.clone())).unwrap();
        let server = server.graph("a", graph(&probe)).graph("b", graph(&probe));
        let listening = runtime.block_on(server.bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let client = Client { address: listening.address().to_string(), key: "" };
        runtime.spawn(listening.serve_until(std::future::pending()));
        Self { runtime, queue, temporal, postgres, probe, client }
    }

    fn worker(&self, graphs: &[&str]) -> Worker {
        let worker = Worker::new(self.postgres.clone(), self.temporal.clone());
        graphs.iter().fold(worker, |worker, name| worker.graph(*name, graph(&self.probe)))
    }

    fn submit(&self, thread: &str, mut request: Value) -> String {
        request.as_object_mut().unwrap().entry("input").or_insert(json!({ "block_ms": 0 }));
        let run = self.client.ok(&format!("POST /threads/{thread}/runs"), request);
        format!("/threads/{thread}/runs/{}", run["run_id"].as_str().unwrap())
    }

    fn run(&self, graph: &str) -> String {
        self.submit(&self.client.thread(), json!({ "assistant_id": graph }))
    }

    fn until_running(&self, nodes: usize) {
        until(&format!("{nodes} nodes run"), || self.probe.running.load(SeqCst) == nodes);
    }

    /// The attempt that Temporal has under way or is about to make.
    fn attempt(&self, run: &str) -> Option<(u64, String)> {
        let described: Value =
            serde_json::from_str(&self.queue.workflow(&["describe", "-o", "json"], run)).unwrap();
        let activity = &described["pendingActivities"][0];
        Some((activity["attempt"].as_u64()?, activity["state"].as_str()?.to_owned()))
    }

    fn until_waiting(&self, run: &str) {
        let waiting = Some((1, "PENDING_ACTIVITY_STATE_SCHEDULED".to_owned()));
        until("the run waits in Temporal's queue", || self.attempt(run) == waiting);
    }
}

fn spawn(worker: Worker) -> Spawned {
    let (runtime, (stop, stopped)) = (runtime(), oneshot::channel());
    let working = runtime.block_on(runtime.spawn(worker.start())).unwrap().unwrap();
    let task = runtime.spawn(working.run_until(async { drop(stopped.await) }));
    Spawned { stop: Some(stop), task, _runtime: runtime }
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn slots_are_shared_by_all_graphs_and_the_other_runs_stay_in_the_queue() {
    let pool = Pool::new();
    let _worker = spawn(pool.worker(&["a", "b"]).max_running(2));
    let first = ["a", "b"].map(|graph| pool.run(graph));
    pool.until_running(2);
    let rest = ["a", "b", "a"].map(|graph| pool.run(graph));
    rest.iter().for_each(|run| pool.until_waiting(run));
    pool.probe.gate.add_permits(5);
    first.iter().chain(&rest).for_each(|run| assert_eq!(status(&pool.client, run), "success"));
    assert_eq!((pool.probe.begun.load(SeqCst), pool.probe.most.load(SeqCst)), (5, 2));
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn heartbeats_go_on_while_a_node_blocks_the_only_thread() {
    let pool = Pool::new();
    let _worker = spawn(pool.worker(&["a"]));
    pool.probe.gate.add_permits(2);
    let run =
        pool.submit(&pool.client.thread(), json!({ "assistant_id": "a", "input": { "block_ms": 7000 } }));
    assert_eq!(status(&pool.client, &run), "success");
    let (_, history) = pool.queue.closed(&run);
    assert!(!history.contains("lastFailure") && pool.probe.begun.load(SeqCst) == 1, "{history}");
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_worker_passes_on_the_runs_of_other_graphs_and_databases() {
    for has_the_graph in [false, true] {
        let pool = Pool::new();
        let _stranger = spawn(if has_the_graph {
            let other = pool.runtime.block_on(Postgres::connect(database())).unwrap();
            Worker::new(other, pool.temporal.clone()).graph("a", graph(&pool.probe)).max_attempts(1)
        } else {
            pool.worker(&["b"]).max_attempts(1)
        });
        let run = pool.run("a");
        until("it was passed on many times", || pool.attempt(&run).is_some_and(|(attempt, _)| attempt > 7));
        pool.probe.gate.add_permits(1);
        let _worker = spawn(pool.worker(&["a"]).max_attempts(1));
        assert_eq!((status(&pool.client, &run), pool.probe.begun.load(SeqCst)), (json!("success"), 1));
    }
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_stopping_worker_finishes_its_run_and_takes_no_other() {
    let pool = Pool::new();
    let mut worker = spawn(pool.worker(&["a"]).max_running(1).grace(PATIENCE));
    let first = pool.run("a");
    pool.until_running(1);
    let second = pool.run("a");
    pool.until_waiting(&second);
    worker.stop.take();
    pool.probe.gate.add_permits(2);
    pool.runtime.block_on(&mut worker.task).unwrap().unwrap();
    assert_eq!((status(&pool.client, &first), pool.probe.begun.load(SeqCst)), (json!("success"), 1));
    pool.until_waiting(&second);
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_workflow_that_is_stopped_in_temporal_stops_its_node_and_frees_its_thread() {
    for (command, ending, closed) in
        [("cancel", "interrupted", "CANCELED"), ("terminate", "error", "TERMINATED")]
    {
        let pool = Pool::new();
        let _worker = spawn(pool.worker(&["a"]));
        let thread = pool.client.thread();
        let run = pool.submit(&thread, json!({ "assistant_id": "a" }));
        pool.until_running(1);
        pool.queue.workflow(&[command], &run);
        pool.until_running(0);
        assert_eq!((status(&pool.client, &run), &*pool.queue.closed(&run).0), (json!(ending), closed));
        pool.probe.gate.add_permits(1);
        let next = pool.submit(&thread, json!({ "assistant_id": "a", "multitask_strategy": "reject" }));
        assert_eq!(status(&pool.client, &next), "success");
    }
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_delayed_run_holds_no_slot_and_can_be_cancelled() {
    let pool = Pool::new();
    let _worker = spawn(pool.worker(&["a"]).max_running(1));
    let [late, soon] = [1_000_000_000_000_u64, 1].map(|seconds| {
        pool.submit(&pool.client.thread(), json!({ "assistant_id": "a", "after_seconds": seconds }))
    });
    pool.probe.gate.add_permits(2);
    assert_eq!(status(&pool.client, &soon), "success");
    pool.client.send(&format!("POST {late}/cancel"), &Value::Null);
    assert_eq!((status(&pool.client, &late), pool.probe.begun.load(SeqCst)), (json!("interrupted"), 1));
    assert_eq!(pool.queue.closed(&late).0, "CANCELED");
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_worker_serves_its_own_metrics() {
    let pool = Pool::new();
    let worker = pool.worker(&["a"]).max_running(3).metrics((Ipv4Addr::LOCALHOST, 0));
    let working = pool.runtime.block_on(worker.start()).unwrap();
    let shows = |line: &str| {
        let mut stream = TcpStream::connect(working.metrics_address().unwrap()).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap().contains(&format!("\ndeepgraph_worker_{line}\n"))
    };
    let run = pool.run("a");
    pool.until_running(1);
    assert!(shows("slots 3") && shows("runs_running 1"));
    pool.probe.gate.add_permits(1);
    assert_eq!(status(&pool.client, &run), "success");
    assert!(shows(r#"runs_total{status="success"} 1"#) && shows("run_duration_seconds_count 1"));
    until("the worker has no run", || shows("runs_running 0"));
}
