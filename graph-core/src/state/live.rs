//! Applying a step's writes to the state.

use std::collections::BTreeMap;

use super::{AnyState, Schema, StateRef, Write, Writes, make_mut};
use crate::codec::{Bounds, Change, Op};
use crate::error::contain_panic;
use crate::reducer::OpLog;
use crate::{Error, ErrorKind, Result};

/// The task that the writes of an edit belong to.
pub(crate) const NO_TASK: u32 = u32::MAX;

/// The state of a running graph.
#[derive(Clone)]
pub(crate) struct LiveState {
    pub state: StateRef,
    /// The ephemeral channels that may hold a value.
    lit: Vec<u32>,
}

impl LiveState {
    pub(crate) fn new(state: StateRef) -> Self {
        Self { state, lit: Vec::new() }
    }

    /// A loaded state, whose ephemeral channels may all be set.
    pub(crate) fn restored(state: StateRef, schema: &Schema) -> Self {
        let channels = (0..).zip(&schema.channels);
        Self { state, lit: channels.filter(|(_, spec)| spec.traits.ephemeral).map(|(at, _)| at).collect() }
    }

    #[inline]
    pub(crate) fn has_ephemeral(&self) -> bool {
        !self.lit.is_empty()
    }

    /// Resets the ephemeral channels, as each step does before its writes.
    pub(crate) fn expire(
        &mut self,
        schema: &Schema,
        initial: &dyn AnyState,
        mut log: Option<&mut ChangeLog>,
    ) -> Result<()> {
        while let Some(channel) = self.lit.pop() {
            let (index, spec) = (channel as usize, &schema.channels[channel as usize]);
            spec.reset(&mut self.state, index, initial)?;
            if let Some(log) = log.as_deref_mut().filter(|_| spec.options.saved) {
                log.replaced.insert(channel, None);
            }
        }
        Ok(())
    }

    /// Runs the reducers over resolved writes. An error names the task whose write caused it, and leaves the
    /// state half changed.
    #[inline]
    pub(crate) fn apply(
        &mut self,
        schema: &Schema,
        mut writes: Vec<Write>,
        mut log: Option<&mut ChangeLog>,
    ) -> Result<(), (u32, Error)> {
        let Some(first) = writes.first() else { return Ok(()) };
        let state = make_mut(&mut self.state).map_err(|error| (first.task, error))?;
        // Popping is cheaper than a drain for the usual single write.
        writes.reverse();
        while let Some(Write { ops, given, overwrite, channel, task, .. }) = writes.pop() {
            let spec = &schema.channels[channel as usize];
            let log = log.as_deref_mut().filter(|_| spec.options.saved);
            let mut done = OpLog::new(log.is_some().then_some(spec.equal));
            contain_panic(|| {
                let slot = state.channel_mut(channel as usize)?;
                if overwrite {
                    done.replaced();
                    return ops.set(slot, given);
                }
                ops.reduce(slot, given, &mut done)
            })
            .map_err(|error| match error.kind() {
                ErrorKind::Node => (task, spec.blame(error).with_kind(ErrorKind::InvalidUpdate)),
                _ => (task, spec.blame(error)),
            })?;
            if spec.traits.ephemeral {
                self.lit.push(channel);
            }
            if let Some(log) = log {
                log.add(channel, task, done);
            }
        }
        Writes::recycle(writes);
        Ok(())
    }

    /// The state with the channels that are left out of the output at their defaults.
    pub(crate) fn into_output(mut self, schema: &Schema, initial: &dyn AnyState) -> Result<StateRef> {
        for (index, spec) in schema.channels.iter().enumerate().filter(|(_, spec)| !spec.options.output) {
            spec.reset(&mut self.state, index, initial)?;
        }
        Ok(self.state)
    }
}

/// What the reducers have done since the last checkpoint.
#[derive(Default)]
pub(crate) struct ChangeLog {
    ops: Vec<(u32, Option<u32>, Op)>,
    /// Channels to store whole, each with the last task that wrote it. They are encoded once, at the end.
    replaced: BTreeMap<u32, Option<u32>>,
}

impl ChangeLog {
    pub(crate) fn is_empty(&self) -> bool {
        self.ops.is_empty() && self.replaced.is_empty()
    }

    #[inline(never)]
    fn add(&mut self, channel: u32, task: u32, done: OpLog) {
        let task = (task != NO_TASK).then_some(task);
        if done.replaced || self.replaced.contains_key(&channel) {
            self.replaced.insert(channel, task);
        } else {
            self.ops.extend(done.ops.into_iter().flatten().map(|op| (channel, task, op)));
        }
    }

    pub(crate) fn take(&mut self, schema: &Schema, state: &dyn AnyState) -> Result<Vec<Change>> {
        let Self { ops, replaced } = std::mem::take(self);
        let change = |channel: u32, task, op| Change {
            task,
            channel: schema.channels[channel as usize].name.as_ref().into(),
            op,
        };
        let edits = ops.into_iter().filter(|(channel, ..)| !replaced.contains_key(channel));
        let mut changes: Vec<_> = edits.map(|(channel, task, op)| change(channel, task, op)).collect();
        for (&channel, &task) in &replaced {
            let value = schema.channels[channel as usize].encode(state, channel as usize, Bounds::WRITE)?;
            changes.push(change(channel, task, Op::Set(value)));
        }
        Ok(changes)
    }
}
