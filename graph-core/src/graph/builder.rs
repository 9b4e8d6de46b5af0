use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::{Graph, NestedGraph, compile};
use crate::erased::cast;
use crate::node::{NodeSpec, Policies};
use crate::route::Seal;
use crate::task::{AdmitFn, Attached, OpenFn, Router, erase_admit_hook, erase_open_hook};
use crate::{
    Admission, BranchOutput, ChannelSpec, Channels, Context, Data, Migration, Node, NodeDefaults, NodeOutput,
    NodeResult, Opening, Result, START, State, Target, Text,
};

/// A graph under construction. Mistakes are collected, and [`compile`](StateGraph::compile) reports them all.
///
/// A run proceeds in steps. A step's tasks run concurrently on one snapshot of the state; then their writes
/// reach the reducers in task order, and their edges, branches and commands give the next step's tasks.
///
/// ```
/// use graph_core::{START, State, StateGraph, Target};
///
/// #[derive(Clone, Default, State)]
/// struct Squares {
///     up_to: u32,
///     #[reducer(sum)]
///     total: u32,
/// }
///
/// const SQUARE: Target<u32> = Target::new("square");
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> graph_core::Result<()> {
/// let graph = StateGraph::<Squares>::new()
///     .worker(&SQUARE, |n, _, _| async move { Ok(Squares::update().total(n * n)) })
///     .branch(START, [SQUARE], |state| (1..=state.up_to).map(|n| SQUARE.send(n)).collect::<Vec<_>>())
///     .compile()?;
/// assert_eq!(graph.run(Squares::update().up_to(3)).await?.state.total, 14);
/// # Ok(()) }
/// ```
#[must_use]
pub struct StateGraph<S> {
    draft: Draft,
    state: PhantomData<fn(S)>,
}

#[derive(Default)]
pub(crate) struct Draft {
    pub name: Option<Text>,
    pub default_name: Option<&'static str>,
    pub channels: Vec<ChannelSpec>,
    pub nodes: Vec<NodeSpec>,
    pub defaults: Policies,
    pub links: Vec<(Link, &'static Location<'static>)>,
    pub admit: Vec<AdmitFn>,
    pub on_open: Vec<OpenFn>,
    pub attached: Vec<Attached>,
    pub may_run: Vec<NestedGraph>,
    pub keep_finished: bool,
    pub migrations: Vec<Migration>,
    pub optional: Vec<Text>,
}

/// Anything that refers to nodes by name.
pub(crate) enum Link {
    Edge { from: String, to: String },
    Join { from: Vec<String>, to: String },
    Branch { from: String, targets: Vec<String>, router: Router },
    Breakpoint { nodes: Vec<String>, before: bool },
}

impl Link {
    pub(super) fn leaves_start(&self) -> bool {
        match self {
            Self::Edge { from, .. } | Self::Branch { from, .. } => from == START,
            Self::Join { from, .. } => from.iter().any(|from| from == START),
            Self::Breakpoint { .. } => false,
        }
    }
}

impl<S: State> StateGraph<S> {
    /// A graph with no nodes.
    pub fn new() -> Self {
        Self { draft: Draft { channels: S::fields(), ..Draft::default() }, state: PhantomData }
    }

    /// Names the graph, for its threads' records and for the events of its nested runs. The default is `graph`.
    pub fn name(mut self, name: impl Into<Text>) -> Self {
        self.draft.name = Some(name.into());
        self
    }

    /// For a library that builds graphs: the name that stands in the place of `graph` until the user gives one.
    pub fn default_name(mut self, name: &'static str) -> Self {
        self.draft.default_name = Some(name);
        self
    }

    /// Adds a node: an async function of the state and a [`Context`] that returns an update or a command.
    #[track_caller]
    pub fn node<F, Fut, O>(self, name: impl AsRef<str>, node: F) -> Self
    where
        F: Fn(Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        self.add_node(Node::new(name, node))
    }

    /// Adds a node that takes a payload first, and is reached through [`Target::send`].
    #[track_caller]
    pub fn worker<P, F, Fut, O>(self, target: &Target<P>, node: F) -> Self
    where
        P: Data,
        F: Fn(P, Arc<S>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = NodeResult<O>> + Send + 'static,
        O: NodeOutput<S>,
    {
        self.add_node(Node::worker(target, node))
    }

    /// Adds a graph as a node, joined by the channels that both have. See [`Node::subgraph`].
    #[track_caller]
    pub fn subgraph<C: State>(self, name: impl AsRef<str>, child: &Graph<C>) -> Self {
        self.add_node(Node::subgraph(name, child))
    }

    /// Adds a node with hooks or policies.
    pub fn add_node(mut self, node: Node<S>) -> Self {
        self.draft.nodes.push(node.spec);
        self
    }

    /// Gives options to each of its nodes that does not set them itself, whenever that node is added. The nodes inside
    /// a subgraph do not get them. A later call replaces an earlier one.
    pub fn node_defaults(mut self, defaults: NodeDefaults<S>) -> Self {
        self.draft.defaults = defaults.policies;
        self
    }

    /// Runs `to` in the step after `from`.
    #[track_caller]
    pub fn edge(self, from: impl AsRef<str>, to: impl AsRef<str>) -> Self {
        self.link(Link::Edge { from: from.as_ref().into(), to: to.as_ref().into() })
    }

    /// Runs `to` once all of `from` have run, in however many steps.
    #[track_caller]
    pub fn join(self, from: impl IntoIterator<Item = impl AsRef<str>>, to: impl AsRef<str>) -> Self {
        self.link(Link::Join { from: names(from), to: to.as_ref().into() })
    }

    /// After each task of `from`, asks `choose` where to go: to any of `targets`, by name or by send.
    ///
    /// `choose` sees the state as if that task had been the only one in its step.
    #[track_caller]
    pub fn branch<R: BranchOutput>(
        self,
        from: impl AsRef<str>,
        targets: impl IntoIterator<Item = impl AsRef<str>>,
        choose: impl Fn(&S) -> R + Send + Sync + 'static,
    ) -> Self {
        let router: Router =
            Box::new(move |state, chosen| Ok(choose(cast(state)?).try_add_to(chosen, Seal)?));
        self.link(Link::Branch { from: from.as_ref().into(), targets: names(targets), router })
    }

    /// Pauses before a step in which one of these nodes would run.
    #[track_caller]
    pub fn interrupt_before(self, nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.link(Link::Breakpoint { nodes: names(nodes), before: true })
    }

    /// Pauses after a step in which one of these nodes ran.
    #[track_caller]
    pub fn interrupt_after(self, nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.link(Link::Breakpoint { nodes: names(nodes), before: false })
    }

    /// Lets `hook` rewrite or refuse input, edits and answers before anything is stored. Hooks run in the
    /// order added; a refusal is an error of kind [`Refused`](crate::ErrorKind::Refused) and changes nothing.
    pub fn admit(
        mut self,
        hook: impl Fn(Admission<'_, S>) -> NodeResult<()> + Send + Sync + 'static,
    ) -> Self {
        self.draft.admit.push(erase_admit_hook(hook));
        self
    }

    /// Runs `hook` each time a saved run starts this graph or goes on with it, before the graph's first checkpoint of
    /// that run. It suits a check that the world outside still fits the state. A replay does not run it.
    ///
    /// An error refuses the run, with the kind [`Refused`](crate::ErrorKind::Refused), and nothing of the run is
    /// saved. In a nested graph it fails the task that runs the graph.
    pub fn on_open<Fut>(mut self, hook: impl Fn(Opening<S>) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = NodeResult<()>> + Send + 'static,
    {
        self.draft.on_open.push(erase_open_hook(hook));
        self
    }

    /// Makes `value` available to this graph's tasks, and to those of every graph that runs inside them, through
    /// [`Context::attached`]. It suits a policy that nested work must not escape. It is never saved.
    pub fn attach(self, value: impl std::any::Any + Send + Sync) -> Self {
        self.attach_shared(Arc::new(value))
    }

    /// As [`attach`](Self::attach), for a value whose type is erased.
    pub fn attach_shared(mut self, value: Arc<dyn std::any::Any + Send + Sync>) -> Self {
        self.draft.attached.push(value);
        self
    }

    /// Declares a graph that a node runs with [`Context::run`]. A [`JsonThread`](crate::wire::JsonThread), and so a
    /// server, can then edit that graph's checkpoints, as it can those of a subgraph node.
    pub fn may_run(mut self, graph: NestedGraph) -> Self {
        self.draft.may_run.push(graph);
        self
    }

    /// When new input abandons an unfinished step, keeps the writes of the tasks that had finished, and
    /// what the others gave to [`Context::save_partial`]. By default the whole step is dropped.
    pub fn keep_finished_on_new_input(mut self) -> Self {
        self.draft.keep_finished = true;
        self
    }

    /// Says how threads that older code saved are brought to a state version. See [`Migration`].
    pub fn migration(mut self, migration: Migration) -> Self {
        self.draft.migrations.push(migration);
        self
    }

    /// Lets the channels whose names start with `prefix` come and go with no [`Migration`]. A thread that has one
    /// which this graph lacks goes on without it.
    pub fn optional_channels(mut self, prefix: impl Into<Text>) -> Self {
        self.draft.optional.push(prefix.into());
        self
    }

    /// Checks the graph and turns its names into indices. The error lists every mistake, with its line.
    pub fn compile(self) -> Result<Graph<S>> {
        Ok(Graph {
            plan: Arc::new(compile::compile::<S>(self.draft)?),
            checkpointer: None,
            store: None,
            state: PhantomData,
        })
    }

    #[track_caller]
    fn link(mut self, link: Link) -> Self {
        self.draft.links.push((link, Location::caller()));
        self
    }
}

impl StateGraph<Channels> {
    /// Declares a channel. Declaring one again is fine if the two declarations agree.
    pub fn channel(mut self, channel: impl Into<ChannelSpec>) -> Self {
        self.draft.channels.push(channel.into());
        self
    }
}

impl<S: State> Default for StateGraph<S> {
    fn default() -> Self {
        Self::new()
    }
}

fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().to_owned()).collect()
}
