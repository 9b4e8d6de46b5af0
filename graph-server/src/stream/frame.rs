//! One server-sent event.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::mailbox::Post;
use super::parts::Parts;
use crate::types::{Failure, Mode, RunId};
use crate::weight;

/// About what a queued event weighs apart from its text.
const FRAME_OVERHEAD: usize = 64;

/// An event that has no id yet.
pub(crate) struct SseEvent {
    /// `None` for one that every reader gets.
    pub mode: Option<Mode>,
    pub name: String,
    data: Parts,
}

impl SseEvent {
    pub(crate) fn new(mode: Mode, name: impl Into<String>, data: Value) -> Self {
        Self::of_text(Some(mode), name, data.to_string().into())
    }

    /// One that every reader gets.
    pub(super) fn notice(name: &str, data: &Value) -> Self {
        Self::of_text(None, name, data.to_string().into())
    }

    /// `data` is compact JSON.
    pub(crate) fn of_text(mode: Option<Mode>, name: impl Into<String>, data: Parts) -> Self {
        Self { mode, name: name.into(), data }
    }

    pub(crate) fn error(failure: &Failure) -> Self {
        Self::notice("error", &json!(failure))
    }

    /// What each attempt at a run starts with.
    pub(crate) fn metadata(run: RunId, attempt: usize) -> Self {
        Self::notice("metadata", &json!({ "run_id": run, "attempt": attempt }))
    }

    /// Compact JSON has no line break, and the encoder allows none in a name.
    pub(super) fn encode(&self, id: Option<String>) -> Parts {
        let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
        self.data.between(format!("event: {}\ndata: ", self.name), format!("\n{id}\n"))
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
    pub(super) text: Parts,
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
    /// Whether the namespace's last segment is no graph, and only puts a sub-agent's call a level further down.
    pub is_lowered: bool,
}

impl Address {
    pub(super) fn new(method: &str, namespace: &[String]) -> Self {
        Self {
            seq: 0,
            method: method.to_owned(),
            namespace: namespace.to_vec(),
            node: None,
            name: None,
            is_lowered: false,
        }
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + weight::of_texts(self.namespace.iter().chain(&self.node).chain(&self.name))
    }
}

impl Frame {
    /// Its id starts with `epoch`. Without one it has no id.
    pub(crate) fn new(line: &SseEvent, epoch: Option<&str>, number: u64) -> Self {
        let text = line.encode(epoch.map(|epoch| format!("{epoch}-{number}")));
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
    pub(super) fn addressed(address: Address, text: Parts, number: u64) -> Self {
        let is_state = address.method == "values" && address.namespace.is_empty();
        let address = Some(Arc::new(address));
        Self { number, mode: Some(Mode::ThreadEvents), is_state, is_ending: false, text, address }
    }

    /// One of those that end a stream.
    pub(crate) fn closing(line: &SseEvent, epoch: Option<&str>, number: u64) -> Self {
        Self { is_ending: matches!(line.mode, None | Some(Mode::Updates)), ..Self::new(line, epoch, number) }
    }
}

impl Post for Frame {
    fn weight(&self) -> usize {
        FRAME_OVERHEAD + self.text.len() - self.text.shared
            + self.address.as_deref().map_or(0, Address::weight)
    }

    fn shared_weight(&self) -> usize {
        self.text.shared
    }

    fn is_vital(&self) -> bool {
        self.is_state
    }

    fn is_ending(&self) -> bool {
        self.is_ending
    }
}
