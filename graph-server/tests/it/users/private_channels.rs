//! What a graph keeps from its clients is kept from them in the inspector too.

use graph_core::{Graph, List, START, State, StateGraph};
use serde_json::{Value, json};

use super::{id, user, with_users};
use crate::support::TestServer;

#[derive(Clone, Default, State)]
struct Quiz {
    #[reducer(append)]
    said: List<Value>,
    #[reducer(append)]
    #[channel(private)]
    hints: List<Value>,
    #[channel(private)]
    key: Value,
    #[channel(private, kind = "workspace/1")]
    snapshot: Option<String>,
}

/// Ends paused, with one write to a private channel saved and one pending.
fn quiz() -> Graph<Quiz> {
    let message = |text| [json!({ "role": "assistant", "content": text })];
    let write = move |_, _| async move {
        Ok(Quiz::update()
            .said(message("a riddle"))
            .hints(message("riddle walrus"))
            .key(json!({ "a": "walrus" })))
    };
    let graph = StateGraph::<Quiz>::new().node("first", write).node("second", write);
    let graph = graph.node("ask", |_, context| async move { context.interrupt::<()>("?") });
    graph.edge(START, "first").edge("first", "second").edge("first", "ask").compile().unwrap()
}

#[tokio::test]
async fn only_an_administrator_reads_private_channels() {
    let server = TestServer::with(|server| with_users(server).graph("quiz", quiz())).await;
    let (ada, root) = (user(&server, "ada"), user(&server, "root"));
    let thread = ada.thread().await;
    ada.call(&format!("{thread}/runs/wait"), json!({ "assistant_id": "quiz", "input": {} })).await;
    let of = format!("thread={}", id(&thread));
    let history = ada.read(&format!("/inspector/api/history?{of}")).await;
    let [at, from] = [0, 1].map(|index| history[index]["id"].as_str().unwrap());
    for path in [
        format!("state?{of}"),
        format!("state?{of}&at={at}"),
        format!("items?{of}&at={at}&channel=hints"),
        format!("entry?{of}&at={at}&channel=key&key=a"),
        format!("diff?{of}&from={from}&to={at}"),
    ] {
        for (client, may_read) in [(&ada, false), (&root, true)] {
            let text = client.get(&format!("/inspector/api/{path}")).await.text().await;
            assert_eq!(text.contains("walrus"), may_read, "{path}: {text}");
        }
    }
    assert!(ada.read(&format!("/inspector/api/state?{of}")).await.to_string().contains("workspace/1"));
    for words in ["walrus", "riddle+walrus"] {
        assert_eq!(ada.read(&format!("/inspector/api/threads?text={words}")).await["total"], 0);
    }
    for path in [format!("state?{of}"), "threads?text=riddle".to_owned()] {
        let text = ada.get(&format!("/inspector/api/{path}")).await.text().await;
        assert!(text.contains("riddle") && !text.contains("walrus"), "{path}: {text}");
    }
}
