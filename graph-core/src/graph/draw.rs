//! Drawings. Nodes get made-up ids, and names appear only in escaped labels, so any name is safe.

use crate::outline::{EdgeKind, Outline};
use crate::{END, START};

/// One statement of a drawing, in neither language yet.
enum Item<'a> {
    Terminal { id: String, label: &'a str },
    Node { id: String, label: String },
    OpenGroup { id: String, label: String },
    CloseGroup,
    Edge { from: Anchor, to: Anchor, kind: EdgeKind },
}

struct Anchor {
    id: String,
    is_group: bool,
}

fn lay_out<'a>(outline: &'a Outline, prefix: &str, items: &mut Vec<Item<'a>>) {
    let anchor = |name: &str| match outline.nodes.iter().position(|node| node.name == name) {
        Some(index) => {
            Anchor { id: format!("{prefix}{index}"), is_group: outline.nodes[index].graph.is_some() }
        }
        None => Anchor {
            id: format!("{prefix}{}", if name == START { "start" } else { "stop" }),
            is_group: false,
        },
    };
    items.push(Item::Terminal { id: anchor(START).id, label: "START" });
    for (index, node) in outline.nodes.iter().enumerate() {
        let id = format!("{prefix}{index}");
        let label = format!("{}{}", node.name, if node.defer { " (deferred)" } else { "" });
        match &node.graph {
            None => items.push(Item::Node { id, label }),
            Some(child) => {
                items.push(Item::OpenGroup { id: id.clone(), label });
                lay_out(child, &format!("{id}_"), items);
                items.push(Item::CloseGroup);
            }
        }
    }
    if outline.edges.iter().any(|edge| edge.to == END) {
        items.push(Item::Terminal { id: anchor(END).id, label: "END" });
    }
    let edges = outline.edges.iter();
    items.extend(edges.map(|edge| Item::Edge {
        from: anchor(&edge.from),
        to: anchor(&edge.to),
        kind: edge.kind,
    }));
}

fn render(outline: &Outline, statement: impl Fn(&Item<'_>) -> String) -> String {
    let mut items = Vec::new();
    lay_out(outline, "n", &mut items);
    let mut depth = 1;
    let lines = items.iter().map(|item| {
        depth -= usize::from(matches!(item, Item::CloseGroup));
        let line = format!("{}{}\n", "    ".repeat(depth), statement(item));
        depth += usize::from(matches!(item, Item::OpenGroup { .. }));
        line
    });
    lines.collect()
}

pub(super) fn mermaid(outline: &Outline) -> String {
    let quoted = |label: &str| {
        let plain = |c: char| c.is_alphanumeric() || " _-.()".contains(c);
        let escaped =
            label.chars().map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) });
        format!("\"{}\"", escaped.collect::<String>())
    };
    let body = render(outline, |item| match item {
        Item::Terminal { id, label } => format!("{id}([{label}])"),
        Item::Node { id, label } => format!("{id}[{}]", quoted(label)),
        Item::OpenGroup { id, label } => format!("subgraph {id} [{}]", quoted(label)),
        Item::CloseGroup => "end".to_owned(),
        Item::Edge { from, to, kind } => {
            let arrow = match kind {
                EdgeKind::Always => "-->",
                EdgeKind::Join => "==>",
                EdgeKind::Conditional => "-.->",
            };
            format!("{} {arrow} {}", from.id, to.id)
        }
    });
    format!("flowchart TD\n{body}")
}

pub(super) fn dot(outline: &Outline) -> String {
    let quoted = |label: &str| {
        let escaped = label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        format!("\"{}\"", escaped.replace(char::is_control, " "))
    };
    let body = render(outline, |item| match item {
        Item::Terminal { id, label } => format!("{id} [label={label} shape=oval];"),
        Item::Node { id, label } => format!("{id} [label={}];", quoted(label)),
        Item::OpenGroup { id, label } => format!("subgraph cluster_{id} {{ label={};", quoted(label)),
        Item::CloseGroup => "}".to_owned(),
        Item::Edge { from, to, kind } => {
            let mut attributes = match kind {
                EdgeKind::Always => vec![],
                EdgeKind::Join => vec!["style=bold".to_owned()],
                EdgeKind::Conditional => vec!["style=dashed".to_owned()],
            };
            // An edge cannot end at a cluster, so it goes to the cluster's start and is clipped at the border.
            let [from, to] = [(from, "ltail"), (to, "lhead")].map(|(Anchor { id, is_group }, clip)| {
                attributes.extend(is_group.then(|| format!("{clip}=cluster_{id}")));
                if *is_group { format!("{id}_start") } else { id.clone() }
            });
            let attributes =
                if attributes.is_empty() { String::new() } else { format!(" [{}]", attributes.join(" ")) };
            format!("{from} -> {to}{attributes};")
        }
    });
    format!("digraph {} {{\n    compound=true;\n    node [shape=box];\n{body}}}\n", quoted(&outline.name))
}
