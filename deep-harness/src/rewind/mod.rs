//! Taking a thread back together with its files, and seeing what each step did to them.
//!
//! An agent with [`snapshots`](crate::DeepAgentBuilder::snapshots) records its workspace. [`FileHistory`] works on
//! that record and the stored thread, so it needs neither the agent nor a model.
//!
//! ```
//! use deep_harness::rewind::{FileHistory, RewindError, RewindOutcome};
//! use graph_core::Archive;
//!
//! async fn undo(archive: Archive) -> Result<(), RewindError> {
//!     let undone = FileHistory::new(archive, "snapshots.db").undo("fix-tests").await?;
//!     match undone.outcome {
//!         RewindOutcome::Conflicts => undone.conflicts.iter().for_each(|it| println!("{} {}", it.path, it.reason)),
//!         _ => undone.changes.iter().for_each(|change| println!("{} {}", change.kind, change.path)),
//!     }
//!     Ok(())
//! }
//! ```

mod back;
mod changes;
mod copy;
mod housekeeping;
mod read_only;
mod report;
mod step_ends;
mod transfer;

use std::path::PathBuf;

use graph_core::{Archive, CheckpointId, ThreadId};

pub use self::back::Rewind;
pub use self::copy::Copied;
pub use self::housekeeping::CheckedFiles;
pub use self::report::{RewindOutcome, Rewound};
pub use self::transfer::ExportWithFiles;
pub use crate::backend::snapshot::{
    ChangeKind, Conflict, ConflictReason, FileChange, FileDiff, Freed, LeftAlone,
};
use crate::backend::snapshot::{Snapshot, SnapshotStore};
pub use crate::backend::{SNAPSHOT, SnapshotName};
use crate::middleware::blocking;
pub use crate::middleware::snapshot_error::RewindError;
use crate::middleware::snapshot_records::{head, name_at, tip};

type Result<T> = std::result::Result<T, RewindError>;

/// The files of the threads in an archive, at each of their checkpoints. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct FileHistory {
    archive: Archive,
    store: SnapshotStore,
    step_ends: step_ends::StepEnds,
}

impl FileHistory {
    /// With the store that the agents were given. It opens nothing yet, and reading never creates the store.
    pub fn new(archive: Archive, store: impl Into<SnapshotStore>) -> Self {
        Self { archive, store: store.into(), step_ends: Default::default() }
    }

    /// Its threads.
    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    /// Its snapshots.
    pub fn store(&self) -> &SnapshotStore {
        &self.store
    }

    /// The snapshot of a checkpoint, at any depth. `None` if it names none, or one that the store does not have.
    pub async fn snapshot(&self, thread: impl Into<ThreadId>, at: &CheckpointId) -> Result<Option<Snapshot>> {
        let thread = thread.into();
        self.resolve(name_at(&self.archive, &thread, at).await?).await
    }

    /// The folder in which a thread last worked, or that a fork was given. `None` if it has no snapshots here.
    pub async fn folder(&self, thread: impl Into<ThreadId>) -> Result<Option<PathBuf>> {
        let thread = thread.into();
        let tip = tip(&self.archive, &thread, &head(&self.archive, &thread).await?).await?;
        let name = name_at(&self.archive, &thread, &tip).await?.map(SnapshotName::last_taken);
        let Some(snapshot) = self.resolve(name).await? else { return Ok(None) };
        let store = self.store.clone();
        blocking(move || Ok(store.workspace_of(&snapshot.log)?.map(|found| found.root().to_owned()))).await
    }

    async fn resolve(&self, name: Option<SnapshotName>) -> Result<Option<Snapshot>> {
        let (Some(name), store) = (name, self.store.clone()) else { return Ok(None) };
        blocking(move || name.resolve(&store)).await
    }
}
