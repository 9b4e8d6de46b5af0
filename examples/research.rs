//! A research agent: it hands questions to sub-agents that search the web, and writes a report with sources.
//!
//! `cargo run --example research [-- QUESTION]`

use anyhow::Context;
use common::{folder_with, follow, prompt_or, say};
use deep_harness::Agent;
use deep_harness::backend::{Files, MemoryBackend};
use deep_harness::middleware::{ModelCallLimit, SubAgentSpec, ToolCallLimit};
use deep_harness::web::{SearchProvider, WebSearch};
use deep_models::Model;

const LEAD: &str = "You lead a piece of research. Split the question into at most three parts, and hand each to \
a `researcher`, all in one turn. Then write /report.md: the answer first, and the findings after it. Mark each \
claim with a number, as in [1], and end with a section `## Sources` that gives each number's title and URL. Cite \
only pages that a researcher named.";

const RESEARCHER: &str = "Search the web for the answer to one question. Reply with the facts that you found, \
each with the title and URL of its page. Say so where pages disagree, or where you found nothing.";

#[tokio::main]
async fn main() -> common::Result {
    let model = Model::from_env()?;

    // Search results are long. They stay in the researcher's conversation, and the lead gets only its reply.
    let researcher = SubAgentSpec::new("researcher", "Answers one question from the web, with sources.")
        .system_prompt(RESEARCHER)
        .tool(WebSearch::from_env(SearchProvider::Tavily)?.build()?)
        .middleware(ToolCallLimit::of("internet_search").per_run(4));

    // An agent that reads the web gets no real files. The program saves the one that it wants.
    let files = MemoryBackend::new();
    let agent = Agent::deep(model)
        .system_prompt(LEAD)
        .backend(files.clone())
        .subagent(researcher)
        .without_general_purpose()
        .middleware(ModelCallLimit::new().per_run(20))
        .build()?;

    let saved = folder_with("research", &[])?.join("report.md");
    let question =
        prompt_or("How do sodium-ion batteries compare with lithium-ion ones for storage at home?");
    follow(agent.run(Agent::input(question))).await?;

    let report = Files::outside_run(files).read_text("/report.md", 1 << 20).await;
    std::fs::write(&saved, report.context("the agent wrote no report; try a stronger model")?)?;
    say(format!("The report is in {}.", saved.display()));
    Ok(())
}
