//! Calls every route as a stranger, who must neither see nor change anything of Ada's.
//!
//! The routes are read from the server, so a new one is called too. Each request is then repeated as Ada. If she is
//! refused as well, the request proves nothing and the test fails: give the route a valid body in [`Hers::bodies`].

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use axum::extract::Path;
use axum::routing::{get, post};
use graph_checkpoint::Memory;
use graph_core::storage::async_trait;
use graph_core::store::{Search, USERS};
use graph_core::{Archive, Namespace, NodeResult, Store};
use graph_server::{Server, ThreadCheckpoint, Workspace};
use serde_json::{Value, json};

use super::{KEY, id, socket, user, with_users};
use crate::description::documented;
use crate::support::{Client, Served, free, gated, until, with};

/// All that Ada has contains this, and no request of the walk does.
const SECRET: &str = "classified";
const YEARLY: &str = "0 0 1 1 *";

struct Files;

#[async_trait]
impl Workspace for Files {
    async fn changes(&self, _: ThreadCheckpoint<'_>, _: ThreadCheckpoint<'_>) -> NodeResult<Value> {
        Ok(json!([{ "path": SECRET, "kind": "added" }]))
    }

    async fn diff(&self, _: ThreadCheckpoint<'_>, _: ThreadCheckpoint<'_>, _: &str) -> NodeResult<Value> {
        Ok(json!(SECRET))
    }

    async fn rewind(&self, _: ThreadCheckpoint<'_>, _: bool, _: Vec<String>) -> NodeResult<Value> {
        Ok(json!({ "outcome": "done", "at": SECRET, "changes": [], "conflicts": [] }))
    }
}

struct Run {
    thread: String,
    id: String,
}

impl Run {
    async fn start(client: &Client, body: Value) -> Self {
        let labels = json!({ "metadata": { "note": SECRET } });
        let thread = client.call("/threads", labels.clone()).await["thread_id"].as_str().unwrap().to_owned();
        let run = client.start(&format!("/threads/{thread}"), with(body, labels)).await;
        Self { thread, id: id(&run).to_owned() }
    }

    fn path(&self) -> String {
        format!("/threads/{}/runs/{}", self.thread, self.id)
    }
}

struct Hers {
    /// One that has ended, one that is running, and one from before there were users.
    runs: [Run; 3],
    /// Its thread is gone, and the server remembers its result.
    temporary: Run,
    checkpoint: String,
    assistant: String,
    cron: String,
}

struct Request {
    method: String,
    route: String,
    path: String,
    body: String,
    /// Its address names something that exists and is not the stranger's.
    is_hers: bool,
}

impl Hers {
    async fn make(server: &Client) -> Self {
        let (ada, resumable) = (user(server, "ada"), json!({ "stream_resumable": true }));
        let ended = Run::start(&ada, with(free(SECRET, 2), resumable)).await;
        ada.join(&ended.path()).await;
        let running = Run::start(&ada, gated(SECRET, 1)).await;
        let state = format!("/threads/{}/state", running.thread);
        until(async || ada.read(&state).await["next"] == json!(["tick"])).await;
        let operator = server.with("x-api-key", KEY);
        let unowned = Run::start(&operator, free(SECRET, 2)).await;
        operator.join(&unowned.path()).await;

        let run = ada.call("/runs", free(SECRET, 1)).await;
        let [thread, id] = ["thread_id", "run_id"].map(|field| run[field].as_str().unwrap().to_owned());
        let temporary = Run { thread, id };
        assert!(ada.join(&temporary.path()).await.to_string().contains(SECRET));
        let item = json!({ "namespace": ["notes"], "key": "k", "value": { "text": SECRET } });
        let inner = json!({ "namespace": ["notes", SECRET], "key": "k", "value": {} });
        for (client, item) in [(&ada, &item), (&ada, &inner), (&operator, &item)] {
            assert_eq!(client.send("PUT", "/store/items", item.to_string()).await.status, 204);
        }
        let state = ada.read(&format!("/threads/{}/state", ended.thread)).await;
        let checkpoint = state["checkpoint"]["checkpoint_id"].as_str().unwrap().to_owned();
        let assistant = ada.call("/assistants", json!({ "graph_id": "steps", "name": SECRET })).await;
        let cron = with(free(SECRET, 1), json!({ "schedule": YEARLY, "enabled": false }));
        let cron = ada.call(&format!("/threads/{}/runs/crons", ended.thread), cron).await;
        let [assistant, cron] =
            [&assistant["assistant_id"], &cron["cron_id"]].map(|id| id.as_str().unwrap().to_owned());
        Self { runs: [ended, running, unowned], temporary, checkpoint, assistant, cron }
    }

    /// What there is in the database, and what the server says of it.
    async fn dump(&self, server: &Client, database: &Memory) -> Vec<String> {
        let (archive, operator) = (Archive::new(database.clone()), server.with("x-api-key", KEY));
        let mut dump = Vec::new();
        for Run { thread, .. } in &self.runs {
            dump.push(format!("{:?}", archive.thread(thread).await.unwrap().unwrap()));
            dump.push(format!("{:?}", archive.history(thread, &Namespace::root()).await.unwrap()));
            dump.push(operator.read(&format!("/threads/{thread}?include=ttl")).await.to_string());
            dump.push(format!("{:?}", archive.inbox(thread).await.unwrap()));
            dump.push(operator.read(&format!("/threads/{thread}/runs")).await.to_string());
        }
        dump.push(operator.read(&format!("/assistants/{}", self.assistant)).await.to_string());
        let cron = operator.read(&format!("/runs/crons/{}", self.cron)).await;
        dump.push(with(cron, json!({ "now": null })).to_string());
        for prefix in [&[USERS, "ada"][..], &["notes"]] {
            dump.push(format!("{:?}", database.search(Search::under(prefix)).await.unwrap()));
        }
        dump
    }

    /// The bodies to try on a route. They name her things wherever a body can.
    fn bodies(&self, method: &str, route: &str, run: &Run) -> Vec<Value> {
        let (thread, new_run) = (&run.thread, free("x", 1));
        let places = [json!(["notes"]), json!([USERS, "ada", "notes"])];
        let at_places = |body: &dyn Fn(&Value) -> Value| places.iter().map(body).collect::<Vec<_>>();
        let owned = json!({ "deepgraph_owner": "ada" });
        match (method, route.strip_prefix("/threads/{thread_id}").unwrap_or(route)) {
            ("POST", "/threads") => vec![
                json!({ "thread_id": thread }),
                json!({ "thread_id": thread, "if_exists": "do_nothing", "ttl": { "ttl": 600 } }),
                json!({ "metadata": owned }),
            ],
            ("POST", "/threads/search" | "/threads/count") => {
                vec![
                    json!({}),
                    json!({ "ids": [thread] }),
                    json!({ "metadata": owned }),
                    json!({ "status": "busy" }),
                ]
            }
            ("PATCH", "") => vec![json!({ "metadata": { "mine": true } })],
            ("POST", "/runs" | "/runs/wait" | "/runs/stream") => {
                let taking_over = json!({ "if_not_exists": "create", "multitask_strategy": "rollback" });
                vec![new_run.clone(), with(new_run, taking_over)]
            }
            ("POST", "/runs/batch") => ["reject", "create"]
                .map(|choice| {
                    json!([with(new_run.clone(), json!({ "thread_id": thread, "if_not_exists": choice }))])
                })
                .into(),
            ("POST", "/runs/cancel") => {
                vec![json!({ "status": "all" }), json!({ "thread_id": thread, "run_ids": [run.id] })]
            }
            ("POST", "/threads/prune") => {
                ["keep_latest", "delete"].map(|how| json!({ "thread_ids": [thread], "strategy": how })).into()
            }
            ("POST", "/runs/crons") => vec![with(new_run, json!({ "schedule": YEARLY, "enabled": false }))],
            ("POST", "/runs/crons/search" | "/runs/crons/count") => {
                vec![json!({}), json!({ "thread_id": thread })]
            }
            ("POST", "/assistants") => {
                vec![
                    json!({ "graph_id": "steps", "assistant_id": self.assistant, "if_exists": "do_nothing" }),
                ]
            }
            ("POST", "/assistants/{assistant_id}/latest") => vec![json!({ "version": 1 })],
            ("POST", "/mcp") => vec![json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" })],
            ("POST", "/bookmarks") => vec![json!({ "name": "x", "checkpoint_id": self.checkpoint })],
            ("POST", "/commands") => vec![json!({ "id": 1, "method": "run.start", "params": new_run })],
            ("POST", "/stream/events") => vec![json!({ "channels": ["values", "lifecycle"] })],
            ("POST", "/state") => vec![json!({ "values": { "tag": "x" } })],
            ("POST", "/signals") => vec![json!({ "name": "paid" })],
            ("POST", "/inbox") => vec![json!({ "input": "hello" })],
            ("PUT", "/store/items") => at_places(&|at| json!({ "namespace": at, "key": "k", "value": {} })),
            ("DELETE", "/store/items") => at_places(&|at| json!({ "namespace": at, "key": "k" })),
            ("POST", "/store/items/search") => {
                [at_places(&|at| json!({ "namespace_prefix": at })), vec![json!({})]].concat()
            }
            ("POST", "/store/namespaces") => {
                [at_places(&|at| json!({ "prefix": at })), vec![json!({})]].concat()
            }
            ("GET", _) => vec![Value::Null],
            _ => vec![json!({})],
        }
    }

    fn queries(&self, route: &str, run: &Run) -> Vec<String> {
        let (thread, at) = (&run.thread, &self.checkpoint);
        match route {
            "/store/items" => ["notes".to_owned(), format!("{USERS}.ada.notes")]
                .map(|namespace| format!("?namespace={namespace}&key=k"))
                .into(),
            "/inspector/api/threads" => vec![String::new(), format!("?text={}", &SECRET[..5])],
            _ if route.starts_with("/inspector") => {
                vec![format!("?thread={thread}&at={at}&from={at}&to={at}&channel=log&path=a")]
            }
            _ => vec![String::new()],
        }
    }

    fn requests(&self, method: &str, route: &str) -> Vec<Request> {
        let names_hers = route.contains('{') || route.starts_with("/inspector/api/");
        let names_hers = names_hers && route != "/inspector/api/threads";
        let temporary = Some((&self.temporary, false)).filter(|_| route.contains("{run_id}"));
        let mut requests = Vec::new();
        for (run, exists) in self.runs.iter().map(|run| (run, true)).chain(temporary) {
            let value_of = |part: &str| match part {
                "{thread_id}" => run.thread.clone(),
                "{run_id}" => run.id.clone(),
                "{checkpoint_id}" => self.checkpoint.clone(),
                "{assistant_id}" => self.assistant.clone(),
                "{cron_id}" => self.cron.clone(),
                _ if part.starts_with('{') => {
                    panic!("give the walk something of Ada's for {part} in {route}")
                }
                _ => part.to_owned(),
            };
            let path = route.split('/').map(value_of).collect::<Vec<_>>().join("/");
            for query in self.queries(route, run) {
                for body in self.bodies(method, route, run) {
                    let body = if body.is_null() { String::new() } else { body.to_string() };
                    let takes_id = route == "/threads" && body.contains(&run.thread);
                    let (path, is_hers) = (format!("{path}{query}"), (names_hers || takes_id) && exists);
                    if !requests.iter().any(|earlier: &Request| earlier.path == path && earlier.body == body)
                    {
                        requests.push(Request {
                            method: method.into(),
                            route: route.into(),
                            path,
                            body,
                            is_hers,
                        });
                    }
                }
            }
        }
        requests
    }

    /// What is wrong with the answer that a user gets who owns nothing.
    async fn fault(&self, client: &Client, request: &Request) -> Option<String> {
        let Request { method, route, path, body, is_hers } = request;
        let response = client.send(method, path, body.clone()).await;
        let status = response.status;
        if *is_hers && status != 404 {
            return Some(format!("answers {status}"));
        }
        let text = response.text().await;
        let is_unasked = |id: &String| text.contains(id) && !path.contains(id) && !body.contains(id);
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let count = json.as_u64().or(json["total"].as_u64()).or(json["pruned_count"].as_u64()).unwrap_or(0);
        // The graphs are everyone's.
        let expected = if route == "/assistants/count" { 2 } else { 0 };
        let leaks = text.contains(SECRET)
            || self.runs.iter().any(|run| is_unasked(&run.thread) || is_unasked(&run.id));
        (leaks || count != expected || status >= 500).then(|| format!("answers {status} {text:.300}"))
    }
}

/// Those of the OpenAPI document, and the inspector's, which a router tells only in its debug form.
async fn routes(server: &Client) -> Vec<(String, String)> {
    let router = format!("{:?}", Server::inspector(Memory::new()).start().await.unwrap().router());
    let inspector: BTreeSet<_> =
        router.split('"').filter(|text| text.starts_with("/inspector/api/")).collect();
    assert!(inspector.len() > 10, "{inspector:?}");
    let mut routes: Vec<_> = inspector.into_iter().map(|path| ("GET".to_owned(), path.to_owned())).collect();
    routes.extend(documented(&user(server, "ada")).await);
    // So that Ada's own requests find what they name: reads first, and the widest deletion last.
    routes.sort_by_key(|(method, path)| match method.as_str() {
        "GET" => (0, 0),
        "DELETE" => (3, usize::MAX - path.len()),
        _ if path == "/threads/prune" => (3, 0),
        _ if path.ends_with("}/cancel") => (1, 0),
        _ => (2, 0),
    });
    routes
}

fn configure(server: Server) -> Server {
    with_users(server).workspace(Files)
}

async fn walk(server: &Client, database: &Memory) {
    let hers = Hers::make(server).await;
    let (before, routes) = (hers.dump(server, database).await, routes(server).await);
    let requests: Vec<_> = routes.iter().map(|(method, route)| hers.requests(method, route)).collect();

    let mut faults = Vec::new();
    for (number, request) in requests.iter().flatten().enumerate() {
        // A new one each time, so that whatever is counted or listed is not the stranger's own.
        if let Some(fault) = hers.fault(&user(server, &format!("stranger-{number}")), request).await {
            faults.push(format!("{} {} {}: {fault}", request.method, request.path, request.body));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    for Run { thread, id } in &hers.runs {
        for path in [format!("/threads/{thread}/ws"), format!("/threads/{thread}/ws?run_id={id}")] {
            assert_eq!(socket(server, "bob", &path).await.err(), Some(404));
            assert!(socket(server, "root", &path).await.is_ok());
        }
    }
    let with_her_assistant = with(free("x", 1), json!({ "assistant_id": hers.assistant }));
    assert_eq!(user(server, "bob").post("/runs/wait", with_her_assistant).await.status, 404);
    let ada = user(server, "ada");
    assert_eq!(hers.dump(server, database).await, before);
    assert_eq!(ada.call("/threads/count", json!({})).await, 2, "a stranger has given her a thread");

    for ((method, route), requests) in routes.iter().zip(&requests) {
        let (mut refusals, is_for_admins) = (Vec::new(), route == "/metrics");
        for Request { path, body, .. } in requests {
            let response = ada.send(method, path, body.clone()).await;
            // An upgrade is asked for only once the thread is found.
            if matches!(response.status, 200..300 | 409 | 426) || is_for_admins && response.status == 403 {
                refusals.clear();
                break;
            }
            let (status, why) = response.refusal().await;
            // The thread was found, and lacks a channel that is a map.
            if route == "/inspector/api/entry" && why.starts_with("the channel") {
                break;
            }
            refusals.push(format!("{method} {path} {body}: {status} {why}"));
        }
        faults.extend(refusals);
    }
    assert!(faults.is_empty(), "these prove nothing, since they fail for Ada too:\n{}", faults.join("\n"));
}

#[tokio::test]
async fn a_stranger_finds_nothing_of_another_user_on_any_route() {
    let database = Memory::new();
    let server = Served::<false>::on(database.clone(), configure).await;
    walk(&server, &database).await;
}

#[tokio::test]
async fn nor_in_a_pool() {
    let database = Memory::new();
    let server = Served::<true>::on(database.clone(), configure).await;
    walk(&server, &database).await;
}

#[tokio::test]
async fn the_walk_fails_for_routes_that_skip_the_check() {
    let database = Memory::new();
    let server = Served::<false>::on(database.clone(), configure).await;
    let (hers, archive) = (Hers::make(&server).await, Archive::new(database.clone()));
    let (reading, listing) = (archive.clone(), archive.clone());
    let peek = move |Path(id): Path<String>| async move {
        reading.thread(id).await.map(|it| format!("{it:?}")).unwrap()
    };
    let list = move || async move { listing.search().await.map(|all| format!("{all:?}")).unwrap() };
    let mark = move || async move {
        for thread in archive.search().await.unwrap() {
            let labels = json!({ "seen": true }).as_object().unwrap().clone();
            archive.merge_metadata(&thread.id, labels).await.unwrap();
        }
    };
    let unchecked = axum::Router::new()
        .route("/threads/{thread_id}/peek", get(peek))
        .route("/everything", get(list))
        .route("/mark", post(mark));
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let stranger = user(&Client::new(listener.local_addr().unwrap()), "bob");
    tokio::spawn(axum::serve(listener, unchecked).into_future());

    let before = hers.dump(&server, &database).await;
    for (method, route, tells) in
        [("GET", "/threads/{thread_id}/peek", true), ("GET", "/everything", true), ("POST", "/mark", false)]
    {
        for request in hers.requests(method, route) {
            assert_eq!(hers.fault(&stranger, &request).await.is_some(), tells, "{route}");
        }
    }
    assert_ne!(hers.dump(&server, &database).await, before);
}

/// An administrator gets what a route would give if it skipped the check.
#[tokio::test]
async fn the_walk_notices_each_kind_of_leak() {
    let server = Served::<false>::with(configure).await;
    let (hers, root) = (Hers::make(&server).await, user(&server, "root"));
    for (method, route) in [
        ("GET", "/threads/{thread_id}"),
        ("POST", "/threads/search"),
        ("POST", "/threads/count"),
        ("POST", "/store/namespaces"),
        ("GET", "/store/items"),
        ("POST", "/assistants/search"),
        ("POST", "/runs/crons/count"),
        ("GET", "/inspector/api/threads"),
    ] {
        let mut faults = 0;
        for request in hers.requests(method, route) {
            faults += usize::from(hers.fault(&root, &request).await.is_some());
        }
        assert!(faults > 0, "{route}");
    }
}
