//! Finding the messages in a checkpoint, by their form: any graph may have them, in any channel.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::codec::{Change, Json, Op, StoredWrite};
use crate::record::{StoredTask, read};
use crate::storage::Entry;
use crate::{Namespace, Result, START, Text};

/// What a search sees of a message.
pub(super) struct Said {
    pub channel: Text,
    pub role: String,
    pub text: String,
}

#[derive(Deserialize)]
struct Body {
    shape: Option<Text>,
    #[serde(default)]
    changes: Vec<Change>,
    #[serde(default)]
    values: BTreeMap<Text, Json>,
    #[serde(default)]
    next: Vec<StoredTask>,
}

/// In our form, or in LangChain's.
#[derive(Deserialize)]
struct Message {
    role: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    content: Value,
    #[serde(default)]
    tool_calls: Option<Vec<Value>>,
}

/// The messages that a checkpoint adds, all of them if it is a snapshot, and any texts that are a run's input. Also
/// gives the digest of the graph's shape, if the checkpoint names one.
pub(super) fn in_checkpoint(namespace: &Namespace, entry: &Entry) -> Result<(Vec<Said>, Option<Text>)> {
    let Body { shape, changes, values, next } = read(namespace, entry)?;
    let mut found = Vec::new();
    values.iter().for_each(|(channel, value)| add_messages(channel, value, &mut found));
    for Change { channel, op, .. } in changes.iter().filter(|change| !values.contains_key(&change.channel)) {
        match op {
            Op::Set(value) | Op::Replace(_, value) => add_messages(channel, value, &mut found),
            Op::Append(items) => found.extend(items.iter().filter_map(|item| message(channel, item))),
            _ => {}
        }
    }
    for input in next.iter().filter(|task| task.node == START).filter_map(|task| task.payload.as_ref()) {
        let writes: Vec<StoredWrite> = serde_json::from_str(input.get()).unwrap_or_default();
        found.extend(writes.into_iter().filter_map(|StoredWrite { channel, value, .. }| {
            Some(Said { channel, role: "input".into(), text: serde_json::from_str(value.get()).ok()? })
        }));
    }
    Ok((found, shape))
}

fn add_messages(channel: &Text, value: &RawValue, found: &mut Vec<Said>) {
    match serde_json::from_str::<Vec<&RawValue>>(value.get()) {
        Ok(items) => found.extend(items.into_iter().filter_map(|item| message(channel, item))),
        Err(_) => found.extend(message(channel, value)),
    }
}

fn message(channel: &Text, json: &RawValue) -> Option<Said> {
    // serde would take a list for a struct too.
    let object = Some(json.get()).filter(|json| json.starts_with('{'))?;
    let Message { role, kind, content, tool_calls } = serde_json::from_str(object).ok()?;
    let role = role.or(kind.filter(|kind| matches!(kind.as_str(), "human" | "ai" | "system" | "tool")))?;
    let mut text = String::new();
    match &content {
        Value::Array(blocks) => {
            for block in blocks {
                let parts =
                    if block.is_string() { [block, &Value::Null] } else { [&block["text"], &block["name"]] };
                parts.into_iter().for_each(|part| add_texts(part, &mut text));
            }
        }
        other => add_texts(other, &mut text),
    }
    for call in tool_calls.iter().flatten() {
        add_texts(&call["name"], &mut text);
        add_texts(&call["args"], &mut text);
    }
    Some(Said { channel: channel.clone(), role, text })
}

/// Adds the strings and numbers in a value, each on a line of its own.
pub(super) fn add_texts(value: &Value, text: &mut String) {
    match value {
        Value::String(more) => add_unescaped(more, text),
        Value::Number(number) => text.extend(["\n", number.to_string().as_str()]),
        Value::Array(items) => items.iter().for_each(|item| add_texts(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| add_texts(field, text)),
        Value::Null | Value::Bool(_) => {}
    }
}

/// A tool's result is often JSON text, in which the `n` of `\n` would join the next word. Other text stays as it is.
fn add_unescaped(mut rest: &str, text: &mut String) {
    text.push('\n');
    if rest.contains('\\') && serde_json::from_str::<IgnoredAny>(rest).is_ok() {
        while let Some(quote) = rest.find('"') {
            let mut strings = serde_json::Deserializer::from_str(&rest[quote..]).into_iter::<String>();
            let Some(Ok(string)) = strings.next() else { break };
            text.extend([&rest[..=quote], string.as_str(), "\""]);
            rest = &rest[quote + strings.byte_offset()..];
        }
    }
    text.push_str(rest);
}
