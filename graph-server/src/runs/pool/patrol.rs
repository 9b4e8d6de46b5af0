//! A replica's rounds, which finish what a crash left half done and learn of runs that the dispatcher has dropped.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use graph_core::storage::Claim;
use graph_core::{Result, ThreadId};

use super::Pool;
use super::line::{Entry, Line, SEIZED};
use crate::dispatch::Standing;
use crate::lock;
use crate::runs::execute::Finish;
use crate::runs::record::Failure;
use crate::runs::tenancy;

const LINES_AT_ONCE: usize = 8;

pub(super) struct Patrol {
    pub pool: Arc<Pool>,
    /// The pool's running and waiting runs, as of the last round.
    pub census: Mutex<(usize, usize)>,
    pub claim: Mutex<Option<Box<dyn Claim>>>,
}

impl Patrol {
    pub(super) async fn run(&self) {
        loop {
            if let Err(error) = self.round().await {
                tracing::warn!(%error, "the pool's runs could not be checked");
            }
            tokio::time::sleep(self.pool.dispatcher.patrol_interval()).await;
        }
    }

    async fn round(&self) -> Result<()> {
        let pool = &self.pool;
        if let Some(claim) = tenancy::claim_for_pool(&pool.books).await? {
            *lock(&self.claim) = Some(claim);
        }
        let lines = pool.lines.all().await?;
        let entries = || lines.iter().flat_map(|(_, line)| line.iter().flat_map(|line| &line.runs));
        let running = entries().filter(|entry| entry.is_with_worker()).count();
        *lock(&self.census) = (running, entries().count() - running);

        let busy: HashSet<_> = lines.iter().map(|(thread, _)| thread.clone()).collect();
        let checks: Vec<_> = lines.into_iter().map(|(thread, line)| self.check(thread, line)).collect();
        let checked: Vec<_> = futures::stream::iter(checks).buffer_unordered(LINES_AT_ONCE).collect().await;
        for thread in pool.shelf.threads_with_jobs().await?.iter().filter(|thread| !busy.contains(thread)) {
            pool.shelf.remove_strays(thread, &pool.lines.read(thread).await?).await?;
        }
        pool.shelf.expire_remains().await?;
        checked.into_iter().collect()
    }

    async fn check(&self, thread: ThreadId, line: Result<Line>) -> Result<()> {
        let (pool, line) = (&self.pool, line?);
        let is_unwanted = |entry: &Entry| entry.stop.is_some() && !entry.is_with_worker();
        let mut has_moved = false;
        for entry in line.runs.iter().rev() {
            if is_unwanted(entry) {
                pool.seize(entry, is_unwanted, Finish::Cancelled).await?;
                has_moved = true;
            } else if entry.stop.is_some() && entry.verdict.is_none() {
                // Its worker may be dead, and there may be no other to find that it was cancelled.
                pool.withdraw(entry);
            }
        }
        if let Some(first) = line.runs.first().filter(|first| !is_unwanted(first)) {
            let finish = match pool.dispatch(first).await? {
                Standing::Open if first.attempts.newest != SEIZED => None,
                Standing::Closed(how) if first.stop.is_none() => {
                    let why = format!("the run's workflow is over ({how}); resume the thread to go on");
                    Some(Finish::Failed(Failure::new("WORKFLOW_CLOSED", why)))
                }
                _ => Some(Finish::Cancelled),
            };
            if let Some(finish) = finish {
                pool.seize(first, |_| true, finish).await?;
                has_moved = true;
            }
        }
        if has_moved { pool.tend(&thread).await } else { Ok(()) }
    }
}
