//! Reads the JSON of a Converse reply, streamed or whole. It does no I/O.

use serde_json::{Value, json};

use crate::TokenUsage;
use crate::client::blocks::Draft;
use crate::client::failure::Fault;
use crate::client::finish::finish_reason;

pub(super) fn whole(draft: &mut Draft, json: &Value) -> Result<(), Fault> {
    let shape = || Fault::Shape { field: "output.message.content".into(), expected: "a list" };
    for (index, block) in (0..).zip(json["output"]["message"]["content"].as_array().ok_or_else(shape)?) {
        open_call(draft, index, &block["toolUse"]);
        let reasoning = &block["reasoningContent"];
        content(draft, index, block, &reasoning["reasoningText"]);
    }
    draft.finish_reason = finish_reason(&json["stopReason"])?;
    draft.usage = usage(&json["usage"]);
    Ok(())
}

pub(super) fn event(draft: &mut Draft, kind: &str, json: &Value) -> Result<(), Fault> {
    let index = json["contentBlockIndex"].as_u64().unwrap_or_default();
    match kind {
        "contentBlockStart" => open_call(draft, index, &json["start"]["toolUse"]),
        "contentBlockDelta" => {
            let delta = &json["delta"];
            content(draft, index, delta, &delta["reasoningContent"]);
            match &delta["toolUse"]["input"] {
                Value::Null => {}
                Value::String(more) => draft.arguments(index, more),
                _ => return Err(Fault::Shape { field: "delta.toolUse.input".into(), expected: "a string" }),
            }
        }
        "messageStop" => draft.finish_reason = finish_reason(&json["stopReason"])?,
        "metadata" => draft.usage = usage(&json["usage"]),
        _ => {}
    }
    Ok(())
}

/// An exception in a stream, with the status that it would have had before the stream began.
pub(super) fn exception(kind: &str, json: &Value) -> Fault {
    let status = match kind.to_ascii_lowercase().as_str() {
        "validationexception" => 400,
        "throttlingexception" => 429,
        _ => 500,
    };
    let message = json["message"].as_str().or(json["Message"].as_str()).unwrap_or_default();
    Fault::Reported(json!({"code": status, "message": format!("{kind}: {message}")}))
}

fn open_call(draft: &mut Draft, index: u64, call: &Value) {
    if call.is_object() {
        draft.call(index, &call["toolUseId"], &call["name"], &call["input"]);
    }
}

/// `thinking` is where the block has its reasoning's text and signature.
fn content(draft: &mut Draft, index: u64, block: &Value, thinking: &Value) {
    draft.text(index, &block["text"]);
    match &block["reasoningContent"]["redactedContent"] {
        Value::Null if thinking.is_object() => {
            draft.thinking(index, &thinking["text"], &thinking["signature"])
        }
        Value::Null => {}
        data => draft.redacted(data),
    }
}

/// Bedrock's `inputTokens` leaves out what was read from or written to the cache.
fn usage(counts: &Value) -> Option<TokenUsage> {
    let count = |key: &str| counts[key].as_u64().unwrap_or_default();
    let (read, written) = (count("cacheReadInputTokens"), count("cacheWriteInputTokens"));
    Some(TokenUsage {
        input_tokens: counts["inputTokens"].as_u64()?.saturating_add(read).saturating_add(written),
        output_tokens: count("outputTokens"),
        cached_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: 0,
    })
}
