//! The checkpointers, through their public API.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod broken;
mod contract;
mod exports;
mod format_2;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
