//! Whether reading and forking cost the same in a long thread as in a short one with the same state size.

use std::time::{Duration, Instant};

use deepgraph_tests::Fallible;
use graph_bench::{RECURSION_LIMIT, text};
use graph_checkpoint::Sqlite;
use graph_core::{CheckpointId, END, START, State, StateGraph, Thread};

const SHORT: u64 = 1_000;
const HIGHEST_RATIO: f64 = 3.0;
/// A load costs more the further its checkpoint is from a snapshot, so each figure is the mean over enough
/// neighbouring checkpoints to span several.
const PLACES: u64 = 400;

#[derive(Clone, Default, State)]
struct Page {
    count: u64,
    text: String,
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    LoadLatest,
    LoadMiddle,
    ForkToThread,
    ForkToBranch,
}

struct Subject {
    sqlite: Sqlite,
    thread: Thread<Page>,
    steps: u64,
}

impl Subject {
    async fn new(steps: u64, db: &str) -> Fallible<Self> {
        let sqlite = Sqlite::open(db).await?;
        let graph = StateGraph::<Page>::new()
            .node("step", |page, _| async move { Ok(Page::update().count(page.count + 1)) })
            .edge(START, "step")
            .branch("step", ["step", END], move |page| if page.count < steps { "step" } else { END });
        let thread = graph.compile()?.with_checkpointer(sqlite.clone()).thread("t");
        thread.run(Page::update().text(text(0))).recursion_limit(RECURSION_LIMIT).await?;
        Ok(Self { sqlite, thread, steps })
    }

    async fn time(&self, operation: Operation, place: u64) -> Fallible<Duration> {
        let (thread, mut count) = (&self.thread, (self.steps - PLACES) / 2 + place);
        // The input and its step come before the first count.
        let middle: CheckpointId = (count + 1).to_string().parse()?;
        if let Operation::LoadLatest = operation {
            count = self.steps + place;
            thread.update(Page::update().count(count)).await?;
        }
        let start = Instant::now();
        let snapshot = match operation {
            Operation::LoadLatest => thread.state().await,
            Operation::LoadMiddle => thread.state_at(&middle).await,
            Operation::ForkToThread => {
                thread.fork(&middle, Page::update()).to_thread(place.to_string()).await
            }
            Operation::ForkToBranch => thread.fork(&middle, Page::update()).await,
        }?;
        let taken = start.elapsed();
        if snapshot.state.count != count {
            return Err(format!("{operation:?} gave the count {}, not {count}", snapshot.state.count).into());
        }
        Ok(taken)
    }
}

pub(crate) async fn compare(steps: u64, db: &str) -> Fallible<()> {
    use Operation::{ForkToBranch, ForkToThread, LoadLatest, LoadMiddle};
    if steps < SHORT {
        return Err(format!("the long thread needs at least {SHORT} steps").into());
    }
    let (short, long) = (Subject::new(SHORT, &format!("{db}-short")).await?, Subject::new(steps, db).await?);
    let mut highest = 0.0_f64;
    println!("{:<14}{:>16}{:>16}{:>7}", "", format!("{SHORT} steps"), format!("{steps} steps"), "ratio");
    for operation in [LoadLatest, LoadMiddle, ForkToThread, ForkToBranch] {
        let mut totals = [Duration::ZERO; 2];
        // In turns, so that the machine's moods fall on both alike.
        for place in 0..PLACES {
            totals[0] += short.time(operation, place).await?;
            totals[1] += long.time(operation, place).await?;
        }
        let [short, long] = totals.map(|total| total.as_secs_f64() * 1e6 / PLACES as f64);
        println!("{:<14}{short:>13.0} µs{long:>13.0} µs{:>7.2}", format!("{operation:?}"), long / short);
        highest = highest.max(long / short);
    }
    short.sqlite.close().await?;
    long.sqlite.close().await?;
    if highest > HIGHEST_RATIO { Err(format!("a ratio is above {HIGHEST_RATIO}").into()) } else { Ok(()) }
}
