//! Progress, limits, retries and budgets.

mod arguments;
mod budget;
mod delegation;
mod events;
mod finished_calls;
mod limits;
mod questions;
mod repeats;
mod replay;
mod retry;

use deep_harness::{AgentEvent, ApprovalRequest, error_code};
use deep_models::{ChatRequest, Message, ModelError, ModelErrorKind, ScriptedModel, TokenUsage};
use graph_core::event::{EventKind, Token};
use graph_core::{Channels, Outcome, Result, Run, Thread};
use serde_json::{Value, json};

use crate::stage::calling;

/// Calls `work` for ever. Each reply takes 100 and 10 tokens.
fn busy() -> ScriptedModel {
    ScriptedModel::from_fn(|_| Ok(calling([("work", json!({}))]).with_usage(TokenUsage::new(100, 10))))
}

fn task(agent: &str) -> (&'static str, Value) {
    ("task", json!({ "subagent_type": agent, "description": "Work." }))
}

fn done() -> Message {
    Message::assistant("done")
}

fn outage() -> ModelError {
    ModelError::new(ModelErrorKind::Server, "down")
}

fn last_text(request: &ChatRequest) -> String {
    request.messages.last().unwrap().text().into_owned()
}

#[track_caller]
fn code(result: Result<Outcome<Channels>>) -> String {
    let error = result.expect_err("the run fails");
    error_code(&error).unwrap_or_else(|| panic!("no code: {error}")).to_owned()
}

fn approve(thread: &Thread<Channels>, paused: &Outcome<Channels>) -> Run<Channels> {
    thread.answer(ApprovalRequest::of(&paused.interrupts[0]).unwrap().approve_all())
}

/// The run's events as JSON, each of which must load back equal.
async fn watch(run: Run<Channels>) -> (Vec<Value>, Result<Outcome<Channels>>) {
    let (mut stream, mut events) = (run.stream(AgentEvent::modes()), Vec::new());
    while let Some(event) = stream.next().await {
        // A call is reported whole, when it starts.
        if matches!(event.kind, EventKind::Token(_, Token::Call { .. })) {
            continue;
        }
        let event = AgentEvent::of(&event).unwrap();
        let json = serde_json::to_string(&event).unwrap();
        assert_eq!(serde_json::from_str::<AgentEvent>(&json).unwrap(), event);
        events.push(serde_json::from_str(&json).unwrap());
    }
    (events, stream.outcome().await)
}

/// For each event, those of these fields that it has.
fn lines(events: &[Value], pointers: &[&str]) -> Vec<String> {
    let line = |event: &Value| {
        let values = pointers.iter().filter_map(|pointer| event.pointer(pointer));
        values
            .map(|value| value.as_str().map_or(value.to_string(), str::to_owned))
            .collect::<Vec<_>>()
            .join(" ")
    };
    events.iter().map(line).collect()
}
