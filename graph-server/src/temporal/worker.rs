//! Setting a worker up, and stopping it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use graph_core::storage::Relay;
use graph_core::wire::JsonGraph;
use graph_core::{Checkpointer, Store};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Temporal;
use super::exporter::Exporter;
use super::poller::{Poller, StartPoolWorker};
use crate::metrics::WorkerMetrics;
use crate::runs::{PoolWorker, WorkerOptions};
use crate::server::stop_signals;
use crate::settings::Settings;
use crate::{Error, Result};

const MOST_SLOTS: usize = 1_000_000;

type Graphs = Vec<(String, JsonGraph)>;

/// Does the runs that [replicas](crate::Server::replica) accept. Add graphs and options, then [`start`](Self::start).
///
/// ```no_run
/// # use graph_core::{Checkpointer, Store, storage::Relay, wire::JsonGraph};
/// use graph_server::{Temporal, Worker};
///
/// # async fn work(postgres: impl Checkpointer + Store + Relay, graph: JsonGraph) -> graph_server::Result<()> {
/// let worker = Worker::new(postgres, Temporal::from_env()?).graph("review", graph).max_running(20);
/// worker.start().await?.run().await
/// # }
/// ```
#[must_use = "a worker does nothing until it is started"]
pub struct Worker {
    /// Holds the database, whatever its type.
    pool_worker: Box<dyn FnOnce(Graphs, WorkerOptions) -> StartPoolWorker + Send>,
    temporal: Temporal,
    graphs: Graphs,
    options: WorkerOptions,
    slots: usize,
    grace: Duration,
    metrics_address: Option<SocketAddr>,
}

impl Worker {
    /// A worker for the replicas that have this database and this task queue.
    pub fn new(database: impl Checkpointer + Store + Relay, temporal: Temporal) -> Self {
        Self {
            pool_worker: Box::new(|graphs, options| {
                Box::new(move |dispatcher| Box::pin(PoolWorker::start(database, graphs, dispatcher, options)))
            }),
            temporal,
            graphs: Vec::new(),
            options: WorkerOptions::default(),
            slots: 100,
            grace: Settings::default().grace,
            metrics_address: None,
        }
    }

    /// Runs a graph, under the name that the replicas give it. The worker's database becomes its checkpointer and
    /// its store.
    pub fn graph(mut self, name: impl Into<String>, graph: impl Into<JsonGraph>) -> Self {
        self.graphs.push((name.into(), graph.into()));
        self
    }

    /// How many runs it takes at once, over all its graphs; 100 by default. A paused or delayed run does not count.
    pub fn max_running(mut self, runs: usize) -> Self {
        self.slots = runs;
        self
    }

    /// How long its runs get to reach a checkpoint when it stops, before they are cut off; 25 seconds by default.
    pub fn grace(mut self, time: Duration) -> Self {
        self.grace = time;
        self
    }

    /// How many attempts at a run may die with their workers before the run fails; 10 by default.
    ///
    /// A run that a stopping worker hands on loses no attempt. A node's own failure ends a run at once.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.options.max_attempts = attempts;
        self
    }

    /// As [`Server::error_codes`](crate::Server::error_codes).
    pub fn error_codes(mut self, code_of: fn(&graph_core::Error) -> Option<&str>) -> Self {
        self.options.error_codes = Some(code_of);
        self
    }

    /// Serves `/metrics` on this address. It needs no key, and shows only counts and durations.
    pub fn metrics(mut self, address: impl Into<SocketAddr>) -> Self {
        self.metrics_address = Some(address.into());
        self
    }

    /// Connects, and begins to take runs, which become tasks of the current runtime.
    ///
    /// It fails if Temporal cannot be used now, and rides out later outages.
    pub async fn start(self) -> Result<Working> {
        let Self { pool_worker, temporal, graphs, options, slots, grace, metrics_address } = self;
        if graphs.is_empty() {
            return Err(Error::settings("a worker needs a graph; add one with `Worker::graph`"));
        }
        if !(1..=MOST_SLOTS).contains(&slots) {
            return Err(Error::settings(format!("`max_running` must be from 1 to {MOST_SLOTS}")));
        }
        if options.max_attempts == 0 {
            return Err(Error::settings("`max_attempts` must be at least 1"));
        }
        let metrics = Arc::new(WorkerMetrics::default());
        metrics.slots.set(slots as i64);
        let exporter =
            metrics_address.map(|address| Exporter::start(address, metrics.clone())).transpose()?;
        let leave = CancellationToken::new();
        let draining = leave.child_token();
        let poller = Poller { temporal, slots, metrics, draining: draining.clone(), leave: leave.clone() };
        let leave = leave.drop_guard();
        let ended = poller.spawn(pool_worker(graphs, options)).await?;
        Ok(Working { ended, draining, leave, grace, exporter })
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graphs: Vec<_> = self.graphs.iter().map(|(name, _)| name).collect();
        f.debug_struct("Worker")
            .field("temporal", &self.temporal)
            .field("graphs", &graphs)
            .finish_non_exhaustive()
    }
}

/// A worker that is taking runs. Dropping it stops it with no grace.
#[must_use = "a worker stops when this is dropped"]
pub struct Working {
    ended: BoxFuture<'static, Result<()>>,
    draining: CancellationToken,
    leave: DropGuard,
    grace: Duration,
    exporter: Option<Exporter>,
}

impl Working {
    /// Where it serves its [metrics](Worker::metrics), with the port that the system chose if it was given 0.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.exporter.as_ref().map(|exporter| exporter.address)
    }

    /// Works until SIGTERM or Ctrl-C, and then stops as [`run_until`](Self::run_until) does. A second signal ends
    /// the grace.
    pub async fn run(self) -> Result<()> {
        let (first, second) = stop_signals()?;
        self.work(first, second).await
    }

    /// Works until `stop` is ready. It then takes no more runs, and hands each of its own on at its next checkpoint,
    /// or when the [`grace`](Worker::grace) is over.
    ///
    /// It fails sooner only if Temporal refuses it for good, as when its key is revoked.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        self.work(stop, std::future::pending()).await
    }

    async fn work(self, stop: impl Future<Output = ()>, hurry: impl Future<Output = ()>) -> Result<()> {
        let Self { mut ended, draining, leave, grace, exporter: _exporter } = self;
        let out_of_grace = async {
            stop.await;
            draining.cancel();
            let _ = tokio::time::timeout(grace, hurry).await;
        };
        tokio::select! {
            result = &mut ended => return result,
            () = out_of_grace => drop(leave),
        }
        ended.await
    }
}

impl fmt::Debug for Working {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Working").finish_non_exhaustive()
    }
}
