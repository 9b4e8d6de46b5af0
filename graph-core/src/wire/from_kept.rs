//! Reading a recent checkpoint from the state that the thread's last run left in memory.
//!
//! A channel that has not changed since, or is a list that has only grown, shares that state's value. So the state of a
//! long conversation is not in memory twice.

use std::collections::HashMap;

use crate::codec::{Change, Op};
use crate::erased::Erased;
use crate::record::Loaded;
use crate::task::Plan;
use crate::{Archive, CheckpointId, Namespace, Result, Text, ThreadId};

/// How many entries back a checkpoint may lie. All those after it are read.
const MOST_ENTRIES: u64 = 100;

/// The values of channels, by their index.
pub(super) type Shared = Vec<(usize, Erased)>;

/// A checkpoint of the root graph, or its newest, without its private channels and with those that it shares apart.
/// `None` if it has to be loaded as usual.
pub(super) async fn read(
    archive: &Archive,
    thread: &ThreadId,
    plan: &Plan,
    at: Option<&CheckpointId>,
) -> Result<Option<(Loaded, Shared)>> {
    let Some((key, head, state)) = plan.kept.peek(thread) else { return Ok(None) };
    let (reader, seq) = (archive.reader(thread).for_schema(&plan.schema), at.map_or(head, |id| id.seq));
    if seq > head || head - seq > MOST_ENTRIES || !archive.has_kept_key(thread, key).await? {
        return Ok(None);
    }
    let Some(changes) = reader.changes_between(seq, head).await? else { return Ok(None) };
    let growth = growth_of(changes);

    let (mut shared, mut skipped, mut needs_load) = (Vec::new(), Vec::new(), false);
    for (index, spec) in plan.schema.channels.iter().enumerate().filter(|(_, spec)| spec.options.saved) {
        let value = state.channel(index)?;
        match (growth.get(spec.name()), spec.traits.list) {
            _ if spec.is_private() => {}
            (None, _) => shared.push((index, spec.ops.get(value)?)),
            (Some(Some(added)), Some(list)) => shared.push((index, (list.without_last)(value, *added)?)),
            _ => {
                needs_load = true;
                continue;
            }
        }
        skipped.push(Text::from(spec.name()));
    }

    let reader = if needs_load { reader.skipping(&skipped) } else { reader.without_values() };
    let loaded = match at {
        Some(id) => reader.at(id).await?,
        None => reader.require_head(&Namespace::root()).await?.0,
    };
    // Applying a finished task's writes may take the private channels.
    let has_results = loaded.progress.has_results();
    // Again, so that the key shows that nobody has written during the reads above.
    let is_current = archive.has_kept_key(thread, key).await?;
    Ok((is_current && loaded.id.seq == seq && !has_results).then_some((loaded, shared)))
}

/// For each channel that changed, how many items were appended, or `None` if it changed in another way.
fn growth_of(changes: Vec<Change>) -> HashMap<Text, Option<usize>> {
    let mut growth = HashMap::new();
    for Change { channel, op, .. } in changes {
        let added = growth.entry(channel).or_insert(Some(0));
        *added = match op {
            Op::Append(items) => added.map(|earlier| earlier + items.len()),
            _ => None,
        };
    }
    growth
}
