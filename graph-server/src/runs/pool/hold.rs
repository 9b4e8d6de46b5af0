//! The right to write a run's thread and to end the run, which one process has at a time.
//!
//! It is a token in the run's entry. A holder that was frozen and overtaken finds another there: when it claims a
//! free thread, which it checks once it has the claim; when it takes the thread over or writes to the store, which the
//! database does only while the line is unchanged; and when it ends the run, which is a change of that entry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use graph_core::storage::{Batch, Claim, Entry as Logged, Scan, Shape, async_trait};
use graph_core::store::Item;
use graph_core::{
    Archive, Checkpointer, Error, ErrorKind, Namespace, Result, RunRecord, ThreadId, ThreadRecord,
};
use tokio::time::Instant;
use uuid::Uuid;

use super::line::{Entry, Verdict};
use super::{Pool, shelf};
use crate::graphs::Served;
use crate::runs::ending::Ending;
use crate::runs::execute::{self, Progress};
use crate::runs::record::{RunId, Stop};

/// How long a run waits for another writer of its thread, such as an edit, before it takes over. One that is
/// frozen would never let go.
const PATIENCE: Duration = Duration::from_secs(5);
const CLAIM_RETRY: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) struct Hold {
    pub pool: Arc<Pool>,
    pub thread: ThreadId,
    pub run: RunId,
    pub token: String,
    has_retired: Arc<AtomicBool>,
}

pub(super) fn overtaken() -> Error {
    Error::new(ErrorKind::Superseded, "another process has taken the run over")
}

impl Hold {
    /// It counts once its token is in the entry.
    pub(super) fn new(pool: &Arc<Pool>, thread: ThreadId, run: RunId) -> Self {
        Self {
            pool: pool.clone(),
            thread,
            run,
            token: Uuid::now_v7().to_string(),
            has_retired: Arc::default(),
        }
    }

    pub(super) fn holds(&self, entry: &Entry) -> bool {
        entry.id() == self.run && entry.attempts.holder.as_ref() == Some(&self.token)
    }

    /// Its run's entry, or [`overtaken`].
    pub(super) async fn entry(&self) -> Result<Entry> {
        let line = self.pool.lines.read(&self.thread).await?;
        line.runs.into_iter().find(|entry| self.holds(entry)).ok_or_else(overtaken)
    }

    /// It saw the run to its end, and so was never overtaken.
    pub(super) fn has_retired(&self) -> bool {
        self.has_retired.load(Ordering::SeqCst)
    }

    /// Makes a [guarded](graph_core::storage::Fence) write, whose guard is a line in which it holds the run. It gives
    /// [`overtaken`] once there is no such line.
    pub(super) async fn guarded<T, F: Future<Output = Result<T>>>(
        &self,
        write: impl Fn(Item) -> F,
    ) -> Result<T> {
        loop {
            let read = self.pool.lines.read_guard(&self.thread).await?;
            let held = read.filter(|(line, _)| line.runs.iter().any(|entry| self.holds(entry)));
            match write(held.ok_or_else(overtaken)?.1).await {
                // Any change of the line does this, such as a new run that joins it.
                Err(error) if error.kind() == ErrorKind::Superseded => {}
                written => return written,
            }
        }
    }

    /// Changes its run's entry and gives the result, or [`overtaken`].
    pub(super) async fn edit(&self, change: impl Fn(&mut Entry)) -> Result<Entry> {
        let edited = self.pool.lines.edit(&self.thread, |line| {
            let entry = line.runs.iter_mut().find(|entry| self.holds(entry))?;
            change(entry);
            Some(entry.clone())
        });
        edited.await?.ok_or_else(overtaken)
    }

    async fn claim_within(&self, patience: Duration) -> Result<Box<dyn Claim>> {
        let (checkpointer, deadline) = (&self.pool.books.checkpointer, Instant::now() + patience);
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
        execute::progress(&self.pool.books.archive, served, &entry.info, entry.attempts.outages > 0).await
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
            let remains = is_temporary.then(|| shelf::remains_of(ending)).transpose()?;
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
            _ => Ending::by_rolling_back(&Archive::new(self.clone()), entry.info).await?,
        };
        let verdict = verdict(&undone)?;
        let entry = self.edit(|entry| _ = entry.verdict.get_or_insert_with(|| verdict.clone())).await?;
        Ok((entry, Some(undone)))
    }

    /// Carries out a verdict, and frees the run's place. Each write is safe to repeat, whoever made it before.
    pub(super) async fn retire(&self, entry: &Entry) -> Result<()> {
        let pool = &self.pool;
        let Some(Verdict { run, is_rolled_back, remains }) = &entry.verdict else { return Ok(()) };
        self.has_retired.store(true, Ordering::SeqCst);
        if let Some(remains) = remains {
            pool.shelf.put_remains(self.run, remains).await?;
        }
        let archive = Archive::new(self.clone());
        let recording = pool.books.record(&archive, run, entry.is_temporary, *is_rolled_back);
        tokio::try_join!(recording, pool.shelf.remove_job(&self.thread, &entry.job))?;
        pool.lines.edit(&self.thread, |line| line.runs.retain(|entry| !self.holds(entry))).await?;
        pool.ring(&self.thread, None).await;
        Ok(())
    }
}

/// The database, in which it can claim its thread only for as long as it counts.
#[async_trait]
impl Checkpointer for Hold {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        if *thread == self.thread {
            return self.claim_within(PATIENCE).await;
        }
        self.pool.books.checkpointer.claim(thread, take_over).await
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.pool.books.checkpointer.is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        self.pool.books.checkpointer.thread(thread).await
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        self.pool.books.checkpointer.threads(after, limit).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        self.pool.books.checkpointer.runs(thread).await
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        self.pool.books.checkpointer.namespaces(thread).await
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Logged>> {
        self.pool.books.checkpointer.entries(thread, scan).await
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        self.pool.books.checkpointer.shape(digest).await
    }
}
