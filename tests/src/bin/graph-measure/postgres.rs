//! Commits a second on Postgres, through the engine, for one thread and for many at once.

use std::time::Instant;

use deepgraph_tests::Fallible;
use futures::future::try_join_all;
use graph_bench::{RECURSION_LIMIT, text};
use graph_checkpoint::Postgres;
use graph_core::{Archive, END, START, State, StateGraph, ThreadId};
use serde_json::json;

const THREADS: [u64; 3] = [1, 16, 256];

#[derive(Clone, Default, State)]
struct Page {
    left: u64,
    text: String,
}

/// Prints a line for each number of threads. They share about `steps` steps, each of which commits 1 KB.
pub(crate) async fn commits(steps: u64, url: &str) -> Fallible<()> {
    let postgres = Postgres::connect(url).await?;
    let graph = StateGraph::<Page>::new()
        .node("step", |page, _| async move { Ok(Page::update().left(page.left - 1).text(text(page.left))) })
        .edge(START, "step")
        .branch("step", ["step", END], |page| if page.left > 0 { "step" } else { END })
        .compile()?
        .with_checkpointer(postgres.clone());
    for threads in THREADS {
        let (each, ids) =
            ((steps / threads).max(1), Vec::from_iter((0..threads).map(|_| ThreadId::generate())));
        let run = |id| graph.thread(id).run(Page::update().left(each)).recursion_limit(RECURSION_LIMIT);
        let start = Instant::now();
        for outcome in try_join_all(ids.iter().map(|id| tokio::spawn(run(id).into_future()))).await? {
            outcome?;
        }
        let (seconds, mut commits) = (start.elapsed().as_secs_f64(), 0);

        // Counted from what was saved. The few commits that start and end a run cost time but do not count.
        for id in &ids {
            commits += graph.thread(id).state().await?.checkpoint.step.unsigned_abs();
            Archive::new(postgres.clone()).delete(id).await?;
        }
        let rate = (commits as f64 / seconds).round();
        println!(
            "{}",
            json!({ "threads": threads, "commits": commits, "seconds": seconds, "per_second": rate })
        );
    }
    Ok(postgres.close().await?)
}
