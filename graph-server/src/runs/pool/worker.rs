//! One attempt at a run, on a worker.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use graph_core::storage::Relay;
use graph_core::wire::JsonGraph;
use graph_core::{Checkpointer, Error, ErrorKind, Result, Store};

use super::broadcast::Broadcast;
use super::lease::Lease;
use super::leased_store::LeasedStore;
use super::news::POLL;
use super::queue::{Entry, PoolQueue};
use super::{Links, Pool, persist};
use crate::graphs::Served;
use crate::metrics::WorkerMetrics;
use crate::runs::dispatch::{Attempt, Dispatcher, Performed, WorkerOptions};
use crate::runs::lifecycle::{self, Deaths, Owner, Progress};
use crate::runs::services::{Database, Services};
use crate::runs::{execute, tenancy};
use crate::stream::EventEncoder;
use crate::types::{Ending, Failure, Finish, RunStatus, Stop, now};

/// How long a run that must leave gets to record that it was cut off.
const LAST_COMMITS: Duration = Duration::from_secs(3);
/// How many attempts, about an hour's worth, look for a worker whose database has the run.
const ATTEMPTS_TO_FIND_RUN: u32 = 720;
/// How often a run starts again after failing to read or write. A database that is away counts once.
const MAX_OUTAGES: u32 = 10;
const OUTAGE_PAUSE: Duration = Duration::from_millis(200);
/// How long an attempt waits for the database. It may be away for this worker alone, whose heartbeats would keep the
/// run from all others, and from being cancelled.
const PATIENCE: Duration = Duration::from_secs(60);

/// A worker's side of a pool.
#[derive(Clone)]
pub struct PoolWorker {
    pool: Arc<Pool>,
    max_attempts: u32,
    pub(crate) metrics: Arc<WorkerMetrics>,
}

/// Counts an attempt as running until it is dropped.
struct Running<'a>(&'a WorkerMetrics);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.dec();
    }
}

impl fmt::Debug for PoolWorker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolWorker").finish_non_exhaustive()
    }
}

enum Begun {
    Holding(Box<Entry>),
    Gone,
    Refused(&'static str),
}

impl PoolWorker {
    /// Fails if a single server has the database.
    pub async fn start(
        database: impl Checkpointer + Store + Relay,
        graphs: Vec<(String, JsonGraph)>,
        dispatcher: Arc<dyn Dispatcher>,
        options: WorkerOptions,
    ) -> crate::Result<Self> {
        let database = Arc::new(database);
        let services = Services::new(&Database::of(database.clone()), graphs, options.error_codes)?;
        tenancy::check_shared(&services).await?;
        let pool = Pool::new(services, Links { relay: database, dispatcher });
        Ok(Self { pool, max_attempts: options.max_attempts.max(1), metrics: Arc::default() })
    }

    /// Makes one attempt at a run.
    pub async fn perform(&self, attempt: Attempt) -> Performed {
        self.metrics.running.inc();
        let _running = Running(&self.metrics);
        let out_of_time = async {
            attempt.leave.cancelled().await;
            tokio::time::sleep(LAST_COMMITS).await;
        };
        let performed = tokio::select! {
            performed = Box::pin(self.attempt(&attempt)) => {
                performed.unwrap_or_else(|error| Performed::Again(error.to_string()))
            }
            () = out_of_time => Performed::Again("the worker is stopping, and the run did not".into()),
        };
        if matches!(performed, Performed::Again(_)) {
            self.metrics.handed_on.inc();
        }
        performed
    }

    async fn attempt(&self, attempt: &Attempt) -> Result<Performed> {
        let Ok(run) = attempt.ticket.run.parse() else {
            return Ok(Performed::GaveUp("the ticket names no run".into()));
        };
        let lease = Lease::new(&self.pool, attempt.ticket.thread.as_str().into(), run);
        let begin =
            || self.pool.queues.edit(&lease.thread, |queue| self.begin(queue, &lease, attempt.number));
        let performed = match persist(PATIENCE, begin).await? {
            Begun::Refused(why) => return Ok(Performed::Again(why.into())),
            Begun::Gone if attempt.number >= ATTEMPTS_TO_FIND_RUN || self.has_record(&lease).await? => {
                Performed::Ended
            }
            // Unless it was rolled back, this worker has the wrong database.
            Begun::Gone => Performed::Again("this worker's database does not have the run".into()),
            Begun::Holding(entry) if entry.verdict.is_some() => {
                self.pool.report(&entry, None).await;
                persist(PATIENCE, || lease.retire(&entry)).await.map(|()| Performed::Ended)?
            }
            Begun::Holding(entry) => {
                let served = self.pool.services.graphs.by_name_or_id(entry.info.graph());
                let broadcast = Broadcast::new(self.pool.relay.clone(), &entry);
                if entry.attempts.begun > 1 {
                    // An earlier attempt that is still alive stops its nodes when it gets this notice.
                    self.pool.notify(&lease.thread, None).await;
                }
                let performed = Performed::Again("the worker has left the run for another".into());
                let (lease, entry, max_attempts) = (&lease, *entry, self.max_attempts);
                let metrics = &*self.metrics;
                let mut run =
                    LeasedRun { metrics, lease, attempt, entry, served, broadcast, max_attempts, performed };
                lifecycle::carry_out(&mut run).await?;
                run.performed
            }
        };
        // If this fails, the next attempt does it: so a worker's crash needs no replica to repair it.
        self.pool.advance(&lease.thread).await.map(|()| performed)
    }

    async fn has_record(&self, lease: &Lease) -> Result<bool> {
        Ok(self.pool.services.run_store.finished(&lease.thread, lease.run).await?.is_some()
            || self.pool.payloads.remains(lease.run).await?.is_some())
    }

    fn begin(&self, queue: &mut PoolQueue, lease: &Lease, number: u32) -> Begun {
        let is_first = queue.runs.first().is_some_and(|first| first.id() == lease.run);
        let Some(entry) = queue.get_mut(lease.run) else { return Begun::Gone };
        let needs_graph = entry.stop.is_none() && entry.verdict.is_none();
        if !lease.holds(entry) {
            if !is_first || number <= entry.attempts.newest {
                return Begun::Refused("another process has taken the run over");
            }
            if needs_graph && self.pool.services.graphs.by_name_or_id(entry.info.graph()).is_none() {
                tracing::warn!(run = %lease.run, "a run waits for a worker that has its graph");
                return Begun::Refused("this worker does not have the run's graph");
            }
            let attempts = &mut entry.attempts;
            attempts.deaths += u32::from(attempts.holder.replace(lease.token.clone()).is_some());
            (attempts.newest, attempts.begun) = (number, attempts.begun + 1);
            (entry.info.status, entry.info.updated_at) = (RunStatus::Running, now());
        }
        Begun::Holding(entry.clone().into())
    }
}

/// How a worker owns a run, for one of the dispatcher's attempts.
struct LeasedRun<'a> {
    metrics: &'a WorkerMetrics,
    lease: &'a Lease,
    attempt: &'a Attempt,
    entry: Entry,
    served: Option<&'a Served>,
    broadcast: Broadcast,
    max_attempts: u32,
    /// What the dispatcher is told.
    performed: Performed,
}

impl Owner for LeasedRun<'_> {
    fn services(&self) -> &Services {
        &self.lease.pool.services
    }

    fn is_temporary(&self) -> bool {
        self.entry.is_temporary
    }

    fn encoder(&self) -> EventEncoder {
        let graph = self.served.map_or("", |served| &served.name);
        EventEncoder::new(self.broadcast.feed.clone(), &self.entry.info, graph)
    }

    async fn recover(&self, _: &mut EventEncoder) -> Result<Progress> {
        if self.is_retry() {
            self.lease.take_over(self.served, &self.entry).await
        } else {
            Ok(Progress::NotBegun)
        }
    }

    /// There is nothing to wait for, since the dispatcher starts a run only in its turn.
    async fn wait_for_turn(&mut self) -> Result<Option<Deaths>> {
        let attempt = self.attempt;
        let is_stopped =
            self.entry.stop.is_some() || attempt.cancelled.is_cancelled() || attempt.is_leaving();
        Ok((!is_stopped).then_some(Deaths { count: self.entry.attempts.deaths, limit: self.max_attempts }))
    }

    async fn run(&mut self, has_begun: bool, encoder: &mut EventEncoder) -> Result<Finish> {
        let (lease, attempt, entry) = (self.lease, self.attempt, &self.entry);
        // A worker that lacks the graph takes only runs that are already stopped.
        let Some(served) = self.served else { return Ok(Finish::Cancelled) };
        let pool = &lease.pool;
        let (job, thread) = tokio::try_join!(
            pool.payloads.job(&lease.thread, &entry.job),
            pool.services.checkpointer.thread(&lease.thread)
        )?;
        if thread.is_none() {
            // Another replica deleted it while this run was being accepted. The run goes with it.
            lease.edit(|entry| _ = entry.request_stop(Stop::Rollback)).await?;
            return Ok(Finish::Cancelled);
        }
        let Some(mut job) = job else {
            let why = "the run's input is gone from the database";
            return Ok(Finish::Failed(Failure::new(Failure::OTHER, why)));
        };
        job.info = entry.info.clone();
        if self.is_retry() {
            encoder.begin((entry.attempts.begun + entry.attempts.outages) as usize);
        }
        let stopped = async {
            tokio::select! {
                () = attempt.cancelled.cancelled() => {}
                () = attempt.leave.cancelled() => {}
                () = self.watch() => {}
            }
        };
        let graph = served.graph.clone().with_checkpointer(lease.clone()).with_store(LeasedStore::new(lease));
        execute::Attempt { job, has_begun, encoder, drain: &attempt.drain }
            .run(graph.thread(&lease.thread), stopped, |event| self.broadcast.tell(event))
            .await
    }

    async fn retries(&mut self, error: &Error) -> Result<bool> {
        let (lease, outages) = (self.lease, self.entry.attempts.outages);
        if !matches!(error.kind(), ErrorKind::Storage | ErrorKind::Superseded) || outages >= MAX_OUTAGES {
            return Ok(false);
        }
        self.entry = persist(PATIENCE, || lease.edit(|entry| entry.attempts.outages = outages + 1)).await?;
        tracing::warn!(run = %lease.run, %error, "a run goes on from its checkpoint");
        self.attempt.leave.run_until_cancelled(tokio::time::sleep(OUTAGE_PAUSE * outages)).await;
        Ok(true)
    }

    async fn hand_on(&mut self) -> Result<bool> {
        if !self.attempt.is_leaving() || self.attempt.cancelled.is_cancelled() {
            return Ok(false);
        }
        let let_go = |entry: &mut Entry| {
            if entry.stop.is_none() {
                (entry.attempts.holder, entry.info.status) = (None, RunStatus::Pending);
            }
        };
        let has_left = !self.lease.holds(&persist(PATIENCE, || self.lease.edit(let_go)).await?);
        if has_left {
            self.broadcast.finish(None).await;
        }
        Ok(has_left)
    }

    async fn conclude(
        &mut self,
        finish: Finish,
        encoder: EventEncoder,
        time: Option<Duration>,
    ) -> Result<()> {
        let (lease, ending) = (self.lease, Ending::of(self.entry.info.clone(), finish));
        let (entry, undone) = persist(PATIENCE, || lease.decide(&ending, self.entry.is_temporary)).await?;
        let ending = undone.unwrap_or(ending);
        self.metrics.count_run(ending.run.status, time);
        let last_events = encoder.finish(&ending);
        tokio::join!(self.broadcast.finish(Some(last_events)), lease.pool.report(&entry, time));
        persist(PATIENCE, || lease.retire(&entry)).await?;
        self.performed = match ending.run.error {
            Some(failure) if failure.error == Failure::GAVE_UP => Performed::GaveUp(failure.message),
            _ => Performed::Ended,
        };
        Ok(())
    }
}

impl LeasedRun<'_> {
    fn is_retry(&self) -> bool {
        self.entry.attempts.begun > 1 || self.entry.attempts.outages > 0
    }

    /// Returns once the run is cancelled or taken over. Meanwhile it lets in the clients of its stream.
    async fn watch(&self) {
        let mut watcher = self.lease.pool.watcher(&self.lease.thread);
        loop {
            watcher.wait(POLL).await;
            match self.lease.entry().await {
                Ok(entry) if entry.stop.is_some() => return,
                Ok(entry) if entry.is_heard => self.broadcast.hear(),
                Err(error) if error.kind() == ErrorKind::Superseded => return,
                _ => {}
            }
        }
    }
}
