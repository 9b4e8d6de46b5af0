//! What a checkpointer must do. Only authors of checkpointers need this module.
//!
//! A checkpointer keeps, for each thread, a [`ThreadRecord`], its [`RunRecord`]s, and one log of
//! [`Entry`]s for each [`Namespace`]. The engine decides what an entry says, when to write a snapshot and how
//! to rebuild a state, so every checkpointer has the same storage model and the same costs. It also
//! keeps each long text in a namespace of its own, so read a thread through an [`Archive`](crate::Archive).
//!
//! One whose threads sleep or take signals is also a [`WaitStore`].
//! A database that a pool of servers and workers shares is also a [`Relay`].

mod damage;
mod entry;
mod fence;
pub(crate) mod records;
mod relay;
mod usage;
mod waits;
mod words;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub use async_trait::async_trait;

pub use self::damage::{Damage, Listed};
pub use self::entry::{Entry, EntryKind, Scan, Shape};
pub use self::fence::Fence;
pub use self::records::{Imported, Metadata};
pub use self::relay::{Message, Relay};
pub use self::usage::{EarlierRuns, Spent, Usage};
pub(crate) use self::waits::no_wait_store;
pub use self::waits::{Due, InboxChange, Signal, WaitStore, Wake};
pub use self::words::{NewWords, Passage, Term, WordIndex};
pub use crate::clock::now_ms;
use crate::{Namespace, Result, RunRecord, ThreadId, ThreadRecord};

/// Durable storage for threads. The crate `graph-checkpoint` has implementations, and a test suite for yours.
///
/// No method may block the async runtime. Reads see every commit that has returned, never part of one, and
/// need no claim. The engine verifies entries by their checksums; a checkpointer whose medium can decay must
/// itself notice a changed record, and an entry that is in the wrong log or lost from the end of the root's.
#[async_trait]
pub trait Checkpointer: Send + Sync + 'static {
    /// Makes the caller the thread's one writer. The thread need not exist, and claiming does not create it.
    ///
    /// If a live writer holds the thread, this fails with [`Busy`](crate::ErrorKind::Busy) or, with
    /// `take_over`, supersedes that writer. The claim of a process that has died does not count.
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>>;

    /// Whether a live writer holds the thread.
    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool>;

    /// The thread's record, as last committed.
    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>>;

    /// Up to `limit` thread records whose id is greater than `after`, in bytewise order of id.
    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>>;

    /// As [`threads`](Self::threads), but a damaged record is named and passed over, and does not count towards
    /// `limit`. The default is for a medium that cannot decay.
    async fn sound_threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Listed> {
        Ok(Listed { threads: self.threads(after, limit).await?, damaged: Vec::new() })
    }

    /// The thread's runs, by number. An unknown thread has none.
    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>>;

    /// Those with the number `first` or a higher one. The default reads them all.
    async fn runs_from(&self, thread: &ThreadId, first: u64) -> Result<Vec<RunRecord>> {
        Ok(self.runs(thread).await?.into_iter().filter(|run| run.number >= first).collect())
    }

    /// The thread's namespaces that hold an entry, in the order of their first entries.
    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>>;

    /// The entries that `scan` selects. An unknown thread or namespace has none.
    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>>;

    /// The graph shape with this digest.
    async fn shape(&self, digest: &str) -> Result<Option<Shape>>;

    /// Saves the record of a new thread, which has no [`wake`](ThreadRecord::wake). `false` means that a thread has
    /// its id, and nothing changed. If only a live writer has the id, this fails with [`Busy`](crate::ErrorKind::Busy).
    ///
    /// The default takes a claim. One transaction can do it all.
    async fn create(&self, record: &ThreadRecord) -> Result<bool> {
        // Asked first too, so that a thread which is running is neither disturbed nor reported as busy.
        if self.thread(&record.id).await?.is_some() {
            return Ok(false);
        }
        let claim = self.claim(&record.id, false).await?;
        if self.thread(&record.id).await?.is_some() {
            return Ok(false);
        }
        claim.commit(Batch { thread: Some(record.clone()), release: true, ..Batch::default() }).await?;
        Ok(true)
    }

    /// Applies [`ThreadRecord::label`] to the stored record in one transaction, whoever holds the thread, and
    /// gives the result; `None` if there is no such thread.
    ///
    /// The default takes a claim, and so fails while a run goes on.
    async fn merge_metadata(&self, thread: &ThreadId, metadata: Metadata) -> Result<Option<ThreadRecord>> {
        let claim = self.claim(thread, false).await?;
        let Some(mut record) = self.thread(thread).await? else { return Ok(None) };
        record.label(metadata);
        claim.commit(Batch { thread: Some(record.clone()), release: true, ..Batch::default() }).await?;
        Ok(Some(record))
    }

    /// Removes the shapes that no entry [needs](Entry::shapes), then gives unused space back, so that nothing
    /// removed can still be read from it. Returns the bytes saved, where they can be counted.
    ///
    /// A writer can commit a shape before the entry that needs it, so one that a live claim committed must stay.
    /// It is enough to keep them all while any thread is held.
    async fn compact(&self) -> Result<u64> {
        Ok(0)
    }

    /// Looks for damage that the other methods cannot show, such as in an index. A thread whose record cannot
    /// be read must be named, so that a check can list the threads after it.
    async fn verify(&self) -> Result<Vec<Damage>> {
        Ok(Vec::new())
    }

    /// Itself, if it is a store too. A replay looks here first for the items that a thread has read.
    fn as_store(&self) -> Option<&dyn crate::Store> {
        None
    }

    /// Itself, if it keeps signals and an index of what is due. A checkpointer that wraps another must pass this on.
    fn as_wait_store(&self) -> Option<&dyn WaitStore> {
        None
    }

    /// Its full-text index, if it has one; searches otherwise keep theirs in memory. A checkpointer that wraps another
    /// must pass this on.
    fn as_word_index(&self) -> Option<&dyn WordIndex> {
        None
    }
}

/// The right to write one thread.
///
/// Dropping it gives the thread up, without blocking, once the commits that it has started have ended. A
/// later `claim` or `is_claimed` on the same checkpointer must find it gone.
#[async_trait]
pub trait Claim: Send + Sync + 'static {
    /// Saves all of the batch or none of it.
    ///
    /// Commits land in the order in which their futures are first polled, and go on if the future is then
    /// dropped: a node's timeout drops one, and later ones rest on it. After a takeover or a
    /// [release](Batch::release) this fails with [`Superseded`](crate::ErrorKind::Superseded). An entry whose
    /// namespace and number are taken fails the batch with [`Storage`](crate::ErrorKind::Storage).
    async fn commit(&self, batch: Batch) -> Result<()>;
}

/// What one transaction does, in the order of the fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// Removes the thread's record, runs, entries and inbox. The claim stays.
    pub erase: bool,
    /// Removes the runs with these numbers, if they are there.
    pub removed_runs: Vec<u64>,
    /// Removes whatever entries have these numbers. To replace an entry, name it here and in `entries`.
    ///
    /// A namespace that the batch leaves empty is no longer listed; any other keeps its place.
    pub removed: Vec<(Namespace, RangeInclusive<u64>)>,
    /// Creates or replaces the thread's record, but keeps the stored metadata under any key that it lacks,
    /// since that may have been [merged](Checkpointer::merge_metadata) in meanwhile. A first batch has one,
    /// unless it is empty.
    pub thread: Option<ThreadRecord>,
    /// Creates or replaces the runs with these numbers.
    pub runs: Vec<RunRecord>,
    /// Shapes to keep, unless one with the same digest is there. All threads share them.
    pub shapes: Vec<Shape>,
    /// New entries. Numbers in a namespace have gaps, and can arrive out of order.
    pub entries: Vec<(Namespace, Entry)>,
    /// Changes to the thread's inbox, in order. Only a [`WaitStore`] is given any.
    pub inbox: Vec<InboxChange>,
    /// Gives the thread up in the same transaction.
    pub release: bool,
    /// Has the engine add the removal of the long texts that no entry needs any more. Only for a claim's last batch.
    pub(crate) frees_texts: bool,
    /// What the engine's writer knows of the thread's long texts.
    pub(crate) known_texts: Option<Arc<dyn std::any::Any + Send + Sync>>,
}

#[async_trait]
impl<C: Checkpointer + ?Sized> Checkpointer for Arc<C> {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        (**self).claim(thread, take_over).await
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        (**self).is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        (**self).thread(thread).await
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        (**self).threads(after, limit).await
    }

    async fn sound_threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Listed> {
        (**self).sound_threads(after, limit).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        (**self).runs(thread).await
    }

    async fn runs_from(&self, thread: &ThreadId, first: u64) -> Result<Vec<RunRecord>> {
        (**self).runs_from(thread, first).await
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        (**self).namespaces(thread).await
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>> {
        (**self).entries(thread, scan).await
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        (**self).shape(digest).await
    }

    async fn merge_metadata(&self, thread: &ThreadId, metadata: Metadata) -> Result<Option<ThreadRecord>> {
        (**self).merge_metadata(thread, metadata).await
    }

    async fn create(&self, record: &ThreadRecord) -> Result<bool> {
        (**self).create(record).await
    }

    async fn compact(&self) -> Result<u64> {
        (**self).compact().await
    }

    async fn verify(&self) -> Result<Vec<Damage>> {
        (**self).verify().await
    }

    fn as_store(&self) -> Option<&dyn crate::Store> {
        (**self).as_store()
    }

    fn as_wait_store(&self) -> Option<&dyn WaitStore> {
        (**self).as_wait_store()
    }

    fn as_word_index(&self) -> Option<&dyn WordIndex> {
        (**self).as_word_index()
    }
}
