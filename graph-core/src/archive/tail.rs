//! States with only a part of each list, for viewers of long threads.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;

use super::{Archive, Snapshot, StoredValues};
use crate::codec::{Change, Op, decode};
use crate::outline::Outline;
use crate::record::{Delta, Header, Loaded, Reader, read};
use crate::storage::{EntryKind, Scan};
use crate::{CheckpointId, CheckpointInfo, Namespace, Result, Text, ThreadId};

/// A tail that is more entries behind than this is read anew.
const MOST_BEHIND: u64 = 200;
/// A private map's texts are left out from this many bytes on.
const LONG_TEXT: usize = 2048;

/// A state whose lists have only their last items. See [`Archive::state_tail`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateTail {
    /// The checkpoint, with its lists cut.
    pub snapshot: Snapshot<StoredValues>,
    /// How many items were cut from the start of each list.
    pub starts: BTreeMap<Text, usize>,
    /// By channel and key, the bytes of each long text in a private map, which has null in its place. An agent keeps
    /// the summarised parts of its conversation there.
    pub omitted: BTreeMap<Text, BTreeMap<String, usize>>,
    /// The shape of the graph that saved it.
    pub outline: Option<Outline>,
    shape: Option<Text>,
    origin: Origin,
}

/// A tail is of use only for another with the same origin.
#[derive(Clone, Debug, PartialEq)]
struct Origin {
    thread: ThreadId,
    /// The thread's salt and revision, one of which changes when its past does.
    past: Option<(u64, u64)>,
    items: usize,
}

#[derive(Default)]
struct Cut {
    values: BTreeMap<Text, Value>,
    starts: BTreeMap<Text, usize>,
    omitted: BTreeMap<Text, BTreeMap<String, usize>>,
}

impl Archive {
    /// As [`state_at`](Self::state_at) or, without `at`, as [`state`](Self::state), but with only the last `items` of
    /// each list. If `earlier` is of a checkpoint shortly before, it reads only what has changed since.
    pub async fn state_tail(
        &self,
        thread: impl Into<ThreadId>,
        at: Option<&CheckpointId>,
        items: usize,
        earlier: Option<&StateTail>,
    ) -> Result<StateTail> {
        let thread = &thread.into();
        let past = self.0.thread(thread).await?.map(|record| (record.salt, record.revision));
        let origin = Origin { thread: thread.clone(), past, items };
        if let Some(earlier) = earlier.filter(|earlier| earlier.origin == origin) {
            let mut loaded = load(self.reader(thread).without_values(), at).await?;
            if let Some(cut) = self.advance(earlier, &mut loaded).await? {
                return self.tail(loaded, cut, origin).await;
            }
        }
        let mut loaded = load(self.reader(thread), at).await?;
        let mut cut = Cut::default();
        for (name, mut value) in std::mem::take(&mut loaded.rebuilt.values) {
            if let Some(list) = value.list() {
                cut.starts.insert(name.clone(), list.drain(..list.len().saturating_sub(items)).count());
            }
            cut.values.insert(name, value.decode()?);
        }
        self.tail(loaded, cut, origin).await
    }

    /// As [`state_at`](Self::state_at), but with only these `items` of each list.
    pub async fn state_window(
        &self,
        thread: impl Into<ThreadId>,
        checkpoint: &CheckpointId,
        items: Range<usize>,
    ) -> Result<Snapshot<StoredValues>> {
        let mut loaded = self.reader(&thread.into()).at(checkpoint).await?;
        for list in loaded.rebuilt.values.values_mut().filter_map(|value| value.list()) {
            list.truncate(items.end);
            list.drain(..items.start.min(list.len()));
        }
        self.snapshot(&loaded).await
    }

    async fn tail(&self, loaded: Loaded, mut cut: Cut, origin: Origin) -> Result<StateTail> {
        let (mut snapshot, outline) = (self.snapshot(&loaded).await?, self.outline_of(&loaded).await?);
        snapshot.state.private.iter().for_each(|name| cut.omit_long_texts(name));
        snapshot.state.values = cut.values;
        Ok(StateTail {
            snapshot,
            starts: cut.starts,
            omitted: cut.omitted,
            outline,
            shape: loaded.rebuilt.shape,
            origin,
        })
    }

    /// The values at `loaded`, which also gets its shape; `None` if changes alone do not lead there from `earlier`.
    async fn advance(&self, earlier: &StateTail, loaded: &mut Loaded) -> Result<Option<Cut>> {
        let (from, to) = (&earlier.snapshot.checkpoint, &loaded.id);
        if from.id.namespace != to.namespace
            || to.seq.checked_sub(from.id.seq).is_none_or(|gap| gap > MOST_BEHIND)
        {
            return Ok(None);
        }
        let scan = Scan::new(&to.namespace).range(from.id.seq..=to.seq).checkpoints();
        let (mut wanted, mut deltas, mut is_reached) = (Some(to.seq), Vec::new(), false);
        for entry in self.0.entries(&earlier.origin.thread, scan).await? {
            let EntryKind::Checkpoint { parent } = entry.kind else { continue };
            if wanted == Some(entry.seq) && entry.seq == from.id.seq {
                let header: Header = read(&to.namespace, &entry)?;
                is_reached = CheckpointInfo::new(from.id.clone(), parent, &header) == *from;
            } else if wanted == Some(entry.seq) {
                deltas.push(read::<Delta>(&to.namespace, &entry)?);
                wanted = parent;
            }
        }
        // With a new shape, other channels may be private.
        if !is_reached || deltas.iter().any(|delta| delta.values.is_some() || delta.shape.is_some()) {
            return Ok(None);
        }
        let mut cut = Cut {
            values: earlier.snapshot.state.values.clone(),
            starts: earlier.starts.clone(),
            omitted: earlier.omitted.clone(),
        };
        loaded.rebuilt.shape.clone_from(&earlier.shape);
        let mut changes = deltas.into_iter().rev().flat_map(|delta| delta.changes);
        Ok(changes.try_for_each(|change| cut.apply(change, earlier.origin.items)).map(|()| cut))
    }
}

async fn load(reader: Reader<'_>, at: Option<&CheckpointId>) -> Result<Loaded> {
    match at {
        Some(at) => reader.at(at).await,
        None => Ok(reader.require_head(&Namespace::root()).await?.0),
    }
}

impl Cut {
    fn omit_long_texts(&mut self, channel: &Text) {
        for (key, value) in self.values.get_mut(channel).and_then(Value::as_object_mut).into_iter().flatten()
        {
            if let Some(bytes) = value.as_str().map(str::len).filter(|bytes| *bytes >= LONG_TEXT) {
                self.omitted.entry(channel.clone()).or_default().insert(key.clone(), bytes);
                *value = Value::Null;
            }
        }
    }

    /// `None` if the change does not fit, or brings an item into the tail that was cut.
    fn apply(&mut self, Change { channel, op, .. }: Change, items: usize) -> Option<()> {
        let (value, mut start) = (self.values.get_mut(&channel)?, self.starts.remove(&channel).unwrap_or(0));
        match (&op, self.omitted.get_mut(&channel)) {
            (Op::Put(key, _) | Op::Remove(key), Some(omitted)) => _ = omitted.remove(key.as_str()),
            (_, Some(omitted)) => omitted.clear(),
            (_, None) => {}
        }
        match op {
            Op::Set(json) => (*value, start) = (decode(&json).ok()?, 0),
            Op::Append(added) => {
                for json in added {
                    value.as_array_mut()?.push(decode(&json).ok()?);
                }
            }
            Op::Replace(index, _) if index < start => {}
            Op::Replace(index, json) => {
                *value.as_array_mut()?.get_mut(index - start)? = decode(&json).ok()?
            }
            Op::Delete(index) if index < start => start -= 1,
            Op::Delete(index) => {
                value.as_array_mut().filter(|list| start == 0 && index < list.len())?.remove(index);
            }
            Op::Put(key, json) => _ = value.as_object_mut()?.insert(key.to_string(), decode(&json).ok()?),
            Op::Remove(key) => _ = value.as_object_mut()?.remove(key.as_str()),
        }
        if let Some(list) = value.as_array_mut() {
            self.starts.insert(channel, start + list.drain(..list.len().saturating_sub(items)).count());
        }
        Some(())
    }
}
