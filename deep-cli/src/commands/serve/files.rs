//! The snapshots of a database's threads, as `serve` and `inspect` give them to the server.

use std::path::PathBuf;

use deep_harness::ApprovalRequest;
use deep_harness::rewind::{FileChange, FileHistory};
use graph_core::storage::async_trait;
use graph_core::{Namespace, NodeError, NodeResult, ThreadId};
use graph_server::{ThreadCheckpoint, Workspace};
use serde_json::{Value, json};

use crate::agent_files::AgentFiles;
use crate::config::{Callers, is_folder_of};
use crate::database::Database;
use crate::flags::Place;
use crate::rewinding::ensure_works_in;

pub(crate) struct ServedFiles {
    history: FileHistory,
    /// No rewind reaches outside this folder, though the database may hold threads that worked elsewhere.
    folder: PathBuf,
    readable: Option<AgentFiles>,
    is_private: bool,
}

impl ServedFiles {
    /// `None` if there is no place for a store of snapshots, so that no agent can have made one.
    pub(crate) fn new(
        database: &Database,
        place: &Place,
        folder: PathBuf,
        callers: Option<&Callers>,
    ) -> Option<Self> {
        let is_private = callers.is_some_and(|callers| callers.has_private_snapshots);
        Some(Self { history: database.files(place).ok()?, folder, readable: None, is_private })
    }

    /// A thread that was handed over has snapshots of a folder that is not its owner's.
    async fn is_of_another(&self, (thread, at): ThreadCheckpoint<'_>) -> NodeResult<bool> {
        if !self.is_private {
            return Ok(false);
        }
        let Some(record) = self.history.archive().thread(thread).await? else { return Ok(true) };
        let Some(owner) = record.owner() else { return Ok(false) };
        let Some(snapshot) = self.history.snapshot(thread, at).await? else { return Ok(false) };
        let store = self.history.store().clone();
        let workspace = tokio::task::spawn_blocking(move || store.workspace_of(&snapshot.log)).await??;
        Ok(!workspace.is_some_and(|workspace| is_folder_of(owner, workspace.root())))
    }

    async fn changes_for_owner(
        &self,
        from: ThreadCheckpoint<'_>,
        to: ThreadCheckpoint<'_>,
    ) -> NodeResult<Option<Vec<FileChange>>> {
        if self.is_of_another(from).await? || self.is_of_another(to).await? {
            return Ok(None);
        }
        Ok(self.history.changes(from, to).await?)
    }

    /// Lets an approval show the file that it would change.
    pub(super) fn reading(self, readable: Option<AgentFiles>) -> Self {
        Self { readable, ..self }
    }
}

#[async_trait]
impl Workspace for ServedFiles {
    async fn changes(&self, from: ThreadCheckpoint<'_>, to: ThreadCheckpoint<'_>) -> NodeResult<Value> {
        Ok(json!(self.changes_for_owner(from, to).await?))
    }

    async fn diff(
        &self,
        from: ThreadCheckpoint<'_>,
        to: ThreadCheckpoint<'_>,
        path: &str,
    ) -> NodeResult<Value> {
        let changes = self.changes_for_owner(from, to).await?.unwrap_or_default();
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
        if self.is_of_another(at).await? {
            return Err(NodeError::msg(
                "the thread's owner had no part in these files; choose a later checkpoint",
            ));
        }
        let (thread, checkpoint) = at;
        let checked = ensure_works_in(&self.history, thread, &self.folder).await;
        checked.map_err(|failure| NodeError::msg(failure.message))?;
        Ok(json!(self.history.rewind(thread, checkpoint).dry_run(dry_run).force_only(force).await?))
    }
}
