//! Accepted runs: kept on disk before the reply, done in order in each thread, and carried on after a restart.
//!
//! Routes see only [`Runs`]. `execute` is the one place that runs a graph, and a run's events leave it only
//! through its [`Feed`](crate::stream::Feed) and its thread's followers.

mod accept;
mod active;
mod conduct;
mod execute;
mod follow;
mod lane;
mod ledger;
mod load;
mod pool;
mod recent;
mod record;

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use graph_core::storage::Claim;
use graph_core::{Archive, Checkpointer, ThreadId};
use tokio_util::sync::CancellationToken;

pub(crate) use self::accept::{Accepted, Order};
pub(crate) use self::active::{Active, End, Ending};
pub(crate) use self::follow::{Activity, Following};
use self::lane::Lanes;
use self::ledger::Ledger;
use self::load::Load;
pub use self::pool::Performer;
pub(crate) use self::recent::Past;
use self::recent::Recent;
pub(crate) use self::record::{Failure, RunId, RunInfo, RunStatus, Stop, Strategy, Terms};
use crate::graphs::Graphs;
use crate::metrics::Metrics;
use crate::reply::{Refusal, Reply};
use crate::server::Database;
use crate::settings::Settings;
use crate::{Error, ErrorKind, lock};

/// A server claims this id, which no thread has, so that no other takes the same runs from the ledger.
const SERVER_CLAIM: &str = "\u{10ffff}server";
/// How long runs get to record that they were cut off. One that is stuck is carried on all the same.
const LAST_COMMITS: Duration = Duration::from_secs(3);

pub(crate) struct Runs {
    archive: Archive,
    checkpointer: Arc<dyn Checkpointer>,
    graphs: Arc<Graphs>,
    metrics: Arc<Metrics>,
    settings: Settings,
    ledger: Ledger,
    lanes: Lanes,
    load: Load,
    recent: Mutex<Recent>,
    claim: Mutex<Option<Box<dyn Claim>>>,
    /// No run is accepted or started any more.
    draining: CancellationToken,
    /// Running runs are cut off.
    out_of_grace: CancellationToken,
    drained: CancellationToken,
}

pub(crate) enum Found {
    Active(Arc<Active>),
    Past(Box<Past>),
}

impl Runs {
    /// Takes over the database's unfinished runs.
    pub(crate) async fn start(
        database: &Database,
        graphs: Arc<Graphs>,
        metrics: Arc<Metrics>,
        settings: Settings,
    ) -> crate::Result<Arc<Self>> {
        let claim = database.checkpointer.claim(&SERVER_CLAIM.into(), false).await.map_err(|error| {
            let why =
                "another server is using this database; stop it, or give this one a database of its own";
            let is_taken = error.kind() == graph_core::ErrorKind::Busy;
            if is_taken { Error::new(ErrorKind::InUse, why) } else { error.into() }
        })?;
        let runs = Arc::new(Self {
            archive: Archive::new(database.checkpointer.clone()),
            checkpointer: database.checkpointer.clone(),
            graphs,
            metrics,
            ledger: Ledger(database.store.clone()),
            lanes: Lanes::default(),
            load: Load::new(&settings),
            settings,
            recent: Mutex::default(),
            claim: Mutex::new(Some(claim)),
            draining: CancellationToken::new(),
            out_of_grace: CancellationToken::new(),
            drained: CancellationToken::new(),
        });
        runs.inherit().await?;
        Ok(runs)
    }

    /// Lets running runs finish until the grace is over or `hurry` is, and leaves the rest for the next server.
    pub(crate) async fn drain(&self, hurry: impl Future<Output = ()>) {
        self.draining.cancel();
        tokio::select! {
            () = self.load.emptied() => {}
            () = tokio::time::sleep(self.settings.grace) => {}
            () = hurry => {}
        }
        self.out_of_grace.cancel();
        let _ = tokio::time::timeout(LAST_COMMITS, self.load.emptied()).await;
        self.drained.cancel();
        lock(&self.claim).take();
        // A claim is given up in the background. This waits for that, so the next server can start at once.
        let _ = self.checkpointer.is_claimed(&SERVER_CLAIM.into()).await;
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// How many runs are running, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        (self.load.running(), self.load.waiting())
    }

    pub(crate) fn is_busy(&self, thread: &ThreadId) -> bool {
        !self.lanes.runs(thread).is_empty()
    }

    /// A run enters the ledger's history before it leaves its lane, so this order of looking misses none.
    pub(crate) async fn find(&self, thread: &ThreadId, id: RunId) -> Reply<Found> {
        if let Some(run) = self.lanes.runs(thread).into_iter().find(|run| run.id == id) {
            return Ok(Found::Active(run));
        }
        let recent = lock(&self.recent).get(id).filter(|past| past.run.info.thread_id == *thread);
        let past = match recent {
            Some(temporary) if temporary.result.is_some() => Some(temporary),
            recent => {
                let feed = recent.and_then(|past| past.feed);
                self.ledger.finished(thread, id).await?.map(|run| Past { run, feed, result: None })
            }
        };
        let unknown = || Refusal::not_found(format!("thread `{thread}` has no run `{id}`"));
        past.map(|past| Found::Past(past.into())).ok_or_else(unknown)
    }

    /// A thread's newest runs, newest first.
    pub(crate) async fn list(
        &self,
        thread: &ThreadId,
        status: Option<RunStatus>,
        limit: usize,
    ) -> Reply<Vec<RunInfo>> {
        let mut runs: Vec<_> = self.lanes.runs(thread).iter().map(|run| run.info()).collect();
        runs.extend(self.ledger.list(thread, status, limit).await?.into_iter().map(|run| run.info));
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
            Found::Past(_) => Ok(self.ledger.forget(thread, id).await?),
        }
    }

    /// Does `work` on a thread that has no unfinished run, and accepts none meanwhile.
    pub(crate) async fn while_idle<T>(
        &self,
        thread: &ThreadId,
        work: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        let lane = self.lanes.open(thread);
        let _gate = lane.gate.lock().await;
        if lane.next_place().is_some() {
            return Err(busy(thread));
        }
        work.await
    }

    /// Cancels a thread's runs, and removes it with their records.
    pub(crate) async fn delete_thread(self: &Arc<Self>, thread: &ThreadId) -> Reply<()> {
        let unfinished = self.lanes.runs(thread);
        // Last first, so that none gets its turn.
        for run in unfinished.iter().rev() {
            self.cancel(run, Stop::Interrupt).await?;
        }
        for run in &unfinished {
            run.ended().await;
        }
        let delete = async {
            self.ledger.forget_all(thread).await?;
            Ok(self.archive.delete(thread).await?)
        };
        self.while_idle(thread, delete).await
    }

    fn failure(&self, error: &graph_core::Error) -> Failure {
        let code = self.settings.error_codes.and_then(|code_of| code_of(error));
        code.map_or_else(|| error.into(), |code| Failure::new(code, error.to_string()))
    }
}

impl Drop for Runs {
    fn drop(&mut self) {
        self.lanes.clear();
    }
}

fn busy(thread: &ThreadId) -> Refusal {
    Refusal::conflict(format!("thread `{thread}` has a run that has not ended; wait for it, or cancel it"))
}

pub(crate) fn stopping() -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping; try again shortly")
}
