//! The real program, against a scripted model server on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod approval;
mod bad_input;
mod config;
mod other_graphs;
mod output;
mod run;
mod support;
mod time_travel;
