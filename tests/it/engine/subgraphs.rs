//! Graphs inside graphs.

use super::support::*;

#[tokio::test]
async fn children_return_only_their_own_writes() -> Result<()> {
    let child = chain([("x", node("x")), ("y", node("y"))]).compile()?;
    let graph = only(node("n"))
        .subgraph("left", &child)
        .subgraph("right", &child)
        .edge("n", "left")
        .edge("n", "right");
    let state = run(graph).await?;
    assert_eq!(state.log, ["n", "x", "y", "x", "y"]);
    assert_eq!(state.count, 5);
    Ok(())
}

#[tokio::test]
async fn a_parent_that_replaces_gets_the_childs_final_value() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Plain {
        count: u32,
    }
    let thread = thread(only(Node::<Plain>::subgraph("n", &interview().compile()?)));
    thread.run(Plain::update().count(10)).await?;
    assert_eq!(thread.answer("yes").await?.state.count, 12);
    Ok(())
}

#[tokio::test]
async fn another_state_type_is_mapped_or_sent() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Shout {
        word: Text,
        #[reducer(append)]
        log: List<Text>,
    }
    const SHOUT: Target<ShoutUpdate> = Target::new("shout");
    let shouts = |state: Arc<Shout>, _| async move { Ok(Shout::update().log([state.word.to_uppercase()])) };
    let child = only(Node::new("n", shouts)).compile()?;
    let mapped = Node::mapped(
        "n",
        &child,
        |doc: &Doc| Shout::update().word(&doc.title),
        |shout| Doc::update().log(shout.log),
    );
    let graph = only(mapped).subgraph("shout", &child).interrupt_before(["shout"]);
    let thread = thread(
        graph.branch("n", ["shout"], |_| ["b", "c"].map(|word| SHOUT.send(Shout::update().word(word)))),
    );
    thread.run(Doc::update().title("a")).await?;
    assert_eq!(thread.resume().await?.state.log, ["A", "B", "C"]);
    Ok(())
}

#[tokio::test]
async fn a_command_for_the_parent_ends_the_child() -> Result<()> {
    let leaves =
        || Node::new("n", |_, _| async { Ok(Command::to_parent(Doc::update().log(["left"])).goto("other")) });
    let child = || chain([("a", node("a")), ("n", leaves()), ("never", node("never"))]);
    assert_eq!(run(around(child()).node("other", logs)).await?.log, ["before", "left", "after", "other"]);
    let mapped =
        Node::mapped("n", &child().compile()?, |_: &Doc| Doc::update(), |_| Doc::update().log(["mapped"]));
    assert_eq!(run(only(mapped).node("other", logs)).await?.log, ["left", "other"]);
    fails(run(only(leaves())).await, ErrorKind::InvalidRoute, &["parent"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failure_names_its_path_and_lets_siblings_finish() -> Result<()> {
    let flaky = Node::<Doc>::new("n", |_, _| async {
        if mark("n") == 1 { Err(NodeError::msg("down")) } else { Ok(()) }
    });
    let thread = thread(around(only(flaky).node("slow", dawdles).edge(START, "slow")));
    let error = fails(thread.run(Doc::update()).await, ErrorKind::Node, &["down"]);
    assert_eq!((error.node(), error.step(), error.thread()), (Some("sub/n"), Some(2), Some(thread.id())));
    assert_eq!(thread.resume().await?.state.log, ["before", "slow", "after"]);
    assert_eq!(ran(), ["before", "n", "slow", "n", "after"]);
    Ok(())
}

/// Each level has a sibling, hooks and policies, which is what takes the most stack.
async fn nest(depth: usize) -> Result<Outcome<Doc>> {
    let mut graph = only(Node::new("n", asks));
    for _ in 0..depth {
        let sub = Node::subgraph("n", &graph.compile()?).retry(Retry::attempts(2)).timeout(600 * SECOND);
        let sub =
            sub.before("before", logs).around("around", |doc, _, next| async move { next.run(doc).await });
        graph = only(sub).node("sibling", logs).edge(START, "sibling");
    }
    let thread = thread(graph);
    thread.run(Doc::update()).stream(event::Modes::ALL).outcome().await?;
    thread.answer("yes").await
}

#[test]
fn graphs_nest_24_deep_on_a_small_stack() {
    let on_small_stack = std::thread::Builder::new().stack_size(2 << 20).spawn(|| {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        assert_eq!(runtime.block_on(nest(24)).unwrap().state.count, 48);
        fails(runtime.block_on(nest(26)), ErrorKind::Compile, &["24 deep"]);
    });
    on_small_stack.unwrap().join().unwrap();
}
