//! A graph's shape as plain data: what drawings show, and what is stored beside its threads.

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};
use serde::{Deserialize, Serialize};

use super::builder::{Draft, Link};
use crate::state::Schema;
use crate::{START, Text};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub name: Text,
    pub channels: Vec<OutlineChannel>,
    pub nodes: Vec<OutlineNode>,
    pub edges: Vec<OutlineEdge>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OutlineChannel {
    pub name: Text,
    pub reducer: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Text>,
    pub input: bool,
    pub output: bool,
    pub saved: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OutlineNode {
    pub name: Text,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defer: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<Outline>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OutlineEdge {
    pub from: Text,
    pub to: Text,
    pub kind: EdgeKind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EdgeKind {
    Always,
    Join,
    /// A branch or a command may take it.
    Conditional,
}

impl Outline {
    pub(super) fn new(name: &Text, schema: &Schema, draft: &Draft) -> Self {
        let channels = schema.channels.iter().map(|spec| OutlineChannel {
            name: spec.name.as_ref().into(),
            reducer: spec.traits.name.into(),
            kind: spec.options.kind.map(Text::from),
            input: spec.options.input,
            output: spec.options.output,
            saved: spec.options.saved,
        });
        let nodes = draft.nodes.iter().map(|spec| OutlineNode {
            name: spec.name.clone(),
            defer: spec.defer,
            graph: spec.child.as_ref().map(|child| child.outline.clone()),
        });
        let mut edges = Vec::new();
        let mut add =
            |from: &str, to: &str, kind| edges.push(OutlineEdge { from: from.into(), to: to.into(), kind });
        for (link, _) in &draft.links {
            match link {
                Link::Edge { from, to } => add(from, to, EdgeKind::Always),
                Link::Join { from, to } => from.iter().for_each(|from| add(from, to, EdgeKind::Join)),
                Link::Branch { from, targets, .. } => {
                    targets.iter().for_each(|to| add(from, to, EdgeKind::Conditional))
                }
                Link::Breakpoint { .. } => {}
            }
        }
        for spec in &draft.nodes {
            spec.routes_to.iter().for_each(|to| add(&spec.name, to, EdgeKind::Conditional));
        }
        Self { name: name.clone(), channels: channels.collect(), nodes: nodes.collect(), edges }
    }

    /// How many levels of subgraphs it has.
    pub(super) fn depth(&self) -> usize {
        self.nodes
            .iter()
            .filter_map(|node| node.graph.as_ref())
            .map(|child| child.depth() + 1)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn unreachable(&self) -> Vec<&str> {
        let graph: DiGraphMap<&str, ()> = self.edges.iter().map(|edge| (&*edge.from, &*edge.to)).collect();
        let reached: std::collections::HashSet<_> = Dfs::new(&graph, START).iter(&graph).collect();
        self.nodes.iter().map(|node| node.name.as_str()).filter(|name| !reached.contains(name)).collect()
    }
}
