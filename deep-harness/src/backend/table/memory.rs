use std::sync::Arc;

use graph_core::reducer::Merge;
use graph_core::{Map, Reducer};
use parking_lot::Mutex;

use super::{FileData, Planned, Reach, Table, Tree, table_backend};
use crate::backend::{BackendResult, Scope, VirtualPath};

/// Keeps files in this process, outside any checkpoint. Its clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryBackend(Arc<Mutex<Tree>>);

impl MemoryBackend {
    /// With no files.
    pub fn new() -> Self {
        Self::default()
    }
}

/// With the files of a channel such as [`FILES`](super::FILES), whose contents are not copied.
impl From<Map<FileData>> for MemoryBackend {
    fn from(files: Map<FileData>) -> Self {
        Self(Arc::new(Mutex::new(Tree(files))))
    }
}

impl Table for MemoryBackend {
    async fn load(&self, _: &Scope, _: &VirtualPath, _: Reach) -> BackendResult<Tree> {
        Ok(self.0.lock().clone())
    }

    async fn change<T: Send>(
        &self,
        _: &Scope,
        _: &VirtualPath,
        _: Reach,
        plan: impl Fn(&Tree) -> Planned<T> + Send + Sync,
    ) -> BackendResult<T> {
        let mut tree = self.0.lock();
        let (result, edits) = plan(&tree)?;
        Merge::reduce(&mut tree.0, edits).map_err(graph_core::Error::from)?;
        Ok(result)
    }
}

table_backend!(MemoryBackend {});
