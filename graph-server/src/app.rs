//! What the routes share.

use std::sync::Arc;

use axum::http::StatusCode;
use graph_core::{Archive, Store, ThreadId, ThreadRecord};

use crate::graphs::{Graphs, Served};
use crate::metrics::Metrics;
use crate::protocol::unknown_thread;
use crate::reply::{Refusal, Reply};
use crate::runs::Runs;
use crate::socket::Sockets;

pub(crate) type App = Arc<Shared>;

pub(crate) struct Shared {
    pub archive: Archive,
    pub store: Arc<dyn Store>,
    pub graphs: Arc<Graphs>,
    pub runs: Arc<Runs>,
    pub sockets: Sockets,
    pub metrics: Arc<Metrics>,
}

impl Shared {
    pub(crate) async fn thread(&self, id: &ThreadId) -> Reply<ThreadRecord> {
        self.archive.thread(id).await?.ok_or_else(|| unknown_thread(id))
    }

    pub(crate) fn graph_of(&self, thread: &ThreadRecord) -> Option<&Served> {
        self.graphs.of_thread(thread)
    }

    pub(crate) fn require_graph(&self, thread: &ThreadRecord) -> Reply<&Served> {
        self.graph_of(thread).ok_or_else(|| {
            let remedy = "start a run in it, or set `graph_id` in its metadata";
            let why = format!("thread `{}` belongs to none of this server's graphs; {remedy}", thread.id);
            Refusal::new(StatusCode::BAD_REQUEST, why)
        })
    }
}
