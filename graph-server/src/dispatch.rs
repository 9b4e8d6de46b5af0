//! Where a pool meets what distributes its runs. It is open to this crate's tests, and is not part of its API.
//!
//! Replicas and workers call a [`Dispatcher`], which sees to it that some worker's [`Performer`] makes attempts at
//! the run until one of them ends it.

use std::sync::Arc;
use std::time::Duration;

use graph_core::storage::{Relay, async_trait};
use graph_core::{Checkpointer, Store};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::Server;
use crate::runs::Links;
pub use crate::runs::Performer;
use crate::server::{Database, Source};

/// A replica of a pool, whose runs `dispatcher` hands to workers.
pub fn replica(database: impl Checkpointer + Store + Relay, dispatcher: Arc<dyn Dispatcher>) -> Server {
    let database = Arc::new(database);
    Server::of(Source::Database(Database::of(database.clone()), Some(Links { relay: database, dispatcher })))
}

/// All that is said of a run outside the database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// Its thread's id.
    pub thread: String,
    /// Its id, a UUID.
    pub run: String,
}

/// Hands runs to workers. An error is text without secrets, and its call is made again later.
#[async_trait]
pub trait Dispatcher: Send + Sync + 'static {
    /// Has the run performed after `delay`, unless that was asked before; and says where that request stands.
    async fn start(&self, ticket: &Ticket, delay: Duration) -> Result<Standing, String>;

    /// Withdraws the request, if there is one that is open.
    async fn cancel(&self, ticket: &Ticket) -> Result<(), String>;

    /// The pause between a replica's rounds, in which it asks where threads' first runs stand.
    fn patrol_interval(&self) -> Duration {
        Duration::from_secs(10)
    }
}

/// Where a request to perform a run stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// An attempt is under way or still to come.
    Open,
    /// It was cancelled, and no attempt is to come.
    Cancelled,
    /// It is over in another way, such as `terminated` or `timed out`, and no attempt is to come.
    Closed(String),
}

/// One attempt at a run.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The run.
    pub ticket: Ticket,
    /// From 1, and greater with each attempt. An attempt that finds a greater one has begun does nothing more.
    pub number: u32,
    /// Ends the run as interrupted.
    pub cancelled: CancellationToken,
    /// Stops its nodes, and leaves the run for the next attempt.
    pub leave: CancellationToken,
}

/// What came of an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Performed {
    /// The run has ended, be it well or not, and that is recorded.
    Ended,
    /// It needs another attempt, for this reason.
    Again(String),
    /// It has had too many attempts, and is recorded as an error.
    GaveUp(String),
}

/// How a worker performs runs.
#[derive(Clone, Copy, Debug)]
pub struct PerformerOptions {
    /// As [`Server::error_codes`](crate::Server::error_codes).
    pub error_codes: Option<fn(&graph_core::Error) -> Option<&str>>,
    /// How many attempts at a run may die with their workers before it is given up.
    pub max_attempts: u32,
}

impl Default for PerformerOptions {
    fn default() -> Self {
        Self { error_codes: None, max_attempts: crate::settings::MAX_ATTEMPTS }
    }
}
