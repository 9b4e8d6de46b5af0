//! How many runs a single server takes.

use serde_json::json;

use crate::support::{TestServer, free, gated, until, with};

#[tokio::test]
async fn beyond_the_bounds_it_is_429_and_nothing_is_left_behind() {
    let server = TestServer::with(|server| server.max_running(2).max_queued(1)).await;
    let mut runs = Vec::new();
    for _ in 0..3 {
        runs.push(server.start("", with(gated("a", 1), json!({ "on_completion": "keep" }))).await);
    }
    let full = server.post("/runs", gated("a", 1)).await;
    assert_eq!((full.status, &*full.header("retry-after")), (429, "1"));
    until(async || server.read(&runs[1]).await["status"] == "running").await;
    assert_eq!(server.read(&runs[2]).await["status"], "pending");
    assert_eq!(server.call("/threads/count", json!({})).await, 3);

    server.allow(3);
    for run in &runs {
        assert_eq!(server.join(run).await["log"], json!(["a1"]));
    }
    // One thread's queue cannot take the places of runs that could start.
    let thread = server.thread().await;
    server.start_one_step(&thread, gated("a", 2)).await;
    server.start(&thread, free("b", 1)).await;
    assert_eq!(server.post(&format!("{thread}/runs"), free("c", 1)).await.status, 429);
    assert_eq!(server.call("/runs/wait", free("d", 1)).await["log"], json!(["d1"]));
}
