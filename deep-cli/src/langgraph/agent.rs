//! The threads of LangChain's `create_agent` and of deepagents, which go on in an agent here.
//!
//! Their checkpoints keep Python's node names. One that stopped in the middle of a turn gets a further checkpoint,
//! with the tasks that an agent here would have at that point.

use std::collections::BTreeMap;
use std::sync::Arc;

use deep_harness::{ApprovalRequest, EditedAction, ResumePoint};
use deep_models::{Message, ToolCall};
use graph_core::{Result, START};
use serde_json::{Value, json};

use super::convert::{Converter, SET_ASIDE};
use super::report::Remarks;
use super::row::Row;
use super::step::{Step, Task};
use super::values::{Content, Form, Held, Part, Values, raw};

/// Where LangChain keeps what a person has put in the place of a call. The reply still has the call as it was made.
const EDITS: &str = "hitl_edited_tool_calls";
const DECISIONS: [&str; 4] = ["approve", "edit", "reject", "respond"];

/// Where an agent here goes on, and a task for each of that point's.
type Plan = (ResumePoint, Vec<Task>);

/// An entry of an approval's `action_requests`, and the same one of its `review_configs`.
type Waiting = (Value, Value);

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

/// Names the channels that an agent here passes over. Those that start with `_` are the middleware's own.
pub(super) fn name_unused_channels(values: &Values, remarks: &mut Remarks) {
    for (name, _) in values.held.iter().filter(|(_, held)| held.name.starts_with(SET_ASIDE)) {
        if name == "_summarization_event" {
            remarks.add(
                "its summary is not used; the agent gets the whole conversation, and summarizes it anew",
            );
        } else if !name.starts_with('_') && name != EDITS {
            remarks.add(format!(
                "an agent here passes over its channel `{name}`; if yours declares it, give `--keep-channel {name}`"
            ));
        }
    }
}

/// The checkpoint from which an agent here goes on with an unfinished step, and the scope of its tasks' questions.
/// `None` if it needs none, or cannot go on. `delegating` has the places of the tasks that ran a sub-agent.
pub(super) fn resume_point(
    step: &Step,
    delegating: &[usize],
    converter: &mut Converter<'_>,
) -> Result<Option<(Step, String)>> {
    let Some(first) = step.tasks.first().filter(|task| task.node != START) else { return Ok(None) };
    let is_in_tools = step.tasks.iter().all(|task| task.node == "tools" && !task.calls.is_empty());
    let waiting: Vec<Waiting> = step.tasks.iter().filter_map(waiting_call).collect();
    let mut values = step.values.clone();
    let plan = if !is_in_tools {
        around_model(step, first, converter.remarks)
    } else if waiting.is_empty() {
        in_tools(step, delegating, converter.remarks)
    } else {
        // An agent here asks before any call of a turn runs. A tool's task would take any answer for a yes.
        converter.remarks.add("its approvals, which were asked call by call, became one request");
        values = step.settled(converter)?;
        let stopped = step.tasks.iter().filter(|task| !task.questions.is_empty());
        let stopped: Vec<&Value> = stopped.flat_map(|task| &task.calls).collect();
        review(&values, waiting, |call| stopped.iter().any(|it| it["id"] == call.id()), Task::default())
    };
    let Some((point, tasks)) = plan else {
        converter.remarks.add(format!(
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
    // No channel of LangGraph's has a colon there, so this cannot take the place of one.
    values.held.insert(format!(":{name}"), Arc::new(held));
    Ok(Some((step.forked(renamed, values), question_scope)))
}

/// The approval that a tool's task waits for, with `interrupt_mode="per_call"`.
fn waiting_call(task: &Task) -> Option<Waiting> {
    let question = task.questions.first().filter(|_| !task.is_finished)?;
    let asked = &question["value"];
    let is_own = |call: &Value| call["id"] == asked["tool_call_id"] && call["name"] == asked["name"];
    if asked["type"] != "tool_approval" || !task.calls.iter().any(is_own) {
        return None;
    }
    let schema = question["response_schema"].to_string();
    let mut allowed = DECISIONS.to_vec();
    allowed.retain(|kind| schema.contains(&format!(r#""const":"{kind}""#)));
    if allowed.is_empty() {
        allowed = vec!["approve", "reject"];
    }
    Some((asked.clone(), json!({ "action_name": asked["name"], "allowed_decisions": allowed })))
}

fn edits(values: &Values) -> Option<BTreeMap<String, EditedAction>> {
    let Some(held) = values.held.get(EDITS) else { return Some(BTreeMap::new()) };
    serde_json::from_str::<Option<_>>(held.content.to_json().ok()?.get()).ok().map(Option::unwrap_or_default)
}

fn in_tools(step: &Step, delegating: &[usize], remarks: &mut Remarks) -> Option<Plan> {
    let (mut calls, mut tasks, mut edits) = (Vec::new(), step.tasks.clone(), edits(&step.values)?);
    for (place, (old, task)) in step.tasks.iter().zip(&mut tasks).enumerate() {
        let ids: Vec<&str> = old.calls.iter().map(|call| call["id"].as_str()).collect::<Option<_>>()?;
        // The decision on a single call is the task's first answer, which must not reach the tool's own question.
        let is_decision =
            |answer: &&Value| answer["type"] == "approve" || answer["edited_action"].is_object();
        let decision = old.answers.first().filter(|_| !old.is_finished).filter(is_decision);
        if let Some(decision) = decision {
            task.answers.remove(0);
            if decision["type"] == "edit" {
                let edit = serde_json::from_value(decision["edited_action"].clone()).ok()?;
                edits.insert((*ids.first()?).to_owned(), edit);
            }
        }
        let has_begun = delegating.contains(&place);
        if !(has_begun || old.is_finished || old.questions.is_empty()) {
            remarks.add(format!(
                "a call of {} waits for an answer; unless its tool or a middleware here asks too, any answer lets it run",
                old.calls.first()?["name"]
            ));
        }
        calls.push((ids, has_begun || decision.is_some()));
    }
    Some((ResumePoint::in_tools(&step.values.last_reply()?, &calls, &edits)?, tasks))
}

/// For a step of the model or of a hook. Its task runs again here even if it had finished, since the step had not.
fn around_model(step: &Step, first: &Task, remarks: &mut Remarks) -> Option<Plan> {
    let task = Task { id: first.id.clone(), error: first.error.clone(), ..Task::default() };
    let asked: Vec<&Value> = step.tasks.iter().flat_map(|task| &task.questions).collect();
    let is_before_model = first.node == "model" || first.node.contains(".before_");
    match asked[..] {
        [] if is_before_model || step.values.last_reply().is_none() => {
            Some((ResumePoint::before_model(), vec![task]))
        }
        // Which calls Python's hooks would have stopped is not stored.
        [] => review(&step.values, Vec::new(), |_| true, task).inspect(|(_, tasks)| {
            if tasks.iter().any(|task| !task.questions.is_empty()) {
                remarks
                    .add("it stopped before its last calls were cleared to run, so they wait for approval");
            }
        }),
        [question] if first.node.ends_with(".after_model") => {
            let actions = question["value"]["action_requests"].as_array()?;
            let configs =
                question["value"]["review_configs"].as_array().filter(|all| all.len() == actions.len())?;
            if !first.answers.is_empty() {
                remarks.add("a decision that LangGraph had not acted on is asked for again");
            }
            // An earlier hook may have had a call edited, which must not run as it was made.
            let edits = edits(&step.values)?;
            let waiting = actions.iter().cloned().zip(configs.iter().cloned()).collect();
            review(&step.values, waiting, |call| edits.contains_key(call.id()), task)
        }
        _ => None,
    }
}

/// Has the last reply's open calls reviewed. Those in `asked` wait for a decision, and those that `must_wait` picks.
/// `None` if something is asked that is no such call, since the call that was meant would then run.
fn review(
    values: &Values,
    mut asked: Vec<Waiting>,
    must_wait: impl Fn(&ToolCall) -> bool,
    mut task: Task,
) -> Option<Plan> {
    let turn: Vec<Message> = values.last_turn()?.collect();
    let (reply, results) = turn.split_first()?;
    let mut waiting = Vec::new();
    for call in reply.tool_calls() {
        let (name, args) = (call.name(), call.sendable_arguments());
        if results.iter().any(|result| result.tool_call_id() == Some(call.id())) {
            continue;
        }
        if let Some(place) =
            asked.iter().position(|(action, _)| action["name"] == name && action["args"] == *args)
        {
            waiting.push(asked.remove(place));
        } else if must_wait(call) {
            let description = format!("`{name}` had not been cleared to run when the thread was imported.");
            waiting.push((
                json!({ "name": name, "args": args, "description": description }),
                json!({ "action_name": name, "allowed_decisions": DECISIONS }),
            ));
        }
    }
    if !asked.is_empty() {
        return None;
    }
    let (actions, configs): (Vec<Value>, Vec<Value>) = waiting.into_iter().unzip();
    let request: ApprovalRequest =
        serde_json::from_value(json!({ "action_requests": actions, "review_configs": configs })).ok()?;
    let request = Some(request).filter(|request| !request.action_requests.is_empty());
    task.questions.extend(request.iter().map(|request| json!({ "value": request })));
    Some((ResumePoint::before_tools(reply, request), vec![task]))
}
