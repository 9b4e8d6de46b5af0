//! What a socket says: one JSON object a message, each with a `type`.

use std::sync::Arc;

use axum::body::Bytes;
use graph_core::event::{Event, EventKind, TaskEnd, Token};
use graph_core::{Interrupt, ThreadId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::activity::Activity;
use crate::reply::{Refusal, Reply};
use crate::types::{Ending, RunId, RunInfo, RunStatus};

/// The most that common clients accept by default.
const MAX_FRAME_BYTES: usize = 1 << 20;
/// Leaves room in a frame to name the fields that were left out.
const MAX_FIELD_NAME_BYTES: usize = 4096;

/// A custom event must not pass for one of the server's own, least of all for an ending.
const OWN_TYPES: [&str; 11] = [
    "thread",
    "run",
    "task_started",
    "task_ended",
    "checkpoint",
    "text",
    "reasoning",
    "custom",
    "missed",
    "result",
    "error",
];
const OWN_FIELDS: [&str; 7] = ["run_id", "source", "path", "task", "node", "step", "omitted"];

/// A kind of event that a client can choose.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Topic {
    Tasks,
    Checkpoints,
    Text,
    Custom,
}

impl Topic {
    const NAMED: [(&str, Self); 4] = [
        ("tasks", Self::Tasks),
        ("checkpoints", Self::Checkpoints),
        ("text", Self::Text),
        ("custom", Self::Custom),
    ];

    pub(crate) fn all() -> Vec<Self> {
        Self::NAMED.map(|(_, topic)| topic).into()
    }

    pub(crate) fn parse_list(list: &str) -> Reply<Vec<Self>> {
        let parse = |name: &str| {
            Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, topic)| *topic).ok_or_else(|| {
                let known = Self::NAMED.map(|(name, _)| name).join(", ");
                Refusal::invalid(format!("`only` has the unknown kind `{name}`; choose among {known}"))
            })
        };
        list.split(',').filter(|name| !name.is_empty()).map(parse).collect()
    }

    fn of(event: &EventKind) -> Option<Self> {
        match event {
            EventKind::TaskStarted(_) | EventKind::TaskEnded(..) => Some(Self::Tasks),
            EventKind::Checkpoint(_) => Some(Self::Checkpoints),
            EventKind::Token(..) => Some(Self::Text),
            EventKind::Custom(..) => Some(Self::Custom),
            _ => None,
        }
    }
}

/// An event as it is sent. A worker passes it to the replicas in this form.
#[derive(Serialize, Deserialize)]
pub(crate) struct SocketEvent {
    topic: Topic,
    text: Arc<str>,
}

impl SocketEvent {
    /// Whether any socket could ask for it.
    pub(crate) fn covers(event: &Event) -> bool {
        Topic::of(&event.kind).is_some()
    }

    pub(crate) fn of(run: RunId, it: &Event) -> Option<Self> {
        Some(Self { topic: Topic::of(&it.kind)?, text: encode(event(run, it)?).into() })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    pub(super) fn json(&self) -> &str {
        &self.text
    }

    /// This piece of a text, with other text in its place.
    pub(super) fn with_text(&self, text: &str) -> Option<Self> {
        let mut message: Map<String, Value> = serde_json::from_str(&self.text).ok()?;
        message.insert("text".into(), text.into());
        Some(Self { topic: self.topic, text: encode(message.into()).into() })
    }
}

/// What a client asked for.
pub(crate) struct Interest {
    pub run: Option<RunId>,
    pub topics: Vec<Topic>,
    pub has_values: bool,
}

pub(crate) fn greeting(thread: &ThreadId, unfinished: &[RunInfo]) -> String {
    encode(json!({ "type": "thread", "thread_id": thread, "runs": unfinished }))
}

pub(crate) fn late(past: &Ending, interest: &Interest) -> String {
    let mut message = ending(past, interest);
    message["late"] = true.into();
    encode(message)
}

/// `None` for what the client did not ask for.
pub(crate) fn of(activity: &Activity, interest: &Interest) -> Option<Bytes> {
    let follows = |run: RunId| interest.run.is_none_or(|only| only == run);
    let message = match activity {
        Activity::Status(run, status) if follows(*run) => {
            json!({ "type": "run", "run_id": run, "status": status })
        }
        Activity::SocketEvent(run, socket_event)
            if follows(*run) && interest.topics.contains(&socket_event.topic) =>
        {
            return Some(Bytes::from_owner(Arc::<[u8]>::from(socket_event.text.clone())));
        }
        Activity::Missed(count) => missed(*count),
        Activity::Ended(end) if follows(end.run.run_id) => {
            let text = &end.texts[usize::from(interest.has_values)];
            return Some(text.get_or_init(|| Bytes::from(encode(ending(end, interest)))).clone());
        }
        _ => return None,
    };
    Some(encode(message).into())
}

fn missed(count: u64) -> Value {
    json!({ "type": "missed", "count": count })
}

fn event(run: RunId, event: &Event) -> Option<Value> {
    let piece = |kind, text| json!({ "type": kind, "text": text, "item": event.item });
    let ended = |status| json!({ "type": "task_ended", "status": status });
    let (task, mut message) = match &event.kind {
        EventKind::TaskStarted(task) => (Some(task), json!({ "type": "task_started" })),
        EventKind::TaskEnded(task, TaskEnd::Paused) => (Some(task), ended("paused")),
        EventKind::TaskEnded(task, TaskEnd::Failed(error)) => {
            (Some(task), json!({ "type": "task_ended", "status": "failed", "error": error }))
        }
        EventKind::TaskEnded(task, _) => (Some(task), ended("finished")),
        EventKind::Checkpoint(saved) => (None, json!({ "type": "checkpoint", "checkpoint": saved })),
        EventKind::Token(task, Token::Text(text)) => (Some(task), piece("text", text)),
        EventKind::Token(task, Token::Reasoning(text)) => (Some(task), piece("reasoning", text)),
        EventKind::Custom(task, emitted) => match emitted.to_json() {
            Ok(value) => (Some(task), custom(value)),
            Err(_) => return Some(missed(1)),
        },
        _ => return None,
    };
    message["run_id"] = json!(run);
    message["source"] = json!(event.source);
    message["path"] = json!(event.source.path());
    if let Some(task) = task {
        (message["task"], message["node"], message["step"]) =
            (json!(task.id), json!(task.node), json!(task.step));
    }
    Some(message)
}

/// An object with a `type` of its own is a message as it stands. That is how an agent's tool events arrive.
fn custom(value: Value) -> Value {
    let stands_alone = value.as_object().is_some_and(|fields| {
        let kind = fields.get("type").and_then(Value::as_str);
        kind.is_some_and(|kind| kind.len() <= MAX_FIELD_NAME_BYTES && !OWN_TYPES.contains(&kind))
            && !OWN_FIELDS.iter().any(|own| fields.contains_key(*own))
            && fields.keys().map(|name| name.len() + 1).sum::<usize>() <= MAX_FIELD_NAME_BYTES
    });
    if stands_alone { value } else { json!({ "type": "custom", "value": value }) }
}

fn ending(ending: &Ending, interest: &Interest) -> Value {
    let run = &ending.run;
    let error = |code: &str, message: &str| json!({ "type": "error", "run_id": run.run_id, "code": code, "message": message });
    match (&run.error, run.status) {
        (Some(failure), _) => error(&failure.error, &failure.message),
        (None, RunStatus::Success) => {
            let status = match (ending.is_paused, &ending.interrupts[..], &ending.waits[..]) {
                (false, ..) => "done",
                (true, [], [_, ..]) => "waiting",
                (true, ..) => "paused",
            };
            let interrupts: Vec<_> = ending.interrupts.iter().map(question).collect();
            let mut message =
                json!({ "type": "result", "run_id": run.run_id, "status": status, "interrupts": interrupts });
            if !ending.waits.is_empty() {
                message["waits"] = json!(crate::protocol::waits(&ending.waits));
            }
            match interest.has_values.then(|| ending.values()) {
                Some(Some(values)) => message["values"] = values,
                Some(None) => message["omitted"] = json!(["values"]),
                None => {}
            }
            message
        }
        _ if ending.is_rolled_back => error("CANCELLED", "the run was cancelled and rolled back"),
        _ => error("CANCELLED", "the run was cancelled"),
    }
}

fn question(asked: &Interrupt) -> Value {
    let Interrupt { id, source, node, changed, .. } = asked;
    let value: Value = asked.question().unwrap_or_default();
    let mut question =
        json!({ "id": id, "value": value, "source": source, "path": source.path(), "node": node });
    if let Some(schema) = asked.schema() {
        question["response_schema"] = schema;
    }
    if let Some(changed) = changed {
        question["changed"] = json!(changed);
    }
    if let Some(deadline) = asked.deadline_ms {
        question["deadline"] = json!(crate::types::time(deadline));
    }
    question
}

/// A message that is too large loses its largest fields, and names them in `omitted`.
fn encode(mut message: Value) -> String {
    let text = message.to_string();
    match message.as_object_mut() {
        Some(fields) if text.len() > MAX_FRAME_BYTES => omit_largest(fields, text.len() - MAX_FRAME_BYTES),
        _ => return text,
    }
    message.to_string()
}

/// Makes the text at least `excess` bytes shorter. Each field is measured once, since there can be thousands.
fn omit_largest(fields: &mut Map<String, Value>, excess: usize) {
    let optional = fields.iter().filter(|(name, _)| !matches!(name.as_str(), "type" | "omitted"));
    let mut sizes: Vec<_> = optional.map(|(name, value)| (value.to_string().len(), name.clone())).collect();
    sizes.sort_unstable();
    // A name only moves to the list, so what is saved is its value.
    let mut excess = excess + r#","omitted":[]"#.len();
    while excess > 0
        && let Some((size, name)) = sizes.pop()
    {
        excess = excess.saturating_sub(size);
        fields.remove(&name);
        if let Value::Array(omitted) = fields.entry("omitted").or_insert_with(|| json!([])) {
            omitted.push(name.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_many_fields_loses_only_as_many_as_it_must() {
        let fields = (0..800).map(|number| (number.to_string(), json!("x".repeat(2000 + number))));
        let text = encode(Value::from_iter(fields));
        assert!((MAX_FRAME_BYTES - 3000..=MAX_FRAME_BYTES).contains(&text.len()), "{}", text.len());
        let sent: Map<String, Value> = serde_json::from_str(&text).unwrap();
        let omitted = sent["omitted"].as_array().unwrap();
        assert_eq!((omitted.len() + sent.len() - 1, &omitted[0]), (800, &json!("799")));
    }
}
