//! The calls of nested graphs, and which step and task made each.

use graph_checkpoint::langgraph::LinkRow;
use serde_json::Value;

use super::step::Task;

/// The checkpoints of one call of a graph. They are consecutive in their namespace.
#[derive(Default)]
pub(super) struct Call {
    pub namespace: String,
    /// The id before its first, or nothing.
    pub after: String,
    pub first: String,
    pub last: String,
}

/// The id of the checkpoint whose step ran this one's graph.
pub(super) fn enclosing(link: &LinkRow) -> String {
    let metadata: Value = serde_json::from_slice(&link.metadata).unwrap_or_default();
    let outer =
        metadata["parents"].as_object().into_iter().flatten().filter(|(outer, _)| **outer != link.namespace);
    let innermost = outer.max_by_key(|(outer, _)| outer.len());
    innermost.and_then(|(_, id)| id.as_str()).unwrap_or_default().to_owned()
}

/// The node and the task that ran a graph. A subgraph that keeps its state names no task, and a task's later graphs
/// add a number.
pub(super) fn last_level(namespace: &str) -> (&str, Option<&str>) {
    let level = namespace.rsplit('|').find(|level| level.parse::<u64>().is_err()).unwrap_or(namespace);
    level.split_once(':').map_or((level, None), |(node, task)| (node, Some(task)))
}

pub(super) fn caller(namespace: &str, tasks: &[Task]) -> Option<usize> {
    let (node, id) = last_level(namespace);
    let mut of_node = tasks.iter().enumerate().filter(|(_, task)| task.node == node).map(|(place, _)| place);
    let only = of_node.next().filter(|_| id.is_none() || of_node.next().is_none());
    tasks.iter().position(|task| Some(task.id.as_str()) == id).or(only)
}
