//! What a nested graph was started for.

use serde::Serialize;
use serde_json::Value;

use super::Archive;
use crate::codec::{Op, decode};
use crate::record::{Delta, Header, read};
use crate::storage::Scan;
use crate::{CheckpointId, CheckpointSource, Namespace, ParentCall, Result, ThreadId};

/// How a nested graph began. See [`Archive::nested_start`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NestedStart {
    /// The call that it ran [for](crate::Context::for_call). Threads from before format 5 do not say.
    pub call: Option<ParentCall>,
    /// Whether it began as a copy of another, as in a fork.
    pub is_copy: bool,
}

impl Archive {
    /// How a nested graph began, as its first checkpoint says.
    pub async fn nested_start(&self, thread: impl Into<ThreadId>, graph: &Namespace) -> Result<NestedStart> {
        let thread = &thread.into();
        let Some(entry) = self.0.entries(thread, Scan::new(graph).range(0..=0).checkpoints()).await?.pop()
        else {
            return Ok(NestedStart::default());
        };
        let Header { call, source, .. } = read(graph, &entry)?;
        Ok(NestedStart { call: call.map(|call| *call), is_copy: source == CheckpointSource::Fork })
    }

    /// What the task that ran a nested graph was given: its payload, and the value of one channel, both as they are
    /// stored. `None` if it had no payload, or its graph had no such channel.
    pub async fn given_to_task_of(
        &self,
        thread: impl Into<ThreadId>,
        graph: &Namespace,
        channel: &str,
    ) -> Result<Option<(Value, Value)>> {
        let thread = &thread.into();
        let Some((outer, round, task)) = graph.split().map(|(outer, level)| (outer, level.round, level.task))
        else {
            return Ok(None);
        };
        let opening = Scan::new(&outer).range(0..=round).checkpoints().limit(1);
        let Some(entry) = self.0.entries(thread, opening).await?.pop() else { return Ok(None) };
        let header: Header = read(&outer, &entry)?;
        let Some(payload) = header.next.get(task as usize).and_then(|task| task.payload.as_ref()) else {
            return Ok(None);
        };
        let payload: Value = decode(payload)?;
        // If the step before set the channel, the state need not be rebuilt.
        let Delta { changes, .. } = read(&outer, &entry)?;
        let last = changes.into_iter().rfind(|change| change.channel.as_str() == channel);
        if let Some(Op::Set(value)) = last.map(|change| change.op) {
            return Ok(Some((payload, decode(&value)?)));
        }
        let values = self.state_at(thread, &CheckpointId::new(&outer, entry.seq)).await?.state.values;
        Ok(values.into_iter().find(|(name, _)| name.as_str() == channel).map(|(_, value)| (payload, value)))
    }
}
