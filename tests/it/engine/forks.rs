//! History, updates, reruns and forks.

use super::support::*;

async fn finished(graph: StateGraph<Doc>, memory: &Memory) -> Result<Graph<Doc>> {
    let graph = graph.compile()?.with_checkpointer(memory.clone());
    graph.thread("t").run(Doc::update()).await?;
    graph.thread("t").answer("old").await?;
    ran();
    Ok(graph)
}

async fn inner(thread: &Thread<Doc>) -> Result<Timeline<Doc>> {
    Ok(thread.inside(&interview().compile()?, thread.nested().await?.last().unwrap()))
}

#[tokio::test]
async fn history_comes_in_pages() -> Result<()> {
    let thread = finished(interview(), &Memory::new()).await?.thread("t");
    let all = thread.history().await?;
    assert_eq!(all.iter().map(|checkpoint| checkpoint.step).collect::<Vec<_>>(), [3, 2, 1, 0, -1]);
    assert_eq!(thread.history().limit(2).await?, all[..2]);
    assert_eq!(thread.history().before(&all[1].id).limit(2).await?, all[2..4]);
    assert_eq!(thread.history().before(&all[4].id).await?, []);
    Ok(())
}

#[tokio::test]
async fn a_page_cannot_start_at_a_checkpoint_of_another_graph() -> Result<()> {
    let graph = finished(around(interview()), &Memory::new()).await?;
    let thread = graph.thread("t");
    let nested = inner(&thread).await?.history().await?.remove(0).id;
    fails(thread.history().before(&nested).await, ErrorKind::UnknownCheckpoint, &["another graph"]);
    let on_json = wire::JsonGraph::from(graph).thread("t");
    fails(on_json.history(&Namespace::root(), Some(&nested), 9).await, ErrorKind::UnknownCheckpoint, &[]);
    Ok(())
}

#[tokio::test]
async fn a_branch_holds_no_write_of_the_one_it_left() -> Result<()> {
    let thread = finished(interview(), &Memory::new()).await?.thread("t");
    let (old, at) = (thread.state().await?, before(&thread, "ask").await);
    let fork = thread.fork(&at, Doc::update().log(["edit"])).await?;
    assert_eq!((fork.checkpoint.parent, fork.next), (Some(at), vec!["ask".into()]));
    assert!(thread.resume().await?.is_paused());
    thread.answer("new").await?;
    assert_eq!(ran(), ["ask", "ask", "z"]);
    assert_eq!(thread.state().await?.state.log, ["a", "edit", "new", "z"]);
    assert_eq!(thread.state_at(&old.checkpoint.id).await?.state, old.state);
    Ok(())
}

#[tokio::test]
async fn an_edit_is_not_put_down_to_a_task() -> Result<()> {
    let memory = Memory::new();
    let thread = finished(interview(), &memory).await?.thread("t");
    thread.fork(&before(&thread, "ask").await, Doc::update().count(5)).await?;
    let body: serde_json::Value = entries(&memory, "t").await.pop().unwrap().1.body.parse().unwrap();
    assert_eq!(body["changes"], json!([{ "channel": "count", "op": { "set": 6 } }]));
    Ok(())
}

#[tokio::test]
async fn a_fork_to_a_new_thread_only_reads_its_source() -> Result<()> {
    let memory = Memory::new();
    let graph = finished(interview(), &memory).await?;
    let (source, copy, saved) = (graph.thread("t"), graph.thread("copy"), stored(&memory).await);
    let at = before(&source, "z").await;
    source.fork(&at, Doc::update().log(["edit"])).to_thread("copy").await?;
    assert_eq!(copy.resume().await?.state.log, ["a", "old", "edit", "z"]);
    assert_eq!(ran(), ["z"]);
    assert_eq!(copy.record().await?.unwrap().forked_from, Some(("t".into(), at.clone())));
    fails(source.fork(&at, Doc::update()).to_thread("copy").await, ErrorKind::ThreadExists, &["`copy`"]);
    fails(source.fork(&"99".parse()?, Doc::update()).to_thread("x").await, ErrorKind::UnknownCheckpoint, &[]);
    assert_eq!(graph.thread("x").record().await?, None);
    assert_eq!(stored(&memory).await, saved);
    Ok(())
}

#[tokio::test]
async fn an_update_routes_as_its_node() -> Result<()> {
    let thread = thread(interview());
    thread.run(Doc::update()).await?;
    fails(thread.update(Doc::update()).as_node("ghost").await, ErrorKind::InvalidUpdate, &["`ghost`"]);
    thread.update(Doc::update().log(["given"])).as_node("ask").await?;
    assert_eq!(thread.state().await?.interrupts, []);
    assert_eq!(thread.resume().await?.state.log, ["a", "given", "z"]);
    assert_eq!(ran(), ["a", "ask", "z"]);
    Ok(())
}

#[tokio::test]
async fn a_rerun_asks_again_and_starts_subgraphs_afresh() -> Result<()> {
    let thread = finished(around(interview()), &Memory::new()).await?.thread("t");
    assert!(thread.rerun(&before(&thread, "sub").await).await?.is_paused());
    assert_eq!(ran(), ["a", "ask"]);
    assert_eq!(thread.answer("new").await?.state.log, ["before", "a", "new", "z", "after"]);
    Ok(())
}

#[tokio::test]
async fn new_input_can_start_from_an_earlier_state() -> Result<()> {
    let thread = finished(interview(), &Memory::new()).await?.thread("t");
    let outcome = thread.run_from(&before(&thread, "ask").await, Doc::update().log(["input"])).await?;
    assert_eq!(outcome.state.log, ["a", "input", "a"]);
    Ok(())
}

#[tokio::test]
async fn a_rerun_inside_a_subgraph_keeps_what_came_before() -> Result<()> {
    let graph = around(interview()).node("sibling", logs).edge("before", "sibling");
    let thread = finished(graph, &Memory::new()).await?.thread("t");
    assert!(thread.rerun(&before(&inner(&thread).await?, "ask").await).await?.is_paused());
    assert_eq!(thread.answer("new").await?.state.log, ["before", "sibling", "a", "new", "z", "after"]);
    assert_eq!(ran(), ["ask", "ask", "z", "after"]);
    Ok(())
}

#[tokio::test]
async fn a_fork_inside_a_subgraph_goes_on_as_a_branch_or_a_thread() -> Result<()> {
    let graph = finished(around(interview()), &Memory::new()).await?;
    let inner = inner(&graph.thread("t")).await?;
    let at = before(&inner, "z").await;
    fails(graph.thread("t").fork(&at, Doc::update()).await, ErrorKind::UnknownCheckpoint, &["inside"]);
    inner.fork(&at, Doc::update().log(["copy"])).to_thread("copy").await?;
    inner.fork(&at, Doc::update().log(["t"])).await?;
    for id in ["copy", "t"] {
        assert_eq!(graph.thread(id).resume().await?.state.log, ["before", "a", "old", id, "z", "after"]);
        assert_eq!(ran(), ["z", "after"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_fork_inside_a_task_keeps_only_its_earlier_answers_and_effects() -> Result<()> {
    let child = interview().compile()?;
    let graph = only(Node::new("n", move |_, context: Context| {
        let child = child.clone();
        async move {
            let early: String = context.interrupt("early")?;
            context.once("early", |_| async { Ok(mark("early effect")) }).await?;
            let log = context.run(&child, Doc::update()).await?.log;
            context.once("late", |_| async { Ok(mark("late effect")) }).await?;
            Ok(Doc::update().log([early]).log(log))
        }
    }));
    let thread = finished(graph, &Memory::new()).await?.thread("t");
    thread.answer("inner").await?;
    ran();
    for _ in 0..2 {
        let at = before(&inner(&thread).await?, "z").await;
        assert_eq!(thread.rerun(&at).await?.state.log, ["old", "a", "inner", "z"]);
        assert_eq!(ran(), ["z", "late effect"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_paused_subgraph_can_be_updated_and_a_finished_one_cannot() -> Result<()> {
    let thread = thread(around(interview()));
    thread.run(Doc::update()).await?;
    let inner = inner(&thread).await?;
    assert_eq!(inner.state().await?.state.log, ["before", "a"]);
    inner.update(Doc::update().log(["given"])).as_node("ask").await?;
    assert_eq!(thread.state().await?.interrupts, []);
    assert_eq!(thread.resume().await?.state.log, ["before", "a", "given", "z", "after"]);
    assert_eq!(ran(), ["before", "a", "ask", "z", "after"]);
    fails(inner.update(Doc::update()).await, ErrorKind::InvalidUpdate, &["fork"]);
    Ok(())
}
