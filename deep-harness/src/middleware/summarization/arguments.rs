//! Shortening the long arguments of old calls.

use std::collections::HashMap;
use std::sync::Arc;

use deep_models::{Message, ToolCall};
use graph_core::reducer::KeepLast;
use graph_core::{Channel, Channels, Text};
use memchr::memmem::Finder;
use parking_lot::Mutex;
use serde_json::Value;

use super::draft::Draft;
use super::{Size, Trigger};
use crate::{MESSAGES, Placeholders};

/// The id of the newest message that was shortened. What was shortened once stays so, which keeps the start
/// of the requests the same for the provider's cache.
pub(super) const TRUNCATED: Channel<KeepLast<Option<Text>>> = Channel::new("arguments_truncated").private();

const CACHE_ENTRIES: usize = 4096;
/// A shorter marker, such as `...`, is common in ordinary text.
const DISTINCTIVE_BYTES: usize = 12;
/// How much of the text before such a marker identifies it.
const NEIGHBOUR_BYTES: usize = 24;

/// How [`Summarization`](super::Summarization) shortens the long arguments of old calls, in requests only.
#[derive(Clone, Debug)]
#[must_use]
pub struct ArgumentTruncation {
    pub(super) trigger: Option<Trigger>,
    pub(super) keep: Option<Size>,
    max_chars: usize,
    tools: Option<Vec<String>>,
    marker: String,
    /// Shortened messages by the digest of the original, so that no turn reads their text again.
    cache: Arc<Mutex<HashMap<u64, Option<Message>>>>,
}

impl ArgumentTruncation {
    /// With the defaults.
    pub fn new() -> Self {
        Self {
            trigger: None,
            keep: None,
            max_chars: 2000,
            tools: Some(vec!["write_file".to_owned(), "edit_file".to_owned()]),
            marker: "\n[The rest of this old argument is left out here. The tool got all of it.]".to_owned(),
            cache: Arc::default(),
        }
    }

    /// Shortens nothing.
    pub fn never() -> Self {
        Self::new().with_trigger(Trigger::never())
    }

    /// When to shorten. The default is 0.85 of the window, or 20 messages if that is unknown.
    pub fn with_trigger(self, trigger: impl Into<Trigger>) -> Self {
        Self { trigger: Some(trigger.into()), ..self }
    }

    /// How much of the newest conversation is left alone. The default is 0.1 of the window, or 20 messages.
    pub fn with_keep(self, keep: Size) -> Self {
        Self { keep: Some(keep), ..self }
    }

    /// How many characters of a text stay. The default is 2,000.
    pub fn with_max_chars(self, max_chars: usize) -> Self {
        Self { max_chars, cache: Arc::default(), ..self }
    }

    /// Whose calls are shortened. The default is `write_file` and `edit_file`, whose text is in a file too.
    pub fn only_tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(tools.into_iter().map(Into::into).collect()), cache: Arc::default(), ..self }
    }

    /// Shortens the calls of every tool.
    pub fn with_all_tools(self) -> Self {
        Self { tools: None, cache: Arc::default(), ..self }
    }

    /// Replaces the text that follows what stays.
    pub fn with_marker(self, marker: impl Into<String>) -> Self {
        Self { marker: marker.into(), cache: Arc::default(), ..self }
    }

    /// Recognizes a copy of a shortened argument, of a result that has `result_note` for its middle, or of a cut
    /// message.
    pub(super) fn placeholders(&self, result_note: &str) -> Placeholders {
        let (arguments, note) = (self.clone(), format!("[{result_note}"));
        let notes = [note, super::MESSAGE_NOTE.to_owned()].into_iter();
        let notes: Vec<_> = (notes.filter(|note| note.len() >= DISTINCTIVE_BYTES))
            .map(|note| (Finder::new(&note).into_owned(), note))
            .collect();
        Placeholders::of_shortening(move |text, context| {
            let found = notes.iter().filter(|(finder, _)| finder.find(text.as_bytes()).is_some());
            found.map(|(_, note)| note.clone()).chain(arguments.copied_in(text, context.state())).collect()
        })
    }

    /// The part of `text` which shows that it is a copy of a shortened argument, with or without the marker.
    fn copied_in(&self, text: &str, state: &Channels) -> Option<String> {
        state.get(&TRUNCATED).ok()?.as_ref()?;
        let marker = self.marker.trim();
        let has_marker = !marker.is_empty() && text.contains(marker);
        if has_marker && marker.len() >= DISTINCTIVE_BYTES {
            return Some(marker.to_owned());
        }
        if !has_marker && text.chars().count() != self.max_chars {
            return None;
        }
        let calls = state.get(&MESSAGES).ok()?.iter().flat_map(Message::tool_calls);
        calls.filter(|call| self.covers(call)).find_map(|call| self.copy_of(call.sendable_arguments(), text))
    }

    fn copy_of(&self, original: &Value, text: &str) -> Option<String> {
        match original {
            Value::String(original) => {
                let kept = &original[..original.char_indices().nth(self.max_chars)?.0];
                let last = &kept[kept.floor_char_boundary(kept.len().saturating_sub(NEIGHBOUR_BYTES))..];
                let end = format!("{last}{}", self.marker.trim_end());
                let is_marked = text.contains(&end) && !original.contains(&end);
                if is_marked { Some(end) } else { (text == kept).then(|| text.to_owned()) }
            }
            Value::Array(items) => items.iter().find_map(|item| self.copy_of(item, text)),
            Value::Object(fields) => fields.values().find_map(|item| self.copy_of(item, text)),
            _ => None,
        }
    }

    /// A message with fewer estimated tokens has no argument to shorten.
    pub(super) fn least_tokens(&self) -> usize {
        self.max_chars / 4
    }

    /// Shortens what earlier turns did, up to the message `through`. Gives the index after that one.
    pub(super) fn repeat(&self, draft: &mut Draft, through: Option<&str>) -> usize {
        if through.is_none() {
            return 0;
        }
        let is_it = |index: &&usize| draft.messages.get(**index).and_then(Message::id) == through;
        let end = draft.large().iter().rfind(is_it).map_or(0, |index| index + 1);
        self.shorten_within(draft, 0..end);
        end
    }

    /// Shortens old messages from `start` on, if it is time to. Gives them.
    pub(super) fn advance(&self, draft: &mut Draft, start: usize) -> Vec<Message> {
        let usual = |fraction| Size::default_for(draft.window, fraction, Size::Messages(20));
        let reached = |size| draft.has_reached(size);
        let fires =
            self.trigger.as_ref().map_or_else(|| reached(usual(0.85)), |trigger| trigger.fires(&reached));
        if !fires || draft.large().last().is_none_or(|last| *last < start) {
            return Vec::new();
        }
        let end = draft.cut_keeping(self.keep.unwrap_or(usual(0.1)));
        self.shorten_within(draft, start..end)
    }

    fn shorten_within(&self, draft: &mut Draft, range: std::ops::Range<usize>) -> Vec<Message> {
        let large = draft.large().iter().filter(|index| range.contains(index));
        let (places, shortened): (Vec<usize>, Vec<_>) =
            large.filter_map(|index| Some((*index, self.shortened(draft.messages.get(*index)?)?))).unzip();
        places.into_iter().zip(&shortened).for_each(|(index, message)| draft.replace(index, message.clone()));
        shortened
    }

    fn shortened(&self, message: &Message) -> Option<Message> {
        if !message.tool_calls().iter().any(|call| self.covers(call)) {
            return None;
        }
        let mut cache = self.cache.lock();
        // A digest leaves out the id, and another thread's message can say the same.
        let is_its = |known: &&Option<Message>| known.as_ref().is_none_or(|known| known.id() == message.id());
        if let Some(known) = cache.get(&message.digest()).filter(is_its) {
            return known.clone();
        }
        if cache.len() >= CACHE_ENTRIES {
            cache.clear();
        }
        let calls: Vec<_> = message.tool_calls().iter().map(|call| self.shorten_call(call)).collect();
        let shortened = (calls != message.tool_calls()).then(|| message.clone().with_tool_calls(calls));
        cache.insert(message.digest(), shortened.clone());
        shortened
    }

    fn covers(&self, call: &ToolCall) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == call.name()))
    }

    fn shorten_call(&self, call: &ToolCall) -> ToolCall {
        match call.arguments() {
            Ok(arguments) if self.covers(call) => call.clone().with_arguments(self.shorten_value(arguments)),
            _ => call.clone(),
        }
    }

    fn shorten_value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => match text.char_indices().nth(self.max_chars) {
                Some((end, _)) => format!("{}{}", &text[..end], self.marker).into(),
                None => value.clone(),
            },
            Value::Array(items) => items.iter().map(|item| self.shorten_value(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, item)| (key, self.shorten_value(item))).collect()
            }
            _ => value.clone(),
        }
    }
}

impl Default for ArgumentTruncation {
    fn default() -> Self {
        Self::new()
    }
}
