//! State, history, edits and outlines.

use graph_core::outline::EdgeKind;

use super::*;

#[tokio::test]
async fn the_state_tells_of_each_task() -> Result<()> {
    let graph = StateGraph::<Doc>::new()
        .node("bad", |_, _| async { Err::<(), _>(NodeError::msg("no luck")) })
        .add_node(node("good"))
        .add_node(Node::subgraph("sub", &interview().compile()?));
    let thread = on_json(["bad", "good", "sub"].into_iter().fold(graph, |graph, to| graph.edge(START, to)));
    fails(go(&thread, input(json!({}))).await, ErrorKind::Node, &["no luck"]);

    let state = thread.state().await?;
    let [bad, good, sub] = &state.tasks[..] else { panic!("{state:?}") };
    assert_eq!(
        (&state.values["log"], &state.next[..]),
        (&json!(["good"]), &["bad".into(), "sub".into()][..])
    );
    assert_eq!((bad.error.as_deref(), &bad.result), (Some("no luck"), &None));
    assert_eq!(good.result, Some(json!({ "log": ["good"], "count": 1 })));
    assert_eq!((sub.interrupts.len(), &sub.interrupts, sub.state.is_none()), (1, &state.interrupts, true));
    assert_eq!(sub.nested[0].task().as_ref(), Some(&sub.id));
    assert_eq!(json!(thread.state_at(&state.checkpoint.id).await?), json!(state));

    let inner = thread.clone().with_nested().state().await?.tasks.remove(2).state.unwrap();
    assert_eq!((&inner.values["log"], &inner.tasks[0].interrupts), (&json!(["a"]), &sub.interrupts));
    assert_eq!(json!(thread.state_in(&sub.nested[0]).await?), json!(inner));
    Ok(())
}

#[tokio::test]
async fn history_comes_in_pages_with_results() -> Result<()> {
    let (thread, root) = (on_json(interview()), Namespace::root());
    go(&thread, input(json!({ "title": "t" }))).await?;
    assert_eq!(thread.history(&root, None, 1).await?[0].interrupts.len(), 1);
    go(&thread, Start::new().answer(json!("yes"))).await?;

    let mut all = thread.history(&root, None, 2).await?;
    all.extend(thread.history(&root, Some(&all[1].checkpoint.id), 10).await?);
    let results: Vec<_> =
        all.iter().map(|state| json!([state.next, state.tasks.first().map(|task| &task.result)])).collect();
    let expected = json!([
        [[], null],
        [["z"], { "log": ["z"], "count": 2 }],
        [["ask"], { "log": ["yes"] }],
        [["a"], { "log": ["a"], "count": 1 }],
        [[START], { "title": "t" }],
    ]);
    assert_eq!(json!(results), expected);
    assert!(all.iter().all(|state| state.interrupts.is_empty()));
    assert_eq!(all[2].values["log"], json!(["a"]));
    Ok(())
}

#[tokio::test]
async fn a_graph_inside_a_node_is_read_without_its_code() -> Result<()> {
    let inner = interview().compile()?;
    let mount = move |_, context: Context| {
        let inner = inner.clone();
        async move { context.run(&inner, Doc::update()).await.map(drop) }
    };
    let thread = on_json(only(Node::<Doc>::new("n", mount))).with_nested();
    go(&thread, input(json!({}))).await?;
    let inner = thread.state().await?.tasks.remove(0).state.unwrap();
    assert_eq!(inner.values, json!({ "title": "", "log": ["a"], "count": 1 }));
    fails(
        thread.update_at(&inner.checkpoint.id, json!({})).await,
        ErrorKind::InvalidUpdate,
        &["not a subgraph"],
    );
    Ok(())
}

#[tokio::test]
async fn a_state_is_edited_at_any_checkpoint() -> Result<()> {
    let thread = on_json(around(interview())).with_nested();
    let paused = go(&thread, input(json!({}))).await?.checkpoint.unwrap();
    let inner = thread.state().await?.tasks.remove(0).state.unwrap().checkpoint.id;

    assert_eq!(thread.update(json!({ "log": "skip" })).as_node("sub").await?.next, ["after"]);
    assert_eq!(values(&thread, Start::new()).await?["log"], json!(["before", "skip", "after"]));
    let branch = thread.update_at(&paused, json!({ "title": "x" })).await?;
    assert_eq!((branch.checkpoint.parent, branch.next), (Some(paused.clone()), vec!["sub".into()]));
    thread.update_at(&inner, json!({ "log": "told" })).as_node("ask").await?;
    assert_eq!(values(&thread, Start::new()).await?["log"], json!(["before", "a", "told", "z", "after"]));
    assert_eq!(
        thread.fork(&paused, json!({ "count": 5 })).to_thread("u").await?.state.to_json()?["count"],
        6
    );
    Ok(())
}

#[tokio::test]
async fn the_outline_is_stored_for_each_graph() -> Result<()> {
    let memory = Memory::new();
    let graph = around(interview()).compile()?.with_checkpointer(memory.clone());
    let (thread, archive) = (graph.thread("t"), Archive::new(memory));
    thread.run(Doc::update()).await?;

    let outline = archive.outline(thread.id(), &Namespace::root()).await?;
    assert_eq!(&outline, graph.outline());
    assert_eq!((&*outline.edges[0].from, outline.edges[0].kind), (START, EdgeKind::Always));
    let inner = archive.outline(thread.id(), &thread.nested().await?[0]).await?;
    assert_eq!(Some(&inner), outline.nodes[1].graph.as_ref());
    assert_eq!(inner.channels[1].reducer, "append");
    Ok(())
}
