//! The superstep loop.

use std::sync::Arc;

use tracing::Instrument;

use super::breakpoints::Added;
use super::schedule::{Planned, Routing, Schedule};
use super::session::Lane;
use super::task::may_trace_steps;
use super::trail::Trail;
use crate::command::RawCommand;
use crate::context::Task;
use crate::event::{EventKind, Modes, Values};
use crate::graph::START_NODE;
use crate::record::Progress;
use crate::state::{LiveState, Write, Writes};
use crate::storage::Batch;
use crate::{CheckpointSource, Error, ErrorKind, Interrupt, Result};

/// Runs one instance of a graph. Runs, resumes, edits and nested graphs all go through it.
pub(crate) struct Driver {
    pub(super) lane: Arc<Lane>,
    pub(super) live: LiveState,
    pub(super) schedule: Schedule,
    pub(super) routing: Routing,
    /// The step of the last checkpoint.
    pub(super) step: i64,
    /// The entry that opened the coming step. Without a checkpointer, just a count.
    pub(super) round: u64,
    /// What an earlier run did of the coming step; `None` if this run planned it.
    pub(super) progress: Option<Progress>,
    pub(super) trail: Option<Box<Trail>>,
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
    pub(crate) fn new(lane: Arc<Lane>) -> Self {
        Self {
            live: LiveState::new(lane.plan.initial.clone()),
            schedule: Schedule::new(&lane.plan),
            routing: Routing::default(),
            step: -1,
            round: 0,
            progress: None,
            trail: lane.session.recorder.as_ref().map(|_| Box::default()),
            outbox: None,
            breakpoints: None,
            unfinished: Unfinished::default(),
            spare: None,
            lane,
        }
    }

    /// Saves admitted input as the start's task, in the place of whatever was to run.
    pub(super) async fn accept(&mut self, input: Writes) -> Result<()> {
        if self.trail.as_ref().is_none_or(|trail| trail.head.is_none()) {
            // A thread's first input is step -1, so that putting it through the reducers is step 0.
            self.step = -2;
        }
        let payload = Some((self.lane.plan.input_payload)(input));
        self.schedule.tasks = vec![Planned { node: START_NODE, sender: 0, payload }];
        self.progress = None;
        let saved = self.save(CheckpointSource::Input).await?;
        self.announce(saved, false).await;
        Ok(())
    }

    pub(super) async fn run(&mut self) -> Result<End> {
        let lane = self.lane.clone();
        let (plan, limit) = (&*lane.plan, lane.session.settings.recursion_limit);
        if self.progress.is_some() {
            self.announce(None, true).await;
            if self.owes_pause().await? {
                return Ok(End::Paused);
            }
        }
        let mut steps = 0;
        while let Some(first) = self.schedule.tasks.first() {
            // A resumed step has had its breakpoint.
            if self.progress.is_none() && self.breaks_before(plan) {
                return Ok(End::Paused);
            }
            steps += u64::from(first.node != START_NODE);
            let end = if may_trace_steps() {
                let span = tracing::debug_span!("step", step = self.step + 1);
                Box::pin(self.take_step(&lane).instrument(span)).await?
            } else {
                self.take_step(&lane).await?
            };
            if let Some(end) = end {
                return Ok(end);
            }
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

    pub(super) async fn save(&mut self, source: CheckpointSource) -> Result<Option<crate::CheckpointInfo>> {
        let mut batch = Batch::default();
        let saved = self.checkpoint(source, &mut batch)?;
        if let Some(recorder) = &self.lane.session.recorder {
            recorder.commit(batch).await?;
        }
        Ok(saved)
    }

    pub(super) async fn announce(&self, saved: Option<crate::CheckpointInfo>, values: bool) {
        if let Some(saved) = saved {
            self.lane.emit(Modes::CHECKPOINTS, || EventKind::Checkpoint(saved)).await;
        }
        if values {
            let values = || Values { state: self.live.state.clone(), schema: self.lane.plan.schema.clone() };
            self.lane.emit(Modes::VALUES, || EventKind::Values(values())).await;
        }
    }
}
