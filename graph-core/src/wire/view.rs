//! Stored values in their wire form, as far as the code for that is at hand.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::codec;
use crate::codec::{Bounds, Change, Json, Op, StoredValue, StoredWrite};
use crate::outline::Outline;
use crate::state::by_channel;
use crate::task::Plan;
use crate::{ChannelSpec, Result, Text};

/// The channels of one graph that are not private.
pub(super) struct View<'a>(BTreeMap<Text, Shown<'a>>);

struct Shown<'a> {
    output: bool,
    /// Without one, or if what is stored no longer fits it, the stored form is shown.
    spec: Option<&'a ChannelSpec>,
}

impl<'a> View<'a> {
    pub(super) fn of_plan(plan: &'a Plan) -> Self {
        let specs = plan.schema.channels.iter().filter(|spec| !spec.is_private());
        let shown = |spec: &'a ChannelSpec| Shown { output: spec.options.output, spec: Some(spec) };
        Self(specs.map(|spec| (spec.name.as_ref().into(), shown(spec))).collect())
    }

    /// For a graph that only a node's code knows, such as a sub-agent. A channel takes the form of the root's
    /// channel of the same kind.
    pub(super) fn of_outline(outline: Option<Outline>, root: &'a Plan) -> Self {
        let of_kind = |kind: Text| root.schema.channels.iter().find(|spec| spec.options.kind == Some(&*kind));
        let channels = outline.into_iter().flat_map(|outline| outline.channels);
        let shown = channels.filter(|channel| !channel.is_private()).map(|channel| {
            (channel.name, Shown { output: channel.output, spec: channel.kind.and_then(of_kind) })
        });
        Self(shown.collect())
    }

    pub(super) fn values(&self, values: &BTreeMap<Text, StoredValue>) -> Result<Value> {
        let stored = self.0.iter().filter_map(|(name, shown)| Some((name, shown, values.get(name)?)));
        stored.map(|(name, shown, value)| Ok((name.as_str(), shown.show(&value.to_json()?, true)?))).collect()
    }

    pub(super) fn writes(&self, writes: &[StoredWrite]) -> Result<Value> {
        let mut shown = Vec::new();
        for StoredWrite { channel, value, overwrite, .. } in writes {
            if let Some(output) = self.output(channel) {
                shown.push((channel.as_str(), output.show(value, *overwrite)?, *overwrite));
            }
        }
        Ok(by_channel(shown))
    }

    /// What each task of a finished step did to the output channels.
    pub(super) fn results(&self, changes: &[Change]) -> Result<BTreeMap<u32, Map<String, Value>>> {
        let mut parts: BTreeMap<(u32, &Text), Value> = BTreeMap::new();
        for Change { task, channel, op } in changes {
            if let Some(task) = task.filter(|_| !matches!(op, Op::Delete(_) | Op::Remove(_))) {
                add(parts.entry((task, channel)).or_default(), op)?;
            }
        }
        let mut results: BTreeMap<u32, Map<String, Value>> = BTreeMap::new();
        for ((task, channel), part) in parts {
            if let Some(output) = self.output(channel) {
                let shown = output.show(&codec::encode_one_way_within(&part, Bounds::CHANNEL)?, true)?;
                results.entry(task).or_default().insert(channel.to_string(), shown);
            }
        }
        Ok(results)
    }

    fn output(&self, channel: &Text) -> Option<&Shown<'a>> {
        self.0.get(channel).filter(|shown| shown.output)
    }
}

impl Shown<'_> {
    fn show(&self, stored: &Json, whole: bool) -> Result<Value> {
        let typed = self.spec.and_then(|spec| Some((spec, spec.ops.decode_given(stored, whole).ok()?)));
        typed.map_or_else(|| codec::decode(stored), |(spec, given)| spec.show(given.as_any(), whole))
    }
}

/// Adds what a change put to the part of a channel that its task has put so far.
fn add(part: &mut Value, op: &Op) -> Result<()> {
    let items = match op {
        Op::Append(items) => &items[..],
        Op::Replace(_, item) => std::slice::from_ref(item),
        Op::Set(value) => return codec::decode(value).map(|value| *part = value),
        Op::Put(key, value) => {
            let mut keys = part.as_object_mut().map(std::mem::take).unwrap_or_default();
            keys.insert(key.to_string(), codec::decode(value)?);
            *part = keys.into();
            return Ok(());
        }
        Op::Delete(_) | Op::Remove(_) => return Ok(()),
    };
    let mut list = part.as_array_mut().map(std::mem::take).unwrap_or_default();
    for item in items {
        list.push(codec::decode(item)?);
    }
    *part = list.into();
    Ok(())
}
