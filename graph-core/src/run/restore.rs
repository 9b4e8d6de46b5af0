//! Bringing a checkpoint back to life, and editing it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;

use super::Driver;
use super::driver::Outbox;
use super::schedule::{Planned, Schedule};
use super::session::Lane;
use super::trail::Trail;
use crate::command::RawCommand;
use crate::context::{Place, Task};
use crate::error::listed;
use crate::graph::START_NODE;
use crate::ids::{Nesting, escape};
use crate::record::{Loaded, Reader};
use crate::state::{LiveState, NO_TASK, StateRef, Write, Writes, make_mut};
use crate::{Error, ErrorKind, Result, WaitingJoin};

impl Driver {
    /// With `keep_tasks` off, the caller replaces the scheduled tasks, so they need not fit the graph any more.
    pub(crate) fn restore(lane: Arc<Lane>, loaded: Loaded, keep_tasks: bool) -> Result<Self> {
        let (plan, rebuilt) = (lane.plan.clone(), loaded.rebuilt);
        let mut channels = plan.schema.channels.iter();
        let trail = Trail {
            head: Some(loaded.id.seq),
            depth: loaded.header.depth,
            weight: rebuilt.weight,
            state_size: rebuilt.values.values().map(|value| value.size()).sum(),
            needs_snapshot: channels
                .any(|spec| spec.options.saved != rebuilt.values.contains_key(&*spec.name)),
            shape_is_stored: rebuilt.shape.as_ref() == Some(&plan.shape.digest),
            ..Trail::default()
        };
        lane.resumed_incomplete.store(trail.needs_snapshot, Ordering::Relaxed);
        let mut state = plan.initial.duplicate();
        for (name, value) in rebuilt.values {
            let (index, spec) = plan.schema.require_stored(&name)?;
            let value = spec.ops.decode_value(value).map_err(|error| spec.blame(error))?;
            spec.ops.set(make_mut(&mut state)?.channel_mut(index)?, value)?;
        }
        // An edit cannot tell which channels the parent shares, so it keeps all; the parent takes its own.
        let outbox = (!lane.namespace.is_root()).then(|| {
            let shared = plan.schema.channels.iter().map(|spec| spec.options.output).collect();
            Ok::<_, Error>(Outbox { shared, writes: Writes::from_stored(&rebuilt.outbox, &plan.schema)? })
        });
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

    /// Finds out whether the rest of the coming step fits the graph, its subgraphs under way included, so that
    /// a resume that cannot succeed changes nothing.
    pub(super) fn check_unfinished<'a>(&'a self, reader: Reader<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let lane = &*self.lane;
            for (task, planned) in (0..).zip(&self.schedule.tasks) {
                let saved =
                    self.progress.as_ref().and_then(|progress| progress.tasks.get(&task)?.result.as_ref());
                if let Some((_, routes)) = saved {
                    routes
                        .iter()
                        .try_for_each(|route| Planned::from_stored(route, task, &lane.plan).map(drop))?;
                    continue;
                }
                let node = lane.plan.node(planned.node);
                let Some(child) = &node.child else { continue };
                let namespace =
                    lane.namespace.child(Nesting { round: self.round, task, label: &escape(&node.name) });
                let Some((loaded, end)) = reader.head(&namespace).await? else { continue };
                let lane = Lane::outermost(lane.session.clone(), child.clone(), namespace, end);
                let checked = async { Self::restore(lane, loaded, true)?.check_unfinished(reader).await };
                checked.await.map_err(|error| self.blame(planned.node, error))?;
            }
            Ok(())
        })
    }

    /// The writes of the coming step's tasks that an earlier run finished, in task order.
    pub(super) fn saved_writes(&self) -> Result<Vec<Write>> {
        let (schema, mut all) = (&self.lane.plan.schema, Vec::new());
        for (&task, saved) in self.progress.iter().flat_map(|progress| &progress.tasks) {
            if let Some((stored, _)) = &saved.result {
                let mut writes = Writes::from_stored(stored, schema)?;
                writes.resolve(schema, task)?;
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
