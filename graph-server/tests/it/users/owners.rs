//! Who owns what, and whom nodes see.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::StreamExt;
use graph_checkpoint::Memory;
use graph_core::store::{RESERVED, SHARED, Search, USERS};
use graph_core::{
    Archive, Cache, Context, Graph, List, Node, NodeResult, START, State, StateGraph, Store, ThreadRecord,
};
use graph_server::Server;
use serde_json::{Value, json};

use super::{KEY, TOKEN, id, socket, user, with_users};
use crate::support::{Client, Served, TestServer, free, gated, in_time, until, with};

const OWNER: &str = ThreadRecord::OWNER;

#[derive(Clone, Default, State)]
struct Log {
    #[reducer(append)]
    log: List<String>,
}

/// Logs the caller, and the note in the store.
async fn look(_: Arc<Log>, context: Context) -> NodeResult<LogUpdate> {
    let caller = context.caller().map_or("nobody".to_owned(), |it| format!("{} {:?}", it.id, it.roles));
    let note = context.store()?.get(&["notes"], "k").await?.map(|item| item.value);
    Ok(Log::update().log([format!("{caller} reads {}", note.unwrap_or_default())]))
}

/// Looks, waits for `go`, and looks again in a nested graph.
fn looker() -> Graph<Log> {
    let inner = StateGraph::<Log>::new().node("look", look).edge(START, "look").compile().unwrap();
    let again = move |_: Arc<Log>, context: Context| {
        let inner = inner.clone();
        async move {
            context.wait_for_signal::<Value>("go").await?;
            let seen = context.run(&inner, Log::update()).await?;
            NodeResult::Ok(Log::update().log(seen.log.iter().cloned().collect::<Vec<_>>()))
        }
    };
    let graph = StateGraph::<Log>::new().name("looker").node("look", look).node("again", again);
    graph.edge(START, "look").edge("look", "again").compile().unwrap()
}

fn with_looker(server: Server) -> Server {
    with_users(server).graph("looker", looker())
}

async fn put(client: &Client, namespace: &[&str], value: &str) -> u16 {
    let item = json!({ "namespace": namespace, "key": "k", "value": value });
    client.send("PUT", "/store/items", item.to_string()).await.status
}

async fn label(client: &Client, thread: &str, owner: Value) -> u16 {
    client.send("PATCH", thread, json!({ "metadata": { OWNER: owner } }).to_string()).await.status
}

async fn start_looking(ada: &Client) -> String {
    let thread = ada.thread().await;
    put(ada, &["notes"], "hers").await;
    ada.call(&format!("{thread}/runs/wait"), json!({ "assistant_id": "looker", "input": {} })).await;
    thread
}

async fn finish_looking(client: &Client, thread: &str) -> Value {
    client.call(&format!("{thread}/signals"), json!({ "name": "go" })).await;
    until(async || client.read(thread).await["status"] == "idle").await;
    client.values(thread).await["log"].take()
}

#[tokio::test]
async fn nodes_see_the_caller_and_her_store_after_a_restart_and_a_wake_and_no_token_is_kept() {
    let database = Memory::new();
    let server = TestServer::on(database.clone(), with_looker).await;
    put(&server.with("x-api-key", KEY), &["notes"], "the server's").await;
    let thread = start_looking(&user(&server, "ada")).await;
    let later = with(json!({ "assistant_id": "looker", "input": {} }), json!({ "after_seconds": 86_400 }));
    user(&server, "ada").call("/runs", later).await;
    server.stop().await;
    let kept = format!("{:?}", database.search(Search::under(&[RESERVED])).await.unwrap());
    assert!(kept.matches("member").count() == 2 && !kept.contains(TOKEN), "{kept}");

    let server = TestServer::on(database.clone(), with_looker).await;
    let seen = r#"ada ["member"] reads "hers""#;
    assert_eq!(finish_looking(&user(&server, "root"), &thread).await, json!([seen, seen]));

    // A replay and a program's run need no server to see her part of the store.
    let graph = looker().with_checkpointer(database.clone()).with_store(database);
    let hers = graph.thread(id(&thread));
    hers.replay().provide(graph_core::Caller::new("ada").with_role("member")).assert_same().await;
    server.stop().await;
    let outcome = hers.run(Log::update()).await.unwrap();
    assert_eq!(outcome.state.log.iter().last().unwrap(), r#"nobody reads "hers""#);
}

#[tokio::test]
async fn so_do_a_pools_workers_and_an_administrators_run_has_the_owners_store() {
    let server = Served::<true>::with(with_looker).await;
    let (ada, root) = (user(&server, "ada"), user(&server, "root"));
    let thread = start_looking(&ada).await;
    let seen = r#"ada ["member"] reads "hers""#;
    assert_eq!(finish_looking(&ada, &thread).await, json!([seen, seen]));

    put(&root, &["notes"], "root's").await;
    let run = json!({ "assistant_id": "looker", "input": {} });
    let result = root.call(&format!("{thread}/runs/wait"), run).await;
    assert_eq!(result["log"][2], r#"root ["member"] reads "hers""#);
}

#[tokio::test]
async fn a_message_runs_as_its_sender() {
    let server = TestServer::with(with_looker).await;
    let ada = user(&server, "ada");
    let thread = ada.thread().await;
    ada.call(&format!("{thread}/inbox"), json!({ "input": "Hi", "assistant_id": "looker" })).await;
    until(async || ada.values(&thread).await["log"] == json!([r#"ada ["member"] reads null"#])).await;
}

#[tokio::test]
async fn only_an_administrator_gives_a_thread_to_someone() {
    let server = TestServer::with(with_users).await;
    let [ada, bob, root] = ["ada", "bob", "root"].map(|name| user(&server, name));
    let thread = ada.thread().await;
    ada.call(&format!("{thread}/runs/wait"), free("a", 1)).await;
    for (owner, status) in
        [(json!("bob"), 403), (Value::Null, 403), (json!(["ada"]), 403), (json!("ada"), 200)]
    {
        assert_eq!(label(&ada, &thread, owner).await, status);
    }
    for client in [&ada, &root] {
        assert_eq!(client.call(&format!("{thread}/copy"), json!({})).await["metadata"][OWNER], "ada");
    }
    assert_eq!(
        (label(&root, &thread, json!(7)).await, label(&root, &thread, json!("bob")).await),
        (422, 200)
    );
    assert_eq!((ada.get(&thread).await.status, bob.get(&thread).await.status), (404, 200));
    assert_eq!(bob.read(&format!("{thread}/runs")).await.as_array().unwrap().len(), 1);

    bob.start(&thread, gated("b", 1)).await;
    assert_eq!(label(&root, &thread, json!("ada")).await, 409);
    for (client, count, metrics) in [(&ada, 2, 403), (&bob, 1, 403), (&root, 3, 200)] {
        assert_eq!(client.call("/threads/count", json!({})).await, count);
        assert_eq!(client.get("/metrics").await.status, metrics);
    }
    assert_eq!(root.read("/info").await["caller"], json!({ "id": "root", "is_admin": true }));
    assert_eq!((server.get("/info").await.status, user(&server, "").get("/info").await.status), (401, 403));
}

#[tokio::test]
async fn a_search_finds_a_users_threads_among_many_of_others() {
    let database = Memory::new();
    for number in 0..700 {
        let owner = [(OWNER.to_owned(), json!(if number % 300 == 0 { "ada" } else { "bob" }))];
        Archive::new(database.clone())
            .create(format!("t{number:03}"), owner, Default::default())
            .await
            .unwrap();
    }
    let server = TestServer::serve(with_users(Server::inspector(database))).await;
    for (name, total) in [("ada", 3), ("bob", 697), ("eve", 0)] {
        assert_eq!(user(&server, name).read("/inspector/api/threads?limit=1").await["total"], total);
    }
}

#[tokio::test]
async fn a_socket_does_not_follow_its_threads_id_to_a_new_owner() {
    let server = TestServer::with(with_users).await;
    let (ada, bob) = (user(&server, "ada"), user(&server, "bob"));
    let thread = bob.thread().await;
    let mut following = socket(&server, "bob", &format!("{thread}/ws")).await.unwrap();
    assert_eq!(bob.send("DELETE", &thread, "").await.status, 204);
    let creating = json!({ "if_not_exists": "create" });
    ada.call(&format!("{thread}/runs/wait"), with(free("classified", 1), creating.clone())).await;
    assert_eq!(ada.send("DELETE", &thread, "").await.status, 204);
    bob.call(&format!("{thread}/runs/wait"), with(free("his", 1), creating)).await;

    let mut told = String::new();
    while !told.contains(r#""result""#) {
        told += in_time(following.next()).await.unwrap().unwrap().to_text().unwrap();
    }
    assert!(told.contains("his1") && told.contains("task_started") && !told.contains("classified"), "{told}");
}

#[tokio::test]
async fn shared_items_are_read_by_all_and_written_by_administrators() {
    let server = TestServer::with(with_users).await;
    let (ada, root) = (user(&server, "ada@example.com"), user(&server, "root"));
    assert_eq!((put(&ada, &[SHARED], "hers").await, put(&root, &[SHARED], "all's").await), (422, 204));
    assert_eq!(ada.read(&format!("/store/items?namespace={SHARED}&key=k")).await["value"], "all's");

    for namespace in [&["a"][..], &["a", "b"], &["c", "b"]] {
        put(&ada, namespace, "hers").await;
    }
    for (query, found) in [
        (json!({ "max_depth": 1 }), json!([["a"], ["c"]])),
        (json!({ "prefix": ["a", "b"], "max_depth": 1 }), json!([["a"]])),
        (json!({ "suffix": ["b"], "offset": 1 }), json!([["c", "b"]])),
        (json!({ "suffix": ["ada@example%2Ecom", "a"] }), json!([])),
        (json!({ "offset": 1, "limit": 1 }), json!([["a", "b"]])),
    ] {
        assert_eq!(ada.call("/store/namespaces", query).await["namespaces"], found);
    }
    let hers = root.read(&format!("/store/items?namespace={USERS}.ada@example%252Ecom.a&key=k")).await;
    assert_eq!(hers["value"], "hers");
}

#[tokio::test]
async fn a_nodes_cache_is_kept_for_each_user() {
    for is_stored in [false, true] {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let node = Node::new("look", move |state: Arc<Log>, context: Context| {
            counted.fetch_add(1, Ordering::Relaxed);
            look(state, context)
        });
        let cache = Cache::by(|_: &Log| ());
        let cache = if is_stored { cache.stored_in(Memory::new(), "looks") } else { cache };
        let graph =
            StateGraph::<Log>::new().add_node(node.cache(cache)).edge(START, "look").compile().unwrap();
        let server = TestServer::with(|server| with_users(server).graph("cached", graph)).await;
        for name in ["ada", "bob", "ada"] {
            let run = json!({ "assistant_id": "cached", "input": {} });
            let log = user(&server, name).call("/runs/wait", run).await["log"].take();
            assert_eq!(log, json!([format!(r#"{name} ["member"] reads null"#)]));
        }
        assert_eq!(calls.load(Ordering::Relaxed), 2);
    }
}
