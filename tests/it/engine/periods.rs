//! When a graph was at work, and what it was started for.

use graph_core::simulation::set_clock;
use graph_core::storage::now_ms;

use super::support::*;

/// Works for this many seconds, and then does `then`: `ask`, `fail`, or nothing.
fn works(name: &'static str, seconds: u32, then: &'static str) -> Node<Doc> {
    Node::new(name, move |_, context: Context| async move {
        tokio::time::sleep(seconds * SECOND).await;
        if then == "ask" {
            context.interrupt::<String>("go on?")?;
        }
        if then == "fail" { Err(NodeError::msg("broken")) } else { Ok(()) }
    })
}

/// The run, start and end of each period of the graph with this name, in seconds.
async fn periods(memory: &Memory, name: &str) -> Result<Vec<(u64, u64, u64)>> {
    let archive = Archive::new(memory.clone());
    let graph = archive.nested("t").await?.into_iter().find(|graph| graph.path() == [name]);
    let periods = archive.work_periods("t", &graph.unwrap_or_default()).await?;
    Ok(periods.iter().map(|period| (period.run, period.start_ms / 1000, period.end_ms / 1000)).collect())
}

#[tokio::test(start_paused = true)]
async fn a_nested_graph_works_neither_while_it_waits_nor_after_it_has_stopped() -> Result<()> {
    set_clock(0);
    let asking = only(works("n", 2, "ask")).compile()?;
    let failing = only(works("n", 3, "fail")).name("failing").compile()?;
    let forgives = Node::new("forgives", move |_, context: Context| {
        let running = context.run(&failing, Doc::update());
        async move {
            drop(running.await);
            Ok(())
        }
    });
    let graph = StateGraph::new()
        .subgraph("asking", &asking)
        .add_node(forgives)
        .add_node(works("slow", 10, ""))
        .add_node(works("last", 5, ""))
        .edge(START, "asking")
        .edge(START, "forgives")
        .edge(START, "slow")
        .edge("slow", "last");
    let memory = Memory::new();
    let thread = thread_in(&memory, graph);
    thread.run(Doc::update()).await?;
    tokio::time::sleep(90 * SECOND).await;
    thread.answer("yes").await?;

    assert_eq!(now_ms() / 1000, 107);
    assert_eq!(periods(&memory, "the root").await?, [(1, 0, 10), (2, 100, 107)]);
    assert_eq!(periods(&memory, "asking").await?, [(1, 0, 2), (2, 100, 102)]);
    assert_eq!(periods(&memory, "failing").await?, [(1, 0, 3)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn failed_work_counts_and_the_run_of_a_later_input_does_not() -> Result<()> {
    set_clock(0);
    let memory = Memory::new();
    let thread = thread_in(&memory, around(only(works("n", 5, "fail"))));
    assert!(thread.run(Doc::update()).await.is_err());
    tokio::time::sleep(15 * SECOND).await;
    assert!(thread.resume().await.is_err());
    assert!(thread.run(Doc::update()).await.is_err());
    assert_eq!(periods(&memory, "sub").await?, [(1, 0, 5), (2, 20, 25)]);
    Ok(())
}

#[tokio::test]
async fn a_fork_keeps_the_call_of_a_graph_and_edits_it_only_if_it_is_declared() -> Result<()> {
    let inner = only(node("n")).name("inner").compile()?;
    let (call, declared) =
        (ParentCall { id: "c1".into(), item: Some("m1".into()) }, NestedGraph::new(&inner));
    let (made, memory) = (call.clone(), Memory::new());
    let caller = || {
        let (made, inner) = (made.clone(), inner.clone());
        only(Node::new("n", move |_, context: Context| {
            let running =
                context.for_call(made.clone()).scoped("part").run(&inner, Doc::update().title("old"));
            async move { Ok(Doc::update().title(running.await?.title)) }
        }))
    };
    let as_json = |graph: StateGraph<Doc>| {
        Ok::<_, Error>(wire::JsonGraph::from(graph.compile()?).with_checkpointer(memory.clone()).thread("t"))
    };
    let (thread, archive) = (thread_in(&memory, caller()), Archive::new(memory.clone()));
    thread.run(Doc::update()).await?;
    let at: CheckpointId = format!("{}/0", archive.nested("t").await?[0]).parse()?;
    let (unaware, aware) = (as_json(caller())?, as_json(caller().may_run(declared))?);

    let input = json!({ "title": "new" });
    fails(
        unaware.fork_with_input(&at, json!({}), input.clone()).await,
        ErrorKind::InvalidUpdate,
        &["may_run"],
    );
    fails(aware.fork(&at, json!({})).bookmark("1st").await, ErrorKind::InvalidUpdate, &["bookmark"]);
    assert_eq!(archive.nested("t").await?.len(), 1);
    assert_eq!(aware.input_at(&at).await?, Some(json!({ "title": "old" })));
    let forked = aware.fork_with_input(&at, json!({}), input).bookmark("mine").await?.checkpoint.id;
    assert_eq!(thread.resume().await?.state.title, "new");
    assert_eq!(archive.resolve("t", "mine").await?, forked);
    let start = archive.nested_start("t", forked.namespace()).await?;
    assert_eq!((start.call, start.is_copy), (Some(call), true));
    Ok(())
}
