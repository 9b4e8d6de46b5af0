//! The agent loop, as a graph of a fixed handful of nodes.
//!
//! ```text
//! start -> model -> review -> tool (a task for each call) -> model -> ... -> finish
//! ```
//!
//! Middleware hooks are node hooks on these, so a turn takes three steps however much middleware there is.

mod batches;
mod direct;
mod edits;
mod graph;
mod handoff;
mod pairing;
mod refused;
mod repeats;
mod resume_point;
mod review;
mod tool_task;

pub(super) use self::direct::returned;
pub(super) use self::graph::{Asking, Wiring, compile};
pub(super) use self::repeats::DEFAULT_MAX_REPEATED_TURNS;
pub use self::resume_point::ResumePoint;
