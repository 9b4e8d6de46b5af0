//! Writing one graph instance's checkpoints, and choosing when one is a snapshot.

use std::sync::atomic::Ordering;

use super::Driver;
use super::schedule::Schedule;
use super::stamping::stamp;
use crate::clock::now_ms;
use crate::record::{Checkpoint, Delta, Header, Recalled, StateSize, TaskRecord, weight_of};
use crate::state::{ChangeLog, Touched, Writes};
use crate::storage::Batch;
use crate::{CheckpointId, CheckpointInfo, CheckpointSource, ParentCall, Result, Text};

/// A snapshot is written once the checkpoints since the last one outweigh the state this many times. So
/// snapshots add at most a third to the file, and a load reads a small multiple of the state.
const OUTWEIGH: usize = 3;

/// Below this many bytes since the last snapshot, loading is quick whatever the state's size.
pub(super) const LIGHT: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct CheckpointWriter {
    /// The last checkpoint, and its distance from a snapshot.
    pub head: Option<u64>,
    pub depth: usize,
    /// The bytes of checkpoints since that snapshot.
    pub weight: usize,
    /// The bytes of the state when it was last measured.
    pub state_size: usize,
    /// These two are only of a root graph whose values were all loaded, which alone may be kept after the run.
    pub size: Option<StateSize>,
    pub touched: Touched,
    /// The stored values lack a channel, so changes alone would not rebuild the state.
    pub needs_snapshot: bool,
    pub shape_is_stored: bool,
    /// Of a restored checkpoint: the run whose step led to it, if no task has left a trace since.
    pub reached_by: Option<u64>,

    // The rest is for the next checkpoint only.
    pub changes: ChangeLog,
    pub outbox: Writes,
    pub inherits: Vec<Text>,
    pub recalls: Option<Box<Recalled>>,
    pub preceded_by: Vec<String>,
    pub graphs_ended: Option<u32>,
    pub call: Option<Box<ParentCall>>,
    /// Of input that may be lost unsaved.
    pub input_digest: Option<u64>,
}

/// Makes the present state and schedule the next checkpoint, and adds that to `batch` if the run is saved.
pub(crate) fn add_checkpoint(
    driver: &mut Driver,
    source: CheckpointSource,
    batch: &mut Batch,
) -> Result<Option<CheckpointInfo>> {
    driver.step += 1;
    stamp(driver)?;
    let Some(writer) = driver.writer.as_deref_mut() else {
        driver.round += 1;
        return Ok(None);
    };
    let (plan, state) = (&*driver.instance.plan, &*driver.live.state);
    let mut delta = Delta {
        changes: writer.changes.take(&plan.schema, state)?,
        outbox: std::mem::take(&mut writer.outbox).to_stored(&plan.schema)?,
        inherits: std::mem::take(&mut writer.inherits),
        recalls: writer.recalls.take(),
        ..Delta::default()
    };

    let required = writer.head.is_none() || writer.needs_snapshot;
    // Measuring costs as much as the state is large, so wait until it could pay off with room to spare.
    let mut is_due = !required && writer.weight > LIGHT.max((OUTWEIGH + 1) * writer.state_size);
    if is_due {
        // A state that only grows, as a conversation does, is ruled out without being encoded.
        writer.state_size = plan.schema.least_size(state)?;
        is_due = writer.weight >= OUTWEIGH * writer.state_size;
    }
    if required || is_due {
        let recalled = delta.recalls.as_ref().map_or(&[][..], |recalls| &recalls.channels);
        let own = |name: &str| !delta.inherits.iter().chain(recalled).any(|outer| outer == name);
        let values = plan.schema.encode(state, |spec| spec.options.saved && own(&spec.name))?;
        let outbox =
            driver.outbox.as_ref().map(|outbox| outbox.writes.to_stored(&plan.schema)).transpose()?;
        let outbox = outbox.unwrap_or_default();
        let parts = values.values().chain(outbox.iter().map(|write| &write.value));
        writer.state_size = parts.map(|json| json.get().len()).sum();
        if required || writer.weight >= OUTWEIGH * writer.state_size {
            (delta.values, delta.outbox) = (Some(values), outbox);
        }
    }
    let is_snapshot = delta.values.is_some();
    delta.shape = (is_snapshot || !writer.shape_is_stored).then(|| plan.shape.digest.clone());
    batch.shapes.extend((!writer.shape_is_stored).then(|| plan.shape.clone()));

    let mut header = Header {
        step: driver.step,
        source,
        run: driver.instance.session.recorder.as_ref().and_then(|recorder| recorder.run_number()),
        time: now_ms(),
        depth: if is_snapshot { 0 } else { writer.depth + 1 },
        version: plan.schema.migrations.version(),
        ran: Schedule::names(plan, driver.schedule.ran.iter().copied()),
        recovered: driver.schedule.recovered,
        next: driver.schedule.tasks.iter().map(|task| task.to_stored(plan)).collect::<Result<_>>()?,
        joins: driver.schedule.joins(plan),
        held: driver.schedule.held(plan),
        preceded_by: std::mem::take(&mut writer.preceded_by),
        graphs_ended: writer.graphs_ended.take(),
        call: writer.call.take(),
        keys: driver.instance.keys.load(Ordering::Relaxed),
    };
    let finished = source == CheckpointSource::Loop;
    let mut journal = driver.instance.open_step.lock().close(&driver.instance.namespace, finished, batch)?;
    TaskRecord::pack_all(&mut journal, &delta.changes);
    let (seq, parent) = (driver.instance.take_seq(), writer.head);
    if !finished {
        header.keys = writer.input_digest.take().unwrap_or(seq);
        driver.instance.keys.store(header.keys, Ordering::Relaxed);
    }
    let entry = Checkpoint { header: &header, delta: &delta, journal: &journal }.to_entry(seq, parent)?;

    writer.weight = if is_snapshot { 0 } else { writer.weight + weight_of(&entry, &delta) };
    if let Some(size) = &mut writer.size {
        size.written += entry.body.len();
        writer.touched.note(&delta.changes);
    }
    (writer.head, writer.depth, writer.needs_snapshot, writer.shape_is_stored) =
        (Some(seq), header.depth, false, true);
    driver.round = seq;
    batch.entries.push((driver.instance.namespace.clone(), entry));
    Ok(Some(CheckpointInfo::new(CheckpointId::new(&driver.instance.namespace, seq), parent, &header)))
}
