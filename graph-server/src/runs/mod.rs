//! Accepted runs: kept on disk before the reply, done in order in each thread, and carried on after a crash.
//!
//! Routes see only [`Runs`]. Behind it is a `single` server, which performs its runs itself, or a replica of a
//! `pool`, whose workers do. Both take a run through the same `lifecycle`.

mod dispatch;
mod execute;
mod follow;
mod host;
mod joined;
mod latest;
mod lifecycle;
mod pool;
mod request;
mod run_store;
mod sequel;
mod services;
mod single;
mod tenancy;
mod waker;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use axum::http::StatusCode;
use futures::FutureExt;
use graph_core::housekeeping::{IfExists, Keep};
use graph_core::storage::Batch;
use graph_core::store::Expect;
use graph_core::{Caller, Store, ThreadId, ThreadRecord};
use serde_json::{Map, Value};

pub(crate) use self::follow::Following;
use self::follow::OwnRuns;
use self::host::Host;
pub(crate) use self::host::{Accepted, Active, Past};
pub(crate) use self::joined::Joined;
use self::joined::JoinedThreads;
pub(crate) use self::pool::Links;
use self::pool::Replica;
pub(crate) use self::request::RunRequest;
pub(crate) use self::sequel::{Reminder, STEER};
pub(crate) use self::services::{Database, Services};
use self::single::Single;
use self::waker::Waker;
#[cfg_attr(not(feature = "temporal"), allow(unused_imports, reason = "only Temporal starts a worker"))]
pub use self::{
    dispatch::{Attempt, Dispatcher, Performed, Standing, Ticket, WorkerOptions},
    pool::PoolWorker,
};
use crate::access::Access;
use crate::auth::Confirmer;
use crate::metrics::Metrics;
use crate::rate::RateLimit;
use crate::records::{OnExpiry, Records};
use crate::reply::{Refusal, Reply};
use crate::settings::Settings;
use crate::stream::Reader;
use crate::types::{RunId, RunInfo, RunStatus, Stop};
use crate::unread::Unread;
use crate::{protocol, weight};

/// The runs that one caller reaches. Each method that takes a thread starts with [`check`](Self::check).
#[derive(Clone)]
pub(crate) struct Runs {
    access: Access,
    rate: Option<Arc<RateLimit>>,
    confirmer: Option<Confirmer>,
    services: Arc<Services>,
    host: Arc<dyn Host>,
    joined: Arc<JoinedThreads>,
}

pub(crate) enum Found {
    Active(Arc<dyn Active>),
    Past(Box<Past>),
}

impl Found {
    fn owner(&self) -> Option<String> {
        match self {
            Self::Active(run) => run.info().owner,
            Self::Past(past) => past.run.info.owner.clone(),
        }
    }
}

impl Runs {
    /// Joins the pool that `links` lead to or, without them, takes over the database's unfinished runs.
    pub(crate) async fn start(
        services: Arc<Services>,
        links: Option<Links>,
        metrics: Arc<Metrics>,
        unread: Arc<Unread>,
        settings: Settings,
    ) -> crate::Result<Arc<Self>> {
        let host: Arc<dyn Host> = match links {
            Some(links) => Replica::start(services.clone(), links, metrics, settings.clone()).await?,
            None => Single::start(services.clone(), metrics, unread, settings.clone()).await?,
        };
        let rate =
            settings.user_runs.map(|rate| Arc::new(RateLimit::of_runs(services.run_store.0.clone(), rate)));
        let confirmer = settings.confirmer.clone();
        let (access, joined) = Default::default();
        let runs = Arc::new(Self { access, rate, confirmer, services, host, joined });
        Waker::spawn(&runs, &settings);
        Ok(runs)
    }

    pub(crate) fn seen_by(&self, access: Access) -> Arc<Self> {
        Arc::new(Self { access, ..self.clone() })
    }

    /// A saved caller as they are now. It refuses one who is a user no more.
    pub(crate) async fn confirm(&self, saved: Caller) -> Reply<Caller> {
        match &self.confirmer {
            Some(confirm) => Ok(confirm(saved).await?),
            None => Ok(saved),
        }
    }

    /// Refuses another's thread. It gives `false` for an id that a user asks for and no thread has: any runs under
    /// that id are then those of an earlier thread, and go by their own owner.
    async fn check(&self, thread: &ThreadId) -> Reply<bool> {
        if self.access.is_admin() {
            return Ok(true);
        }
        let record = self.services.checkpointer.thread(thread).await?;
        self.access.check(record.as_ref()).map(|()| record.is_some())
    }

    pub(crate) async fn drain(&self, hurry: impl Future<Output = ()> + Send) {
        self.host.drain(Box::pin(hurry)).await;
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.host.is_draining()
    }

    /// How many runs are running, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        self.host.load()
    }

    pub(crate) async fn is_busy(&self, thread: &ThreadId) -> Reply<bool> {
        Ok(self.check(thread).await? && !self.host.unfinished(thread).await?.is_empty())
    }

    /// Oldest first.
    pub(crate) async fn unfinished(&self, thread: &ThreadId) -> Reply<Vec<Arc<dyn Active>>> {
        if self.check(thread).await? { self.host.unfinished(thread).await } else { Ok(Vec::new()) }
    }

    /// Of all users, so it is only for looking up threads that the caller has.
    pub(crate) async fn busy_threads(&self) -> Reply<HashSet<ThreadId>> {
        self.host.busy().await
    }

    pub(crate) async fn submit(&self, mut request: RunRequest) -> Reply<Accepted> {
        if let Some(caller) = self.access.caller() {
            request.terms.caller = Some(Box::new(caller.clone()));
        }
        request.stream.stream_resumable |= self.joined.has(&request.thread);
        let Some((rate, user)) = self.rate.as_ref().zip(self.access.owner()) else {
            return detached(self.host.clone().accept(request)).await;
        };
        rate.take(user).await?;
        let accepted = detached(self.host.clone().accept(request)).await;
        // After a failure of the database, the run may have been accepted all the same.
        if accepted.as_ref().is_err_and(|refusal| refusal.status != StatusCode::INTERNAL_SERVER_ERROR) {
            rate.give_back(user).await;
        }
        accepted
    }

    /// Has the waker look at once, after a signal was saved. A message comes with a `reminder`.
    pub(crate) async fn note_signal(&self, thread: &ThreadId, reminder: Option<Reminder>) -> Reply<()> {
        if self.check(thread).await?
            && let Some(mut reminder) = reminder
        {
            reminder.caller = self.access.caller().cloned();
            self.services.remind(thread, reminder).await?;
        }
        self.services.has_news.notify_one();
        Ok(())
    }

    /// Says whether the run was still there to cancel.
    pub(crate) async fn cancel(&self, run: &dyn Active, stop: Stop) -> Reply<bool> {
        let (host, run) = (self.host.clone(), run.info());
        detached(async move { host.cancel(&run.thread_id, run.run_id, stop).await }).await
    }

    pub(crate) async fn find(&self, thread: &ThreadId, id: RunId) -> Reply<Found> {
        let has_thread = self.check(thread).await?;
        let found = self.find_any(thread, id).await?;
        if has_thread || self.access.reaches(found.owner().as_deref()) {
            Ok(found)
        } else {
            Err(unknown_run(thread, id))
        }
    }

    async fn find_any(&self, thread: &ThreadId, id: RunId) -> Reply<Found> {
        if let Some(run) = self.host.unfinished(thread).await?.into_iter().find(|run| run.id() == id) {
            return Ok(Found::Active(run));
        }
        let past = match self.services.run_store.finished(thread, id).await? {
            Some(run) => Some(Past { run, result: None }),
            None => self.host.temporary(id).await?.filter(|past| past.run.info.thread_id == *thread),
        };
        past.map(|past| Found::Past(past.into())).ok_or_else(|| unknown_run(thread, id))
    }

    /// The events of a run that has ended, if they are still kept.
    pub(crate) async fn replay(&self, past: &Past, after: Option<&str>) -> Reply<Option<Reader>> {
        self.host.replay(&past.run.info, after).await
    }

    /// Follows a thread, or `only` one of its runs.
    pub(crate) async fn follow(&self, thread: &ThreadId, only: Option<RunId>) -> Reply<Following> {
        let has_thread = self.check(thread).await?;
        let mut following = self.host.follow(thread, only).await?;
        if self.access.is_admin() {
            return Ok(following);
        }
        if !has_thread {
            following.unfinished.retain(|run| self.access.reaches(run.owner.as_deref()));
            following.past.take_if(|past| !self.access.reaches(past.run.owner.as_deref()));
        }
        // A follower can outlast the thread, whose id another user may then take.
        let (runs, thread) = (self.clone(), thread.clone());
        let is_own = move |id| {
            let (runs, thread) = (runs.clone(), thread.clone());
            async move {
                let found = runs.find_any(&thread, id).await;
                found.is_ok_and(|found| runs.access.reaches(found.owner().as_deref()))
            }
            .boxed()
        };
        let known = following.unfinished.first().map(|run| (run.run_id, true));
        following.feed.filter = Some(Box::new(OwnRuns {
            access: self.access.clone(),
            is_own: Box::new(is_own),
            known,
            next: None,
        }));
        Ok(following)
    }

    /// A thread's newest runs, newest first.
    pub(crate) async fn list(
        &self,
        thread: &ThreadId,
        status: Option<RunStatus>,
        limit: usize,
    ) -> Reply<Vec<RunInfo>> {
        if !self.check(thread).await? {
            return Ok(Vec::new());
        }
        let mut runs: Vec<_> = self.host.unfinished(thread).await?.iter().map(|run| run.info()).collect();
        runs.extend(
            self.services.run_store.list(thread, status, limit).await?.into_iter().map(|run| run.info),
        );
        runs.sort_by_key(|run| Reverse(run.run_id));
        runs.dedup_by_key(|run| run.run_id);
        runs.retain(|run| status.is_none_or(|status| run.status == status));
        runs.truncate(limit);
        Ok(runs)
    }

    /// Removes the record of a run that has ended. What it saved in its thread stays.
    pub(crate) async fn forget(&self, thread: &ThreadId, id: RunId) -> Reply<()> {
        match self.find(thread, id).await? {
            Found::Active(_) => Err(Refusal::conflict(format!("run `{id}` has not ended; cancel it first"))),
            Found::Past(_) => Ok(self.services.run_store.forget(thread, id).await?),
        }
    }

    /// Does `work` on a thread that has no unfinished run. A run that is accepted meanwhile comes after it.
    pub(crate) async fn while_idle<T>(
        &self,
        thread: &ThreadId,
        work: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        let _pause = self.host.pause(thread).await;
        if self.is_busy(thread).await? {
            return Err(busy(thread));
        }
        work.await
    }

    pub(crate) async fn create_thread(
        &self,
        thread: &ThreadId,
        mut metadata: Map<String, Value>,
        if_exists: IfExists,
    ) -> Reply<ThreadRecord> {
        self.access.check_labels(&metadata)?;
        self.access.own(&mut metadata);
        let _pause = self.host.pause(thread).await;
        let record = match self.services.archive.thread(thread).await? {
            Some(record) if !self.access.reaches(record.owner()) => record,
            Some(_) => self.services.archive.create(thread, metadata, if_exists).await?,
            None => self.services.create_thread(thread, metadata, if_exists).await?,
        };
        if !self.access.reaches(record.owner()) {
            return Err(Refusal::not_found(format!(
                "you have no thread `{thread}`, and cannot have that id; choose another"
            )));
        }
        Ok(record)
    }

    /// Merges into a thread's metadata. Some that is over the limit, as a library may have saved, can still shrink.
    pub(crate) async fn label_thread(
        &self,
        thread: &ThreadId,
        labels: Map<String, Value>,
    ) -> Reply<ThreadRecord> {
        let _pause = self.host.pause(thread).await;
        let record =
            self.services.archive.thread(thread).await?.ok_or_else(|| protocol::unknown_thread(thread))?;
        self.access.check(Some(&record))?;
        self.access.check_labels(&labels)?;
        let changes_owner = labels.get(ThreadRecord::OWNER).is_some_and(|new| new.as_str() != record.owner());
        if changes_owner && self.is_busy(thread).await? {
            return Err(busy(thread));
        }
        let kept = record.metadata.iter().filter(|(name, _)| !labels.contains_key(*name));
        let merged = weight::of_fields(kept.chain(&labels));
        if merged > weight::of_fields(&record.metadata) {
            weight::check_small("the thread's `metadata`", merged, "set some of its keys to null")?;
        }
        Ok(self.services.archive.merge_metadata(thread, labels).await?)
    }

    /// Cancels a thread's runs, and removes it with their records.
    pub(crate) async fn delete_thread(&self, thread: &ThreadId) -> Reply<()> {
        if !self.check(thread).await? {
            return Err(protocol::unknown_thread(thread));
        }
        let unfinished = self.host.unfinished(thread).await?;
        // Last first, so that none gets its turn.
        for run in unfinished.iter().rev() {
            self.cancel(&**run, Stop::Interrupt).await?;
        }
        for run in &unfinished {
            run.ended().await;
        }
        self.while_barred(thread, self.erase(thread)).await
    }

    /// Deletes a thread or its history, unless it has a run or has been used since it was `seen`.
    pub(crate) async fn expire_thread(&self, seen: &ThreadRecord, how: OnExpiry) -> Reply<()> {
        let (archive, thread) = (&self.services.archive, &seen.id);
        let expire = async {
            let record = archive.thread(thread).await?.ok_or_else(|| protocol::unknown_thread(thread))?;
            if (record.updated_ms, record.runs) != (seen.updated_ms, seen.runs) {
                return Err(Refusal::conflict(format!("thread `{thread}` has just been used; try again")));
            }
            match how {
                OnExpiry::Delete => self.erase(thread).await,
                OnExpiry::KeepLatest => Ok(archive.prune(Keep::last(1)).thread(thread).await.map(drop)?),
            }
        };
        match how {
            OnExpiry::Delete => self.while_barred(thread, expire).await,
            OnExpiry::KeepLatest => self.while_idle(thread, expire).await,
        }
    }

    /// As [`while_idle`](Self::while_idle), but a run that comes meanwhile is refused, since `work` would lose it.
    async fn while_barred(&self, thread: &ThreadId, work: impl Future<Output = Reply<()>>) -> Reply<()> {
        let bar = self.host.bar_runs(thread).await?;
        let done = self.while_idle(thread, work).await;
        if let Some(bar) = bar {
            // Dropping it would do that only in the background, and the id may be used again at once.
            let mut release = Batch::default();
            release.release = true;
            let _ = bar.commit(release).await;
        }
        done
    }

    async fn erase(&self, thread: &ThreadId) -> Reply<()> {
        let Services { archive, checkpointer, records, run_store, .. } = &*self.services;
        // The records go first, so that a crash leaves none behind. So a refusal has to come before them.
        if checkpointer.is_claimed(thread).await? {
            let why = format!("another program is writing thread `{thread}`; delete it once that has ended");
            return Err(Refusal::conflict(why));
        }
        records.remove_crons_of(thread).await?;
        run_store.forget_all(thread).await?;
        let lifetime = records.stored_lifetime(thread).await?;
        archive.delete(thread).await?;
        // Last, so that after a crash the thread still expires.
        if let Some((_, item)) = lifetime {
            records.remove_lifetime(thread, Expect::Version(item.version)).await?;
        }
        Ok(())
    }
}

/// Removes what servers have kept of a thread, which is its finished runs and its crons, for a program that deletes
/// the thread without a server.
pub async fn forget_runs(store: impl Store, thread: impl Into<ThreadId>) -> graph_core::Result<()> {
    let (store, thread): (Arc<dyn Store>, ThreadId) = (Arc::new(store), thread.into());
    Records::new(store.clone()).remove_crons_of(&thread).await?;
    run_store::RunStore(store).forget_all(&thread).await
}

/// A handler is dropped when its client leaves, which must not happen between two writes.
pub(crate) async fn detached<T: Send + 'static>(
    work: impl Future<Output = Reply<T>> + Send + 'static,
) -> Reply<T> {
    let panicked =
        || Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the request panicked; see the server's log");
    tokio::spawn(work)
        .await
        .unwrap_or_else(|error| Err(if error.is_panic() { panicked() } else { stopping() }))
}

fn unknown_run(thread: &ThreadId, id: RunId) -> Refusal {
    Refusal::not_found(format!("thread `{thread}` has no run `{id}`"))
}

fn full() -> Refusal {
    Refusal::new(StatusCode::TOO_MANY_REQUESTS, "the queue of runs is full; try again later")
}

fn busy(thread: &ThreadId) -> Refusal {
    Refusal::conflict(format!("thread `{thread}` has a run that has not ended; wait for it, or cancel it"))
}

pub(crate) fn stopping() -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping; try again shortly")
}
