//! Setting a server up.

mod listen;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use graph_core::wire::JsonGraph;
use graph_core::{Caller, Checkpointer, Store};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::listen::{DEFAULT_ADDRESS, Listening};
#[cfg(feature = "temporal")]
pub(crate) use self::listen::{open as open_listener, stop_signals};
use crate::access::Access;
use crate::app::{LOADS_AT_ONCE, Shared, Sockets};
use crate::fence::Fenced;
use crate::guard::Guard;
use crate::health::Health;
use crate::metrics::Metrics;
use crate::rate::{Rate, RateLimit};
#[cfg(feature = "_dispatch")]
use crate::runs::WorkerOptions;
use crate::runs::{Database, Links, Runs, Services};
use crate::settings::Settings;
use crate::unread::Unread;
use crate::webhooks::Webhooks;
use crate::{Credentials, Denied, Error, Result, Workspace, routes};

pub(crate) enum Source {
    /// With links if it is a replica of a pool.
    Database(Database, Option<Links>),
    ReadOnly(Arc<dyn Checkpointer>),
}

/// A server that has not started. Add graphs and options, then [`bind`](Self::bind) or [`start`](Self::start) it.
#[must_use = "a server does nothing until it is bound or started"]
pub struct Server {
    source: Source,
    graphs: Vec<(String, JsonGraph)>,
    workspace: Option<Arc<dyn Workspace>>,
    /// The certificates and the key.
    tls: Option<(Vec<u8>, Vec<u8>)>,
    settings: Settings,
}

impl Server {
    /// A server that keeps its threads, its runs and the store's items in `database`.
    pub fn new(database: impl Checkpointer + Store) -> Self {
        Self::of(Source::Database(Database::of(Arc::new(database)), None))
    }

    /// The graphs and options that a worker needs to perform this server's runs.
    #[cfg(feature = "_dispatch")]
    #[doc(hidden)]
    pub fn worker_setup(&self) -> (Vec<(String, JsonGraph)>, WorkerOptions) {
        let Settings { error_codes, max_attempts, .. } = self.settings;
        (self.graphs.clone(), WorkerOptions { error_codes, max_attempts })
    }

    /// A server of the inspector alone. It takes no graphs, and only reads.
    pub fn inspector(checkpointer: impl Checkpointer) -> Self {
        Self::of(Source::ReadOnly(Arc::new(checkpointer)))
    }

    pub(crate) fn of(source: Source) -> Self {
        Self { source, graphs: Vec::new(), workspace: None, tls: None, settings: Settings::default() }
    }

    /// Serves a graph under this name. The server's database becomes its checkpointer and its store.
    pub fn graph(mut self, name: impl Into<String>, graph: impl Into<JsonGraph>) -> Self {
        self.graphs.push((name.into(), graph.into()));
        self
    }

    /// Lets the inspector show changes to files on disk, and clients rewind them. An [`inspector`](Self::inspector)
    /// only shows them.
    pub fn workspace(mut self, workspace: impl Workspace) -> Self {
        self.workspace = Some(Arc::new(workspace));
        self
    }

    /// Requires this key on every route but health and the inspector's static files.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.settings.api_key = Some(key.into());
        self
    }

    /// Serves many users, each of whom reaches only their own threads, runs and items. `hook` says who sent a request.
    /// It is asked again each minute while the request's stream or socket is open, and a refusal ends that.
    ///
    /// A client with the [`api_key`](Self::api_key), if there is one, passes without it and reaches everything.
    ///
    /// ```
    /// use graph_server::{Caller, Denied, Server};
    ///
    /// # async fn user_of_session(_: &str) -> Option<String> { None }
    /// let server = Server::new(graph_checkpoint::Memory::new()).authenticate(|credentials| async move {
    ///     for token in credentials.tokens() {
    ///         if let Some(user) = user_of_session(&token).await {
    ///             return Ok(Caller::new(user));
    ///         }
    ///     }
    ///     Err(Denied::unknown("sign in first"))
    /// });
    /// ```
    pub fn authenticate<F>(mut self, hook: impl Fn(Credentials) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Caller, Denied>> + Send + 'static,
    {
        self.settings.authenticator =
            Some(Arc::new(move |credentials: Credentials| hook(credentials).boxed()));
        self
    }

    /// Asks `hook` about the saved caller of each run that the server starts itself: a cron's, a wake, or the answer to
    /// a message. It gives the caller as they are now, or denies one who is a user no more, and the run then does not
    /// start.
    pub fn confirm_callers<F>(mut self, hook: impl Fn(Caller) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Caller, Denied>> + Send + 'static,
    {
        self.settings.confirmer = Some(Arc::new(move |caller: Caller| hook(caller).boxed()));
        self
    }

    /// How many requests each [user](Self::authenticate) may make in a period, over all replicas. More get a 429.
    pub fn max_user_requests(mut self, count: u64, period: Duration) -> Self {
        self.settings.user_requests = Some(Rate { count, period });
        self
    }

    /// How many runs each [user](Self::authenticate) may start in a period, over all replicas. More get a 429. A run
    /// that wakes a waiting thread does not count.
    pub fn max_user_runs(mut self, count: u64, period: Duration) -> Self {
        self.settings.user_runs = Some(Rate { count, period });
        self
    }

    /// Has [`bind`](Self::bind) speak only HTTPS. Both are PEM: the server's certificate followed by those that
    /// vouch for it, and its private key.
    pub fn tls(mut self, certificates: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.tls = Some((certificates.into(), key.into()));
        self
    }

    /// Answers requests for this host name, on any port. `localhost` and loopback addresses are always allowed,
    /// and with a key so is any other address.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.settings.hosts.push(host.into());
        self
    }

    /// Lets the pages of this origin, such as `https://app.example`, call the server.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.settings.origins.push(origin.into());
        self
    }

    /// How many runs run at once; 2,000 by default. In a pool the workers decide that, and this only adds
    /// to [`max_queued`](Self::max_queued).
    pub fn max_running(mut self, runs: usize) -> Self {
        self.settings.max_running = runs;
        self
    }

    /// How many runs may wait, for a free place or for their thread; 10,000 by default. More get a 429.
    pub fn max_queued(mut self, runs: usize) -> Self {
        self.settings.max_queued = runs;
        self
    }

    /// How often a run may die with its process before it is given up as an error; 10 by default.
    /// In a pool that is for the workers to say.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.max_attempts = attempts;
        self
    }

    /// How many WebSockets may be open; 2,000 by default. More get a 429.
    pub fn max_sockets(mut self, sockets: usize) -> Self {
        self.settings.max_sockets = sockets;
        self
    }

    /// The largest request body; 8 MiB by default. A larger one gets a 413.
    ///
    /// Above the default it also raises the bounds on the memory of all bodies, and of all unfinished runs.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_body_bytes = bytes;
        self
    }

    /// How far a stream's client may fall behind, and how much a resumable stream keeps; 8 MiB by default.
    ///
    /// Above the default it also raises the bound on what all clients together have not read.
    pub fn stream_buffer_bytes(mut self, bytes: usize) -> Self {
        self.settings.stream_buffer_bytes = bytes;
        self
    }

    /// How long a drain waits for running runs to reach a checkpoint; 25 seconds by default.
    pub fn grace(mut self, time: Duration) -> Self {
        self.settings.grace = time;
        self
    }

    /// Gives failed runs codes of your own, where it returns one. For agents, pass `deep_harness::error_code`.
    pub fn error_codes(mut self, code_of: fn(&graph_core::Error) -> Option<&str>) -> Self {
        self.settings.error_codes = Some(code_of);
        self
    }

    /// Says what the graph of this name is for. It is the description of the graph's assistant, and of its MCP tool.
    pub fn describe(mut self, graph: impl Into<String>, description: impl Into<String>) -> Self {
        self.settings.descriptions.push((graph.into(), description.into()));
        self
    }

    /// Lets a run have a `webhook`, which is signed with this secret: at least 16 bytes, as text or as `whsec_` and
    /// base64. Call it again to sign with another secret too.
    pub fn webhook_secret(mut self, secret: impl Into<String>) -> Self {
        self.settings.webhook_secrets.push(secret.into());
        self
    }

    /// Lets webhooks go to this host name or address, on any port, even if it is not public.
    pub fn allow_webhook_host(mut self, host: impl Into<String>) -> Self {
        self.settings.webhook_hosts.push(host.into());
        self
    }

    /// Deletes the server's threads once they have been idle for this long, except those that have a `ttl` of their
    /// own. By default they are kept for ever.
    pub fn thread_ttl(mut self, time: Duration) -> Self {
        self.settings.thread_ttl = Some(time);
        self
    }

    /// Listens on `address` and starts. Without an [`api_key`](Self::api_key) or a hook to
    /// [`authenticate`](Self::authenticate) it must be a loopback address.
    ///
    /// On Unix it raises the process's soft limit on open files, since each client takes one.
    pub async fn bind(mut self, address: impl Into<SocketAddr>) -> Result<Listening> {
        let address = address.into();
        if !self.settings.has_authentication() && !address.ip().to_canonical().is_loopback() {
            let why = format!("other machines could reach {address}; set an API key, or use 127.0.0.1");
            return Err(Error::settings(why));
        }
        let tls = self.tls.take().map(|(chain, key)| crate::tls::server_config(&chain, &key)).transpose()?;
        // First, so that no run is taken over by a server that cannot listen.
        let listener = listen::open(address)?;
        Listening::new(listener, tls, self.start().await?)
    }

    /// Carries on the runs that the last server left, and gives the routes to mount.
    ///
    /// A database has one single server at a time, or one pool: anything more fails with [`InUse`](crate::ErrorKind::InUse).
    pub async fn start(self) -> Result<Service> {
        let Self { source, graphs, workspace, tls, settings } = self;
        if tls.is_some() {
            return Err(Error::settings("`tls` needs `bind`; with `start`, TLS is up to whatever listens"));
        }
        let rate = match (&source, settings.user_requests) {
            (_, None) => None,
            (Source::Database(database, _), Some(rate)) => {
                Some(RateLimit::of_requests(database.store.clone(), rate))
            }
            (Source::ReadOnly(_), Some(_)) => {
                return Err(Error::settings("an inspector only reads, so it cannot count requests"));
            }
        };
        let unread = Unread::new(settings.max_unread_bytes());
        let guard = Guard::new(&settings, rate, unread.clone())?;
        let sockets = Sockets::new(settings.max_sockets);
        let (database, links) = match source {
            Source::Database(database, links) => (database, links),
            Source::ReadOnly(checkpointer) if graphs.is_empty() => {
                let router = routes::read_only(checkpointer, workspace, &guard);
                return Ok(Service { router, runs: None, sockets, chores: CancellationToken::new() });
            }
            Source::ReadOnly(_) => {
                return Err(Error::settings("an inspector runs no graph; use `Server::new`"));
            }
        };
        settings.check()?;
        let services = Services::new(&database, graphs, settings.error_codes)?;
        let (archive, records) = (services.archive.clone(), services.records.clone());
        let graphs = Arc::new(services.graphs.described(&settings.descriptions)?);
        let (webhooks, thread_ttl) = (Webhooks::new(&settings)?, settings.thread_ttl);
        let (is_pooled, chores) = (links.is_some(), CancellationToken::new());
        let health = Arc::new(Health::new(database.store.clone()));
        let (store, metrics) = (Arc::new(Fenced(database.store)), Arc::new(Metrics::default()));
        let runs = Runs::start(services, links, metrics.clone(), unread.clone(), settings).await?;
        crate::sweeper::start(&store);
        let app = Arc::new(Shared {
            access: Access::default(),
            checkpointer: database.checkpointer,
            archive,
            store,
            graphs,
            workspace,
            runs: runs.clone(),
            sockets: sockets.clone(),
            metrics,
            health,
            unread,
            loads: Arc::new(Semaphore::new(LOADS_AT_ONCE)),
            records,
            webhooks,
            thread_ttl,
            _chores: Arc::new(chores.clone().drop_guard()),
        });
        crate::chores::start(&app, is_pooled, &chores);
        Ok(Service { router: routes::all(app, &guard), runs: Some(runs), sockets, chores })
    }
}

/// Shows no key.
impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graphs: Vec<_> = self.graphs.iter().map(|(name, _)| name).collect();
        f.debug_struct("Server").field("graphs", &graphs).finish_non_exhaustive()
    }
}

/// A server that has started, for an application that does its own listening.
///
/// ```
/// # #[tokio::main] async fn main() -> graph_server::Result<()> {
/// let service = graph_server::Server::new(graph_checkpoint::Memory::new()).api_key("secret").start().await?;
/// let app = axum::Router::new().nest("/agents", service.router());
/// // Serve `app`, and before the process exits:
/// service.drain().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "no request is answered until its router is served"]
pub struct Service {
    router: Router,
    runs: Option<Arc<Runs>>,
    sockets: Sockets,
    chores: CancellationToken,
}

impl Service {
    /// All routes, behind the key and the checks of `Host`, `Origin` and body size.
    ///
    /// Set a key if other machines can reach it. Without one it refuses them only if it is served with
    /// `into_make_service_with_connect_info::<SocketAddr>`. Limits and timeouts for connections are up to whatever
    /// listens.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// Stops taking runs, and stops each running one at its next checkpoint, or when the [`grace`](Server::grace) is
    /// over. The next server carries them on. Streams end with it, so call it before a graceful shutdown.
    ///
    /// A replica of a pool runs nothing, and waits that long for the clients that wait for a run or stream one.
    pub async fn drain(&self) {
        self.drain_until(std::future::pending()).await;
    }

    pub(crate) async fn drain_until(&self, hurry: impl Future<Output = ()> + Send) {
        self.chores.cancel();
        if let Some(runs) = &self.runs {
            runs.drain(hurry).await;
            self.sockets.closed().await;
        }
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").finish_non_exhaustive()
    }
}

/// A replica of a pool, whose runs `dispatcher` hands to workers.
#[cfg(any(feature = "temporal", feature = "_dispatch"))]
pub fn replica(
    database: impl Checkpointer + Store + graph_core::storage::Relay,
    dispatcher: Arc<dyn crate::runs::Dispatcher>,
) -> Server {
    let database = Arc::new(database);
    Server::of(Source::Database(Database::of(database.clone()), Some(Links { relay: database, dispatcher })))
}
