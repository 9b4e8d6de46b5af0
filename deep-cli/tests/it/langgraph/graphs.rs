//! A custom graph's threads go on in a Rust graph with the same names.

use deepgraph::prelude::*;
use graph_core::Status;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Source;

#[derive(Clone, Default, State)]
struct Log {
    topic: String,
    #[reducer(append)]
    log: List<String>,
    #[reducer(merge)]
    seen: Map<u32>,
    #[reducer(sum)]
    total: u32,
}

fn log(entry: impl Into<String>) -> LogUpdate {
    let entry: String = entry.into();
    Log::update().log([entry])
}

async fn name(_: Arc<Log>, context: Context) -> NodeResult<LogUpdate> {
    Ok(log(context.node()))
}

/// For a node that had finished in LangGraph.
async fn done(_: Arc<Log>, context: Context) -> NodeResult<LogUpdate> {
    Ok(log(format!("{} ran again", context.node())))
}

async fn ask(state: Arc<Log>, context: Context) -> NodeResult<LogUpdate> {
    Ok(log(context.interrupt::<String>(json!({ "question": state.topic }))?))
}

async fn twice(_: Arc<Log>, context: Context) -> NodeResult<LogUpdate> {
    Ok(Log::update().log([context.interrupt::<String>("first?")?, context.interrupt::<String>("second?")?]))
}

fn inner() -> Graph<Log> {
    StateGraph::new().node("x", done).node("ask", ask).edge(START, "x").edge("x", "ask").compile().unwrap()
}

#[tokio::test]
async fn each_kind_of_pause_goes_on() {
    let (memory, _) = Source::new("paused.db").into_memory().await;
    let thread = |id: &str, z: Node<Log>| {
        let graph = StateGraph::new().node("a", done).add_node(z).edge(START, "a").edge(START, "z");
        graph.compile().unwrap().with_checkpointer(memory.clone()).thread(id)
    };
    let asked = thread("question", Node::new("z", ask));
    assert_eq!(asked.state().await.unwrap().state.log, ["a"]);
    assert_eq!(asked.answer("yes").await.unwrap().state.log, ["a", "yes"]);
    let second = thread("second-question", Node::new("z", twice));
    assert_eq!(second.answer("two").await.unwrap().state.log, ["a", "one", "two"]);
    let failed = thread("failed", Node::new("z", name));
    assert_eq!(failed.record().await.unwrap().unwrap().status, Status::Failed);
    assert_eq!(failed.resume().await.unwrap().state.log, ["a", "z"]);

    let line = StateGraph::new().node("a", name).node("b", name).edge(START, "a").edge("a", "b");
    let line = line
        .interrupt_before(["b"])
        .compile()
        .unwrap()
        .with_checkpointer(memory.clone())
        .thread("breakpoint");
    assert_eq!(line.resume().await.unwrap().state.log, ["a", "b"]);
    let again = line.rerun(&"0".parse().unwrap()).await.unwrap();
    assert_eq!((again.state.topic.as_str(), again.state.log.len()), ("breakpoint", 1));
}

#[tokio::test]
async fn a_subgraph_gets_its_answer_and_keeps_its_writes() {
    let (memory, _) = Source::new("subgraph.db").into_memory().await;
    let graph = StateGraph::new().node("a", done).subgraph("child", &inner()).node("b", name);
    let graph = graph.edge(START, "a").edge("a", "child").edge("child", "b").compile().unwrap();
    let outcome = graph.with_checkpointer(memory).thread("paused-inside").answer("yes").await.unwrap();
    assert_eq!(outcome.state.log, ["a", "x", "yes", "b"]);
}

#[tokio::test]
async fn the_threads_of_older_versions_go_on() {
    let (memory, report) = Source::new("old.db").into_memory().await;
    assert!(report.is_complete(), "{report:?}");
    let archive = graph_core::Archive::new(memory.clone());
    for version in ["0.2.16", "0.2.60"] {
        let state = archive.state(format!("{version} sends")).await.unwrap();
        let value = json!({ "day": "2024-01-02", "set": [1], "bytes": "aGk=" });
        assert_eq!(json!(state.state.values), json!({ "topic": "topic", "value": value }), "{version}");
        assert_eq!(json!(state.next), json!(["work", "work"]), "{version}");
    }
    let graph =
        StateGraph::new().node("a", done).subgraph("child", &inner()).edge(START, "a").edge(START, "child");
    let thread = graph.compile().unwrap().with_checkpointer(memory).thread("0.2.60 asks");
    assert_eq!(thread.answer("yes").await.unwrap().state.log, ["a", "x", "yes"]);
}

#[tokio::test]
async fn a_node_keeps_its_answer_while_its_nested_graph_asks() {
    let (memory, _) = Source::new("stops.db").into_memory().await;
    let outer = |_: Arc<Log>, context: Context| async move {
        let first: String = context.interrupt("first?")?;
        let inner = StateGraph::new().node("ask", ask).edge(START, "ask").compile().unwrap();
        let end: Log = context.run_as("outer", &inner, Log::update()).await?;
        Ok(log(format!("{first} {}", json!(end.log))))
    };
    let graph = StateGraph::new().node("outer", outer).edge(START, "outer").compile().unwrap();
    let thread = graph.with_checkpointer(memory).thread("nested");
    assert_eq!(thread.answer("two").await.unwrap().state.log, [r#"one ["two"]"#]);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Job {
    name: String,
}

const WORK: Target<Job> = Target::new("work");

async fn work(job: Job, _: Arc<Log>, context: Context) -> NodeResult<LogUpdate> {
    Ok(log(context.interrupt::<String>(&job.name)?).seen([(job.name, 1_u32)]).total(2_u32))
}

pub(crate) async fn assert_fan_goes_on(database: &(impl graph_core::Checkpointer + Clone)) {
    let graph = StateGraph::new()
        .node("a", done)
        .worker(&WORK, work)
        .node("joined", name)
        .node("b", done)
        .edge("a", "b");
    let graph = graph.add_node(Node::new("last", name).defer()).edge(START, "a").edge(START, "last");
    let graph =
        graph.branch("a", ["work"], |_| WORK.send(Job { name: "new".into() })).join(["a", "work"], "joined");
    let graph = graph.compile().unwrap().with_checkpointer(database.clone());
    let end = graph.thread("fan").answer("yes").await.unwrap().state;
    assert_eq!(end.log, ["a", "b", "x", "yes", "joined", "last"]);
    assert_eq!((json!(end.seen), end.total), (json!({ "s": 1, "x": 1, "y": 1 }), 5));
}

#[tokio::test]
async fn sends_joins_and_deferred_nodes_go_on() {
    let (memory, _) = Source::new("more.db").into_memory().await;
    assert_fan_goes_on(&memory).await;

    const MIDDLE: Target<LogUpdate> = Target::new("middle");
    let middle = StateGraph::<Log>::new().subgraph("leaf", &inner()).edge(START, "leaf").compile().unwrap();
    let outer = StateGraph::<Tally>::new().subgraph("middle", &middle);
    let outer = outer.branch(START, ["middle"], |_| MIDDLE.send(Log::update())).compile().unwrap();
    let twins = outer.with_checkpointer(memory).thread("twins");
    let asked = twins.state().await.unwrap().interrupts;
    let answers = asked
        .iter()
        .map(|it| (it.id.clone(), it.question::<serde_json::Value>().unwrap()["question"].clone()));
    assert_eq!(twins.answer_each(answers.collect::<Vec<_>>()).await.unwrap().state.log, ["x", "p", "x", "q"]);
}

#[derive(Clone, Default, State)]
struct Tally {
    #[reducer(append)]
    log: List<String>,
}

#[tokio::test]
async fn a_chat_goes_on_with_messages() {
    let (memory, _) = Source::new("plain.db").into_memory().await;
    let reply = |_: Arc<MessagesState>, _: Context| async {
        Ok(MessagesState::update().messages([Message::assistant("again")]))
    };
    let graph = StateGraph::new().node("reply", reply).edge(START, "reply").compile().unwrap();
    let input = MessagesState::update().messages([Message::user("more")]);
    let end = graph.with_checkpointer(memory).thread("chat").run(input).await.unwrap().state;
    assert_eq!(
        end.messages.iter().map(|message| message.text().into_owned()).collect::<Vec<_>>(),
        ["hello", "more", "again"]
    );
}
