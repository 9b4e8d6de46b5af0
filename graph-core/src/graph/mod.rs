//! Building a graph, compiling it, and drawing it.

mod builder;
mod compile;
mod draw;
mod nested;
mod outline;
mod subgraph;

use std::marker::PhantomData;
use std::sync::Arc;

pub use self::builder::StateGraph;
pub use self::nested::{NestedGraph, Sharing};
use crate::codec::StoredWrite;
use crate::error::no_checkpointer;
use crate::outline::Outline;
use crate::record::TextStore;
use crate::run::Start;
use crate::state::{Output, Writes, owned};
use crate::task::Plan;
use crate::{Archive, Checkpointer, RecordedStep, Result, Run, State, Store, ThreadId, Update, codec};

/// A compiled graph. It is immutable and cheap to clone; all that belongs to a run lives elsewhere.
pub struct Graph<S> {
    pub(crate) plan: Arc<Plan>,
    pub(crate) checkpointer: Option<Arc<dyn Checkpointer>>,
    pub(crate) store: Option<Arc<dyn Store>>,
    state: PhantomData<fn(S) -> S>,
}

impl<S: State> Graph<S> {
    /// Saves every step of every run. A graph that runs inside another uses that one's checkpointer instead.
    #[must_use]
    pub fn with_checkpointer(self, checkpointer: impl Checkpointer) -> Self {
        Self { checkpointer: Some(TextStore::around(checkpointer)), ..self }
    }

    /// Gives its nodes a [`Store`]. Inside another graph it uses that one's instead, if that one has a store.
    #[must_use]
    pub fn with_store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// The store that it was [given](Graph::with_store).
    pub fn store(&self) -> Option<Arc<dyn Store>> {
        self.store.clone()
    }

    /// A run from the first state. With a checkpointer it is saved as a new thread, which its outcome names.
    pub fn run(&self, input: S::Update) -> Run<S> {
        let thread = self.checkpointer.as_ref().map(|_| ThreadId::generate());
        self.start(thread, Ok(Start::Input { writes: input.into().writes, at: None }), |state, _| {
            owned(state)
        })
    }

    /// The name given by [`StateGraph::name`].
    pub fn name(&self) -> &str {
        &self.plan.name
    }

    /// Its channels, nodes and edges.
    pub fn outline(&self) -> &Outline {
        &self.plan.outline
    }

    /// The nodes that no edge, join, branch or declared command leads to from the start. They are allowed,
    /// since any command may name them.
    pub fn unreachable_nodes(&self) -> Vec<&str> {
        self.plan.outline.unreachable()
    }

    /// For simulators: whether two states agree on `channel` although its JSON differs. They do if its type's own
    /// `==` says so, as for a `HashSet`, or if it is [stamped](crate::Channel::stamped), since no task writes that.
    pub fn counts_as_equal(&self, channel: &str, a: &S, b: &S) -> bool {
        let Some((index, spec)) = self.plan.schema.find(channel) else { return false };
        if spec.options.stamped {
            return true;
        }
        let (Some(a), Some(b), Ok(first)) = (a.slot(index), b.slot(index), self.plan.initial.channel(index))
        else {
            return false;
        };
        // For a type with no `==`, `equal` says `true` of any two values.
        (spec.equal)(a, b) && !(spec.equal)(a, first)
    }

    /// The graph as a Mermaid flowchart, subgraphs included.
    pub fn to_mermaid(&self) -> String {
        draw::mermaid(&self.plan.outline)
    }

    /// The graph in Graphviz's DOT language, subgraphs included.
    pub fn to_dot(&self) -> String {
        draw::dot(&self.plan.outline)
    }

    /// The input that a recorded step took, to run this graph on it again. Channels that take no input are left out,
    /// since `admit` hooks wrote those.
    pub fn input_of(&self, step: &RecordedStep) -> Result<Update<S>> {
        let schema = &self.plan.schema;
        let mut stored: Vec<StoredWrite> =
            step.input.as_ref().map(|input| codec::decode(input)).transpose()?.unwrap_or_default();
        stored.retain(|write| schema.find(&write.channel).is_none_or(|(_, spec)| spec.options.input));
        Writes::from_stored(&stored, schema).map(Update::from)
    }
}

impl<S: Send + 'static> Graph<S> {
    pub(crate) fn start(&self, thread: Option<ThreadId>, start: Result<Start>, output: Output<S>) -> Run<S> {
        Run::new(self.plan.clone(), self.checkpointer.clone(), self.store.clone(), thread, start, output)
    }
}

impl<S> Graph<S> {
    pub(crate) fn archive(&self) -> Result<Archive> {
        self.checkpointer.clone().map(Archive).ok_or_else(no_checkpointer)
    }

    /// The same graph, for a caller that reads its state as a `T`.
    pub(crate) fn recast<T>(&self) -> Graph<T> {
        Graph {
            plan: self.plan.clone(),
            checkpointer: self.checkpointer.clone(),
            store: self.store.clone(),
            state: PhantomData,
        }
    }
}

impl<S> Clone for Graph<S> {
    fn clone(&self) -> Self {
        self.recast()
    }
}
