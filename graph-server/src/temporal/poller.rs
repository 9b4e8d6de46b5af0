//! The SDK's worker, on a thread and a runtime of its own.
//!
//! Its future cannot move between threads. Apart from the graphs, its heartbeats also go on while a node blocks.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use graph_core::Drain;
use temporalio_client::Client;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Temporal;
use super::activity::Activities;
use super::dispatcher::Workflows;
use super::workflow::RunWorkflow;
use crate::metrics::WorkerMetrics;
use crate::runs::{Dispatcher, PoolWorker};
use crate::{Error, ErrorKind, Result};

/// How long runs get to stop and Temporal to hear of it. After that, their heartbeat timeouts hand them on.
const LAST_REPORTS: Duration = Duration::from_secs(4);
const CHECK_EVERY: Duration = Duration::from_secs(10);
/// Workflow tasks are short, and run no node.
const WORKFLOW_SLOTS: usize = 32;

pub(super) type StartPoolWorker =
    Box<dyn FnOnce(Arc<dyn Dispatcher>) -> BoxFuture<'static, Result<PoolWorker>> + Send>;

pub(super) struct Poller {
    pub temporal: Temporal,
    pub slots: usize,
    pub metrics: Arc<WorkerMetrics>,
    /// No more runs are taken, and running runs are handed on at their next checkpoints.
    pub draining: CancellationToken,
    /// Running runs are handed on at once.
    pub leave: CancellationToken,
}

impl Poller {
    /// Returns once it has connected, with the future of its end.
    pub(super) async fn spawn(self, pool_worker: StartPoolWorker) -> Result<BoxFuture<'static, Result<()>>> {
        let ((ready, is_ready), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let host = Handle::current();
        let work = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(broken);
            let _ =
                end.send(runtime.and_then(|runtime| runtime.block_on(self.poll(pool_worker, host, ready))));
        };
        std::thread::Builder::new().name("temporal-worker".into()).spawn(work).map_err(broken)?;
        let ended = Box::pin(async { ended.await.unwrap_or_else(|_| Err(broken("its thread panicked"))) });
        match is_ready.await {
            Ok(()) => Ok(ended),
            Err(_) => ended.await.and(Err(broken("it stopped as it started"))),
        }
    }

    async fn poll(
        &self,
        pool_worker: StartPoolWorker,
        host: Handle,
        ready: oneshot::Sender<()>,
    ) -> Result<()> {
        // However this ends, no run goes on without heartbeats.
        let _leave = self.leave.clone().drop_guard();
        let client = self.temporal.connect().await?;
        let workflows = Arc::new(Workflows { client: client.clone(), temporal: self.temporal.clone() });
        let mut pool_worker = host.spawn(pool_worker(workflows)).await.map_err(broken)??;
        pool_worker.metrics = self.metrics.clone();
        let (leave, drain) = (self.leave.clone(), Drain::new());
        let options = self.options(Activities { pool_worker, host, leave, drain: drain.clone() })?;
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(broken)?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, client.clone(), options).map_err(broken)?;
        let stop_polling = worker.shutdown_handle();
        let stop = async {
            self.draining.cancelled().await;
            stop_polling();
            drain.request();
            self.leave.cancelled().await;
            tokio::time::sleep(LAST_REPORTS).await;
        };
        let _ = ready.send(());
        tokio::select! {
            result = worker.run() => result.map_err(|error| self.temporal.failed(&error)),
            () = stop => Ok(()),
            never = self.warn_of_outages(&client) => match never {},
        }
    }

    fn options(&self, activities: Activities) -> Result<WorkerOptions> {
        let slots = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        // By default it is a hash of the whole program, read at each start.
        let build =
            WorkerDeploymentOptions::from_build_id(concat!("deepgraph-", env!("CARGO_PKG_VERSION")).into());
        let options = WorkerOptions::new(self.temporal.task_queue.clone())
            .register_activities(activities)
            .register_workflow::<RunWorkflow>()
            .map_err(broken)?
            .tuner(slots.build())
            .deployment_options(build)
            // A cached workflow is tied to its worker, and waits for it if it dies. These histories are tiny.
            .max_cached_workflows(0)
            // The activity sets the pace. The SDK's own leaves only a fifth of the timeout to spare.
            .max_heartbeat_throttle_interval(Duration::from_millis(100));
        Ok(options.build())
    }

    /// The SDK polls on through an outage, so a worker that is cut off would look idle.
    async fn warn_of_outages(&self, client: &Client) -> Infallible {
        let mut was_away = false;
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let checked = self.temporal.check(client.connection()).await;
            match &checked {
                Err(error) if !was_away => tracing::warn!(%error, "the worker waits for Temporal"),
                Ok(()) if was_away => tracing::warn!("Temporal is back"),
                _ => {}
            }
            was_away = checked.is_err();
        }
    }
}

fn broken(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Temporal, format!("the worker cannot run: {why}"))
}
