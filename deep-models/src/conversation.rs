//! The messages of a request, held without copying them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Message, Totals};

/// A list of messages that a [`Conversation`] can read in place. It must not change while shared.
pub trait MessageSource: Send + Sync {
    /// How many messages there are.
    fn len(&self) -> usize;

    /// The message at `index`, oldest first; `Some` for every index below [`len`](Self::len).
    fn get(&self, index: usize) -> Option<&Message>;

    /// The totals over all the messages, if they are known without reading them.
    fn totals(&self) -> Option<Totals> {
        None
    }

    /// Whether there are no messages.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// The messages of a request. Making one from a [`MessageSource`], and cloning one, take constant time.
///
/// ```
/// use deep_models::{Conversation, Message};
///
/// let history = Conversation::from([Message::user("hi")]);
/// let mut longer = history.clone();
/// longer.to_mut().push(Message::assistant("Hello."));
/// assert_eq!((history.len(), longer.len()), (1, 2));
/// ```
#[derive(Clone, Default)]
pub struct Conversation {
    /// Where the messages are until the first edit moves them to `owned`.
    source: Option<Arc<dyn MessageSource>>,
    owned: Option<Arc<Vec<Message>>>,
}

impl Conversation {
    /// A conversation that reads `source` in place.
    pub fn from_source(source: Arc<dyn MessageSource>) -> Self {
        Self { source: Some(source), owned: None }
    }

    /// How many messages there are.
    pub fn len(&self) -> usize {
        self.source.as_ref().map_or_else(|| self.owned().len(), |source| source.len())
    }

    /// Whether there are no messages.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The message at `index`, oldest first.
    pub fn get(&self, index: usize) -> Option<&Message> {
        self.source.as_ref().map_or_else(|| self.owned().get(index), |source| source.get(index))
    }

    /// The newest message.
    pub fn last(&self) -> Option<&Message> {
        self.get(self.len().checked_sub(1)?)
    }

    /// The messages, oldest first. Skipping takes constant time.
    pub fn iter(&self) -> ConversationIter<'_> {
        ConversationIter { conversation: self, range: 0..self.len() }
    }

    /// The totals over its messages: the source's if it keeps them, or else from one pass.
    pub fn totals(&self) -> Totals {
        self.source.as_ref().and_then(|source| source.totals()).unwrap_or_else(|| {
            let mut totals = Totals::default();
            totals.extend(self);
            totals
        })
    }

    /// The messages, to edit. If they are shared, this first copies their handles.
    pub fn to_mut(&mut self) -> &mut Vec<Message> {
        if self.source.is_some() {
            *self = self.iter().cloned().collect();
        }
        Arc::make_mut(self.owned.get_or_insert_default())
    }

    fn owned(&self) -> &[Message] {
        self.owned.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl From<Vec<Message>> for Conversation {
    fn from(messages: Vec<Message>) -> Self {
        Self { source: None, owned: Some(Arc::new(messages)) }
    }
}

impl<const N: usize> From<[Message; N]> for Conversation {
    fn from(messages: [Message; N]) -> Self {
        Vec::from(messages).into()
    }
}

impl FromIterator<Message> for Conversation {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        Vec::from_iter(messages).into()
    }
}

impl<'a> IntoIterator for &'a Conversation {
    type Item = &'a Message;
    type IntoIter = ConversationIter<'a>;

    fn into_iter(self) -> ConversationIter<'a> {
        self.iter()
    }
}

impl PartialEq for Conversation {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

/// An iterator over a [`Conversation`].
#[derive(Clone, Debug)]
pub struct ConversationIter<'a> {
    conversation: &'a Conversation,
    range: Range<usize>,
}

impl<'a> Iterator for ConversationIter<'a> {
    type Item = &'a Message;

    fn next(&mut self) -> Option<&'a Message> {
        self.conversation.get(self.range.next()?)
    }

    fn nth(&mut self, n: usize) -> Option<&'a Message> {
        self.conversation.get(self.range.nth(n)?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

impl DoubleEndedIterator for ConversationIter<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.conversation.get(self.range.next_back()?)
    }

    fn nth_back(&mut self, n: usize) -> Option<Self::Item> {
        self.conversation.get(self.range.nth_back(n)?)
    }
}

impl ExactSizeIterator for ConversationIter<'_> {}
