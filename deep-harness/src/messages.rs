//! The conversation as a channel.

use std::sync::Arc;

use deep_models::{Conversation, Message, MessageSource, Totals};
use graph_core::reducer::{ById, Identified, Last};
use graph_core::{Channel, List, ListMark};
use serde::{Deserialize, Serialize};

/// The reducer for a list of messages: a write appends, replaces by id, or removes. A plain graph can use it
/// too, as `#[reducer(with = Messages)] messages: List<Message>`.
pub type Messages = ById<Message, MessageId>;

/// An agent's whole conversation. Summaries and truncation change what the model is sent, never this.
pub const MESSAGES: Channel<Messages> = Channel::new("messages").kind("messages/1");

/// Tells [`ById`] where a message's id is.
pub enum MessageId {}

impl Identified<MessageId> for Message {
    fn id(&self) -> Option<&str> {
        Message::id(self)
    }

    fn set_id(&mut self, id: String) {
        Message::set_id(self, id);
    }
}

/// A list of messages as a request's conversation, in constant time.
pub fn conversation(messages: &List<Message>) -> Conversation {
    Conversation::from_source(Arc::new(Shared(messages.clone(), None)))
}

struct Shared(List<Message>, Option<Totals>);

impl MessageSource for Shared {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Option<&Message> {
        self.0.get(index)
    }

    fn totals(&self) -> Option<Totals> {
        self.1.clone()
    }
}

/// The totals of the conversation at the last model call, so that a turn reads only what is new since.
pub(crate) const TALLY: Channel<Last<Tally>> = Channel::new("messages_tally").private().unsaved();

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    #[serde(skip)]
    mark: ListMark,
    #[serde(skip)]
    totals: Totals,
}

impl Tally {
    /// The messages as a conversation that knows its totals, and the tally for the next turn.
    pub(crate) fn advance(&self, messages: &List<Message>) -> (Conversation, Self) {
        let mut totals = Totals::default();
        match messages.added_since(&self.mark) {
            Some(added) => {
                totals.clone_from(&self.totals);
                totals.extend(added);
            }
            None => totals.extend(messages),
        }
        let conversation =
            Conversation::from_source(Arc::new(Shared(messages.clone(), Some(totals.clone()))));
        (conversation, Self { mark: messages.mark(), totals })
    }
}
