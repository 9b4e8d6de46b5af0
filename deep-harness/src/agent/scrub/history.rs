//! Scrubbing stored messages on their way to the model. They may be older than the scrubber, or have got into the
//! thread without passing the agent, as by an import.

use std::collections::HashSet;
use std::sync::Arc;

use deep_models::{Block, Conversation, Message, Role};
use graph_core::Context;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Origin, Scrubber, Scrubbers};

const REMEMBERED: usize = 100_000;
const WITHHELD: &str = "[This message is withheld, since it has data that may not be sent.]";

/// A scrubber, with the digests of the messages and whole conversations that it has left alone, so that it reads each only once.
pub(in crate::agent) struct HistoryScrubber {
    scrubber: Arc<dyn Scrubber>,
    clean: Mutex<HashSet<u64>>,
}

impl HistoryScrubber {
    pub(in crate::agent) fn new(scrubber: &Arc<dyn Scrubber>) -> Self {
        Self { scrubber: scrubber.clone(), clean: Mutex::default() }
    }

    /// `start` is the number and the digest of some first messages. It is cleared if a message changes.
    fn scrub(&self, mut messages: Conversation, start: &mut Option<(usize, u64)>) -> Conversation {
        let unread: Vec<_> = {
            let clean = self.clean.lock();
            let known = start.filter(|(_, digest)| clean.contains(digest)).map_or(0, |(count, _)| count);
            let unread = messages
                .iter()
                .enumerate()
                .skip(known)
                .filter(|(_, message)| !clean.contains(&message.digest()));
            unread.map(|(index, message)| (index, message.clone())).collect()
        };
        for (index, message) in unread {
            let scrubbed = self.scrubbed(&message);
            if scrubbed == message {
                self.note_clean(message.digest());
            } else if let Some(place) = messages.to_mut().get_mut(index) {
                (*place, *start) = (scrubbed, None);
            }
        }
        if start.is_some() {
            self.note_clean(messages.totals().digest());
        }
        messages
    }

    fn note_clean(&self, digest: u64) {
        let mut clean = self.clean.lock();
        if clean.len() >= REMEMBERED {
            clean.clear();
        }
        clean.insert(digest);
    }

    fn scrubbed(&self, message: &Message) -> Message {
        let origin = match message.role() {
            Role::Assistant => Origin::Output,
            Role::Tool => Origin::ToolResult,
            _ => Origin::Input,
        };
        // Failing the run would block the thread for good.
        Scrubbers::among([&self.scrubber], origin).message(message.clone()).unwrap_or_else(|_| {
            let calls = message.tool_calls().iter().map(|call| call.clone().with_arguments(Value::Null));
            message.clone().with_blocks([Block::from(WITHHELD)]).with_tool_calls(calls)
        })
    }
}

impl Scrubbers {
    /// Stored messages as a model would be sent them here, for sending them elsewhere.
    pub fn history(context: &Context, messages: impl IntoIterator<Item = Message>) -> Conversation {
        scrubbed_history(context, messages.into_iter().collect::<Vec<_>>().into(), None)
    }
}

/// `messages` as the scrubbers of the running agent, and of those around it, let the model see them. `start` is
/// the number and the digest of those that the last request had.
pub(in crate::agent) fn scrubbed_history(
    context: &Context,
    messages: Conversation,
    mut start: Option<(usize, u64)>,
) -> Conversation {
    context
        .attached::<HistoryScrubber>()
        .fold(messages, |messages, scrubber| scrubber.scrub(messages, &mut start))
}
