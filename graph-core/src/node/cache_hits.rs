//! A cache's hits. They rest on what the process ran before, so they are recorded, and a replay uses no cache.

use serde::{Deserialize, Serialize};

use crate::codec::StoredWrite;
use crate::command::RawCommand;
use crate::record::StoredTask;
use crate::state::Writes;
use crate::task::Plan;
use crate::{Context, END, Effect, Goto, Result};

const NAME: &str = "(cached)";

/// The stored form of a node's result.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Hit {
    writes: Vec<StoredWrite>,
    goto: Vec<StoredTask>,
    skip_rest: bool,
}

impl Hit {
    /// `None` for a result that cannot be stored, such as one for the parent graph. A replay then runs the node.
    pub(super) fn of(result: &RawCommand, plan: &Plan) -> Option<Self> {
        let store = |Goto { node, payload }: &Goto| {
            let payload = match payload {
                Some(payload) => Some(plan.node(plan.find(node)?).payload.as_ref()?.encode(payload).ok()?),
                None => None,
            };
            Some(StoredTask {
                node: node.as_ref().into(),
                payload,
                version: plan.schema.migrations.version(),
            })
        };
        let writes = result.writes.to_stored(&plan.schema).ok().filter(|_| !result.to_parent)?;
        Some(Self {
            writes,
            goto: result.goto.iter().map(store).collect::<Option<_>>()?,
            skip_rest: result.skip_rest,
        })
    }

    /// Writes to unsaved channels have no stored form.
    pub(super) fn has_all_of(&self, result: &RawCommand) -> bool {
        self.writes.len() == result.writes.0.len()
    }

    pub(super) fn has_known_targets(&self, plan: &Plan) -> bool {
        self.goto.iter().all(|to| to.node == END || plan.find(&to.node).is_some())
    }

    pub(super) fn load(self, plan: &Plan) -> Result<RawCommand> {
        let load = |StoredTask { node, payload, .. }| {
            let codec = plan.find(&node).and_then(|node| plan.node(node).payload.as_ref());
            let payload = codec.zip(payload).map(|(codec, json)| codec.decode(&json)).transpose()?;
            Ok(Goto { node: node.to_string().into(), payload })
        };
        let writes = Writes::from_stored(&self.writes, &plan.schema)?;
        let goto = self.goto.into_iter().map(load).collect::<Result<_>>()?;
        Ok(RawCommand { goto, skip_rest: self.skip_rest, ..RawCommand::writing(writes) })
    }
}

/// Notes what the task found in the cache under `key`.
pub(crate) async fn record_hit(context: &Context, key: u128, found: Option<&RawCommand>) -> Result<()> {
    let hit = found.and_then(|result| Hit::of(result, &context.task.instance.plan));
    context.note_for_replay(effect(key), hit).await.map(drop)
}

/// The result that the recorded task took from the cache, if it did.
pub(crate) async fn recorded_hit(context: &Context, key: u128) -> Result<Option<RawCommand>> {
    let hit: Option<Hit> = context.note_for_replay(effect(key), None).await?;
    hit.map(|hit| hit.load(&context.task.instance.plan)).transpose()
}

fn effect(key: u128) -> Effect<'static> {
    Effect::new(NAME).request(&key.to_le_bytes())
}
