//! Crons, webhooks and the expiry of threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use axum::http::{HeaderMap, StatusCode, Uri};
use graph_checkpoint::Memory;
use graph_core::store::{RESERVED, Search};
use graph_core::wire::{JsonGraph, Start};
use graph_core::{Archive, Store};
use graph_server::{Caller, Credentials, Denied, Server};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::support::{Client, TestServer, form, free, gated, in_time, until, with};

const EACH_SECOND: &str = "* * * * * *";

/// Answers with `status`, and with a `Location` that must not be followed.
struct Receiver {
    url: String,
    status: Arc<AtomicU16>,
    posts: mpsc::UnboundedReceiver<(HeaderMap, Value)>,
}

impl Receiver {
    async fn start(status: u16) -> Self {
        let (status, (sender, posts)) = (Arc::new(AtomicU16::new(status)), mpsc::unbounded_channel());
        let answer = status.clone();
        let receive = move |uri: Uri, headers: HeaderMap, body: String| {
            let status = StatusCode::from_u16(answer.load(Ordering::SeqCst)).unwrap();
            let body = if uri.path() == "/hook" { serde_json::from_str(&body).unwrap() } else { Value::Null };
            let _ = sender.send((headers, body));
            std::future::ready((status, [("location", "/elsewhere")]))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        Self { url, status, posts }
    }

    async fn next(&mut self) -> (HeaderMap, Value) {
        in_time(self.posts.recv()).await.unwrap()
    }

    fn told_of(&self, run: Value) -> Value {
        with(run, json!({ "webhook": self.url }))
    }
}

fn signing(server: Server) -> Server {
    server.webhook_secret("a secret of the tests").allow_webhook_host("127.0.0.1")
}

fn cron(schedule: &str, run: Value) -> Value {
    with(run, json!({ "schedule": schedule }))
}

fn path_of(cron: &Value) -> String {
    format!("/runs/crons/{}", cron["cron_id"].as_str().unwrap())
}

async fn patch(client: &Client, path: &str, body: Value) -> Value {
    client.send("PATCH", path, body.to_string()).await.ok().await
}

async fn until_gone(client: &Client, path: &str) {
    until(async || client.get(path).await.status == 404).await;
}

#[tokio::test]
async fn a_webhook_outlasts_its_server_and_follows_no_redirect() {
    let (database, mut receiver) = (Memory::new(), Receiver::start(307).await);
    let server = TestServer::on(database.clone(), signing).await;
    let run = server.call("/runs", receiver.told_of(free("a", 1))).await;
    let (headers, first) = receiver.next().await;
    assert_eq!(headers["webhook-id"], run["run_id"].as_str().unwrap());
    assert_eq!((&first["status"], &first["values"]["log"]), (&json!("success"), &json!(["a1"])));
    until(async || server.get("/metrics").await.text().await.contains(r#"outcome="retried""#)).await;
    server.stop().await;
    while let Ok((_, again)) = receiver.posts.try_recv() {
        assert_eq!(again, first);
    }

    receiver.status.store(204, Ordering::SeqCst);
    let _server = TestServer::on(database.clone(), signing).await;
    assert_eq!(receiver.next().await.1, first);
    until(async || database.search(Search::within(&[RESERVED, "deliveries"])).await.unwrap().is_empty())
        .await;
}

#[tokio::test]
async fn a_webhook_tells_of_a_failure_and_of_a_cancellation() {
    let (server, mut receiver) = (TestServer::with(signing).await, Receiver::start(200).await);
    let thread = server.thread().await;
    server.start(&thread, receiver.told_of(free("fail", 1))).await;
    let (_, failed) = receiver.next().await;
    assert_eq!((&failed["error"]["error"], &failed["values"]), (&json!("FAILED"), &Value::Null));
    assert_eq!(server.read(&thread).await["status"], "error");

    let run = server.start(&thread, receiver.told_of(gated("a", 1))).await;
    server.post(&format!("{run}/cancel"), json!({})).await;
    assert_eq!(receiver.next().await.1["status"], "interrupted");
}

#[tokio::test]
async fn a_webhook_needs_a_secret_and_a_public_address() {
    let receiver = Receiver::start(200).await;
    let unsigned = TestServer::with(|server| server.allow_webhook_host("127.0.0.1")).await;
    let guarded = TestServer::with(|server| server.webhook_secret("a secret of the tests")).await;
    for (server, named) in [(&unsigned, "no secret"), (&guarded, "not public")] {
        let run = receiver.told_of(free("a", 1));
        for (path, body) in [("/runs", run.clone()), ("/runs/crons", cron(EACH_SECOND, run))] {
            let (status, why) = server.post(path, body).await.refusal().await;
            assert!(status == 422 && why.contains(named), "{status} {why}");
        }
    }
}

#[tokio::test]
async fn a_cron_runs_for_its_owner_at_each_due_time_and_is_private() {
    let users = |server: Server| {
        signing(server).authenticate(|credentials: Credentials| {
            std::future::ready(
                credentials.tokens().pop().map(Caller::new).ok_or_else(|| Denied::unknown("who?")),
            )
        })
    };
    let (server, mut receiver) = (TestServer::with(users).await, Receiver::start(200).await);
    let (ada, bob) = (server.with("x-api-key", "ada"), server.with("x-api-key", "bob"));
    let run = with(receiver.told_of(free("a", 1)), json!({ "on_run_completed": "keep" }));
    let made = ada.call("/runs/crons", cron(EACH_SECOND, run)).await;
    let (first, second) = (receiver.next().await.1, receiver.next().await.1);
    assert_eq!((&first["owner"], &first["metadata"]["cron_id"]), (&json!("ada"), &made["cron_id"]));
    assert_ne!(first["metadata"]["scheduled_at"], second["metadata"]["scheduled_at"]);
    let thread = format!("/threads/{}", first["thread_id"].as_str().unwrap());
    assert_eq!(ada.values(&thread).await["log"], json!(["a1"]));

    assert_eq!(bob.get(&thread).await.status, 404);
    assert_eq!(bob.call("/runs/crons/search", json!({})).await, json!([]));
    for method in ["GET", "PATCH", "DELETE"] {
        assert_eq!(bob.send(method, &path_of(&made), "").await.status, 404);
    }
    assert_eq!(patch(&ada, &path_of(&made), json!({ "enabled": false })).await["next_run_date"], Value::Null);
    assert_eq!(ada.call("/runs/crons/count", json!({ "assistant_id": "steps", "enabled": false })).await, 1);
}

#[tokio::test]
async fn a_cron_is_checked_and_admitted_before_it_is_saved() {
    let server = TestServer::new().await;
    let yearly = cron("0 9 1 1 *", json!({ "assistant_id": "form", "input": { "text": "a secret" } }));
    for (more, named) in [
        (json!({ "schedule": "often" }), "`schedule`"),
        (json!({ "schedule": "0 0 30 2 *" }), "no time in the future"),
        (json!({ "timezone": "Mars/Olympus" }), "`timezone`"),
        (json!({ "end_time": "soon" }), "`end_time`"),
        (json!({ "input": { "text": "bad" } }), "that is bad"),
        (json!({ "input": null }), "`input`"),
        (json!({ "interrupt_before": ["tock"] }), "tock"),
        (json!({ "command": {} }), "`command`"),
    ] {
        let (status, why) = server.post("/runs/crons", with(yearly.clone(), more)).await.refusal().await;
        assert!(status == 422 && why.contains(named), "{named}: {status} {why}");
    }
    let made = server.call("/runs/crons", with(yearly, json!({ "timezone": "Asia/Kolkata" }))).await;
    assert_eq!(made["payload"]["input"], json!({ "text": "a ***!" }));
    assert!(made["next_run_date"].as_str().unwrap().ends_with("-01-01T03:30:00.000+00:00"), "{made}");

    let ended = patch(&server, &path_of(&made), json!({ "end_time": "2020-01-01T00:00:00" })).await;
    assert_eq!(ended["next_run_date"], Value::Null);
    assert!(patch(&server, &path_of(&made), json!({ "end_time": null })).await["next_run_date"].is_string());
}

#[tokio::test]
async fn a_thread_expires_with_its_runs_and_crons_but_not_while_it_runs() {
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| server).await;
    let (busy, idle, brief) =
        (server.thread().await, server.thread().await, json!({ "ttl": { "ttl": 0.0001 } }));
    server.call(&format!("{idle}/runs/wait"), free("a", 1)).await;
    server.call(&format!("{idle}/runs/crons"), cron("0 9 1 1 *", free("a", 1))).await;
    let run = server.start_one_step(&busy, gated("a", 2)).await;
    for thread in [&busy, &idle] {
        server.send("PATCH", thread, brief.to_string()).await;
    }
    until_gone(&server, &idle).await;
    assert_eq!(server.read(&run).await["status"], "running");
    assert_eq!(server.read(&format!("{busy}?include=ttl")).await["ttl"]["strategy"], "delete");

    server.allow(1);
    until_gone(&server, &busy).await;
    let is_left = async |kind| !database.search(Search::under(&[RESERVED, kind])).await.unwrap().is_empty();
    until(async || !is_left("lifetimes").await).await;
    for kind in ["runs", "crons", "thread-crons"] {
        assert!(!is_left(kind).await, "{kind}");
    }
}

#[tokio::test]
async fn the_servers_lifetime_spares_other_programs_threads_and_those_with_their_own() {
    let database = Memory::new();
    let graph = JsonGraph::from(form()).with_checkpointer(database.clone()).thread("of a program");
    graph.run(graph.prepare(Start::new().input(json!({}))).await.unwrap()).await.unwrap();
    let server = TestServer::on(database.clone(), |server| server).await;
    let (plain, trimmed) = (server.thread().await, server.thread().await);
    for thread in [&plain, &trimmed] {
        server.call(&format!("{thread}/runs/wait"), free("a", 3)).await;
    }
    patch(&server, &trimmed, json!({ "ttl": { "ttl": 0.0001, "strategy": "keep_latest" } })).await;
    server.stop().await;

    let ttl = std::time::Duration::from_millis(1);
    let server = TestServer::on(database.clone(), |server| server.thread_ttl(ttl)).await;
    until_gone(&server, &plain).await;
    let history = format!("{trimmed}/history");
    until(async || server.call(&history, json!({})).await.as_array().unwrap().len() == 1).await;
    // A later sweep takes this one, so the first has ended by then.
    until_gone(&server, &server.thread().await).await;
    assert_eq!(server.values(&trimmed).await["log"], json!(["a3", "a2", "a1"]));
    assert!(Archive::new(database).thread("of a program").await.unwrap().is_some());
}
