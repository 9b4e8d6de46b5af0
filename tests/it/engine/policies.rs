//! Retry, timeout, cache and CPU-bound nodes.

use std::io;

use tokio::time::{Instant, advance};

use super::support::*;

#[tokio::test(start_paused = true)]
async fn retries_back_off_and_then_give_the_last_error() {
    let start = Instant::now();
    let failing = Node::<Doc>::new("n", move |_, _| async move {
        mark(&start.elapsed().as_secs().to_string());
        Err::<(), _>(io::Error::other("down").into())
    });
    let retry = Retry::attempts(5).backoff(SECOND, 3.0).max_wait(10 * SECOND).without_jitter();
    let error = fails(run(only(failing.retry(retry))).await, ErrorKind::Node, &["node `n`", "down"]);
    assert!(error.find::<io::Error>().is_some());
    assert_eq!(ran(), ["0", "1", "4", "13", "23"]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_not_retried() -> Result<()> {
    let graph = only(Node::new("n", asks).retry(Retry::attempts(3).when(|_| true)));
    assert!(thread(graph).run(Doc::update()).await?.is_paused());
    assert_eq!(ran(), ["n"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_drops_the_attempt_and_a_retried_subgraph_goes_on_from_its_step() -> Result<()> {
    fails(run(only(Node::new("n", dawdles).timeout(SECOND))).await, ErrorKind::Timeout, &["node `n`", "1s"]);
    advance(600 * SECOND).await;
    assert_nothing_ran();

    let slow_at_first = Node::new("b", |doc, context| async {
        if mark("try") == 1 { dawdles(doc, context).await } else { logs(doc, context).await }
    });
    let child = chain([("a", node("a")), ("b", slow_at_first)]).compile()?;
    let thread = thread(only(Node::<Doc>::subgraph("n", &child).timeout(SECOND).retry(Retry::attempts(2))));
    assert_eq!(thread.run(Doc::update()).await?.state.log, ["a", "b"]);
    assert_eq!(ran(), ["a", "try", "try", "b"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cache_goes_by_key_age_and_capacity() -> Result<()> {
    let cache = Cache::by(|doc: &Doc| doc.title.clone()).lifetime(10 * SECOND).capacity(2);
    let graph = only(node("n").cache(cache)).compile()?;
    for (title, wait, runs) in
        [("a", 0, 1), ("a", 9, 0), ("a", 2, 1), ("b", 0, 1), ("a", 0, 0), ("c", 0, 1), ("b", 0, 1)]
    {
        advance(wait * SECOND).await;
        assert_eq!(graph.run(Doc::update().title(title)).await?.state.log, ["n"]);
        assert_eq!(ran().len(), runs, "{title}");
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_tells_payloads_apart() -> Result<()> {
    const ADD: Target<u32> = Target::new("add");
    let add = Node::worker(&ADD, |amount, _, _| async move {
        mark(&amount.to_string());
        Ok(Doc::update().count(amount))
    });
    let graph = StateGraph::new().add_node(add.cache(Cache::by(|_| ())));
    assert_eq!(
        run(graph.branch(START, ["add"], |_| [1, 2, 1].map(|amount| ADD.send(amount)))).await?.count,
        4
    );
    assert_eq!(ran(), ["1", "2"]);
    Ok(())
}

#[tokio::test]
async fn one_threads_answer_is_not_cached_for_another() -> Result<()> {
    for asking in [Node::new("n", asks), Node::subgraph("n", &interview().compile()?)] {
        let graph = only(asking.cache(Cache::by(|_| ()))).compile()?.with_checkpointer(Memory::new());
        graph.thread("a").run(Doc::update()).await?;
        graph.thread("a").answer("mine").await?;
        assert!(graph.thread("b").run(Doc::update()).await?.is_paused());
    }
    Ok(())
}

#[tokio::test]
async fn a_cpu_bound_node_leaves_the_runtime_free() -> Result<()> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let receiver = std::sync::Mutex::new(receiver);
    let blocks = Node::new("n", move |_, _| {
        let received = receiver.lock().unwrap().recv_timeout(60 * SECOND);
        async move { Ok(Doc::update().count(received?)) }
    });
    let graph = only(blocks.cpu_bound())
        .node("sender", move |_, _| std::future::ready(sender.send(7_u32).map_err(NodeError::from)));
    assert_eq!(run(graph.edge(START, "sender")).await?.count, 7);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cpu_bound_node_is_told_of_its_timeout() {
    let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let spins = Node::<Doc>::new("n", move |_, context| {
        sender.send(false).unwrap();
        let start = std::time::Instant::now();
        while !context.is_cancelled() && start.elapsed() < 60 * SECOND {
            std::thread::yield_now();
        }
        std::future::ready(sender.send(context.is_cancelled()).map_err(NodeError::from))
    });
    let (result, told) = tokio::join!(run(only(spins.cpu_bound().timeout(SECOND))), async {
        reports.recv().await;
        advance(2 * SECOND).await;
        reports.recv().await
    });
    fails(result, ErrorKind::Timeout, &[]);
    assert_eq!(told, Some(true));
}
