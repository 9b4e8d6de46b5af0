use graph_core::reducer::Merge;
use graph_core::{Channel, ChannelSpec, Update};

use super::wire::FilesForm;
use super::{FileData, Planned, Reach, Table, Tree, table_backend};
use crate::backend::{BackendResult, Scope, VirtualPath};

/// The files of the [`StateBackend`], by normalised absolute path, such as `/notes/plan.md`. On the wire each
/// is `{"content", "encoding"}`.
///
/// ```
/// use deep_harness::backend::{FILES, FileData};
/// use graph_core::{Channels, Update};
///
/// let input = Update::<Channels>::new().write(&FILES, [("/brief.md", FileData::from("Be kind."))]);
/// ```
pub const FILES: Channel<Merge<FileData>> = Channel::new("files").kind("files/1").wire::<FilesForm>();

/// Keeps files in the agent's state, in the channel [`FILES`]. They are saved with each checkpoint, so a fork
/// rewinds them. It works only inside a run.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StateBackend;

impl StateBackend {
    /// The backend.
    pub fn new() -> Self {
        Self
    }
}

impl Table for StateBackend {
    async fn load(&self, scope: &Scope, _: &VirtualPath, _: Reach) -> BackendResult<Tree> {
        scope.with_state(|state| Ok((Tree(state.get(&FILES)?.clone()), Update::new())))
    }

    async fn change<T: Send>(
        &self,
        scope: &Scope,
        _: &VirtualPath,
        _: Reach,
        plan: impl Fn(&Tree) -> Planned<T> + Send + Sync,
    ) -> BackendResult<T> {
        scope.with_state(|state| {
            let (result, edits) = plan(&Tree(state.get(&FILES)?.clone()))?;
            Ok((result, Update::new().write(&FILES, edits)))
        })
    }
}

table_backend!(StateBackend {
    fn is_in_state(&self) -> bool {
        true
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        vec![FILES.spec()]
    }
});
