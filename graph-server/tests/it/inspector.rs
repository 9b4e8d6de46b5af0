//! The inspector's files and routes. The page itself is tested in `tests/browser`.

use graph_checkpoint::Memory;
use graph_core::Archive;
use graph_core::housekeeping::Keep;
use graph_server::Server;
use serde_json::{Value, json};

use super::support::{Client, TestServer, free, with};

/// Runs a new thread until it stops, and gives the query that names it.
async fn thread_after(server: &Client, run: Value) -> String {
    let thread = server.thread().await;
    let run = with(run, json!({ "config": { "recursion_limit": 1000 } }));
    server.call(&format!("{thread}/runs/wait"), run).await;
    thread.replace("/threads/", "thread=")
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[tokio::test]
async fn the_page_is_open_under_a_strict_policy_and_its_data_needs_the_key() {
    let server = TestServer::with(|server| server.api_key("key")).await;
    for (path, kind) in [("/inspector", "text/html"), ("/inspector/assets/main.js", "text/javascript")] {
        let file = server.get(path).await;
        let policy = file.header("content-security-policy");
        assert_eq!(file.status, 200);
        assert!(file.header("content-type").starts_with(kind));
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    for route in
        "threads thread runs history outline nested calls periods fork state items entry diff file-changes file-diff".split(' ')
    {
        assert_eq!(server.get(&format!("/inspector/api/{route}?thread=t")).await.status, 401, "{route}");
    }
    let list = server.with("x-api-key", "key").get("/inspector/api/threads").await;
    assert_eq!(list.header("cache-control"), "no-store");
    assert_eq!(list.ok().await, json!({ "total": 0, "threads": [], "damaged": [] }));
}

#[tokio::test]
async fn a_long_thread_is_read_in_pages_without_its_code() {
    let database = Memory::new();
    let thread =
        thread_after(&*TestServer::on(database.clone(), |server| server).await, free("a", 250)).await;
    let viewer = TestServer::serve(Server::inspector(database)).await;
    let read =
        async |route: &str, rest: &str| viewer.read(&format!("/inspector/api/{route}?{thread}&{rest}")).await;

    let newest = read("history", "limit=2").await;
    assert_eq!(column(&newest, "step"), json!([250, 249]));
    let [last, before] = [0, 1].map(|row| newest[row]["id"].as_str().unwrap());
    assert_eq!(
        column(&read("history", &format!("limit=2&before={before}")).await, "step"),
        json!([248, 247])
    );
    assert_eq!(read("thread", "").await["newest"], last);
    assert_eq!(column(&read("outline", "").await["nodes"], "name"), json!(["tick"]));

    let state = read("state", "").await;
    let log = state["channels"].as_array().unwrap().iter().find(|channel| channel["name"] == "log").unwrap();
    assert_eq!(
        (&log["start"], &log["value"][0], &log["value"][99]),
        (&json!(150), &json!("a100"), &json!("a1"))
    );
    let page = read("items", &format!("at={last}&channel=log&start=10")).await;
    assert_eq!((&page["items"][0], page["items"].as_array().unwrap().len()), (&json!("a240"), 100));

    let oldest = read("history", "").await[251]["id"].take();
    let diff = read("diff", &format!("from={}&to={last}", oldest.as_str().unwrap())).await;
    assert_eq!((&diff[0]["total"], diff[0]["changes"].as_array().unwrap().len()), (&json!(250), 200));
}

#[tokio::test]
async fn threads_are_found_by_what_they_were_asked_and_stay_listed_when_pruned_or_empty() {
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| server).await;
    thread_after(&server, free("Écrire 你好", 40)).await;
    thread_after(&server, free("fail", 1)).await;
    let empty = server.thread().await.replace("/threads/", "thread=");
    let titles = async |query: &str| {
        column(&server.read(&format!("/inspector/api/threads?{query}")).await["threads"], "title")
    };

    assert_eq!(titles("text=%C3%A9CRIRE").await, json!(["Écrire 你好"]));
    assert_eq!(titles("status=failed").await, json!(["fail"]));
    assert_eq!(titles("status=empty").await, json!([null]));
    assert_eq!(titles("offset=2&limit=5").await.as_array().unwrap().len(), 1);
    assert_eq!(server.read(&format!("/inspector/api/thread?{empty}")).await["newest"], Value::Null);

    Archive::new(database).prune(Keep::last(1)).await.unwrap();
    assert_eq!(titles("status=done").await, json!([null]));
}

#[tokio::test]
async fn bad_queries_are_refused_with_a_reason() {
    let server = TestServer::new().await;
    let thread = thread_after(&server, free("a", 1)).await;
    for (query, status, reason) in [
        ("thread?thread=nobody".to_owned(), 404, "no thread `nobody`"),
        ("state".to_owned(), 422, "thread"),
        ("threads?status=asleep".to_owned(), 422, "asleep"),
        ("threads?offset=-1".to_owned(), 422, "offset"),
        (format!("state?{thread}&at=x"), 422, "not a checkpoint id"),
        (format!("state?{thread}&at=99"), 404, "no checkpoint `99`"),
        (format!("state?{thread}&graph=nowhere"), 404, "nowhere"),
        (format!("nested?{thread}&graph=1.0:none"), 404, "1.0:none"),
        (format!("items?{thread}&at=1&channel=tag"), 422, "not a list"),
        (format!("entry?{thread}&at=1&channel=log&key=k"), 404, "has no `k`"),
        (format!("entry?{thread}&at=1&channel=none"), 404, "no channel `none`"),
    ] {
        let refusal = server.get(&format!("/inspector/api/{query}")).await.refusal().await;
        assert!(refusal.0 == status && refusal.1.contains(reason), "{query}: {refusal:?}");
    }
}

#[tokio::test]
async fn the_page_is_told_which_graph_serves_a_thread() {
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| server).await;
    let viewer = TestServer::serve(Server::inspector(database)).await;
    let id = server.read("/assistants/form").await["assistant_id"].take();
    for (label, served) in
        [(json!("steps"), json!("steps")), (id, json!("form")), (json!("other"), Value::Null)]
    {
        let thread = server.call("/threads", json!({ "metadata": { "graph_id": label } })).await;
        let path = format!("/inspector/api/thread?thread={}", thread["thread_id"].as_str().unwrap());
        assert_eq!(server.read(&path).await["served"], served);
        assert_eq!(viewer.read(&path).await["served"], Value::Null);
    }
}
