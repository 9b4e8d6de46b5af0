//! A thread's one writer.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Reader;
use super::gate::claim_after_housekeeping;
use super::pending::{Flush, PendingRecords, Sending};
use super::text_versions::KnownTexts;
use super::texts::may_split;
use crate::clock::now_ms;
use crate::storage::{Batch, Shape, Wake};
use crate::{
    Checkpointer, EarlierRuns, Error, ErrorKind, Result, RunRecord, RunStart, Status, Text, ThreadId,
    ThreadRecord, Usage,
};

/// What to do when another writer holds the thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnBusy {
    /// Fail with [`ErrorKind::Busy`]. A prune, a rollback or a change of bookmarks is waited for, up to a minute.
    #[default]
    Refuse,
    /// Wait until the thread is free. Several waiters get it in no particular order.
    Wait,
    /// Take the thread. The other writer fails at its next save, with [`ErrorKind::Superseded`].
    TakeOver,
}

/// Holds the claim on a thread, and keeps its thread and run records in step with what is saved.
///
/// The records go out with the first commit, so a run that is refused before that changes nothing.
pub(crate) struct Recorder {
    pub store: Arc<dyn Checkpointer>,
    pub thread: ThreadId,
    /// Whether the thread was there before the claim.
    pub existed: bool,
    /// The key that the thread's record had, of a state that was [kept](super::Kept); or 0.
    pub kept_key: u64,
    pub texts: OnceLock<KnownTexts>,
    claimed: Instant,
    pending: Mutex<PendingRecords>,
}

/// Gives the thread up when a run or edit ends in any way, even if a leaked context still holds the recorder.
pub(crate) struct ClaimGuard(pub Arc<Recorder>);

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        let mut pending = self.0.pending.lock();
        let holders = (pending.claim.take(), pending.flush.take());
        drop(pending);
        drop(holders);
    }
}

impl Recorder {
    pub(crate) async fn claim(
        store: &Arc<dyn Checkpointer>,
        thread: &ThreadId,
        on_busy: OnBusy,
    ) -> Result<ClaimGuard> {
        let mut pause = Duration::from_millis(2);
        let claim = loop {
            match store.claim(thread, on_busy == OnBusy::TakeOver).await {
                Err(error) if error.kind() == ErrorKind::Busy && on_busy == OnBusy::Wait => {
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(Duration::from_millis(100));
                }
                Err(error) if error.kind() == ErrorKind::Busy => {
                    break Box::pin(claim_after_housekeeping(&**store, thread)).await?;
                }
                other => break other?,
            }
        };
        let mut record = store.thread(thread).await?;
        if record.as_ref().is_some_and(ThreadRecord::is_half_imported) {
            let why = "the thread's import was cut off; run the import again, or delete the thread";
            return Err(Error::new(ErrorKind::Incompatible, why));
        }
        let existed = record.is_some();
        let kept_key = record.as_mut().map_or(0, |record| std::mem::take(&mut record.kept_key));
        let pending = PendingRecords::new(claim.into(), thread, record);
        let recorder = Self {
            store: store.clone(),
            thread: thread.clone(),
            existed,
            kept_key,
            texts: OnceLock::new(),
            claimed: Instant::now(),
            pending: Mutex::new(pending),
        };
        Ok(ClaimGuard(Arc::new(recorder)))
    }

    /// Claims a thread that a fork is about to make.
    pub(crate) async fn claim_new(store: &Arc<dyn Checkpointer>, thread: &ThreadId) -> Result<ClaimGuard> {
        let guard = Self::claim(store, thread, OnBusy::Refuse).await?;
        if guard.0.existed {
            let taken = format!("thread `{thread}` exists already; fork to an id that is not in use");
            return Err(Error::new(ErrorKind::ThreadExists, taken));
        }
        Ok(guard)
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader::new(&*self.store, &self.thread).noting_texts_in(&self.texts)
    }

    pub(crate) fn with_thread_record<T>(&self, access: impl FnOnce(&mut ThreadRecord) -> T) -> T {
        access(&mut self.pending.lock().thread)
    }

    pub(crate) fn save_only_at_exit(&self) {
        self.pending.lock().deferred = Some(Box::default());
    }

    pub(crate) fn save_in_background(&self) {
        let pending = &mut *self.pending.lock();
        (pending.deferred, pending.is_in_background) = (Some(Box::default()), true);
    }

    pub(crate) fn name_run(&self, id: Option<String>) {
        self.pending.lock().run_id = id;
    }

    /// Whether the run with this number, or a later one, ended with a pause.
    pub(crate) async fn has_paused_since(&self, first: u64) -> Result<bool> {
        let runs = self.store.runs(&self.thread).await?;
        Ok(runs.iter().any(|run| run.number >= first && run.status == Status::Paused))
    }

    pub(crate) fn begin_run(&self, start: RunStart) {
        let pending = &mut *self.pending.lock();
        // A resume goes on with the step that waits. If it dies, the thread is still woken.
        pending.thread.wake.take_if(|_| !matches!(start, RunStart::Resume(_)));
        let run = RunRecord {
            id: pending.run_id.take(),
            ..RunRecord::new(pending.thread.runs.saturating_add(1), start)
        };
        (pending.thread.runs, pending.thread.status, pending.thread.updated_ms) =
            (run.number, run.status, run.started_ms);
        pending.run = Some(run);
    }

    pub(crate) fn run_number(&self) -> Option<u64> {
        self.pending.lock().run.as_ref().map(|run| run.number)
    }

    pub(crate) fn run_record(&self) -> Option<RunRecord> {
        self.pending.lock().run.clone()
    }

    pub(crate) async fn earlier_runs(&self) -> Result<EarlierRuns> {
        let current = self.pending.lock().run.clone().filter(|run| run.number > 1);
        let Some(current) = current else { return Ok(EarlierRuns::default()) };
        Ok(EarlierRuns::before(&current, &self.store.runs(&self.thread).await?))
    }

    /// The usage goes out with the next commit, so a crash keeps the cost of all work that it keeps.
    pub(crate) fn set_usage(&self, usage: &Usage) {
        let pending = &mut *self.pending.lock();
        pending.run.iter_mut().for_each(|run| run.usage.clone_from(usage));
        pending.usage_changed = true;
    }

    /// Has the next commit add this to what wakes the thread, in case the run dies before its last.
    pub(crate) fn add_wake(&self, more: Wake) {
        let pending = &mut *self.pending.lock();
        let wake = pending.thread.wake.get_or_insert_default();
        let before = (wake.at_ms, wake.signals.len());
        wake.at_ms = wake.at_ms.into_iter().chain(more.at_ms).min();
        for name in more.signals {
            if let Err(place) = wake.signals.binary_search(&name) {
                wake.signals.insert(place, name);
            }
        }
        pending.wake_changed |= before != (wake.at_ms, wake.signals.len());
    }

    /// If this signal has made the thread due, keeps it so, in case the run takes the signal and then dies.
    pub(crate) fn stay_due_for(&self, name: &str) {
        let is_awaited = |wake: &Wake| wake.signals.iter().any(|awaited| awaited == name);
        if self.with_thread_record(|record| record.wake.as_deref().is_some_and(is_awaited)) {
            self.add_wake(Wake { at_ms: Some(now_ms()), signals: Vec::new() });
        }
    }

    /// Leaves a run's opening batch for its first commit.
    pub(crate) fn hold(&self, batch: Batch) {
        self.pending.lock().held = Some(Box::new(batch));
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.pending.lock().held.is_some()
    }

    /// If nothing has been recorded, makes sure that nothing will be: each commit fails with `error`.
    pub(crate) fn refuse(&self, error: &Error) {
        if !self.has_recorded() {
            self.pending.lock().lose(error);
        }
    }

    /// Has the next commit save those that it has not saved yet, and gives the digests of all.
    pub(crate) fn keep_documents(&self, documents: Vec<Shape>) -> Vec<Text> {
        let pending = &mut *self.pending.lock();
        let digests = documents.iter().map(|document| document.digest.clone()).collect();
        pending
            .unsent
            .extend(documents.into_iter().filter(|new| pending.documents.insert(new.digest.clone())));
        digests
    }

    /// Empties the batch. It is borrowed, since each future that it passed through would keep room for it.
    pub(crate) async fn commit(&self, batch: &mut Batch) -> Result<()> {
        if !self.defer(batch) {
            return self.send(batch).await;
        }
        if self.pending.lock().is_in_background {
            Box::pin(self.send_deferred()).await?;
            Box::pin(self.catch_up()).await?;
        }
        Ok(())
    }

    /// Takes the batch if this run gathers its commits. It is then saved even if the caller is dropped.
    fn defer(&self, batch: &mut Batch) -> bool {
        if let PendingRecords { deferred: Some(deferred), withdrawn, has_deferred, .. } =
            &mut *self.pending.lock()
        {
            let batch = std::mem::take(batch);
            *has_deferred = true;
            for (namespace, numbers) in &batch.removed {
                withdrawn.extend(numbers.clone().map(|seq| (namespace.clone(), seq)));
            }
            for (namespace, replacement) in batch.entries.iter().filter(|_| !batch.removed.is_empty()) {
                withdrawn.remove(&(namespace.clone(), replacement.seq));
            }
            deferred.removed.extend(batch.removed);
            deferred.entries.extend(batch.entries);
            deferred.shapes.extend(batch.shapes);
            deferred.inbox.extend(batch.inbox);
            return true;
        }
        false
    }

    /// Commits even when saving only at exit. Once it returns, reads see all that was recorded before it.
    pub(crate) async fn commit_now(&self, mut batch: Batch) -> Result<()> {
        self.send(&mut batch).await
    }

    async fn send(&self, batch: &mut Batch) -> Result<()> {
        let (sending, metadata) = loop {
            let earlier = {
                let pending = &mut *self.pending.lock();
                match &pending.flush {
                    Some(flush) => flush.clone(),
                    None => {
                        self.complete(pending, batch)?;
                        let metadata = batch.thread.as_ref().map(|record| record.metadata.clone());
                        break (pending.send(batch)?, metadata);
                    }
                }
            };
            self.await_flush(earlier).await?;
        };
        match sending {
            Sending::Direct(claim) => {
                let saving = claim.commit(std::mem::take(batch));
                saving.await.inspect_err(|error| self.pending.lock().lose(error))?
            }
            Sending::Flush(flush) => self.await_flush(flush).await?,
        }
        if let Some(metadata) = metadata {
            let pending = &mut *self.pending.lock();
            pending.stored_metadata.extend(metadata);
            pending.has_landed = true;
        }
        Ok(())
    }

    fn complete(&self, pending: &mut PendingRecords, batch: &mut Batch) -> Result<()> {
        pending.complete(batch, self.claimed)?;
        if batch.entries.iter().any(|(_, entry)| may_split(entry)) {
            batch.known_texts = Some(self.texts.get_or_init(KnownTexts::default).to_any());
        }
        Ok(())
    }

    /// As [`commit`](Self::commit), but in the background it waits only for the commit before it. Its own failure
    /// is that of the next.
    pub(crate) async fn start_commit(&self, batch: &mut Batch) -> Result<()> {
        let is_in_background = self.pending.lock().is_in_background;
        if is_in_background && self.defer(batch) {
            return self.send_deferred().await;
        }
        self.commit(batch).await
    }

    /// Returns once all that is deferred is on its way. One commit is under way at a time, so that none lands after
    /// one that failed.
    async fn send_deferred(&self) -> Result<()> {
        // A run's first commit says that it has begun, and so is never left in doubt.
        if !self.pending.lock().has_landed {
            return self.commit_now(Batch::default()).await;
        }
        self.catch_up().await?;
        let flush = {
            let (pending, mut batch) = (&mut *self.pending.lock(), Batch::default());
            // Whoever has started a commit since then has taken it all along.
            if pending.flush.is_some() || !pending.has_deferred {
                return Ok(());
            }
            self.complete(pending, &mut batch)?;
            pending.flush_of(batch)?
        };
        // A commit goes on by itself once it has been polled.
        tokio::task::unconstrained(flush).now_or_never();
        Ok(())
    }

    /// Waits until every commit that [`start_commit`](Self::start_commit) has started has landed.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let flush = self.pending.lock().flush.clone();
        if let Some(flush) = flush {
            self.await_flush(flush).await?;
        }
        self.pending.lock().lost.as_ref().map_or(Ok(()), |(kind, message)| Err(Error::new(*kind, message)))
    }

    async fn await_flush(&self, flush: Flush) -> Result<()> {
        let outcome = flush.clone().await.map_err(|error| Error::new(error.kind(), error.to_string()));
        let pending = &mut *self.pending.lock();
        pending.flush.take_if(|current| current.ptr_eq(&flush));
        outcome.inspect_err(|error| pending.lose(error))
    }

    /// Saves a last batch with the final status, and gives the thread up.
    pub(crate) async fn finish(&self, mut batch: Batch, status: Status, error: Option<&Error>) -> Result<()> {
        // Alone, a run's record would say that its input or answers are saved, and a retry would go on without them.
        if self.has_lost_first_commit().await? {
            return Ok(());
        }
        {
            let (pending, now) = (&mut *self.pending.lock(), now_ms());
            (pending.thread.status, pending.thread.updated_ms) = (status, now);
            // A drain, or a database that failed for a moment, must not leave the thread asleep for ever.
            let goes_on = matches!(status, Status::Paused | Status::Waiting)
                || error.is_some_and(|error| matches!(error.kind(), ErrorKind::Storage | ErrorKind::Drained));
            pending.thread.wake.take_if(|_| pending.run.is_none() || !goes_on);
            if let Some(run) = &mut pending.run {
                run.wake.clone_from(&pending.thread.wake);
                (run.status, run.ended_ms, run.error) = (status, Some(now), error.map(Error::to_string));
            }
        }
        batch.release = true;
        self.send(&mut batch).await
    }

    /// A commit that failed or was dropped may have landed all the same, so this looks.
    async fn has_lost_first_commit(&self) -> Result<bool> {
        let in_doubt = {
            let pending = self.pending.lock();
            let number = pending.run.as_ref().map(|run| run.number);
            pending.claim.clone().zip(number).filter(|_| pending.opened && !pending.has_landed)
        };
        let Some((claim, number)) = in_doubt else { return Ok(false) };
        // Commits land in order, so the first is over when this one is.
        claim.commit(Batch::default()).await?;
        Ok(self.store.thread(&self.thread).await?.is_none_or(|stored| stored.runs < number))
    }

    /// Whether anything has been recorded, so that there is a run to give a final status.
    pub(crate) fn has_recorded(&self) -> bool {
        let pending = self.pending.lock();
        pending.opened || pending.deferred.as_ref().is_some_and(|batch| !batch.entries.is_empty())
    }
}
