//! Bringing a checkpoint back to life, and editing it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;

use super::Driver;
use super::driver::Outbox;
use super::schedule::{Planned, Schedule};
use super::writer::CheckpointWriter;
use crate::command::RawCommand;
use crate::ids::{Nesting, escape};
use crate::record::{Kept, Loaded, OpenStep, Reader, StateSize};
use crate::state::{LiveState, NO_TASK, StateRef, Write, Writes, make_mut};
use crate::storage::Batch;
use crate::task::{GraphInstance, Plan, START_NODE, Session, Settings, Task, TaskPosition};
use crate::{CheckpointSource, Error, ErrorKind, Interrupt, Result};

/// What a look at an unfinished step found, besides that it fits.
#[derive(Default)]
pub(super) struct Checked {
    /// A task seems to be paused inside a graph that only its own code knows, and which may not fit.
    hides_graph: bool,
    /// A task is about to act on an answer, which a crash must not take back.
    uses_answer: bool,
}

impl Checked {
    /// Whether the resume is better left unsaved until that hidden graph has been seen.
    pub(super) fn can_wait(&self) -> bool {
        self.hides_graph && !self.uses_answer
    }
}

/// With `keep_tasks` off, the caller replaces the scheduled tasks, so they need not fit the graph any more.
pub(crate) fn restore(instance: Arc<GraphInstance>, mut loaded: Loaded, keep_tasks: bool) -> Result<Driver> {
    if let Some(kept) = loaded.kept.take() {
        let Kept { state, size, weight, state_size, shape_is_stored, .. } = *kept;
        let writer =
            CheckpointWriter { weight, state_size, size: Some(size), shape_is_stored, ..Default::default() };
        return driver_at(instance, loaded, keep_tasks, state, writer);
    }
    let (plan, mut rebuilt) = (instance.plan.clone(), std::mem::take(&mut loaded.rebuilt));
    let (migrations, version) = (&plan.schema.migrations, loaded.header.version);
    migrations.upgrade_values(&mut rebuilt.values, version)?;
    let stored = rebuilt.values.len();
    rebuilt.values.retain(|name, _| !plan.schema.has_dropped(name));
    let mut channels = plan.schema.channels.iter();
    let state_size = rebuilt.values.values().map(|value| value.size()).sum();
    let needs_snapshot = version != migrations.version()
        || stored != rebuilt.values.len()
        || channels.any(|spec| spec.options.saved != rebuilt.values.contains_key(&*spec.name));
    let may_be_kept = instance.namespace.is_root() && !needs_snapshot;
    let writer = CheckpointWriter {
        weight: rebuilt.weight,
        state_size,
        size: may_be_kept.then_some(StateSize { measured: state_size, written: 0 }),
        needs_snapshot,
        shape_is_stored: rebuilt.shape.as_ref() == Some(&plan.shape.digest),
        ..CheckpointWriter::default()
    };
    let mut state = plan.initial.duplicate();
    for (name, value) in rebuilt.values {
        let (index, spec) = plan.schema.require_stored(&name)?;
        let value = spec.ops.decode_value(value).map_err(|error| {
            let why = format!("{}; if its type has changed, retype it in a `Migration`", spec.blame(error));
            Error::new(ErrorKind::Incompatible, why)
        })?;
        spec.ops.set(make_mut(&mut state)?.channel_mut(index)?, value)?;
    }
    // An edit cannot tell which channels the parent shares, so it keeps all; the parent takes its own.
    let outbox = (!instance.namespace.is_root()).then(|| {
        let shared = plan.schema.channels.iter().map(|spec| spec.can_give_to_parent()).collect();
        Ok::<_, Error>(Outbox { shared, writes: Writes::from_stored(&rebuilt.outbox, &plan.schema)? })
    });
    let driver = driver_at(instance, loaded, keep_tasks, state, writer)?;
    Ok(Driver { outbox: outbox.transpose()?, ..driver })
}

/// The driver at a checkpoint whose values are `state`.
fn driver_at(
    instance: Arc<GraphInstance>,
    Loaded { id, header, progress, .. }: Loaded,
    keep_tasks: bool,
    state: StateRef,
    writer: CheckpointWriter,
) -> Result<Driver> {
    let reached_by =
        header.run.filter(|_| header.source == CheckpointSource::Loop && progress.tasks.is_empty());
    instance.resumed_incomplete.store(writer.needs_snapshot, Ordering::Relaxed);
    // A step that was restarted is new work, as after an edit.
    let is_restarted = header.keys != 0 && progress.round != id.seq;
    instance.keys.store(if is_restarted { progress.round } else { header.keys }, Ordering::Relaxed);
    *instance.open_step.lock() = OpenStep::resuming(&progress);
    Ok(Driver {
        live: LiveState::restored(state, &instance.plan.schema),
        schedule: Schedule::restore(&instance.plan, &header, keep_tasks)?,
        step: header.step,
        round: progress.round,
        writer: Some(Box::new(CheckpointWriter {
            head: Some(id.seq),
            depth: header.depth,
            reached_by,
            ..writer
        })),
        progress: Some(progress),
        ..Driver::new(instance)
    })
}

/// A checkpoint's state, with the writes of the tasks that have finished since.
pub(crate) fn read_state(plan: Arc<Plan>, loaded: Loaded) -> Result<StateRef> {
    let session = Session::new(Settings::default(), None);
    let instance = GraphInstance::outermost(session, plan, loaded.id.namespace.clone(), 0);
    let mut driver = restore(instance, loaded, false)?;
    apply_saved_results(&mut driver)?;
    Ok(driver.into_state())
}

/// Restores a graph that a task runs. If the resume is still unsaved, this decides on it.
pub(super) async fn restore_nested(instance: Arc<GraphInstance>, loaded: Loaded) -> Result<Driver> {
    let Some(recorder) = instance.session.recorder.clone().filter(|recorder| recorder.is_holding()) else {
        return restore(instance, loaded, true);
    };
    let refuse = |error: &Error| recorder.refuse(error);
    let driver = restore(instance, loaded, true).inspect_err(refuse)?;
    if !check_unfinished(&driver, recorder.reader()).await.inspect_err(refuse)?.can_wait() {
        recorder.commit_now(Batch::default()).await?;
    }
    Ok(driver)
}

/// Finds out whether the rest of the coming step fits the graph, its subgraphs under way included, so that
/// a resume that cannot succeed changes nothing.
pub(super) fn check_unfinished<'a>(driver: &'a Driver, reader: Reader<'a>) -> BoxFuture<'a, Result<Checked>> {
    Box::pin(async move {
        let (instance, mut found) = (&*driver.instance, Checked::default());
        for (task, planned) in (0..).zip(&driver.schedule.tasks) {
            let saved = driver.progress.as_ref().and_then(|progress| progress.tasks.get(&task));
            if let Some((writes, routes)) = saved.and_then(|saved| saved.result.as_ref()) {
                Writes::from_stored(writes, &instance.plan.schema)?;
                routes
                    .iter()
                    .try_for_each(|route| Planned::from_stored(route, task, &instance.plan).map(drop))?;
                continue;
            }
            let node = instance.plan.node(planned.node);
            let asked = saved.map_or(&[][..], |saved| &saved.asked);
            let is_own = |question: &Interrupt| question.source == instance.namespace;
            found.uses_answer |=
                asked.iter().any(|question| is_own(question) && instance.session.has_answer(&question.id));
            let Some(child) = &node.child else {
                // A nested graph's breakpoint leaves neither a question nor an error.
                let at_breakpoint = asked.is_empty() && saved.is_some_and(|saved| saved.error.is_none());
                found.hides_graph |= at_breakpoint || !asked.iter().all(is_own);
                continue;
            };
            let namespace =
                instance.namespace.child(Nesting { round: driver.round, task, label: &escape(&node.name) });
            let Some((loaded, end)) = reader.head(&namespace).await? else { continue };
            let instance = GraphInstance::outermost(instance.session.clone(), child.clone(), namespace, end);
            let checked = async { check_unfinished(&restore(instance, loaded, true)?, reader).await };
            let inner = checked.await.map_err(|error| driver.blame(planned.node, error))?;
            found.hides_graph |= inner.hides_graph;
            found.uses_answer |= inner.uses_answer;
        }
        Ok(found)
    })
}

/// The writes of the coming step's tasks that an earlier run finished, in task order.
pub(super) fn saved_writes(driver: &Driver) -> Result<Vec<Write>> {
    let (schema, mut all) = (&driver.instance.plan.schema, Vec::new());
    for (&task, saved) in driver.progress.iter().flat_map(|progress| &progress.tasks) {
        if let Some((stored, _)) = &saved.result {
            let mut writes = Writes::from_stored(stored, schema)?;
            writes.resolve(schema, task)?;
            // What an abandoned task left can lack ids. It counted its own up from 0, so these count down.
            let mut position = 0_u32;
            writes.identify(schema, &mut || {
                position = position.wrapping_sub(1);
                driver.instance.item_id(driver.step + 1, task, position)
            });
            all.append(&mut writes.0);
        }
    }
    Ok(all)
}

/// Applies the writes of an unfinished step's finished tasks, as if they were all of it. Ones that the reducers refuse are left out
/// whole, so that a thread stuck on a conflict can still be read and mended.
pub(super) fn apply_unfinished(driver: &mut Driver, mut writes: Vec<Write>) -> Result<()> {
    let plan = driver.instance.plan.clone();
    if driver.settle_conflicts(&mut writes).is_err() {
        return Ok(());
    }
    if driver.live.clone().apply(&plan.schema, writes.clone(), None).is_ok() {
        driver.expire(&plan)?;
        driver.apply(&plan, writes, true).map_err(|(_, error)| error)?;
    }
    Ok(())
}

pub(crate) fn apply_saved_results(driver: &mut Driver) -> Result<()> {
    if driver.progress.iter().any(|progress| progress.has_results()) {
        apply_unfinished(driver, saved_writes(driver)?)
    } else {
        Ok(())
    }
}

/// Applies an edit: as a step in which only `node` ran or, without one, leaving the schedule as it is.
pub(crate) fn apply_edit(driver: &mut Driver, mut writes: Writes, node: Option<u32>) -> Result<()> {
    let plan = driver.instance.plan.clone();
    // No real task has this index, so new items cannot take the ids of the saved results' items.
    let (round, step, snapshot) = (driver.round, driver.step + 1, &driver.live.state);
    Task::new(
        driver.instance.clone(),
        TaskPosition { round, step, index: NO_TASK, node: START_NODE, resumed: false, snapshot },
    )
    .prepare(&mut writes)?;

    match node {
        Some(node) => driver.finish_alone(&plan, node, RawCommand::writing(writes)),
        None => driver.apply(&plan, writes.0, true).map_err(|(_, error)| error),
    }
}

/// Puts admitted input in the place of the input that the graph is about to take in.
pub(crate) fn replace_input(driver: &mut Driver, input: Writes) -> Result<()> {
    let payload = (driver.instance.plan.input_payload)(input);
    match driver.schedule.tasks.as_mut_slice() {
        [start] if start.node == START_NODE => start.payload = Some(payload),
        _ => {
            let why =
                "no input waits at this checkpoint; edit its values, or fork the checkpoint of an input";
            return Err(Error::new(ErrorKind::InvalidUpdate, why));
        }
    }
    Ok(())
}

/// Applies edits as a step in which each of these nodes ran, in this order.
pub(crate) fn apply_edits(driver: &mut Driver, edits: Vec<(u32, Writes)>) -> Result<()> {
    let (plan, snapshot) = (driver.instance.plan.clone(), driver.live.state.clone());
    let (instance, round, step) = (driver.instance.clone(), driver.round, driver.step + 1);
    let task = |index, node| {
        Task::new(
            instance.clone(),
            TaskPosition { round, step, index, node, resumed: false, snapshot: &snapshot },
        )
    };
    driver.schedule.tasks =
        edits.iter().map(|&(node, _)| Planned { node, sender: 0, payload: None }).collect();
    let (editor, mut all) = (task(NO_TASK, START_NODE), Vec::new());
    for (index, (node, mut writes)) in (0..).zip(edits) {
        // New items get their ids as those of a single edit do.
        editor.prepare(&mut writes)?;
        all.append(&mut driver.route(&plan, &task(index, node), RawCommand::writing(writes))?.0);
    }
    driver.settle_conflicts(&mut all)?;
    // A checkpoint's changes name the tasks that were to run, and these are not those.
    all.iter_mut().for_each(|write| write.task = NO_TASK);
    driver.finish_together(&plan, all)
}
