//! Checking a draft, and resolving its names.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::panic::Location;
use std::sync::Arc;

use super::builder::{Draft, Link};
use crate::command::RawCommand;
use crate::erased::Erased;
use crate::limits::MAX_GRAPH_DEPTH;
use crate::node::{NodeSpec, Policies};
use crate::outline::Outline;
use crate::state::{Migrations, Schema};
use crate::storage::Shape;
use crate::task::{Branch, Call, Join, NodeFn, PayloadCodec, Plan, PlanNode, START_NODE, find_node};
use crate::{END, Error, ErrorKind, Result, START, State, Update};

pub(super) fn compile<S: State>(mut draft: Draft) -> Result<Plan> {
    let mut mistakes = Vec::new();
    let migrations = Migrations::new(std::mem::take(&mut draft.migrations), &mut mistakes);
    let schema = Schema::new(std::mem::take(&mut draft.channels), migrations, &mut mistakes);
    let schema = Arc::new(Schema { optional: std::mem::take(&mut draft.optional), ..schema });
    let is_named = draft.name.is_some();
    let name = draft.name.take().unwrap_or_else(|| draft.default_name.unwrap_or("graph").into());
    let outline = Outline::new(&name, &schema, &draft);
    if outline.depth() > MAX_GRAPH_DEPTH {
        mistakes.push(format!("its subgraphs are nested more than {MAX_GRAPH_DEPTH} deep; flatten some"));
    }

    let mut linker = Linker { nodes: vec![start_node::<S>(&schema)], joins: Vec::new(), mistakes };
    draft.nodes.sort_by(|a, b| a.name.cmp(&b.name));
    draft.nodes.iter().for_each(|spec| linker.add_node(spec, &draft.defaults, &schema));
    for spec in &draft.nodes {
        for target in &spec.routes_to {
            linker.target(target, format_args!("a command of `{}`", spec.name), spec.added_at);
        }
    }
    if !draft.links.iter().any(|(link, _)| link.leaves_start()) {
        linker.mistakes.push("nothing leaves START; add an edge or a branch from it".to_owned());
    }
    draft.links.into_iter().for_each(|(link, at)| linker.add_link(link, at));

    let Linker { nodes, joins, mistakes } = linker;
    if !mistakes.is_empty() {
        let count =
            if mistakes.len() == 1 { "a mistake".to_owned() } else { format!("{} mistakes", mistakes.len()) };
        return Err(Error::new(
            ErrorKind::Compile,
            format!("graph `{name}` has {count}:\n- {}", mistakes.join("\n- ")),
        ));
    }
    let shape =
        serde_json::to_string(&outline).map_err(|error| Error::new(ErrorKind::Encode, error.to_string()))?;
    Ok(Plan {
        name,
        is_named,
        initial: Arc::new(S::initial(&schema)),
        schema,
        nodes,
        joins,
        admit: draft.admit,
        on_open: draft.on_open,
        attached: draft.attached,
        may_run: draft.may_run.into_iter().map(|graph| (graph.name, graph.plan)).collect(),
        keep_finished: draft.keep_finished,
        input_payload: |writes| Erased::new(S::Update::from(Update::from(writes))),
        outline,
        shape: Shape::new(shape),
        kept: Default::default(),
    })
}

fn start_node<S: State>(schema: &Arc<Schema>) -> PlanNode {
    let run: NodeFn = Arc::new(|call: Call| {
        let input = call.payload.map(Erased::take::<S::Update>).transpose();
        Box::pin(std::future::ready(
            input.map(|input| RawCommand::writing(input.unwrap_or_default().into().writes)),
        ))
    });
    PlanNode { payload: Some(PayloadCodec::of_input::<S>(schema)), ..unlinked(START, run) }
}

fn unlinked(name: &str, run: NodeFn) -> PlanNode {
    PlanNode {
        name: name.into(),
        run,
        child: None,
        payload: None,
        needs_payload: false,
        defer: false,
        wire_name: None,
        break_before: false,
        break_after: false,
        edges: Vec::new(),
        joins: Vec::new(),
        branches: Vec::new(),
    }
}

type Line = &'static Location<'static>;

struct Linker {
    nodes: Vec<PlanNode>,
    joins: Vec<Join>,
    mistakes: Vec<String>,
}

impl Linker {
    fn mistake(&mut self, what: impl Display, at: Line) {
        self.mistakes.push(format!("{what} ({}:{})", at.file(), at.line()));
    }

    /// Nodes come sorted by name.
    fn add_node(&mut self, spec: &NodeSpec, defaults: &Policies, schema: &Schema) {
        let (name, at) = (&spec.name, spec.added_at);
        if [START, END, ""].contains(&name.as_str()) {
            return self.mistake(format_args!("a node cannot be named `{name}`"), at);
        }
        if self.nodes.last().is_some_and(|last| last.name == *name) {
            return self.mistake(format_args!("node `{name}` is added twice"), at);
        }
        if let Some(made) = &spec.default_payload
            && spec.payload.as_ref().is_none_or(|taken| taken.type_id != made.type_id)
        {
            let made = made.type_name;
            self.mistake(
                format_args!("the default payload of `{name}` is a `{made}`, which it does not take"),
                at,
            );
        }
        let mut hooks = BTreeSet::new();
        for hook in spec.hooks.names().filter(|hook| !hooks.insert(*hook)) {
            self.mistake(format_args!("node `{name}` has two hooks named `{hook}`"), at);
        }
        for inner in
            spec.child.iter().filter(|_| spec.shares_channels).flat_map(|child| &child.schema.channels)
        {
            if let Some((_, outer)) = schema.find(&inner.name)
                && (inner.can_take_from_parent() || inner.can_give_to_parent())
                && outer.ops.data_types() != inner.ops.data_types()
            {
                let (channel, outer, inner) = (&inner.name, outer.traits.type_name, inner.traits.type_name);
                self.mistake(
                    format_args!("channel `{channel}` is `{outer}` here but `{inner}` in subgraph `{name}`"),
                    at,
                );
            }
        }
        self.nodes.push(PlanNode {
            child: spec.child.clone(),
            payload: spec.payload.clone(),
            needs_payload: spec.needs_payload,
            defer: spec.defer,
            wire_name: spec.wire_name,
            ..unlinked(name, spec.assemble(defaults))
        });
    }

    fn add_link(&mut self, link: Link, at: Line) {
        match link {
            Link::Edge { from, to } => {
                let what = format!("the edge from `{from}` to `{to}`");
                if let (Some(from), Some(to)) =
                    (self.source(&from, &what, at), self.plain_target(&to, &what, at))
                {
                    self.nodes[from as usize].edges.push(to);
                }
            }
            Link::Join { from, to } => {
                let what = format!("the join into `{to}`");
                if from.is_empty() {
                    self.mistake(format_args!("{what} has no sources"), at);
                }
                let sources: BTreeSet<_> =
                    from.iter().filter_map(|from| self.source(from, &what, at)).collect();
                if let Some(target) = self.plain_target(&to, &what, at) {
                    for (place, &source) in sources.iter().enumerate() {
                        self.nodes[source as usize].joins.push((self.joins.len(), place));
                    }
                    self.joins.push(Join { sources: sources.into_iter().collect(), target });
                }
            }
            Link::Branch { from, targets, router } => {
                let what = format!("the branch from `{from}`");
                let source = self.source(&from, &what, at);
                let targets = targets.iter().map(|to| (to.into(), self.target(to, &what, at))).collect();
                if let Some(source) = source {
                    self.nodes[source as usize].branches.push(Branch { targets, router });
                }
            }
            Link::Breakpoint { nodes, before } => {
                for name in nodes {
                    match find_node(&self.nodes, &name).filter(|&node| node != START_NODE) {
                        Some(node) if before => self.nodes[node as usize].break_before = true,
                        Some(node) => self.nodes[node as usize].break_after = true,
                        None => {
                            self.mistake(format_args!("a breakpoint names the unknown node `{name}`"), at)
                        }
                    }
                }
            }
        }
    }

    fn source(&mut self, name: &str, what: impl Display, at: Line) -> Option<u32> {
        if name == END {
            self.mistake(format_args!("{what} starts at END, which nothing can leave"), at);
            return None;
        }
        self.known(name, what, at)
    }

    /// `None` for the end, too.
    fn target(&mut self, name: &str, what: impl Display, at: Line) -> Option<u32> {
        match name {
            END => None,
            START => {
                self.mistake(format_args!("{what} leads to START, which nothing can enter"), at);
                None
            }
            _ => self.known(name, what, at),
        }
    }

    /// A target that is reached without a payload.
    fn plain_target(&mut self, name: &str, what: &str, at: Line) -> Option<u32> {
        let node = self.target(name, what, at)?;
        if self.nodes[node as usize].needs_payload {
            let remedy = "send to it from a branch, or give it a `default_payload`";
            self.mistake(format_args!("{what} brings no payload, but `{name}` takes one; {remedy}"), at);
        }
        Some(node)
    }

    fn known(&mut self, name: &str, what: impl Display, at: Line) -> Option<u32> {
        let node = find_node(&self.nodes, name);
        if node.is_none() {
            self.mistake(format_args!("{what} names the unknown node `{name}`"), at);
        }
        node
    }
}
