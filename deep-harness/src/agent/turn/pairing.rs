//! Keeping each call next to its result: providers refuse a history in which they are not.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use deep_models::{Message, Role, ToolCall};
use graph_core::reducer::ListEdits;
use graph_core::{Channels, List, NodeResult, Update};

use super::review::DISPATCH;
use crate::agent::messages::TALLY;
use crate::{MESSAGES, ToolError};

/// An assistant message and what follows it, up to the next. Call ids can recur, so they pair only within one.
pub(super) struct Turn<'a> {
    pub reply: &'a Message,
    following: Vec<&'a Message>,
    /// Where in `following` the first result for each call id is. A reply can make thousands of calls.
    results: OnceLock<HashMap<&'a str, usize>>,
}

impl<'a> Turn<'a> {
    fn new(reply: &'a Message, following: Vec<&'a Message>) -> Self {
        Self { reply, following, results: OnceLock::new() }
    }

    pub(super) fn last(messages: &'a List<Message>) -> Option<Self> {
        let mut following = Vec::new();
        for message in messages.iter().rev() {
            if message.role() == Role::Assistant {
                following.reverse();
                return Some(Self::new(message, following));
            }
            following.push(message);
        }
        None
    }

    pub(super) fn calls(&self) -> &'a [ToolCall] {
        self.reply.tool_calls()
    }

    pub(super) fn result(&self, call: &ToolCall) -> Option<&'a Message> {
        self.place_of_result(call).map(|place| self.following[place])
    }

    fn place_of_result(&self, call: &ToolCall) -> Option<usize> {
        let index = || {
            let newest_first = self.following.iter().copied().enumerate().rev();
            newest_first.filter_map(|(place, message)| Some((message.tool_call_id()?, place))).collect()
        };
        self.results.get_or_init(index).get(call.id()).copied()
    }

    /// Whether a call has no result, and the conversation has not moved on.
    pub(super) fn is_waiting(&self) -> bool {
        !self.is_paired()
            && self.following.iter().all(|message| message.role() == Role::Tool)
            && self.calls().iter().any(|call| self.result(call).is_none())
    }

    fn is_paired(&self) -> bool {
        let results = self.following.iter().map(|message| message.tool_call_id());
        results.take(self.calls().len()).eq(self.calls().iter().map(|call| Some(call.id())))
    }

    /// What should follow the reply: a result for each call, in call order, and then the rest.
    fn paired(&self, dispatched: Option<&str>) -> Vec<Message> {
        let missing = |call: &ToolCall| {
            let why = if dispatched.is_some() && self.reply.id() == dispatched {
                "The run stopped while this call was under way, so it has no result. It may have taken effect."
            } else {
                "This call was not run: the conversation moved on before it could start."
            };
            Message::tool_error(call.id(), ToolError::ABANDONED, why).with_tool_name(call.name())
        };
        let results =
            self.calls().iter().map(|call| self.result(call).map_or_else(|| missing(call), Message::clone));
        let placed: HashSet<_> = self.calls().iter().filter_map(|call| self.place_of_result(call)).collect();
        let rest = self.following.iter().enumerate().filter(|(place, _)| !placed.contains(place));
        results.chain(rest.map(|(_, message)| Message::clone(message))).collect()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Scope {
    /// For new input, which may be a whole history from elsewhere.
    Everything,
    LastTurn,
}

/// Puts results in call order, and gives each call that has none an error result with the reason.
pub(super) fn repair(state: &Channels, scope: Scope) -> NodeResult<Update<Channels>> {
    let messages = state.get(&MESSAGES)?;
    let turns = match scope {
        Scope::Everything => match state.get(&TALLY)?.since_paired(messages) {
            Some(new) => turns_of(new),
            None => turns_of(messages),
        },
        Scope::LastTurn => Vec::from_iter(Turn::last(messages)),
    };
    let Some(first) = turns.iter().position(|turn| !turn.is_paired()) else { return Ok(Update::new()) };

    let dispatched = state.get(&DISPATCH)?.reply.as_deref();
    let (mut found, mut wanted) = (Vec::new(), Vec::new());
    for turn in &turns[first..] {
        found.extend([turn.reply].into_iter().chain(turn.following.iter().copied()));
        wanted.extend([turn.reply.clone()].into_iter().chain(turn.paired(dispatched)));
    }
    // A list by id has no insert, so all from the first difference on is taken out and put back.
    let same = found.iter().zip(&wanted).take_while(|(found, wanted)| found.id() == wanted.id()).count();
    let removed = found[same..]
        .iter()
        .rev()
        .filter_map(|message| message.id())
        .fold(ListEdits::new(), ListEdits::remove);
    Ok(Update::new().write(&MESSAGES, wanted.into_iter().skip(same).fold(removed, ListEdits::put)))
}

fn turns_of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<Turn<'a>> {
    let mut turns: Vec<Turn<'a>> = Vec::new();
    for message in messages {
        match turns.last_mut() {
            _ if message.role() == Role::Assistant => turns.push(Turn::new(message, Vec::new())),
            Some(turn) => turn.following.push(message),
            None => {}
        }
    }
    turns
}

/// A result finds its call by id, so no two calls of a reply may share one.
pub(super) fn with_distinct_call_ids(reply: Message) -> Message {
    let mut seen = HashSet::new();
    if reply.tool_calls().iter().all(|call| !call.id().is_empty() && seen.insert(call.id())) {
        return reply;
    }
    let renamed = reply
        .tool_calls()
        .iter()
        .enumerate()
        .map(|(index, call)| call.clone().with_id(format!("call_{index}")));
    let renamed: Vec<_> = renamed.collect();
    reply.with_tool_calls(renamed)
}
