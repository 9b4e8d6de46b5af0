//! A compiled graph, with its types erased and its names resolved.

use std::any::Any;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::admit::{AdmitFn, RawAdmission};
use super::context::Context;
use super::opening::OpenFn;
use super::payload::PayloadCodec;
use crate::codec::{self, Json};
use crate::command::RawCommand;
use crate::erased::Erased;
use crate::error::listed;
use crate::ids::{escape, unescape};
use crate::outline::Outline;
use crate::record::KeptStates;
use crate::state::{Schema, StateRef, Writes};
use crate::storage::Shape;
use crate::{Channels, Error, ErrorKind, Goto, Interrupt, Namespace, Result, START, Text, Update};

pub(crate) type Router = Box<dyn Fn(&dyn Any, &mut Vec<Goto>) -> Result<()> + Send + Sync>;

/// A value from [`StateGraph::attach`](crate::StateGraph::attach).
pub(crate) type Attached = Arc<dyn Any + Send + Sync>;

/// The start is a node like any other, whose payload is the input and whose result is that payload.
pub(crate) const START_NODE: u32 = 0;

pub(crate) struct Plan {
    pub name: Text,
    /// Otherwise `name` is a default, which other graphs have too.
    pub is_named: bool,
    pub schema: Arc<Schema>,
    pub initial: StateRef,
    /// The start, then the others sorted by name, which makes index order the order of tasks.
    pub nodes: Vec<PlanNode>,
    pub joins: Vec<Join>,
    pub admit: Vec<AdmitFn>,
    pub on_open: Vec<OpenFn>,
    pub attached: Vec<Attached>,
    /// The graphs that its tasks are declared to run, by name.
    pub may_run: Vec<(Text, Arc<Plan>)>,
    pub keep_finished: bool,
    /// Wraps writes as the start's payload.
    pub input_payload: fn(Writes) -> Erased,
    pub outline: Outline,
    pub shape: Shape,
    pub kept: KeptStates,
}

pub(crate) struct PlanNode {
    pub name: Text,
    pub run: NodeFn,
    /// The graph that it runs, if it is a subgraph.
    pub child: Option<Arc<Plan>>,
    pub payload: Option<PayloadCodec>,
    pub needs_payload: bool,
    pub defer: bool,
    pub wire_name: Option<&'static str>,
    pub break_before: bool,
    pub break_after: bool,
    pub edges: Vec<u32>,
    /// The joins that it is a source of, each with its place among the sources.
    pub joins: Vec<(usize, usize)>,
    pub branches: Vec<Branch>,
}

pub(crate) struct Branch {
    /// `None` is the end.
    pub targets: Vec<(Text, Option<u32>)>,
    pub router: Router,
}

pub(crate) struct Join {
    pub sources: Vec<u32>,
    pub target: u32,
}

pub(crate) fn find_node(nodes: &[PlanNode], name: &str) -> Option<u32> {
    if name == START {
        return Some(START_NODE);
    }
    nodes.get(1..)?.binary_search_by(|node| node.name.as_str().cmp(name)).ok().map(|index| index as u32 + 1)
}

impl Plan {
    #[inline]
    pub(crate) fn node(&self, index: u32) -> &PlanNode {
        &self.nodes[index as usize]
    }

    pub(crate) fn find(&self, name: &str) -> Option<u32> {
        find_node(&self.nodes, name)
    }

    pub(crate) fn require(&self, name: &str, kind: ErrorKind) -> Result<u32> {
        self.find(name).ok_or_else(|| self.no_such_node(name, kind))
    }

    pub(crate) fn no_such_node(&self, name: &str, kind: ErrorKind) -> Error {
        let known = listed(self.nodes.iter().skip(1).map(|node| &node.name));
        Error::new(kind, format!("the graph has no node `{name}`; it has {known}"))
    }

    /// The graph that a namespace is an instance of, if only subgraph nodes lead to it.
    pub(crate) fn nested<'a>(self: &'a Arc<Self>, namespace: &Namespace) -> Option<&'a Arc<Self>> {
        namespace.levels().try_fold(self, |plan, level| {
            let node = plan.node(plan.find(&unescape(level.label))?);
            node.child.as_ref().filter(|_| escape(&node.name) == level.label)
        })
    }

    /// As [`nested`](Self::nested), also through the graphs that tasks are declared to run.
    pub(crate) fn declared<'a>(self: &'a Arc<Self>, namespace: &Namespace) -> Option<&'a Arc<Self>> {
        namespace.levels().try_fold(self, |plan, level| {
            let name = unescape(level.label.split(':').next().unwrap_or_default());
            let of_node = plan.find(&name).and_then(|node| plan.node(node).child.as_ref());
            let declared =
                || plan.may_run.iter().find(|(known, _)| known.as_str() == name).map(|(_, plan)| plan);
            of_node.filter(|_| escape(&name) == level.label).or_else(declared)
        })
    }

    /// A node that a checkpoint names.
    pub(crate) fn require_stored(&self, name: &str) -> Result<u32> {
        let found = self.require(name, ErrorKind::Incompatible);
        found.map_err(|error| error.during("the thread was saved by a different graph"))
    }

    /// Checks a run's input, and lets the `admit` hooks rewrite or refuse it.
    pub(crate) fn admit_input(&self, writes: &mut Writes) -> Result<()> {
        writes.resolve(&self.schema, 0)?;
        let mut channels = writes.0.iter().map(|write| &self.schema.channels[write.channel as usize]);
        if let Some(closed) = channels.find(|spec| !spec.options.input) {
            return Err(
                closed.blame(Error::new(ErrorKind::InvalidUpdate, "it is not part of the graph's input"))
            );
        }
        self.admit.iter().try_for_each(|hook| hook(RawAdmission::Input(writes)))?;
        writes.resolve(&self.schema, 0)
    }

    pub(crate) fn admit_edit(&self, writes: &mut Writes) -> Result<()> {
        self.admit.iter().try_for_each(|hook| hook(RawAdmission::Edit(writes)))?;
        writes.resolve(&self.schema, 0)
    }

    /// Lets the hooks of each known graph around `nested` see writes for it. `self` is the root graph.
    pub(crate) fn admit_nested_edit(self: &Arc<Self>, nested: &Namespace, writes: &mut Writes) -> Result<()> {
        let mut update = Update::<Channels>::from(std::mem::take(writes));
        let around = std::iter::successors(nested.parent(), Namespace::parent);
        for plan in around.filter_map(|outer| self.declared(&outer)) {
            plan.admit.iter().try_for_each(|hook| hook(RawAdmission::NestedEdit(&mut update)))?;
        }
        *writes = update.writes;
        Ok(())
    }

    pub(crate) fn admit_answer(&self, question: &Interrupt, answer: &mut serde_json::Value) -> Result<()> {
        self.admit.iter().try_for_each(|hook| hook(RawAdmission::Answer(question, answer)))
    }

    pub(crate) fn admit_signal(&self, name: &str, body: Json) -> Result<Json> {
        if self.admit.is_empty() {
            return Ok(body);
        }
        let mut value = codec::decode(&body)?;
        self.admit.iter().try_for_each(|hook| hook(RawAdmission::Signal(name, &mut value)))?;
        codec::encode(&value)
    }
}

/// What a node's function is called with.
#[derive(Clone)]
pub(crate) struct Call {
    pub state: StateRef,
    pub payload: Option<Erased>,
    pub context: Context,
}

pub(crate) type NodeFuture = BoxFuture<'static, Result<RawCommand>>;

pub(crate) type NodeFn = Arc<dyn Fn(Call) -> NodeFuture + Send + Sync>;
