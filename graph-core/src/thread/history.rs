use futures::future::BoxFuture;

use super::{Archive, CheckpointInfo};
use crate::{CheckpointId, Namespace, Result, ThreadId};

/// A query for one graph's checkpoints on all branches, newest first. `.await` it.
#[must_use = "a query does nothing until it is awaited"]
pub struct History {
    archive: Result<Archive>,
    thread: ThreadId,
    namespace: Namespace,
    before: u64,
    limit: usize,
}

impl History {
    pub(super) fn new(archive: Result<Archive>, thread: &ThreadId, namespace: &Namespace) -> Self {
        Self {
            archive,
            thread: thread.clone(),
            namespace: namespace.clone(),
            before: u64::MAX,
            limit: usize::MAX,
        }
    }

    /// At most this many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Only those older than `checkpoint`. Give the last of one page to get the next.
    pub fn before(self, checkpoint: &CheckpointId) -> Self {
        Self { before: checkpoint.seq, ..self }
    }
}

impl IntoFuture for History {
    type Output = Result<Vec<CheckpointInfo>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            self.archive?.reader(&self.thread).history(&self.namespace, self.before, self.limit).await
        })
    }
}
