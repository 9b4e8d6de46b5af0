//! What is owed when a run ends.

use std::sync::Arc;

use graph_core::store::Item;
use serde::{Deserialize, Serialize};

/// Most runs have none, and then nothing is read or written for it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Afterwards {
    /// The URL that is told.
    pub webhook: Option<String>,
    pub firing: Option<Firing>,
}

/// The due time of a cron that a run is for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Firing {
    pub cron: String,
    pub at_ms: u64,
    /// The cron's item. A pool accepts the run only while that is unchanged.
    #[serde(skip)]
    pub guard: Option<Arc<Item>>,
}
