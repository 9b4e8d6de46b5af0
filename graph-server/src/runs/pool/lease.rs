//! The right to write a run's thread and to end the run, which one process has at a time.
//!
//! A lease is a token in the run's queue entry. A process that was frozen while another took over finds a different
//! token there. That is checked at each point where it could do harm: after it claims the thread, within each write
//! to the store, and in the write that ends the run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use graph_core::storage::{Batch, Claim, Entry as Logged, Scan, Shape, WaitStore, WordIndex, async_trait};
use graph_core::store::Item;
use graph_core::{
    Archive, Checkpointer, Error, ErrorKind, Namespace, Result, RunRecord, ThreadId, ThreadRecord,
};
use tokio::time::Instant;
use uuid::Uuid;

use super::queue::{Entry, Verdict};
use super::{Pool, payloads};
use crate::graphs::Served;
use crate::runs::lifecycle::{self, Progress};
use crate::types::{Afterwards, Ending, Finished, RunId, Stop};

/// How long a run waits for another writer of its thread, such as an edit, before it takes over. One that is
/// frozen would never let go.
const PATIENCE: Duration = Duration::from_secs(5);
const CLAIM_RETRY: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) struct Lease {
    pub pool: Arc<Pool>,
    pub thread: ThreadId,
    pub run: RunId,
    pub token: String,
    has_retired: Arc<AtomicBool>,
}

pub(super) fn overtaken() -> Error {
    Error::new(ErrorKind::Superseded, "another process has taken the run over")
}

impl Lease {
    /// The lease takes effect once its token is written into the run's entry.
    pub(super) fn new(pool: &Arc<Pool>, thread: ThreadId, run: RunId) -> Self {
        let token = Uuid::now_v7().to_string();
        Self { pool: pool.clone(), thread, run, token, has_retired: Arc::default() }
    }

    pub(super) fn holds(&self, entry: &Entry) -> bool {
        entry.id() == self.run && entry.attempts.holder.as_ref() == Some(&self.token)
    }

    /// Its run's entry, or [`overtaken`].
    pub(super) async fn entry(&self) -> Result<Entry> {
        let queue = self.pool.queues.read(&self.thread).await?;
        queue.runs.into_iter().find(|entry| self.holds(entry)).ok_or_else(overtaken)
    }

    /// Whether this lease saw the run to its end, which means that no other process took it over.
    pub(super) fn has_retired(&self) -> bool {
        self.has_retired.load(Ordering::SeqCst)
    }

    /// Makes a [guarded](graph_core::storage::Fence) write, whose guard is a queue in which it holds the run. It gives
    /// [`overtaken`] once there is no such queue.
    pub(super) async fn guarded<T, F: Future<Output = Result<T>>>(
        &self,
        write: impl Fn(Item) -> F,
    ) -> Result<T> {
        loop {
            let read = self.pool.queues.read_guard(&self.thread).await?;
            let held = read.filter(|(queue, _)| queue.runs.iter().any(|entry| self.holds(entry)));
            match write(held.ok_or_else(overtaken)?.1).await {
                // Any change of the queue does this, such as a new run that joins it.
                Err(error) if error.kind() == ErrorKind::Superseded => {}
                written => return written,
            }
        }
    }

    /// Changes its run's entry and gives the result, or [`overtaken`].
    pub(super) async fn edit(&self, change: impl Fn(&mut Entry)) -> Result<Entry> {
        let edited = self.pool.queues.edit(&self.thread, |queue| {
            let entry = queue.runs.iter_mut().find(|entry| self.holds(entry))?;
            change(entry);
            Some(entry.clone())
        });
        edited.await?.ok_or_else(overtaken)
    }

    async fn claim_within(&self, patience: Duration) -> Result<Box<dyn Claim>> {
        let (checkpointer, deadline) = (&self.pool.services.checkpointer, Instant::now() + patience);
        let claim = loop {
            match checkpointer.claim(&self.thread, false).await {
                Err(error) if error.kind() == ErrorKind::Busy => self.entry().await?,
                claim => break claim?,
            };
            if Instant::now() >= deadline {
                let take_over = |guard: Item| async move {
                    match self.pool.relay.fence() {
                        Some(fence) => fence.take_over_guarded(&guard, &self.thread).await,
                        None => checkpointer.claim(&self.thread, true).await,
                    }
                };
                break self.guarded(take_over).await?;
            }
            tokio::time::sleep(CLAIM_RETRY).await;
        };
        self.entry().await.map(|_| claim)
    }

    /// Shuts earlier holders out of the thread, and then says how far they got.
    pub(super) async fn take_over(&self, served: Option<&Served>, entry: &Entry) -> Result<Progress> {
        let mut release = Batch::default();
        release.release = true;
        self.claim_within(Duration::ZERO).await?.commit(release).await?;
        let Some(served) = served else { return Ok(Progress::NotBegun) };
        lifecycle::progress(&self.pool.services.archive, served, &entry.info, entry.attempts.outages > 0)
            .await
    }

    /// Makes `ending` the run's, or a rollback if one is asked for by then. It is safe to repeat.
    ///
    /// It gives the entry with its verdict, and the rollback's ending if there was one.
    pub(super) async fn decide(
        &self,
        ending: &Ending,
        is_temporary: bool,
    ) -> Result<(Entry, Option<Ending>)> {
        let verdict = |ending: &Ending| {
            let remains = is_temporary.then(|| payloads::remains_of(ending)).transpose()?;
            Ok::<_, Error>(Verdict { run: ending.finished(), is_rolled_back: ending.is_rolled_back, remains })
        };
        let plain = verdict(ending)?;
        let entry = self
            .edit(|entry| {
                if entry.stop != Some(Stop::Rollback) || is_temporary {
                    entry.verdict.get_or_insert_with(|| plain.clone());
                }
            })
            .await?;
        if entry.verdict.is_some() {
            return Ok((entry, None));
        }
        let undone = match entry.attempts.begun {
            0 => Ending::rolled_back(entry.info),
            _ => lifecycle::roll_back(&Archive::new(self.clone()), entry.info).await?,
        };
        let verdict = verdict(&undone)?;
        let entry = self.edit(|entry| _ = entry.verdict.get_or_insert_with(|| verdict.clone())).await?;
        Ok((entry, Some(undone)))
    }

    async fn settle(&self, afterwards: &Afterwards, run: &Finished, is_rolled_back: bool) -> Result<()> {
        let pool = &self.pool;
        let recalled = match afterwards.webhook {
            None => Ok(run.clone().into()),
            Some(_) => match pool.payloads.remains(self.run).await? {
                Some(ending) => Ok(ending),
                None => pool.services.recall(run.clone()).await,
            },
        };
        let ending: Ending = match recalled {
            Err(error) if error.kind() != ErrorKind::Storage => run.clone().into(),
            recalled => recalled?,
        };
        pool.services.settle(afterwards, &Ending { is_rolled_back, ..ending }).await?;
        if afterwards.webhook.is_some() {
            pool.report_delivery().await;
        }
        Ok(())
    }

    /// Carries out a verdict, and frees the run's place. Each write is safe to repeat, whoever made it before.
    pub(super) async fn retire(&self, entry: &Entry) -> Result<()> {
        let pool = &self.pool;
        let Some(Verdict { run, is_rolled_back, remains }) = &entry.verdict else { return Ok(()) };
        self.has_retired.store(true, Ordering::SeqCst);
        if let Some(remains) = remains {
            pool.payloads.put_remains(self.run, remains).await?;
        }
        if let Some(afterwards) = &entry.afterwards {
            Box::pin(self.settle(afterwards, run, *is_rolled_back)).await?;
        }
        let archive = Archive::new(self.clone());
        let job = pool.payloads.job(&self.thread, &entry.job);
        pool.services.record(&archive, run, entry.is_temporary, *is_rolled_back, job).await?;
        pool.payloads.remove_job(&self.thread, &entry.job).await?;
        pool.queues.edit(&self.thread, |queue| queue.runs.retain(|entry| !self.holds(entry))).await?;
        pool.notify(&self.thread, None).await;
        Ok(())
    }
}

/// A checkpointer that refuses to claim the thread once another worker has taken over the run.
#[async_trait]
impl Checkpointer for Lease {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        if *thread == self.thread {
            return self.claim_within(PATIENCE).await;
        }
        self.pool.services.checkpointer.claim(thread, take_over).await
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.pool.services.checkpointer.is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        self.pool.services.checkpointer.thread(thread).await
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        self.pool.services.checkpointer.threads(after, limit).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        self.pool.services.checkpointer.runs(thread).await
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        self.pool.services.checkpointer.namespaces(thread).await
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Logged>> {
        self.pool.services.checkpointer.entries(thread, scan).await
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        self.pool.services.checkpointer.shape(digest).await
    }

    fn as_wait_store(&self) -> Option<&dyn WaitStore> {
        self.pool.services.checkpointer.as_wait_store()
    }

    fn as_word_index(&self) -> Option<&dyn WordIndex> {
        self.pool.services.checkpointer.as_word_index()
    }
}
