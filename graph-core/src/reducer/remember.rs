//! The channel in which a graph keeps what a nested graph remembers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use xxhash_rust::xxh3::xxh3_64;

use super::{OpLog, Reducer, TouchedParts, Traits};
use crate::codec::{LATE_KEY, Op, VERSION_KEY, canonical};
use crate::ids::unescape;
use crate::{Map, NodeError, NodeResult, Result, Text};

/// Keeps a nested graph's state from one call to the next. See [`Node::remembering`](crate::Node::remembering).
#[derive(Debug)]
pub enum Remember {}

/// What a nested graph remembers. Overwrite its channel with the default, and the graph forgets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Remembered(pub(crate) Map<Part>);

/// What one call of a nested graph changed of what it remembers. Only the engine makes these.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Recollection(pub(crate) Vec<PartEdit>);

/// A channel's value, or one item of it.
pub(crate) type Part = Arc<RawValue>;

/// The calls of one step all start from the same memory, so an edit must also fit what the others made of that.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PartEdit {
    /// Empties a memory of any other state version.
    Version(u32),
    /// The parts that a channel began with, which count only if the memory lacks it.
    Begin {
        channel: Text,
        parts: Vec<(Text, Part)>,
    },
    Put(Text, Part),
    Remove(Text),
    /// Items with their ids, for the end of a list whose next free place was `from`.
    Append {
        channel: Text,
        from: u64,
        items: Vec<(Text, Part)>,
    },
    /// A sum went from one number to another.
    Add {
        key: Text,
        before: Part,
        after: Part,
    },
    /// What `writes` made of the part that had the digest `before`. If another call has changed that, they are left
    /// for the next call, at the end of the late writes, whose next free place was `from`.
    Reduce {
        key: Text,
        before: u64,
        after: Part,
        from: u64,
        writes: Part,
    },
    /// Late writes, and the values that they led to. Only the first call of a step finds them still there.
    Settle {
        late: Vec<Text>,
        values: Vec<(Text, Part)>,
    },
    /// A change that cannot be joined with another, of the part that had this digest.
    Swap {
        key: Text,
        before: Option<u64>,
        after: Option<Part>,
    },
}

impl Remember {
    pub(crate) const NAME: &str = "remember";
}

impl Reducer for Remember {
    type Value = Remembered;
    type Write = Recollection;

    const TRAITS: Traits = Traits::named(Self::NAME);

    fn reduce(memory: &mut Remembered, write: Recollection) -> NodeResult<()> {
        Self::reduce_logged(memory, write, &mut OpLog::new(None))
    }

    fn write_from_json(_: Value) -> NodeResult<Recollection> {
        Err(NodeError::msg(r#"only its nested graph adds to it; to empty it, give {"__overwrite__": {}}"#))
    }

    // It holds only JSON.
    fn reload(_: &mut Remembered, _: &TouchedParts) -> NodeResult<()> {
        Ok(())
    }

    fn reduce_logged(memory: &mut Remembered, write: Recollection, log: &mut OpLog) -> NodeResult<()> {
        write.0.into_iter().try_for_each(|edit| memory.apply(edit, log))
    }
}

impl Remembered {
    /// Whether it holds nothing, as before the first call.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn version(&self) -> Option<u32> {
        self.0.get(VERSION_KEY)?.get().parse().ok()
    }

    fn apply(&mut self, edit: PartEdit, log: &mut OpLog) -> NodeResult<()> {
        match edit {
            PartEdit::Version(version) if self.version() != Some(version) => {
                for key in self.0.clone().keys() {
                    self.set(key.clone(), None, log)?;
                }
                self.set(VERSION_KEY.into(), Some(to_raw_value(&version)?.into()), log)?;
            }
            PartEdit::Begin { channel, parts } if !self.0.contains_key(&channel) => {
                parts.into_iter().try_for_each(|(key, part)| self.set(key, Some(part), log))?;
            }
            PartEdit::Version(_) | PartEdit::Begin { .. } => {}
            PartEdit::Put(key, part) => self.set(key, Some(part), log)?,
            PartEdit::Remove(key) => self.set(key, None, log)?,
            PartEdit::Append { channel, from, items } => self.append(&channel, from, items, log)?,
            PartEdit::Add { key, before, after } => {
                let sum = match self.0.get(&key).filter(|now| now.get() != before.get()) {
                    Some(now) => moved(now, &before, &after).ok_or_else(|| conflict(&key))?,
                    None => after,
                };
                self.set(key, Some(sum), log)?;
            }
            PartEdit::Reduce { key, before, after, from, writes } => {
                if self.0.get(&key).map(|now| part_digest(now)) == Some(before) {
                    self.set(key, Some(after), log)?;
                } else {
                    self.append(LATE_KEY, from, vec![("".into(), writes)], log)?;
                }
            }
            PartEdit::Settle { late, values } => {
                if late.iter().all(|key| self.0.contains_key(key)) {
                    late.into_iter().try_for_each(|key| self.set(key, None, log))?;
                    values.into_iter().try_for_each(|(key, part)| self.set(key, Some(part), log))?;
                }
            }
            PartEdit::Swap { key, before, after } => {
                if self.0.get(&key).map(|now| part_digest(now)) != before {
                    return Err(conflict(&key));
                }
                self.set(key, after, log)?;
            }
        }
        Ok(())
    }

    fn append(&mut self, channel: &str, from: u64, items: Vec<(Text, Part)>, log: &mut OpLog) -> Result<()> {
        let prefix = format!("{channel}/");
        let is_new = |key: &&Text| place_and_id(key).is_some_and(|(place, _)| place >= from);
        // What other calls of this step have added.
        let added: Vec<_> = self.0.with_prefix(&prefix).map(|(key, _)| key).filter(is_new).cloned().collect();
        let mut next = added.last().map_or(from, |last| place_after(last));
        for (id, item) in items {
            let has_id = |key: &&Text| !id.is_empty() && place_and_id(key).is_some_and(|(_, own)| id == own);
            let key = added.iter().find(has_id).cloned().unwrap_or_else(|| item_key(channel, next, &id));
            next = next.saturating_add(1);
            self.set(key, Some(item), log)?;
        }
        Ok(())
    }

    fn set(&mut self, key: Text, part: Option<Part>, log: &mut OpLog) -> Result<()> {
        match part {
            Some(part) => {
                log.push(|| Ok(Op::Put(key.clone(), (*part).to_owned())))?;
                self.0.insert(key, part);
            }
            None if self.0.remove(&key).is_some() => log.push(|| Ok(Op::Remove(key)))?,
            None => {}
        }
        Ok(())
    }
}

/// The key of a list's item. Keys sort by place, and the id is empty in a list without ids.
pub(crate) fn item_key(channel: &str, place: u64, id: &str) -> Text {
    format!("{channel}/{place:010}:{id}").into()
}

pub(crate) fn place_and_id(key: &str) -> Option<(u64, &str)> {
    let (place, id) = key.split_once('/')?.1.split_once(':')?;
    Some((place.parse().ok()?, id))
}

pub(crate) fn place_after(key: &str) -> u64 {
    place_and_id(key).map_or(0, |(place, _)| place.saturating_add(1))
}

pub(crate) fn part_digest(part: &RawValue) -> u64 {
    xxh3_64(canonical(part).as_bytes())
}

/// `now`, moved by as much as `after` is from `before`.
fn moved(now: &RawValue, before: &RawValue, after: &RawValue) -> Option<Part> {
    let numbers = [now, before, after].map(RawValue::get);
    let sum = match (numbers.map(str::parse::<i128>), numbers.map(str::parse::<f64>)) {
        ([Ok(now), Ok(before), Ok(after)], _) => to_raw_value(&now.checked_add(after.checked_sub(before)?)?),
        (_, [Ok(now), Ok(before), Ok(after)]) => {
            to_raw_value(&Some(now + (after - before)).filter(|sum| sum.is_finite())?)
        }
        _ => return None,
    };
    sum.ok().map(Part::from)
}

fn conflict(key: &str) -> NodeError {
    let channel = unescape(key.split('/').next().unwrap_or_default());
    NodeError::msg(format!(
        "two calls in one step both changed the remembered channel `{channel}`, and the changes cannot be joined; \
         make the calls in different steps"
    ))
}
