//! The server on loopback, through HTTP.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

mod assistants;
mod attempts;
mod bounds;
mod clients;
mod description;
mod format;
mod guards;
mod inspector;
mod long_threads;
mod overload;
mod pool;
mod queue;
mod restarts;
mod rewind;
mod scheduled;
mod socket;
mod store;
mod store_meaning;
mod streams;
mod support;
mod thread_events;
mod threads;
mod users;
mod waking;
