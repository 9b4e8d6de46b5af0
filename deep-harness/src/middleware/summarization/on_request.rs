//! The tool `compact_conversation`. It only asks: the summary is made at the next model call, as any other is.

use graph_core::reducer::KeepLast;
use graph_core::{Channel, Update};
use serde::{Deserialize, Serialize};

use crate::{Tool, ToolContext, ToolOutput};

pub(super) const COMPACT_CONVERSATION: &str = "compact_conversation";

const DESCRIPTION: &str = "Have the older part of this conversation replaced by a summary, to make room. Call it at \
a natural break: when you turn to an unrelated task, or have got all that you need from long results.";

pub(super) const REQUEST: Channel<KeepLast<Request>> = Channel::new("compaction_request").private();

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    #[default]
    None,
    /// The last reply calls the tool, and the conversation is long enough. Only the model call can measure that.
    Allowed,
    Made,
}

pub(super) fn tool() -> Tool {
    let ask = |(), context: ToolContext| async move {
        Ok(match context.state().get(&REQUEST)? {
            Request::None => ToolOutput::new("The conversation is still short, so nothing was summarized."),
            Request::Allowed | Request::Made => {
                ToolOutput::new("The older messages are being summarized. Go on.")
                    .with_update(Update::new().write(&REQUEST, Request::Made))
            }
        })
    };
    Tool::new(COMPACT_CONVERSATION, DESCRIPTION, ask).idempotent().confined()
}
