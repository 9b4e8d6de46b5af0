//! Commands and a thread's event stream, alone and in a pool.

use graph_checkpoint::Memory;
use graph_core::event::Token;
use graph_core::{Graph, Node, START, State, StateGraph};
use serde_json::{Value, json};

use super::support::{Client, Event, Response, TestServer, free, gated, named, with};

const THREAD: &str = "/threads/0198a1b2-0000-7000-8000-000000000001";

async fn command(server: &Client, method: &str, params: Value) -> Value {
    server.call(&format!("{THREAD}/commands"), json!({ "id": 7, "method": method, "params": params })).await
}

/// Gives the `seq` after which the run's events come.
async fn start(server: &Client, params: Value) -> Value {
    let mut reply = command(server, "run.start", params).await;
    assert_eq!((&reply["type"], &reply["id"]), (&json!("success"), &json!(7)), "{reply}");
    reply["meta"]["applied_through_seq"].take()
}

async fn subscribe(server: &Client, subscription: Value) -> Response {
    let response = server.post(&format!("{THREAD}/stream/events"), subscription).await;
    assert_eq!(response.status, 200);
    response
}

/// The events up to the next ending of a run.
async fn one_run(stream: &mut Response) -> Vec<Value> {
    let mut events: Vec<Value> = Vec::new();
    loop {
        let event = stream.event().await.unwrap().data;
        assert!(events.last().is_none_or(|last| last["seq"].as_u64() < event["seq"].as_u64()), "{event}");
        let is_root = event["params"]["namespace"] == json!([]);
        let is_last =
            event["method"] == "lifecycle" && is_root && event["params"]["data"]["event"] != "running";
        events.push(event);
        if is_last {
            return events;
        }
    }
}

/// What `pointer` finds in the data of each event with this method.
fn picked(events: &[Value], method: &str, pointer: &str) -> Value {
    let data = events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]["data"]);
    data.filter_map(|data| data.pointer(pointer).cloned()).collect()
}

#[tokio::test]
async fn a_stream_stays_open_across_runs_and_replays_the_same_events() {
    let server = TestServer::new().await;
    let since = start(&server, free("a", 2)).await;
    let channels = json!({ "channels": ["custom", "lifecycle"] });
    let mut stream = subscribe(&server, channels.clone()).await;
    let first = one_run(&mut stream).await;
    assert_eq!(picked(&first, "custom", "/payload"), json!(["a2", "a1"]));
    assert_eq!(picked(&first, "lifecycle", "/event"), json!(["running", "completed"]));
    assert!(first[0]["seq"].as_u64() > since.as_u64());
    assert_eq!(one_run(&mut subscribe(&server, channels.clone()).await).await, first);

    let since = start(&server, free("fail", 1)).await;
    let second = one_run(&mut stream).await;
    assert!(picked(&second, "lifecycle", "/error").to_string().contains("asked to fail"), "{second:?}");
    let mut late = subscribe(&server, with(channels.clone(), json!({ "since": since }))).await;
    assert_eq!(one_run(&mut late).await.last().unwrap()["event_id"], second.last().unwrap()["event_id"]);
    let mut back = subscribe(&server, with(channels, json!({ "since": first[1]["seq"] }))).await;
    assert_eq!(one_run(&mut back).await, first[2..]);
}

#[tokio::test]
async fn a_question_outlasts_a_restart_and_takes_only_its_own_answer() {
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| server).await;
    start(&server, json!({ "assistant_id": "form", "input": { "text": "why" } })).await;
    let channels = json!({ "channels": ["values", "input", "lifecycle"] });
    let mut stream = subscribe(&server, channels.clone()).await;
    let before = one_run(&mut stream).await;
    server.stop().await;
    stream.events().await;
    assert!(stream.is_broken, "a clean end would not bring Python's client back");

    let server = TestServer::on(database, |server| server).await;
    let mut stream = subscribe(&server, channels).await;
    let asked = one_run(&mut stream).await;
    assert_eq!(asked.last().unwrap()["event_id"], before.last().unwrap()["event_id"]);
    assert_eq!(picked(&asked, "lifecycle", "/event"), json!(["running", "interrupted"]));
    assert_eq!(picked(&asked, "values", "/text").as_array().unwrap().last(), Some(&json!("why!")));
    assert_eq!(
        ["/payload", "/value"].map(|key| picked(&asked, "input.requested", key)),
        [json!(["why!"]), json!(["why!"])]
    );

    let wrong = command(&server, "input.respond", json!({ "interrupt_id": "other", "response": "no" })).await;
    assert_eq!(wrong["error"], "invalid_argument", "{wrong}");
    let id = picked(&asked, "input.requested", "/interrupt_id")[0].take();
    let answer = json!({ "responses": [{ "namespace": [], "interrupt_id": id, "response": "so" }] });
    assert_eq!(command(&server, "input.respond", answer).await["type"], "success");
    let answered = one_run(&mut stream).await;
    assert_eq!(picked(&answered, "values", "/answer").as_array().unwrap().last(), Some(&json!("so!")));
    assert_eq!(picked(&answered, "input.answered", "/interrupt_ids"), json!([[id]]));
}

#[tokio::test]
async fn a_run_that_a_restart_cuts_off_goes_on_in_the_stream() {
    if TestServer::IS_POOLED {
        return;
    }
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| server).await;
    start(&server, gated("a", 2)).await;
    let mut stream = subscribe(&server, json!({ "channels": ["updates"] })).await;
    server.allow(1);
    let since = stream.event().await.unwrap().data["seq"].take();
    server.stop().await;

    let server = TestServer::on(database, |server| server).await;
    let mut stream = subscribe(&server, json!({ "channels": ["custom", "lifecycle"], "since": since })).await;
    server.allow(1);
    let rest = one_run(&mut stream).await;
    assert_eq!(picked(&rest, "custom", "/payload"), json!(["a1"]));
    assert_eq!(rest.last().unwrap()["params"]["data"]["event"], "completed");
}

#[tokio::test]
async fn a_client_gets_the_last_state_of_a_run_whose_events_are_lost_or_were_never_built() {
    let server = TestServer::with(|server| server.stream_buffer_bytes(1024)).await;
    let run = command(&server, "run.start", free("a", 50)).await["result"]["run_id"].take();
    server.join(&format!("{THREAD}/runs/{}", run.as_str().unwrap())).await;
    let mut stream = subscribe(&server, json!({ "channels": ["values", "custom", "lifecycle"] })).await;
    let events = one_run(&mut stream).await;
    assert!(TestServer::IS_POOLED || events.len() < 50, "{}", events.len());
    assert_eq!(picked(&events, "values", "/left").as_array().unwrap().last(), Some(&json!(0)));

    server.start(THREAD, free("plain", 1)).await;
    let events = one_run(&mut stream).await;
    assert_eq!((events.len(), picked(&events, "values", "/tag")), (3, json!(["plain"])));
}

/// The stream from which Python's client takes its run's result.
async fn watch(server: &Client) -> Response {
    let python = server.with("user-agent", "langgraph-sdk-py/0.4.17");
    subscribe(&python, json!({ "channels": ["lifecycle", "input"] })).await
}

async fn result(watcher: &mut Response) -> Value {
    one_run(watcher).await.pop().unwrap()["params"]["data"]["event"].take()
}

/// Gives the run's path.
async fn started(server: &Client, params: Value) -> String {
    let reply = command(server, "run.start", params).await;
    format!("{THREAD}/runs/{}", reply["result"]["run_id"].as_str().unwrap())
}

/// Stops the server's timers meanwhile. A paused clock does not skip ahead while a blocking task runs.
async fn in_no_time<T>(work: impl Future<Output = T>) -> T {
    let (_working, done) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || done.recv());
    tokio::time::pause();
    let output = work.await;
    tokio::time::resume();
    output
}

#[tokio::test]
async fn a_late_watcher_gets_the_result_that_another_has_had() {
    let server = TestServer::new().await;
    start(&server, gated("a", 1)).await;
    let mut other = watch(&server).await;
    server.allow(1);
    assert_eq!(result(&mut other).await, "completed");
    assert_eq!(result(&mut watch(&server).await).await, "completed");
}

#[tokio::test]
async fn a_watcher_that_is_ahead_of_its_command_skips_a_result_that_nobody_took() {
    let server = TestServer::new().await;
    server.join(&started(&server, free("fail", 1)).await).await;
    let mut watcher = in_no_time(async {
        let watcher = watch(&server).await;
        start(&server, free("a", 1)).await;
        watcher
    })
    .await;
    assert_eq!(result(&mut watcher).await, "completed");
}

#[tokio::test]
async fn a_watcher_skips_the_run_that_its_own_is_queued_behind() {
    let server = TestServer::new().await;
    start(&server, gated("a", 1)).await;
    let mut early = in_no_time(async {
        let early = watch(&server).await;
        start(&server, free("fail", 1)).await;
        early
    })
    .await;
    let mut late = watch(&server).await;
    server.allow(1);
    assert_eq!([result(&mut early).await, result(&mut late).await], ["failed", "failed"]);
}

#[tokio::test]
async fn a_cancelled_run_fails_only_for_python() {
    let server = TestServer::new().await;
    let run = server.start_one_step(&server.thread().await, gated("a", 2)).await;
    let path = format!("{}/stream/events", run.split_once("/runs/").unwrap().0);
    server.call(&format!("{run}/cancel?wait=1"), Value::Null).await;
    for (agent, ending) in [("langgraph-sdk-py/0.4.17", "failed"), ("node", "interrupted")] {
        let channels = json!({ "channels": ["messages", "lifecycle"] });
        assert_eq!(result(&mut server.with("user-agent", agent).post(&path, channels).await).await, ending);
    }
}

#[tokio::test]
async fn a_reply_that_a_restart_cuts_off_is_ended_before_the_new_one() {
    if TestServer::IS_POOLED {
        return;
    }
    let saying = |hangs: bool| {
        let graph = StateGraph::<Note>::new().node("say", move |_, context| async move {
            context.emit_token_of(&"reply".into(), Token::Text("ha".into())).await;
            if hangs {
                std::future::pending::<()>().await;
            }
            Ok(Note::update().text("ha"))
        });
        graph.edge(START, "say").compile().unwrap()
    };
    let (database, channels) = (Memory::new(), json!({ "channels": ["messages", "lifecycle"] }));
    let server = TestServer::on(database.clone(), |server| server.graph("say", saying(true))).await;
    start(&server, json!({ "assistant_id": "say", "input": {} })).await;
    let mut stream = subscribe(&server, json!({ "channels": ["messages"] })).await;
    assert_eq!(stream.event().await.unwrap().data["params"]["data"]["event"], "message-start");
    server.stop().await;

    let server = TestServer::on(database, |server| server.graph("say", saying(false))).await;
    let said = picked(&one_run(&mut subscribe(&server, channels).await).await, "messages", "/event");
    let mut said = said.as_array().unwrap().clone();
    said.dedup();
    assert_eq!(json!(said[..3]), json!(["content-block-finish", "error", "message-start"]));
}

/// The events of `GET /threads/{id}/stream` up to the next end of a run.
async fn until_done(stream: &mut Response) -> Vec<Event> {
    let mut events: Vec<Event> = Vec::new();
    while events.last().is_none_or(|last| last.data["status"] != "run_done") {
        events.push(stream.event().await.unwrap());
    }
    events
}

#[tokio::test]
async fn a_threads_runs_are_joined_one_after_another_and_again_after_any_event() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    server.join(&server.start(&thread, free("old", 1)).await).await;
    let path = format!("{thread}/stream");
    let mut all = server.get(&path).await;
    let mut few = server.get(&format!("{path}?stream_mode=lifecycle")).await;
    let resumable = json!({ "stream_mode": "custom", "stream_resumable": true });
    let run = server.start(&thread, with(free("a", 2), resumable)).await;
    let first = until_done(&mut all).await;
    let names: Vec<_> = first.iter().map(|event| event.name.as_str()).collect();
    assert_eq!(names, ["metadata", "custom", "custom", "metadata"]);
    assert!(run.ends_with(first[0].data["run_id"].as_str().unwrap()));
    assert_eq!(until_done(&mut few).await, [first[0].clone(), first[3].clone()]);

    server.start(&thread, free("b", 1)).await;
    let last_tag =
        |events: &[Event]| named(events, "values").as_array().unwrap().last().unwrap()["tag"].clone();
    assert_eq!(last_tag(&until_done(&mut all).await), "b");
    for (index, event) in first.iter().enumerate() {
        let mut again = server.with("last-event-id", event.id.as_ref().unwrap()).get(&path).await;
        if index < 3 {
            assert_eq!(until_done(&mut again).await, first[index + 1..]);
        }
        assert_eq!(last_tag(&until_done(&mut again).await), "b");
    }
    assert_eq!(last_tag(&until_done(&mut server.with("last-event-id", "-").get(&path).await).await), "old");
    assert_eq!(server.get(&format!("{path}?stream_mode=state_update")).await.status, 422);
}

#[tokio::test]
async fn a_joined_thread_gives_all_events_of_a_run_that_did_not_ask_to_be_resumable() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    let mut stream = server.get(&format!("{thread}/stream")).await;
    let plain = with(free("a", 2), json!({ "stream_mode": "custom" }));
    server.join(&server.start(&thread, plain).await).await;
    // This client comes to the run only after its end.
    let mut late = server.with("last-event-id", "-").get(&format!("{thread}/stream")).await;
    for stream in [&mut stream, &mut late] {
        assert_eq!(named(&until_done(stream).await, "custom"), json!(["a2", "a1"]));
    }
}

#[tokio::test]
async fn a_run_that_the_react_hook_queues_has_events_too() {
    let server = TestServer::new().await;
    start(&server, gated("b", 1)).await;
    let mut stream = subscribe(&server, json!({ "channels": ["custom", "lifecycle"] })).await;
    server
        .start(THREAD, with(free("c", 1), json!({ "config": { "configurable": { "thread_id": "t" } } })))
        .await;
    server.allow(1);
    one_run(&mut stream).await;
    assert_eq!(picked(&one_run(&mut stream).await, "custom", "/payload"), json!(["c1"]));
}

#[derive(Clone, Default, State)]
struct Note {
    text: String,
}

/// `work` runs a graph as a tool call. That graph's model fails once, half way through a reply.
fn delegating() -> Graph<Note> {
    let inner = StateGraph::<Note>::new()
        .name("helper")
        .node("say", |_, context| async move {
            context.emit(json!({ "type": "model_started" })).await;
            context.emit_token_of(&"void".into(), Token::Text("ha".into())).await;
            context.emit(json!({ "type": "model_failed", "error": "cut" })).await;
            for piece in ["hel", "lo"] {
                context.emit_token_of(&"kept".into(), Token::Text(piece.into())).await;
            }
            Ok(Note::update().text("hello"))
        })
        .edge(START, "say")
        .compile()
        .unwrap();
    let work = Node::new("work", move |_, context| {
        let inner = inner.clone();
        async move {
            let call = json!({ "id": "c|1", "name": "task", "args": {} });
            context.emit(json!({ "type": "tool_started", "call": call })).await;
            let text = context.run(&inner, Note::update()).await?.text;
            context
                .emit(json!({ "type": "tool_finished", "call": call, "result": { "content": text } }))
                .await;
            Ok(())
        }
    });
    StateGraph::<Note>::new().add_node(work.wire_name("tools")).edge(START, "work").compile().unwrap()
}

#[tokio::test]
async fn a_graph_that_a_call_runs_goes_by_the_wire_name_and_the_call() {
    let server = TestServer::with(|server| server.graph("outer", delegating())).await;
    let run = json!({ "assistant_id": "outer", "input": {} });
    start(&server, run.clone()).await;
    let inside = json!({ "channels": ["messages"], "namespaces": [["tools"]], "depth": 0 });
    let (mut stream, mut said) = (subscribe(&server, inside).await, Vec::new());
    while said.last().is_none_or(|last: &Value| last["params"]["data"]["event"] != "message-finish") {
        said.push(stream.event().await.unwrap().data);
    }
    assert!(said.iter().all(|event| event["params"]["namespace"] == json!(["tools:c_1"])), "{said:?}");
    assert_eq!(picked(&said, "messages", "/message"), json!(["cut"]));
    assert_eq!(picked(&said, "messages", "/content/text"), json!(["", "", "", "hello"]));
    let root = json!({ "channels": ["messages", "tools", "lifecycle"], "namespaces": [[]], "depth": 0 });
    let events = one_run(&mut subscribe(&server, root).await).await;
    assert_eq!((events.len(), picked(&events, "tools", "/output/content")), (4, json!(["hello"])));

    let history = server.call(&format!("{THREAD}/history"), json!({})).await;
    let task = &history[1]["tasks"][0];
    assert_eq!((&task["name"], &history[1]["next"]), (&json!("tools"), &json!(["work"])));
    let graph = json!({ "checkpoint_ns": format!("tools:{}", task["id"].as_str().unwrap()) });
    assert_eq!(task["checkpoint"]["checkpoint_ns"], graph["checkpoint_ns"]);
    let inner = server.call(&format!("{THREAD}/history"), json!({ "limit": 1, "checkpoint": graph })).await;
    assert_eq!(inner[0]["values"]["text"], "hello");

    let modes = json!({ "stream_mode": ["tools", "updates"], "stream_subgraphs": true });
    let events = server.post("/runs/stream", with(run, modes)).await.events().await;
    assert_eq!(named(&events, "updates|tools:c_1"), json!([{ "say": { "text": "hello" } }]));
    assert_eq!(
        named(&events, "tools")[0],
        json!({ "event": "on_tool_start", "toolCallId": "c|1", "name": "task", "input": {} })
    );
}

#[tokio::test]
async fn mistakes_are_named_and_a_later_thread_of_the_same_id_is_not_streamed() {
    let server = TestServer::new().await;
    let (path, channels) =
        (format!("{THREAD}/stream/events"), json!({ "channels": ["custom", "lifecycle"] }));
    assert_eq!(server.post(&path, channels.clone()).await.status, 404);
    assert_eq!(command(&server, "state.fork", json!({})).await["error"], "unknown_command");
    let refused = command(&server, "run.start", with(free("a", 1), json!({ "inptu": 1 }))).await;
    assert!(refused["message"].as_str().unwrap().contains("inptu"), "{refused}");
    start(&server, free("a", 1)).await;
    let (status, why) = server.post(&path, json!({ "channels": ["value"] })).await.refusal().await;
    assert!(status == 422 && why.contains("`value`"), "{why}");

    let mut stream = subscribe(&server, channels).await;
    one_run(&mut stream).await;
    assert_eq!(server.send("DELETE", THREAD, "").await.status, 204);
    start(&server, free("b", 1)).await;
    assert!(stream.events().await.is_empty() && !stream.is_broken);
}
