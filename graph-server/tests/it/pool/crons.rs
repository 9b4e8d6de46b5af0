//! A due time starts one run, wherever the server that had it stopped.

use std::time::Duration;

use futures::future::join_all;
use graph_checkpoint::Memory;
use graph_core::housekeeping::IfExists;
use graph_core::storage::now_ms;
use graph_core::store::RESERVED;
use graph_core::{Archive, Store};
use graph_server::Server;
use serde_json::{Map, Value, json};

use super::Pool;
use super::process::Fault;
use crate::support::{TestServer, until};

const CRONS: [&str; 2] = [RESERVED, "crons"];

/// A cron of the thread `t` with one due time, in its first stored form.
async fn store_due_cron(database: &Memory, at_ms: u64) {
    let thread = Archive::new(database.clone()).create("t", Map::new(), IfExists::Keep).await.unwrap();
    let cron = json!({
        "id": "c", "thread": ["t", thread.created_ms], "assistant": "steps", "schedule": "* * * * *",
        "is_enabled": true, "next_ms": at_ms, "end_ms": at_ms, "payload": { "input": { "tag": "a", "left": 1 } },
    });
    database.put(&CRONS, "c", json!({ "text": cron.to_string() })).await.unwrap();
    database.put(&[RESERVED, "agenda", "crons"], &format!("{at_ms:020}/c"), json!({})).await.unwrap();
}

async fn stored_cron(database: &Memory) -> Value {
    serde_json::from_str(database.get(&CRONS, "c").await.unwrap().unwrap().value["text"].as_str().unwrap())
        .unwrap()
}

#[tokio::test]
async fn a_replica_that_wakes_after_a_takeover_starts_no_second_run_wherever_it_froze() {
    let case = async |moment| {
        let pool = Pool::new();
        store_due_cron(&pool.database, now_ms() - 1).await;
        let mut sleeper = pool.process();
        sleeper.reconcile_interval = Duration::from_secs(3600);
        let stale = TestServer::serve(pool.server_in(&sleeper)).await;
        sleeper.suffer(Fault::Freeze, moment);
        let has_passed = until(async || stored_cron(&pool.database).await["next_ms"].is_null());
        tokio::select! {
            () = sleeper.struck() => {}
            () = has_passed => return false,
        }

        // As if its time were over.
        let mut cron = stored_cron(&pool.database).await;
        let was_due = !cron["next_ms"].is_null();
        if !cron["hold"].is_null() {
            cron["hold"]["until_ms"] = json!(0);
            pool.database.put(&CRONS, "c", json!({ "text": cron.to_string() })).await.unwrap();
        }
        let fresh = pool.replica().await;
        pool.hire().await;
        until(async || fresh.read("/threads/t/runs").await[0]["status"] == "success").await;

        sleeper.recover();
        // No timer is in the way of what it has left to do.
        for _ in 0..200 {
            tokio::task::yield_now().await;
        }
        assert_eq!(stale.read("/threads/t/runs").await.as_array().unwrap().len(), 1, "{moment}");
        was_due
    };
    let mut cases = Vec::new();
    for moment in 0..94_usize {
        cases.push(case(moment));
    }
    let was_due = join_all(cases).await;
    assert_eq!((was_due[0], was_due[93]), (true, false));
}

#[tokio::test(start_paused = true)]
async fn a_single_server_with_nothing_planned_does_not_look_at_its_agenda() {
    let process = Pool::new().process();
    let _service = Server::new(process.clone()).start().await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    process.suffer(Fault::Freeze, 0);
    assert!(tokio::time::timeout(Duration::from_secs(3600), process.struck()).await.is_err());
}
