//! What a thread's writer knows of its records, and what waits to go out with a commit.

use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::time::Instant;

use crate::storage::{Batch, Claim, Metadata, Shape};
use crate::{Error, ErrorKind, Namespace, Result, RunRecord, Text, ThreadId, ThreadRecord};

/// A commit that all later ones wait for: a step's in the background, or one in the middle of a run that saves only at
/// exit, of all that has waited so far.
pub(super) type Flush = Shared<BoxFuture<'static, Result<(), Arc<Error>>>>;

pub(super) enum Sending {
    /// The caller commits the batch.
    Direct(Arc<dyn Claim>),
    Flush(Flush),
}

pub(super) struct PendingRecords {
    pub claim: Option<Arc<dyn Claim>>,
    pub thread: ThreadRecord,
    /// The metadata that is known to be stored. Sent again, it could undo what someone has merged in since.
    pub stored_metadata: Metadata,
    pub run: Option<RunRecord>,
    /// The caller's id for the run, until that begins.
    pub run_id: Option<String>,
    /// Whether a commit has been started, and whether one is known to have landed.
    pub opened: bool,
    pub has_landed: bool,
    pub usage_changed: bool,
    pub wake_changed: bool,
    /// What waits for the end of the run, when saving only at exit; or in the background, for the commit before it.
    pub deferred: Option<Box<Batch>>,
    pub has_deferred: bool,
    pub is_in_background: bool,
    /// Kept until its outcome is known, even if a timeout drops the task that began it: all later entries rest on it.
    pub flush: Option<Flush>,
    /// Entries that were removed again while they waited.
    pub withdrawn: HashSet<(Namespace, u64)>,
    /// The digests of the documents that this writer has used, and those that are still to be sent.
    pub documents: HashSet<Text>,
    pub unsent: Vec<Shape>,
    /// What waits for the first commit, while the run may yet be refused.
    pub held: Option<Box<Batch>>,
    /// After a lost commit, later ones would refer to entries that are not there.
    pub lost: Option<(ErrorKind, String)>,
}

impl PendingRecords {
    pub(super) fn new(claim: Arc<dyn Claim>, thread: &ThreadId, record: Option<ThreadRecord>) -> Self {
        Self {
            claim: Some(claim),
            stored_metadata: record.as_ref().map(|record| record.metadata.clone()).unwrap_or_default(),
            thread: record.unwrap_or_else(|| ThreadRecord::new(thread, "")),
            run: None,
            run_id: None,
            opened: false,
            has_landed: false,
            usage_changed: false,
            wake_changed: false,
            deferred: None,
            has_deferred: false,
            is_in_background: false,
            flush: None,
            withdrawn: HashSet::new(),
            documents: HashSet::new(),
            unsent: Vec::new(),
            held: None,
            lost: None,
        }
    }

    /// Adds all that waits to `batch`. The thread was claimed at `claimed`.
    pub(super) fn complete(&mut self, batch: &mut Batch, claimed: Instant) -> Result<()> {
        if let Some((kind, message)) = self.lost.as_ref().filter(|_| !batch.release) {
            return Err(Error::new(*kind, message));
        }
        if let Some(deferred) = &mut self.deferred {
            self.has_deferred = false;
            let withdrawn = std::mem::take(&mut self.withdrawn);
            deferred
                .entries
                .retain(|(namespace, entry)| !withdrawn.contains(&(namespace.clone(), entry.seq)));
            batch.entries.splice(..0, deferred.entries.drain(..));
            batch.removed.append(&mut deferred.removed);
            batch.shapes.append(&mut deferred.shapes);
            batch.inbox.splice(..0, deferred.inbox.drain(..));
        }
        if let Some(held) = self.held.take() {
            batch.entries.splice(..0, held.entries);
        }
        batch.shapes.append(&mut self.unsent);
        if !self.opened || batch.release || self.wake_changed {
            let record = batch.thread.insert(self.thread.clone());
            record.metadata.retain(|key, value| self.stored_metadata.get(key) != Some(value));
        }
        if batch.thread.is_some() || self.usage_changed {
            // Rounded up, so that a limit which a run has reached is still reached when read back.
            let worked = claimed.elapsed().as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX);
            self.run.iter_mut().for_each(|run| run.working_ms = worked);
            batch.runs.extend(self.run.clone());
        }
        (self.opened, self.usage_changed, self.wake_changed) = (true, false, false);
        Ok(())
    }

    /// How a complete batch goes out. A flush takes it.
    pub(super) fn send(&mut self, batch: &mut Batch) -> Result<Sending> {
        if self.deferred.is_none() || batch.release {
            return self.claim().map(Sending::Direct);
        }
        self.flush_of(std::mem::take(batch)).map(Sending::Flush)
    }

    pub(super) fn flush_of(&mut self, batch: Batch) -> Result<Flush> {
        let claim = self.claim()?;
        let flush = async move { claim.commit(batch).await.map_err(Arc::new) };
        Ok(self.flush.insert(flush.boxed().shared()).clone())
    }

    fn claim(&self) -> Result<Arc<dyn Claim>> {
        let ended = || Error::new(ErrorKind::Cancelled, "the run has ended, so nothing more can be saved");
        self.claim.clone().ok_or_else(ended)
    }

    /// Makes each later commit but the last fail with `error`, and drops what waits for one.
    pub(super) fn lose(&mut self, error: &Error) {
        (self.held, self.deferred) = (None, None);
        self.lost.get_or_insert_with(|| (error.kind(), error.to_string()));
    }
}
