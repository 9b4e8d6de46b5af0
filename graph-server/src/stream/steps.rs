//! The modes `tasks`, `checkpoints` and `debug`, whose events each join several of the engine's.

use std::collections::HashMap;

use graph_core::event::{Event, EventKind, TaskEnd, TaskInfo, Values, Written};
use graph_core::{CheckpointInfo, Interrupt, Namespace, Result, TaskId};
use serde_json::{Value, json};

use super::encoder::Script;
use super::names::wire_name;
use crate::protocol::{self, Checkpoint};
use crate::types::{Ending, Mode, now};

#[derive(Default)]
pub(super) struct Steps {
    /// The state of each graph that is running.
    states: HashMap<Namespace, Values>,
    /// A checkpoint waits for its graph's next event, which may bring its state.
    checkpoints: HashMap<Namespace, CheckpointInfo>,
    results: HashMap<TaskId, Written>,
    /// A paused task waits for the end of the run, which brings its questions.
    paused: Vec<(Namespace, TaskInfo)>,
}

impl Steps {
    pub(super) fn tell(&mut self, script: &mut Script, event: &Event) -> Result<()> {
        let source = &event.source;
        if let EventKind::Values(values) = &event.kind {
            self.states.insert(source.clone(), values.clone());
        }
        self.release_checkpoint(script, source)?;
        match &event.kind {
            EventKind::Checkpoint(saved) => drop(self.checkpoints.insert(source.clone(), saved.clone())),
            EventKind::Update(task, written) => drop(self.results.insert(task.id.clone(), written.clone())),
            EventKind::TaskStarted(task) => report(script, source, Kind::Task, task.step, || {
                Ok(
                    json!({ "id": task.id, "name": wire_name(task), "input": self.state(source)?, "triggers": [] }),
                )
            })?,
            EventKind::TaskEnded(task, end) => {
                self.close_graphs_of(script, &task.id)?;
                let result = self.results.remove(&task.id);
                match end {
                    TaskEnd::Paused => self.paused.push((source.clone(), task.clone())),
                    TaskEnd::Failed(error) => task_ended(script, source, task, Some(error), None, &[])?,
                    _ => task_ended(script, source, task, None, result, &[])?,
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn finish(mut self, script: &mut Script, ending: &Ending) -> Result<()> {
        let waiting: Vec<_> = self.checkpoints.keys().cloned().collect();
        waiting.iter().try_for_each(|graph| self.release_checkpoint(script, graph))?;
        for (source, task) in &self.paused {
            task_ended(script, source, task, None, None, &asked_in(&task.id, &ending.interrupts))?;
        }
        Ok(())
    }

    fn close_graphs_of(&mut self, script: &mut Script, task: &TaskId) -> Result<()> {
        let graphs = self.states.keys().chain(self.checkpoints.keys());
        let nested: Vec<_> = graphs.filter(|graph| graph.task().as_ref() == Some(task)).cloned().collect();
        for graph in nested {
            self.release_checkpoint(script, &graph)?;
            self.states.remove(&graph);
        }
        Ok(())
    }

    fn release_checkpoint(&mut self, script: &mut Script, source: &Namespace) -> Result<()> {
        let Some(saved) = self.checkpoints.remove(source) else { return Ok(()) };
        let thread = script.thread.clone();
        let config = |id| json!({ "configurable": Checkpoint::of(&thread, id) });
        let task = |(index, node)| json!({ "id": format!("{}.{index}", saved.id), "name": node, "interrupts": [], "state": null });
        report(script, source, Kind::Checkpoint, saved.step, || {
            Ok(json!({
                "config": config(&saved.id),
                "parent_config": saved.parent.as_ref().map(config),
                "values": self.state(source)?,
                "metadata": protocol::checkpoint_metadata(&saved),
                "next": saved.next,
                "tasks": saved.next.iter().enumerate().map(task).collect::<Value>(),
            }))
        })
    }

    fn state(&self, graph: &Namespace) -> Result<Value> {
        self.states.get(graph).map_or_else(|| Ok(json!({})), Values::to_json)
    }
}

/// The questions of a task, at any depth. A question's id starts with that of each task that it is in.
pub(super) fn asked_in(task: &TaskId, asked: &[Interrupt]) -> Vec<Interrupt> {
    let is_inside = |question: &&Interrupt| {
        question.id.as_str().strip_prefix(task.as_str()).is_some_and(|rest| rest.starts_with(['#', ':']))
    };
    asked.iter().filter(is_inside).cloned().collect()
}

#[derive(Clone, Copy)]
enum Kind {
    Task,
    TaskResult,
    Checkpoint,
}

fn task_ended(
    script: &mut Script,
    source: &Namespace,
    task: &TaskInfo,
    error: Option<&str>,
    result: Option<Written>,
    asked: &[Interrupt],
) -> Result<()> {
    report(script, source, Kind::TaskResult, task.step, || {
        let result = result.map_or_else(|| Ok(json!({})), |written| written.to_json())?;
        let asked = protocol::questions(asked);
        Ok(
            json!({ "id": task.id, "name": wire_name(task), "error": error, "result": result, "interrupts": asked }),
        )
    })
}

/// Sends a payload in its own mode, and wrapped in `debug`.
fn report(
    script: &mut Script,
    source: &Namespace,
    kind: Kind,
    step: i64,
    payload: impl FnOnce() -> Result<Value>,
) -> Result<()> {
    let (mode, name, debug_type) = match kind {
        Kind::Task => (Mode::Tasks, "tasks", "task"),
        Kind::TaskResult => (Mode::Tasks, "tasks", "task_result"),
        Kind::Checkpoint => (Mode::Checkpoints, "checkpoints", "checkpoint"),
    };
    if !script.wants(mode) && !script.wants(Mode::Debug) {
        return Ok(());
    }
    let payload = payload()?;
    if script.wants(Mode::Debug) {
        let data = json!({ "step": step, "timestamp": now(), "type": debug_type, "payload": payload });
        script.add(Mode::Debug, "debug", source, data);
    }
    if script.wants(mode) {
        script.add(mode, name, source, payload);
    }
    Ok(())
}
