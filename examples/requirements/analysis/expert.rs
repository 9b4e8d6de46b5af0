//! One expert, as a subgraph: it thinks and uses its tools in turn, until it has its findings.

use std::sync::Arc;

use deep_models::{Message, ToolChoice};
use graph_core::{Command, Context, Graph, List, Map, Node, NodeResult, START, State, StateGraph, Text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Note, model, tools};
use crate::rules::{Expert, Finding};
use crate::text::count;

const MAX_TOOL_ROUNDS: u32 = 3;

const FORM: &str = r#"Then reply with only
{"findings": [{"severity": "low|medium|high", "risk": "...", "quote": "...", "remedy": "..."}]}.
Copy each quote word for word from the requirement. An empty list is a fine answer."#;

/// The first three channels are the parent's too, which is all the wiring that a subgraph needs.
#[derive(Clone, Default, State)]
pub(super) struct Consultation {
    text: Text,
    objections: Map<String>,
    #[reducer(merge)]
    findings: Map<Vec<Finding>>,
    #[reducer(append)]
    messages: List<Message>,
    #[reducer(sum)]
    tool_rounds: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Opinion {
    findings: Vec<Finding>,
}

pub(super) fn graph(expert: &'static Expert) -> graph_core::Result<Graph<Consultation>> {
    StateGraph::new()
        .add_node(
            Node::new("think", move |state, context| think(expert, state, context)).routes_to(["tools"]),
        )
        .node("tools", move |state, context| use_tools(expert, state, context))
        .edge(START, "think")
        .edge("tools", "think")
        .compile()
}

async fn think(
    expert: &Expert,
    state: Arc<Consultation>,
    context: Context,
) -> NodeResult<Command<Consultation>> {
    let Expert { name, concern, tool, .. } = expert;
    let instructions = format!(
        "You are the {name} expert, and review a requirement for {concern}. Call `{tool}` first. {FORM}"
    );
    let mut messages = vec![Message::user(&state.text)];
    if let (Some(earlier), Some(objection)) = (state.findings.get(name), state.objections.get(name)) {
        messages.push(Message::assistant(serde_json::json!({ "findings": earlier }).to_string()));
        messages.push(Message::user(format!("Send all your findings again, with this mended:\n{objection}")));
    }
    messages.extend(state.messages.iter().cloned());

    let may_use_tools = state.tool_rounds < MAX_TOOL_ROUNDS;
    let request = model::request(&instructions, messages)
        .with_tools(tools::specs(expert))
        .with_tool_choice(if may_use_tools { ToolChoice::Auto } else { ToolChoice::None });
    let opinion: Option<Opinion> = match model::call(&context, request).await? {
        Some(reply) if may_use_tools && !reply.tool_calls().is_empty() => {
            return Ok(Command::new(Consultation::update().messages([reply])).goto("tools"));
        }
        Some(reply) => model::parse(&context, &reply, "using the rules").await,
        None => None,
    };
    let findings = opinion.map_or_else(|| expert.check(&state.text), |opinion| opinion.findings);
    context.emit(Note::Progress(count(findings.len(), "finding"))).await;
    Ok(Command::new(Consultation::update().findings([(*name, findings)])))
}

async fn use_tools(
    expert: &Expert,
    state: Arc<Consultation>,
    context: Context,
) -> NodeResult<ConsultationUpdate> {
    let mut results = Vec::new();
    for call in state.messages.last().map(Message::tool_calls).unwrap_or_default() {
        context.emit(Note::Progress(format!("calls {}", call.name()))).await;
        results.push(tools::run(expert, call, &state.text));
    }
    Ok(Consultation::update().messages(results).tool_rounds(1))
}
