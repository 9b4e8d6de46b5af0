//! Showing where a search matched.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use super::messages::Said;
use super::query::Query;
use crate::CheckpointId;

/// How many characters come before the first word that matched, and how many from it on.
const BEFORE: usize = 24;
const AFTER: usize = 120;

/// The part of a message in which a search matched. `Display` gives its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Excerpt {
    /// Where the message was saved, in the thread's own graph or a nested one.
    pub checkpoint: CheckpointId,
    /// The message's role, or `input` for a text that a run was given.
    pub role: String,
    /// The text on one line, in parts. Each says whether it is one that matched.
    pub parts: Vec<(String, bool)>,
}

impl Excerpt {
    /// From the first of the messages that have the most words of the query.
    pub(super) fn of(checkpoint: &CheckpointId, messages: Vec<Said>, query: &Query) -> Option<Self> {
        let (mut best, mut most) = (None, 0);
        for said in messages {
            let places = query.places(&said.text);
            let count = places.iter().map(|(_, group)| *group).collect::<HashSet<_>>().len();
            if count > most {
                (best, most) = (Some((said, places)), count);
            }
            if most == query.groups.len() {
                break;
            }
        }
        let (Said { role, text, .. }, places) = best?;
        // The first of the places that have the most of those words close behind them.
        let variety = |index: &usize| {
            let near =
                places[*index..].iter().take_while(|(next, _)| next.start < places[*index].0.start + AFTER);
            near.fold(0_u64, |groups, (_, group)| groups | (1_u64 << *group)).count_ones()
        };
        let first = places[(0..places.len()).rev().max_by_key(variety)?].0.start;
        let start = text[..first].char_indices().rev().nth(BEFORE).map_or(0, |(offset, _)| offset);
        let start = text[start..first].find(' ').filter(|_| start > 0).map_or(start, |space| start + space);
        let end = text[first..].char_indices().nth(AFTER).map_or(text.len(), |(offset, _)| first + offset);

        let mut parts = vec![(String::from(if start > 0 { "…" } else { "" }), false)];
        let mut places = places.iter().map(|(place, _)| place).peekable();
        let mut is_after_space = true;
        for (offset, next) in text[start..end].char_indices() {
            while places.next_if(|place| place.end <= start + offset).is_some() {}
            let is_match = places.peek().is_some_and(|place| place.start <= start + offset);
            let next = if next.is_whitespace() { ' ' } else { next };
            if std::mem::replace(&mut is_after_space, next == ' ') && next == ' ' {
                continue;
            }
            match parts.last_mut() {
                Some((part, was_match)) if *was_match == is_match => part.push(next),
                _ => parts.push((next.to_string(), is_match)),
            }
        }
        if end < text.len() {
            parts.push(("…".into(), false));
        }
        parts.retain(|(part, _)| !part.is_empty());
        Some(Self { checkpoint: checkpoint.clone(), role, parts })
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|(part, _)| f.write_str(part))
    }
}
