//! One server-sent event.

use std::sync::Arc;

use axum::body::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::mailbox::Post;
use crate::types::{Failure, Mode, RunId};
use crate::weight;

/// About what a queued event weighs apart from its text.
const FRAME_OVERHEAD: usize = 64;

/// An event that has no id yet.
pub(crate) struct SseEvent {
    /// `None` for one that every reader gets.
    pub mode: Option<Mode>,
    pub name: String,
    pub data: Value,
}

impl SseEvent {
    pub(crate) fn new(mode: Mode, name: impl Into<String>, data: Value) -> Self {
        Self { mode: Some(mode), name: name.into(), data }
    }

    pub(crate) fn error(failure: &Failure) -> Self {
        Self { mode: None, name: "error".into(), data: json!(failure) }
    }

    /// What each attempt at a run starts with.
    pub(crate) fn metadata(run: RunId, attempt: usize) -> Self {
        Self { mode: None, name: "metadata".into(), data: json!({ "run_id": run, "attempt": attempt }) }
    }

    /// Compact JSON has no line break, and the encoder allows none in a name.
    pub(super) fn encode(&self, id: Option<String>) -> String {
        let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
        format!("event: {}\ndata: {}\n{id}\n", self.name, self.data)
    }
}

/// An event as it is sent.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub number: u64,
    pub(super) mode: Option<Mode>,
    /// The root graph's state, whose last form is the run's result.
    pub is_state: bool,
    /// The questions or the error that the run ended with.
    pub(super) is_ending: bool,
    #[serde(serialize_with = "write_text", deserialize_with = "read_text")]
    pub(super) text: Bytes,
    /// Only for one of a thread's events, whose `text` is then its data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) address: Option<Arc<Address>>,
}

/// What clients choose a thread's events by.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Address {
    pub seq: u64,
    pub method: String,
    pub namespace: Vec<String>,
    /// The node that a message comes from.
    pub node: Option<String>,
    /// The name of a custom event.
    pub name: Option<String>,
}

impl Address {
    pub(super) fn new(method: &str, namespace: &[String]) -> Self {
        Self { seq: 0, method: method.to_owned(), namespace: namespace.to_vec(), node: None, name: None }
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + weight::of_texts(self.namespace.iter().chain(&self.node).chain(&self.name))
    }
}

impl Frame {
    /// Its id starts with `epoch`. Without one it has no id.
    pub(crate) fn new(line: &SseEvent, epoch: Option<&str>, number: u64) -> Self {
        let text = line.encode(epoch.map(|epoch| format!("{epoch}-{number}")));
        // Without spare capacity, which its weight would not count.
        let text = text.into_bytes().into_boxed_slice().into();
        Self {
            number,
            mode: line.mode,
            is_state: line.name == "values",
            is_ending: false,
            text,
            address: None,
        }
    }

    /// One of a thread's events.
    pub(super) fn addressed(address: Address, data: String, number: u64) -> Self {
        let is_state = address.method == "values" && address.namespace.is_empty();
        let (text, address) = (data.into_bytes().into_boxed_slice().into(), Some(Arc::new(address)));
        Self { number, mode: Some(Mode::ThreadEvents), is_state, is_ending: false, text, address }
    }

    /// One of those that end a stream.
    pub(crate) fn closing(line: &SseEvent, epoch: Option<&str>, number: u64) -> Self {
        Self { is_ending: matches!(line.mode, None | Some(Mode::Updates)), ..Self::new(line, epoch, number) }
    }
}

impl Post for Frame {
    fn weight(&self) -> usize {
        FRAME_OVERHEAD + self.text.len() + self.address.as_deref().map_or(0, Address::weight)
    }

    fn is_vital(&self) -> bool {
        self.is_state
    }

    fn is_ending(&self) -> bool {
        self.is_ending
    }
}

fn write_text<S: Serializer>(text: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(text))
}

fn read_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    String::deserialize(deserializer).map(Bytes::from)
}
