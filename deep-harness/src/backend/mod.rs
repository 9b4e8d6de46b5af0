//! Where an agent's files live: the [`Backend`] trait, and the backends that ship with it.
//!
//! | Backend | Files are in | They last |
//! | --- | --- | --- |
//! | [`StateBackend`] | the channel [`FILES`] | as long as the thread, and forks rewind them |
//! | [`MemoryBackend`] | this process | as long as the backend |
//! | `DiskBackend` (feature `disk`) | one real folder | until deleted |
//! | `ShellBackend` (feature `shell`) | one real folder, where it also runs commands | until deleted |
//! | `SandboxBackend` (feature `shell`) | a sandbox, where it also runs commands | as long as that |
//! | [`StoreBackend`] | a [`Store`](graph_core::Store) | across threads |
//! | `ContextHubBackend` (feature `langsmith`) | a repository of LangSmith's Context Hub | across threads |
//! | [`CompositeBackend`] | other backends, by path prefix | as those do |
//! | [`PerUserBackend`] | a backend for each user | as those do |
//!
//! Use one through [`Files`], from a tool, a hook or outside a run:
//!
//! ```
//! use deep_harness::backend::{BackendError, Edit, Files, MemoryBackend};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BackendError> {
//! let files = Files::outside_run(MemoryBackend::new());
//! files.write("/notes/plan.md", "draft\n").await?;
//! files.edit("/notes/plan.md", &Edit::new("draft", "final")).await?;
//! assert_eq!(files.read_text("/notes/plan.md", 1024).await?, "final\n");
//! # Ok(()) }
//! ```

mod composite;
mod contract;
#[cfg(feature = "disk")]
mod disk;
mod edit;
mod encoding;
mod entry;
mod error;
mod execution;
mod files;
mod keeper;
#[cfg(feature = "langsmith")]
mod langsmith;
mod page;
mod past;
mod path;
mod per_user;
#[cfg(feature = "disk")]
mod protected;
#[cfg(feature = "shell")]
mod sandbox;
mod scope;
mod search;
#[cfg(feature = "shell")]
mod shell;
#[cfg(any(feature = "shell", feature = "snapshots"))]
mod sign_of_life;
#[cfg(feature = "snapshots")]
pub mod snapshot;
mod snapshot_name;
#[cfg(feature = "suite")]
pub mod suite;
mod table;
#[cfg(feature = "snapshots")]
mod tracker;
mod version;

pub use self::composite::CompositeBackend;
pub use self::contract::Backend;
pub(crate) use self::contract::MAX_FILE_BYTES;
#[cfg(feature = "disk")]
pub use self::disk::DiskBackend;
pub use self::edit::Edit;
pub(crate) use self::encoding::TextFile;
pub use self::entry::{Entry, EntryKind, Found, Omission, Partial};
pub use self::error::{BackendError, BackendErrorKind, BackendResult};
pub use self::execution::Execution;
pub use self::files::Files;
#[cfg(feature = "snapshots")]
pub(crate) use self::files::FolderLimit;
#[cfg(feature = "langsmith")]
pub use self::langsmith::LangSmith;
pub use self::page::{Page, Position, Window};
pub use self::past::PastFiles;
pub use self::path::VirtualPath;
pub use self::per_user::PerUserBackend;
#[cfg(feature = "disk")]
pub use self::protected::Protected;
#[cfg(feature = "langsmith")]
pub use self::sandbox::LangSmithSandbox;
#[cfg(feature = "shell")]
pub use self::sandbox::{Bubblewrap, CommandLimits, CommandPrefix, Sandbox, SandboxBackend};
pub use self::scope::Scope;
pub use self::search::{FileMatches, Grep, GrepMode, MatchedLine, Search};
#[cfg(feature = "shell")]
pub use self::shell::ShellBackend;
#[cfg(feature = "snapshots")]
pub(crate) use self::snapshot::{SnapshotError, SnapshotErrorKind};
pub use self::snapshot_name::{SNAPSHOT, SnapshotName};
#[cfg(feature = "langsmith")]
pub use self::table::ContextHubBackend;
pub use self::table::{FILES, FileData, MemoryBackend, StateBackend, StoreBackend};
#[cfg(feature = "snapshots")]
pub use self::tracker::SnapshotEvent;
#[cfg(feature = "snapshots")]
pub(crate) use self::tracker::Tracker;
pub use self::version::Version;

/// One of a fixed set of locks, always the same for one key.
pub(crate) fn stripe<'a, L>(locks: &'a [L; 64], key: &[u8]) -> &'a L {
    &locks[xxhash_rust::xxh3::xxh3_64(key) as usize % locks.len()]
}
