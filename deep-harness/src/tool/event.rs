use deep_models::{Message, ToolCall};
use serde::Serialize;

/// What an agent reports of its tool calls, as custom events.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum ToolEvent {
    /// A call is about to run, or to go on after a pause.
    #[serde(rename = "tool_started")]
    #[non_exhaustive]
    Started {
        /// The call, with any edit that its approval made.
        call: ToolCall,
    },
    /// The tool called [`ToolContext::progress`](crate::ToolContext::progress).
    #[serde(rename = "tool_progress")]
    #[non_exhaustive]
    Progress {
        /// The call.
        call: ToolCall,
        /// What the tool said.
        note: serde_json::Value,
    },
    /// A call has its result.
    #[serde(rename = "tool_finished")]
    #[non_exhaustive]
    Finished {
        /// The call.
        call: ToolCall,
        /// What the model gets. A failure has an [`error_code`](Message::error_code).
        result: Message,
    },
}
