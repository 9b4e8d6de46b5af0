//! Turning a case's description into a compiled graph.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use graph_core::{
    Channels, Command, Context, END, Goto, Graph, Node, NodeError, NodeResult, Result, Retry, START,
    StateGraph, Target, Update,
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value, from_value};

use super::case::{GraphSpec, GuardedOp, NodeSpec, Op, Sources, TargetSpec};
use super::channels::Keys;
use super::template::Scope;

/// A send's `arg`, which stands in for the state.
type Arg = Option<Map<String, Value>>;

/// Counts by node path. They outlive the graph, which `reopen` builds anew.
#[derive(Default)]
pub(super) struct Counters {
    pub runs: BTreeMap<String, u32>,
    failures: BTreeMap<String, u32>,
}

#[derive(Clone, Default)]
pub(super) struct SharedCounters(Arc<Mutex<Counters>>);

impl SharedCounters {
    pub(super) fn lock(&self) -> MutexGuard<'_, Counters> {
        self.0.lock()
    }
}

/// One graph of a case, as its nodes see it.
struct Level {
    keys: Keys,
    /// The channels of each node that is a subgraph.
    subgraphs: BTreeMap<String, Keys>,
    parent: Option<Arc<Level>>,
    path: String,
    counters: SharedCounters,
}

pub(super) fn compile(spec: &GraphSpec, counters: &SharedCounters) -> Result<Graph<Channels>> {
    compile_level(spec, None, String::new(), counters)
}

fn compile_level(
    spec: &GraphSpec,
    parent: Option<Arc<Level>>,
    path: String,
    counters: &SharedCounters,
) -> Result<Graph<Channels>> {
    let subgraphs = spec
        .nodes
        .iter()
        .filter_map(|node| Some((node.name.clone(), Keys::new(&node.graph.as_ref()?.channels))));
    let (keys, subgraphs) = (Keys::new(&spec.channels), subgraphs.collect());
    let level = Arc::new(Level { keys, subgraphs, parent, path, counters: counters.clone() });

    let mut graph = level.keys.specs().fold(StateGraph::new(), StateGraph::channel);
    for node in &spec.nodes {
        graph = graph.add_node(build_node(node, &level)?);
    }
    for (from, to) in &spec.edges {
        graph = match from {
            Sources::One(from) => graph.edge(ours(from), ours(to)),
            Sources::Join(from) => graph.join(from.iter().map(|from| ours(from)), ours(to)),
        };
    }
    for branch in &spec.branches {
        let targets = branch.then.iter().chain(&branch.otherwise).map(|target| match target {
            TargetSpec::Name(name) | TargetSpec::Send { send: name, .. } => ours(name),
        });
        let (own, level) = (branch.clone(), level.clone());
        graph = graph.branch(ours(&branch.from), targets, move |state| {
            let scope = Scope(level.keys.values(state));
            level
                .destinations(if scope.holds(own.when.as_ref()) { &own.then } else { &own.otherwise }, &scope)
        });
    }
    graph.interrupt_before(&spec.interrupt_before).interrupt_after(&spec.interrupt_after).compile()
}

fn build_node(spec: &NodeSpec, level: &Arc<Level>) -> Result<Node<Channels>> {
    let path = format!("{}{}", level.path, spec.name);
    let mut node = match &spec.graph {
        Some(child) => Node::subgraph(
            &spec.name,
            &compile_level(child, Some(level.clone()), format!("{path}/"), &level.counters)?,
        ),
        None => {
            let program = Arc::new(Program { ops: spec.ops.clone(), path, level: level.clone() });
            Node::worker(&Target::<Arg>::named(ours(&spec.name)), move |arg, state, context| {
                program.clone().run(arg, state, context)
            })
            .default_payload(|_| Arg::None)
        }
    };
    if let Some(attempts) = spec.retry {
        node = node.retry(Retry::attempts(attempts).backoff(Duration::ZERO, 1.0));
    }
    Ok(if spec.defer { node.defer() } else { node })
}

impl Level {
    fn destinations(&self, targets: &[TargetSpec], scope: &Scope) -> NodeResult<Vec<Goto>> {
        let mut destinations = Vec::new();
        for target in targets {
            match target {
                TargetSpec::Name(name) => destinations.push(ours(name).to_owned().into()),
                TargetSpec::Send { send, arg, each: None } => {
                    destinations.push(self.send(send, scope.fill(arg))?)
                }
                TargetSpec::Send { send, arg, each: Some(items) } => {
                    for item in from_value::<Option<Vec<Value>>>(scope.fill(items))?.unwrap_or_default() {
                        destinations.push(self.send(send, scope.clone().with("item", item).fill(arg))?);
                    }
                }
            }
        }
        Ok(destinations)
    }

    fn send(&self, node: &str, arg: Value) -> NodeResult<Goto> {
        let mut arg: Map<String, Value> = from_value(arg)?;
        Ok(match self.subgraphs.get(node) {
            Some(keys) => {
                arg.retain(|name, _| keys.has(name));
                Target::named(node).send(keys.update(&arg)?)
            }
            None => Target::<Arg>::named(node).send(Some(arg)),
        })
    }
}

/// A node's ops.
struct Program {
    ops: Vec<GuardedOp>,
    path: String,
    level: Arc<Level>,
}

impl Program {
    async fn run(
        self: Arc<Self>,
        arg: Arg,
        state: Arc<Channels>,
        context: Context,
    ) -> NodeResult<Command<Channels>> {
        *self.level.counters.lock().runs.entry(self.path.clone()).or_default() += 1;
        let mut scope = Scope(arg.unwrap_or_else(|| self.level.keys.values(&state)));
        let (mut writes, mut gotos, mut to_parent) = (Vec::new(), Vec::new(), false);
        for GuardedOp { when, op } in &self.ops {
            match op {
                _ if !scope.holds(when.as_ref()) => {}
                Op::Write { to, value, overwrite } => writes.push((to, scope.fill(value), *overwrite)),
                Op::Goto { to, parent } => {
                    gotos.push((to, scope.clone()));
                    to_parent |= parent;
                }
                Op::Interrupt { value } => {
                    let answer = context.interrupt(scope.fill(value))?;
                    scope = scope.with("answer", answer);
                }
                Op::Fail { times } => self.fail_at_first(*times)?,
                Op::Sleep { ms } => tokio::time::sleep(Duration::from_millis(*ms)).await,
            }
        }

        let level = self.level.parent.as_ref().filter(|_| to_parent).unwrap_or(&self.level);
        let update = writes.into_iter().try_fold(Update::new(), |update, (to, value, overwrite)| {
            level.keys.write(update, to, value, overwrite)
        })?;
        let command = if to_parent { Command::to_parent(update) } else { Command::new(update) };
        gotos
            .into_iter()
            .try_fold(command, |command, (to, scope)| Ok(command.goto(level.destinations(to, &scope)?)))
    }

    fn fail_at_first(&self, times: u32) -> NodeResult<()> {
        let mut counters = self.level.counters.lock();
        let reached = counters.failures.entry(self.path.clone()).or_default();
        *reached += 1;
        if *reached <= times { Err(NodeError::msg("the case says to fail")) } else { Ok(()) }
    }
}

/// A case's name for a node as the engine spells it.
pub(super) fn ours(name: &str) -> &str {
    match name {
        "START" => START,
        "END" => END,
        _ => name,
    }
}
