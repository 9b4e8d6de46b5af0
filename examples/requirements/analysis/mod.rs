//! The analysis of one requirement, as a plain typed graph. It knows nothing of agents.
//!
//! ```text
//! triage ─┬─ extract ─ clarify ─ supervisor ─┬─ functional  ─┬─ critic ─ summary
//!         ├─ lookup                          ├─ security    ─┤    │
//!         └─ small_talk                      ├─ performance ─┤    │ sends back,
//!                                            └─ compliance  ─┘ ◄──┘ three times at most
//! ```

mod clarify;
mod critic;
mod expert;
mod extract;
mod model;
mod replies;
mod summary;
mod supervisor;
mod tools;
mod triage;

use graph_core::{Graph, Map, START, State, StateGraph, Text};
use serde::Serialize;

pub(crate) use self::model::Model;
pub(crate) use self::summary::{IMPACT, heading};
use crate::rules::{EXPERTS, Facts, Finding, Intent};

#[derive(Clone, Default, State)]
pub(crate) struct Analysis {
    pub text: Text,
    intent: Intent,
    facts: Facts,
    questions: Vec<String>,
    experts: Vec<String>,
    /// By expert, so that they can write in parallel, and a revision replaces what it revises.
    #[reducer(merge)]
    findings: Map<Vec<Finding>>,
    /// What the critic wants each expert to mend.
    objections: Map<String>,
    #[reducer(sum)]
    times_sent_back: u32,
    summary: Option<String>,
    looked_up: Option<String>,
    small_talk: Option<String>,
}

impl Analysis {
    /// The reply of whichever route answered.
    pub(crate) fn reply(self) -> String {
        self.summary.or(self.looked_up).or(self.small_talk).unwrap_or_default()
    }
}

/// What the stages tell whoever streams the run.
#[derive(Serialize)]
pub(crate) enum Note {
    Progress(String),
    Warning(String),
}

/// Its runs must be [provided](graph_core::Run::provide) with a [`Model`].
pub(crate) fn graph() -> graph_core::Result<Graph<Analysis>> {
    let experts = EXPERTS.map(|expert| expert.name);
    let mut graph = StateGraph::new()
        .name("analysis")
        .node("triage", triage::triage)
        .node("lookup", replies::lookup)
        .node("small_talk", replies::small_talk)
        .node("extract", extract::extract)
        .node("clarify", clarify::clarify)
        .node("supervisor", supervisor::supervise)
        .node("critic", critic::criticise)
        .node("summary", summary::summarise)
        .edge(START, "triage")
        .branch("triage", ["extract", "lookup", "small_talk"], triage::route)
        .edge("extract", "clarify")
        .edge("clarify", "supervisor")
        .branch("supervisor", experts, |analysis| analysis.experts.clone())
        .branch("critic", experts.into_iter().chain(["summary"]), critic::route);
    for expert in EXPERTS {
        graph = graph.subgraph(expert.name, &expert::graph(expert)?).edge(expert.name, "critic");
    }
    graph.compile()
}
