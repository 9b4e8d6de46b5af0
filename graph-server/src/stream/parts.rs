//! Texts in several parts, so that a run's states can share the text of a long list.

use std::collections::HashMap;

use axum::body::Bytes;
use graph_core::wire::{LazyChannel, LazyState};
use graph_core::{ListMark, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::types::TextBuffer;
use crate::types::state_json::{write_channel, write_json, write_name};

/// A shorter text is copied, and not shared.
const LONG: usize = 32 << 10;

#[derive(Clone, Default)]
pub(crate) struct Parts {
    front: Vec<Bytes>,
    last: Bytes,
    /// How many of its bytes the run's state before it has too.
    pub shared: usize,
}

impl Parts {
    pub(super) fn len(&self) -> usize {
        self.iter().map(Bytes::len).sum()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Bytes> {
        self.front.iter().chain([&self.last])
    }

    pub(super) fn to_vec(&self) -> Vec<u8> {
        self.joined("", "")
    }

    /// The text between `head` and `tail`.
    pub(super) fn between(&self, head: String, tail: String) -> Self {
        if self.len() < LONG {
            return self.joined(&head, &tail).into();
        }
        let front = std::iter::once(head.into()).chain(self.iter().cloned()).collect();
        Self { front, last: tail.into(), shared: self.shared }
    }

    fn joined(&self, head: &str, tail: &str) -> Vec<u8> {
        let mut text = Vec::with_capacity(head.len() + self.len() + tail.len());
        text.extend_from_slice(head.as_bytes());
        self.iter().for_each(|part| text.extend_from_slice(part));
        text.extend_from_slice(tail.as_bytes());
        text
    }
}

impl From<Bytes> for Parts {
    fn from(last: Bytes) -> Self {
        Self { last, ..Self::default() }
    }
}

impl From<Vec<u8>> for Parts {
    fn from(text: Vec<u8>) -> Self {
        Bytes::from(TextBuffer::Heap(text)).into()
    }
}

impl From<String> for Parts {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl Serialize for Parts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&String::from_utf8_lossy(&self.to_vec()))
    }
}

impl<'de> Deserialize<'de> for Parts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

/// Writes one graph's states in turn. Of a long list that has only grown, it writes only the new items.
#[derive(Default)]
pub(super) struct StateWriter {
    /// By channel.
    starts: HashMap<String, Start>,
}

impl StateWriter {
    pub(super) fn write(&mut self, state: &LazyState) -> Result<Parts> {
        // If this fails they are forgotten, since no event would have the new ones.
        let (mut earlier, mut starts) = (std::mem::take(&mut self.starts), HashMap::new());
        let (mut parts, mut text) = (Parts::default(), TextBuffer::from("{"));
        for channel in state.channels() {
            write_name(&mut text, channel.name());
            let (start, rest) = match grown(&channel, earlier.remove(channel.name()))? {
                Some((start, rest)) => {
                    parts.shared += start.1.len();
                    (start, rest)
                }
                None => {
                    let mut value = TextBuffer::default();
                    let Some(mark) = write_channel(&mut value, &channel)?.filter(|_| value.len() >= LONG)
                    else {
                        text = text.followed_by(value);
                        continue;
                    };
                    value.remove_last();
                    ((mark, value.into()), "]".into())
                }
            };
            parts.front.extend([std::mem::replace(&mut text, rest).into(), start.1.clone()]);
            starts.insert(channel.name().to_owned(), start);
        }
        text.add(b"}");
        self.starts = starts;
        Ok(Parts { last: text.into(), ..parts })
    }
}

/// The text of a list up to a mark, without its closing bracket.
type Start = (ListMark, Bytes);

/// The start of a list with the rest of its text; `None` if it has changed otherwise, or the rest is no longer small.
fn grown(channel: &LazyChannel<'_>, start: Option<Start>) -> Result<Option<(Start, TextBuffer)>> {
    let Some(start) = start else { return Ok(None) };
    let mut rest = TextBuffer::default();
    let mark = channel.for_each_item(Some(&start.0), &mut |item| {
        rest.add(b",");
        write_json(&mut rest, &item);
    })?;
    rest.add(b"]");
    Ok((mark.is_some() && rest.len() <= start.1.len() / 8).then_some((start, rest)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::{Feed, SseEvent};
    use crate::unread::Holder;

    #[test]
    fn a_shared_text_counts_once_for_a_reader_and_each_time_for_a_pool() {
        const MIB: usize = 1 << 20;
        let (feed, (tapped, tap)) = (Feed::new(false, 8 * MIB), Feed::tapped(None, 8 * MIB));
        let (reader, state) = (feed.join(None), Parts { shared: MIB, ..Parts::from(vec![b' '; MIB]) });
        for _ in 0..3 {
            let event = SseEvent::of_text(None, "values", state.clone());
            feed.send(&event);
            tapped.send(&event);
        }
        assert_eq!([reader.mailbox().held().0 / MIB, tap.held().0 / MIB], [1, 3]);
    }
}
