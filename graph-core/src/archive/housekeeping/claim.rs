//! Claiming a thread for housekeeping.

use std::time::Duration;

use crate::record::claim_gate;
use crate::storage::{Batch, Claim};
use crate::{Archive, Checkpointer, Error, ErrorKind, Result, Status, ThreadId, ThreadRecord};

/// How long housekeeping waits for the gate, which a writer has only for a moment. After that the
/// thread's claim decides.
const MOMENT: Duration = Duration::from_secs(1);

/// The claim on a thread that exists, for one change that is neither a run nor an edit.
pub(crate) struct MaintenanceClaim {
    claim: Box<dyn Claim>,
    /// After `claim`, so that it is dropped later.
    _gate: Option<Box<dyn Claim>>,
    pub record: ThreadRecord,
}

impl MaintenanceClaim {
    pub(crate) async fn take(archive: &Archive, thread: &ThreadId) -> Result<Self> {
        let gate = claim_gate(&*archive.0, thread, MOMENT).await?;
        let claim = archive.0.claim(thread, false).await?;
        let record = archive.0.thread(thread).await?.ok_or_else(|| no_thread(thread))?;
        Ok(Self { claim, _gate: gate, record: ThreadRecord { kept_key: 0, ..record } })
    }

    /// Records that the thread's run has died, if it has. It would otherwise read as running while this is held.
    pub(super) async fn note_abandoned(&mut self) -> Result<()> {
        if self.record.status != Status::Running {
            return Ok(());
        }
        self.record.status = Status::Abandoned;
        let record = ThreadRecord { metadata: Default::default(), ..self.record.clone() };
        self.claim.commit(Batch { thread: Some(record), ..Batch::default() }).await
    }

    /// Saves the batch with the record, and gives the thread up.
    pub(crate) async fn commit(mut self, batch: Batch) -> Result<()> {
        // What is stored stays, and may be newer than this copy.
        self.record.metadata.clear();
        let frees_texts = !batch.removed.is_empty();
        self.claim.commit(Batch { thread: Some(self.record), release: true, frees_texts, ..batch }).await
    }

    /// As [`commit`](Self::commit), for a batch that removes checkpoints. Their words leave the index too.
    pub(super) async fn commit_removal(self, archive: &Archive, batch: Batch) -> Result<()> {
        let Some(index) = archive.0.as_word_index() else { return self.commit(batch).await };
        let thread = self.record.id.clone();
        index.forget(&thread).await?;
        self.commit(batch).await?;
        // A search may have added them again meanwhile. If this fails, the next search replaces them.
        let _ = index.forget(&thread).await;
        Ok(())
    }

    /// Gives the thread up unchanged. Dropping it would not wait, so the gate might be free before the thread.
    pub(super) async fn release(self) -> Result<()> {
        self.claim.commit(Batch { release: true, ..Batch::default() }).await
    }
}

pub(super) fn no_thread(thread: &ThreadId) -> Error {
    Error::new(ErrorKind::UnknownThread, format!("there is no thread `{thread}`; check the id"))
}

pub(super) fn taken(thread: &ThreadId) -> Error {
    let why = format!("thread `{thread}` exists already; choose another id, or delete that thread first");
    Error::new(ErrorKind::ThreadExists, why)
}
