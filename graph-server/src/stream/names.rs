//! Namespaces as clients read them: a segment `name:id` for each level.

use std::collections::BTreeMap;

use graph_core::event::{Event, EventKind, TaskInfo};
use graph_core::{Namespace, TaskId};

use super::calls::{Call, Stage};

/// A graph goes by its own name and the id of the task that ran it. If that task has a name on the wire, the graph goes
/// by that. If it ran during a tool call, its id is the call's, which is how clients tie the two.
#[derive(Default)]
pub(super) struct Names {
    /// The running tasks that have a name on the wire.
    tasks: BTreeMap<TaskId, Naming>,
    /// The graphs that such tasks have run.
    graphs: BTreeMap<Namespace, Naming>,
}

#[derive(Clone)]
struct Naming {
    name: &'static str,
    call: Option<String>,
}

impl Names {
    /// Must see each event before its namespace is named. `call` is what the event says of a tool call.
    pub(super) fn note(&mut self, event: &Event, call: Option<&Call<'_>>) {
        if !self.tasks.is_empty()
            && !self.graphs.contains_key(&event.source)
            && let Some(naming) = event.source.task().and_then(|task| self.tasks.get(&task))
        {
            self.graphs.insert(event.source.clone(), naming.clone());
        }
        match &event.kind {
            EventKind::TaskStarted(task) => {
                self.tasks.extend(task.wire_name.map(|name| (task.id.clone(), Naming { name, call: None })));
            }
            EventKind::TaskEnded(task, _) => drop(self.tasks.remove(&task.id)),
            EventKind::Custom(task, _) => match (self.tasks.get_mut(&task.id), call) {
                (Some(naming), Some(Call { stage: Stage::Started, id, .. })) => {
                    naming.call = Some((*id).to_owned());
                }
                (Some(naming), Some(Call { stage: Stage::Finished | Stage::Failed, .. })) => {
                    naming.call = None
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Outermost first.
    pub(super) fn segments(&self, graph: &Namespace) -> Vec<String> {
        let mut names = graph.path();
        let segment = |level: Namespace| {
            let (own, task) = (names.pop()?, level.task()?);
            let segment = match self.graphs.get(&level) {
                Some(Naming { name, call }) => format!("{name}:{}", call.as_deref().unwrap_or(task.as_str())),
                None => format!("{own}:{task}"),
            };
            // Names and ids can come from a model, and must not end an event's line.
            Some(segment.replace(|c: char| c.is_control() || c == '|', "_"))
        };
        let mut segments: Vec<_> = levels(graph).filter_map(segment).collect();
        segments.reverse();
        segments
    }

    pub(super) fn path(&self, graph: &Namespace) -> String {
        self.segments(graph).join("|")
    }

    /// The call during which this graph was started.
    pub(super) fn call_of(&self, graph: &Namespace) -> Option<&str> {
        self.graphs.get(graph)?.call.as_deref()
    }

    /// The outermost call that this graph is in, at any depth.
    pub(super) fn outermost_call(&self, graph: &Namespace) -> Option<&str> {
        levels(graph).filter_map(|level| self.call_of(&level)).last()
    }
}

/// The graph, and those around it but the root.
fn levels(graph: &Namespace) -> impl Iterator<Item = Namespace> {
    std::iter::successors(Some(graph.clone()), Namespace::parent).take_while(|level| !level.is_root())
}

/// The name that a task has for clients.
pub(super) fn wire_name(task: &TaskInfo) -> &str {
    task.wire_name.unwrap_or(task.node.as_str())
}
