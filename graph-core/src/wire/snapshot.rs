//! A checkpoint and the tasks after it, as JSON.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::LazyState;
use super::from_kept::{self, Shared};
use super::view::View;
use crate::codec::Change;
use crate::record::{Loaded, Progress, Reader, waits_in};
use crate::run::read_state;
use crate::state::make_mut;
use crate::task::Plan;
use crate::{
    Archive, CheckpointId, CheckpointInfo, Interrupt, Namespace, Result, TaskId, Text, ThreadId, Wait,
};

/// A graph at a checkpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JsonSnapshot {
    /// Which checkpoint.
    pub checkpoint: CheckpointInfo,
    /// The channels that are not private. At the newest checkpoint they have the writes of finished tasks.
    pub values: Value,
    /// If you [asked](super::JsonThread::lazily) for it, this stands in for `values`, which is then null.
    #[serde(skip)]
    pub lazy: Option<LazyState>,
    /// The node of each task after it; at the newest checkpoint, of each that is still to run.
    pub next: Vec<Text>,
    /// The tasks of the step after it.
    pub tasks: Vec<TaskState>,
    /// Their unanswered questions, at any depth, in task order.
    pub interrupts: Vec<Interrupt>,
    /// The times and signals that they wait for, at any depth, in task order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<Wait>,
}

/// How far a task has come.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskState {
    /// Its id.
    pub id: TaskId,
    /// Its node.
    pub node: Text,
    /// That node's [name on the wire](crate::Node::wire_name). `None` too in a graph that a task ran by itself.
    #[serde(skip)]
    pub wire_name: Option<&'static str>,
    /// Whether that node is reached only by [sends](crate::Target::send). `false` too in such a graph.
    #[serde(skip)]
    pub is_sent: bool,
    /// Why it failed when it last ran.
    pub error: Option<String>,
    /// Its unanswered questions, at any depth.
    pub interrupts: Vec<Interrupt>,
    /// The times and signals that it waits for, at any depth.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<Wait>,
    /// Once it has finished, its writes to output channels. Once its whole step has, what the reducers made of
    /// them: the items and keys that it put, or the channel's new value.
    pub result: Option<Value>,
    /// The graphs that it ran, in the order in which they started.
    pub nested: Vec<Namespace>,
    /// The newest state of the last of those, if you [asked](super::JsonThread::with_nested) for it.
    pub state: Option<Box<JsonSnapshot>>,
}

/// Reads the snapshots of one request.
pub(super) struct Snapshots<'a> {
    archive: &'a Archive,
    thread: &'a ThreadId,
    root: &'a Arc<Plan>,
    with_nested: bool,
    /// The graph whose values are left unbuilt.
    lazy: Option<&'a Namespace>,
    namespaces: OnceCell<Vec<(Option<TaskId>, Namespace)>>,
}

impl<'a> Snapshots<'a> {
    pub(super) fn new(
        archive: &'a Archive,
        thread: &'a ThreadId,
        root: &'a Arc<Plan>,
        with_nested: bool,
        lazy: Option<&'a Namespace>,
    ) -> Self {
        Self { archive, thread, root, with_nested, lazy, namespaces: OnceCell::new() }
    }

    pub(super) fn newest<'b>(&'b self, namespace: &'b Namespace) -> BoxFuture<'b, Result<JsonSnapshot>> {
        Box::pin(async move {
            let (loaded, shared) = self.load(namespace, None).await?;
            self.describe(loaded, shared, None).await
        })
    }

    pub(super) async fn at(&self, id: &CheckpointId, seems_newest: bool) -> Result<JsonSnapshot> {
        if seems_newest {
            let newest = self.newest(&id.namespace).await?;
            // A run may have gone on since.
            if newest.checkpoint.id == *id {
                return Ok(newest);
            }
        }
        let (loaded, shared) = self.load(&id.namespace, Some(id)).await?;
        self.describe(loaded, shared, Some(self.reader(&id.namespace).step(&id.namespace, id.seq).await?))
            .await
    }

    /// A graph's checkpoint, or its newest.
    async fn load(&self, namespace: &Namespace, at: Option<&CheckpointId>) -> Result<(Loaded, Shared)> {
        // An error is left for the usual load to find.
        if namespace.is_root()
            && self.lazy == Some(namespace)
            && let Ok(Some(found)) = from_kept::read(self.archive, self.thread, self.root, at).await
        {
            return Ok(found);
        }
        let loaded = match at {
            Some(id) => self.reader(namespace).at(id).await?,
            None => self.reader(namespace).require_head(namespace).await?.0,
        };
        Ok((loaded, Shared::new()))
    }

    fn reader(&self, namespace: &Namespace) -> Reader<'a> {
        let reader = self.archive.reader(self.thread);
        self.root.nested(namespace).map_or(reader, |plan| reader.for_schema(&plan.schema))
    }

    /// `past` is how the step after an older checkpoint went, with its changes if it finished.
    async fn describe(
        &self,
        mut loaded: Loaded,
        shared: Shared,
        past: Option<(Progress, Option<Vec<Change>>)>,
    ) -> Result<JsonSnapshot> {
        let (checkpoint, plan) = (loaded.info(), self.root.nested(&loaded.id.namespace));
        let view = match plan {
            Some(plan) => View::of_plan(plan),
            None => View::of_outline(self.archive.outline_of(&loaded).await?, self.root),
        };
        let (progress, changes) = past.as_ref().map_or((&loaded.progress, &None), |(a, b)| (a, b));
        let mut results = changes.as_ref().map(|changes| view.results(changes)).transpose()?;

        let mut tasks = Vec::new();
        for (index, node) in (0..).zip(&checkpoint.next) {
            let id = TaskId::new(&checkpoint.id.namespace, progress.round, index);
            let saved = progress.tasks.get(&index).filter(|_| results.is_none());
            let result = match (&mut results, saved.and_then(|saved| saved.result.as_ref())) {
                (Some(results), _) => Some(results.remove(&index).unwrap_or_default().into()),
                (None, Some((writes, _))) => Some(view.writes(writes)?),
                (None, None) => None,
            };
            let asked = saved.iter().flat_map(|saved| &saved.asked);
            let waits = waits_in(asked.clone().filter(|_| past.is_none()));
            let interrupts =
                asked.filter(|asked| asked.is_question() && progress.is_pending(asked)).cloned().collect();
            let (error, nested) = (saved.and_then(|saved| saved.error.clone()), self.run_by(&id).await?);
            let state = match nested.last().filter(|_| self.with_nested) {
                Some(inner) => Some(Box::new(self.newest(inner).await?)),
                None => None,
            };
            let planned = plan.and_then(|plan| Some(plan.node(plan.find(node)?)));
            let (wire_name, is_sent) = planned.map_or((None, false), |it| (it.wire_name, it.needs_payload));
            tasks.push(TaskState {
                id,
                node: node.clone(),
                wire_name,
                is_sent,
                error,
                interrupts,
                waits,
                result,
                nested,
                state,
            });
        }

        let (values, lazy) = match plan {
            Some(plan) => {
                let is_lazy = self.lazy == Some(&checkpoint.id.namespace);
                if is_lazy {
                    drop_private(plan, &mut loaded);
                }
                let mut state = read_state(plan.clone(), loaded)?;
                for (index, value) in shared {
                    plan.schema.channels[index].ops.set(make_mut(&mut state)?.channel_mut(index)?, value)?;
                }
                let state = LazyState::new(state, plan.schema.clone());
                if is_lazy { (Value::Null, Some(state)) } else { (state.to_json()?, None) }
            }
            None => (view.values(&loaded.rebuilt.values)?, None),
        };
        let to_run = tasks.iter().filter(|task| past.is_some() || task.result.is_none());
        Ok(JsonSnapshot {
            checkpoint,
            values,
            lazy,
            next: to_run.map(|task| task.node.clone()).collect(),
            interrupts: tasks.iter().flat_map(|task| task.interrupts.clone()).collect(),
            waits: tasks.iter().flat_map(|task| task.waits.clone()).collect(),
            tasks,
        })
    }

    async fn run_by(&self, task: &TaskId) -> Result<Vec<Namespace>> {
        let load = || async {
            let nested = self.archive.nested(self.thread).await?;
            let mut by_task: Vec<_> = nested.into_iter().map(|inner| (inner.task(), inner)).collect();
            by_task.sort_by(|a, b| a.0.cmp(&b.0));
            Result::<_>::Ok(by_task)
        };
        let all = self.namespaces.get_or_try_init(load).await?;
        let from_first = &all[all.partition_point(|(by, _)| by.as_ref() < Some(task))..];
        Ok(from_first
            .iter()
            .take_while(|(by, _)| by.as_ref() == Some(task))
            .map(|(_, inner)| inner.clone())
            .collect())
    }
}

/// Private channels can be as large as the rest, so they are decoded only if a migration or a reducer may need them.
fn drop_private(plan: &Plan, loaded: &mut Loaded) {
    if !loaded.progress.has_results() && loaded.header.version == plan.schema.migrations.version() {
        loaded
            .rebuilt
            .values
            .retain(|name, _| plan.schema.find(name).is_none_or(|(_, spec)| !spec.is_private()));
    }
}
