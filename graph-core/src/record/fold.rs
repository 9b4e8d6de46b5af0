//! Rebuilding values from a snapshot and the changes after it.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde::de::IgnoredAny;

use super::format::{Delta, Recalled, damaged, parse};
use super::texts::{LONG, Reference, long_bytes, references};
use crate::codec::{Change, Cursor, Item, Op, StoredValue, StoredWrite, join_parts};
use crate::state::Schema;
use crate::storage::Entry;
use crate::{CheckpointId, Result, Text};

/// A checkpoint and its parents back to a snapshot, taken in newest first.
///
/// Each entry is taken apart as it arrives and then dropped, so that a load overlaps with the reading and
/// never holds the history beside the state.
pub(super) struct Lineage<'a> {
    id: &'a CheckpointId,
    /// With the graph's channels at hand, list items are decoded at once instead of being copied.
    schema: Option<&'a Schema>,
    /// The channels to leave out.
    skipped: &'a [Text],
    /// Newest first.
    changes: Vec<(Text, Edit)>,
    /// What those edits append, from the last item back. One list, since most entries append a single item.
    appended: Vec<Item>,
    outbox: Vec<StoredWrite>,
    /// The channels and keys that the first `noted` of the changes give a new value or remove.
    replaced: HashSet<(Text, Option<Text>)>,
    noted: usize,
    rebuilt: Rebuilt,
    /// The channels whose values are in the enclosing graph's checkpoint.
    pub inherits: Vec<Text>,
    pub recalls: Option<Box<Recalled>>,
    /// Whether it has reached a snapshot.
    pub is_whole: bool,
}

enum Edit {
    Op(Op<Item>),
    /// This many of the lineage's appended items.
    Append(usize),
}

/// Everything that a checkpoint's lineage adds up to.
#[derive(Default)]
pub(crate) struct Rebuilt {
    pub values: BTreeMap<Text, StoredValue>,
    pub outbox: Vec<StoredWrite>,
    pub shape: Option<Text>,
    /// The bytes read since the snapshot.
    pub weight: usize,
}

impl Rebuilt {
    /// The same values as a snapshot that depends on nothing.
    pub(crate) fn to_snapshot(&self) -> Result<Delta> {
        let values = self.values.iter().map(|(name, value)| Ok((name.clone(), value.to_json()?)));
        let values = Some(values.collect::<Result<_>>()?);
        Ok(Delta { values, shape: self.shape.clone(), outbox: self.outbox.clone(), ..Delta::default() })
    }
}

/// How many bytes a checkpoint that is no snapshot adds to a load. The long texts of the values that it sets or puts
/// do not count: a load reads one only while it is a part of the state.
pub(crate) fn weight_of(entry: &Entry, delta: &Delta) -> usize {
    if entry.body.len() <= LONG || delta.shape.is_some() || !delta.outbox.is_empty() {
        return entry.body.len();
    }
    let items = delta.changes.iter().flat_map(|change| match &change.op {
        Op::Append(items) => &items[..],
        Op::Replace(_, item) => std::slice::from_ref(item),
        _ => &[],
    });
    entry.body.len() - long_bytes(&entry.body) + items.map(|item| long_bytes(item.get())).sum::<usize>()
}

impl<'a> Lineage<'a> {
    pub(super) fn new(id: &'a CheckpointId, schema: Option<&'a Schema>, skipped: &'a [Text]) -> Self {
        Self {
            id,
            schema,
            skipped,
            changes: Vec::new(),
            appended: Vec::new(),
            outbox: Vec::new(),
            replaced: HashSet::new(),
            noted: 0,
            rebuilt: Rebuilt::default(),
            inherits: Vec::new(),
            recalls: None,
            is_whole: false,
        }
    }

    pub(super) fn add_older(&mut self, entry: &Entry) -> Result<()> {
        let (first, first_item) = (self.changes.len(), self.appended.len());
        if self.add_leading_changes(Cursor(&entry.body)).is_none() {
            self.changes.truncate(first);
            self.appended.truncate(first_item);
            let delta: Delta = parse(self.id, entry)?;
            self.rebuilt.shape = self.rebuilt.shape.take().or(delta.shape);
            self.outbox.extend(delta.outbox.into_iter().rev());
            if let Some(values) = delta.values {
                self.rebuilt.values =
                    values.into_iter().map(|(name, json)| (name, StoredValue::Whole(json))).collect();
                (self.inherits, self.recalls, self.is_whole) = (delta.inherits, delta.recalls, true);
                return Ok(());
            }
            delta.changes.into_iter().for_each(|change| self.add(change));
        }
        self.changes[first..].reverse();
        self.appended[first_item..].reverse();
        self.rebuilt.weight += entry.body.len();
        Ok(())
    }

    /// Of the next entry, which is stored without its long texts: those that the values depend on. Left out are the
    /// texts of its journal and payloads, and of values that a later change replaces.
    pub(super) fn needed_texts(&mut self, entry: &Entry) -> Vec<Reference> {
        let Some((mut texts, fields)) = references(entry) else { return Vec::new() };
        if let Some(needless) = self.needless(fields, &texts) {
            texts.retain(|(at, _)| {
                needless
                    .get(needless.partition_point(|range| range.end <= *at))
                    .is_none_or(|next| next.start > *at)
            });
        } else if serde_json::from_str(&entry.body).is_ok_and(|delta: Delta| delta.is_empty()) {
            texts.clear();
        }
        texts
    }

    /// The parts of a body's fields that no value depends on, in order. `None` unless it starts with its changes.
    fn needless(&mut self, fields: &str, texts: &[Reference]) -> Option<Vec<Range<usize>>> {
        let (mut cursor, mut own) = (Cursor(fields), Vec::new());
        cursor.skip(r#""changes":"#)?;
        cursor.list(|cursor| {
            let start = fields.len() - cursor.0.len();
            let change: Change = cursor.value()?;
            own.push((start..fields.len() - cursor.0.len(), change));
            Some(())
        })?;
        for (channel, edit) in &self.changes[self.noted..] {
            match edit {
                Edit::Op(Op::Set(_)) => _ = self.replaced.insert((channel.clone(), None)),
                Edit::Op(Op::Put(key, _) | Op::Remove(key)) => {
                    self.replaced.insert((channel.clone(), Some(key.clone())));
                }
                _ => {}
            }
        }
        self.noted = self.changes.len();
        let mut needless = Vec::new();
        needless.push(fields.len() - cursor.0.len()..fields.len());
        for (range, Change { channel, op, .. }) in own.into_iter().rev() {
            let (key, value, closing) = match op {
                Op::Set(value) => (None, value, "}}"),
                Op::Put(key, value) => (Some(key), value, "]}}"),
                _ => continue,
            };
            let names =
                fields[range.clone()].strip_suffix(closing).and_then(|rest| rest.strip_suffix(value.get()));
            let Some(start) = names.map(|names| range.start + names.len()) else { continue };
            // A key that is itself a long text is not known yet.
            if texts
                .get(texts.partition_point(|(at, _)| *at < range.start))
                .is_some_and(|(at, _)| *at < start)
            {
                continue;
            }
            if self.replaced.contains(&(channel.clone(), None)) || !self.replaced.insert((channel, key)) {
                needless.push(start..range.end);
            }
        }
        needless.reverse();
        Some(needless)
    }

    /// The quick way through the usual entry, which starts with its changes. `None` for any other.
    fn add_leading_changes(&mut self, mut body: Cursor<'_>) -> Option<()> {
        body.skip(r#"{"changes":"#)?;
        body.list(|cursor| {
            let first_item = self.appended.len();
            match self.add_append(*cursor) {
                Some(after) => *cursor = after,
                None => {
                    self.appended.truncate(first_item);
                    self.add(cursor.value()?);
                }
            }
            Some(())
        })
    }

    /// Appended items are most of a long thread, so they are decoded where they stand, in one pass.
    fn add_append<'b>(&mut self, mut change: Cursor<'b>) -> Option<Cursor<'b>> {
        change.skip(r#"{"task":"#)?;
        change.value::<u32>()?;
        change.skip(r#","channel":"#)?;
        let name: &str = change.value()?;
        change.skip(r#","op":{"append":"#)?;
        if self.skipped.iter().any(|skipped| skipped == name) {
            change.value::<IgnoredAny>()?;
            return change.skip("}}").map(|()| change);
        }
        let codec = self.schema.and_then(|schema| schema.find(name)?.1.traits.list);
        let first_item = self.appended.len();
        change.list(|cursor| Item::read(cursor, codec).map(|item| self.appended.push(item)))?;
        change.skip("}}")?;
        let same_as_last =
            self.changes.last().filter(|(last, _)| *last == name).map(|(last, _)| last.clone());
        let count = self.appended.len() - first_item;
        self.changes.push((same_as_last.unwrap_or_else(|| name.into()), Edit::Append(count)));
        Some(change)
    }

    fn add(&mut self, Change { channel, op, .. }: Change) {
        let op = match op {
            Op::Set(json) => Op::Set(json),
            Op::Append(items) => Op::Append(items.into_iter().map(Item::Json).collect()),
            Op::Replace(index, json) => Op::Replace(index, Item::Json(json)),
            Op::Delete(index) => Op::Delete(index),
            Op::Put(key, json) => Op::Put(key, json),
            Op::Remove(key) => Op::Remove(key),
        };
        self.changes.push((channel, Edit::Op(op)));
    }

    pub(super) fn rebuild(mut self, enclosing: Option<Rebuilt>) -> Result<Rebuilt> {
        let mut enclosing = enclosing.map(|enclosing| enclosing.values).unwrap_or_default();
        if let Some(Recalled { from, channels }) = self.recalls.as_deref() {
            let parts = enclosing.get_mut(from).and_then(StoredValue::map);
            let values = parts.and_then(|parts| join_parts(parts.iter().map(|(key, json)| (key, &**json))));
            let values = values.ok_or_else(|| damaged(self.id, format_args!("`{from}` is no memory")))?;
            self.rebuilt.values.extend(values.into_iter().filter(|(name, _)| channels.contains(name)));
        }
        self.rebuilt.values.extend(enclosing.into_iter().filter(|(name, _)| self.inherits.contains(name)));
        self.rebuilt.values.retain(|name, _| !self.skipped.contains(name));
        let (mut changes, mut appended) =
            (self.changes.into_iter().rev().peekable(), self.appended.into_iter().rev());
        while let Some((channel, edit)) = changes.next() {
            let op = match edit {
                Edit::Op(op) => op,
                Edit::Append(mut count) => {
                    let adds_more =
                        |(name, edit): &(Text, Edit)| *name == channel && matches!(edit, Edit::Append(_));
                    while let Some((_, Edit::Append(more))) = changes.next_if(adds_more) {
                        count += more;
                    }
                    Op::Append(appended.by_ref().take(count).collect())
                }
            };
            if self.skipped.contains(&channel) {
                continue;
            }
            let misfit = || damaged(self.id, format_args!("a change does not fit channel `{channel}`"));
            self.rebuilt.values.get_mut(&channel).and_then(|value| value.apply(op)).ok_or_else(misfit)?;
        }
        self.outbox.reverse();
        Ok(Rebuilt { outbox: self.outbox, ..self.rebuilt })
    }
}
