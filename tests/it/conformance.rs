//! The cases recorded from LangGraph.

use deepgraph_tests::conformance::{Case, Storage, observe};
use futures::StreamExt;

async fn all_cases_pass(storage: Storage) {
    let lines = include_str!("../conformance/engine/cases.jsonl").lines();
    let cases: Vec<Case> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 337);
    let storage = &storage;
    let checks = futures::stream::iter(&cases).map(|case| async move {
        let observed =
            observe(case, storage.clone()).await.unwrap_or_else(|error| panic!("{}: {error}", case.name));
        assert_eq!(observed, case.expected, "{}", case.name);
    });
    checks.buffer_unordered(8).count().await;
}

#[tokio::test]
async fn on_sqlite() {
    all_cases_pass(Storage::Sqlite).await;
}

#[tokio::test(start_paused = true)]
async fn in_memory() {
    all_cases_pass(Storage::Memory).await;
}
