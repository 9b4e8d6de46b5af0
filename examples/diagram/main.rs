//! A skill: a folder of instructions that the model reads only when a task calls for it. This one teaches it to
//! write an Excalidraw diagram.
//!
//! `cargo run --example diagram [-- WHAT TO DRAW]`

mod scene;

use anyhow::Context;
use common::{folder_with, follow, prompt_or, say};
use deep_harness::backend::{CompositeBackend, DiskBackend, Files, MemoryBackend};
use deep_harness::middleware::{FileOperation, ModelCallLimit, Permission};
use deep_harness::{Agent, Tool, ToolContext};
use deep_models::Model;
use graph_core::NodeResult;

const SKILLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/diagram/skills");
const DIAGRAM: &str = "/diagram.excalidraw";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Check {
    /// The diagram's path.
    file_path: String,
}

/// The text of a diagram that is valid.
async fn read_valid(drafts: MemoryBackend, path: &str) -> anyhow::Result<String> {
    let text = Files::outside_run(drafts).read_text(path, 1 << 20).await?;
    scene::check(&text)?;
    Ok(text)
}

/// Its error goes to the model, which can then mend the file.
async fn check(drafts: MemoryBackend, check: Check, _: ToolContext) -> NodeResult<&'static str> {
    read_valid(drafts, &check.file_path).await?;
    Ok("It is valid.")
}

#[tokio::main]
async fn main() -> common::Result {
    let drafts = MemoryBackend::new();
    let checked = drafts.clone();
    // The prompt gets only each skill's name and description. `use_skill` gives the rest.
    let agent = Agent::deep(Model::from_env()?)
        .system_prompt(format!("Save a diagram as {DIAGRAM}."))
        .backend(CompositeBackend::new(drafts.clone()).route("/skills/", DiskBackend::new(SKILLS)?)?)
        .skills(["/skills"])
        .permissions([Permission::deny([FileOperation::Write], ["/skills"])])
        .tool(Tool::new("check_diagram", "Checks an Excalidraw file.", move |args, context| {
            check(checked.clone(), args, context)
        }))
        .middleware(ModelCallLimit::new().per_run(20))
        .build()?;

    let saved = folder_with("diagram", &[])?.join("diagram.excalidraw");
    let task = prompt_or("Draw a browser that calls an API, which reads from a cache and a database.");
    follow(agent.run(Agent::input(task))).await?;

    std::fs::write(&saved, read_valid(drafts, DIAGRAM).await.context("the agent made no valid diagram")?)?;
    say(format!("Open {} in Excalidraw.", saved.display()));
    Ok(())
}
