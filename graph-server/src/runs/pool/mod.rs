//! Runs that any replica accepts and any worker performs.
//!
//! Three things are shared. The store has the truth: each thread's `line` of unfinished runs, and their jobs. The
//! dispatcher has a worker make attempts at the first run of each line. The relay carries events and word of
//! changes (`news`), and only makes things quick: whoever waits for a change also looks for it now and then.

mod broadcast;
mod follower;
mod held_store;
mod hold;
mod line;
mod news;
mod patrol;
mod remote;
mod replica;
mod shelf;
mod tally;
mod tend;
#[cfg_attr(not(feature = "temporal"), allow(dead_code, reason = "only Temporal starts a worker"))]
mod worker;

use std::sync::Arc;
use std::time::Duration;

use graph_core::storage::Relay;
use graph_core::{ErrorKind, Result};
use tokio::time::Instant;

use self::line::Lines;
pub(super) use self::line::has_runs;
pub(super) use self::replica::Replica;
use self::shelf::Shelf;
pub use self::worker::Performer;
use super::books::Books;
use crate::dispatch::Dispatcher;

/// The pause before the database is asked again.
const STORAGE_RETRY: Duration = Duration::from_millis(500);

/// What a member of a pool has beside its checkpointer and its store.
pub(crate) struct Links {
    pub relay: Arc<dyn Relay>,
    pub dispatcher: Arc<dyn Dispatcher>,
}

/// What replicas and workers have in common.
struct Pool {
    books: Arc<Books>,
    lines: Lines,
    shelf: Shelf,
    relay: Arc<dyn Relay>,
    dispatcher: Arc<dyn Dispatcher>,
}

impl Pool {
    fn new(books: Arc<Books>, Links { relay, dispatcher }: Links) -> Arc<Self> {
        let store = books.ledger.0.clone();
        Arc::new(Self { books, lines: Lines::new(store.clone()), shelf: Shelf(store), relay, dispatcher })
    }
}

/// Does `work` again while the database is away, until `patience` has passed.
async fn persist<T, F: Future<Output = Result<T>>>(patience: Duration, work: impl Fn() -> F) -> Result<T> {
    let start = Instant::now();
    loop {
        match work().await {
            Err(error) if error.kind() == ErrorKind::Storage && start.elapsed() < patience => {
                tracing::warn!(%error, "waiting for the database");
            }
            result => return result,
        }
        tokio::time::sleep(STORAGE_RETRY).await;
    }
}
