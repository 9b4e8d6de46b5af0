//! A conversation that outgrows its limit. The model gets a summary in the place of the older messages, which go
//! to an archive that it can still read. The thread itself keeps every message.
//!
//! `cargo run --example long_conversation`

use anyhow::Context;
use common::{follow, say};
use deep_harness::middleware::{PRIVATE_FILES, Size, Summarization};
use deep_harness::{Agent, MESSAGES};
use deep_models::Model;

const TURNS: [&str; 7] = [
    "I am planning a week in Japan. My booking code is KX-4471.",
    "I land in Osaka on 3 April. What should I do on the first evening?",
    "I do not eat fish. Which dishes should I look for?",
    "Is Nara worth a day?",
    "How do I get from Kyoto to Tokyo?",
    "Name one quiet garden in Tokyo.",
    "What is my booking code, and what do I not eat?",
];

#[tokio::main]
async fn main() -> common::Result {
    let agent = Agent::deep(Model::from_env()?)
        .system_prompt("You help to plan a trip. Answer in two sentences at most.")
        // Tiny, so that it happens at once. By default it waits until 85% of the model's window is full.
        .summarization(Summarization::new().with_trigger(Size::Messages(8)).with_keep(Size::Messages(3)))
        .checkpointer(graph_checkpoint::Memory::new())
        .build()?;

    let (thread, mut latest) = (agent.thread("trip"), None);
    for turn in TURNS {
        say(format!("\n> {turn}"));
        latest = Some(follow(thread.run(Agent::input(turn))).await?.state);
    }

    let state = latest.context("there were no turns")?;
    let summary = Summarization::summary(&state).context("the model gave no summary")?;
    let (stored, sent) = (state.get(&MESSAGES)?.len(), Summarization::compacted(&state).len());
    say(format!("\nThe thread has {stored} messages. The model gets {sent}, starting with this summary:\n"));
    say(summary.text());

    for (path, archive) in thread.state().await?.state.get(&PRIVATE_FILES)?.iter() {
        say(format!("\nArchived in {path}:\n\n{}", archive.as_text().unwrap_or_default().trim_end()));
    }
    Ok(())
}
