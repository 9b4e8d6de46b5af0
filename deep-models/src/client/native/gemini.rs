//! Gemini's generateContent API.

use async_trait::async_trait;
use genai::adapter::AdapterKind;
use genai::chat::{self, Binary, ChatMessage, ContentPart, Tool, ToolResponse};
use serde_json::{Map, Value};

use super::{Client, Exchange};
use crate::client::blocks::{self, Draft, History, Part, Turn, result_text};
use crate::client::failure::Fault;
use crate::client::finish::finish_reason;
use crate::client::{Call, Endpoint, Sink, Wire};
use crate::{Block, FinishReason, Image, Message, ModelError, TokenUsage, ToolSpec};

/// From version 3, Gemini refuses a turn whose first call has no signature. This one stands for "not yours".
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(in crate::client) struct Gemini(Client);

impl Gemini {
    pub(in crate::client) fn new(endpoint: &Endpoint) -> Result<Self, ModelError> {
        Client::new(endpoint, AdapterKind::Gemini, decode).map(Self)
    }
}

#[async_trait]
impl Wire for Gemini {
    async fn call(&self, call: Call<'_>, sink: &mut Sink<'_>) -> Result<Message, ModelError> {
        self.0.exchange(call, encode(call), sink).await
    }
}

fn encode(call: Call<'_>) -> Exchange {
    let origin = blocks::origin("gemini", call);
    let history = History::new(call, Some(&origin));
    let name = call.model.strip_prefix("models/").unwrap_or(call.model);
    let needs_signature = name.starts_with("gemini-") && !name.starts_with("gemini-2");
    let turns = history.turns.iter().flat_map(|turn| match turn.is_user {
        true => user_turns(turn),
        false => vec![model_turn(turn, &origin, needs_signature)],
    });
    let mut request = chat::ChatRequest::new(turns.collect());
    request.system = history.system().map(str::to_owned).reduce(|joined, text| joined + "\n\n" + &text);
    request.tools = (!call.request.tools.is_empty()).then(|| call.request.tools.iter().map(tool).collect());

    // A slash would let the name choose another route.
    let name = name.replace(['/', '\\'], "%2F");
    let action = if call.options.streaming { "streamGenerateContent" } else { "generateContent" };
    let mut url = call.endpoint.url(&format!("/models/{name}:{action}"));
    if call.options.streaming {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    Exchange { url, request, options: super::options(call, &call.request.tool_choice, Map::new()), origin }
}

fn tool(spec: &ToolSpec) -> Tool {
    Tool::new(spec.name()).with_description(spec.description()).with_schema(spec.simplified_schema().clone())
}

fn image(image: &Image) -> ContentPart {
    ContentPart::Binary(match image.as_base64() {
        Some((kind, data)) => Binary::from_base64(kind, data, None),
        None => {
            let path = image.url().split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
            let kind = ["png", "webp", "gif"].into_iter().find(|kind| path.ends_with(kind)).unwrap_or("jpeg");
            Binary::from_url(format!("image/{kind}"), image.url(), None)
        }
    })
}

/// The results of a turn's calls must be a turn of their own, so their images follow with the user's words.
fn user_turns(turn: &Turn<'_>) -> Vec<ChatMessage> {
    let (mut results, mut rest) = (Vec::new(), Vec::new());
    for part in &turn.parts {
        match part {
            Part::Result { id, message } => {
                results.push(ToolResponse::new(id, result_text(message)));
                rest.extend(message.blocks().iter().filter_map(Block::as_image).map(image));
            }
            Part::Text(text) => rest.push(ContentPart::Text((*text).into())),
            Part::Image(content) => rest.push(image(content)),
            _ => {}
        }
    }
    let results = (!results.is_empty()).then(|| ChatMessage::tool(results));
    results.into_iter().chain((!rest.is_empty()).then(|| ChatMessage::user(rest))).collect()
}

fn model_turn(turn: &Turn<'_>, origin: &str, mut needs_signature: bool) -> ChatMessage {
    let mut parts = Vec::new();
    for part in &turn.parts {
        match part {
            Part::Text(text) => parts.push(ContentPart::Text((*text).into())),
            // It arrives with the end of the text, and genai attaches it to the part that follows it.
            Part::Thinking { signature, .. } => {
                let last_text = parts.iter().rposition(|part| matches!(part, ContentPart::Text(_)));
                parts.insert(
                    last_text.unwrap_or(parts.len()),
                    ContentPart::ThoughtSignature((*signature).into()),
                );
            }
            Part::Call { id, name, call } => {
                let stand_in = std::mem::take(&mut needs_signature).then_some(NO_SIGNATURE);
                let signature = call.extras().get(origin).and_then(Value::as_str).or(stand_in);
                parts.push(ContentPart::ToolCall(chat::ToolCall {
                    call_id: id.clone(),
                    fn_name: name.clone(),
                    fn_arguments: call.sendable_arguments().clone(),
                    thought_signatures: signature.map(|signature| vec![signature.into()]),
                }));
            }
            _ => {}
        }
    }
    ChatMessage::assistant(parts)
}

fn decode(draft: &mut Draft, json: &Value) -> Result<(), Fault> {
    if !json["error"].is_null() {
        return Err(Fault::Reported(json.clone()));
    }
    let candidate = &json["candidates"][0];
    let parts = &candidate["content"]["parts"];
    if !parts.is_array() && !parts.is_null() {
        return Err(Fault::Shape { field: "candidates[0].content.parts".into(), expected: "a list" });
    }
    for part in parts.as_array().into_iter().flatten() {
        let (call, signature) = (&part["functionCall"], &part["thoughtSignature"]);
        if call.is_object() {
            let index = draft.unused_index();
            draft.call(index, &call["id"], &call["name"], &call["args"]);
            draft.sign_call(index, signature);
            continue;
        }
        if part["thought"] == true {
            draft.thinking(0, &part["text"], &Value::Null);
        } else {
            draft.text(0, &part["text"]);
        }
        if signature.is_string() {
            draft.thinking(draft.unused_index(), &Value::Null, signature);
        }
    }
    let blocked = json["promptFeedback"]["blockReason"].is_string().then_some(FinishReason::ContentFilter);
    draft.finish_reason = finish_reason(&candidate["finishReason"])?.or(blocked).or(draft.finish_reason);
    draft.model = json["modelVersion"].as_str().map(str::to_owned).or(draft.model.take());
    draft.usage = usage(&json["usageMetadata"]).or(draft.usage);
    Ok(())
}

/// Gemini's `candidatesTokenCount` leaves out the thoughts.
fn usage(counts: &Value) -> Option<TokenUsage> {
    let count = |key: &str| counts[key].as_u64().unwrap_or_default();
    Some(TokenUsage {
        input_tokens: counts["promptTokenCount"].as_u64()?,
        output_tokens: count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount")),
        cached_tokens: count("cachedContentTokenCount"),
        cache_write_tokens: 0,
        reasoning_tokens: count("thoughtsTokenCount"),
    })
}
