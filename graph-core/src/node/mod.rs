//! A node with its hooks and policies. Each of those wraps the node's function, so the driver sees one call.

mod blocking;
mod cache;
mod cache_hits;
mod defaults;
mod handler;
mod hooks;
mod retry;
mod stored_cache;
mod timeout;

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

pub use self::cache::Cache;
pub use self::defaults::NodeDefaults;
pub(crate) use self::defaults::Policies;
pub use self::handler::NodeFailure;
use self::hooks::Hooks;
pub use self::hooks::Next;
pub use self::retry::Retry;
use crate::command::RawCommand;
use crate::erased::Erased;
use crate::error::{contain_panic, contained};
use crate::state::typed;
use crate::task::{Call, KeepCause, NodeFn, NodeFuture, PayloadCodec, Plan};
use crate::{Context, Data, Error, NodeOutput, NodeResult, Result, State, Target, Text};

/// A node with options, for [`StateGraph::add_node`](crate::StateGraph::add_node).
///
/// Whatever the order of the calls, they nest as error handler, retry, timeouts, hooks, cache, and the node itself.
///
/// ```
/// # use std::{sync::Arc, time::Duration};
/// # use graph_core::*;
/// # #[derive(Clone, Default, State)] struct Page { url: Text, body: Text }
/// # async fn fetch(_: Arc<Page>, _: Context) -> NodeResult<PageUpdate> { Ok(Page::update()) }
/// let node = Node::new("fetch", fetch)
///     .retry(Retry::attempts(3))
///     .timeout(Duration::from_secs(10))
///     .cache(Cache::by(|page: &Page| page.url.clone()))
///     .after("trim", |page, _| async move { Ok(Page::update().body(page.body.trim())) });
/// ```
#[must_use]
pub struct Node<S> {
    pub(crate) spec: NodeSpec,
    state: PhantomData<fn(S)>,
}

pub(crate) struct NodeSpec {
    pub name: Text,
    pub added_at: &'static Location<'static>,
    pub payload: Option<PayloadCodec>,
    pub needs_payload: bool,
    /// The type that `default_payload` makes.
    pub default_payload: Option<PayloadCodec>,
    pub defer: bool,
    pub wire_name: Option<&'static str>,
    pub routes_to: Vec<String>,
    /// The graph that it runs, for drawing.
    pub child: Option<Arc<Plan>>,
    /// Whether the child's channels are joined to the parent's by name.
    pub shares_channels: bool,
    pub hooks: Hooks,
    body: NodeFn,
    policies: Policies,
    keep_cause: KeepCause,
    cpu_bound: bool,
}

impl<S: State> Node<S> {
    /// A node that runs `node` on the state.
    #[track_caller]
    pub fn new<F, Fut, O>(name: impl AsRef<str>, node: F) -> Self
    where
        F: Fn(Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        Self::with_body(name.as_ref(), erase(node))
    }

    /// A node that also takes a payload, and so is reached through [`Target::send`].
    #[track_caller]
    pub fn worker<P, F, Fut, O>(target: &Target<P>, node: F) -> Self
    where
        P: Data,
        F: Fn(P, Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        let body = move |call: Call| {
            let payload = call.payload.ok_or_else(Error::wrong_type::<P>).and_then(Erased::take);
            boxed(payload.and_then(|payload| Ok(node(payload, typed(call.state)?, call.context))))
        };
        let mut node = Self::with_body(target.name(), Arc::new(body));
        (node.spec.payload, node.spec.needs_payload) = (Some(PayloadCodec::of::<P>()), true);
        node
    }

    #[track_caller]
    pub(super) fn with_body(name: &str, body: NodeFn) -> Self {
        let spec = NodeSpec {
            name: name.into(),
            added_at: Location::caller(),
            payload: None,
            needs_payload: false,
            default_payload: None,
            defer: false,
            wire_name: None,
            routes_to: Vec::new(),
            child: None,
            shares_channels: false,
            hooks: Hooks::default(),
            body,
            policies: Policies::default(),
            keep_cause: |effect| effect,
            cpu_bound: false,
        };
        Self { spec, state: PhantomData }
    }

    /// Lets edges reach a [worker](Node::worker) too: it then takes the payload that `make` gives.
    pub fn default_payload<P: Data>(mut self, make: impl Fn(&S) -> P + Send + Sync + 'static) -> Self {
        let body = self.spec.body;
        (self.spec.needs_payload, self.spec.default_payload) = (false, Some(PayloadCodec::of::<P>()));
        self.spec.body = Arc::new(move |mut call| {
            if call.payload.is_none() {
                call.payload = typed::<S>(call.state.clone()).ok().map(|state| Erased::new(make(&state)));
            }
            body(call)
        });
        self
    }

    /// Holds the node back, once it is triggered, until a step schedules nothing else. Sends ignore this.
    pub fn defer(mut self) -> Self {
        self.spec.defer = true;
        self
    }

    /// Gives its tasks another name for a server's clients, which recognise some work by name. The graphs that those
    /// tasks run go by that name too. Edges, breakpoints and checkpoints keep the node's own name.
    pub fn wire_name(mut self, name: &'static str) -> Self {
        self.spec.wire_name = Some(name);
        self
    }

    /// Declares where its commands go, so that `compile` checks those names and drawings show them.
    pub fn routes_to(mut self, nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.spec.routes_to.extend(nodes.into_iter().map(|node| node.as_ref().to_owned()));
        self
    }

    /// Runs the node again, hooks included, when it fails. Answers and `once` results are kept.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.spec.policies.retry = Some(retry);
        self
    }

    /// Fails an attempt that takes longer than `limit`, with [`Timeout`](crate::ErrorKind::Timeout).
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.spec.policies.timeouts.total = Some(limit);
        self
    }

    /// Fails an attempt that makes no progress for as long as `limit`, with [`Timeout`](crate::ErrorKind::Timeout).
    ///
    /// Progress, at any depth, is a [heartbeat](Context::heartbeat), an event or a token that is emitted, the start or
    /// end of journalled work, or a step of a nested graph.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.spec.policies.timeouts.idle = Some(limit);
        self
    }

    /// As [`idle_timeout`](Node::idle_timeout), but only a [heartbeat](Context::heartbeat) counts as progress.
    pub fn heartbeat_timeout(mut self, limit: Duration) -> Self {
        self.spec.policies.timeouts.heartbeat = Some(limit);
        self
    }

    /// Reuses the node's result for an input that it has seen. Its hooks still run.
    pub fn cache(mut self, cache: Cache<S>) -> Self {
        self.spec.policies.cache = Some(cache.policy);
        self
    }

    /// Runs the node on a thread of its own, where it may compute or block without holding up other tasks.
    ///
    /// A thread cannot be stopped from outside, so long work should check [`Context::is_cancelled`].
    pub fn cpu_bound(mut self) -> Self {
        self.spec.cpu_bound = true;
        self
    }
}

impl NodeSpec {
    /// The node's function inside its hooks and policies.
    pub(crate) fn assemble(&self, defaults: &Policies) -> NodeFn {
        let (mut run, policies) = (self.body.clone(), self.policies.or(defaults));
        if self.cpu_bound {
            run = blocking::wrap(run);
        }
        if let Some(policy) = &policies.cache {
            run = policy.wrap(run, self.payload.clone());
        }
        run = policies.attempts(self.hooks.wrap(run));
        let Some(handler) = &policies.handler else { return run };
        handler::wrap(run, defaults.attempts(handler.attempt(self.keep_cause)), self.keep_cause)
    }
}

/// Calls `run` so that the wrapper around it sees a panic as the node's error.
async fn call_contained(run: &NodeFn, call: Call) -> Result<RawCommand> {
    contained(contain_panic(|| Ok(run(call)))?).await
}

fn erase<S, F, Fut, O>(node: F) -> NodeFn
where
    S: State,
    F: Fn(Arc<S>, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = NodeResult<O>> + Send + 'static,
    O: NodeOutput<S>,
{
    Arc::new(move |call| boxed(typed(call.state).map(|state| node(state, call.context))))
}

fn boxed<S, O: NodeOutput<S>>(
    started: Result<impl Future<Output = NodeResult<O>> + Send + 'static>,
) -> NodeFuture {
    match started {
        Ok(running) => Box::pin(running.map(|result| Ok(result?.into_command().raw))),
        Err(error) => Box::pin(std::future::ready(Err(error))),
    }
}
