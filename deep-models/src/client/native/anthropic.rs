//! Anthropic's Messages API.
//!
//! The prompt is written here and not by genai, which would reorder a turn's blocks, drop a result's images and
//! error flag, and turn a tool named `web_search` into Anthropic's own.

use async_trait::async_trait;
use genai::adapter::AdapterKind;
use serde_json::{Map, Value, json};

use super::{Client, Exchange};
use crate::client::blocks::{self, Draft, History, Part, Refusable, Turn, result_text};
use crate::client::failure::Fault;
use crate::client::finish::finish_reason;
use crate::client::{Call, Endpoint, PromptCache, Sink, Wire};
use crate::{Block, Image, Message, ModelError, TokenUsage, ToolChoice, ToolSpec};

pub(in crate::client) struct Anthropic(Client);

impl Anthropic {
    pub(in crate::client) fn new(endpoint: &Endpoint) -> Result<Self, ModelError> {
        let mut client = Client::new(endpoint, AdapterKind::Anthropic, decode)?;
        client.headers.push(("anthropic-version".into(), "2023-06-01".into()));
        Ok(Self(client))
    }
}

#[async_trait]
impl Wire for Anthropic {
    async fn call(&self, call: Call<'_>, sink: &mut Sink<'_>) -> Result<Message, ModelError> {
        let mut refusable = Refusable::of(call);
        loop {
            match self.0.exchange(call, encode(call, refusable), sink).await {
                Err(error) if refusable.concede(&error) => {}
                outcome => return outcome,
            }
        }
    }
}

fn encode(call: Call<'_>, refusable: Refusable) -> Exchange {
    let origin = blocks::origin("anthropic", call);
    let history = History::new(call, refusable.thinking.then_some(&origin));
    let mark = |block: Option<&mut Value>| match (block, call.options.prompt_cache) {
        (None, _) | (_, PromptCache::Off) => {}
        (Some(block), PromptCache::OneHour) => {
            block["cache_control"] = json!({"type": "ephemeral", "ttl": "1h"})
        }
        (Some(block), _) => block["cache_control"] = json!({"type": "ephemeral"}),
    };
    let mut tools: Vec<_> = call.request.tools.iter().map(tool).collect();
    mark(tools.last_mut().filter(|_| history.stable.is_none()));
    let mut system: Vec<_> = history.system().map(text).collect();
    system.iter_mut().map(Some).for_each(mark);
    let turn = |turn: &Turn<'_>| {
        let mut content: Vec<_> = turn.parts.iter().map(part).collect();
        mark(content.last_mut().filter(|_| turn.is_marked));
        let mut turn = json!({"role": if turn.is_user { "user" } else { "assistant" }});
        turn["content"] = content.into();
        turn
    };
    let lists =
        [("tools", tools), ("system", system), ("messages", history.turns.iter().map(turn).collect())];
    let mut fields = Map::from_iter([("model".to_owned(), call.model.into())]);
    fields.extend(
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key.into(), list.into())),
    );
    let choice = match &call.request.tool_choice {
        ToolChoice::Required | ToolChoice::Tool(_) if !refusable.forced_tool => &ToolChoice::Auto,
        choice => choice,
    };
    let options = super::options(call, choice, fields);
    Exchange { url: call.endpoint.url("/messages"), request: Default::default(), options, origin }
}

fn tool(spec: &ToolSpec) -> Value {
    json!({"name": spec.name(), "description": spec.description(), "input_schema": spec.simplified_schema()})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image(image: &Image) -> Value {
    match image.as_base64() {
        Some((kind, data)) => {
            json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}})
        }
        None => json!({"type": "image", "source": {"type": "url", "url": image.url()}}),
    }
}

fn part(part: &Part<'_>) -> Value {
    match part {
        Part::Text(content) => text(content),
        Part::Image(content) => image(content),
        Part::Thinking { text, signature } => {
            json!({"type": "thinking", "thinking": text, "signature": signature})
        }
        Part::Redacted(data) => json!({"type": "redacted_thinking", "data": data}),
        Part::Call { id, name, call } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": call.sendable_arguments()})
        }
        Part::Result { id, message } => {
            let images = message.blocks().iter().filter_map(Block::as_image).map(image);
            let mut result = json!({"type": "tool_result", "tool_use_id": id});
            result["content"] = [text(&result_text(message))].into_iter().chain(images).collect();
            if message.error_code().is_some() {
                result["is_error"] = true.into();
            }
            result
        }
    }
}

fn decode(draft: &mut Draft, json: &Value) -> Result<(), Fault> {
    let index = json["index"].as_u64().unwrap_or_default();
    match json["type"].as_str().unwrap_or_default() {
        "error" => return Err(Fault::Reported(json.clone())),
        // llama.cpp sends an error in OpenAI's form.
        _ if json["error"].is_object() => return Err(Fault::Reported(json.clone())),
        "message" => message(draft, json)?,
        "message_start" => message(draft, &json["message"])?,
        "content_block_start" => block(draft, index, &json["content_block"]),
        "content_block_delta" => {
            let delta = &json["delta"];
            match delta["type"].as_str().unwrap_or_default() {
                "text_delta" => draft.text(index, &delta["text"]),
                "thinking_delta" | "signature_delta" => {
                    draft.thinking(index, &delta["thinking"], &delta["signature"])
                }
                "input_json_delta" => {
                    let shape = || Fault::Shape { field: "delta.partial_json".into(), expected: "a string" };
                    draft.arguments(index, delta["partial_json"].as_str().ok_or_else(shape)?);
                }
                _ => {}
            }
        }
        "message_delta" => {
            draft.finish_reason = finish_reason(&json["delta"]["stop_reason"])?.or(draft.finish_reason);
            usage(draft, &json["usage"]);
        }
        _ => {}
    }
    Ok(())
}

fn message(draft: &mut Draft, message: &Value) -> Result<(), Fault> {
    let content = &message["content"];
    if !content.is_array() && !content.is_null() {
        return Err(Fault::Shape { field: "content".into(), expected: "a list" });
    }
    (0..).zip(content.as_array().into_iter().flatten()).for_each(|(index, item)| block(draft, index, item));
    draft.model = message["model"].as_str().map(str::to_owned);
    draft.finish_reason = finish_reason(&message["stop_reason"])?;
    usage(draft, &message["usage"]);
    Ok(())
}

fn block(draft: &mut Draft, index: u64, block: &Value) {
    match block["type"].as_str().unwrap_or_default() {
        "text" => draft.text(index, &block["text"]),
        "thinking" => draft.thinking(index, &block["thinking"], &block["signature"]),
        "redacted_thinking" => draft.redacted(&block["data"]),
        "tool_use" => draft.call(index, &block["id"], &block["name"], &block["input"]),
        _ => {}
    }
}

/// Each count is a total so far. Anthropic's `input_tokens` leaves out what was read from or written to the cache.
fn usage(draft: &mut Draft, counts: &Value) {
    if !counts.is_object() {
        return;
    }
    let old = draft.usage.unwrap_or_default();
    let count = |key: &str, old: u64| counts[key].as_u64().unwrap_or(old);
    let read = count("cache_read_input_tokens", old.cached_tokens);
    let written = count("cache_creation_input_tokens", old.cache_write_tokens);
    let old_uncached =
        old.input_tokens.saturating_sub(old.cached_tokens).saturating_sub(old.cache_write_tokens);
    draft.usage = Some(TokenUsage {
        input_tokens: count("input_tokens", old_uncached).saturating_add(read).saturating_add(written),
        output_tokens: count("output_tokens", old.output_tokens),
        cached_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: counts["output_tokens_details"]["thinking_tokens"]
            .as_u64()
            .unwrap_or(old.reasoning_tokens),
    });
}
