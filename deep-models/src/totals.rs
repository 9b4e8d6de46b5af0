//! What is known of a conversation as a whole, kept up as messages are added.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Message, Role};

/// Running totals over messages. Whoever keeps a growing list can keep these beside it, and give them through
/// [`MessageSource::totals`](crate::MessageSource::totals), so that no request has to read the whole list.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    digest: u64,
    tokens: usize,
    /// The reply that still waits for results, and how many it has.
    waiting: Option<(Message, usize)>,
    mispaired: bool,
}

impl Totals {
    /// A stable hash of the messages' [digests](Message::digest), in order.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The sum of their [token estimates](Message::token_estimate).
    pub fn token_estimate(&self) -> usize {
        self.tokens
    }

    /// Whether each reply is followed by a result for each of its calls, in order, and there is no other result.
    pub fn is_paired(&self) -> bool {
        !self.mispaired && self.waiting.is_none()
    }

    fn add(&mut self, message: &Message) {
        self.digest = xxh3_64_with_seed(&message.digest().to_le_bytes(), self.digest);
        self.tokens += message.token_estimate();
        let (reply, answered) = match self.waiting.take() {
            Some((reply, answered)) => {
                self.mispaired |=
                    message.tool_call_id() != reply.tool_calls().get(answered).map(|call| call.id());
                (reply, answered + 1)
            }
            None => {
                self.mispaired |= message.role() == Role::Tool;
                (message.clone(), 0)
            }
        };
        self.waiting = (answered < reply.tool_calls().len()).then_some((reply, answered));
    }
}

impl<'a> Extend<&'a Message> for Totals {
    fn extend<I: IntoIterator<Item = &'a Message>>(&mut self, messages: I) {
        messages.into_iter().for_each(|message| self.add(message));
    }
}
