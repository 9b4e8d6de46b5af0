//! Creating, labelling and deleting threads.

use serde_json::Value;

use super::claim::{MaintenanceClaim, no_thread, taken};
use crate::storage::{Batch, Claim, Metadata};
use crate::{Archive, ErrorKind, Result, Status, ThreadId, ThreadRecord, codec};

/// What to do when the id of a thread to create is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfExists {
    /// Fail with [`ErrorKind::ThreadExists`].
    #[default]
    Refuse,
    /// Leave that thread as it is, and give its record.
    Keep,
}

impl Archive {
    /// Creates a thread that has metadata and no checkpoint. Any graph can then run in it.
    ///
    /// It fails with [`Busy`](ErrorKind::Busy) if another writer is creating the same thread at that moment.
    pub async fn create(
        &self,
        thread: impl Into<ThreadId>,
        metadata: impl IntoIterator<Item = (String, Value)>,
        if_exists: IfExists,
    ) -> Result<ThreadRecord> {
        let thread = &thread.into();
        let metadata = storable(metadata)?;
        let record = ThreadRecord { status: Status::Empty, metadata, ..ThreadRecord::new(thread, "") };
        if self.0.create(&record).await? {
            return Ok(record);
        }
        self.thread(thread).await?.filter(|_| if_exists == IfExists::Keep).ok_or_else(|| taken(thread))
    }

    /// Sets these keys of a thread's metadata, and leaves the others. A run may go on meanwhile.
    pub async fn merge_metadata(
        &self,
        thread: impl Into<ThreadId>,
        metadata: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<ThreadRecord> {
        let thread = &thread.into();
        let metadata = storable(metadata)?;
        let mut record = self.0.merge_metadata(thread, metadata).await?.ok_or_else(|| no_thread(thread))?;
        self.check_writer(&mut record).await.map(|()| record)
    }

    /// Pauses a [waiting](Status::Waiting) thread, so that nothing wakes it until it has been resumed. Says whether it
    /// was waiting.
    pub async fn stop_waiting(&self, thread: impl Into<ThreadId>) -> Result<bool> {
        let mut claimed = MaintenanceClaim::take(self, &thread.into()).await?;
        if claimed.record.status != Status::Waiting {
            return claimed.release().await.map(|()| false);
        }
        (claimed.record.status, claimed.record.wake) = (Status::Paused, None);
        claimed.commit(Batch::default()).await.map(|()| true)
    }

    /// Removes a thread with all its runs, checkpoints and signals, even a damaged one. Threads forked from it stay whole.
    ///
    /// It fails with [`Busy`](ErrorKind::Busy) while a run goes on. [`compact`](Self::compact) gives the space back.
    pub async fn delete(&self, thread: impl Into<ThreadId>) -> Result<()> {
        let thread = &thread.into();
        let claim = self.0.claim(thread, false).await?;
        match self.0.thread(thread).await {
            Ok(None)
                if self.0.namespaces(thread).await?.is_empty() && self.inbox(thread).await?.is_empty() =>
            {
                Err(no_thread(thread))
            }
            Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
            _ => claim.commit(Batch { erase: true, release: true, ..Batch::default() }).await,
        }
    }

    /// Gives back the space of all that was pruned or deleted, and says how many bytes that was. Until then, the
    /// removed text may still be in the file. Writers wait meanwhile.
    pub async fn compact(&self) -> Result<u64> {
        self.0.compact().await
    }

    /// The claim on an id; `None` if a thread has that id.
    pub(super) async fn claim_unused(&self, thread: &ThreadId) -> Result<Option<Box<dyn Claim>>> {
        // Asked first too, so that a thread which is running is neither disturbed nor reported as busy.
        if self.0.thread(thread).await?.is_some() {
            return Ok(None);
        }
        let claim = self.0.claim(thread, false).await?;
        Ok(self.0.thread(thread).await?.is_none().then_some(claim))
    }
}

fn storable(metadata: impl IntoIterator<Item = (String, Value)>) -> Result<Metadata> {
    let metadata = metadata.into_iter().collect();
    codec::encode(&metadata).map_err(|error| error.during("the thread's metadata"))?;
    Ok(metadata)
}
