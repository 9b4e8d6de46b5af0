//! The conversation as a channel.

use std::sync::Arc;

use deep_models::{Conversation, Message, MessageSource};
use graph_core::reducer::{ById, Identified};
use graph_core::{Channel, List};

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
    struct Shared(List<Message>);

    impl MessageSource for Shared {
        fn len(&self) -> usize {
            self.0.len()
        }

        fn get(&self, index: usize) -> Option<&Message> {
            self.0.get(index)
        }
    }

    Conversation::from_source(Arc::new(Shared(messages.clone())))
}
