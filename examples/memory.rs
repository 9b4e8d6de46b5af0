//! Two kinds of memory. AGENTS.md is a real file that is in every prompt. `/memories/` is in the store, where any
//! thread can read it when it needs to. Run this twice: the second process knows what the first was told.
//!
//! `cargo run --example memory [-- MESSAGE]`

use common::{folder_with, follow, prompt_or, say};
use deep_harness::Agent;
use deep_harness::backend::{CompositeBackend, DiskBackend, StoreBackend};
use deep_models::Model;
use graph_checkpoint::Sqlite;
use graph_core::ThreadId;

const PROMPT: &str = "You help with a garden. Keep the user's preferences in /AGENTS.md. Keep facts about the \
garden in files under /memories/, and look there before you answer a question about it.";

const FIRST_TIME: &str = "Remember that I want metric units. And note that I planted the tomatoes on 12 May.";
const QUESTION: &str = "When did I plant my tomatoes, and how tall will they grow?";

#[tokio::main]
async fn main() -> common::Result {
    let model = Model::from_env()?;
    let folder = folder_with("memory", &[("workspace/AGENTS.md", "# Preferences\n")])?;
    let is_first_time = !folder.join("runs.db").exists();

    let database = Sqlite::open(folder.join("runs.db")).await?;
    let backend = CompositeBackend::new(DiskBackend::new(folder.join("workspace"))?)
        .route("/memories/", StoreBackend::new(["memories"]))?;
    let agent = Agent::deep(model)
        .system_prompt(PROMPT)
        .backend(backend)
        .memory(["/AGENTS.md"])
        .checkpointer(database.clone())
        .store(database.clone())
        .build()?;

    let messages = match prompt_or("") {
        given if !given.is_empty() => vec![given],
        _ if is_first_time => vec![FIRST_TIME.into(), QUESTION.into()],
        _ => vec![QUESTION.into()],
    };
    for message in messages {
        // Each message gets a new thread, so no conversation carries anything over.
        let thread = agent.thread(ThreadId::generate());
        say(format!("\nThread {}\n> {message}", thread.id()));
        follow(thread.run(Agent::input(message))).await?;
    }
    Ok(database.close().await?)
}
