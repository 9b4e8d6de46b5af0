//! The superstep loop.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tracing::Instrument;

use super::breakpoints::Added;
use super::schedule::{Planned, Routing, Schedule};
use super::task::may_trace_steps;
use super::writer::{CheckpointWriter, add_checkpoint};
use crate::command::RawCommand;
use crate::error::listed;
use crate::event::{Event, EventKind, Modes, Values};
use crate::record::Progress;
use crate::state::{LiveState, StateRef, Write, Writes};
use crate::storage::Batch;
use crate::task::{GraphInstance, Plan, START_NODE, Sign, Task};
use crate::{CheckpointSource, Error, ErrorKind, Interrupt, Result, WaitingJoin};

/// Runs one instance of a graph. Runs, resumes, edits and nested graphs all go through it.
pub(crate) struct Driver {
    pub(super) instance: Arc<GraphInstance>,
    pub(super) live: LiveState,
    pub(super) schedule: Schedule,
    pub(super) routing: Routing,
    /// The step of the last checkpoint.
    pub(super) step: i64,
    /// The entry that opened the coming step. Without a checkpointer, just a count.
    pub(super) round: u64,
    /// What an earlier run did of the coming step; `None` if this run planned it.
    pub(super) progress: Option<Progress>,
    pub(super) writer: Option<Box<CheckpointWriter>>,
    pub(super) outbox: Option<Outbox>,
    pub(super) breakpoints: Option<Box<Added>>,
    /// What the last step left behind, if it did not finish.
    pub(super) unfinished: Unfinished,
    /// A finished task, whose allocation the next can take over.
    pub(super) spare: Option<Arc<Task>>,
}

/// A subgraph's own writes to the channels that it shares with its parent.
#[derive(Default)]
pub(super) struct Outbox {
    /// By the subgraph's channel index.
    pub shared: Vec<bool>,
    pub writes: Writes,
}

#[derive(Default)]
pub(super) struct Unfinished {
    pub asked: Vec<Interrupt>,
    /// The tasks that have a result, and their writes in task order.
    pub finished: Vec<u32>,
    pub writes: Vec<Write>,
}

/// Why a graph stopped, failure aside.
pub(super) enum End {
    Done,
    Paused,
    /// A node addressed its result to the parent graph.
    Handoff(Box<RawCommand>),
}

impl Driver {
    /// A graph that has not run.
    pub(crate) fn new(instance: Arc<GraphInstance>) -> Self {
        Self {
            live: LiveState::new(instance.plan.initial.clone()),
            schedule: Schedule::new(&instance.plan),
            routing: Routing::default(),
            step: -1,
            round: 0,
            progress: None,
            writer: instance.session.recorder.as_ref().map(|_| Box::default()),
            outbox: None,
            breakpoints: None,
            unfinished: Unfinished::default(),
            spare: None,
            instance,
        }
    }

    /// Saves admitted input as the start's task, in the place of whatever was to run.
    pub(super) async fn accept(&mut self, input: Writes) -> Result<()> {
        if self.writer.as_ref().is_none_or(|writer| writer.head.is_none()) {
            // A thread's first input is step -1, so that putting it through the reducers is step 0.
            self.step = -2;
        }
        let payload = Some((self.instance.plan.input_payload)(input));
        self.schedule.tasks = vec![Planned { node: START_NODE, sender: 0, payload }];
        (self.progress, self.schedule.recovered) = (None, false);
        let Some(saved) = self.save(CheckpointSource::Input).await? else { return Ok(()) };
        let has_state = saved.parent.is_some() && self.instance.session.wants(Modes::VALUES);
        let event = |source| {
            let state = has_state.then(|| self.values());
            Event { source, kind: EventKind::Checkpoint(saved), item: None, state }
        };
        self.instance.emit_event(Modes::CHECKPOINTS, event).await;
        Ok(())
    }

    pub(super) async fn run(&mut self) -> Result<End> {
        let instance = self.instance.clone();
        let (plan, limit) = (&*instance.plan, instance.session.settings.recursion_limit);
        if self.progress.is_some() {
            self.announce(None, true).await;
            if self.owes_pause().await? {
                return Ok(End::Paused);
            }
        }
        self.note_failing_step(limit);
        let mut steps = 0;
        while let Some(first) = self.schedule.tasks.first() {
            // A resumed step has had its breakpoint.
            if self.progress.is_none() && self.breaks_before(plan) {
                return Ok(End::Paused);
            }
            if instance.session.settings.drain.as_ref().is_some_and(|drain| super::drain::stops(self, drain))
            {
                return Ok(End::Paused);
            }
            steps += u64::from(first.node != START_NODE);
            let end = if may_trace_steps() {
                let span = tracing::debug_span!("step", step = self.step + 1);
                Box::pin(self.take_step(&instance).instrument(span)).await?
            } else {
                self.take_step(&instance).await?
            };
            if let Some(end) = end {
                return Ok(end);
            }
            instance.pulse.get().inspect(|pulse| pulse.note(Sign::Progress));
            if self.breaks_after(plan) {
                return Ok(End::Paused);
            }
            if steps >= limit {
                let remedy = "resume it, or raise `recursion_limit` if it is not stuck in a loop";
                let why = format!("graph `{}` reached its limit of {limit} steps; {remedy}", plan.name);
                return Err(Error::new(ErrorKind::RecursionLimit, why));
            }
            // Nodes that never wait would otherwise starve timeouts, cancellation and other runs.
            tokio::task::coop::consume_budget().await;
        }
        Ok(End::Done)
    }

    /// Taking in the input is no step that counts.
    fn note_failing_step(&self, limit: u64) {
        let takes_input = self.schedule.tasks.first().is_some_and(|first| first.node == START_NODE);
        let failing = (self.step + i64::from(takes_input)).saturating_add_unsigned(limit);
        self.instance.failing_step.store(failing, Ordering::Relaxed);
    }

    pub(super) async fn save(&mut self, source: CheckpointSource) -> Result<Option<crate::CheckpointInfo>> {
        let mut batch = Batch::default();
        let saved = add_checkpoint(self, source, &mut batch)?;
        let background = self.instance.session.background_recorder();
        if let Some(recorder) = background.filter(|_| source == CheckpointSource::Loop) {
            Box::pin(recorder.start_commit(&mut batch)).await?;
        } else if let Some(recorder) = &self.instance.session.recorder {
            recorder.commit(&mut batch).await?;
        }
        Ok(saved)
    }

    pub(super) async fn announce(&self, saved: Option<crate::CheckpointInfo>, values: bool) {
        if let Some(saved) = saved {
            self.instance.emit(Modes::CHECKPOINTS, || EventKind::Checkpoint(saved)).await;
        }
        if values {
            self.instance.emit(Modes::VALUES, || EventKind::Values(self.values())).await;
        }
    }

    fn values(&self) -> Values {
        Values { state: self.live.state.clone(), schema: self.instance.plan.schema.clone() }
    }

    pub(crate) fn into_state(self) -> StateRef {
        self.live.state
    }

    pub(crate) fn waiting_joins(&self) -> Vec<WaitingJoin> {
        self.schedule.joins(&self.instance.plan).into_iter().filter(|join| !join.missing.is_empty()).collect()
    }

    /// The node that an update stands in for when it names none.
    pub(crate) fn last_node(&self) -> Result<u32> {
        match self.schedule.ran[..] {
            [] => Ok(START_NODE),
            [node] => Ok(node),
            _ => {
                let names = listed(Schedule::names(&self.instance.plan, self.schedule.ran.iter().copied()));
                let why = format!(
                    "{names} all ran in the last step; say with `as_node` which one the update is from"
                );
                Err(Error::new(ErrorKind::InvalidUpdate, why))
            }
        }
    }

    /// Whether a restored graph stands at a breakpoint where no run has paused yet, since the one that got there
    /// was cancelled, failed or died first.
    pub(super) async fn owes_pause(&self) -> Result<bool> {
        let (plan, run) = (&*self.instance.plan, self.writer.as_ref().and_then(|writer| writer.reached_by));
        match self.instance.session.recorder.as_ref().zip(run) {
            Some((recorder, run)) if self.breaks_after(plan) || self.breaks_before(plan) => {
                Ok(!recorder.has_paused_since(run).await?)
            }
            _ => Ok(false),
        }
    }

    /// Whether a task of the coming step has a breakpoint before it.
    #[inline]
    pub(super) fn breaks_before(&self, plan: &Plan) -> bool {
        let added = |node: u32| self.breakpoints.as_ref().is_some_and(|added| added.before[node as usize]);
        self.schedule.tasks.iter().any(|task| plan.node(task.node).break_before || added(task.node))
    }

    /// Whether a node of the last step has a breakpoint after it.
    #[inline]
    pub(super) fn breaks_after(&self, plan: &Plan) -> bool {
        let added = |node: u32| self.breakpoints.as_ref().is_some_and(|added| added.after[node as usize]);
        self.schedule.ran.iter().any(|&node| plan.node(node).break_after || added(node))
    }
}
