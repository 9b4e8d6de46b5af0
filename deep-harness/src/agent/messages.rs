//! The conversation as a channel.

use std::sync::Arc;

use deep_models::{ChatRequest, Conversation, Message, MessageSource, Totals};
use graph_core::reducer::{ById, Identified, Last, ListEdit};
use graph_core::{Channel, List, ListMark, NodeError, NodeResult, State};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The reducer for a list of messages: a write appends, replaces by id, or removes. A plain graph can use it
/// too, as `#[reducer(with = Messages)] messages: List<Message>`.
///
/// Its channels have the kind `messages/1`, and on the wire [LangChain's form](Message::to_langchain).
pub type Messages = ById<Message, MessageId>;

/// An agent's whole conversation. Summaries and truncation change what the model is sent, never this.
pub const MESSAGES: Channel<Messages> = Channel::new("messages");

/// The state of a graph that has only a conversation: LangGraph's `MessagesState`.
#[derive(Clone, Debug, Default, State)]
pub struct MessagesState {
    /// The conversation.
    #[reducer(with = Messages)]
    pub messages: List<Message>,
}

/// The id by which LangChain's `RemoveMessage` removes every message.
const ALL: &str = "__remove_all__";

/// Tells [`ById`] where a message's id is, and how it looks on the wire.
pub enum MessageId {}

impl Identified<MessageId> for Message {
    fn id(&self) -> Option<&str> {
        Message::id(self)
    }

    fn set_id(&mut self, id: String) {
        Message::set_id(self, id);
    }

    const KIND: Option<&'static str> = Some("messages/1");

    fn edit_to_json(edit: ListEdit<&Self>) -> NodeResult<Value> {
        let removal = |id: &str| json!({ "type": "remove", "id": id, "content": "" });
        Ok(match edit {
            ListEdit::Put(message) => message.to_langchain(),
            ListEdit::Remove(id) => removal(&id),
            ListEdit::Clear => removal(ALL),
        })
    }

    fn edit_from_json(json: Value) -> NodeResult<ListEdit<Self>> {
        let id = match json["id"].as_array().and_then(|class| class.last()) {
            Some(class) if class == "RemoveMessage" => &json["kwargs"]["id"],
            _ if json["type"] == "remove" || json["role"] == "remove" => &json["id"],
            _ => return Ok(ListEdit::Put(Message::from_langchain(&json)?)),
        };
        match id.as_str() {
            Some(ALL) => Ok(ListEdit::Clear),
            Some(id) => Ok(ListEdit::Remove(id.into())),
            None => Err(NodeError::msg("a removal needs the `id` of a message")),
        }
    }

    fn json_schema() -> Option<Value> {
        let keys = json!({
            "type": { "enum": ["human", "ai", "system", "tool"] },
            "content": { "type": ["string", "array"] },
            "id": { "type": ["string", "null"] },
            "tool_calls": { "type": "array" },
            "tool_call_id": { "type": "string" },
        });
        Some(json!({ "title": "Message", "type": "object", "properties": keys, "required": ["content"] }))
    }
}

/// A list of messages as a request's conversation, in constant time.
pub fn conversation(messages: &List<Message>) -> Conversation {
    Conversation::from_source(Arc::new(Shared(messages.clone(), None)))
}

/// A request with this system prompt and this conversation.
pub fn prompt(system: impl Into<Arc<str>>, messages: &List<Message>) -> ChatRequest {
    ChatRequest::new(conversation(messages)).with_system(system)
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
pub(super) const TALLY: Channel<Last<Tally>> = Channel::new("messages_tally").cache();

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    #[serde(skip)]
    mark: ListMark,
    #[serde(skip)]
    totals: Totals,
    /// Only a long conversation has these, and they are brought up to date only when a call needs them.
    #[serde(skip)]
    excerpts: Option<Arc<Mutex<[Excerpts; 2]>>>,
}

/// A conversation of up to this many messages is searched anew each time.
const SHORT: usize = 32;

/// Parts of results that a call must not repeat.
#[derive(Clone, Copy)]
pub(super) enum Excerpt {
    Note,
    CutLine,
}

/// Those of one kind in the messages up to `mark`.
#[derive(Debug, Default)]
struct Excerpts {
    mark: ListMark,
    found: Vec<String>,
}

impl Tally {
    /// The messages since the last model call, if each call before them is followed by its result.
    pub(super) fn since_paired<'a>(&self, messages: &'a List<Message>) -> Option<Vec<&'a Message>> {
        messages.added_since(&self.mark).filter(|_| self.totals.is_paired()).map(Iterator::collect)
    }

    /// The number and the digest of the messages at the last model call, if `messages` starts with those.
    pub(super) fn start_of(&self, messages: &List<Message>) -> Option<(usize, u64)> {
        Some((messages.len() - messages.added_since(&self.mark)?.count(), self.totals.digest()))
    }

    /// Gives `read` all that `find` takes from the messages. `find` must be the same for each use of `kind`.
    pub(super) fn excerpts<T>(
        &self,
        messages: &List<Message>,
        kind: Excerpt,
        find: fn(&Message, &mut Vec<String>),
        read: impl FnOnce(&[String]) -> T,
    ) -> T {
        let (mut kept, mut fresh) = (self.excerpts.as_ref().map(|kept| kept.lock()), Excerpts::default());
        let Excerpts { mark, found } = kept.as_mut().map_or(&mut fresh, |kept| &mut kept[kind as usize]);
        match messages.added_since(mark) {
            Some(added) => added.for_each(|message| find(message, found)),
            None => {
                found.clear();
                messages.iter().for_each(|message| find(message, found));
            }
        }
        *mark = messages.mark();
        read(found)
    }

    /// The messages as a conversation that knows its totals, and the tally for the next turn.
    pub(super) fn advance(&self, messages: &List<Message>) -> (Conversation, Self) {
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
        let excerpts = self.excerpts.clone().or_else(|| (messages.len() > SHORT).then(Arc::default));
        (conversation, Self { mark: messages.mark(), totals, excerpts })
    }
}
