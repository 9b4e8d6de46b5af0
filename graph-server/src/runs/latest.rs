//! Going through a thread's runs, one after another.

use futures::future::BoxFuture;
use graph_core::ThreadId;

use super::{Found, Past, Runs};
use crate::reply::Reply;
use crate::types::{Ending, RunId};

/// How far back a client can come in.
const FINISHED_RUNS: usize = 16;

impl Found {
    pub(crate) fn id(&self) -> RunId {
        match self {
            Self::Active(run) => run.id(),
            Self::Past(past) => past.run.info.run_id,
        }
    }
}

impl Runs {
    /// A thread's unfinished runs and its newest finished ones, oldest first.
    pub(crate) async fn latest(&self, thread: &ThreadId) -> Reply<Vec<Found>> {
        self.check(thread).await?;
        // In this order, so that a run which ends meanwhile is in at least one of the two.
        let mut runs: Vec<_> = self.host.unfinished(thread).await?.into_iter().map(Found::Active).collect();
        let finished = self.services.run_store.list(thread, None, FINISHED_RUNS).await?;
        runs.extend(finished.into_iter().map(|run| Found::Past(Box::new(Past { run, result: None }))));
        runs.sort_by_key(Found::id);
        runs.dedup_by_key(|run| run.id());
        Ok(runs)
    }

    /// A future that ends once the thread may have got a run since this call. It gives `false` if the server stops first.
    pub(crate) async fn next_change(&self, thread: &ThreadId) -> Reply<BoxFuture<'static, bool>> {
        self.check(thread).await?;
        self.host.next_change(thread).await
    }

    /// How a finished run ended.
    pub(crate) async fn recall(&self, past: Past) -> Reply<Ending> {
        let ending = self.services.recall(past.run).await?;
        // Afterwards, since another user's thread may have taken the id by the time that it is read.
        self.check(&ending.run.thread_id).await?;
        Ok(ending)
    }
}
