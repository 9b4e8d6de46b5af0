//! One task: starting it, judging how it ended, and reporting that.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context as Waking, Poll};

use tracing::Instrument;

use super::Driver;
use super::waking::note_wait;
use crate::clock::now_ms;
use crate::command::RawCommand;
use crate::erased::Erased;
use crate::error::contained;
use crate::event::{EventKind, Modes, TaskEnd, Written};
use crate::record::{Attempt, JournalEntry, NoteEvent};
use crate::simulation::{Simulation, Site, TaskSite, run_at};
use crate::state::Writes;
use crate::task::{Call, NodeFuture, PlanNode, START_NODE, Task, TaskPosition};
use crate::{Context, Error, ErrorKind, Interrupt, Result};

pub(super) struct Running {
    pub task: Arc<Task>,
    future: NodeFuture,
}

/// A task that ended without a result.
pub(super) struct Stop {
    pub reason: StopReason,
    pub asked: Vec<Interrupt>,
    journal: Vec<JournalEntry>,
}

/// In the order in which they outrank each other in a step.
pub(super) enum StopReason {
    Failed(Error),
    Handoff(Box<RawCommand>),
    Paused,
}

impl Driver {
    #[inline]
    pub(super) fn start(&mut self, index: u32, node: u32, payload: Option<Erased>) -> Running {
        let (round, step, resumed) = (self.round, self.step + 1, self.progress.is_some());
        let position = TaskPosition { round, step, index, node, resumed, snapshot: &self.live.state };
        let reused = self.spare.take().and_then(|mut spare| {
            Arc::get_mut(&mut spare)?.reassign(position);
            Some(spare)
        });
        let task = reused.unwrap_or_else(|| Arc::new(Task::new(self.instance.clone(), position)));
        if let Some(earlier) = self.progress.as_mut().and_then(|progress| progress.tasks.remove(&index)) {
            task.restore(earlier.journal);
            task.log().awaited = earlier.asked;
        }
        let (state, context) = (self.live.state.clone(), Context::new(task.clone()));
        let future = if let Some(simulation) = &self.instance.session.settings.simulation {
            start_simulated(simulation, Call { state, payload, context }, self.schedule.tasks.len() as u32)
        } else if may_trace_steps() || self.instance.session.wants(Modes::TASKS) {
            start_observed(Call { state, payload, context })
        } else {
            start_plainly(self.instance.plan.node(node), Call { state, payload, context })
        };
        Running { task, future }
    }
}

/// Asked before a span is made: with tracing's `log` feature, which any crate can turn on, even a disabled span
/// works out its fields.
#[inline]
pub(super) fn may_trace_steps() -> bool {
    tracing::level_filters::LevelFilter::current() >= tracing::Level::DEBUG
}

#[inline]
fn start_plainly(node: &PlanNode, call: Call) -> NodeFuture {
    catch_unwind(AssertUnwindSafe(|| (node.run)(call)))
        .unwrap_or_else(|panic| Box::pin(std::future::ready(Err(Error::panicked(&*panic)))))
}

#[inline(never)]
fn start_observed(call: Call) -> NodeFuture {
    let task = call.context.task.clone();
    let span = tracing::debug_span!("task", node = %task.node().name, id = %task.id());
    if span.is_disabled() && !task.instance.session.wants(Modes::TASKS) {
        return start_plainly(task.node(), call);
    }
    Box::pin(observed(call).instrument(span))
}

/// Runs one of a step's `tasks` when the simulation says.
#[cold]
fn start_simulated(simulation: &Arc<dyn Simulation>, call: Call, tasks: u32) -> NodeFuture {
    let (simulation, task) = (simulation.clone(), &call.context.task);
    let site = TaskSite {
        graph: task.instance.namespace.clone(),
        node: task.node().name.clone(),
        step: task.step,
        step_id: task.instance.step_id(task.step),
        index: task.index,
        tasks,
    };
    Box::pin(async move {
        simulation.before_task(&site).await;
        let running = pin!(contained(async move { start_observed(call).await }));
        let returned = run_at(Some((&*simulation, Site::Task(&site))), running).await;
        simulation.after_task(&site).await;
        returned
    })
}

async fn observed(call: Call) -> Result<RawCommand> {
    let task = call.context.task.clone();
    if task.node != START_NODE {
        task.instance.emit(Modes::TASKS, || EventKind::TaskStarted(task.info())).await;
    }
    (task.node().run)(call).await
}

impl Running {
    #[inline]
    pub(super) fn poll(&mut self, waking: &mut Waking<'_>) -> Poll<Result<RawCommand>> {
        catch_unwind(AssertUnwindSafe(|| self.future.as_mut().poll(waking)))
            .unwrap_or_else(|panic| Poll::Ready(Err(Error::panicked(&*panic))))
    }

    /// Drops the future, and with it the task's hold on the state, which can then be changed in place.
    #[inline]
    pub(super) fn end(self) -> Arc<Task> {
        self.task
    }
}

/// The task's result, with what it recorded added to `journal`; or why it has none.
#[inline(always)]
pub(super) fn judge(
    task: &Task,
    returned: Result<RawCommand>,
    journal: &mut Vec<JournalEntry>,
) -> Result<RawCommand, Box<Stop>> {
    match returned {
        Ok(command) if !command.to_parent && !task.has_log() => Ok(command),
        returned => judge_by_log(task, returned, journal),
    }
}

#[inline(never)]
fn judge_by_log(
    task: &Task,
    returned: Result<RawCommand>,
    journal: &mut Vec<JournalEntry>,
) -> Result<RawCommand, Box<Stop>> {
    let mut log = task.take_log();
    let returned = returned.and_then(|command| log.refuse_if_asleep().map(|()| command));
    let returned = log.handoff.take().map_or(returned, Ok);
    let reads = std::mem::take(&mut log.reads);
    log.recorded.extend(reads.into_entries(log.suspended));
    if !log.awaited.is_empty() {
        let awaited = task.still_awaited(&mut log);
        if returned.is_ok() && !log.suspended && log.rejection.is_none() {
            task.refuse_if_passed_over(&mut log, &awaited);
        }
        // Its result can still fail, when it is written or routed.
        task.log().awaited = awaited;
    }
    let reason = match (log.rejection.take(), returned) {
        // As it was passed on, it also says in which nested graph.
        (Some(rejection), Err(error)) if error.kind() == rejection.kind() => StopReason::Failed(error),
        (Some(rejection), _) => StopReason::Failed(rejection),
        (_, Err(error)) if error.kind() != ErrorKind::Suspended => StopReason::Failed(error),
        (_, Ok(command)) if !log.suspended && !command.to_parent => {
            *journal = log.take_journal();
            return Ok(command);
        }
        (_, Ok(_)) if !log.suspended && task.instance.namespace.is_root() => StopReason::Failed(Error::new(
            ErrorKind::InvalidRoute,
            "its command is for the parent graph, and there is none",
        )),
        (_, Ok(command)) if !log.suspended => {
            StopReason::Handoff(Box::new(RawCommand { to_parent: false, ..command }))
        }
        _ => StopReason::Paused,
    };
    Err(Box::new(Stop { reason, asked: log.asked, journal: log.recorded }))
}

impl Stop {
    pub(super) fn failed(error: Error) -> Box<Self> {
        Box::new(Self { reason: StopReason::Failed(error), asked: Vec::new(), journal: Vec::new() })
    }

    pub(super) fn report(&mut self, task: Arc<Task>) -> Report {
        let (end, error) = match &self.reason {
            StopReason::Failed(error) => (TaskEnd::Failed(error.to_string()), Some(error.to_string())),
            StopReason::Handoff(_) => (TaskEnd::Finished, None),
            StopReason::Paused => (TaskEnd::Paused, None),
        };
        if error.is_some() {
            task.keep_awaited(&mut self.asked);
        }
        let journal = std::mem::take(&mut self.journal);
        // A question must come back as it was asked, so what led to it is recalled. What led to a failure is not.
        let (journal, attempt) = match &self.reason {
            StopReason::Paused => (journal, None),
            StopReason::Failed(error) => (Vec::new(), Some(Attempt { failed: Some(error.kind()), journal })),
            StopReason::Handoff(_) => (Vec::new(), Some(Attempt { failed: None, journal })),
        };
        let note = NoteEvent::Stopped {
            task: task.index,
            asked: self.asked.clone(),
            journal,
            error,
            attempt,
            time: Some(now_ms()),
        };
        Report { task, note: Some(note), end, written: None }
    }
}

/// What is saved and sent when a task ends.
pub(super) struct Report {
    task: Arc<Task>,
    pub note: Option<NoteEvent>,
    end: TaskEnd,
    written: Option<Writes>,
}

impl Report {
    pub(super) fn finished(task: Arc<Task>, writes: &Writes) -> Self {
        let written = task.instance.session.wants(Modes::UPDATES).then(|| writes.clone());
        Self { task, note: None, end: TaskEnd::Finished, written }
    }

    /// For a result that turned out not to be savable.
    pub(super) fn into_failure(self, error: &Error) -> Self {
        Stop::failed(Error::new(error.kind(), error.message())).report(self.task)
    }

    /// Saves first, so that a reader never sees a result which a crash could take back.
    pub(super) async fn deliver(mut self) -> Result<()> {
        if let Some(note) = self.note.take() {
            note_wait(&self.task.instance.session, &note);
            self.task.instance.note(self.task.round, [note]).await?;
        }
        self.tell().await;
        Ok(())
    }

    /// Only sends the events.
    pub(super) async fn tell(&mut self) {
        let Self { task, end, written, .. } = self;
        if task.node != START_NODE {
            if let Some(writes) = written.take() {
                let written = Written { writes, schema: task.instance.plan.schema.clone() };
                task.instance.emit(Modes::UPDATES, || EventKind::Update(task.info(), written)).await;
            }
            task.instance.emit(Modes::TASKS, || EventKind::TaskEnded(task.info(), end.clone())).await;
        }
    }
}
