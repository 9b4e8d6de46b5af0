//! Graphs on JSON.

mod commands;
mod forms;
mod snapshots;
mod starts;

use graph_core::event::Values;
use graph_core::wire::{JsonGraph, JsonThread, Prepared, Start};
use serde_json::Value;

use super::support::*;

/// The thread `t` of the graph, typed and on JSON.
fn both<S: State>(memory: &Memory, graph: StateGraph<S>) -> (Thread<S>, JsonThread) {
    let graph = graph.compile().unwrap().with_checkpointer(memory.clone());
    (graph.thread("t"), JsonGraph::from(graph).thread("t"))
}

fn on_json<S: State>(graph: StateGraph<S>) -> JsonThread {
    both(&Memory::new(), graph).1
}

/// Prepares a start and passes it through text, as a durable queue would.
async fn queued(thread: &JsonThread, start: Start) -> Result<Prepared> {
    Ok(serde_json::from_str(&serde_json::to_string(&thread.prepare(start).await?).unwrap()).unwrap())
}

async fn go(thread: &JsonThread, start: Start) -> Result<Outcome<Values>> {
    thread.run(queued(thread, start).await?).await
}

async fn values(thread: &JsonThread, start: Start) -> Result<Value> {
    go(thread, start).await?.state.to_json()
}

fn input(json: Value) -> Start {
    Start::new().input(json)
}
