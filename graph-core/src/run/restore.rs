//! Bringing a checkpoint back to life, and editing it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;

use super::Driver;
use super::driver::Outbox;
use super::schedule::{Planned, Schedule};
use super::session::{Lane, Session, Settings};
use super::trail::Trail;
use crate::command::RawCommand;
use crate::context::{Place, Task};
use crate::error::listed;
use crate::graph::{Plan, START_NODE};
use crate::ids::{Nesting, escape};
use crate::record::{Loaded, OpenStep, Reader};
use crate::state::{LiveState, NO_TASK, StateRef, Write, Writes, make_mut};
use crate::storage::Batch;
use crate::{CheckpointSource, Error, ErrorKind, Interrupt, Result, WaitingJoin};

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

impl Driver {
    /// With `keep_tasks` off, the caller replaces the scheduled tasks, so they need not fit the graph any more.
    pub(crate) fn restore(lane: Arc<Lane>, loaded: Loaded, keep_tasks: bool) -> Result<Self> {
        let (plan, mut rebuilt) = (lane.plan.clone(), loaded.rebuilt);
        let (migrations, version) = (&plan.schema.migrations, loaded.header.version);
        migrations.upgrade_values(&mut rebuilt.values, version)?;
        let mut channels = plan.schema.channels.iter();
        let trail = Trail {
            head: Some(loaded.id.seq),
            depth: loaded.header.depth,
            weight: rebuilt.weight,
            state_size: rebuilt.values.values().map(|value| value.size()).sum(),
            needs_snapshot: version != migrations.version()
                || channels.any(|spec| spec.options.saved != rebuilt.values.contains_key(&*spec.name)),
            shape_is_stored: rebuilt.shape.as_ref() == Some(&plan.shape.digest),
            reached_by: (loaded.header.run).filter(|_| {
                loaded.header.source == CheckpointSource::Loop && loaded.progress.tasks.is_empty()
            }),
            ..Trail::default()
        };
        lane.resumed_incomplete.store(trail.needs_snapshot, Ordering::Relaxed);
        // A step that was restarted is new work, as after an edit.
        let is_restarted = loaded.header.keys != 0 && loaded.progress.round != loaded.id.seq;
        lane.keys
            .store(if is_restarted { loaded.progress.round } else { loaded.header.keys }, Ordering::Relaxed);
        let mut state = plan.initial.duplicate();
        for (name, value) in rebuilt.values {
            let (index, spec) = plan.schema.require_stored(&name)?;
            let value = spec.ops.decode_value(value).map_err(|error| {
                let why =
                    format!("{}; if its type has changed, retype it in a `Migration`", spec.blame(error));
                Error::new(ErrorKind::Incompatible, why)
            })?;
            spec.ops.set(make_mut(&mut state)?.channel_mut(index)?, value)?;
        }
        // An edit cannot tell which channels the parent shares, so it keeps all; the parent takes its own.
        let outbox = (!lane.namespace.is_root()).then(|| {
            let shared = plan.schema.channels.iter().map(|spec| spec.options.output).collect();
            Ok::<_, Error>(Outbox { shared, writes: Writes::from_stored(&rebuilt.outbox, &plan.schema)? })
        });
        *lane.open_step.lock() = OpenStep::resuming(&loaded.progress);
        Ok(Self {
            live: LiveState::restored(state, &plan.schema),
            schedule: Schedule::restore(&plan, &loaded.header, keep_tasks)?,
            step: loaded.header.step,
            round: loaded.progress.round,
            trail: Some(Box::new(trail)),
            outbox: outbox.transpose()?,
            progress: Some(loaded.progress),
            ..Self::new(lane)
        })
    }

    /// A checkpoint's state, with the writes of the tasks that have finished since.
    pub(crate) fn read_state(plan: Arc<Plan>, loaded: Loaded) -> Result<StateRef> {
        let session = Session::new(Settings::default(), None);
        let lane = Lane::outermost(session, plan, loaded.id.namespace.clone(), 0);
        let mut driver = Self::restore(lane, loaded, false)?;
        driver.apply_saved_results()?;
        Ok(driver.into_state())
    }

    /// Restores a graph that a task runs. If the resume is still unsaved, this decides on it.
    pub(super) async fn restore_nested(lane: Arc<Lane>, loaded: Loaded) -> Result<Self> {
        let Some(recorder) = lane.session.recorder.clone().filter(|recorder| recorder.is_holding()) else {
            return Self::restore(lane, loaded, true);
        };
        let refuse = |error: &Error| recorder.refuse(error);
        let driver = Self::restore(lane, loaded, true).inspect_err(refuse)?;
        if !driver.check_unfinished(recorder.reader()).await.inspect_err(refuse)?.can_wait() {
            recorder.commit_now(Batch::default()).await?;
        }
        Ok(driver)
    }

    /// Finds out whether the rest of the coming step fits the graph, its subgraphs under way included, so that
    /// a resume that cannot succeed changes nothing.
    pub(super) fn check_unfinished<'a>(&'a self, reader: Reader<'a>) -> BoxFuture<'a, Result<Checked>> {
        Box::pin(async move {
            let (lane, mut found) = (&*self.lane, Checked::default());
            for (task, planned) in (0..).zip(&self.schedule.tasks) {
                let saved = self.progress.as_ref().and_then(|progress| progress.tasks.get(&task));
                if let Some((writes, routes)) = saved.and_then(|saved| saved.result.as_ref()) {
                    Writes::from_stored(writes, &lane.plan.schema)?;
                    routes
                        .iter()
                        .try_for_each(|route| Planned::from_stored(route, task, &lane.plan).map(drop))?;
                    continue;
                }
                let node = lane.plan.node(planned.node);
                let asked = saved.map_or(&[][..], |saved| &saved.asked);
                let is_own = |question: &Interrupt| question.source == lane.namespace;
                found.uses_answer |=
                    asked.iter().any(|question| is_own(question) && lane.session.has_answer(&question.id));
                let Some(child) = &node.child else {
                    // A nested graph's breakpoint leaves neither a question nor an error.
                    let at_breakpoint = asked.is_empty() && saved.is_some_and(|saved| saved.error.is_none());
                    found.hides_graph |= at_breakpoint || !asked.iter().all(is_own);
                    continue;
                };
                let namespace =
                    lane.namespace.child(Nesting { round: self.round, task, label: &escape(&node.name) });
                let Some((loaded, end)) = reader.head(&namespace).await? else { continue };
                let lane = Lane::outermost(lane.session.clone(), child.clone(), namespace, end);
                let checked = async { Self::restore(lane, loaded, true)?.check_unfinished(reader).await };
                let inner = checked.await.map_err(|error| self.blame(planned.node, error))?;
                found.hides_graph |= inner.hides_graph;
                found.uses_answer |= inner.uses_answer;
            }
            Ok(found)
        })
    }

    /// The writes of the coming step's tasks that an earlier run finished, in task order.
    pub(super) fn saved_writes(&self) -> Result<Vec<Write>> {
        let (schema, mut all) = (&self.lane.plan.schema, Vec::new());
        for (&task, saved) in self.progress.iter().flat_map(|progress| &progress.tasks) {
            if let Some((stored, _)) = &saved.result {
                let mut writes = Writes::from_stored(stored, schema)?;
                writes.resolve(schema, task)?;
                // What an abandoned task left can lack ids. It counted its own up from 0, so these count down.
                let mut position = 0_u32;
                writes.identify(schema, &mut || {
                    position = position.wrapping_sub(1);
                    self.lane.item_id(self.step + 1, task, position)
                });
                all.append(&mut writes.0);
            }
        }
        Ok(all)
    }

    /// Applies the writes of an unfinished step's finished tasks, as if they were all of it. Ones that the reducers refuse are left out
    /// whole, so that a thread stuck on a conflict can still be read and mended.
    pub(super) fn apply_unfinished(&mut self, mut writes: Vec<Write>) -> Result<()> {
        let plan = self.lane.plan.clone();
        if self.settle_conflicts(&mut writes).is_err() {
            return Ok(());
        }
        if self.live.clone().apply(&plan.schema, writes.clone(), None).is_ok() {
            self.expire(&plan)?;
            self.apply(&plan, writes, true).map_err(|(_, error)| error)?;
        }
        Ok(())
    }

    pub(crate) fn apply_saved_results(&mut self) -> Result<()> {
        let mut tasks = self.progress.iter().flat_map(|progress| progress.tasks.values());
        if tasks.any(|task| task.result.is_some()) {
            self.apply_unfinished(self.saved_writes()?)
        } else {
            Ok(())
        }
    }

    pub(crate) fn into_state(self) -> StateRef {
        self.live.state
    }

    pub(crate) fn waiting_joins(&self) -> Vec<WaitingJoin> {
        self.schedule.joins(&self.lane.plan).into_iter().filter(|join| !join.missing.is_empty()).collect()
    }

    /// The node that an update stands in for when it names none.
    pub(crate) fn last_node(&self) -> Result<u32> {
        match self.schedule.ran[..] {
            [] => Ok(START_NODE),
            [node] => Ok(node),
            _ => {
                let names = listed(Schedule::names(&self.lane.plan, self.schedule.ran.iter().copied()));
                let why = format!(
                    "{names} all ran in the last step; say with `as_node` which one the update is from"
                );
                Err(Error::new(ErrorKind::InvalidUpdate, why))
            }
        }
    }

    /// Applies an edit: as a step in which only `node` ran or, without one, leaving the schedule as it is.
    pub(crate) fn edit(&mut self, mut writes: Writes, node: Option<u32>) -> Result<()> {
        let plan = self.lane.plan.clone();
        // No real task has this index, so new items cannot take the ids of the saved results' items.
        let (round, step, snapshot) = (self.round, self.step + 1, &self.live.state);
        Task::new(
            self.lane.clone(),
            Place { round, step, index: NO_TASK, node: START_NODE, resumed: false, snapshot },
        )
        .prepare(&mut writes)?;

        match node {
            Some(node) => self.finish_alone(&plan, node, RawCommand::writing(writes)),
            None => self.apply(&plan, writes.0, true).map_err(|(_, error)| error),
        }
    }
}
