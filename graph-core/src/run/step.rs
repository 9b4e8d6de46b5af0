//! One step, and the quick way through it for a lone task.

use std::future::poll_fn;
use std::sync::Arc;

use super::Driver;
use super::driver::End;
use super::schedule::Planned;
use super::task::{Report, Stop, StopReason, judge};
use crate::command::RawCommand;
use crate::event::Modes;
use crate::state::{Write, Writes};
use crate::task::{GraphInstance, Plan, START_NODE, Task};
use crate::{CheckpointSource, Error, ErrorKind, Result};

impl Driver {
    /// Runs the scheduled tasks and, if all finish, saves a checkpoint. Otherwise says why the graph stops.
    ///
    /// A lone task is polled in place, its writes are applied before it is routed, and it is saved with the
    /// checkpoint. What is not needed for that is boxed, to keep this future small.
    #[inline]
    pub(super) async fn take_step(&mut self, instance: &GraphInstance) -> Result<Option<End>> {
        let has_result = self.progress.as_ref().is_some_and(|progress| progress.is_finished(0));
        let ([planned], false) = (self.schedule.tasks.as_mut_slice(), has_result) else {
            return Box::pin(self.take_parallel_step(instance)).await;
        };
        let (node, payload) = (planned.node, planned.payload.take());
        let mut running = self.start(0, node, payload);
        let returned = poll_fn(|waking| running.poll(waking)).await;
        let task = running.end();

        let mut journal = Vec::new();
        let mut command = match judge(&task, returned, &mut journal) {
            Ok(command) => command,
            Err(stop) => return Box::pin(self.stop_alone(task, stop)).await,
        };
        if let Err(error) = task.prepare(&mut command.writes) {
            return Box::pin(self.stop_alone(task, Stop::failed(error))).await;
        }
        let observed = self.writer.is_some() || instance.session.wants(Modes::ALL);
        let report = observed.then(|| Box::new(Report::finished(task.clone(), &command.writes)));
        let wrote = !command.writes.0.is_empty();
        if let Err(error) = self.finish_alone(&instance.plan, node, command) {
            return Box::pin(self.stop_alone(task, Stop::failed(error))).await;
        }
        if let Some(report) = report {
            instance.open_step.lock().finish_alone(journal);
            Box::pin(self.commit(Some(report), wrote)).await?;
        } else {
            (self.step, self.round) = (self.step + 1, self.round + 1);
        }
        self.spare = Some(task);
        Ok(None)
    }

    /// Applies and routes the prepared result of a step's only task, and plans the next step.
    #[inline]
    pub(super) fn finish_alone(&mut self, plan: &Plan, node: u32, command: RawCommand) -> Result<()> {
        self.routing.follow_command(plan, 0, command.goto)?;
        self.expire(plan)?;
        self.apply(plan, command.writes.0, node != START_NODE).map_err(|(_, error)| error)?;
        if command.is_recovery {
            self.finish_recovered(plan, node);
            return Ok(());
        }
        self.routing.follow_branches(plan, node, 0, &*self.live.state)?;
        self.schedule.ran.clear();
        self.schedule.ran.push(node);
        self.schedule.advance(plan, &mut self.routing.chosen);
        if self.progress.is_some() {
            self.progress = None;
        }
        Ok(())
    }

    #[cold]
    fn finish_recovered(&mut self, plan: &Plan, node: u32) {
        self.routing.chosen.push(Planned::recovery(0));
        (self.schedule.ran, self.progress) = (vec![node], None);
        self.schedule.advance_past_failures(plan, &mut self.routing.chosen);
    }

    async fn stop_alone(&mut self, task: Arc<Task>, mut stop: Box<Stop>) -> Result<Option<End>> {
        let node = task.node;
        stop.report(task).deliver().await?;
        self.stopped(vec![(node, *stop)]).map(Some)
    }

    /// The end of a step that did not finish, given its stopped tasks' nodes in task order.
    pub(super) fn stopped(&mut self, stops: Vec<(u32, Stop)>) -> Result<End> {
        let (mut failure, mut handoff) = (None, None);
        for (node, stop) in stops {
            self.unfinished.asked.extend(stop.asked);
            match stop.reason {
                StopReason::Failed(error) => drop(failure.get_or_insert_with(|| self.blame(node, error))),
                StopReason::Handoff(command) => drop(handoff.get_or_insert(command)),
                StopReason::Paused => {}
            }
        }
        failure.map_or(Ok(handoff.map_or(End::Paused, End::Handoff)), Err)
    }

    pub(super) fn blame(&self, node: u32, error: Error) -> Error {
        if node == START_NODE {
            return error.during("the input could not be taken in");
        }
        error.in_node(&self.instance.plan.node(node).name, self.step + 1)
    }

    /// Saves a finished step, then tells of it.
    pub(super) async fn commit(&mut self, lone: Option<Box<Report>>, wrote: bool) -> Result<()> {
        let saved = match (self.save(CheckpointSource::Loop).await, &self.schedule.ran[..]) {
            (Err(error), &[node]) if error.kind() == ErrorKind::Encode => {
                if let Some(report) = lone {
                    Box::pin(report.into_failure(&error).deliver()).await?;
                }
                return Err(error.in_node(&self.instance.plan.node(node).name, self.step));
            }
            (saved, _) => saved?,
        };
        if let Some(mut report) = lone {
            report.tell().await;
        }
        self.announce(saved, wrote).await;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn expire(&mut self, plan: &Plan) -> Result<()> {
        if !self.live.has_ephemeral() {
            return Ok(());
        }
        self.live.expire(&plan.schema, &*plan.initial, self.writer.as_mut().map(|writer| &mut writer.changes))
    }

    /// Runs the reducers. A subgraph's `own` writes, unlike its input, are also kept for its parent.
    #[inline(always)]
    pub(super) fn apply(&mut self, plan: &Plan, writes: Vec<Write>, own: bool) -> Result<(), (u32, Error)> {
        if own && self.outbox.is_some() {
            self.keep_for_parent(&writes);
        }
        self.live.apply(&plan.schema, writes, self.writer.as_mut().map(|writer| &mut writer.changes))
    }

    #[inline(never)]
    fn keep_for_parent(&mut self, writes: &[Write]) {
        let Some(outbox) = &mut self.outbox else { return };
        let shared =
            Writes(writes.iter().filter(|write| outbox.shared[write.channel as usize]).cloned().collect());
        self.writer.iter_mut().for_each(|writer| writer.outbox.append(shared.clone()));
        outbox.writes.append(shared);
    }
}
