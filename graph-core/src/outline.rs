//! A graph's shape as plain data: what drawings show, and what is stored beside its threads.
//!
//! Get one from [`Graph::outline`](crate::Graph::outline) or, without the graph's code, from
//! [`Archive::outline`](crate::Archive::outline).

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{START, Text};

/// A graph's channels, nodes and edges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outline {
    /// The graph's name.
    pub name: Text,
    /// Its channels, private ones too.
    pub channels: Vec<OutlineChannel>,
    /// Its nodes, without [`START`] and [`END`](crate::END).
    pub nodes: Vec<OutlineNode>,
    /// The edges that were declared. A node without any simply ends its path.
    pub edges: Vec<OutlineEdge>,
}

/// A channel in an [`Outline`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutlineChannel {
    /// Its name.
    pub name: Text,
    /// Its reducer's name as in `#[reducer(..)]`, or `custom`.
    pub reducer: Text,
    /// Its [kind tag](crate::Channel::kind).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Text>,
    /// Whether input may write it.
    pub input: bool,
    /// Whether it is part of the output.
    pub output: bool,
    /// Whether checkpoints hold it.
    pub saved: bool,
}

impl OutlineChannel {
    /// Whether it is hidden from clients.
    pub fn is_private(&self) -> bool {
        !self.input && !self.output
    }
}

/// A node in an [`Outline`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutlineNode {
    /// Its name.
    pub name: Text,
    /// Whether it waits until nothing else is left to run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defer: bool,
    /// The graph that it runs, if it is a subgraph.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<Outline>,
}

/// An edge in an [`Outline`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutlineEdge {
    /// A node, or [`START`].
    pub from: Text,
    /// A node, or [`END`](crate::END).
    pub to: Text,
    /// When it is taken.
    pub kind: EdgeKind,
}

/// When an edge is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EdgeKind {
    /// Each time that its source has run.
    Always,
    /// Once all sources of its join have run.
    Join,
    /// When a branch or a command chooses it.
    Conditional,
}

impl Outline {
    /// How many levels of subgraphs it has.
    pub(crate) fn depth(&self) -> usize {
        self.nodes
            .iter()
            .filter_map(|node| node.graph.as_ref())
            .map(|child| child.depth() + 1)
            .max()
            .unwrap_or(0)
    }

    pub(crate) fn unreachable(&self) -> Vec<&str> {
        let mut targets = HashMap::<&str, Vec<&str>>::new();
        for edge in &self.edges {
            targets.entry(&edge.from).or_default().push(&edge.to);
        }
        let (mut reached, mut next) = (HashSet::new(), vec![START]);
        while let Some(name) = next.pop() {
            reached.insert(name);
            next.extend(targets.remove(name).unwrap_or_default());
        }
        self.nodes.iter().map(|node| node.name.as_str()).filter(|name| !reached.contains(name)).collect()
    }
}
