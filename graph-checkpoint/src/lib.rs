//! Checkpointers for Deepgraph: where a graph keeps its threads. Each is also a [`graph_core::Store`].
//!
//! | Item | Cargo feature | Use |
//! | --- | --- | --- |
//! | [`Memory`] | | Tests, and threads that need not outlive the process |
//! | `Sqlite` | `sqlite` (default) | One file, which any number of processes on a machine can share |
//! | `suite` | `suite` | Checks a checkpointer of your own against the contract in [`graph_core::storage`] |

mod memory;
mod rules;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "suite")]
pub mod suite;

pub use memory::Memory;
#[cfg(feature = "sqlite")]
pub use sqlite::{Sqlite, SqliteBuilder};
