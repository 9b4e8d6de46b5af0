//! A supervisor that splits a compound question among four sub-agents, and streams its answer.
//!
//! `cargo run --example supervisor [-- QUESTION]`

use common::{folder_with, prompt_or, say, say_more, show_tool};
use deep_harness::backend::DiskBackend;
use deep_harness::middleware::{Filesystem, SubAgentSpec, SubAgents};
use deep_harness::web::{SearchProvider, WebSearch};
use deep_harness::{Activity, Agent, AgentEvent, ModelEvent, OutputEvent, Tool, ToolContext, ToolError};
use deep_models::Model;
use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

const QUESTION: &str = "What is the weather in Lisbon, what do three nights at 129.50 cost, what does my \
packing list hold, and when is the Gulbenkian Museum closed?";

const SUPERVISOR: &str = "You supervise specialists, and look nothing up yourself. Hand each part of the \
question to the one that fits, all in one turn. Then give one short answer that covers every part.";

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// The city's English name.
    city: String,
}

/// Sample data, where a real tool would call a service.
async fn weather(place: Place, _: ToolContext) -> NodeResult<&'static str> {
    match place.city.to_lowercase().as_str() {
        "lisbon" => Ok("21 °C and sunny (sample data)"),
        "oslo" => Ok("4 °C with sleet (sample data)"),
        _ => Err(ToolError::new("There is weather only for Lisbon and Oslo.").into()),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Calculation {
    left: f64,
    operation: Operation,
    right: f64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
}

async fn calculate(
    Calculation { left, operation, right }: Calculation,
    _: ToolContext,
) -> NodeResult<String> {
    let result = match operation {
        Operation::Add => left + right,
        Operation::Subtract => left - right,
        Operation::Multiply => left * right,
        Operation::Divide => left / right,
    };
    if result.is_finite() {
        Ok(result.to_string())
    } else {
        Err(ToolError::new("It has no finite result.").into())
    }
}

#[tokio::main]
async fn main() -> common::Result {
    let model = Model::from_env()?;
    let folder = folder_with("supervisor", &[("packing.md", "- passport\n- sun hat\n- walking shoes\n")])?;

    let specialists = [
        SubAgentSpec::new("weather", "Tells the weather in a city.").tool(Tool::new(
            "get_weather",
            "Gets the weather in a city.",
            weather,
        )),
        SubAgentSpec::new("calculator", "Does arithmetic.").tool(Tool::new(
            "calculate",
            "Does one operation on two numbers.",
            calculate,
        )),
        SubAgentSpec::new("files", "Finds and reads the user's files.")
            .middleware(Filesystem::new(DiskBackend::new(folder)?).only_tools(["ls", "read_file", "grep"])),
        SubAgentSpec::new("web", "Looks up anything else on the web.")
            .tool(WebSearch::from_env(SearchProvider::Tavily)?.build()?),
    ];
    // A plain agent has only what it is given, so its one tool is `task`.
    let supervisor = Agent::builder(model.clone())
        .system_prompt(SUPERVISOR)
        .middleware(SubAgents::new(specialists).with_default_model(model))
        .build()?;

    let mut events = supervisor.run(Agent::input(prompt_or(QUESTION))).stream(AgentEvent::modes());
    while let Some(event) = events.next().await {
        let Some(event) = AgentEvent::of(&event) else { continue };
        match &event.activity {
            // The sub-agents' text is in this stream too. `agent` is empty for the supervisor's own.
            Activity::Output(OutputEvent::Text { text, .. }) if event.agent.is_empty() => say_more(text),
            Activity::Model(ModelEvent::Finished { .. }) if event.agent.is_empty() => say(""),
            // A retry starts its text afresh.
            Activity::Model(ModelEvent::Failed { code, .. }) => say(format!(" [{code}]")),
            _ => show_tool(&event),
        }
    }
    events.outcome().await?;
    Ok(())
}
