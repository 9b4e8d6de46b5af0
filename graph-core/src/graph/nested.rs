//! Running a graph inside a task.

use std::fmt;
use std::sync::Arc;

use crate::ids::{Nesting, escape};
use crate::reducer::Remember;
use crate::run::{Child, ChildInput, Recall, Shared, run_child};
use crate::state::{StateRef, owned};
use crate::task::Plan;
use crate::{Channel, Context, Graph, Namespace, NodeResult, State, Text, Update};

/// A graph of any state, with the name that a task runs it under. See [`StateGraph::may_run`](crate::StateGraph::may_run).
#[derive(Clone)]
pub struct NestedGraph {
    pub(super) name: Text,
    pub(super) plan: Arc<Plan>,
}

impl NestedGraph {
    /// A graph that runs under its own name, as with [`Context::run`].
    pub fn new<C>(graph: &Graph<C>) -> Self {
        Self { name: graph.plan.name.clone(), plan: graph.plan.clone() }
    }

    /// The same graph under another name, as with [`Context::run_as`].
    #[must_use]
    pub fn named(self, name: impl Into<Text>) -> Self {
        Self { name: name.into(), ..self }
    }
}

impl fmt::Debug for NestedGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NestedGraph").field(&self.name).finish()
    }
}

/// The channels that a nested graph has in common with the task's graph. See [`Context::run_sharing`].
///
/// A name counts only if both graphs have such a channel, and the nested one does not leave it out of its input
/// or output.
#[must_use]
pub struct Sharing<S> {
    state: Arc<S>,
    read: Vec<Text>,
    written: Vec<Text>,
    memory: Option<Text>,
}

impl<S> Sharing<S> {
    /// Nothing yet, of the task's `state`.
    pub fn new(state: &Arc<S>) -> Self {
        Self { state: state.clone(), read: Vec::new(), written: Vec::new(), memory: None }
    }

    /// The nested graph starts with this channel's value. Its checkpoints refer to that and do not copy it.
    pub fn read(mut self, channel: impl Into<Text>) -> Self {
        self.read.push(channel.into());
        self
    }

    /// As [`read`](Sharing::read), and the nested graph's own writes to the channel are given back.
    pub fn read_write(mut self, channel: impl Into<Text>) -> Self {
        let channel = channel.into();
        self.written.push(channel.clone());
        self.read(channel)
    }

    /// The nested graph keeps the channels that it does not read from one call to the next, in this channel of the
    /// task's graph. Its changes to them are among the writes that are given back.
    pub fn remember(self, memory: &Channel<Remember>) -> Self {
        Self { memory: Some(memory.name().into()), ..self }
    }
}

impl Context {
    /// Runs a graph inside this task and gives its output.
    ///
    /// Its checkpoints, questions, events, usage and cancellation flow through this run. When the task starts
    /// again after a pause, a retry or a crash, the graph goes on from where it was, and `input` is not used.
    /// That takes a checkpointer: without one, a retry starts the graph again.
    pub fn run<C: State>(
        &self,
        graph: &Graph<C>,
        input: C::Update,
    ) -> impl Future<Output = NodeResult<C>> + Send + use<C> {
        self.run_as(graph.name(), graph, input)
    }

    /// As [`run`](Context::run), with `name` in the place of the graph's own in events and checkpoint ids.
    pub fn run_as<C: State>(
        &self,
        name: &str,
        graph: &Graph<C>,
        input: C::Update,
    ) -> impl Future<Output = NodeResult<C>> + Send + use<C> {
        let (context, namespace, child) = (self.clone(), self.child_namespace(name), Child::from(graph));
        let graphs_ended = self.task.log().count_ended_graphs(0);
        async move {
            let input = ChildInput { writes: input.into().writes, graphs_ended, ..ChildInput::default() };
            Ok(owned(run_child(&context, namespace, child, input).await?.into_output(&context)?)?)
        }
    }

    /// As [`run_as`](Context::run_as), with some channels in common. It also gives the graph's writes to those,
    /// for the node to return.
    pub fn run_sharing<S: State, C: State>(
        &self,
        name: &str,
        graph: &Graph<C>,
        input: C::Update,
        sharing: Sharing<S>,
    ) -> impl Future<Output = NodeResult<(C, Update<S>)>> + Send + use<S, C> {
        let (context, namespace, child) = (self.clone(), self.child_namespace(name), Child::from(graph));
        let graphs_ended = self.task.log().count_ended_graphs(0);
        async move {
            let state: StateRef = context.own_state(sharing.state)?;
            let is_read = |name: &str| sharing.read.iter().any(|read| read == name);
            let recall = sharing
                .memory
                .map(|memory| Recall::new(&context.task, &state, &memory, &child.plan, is_read));
            let recall = recall.transpose()?;
            let (reads, gives) =
                (Some((state, Shared::Only(sharing.read))), Some(Shared::Only(sharing.written)));
            let mut end = run_child(
                &context,
                namespace,
                child,
                ChildInput { writes: input.into().writes, reads, gives, graphs_ended, recall },
            )
            .await?;
            let writes = end.take_writes(&context)?;
            Ok((owned(end.into_output(&context)?)?, writes.into()))
        }
    }

    /// Whether a graph that this task ran has failed in the step that was given an answer. If the task fails too,
    /// that question can be answered again. If it finishes, the answer has come to nothing.
    pub fn has_failed_on_answer(&self) -> bool {
        self.task.log().asked.iter().any(|asked| asked.is_answered)
    }

    pub(crate) fn child_namespace(&self, name: &str) -> Namespace {
        let (name, prefix) = (escape(name), self.prefix());
        let label = match self.task.log().occurrence(&format!("/{prefix}{name}")) {
            0 if prefix.is_empty() => name.into_owned(),
            occurrence => format!("{name}:{prefix}{occurrence}"),
        };
        self.namespace().child(Nesting { round: self.task.round, task: self.task.index, label: &label })
    }
}

impl<S> From<&Graph<S>> for Child {
    fn from(graph: &Graph<S>) -> Self {
        Self { plan: graph.plan.clone(), store: graph.store.clone() }
    }
}
