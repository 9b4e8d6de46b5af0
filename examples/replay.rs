//! Record an agent's run, change its prompt, and find the difference offline.
//!
//! `cargo run --example replay`

use deep_harness::{Agent, Recording, Tool, ToolContext};
use deep_models::{ChatModel, Message, ScriptedModel, ToolCall};
use graph_checkpoint::Sqlite;
use graph_core::{Archive, Channels, NodeResult, Thread};
use serde_json::json;

const PROMPT: &str = "You handle refunds.\nRefund up to $50 without asking.\nBe brief.";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    /// The amount, in dollars.
    dollars: u32,
}

async fn refund(Refund { dollars }: Refund, _: ToolContext) -> NodeResult<String> {
    println!("  (paying ${dollars})");
    Ok(format!("Refunded ${dollars}."))
}

fn ticket(
    model: impl ChatModel + 'static,
    prompt: &str,
    sqlite: &Sqlite,
) -> anyhow::Result<Thread<Channels>> {
    let agent = Agent::builder(model)
        .system_prompt(prompt)
        .tool(Tool::new("refund", "Pays money back to the customer.", refund))
        .checkpointer(sqlite.clone());
    Ok(agent.build()?.thread("ticket-1"))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("tickets.db");

    println!("Record a run:");
    let model = ScriptedModel::new([
        Message::assistant("").with_tool_call(ToolCall::new("1", "refund", json!({ "dollars": 40 }))),
        Message::assistant("Your $40 is on its way."),
    ]);
    let sqlite = Sqlite::open(&database).await?;
    let outcome = ticket(model, PROMPT, &sqlite)?.run(Agent::input("My $40 kettle leaks.")).await?;
    println!("  {}", Agent::answer(&outcome.state).unwrap_or_default());
    sqlite.close().await?;

    // From here on the file is read-only, and the model is a stand-in that cannot be called.
    let sqlite = Sqlite::builder(&database).read_only(true).open().await?;
    let recording = Recording::read(&Archive::new(sqlite.clone()), "ticket-1").await?;
    let stand_in = &recording.models()[0];

    for (title, prompt) in
        [("the same code", PROMPT), ("a lower limit", PROMPT.replace("$50", "$20").as_str())]
    {
        println!("Replay it with {title}:");
        let replayed = ticket(stand_in.clone(), prompt, &sqlite)?.replay().await?;
        match replayed.difference {
            None => println!("  It matches: {}", Agent::answer(&replayed.state).unwrap_or_default()),
            Some(difference) => println!("  It differs {difference}"),
        }
    }
    Ok(())
}
