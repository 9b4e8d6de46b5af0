//! The one server of a database, which performs its runs itself and keeps their order in memory.

mod accept;
mod active;
mod load;
mod queue;
mod recent;
mod runner;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use graph_core::storage::{Claim, async_trait};
use graph_core::{Drain, ThreadId};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::load::Load;
use self::queue::LocalQueues;
use self::recent::Recent;
use super::follow::{Following, ThreadFeed};
use super::host::{Accepted, Active, Host, Past};
use super::request::RunRequest;
use super::services::Services;
use super::{stopping, tenancy};
use crate::metrics::Metrics;
use crate::reply::Reply;
use crate::settings::Settings;
use crate::stream::Reader;
use crate::types::{RunId, RunInfo, Stop};
use crate::unread::Unread;

/// How long runs get to record that they were cut off. One that is stuck is carried on all the same.
const LAST_COMMITS: Duration = Duration::from_secs(3);

pub(super) struct Single {
    services: Arc<Services>,
    metrics: Arc<Metrics>,
    unread: Arc<Unread>,
    settings: Settings,
    queues: LocalQueues,
    load: Load,
    recent: Mutex<Recent>,
    claim: Mutex<Option<Box<dyn Claim>>>,
    /// No run is accepted or started any more.
    draining: CancellationToken,
    /// Running runs stop at their next checkpoints.
    drain: Drain,
    /// Running runs are cut off.
    out_of_grace: CancellationToken,
    drained: CancellationToken,
}

impl Single {
    /// Takes over the database's unfinished runs.
    pub(super) async fn start(
        services: Arc<Services>,
        metrics: Arc<Metrics>,
        unread: Arc<Unread>,
        settings: Settings,
    ) -> crate::Result<Arc<Self>> {
        let single = Arc::new(Self {
            claim: Mutex::new(Some(tenancy::claim_alone(&services).await?)),
            services,
            metrics,
            unread,
            queues: LocalQueues::default(),
            load: Load::new(&settings),
            settings,
            recent: Mutex::default(),
            draining: CancellationToken::new(),
            drain: Drain::new(),
            out_of_grace: CancellationToken::new(),
            drained: CancellationToken::new(),
        });
        single.inherit().await?;
        Ok(single)
    }
}

#[async_trait]
impl Host for Single {
    async fn accept(self: Arc<Self>, request: RunRequest) -> Reply<Accepted> {
        self.take(request).await
    }

    async fn cancel(&self, thread: &ThreadId, id: RunId, stop: Stop) -> Reply<bool> {
        let queue = self.queues.open(thread);
        let _gate = queue.gate.lock().await;
        let Some(run) = queue.find(id) else { return Ok(false) };
        if self.drained.is_cancelled() {
            return Err(stopping());
        }
        self.save_stop(&run, stop).await?;
        run.request_stop(stop);
        Ok(true)
    }

    async fn unfinished(&self, thread: &ThreadId) -> Reply<Vec<Arc<dyn Active>>> {
        Ok(self.queues.runs(thread).into_iter().map(|run| run as Arc<dyn Active>).collect())
    }

    async fn busy(&self) -> Reply<HashSet<ThreadId>> {
        Ok(self.queues.busy())
    }

    async fn temporary(&self, id: RunId) -> Reply<Option<Past>> {
        Ok(self.recent.lock().get(id).map(|(past, _)| past.clone()).filter(|past| past.result.is_some()))
    }

    async fn replay(&self, run: &RunInfo, after: Option<&str>) -> Reply<Option<Reader>> {
        Ok(self.recent.lock().get(run.run_id).map(|(_, feed)| feed.join(after)))
    }

    async fn follow(&self, thread: &ThreadId, only: Option<RunId>) -> Reply<Following> {
        let queue = self.queues.open(thread);
        // No run begins or ends meanwhile, so each ending is either in the run store or still to come.
        let gate = queue.gate.lock().await;
        let mailbox = queue.followers.lock().admit(only);
        let feed = ThreadFeed {
            mailbox,
            closed: self.drained.clone(),
            _source: Box::new(queue.clone()),
            filter: None,
        };
        let mut unfinished: Vec<_> = queue.runs().iter().map(|run| run.info()).collect();
        unfinished.retain(|run| only.is_none_or(|only| run.run_id == only));
        let finished =
            if unfinished.is_empty() { self.services.last_finished(thread, only).await? } else { None };
        drop(gate);
        let past = match finished {
            Some(finished) => Some(self.services.recall(finished).await?),
            None => None,
        };
        Ok(Following { unfinished, past, feed })
    }

    async fn next_change(&self, thread: &ThreadId) -> Reply<BoxFuture<'static, bool>> {
        let (queue, drained) = (self.queues.open(thread), self.drained.clone());
        // A run's events so far are of no use here, and no run has this id.
        let mailbox = queue.followers.lock().admit(Some(RunId::generate()));
        Ok(Box::pin(async move {
            let _queue = queue;
            drained.run_until_cancelled(mailbox.take()).await.is_some()
        }))
    }

    async fn pause(&self, thread: &ThreadId) -> Option<Box<dyn Send>> {
        let queue = self.queues.open(thread);
        Some(Box::new((queue.gate.clone().lock_owned().await, queue)))
    }

    /// What is not finished then is left for the next server.
    async fn drain(&self, hurry: BoxFuture<'_, ()>) {
        self.draining.cancel();
        self.drain.request();
        tokio::select! {
            () = self.load.emptied() => {}
            () = tokio::time::sleep(self.settings.grace) => {}
            () = hurry => {}
        }
        self.out_of_grace.cancel();
        let _ = tokio::time::timeout(LAST_COMMITS, self.load.emptied()).await;
        self.drained.cancel();
        let claim = self.claim.lock().take();
        tenancy::leave(&self.services, claim).await;
    }

    fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    fn load(&self) -> (usize, usize) {
        (self.load.running(), self.load.waiting())
    }
}

impl Drop for Single {
    fn drop(&mut self) {
        self.queues.clear();
    }
}
