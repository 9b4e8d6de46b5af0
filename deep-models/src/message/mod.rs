//! One turn of a conversation.

mod attachment;
mod block;
mod file_forms;
mod image_forms;
pub(crate) mod inline;
mod langchain;
mod measure;
mod sniff;
mod stored;
mod usage;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use attachment::Attachment;
pub use block::{Block, Image, Reasoning};
pub use langchain::NotAMessage;
use measure::Measures;
use stored::Fields;
pub use usage::TokenUsage;

use crate::ToolCall;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the model.
    System,
    /// The person or program that asks.
    User,
    /// The model.
    Assistant,
    /// The result of a tool call.
    Tool,
}

impl Role {
    /// The role's stored name, such as `"assistant"`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Why the model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// The answer is complete.
    Stop,
    /// The model waits for the results of its tool calls.
    ToolCalls,
    /// The reply hit the output limit.
    Length,
    /// The provider's filter cut the reply.
    ContentFilter,
    /// A reason that this crate does not know.
    #[serde(other)]
    Other,
}

/// What a person put in the place of a tool call, as its result records it. No provider is sent this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Instead {
    /// Another call, whose result this is.
    Edited {
        /// Its tool.
        name: String,
        /// Its arguments.
        args: serde_json::Value,
    },
    /// The result itself. No tool ran.
    Answered,
}

/// One turn of a conversation. Cloning shares it; an edit copies it only if it is shared.
///
/// The serde form is the stored format:
///
/// ```
/// use deep_models::Message;
///
/// let message = Message::user("hi").with_id("m1");
/// let stored = serde_json::to_string(&message)?;
/// assert_eq!(stored, r#"{"id":"m1","role":"user","content":"hi"}"#);
/// assert_eq!(serde_json::from_str::<Message>(&stored)?, message);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone)]
pub struct Message(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    fields: Fields,
    measures: Measures,
}

impl Message {
    /// A message from `role`. Empty text makes a message with no content.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self::from_fields(Fields::new(role, text.into()))
    }

    /// Instructions for the model.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, text)
    }

    /// A message from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, text)
    }

    /// A message from the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, text)
    }

    /// The result of the call `call_id`, which succeeded.
    pub fn tool_result(call_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(Role::Tool, text).edit(|fields| fields.tool_call_id = Some(call_id.into().into_boxed_str()))
    }

    /// The result of the call `call_id`, which failed. `code` is for programs and `text` for the model.
    pub fn tool_error(call_id: impl Into<String>, code: impl Into<String>, text: impl Into<String>) -> Self {
        Self::tool_result(call_id, text).edit(|fields| fields.error = Some(code.into().into_boxed_str()))
    }

    /// The id that identifies the message in a stored list. Models leave it unset.
    pub fn id(&self) -> Option<&str> {
        self.0.fields.id.as_deref()
    }

    /// Sets the id. The digest and token estimate stay cached.
    pub fn set_id(&mut self, id: impl Into<String>) {
        Arc::make_mut(&mut self.0).fields.id = Some(id.into().into_boxed_str());
    }

    /// Who the message is from.
    pub fn role(&self) -> Role {
        self.0.fields.role
    }

    /// The content, in order. No text block is empty.
    pub fn blocks(&self) -> &[Block] {
        &self.0.fields.content
    }

    /// The text blocks, joined with nothing between them. Reasoning is not part of it.
    pub fn text(&self) -> Cow<'_, str> {
        block::concat(self.blocks().iter().filter_map(Block::as_text))
    }

    /// The text of the reasoning blocks, joined with nothing between them.
    pub fn reasoning(&self) -> Cow<'_, str> {
        block::concat(self.blocks().iter().filter_map(Block::as_reasoning).map(Reasoning::text))
    }

    /// The tools that the model asks for.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.0.fields.tool_calls
    }

    /// The call that this result answers. Ids can recur in later turns, so pair within a turn.
    pub fn tool_call_id(&self) -> Option<&str> {
        self.0.fields.tool_call_id.as_deref()
    }

    /// The tool that gave this result.
    pub fn tool_name(&self) -> Option<&str> {
        self.0.fields.name.as_deref()
    }

    /// The code of a failed tool result, such as `TOOL_ERROR`. It is `None` for any other message.
    pub fn error_code(&self) -> Option<&str> {
        self.0.fields.error.as_deref()
    }

    /// What a person put in the place of the call that this is the result of.
    pub fn instead(&self) -> Option<&Instead> {
        self.0.fields.instead.as_deref()
    }

    /// The tokens that the provider reported for this reply.
    pub fn usage(&self) -> Option<TokenUsage> {
        self.0.fields.usage.as_deref().copied()
    }

    /// Why the model stopped.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.0.fields.finish_reason
    }

    /// The model that wrote this reply.
    pub fn model(&self) -> Option<&str> {
        self.0.fields.model.as_deref()
    }

    /// Sets the id.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.set_id(id);
        self
    }

    /// Replaces all text blocks by one, in the place of the first. Other blocks stay.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        self.edit(|Fields { content, .. }| {
            let place = content.iter().position(|block| block.as_text().is_some()).unwrap_or(content.len());
            content.retain(|block| block.as_text().is_none());
            content.insert(place, Block::Text(text.into()));
        })
    }

    /// Adds a block after the present content.
    #[must_use]
    pub fn with_block(self, block: impl Into<Block>) -> Self {
        self.edit(|fields| fields.content.push(block.into()))
    }

    /// Replaces the content.
    #[must_use]
    pub fn with_blocks(self, blocks: impl IntoIterator<Item = Block>) -> Self {
        self.edit(|fields| fields.content = blocks.into_iter().collect())
    }

    /// Adds a tool call.
    #[must_use]
    pub fn with_tool_call(self, call: ToolCall) -> Self {
        self.edit(|Fields { tool_calls, .. }| {
            // Most replies have one call, and are kept for long.
            tool_calls.reserve_exact(1);
            tool_calls.push(call);
        })
    }

    /// Replaces the tool calls.
    #[must_use]
    pub fn with_tool_calls(self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.edit(|fields| fields.tool_calls = calls.into_iter().collect())
    }

    /// Names the tool that gave this result.
    #[must_use]
    pub fn with_tool_name(self, name: impl Into<String>) -> Self {
        self.edit(|fields| fields.name = Some(name.into().into_boxed_str()))
    }

    /// Records that this is not the result of the call as the model made it.
    #[must_use]
    pub fn with_instead(self, instead: Instead) -> Self {
        self.edit(|fields| fields.instead = Some(Box::new(instead)))
    }

    /// Records the tokens that this reply took.
    #[must_use]
    pub fn with_usage(self, usage: TokenUsage) -> Self {
        self.edit(|fields| fields.usage = Some(Box::new(usage)))
    }

    /// Records why the model stopped.
    #[must_use]
    pub fn with_finish_reason(self, reason: FinishReason) -> Self {
        self.edit(|fields| fields.finish_reason = Some(reason))
    }

    /// Records the model that wrote this reply.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        self.edit(|fields| fields.model = Some(model.into().into_boxed_str()))
    }

    fn from_fields(mut fields: Fields) -> Self {
        fields.drop_empty_text();
        Self(Arc::new(Inner { fields, measures: Measures::default() }))
    }

    fn edit(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        change(&mut inner.fields);
        inner.fields.drop_empty_text();
        inner.measures = Measures::default();
        self
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.fields == other.0.fields
    }
}

impl Eq for Message {}

/// Shows the stored form, which leaves out the many fields that are unset.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message{}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
