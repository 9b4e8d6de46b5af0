//! Runs that replicas accept and workers perform.

use std::sync::Arc;

use graph_core::storage::Relay;
use graph_core::wire::JsonGraph;
use graph_core::{Checkpointer, Store};

use crate::Error;
use crate::dispatch::{Attempt, Dispatcher, Performed, PerformerOptions};

/// A worker's side of a pool.
#[derive(Clone)]
pub struct Performer;

impl Performer {
    /// Fails if a single server has the database.
    pub async fn start(
        _database: impl Checkpointer + Store + Relay,
        _graphs: Vec<(String, JsonGraph)>,
        _dispatcher: Arc<dyn Dispatcher>,
        _options: PerformerOptions,
    ) -> crate::Result<Self> {
        Err(Error::settings("this version has no pool"))
    }

    /// Makes one attempt at a run.
    pub async fn perform(&self, _attempt: Attempt) -> Performed {
        Performed::Again("this version has no pool".into())
    }
}
