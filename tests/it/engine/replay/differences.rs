//! Changed code is found out, with where and what.

use graph_core::replay::{Difference, DifferenceKind};

use super::*;

/// Records a run of `then`, with every question answered if `answers`, and replays it with `now`.
async fn difference(then: StateGraph<Doc>, now: StateGraph<Doc>, answers: bool) -> (Thread<Doc>, Difference) {
    let memory = Memory::new();
    let recorded = thread_in(&memory, then);
    if recorded.run(Doc::update()).await.is_ok_and(|outcome| outcome.is_paused()) && answers {
        recorded.answer("yes").await.unwrap();
    }
    let (thread, saved) = (thread_in(&memory, now), stored(&memory).await);
    let difference = thread.replay().await.unwrap().difference.expect("no difference was found");
    assert_eq!(stored(&memory).await, saved);
    (thread, difference)
}

#[track_caller]
fn says(difference: &Difference, kind: DifferenceKind, parts: &[&str]) {
    assert!(parts.iter().all(|part| difference.to_string().contains(part)), "{parts:?}: {difference}");
    assert_eq!(difference.kind, kind, "{difference}");
}

fn writes(text: &'static str) -> Node<Doc> {
    task("n", move |_| async move { Ok(Doc::update().title(text)) })
}

fn requests(name: &str, request: u32) -> Node<Doc> {
    task(name, move |context| async move {
        // A node that tries for ever must not keep the replay from ending.
        loop {
            if let Ok(got) = context.once(Effect::new("pay").request(&request), |_| outside("pay")).await {
                return Ok(Doc::update().log([got]));
            }
        }
    })
}

#[tokio::test]
async fn each_kind_is_named() {
    use DifferenceKind::{Failure, Question, Request, Route, Write};
    let idle = || task("n", |_| async { Ok(Doc::update()) });
    let broken = || task("n", |_| async { Err(NodeError::msg("out of tea")) });
    let panics = task("n", |_| async { panic!("oh no") });
    let asking =
        || task("n", |context| async move { context.interrupt::<String>("Sure?").map(|_| Doc::update()) });
    let cases: [(_, _, _, &[&str]); 11] = [
        (writes("tea"), writes("coffee"), Write, &["step 1, node `n`", "`title` differs", "tea", "coffee"]),
        (writes("tea"), idle(), Write, &["`title` is no longer made"]),
        (idle(), writes("tea"), Write, &["`title` is not in the record"]),
        (requests("n", 1), requests("n", 2), Request, &["the request of the work `pay` differs"]),
        (idle(), requests("n", 1), Request, &["`pay` is not in the record"]),
        (requests("n", 1), idle(), Request, &["`pay` is in the record, but is no longer asked for"]),
        (idle(), asking(), Question, &["no answer in the record", "Sure?"]),
        (asking(), idle(), Question, &["no longer asked", "yes"]),
        (idle(), broken(), Failure, &["fails, where it finished", "out of tea"]),
        (idle(), panics, Failure, &["oh no"]),
        (broken(), idle(), Failure, &["finishes, where it failed", "out of tea"]),
    ];
    for (then, now, kind, parts) in cases {
        says(&difference(only(then), only(now), true).await.1, kind, parts);
    }
    says(&difference(only(asking()), only(idle()), false).await.1, Question, &["waited", "Sure?"]);

    let longer = chain([("n", idle()), ("z", node("z"))]);
    says(&difference(only(idle()), longer, true).await.1, Route, &["the end", " z"]);
    let sends = |item: u32| {
        const WORKER: Target<u32> = Target::new("worker");
        let graph = StateGraph::<Doc>::new().worker(&WORKER, |_, _, _| async { Ok(()) });
        graph.branch(START, ["worker"], move |_| WORKER.send(item))
    };
    says(&difference(sends(7), sends(8), true).await.1, Route, &["payload for `worker`", " 7", " 8"]);
    let gives = |title: &'static str| {
        let child = only(node("n")).compile().unwrap();
        only(Node::mapped("n", &child, move |_| Doc::update().title(title), |_| ()))
    };
    says(&difference(gives("tea"), gives("coffee"), true).await.1, Request, &["input", "tea", "coffee"]);
}

#[tokio::test]
async fn a_finished_task_of_an_unfinished_step_is_compared() {
    let graph = |text| side_by_side([("ask", Node::new("ask", asks)), ("n", writes(text))]);
    says(&difference(graph("tea"), graph("coffee"), false).await.1, DifferenceKind::Write, &["coffee"]);
}

#[tokio::test]
async fn a_channel_that_is_gone_is_a_difference() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Title {
        title: Text,
    }
    let memory = Memory::new();
    thread_in(&memory, only(node("n"))).run(Doc::update()).await?;
    let replayed = thread_in(&memory, StateGraph::<Title>::new().edge(START, END)).replay().await?;
    says(&replayed.difference.unwrap(), DifferenceKind::Failure, &["`count`"]);
    Ok(())
}

#[tokio::test]
async fn the_first_is_found_in_a_nested_graph_and_a_fork_goes_live_there() -> Result<()> {
    let graph = |request| {
        let child =
            chain([("early", fetches("early")), ("pay", requests("pay", request))]).compile().unwrap();
        side_by_side([
            ("a", fetches("a")),
            ("sub", Node::subgraph("sub", &child)),
            ("z", requests("z", request)),
        ])
    };
    let (thread, found) = difference(graph(1), graph(2), true).await;
    says(&found, DifferenceKind::Request, &["step 2 of `sub`, node `pay`"]);

    ran();
    let (recorded, live) = (thread.state().await?.state.log, thread.fork_before(&found, "live").await?);
    let log = live.resume().await?.state.log;
    assert_eq!(ran(), ["pay"]);
    assert_eq!([0, 1, 2, 3].map(|at| log.get(at) == recorded.get(at)), [true, true, false, true]);
    live.replay().assert_same().await;
    Ok(())
}
