//! A server is upgraded with runs in its database, so these stored forms must stay readable.

use graph_checkpoint::Memory;
use graph_core::housekeeping::IfExists;
use graph_core::store::RESERVED;
use graph_core::{Archive, Store};
use serde_json::{Map, Value, json};

use crate::support::{TestServer, with};

/// The id of the graph `steps`. Runs and threads are saved with it, and clients keep it.
const STEPS: &str = "e8f1ef17-716b-8789-8188-7d45c0a1918a";

pub(crate) fn run_id(number: u8) -> String {
    format!("01900000-0000-7000-8000-0000000000{number:02x}")
}

/// A run in the thread `t`.
pub(crate) fn info(run: &str, status: &str) -> Value {
    json!({
        "run_id": run, "thread_id": "t", "assistant_id": STEPS, "status": status, "metadata": {},
        "kwargs": { "stream_mode": ["values"], "stream_subgraphs": false, "stream_resumable": true },
        "multitask_strategy": "enqueue", "error": null,
        "created_at": "2026-01-01T00:00:00.000+00:00", "updated_at": "2026-01-01T00:00:00.000+00:00",
    })
}

/// `record`, with a field that this release does not know.
pub(crate) fn grown(record: Value) -> Value {
    with(record, json!({ "from_a_later_release": true }))
}

/// Two steps of `steps`, as text.
pub(crate) fn job(run: &str, place: u64, tag: &str) -> String {
    let config = json!({ "configurable": {}, "metadata": {}, "tags": [], "context": null });
    let terms = json!({
        "graph": "steps", "config": grown(config), "recursion_limit": 9, "concurrency": 1,
        "saves_only_at_exit": false, "is_temporary": false, "not_before_ms": 0,
    });
    let writes = json!([{ "channel": "tag", "value": tag }, { "channel": "left", "value": 2 }]);
    grown(json!({
        "info": grown(info(run, "pending")), "place": place, "terms": grown(terms),
        "start": { "input": true, "writes": writes },
    }))
    .to_string()
}

#[tokio::test]
async fn what_the_first_release_left_is_read_and_carried_on() {
    let database = Memory::new();
    Archive::new(database.clone()).create("t", Map::new(), IfExists::Keep).await.unwrap();
    let [failed, last, cancelled, first] = [1, 2, 3, 4].map(run_id);
    let failure = json!({ "error": { "error": "STEP_LIMIT", "message": "why" } });
    let finished = with(info(&failed, "error"), failure);
    let record = grown(json!({ "info": grown(finished.clone()), "checkpoint": null }));
    database.put(&[RESERVED, "runs", "t"], "fe6fffffffff8fff7ffffffffffffffe", record).await.unwrap();
    for (run, place, tag, stop) in
        [(&first, 0, "a", None), (&cancelled, 1, "b", Some("rollback")), (&last, 2, "c", None)]
    {
        let queued = grown(json!({ "job": job(run, place, tag), "stop": stop, "deaths": 1 }));
        database.put(&[RESERVED, "queue"], run, queued).await.unwrap();
    }

    let server = TestServer::on(database, |server| server).await;
    assert_eq!(server.read("/assistants/steps").await["assistant_id"], STEPS);
    assert_eq!(server.join(&format!("/threads/t/runs/{last}")).await["log"], json!(["a2", "a1", "c2", "c1"]));
    assert_eq!(server.read(&format!("/threads/t/runs/{failed}")).await, finished);
    assert_eq!(server.get(&format!("/threads/t/runs/{cancelled}")).await.status, 404);
}
