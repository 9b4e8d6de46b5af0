//! Server-sent events.

use std::sync::Arc;
use std::time::Duration;

use graph_core::{Context, Graph, NodeResult, START, State, StateGraph};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::support::{Event, TestServer, form, free, gated, in_time, named, until, with};

#[derive(Clone, Default, State)]
struct Flood {
    is_done: bool,
}

/// More than the sockets' own buffers hold, or than waits for a worker's relay.
const EVENTS: usize = if TestServer::IS_POOLED { 1200 } else { 3000 };

fn flood() -> Graph<Flood> {
    async fn pour(_: Arc<Flood>, context: Context) -> NodeResult<()> {
        for number in 0..EVENTS {
            context.emit((number, "x".repeat(8000))).await;
        }
        Ok(())
    }
    let graph = StateGraph::<Flood>::new().node("write", |_, _| async { Ok(Flood::update().is_done(true)) });
    graph.node("pour", pour).edge(START, "write").edge("write", "pour").compile().unwrap()
}

fn names(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| &*event.name).collect()
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_nothing_up_and_keeps_the_ending() {
    let server = TestServer::with(|server| server.graph("flood", flood()).stream_buffer_bytes(50_000)).await;
    let body = json!({ "assistant_id": "flood", "input": {}, "stream_mode": ["custom", "values"], "stream_resumable": true });
    let mut stream = server.post(&format!("{}/runs/stream", server.thread().await), body).await;
    server.join(&stream.header("content-location")).await;

    let replayed = server.with("last-event-id", "-1").get(&stream.header("location")).await.events().await;
    assert!(TestServer::IS_POOLED || replayed.len() < 12, "{}", replayed.len());
    for events in [stream.events().await, replayed] {
        let missed: u64 =
            named(&events, "missed").as_array().unwrap().iter().filter_map(|it| it["count"].as_u64()).sum();
        let got = events.iter().filter(|event| event.name != "missed").count();
        assert!(missed > 0);
        assert_eq!(missed as usize + got, EVENTS + 2, "all but `metadata` and `values` are custom");
        assert_eq!(named(&events, "values").as_array().unwrap().last().unwrap()["is_done"], true);
        assert_eq!(events.last().unwrap().data[0], EVENTS - 1);
    }
}

#[tokio::test]
async fn an_event_larger_than_the_buffer_gets_through() {
    let server = TestServer::with(|server| server.stream_buffer_bytes(10)).await;
    let events = server.post("/runs/stream", free("a", 50)).await.events().await;
    assert_eq!(events.last().unwrap().data["log"].as_array().unwrap().len(), 50);
}

#[tokio::test]
async fn a_rejoin_gives_exactly_what_follows_in_the_modes_asked_for() {
    let server = TestServer::new().await;
    let options = json!({ "stream_mode": ["custom", "updates"], "stream_resumable": true });
    let mut stream = server.post("/runs/stream", with(free("a", 3), options)).await;
    let (all, location) = (stream.events().await, stream.header("location"));
    assert_eq!(all.len(), 7);
    for (index, event) in all.iter().enumerate() {
        let rest =
            server.with("last-event-id", event.id.as_deref().unwrap()).get(&location).await.events().await;
        assert_eq!(rest, all[index + 1..]);
    }
    let custom = server
        .with("last-event-id", "-1")
        .get(&format!("{location}&stream_mode=custom"))
        .await
        .events()
        .await;
    assert_eq!(names(&custom), ["metadata", "custom", "custom", "custom"]);

    let unknown = format!("{}/runs/00000000-0000-0000-0000-000000000000", server.thread().await);
    assert_eq!(names(&server.get(&format!("{unknown}/stream")).await.events().await), ["error"]);
    assert_eq!(server.join(&unknown).await["__error__"]["error"], "NOT_FOUND");
}

#[tokio::test]
async fn leaving_cancels_a_run_only_if_asked() {
    let server = TestServer::new().await;
    let mut runs = Vec::new();
    for (route, on_disconnect) in [("stream", "continue"), ("stream", "cancel"), ("wait", "cancel")] {
        let body = with(gated("a", 1), json!({ "on_disconnect": on_disconnect }));
        runs.push(
            server
                .post(&format!("{}/runs/{route}", server.thread().await), body)
                .await
                .header("content-location"),
        );
    }
    for run in &runs[1..] {
        until(async || server.read(run).await["status"] == "interrupted").await;
    }
    server.allow(1);
    assert_eq!(server.join(&runs[0]).await["log"], json!(["a1"]));
}

#[tokio::test]
async fn tasks_and_checkpoints_agree_with_the_history() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    let body = with(free("a", 2), json!({ "stream_mode": ["tasks", "checkpoints", "debug"] }));
    let events = server.post(&format!("{thread}/runs/stream"), body).await.events().await;
    let mut history = server.call(&format!("{thread}/history"), json!({})).await.as_array().unwrap().clone();
    history.reverse();

    let checkpoints = named(&events, "checkpoints");
    assert_eq!(checkpoints.as_array().unwrap().len(), 4);
    for (streamed, saved) in checkpoints.as_array().unwrap().iter().zip(&history).skip(1) {
        assert_eq!(streamed["config"]["configurable"], saved["checkpoint"]);
        assert_eq!(streamed["tasks"][0]["id"], saved["tasks"][0]["id"]);
        ["values", "next", "metadata"].iter().for_each(|key| assert_eq!(streamed[key], saved[key]));
    }
    let tasks = named(&events, "tasks");
    assert_eq!((&tasks[2]["id"], &tasks[2]["input"]), (&history[2]["tasks"][0]["id"], &history[2]["values"]));
    assert_eq!(tasks[3]["result"], json!({ "left": 0, "log": ["a1"] }));
    let kinds: Value =
        named(&events, "debug").as_array().unwrap().iter().map(|it| it["type"].clone()).collect();
    let step = ["task", "task_result", "checkpoint"];
    assert_eq!(kinds, json!([&["checkpoint"; 2][..], &step, &step].concat()));

    let body = with(free("b", 1), json!({ "stream_mode": "checkpoints" }));
    let events = server.post(&format!("{thread}/runs/stream"), body).await.events().await;
    assert_eq!(named(&events, "checkpoints")[0]["values"], history[3]["values"]);
}

#[tokio::test]
async fn pauses_end_a_stream_as_clients_expect() {
    let server = TestServer::new().await;
    let modes = json!({ "stream_mode": ["values", "updates", "tasks"] });
    let asking = with(json!({ "assistant_id": "form", "input": { "text": "why" } }), modes.clone());
    let events = server.post("/runs/stream", asking).await.events().await;
    assert_eq!(names(&events), ["metadata", "values", "tasks", "tasks", "updates", "values"]);
    let asked = &events[4].data["__interrupt__"];
    assert_eq!(asked[0]["value"], "why!");
    assert_eq!((&events[3].data["interrupts"], &events[5].data["__interrupt__"]), (asked, asked));

    let stopping = with(with(free("a", 1), modes), json!({ "interrupt_before": "*" }));
    let events = server.post("/runs/stream", stopping).await.events().await;
    assert_eq!(names(&events), ["metadata", "values", "updates"]);
    assert_eq!(events[2].data, json!({ "__interrupt__": [] }));
}

#[tokio::test]
async fn a_name_cannot_break_out_of_its_event() {
    let name = "in|ner\nevent: error";
    let outer = StateGraph::<super::support::Form>::new()
        .subgraph(name, &form())
        .edge(START, name)
        .compile()
        .unwrap();
    let server = TestServer::with(|server| server.graph("outer", outer)).await;
    let body =
        json!({ "assistant_id": "outer", "input": {}, "stream_mode": "tasks", "stream_subgraphs": true });
    let events = server.post("/runs/stream", body).await.events().await;
    assert!(events[2].name.starts_with("tasks|in_ner_event: error:"), "{events:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn leaving_before_the_reply_cancels_a_run_too() {
    let (entered, mut has_entered) = tokio::sync::mpsc::unbounded_channel();
    let go_on = Arc::new(std::sync::Barrier::new(2));
    let hold_up = {
        let go_on = go_on.clone();
        move || {
            entered.send(()).unwrap();
            tokio::task::block_in_place(|| go_on.wait());
        }
    };
    let graph = StateGraph::<Flood>::new()
        .node("hang", |_, _| std::future::pending::<NodeResult<()>>())
        .edge(START, "hang")
        .admit(move |_| {
            hold_up();
            Ok(())
        });
    let server = TestServer::with(|server| server.graph("hang", graph.compile().unwrap())).await;
    let thread = server.thread().await;
    let body = json!({ "assistant_id": "hang", "input": {}, "on_disconnect": "cancel" }).to_string();
    let head =
        format!("POST {thread}/runs/wait HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}", body.len());
    let mut connection = TcpStream::connect(server.address).await.unwrap();
    connection.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    in_time(has_entered.recv()).await;

    // The server closes its side as it drops the request.
    connection.shutdown().await.unwrap();
    let closed = tokio::time::timeout(Duration::from_secs(60), connection.read(&mut [0])).await;
    tokio::task::block_in_place(|| go_on.wait());
    assert_eq!(closed.unwrap().unwrap(), 0);
    until(async || server.read(&format!("{thread}/runs")).await[0]["status"] == "interrupted").await;
}

#[tokio::test]
async fn a_repeated_request_key_starts_no_second_run() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    let body = with(free("a", 1), json!({ "metadata": { "request_key": "k" } }));
    server.call(&format!("{thread}/runs/wait"), body.clone()).await;
    let run = server.call(&format!("{thread}/runs"), body.clone()).await["run_id"].clone();
    for route in ["wait", "stream"] {
        let (status, why) =
            server.post(&format!("{thread}/runs/{route}"), body.clone()).await.refusal().await;
        assert!(status == 409 && why.contains(run.as_str().unwrap()), "{why}");
    }
    assert_eq!(server.values(&thread).await["log"], json!(["a1"]));
}
