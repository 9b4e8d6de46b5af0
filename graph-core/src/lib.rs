//! Deepgraph's engine: typed state graphs with reducers, interrupts and time travel.
//!
//! ```
//! use std::sync::Arc;
//!
//! use graph_core::{Context, END, List, NodeResult, START, State, StateGraph};
//!
//! #[derive(Clone, Default, State)]
//! struct Collatz {
//!     n: u64,
//!     #[reducer(append)]
//!     path: List<u64>,
//! }
//!
//! async fn step(state: Arc<Collatz>, _: Context) -> NodeResult<CollatzUpdate> {
//!     let n = if state.n % 2 == 0 { state.n / 2 } else { 3 * state.n + 1 };
//!     Ok(Collatz::update().n(n).path([n]))
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> graph_core::Result<()> {
//! let graph = StateGraph::new()
//!     .node("step", step)
//!     .edge(START, "step")
//!     .branch("step", ["step", END], |state| if state.n > 1 { "step" } else { END })
//!     .compile()?;
//!
//! let outcome = graph.run(Collatz::update().n(5)).await?;
//! assert_eq!(outcome.state.path, [16, 8, 4, 2, 1]);
//! # Ok(()) }
//! ```
//!
//! | To | Start at |
//! | --- | --- |
//! | define a state | [`State`], [`reducer`], or [`Channels`] for one chosen at run time |
//! | build a graph | [`StateGraph`], [`Node`], [`Command`], [`Target`] |
//! | write a durable function instead of a graph | [`functional`] |
//! | ask, journal, emit or nest from a node | [`Context`] |
//! | run and watch it | [`Run`], [`event`] |
//! | wait for a time or a signal | [`Context::sleep`], [`Thread::signal`], [`Graph::run_due`] |
//! | resume, rerun and fork | [`Thread`], [`Timeline`], or [`Archive`] without the graph's code |
//! | check today's code against a recorded thread | [`replay`] |
//! | compare, find, prune, move and check threads | [`diff`], [`housekeeping`] |
//! | run any graph on JSON, or read its shape | [`wire`], [`outline`] |
//! | share items between threads | [`store`] |
//! | write a checkpointer | [`storage`] |

#![warn(missing_debug_implementations)]

#[doc(hidden)]
pub mod address;
#[cfg(feature = "json-schema")]
mod answer_schema;
mod archive;
mod caller;
mod clock;
mod codec;
mod command;
mod debug;
#[doc(hidden)]
pub mod derive_support;
mod erased;
mod error;
pub mod event;
pub mod functional;
mod graph;
mod ids;
mod limits;
mod node;
pub mod outline;
mod record;
pub mod reducer;
pub mod replay;
mod route;
mod run;
pub mod simulation;
mod state;
pub mod storage;
pub mod store;
mod task;
mod thread;
mod values;
pub mod wire;
mod with;

#[cfg(feature = "json-schema")]
pub use answer_schema::{AnswerSchema, Misfit};
pub use archive::{
    Archive, Branching, ForkOptions, History, NestedStart, PendingWrite, RecordedStep, RecordedWork,
    SendSignal, Snapshot, StateTail, StoredValues, TaskFailure, WorkPeriod, diff, housekeeping,
};
pub use caller::Caller;
pub use clock::VirtualClock;
pub use codec::Data;
pub use command::{Command, NodeOutput};
pub use deepgraph_derive::State;
pub use error::{Error, ErrorKind, NodeError, NodeResult, Result};
pub use graph::{Graph, NestedGraph, Sharing, StateGraph};
pub use ids::{CheckpointId, InterruptId, Namespace, TaskId};
pub use node::{Cache, Next, Node, NodeDefaults, NodeFailure, Retry};
pub use record::{CheckpointInfo, CheckpointSource, Interrupt, OnBusy, ParentCall, Wait, WaitingJoin};
pub use reducer::Reducer;
pub use route::{BranchOutput, END, Goto, Route, START, Target};
pub use run::{Cancel, Outcome, Run, RunStream};
pub use state::{Channel, ChannelSpec, Channels, IntoWrite, Migration, Stamps, State, Update};
pub use storage::records::{RunRecord, RunStart, Status, ThreadRecord};
pub use storage::{Checkpointer, EarlierRuns, Spent, Usage};
pub use store::Store;
pub use task::{Admission, Context, Deadline, Drain, Effect, IdempotencyKey, Opening, SavedUpdate};
pub use thread::{Edit, RunDue, Thread, Timeline, Woken};
pub use values::{List, ListIter, ListMark, Map, MapIter, Text, ThreadId};
