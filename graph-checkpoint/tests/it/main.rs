//! The checkpointers, through their public API.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod broken;
mod contract;
mod exports;
mod format_2;
mod items;
mod items_in_nodes;
#[cfg(feature = "postgres")]
mod pgvector;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod secrets;
#[cfg(feature = "sqlite")]
mod sqlite;
mod words;
