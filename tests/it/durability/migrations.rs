//! Threads that older code saved, under a graph with migrations.

use deep_harness::middleware::SubAgentSpec;
use deep_harness::{Agent, DeepAgentBuilder, Tool, ToolContext, ToolOutput};
use deep_models::{Message, Role, ScriptedModel, ToolCall, ToolSpec};
use deepgraph_tests::workloads::agent::approve;
use graph_core::reducer::{Identified, Last, ListEdits, MapEdits};
use serde::{Deserialize, Serialize};

use super::support::*;

#[derive(Clone, Debug, Default, PartialEq, State)]
struct Old {
    title: Text,
    scratch: Text,
    #[reducer(append)]
    sizes: List<u32>,
    #[reducer(merge)]
    stock: Map<u32>,
    #[reducer(by_id)]
    cards: List<Card<u32>>,
}

/// Every number is doubled on the way, which would show if an item were taken as it is or converted twice.
#[derive(Clone, Debug, Default, PartialEq, State)]
struct New {
    heading: Vec<Text>,
    added: u8,
    #[reducer(append)]
    halves: List<u32>,
    #[reducer(merge)]
    stock: Map<u32>,
    #[reducer(by_id)]
    cards: List<Card<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Card<T>(String, T);

impl<T> Identified for Card<T> {
    fn id(&self) -> Option<&str> {
        Some(&self.0)
    }

    fn set_id(&mut self, _: String) {}
}

fn migrated(graph: StateGraph<New>) -> StateGraph<New> {
    let double = |number: u32| Ok(2 * number);
    let second = Migration::to(2)
        .retype("heading", |title: Text| Ok([title]))
        .retype_items("halves", double)
        .retype_items("stock", double)
        .retype_items("cards", |Card(id, number): Card<u32>| Ok(Card(id, (2 * number).to_string())))
        .retype_payload("ask", |number: u32| Ok((2 * number).to_string()));
    let first = Migration::to(1).rename("title", "heading").rename("sizes", "halves").remove("scratch");
    graph.migration(second).migration(first.remove("never there"))
}

/// Pauses in a step with one finished task, and two that wait with their payloads.
fn old() -> StateGraph<Old> {
    const ASK: Target<u32> = Target::new("ask");
    let first = Old::update().sizes([1]).stock([("a", 1), ("b", 2)]);
    let first = first.cards(ListEdits::new().put(Card("a".into(), 1)).put(Card("b".into(), 2)));
    let beside =
        Old::update().title("pending").scratch("x").sizes([2]).stock(MapEdits::new().put("c", 3).remove("a"));
    let beside = beside.cards(ListEdits::new().put(Card("b".into(), 3)).remove("a"));
    StateGraph::<Old>::new()
        .node("first", move |_, _| std::future::ready(Ok(first.clone())))
        .node("beside", move |_, _| std::future::ready(Ok(beside.clone())))
        .worker(&ASK, |_, _, context| async move { context.interrupt::<()>("?") })
        .edge(START, "first")
        .edge("first", "beside")
        .branch("first", ["ask"], |_| vec![ASK.send(10), ASK.send(20)])
}

fn new() -> StateGraph<New> {
    const ASK: Target<String> = Target::new("ask");
    StateGraph::<New>::new()
        .node("first", |_, _| async { Ok(()) })
        .node("beside", |_, _| async { Ok(()) })
        .worker(&ASK, |number, _, context| async move {
            context.interrupt::<()>("?")?;
            Ok(New::update().halves([number.parse()?]))
        })
        .edge(START, "first")
}

fn expected(halves: &[u32]) -> New {
    New {
        heading: vec!["pending".into()],
        added: 0,
        halves: halves.iter().copied().collect(),
        stock: [("b", 4), ("c", 6)].into_iter().collect(),
        cards: [Card("b".into(), "6".into())].into(),
    }
}

/// One at a time, so that the new code adds a result to the old code's step and then loads both.
async fn answer_both<S: State>(thread: &Thread<S>) -> Result<()> {
    for _ in 0..2 {
        let id = thread.state().await?.interrupts[0].id.clone();
        thread.answer_each([(id, ())]).await?;
    }
    Ok(())
}

async fn paused<S: State>(graph: StateGraph<S>) -> Memory {
    let memory = Memory::new();
    assert_eq!(thread_in(&memory, graph).run(S::Update::default()).await.unwrap().status, Status::Paused);
    memory
}

#[tokio::test]
async fn values_pending_writes_and_payloads_go_through_each_migration_once() -> Result<()> {
    let memory = paused(old()).await;
    let (thread, saved) = (thread_in(&memory, migrated(new())), stored(&memory).await);
    let before = thread.state().await?;
    assert_eq!(before.state, expected(&[2, 4]));
    assert_eq!(stored(&memory).await, saved);
    answer_both(&thread).await?;
    assert_eq!(thread.state().await?.state, expected(&[2, 4, 20, 40]));

    // The past stays as it was saved, and is migrated whenever it is used.
    let (archive, past) = (Archive::new(memory.clone()), &before.checkpoint.id);
    assert_eq!(archive.state_at(thread.id(), past).await?.state.values["sizes"], json!([1]));
    assert_eq!(thread.state_at(past).await?.state.halves, [2]);
    assert_eq!(thread.fork(past, New::update().halves([7])).await?.state.halves, [2, 7]);
    assert_eq!(thread.state().await?.state.halves, [2, 7]);
    archive.fork(thread.id(), past, "copy", [("sizes".to_owned(), json!([5]))]).await?;
    let graph = migrated(new()).compile()?.with_checkpointer(memory.clone());
    assert_eq!(graph.thread("copy").state().await?.state.halves, [10]);

    let third = Migration::to(3).retype_items("halves", |number: u32| Ok(number + 1));
    assert_eq!(thread_in(&memory, migrated(new()).migration(third)).state().await?.state.halves, [3, 8]);
    Ok(())
}

#[tokio::test]
async fn saved_input_is_migrated() -> Result<()> {
    let memory = Memory::new();
    thread_in(&memory, old()).run(Old::update().title("input").scratch("x").sizes([4])).await?;
    let state = thread_in(&memory, migrated(new())).rerun(&"0".parse().unwrap()).await?.state;
    assert_eq!(state, New { heading: vec!["input".into()], halves: [8].into(), ..New::default() });
    Ok(())
}

#[tokio::test]
async fn a_subgraph_migrates_what_it_inherited_and_what_it_has_for_its_parent() -> Result<()> {
    fn around<S: State>(child: StateGraph<S>) -> StateGraph<S> {
        StateGraph::new().subgraph("sub", &child.compile().unwrap()).edge(START, "sub")
    }
    let memory = Memory::new();
    thread_in(&memory, around(old())).run(Old::update().sizes([50])).await?;
    let thread = thread_in(&memory, migrated(around(migrated(new()))));
    answer_both(&thread).await?;
    assert_eq!(thread.state().await?.state, expected(&[100, 2, 4, 20, 40]));
    Ok(())
}

async fn assert_refused<S: State>(memory: &Memory, graph: StateGraph<S>, parts: &[&str]) {
    let (thread, saved) = (thread_in(memory, graph), stored(memory).await);
    fails(thread.resume().await, ErrorKind::Incompatible, parts);
    assert_eq!(stored(memory).await, saved);
}

#[tokio::test]
async fn what_cannot_be_migrated_fails_clearly_and_changes_nothing() -> Result<()> {
    let memory = paused(old()).await;
    let with = |migration| old().migration(migration);
    assert_refused(&memory, new(), &["channel `", "`Migration`"]).await;
    assert_refused(
        &memory,
        with(Migration::to(1).rename("title", "scratch")),
        &["version 1", "`scratch` already"],
    )
    .await;
    let parse = |title: String| Ok(title.parse::<u8>()?);
    assert_refused(
        &memory,
        with(Migration::to(1).retype("title", parse)),
        &["version 1", "`title`", "parse"],
    )
    .await;
    let on_pending = |title: String| if title.is_empty() { Ok(title) } else { panic!("oops") };
    assert_refused(&memory, with(Migration::to(1).retype("title", on_pending)), &["pending write", "oops"])
        .await;
    assert_refused(&memory, with(Migration::to(1).retype_payload("ask", parse)), &["version 1", "payload"])
        .await;

    let apart =
        Migration::to(1).retype_apart("title", |_: Value| Ok(json!("value")), |_: Value| Ok(json!("write")));
    let thread = thread_in(&memory, with(apart));
    let state = thread.state().await?;
    assert_eq!(state.state.title, "write");
    assert_eq!(thread.state_at(&state.checkpoint.id).await?.state.title, "value");
    Ok(())
}

#[tokio::test]
async fn older_code_refuses_a_newer_checkpoint_or_result() -> Result<()> {
    let (newer, parts) = (|| old().migration(Migration::to(4)), ["state version 4", "has version 0"]);
    assert_refused(&paused(newer()).await, old(), &parts).await;

    let memory = paused(old()).await;
    let writes_late = StateGraph::<Old>::new()
        .worker(&Target::<u32>::new("ask"), |_, _, context| async move {
            context.interrupt::<()>("?").map(|()| Old::update().sizes([9]))
        })
        .node("beside", |_, _| async { Ok(()) })
        .edge(START, "beside");
    let thread = thread_in(&memory, writes_late.migration(Migration::to(4)));
    thread.answer_each([(thread.state().await?.interrupts[0].id.clone(), ())]).await?;
    assert_refused(&memory, old(), &parts).await;
    Ok(())
}

#[test]
fn versions_start_at_one_and_are_distinct() {
    let graph = [0, 2, 2].map(Migration::to).into_iter().fold(old(), StateGraph::migration);
    fails(graph.compile(), ErrorKind::Compile, &["version 0", "two migrations lead to version 2"]);
}

#[tokio::test]
async fn a_paused_node_that_is_gone_from_a_graph_that_a_task_runs_changes_nothing() -> Result<()> {
    fn running(child: StateGraph<Old>) -> StateGraph<Old> {
        let child = child.compile().unwrap();
        StateGraph::<Old>::new().edge(START, "outer").node("outer", move |_, context| {
            let run = context.run(&child, Old::update());
            // Not even a node that hides the error can lose the pause.
            async {
                let failed = run.await.err().filter(NodeError::is_suspension);
                failed.map_or(Ok(()), Err)
            }
        })
    }
    let with = |name| {
        StateGraph::<Old>::new()
            .node(name, |_, context| async move { context.interrupt::<()>("?") })
            .edge(START, name)
    };
    let nestings: [fn(StateGraph<Old>) -> StateGraph<Old>; 3] = [
        running,
        |child| running(running(child)),
        |child| StateGraph::new().subgraph("sub", &running(child).compile().unwrap()).edge(START, "sub"),
    ];
    for nest in nestings {
        let at_breakpoint = paused(nest(with("ask").interrupt_before(["ask"]))).await;
        assert_refused(&at_breakpoint, nest(with("other")), &["`ask`"]).await;

        let memory = paused(nest(with("ask"))).await;
        let saved = stored(&memory).await;
        fails(thread_in(&memory, nest(with("other"))).answer(()).await, ErrorKind::Incompatible, &["`ask`"]);
        let at_exit = thread_in(&memory, nest(with("other"))).answer(()).save_only_at_exit();
        fails(at_exit.await, ErrorKind::Incompatible, &["`ask`"]);
        assert_eq!(stored(&memory).await, saved);
        assert_eq!(thread_in(&memory, nest(with("ask"))).answer(()).await?.status, Status::Done);
    }
    Ok(())
}

/// An agent whose sub-agent notes something in the channel, and then needs approval to read it back.
fn noting(channel: &'static str, memory: &Memory) -> DeepAgentBuilder {
    let model = ScriptedModel::from_fn(|request| {
        let is_main = request.tools.iter().any(|tool| tool.name() == "task");
        let results: Vec<_> =
            request.messages.iter().filter(|message| message.role() == Role::Tool).collect();
        let (tool, arguments) = match (is_main, &results[..]) {
            (true, []) => ("task", json!({ "description": "go", "subagent_type": "clerk" })),
            (false, []) => ("note", json!({})),
            (false, [_]) => ("read", json!({})),
            (_, [.., last]) => return Ok(Message::assistant(last.text().to_string())),
        };
        Ok(Message::assistant("").with_tool_call(ToolCall::new(tool, tool, arguments)))
    });
    let tool = |name: &'static str| {
        Tool::from_spec(
            ToolSpec::new(name, name, json!({ "type": "object" })),
            move |_: Value, context: ToolContext| async move {
                let channel = Channel::<Last<String>>::new(channel);
                let output = ToolOutput::new(format!("it says {}", context.state().get(&channel)?));
                NodeResult::Ok(output.with_update(Update::new().write(&channel, "noted".to_owned())))
            },
        )
    };
    Agent::deep(model)
        .channel(Channel::<Last<String>>::new(channel).spec())
        .tools(["note", "read"].map(tool))
        .interrupt_on("read")
        .subagent(SubAgentSpec::new("clerk", "Takes notes."))
        .checkpointer(memory.clone())
}

#[tokio::test]
async fn an_agent_and_its_paused_sub_agent_are_migrated() -> Result<()> {
    let memory = Memory::new();
    let paused = noting("memo", &memory).build().unwrap().thread("t").run(Agent::input("go")).await?;
    let (approval, saved) = (approve(&paused.interrupts[0])?, stored(&memory).await);
    let unmigrated = noting("remark", &memory).build().unwrap();
    fails(unmigrated.thread("t").answer(&approval).await, ErrorKind::Incompatible, &["`memo`"]);
    assert_eq!(stored(&memory).await, saved);

    let agent =
        noting("remark", &memory).migration(Migration::to(1).rename("memo", "remark")).build().unwrap();
    let state = agent.thread("t").answer(&approval).await?.state;
    assert_eq!(Agent::answer(&state).unwrap(), "it says noted");
    assert_eq!(state.get(&Channel::<Last<String>>::new("remark"))?, "noted");
    Ok(())
}
