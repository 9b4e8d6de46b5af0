//! The database as one user sees it, in which the threads of others do not exist.

use std::sync::Arc;

use graph_core::storage::{
    Batch, Claim, Due, Entry, Metadata, Scan, Shape, Signal, WaitStore, WordIndex, async_trait,
};
use graph_core::{
    Checkpointer, Error, ErrorKind, Namespace, Result, RunRecord, Store, ThreadId, ThreadRecord,
};

use super::{Access, unknown};

/// How many records are read at once, of which few may be the user's.
const PAGE: usize = 256;

pub(super) struct UserThreads {
    pub all: Arc<dyn Checkpointer>,
    pub access: Access,
}

impl UserThreads {
    async fn has(&self, thread: &ThreadId) -> Result<bool> {
        Ok(self.thread(thread).await?.is_some())
    }

    /// Passes if the id is the user's, or free.
    async fn check_not_taken(&self, thread: &ThreadId) -> Result<()> {
        match self.all.thread(thread).await? {
            Some(record) if !self.access.reaches(record.owner()) => Err(unknown(thread)),
            _ => Ok(()),
        }
    }

    async fn inbox_of(&self, thread: &ThreadId) -> Result<Option<&dyn WaitStore>> {
        Ok(if self.has(thread).await? { self.all.as_wait_store() } else { None })
    }
}

fn check_owner(access: &Access, metadata: &Metadata) -> Result<()> {
    if metadata.get(ThreadRecord::OWNER).is_some_and(|owner| !access.reaches(owner.as_str())) {
        return Err(Error::new(ErrorKind::Refused, "only an administrator may change a thread's owner"));
    }
    Ok(())
}

#[async_trait]
impl Checkpointer for UserThreads {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        // Before, so that another's run is not disturbed; and after, since only then the answer holds.
        self.check_not_taken(thread).await?;
        let claim = self.all.claim(thread, take_over).await?;
        self.check_not_taken(thread).await?;
        Ok(Box::new(UserClaim { claim, access: self.access.clone() }))
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        Ok(self.all.is_claimed(thread).await? && self.has(thread).await?)
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        Ok(self.all.thread(thread).await?.filter(|record| self.access.reaches(record.owner())))
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        let (mut own, mut after) = (Vec::new(), after.cloned());
        while own.len() < limit {
            // A damaged record has no known owner, so only an administrator hears of it.
            let page = self.all.sound_threads(after.as_ref(), PAGE).await?.threads;
            after = page.last().filter(|_| page.len() == PAGE).map(|last| last.id.clone());
            own.extend(page.into_iter().filter(|record| self.access.reaches(record.owner())));
            if after.is_none() {
                break;
            }
        }
        own.truncate(limit);
        Ok(own)
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        if self.has(thread).await? { self.all.runs(thread).await } else { Ok(Vec::new()) }
    }

    async fn runs_from(&self, thread: &ThreadId, first: u64) -> Result<Vec<RunRecord>> {
        if self.has(thread).await? { self.all.runs_from(thread, first).await } else { Ok(Vec::new()) }
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        if self.has(thread).await? { self.all.namespaces(thread).await } else { Ok(Vec::new()) }
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>> {
        if self.has(thread).await? { self.all.entries(thread, scan).await } else { Ok(Vec::new()) }
    }

    /// Only an entry gives a digest.
    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        self.all.shape(digest).await
    }

    async fn merge_metadata(&self, thread: &ThreadId, metadata: Metadata) -> Result<Option<ThreadRecord>> {
        check_owner(&self.access, &metadata)?;
        if self.has(thread).await? { self.all.merge_metadata(thread, metadata).await } else { Ok(None) }
    }

    /// The engine uses it only for the items that a thread's own journal names.
    fn as_store(&self) -> Option<&dyn Store> {
        self.all.as_store()
    }

    fn as_wait_store(&self) -> Option<&dyn WaitStore> {
        self.all.as_wait_store()?;
        Some(self)
    }

    /// So that a rollback removes its words. A search asks it only about the threads that it is given.
    fn as_word_index(&self) -> Option<&dyn WordIndex> {
        self.all.as_word_index()
    }
}

#[async_trait]
impl WaitStore for UserThreads {
    async fn send(&self, thread: &ThreadId, signal: Signal) -> Result<bool> {
        // A signal for a free id would wait for whoever takes that id.
        let inbox = self.inbox_of(thread).await?.ok_or_else(|| unknown(thread))?;
        inbox.send(thread, signal).await
    }

    async fn unread(&self, thread: &ThreadId, name: &str, after: u64, limit: usize) -> Result<Vec<Signal>> {
        let Some(inbox) = self.inbox_of(thread).await? else { return Ok(Vec::new()) };
        inbox.unread(thread, name, after, limit).await
    }

    async fn inbox(&self, thread: &ThreadId) -> Result<Vec<Signal>> {
        let Some(inbox) = self.inbox_of(thread).await? else { return Ok(Vec::new()) };
        inbox.inbox(thread).await
    }

    async fn due(&self, _: Option<&Due>, _: usize) -> Result<Vec<Due>> {
        Err(Error::new(ErrorKind::Refused, "only an administrator may list the threads that are due"))
    }
}

/// Gives the user whatever thread it writes, which is that user's already or new.
struct UserClaim {
    claim: Box<dyn Claim>,
    access: Access,
}

#[async_trait]
impl Claim for UserClaim {
    async fn commit(&self, mut batch: Batch) -> Result<()> {
        if let Some(record) = &mut batch.thread {
            check_owner(&self.access, &record.metadata)?;
            record.metadata.insert(ThreadRecord::OWNER.into(), self.access.owner().into());
        }
        self.claim.commit(batch).await
    }
}
