//! `kill -9` of workers and of a replica, and a crash of Postgres.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::evidence::{Line, Unbroken, errand};
use super::pool::{Pool, service, until};
use super::seeded;

const ROUNDS: i32 = 3;

/// The tries that began and never ended.
fn cut_off(trace: &[Line]) -> impl Iterator<Item = &Line> {
    let ended: BTreeSet<_> = trace.iter().filter(|line| !line.is_start).map(|line| &line.mark).collect();
    trace.iter().filter(move |line| !ended.contains(&line.mark))
}

#[tokio::test]
#[ignore = "needs tests/services.sh"]
async fn two_hundred_runs_survive_killed_workers_and_a_crash_of_postgres() {
    const RUNS: usize = 200;
    const SLOTS: usize = 8;
    let (pool, mut random, unbroken) = (Pool::new(4), seeded(), Unbroken::new(&["a"], ROUNDS).await);
    let (replica, all_work) = (pool.replica(), RUNS * unbroken.work);
    let submissions = stream::iter(0..RUNS).map(|_| replica.submit(errand("a", ROUNDS)));
    let runs: Vec<_> = submissions.buffered(8).collect().await;

    // It goes by the work done, not the clock, so that the kills spread over the runs on any machine.
    let (mut workers, mut killed) = (Vec::from([(); 3].map(|()| pool.worker(SLOTS))), BTreeSet::new());
    let (mut moment, mut work_at_crash) = (0, None);
    loop {
        moment += random.usize(all_work / 40..all_work / 12);
        if moment >= all_work {
            break;
        }
        until("more work is done", async || pool.progress() >= moment).await;
        if moment > all_work / 3 && work_at_crash.is_none() {
            work_at_crash = Some(pool.progress());
            assert!(Command::new(service("POSTGRES_RESTART")).status().unwrap().success());
            continue;
        }
        assert!(workers.iter_mut().all(|worker| worker.is_alive()), "a worker ended by itself");
        // One that has just worked, and so probably still does.
        let busy = pool.trace().iter().nth_back(random.usize(..20)).map(Line::process);
        let victim = workers.iter().position(|worker| Some(worker.id()) == busy);
        killed.insert(workers.swap_remove(victim.unwrap_or(0)).id());
        workers.push(pool.worker(SLOTS));
    }
    replica.all_succeed(&runs).await;
    unbroken.assert_matches(&pool, pool.trace(), &runs).await;

    let trace = pool.trace();
    let cut: Vec<_> = cut_off(&trace).filter(|line| killed.contains(&line.process())).collect();
    let hits = cut.iter().map(|line| line.process()).collect::<BTreeSet<_>>().len();
    let mut hands = BTreeMap::<_, BTreeSet<_>>::new();
    for line in &trace {
        hands.entry(&line.thread).or_default().insert(line.process());
    }
    let moved = hands.values().filter(|workers| workers.len() > 1).count();
    let work_at_crash = work_at_crash.unwrap();
    println!(
        "{} kills, of which {hits} cut off {} tasks; {moved} runs changed workers; Postgres crashed after \
         {work_at_crash} of {all_work} tasks",
        killed.len(),
        cut.len()
    );
    assert!(hits >= 3 && moved >= 10 && work_at_crash < all_work, "the faults missed the runs");
}

#[tokio::test]
#[ignore = "needs tests/services.sh"]
async fn a_killed_replica_loses_no_run_that_it_accepted() {
    let (pool, unbroken) = (Pool::new(30), Unbroken::new(&["a", "b"], 1).await);
    let (doomed, other, worker) = (pool.replica(), pool.replica(), pool.worker(4));
    let hold = pool.hold(&worker);
    let threads = join_all((0..8).map(|_| doomed.thread())).await;
    let first = join_all(threads.iter().map(|thread| doomed.start(thread, errand("a", 1)))).await;
    until("the slots are full", async || pool.held(&worker) == 4).await;
    let second = join_all(threads.iter().map(|thread| doomed.start(thread, errand("b", 1)))).await;
    // Some runs work, some wait for a slot, and some wait for their thread.
    drop(doomed);

    let mut stream = other.get(&format!("{}/stream", second[0])).await;
    drop(hold);
    let events = stream.events().await;
    let last = events.iter().rfind(|event| event.name == "values").unwrap();
    assert_eq!(last.data["log"].as_array().unwrap().len(), unbroken.work);
    other.all_succeed(&[first, second].concat()).await;
    unbroken.assert_matches(&pool, pool.trace(), &threads).await;
    assert_eq!(pool.trace().len(), 2 * threads.len() * unbroken.work, "some work ran twice");
}
