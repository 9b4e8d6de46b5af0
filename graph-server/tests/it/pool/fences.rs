//! A worker that freezes between testing that it holds its run and writing.
//!
//! Each case is tried at every moment of the worker's. Without a fence it must go wrong at some, which shows that the
//! moments include the one that matters.

use std::sync::Arc;

use futures::future::join_all;
use graph_core::{Checkpointer, START, State, StateGraph, Store, ThreadId};
use graph_server::Server;
use graph_server::dispatch::{Performed, Performer};
use serde_json::json;

use super::process::{Fault, Process};
use super::{Pool, attempt, spawn};
use crate::support::{TestServer, in_time, until};

#[derive(Clone, Default, State)]
struct Note {
    text: String,
}

/// Its one node writes `name` to the store, and then waits at the pool's gate.
fn server(pool: &Pool, process: &Process, name: &'static str) -> Server {
    let gate = pool.gate.clone();
    let graph = StateGraph::<Note>::new().node("put", move |_, context| {
        let gate = gate.clone();
        async move {
            context.store()?.put(&["notes"], "n", json!({ "by": name })).await?;
            drop(gate.acquire().await?);
            Ok(Note::update().text(name))
        }
    });
    pool.server_in(process).graph("note", graph.edge(START, "put").compile().unwrap())
}

async fn worker(pool: &Pool, process: &Process, name: &'static str) -> Performer {
    let (graphs, options) = server(pool, process, name).repertoire();
    Performer::start(process.clone(), graphs, Arc::new(process.clone()), options).await.unwrap()
}

/// The second of three attempts freezes, and wakes while the third is at work. Gives whether it then took the thread
/// from the third, and whether its write to the store landed.
async fn harm(moment: usize, has_fence: bool) -> (bool, bool) {
    let pool = Pool::new();
    let mut sleeper = pool.process();
    sleeper.has_fence = has_fence;
    let first = worker(&pool, &pool.process(), "first").await;
    let second = worker(&pool, &sleeper, "second").await;
    let third = worker(&pool, &pool.process(), "third").await;
    let replica = TestServer::serve(server(&pool, &pool.process(), "replica")).await;
    let thread = replica.thread().await;
    let run = replica.start(&thread, json!({ "assistant_id": "note", "input": {} })).await;
    let is_by = async |name: &str| {
        pool.database.get(&["notes"], "n").await.unwrap().is_some_and(|item| item.value["by"] == name)
    };

    let _first = spawn(&first, attempt(&run, 1));
    until(async || is_by("first").await).await;
    sleeper.suffer(Fault::Freeze, moment);
    let frozen = spawn(&second, attempt(&run, 2));
    tokio::select! {
        () = sleeper.struck() => {}
        () = until(async || is_by("second").await) => {}
    }
    let last = spawn(&third, attempt(&run, 3));
    until(async || is_by("third").await).await;
    sleeper.recover();
    assert!(matches!(in_time(frozen).await.unwrap(), Performed::Again(_)), "{moment}");

    let id = ThreadId::from(&thread["/threads/".len()..]);
    let harm = (!pool.database.is_claimed(&id).await.unwrap(), is_by("second").await);
    pool.gate.add_permits(9);
    assert_eq!(in_time(last).await.unwrap(), Performed::Ended, "{moment}");
    assert_eq!(replica.values(&thread).await["text"], "third", "{moment}");
    harm
}

async fn harm_at_any_moment(has_fence: bool) -> (bool, bool) {
    let harms = join_all((0..80).map(|moment| harm(moment, has_fence))).await;
    (harms.iter().any(|harm| harm.0), harms.iter().any(|harm| harm.1))
}

#[tokio::test]
async fn a_worker_that_wakes_neither_unseats_its_successor_nor_writes_to_the_store() {
    assert_eq!(harm_at_any_moment(true).await, (false, false));
    assert_eq!(harm_at_any_moment(false).await, (true, true));
}
