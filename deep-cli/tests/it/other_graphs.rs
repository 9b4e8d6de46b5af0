//! A database written by a graph that the program has never seen.

use graph_checkpoint::Sqlite;
use graph_core::{Graph, START, State, StateGraph};
use serde_json::json;

use crate::support::*;

#[derive(Clone, Default, State)]
struct Count {
    n: u32,
}

fn doubler(sqlite: &Sqlite) -> Graph<Count> {
    let graph = StateGraph::<Count>::new().name("doubler").edge(START, "double");
    let graph = graph.node("double", |count, _| async move { Ok(Count::update().n(count.n * 2)) });
    graph.compile().unwrap().with_checkpointer(sqlite.clone())
}

/// The thread `t` has a second branch from checkpoint 1.
async fn with_branches() -> User {
    let user = User::new([]);
    let sqlite = Sqlite::open(user.path("g.db")).await.unwrap();
    let thread = doubler(&sqlite).thread("t");
    thread.run(Count::update().n(1)).await.unwrap();
    thread.fork(&"1".parse().unwrap(), Count::update().n(5)).await.unwrap();
    thread.resume().await.unwrap();
    sqlite.close().await.unwrap();
    user
}

#[tokio::test]
async fn reading_shows_its_branches_and_changes_nothing() {
    let user = with_branches().await;
    let before = std::fs::read(user.path("g.db")).unwrap();
    assert_eq!(column(&user.json(&["threads", "--db", "g.db"]), "/graph"), json!(["doubler"]));
    assert_eq!(
        column(&user.json(&["history", "--db", "g.db"]), "/parent"),
        json!([null, "0", "1", "1", "3"])
    );
    assert_in_order(
        &user.exits(0, &["history", "--db", "g.db"]).stdout,
        &["\n2 ", "a branch from 1\n3 ", "fork"],
    );
    let shown = user.json(&["show", "--db", "g.db"]);
    assert_eq!(shown["values"], json!({ "n": 10 }));
    assert_eq!(shown["usage"], json!({ "input_tokens": 0, "output_tokens": 0, "total_tokens": 0 }));
    assert!(std::fs::read(user.path("g.db")).unwrap() == before);
    assert_eq!(user.files_in(""), ["g.db"]);
}

#[tokio::test]
async fn its_own_program_carries_a_fork_on() {
    let user = with_branches().await;
    user.exits(0, &["fork", "--db", "g.db", "--at", "1", "--to", "u", "--set", r#"{"n": 21}"#]);
    let sqlite = Sqlite::open(user.path("g.db")).await.unwrap();
    assert_eq!(doubler(&sqlite).thread("u").resume().await.unwrap().state.n, 42);
}

#[tokio::test]
async fn the_agent_does_not_run_on_its_thread() {
    let user = with_branches().await;
    let before = user.json(&["threads", "--db", "g.db"]);
    user.exits(2, &["run", "--db", "g.db", "--thread", "t", "Hi"]).complains(&["`doubler`", "--thread"]);
    user.exits(2, &["resume", "--db", "g.db"]).complains(&["`doubler`", "--thread"]);
    assert_eq!(user.json(&["threads", "--db", "g.db"]), before);
}
