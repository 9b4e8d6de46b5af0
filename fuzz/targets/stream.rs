//! Any bytes as a provider's reply. The first byte picks the provider and how it is asked, and the second is the size
//! of the chunks.
#![no_main]

use std::sync::{LazyLock, Mutex};

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message as Frame};
use deep_models::test_server::{Reply, TestServer};
use deep_models::{ChatModel, ChatRequest, Delta, Message, Model};
use deepgraph_fuzz::{block_on, seed};

/// A model, whether it streams, and its first inputs.
const CLIENTS: [(&str, bool, &[&str]); 7] = [
    (
        "openai:m",
        true,
        &[
            include_str!("../../deep-models/tests/wire/llama-cpp-chat-text.sse"),
            include_str!("../../deep-models/tests/wire/llama-cpp-chat-tool-call.sse"),
            r#"{"choices":[{"message":{"content":"hi","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]},"finish_reason":"length"}],"usage":{"prompt_tokens":1,"completion_tokens":2}}"#,
            r#"data: {"choices":[{"delta":{"reasoning_content":"hm","tool_calls":[{"index":0,"function":{"name":"f","arguments":"{\"a\":"}}]}}]}

data: {"choices":[{"delta":{"content":"x","tool_calls":[{"index":0,"function":{"arguments":"1}"}}]},"finish_reason":"stop"}]}

data: [DONE]

"#,
        ],
    ),
    (
        "anthropic:m",
        true,
        &[
            include_str!("../../deep-models/tests/wire/llama-cpp-messages-tool-call.sse"),
            r#"event: content_block_start
data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"h"}}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":2}}

"#,
        ],
    ),
    (
        "anthropic:m",
        false,
        &[
            r#"{"type":"message","content":[{"type":"redacted_thinking","data":"A"},{"type":"text","text":"hi"},{"type":"tool_use","id":"1","name":"f","input":{"a":1.5}}],"stop_reason":"tool_use","usage":{"input_tokens":1,"output_tokens":2}}"#,
        ],
    ),
    (
        "gemini:m",
        true,
        &[r#"data: {"candidates":[{"content":{"parts":[{"text":"hm","thought":true},{"text":"hi"}]}}]}

data: {"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{"a":1}},"thoughtSignature":"s"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1,"candidatesTokenCount":2}}

"#],
    ),
    (
        "gemini:m",
        false,
        &[
            r#"{"candidates":[{"content":{"parts":[{"text":"hi"},{"functionCall":{"id":"1","name":"f","args":{}}}]},"finishReason":"STOP"}]}"#,
        ],
    ),
    (
        "bedrock:m",
        true,
        &[
            r#"contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"text":"hm","signature":"s"}}}
contentBlockDelta {"contentBlockIndex":1,"delta":{"text":"hi"}}
contentBlockStart {"contentBlockIndex":2,"start":{"toolUse":{"toolUseId":"1","name":"f"}}}
contentBlockDelta {"contentBlockIndex":2,"delta":{"toolUse":{"input":"{}"}}}
messageStop {"stopReason":"tool_use"}
metadata {"usage":{"inputTokens":1,"outputTokens":2}}"#,
        ],
    ),
    (
        "bedrock:m",
        false,
        &[
            r#"{"output":{"message":{"content":[{"text":"hi"},{"toolUse":{"toolUseId":"1","name":"f","input":{}}}]}},"stopReason":"tool_use"}"#,
        ],
    ),
];

static REPLY: Mutex<Option<Reply>> = Mutex::new(None);
static SERVER: LazyLock<TestServer> =
    LazyLock::new(|| TestServer::start(|_| REPLY.lock().unwrap().clone().unwrap()).unwrap());
static MODELS: LazyLock<[Model; CLIENTS.len()]> = LazyLock::new(|| {
    CLIENTS.map(|(model, streams, _)| {
        let url = SERVER.base_url().replace("/v1", if model.starts_with("openai:") { "/v1" } else { "" });
        SERVER.client().model(model).base_url(url).streaming(streams).build().unwrap()
    })
});

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| drop(block_on(receive(bytes))));

fn write_seeds() {
    let seeds = (0..).zip(CLIENTS).flat_map(|(client, (_, _, bodies))| {
        bodies.iter().map(move |body| [&[client, 0], body.as_bytes()].concat())
    });
    // From a seed that is refused, the fuzzer would never reach the assembly.
    seed(
        "stream",
        seeds.inspect(|input| assert!(block_on(receive(input)).is_some(), "{}", input.escape_ascii())),
    );
}

async fn receive(input: &[u8]) -> Option<Message> {
    let [client, chunk, body @ ..] = input else { return None };
    let client = usize::from(*client) % CLIENTS.len();
    let whole = match CLIENTS[client] {
        (_, false, _) => Reply::status(200, body),
        ("bedrock:m", ..) => Reply::raw(frames(body)),
        _ => Reply::raw(body),
    };
    let chunk = if *chunk == 0 { usize::MAX } else { usize::from(*chunk) };
    *REPLY.lock().unwrap() = Some(whole.with_chunk_bytes(chunk));

    let request = ChatRequest::new([Message::user("hi")]);
    let reply = MODELS[client].stream(&request, &mut |_: Delta| {}).await.ok()?;
    // A reply that would not load back equal could not be saved, and would end the run.
    let saved = serde_json::to_string(&reply).unwrap();
    assert_eq!(serde_json::from_str::<Message>(&saved).unwrap(), reply);
    Some(reply)
}

/// Bedrock's frames have checksums, which no mutation would get right. A line is `KIND PAYLOAD`.
fn frames(lines: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (kind, payload) in String::from_utf8_lossy(lines).lines().filter_map(|line| line.split_once(' ')) {
        let name = if kind.ends_with("Exception") { ":exception-type" } else { ":event-type" };
        let header = Header::new(name, HeaderValue::String(kind.to_owned().into()));
        write_message_to(&Frame::new(payload.to_owned()).add_header(header), &mut bytes).unwrap();
    }
    bytes
}
