//! A worker is frozen with SIGSTOP until another has its runs, and is then woken.
//!
//! It has many runs, which begin at different times, so each freeze catches them at many points: in a task, in a
//! commit, or between the two.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use graph_core::Checkpointer;

use super::evidence::{Stored, Unbroken, errand, process_of, thread_of};
use super::pool::{Pool, until};
use super::seeded;

const RUNS: usize = 16;
const ROUNDS: i32 = 6;

/// Where the successor is when the frozen worker wakes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Successor {
    Working,
    /// It holds each thread, and writes nothing.
    Waiting,
    Finished,
}

/// Gives how many tasks the woken worker finished, whose results it then had to commit.
async fn freeze_and_wake(stage: Successor, unbroken: &Unbroken, random: &mut Rng) -> usize {
    let pool = Pool::new(4);
    let (replica, frozen, database) = (pool.replica(), pool.worker(RUNS), pool.database().await);
    let frozen_hold = pool.hold(&frozen);
    let runs = join_all((0..RUNS).map(|_| replica.submit(errand("a", ROUNDS)))).await;
    let stored = async || join_all(runs.iter().map(|run| Stored::read(&database, thread_of(run)))).await;

    let moment = random.usize(..RUNS * unbroken.work / 2);
    until("the runs are under way", async || {
        pool.reached(&frozen, "").len() == RUNS && pool.progress() >= moment
    })
    .await;
    tokio::time::sleep(Duration::from_millis(random.u64(..60))).await;
    frozen.signal("STOP");
    drop(frozen_hold);

    let successor = pool.worker(RUNS);
    let mut hold = Some(pool.hold(&successor));
    until("the runs are taken over", async || pool.reached(&successor, "").len() == RUNS).await;
    if stage != Successor::Working {
        until("the successor waits", async || pool.held(&successor) == RUNS).await;
    }
    if stage == Successor::Finished {
        hold.take();
        replica.all_succeed(&runs).await;
    }

    let (before, lines_before, id) = (stored().await, pool.trace().len(), frozen.id());
    frozen.signal("CONT");
    // Once it has ended, it has tried all that it ever will.
    frozen.drain().await;
    let after = stored().await;
    if stage != Successor::Working {
        assert_eq!(before, after);
    }
    for ((run, before), after) in runs.iter().zip(&before).zip(&after) {
        let its_own = |stored: &Stored| -> BTreeSet<_> {
            stored.results().into_iter().filter(|(_, mark)| process_of(mark) == id).collect()
        };
        assert_eq!(its_own(before), its_own(after));
        let is_running = stage != Successor::Finished;
        assert_eq!(database.is_claimed(&thread_of(run).into()).await.unwrap(), is_running);
        assert_eq!(replica.read(run).await["status"], if is_running { "running" } else { "success" });
    }

    drop(hold);
    replica.all_succeed(&runs).await;
    // It may do work before it learns that it has lost the threads. None of that was saved, as shown above.
    let mut trace = pool.trace();
    let woken: Vec<_> = trace.extract_if(lines_before.., |line| line.process() == id).collect();
    unbroken.assert_matches(&pool, trace, &runs).await;
    let finished = woken.iter().filter(|line| !line.is_start).count();
    println!("{stage:?}: frozen after {moment} tasks, it finished {finished} more when it woke");
    finished
}

async fn commits_nothing(stage: Successor) {
    let (unbroken, mut random) = (Unbroken::new(&["a"], ROUNDS).await, seeded());
    (0..stage as u8).for_each(|_| random = random.fork());
    let wanted = std::env::var("POOL_FREEZES").map_or(1, |count| count.parse().unwrap());
    let (mut freezes, mut finished) = (0, 0);
    while freezes < wanted || finished == 0 {
        assert!(freezes < wanted + 5, "the woken worker never had anything to commit");
        finished += freeze_and_wake(stage, &unbroken, &mut random).await;
        freezes += 1;
    }
}

#[tokio::test]
#[ignore = "needs tests/services.sh"]
async fn a_woken_worker_commits_nothing_while_its_successor_works() {
    commits_nothing(Successor::Working).await;
}

#[tokio::test]
#[ignore = "needs tests/services.sh"]
async fn a_woken_worker_commits_nothing_while_its_successor_waits() {
    commits_nothing(Successor::Waiting).await;
}

#[tokio::test]
#[ignore = "needs tests/services.sh"]
async fn a_woken_worker_commits_nothing_after_its_successor_has_finished() {
    commits_nothing(Successor::Finished).await;
}
