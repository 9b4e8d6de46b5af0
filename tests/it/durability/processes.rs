//! Eight processes on one file.

use deepgraph_tests::workloads::graphs::{STEPS, looping};

use super::support::*;

const EIGHT: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

#[tokio::test]
async fn on_different_threads_all_finish_while_a_reader_sees_whole_steps() {
    let (_folder, path) = scratch();
    let mut workers = EIGHT.map(|thread| Worker::start(Workload::Loop, &path, thread));
    assert!(workers[0].reaches("opened"));
    let viewer = Sqlite::builder(&path).read_only(true).open().await.unwrap();
    let (graph, mut seen) = (looping().unwrap().with_checkpointer(viewer), [0; 8]);
    loop {
        let have_ended = workers.iter_mut().all(|worker| worker.child.try_wait().unwrap().is_some());
        for (thread, seen) in EIGHT.iter().zip(&mut seen) {
            match graph.thread(*thread).state().await {
                Ok(Snapshot { state, .. }) => {
                    assert!(state.count >= *seen && state.log.len() == state.count as usize, "{state:?}");
                    *seen = state.count;
                }
                Err(error) => assert_eq!((error.kind(), *seen), (ErrorKind::UnknownThread, 0), "{error}"),
            }
        }
        if have_ended {
            break;
        }
    }
    let expected = unbroken(Workload::Loop).await;
    for (worker, thread) in workers.iter_mut().zip(EIGHT) {
        assert_eq!(worker.succeeds().tasks().count(), STEPS as usize);
        assert_eq!(ending(&path, thread).await, expected);
    }
    assert_eq!(seen, [STEPS; 8]);
}

#[tokio::test]
async fn on_one_thread_one_wins_and_the_others_are_told_that_it_is_busy() {
    let (_folder, path) = scratch();
    for round in 1..=3 {
        let workers = EIGHT.map(|_| Worker::start("gate", &path, "t"));
        let mut winners = Vec::new();
        // The winner holds the thread until its input ends.
        for mut worker in workers {
            if worker.reaches("task") {
                winners.push(worker);
            } else {
                worker.fails(&["has another writer", "(Busy)"]);
            }
        }
        assert_eq!(winners.len(), 1);
        winners[0].succeeds();
        assert_eq!(ending(&path, "t").await.values["count"], round);
    }
    let runs = Archive::new(Sqlite::open(&path).await.unwrap()).runs("t").await.unwrap();
    assert_eq!(runs.iter().map(|run| run.status).collect::<Vec<_>>(), [Status::Done; 3]);
}

#[tokio::test]
async fn on_one_thread_those_that_wait_each_build_on_the_last() {
    let (_folder, path) = scratch();
    let mut workers = EIGHT.map(|_| Worker::start("queue", &path, "t"));
    workers.iter_mut().for_each(|worker| drop(worker.child.stdin.take()));
    for worker in &mut workers {
        worker.succeeds();
    }
    let log: Vec<_> = (0..8).map(|count| format!("done:{count};")).collect();
    assert_eq!(ending(&path, "t").await.values["log"], json!(log));
}
