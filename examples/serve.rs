//! Serving a typed graph over HTTP, to LangGraph's clients and the inspector. The graph drafts a reply to a
//! customer and waits for approval, across restarts of the server too.
//!
//! `cargo run --example serve [-- PORT]`

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context as _;
use common::{folder_with, prompt_or, say};
use deep_harness::call_model;
use deep_models::{ChatRequest, Message, Model};
use graph_checkpoint::Sqlite;
use graph_core::{Context, NodeResult, START, State, StateGraph, Text};
use graph_server::Server;

#[derive(Clone, Default, State)]
struct Ticket {
    complaint: Text,
    reply: Text,
    approved: bool,
}

async fn draft(model: Model, ticket: Arc<Ticket>, context: Context) -> NodeResult<TicketUpdate> {
    let request = ChatRequest::new([Message::user(ticket.complaint.as_str())])
        .with_system("Draft a short, polite reply to this customer's complaint.");
    // Through the context, the reply streams to clients and is saved, so a restart does not pay for it again.
    let reply = call_model(&context, &model, &request).await?;
    Ok(Ticket::update().reply(&*reply.text()))
}

async fn approve(ticket: Arc<Ticket>, context: Context) -> NodeResult<TicketUpdate> {
    let approved: bool = context.interrupt(&ticket.reply)?;
    Ok(Ticket::update().approved(approved))
}

#[tokio::main]
async fn main() -> common::Result {
    let model = Model::from_env()?;
    let port: u16 = prompt_or("2024").parse().context("give a port, or 0 for any that is free")?;

    let graph = StateGraph::<Ticket>::new()
        .node("draft", move |ticket, context| draft(model.clone(), ticket, context))
        .node("approve", approve)
        .edge(START, "draft")
        .edge("draft", "approve")
        .compile()?;

    // The server's database becomes the graph's checkpointer and store.
    let database = Sqlite::open(folder_with("serve", &[])?.join("runs.db")).await?;
    let server = Server::new(database.clone())
        .graph("support", graph)
        .error_codes(deep_harness::error_code)
        .bind((Ipv4Addr::LOCALHOST, port))
        .await?;

    say(format!("Serving `support` at http://{}", server.address()));
    server.serve().await?;
    Ok(database.close().await?)
}
