//! The modes `tasks`, `checkpoints` and `debug`, whose events each join several of the engine's.

use std::collections::HashMap;

use graph_core::event::{Event, EventKind, TaskEnd, TaskInfo, Values, Written};
use graph_core::{CheckpointInfo, Interrupt, Namespace, Result, TaskId};
use serde_json::{Value, json};

use super::encoder::Script;
use super::names::wire_name;
use super::parts::Parts;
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
        self.states.extend(event.state.clone().map(|state| (source.clone(), state)));
        match &event.kind {
            EventKind::Checkpoint(saved) => drop(self.checkpoints.insert(source.clone(), saved.clone())),
            EventKind::Update(task, written) => drop(self.results.insert(task.id.clone(), written.clone())),
            EventKind::TaskStarted(task) => report(script, source, Kind::Task, task.step, |script| {
                let fields = json!({ "id": task.id, "name": wire_name(task), "triggers": [] });
                Ok(with_field(&fields, "input", &self.state(script, source)?))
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
        report(script, source, Kind::Checkpoint, saved.step, |script| {
            let fields = json!({
                "config": config(&saved.id),
                "parent_config": saved.parent.as_ref().map(config),
                "metadata": protocol::checkpoint_metadata(&saved),
                "next": saved.next,
                "tasks": saved.next.iter().enumerate().map(task).collect::<Value>(),
            });
            Ok(with_field(&fields, "values", &self.state(script, source)?))
        })
    }

    fn state(&self, script: &mut Script, graph: &Namespace) -> Result<Parts> {
        let empty = || Ok("{}".to_owned().into());
        self.states.get(graph).map_or_else(empty, |values| script.state_text(graph, values))
    }
}

/// An object that has fields already, with one more whose value is text.
fn with_field(object: &Value, name: &str, value: &Parts) -> Parts {
    let mut head = object.to_string();
    head.pop();
    value.between(format!(r#"{head},"{name}":"#), "}".into())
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
    report(script, source, Kind::TaskResult, task.step, |_| {
        let result = result.as_ref().map_or_else(|| Ok(json!({})), Written::to_json)?;
        let asked = protocol::questions(asked);
        let name = wire_name(task);
        let fields =
            json!({ "id": task.id, "name": name, "error": error, "result": result, "interrupts": asked });
        Ok(fields.to_string().into())
    })
}

/// Sends a payload in its own mode, and wrapped in `debug`.
fn report(
    script: &mut Script,
    source: &Namespace,
    kind: Kind,
    step: i64,
    payload: impl Fn(&mut Script) -> Result<Parts>,
) -> Result<()> {
    let (mode, name, debug_type) = match kind {
        Kind::Task => (Mode::Tasks, "tasks", "task"),
        Kind::TaskResult => (Mode::Tasks, "tasks", "task_result"),
        Kind::Checkpoint => (Mode::Checkpoints, "checkpoints", "checkpoint"),
    };
    if script.wants(Mode::Debug) {
        let fields = json!({ "step": step, "timestamp": now(), "type": debug_type });
        let data = with_field(&fields, "payload", &payload(script)?);
        script.add_text(Mode::Debug, "debug", source, data);
    }
    if script.wants(mode) {
        let data = payload(script)?;
        script.add_text(mode, name, source, data);
    }
    Ok(())
}
