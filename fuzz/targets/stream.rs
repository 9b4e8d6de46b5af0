//! Any bytes as an OpenAI-compatible server's reply, in chunks whose size is the first byte.
#![no_main]

use std::sync::{LazyLock, Mutex};

use deep_models::test_server::{Reply, TestServer};
use deep_models::{ChatModel, ChatRequest, Delta, Message};
use deepgraph_fuzz::{block_on, seed};

const SEEDS: [&str; 4] = [
    include_str!("../../deep-models/tests/wire/llama-cpp-chat-text.sse"),
    include_str!("../../deep-models/tests/wire/llama-cpp-chat-tool-call.sse"),
    r#"{"choices":[{"message":{"content":"hi","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]},"finish_reason":"length"}],"usage":{"prompt_tokens":1,"completion_tokens":2}}"#,
    r#"data: {"choices":[{"delta":{"reasoning_content":"hm","tool_calls":[{"index":0,"function":{"name":"f","arguments":"{\"a\":"}}]}}]}

data: {"choices":[{"delta":{"content":"x","tool_calls":[{"index":0,"function":{"arguments":"1}"}}]},"finish_reason":"stop"}]}

data: [DONE]

"#,
];

static REPLY: Mutex<Option<Reply>> = Mutex::new(None);
static SERVER: LazyLock<TestServer> =
    LazyLock::new(|| TestServer::start(|_| REPLY.lock().unwrap().take().unwrap()).unwrap());
static MODEL: LazyLock<Box<dyn ChatModel>> = LazyLock::new(|| Box::new(SERVER.client().build().unwrap()));

libfuzzer_sys::fuzz_target!(init: seed("stream", SEEDS.map(|seed| format!("\0{seed}"))), |bytes: &[u8]| {
    if let Some((&chunk, body)) = bytes.split_first() {
        let whole = Reply::raw(body);
        *REPLY.lock().unwrap() = Some(if chunk == 0 { whole } else { whole.with_chunk_bytes(chunk.into()) });
        block_on(receive());
    }
});

async fn receive() {
    let Ok(reply) = MODEL.stream(&ChatRequest::new([Message::user("hi")]), &mut |_: Delta| {}).await else {
        return;
    };
    // A reply that would not load back equal could not be saved, and would end the run.
    let saved = serde_json::to_string(&reply).unwrap();
    assert_eq!(serde_json::from_str::<Message>(&saved).unwrap(), reply);
}
