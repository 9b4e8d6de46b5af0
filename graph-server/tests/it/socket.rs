//! Following a thread over a WebSocket.

use std::time::Duration;

use deep_harness::middleware::SubAgentSpec;
use deep_harness::{Agent, Tool, ToolContext};
use deep_models::{Message, ModelError, ScriptedModel, ToolCall, ToolSpec};
use futures::{SinkExt, StreamExt};
use graph_checkpoint::Memory;
use graph_core::{Graph, List, NodeError, NodeResult, START, State, StateGraph};
use graph_server::Server;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message as Frame};
use tokio_tungstenite::{WebSocketStream, client_async};

use super::support::{Client, TestServer, free, gated, in_time, until};

struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    /// Gives the status of a refusal.
    async fn try_open(server: &Client, path: &str, headers: &[(&'static str, &str)]) -> Result<Self, u16> {
        let mut request = format!("ws://{}{path}", server.address).into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        match in_time(client_async(request, TcpStream::connect(server.address).await.unwrap())).await {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    /// Also gives the status of each unfinished run.
    async fn open(server: &Client, thread: &str, query: &str) -> (Self, Value) {
        let mut socket = Self::try_open(server, &format!("{thread}/ws?{query}"), &[]).await.unwrap();
        let greeting = socket.next().await;
        assert_eq!((&greeting["type"], &greeting["thread_id"]), (&json!("thread"), &json!(id(thread))));
        (socket, greeting["runs"].as_array().unwrap().iter().map(|run| run["status"].clone()).collect())
    }

    async fn frame(&mut self) -> Option<Frame> {
        in_time(self.0.next()).await?.ok()
    }

    /// A close frame is given as `{"closed": code}`.
    async fn next(&mut self) -> Value {
        loop {
            match self.frame().await.unwrap() {
                Frame::Text(text) => {
                    assert!(text.len() <= 1 << 20);
                    return serde_json::from_str(&text).unwrap();
                }
                Frame::Close(reason) => return json!({ "closed": u16::from(reason.unwrap().code) }),
                _ => {}
            }
        }
    }

    /// What comes before the next ending, and that ending.
    async fn run(&mut self) -> (Vec<Value>, Value) {
        let mut messages = Vec::new();
        loop {
            match self.next().await {
                ending if ending["type"] == "result" || ending["type"] == "error" => {
                    return (messages, ending);
                }
                message => messages.push(message),
            }
        }
    }
}

fn id(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// For each message whose type starts with `kind`, the fields at these pointers.
fn pick(messages: &[Value], kind: &str, pointers: &[&str]) -> Value {
    let chosen = messages.iter().filter(|message| message["type"].as_str().unwrap().starts_with(kind));
    let fields = |message: &Value| pointers.iter().map(|at| json!(message.pointer(at))).collect::<Value>();
    chosen.map(fields).collect()
}

fn call(name: &str, arguments: Value) -> Result<Message, ModelError> {
    Ok(Message::assistant("").with_tool_call(ToolCall::new(name, name, arguments)))
}

/// A deep agent with the sub-agent `scout`, and the tool `publish`, which needs approval and then fails.
async fn serve_agent(model: ScriptedModel) -> TestServer {
    async fn publish(_: Value, _: ToolContext) -> NodeResult<String> {
        Err(NodeError::msg("the press is broken"))
    }
    let agent = Agent::deep(model)
        .tool(Tool::from_spec(ToolSpec::new("publish", "Publishes.", json!({ "type": "object" })), publish))
        .interrupt_on("publish")
        .subagent(SubAgentSpec::new("scout", "Looks around."))
        .checkpointer(Memory::new());
    let agent = agent.build().unwrap().into_graph();
    TestServer::with(|server| server.graph("agent", agent).error_codes(deep_harness::error_code)).await
}

fn prompt() -> Value {
    json!({ "assistant_id": "agent", "input": { "messages": [{ "role": "user", "content": "Go" }] } })
}

#[tokio::test]
async fn a_deep_agent_is_followed_through_tools_a_subagent_and_an_approval() {
    let server = serve_agent(ScriptedModel::from_results([
        call("task", json!({ "subagent_type": "scout", "description": "Look." })),
        call("write_file", json!({ "file_path": "/seen.md", "content": "All." })),
        Ok(Message::assistant("I saw it all.")),
        call("publish", json!({})),
        Ok(Message::assistant("It did not work.")),
    ]))
    .await;
    let thread = server.thread().await;
    let (mut socket, _) = Socket::open(&server, &thread, "").await;
    let text = |messages: &[Value], path: Value| {
        let pieces = messages.iter().filter(|message| message["type"] == "text" && message["path"] == path);
        pieces.map(|piece| piece["text"].as_str().unwrap()).collect::<String>()
    };
    let tools = |messages: &[Value]| pick(messages, "tool_", &["/type", "/call/name", "/path", "/code"]);

    let run = server.start(&thread, prompt()).await;
    let (messages, paused) = socket.run().await;
    assert!(messages.iter().chain([&paused]).all(|message| message["run_id"] == id(&run)));
    assert_eq!(pick(&messages, "run", &["/status"]), json!([["pending"], ["running"]]));
    let expected = json!([
        ["tool_started", "task", [], null],
        ["tool_started", "write_file", ["scout"], null],
        ["tool_finished", "write_file", ["scout"], null],
        ["tool_finished", "task", [], null],
    ]);
    assert_eq!(tools(&messages), expected);
    assert_eq!(text(&messages, json!(["scout"])), "I saw it all.");
    let last = pick(&messages, "task_ended", &["/node", "/status"]);
    assert_eq!(last.as_array().unwrap().last().unwrap(), &json!(["review", "paused"]));
    let question = &paused["interrupts"][0];
    assert_eq!(paused["status"], "paused");
    assert_eq!(question["value"]["action_requests"][0]["name"], "publish");

    let answer = json!({ question["id"].as_str().unwrap(): { "decisions": [{ "type": "approve" }] } });
    server.start(&thread, json!({ "assistant_id": "agent", "command": { "resume": answer } })).await;
    let (messages, done) = socket.run().await;
    let expected =
        json!([["tool_started", "publish", [], null], ["tool_failed", "publish", [], "TOOL_ERROR"]]);
    assert_eq!(tools(&messages), expected);
    let answer = done["values"]["messages"].as_array().unwrap().last().unwrap();
    assert_eq!((&done["status"], &answer["content"]), (&json!("done"), &json!("It did not work.")));
    assert_eq!(answer["content"], text(&messages, json!([])));
    assert_eq!(pick(&messages, "text", &["/item"])[0][0], answer["id"]);
}

#[tokio::test]
async fn a_failure_and_a_cancellation_end_with_their_codes() {
    let refusal = ModelError::new(deep_models::ModelErrorKind::Auth, "no such key");
    let server = serve_agent(ScriptedModel::from_results([Err(refusal)])).await;
    for (body, code) in [(prompt(), "MODEL_AUTH"), (gated("a", 1), "CANCELLED")] {
        let thread = server.thread().await;
        let (mut socket, _) = Socket::open(&server, &thread, "").await;
        let run = server.start(&thread, body).await;
        if code == "CANCELLED" {
            server.post(&format!("{run}/cancel"), json!({})).await;
        }
        let (_, mut ending) = socket.run().await;
        assert_eq!((&ending["type"], &ending["code"]), (&json!("error"), &json!(code)));
        ending["late"] = true.into();
        assert_eq!(Socket::open(&server, &thread, "").await.0.next().await, ending);
    }
}

#[tokio::test]
async fn a_client_that_connects_during_a_run_gets_it_from_its_start() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    server.join(&server.start(&thread, free("earlier", 1)).await).await;
    let run = server.start_one_step(&thread, gated("a", 2)).await;
    let queued = server.start(&thread, free("b", 1)).await;
    let (mut all, runs) = Socket::open(&server, &thread, "only=tasks,checkpoints").await;
    let (mut one, _) = Socket::open(&server, &thread, &format!("run_id={}&values=false", id(&queued))).await;
    assert_eq!(runs, json!(["running", "pending"]));
    server.allow(1);

    let (messages, ending) = all.run().await;
    let expected = json!([["task_started", 4], ["task_ended", 4], ["task_started", 5], ["task_ended", 5]]);
    let ticks: Vec<_> = messages.iter().filter(|message| message["node"] == "tick").cloned().collect();
    assert_eq!(pick(&ticks, "", &["/type", "/step"]), expected);
    assert_eq!(pick(&messages, "checkpoint", &["/checkpoint/step"]), json!([[2], [3], [4], [5]]));
    assert_eq!((pick(&messages, "custom", &[]), &ending["run_id"]), (json!([]), &json!(id(&run))));

    let (messages, ending) = one.run().await;
    assert_eq!(pick(&messages, "custom", &["/value"]), json!([["b1"]]));
    assert_eq!(
        ending,
        json!({ "type": "result", "run_id": id(&queued), "status": "done", "interrupts": [] })
    );
    assert_eq!(one.next().await, json!({ "closed": 1000 }));
}

#[tokio::test]
async fn a_newcomer_is_told_how_much_of_a_long_run_it_missed() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    let (mut early, _) = Socket::open(&server, &thread, "").await;
    server.start(&thread, gated("a", 101)).await;
    server.allow(100);
    until(async || server.values(&thread).await["left"] == 1).await;
    // In a pool, events reach a replica after their steps are saved. It keeps 256 for a newcomer.
    let mut whole = Vec::new();
    while whole.len() < 270 {
        whole.push(early.next().await);
    }
    let (mut late, _) = Socket::open(&server, &thread, "").await;
    server.allow(1);
    whole.extend(early.run().await.0);
    let (messages, _) = late.run().await;
    assert_eq!(messages[0]["type"], "missed");
    // After the two that give the run's status.
    assert_eq!(messages[1..], whole[2 + messages[0]["count"].as_u64().unwrap() as usize..]);
}

#[tokio::test]
async fn a_newcomer_gets_all_that_an_unfinished_task_has_written() {
    async fn write(context: &graph_core::Context, word: &str) {
        context.emit(word.to_owned()).await;
        for number in 0..600 {
            context.emit_token(graph_core::event::Token::Text(format!("{word}{number} "))).await;
        }
    }
    let graph = StateGraph::<Noise>::new()
        .node("ends", |_, context| async move {
            write(&context, "old").await;
            Ok(Noise::update())
        })
        .node("hangs", |_, context| async move {
            write(&context, "new").await;
            context.emit("written").await;
            std::future::pending::<()>().await;
            Ok(Noise::update())
        });
    let graph = graph.edge(START, "ends").edge("ends", "hangs").compile().unwrap();
    let server = TestServer::with(|server| server.graph("noise", graph)).await;
    let thread = server.thread().await;
    let (mut early, _) = Socket::open(&server, &thread, "only=custom").await;
    server.start(&thread, emitting(json!([]), 0)).await;
    while early.next().await["value"] != "written" {}

    let (mut late, _) = Socket::open(&server, &thread, "").await;
    let mut messages = vec![late.next().await];
    while messages.last().unwrap()["value"] != "written" {
        messages.push(late.next().await);
    }
    let text: String = messages.iter().filter_map(|message| message["text"].as_str()).collect();
    assert_eq!(text, (0..600).map(|number| format!("new{number} ")).collect::<String>());
    assert_eq!(pick(&messages, "custom", &["/value"]), json!([["new"], ["written"]]));
    assert_eq!((&messages[0]["type"], messages.len()), (&json!("missed"), 3 + 256));
}

#[tokio::test]
async fn an_ending_is_there_after_a_restart_and_after_later_runs() {
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| server).await;
    let (thread, form) = (server.thread().await, server.thread().await);
    let mut endings = Vec::new();
    let question = json!({ "assistant_id": "form", "input": { "text": "Why" } });
    for (thread, body) in [(&thread, free("a", 1)), (&thread, free("b", 1)), (&form, question)] {
        let run = server.start(thread, body).await;
        let query = format!("run_id={}", id(&run));
        let mut ending = Socket::open(&server, thread, &query).await.0.run().await.1;
        ending["late"] = true.into();
        endings.push((thread, query, ending));
    }
    assert_eq!(endings[0].2["values"]["log"], json!(["a1"]));
    assert_eq!(endings[2].2["interrupts"][0]["value"], "Why!");
    server.stop().await;

    let server = TestServer::on(database, |server| server).await;
    for (thread, query, ending) in &endings {
        let (mut socket, _) = Socket::open(&server, thread, query).await;
        assert_eq!((&socket.next().await, socket.next().await), (ending, json!({ "closed": 1000 })));
    }
    assert_eq!(Socket::open(&server, &thread, "").await.0.next().await, endings[1].2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_races_with_the_end_gets_it_once() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    for steps in 1..40 {
        let run = server.start(&thread, free("a", steps % 20 + 1)).await;
        let (mut socket, _) = Socket::open(&server, &thread, "").await;
        assert_eq!(socket.run().await.1["run_id"], id(&run));
        let next = server.start(&thread, free("b", 1)).await;
        assert_eq!(socket.run().await.1["run_id"], id(&next));
    }
}

#[derive(Clone, Default, State)]
struct Noise {
    events: List<Value>,
    times: u32,
}

/// Emits its events, so many times over.
fn noise() -> Graph<Noise> {
    let graph = StateGraph::<Noise>::new().node("emit", |noise, context| async move {
        let events: Vec<_> = noise.events.iter().cloned().map(std::sync::Arc::new).collect();
        for event in (0..noise.times).flat_map(|_| 0..events.len()) {
            context.emit(events[event].clone()).await;
        }
        Ok(Noise::update())
    });
    graph.edge(START, "emit").compile().unwrap()
}

fn emitting(events: Value, times: u32) -> Value {
    json!({ "assistant_id": "noise", "input": { "events": events, "times": times } })
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_no_run_and_loses_no_ending() {
    let server = TestServer::with(|server| server.graph("noise", noise())).await;
    let thread = server.thread().await;
    let (mut socket, _) = Socket::open(&server, &thread, "").await;
    // Far more than the system buffers.
    let (flood, times) = (json!(["x".repeat(2048)]), if TestServer::IS_POOLED { 4_000 } else { 20_000 });
    let mut runs = Vec::new();
    for _ in 0..2 {
        runs.push(server.start(&thread, emitting(flood.clone(), times)).await);
        server.join(runs.last().unwrap()).await;
    }
    let (mut seen, mut missed) = (0, 0);
    for run in runs {
        let (messages, ending) = socket.run().await;
        assert_eq!((&ending["run_id"], &ending["status"]), (&json!(id(&run)), &json!("done")));
        for message in messages {
            message["count"].as_u64().map_or_else(|| seen += 1, |count| missed += count);
        }
    }
    server.start(&thread, emitting(flood, 0)).await;
    let others = socket.run().await.0.len() as u64;
    assert!(TestServer::IS_POOLED || missed > 0);
    assert_eq!(seen + missed, 2 * (u64::from(times) + others));
}

#[tokio::test]
async fn a_custom_event_neither_passes_for_an_ending_nor_outgrows_a_frame() {
    let server = TestServer::with(|server| server.graph("noise", noise())).await;
    let thread = server.thread().await;
    let (mut socket, _) = Socket::open(&server, &thread, "only=custom").await;
    let events = json!([
        { "type": "result" },
        { "type": "mine", "node": "other" },
        { "type": "mine", "small": 1, "large": "x".repeat(1 << 20) },
    ]);
    server.start(&thread, emitting(events, 1)).await;
    let (messages, ending) = socket.run().await;
    let expected = json!([
        ["custom", "emit", "result", null, null],
        ["custom", "emit", "mine", null, null],
        ["mine", "emit", null, 1, ["large"]],
    ]);
    assert_eq!(pick(&messages[2..], "", &["/type", "/node", "/value/type", "/small", "/omitted"]), expected);
    assert_eq!((&ending["status"], &ending["omitted"]), (&json!("done"), &json!(["values"])));
}

#[tokio::test]
async fn the_key_and_the_origin_are_checked() {
    let server = TestServer::with(|server| server.api_key("a/b").allow_origin("https://app.example")).await;
    let path = format!("{}/ws", server.with("x-api-key", "a/b").thread().await);
    let (key, protocols) = (("x-api-key", "a/b"), "sec-websocket-protocol");
    for (headers, refusal) in [
        (&[][..], Some(401)),
        (&[(protocols, "deepgraph, key.wrong")], Some(401)),
        (&[key, ("origin", "https://other.example")], Some(403)),
        (&[key], None),
        (&[(protocols, "deepgraph, key.a%2Fb"), ("origin", "https://app.example")], None),
    ] {
        assert_eq!(Socket::try_open(&server, &path, headers).await.err(), refusal, "{headers:?}");
    }
}

#[tokio::test]
async fn a_bad_request_is_refused_before_the_upgrade() {
    const UNKNOWN: &str = "00000000-0000-4000-8000-000000000000";
    let server = TestServer::new().await;
    let thread = server.thread().await;
    for (path, status) in [
        (format!("/threads/{UNKNOWN}/ws"), 404),
        (format!("{thread}/ws?run_id={UNKNOWN}"), 404),
        (format!("{thread}/ws?run_id=7"), 422),
        (format!("{thread}/ws?only=txet"), 422),
    ] {
        assert_eq!(Socket::try_open(&server, &path, &[]).await.err(), Some(status), "{path}");
    }
    assert_eq!(server.get(&format!("{thread}/ws")).await.refusal().await.0, 426);
}

#[tokio::test]
async fn sockets_are_bounded_and_a_large_frame_ends_one() {
    let server = TestServer::with(|server: Server| server.max_sockets(1)).await;
    let thread = server.thread().await;
    let another = async || Socket::try_open(&server, &format!("{thread}/ws"), &[]).await.err();
    let (mut socket, _) = Socket::open(&server, &thread, "").await;
    assert_eq!(another().await, Some(429));
    socket.0.send(Frame::text("x".repeat(2000))).await.unwrap();
    until(async || another().await.is_none()).await;
}

#[tokio::test]
async fn a_client_that_answers_pings_stays_and_a_silent_one_goes() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    let (mut awake, _) = Socket::open(&server, &thread, "").await;
    let (mut silent, _) = Socket::open(&server, &thread, "").await;
    for _ in 0..8 {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(21)).await;
        tokio::time::resume();
        assert!(awake.frame().await.unwrap().is_ping());
        awake.0.flush().await.unwrap();
        server.read("/ok").await;
    }
    while silent.frame().await.is_some_and(|frame| frame.is_ping()) {}
    server.start(&thread, free("a", 1)).await;
    assert_eq!(awake.run().await.1["status"], "done");
    assert!(silent.frame().await.is_none());
}

#[tokio::test]
async fn a_drain_sends_the_last_ending_and_then_says_goodbye() {
    let mut server = TestServer::with(|server| server.grace(Duration::from_secs(60))).await;
    let thread = server.thread().await;
    server.start_one_step(&thread, gated("a", 2)).await;
    let (mut socket, _) = Socket::open(&server, &thread, "").await;
    server.begin_drain();
    server.allow(1);
    assert_eq!(socket.run().await.1["values"]["log"], json!(["a2", "a1"]));
    assert_eq!(socket.next().await, json!({ "closed": 1001 }));
}
