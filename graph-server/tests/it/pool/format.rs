//! A pool is upgraded one process at a time, with runs in its queue. So these forms must stay readable, and a process
//! must bear with what a later release has added to them.

use std::time::Duration;

use graph_core::housekeeping::IfExists;
use graph_core::storage::Relay;
use graph_core::store::RESERVED;
use graph_core::{Archive, Store};
use serde_json::{Map, Value, json};

use super::Pool;
use crate::format::{grown, info, job, run_id};
use crate::support::{free, named, with};

const LINES: [&str; 2] = [RESERVED, "lines"];

/// A run that no worker has begun.
fn waiting(run: &str) -> Value {
    grown(json!({
        "info": info(run, "pending"), "job": "key", "is_temporary": false, "not_before_ms": 0,
        "is_heard": false, "stop": null, "verdict": null,
        "attempts": grown(json!({ "newest": 0, "holder": null, "begun": 0, "deaths": 0, "outages": 0 })),
    }))
}

async fn pool_with(runs: Value) -> Pool {
    let pool = Pool::new();
    Archive::new(pool.database.clone()).create("t", Map::new(), IfExists::Keep).await.unwrap();
    pool.database.put(&LINES, "t", grown(json!({ "runs": runs }))).await.unwrap();
    pool
}

#[tokio::test]
async fn runs_that_the_first_release_left_are_finished() {
    let [decided, next] = [1, 2].map(run_id);
    let first = json!({
        "info": info(&decided, "running"), "job": "gone", "is_temporary": false, "not_before_ms": 0,
        "is_heard": true, "stop": "interrupt",
        "attempts": { "newest": 0, "holder": null, "begun": 1, "deaths": 1, "outages": 1 },
        "verdict": grown(json!({
            "run": { "info": info(&decided, "interrupted"), "checkpoint": null },
            "is_rolled_back": false, "remains": null,
        })),
    });
    let pool = pool_with(json!([first, waiting(&next)])).await;
    let shelved = grown(json!({ "text": job(&next, 0, "a") }));
    pool.database.put(&[RESERVED, "jobs", "t"], "key", shelved).await.unwrap();

    let server = pool.replica().await;
    pool.hire().await;
    assert_eq!(server.join(&format!("/threads/t/runs/{next}")).await["log"], json!(["a2", "a1"]));
    assert_eq!(server.read(&format!("/threads/t/runs/{decided}")).await, info(&decided, "interrupted"));
}

#[tokio::test]
async fn an_edit_of_a_line_keeps_what_a_later_release_put_in_it() {
    let entry = waiting(&run_id(1));
    let pool = pool_with(json!([entry])).await;
    pool.replica().await.start("/threads/t", free("b", 1)).await;

    let line = pool.database.get(&LINES, "t").await.unwrap().unwrap().value;
    assert_eq!(line["runs"][1]["info"]["status"], "pending");
    assert_eq!((&line["runs"][0], &line["from_a_later_release"]), (&entry, &json!(true)));
}

#[tokio::test]
async fn a_temporary_runs_events_and_ending_are_read_as_the_first_release_wrote_them() {
    let (pool, run) = (Pool::new(), run_id(1));
    let remains = grown(json!({
        "run": { "info": info(&run, "success"), "checkpoint": "3" },
        "is_paused": false, "interrupts": [], "output": { "tag": "a" },
    }));
    pool.database.put(&[RESERVED, "remains"], &run, json!({ "text": remains.to_string() })).await.unwrap();
    let frame = |number: u64| {
        let text = format!("event: values\ndata: {number}\nid: 1-{number}\n\n");
        grown(
            json!({ "number": number, "mode": "values", "is_state": true, "is_ending": false, "text": text }),
        )
    };
    let told = grown(json!({ "topic": "text", "text": "{}" }));
    let bulletin = json!({ "attempt": 1, "is_heard": true, "frames": [frame(1)], "events": [[1, told]] });
    let closing = grown(json!({ "frames": [frame(2)], "last_state": 1 }));
    let body = grown(with(bulletin, json!({ "closing": closing }))).to_string();
    pool.database.publish(&format!("run/{run}"), vec![body], Duration::from_secs(600)).await.unwrap();

    let (server, path) = (pool.replica().await, format!("/threads/t/runs/{run}"));
    assert_eq!(server.join(&path).await, json!({ "tag": "a" }));
    let events = server.with("last-event-id", "-1").get(&format!("{path}/stream")).await.events().await;
    assert_eq!(named(&events, "values"), json!([1, 2]));
}
