//! A pool is upgraded with runs in its queue, so these stored forms must stay readable.

use graph_core::Archive;
use graph_core::Store;
use graph_core::housekeeping::IfExists;
use graph_core::store::RESERVED;
use serde_json::{Map, json};

use super::Pool;

#[tokio::test]
async fn runs_that_the_first_release_left_are_finished() {
    let (pool, thread) = (Pool::new(), "t");
    let [decided, waiting] = [1, 2].map(|number| format!("01900000-0000-7000-8000-00000000000{number}"));
    let info = |run: &str, status: &str| {
        json!({
            "run_id": run, "thread_id": thread, "assistant_id": "steps", "status": status, "metadata": {},
            "kwargs": { "stream_mode": ["values"], "stream_subgraphs": false, "stream_resumable": false },
            "multitask_strategy": "enqueue", "created_at": "2026-01-01T00:00:00Z", "updated_at": "2026-01-01T00:00:00Z",
        })
    };
    let line = json!({ "runs": [
        {
            "info": info(&decided, "running"), "job": "first", "is_temporary": false, "not_before_ms": 0,
            "is_heard": true, "stop": "interrupt",
            "attempts": { "newest": 0, "holder": null, "begun": 1, "deaths": 1, "outages": 1 },
            "verdict": {
                "run": { "info": info(&decided, "interrupted"), "checkpoint": null },
                "is_rolled_back": false, "remains": null,
            },
        },
        {
            "info": info(&waiting, "pending"), "job": "second", "is_temporary": false, "not_before_ms": 0,
            "is_heard": false, "stop": null, "verdict": null,
            "attempts": { "newest": 0, "holder": null, "begun": 0, "deaths": 0, "outages": 0 },
        },
    ] });
    let job = json!({
        "info": info(&waiting, "pending"), "place": 0,
        "terms": {
            "graph": "steps", "config": { "configurable": {}, "metadata": {}, "tags": [], "context": null },
            "recursion_limit": null, "concurrency": null, "saves_only_at_exit": false, "is_temporary": false,
            "not_before_ms": 0,
        },
        "start": { "input": true, "writes": [{ "channel": "tag", "value": "a" }, { "channel": "left", "value": 2 }] },
    });
    Archive::new(pool.database.clone()).create(thread, Map::new(), IfExists::Keep).await.unwrap();
    pool.database
        .put(&[RESERVED, "jobs", thread], "second", json!({ "text": job.to_string() }))
        .await
        .unwrap();
    pool.database.put(&[RESERVED, "lines"], thread, line).await.unwrap();

    let server = pool.replica().await;
    pool.hire().await;
    assert_eq!(server.join(&format!("/threads/t/runs/{waiting}")).await["log"], json!(["a2", "a1"]));
    assert_eq!(server.read(&format!("/threads/t/runs/{decided}")).await, info(&decided, "interrupted"));
}
