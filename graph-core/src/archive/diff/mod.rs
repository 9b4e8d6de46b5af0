//! What differs between two checkpoints, and which task made it so. See [`Archive::diff`].

mod blame;
mod compare;
mod path;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use self::blame::Blame;
use crate::codec::{Item, StoredValue};
use crate::{Archive, CheckpointId, CheckpointSource, Result, TaskId, Text, ThreadId};

/// How one channel differs between two checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChannelDiff {
    /// Its name.
    pub channel: Text,
    /// Its [kind tag](crate::Channel::kind).
    pub kind: Option<Text>,
    /// Whether it is [private](crate::Channel::private) at either checkpoint.
    #[serde(skip)]
    pub is_private: bool,
    /// At least one, in order of place.
    pub changes: Vec<Change>,
}

/// Something that was added (no `before`), removed (no `after`) or replaced.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Where it is in the second checkpoint or, if it was removed, was in the first.
    pub at: Part,
    /// What the first checkpoint has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    /// What the second has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    /// For a replaced list, map or text of several lines: what differs in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<Change>,
    /// Who made the change, or the last part of it. `None` where that step has been pruned. In `inside` it is `None`
    /// if one step made all of the enclosing change, or if several steps wrote equal parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Author>,
    /// Who made earlier parts of it, oldest first: the newest such step of each other node, and the newest edit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Author>,
}

/// A place in a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// All of it.
    Whole,
    /// An item of a list, from 0.
    Item(usize),
    /// A key of a map, or a field.
    Key(String),
    /// A line of a text, from 1.
    Line(usize),
}

/// The step, and the task in it, that made a change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Author {
    /// The thread that the step is in.
    pub thread: ThreadId,
    /// The checkpoint that saved the change.
    pub checkpoint: CheckpointId,
    /// What made that checkpoint.
    pub source: CheckpointSource,
    /// The task; `None` for an edit, and for a value that expired.
    pub task: Option<TaskId>,
    /// The task's node, which is [`START`](crate::START) for input.
    pub node: Option<Text>,
    /// The step leads to the first checkpoint and not to the second, which differs by lacking what it did.
    pub undone: bool,
}

impl Author {
    fn undone(self) -> Self {
        Self { undone: true, ..self }
    }
}

/// Drops the items with which both states' lists start, so that a long conversation is not parsed. Gives their numbers.
fn cut_common_starts(
    first: &mut BTreeMap<Text, StoredValue>,
    second: &mut BTreeMap<Text, StoredValue>,
) -> BTreeMap<Text, usize> {
    let is_same =
        |pair: &(&Item, &Item)| matches!(pair, (Item::Json(a), Item::Json(b)) if a.get() == b.get());
    let mut starts = BTreeMap::new();
    for (name, value) in first {
        if let Some((first, second)) = value.list().zip(second.get_mut(name).and_then(StoredValue::list)) {
            let common = first.iter().zip(second.iter()).take_while(is_same).count();
            first.drain(..common);
            second.drain(..common);
            starts.insert(name.clone(), common);
        }
    }
    starts
}

impl Archive {
    /// The channels that differ between two checkpoints, by name. They may be on any branches, at any depth and
    /// in different threads.
    ///
    /// To find the authors it reads the steps back to where the two histories meet.
    pub async fn diff(
        &self,
        from: (impl Into<ThreadId>, &CheckpointId),
        to: (impl Into<ThreadId>, &CheckpointId),
    ) -> Result<Vec<ChannelDiff>> {
        let (from, to) = ((&from.0.into(), from.1), (&to.0.into(), to.1));
        let (mut first, mut second) =
            (self.reader(from.0).at(from.1).await?, self.reader(to.0).at(to.1).await?);
        let starts = cut_common_starts(&mut first.rebuilt.values, &mut second.rebuilt.values);
        let (before, after) = (self.snapshot(&first).await?.state, self.snapshot(&second).await?.state);
        drop((first, second));
        let mut channels = Vec::new();
        for name in before.values.keys().chain(after.values.keys()).collect::<BTreeSet<_>>() {
            let mut changes = compare::values(before.values.get(name), after.values.get(name));
            for change in &mut changes {
                if let Part::Item(index) = &mut change.at {
                    *index += starts.get(name).unwrap_or(&0);
                }
            }
            let kind = after.kinds.get(name).or(before.kinds.get(name)).cloned();
            channels.extend((!changes.is_empty()).then(|| ChannelDiff {
                channel: name.clone(),
                kind,
                is_private: before.private.contains(name) || after.private.contains(name),
                changes,
            }));
        }
        if channels.is_empty() {
            return Ok(channels);
        }
        let [from, to] = path::since_they_parted(self, [from, to]).await?;
        let (mut undone, mut done) = (Blame::trace(self, &from).await?, Blame::trace(self, &to).await?);
        for ChannelDiff { channel, changes, .. } in &mut channels {
            // Last first, since of equal items the last is the newest.
            for change in changes.iter_mut().rev() {
                let (key, before, after) = (&change.at, change.before.as_ref(), change.after.as_ref());
                change.by = done
                    .take(channel, key, before, after)
                    .or_else(|| undone.take(channel, key, after, before).map(Author::undone));
                blame::share_out(channel, change, &done, &undone);
            }
        }
        Ok(channels)
    }
}
