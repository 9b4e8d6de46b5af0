//! Messages in the JSON form of LangChain, which LangGraph's clients send and read.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Block, Fields, Image, Message, Reasoning, Role, TokenUsage, file_forms, image_forms};
use crate::ToolCall;

/// Why some JSON is not a message. It names the field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NotAMessage(String);

impl Message {
    /// It as LangChain writes a message. What only this crate knows goes where LangChain keeps providers' fields,
    /// so [`from_langchain`](Self::from_langchain) gives the message back, with any invalid calls last.
    pub fn to_langchain(&self) -> Value {
        let fields = &self.0.fields;
        let content = match self.blocks() {
            [] => json!(""),
            [Block::Text(text)] => json!(text),
            blocks => blocks.iter().map(show_block).collect(),
        };
        let metadata = json!({
            "model_name": fields.model,
            "finish_reason": fields.finish_reason,
            "error_code": fields.error,
            "instead": fields.instead,
        });
        let kind = match fields.role {
            Role::User => "human",
            Role::Assistant => "ai",
            other => other.as_str(),
        };
        let mut json = json!({
            "type": kind,
            "content": content,
            "id": fields.id,
            "name": fields.name,
            "additional_kwargs": {},
            "response_metadata": without_nulls(metadata),
        });
        if fields.role == Role::Assistant {
            let calls =
                |valid| self.tool_calls().iter().filter(move |call| call.arguments().is_ok() == valid);
            json["tool_calls"] = calls(true).map(show_call).collect();
            json["invalid_tool_calls"] = calls(false).map(show_call).collect();
            json["usage_metadata"] = self.usage().map_or(Value::Null, show_usage);
        } else if fields.role == Role::Tool {
            json["tool_call_id"] = json!(fields.tool_call_id);
            json["status"] = json!(if fields.error.is_some() { "error" } else { "success" });
        }
        json
    }

    /// Reads what LangChain takes for a message: its own form, `{"role", "content"}` with OpenAI's tool calls,
    /// `[role, content]`, or a string, which is the user's. Keys that a [`Message`] has no place for are dropped.
    ///
    /// ```
    /// use deep_models::Message;
    ///
    /// let message = Message::from_langchain(&serde_json::json!({ "type": "human", "content": "hi" }))?;
    /// assert_eq!(message, Message::user("hi"));
    /// # Ok::<(), deep_models::NotAMessage>(())
    /// ```
    pub fn from_langchain(json: &Value) -> Result<Self, NotAMessage> {
        match json {
            Value::String(text) => return Ok(Self::user(text)),
            Value::Array(pair) if pair.len() == 2 => {
                read(&json!({ "role": pair[0], "content": pair[1] }), None)
            }
            // How JavaScript writes an instance of a message class.
            Value::Object(_) if json["type"] == "constructor" => {
                let class = json["id"].as_array().and_then(|path| path.last()?.as_str());
                read(&json["kwargs"], class)
            }
            Value::Object(_) => read(json, None),
            _ => {
                Err(r#"a message is a string, or an object such as {"role": "user", "content": "hi"}"#.into())
            }
        }
        .map_err(NotAMessage)
    }
}

fn show_block(block: &Block) -> Value {
    match block {
        Block::Text(text) => json!({ "type": "text", "text": text }),
        Block::Image(image) => image_forms::show(image),
        Block::Attachment(file) => file_forms::show(file),
        Block::Reasoning(thought) => {
            let redacted = thought.is_redacted().then_some(true);
            let extras =
                json!({ "signature": thought.signature(), "origin": thought.origin(), "redacted": redacted });
            json!({ "type": "reasoning", "reasoning": thought.text(), "extras": without_nulls(extras) })
        }
    }
}

fn show_call(call: &ToolCall) -> Value {
    let mut json = match call.arguments() {
        Ok(arguments) => json!({ "type": "tool_call", "args": arguments }),
        Err(invalid) => {
            json!({ "type": "invalid_tool_call", "args": invalid.raw(), "error": invalid.to_string() })
        }
    };
    (json["name"], json["id"]) = (call.name().into(), call.id().into());
    if !call.extras().is_empty() {
        json["extras"] = call.extras().clone().into();
    }
    json
}

fn show_usage(usage: TokenUsage) -> Value {
    json!({
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens(),
        "input_token_details": { "cache_read": usage.cached_tokens, "cache_creation": usage.cache_write_tokens },
        "output_token_details": { "reasoning": usage.reasoning_tokens },
    })
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    object
}

#[derive(Deserialize)]
struct Given {
    role: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    content: Option<Value>,
    id: Option<String>,
    name: Option<String>,
    tool_calls: Option<Vec<GivenCall>>,
    invalid_tool_calls: Option<Vec<GivenCall>>,
    tool_call_id: Option<String>,
    status: Option<String>,
    response_metadata: Option<Value>,
    usage_metadata: Option<Value>,
}

#[derive(Deserialize)]
struct GivenCall {
    id: Option<String>,
    name: Option<String>,
    #[serde(default, alias = "arguments")]
    args: Value,
    function: Option<Box<GivenCall>>,
    extras: Option<Map<String, Value>>,
}

fn read(json: &Value, class: Option<&str>) -> Result<Message, String> {
    let given: Given =
        serde_path_to_error::deserialize(json).map_err(|why| format!("`{}`: {}", why.path(), why.inner()))?;
    let named = class.or(given.role.as_deref()).or(given.kind.as_deref());
    let role = read_role(named.ok_or("a message needs a `role` or a `type`")?)?;
    let metadata = given.response_metadata.unwrap_or_default();

    let mut fields = Fields::new(role, String::new());
    (fields.id, fields.name) =
        (given.id.filter(|id| !id.is_empty()).map(Box::from), given.name.map(Box::from));
    let valid = given.tool_calls.into_iter().flatten().map(|call| read_call(call, true));
    let invalid = given.invalid_tool_calls.into_iter().flatten().map(|call| read_call(call, false));
    fields.tool_calls = valid.chain(invalid).collect::<Result<_, _>>()?;
    let has_calls = !fields.tool_calls.is_empty();
    fields.content = match given.content {
        Some(Value::String(text)) => vec![text.into()],
        Some(Value::Array(blocks)) => {
            let numbered = |(index, block)| {
                read_block(block, has_calls).map_err(|why| format!("`content[{index}]`: {why}")).transpose()
            };
            blocks.iter().enumerate().filter_map(numbered).collect::<Result<_, _>>()?
        }
        None if has_calls => Vec::new(),
        _ => return Err("`content` must be a string or a list of blocks".into()),
    };
    match role {
        Role::Assistant => {
            fields.usage = given.usage_metadata.as_ref().map(read_usage).map(Box::new);
            fields.model = text(&metadata["model_name"]).map(Box::from);
            fields.finish_reason = Deserialize::deserialize(&metadata["finish_reason"]).ok();
        }
        _ if has_calls => return Err("only an assistant's message can have `tool_calls`".into()),
        Role::Tool => {
            fields.tool_call_id =
                Some(given.tool_call_id.ok_or("a tool's message needs a `tool_call_id`")?.into());
            let code = || text(&metadata["error_code"]).unwrap_or_else(|| "TOOL_ERROR".into());
            fields.error = (given.status.as_deref() == Some("error")).then(code).map(Box::from);
            fields.instead = Deserialize::deserialize(&metadata["instead"]).ok();
        }
        Role::System | Role::User => {}
    }
    Ok(Message::from_fields(fields))
}

fn read_role(name: &str) -> Result<Role, String> {
    match name.trim_end_matches("Chunk").trim_end_matches("Message").to_ascii_lowercase().as_str() {
        "human" | "user" => Ok(Role::User),
        "ai" | "assistant" => Ok(Role::Assistant),
        "system" | "developer" => Ok(Role::System),
        "tool" => Ok(Role::Tool),
        _ => Err(format!("`{name}` is no `role` or `type` of message; use user, assistant, system or tool")),
    }
}

fn read_call(
    GivenCall { id, name, args, function, extras }: GivenCall,
    is_valid: bool,
) -> Result<ToolCall, String> {
    let (name, args) = function.map_or((name, args), |function| (function.name, function.args));
    let (id, name) = id.zip(name).ok_or("each of `tool_calls` needs an `id` and a `name`")?;
    let mut call = match &args {
        Value::String(raw) => ToolCall::parse(&id, &name, raw),
        _ => ToolCall::new(&id, &name, args.clone()),
    };
    if !is_valid && call.arguments().is_ok() {
        call = ToolCall::truncated(id, name, text(&args).unwrap_or_default());
    }
    Ok(extras.into_iter().flatten().fold(call, |call, (key, value)| call.with_extra(key, value)))
}

/// `None` for a block that only repeats one of the message's calls.
fn read_block(block: &Value, has_calls: bool) -> Result<Option<Block>, String> {
    let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| block.pointer(pointer)?.as_str());
    Ok(Some(match block["type"].as_str() {
        None => block.as_str().ok_or("a block is a string, or an object with a `type`")?.into(),
        Some("text") => first(&["/text"]).ok_or("a text block needs `text`")?.into(),
        Some("image" | "image_url") => {
            let linked = first(&["/url", "/image_url", "/image_url/url", "/source/url"]).map(Image::from_url);
            let media_type = first(&["/mime_type", "/mimeType", "/source/media_type"]);
            let inline = media_type.zip(first(&["/base64", "/data", "/source/data"]));
            let image =
                linked.or_else(|| inline.map(|(media_type, data)| Image::from_base64(media_type, data)));
            let image = image.ok_or("an image needs a `url`, or `base64` and `mime_type`")?;
            image_forms::remember(image, block).into()
        }
        Some("file" | "audio" | "document" | "input_file" | "input_audio") => file_forms::read(block)?,
        Some("reasoning" | "thinking") => {
            let mut thought = Reasoning::new(first(&["/reasoning", "/thinking"]).unwrap_or_default());
            if let Some(signature) = first(&["/extras/signature", "/signature"]) {
                let is_redacted = block["extras"]["redacted"] == true;
                thought = if is_redacted {
                    Reasoning::redacted(signature)
                } else {
                    thought.with_signature(signature)
                };
            }
            first(&["/extras/origin"]).into_iter().fold(thought, Reasoning::with_origin).into()
        }
        Some("tool_use" | "tool_call") if has_calls => return Ok(None),
        Some(other) => {
            return Err(format!("the type `{other}` is not supported; send text, images, PDFs or sound"));
        }
    }))
}

fn read_usage(json: &Value) -> TokenUsage {
    let count = |pointer| json.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    TokenUsage {
        input_tokens: count("/input_tokens"),
        output_tokens: count("/output_tokens"),
        cached_tokens: count("/input_token_details/cache_read"),
        cache_write_tokens: count("/input_token_details/cache_creation"),
        reasoning_tokens: count("/output_token_details/reasoning"),
    }
}

fn text(json: &Value) -> Option<String> {
    json.as_str().map(str::to_owned)
}
