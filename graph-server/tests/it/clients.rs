//! What clients do besides the plain course of a run: coming back late, asking for much, and sending keys.

use serde_json::{Value, json};

use super::support::{TestServer, free, gated, named, with};

#[tokio::test]
async fn a_client_that_reconnects_after_the_end_gets_the_ending_once() {
    let server = TestServer::new().await;
    let asking =
        json!({ "assistant_id": "form", "input": { "text": "why" }, "stream_mode": ["values", "updates"] });
    for (body, ending) in [(free("a", 2), 1), (free("fail", 1), 1), (asking, 2)] {
        for (place, resumable) in
            [(server.thread().await, false), (server.thread().await, true), (String::new(), false)]
        {
            let body = with(body.clone(), json!({ "stream_resumable": resumable }));
            let mut stream = server.post(&format!("{place}/runs/stream"), body).await;
            let all: Vec<_> = stream.events().await.into_iter().map(|it| (it.name, it.data)).collect();
            let again = server.get(&stream.header("location")).await.events().await;
            let again: Vec<_> = again.into_iter().map(|it| (it.name, it.data)).collect();
            assert_eq!(again, all[all.len() - ending..], "{place} {resumable}");
        }
    }
}

#[tokio::test]
async fn a_client_that_reconnects_in_time_gets_no_state_twice() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    let run = server.start_one_step(&thread, gated("a", 2)).await;
    let mut stream = server.get(&format!("{run}/stream?reconnect=true")).await;
    server.allow(1);
    let states = named(&stream.events().await, "values");
    assert_eq!(states.as_array().unwrap().iter().filter(|state| state["left"] == 0).count(), 1);
    assert_eq!(
        server.get(&format!("{run}/stream")).await.events().await,
        [],
        "a plain join has only the future"
    );
}

#[tokio::test]
async fn long_lists_of_large_states_come_whole() {
    let server = TestServer::new().await;
    let thread = server.thread().await;
    server.call(&format!("{thread}/runs/wait"), free(&"x".repeat(10_000), 19)).await;
    let steps = async |query: Value| {
        let states = server.call(&format!("{thread}/history"), query).await;
        Vec::from_iter(states.as_array().unwrap().iter().map(|it| it["metadata"]["step"].as_i64().unwrap()))
    };
    for limit in [0, 3, 10, 20, 21, 1000] {
        assert_eq!(steps(json!({ "limit": limit })).await, Vec::from_iter((-1..=19).rev().take(limit)));
    }
    assert_eq!(steps(json!({ "limit": 2, "metadata": { "source": "loop" } })).await, [19, 18]);

    for _ in 0..7 {
        server.call(&format!("{thread}/copy"), json!({})).await;
    }
    assert_eq!(server.call("/threads/search", json!({ "offset": 1 })).await.as_array().unwrap().len(), 7);
    for select in [vec!["nothing"], vec!["values"; 101]] {
        assert_eq!(server.post(&format!("{thread}/history"), json!({ "select": select })).await.status, 422);
    }
}

#[tokio::test]
async fn an_empty_input_beside_a_command_is_none() {
    let server = TestServer::new().await;
    let wait = format!("{}/runs/wait", server.thread().await);
    server.call(&wait, json!({ "assistant_id": "form", "input": { "text": "why" } })).await;
    let answer = |input| json!({ "assistant_id": "form", "input": input, "command": { "resume": "so" } });
    assert_eq!(server.post(&wait, answer(json!({ "text": "how" }))).await.status, 422);
    assert_eq!(server.call(&wait, answer(json!({}))).await["answer"], "so!");
}

#[tokio::test]
async fn a_nested_graph_without_a_checkpoint_is_not_taken_for_the_root() {
    let server = TestServer::new().await;
    let wait = format!("{}/runs/wait", server.thread().await);
    server.call(&wait, free("a", 1)).await;
    let from = |graph: &str| json!({ "assistant_id": "steps", "checkpoint": { "checkpoint_ns": graph } });
    assert!(server.post(&wait, from("1.0:inner")).await.refusal().await.1.contains("`checkpoint_id`"));
    assert_eq!(server.call(&wait, from("")).await["log"], json!(["a1"]));
}

#[tokio::test]
async fn an_item_with_an_empty_key_can_be_read() {
    let server = TestServer::new().await;
    let item = json!({ "namespace": ["a"], "key": "", "value": { "n": 1 } });
    assert_eq!(server.send("PUT", "/store/items", item.to_string()).await.status, 204);
    assert_eq!(server.read("/store/items?namespace=a&key=").await["value"], item["value"]);
}
