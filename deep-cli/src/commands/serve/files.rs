//! The snapshots of a database's threads, as `serve` and `inspect` give them to the server.

use std::path::PathBuf;

use deep_harness::ApprovalRequest;
use deep_harness::rewind::FileHistory;
use graph_core::storage::async_trait;
use graph_core::{Namespace, NodeError, NodeResult, ThreadId};
use graph_server::{ThreadCheckpoint, Workspace};
use serde_json::{Value, json};

use crate::agent_files::AgentFiles;
use crate::database::Database;
use crate::flags::Place;
use crate::rewinding::ensure_works_in;

pub(crate) struct ServedFiles {
    history: FileHistory,
    /// No rewind reaches outside this folder, though the database may hold threads that worked elsewhere.
    folder: PathBuf,
    readable: Option<AgentFiles>,
}

impl ServedFiles {
    /// `None` if there is no place for a store of snapshots, so that no agent can have made one.
    pub(crate) fn new(database: &Database, place: &Place, folder: PathBuf) -> Option<Self> {
        Some(Self { history: database.files(place).ok()?, folder, readable: None })
    }

    /// Lets an approval show the file that it would change.
    pub(super) fn reading(self, readable: Option<AgentFiles>) -> Self {
        Self { readable, ..self }
    }
}

#[async_trait]
impl Workspace for ServedFiles {
    async fn changes(&self, from: ThreadCheckpoint<'_>, to: ThreadCheckpoint<'_>) -> NodeResult<Value> {
        Ok(json!(self.history.changes(from, to).await?))
    }

    async fn diff(
        &self,
        from: ThreadCheckpoint<'_>,
        to: ThreadCheckpoint<'_>,
        path: &str,
    ) -> NodeResult<Value> {
        let changes = self.history.changes(from, to).await?.unwrap_or_default();
        let Some(change) = changes.iter().find(|change| change.path == path) else { return Ok(Value::Null) };
        Ok(json!(self.history.diff(change).await?))
    }

    async fn read_pending(
        &self,
        thread: &ThreadId,
        graph: &Namespace,
        path: &str,
    ) -> NodeResult<Option<String>> {
        let files = self
            .readable
            .as_ref()
            .ok_or_else(|| NodeError::msg("this server has no agent that may read files"))?;
        let questions = self.history.archive().state(thread).await?.interrupts;
        let is_pending = questions
            .iter()
            .filter(|question| question.source == *graph)
            .filter_map(ApprovalRequest::of)
            .flat_map(|request| request.action_requests)
            .any(|call| {
                matches!(call.name.as_str(), "write_file" | "edit_file") && call.args["file_path"] == path
            });
        if !is_pending {
            return Err(NodeError::msg("no call that waits for approval would change this file"));
        }
        files.read(thread, graph, path).await.map_err(NodeError::msg)
    }

    async fn rewind(&self, at: ThreadCheckpoint<'_>, dry_run: bool, force: Vec<String>) -> NodeResult<Value> {
        let (thread, checkpoint) = at;
        let checked = ensure_works_in(&self.history, thread, &self.folder).await;
        checked.map_err(|failure| NodeError::msg(failure.message))?;
        Ok(json!(self.history.rewind(thread, checkpoint).dry_run(dry_run).force_only(force).await?))
    }
}
