//! The snapshots of one user's threads.

use std::sync::Arc;

use graph_core::storage::async_trait;
use graph_core::{Checkpointer, Namespace, NodeResult, ThreadId};
use serde_json::Value;

use super::unknown;
use crate::workspace::{ThreadCheckpoint, Workspace};

pub(super) struct UserWorkspace {
    pub all: Arc<dyn Workspace>,
    /// Those of the user.
    pub threads: Arc<dyn Checkpointer>,
}

impl UserWorkspace {
    async fn check(&self, thread: &ThreadId) -> graph_core::Result<()> {
        self.threads.thread(thread).await?.map(drop).ok_or_else(|| unknown(thread))
    }
}

#[async_trait]
impl Workspace for UserWorkspace {
    async fn changes(&self, from: ThreadCheckpoint<'_>, to: ThreadCheckpoint<'_>) -> NodeResult<Value> {
        self.check(from.0).await?;
        self.check(to.0).await?;
        self.all.changes(from, to).await
    }

    async fn diff(
        &self,
        from: ThreadCheckpoint<'_>,
        to: ThreadCheckpoint<'_>,
        path: &str,
    ) -> NodeResult<Value> {
        self.check(from.0).await?;
        self.check(to.0).await?;
        self.all.diff(from, to, path).await
    }

    async fn read_pending(
        &self,
        thread: &ThreadId,
        graph: &Namespace,
        path: &str,
    ) -> NodeResult<Option<String>> {
        self.check(thread).await?;
        self.all.read_pending(thread, graph, path).await
    }

    async fn rewind(&self, at: ThreadCheckpoint<'_>, dry_run: bool, force: Vec<String>) -> NodeResult<Value> {
        self.check(at.0).await?;
        self.all.rewind(at, dry_run, force).await
    }
}
