//! A summary, and where it cuts the history.

use deep_models::{Conversation, Message, Role};
use graph_core::Channel;
use graph_core::reducer::KeepLast;
use serde::{Deserialize, Serialize};

/// It is part of the output so that a caller without a checkpointer can read it.
pub(super) const SUMMARY: Channel<KeepLast<Option<Summary>>> = Channel::new("summary").no_input();

/// What the model is sent in the place of the older part of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub(super) text: graph_core::Text,
    pub(super) message: Message,
    pub(super) archive: Option<String>,
    /// The cut is known by the ids on both sides of it, so it outlives the removal of either message.
    pub(super) last_summarized: Option<String>,
    pub(super) first_kept: Option<String>,
}

impl Summary {
    /// What the summarizer wrote.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The user message that carries it in a request.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The file with the messages that it replaced, if they were saved. That file names the one before it.
    pub fn archive(&self) -> Option<&str> {
        self.archive.as_deref()
    }

    /// Where the kept messages start. `None` if it is not a summary of this history any more.
    pub(super) fn cut(&self, history: &Conversation) -> Option<usize> {
        // From the back, so that the summarized part is never read.
        let find = |id: &Option<String>| {
            let id = id.as_deref()?;
            history.iter().rposition(|message| message.id() == Some(id))
        };
        let cut = find(&self.last_summarized).map(|last| last + 1).or_else(|| find(&self.first_kept))?;
        Some(cut + history.iter().skip(cut).take_while(|message| message.role() == Role::Tool).count())
    }

    /// The history's opening system messages, this summary, and the messages from `cut` on.
    pub(super) fn before(&self, history: &Conversation, cut: usize) -> Vec<Message> {
        let opening = history.iter().take(opening_len(history).min(cut));
        opening.chain([&self.message]).chain(history.iter().skip(cut)).cloned().collect()
    }
}

/// System messages that open a history are instructions, and are never summarized.
pub(super) fn opening_len(history: &Conversation) -> usize {
    history.iter().take_while(|message| message.role() == Role::System).count()
}
