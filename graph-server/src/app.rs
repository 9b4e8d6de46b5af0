//! What the routes share.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use graph_core::{Archive, Caller, Checkpointer, Store, ThreadId, ThreadRecord};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio_util::sync::DropGuard;
use uuid::Uuid;

use crate::access::{Access, View};
use crate::graphs::{Graphs, Served};
use crate::health::Health;
use crate::metrics::Metrics;
use crate::protocol::unknown_thread;
use crate::records::{Assistant, Records};
use crate::reply::{Refusal, Reply};
use crate::runs::{Runs, stopping};
use crate::unread::Unread;
use crate::webhooks::Webhooks;
use crate::workspace::Workspace;

/// How long a stopping server waits for its sockets' last messages to go out.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// How many requests load states, items or lists at once. The database does no more at a time either.
pub(crate) const LOADS_AT_ONCE: usize = 8;

pub(crate) type App = Arc<Shared>;

/// A handler gets its caller's [view](View) of it.
#[derive(Clone)]
pub(crate) struct Shared {
    pub access: Access,
    pub checkpointer: Arc<dyn Checkpointer>,
    pub archive: Archive,
    pub store: Arc<dyn Store>,
    pub graphs: Arc<Graphs>,
    pub workspace: Option<Arc<dyn Workspace>>,
    pub runs: Arc<Runs>,
    pub sockets: Sockets,
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
    pub unread: Arc<Unread>,
    pub loads: Arc<Semaphore>,
    pub records: Records,
    pub webhooks: Arc<Webhooks>,
    /// The lifetime of threads that have none of their own.
    pub thread_ttl: Option<Duration>,
    /// Stops the chores when the server is dropped.
    pub _chores: Arc<DropGuard>,
}

/// The assistant that a request names.
pub(crate) struct Chosen<'a> {
    pub served: &'a Served,
    /// `None` for the graph's own.
    pub made: Option<Assistant>,
}

impl Chosen<'_> {
    pub(crate) fn id(&self) -> &str {
        self.made.as_ref().map_or(&self.served.id, |made| &made.id)
    }
}

impl View for App {
    fn narrowed(&self, access: &Access) -> Self {
        let checkpointer = access.threads(&self.checkpointer);
        Arc::new(Shared {
            access: access.clone(),
            archive: Archive::new(checkpointer.clone()),
            store: access.store(&self.store),
            graphs: Arc::new(self.graphs.on(&checkpointer)),
            workspace: access.workspace(self.workspace.as_ref(), &checkpointer),
            runs: self.runs.seen_by(access.clone()),
            checkpointer,
            ..Shared::clone(self)
        })
    }
}

impl Shared {
    /// For work that the server does later on a caller's behalf.
    pub(crate) fn seen_by(self: &Arc<Self>, caller: Caller) -> App {
        self.narrowed(&Access::of(Some(caller)))
    }

    /// For loading what can be large, however small the request is. Hold one at a time, and not while waiting for
    /// a client or a run.
    pub(crate) async fn turn_to_load(&self) -> Reply<SemaphorePermit<'_>> {
        let turn = self.loads.acquire().await.map_err(|_| stopping())?;
        self.unread.room().await.map(|()| turn)
    }

    pub(crate) async fn thread(&self, id: &ThreadId) -> Reply<ThreadRecord> {
        self.archive.thread(id).await?.ok_or_else(|| unknown_thread(id))
    }

    /// By its id, or its graph's name. A graph's own takes no read.
    pub(crate) async fn assistant(&self, id: &str) -> Reply<Chosen<'_>> {
        if let Some(served) = self.graphs.by_name_or_id(id) {
            return Ok(Chosen { served, made: None });
        }
        let made = self.made_assistant(id).await?;
        let served = self
            .graphs
            .by_name(&made.current.graph)
            .ok_or_else(|| self.graphs.unknown(&made.current.graph))?;
        Ok(Chosen { served, made: Some(made) })
    }

    /// An assistant that a client has made, whether or not its graph is served.
    pub(crate) async fn made_assistant(&self, id: &str) -> Reply<Assistant> {
        let uuid: Uuid = id.parse().map_err(|_| self.graphs.unknown(id))?;
        self.records.assistant(&self.access, &uuid.to_string()).await?.ok_or_else(|| self.graphs.unknown(id))
    }

    pub(crate) fn require_graph(&self, thread: &ThreadRecord) -> Reply<&Served> {
        self.graphs.of_thread(thread).ok_or_else(|| {
            let remedy = "start a run in it, or set `graph_id` in its metadata";
            let why = format!("thread `{}` belongs to none of this server's graphs; {remedy}", thread.id);
            Refusal::new(StatusCode::BAD_REQUEST, why)
        })
    }
}

/// The bound on open sockets.
#[derive(Clone)]
pub(crate) struct Sockets {
    free: Arc<Semaphore>,
    max: u32,
}

impl Sockets {
    pub(crate) fn new(max: usize) -> Self {
        let max = max.min(1 << 28);
        Self { free: Arc::new(Semaphore::new(max)), max: max as u32 }
    }

    pub(crate) fn admit(&self) -> Reply<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_owned().map_err(|_| {
            let why = format!("the limit of {} WebSockets is reached; try again later", self.max);
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, why)
        })
    }

    /// After a drain. An HTTP server need not wait for a connection that it has handed over.
    pub(crate) async fn closed(&self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.free.acquire_many(self.max)).await;
    }
}
