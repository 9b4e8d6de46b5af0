use crate::storage::{Batch, Claim};
use crate::{Archive, Error, ErrorKind, Result, ThreadId, ThreadRecord};

/// The claim on a thread that exists, for one change that is neither a run nor an edit.
pub(crate) struct Hold {
    claim: Box<dyn Claim>,
    pub record: ThreadRecord,
}

impl Hold {
    pub(crate) async fn take(archive: &Archive, thread: &ThreadId) -> Result<Self> {
        let claim = archive.0.claim(thread, false).await?;
        let record = archive.0.thread(thread).await?.ok_or_else(|| no_thread(thread))?;
        Ok(Self { claim, record })
    }

    /// Saves the batch with the record, and gives the thread up.
    pub(crate) async fn commit(mut self, batch: Batch) -> Result<()> {
        // What is stored stays, and may be newer than this copy.
        self.record.metadata.clear();
        self.claim.commit(Batch { thread: Some(self.record), release: true, ..batch }).await
    }
}

pub(super) fn no_thread(thread: &ThreadId) -> Error {
    Error::new(ErrorKind::UnknownThread, format!("there is no thread `{thread}`; check the id"))
}

pub(super) fn taken(thread: &ThreadId) -> Error {
    let why = format!("thread `{thread}` exists already; choose another id, or delete that thread first");
    Error::new(ErrorKind::ThreadExists, why)
}
