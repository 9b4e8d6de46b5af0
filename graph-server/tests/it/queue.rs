//! Accepting, ordering, bounding and cancelling runs.

use graph_checkpoint::Memory;
use graph_core::{Archive, Context, NodeResult, START, State, StateGraph};
use graph_server::RunConfig;
use serde_json::{Value, json};

use super::support::{TestServer, free, gated, until, with};

fn strategy(run: Value, name: &str) -> Value {
    with(run, json!({ "multitask_strategy": name }))
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_runs_of_a_thread_go_in_the_order_of_their_acceptance() {
    let server = TestServer::new().await;
    let (thread, tags) = (server.thread().await, (0..40).map(|n| format!("{n}-")).collect::<Vec<_>>());
    let labelled = |tag| with(free(tag, 1), json!({ "metadata": { "entry": format!("{tag}1") } }));
    for run in futures::future::join_all(tags.iter().map(|tag| server.start(&thread, labelled(tag)))).await {
        server.join(&run).await;
    }
    let listed = server.read(&format!("{thread}/runs?limit=100&status=success")).await;
    let accepted: Vec<_> =
        listed.as_array().unwrap().iter().rev().map(|run| &run["metadata"]["entry"]).collect();
    assert_eq!((accepted.len(), json!(accepted)), (40, server.values(&thread).await["log"].take()));
}

#[tokio::test]
async fn a_strategy_stops_the_running_run_and_those_that_wait() {
    for (name, log, listed) in
        [("interrupt", json!(["z1", "a3", "c1"]), 4), ("rollback", json!(["z1", "c1"]), 2)]
    {
        let server = TestServer::new().await;
        let thread = server.thread().await;
        server.call(&format!("{thread}/runs/wait"), free("z", 1)).await;
        server.start_one_step(&thread, gated("a", 3)).await;
        server.start(&thread, free("b", 1)).await;
        assert_eq!(
            server.post(&format!("{thread}/runs"), strategy(free("x", 1), "reject")).await.status,
            409
        );

        assert_eq!(
            server.call(&format!("{thread}/runs/wait"), strategy(free("c", 1), name)).await["log"],
            log
        );
        assert_eq!(server.read(&format!("{thread}/runs")).await.as_array().unwrap().len(), listed);
    }
}

#[tokio::test]
async fn a_refused_run_stops_nothing() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    let first = server.start_one_step(&thread, gated("a", 2)).await;
    let wrong = with(strategy(free("b", 1), "rollback"), json!({ "input": { "left": "many" } }));
    assert_eq!(server.post(&format!("{thread}/runs"), wrong).await.status, 422);
    server.allow(1);
    assert_eq!(server.join(&first).await["log"], json!(["a2", "a1"]));
}

#[tokio::test]
async fn a_waiting_run_is_cancelled_at_once_and_the_next_keeps_its_place() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    server.start_one_step(&thread, gated("a", 2)).await;
    let (second, third) =
        (server.start(&thread, free("b", 1)).await, server.start(&thread, free("c", 1)).await);
    server.call(&format!("{second}/cancel?wait=1"), Value::Null).await;
    assert_eq!(server.read(&second).await["status"], "interrupted");
    assert_eq!(server.read(&third).await["status"], "pending");
    assert_eq!(server.post(&format!("{second}/cancel"), Value::Null).await.status, 404);
    server.allow(1);
    assert_eq!(server.join(&third).await["log"], json!(["a2", "a1", "c1"]));
}

#[tokio::test]
async fn a_temporary_thread_is_removed_however_its_run_ends() {
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| server).await;
    server.call("/runs/wait", free("fail", 1)).await;
    server.call("/runs/wait", json!({ "assistant_id": "form", "input": { "text": "pauses" } })).await;
    server.call(&format!("{}/cancel?wait=1", server.start("", gated("a", 1)).await), Value::Null).await;
    let background = server.start("", free("a", 1)).await;
    until(async || server.read(&background).await["status"] == "success").await;

    assert_eq!(Archive::new(database).threads(None, 10).await.unwrap(), []);
    assert_eq!(server.join(&background).await["log"], json!(["a1"]));
}

#[tokio::test]
async fn bad_and_unsupported_requests_are_refused_by_name() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    for (more, named) in [
        (json!({ "webhook": "/done" }), "webhook"),
        (json!({ "feedback_keys": ["a"] }), "feedback_keys"),
        (json!({ "new_option": 1 }), "new_option"),
        (json!({ "stream_mode": ["values", "events"] }), "events"),
        (json!({ "multitask_strategy": "later" }), "multitask_strategy"),
        (json!({ "after_seconds": -1 }), "after_seconds"),
        (json!({ "assistant_id": null }), "assistant_id"),
        (json!({ "assistant_id": "other" }), "`steps`"),
        (json!({ "input": { "lefft": 1 } }), "lefft"),
        (json!({ "input": null }), "input"),
        (json!({ "interrupt_before": ["tock"] }), "tock"),
        (json!({ "assistant_id": "form", "input": { "text": "bad" } }), "that is bad"),
    ] {
        let (status, why) =
            server.post(&format!("{thread}/runs"), with(free("a", 1), more)).await.refusal().await;
        assert!(status == 422 && why.contains(named), "{named}: {status} {why}");
    }
    assert_eq!(server.read(&format!("{thread}/runs")).await, json!([]));
    let (_, why) = server.get("/assistants/steps/subgraphs").await.refusal().await;
    assert!(why.contains("does not support listing subgraphs"), "{why}");
}

#[tokio::test]
async fn an_answer_is_admitted_once_and_needs_a_question() {
    let server = TestServer::new().await;
    let wait = format!("{}/runs/wait", server.thread().await);
    let answer = |text| json!({ "assistant_id": "form", "command": { "resume": text } });
    let paused = server.call(&wait, json!({ "assistant_id": "form", "input": { "text": "a secret" } })).await;
    assert_eq!(paused["__interrupt__"][0]["value"], "a ***!");
    assert_eq!(server.post(&wait, answer("bad")).await.status, 422);
    assert_eq!(server.call(&wait, answer("secret")).await, json!({ "text": "a ***!", "answer": "***!" }));
    assert_eq!(server.post(&wait, answer("again")).await.status, 422);
}

#[tokio::test]
async fn a_run_has_its_config_its_limit_and_its_delay() {
    #[derive(Clone, Default, State)]
    struct Seen {
        seen: Value,
    }
    async fn look(_: std::sync::Arc<Seen>, context: Context) -> NodeResult<SeenUpdate> {
        let config = context.get::<RunConfig>()?;
        Ok(Seen::update().seen(json!([config.configurable["user"], config.context])))
    }
    let graph = StateGraph::new().node("look", look).edge(START, "look").compile().unwrap();
    let server = TestServer::with(|server| server.graph("look", graph)).await;
    let run = json!({ "assistant_id": "look", "input": {}, "config": { "configurable": { "user": "u" } }, "context": 7 });
    assert_eq!(server.call("/runs/wait", run).await["seen"], json!(["u", 7]));

    let limited = with(free("a", 9), json!({ "config": { "recursion_limit": 3 } }));
    assert_eq!(server.call("/runs/wait", limited).await["__error__"]["error"], "STEP_LIMIT");

    let later = server.start("", with(free("a", 1), json!({ "after_seconds": 1e15 }))).await;
    server.call("/runs/wait", free("b", 5)).await;
    assert_eq!(server.read(&later).await["status"], "pending");
}
