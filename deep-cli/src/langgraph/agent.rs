//! The threads of LangChain's `create_agent` and of deepagents, which go on in an agent here.
//!
//! Their checkpoints keep Python's node names. One that stopped in the middle of a turn gets a further checkpoint,
//! with the tasks that an agent here would have at that point.

use std::sync::Arc;

use deep_harness::{ApprovalRequest, ResumePoint};
use graph_core::{Result, START};
use serde_json::{Value, json};

use super::report::Remarks;
use super::step::{Row, Step, Task};
use super::values::{Content, Form, Held, Part, raw};

/// What has made a graph.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Maker {
    LangGraph,
    LangChain,
    DeepAgents,
}

impl Maker {
    /// Of the graph whose newest checkpoint this is.
    pub(super) fn of(newest: &Row) -> Result<Self> {
        let nodes = newest.nodes()?;
        let hooks = [".before_agent", ".before_model", ".after_model", ".after_agent"];
        let is_hook = |node: &String| hooks.iter().any(|hook| node.ends_with(hook));
        // A graph's metadata can be that of an agent around it.
        if !nodes.iter().all(|node| node == "model" || node == "tools" || is_hook(node)) {
            return Ok(Self::LangGraph);
        }
        Ok(match newest.metadata["ls_integration"].as_str() {
            Some("deepagents") => Self::DeepAgents,
            _ if nodes.iter().any(|node| node.starts_with("PatchToolCallsMiddleware.")) => Self::DeepAgents,
            Some("langchain_create_agent") => Self::LangChain,
            _ if nodes.iter().any(is_hook) => Self::LangChain,
            _ => Self::LangGraph,
        })
    }

    pub(super) fn is_agent(self) -> bool {
        self != Self::LangGraph
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::LangGraph => "langgraph",
            Self::LangChain => "langchain",
            Self::DeepAgents => "deepagents",
        }
    }
}

/// The checkpoint from which an agent here goes on with an unfinished step, and the scope of its tasks' questions.
/// `None` if it needs none, or cannot go on.
pub(super) fn resume_point(step: &Step, remarks: &mut Remarks) -> Result<Option<(Step, String)>> {
    let Some(first) = step.tasks.first().filter(|task| task.node != START) else { return Ok(None) };
    let Some((point, tasks)) = plan(step, first) else {
        remarks.add(format!(
            "it stopped in `{}`, where an agent here cannot go on; send it a new message",
            first.node
        ));
        return Ok(None);
    };
    let ResumePoint { channel: (name, value), tasks: planned, question_scope, .. } = point;
    let mut renamed = Vec::new();
    for ((node, payload), task) in planned.into_iter().zip(tasks) {
        let payload = payload.as_ref().map(raw).transpose()?;
        renamed.push(Task { node: node.into(), payload, routes: Vec::new(), targets: Vec::new(), ..task });
    }
    let held = Held {
        name: name.as_str().into(),
        form: Form::Plain,
        content: Content::Whole(Part::new(&value, None)?),
    };
    let mut values = step.values.clone();
    // No channel of LangGraph's has a colon there, so this cannot take the place of one.
    values.held.insert(format!(":{name}"), Arc::new(held));
    Ok(Some((step.forked(renamed, values), question_scope)))
}

fn plan(step: &Step, first: &Task) -> Option<(ResumePoint, Vec<Task>)> {
    if step.tasks.iter().all(|task| task.node == "tools" && !task.calls.is_empty()) {
        let mut calls = Vec::new();
        for task in &step.tasks {
            let ids: Option<Vec<&str>> = task.calls.iter().map(|call| call["id"].as_str()).collect();
            calls.push((ids?, !task.questions.is_empty()));
        }
        return Some((ResumePoint::in_tools(&step.values.last_reply()?, &calls)?, step.tasks.clone()));
    }
    // The task runs again here even if it had finished, since its step had not.
    let mut task = Task { id: first.id.clone(), error: first.error.clone(), ..Task::default() };
    let asked: Vec<&Value> = step.tasks.iter().flat_map(|task| &task.questions).collect();
    let is_before_model = first.node == "model" || first.node.contains(".before_");
    let point = match (&asked[..], step.values.last_reply()) {
        ([], Some(reply)) if !is_before_model => ResumePoint::before_tools(&reply, None),
        ([], _) => ResumePoint::before_model(),
        ([question], Some(reply)) if first.node.ends_with(".after_model") => {
            let request: ApprovalRequest = serde_json::from_value(question["value"].clone()).ok()?;
            task.questions.push(json!({ "value": request }));
            ResumePoint::before_tools(&reply, Some(request))
        }
        _ => return None,
    };
    Some((point, vec![task]))
}
