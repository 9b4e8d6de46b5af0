//! A database assistant. It queries freely up to a limit, but drops a table or deletes a file only when you say
//! so. Its tools report their progress as they go.
//!
//! `cargo run --example database [-- TASK]`

mod shop;

use common::{folder_with, follow, prompt_or, say, say_more};
use deep_harness::backend::DiskBackend;
use deep_harness::middleware::{Filesystem, ModelCallLimit, ToolCallLimit};
use deep_harness::{ActionRequest, Agent, ApprovalRequest, ApprovalResponse, Decision, Tool, ToolContext};
use deep_models::Model;
use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::shop::{Query, Shop};

const PROMPT: &str = "You look after a shop's database, with the tables customers, orders and orders_2019, and \
its exported files. If something is refused, do not try it again.";

const TASK: &str = "Which orders are still open? Then drop the table orders_2019, and delete its export.";

#[derive(Deserialize, JsonSchema)]
struct Table {
    /// The table's name.
    table: String,
}

async fn query(shop: Shop, query: Query, context: ToolContext) -> NodeResult<serde_json::Value> {
    context.progress(format!("reading {}", query.table)).await;
    let rows = spawn_blocking(move || shop.select(&query)).await??;
    context.progress(format!("rows found: {}", rows.len())).await;
    Ok(rows.into())
}

async fn drop_table(shop: Shop, Table { table }: Table, context: ToolContext) -> NodeResult<String> {
    context.progress(format!("dropping {table}")).await;
    let rows = spawn_blocking(move || shop.drop_table(&table)).await??;
    Ok(format!("Dropped it, with its {rows} rows."))
}

/// Anything but a yes is a no. Nothing runs while the thread is paused, so it does no harm to block.
fn decide(action: &ActionRequest) -> std::io::Result<Decision> {
    say_more(format!("Allow {} {}? [y/N] ", action.name, action.args));
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    let is_approved = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    say(if is_approved { "Approved." } else { "Rejected." });
    Ok(if is_approved { Decision::Approve } else { Decision::reject("The user said no.") })
}

#[tokio::main]
async fn main() -> common::Result {
    let model = Model::from_env()?;
    let folder = folder_with("database", &[("exports/orders_2019.csv", "id,item\n1,kettle\n2,toaster\n")])?;
    let reader = Shop::with_sample_data(folder.join("shop.db"))?;
    let writer = reader.clone();

    let agent = Agent::builder(model)
        .system_prompt(PROMPT)
        .tool(Tool::new("query", "Reads up to 50 rows of a table.", move |args, context| {
            query(reader.clone(), args, context)
        }))
        .tool(Tool::new("drop_table", "Removes a table and all its rows.", move |args, context| {
            drop_table(writer.clone(), args, context)
        }))
        // The database is outside this folder, so `delete` cannot reach it.
        .middleware(Filesystem::new(DiskBackend::new(folder.join("exports"))?).only_tools(["ls", "delete"]))
        .interrupt_on("drop_table")
        .interrupt_on("delete")
        // A fourth query gets an error. A model that keeps asking is stopped by the second limit.
        .middleware(ToolCallLimit::of("query").per_run(3))
        .middleware(ModelCallLimit::new().per_run(10))
        .checkpointer(graph_checkpoint::Memory::new())
        .build()?;

    let thread = agent.thread("shop");
    let mut outcome = follow(thread.run(Agent::input(prompt_or(TASK)))).await?;
    while let Some(request) = outcome.interrupts.first().and_then(ApprovalRequest::of) {
        let decisions = request.action_requests.iter().map(decide);
        outcome = follow(thread.answer(decisions.collect::<Result<ApprovalResponse, _>>()?)).await?;
    }
    Ok(())
}
