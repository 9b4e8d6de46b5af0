//! Assistants, batches of runs, and the MCP endpoint.

use graph_core::{Graph, START, State, StateGraph};
use graph_server::{Caller, Credentials, Denied, RunConfig, Server};
use serde_json::{Value, json};

use super::support::{Client, TestServer, free, gated, until, with};

#[derive(Clone, Default, State)]
struct Seen {
    seen: Value,
}

/// Its output is its configuration.
fn mirror() -> Graph<Seen> {
    StateGraph::<Seen>::new()
        .node("look", |_, context| async move {
            let config = context.get::<RunConfig>().unwrap();
            Ok(Seen::update().seen(json!([config.configurable, config.context])))
        })
        .edge(START, "look")
        .compile()
        .unwrap()
}

async fn with_users() -> (TestServer, Client, Client) {
    let server = TestServer::with(|server: Server| {
        server.graph("mirror", mirror()).describe("steps", "Counts down.").authenticate(
            |offered: Credentials| {
                std::future::ready(
                    offered.tokens().pop().map(Caller::new).ok_or_else(|| Denied::unknown("who?")),
                )
            },
        )
    })
    .await;
    let (ada, bob) = (server.with("x-api-key", "ada"), server.with("x-api-key", "bob"));
    (server, ada, bob)
}

async fn create(client: &Client) -> (String, String) {
    let config = json!({ "configurable": { "tone": "dry", "size": 1 } });
    let body = json!({ "graph_id": "mirror", "name": "My mirror", "config": config, "context": { "a": 1 } });
    let id = client.call("/assistants", body).await["assistant_id"].as_str().unwrap().to_owned();
    (format!("/assistants/{id}"), id)
}

async fn mcp(client: &Client, method: &str, params: Value) -> Value {
    client.call("/mcp", json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params })).await
}

#[tokio::test]
async fn nodes_read_the_current_version_under_the_runs_own_config() {
    let (_server, ada, _) = with_users().await;
    let ((path, id), thread) = (create(&ada).await, ada.thread().await);
    let run = json!({ "assistant_id": id, "input": {}, "config": { "configurable": { "size": 2 } } });
    let (wait, warm) =
        (format!("{thread}/runs/wait"), json!({ "config": { "configurable": { "tone": "warm" } } }));
    let seen = ada.call(&wait, with(run.clone(), json!({ "context": { "b": 2 } }))).await;
    assert_eq!(seen["seen"], json!([{ "tone": "dry", "size": 2 }, { "a": 1, "b": 2 }]));

    assert_eq!(ada.send("PATCH", &path, warm.to_string()).await.ok().await["version"], 2);
    assert_eq!(ada.call(&wait, run.clone()).await["seen"][0]["tone"], "warm");
    ada.call(&format!("{path}/latest"), json!({ "version": 1 })).await;
    assert_eq!(ada.call(&wait, run).await["seen"][0]["tone"], "dry");
    let third = ada.send("PATCH", &path, r#"{"name": "Third"}"#).await.ok().await;
    assert_eq!((&third["version"], &third["config"]["configurable"]["tone"]), (&json!(3), &json!("dry")));
    let page = ada.call(&format!("{path}/versions"), json!({ "offset": 1, "limit": 1 })).await;
    assert_eq!((page.as_array().unwrap().len(), &page[0]["config"]), (1, &warm["config"]));

    // The run that a message starts has the thread's assistant too.
    ada.call(&format!("{thread}/inbox"), json!({ "input": "hello" })).await;
    until(async || ada.values(&thread).await["seen"][0] == json!({ "tone": "dry", "size": 1 })).await;
    assert_eq!(ada.read(&format!("{thread}/runs")).await[0]["assistant_id"], *id);

    let shown = ada.read(&format!("/inspector/api/thread?thread={}", &thread["/threads/".len()..])).await;
    assert_eq!(shown["assistant"], *id);

    ada.call("/runs/crons", json!({ "assistant_id": id, "schedule": "0 9 1 1 *", "input": {} })).await;
    assert_eq!(ada.send("DELETE", &format!("{path}?delete_threads=true"), "").await.status, 204);
    assert_eq!((ada.get(&path).await.status, ada.get(&thread).await.status), (404, 404));
    assert_eq!(ada.call("/runs/crons/count", json!({})).await, 0);
}

#[tokio::test]
async fn an_assistant_is_its_owners_alone() {
    let (_server, ada, bob) = with_users().await;
    let (path, id) = create(&ada).await;
    for (method, rest) in
        [("GET", ""), ("PATCH", ""), ("DELETE", ""), ("GET", "/schemas"), ("POST", "/versions")]
    {
        assert_eq!(bob.send(method, &format!("{path}{rest}"), "").await.status, 404, "{method} {rest}");
    }
    assert_eq!(bob.post("/runs/wait", json!({ "assistant_id": id, "input": {} })).await.status, 404);
    let again = json!({ "graph_id": "steps", "assistant_id": id, "if_exists": "do_nothing" });
    assert_eq!(bob.post("/assistants", again.clone()).await.status, 409);
    assert_eq!(ada.call("/assistants", again).await["graph_id"], "mirror");
    for (client, count) in [(&ada, 1), (&bob, 0)] {
        assert_eq!(client.call("/assistants/count", json!({ "name": "my" })).await, count);
        let called = mcp(client, "tools/call", json!({ "name": "My_mirror" })).await;
        assert_eq!(called["result"]["structuredContent"]["seen"][0]["tone"] == "dry", count == 1, "{called}");
    }
}

#[tokio::test]
async fn an_mcp_call_tells_its_model_what_went_wrong() {
    let (_server, ada, _) = with_users().await;
    let tools = mcp(&ada, "tools/list", json!({})).await;
    assert_eq!(tools["result"]["tools"][0]["description"], "Counts down.");
    for (name, arguments, named) in [
        ("steps", json!({ "lefft": 1 }), "lefft"),
        ("steps", json!({ "tag": "fail", "left": 1 }), "asked to fail"),
        ("form", json!({ "text": "Sure?" }), "Sure?"),
    ] {
        let result =
            mcp(&ada, "tools/call", json!({ "name": name, "arguments": arguments })).await["result"].take();
        assert!(result["isError"] == true && result["content"].to_string().contains(named), "{result}");
    }
    assert_eq!(mcp(&ada, "prompts/list", json!({})).await["error"]["code"], -32601);
    assert_eq!(ada.post("/mcp", json!([1])).await.status, 400);
}

#[tokio::test]
async fn mcp_without_a_handshake_takes_only_headers_that_agree_with_the_body() {
    let (_server, ada, _) = with_users().await;
    let newest = ada.with("mcp-protocol-version", "2026-07-28");
    let params =
        json!({ "name": "mirror", "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } });
    let found = mcp(&newest.with("mcp-method", "server/discover"), "server/discover", params.clone()).await;
    assert_eq!(found["result"]["supportedVersions"][0], "2026-07-28");
    let listed = mcp(&newest.with("mcp-method", "tools/list"), "tools/list", params.clone()).await;
    assert_eq!(listed["result"]["cacheScope"], "private");
    let calling = newest.with("mcp-method", "tools/call").with("mcp-name", "mirror");
    let called = mcp(&calling, "tools/call", params.clone()).await["result"].take();
    assert_eq!((&called["resultType"], &called["isError"]), (&json!("complete"), &json!(false)));

    let call = json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params });
    for (header, code) in
        [("mcp-name", "-32020"), ("mcp-method", "-32020"), ("mcp-protocol-version", "-32022")]
    {
        let refused = calling.with(header, "other").post("/mcp", call.clone()).await;
        assert!(refused.status == 400 && refused.text().await.contains(code), "{header}");
    }
    let greeted = mcp(&ada, "initialize", json!({ "protocolVersion": "2026-07-28" })).await;
    assert_eq!(greeted["result"]["protocolVersion"], "2025-11-25");
}

#[tokio::test]
async fn a_batch_starts_whole_or_not_at_all_and_is_cancelled_only_by_its_owner() {
    let (_server, ada, bob) = with_users().await;
    let thread = ada.thread().await;
    let (runs, id) = (format!("{thread}/runs"), &thread["/threads/".len()..]);
    let first = with(gated("a", 1), json!({ "thread_id": id }));
    let rejecting = with(first.clone(), json!({ "multitask_strategy": "reject" }));
    for (second, refused) in [(with(free("b", 1), json!({ "input": { "lefft": 1 } })), 422), (rejecting, 409)]
    {
        let (status, why) = ada.post("/runs/batch", json!([first, second])).await.refusal().await;
        assert!(status == refused && why.contains("index 1"), "{status} {why}");
        until(async || ada.read(&runs).await == json!([])).await;
    }
    assert_eq!(bob.post("/runs/batch", json!([first])).await.status, 404);

    assert_eq!(ada.call("/runs/batch", json!([first, first])).await[1]["thread_id"], id);
    assert_eq!(bob.post("/runs/cancel", json!({ "status": "all" })).await.status, 204);
    assert_eq!(bob.call("/threads/prune", json!({ "thread_ids": [id] })).await["pruned_count"], 0);
    assert_eq!(ada.read(&format!("{runs}?status=interrupted")).await, json!([]));
    ada.post("/runs/cancel", json!({ "status": "all" })).await;
    until(async || ada.read(&format!("{runs}?status=interrupted")).await.as_array().unwrap().len() == 2)
        .await;
    assert_eq!(ada.call("/threads/prune", json!({ "thread_ids": [id] })).await["pruned_count"], 1);
}
