//! What runs next, and the limits on it.

use tokio::time::{Instant, sleep};

use super::support::*;

const WAIT: Target<u32> = Target::new("wait");

fn fan_out() -> StateGraph<Doc> {
    StateGraph::new()
        .worker(&WAIT, |seconds, _, _| async move {
            sleep(seconds * SECOND).await;
            mark(&seconds.to_string());
            Ok(Doc::update().log([seconds.to_string()]))
        })
        .branch(START, ["wait"], |_| [3, 1, 2].map(|seconds| WAIT.send(seconds)))
}

#[tokio::test(start_paused = true)]
async fn sends_run_together_up_to_the_limit_and_write_in_order() -> Result<()> {
    for (limit, finished, seconds) in [(3, ["1", "2", "3"], 3), (1, ["3", "1", "2"], 6)] {
        let start = Instant::now();
        assert_eq!(
            fan_out().compile()?.run(Doc::update()).max_concurrency(limit).await?.state.log,
            ["3", "1", "2"]
        );
        assert_eq!((ran(), start.elapsed().as_secs()), (finished.map(String::from).into(), seconds));
    }
    Ok(())
}

#[tokio::test]
async fn a_destination_must_exist_and_fit() {
    let goes = |to: Goto| {
        only(Node::<Doc>::new("n", move |_, _| std::future::ready(Ok(Command::default().goto(to.clone())))))
    };
    let with_worker = |to| goes(to).worker(&WAIT, |_, doc, context| logs(doc, context));
    fails(run(goes("ghost".into())).await, ErrorKind::InvalidRoute, &["node `n`", "`ghost`"]);
    fails(run(with_worker("wait".into())).await, ErrorKind::InvalidRoute, &["`wait`", "u32"]);
    fails(run(with_worker(Target::new("wait").send("text"))).await, ErrorKind::InvalidRoute, &["u32"]);
    fails(
        run(only(node("n")).branch("n", [END], |_| "n")).await,
        ErrorKind::InvalidRoute,
        &["not among its targets"],
    );
}

#[tokio::test]
async fn branches_of_unequal_length_meet_once_by_join_or_defer() -> Result<()> {
    let graph = || chain([("a", node("a")), ("b", node("b"))]).node("c", logs).edge(START, "c");
    let joined = graph().node("meet", logs).join(["b", "c"], "meet");
    let deferred = graph().add_node(node("meet").defer()).edge("b", "meet").edge("c", "meet");
    for graph in [joined, deferred] {
        assert_eq!(run(graph).await?.log, ["a", "c", "b", "meet"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_join_that_was_routed_around_is_reported() -> Result<()> {
    let graph = only(node("n")).node("skipped", logs).node("meet", logs).join(["n", "skipped"], "meet");
    let stuck = graph.compile()?.run(Doc::update()).await?.waiting_joins;
    assert_eq!(json!(stuck), json!([{ "target": "meet", "arrived": ["n"], "missing": ["skipped"] }]));
    Ok(())
}

#[tokio::test]
async fn the_steps_before_the_recursion_limit_are_saved() -> Result<()> {
    let thread = thread(only(node("n")).branch("n", ["n"], |doc| (doc.count < 5).then_some("n")));
    fails(thread.run(Doc::update()).recursion_limit(3).await, ErrorKind::RecursionLimit, &["3 steps"]);
    assert_eq!(thread.resume().await?.state.count, 5);
    assert_eq!(ran().len(), 5);
    Ok(())
}

#[tokio::test]
async fn provided_values_reach_every_depth_and_are_not_saved() -> Result<()> {
    let reads =
        Node::new("n", |_, context: Context| async move { Ok(Doc::update().count(*context.get::<u32>()?)) });
    let thread = thread(around(only(reads)));
    assert_eq!(thread.run(Doc::update()).provide(10_u32).await?.state.count, 12);
    fails(thread.run(Doc::update()).await, ErrorKind::Node, &["node `sub/n`", "u32", "provide"]);
    Ok(())
}
