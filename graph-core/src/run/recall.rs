//! A nested graph that remembers: it starts with what a channel of its parent holds, and writes its changes there.
//!
//! The memory is so a part of the parent's state, which forks, prunes, exports and replays already get right.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use serde_json::value::RawValue;

use crate::codec::{self, Bounds, LATE_KEY, StoredWrite, canonical, join_parts};
use crate::erased::{Erased, cast};
use crate::ids::escape;
use crate::record::Recalled;
use crate::reducer::remember::{Part, PartEdit, item_key, part_digest, place_after, place_and_id};
use crate::reducer::{OpLog, Recollection, Remember, Remembered};
use crate::state::{ChannelSpec, Schema, StateRef, Write, Writes, make_mut};
use crate::task::{Plan, Task};
use crate::{Error, ErrorKind, Reducer, Result, Text};

/// One call's view of the memory.
pub(crate) struct Recall {
    /// The parent's channel, and its index.
    home: (usize, ChannelSpec),
    /// Empty if it is of another state version, whose parts no longer stand for the values.
    memory: Remembered,
    plan: Arc<Plan>,
    /// The indices of the channels that are remembered.
    channels: Vec<usize>,
    /// The state that the call starts with, but for what it takes from its parent.
    pub state: StateRef,
    /// What the call's first checkpoint can leave to its parent's.
    pub recalled: Option<Recalled>,
    /// The edit that records the late writes which `state` has taken in, and the next free place for more.
    settling: Option<PartEdit>,
    next_late: u64,
    opened: OnceLock<Opened>,
}

struct Opened {
    /// The input's writes to the channels that [need them kept](Recall::keeps_writes).
    input: Vec<StoredWrite>,
    /// By channel, whether its writes go to the parent.
    given: Vec<bool>,
}

/// A channel as a memory holds it: the part under its name, and the items in order of key.
struct Parts {
    head: Part,
    items: Vec<(Text, Part)>,
}

impl Recall {
    /// What `is_read` from the parent is the parent's to keep, and so is not remembered.
    pub(crate) fn new(
        task: &Task,
        parent: &StateRef,
        home: &str,
        plan: &Arc<Plan>,
        is_read: impl Fn(&str) -> bool,
    ) -> Result<Arc<Self>> {
        let (outer, schema) = (&task.instance.plan.schema, &plan.schema);
        let (home_index, home) = outer.require(home)?;
        let mut memory =
            cast::<Remembered>(parent.channel(home_index)?).map_err(|error| home.blame(error))?.clone();
        let is_remembered = |spec: &ChannelSpec| {
            let is_parents =
                spec.can_take_from_parent() && is_read(&spec.name) && outer.find(&spec.name).is_some();
            spec.options.saved && !spec.options.stamped && !spec.traits.ephemeral && !is_parents
        };
        let misfit = |error: Error| home.blame(error).with_kind(ErrorKind::Incompatible);
        let mut values = join_parts(memory.0.iter().map(|(key, part)| (key, &**part))).ok_or_else(|| {
            misfit(Error::new(
                ErrorKind::Incompatible,
                "it is no graph's memory; overwrite it with an empty one",
            ))
        })?;
        let prefix = format!("{LATE_KEY}/");
        let late: Vec<_> =
            memory.0.with_prefix(&prefix).map(|(key, part)| (key.clone(), part.clone())).collect();
        if let Some(version) = memory.version().filter(|version| *version != schema.migrations.version()) {
            schema.migrations.upgrade_values(&mut values, version).map_err(misfit)?;
            memory = Remembered::default();
        }

        let (mut state, mut names) = (plan.initial.duplicate(), Vec::new());
        for (name, value) in values {
            let (index, spec) = schema.require_stored(&name).map_err(misfit)?;
            if is_remembered(spec) {
                let value = spec.ops.decode_value(value).map_err(|error| misfit(spec.blame(error)))?;
                spec.ops.set(make_mut(&mut state)?.channel_mut(index)?, value)?;
                names.push(name);
            }
        }
        let mut settled = BTreeSet::new();
        for (_, writes) in &late {
            let writes = codec::decode::<Vec<StoredWrite>>(writes).map_err(misfit)?;
            let mut writes = Writes::from_stored(&writes, schema).map_err(misfit)?;
            writes.0.retain(|write| is_remembered(&schema.channels[write.channel as usize]));
            settled.extend(writes.0.iter().map(|write| write.channel as usize));
            reduce(schema, &mut state, writes).map_err(|error| {
                home.blame(error)
                    .during("joining two calls of one step; fork from before them, or empty the memory")
            })?;
        }
        names.retain(|name| settled.iter().all(|&index| schema.channels[index].name != name.as_str()));
        let (next_late, mut settling) = (late.last().map_or(0, |(key, _)| place_after(key)), None);
        if !late.is_empty() && !memory.is_empty() {
            let mut values = Vec::new();
            for index in settled {
                let spec = &schema.channels[index];
                let value = spec.encode(&*state, index, Bounds::CHANNEL)?;
                values.push((Text::from(escape(&spec.name)), Part::from(value)));
            }
            let edit = PartEdit::Settle { late: late.into_iter().map(|(key, _)| key).collect(), values };
            Remember::reduce(&mut memory, Recollection(vec![edit.clone()]))?;
            settling = Some(edit);
        }
        let may_be_new = task.resumed && task.instance.resumed_incomplete.load(Ordering::Relaxed);
        let is_in_checkpoint =
            !memory.is_empty() && home.options.saved && task.is_snapshot(parent) && !may_be_new;
        Ok(Arc::new(Self {
            recalled: is_in_checkpoint.then(|| Recalled { from: home.name.as_ref().into(), channels: names }),
            home: (home_index, home.clone()),
            memory,
            plan: plan.clone(),
            channels: (0..schema.channels.len()).filter(|&at| is_remembered(&schema.channels[at])).collect(),
            state,
            settling,
            next_late,
            opened: OnceLock::new(),
        }))
    }

    /// Only the writes tell how a reducer of the user's would join this call with another.
    fn keeps_writes(&self, index: usize) -> bool {
        self.channels.contains(&index) && self.plan.schema.channels[index].traits.is_custom()
    }

    /// Notes the call's input, and adds the channels whose writes it needs to those that are `kept` for the parent.
    pub(super) fn open(&self, input: &Writes, kept: &mut [bool]) -> Result<()> {
        let schema = &self.plan.schema;
        let is_kept = |write: &&Write| schema.find(&write.name).is_some_and(|(at, _)| self.keeps_writes(at));
        let input = Writes(input.0.iter().filter(is_kept).cloned().collect()).to_stored(schema)?;
        self.opened.get_or_init(|| Opened { input, given: kept.to_vec() });
        kept.iter_mut().enumerate().for_each(|(index, is_kept)| *is_kept |= self.keeps_writes(index));
        Ok(())
    }

    /// Takes from the call's `kept` writes those that are not for the parent, and gives all that the memory needs.
    fn take_writes(&self, kept: &mut Writes) -> Result<Vec<StoredWrite>> {
        let Some(Opened { input, given }) = self.opened.get() else { return Ok(Vec::new()) };
        let own = kept.0.iter().filter(|write| self.keeps_writes(write.channel as usize));
        let own = Writes(own.cloned().collect()).to_stored(&self.plan.schema)?;
        kept.0.retain(|write| given[write.channel as usize]);
        Ok(input.iter().cloned().chain(own).collect())
    }

    /// The `writes` to a channel, if they lead to its value at the `end`. An edit of the paused call may be missing.
    fn writes_to(&self, index: usize, writes: &[StoredWrite], end: &StateRef) -> Option<Part> {
        let (schema, mut state) = (&self.plan.schema, self.state.clone());
        let spec = &schema.channels[index];
        let own: Vec<_> =
            writes.iter().filter(|write| write.channel.as_str() == spec.name).cloned().collect();
        if own.is_empty() {
            return None;
        }
        reduce(schema, &mut state, Writes::from_stored(&own, schema).ok()?).ok()?;
        let (reached, ended) = (Parts::of(spec, index, &state).ok()?, Parts::of(spec, index, end).ok()?);
        let is_all = self.is_equal(index, (&state, &reached.head), (end, &ended.head)).ok()?;
        serde_json::value::to_raw_value(&own).ok().filter(|_| is_all).map(Part::from)
    }

    /// The write that makes the memory that of a call which ended in `end`.
    pub(super) fn write(&self, end: &StateRef, kept: &mut Writes) -> Result<Write> {
        let mut edits = vec![PartEdit::Version(self.plan.schema.migrations.version())];
        edits.extend(self.settling.clone());
        let writes = self.take_writes(kept)?;
        for &index in &self.channels {
            let spec = &self.plan.schema.channels[index];
            let (name, after) = (Text::from(escape(&spec.name)), Parts::of(spec, index, end)?);
            let before = match Parts::in_memory(&self.memory, &name) {
                Some(stored) if stored.suits(spec, &after) => stored,
                stored => {
                    let keys = stored.into_iter().flat_map(|stored| stored.keyed(&name));
                    edits.extend(keys.map(|(key, _)| PartEdit::Remove(key)));
                    let first = Parts::of(spec, index, &self.state)?;
                    edits.push(PartEdit::Begin { channel: name.clone(), parts: first.keyed(&name) });
                    first
                }
            };
            if spec.traits.list.is_some() {
                edit_list(name, &before.items, after.items, &mut edits);
            } else if is_map(spec) {
                edit_map(spec, before.items, after.items, &mut edits);
            } else if let Some(writes) = self.writes_to(index, &writes, end) {
                let (before, from) = (part_digest(&before.head), self.next_late);
                edits.push(PartEdit::Reduce { key: name, before, after: after.head, from, writes });
            } else if !self.is_equal(index, (&self.state, &before.head), (end, &after.head))? {
                edits.push(match spec.traits.name {
                    "sum" => PartEdit::Add { key: name, before: before.head, after: after.head },
                    _ if spec.traits.is_custom() => swap(name, Some(&before.head), Some(after.head)),
                    _ => PartEdit::Put(name, after.head),
                });
            }
        }
        Ok(Write::to(self.home.0, &self.home.1, Erased::new(Recollection(edits)), false))
    }

    /// The JSON of a `HashSet` has another order each time, so the type's own `==` says whether order counts.
    fn is_equal(&self, index: usize, a: (&StateRef, &Part), b: (&StateRef, &Part)) -> Result<bool> {
        let (equal, value) = (self.plan.schema.channels[index].equal, a.0.channel(index)?);
        // For a type with no `==`, `equal` says `true` of any two values.
        Ok(is_same(a.1, b.1)
            || equal(value, b.0.channel(index)?)
                && !equal(value, self.plan.initial.channel(index)?)
                && codec::differs_only_in_order(a.1, b.1))
    }
}

impl Parts {
    fn of(spec: &ChannelSpec, index: usize, state: &StateRef) -> Result<Self> {
        let (json, name) = (spec.encode(&**state, index, Bounds::CHANNEL)?, escape(&spec.name));
        let empty = |text: &str| serde_json::from_str::<Part>(text).map_err(codec::misfit::<Part>);
        Ok(if spec.traits.list.is_some() {
            let mut ids = spec.ops.ids(state.channel(index)?).into_iter();
            let items = (0..).zip(codec::decode::<Vec<Part>>(&json)?);
            let items = items.map(|(place, item)| (item_key(&name, place, ids.next().unwrap_or("")), item));
            Self { head: empty("[]")?, items: items.collect() }
        } else if is_map(spec) {
            let items = codec::decode::<BTreeMap<Text, Part>>(&json)?.into_iter();
            let items = items.map(|(key, item)| (format!("{name}/{key}").into(), item));
            Self { head: empty("{}")?, items: items.collect() }
        } else {
            Self { head: json.into(), items: Vec::new() }
        })
    }

    fn in_memory(memory: &Remembered, name: &str) -> Option<Self> {
        let (head, prefix) = (memory.0.get(name)?.clone(), format!("{name}/"));
        let items = memory.0.with_prefix(&prefix).map(|(key, item)| (key.clone(), item.clone())).collect();
        Some(Self { head, items })
    }

    /// False if the channel had another kind of reducer when it was stored.
    fn suits(&self, spec: &ChannelSpec, today: &Self) -> bool {
        let has_items = spec.traits.list.is_some() || is_map(spec);
        if has_items { self.head.get() == today.head.get() } else { self.items.is_empty() }
    }

    fn keyed(&self, name: &Text) -> Vec<(Text, Part)> {
        [(name.clone(), self.head.clone())].into_iter().chain(self.items.iter().cloned()).collect()
    }
}

fn reduce(schema: &Schema, state: &mut StateRef, writes: Writes) -> Result<()> {
    for write in writes.0 {
        let index = write.channel as usize;
        let (spec, slot) = (&schema.channels[index], make_mut(state)?.channel_mut(index)?);
        let reduced = match write.overwrite {
            true => spec.ops.set(slot, write.given),
            false => spec.ops.reduce(slot, write.given, &mut OpLog::new(None)),
        };
        reduced.map_err(|error| spec.blame(error))?;
    }
    Ok(())
}

fn is_map(spec: &ChannelSpec) -> bool {
    matches!(spec.traits.name, "merge" | Remember::NAME)
}

fn is_same(a: &RawValue, b: &RawValue) -> bool {
    a.get() == b.get() || (a.get().len() == b.get().len() && canonical(a) == canonical(b))
}

fn swap(key: Text, before: Option<&Part>, after: Option<Part>) -> PartEdit {
    PartEdit::Swap { key, before: before.map(|part| part_digest(part)), after }
}

/// Items stay in their places for as long as they come in the old order. The rest are appended.
fn edit_list(channel: Text, mut old: &[(Text, Part)], new: Vec<(Text, Part)>, edits: &mut Vec<PartEdit>) {
    fn id_in(key: &str) -> &str {
        place_and_id(key).map_or("", |(_, id)| id)
    }
    let from = old.last().map_or(0, |(key, _)| place_after(key));
    let (mut items, remove) = (Vec::new(), |(key, _): &(Text, Part)| PartEdit::Remove(key.clone()));
    for (key, item) in new {
        let id = id_in(&key);
        let is_it = |(key, part): &(Text, Part)| id_in(key) == id && (!id.is_empty() || is_same(part, &item));
        let Some(at) = items.is_empty().then(|| old.iter().position(is_it)).flatten() else {
            items.push((id.into(), item));
            continue;
        };
        edits.extend(old[..at].iter().map(remove));
        if !is_same(&old[at].1, &item) {
            edits.push(PartEdit::Put(old[at].0.clone(), item));
        }
        old = &old[at + 1..];
    }
    edits.extend(old.iter().map(remove));
    if !items.is_empty() {
        edits.push(PartEdit::Append { channel, from, items });
    }
}

fn edit_map(spec: &ChannelSpec, old: Vec<(Text, Part)>, new: Vec<(Text, Part)>, edits: &mut Vec<PartEdit>) {
    let mut old = BTreeMap::from_iter(old);
    let mut change = |key: Text, before: Option<Part>, after: Option<Part>| {
        edits.push(match after {
            // The keys of an inner memory stand for sums and places in lists, where no call may simply win.
            _ if spec.traits.name == Remember::NAME => swap(key, before.as_ref(), after),
            Some(after) => PartEdit::Put(key, after),
            None => PartEdit::Remove(key),
        });
    };
    for (key, item) in new {
        let before = old.remove(&key);
        if !before.as_ref().is_some_and(|before| is_same(before, &item)) {
            change(key, before, Some(item));
        }
    }
    old.into_iter().for_each(|(key, before)| change(key, Some(before), None));
}
