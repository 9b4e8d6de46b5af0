//! Following a run: one stream carries the agent's tool calls and the notes of every graph nested in it.

use std::collections::HashMap;
use std::io::Write;

use common::{printable, say};
use deep_harness::ToolEvent;
use deep_harness::middleware::{Todo, TodoStatus};
use deep_models::ToolCall;
use graph_core::event::{Event, EventKind, Modes, TaskInfo};
use graph_core::{Channels, Namespace, Outcome, Run, TaskId};
use serde::Deserialize;

use crate::analysis::{Model, Note};
use crate::text::{clip, split_label};

/// Enough to overlap a model's latency, and few enough to stay under its rate limit.
const TASKS_AT_ONCE: usize = 4;

pub(crate) fn warn(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "warning: {}", printable(line.as_ref()));
}

/// The analysis that was done.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    pub analyses: usize,
    /// The tasks of the analysis graph and its subgraphs.
    pub tasks: usize,
}

pub(crate) struct Progress {
    model: Model,
    /// The requirement that each `task` call is about.
    labels: HashMap<TaskId, String>,
    work: Work,
}

impl Progress {
    pub(crate) fn new(model: Model) -> Self {
        Self { model, labels: HashMap::new(), work: Work::default() }
    }

    /// Shows a run until it ends or pauses.
    pub(crate) async fn follow(&mut self, run: Run<Channels>) -> graph_core::Result<Outcome<Channels>> {
        let run = run.provide(self.model.clone()).max_concurrency(TASKS_AT_ONCE).recursion_limit(1_000);
        let mut events = run.stream(Modes::CUSTOM | Modes::TASKS);
        while let Some(event) = events.next().await {
            self.show(event);
        }
        events.outcome().await
    }

    /// The work seen since this was last asked.
    pub(crate) fn take_work(&mut self) -> Work {
        std::mem::take(&mut self.work)
    }

    fn show(&mut self, Event { source, kind, .. }: Event) {
        match kind {
            EventKind::TaskStarted(task) if !source.is_root() => {
                self.work.analyses += usize::from(task.node == "triage");
                self.work.tasks += 1;
            }
            EventKind::Custom(task, custom) => match (custom.get::<Note>(), custom.get::<ToolEvent>()) {
                (Some(Note::Progress(note)), _) => say(format!("    {}: {note}", self.place(&source, &task))),
                (Some(Note::Warning(note)), _) => warn(format!("{}: {note}", self.place(&source, &task))),
                (_, Some(ToolEvent::Started { call, .. })) => self.show_call(task.id, call),
                (_, Some(ToolEvent::Failed { call, result, .. })) => {
                    warn(format!("{}: {}", call.name(), clip(&result.text(), 300)));
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn show_call(&mut self, task: TaskId, call: &ToolCall) {
        let arguments = call.sendable_arguments();
        let subject = if let Some(text) = arguments["description"].as_str() {
            self.labels.insert(task, clip(split_label(text).0.unwrap_or(text), 24));
            clip(text.lines().next().unwrap_or_default(), 72)
        } else if let Ok(todos) = Vec::<Todo>::deserialize(&arguments["todos"]) {
            let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
            let current = todos.iter().find(|todo| todo.status == TodoStatus::InProgress);
            format!("{done}/{} {}", todos.len(), current.map_or("", |todo| &todo.content))
        } else {
            arguments["file_path"].as_str().or(arguments["path"].as_str()).unwrap_or_default().to_owned()
        };
        say(clip(&format!("{} {subject}", call.name()), 100));
    }

    /// Such as `REQ-001 › security`: the requirement, then the expert's subgraph or else the node.
    fn place(&self, source: &Namespace, task: &TaskInfo) -> String {
        let mut outwards = std::iter::successors(Some(source.clone()), Namespace::parent);
        let label = outwards.find_map(|graph| self.labels.get(&graph.task()?)).map_or("?", String::as_str);
        format!("{label} › {}", source.path().get(1).map_or(task.node.as_str(), String::as_str))
    }
}
