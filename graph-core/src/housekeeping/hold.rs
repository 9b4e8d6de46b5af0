//! Holding a thread for housekeeping, which a run waits for where it would refuse another run.
//!
//! A claim does not say who has it. So housekeeping first claims the thread's gate, an id that no thread has, and
//! keeps it until it has given the thread up. Whoever has the gate and finds the thread held has met a real writer.

use std::time::Duration;

use tokio::time::Instant;

use crate::storage::{Batch, Claim};
use crate::store::RESERVED;
use crate::{Archive, Checkpointer, Error, ErrorKind, Result, Status, ThreadId, ThreadRecord};

/// How long a writer waits for housekeeping, which may be frozen.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long housekeeping waits for the gate, which a writer has only for a moment. After that the
/// thread's claim decides.
const MOMENT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(5);

/// The claim on a thread that exists, for one change that is neither a run nor an edit.
pub(crate) struct Hold {
    claim: Box<dyn Claim>,
    /// After `claim`, so that it is dropped later.
    _gate: Option<Box<dyn Claim>>,
    pub record: ThreadRecord,
}

impl Hold {
    pub(crate) async fn take(archive: &Archive, thread: &ThreadId) -> Result<Self> {
        let gate = claim_gate(&*archive.0, thread, MOMENT).await?;
        let claim = archive.0.claim(thread, false).await?;
        let record = archive.0.thread(thread).await?.ok_or_else(|| no_thread(thread))?;
        Ok(Self { claim, _gate: gate, record })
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
        self.claim.commit(Batch { thread: Some(self.record), release: true, ..batch }).await
    }

    /// Gives the thread up unchanged. Dropping it would not wait, so the gate might be free before the thread.
    pub(super) async fn release(self) -> Result<()> {
        self.claim.commit(Batch { release: true, ..Batch::default() }).await
    }
}

/// Claims a thread that was found busy, once no housekeeping holds it. Any other writer gives [`ErrorKind::Busy`].
pub(crate) async fn claim_after_housekeeping(
    store: &dyn Checkpointer,
    thread: &ThreadId,
) -> Result<Box<dyn Claim>> {
    let _gate = claim_gate(store, thread, PATIENCE).await?;
    store.claim(thread, false).await
}

/// `None` if it stays held for as long as `patience`.
async fn claim_gate(
    store: &dyn Checkpointer,
    thread: &ThreadId,
    patience: Duration,
) -> Result<Option<Box<dyn Claim>>> {
    let (gate, start) = (format!("{RESERVED}gate of {thread}").into(), Instant::now());
    loop {
        match store.claim(&gate, false).await {
            Err(error) if error.kind() != ErrorKind::Busy => return Err(error),
            Err(_) if start.elapsed() < patience => tokio::time::sleep(RETRY).await,
            claim => return Ok(claim.ok()),
        }
    }
}

pub(super) fn no_thread(thread: &ThreadId) -> Error {
    Error::new(ErrorKind::UnknownThread, format!("there is no thread `{thread}`; check the id"))
}

pub(super) fn taken(thread: &ThreadId) -> Error {
    let why = format!("thread `{thread}` exists already; choose another id, or delete that thread first");
    Error::new(ErrorKind::ThreadExists, why)
}
