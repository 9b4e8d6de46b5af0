//! Stopping a run from outside.

use graph_core::event::Modes;
use tokio::time::{advance, sleep, timeout};

use super::support::*;

/// A quick task beside a slow one, inside a subgraph.
fn race() -> Thread<Doc> {
    let child =
        StateGraph::new().node("quick", logs).node("slow", dawdles).edge(START, "quick").edge(START, "slow");
    thread(around(child))
}

async fn assert_goes_on(thread: &Thread<Doc>, status: Status) -> Result<()> {
    sleep(600 * SECOND).await;
    assert_eq!(ran(), ["before", "quick"]);
    assert_eq!(thread.record().await?.unwrap().status, status);
    assert_eq!(thread.resume().await?.state.log, ["before", "quick", "slow", "after"]);
    assert_eq!(ran(), ["slow", "after"]);
    assert_eq!(thread.runs().await?.iter().map(|run| run.status).collect::<Vec<_>>(), [status, Status::Done]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cancel_stops_nested_work_and_keeps_finished_results() -> Result<()> {
    for at_exit in [false, true] {
        let (thread, cancel) = (race(), Cancel::new());
        let run = thread.run(Doc::update()).cancel_on(&cancel);
        let run = if at_exit { run.save_only_at_exit() } else { run };
        let (result, ()) = tokio::join!(run.into_future(), async {
            sleep(SECOND).await;
            cancel.cancel();
        });
        fails(result, ErrorKind::Cancelled, &["resume"]);
        assert_goes_on(&thread, Status::Cancelled).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_dropped_run_leaves_the_thread_usable() -> Result<()> {
    let thread = race();
    assert!(timeout(SECOND, thread.run(Doc::update())).await.is_err());
    assert_goes_on(&thread, Status::Abandoned).await
}

#[tokio::test(start_paused = true)]
async fn a_dropped_stream_leaves_the_thread_usable() -> Result<()> {
    let thread = race();
    let mut stream = thread.run(Doc::update()).stream(Modes::UPDATES);
    for _ in ["before", "quick"] {
        stream.next().await.unwrap();
    }
    drop(stream);
    assert_goes_on(&thread, Status::Abandoned).await
}

#[tokio::test(start_paused = true)]
async fn spawned_work_is_told_when_the_run_ends() -> Result<()> {
    let spawns = Node::<Doc>::new("n", |_, context| async move {
        tokio::spawn(async move {
            context.cancelled().await;
            mark("told");
        });
        sleep(SECOND).await;
        mark("node");
        Ok(())
    });
    run(only(spawns)).await?;
    sleep(SECOND).await;
    assert_eq!(ran(), ["node", "told"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_hot_loop_does_not_starve_a_timeout() -> Result<()> {
    let spin = StateGraph::<Doc>::new()
        .node("n", |_, _| async { Ok(()) })
        .edge(START, "n")
        .edge("n", "n")
        .compile()?;
    // The clock moves only if the loop lets this task run; if not, the loop ends at its recursion limit.
    tokio::spawn(advance(2 * SECOND));
    assert!(timeout(SECOND, spin.run(Doc::update())).await.is_err());
    let limited = Node::<Doc>::subgraph("n", &spin).timeout(SECOND).before("clock", |_, _| async {
        tokio::spawn(advance(2 * SECOND));
        Ok(())
    });
    fails(run(only(limited)).await, ErrorKind::Timeout, &[]);
    Ok(())
}

#[tokio::test]
async fn a_hot_loop_does_not_keep_an_event_from_its_reader() -> Result<()> {
    let spin = Node::<Doc>::new("n", |_, context| async move {
        if mark("step") == 1 {
            context.emit("started").await;
        }
        Ok(())
    });
    let graph = only(spin).edge("n", "n").compile()?;
    graph.run(Doc::update()).recursion_limit(2000).stream(Modes::CUSTOM).next().await.unwrap();
    assert!(ran().len() < 1000);
    Ok(())
}
