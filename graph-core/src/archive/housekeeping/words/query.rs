//! What was typed, as terms. Nothing in it is syntax.

use std::ops::Range;

use serde_json::Value;

use super::split::{self, Kind, OVERLAP, Word};
use crate::storage::Term;
use crate::{Error, ErrorKind, Result, ThreadRecord};

const MOST_CHARS: usize = 1000;
const MOST_WORDS: usize = 50;

pub(super) struct Query {
    text: String,
    /// A thread must have each of these in some message. A group is a word, or the pairs of a text without spaces.
    pub groups: Vec<Group>,
}

pub(super) struct Group {
    pub terms: Vec<Term>,
    /// The terms as they would stand in a passage.
    patterns: Vec<String>,
}

impl Group {
    fn new(terms: Vec<Term>) -> Self {
        let pattern = |term: &Term| format!(" {}{}", term.word, if term.is_prefix { "" } else { " " });
        Self { patterns: terms.iter().map(pattern).collect(), terms }
    }

    pub(super) fn is_in(&self, passage: &str) -> bool {
        self.patterns.iter().all(|pattern| passage.contains(pattern.as_str()))
    }
}

impl Query {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let too_long = || {
            let why =
                format!("a search has at most {MOST_WORDS} words and {MOST_CHARS} characters; shorten it");
            Error::new(ErrorKind::Refused, why)
        };
        if text.chars().nth(MOST_CHARS).is_some() {
            return Err(too_long());
        }
        let (mut groups, mut pairs) = (Vec::new(), Vec::new());
        for Word { folded: word, kind, .. } in split::words(text) {
            if kind == Kind::Pair {
                pairs.push(Term { word, is_prefix: false });
                continue;
            }
            // The pair before it has a last character already.
            if kind == Kind::Spaced || pairs.is_empty() {
                groups.push(Group::new(vec![Term { is_prefix: !word.chars().all(char::is_numeric), word }]));
            }
            groups.extend(std::mem::take(&mut pairs).chunks(OVERLAP).map(|terms| Group::new(terms.to_vec())));
        }
        if groups.len() > MOST_WORDS {
            return Err(too_long());
        }
        Ok(Self { text: text.trim().to_lowercase(), groups })
    }

    /// All the groups as one, if there are several.
    pub(super) fn together(&self) -> Option<Group> {
        let terms = self.groups.iter().flat_map(|group| group.terms.iter().cloned());
        (self.groups.len() > 1).then(|| Group::new(terms.collect()))
    }

    /// Whether the text is this id, or a part of it that is too long to be there by chance.
    fn names(&self, id: &str) -> bool {
        let is_hex = self.text.chars().all(|next| next.is_ascii_hexdigit() || next == '-');
        let id = id.to_lowercase();
        id == self.text || self.text.len() >= (if is_hex { 8 } else { 3 }) && id.contains(&self.text)
    }

    /// For each group, whether the thread's graph or metadata has it; `None` if the text names one of its ids.
    pub(super) fn in_record(&self, record: &ThreadRecord) -> Option<Vec<bool>> {
        let (mut labels, mut is_named) = (record.graph.clone(), self.names(record.id.as_str()));
        for (key, value) in &record.metadata {
            let is_id = key == "id" || key.ends_with("Id") || key.ends_with("_id") && key != "graph_id";
            match value {
                Value::String(id) if is_id => is_named |= self.names(id),
                _ if is_id => is_named |= self.names(&value.to_string()),
                _ => super::messages::add_texts(value, &mut labels),
            }
        }
        let labels = split::passages(&labels);
        let is_there = |group: &Group| labels.iter().any(|passage| group.is_in(passage));
        (!is_named).then(|| self.groups.iter().map(is_there).collect())
    }

    /// Where the text has a term, in order, each with the number of its group.
    pub(super) fn places(&self, text: &str) -> Vec<(Range<usize>, usize)> {
        let place = |word: Word| {
            let (number, term) = self.groups.iter().enumerate().find_map(|(number, group)| {
                let fits = |term: &&Term| {
                    word.folded == term.word || term.is_prefix && word.folded.starts_with(&term.word)
                };
                Some((number, group.terms.iter().find(fits)?))
            })?;
            let Range { start, mut end } = word.place;
            if word.kind == Kind::Pair && term.is_prefix {
                end = text[start..end].char_indices().last().map_or(end, |(offset, _)| start + offset);
            }
            Some((start..end, number))
        };
        split::words(text).filter_map(place).collect()
    }
}
