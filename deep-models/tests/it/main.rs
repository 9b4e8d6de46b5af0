//! Tests of the public API, one module a behaviour.
#![allow(clippy::unwrap_used, clippy::panic)]

mod conversation;
mod message;
mod openai;
mod schema;
mod scripted;
mod structured;
