use std::sync::{Arc, Mutex};

use graph_core::Reducer;
use graph_core::reducer::Merge;

use super::{FileData, Planned, Reach, Table, Tree, table_backend};
use crate::backend::{BackendResult, Scope, VirtualPath, lock};

/// Keeps files in this process, outside any checkpoint. Its clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryBackend(Arc<Mutex<Tree>>);

impl MemoryBackend {
    /// With no files.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Table for MemoryBackend {
    async fn load(&self, _: &Scope, _: &VirtualPath, _: Reach) -> BackendResult<Tree> {
        Ok(lock(&self.0).clone())
    }

    async fn change<T: Send>(
        &self,
        _: &Scope,
        _: &VirtualPath,
        _: Reach,
        plan: impl Fn(&Tree) -> Planned<T> + Send + Sync,
    ) -> BackendResult<T> {
        let mut tree = lock(&self.0);
        let (result, edits) = plan(&tree)?;
        Merge::reduce(&mut tree.0, edits).map_err(graph_core::Error::from)?;
        Ok(result)
    }
}

table_backend!(MemoryBackend, channels: Vec::new());
