//! Giving the tools that a replay runs again the files of their moment.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use graph_core::{Error, ErrorKind};

use super::{FileHistory, Result, SNAPSHOT};
use crate::agent::{Doubt, PastCall, PastSource};
use crate::backend::Backend;
use crate::backend::snapshot::{PastWorkspace, StepEnd};
use crate::middleware::{Filesystem, blocking};
use crate::{ReadOnlyTools, ToolContext};

impl FileHistory {
    /// As [`ReadOnlyTools::new`], and a tool finds the workspace as it was when the recorded call was made. Give it to
    /// a replay with [`provide`](graph_core::replay::Replay::provide).
    pub fn read_only_tools(&self) -> ReadOnlyTools {
        ReadOnlyTools::with_source(self.clone())
    }

    async fn step_end(&self, call: &ToolContext) -> Result<StepEnd> {
        let thread = call.thread_id().cloned().unwrap_or_default();
        let Some(checkpoint) = call.recorded_step_end() else {
            return Ok(StepEnd {
                thread: thread.to_string(),
                snapshot: None,
                time_ms: graph_core::storage::now_ms(),
            });
        };
        let gone = || Error::new(ErrorKind::UnknownCheckpoint, format!("checkpoint `{checkpoint}` is gone"));
        let (name, time_ms) =
            self.step_ends.get(&self.archive, &thread, &checkpoint).await?.ok_or_else(gone)?;
        Ok(StepEnd { thread: thread.to_string(), snapshot: self.resolve(name).await?, time_ms })
    }
}

#[async_trait]
impl PastSource for FileHistory {
    async fn before(&self, call: &ToolContext, doubt: &Doubt) -> Option<Arc<dyn Any + Send + Sync>> {
        let name = call.state().get(&SNAPSHOT).ok()?.clone()?;
        let (_, disk) = Filesystem::of(call)?.backend().folders_on_disk().into_iter().next()?;
        let (store, doubt) = (self.store.clone(), doubt.clone());
        let opened = blocking(move || match name.resolve(&store)? {
            Some(snapshot) => PastWorkspace::open(&store, &snapshot, disk.root(), doubt),
            None => Ok(None),
        });
        // If the store cannot be read, a call that needs it is counted as having no snapshot.
        Some(Arc::new(opened.await.ok()??))
    }

    async fn look_for_unseen_changes(&self, call: &ToolContext, past: &PastCall) {
        let workspace = past.kept.as_ref().and_then(|kept| kept.downcast_ref::<PastWorkspace>());
        let Some(workspace) = workspace.filter(|workspace| workspace.was_read()).cloned() else { return };
        let looked = match self.step_end(call).await {
            Ok(end) => blocking(move || workspace.look_for_unseen_changes(&end)).await,
            Err(error) => Err(error),
        };
        if looked.is_err() {
            past.doubt.note("the snapshot cannot be read");
        }
    }
}
