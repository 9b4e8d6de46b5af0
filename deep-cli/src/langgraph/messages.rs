//! LangChain's messages, of which a `Message` can hold most.

use deep_harness::MessageId;
use deep_models::Message;
use graph_core::reducer::{Identified, ListEdit};
use serde_json::{Value, json};

use super::report::Remarks;

/// A message or a removal. What a message cannot hold otherwise becomes text, so that it is not lost.
pub(super) fn edit(mut json: Value, remarks: &mut Remarks) -> ListEdit<Message> {
    let fields = if json["type"] == "constructor" { json.get_mut("kwargs") } else { Some(&mut json) };
    if let Some(fields) = fields {
        mend(fields, remarks);
    }
    <Message as Identified<MessageId>>::edit_from_json(json.clone()).unwrap_or_else(|_| {
        remarks
            .add("a message of a kind that is not known became a user's message with its JSON as the text");
        let message = Message::user(json.to_string());
        ListEdit::Put(json["id"].as_str().into_iter().fold(message, Message::with_id))
    })
}

/// For a message that is not in a list of messages.
pub(super) fn stored_form(json: Value, remarks: &mut Remarks) -> Value {
    match edit(json.clone(), remarks) {
        ListEdit::Put(message) => json!(message),
        _ => json,
    }
}

fn mend(fields: &mut Value, remarks: &mut Remarks) {
    if !fields["artifact"].is_null() {
        remarks.add("the `artifact` of a tool's message was left out");
    }
    let is_filled = |list: &Value| list.as_array().is_some_and(|items| !items.is_empty());
    let has_calls = is_filled(&fields["tool_calls"]);
    // Providers repeat the calls there, or leave fields empty.
    let is_lost = |(key, value): (&String, &Value)| {
        let is_repeated = key == "tool_calls" || (key == "function_call" && has_calls);
        !(value.is_null() || is_repeated || key.starts_with("__"))
    };
    if fields["additional_kwargs"].as_object().is_some_and(|extra| extra.iter().any(is_lost)) {
        remarks.add("the `additional_kwargs` of a message were left out");
    }
    let Some(blocks) = fields.get_mut("content").and_then(Value::as_array_mut) else { return };
    let repeats_call = |block: &Value| {
        has_calls && matches!(block["type"].as_str(), Some("tool_use" | "tool_call" | "function_call"))
    };
    blocks.retain(|block| !repeats_call(block));
    if blocks.iter().any(|block| is_filled(&block["annotations"]) || is_filled(&block["citations"])) {
        remarks.add("the citations of a text were left out");
    }
    for block in blocks.iter_mut().filter(|block| !block["text"].is_string() || block["type"] != "text") {
        if Message::from_langchain(&json!({ "role": "user", "content": [&*block] })).is_err() {
            remarks.add(format!("a block of the type {} became a text with its JSON", block["type"]));
            *block = json!({ "type": "text", "text": block.to_string() });
        }
    }
}
