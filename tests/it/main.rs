//! Tests that span crates.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agent_replay;
mod async_subagents;
mod conformance;
mod crash_test;
mod durability;
mod engine;
mod key_order;
mod long_chat;
mod manual;
mod remembering_subagents;
mod remote_graph;
mod server;
mod services;
