//! A deep agent whose model works each reply out from the request, so that any process gives the same.

use deep_harness::middleware::SubAgentSpec;
use deep_harness::{Agent, ApprovalRequest, BuildError, Decision, Tool, ToolContext};
use deep_models::{ChatRequest, Message, Role, ScriptedModel, ToolCall, ToolSpec};
use graph_core::{Channels, Interrupt, NodeResult, Result, Update};
use serde_json::{Value, json};

use super::work;

const REPORT: &str = "report";
pub(super) const PARTS: [&str; 2] = ["north", "south"];

/// The main agent hands out two parts. Each sub-agent writes a file and publishes it, which needs approval.
pub fn build() -> Result<Agent, BuildError> {
    Agent::deep(ScriptedModel::from_fn(|request| Ok(reply(request))).without_recording())
        .tools(["measure", "publish"].map(tool))
        .interrupt_on("publish")
        .subagent(SubAgentSpec::new("surveyor", "Surveys one part."))
        .nested()
        .build()
}

/// What starts it.
pub fn input() -> Update<Channels> {
    Agent::input(REPORT)
}

/// Approves all that is asked.
pub fn approve(asked: &Interrupt) -> Result<Value> {
    let calls = asked.question::<ApprovalRequest>()?.action_requests.len();
    Ok(json!({ "decisions": vec![Decision::Approve; calls] }))
}

fn tool(name: &'static str) -> Tool {
    let schema = json!({ "type": "object", "properties": { "what": { "type": "string" } } });
    Tool::from_spec(
        ToolSpec::new(name, "Does as its name says.", schema),
        move |given: Value, _: ToolContext| {
            let result: NodeResult<_> =
                Ok(work(format_args!("{name}-{}", given["what"].as_str().unwrap_or(""))));
            std::future::ready(result)
        },
    )
}

fn reply(request: &ChatRequest) -> Message {
    let by = |role| request.messages.iter().filter(move |message| message.role() == role);
    let job = by(Role::User).next().map(|message| message.text().to_string()).unwrap_or_default();
    let turn = by(Role::Assistant).count();
    let measure = |side| ("measure", json!({ "what": format!("{job}-{turn}-{side}") }));
    let calls = match turn {
        0 | 2 => vec![measure("width"), measure("depth")],
        1 if job == REPORT => {
            PARTS.map(|part| ("task", json!({ "description": part, "subagent_type": "surveyor" }))).into()
        }
        1 => vec![("write_file", json!({ "file_path": format!("/{job}.md"), "content": job }))],
        3 => vec![("publish", json!({ "what": job }))],
        _ => Vec::new(),
    };
    let said = Message::assistant(work(format_args!("model-{job}-{turn}")));
    calls.into_iter().enumerate().fold(said, |said, (index, (name, arguments))| {
        said.with_tool_call(ToolCall::new(format!("{job}-{turn}-{index}"), name, arguments))
    })
}
