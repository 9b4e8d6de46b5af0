//! A state, nodes and probes that the engine's tests share.

use std::collections::HashMap;
use std::fmt::Debug;
pub(super) use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
pub(super) use std::time::Duration;

pub(super) use graph_checkpoint::Memory;
use graph_core::reducer::Identified;
use graph_core::storage::{Claim, Entry, Scan, Shape, async_trait};
pub(super) use graph_core::*;
use serde::{Deserialize, Serialize};
pub(super) use serde_json::json;
use tokio::runtime::{Handle, Id};

#[derive(Clone, Debug, Default, PartialEq, State)]
pub(super) struct Doc {
    pub title: Text,
    #[reducer(append)]
    pub log: List<Text>,
    #[reducer(sum)]
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Card {
    pub id: Option<String>,
    pub text: String,
}

impl Identified for Card {
    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn set_id(&mut self, id: String) {
        self.id = Some(id);
    }
}

pub(super) const SECOND: Duration = Duration::from_secs(1);

/// By runtime, of which each test has its own.
static MARKS: LazyLock<Mutex<HashMap<Id, Vec<String>>>> = LazyLock::new(Mutex::default);

/// Notes that something ran, and says how often it has since the last call of [`ran`].
pub(super) fn mark(what: &str) -> usize {
    let mut marks = MARKS.lock().unwrap();
    let marks = marks.entry(Handle::current().id()).or_default();
    marks.push(what.to_owned());
    marks.iter().filter(|mark| *mark == what).count()
}

/// What has run since the last call.
pub(super) fn ran() -> Vec<String> {
    MARKS.lock().unwrap().remove(&Handle::current().id()).unwrap_or_default()
}

#[track_caller]
pub(super) fn assert_nothing_ran() {
    assert_eq!(ran(), [""; 0]);
}

/// Logs its own name, and counts one.
pub(super) async fn logs(_: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    mark(context.node());
    Ok(Doc::update().log([context.node()]).count(1))
}

/// Asks its own name, and logs the answer.
pub(super) async fn asks(_: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    mark(context.node());
    Ok(Doc::update().log([context.interrupt::<String>(context.node())?]))
}

/// As [`logs`], a minute late.
pub(super) async fn dawdles(doc: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    tokio::time::sleep(60 * SECOND).await;
    logs(doc, context).await
}

pub(super) fn node(name: &str) -> Node<Doc> {
    Node::new(name, logs)
}

/// These nodes, one after another.
pub(super) fn chain<S: State, const N: usize>(nodes: [(&str, Node<S>); N]) -> StateGraph<S> {
    let (graph, last) = nodes.into_iter().fold((StateGraph::new(), START), |(graph, last), (name, node)| {
        (graph.add_node(node).edge(last, name), name)
    });
    graph.edge(last, END)
}

/// `a`, then the question `ask`, then `z`.
pub(super) fn interview() -> StateGraph<Doc> {
    chain([("a", node("a")), ("ask", Node::new("ask", asks)), ("z", node("z"))])
}

/// `before`, then `child` as the node `sub`, then `after`.
pub(super) fn around<C: State>(child: StateGraph<C>) -> StateGraph<Doc> {
    let sub = Node::subgraph("sub", &child.compile().unwrap());
    chain([("before", node("before")), ("sub", sub), ("after", node("after"))])
}

/// A graph of one node, which must be named `n`.
pub(crate) fn only<S: State>(node: Node<S>) -> StateGraph<S> {
    chain([("n", node)])
}

/// The thread `t` of the graph, in `memory`.
pub(crate) fn thread_in<S: State>(memory: &Memory, graph: StateGraph<S>) -> Thread<S> {
    graph.compile().unwrap().with_checkpointer(memory.clone()).thread("t")
}

pub(super) fn thread<S: State>(graph: StateGraph<S>) -> Thread<S> {
    thread_in(&Memory::new(), graph)
}

/// Runs the graph on no input, with no checkpointer.
pub(super) async fn run<S: State>(graph: StateGraph<S>) -> Result<S> {
    graph.compile()?.run(S::Update::default()).await.map(|outcome| outcome.state)
}

/// The newest checkpoint from which `node` was to run.
pub(super) async fn before<S: State>(timeline: &Timeline<S>, node: &str) -> CheckpointId {
    let history = timeline.history().await.unwrap();
    history.into_iter().find(|checkpoint| checkpoint.next.contains(&node.into())).unwrap().id
}

/// Counts the bytes of the entries that are read.
pub(crate) struct Metered(pub Memory, pub Arc<AtomicUsize>);

#[async_trait]
impl Checkpointer for Metered {
    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>> {
        let entries = self.0.entries(thread, scan).await?;
        self.1.fetch_add(entries.iter().map(|entry| entry.body.len()).sum(), Ordering::Relaxed);
        Ok(entries)
    }
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        self.0.claim(thread, take_over).await
    }
    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.0.is_claimed(thread).await
    }
    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        self.0.thread(thread).await
    }
    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        self.0.threads(after, limit).await
    }
    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        self.0.runs(thread).await
    }
    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        self.0.namespaces(thread).await
    }
    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        self.0.shape(digest).await
    }
}

/// Every entry of a thread, oldest first in each namespace.
pub(crate) async fn entries(saved: &impl Checkpointer, thread: &str) -> Vec<(Namespace, Entry)> {
    let (thread, mut all) = (thread.into(), Vec::new());
    for namespace in saved.namespaces(&thread).await.unwrap() {
        let entries = saved.entries(&thread, Scan::new(&namespace)).await.unwrap();
        all.extend(entries.into_iter().rev().map(|entry| (namespace.clone(), entry)));
    }
    all
}

/// All that is stored of the thread `t`.
pub(crate) async fn stored(memory: &Memory) -> impl PartialEq + Debug + use<> {
    let id = "t".into();
    (entries(memory, "t").await, memory.thread(&id).await.unwrap(), memory.runs(&id).await.unwrap())
}

/// Asserts the kind of an error, and parts of its text.
#[track_caller]
pub(crate) fn fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?} are not all in: {error}");
    error
}
