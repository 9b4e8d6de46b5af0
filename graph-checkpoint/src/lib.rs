//! Checkpointers for Deepgraph: where a graph keeps its threads. Each is also a [`graph_core::Store`].
//!
//! | Item | Cargo feature | Use |
//! | --- | --- | --- |
//! | [`Memory`] | | Tests, and threads that need not outlive the process |
//! | `Sqlite` | `sqlite` (default) | One file, which any number of processes on a machine can share |
//! | `Postgres` | `postgres` | A schema, which any number of machines can share |
//! | `EncryptionKey` | either | Encrypts what the two store |
//! | `assert_replays` | `sqlite` | Makes a database or an export a regression test |
//! | `langgraph` | `sqlite` | Reads the rows of LangGraph's databases, for an import |
//! | `sim` | `sim` | Crash-tests a graph of your own |
//! | `suite` | `suite` | Checks a checkpointer of your own against the contract in [`graph_core::storage`] |

#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod cipher;
mod item_rules;
#[cfg(feature = "sqlite")]
pub mod langgraph;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod regression;
mod rules;
#[cfg(feature = "sim")]
pub mod sim;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod stored;
#[cfg(feature = "suite")]
pub mod suite;

#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use cipher::EncryptionKey;
pub use memory::Memory;
#[cfg(feature = "postgres")]
pub use postgres::{Postgres, PostgresBuilder};
#[cfg(feature = "sqlite")]
pub use regression::assert_replays;
#[cfg(feature = "sqlite")]
pub use sqlite::{Sqlite, SqliteBuilder};
