//! Serves compiled graphs over HTTP to LangGraph's clients, with durable runs and an inspector.
//!
//! ```no_run
//! use graph_checkpoint::Sqlite;
//! use graph_core::{START, State, StateGraph};
//! use graph_server::{DEFAULT_ADDRESS, Server};
//!
//! #[derive(Clone, Default, State)]
//! struct Counter {
//!     #[reducer(sum)]
//!     count: u32,
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let graph = StateGraph::<Counter>::new()
//!     .node("add", |_, _| async { Ok(Counter::update().count(1)) })
//!     .edge(START, "add")
//!     .compile()?;
//!
//! let server = Server::new(Sqlite::open("runs.db").await?).graph("counter", graph);
//! server.bind(DEFAULT_ADDRESS).await?.serve().await?;
//! # Ok(()) }
//! ```
//!
//! [`Server::start`] gives an axum router to mount in an application of your own. With the feature `temporal`,
//! `Server::replica` hands runs to a pool of `Worker`s.

#![warn(missing_debug_implementations)]
#![cfg_attr(
    not(feature = "_dispatch"),
    allow(unreachable_pub, reason = "`dispatch` exports more to the tests")
)]

mod access;
mod app;
mod auth;
mod chores;
mod config;
mod connections;
#[cfg(feature = "_dispatch")]
#[doc(hidden)]
pub mod dispatch;
mod error;
mod extract;
mod fence;
mod graphs;
mod guard;
mod health;
mod inspector;
mod jwt;
mod metrics;
mod protocol;
mod rate;
mod records;
mod reply;
mod routes;
mod runs;
mod server;
mod settings;
mod stream;
mod sweeper;
#[cfg(feature = "temporal")]
mod temporal;
mod tls;
mod types;
mod unread;
mod webhooks;
mod weight;
mod workspace;

pub use auth::{Credentials, Denied};
pub use config::RunConfig;
pub use error::{Error, ErrorKind, Result};
pub use graph_core::Caller;
pub use jwt::Jwt;
pub use runs::forget_runs;
pub use server::{DEFAULT_ADDRESS, Listening, Server, Service};
#[cfg(feature = "temporal")]
pub use temporal::{Temporal, Worker, Working};
pub use workspace::{ThreadCheckpoint, Workspace};
