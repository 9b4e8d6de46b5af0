//! What a server asks of the program that keeps snapshots of its threads' files.

use graph_core::storage::async_trait;
use graph_core::{CheckpointId, Namespace, NodeError, NodeResult, ThreadId};
use serde_json::Value;

use crate::reply::Refusal;

pub(crate) const CANNOT_READ: &str = "this server cannot read the agent's files";

/// A checkpoint, with the thread that it is in.
pub type ThreadCheckpoint<'a> = (&'a ThreadId, &'a CheckpointId);

/// The files on disk that threads work on. With it the inspector shows their changes, and clients can rewind them.
///
/// Each required method answers with the JSON form of what `deep_harness::rewind::FileHistory` gives for the same question.
/// An error's text reaches the client, with the status 409.
#[async_trait]
pub trait Workspace: Send + Sync + 'static {
    /// The list of files that differ between two checkpoints, or null if either has no snapshot.
    async fn changes(&self, from: ThreadCheckpoint<'_>, to: ThreadCheckpoint<'_>) -> NodeResult<Value>;

    /// The diff of the file that [`changes`](Self::changes) lists under `path`, or null if it lists none.
    async fn diff(
        &self,
        from: ThreadCheckpoint<'_>,
        to: ThreadCheckpoint<'_>,
        path: &str,
    ) -> NodeResult<Value>;

    /// Puts the files back as they were at a checkpoint, starts a branch there, and reports what it did.
    ///
    /// It must change nothing in a `dry_run`, or if there is a conflict whose path is not in `force`. The server
    /// calls it while none of the thread's runs is under way, and lets it finish even if the client leaves.
    async fn rewind(&self, at: ThreadCheckpoint<'_>, dry_run: bool, force: Vec<String>) -> NodeResult<Value>;

    /// The text of a file that a call in `graph` waits for approval to change, or `None` if there is no such file. The
    /// inspector shows the call as a diff against it. Files in the state need no help from here.
    ///
    /// `path` comes from the client, so refuse one that no pending call names, or that the agent may not read.
    async fn read_pending(
        &self,
        thread: &ThreadId,
        graph: &Namespace,
        path: &str,
    ) -> NodeResult<Option<String>> {
        let _ = (thread, graph, path);
        Err(NodeError::msg(CANNOT_READ))
    }
}

/// Not a 500, which clients would retry, and which would put the database's health in doubt.
pub(crate) fn refusal(error: NodeError) -> Refusal {
    Refusal::conflict(error.to_string())
}
