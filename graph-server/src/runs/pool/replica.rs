//! A server of a pool. It keeps nothing of a run that another replica could not read too.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;
use graph_core::storage::{Claim, async_trait};
use graph_core::{ErrorKind, ThreadId};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_128;

use super::counter::RunCounter;
use super::queue::{Entry, PoolQueue};
use super::reconciler::Reconciler;
use super::remote::{Remote, Start};
use super::{Links, Pool, follower};
use crate::metrics::Metrics;
use crate::reply::{Refusal, Reply};
use crate::runs::follow::Following;
use crate::runs::host::{Accepted, Active, Host, Past};
use crate::runs::request::RunRequest;
use crate::runs::services::Services;
use crate::runs::{busy, full, run_store, stopping, tenancy};
use crate::settings::Settings;
use crate::stream::Reader;
use crate::types::{RunId, RunInfo, Stop, Strategy};

/// A thread's queue is one store item, which each change writes whole.
const MAX_LINE: usize = 1000;
/// Runs have their metadata with them. Once a queue is larger, it takes no more.
const MAX_LINE_BYTES: usize = 4 << 20;

/// An id that no thread has, which a replica claims while it deletes `thread`. A claim ends with its process.
fn bar(thread: &ThreadId) -> ThreadId {
    format!("\u{10ffff}deleting {:x}", xxh3_128(thread.as_str().as_bytes())).into()
}

pub(in crate::runs) struct Replica {
    pool: Arc<Pool>,
    reconciler: Arc<Reconciler>,
    settings: Settings,
    /// Each client that waits for a run or reads its stream has a receiver.
    clients: watch::Sender<()>,
    draining: CancellationToken,
    drained: CancellationToken,
}

impl Replica {
    pub(in crate::runs) async fn start(
        services: Arc<Services>,
        links: Links,
        metrics: Arc<Metrics>,
        settings: Settings,
    ) -> crate::Result<Arc<Self>> {
        // In this order, so that a single server which starts at the same time is either seen or sees this.
        let claim = Mutex::new(tenancy::claim_for_pool(&services).await?);
        tenancy::check_shared(&services).await?;
        let pool = Pool::new(services, links);
        let counter = RunCounter::start(&pool).await?;
        let (census, weight) = Default::default();
        let reconciler = Arc::new(Reconciler { pool: pool.clone(), census, weight, claim });
        let (clients, draining, drained) = Default::default();
        let replica =
            Arc::new(Self { pool, reconciler: reconciler.clone(), settings, clients, draining, drained });
        let draining = replica.draining.clone();
        let records = replica.pool.services.records.clone();
        let rounds = async move { tokio::join!(reconciler.run(), counter.run(&metrics, &records)) };
        tokio::spawn(draining.run_until_cancelled_owned(rounds));
        Ok(replica)
    }

    fn remote(&self, info: RunInfo) -> Remote {
        Remote {
            pool: self.pool.clone(),
            info,
            buffer_bytes: self.settings.stream_buffer_bytes,
            drained: self.drained.clone(),
            _client: self.clients.subscribe(),
        }
    }

    /// Puts a run at the end of its queue, and stops those ahead if its strategy says so. It gives the run with its
    /// id, and whether the queue has to be advanced.
    fn enlist(&self, queue: &mut PoolQueue, new: &Entry) -> Reply<(RunInfo, bool)> {
        if let Some(entry) = queue.runs.iter().find(|entry| entry.job == new.job) {
            return Ok((entry.info.clone(), true));
        }
        // Only now, so that ids are in the order of the queue.
        let (mut entry, id) = (new.clone(), RunId::generate());
        entry.info.run_id = queue.runs.last().map_or(id, |last| id.after(last.id()));
        let strategy = entry.info.multitask_strategy;
        if strategy == Strategy::Reject && !queue.runs.is_empty() {
            return Err(busy(&entry.info.thread_id));
        }
        if queue.runs.len() > self.settings.max_queued.min(MAX_LINE)
            || run_store::encode(&*queue)?.len() > MAX_LINE_BYTES
        {
            return Err(full());
        }
        if let Some(stop) = strategy.stop() {
            queue.runs.iter_mut().for_each(|ahead| _ = ahead.request_stop(stop));
        }
        let answer = (entry.info.clone(), queue.runs.is_empty() || strategy.stop().is_some());
        queue.runs.push(entry);
        Ok(answer)
    }

    /// A deletion bars runs and then reads the queue, and an acceptance writes the queue and then asks this. So one of
    /// them sees the other.
    async fn is_going(&self, thread: &ThreadId) -> graph_core::Result<bool> {
        let checkpointer = &self.pool.services.checkpointer;
        Ok(checkpointer.is_claimed(&bar(thread)).await? || checkpointer.thread(thread).await?.is_none())
    }

    /// The change is saved, so what fails here is done by a reconciler.
    async fn follow_up(&self, thread: &ThreadId, queued: Option<RunInfo>, needs_tending: bool) {
        let tending = async { if needs_tending { self.pool.advance(thread).await } else { Ok(()) } };
        if let ((), Err(error)) = tokio::join!(self.pool.notify(thread, queued), tending) {
            tracing::warn!(%thread, %error, "a thread's runs will move on late");
        }
    }
}

#[async_trait]
impl Host for Replica {
    async fn accept(self: Arc<Self>, request: RunRequest) -> Reply<Accepted> {
        let (pool, thread, is_watched) = (&self.pool, request.thread.clone(), request.is_watched);
        let _client = self.clients.subscribe();
        // Only so that a busy thread is refused before its input is. The edit below decides.
        let is_refused =
            request.strategy == Strategy::Reject && !pool.queues.read(&thread).await?.runs.is_empty();
        let draft = pool.services.draft(request, is_refused.then_some(0)).await?;
        if draft.job.start.has_unsaved_writes() {
            return Err(Refusal::invalid(
                "a run reaches its worker through the database, so it cannot set an `unsaved` channel; use `context`",
            ));
        }
        let (running, waiting) = self.load();
        if running + waiting >= self.settings.max_running.saturating_add(self.settings.max_queued)
            || self.reconciler.weight.load(Ordering::Relaxed) > self.settings.max_body_weight()
        {
            return Err(full());
        }
        if self.is_draining() {
            return Err(stopping());
        }
        let entry = Entry::new(&draft.job, is_watched);
        pool.services.make_room(&draft).await?;
        pool.payloads.put_job(&thread, &entry.job, &draft.saved).await?;
        let cron = entry.afterwards.as_ref().and_then(|it| it.firing.as_ref()?.guard.as_deref());
        let guard = pool.relay.fence().zip(cron);
        let enlisted = pool.queues.edit_guarded(&thread, guard, |queue| self.enlist(queue, &entry)).await?;
        if enlisted.is_err() {
            pool.payloads.remove_job(&thread, &entry.job).await?;
        }
        let (info, needs_tending) = enlisted?;
        // The run is in the queue, so a failure to look is no reason to tell its client otherwise.
        if draft.found_thread() && self.is_going(&thread).await.unwrap_or(false) {
            self.cancel(&thread, info.run_id, Stop::Rollback).await?;
            let why = format!("thread `{thread}` is being deleted; start the run in another thread");
            return Err(Refusal::conflict(why));
        }
        self.follow_up(&thread, Some(info.clone()), needs_tending).await;

        let run = self.remote(info.clone());
        let reader = is_watched.then(|| run.stream(pool.tail(info.run_id), Start::Beginning));
        Ok(Accepted { run: Arc::new(run), info, reader })
    }

    async fn cancel(&self, thread: &ThreadId, id: RunId, stop: Stop) -> Reply<bool> {
        let request = |queue: &mut PoolQueue| queue.get_mut(id).is_some_and(|entry| entry.request_stop(stop));
        let is_in_time = self.pool.queues.edit(thread, request).await?;
        if is_in_time {
            self.follow_up(thread, None, true).await;
        }
        Ok(is_in_time)
    }

    async fn unfinished(&self, thread: &ThreadId) -> Reply<Vec<Arc<dyn Active>>> {
        let runs = self.pool.queues.read(thread).await?.runs.into_iter();
        Ok(runs.map(|entry| Arc::new(self.remote(entry.info)) as Arc<dyn Active>).collect())
    }

    async fn busy(&self) -> Reply<HashSet<ThreadId>> {
        Ok(self.pool.queues.all().await?.into_iter().map(|(thread, _)| thread).collect())
    }

    async fn temporary(&self, id: RunId) -> Reply<Option<Past>> {
        let ending = self.pool.payloads.remains(id).await?;
        Ok(ending.map(|ending| Past { run: ending.finished(), result: Some(ending.result()) }))
    }

    async fn replay(&self, run: &RunInfo, after: Option<&str>) -> Reply<Option<Reader>> {
        let start = after.filter(|_| run.kwargs.stream_resumable).map(Start::after);
        Ok(start.map(|start| self.remote(run.clone()).stream(self.pool.tail(run.run_id), start)))
    }

    async fn follow(&self, thread: &ThreadId, only: Option<RunId>) -> Reply<Following> {
        follower::follow(self.pool.clone(), thread, only, self.drained.clone(), self.clients.clone()).await
    }

    async fn next_change(&self, thread: &ThreadId) -> Reply<BoxFuture<'static, bool>> {
        let (mut watcher, drained) = (self.pool.watcher(thread), self.drained.clone());
        watcher.skip_past().await?;
        Ok(Box::pin(
            async move { drained.run_until_cancelled(watcher.wait(follower::IDLE_POLL)).await.is_some() },
        ))
    }

    /// An edit holds the thread's claim, which a run waits for; and a run's claim makes an edit fail.
    async fn pause(&self, _: &ThreadId) -> Option<Box<dyn Send>> {
        None
    }

    async fn bar_runs(&self, thread: &ThreadId) -> Reply<Option<Box<dyn Claim>>> {
        // Asked first too, so that a thread which is going to stay refuses no run.
        if !self.pool.queues.read(thread).await?.runs.is_empty() {
            return Err(busy(thread));
        }
        match self.pool.services.checkpointer.claim(&bar(thread), false).await {
            Err(error) if error.kind() == ErrorKind::Busy => {
                Err(Refusal::conflict(format!("thread `{thread}` is being deleted already; try again")))
            }
            claim => Ok(Some(claim?)),
        }
    }

    /// The runs go on. The clients that are left come back to another replica.
    async fn drain(&self, hurry: BoxFuture<'_, ()>) {
        self.draining.cancel();
        tokio::select! {
            () = self.clients.closed() => {}
            () = tokio::time::sleep(self.settings.grace) => {}
            () = hurry => {}
        }
        self.drained.cancel();
        let claim = self.reconciler.claim.lock().take();
        tenancy::leave(&self.pool.services, claim).await;
    }

    fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    fn load(&self) -> (usize, usize) {
        *self.reconciler.census.lock()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.draining.cancel();
    }
}
