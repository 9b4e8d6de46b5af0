//! What differs between a single server and a replica of a pool.

use std::collections::HashSet;
use std::sync::Arc;

use axum::body::Bytes;
use futures::future::BoxFuture;
use graph_core::ThreadId;
use graph_core::storage::{Claim, async_trait};

use super::follow::Following;
use super::request::RunRequest;
use crate::reply::Reply;
use crate::stream::Reader;
use crate::types::{End, Finished, RunId, RunInfo, Stop};

/// Keeps the runs that have not ended, and sees to it that they do.
#[async_trait]
pub(super) trait Host: Send + Sync {
    /// The run is on disk before this returns.
    async fn accept(self: Arc<Self>, request: RunRequest) -> Reply<Accepted>;

    /// Says whether the run was still there to cancel.
    async fn cancel(&self, thread: &ThreadId, id: RunId, stop: Stop) -> Reply<bool>;

    /// Oldest first. A run is in the run store's history, or [`temporary`](Self::temporary), before it leaves these.
    async fn unfinished(&self, thread: &ThreadId) -> Reply<Vec<Arc<dyn Active>>>;

    /// The threads that have unfinished runs.
    async fn busy(&self) -> Reply<HashSet<ThreadId>>;

    /// A run whose thread went with it, for a while after its end.
    async fn temporary(&self, id: RunId) -> Reply<Option<Past>>;

    /// The events of a run that has ended, as [`Active::join`], if they are still kept.
    async fn replay(&self, run: &RunInfo, after: Option<&str>) -> Reply<Option<Reader>>;

    /// Follows a thread, or `only` one of its runs.
    async fn follow(&self, thread: &ThreadId, only: Option<RunId>) -> Reply<Following>;

    /// A future that ends once the thread may have got a run. It gives `false` if the server drains first.
    async fn next_change(&self, thread: &ThreadId) -> Reply<BoxFuture<'static, bool>>;

    /// Holds off this process's acceptances and endings in a thread, where that is needed to edit it.
    async fn pause(&self, thread: &ThreadId) -> Option<Box<dyn Send>>;

    /// While this is held, no process accepts a run in the thread, unless [`unfinished`](Self::unfinished) already
    /// had it. A single server needs only [`pause`](Self::pause).
    async fn bar_runs(&self, _thread: &ThreadId) -> Reply<Option<Box<dyn Claim>>> {
        Ok(None)
    }

    /// Takes no more runs, and lets those under way here reach a checkpoint until the grace is over or `hurry` is.
    async fn drain(&self, hurry: BoxFuture<'_, ()>);

    fn is_draining(&self) -> bool;

    /// How many runs are running, and how many wait.
    fn load(&self) -> (usize, usize);
}

/// A run between its acceptance and its end.
#[async_trait]
pub(crate) trait Active: Send + Sync {
    fn id(&self) -> RunId;

    fn info(&self) -> RunInfo;

    async fn ended(&self) -> End;

    /// Reads what follows the event with the id `after`, or without one what is still to come. Any id that is not
    /// of this run, such as `-1`, stands for its start. Only a resumable run has ids.
    async fn join(&self, after: Option<&str>) -> Reply<Reader>;
}

pub(crate) struct Accepted {
    pub run: Arc<dyn Active>,
    /// As it was accepted.
    pub info: RunInfo,
    /// From the first event on, if the order asked for that.
    pub reader: Option<Reader>,
}

/// A run that has ended.
#[derive(Clone)]
pub(crate) struct Past {
    pub run: Finished,
    /// What a join gives, if its thread is gone.
    pub result: Option<Bytes>,
}
