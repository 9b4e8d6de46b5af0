//! The real client against scripted servers on loopback.

mod calls;
mod errors;
mod ollama;
mod replies;
mod requests;
mod servers;
mod setup;

use deep_models::test_server::{Reply, TestServer};
use deep_models::{ChatModel, ChatRequest, Message, ModelBuilder, ModelError};
use serde_json::{Value, json};

fn hello() -> ChatRequest {
    ChatRequest::new([Message::user("hello")])
}

/// What a client set up by `configure` makes of `reply`.
async fn receive_with(
    reply: Reply,
    configure: impl FnOnce(ModelBuilder) -> ModelBuilder,
) -> Result<Message, ModelError> {
    let server = TestServer::with_replies([reply]).unwrap();
    let outcome = configure(server.client()).build().unwrap().complete(&hello()).await;
    assert!(server.requests().len() <= 1, "the client must not retry");
    outcome
}

async fn receive(reply: Reply) -> Result<Message, ModelError> {
    receive_with(reply, |client| client).await
}

/// The body that a client set up by `configure` sends for `request`.
async fn sent_with(request: ChatRequest, configure: impl FnOnce(ModelBuilder) -> ModelBuilder) -> Value {
    let server = TestServer::with_replies([Message::assistant("ok")]).unwrap();
    configure(server.client()).build().unwrap().complete(&request).await.unwrap();
    server.requests().remove(0)
}

async fn sent(request: ChatRequest) -> Value {
    sent_with(request, |client| client).await
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}
