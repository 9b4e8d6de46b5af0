//! The pieces of a reply that is still being written.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::Message;
use crate::text::pieces;

/// A piece of a reply, for display. Act only on the complete [`Message`]: the reply can still fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delta {
    /// More of the answer.
    Text(String),
    /// More of the reasoning.
    Reasoning(String),
    /// More of a tool call.
    #[non_exhaustive]
    ToolCall {
        /// The call's position among the reply's calls.
        index: usize,
        /// The tool's name as far as it is known.
        name: String,
        /// More of the arguments' JSON text.
        arguments: String,
    },
}

impl Delta {
    /// More of the call at `index`, for a model of your own to send.
    pub fn tool_call(index: usize, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self::ToolCall { index, name: name.into(), arguments: arguments.into() }
    }
}

/// Receives deltas. The model reads no further until [`send`](Self::send) returns.
///
/// A closure `|delta: Delta| ...` is a sink. One that has to wait, as for room in a channel, is a type of your own:
///
/// ```
/// use deep_models::{Delta, DeltaSink, async_trait};
///
/// struct Forward(tokio::sync::mpsc::Sender<Delta>);
///
/// #[async_trait]
/// impl DeltaSink for Forward {
///     async fn send(&mut self, delta: Delta) {
///         // The reply still completes if the receiver is gone.
///         let _ = self.0.send(delta).await;
///     }
/// }
/// ```
#[async_trait]
pub trait DeltaSink: Send {
    /// Takes the next delta.
    async fn send(&mut self, delta: Delta);
}

#[async_trait]
impl<F: FnMut(Delta) + Send> DeltaSink for F {
    async fn send(&mut self, delta: Delta) {
        self(delta);
    }
}

/// The deltas that would have built `message`, each of about `size` bytes.
pub(crate) fn split(message: &Message, size: usize) -> Vec<Delta> {
    let mut deltas = Vec::new();
    deltas.extend(pieces(&message.reasoning(), size).map(|piece| Delta::Reasoning(piece.into())));
    deltas.extend(pieces(&message.text(), size).map(|piece| Delta::Text(piece.into())));
    for (index, call) in message.tool_calls().iter().enumerate() {
        let delta = |piece: &str| Delta::tool_call(index, call.name(), piece);
        match call.written_arguments().as_str() {
            "" => deltas.push(delta("")),
            arguments => deltas.extend(pieces(arguments, size).map(delta)),
        }
    }
    deltas
}

/// Sends a finished message to `sink` as deltas of about `size` bytes.
pub(crate) async fn replay(message: &Message, size: usize, sink: &mut dyn DeltaSink) {
    for delta in split(message, size) {
        sink.send(delta).await;
    }
}
