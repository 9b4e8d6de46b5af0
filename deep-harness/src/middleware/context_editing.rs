//! Clearing old tool results from requests.

use std::sync::Arc;

use async_trait::async_trait;
use deep_models::{Block, Conversation, Message, MessageSource, Role, ToolCall, Totals};
use graph_core::reducer::KeepLast;
use graph_core::{Channel, ChannelSpec, Context, List, NodeResult, Update};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::{ModelCall, ModelReply, NextModel};
use crate::middleware::Setup;
use crate::{MESSAGES, Middleware, Placeholders, conversation};

const PLACEHOLDER: &str = "[This old result was cleared to save room. Call the tool again if you need it.]";
/// A shorter placeholder, such as `...`, is common in ordinary text, so it counts only as a whole argument.
const DISTINCTIVE_BYTES: usize = 8;

/// So that a turn reads only what is new. The edits follow from the messages alone, so it need not be saved.
const PROGRESS: Channel<KeepLast<Kept>> = Channel::new("context_editing").cache();

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Kept {
    #[serde(skip)]
    edited: Arc<Edited>,
}

/// Puts a placeholder in the place of old tool results when a request grows large. The state keeps them.
///
/// What was cleared stays so, and no more is cleared until the request is over the trigger again, which keeps the
/// start of the requests the same for the provider's cache. A result that the model has not seen is never cleared.
///
/// ```
/// use deep_harness::middleware::ContextEditing;
///
/// let editing = ContextEditing::new().with_trigger(50_000).with_keep(5).exclude_tools(["task"]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ContextEditing {
    trigger: usize,
    keep: usize,
    clear_at_least: usize,
    clears_inputs: bool,
    excluded: Vec<String>,
    placeholder: String,
}

impl ContextEditing {
    /// With the defaults.
    pub fn new() -> Self {
        Self {
            trigger: 100_000,
            keep: 3,
            clear_at_least: 0,
            clears_inputs: false,
            excluded: Vec::new(),
            placeholder: PLACEHOLDER.to_owned(),
        }
    }

    /// Clears when the messages have more estimated tokens than this. The default is 100,000.
    pub fn with_trigger(self, tokens: usize) -> Self {
        Self { trigger: tokens, ..self }
    }

    /// How many of the newest results stay, besides those of excluded tools. The default is 3.
    pub fn with_keep(self, results: usize) -> Self {
        Self { keep: results, ..self }
    }

    /// Stops clearing once so many tokens are freed and the request is within the trigger. With 0, the default,
    /// it clears all that it may.
    pub fn with_clear_at_least(self, tokens: usize) -> Self {
        Self { clear_at_least: tokens, ..self }
    }

    /// Whether the arguments of those calls are cleared too. By default they stay.
    pub fn clear_tool_inputs(self, on: bool) -> Self {
        Self { clears_inputs: on, ..self }
    }

    /// Tools whose results always stay.
    pub fn exclude_tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.excluded.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Replaces the text that stands for a result.
    pub fn with_placeholder(self, text: impl Into<String>) -> Self {
        Self { placeholder: text.into(), ..self }
    }

    fn can_clear(&self, message: &Message) -> bool {
        message.role() == Role::Tool
            && !self.excluded.iter().any(|name| Some(name.as_str()) == message.tool_name())
    }

    /// Takes the new messages one by one, so that the result is the same however they were split over turns.
    fn advance(&self, earlier: &Edited, messages: &Conversation, totals: &Totals) -> Edited {
        let mut read = earlier.read.clone();
        read.extend(messages.iter().skip(earlier.len));
        let mut edited = if read.digest() == totals.digest() { earlier.clone() } else { Edited::default() };
        let (start, cursor) = (edited.len, edited.cursor());
        for (index, message) in messages.iter().enumerate().skip(start) {
            edited.tokens += message.token_estimate();
            edited.results_left += usize::from(self.can_clear(message));
            if message.role() == Role::Assistant {
                edited.last_reply = index;
            }
            if edited.tokens > self.trigger {
                self.clear(&mut edited, messages);
            }
        }
        if edited.cursor() == cursor {
            edited.totals.extend(messages.iter().skip(start));
        } else {
            edited.totals = edited.settled_totals.clone();
            let rest = messages.iter().skip(edited.cursor());
            edited.totals.extend(edited.open.iter().chain(rest));
        }
        Edited { len: messages.len(), read: totals.clone(), ..edited }
    }

    fn clear(&self, edited: &mut Edited, messages: &Conversation) {
        let enough = edited.tokens.saturating_sub(self.clear_at_least).min(self.trigger);
        for message in messages.iter().take(edited.last_reply).skip(edited.cursor()) {
            if edited.results_left <= self.keep || (self.clear_at_least > 0 && edited.tokens <= enough) {
                break;
            }
            edited.pass(message);
            if !self.can_clear(message) {
                continue;
            }
            edited.results_left -= 1;
            edited.shrink(
                edited.open.len() - 1,
                message.clone().with_blocks([Block::from(&*self.placeholder)]),
            );
            if let Some(reply) = edited.open.first().filter(|_| self.clears_inputs).cloned() {
                let emptied = |call: &ToolCall| match Some(call.id()) == message.tool_call_id() {
                    true => call.clone().with_arguments(Value::Null),
                    false => call.clone(),
                };
                edited.shrink(0, reply.clone().with_tool_calls(reply.tool_calls().iter().map(emptied)));
            }
        }
    }
}

impl Default for ContextEditing {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Middleware for ContextEditing {
    fn name(&self) -> &str {
        "context_editing"
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        vec![PROGRESS.spec()]
    }

    fn is_inherited(&self) -> bool {
        true
    }

    fn setup(&self, setup: &mut Setup) {
        self.excluded.iter().for_each(|tool| setup.require_tool(tool));
        let (placeholder, trigger) = (self.placeholder.trim().to_owned(), self.trigger);
        setup.attach(Placeholders::of_shortening(move |text, context| {
            let is_there = match placeholder.len() {
                0 => false,
                1..DISTINCTIVE_BYTES => text.trim() == placeholder,
                _ => text.contains(&placeholder),
            };
            let has_cleared = |messages| conversation(messages).totals().token_estimate() > trigger;
            let is_copy = is_there && context.state().get(&MESSAGES).is_ok_and(has_cleared);
            Vec::from_iter(is_copy.then(|| placeholder.clone()))
        }));
    }

    async fn wrap_model_call(
        &self,
        mut call: ModelCall,
        _: &Context,
        next: NextModel,
    ) -> NodeResult<ModelReply> {
        let (original, totals) = (call.request.messages.clone(), call.request.messages.totals());
        if totals.token_estimate() <= self.trigger {
            return next.run(call).await;
        }
        let edited = Arc::new(self.advance(&call.state.get(&PROGRESS)?.edited, &original, &totals));
        call.request.messages =
            Conversation::from_source(Arc::new(View { edited: edited.clone(), original }));
        Ok(next.run(call).await?.with_update(Update::new().write(&PROGRESS, Kept { edited })))
    }
}

/// The start of a conversation, as it is sent.
#[derive(Clone, Debug, Default)]
struct Edited {
    /// Whole turns that clearing has passed.
    settled: List<Message>,
    settled_totals: Totals,
    /// The turn that it stands in, whose reply can still lose arguments.
    open: Vec<Message>,
    /// How many messages were read, and their totals as they were and as they are sent.
    len: usize,
    read: Totals,
    totals: Totals,
    tokens: usize,
    /// How many results that it may clear lie ahead.
    results_left: usize,
    /// The model has seen all before this one.
    last_reply: usize,
}

impl Edited {
    fn cursor(&self) -> usize {
        self.settled.len() + self.open.len()
    }

    fn pass(&mut self, message: &Message) {
        if message.role() == Role::Assistant {
            self.settled_totals.extend(&self.open);
            self.open.drain(..).for_each(|message| self.settled.push(message));
        }
        self.open.push(message.clone());
    }

    /// Replaces a message of the open turn, if that saves anything.
    fn shrink(&mut self, index: usize, smaller: Message) {
        if let Some(saved @ 1..) = self.open[index].token_estimate().checked_sub(smaller.token_estimate()) {
            self.tokens -= saved;
            self.open[index] = smaller;
        }
    }
}

struct View {
    edited: Arc<Edited>,
    original: Conversation,
}

impl MessageSource for View {
    fn len(&self) -> usize {
        self.original.len()
    }

    fn get(&self, index: usize) -> Option<&Message> {
        let Edited { settled, open, .. } = &*self.edited;
        settled.get(index).or_else(|| open.get(index - settled.len())).or_else(|| self.original.get(index))
    }

    fn totals(&self) -> Option<Totals> {
        Some(self.edited.totals.clone())
    }
}
