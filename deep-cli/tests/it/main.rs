//! The real program, against a scripted model server on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod approval;
mod async_subagents;
mod bad_input;
mod chat;
mod config;
mod consent;
mod database;
mod encryption;
mod env_file;
mod format_5;
mod guards;
mod handover;
mod housekeeping;
mod init;
mod json_events;
#[cfg(unix)]
mod kills;
mod langgraph;
#[cfg(target_os = "linux")]
mod langsmith;
#[cfg(unix)]
mod lasting_shell;
#[cfg(unix)]
mod mcp;
mod models;
mod other_graphs;
mod output;
#[cfg(unix)]
mod outside_tools;
mod replay;
#[cfg(unix)]
mod rewind;
mod run;
mod saved_files;
mod serve;
#[cfg(feature = "postgres")]
mod services;
mod steering;
mod store;
mod subagent_calls;
mod support;
mod surface;
#[cfg(feature = "otel")]
mod telemetry;
mod time_travel;
#[cfg(unix)]
mod tree;
mod users;
mod waiting;
mod what_if;
