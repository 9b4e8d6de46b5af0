//! Deepgraph's engine.
#![allow(dead_code, unused_imports)]

mod error;
mod ids;
pub mod storage;
mod usage;
mod values;

pub use error::{Error, ErrorKind, NodeError, NodeResult, Result};
pub use ids::{CheckpointId, InterruptId, Namespace, TaskId, ThreadId};
pub use storage::{Checkpointer, RunRecord, RunStart, Status, ThreadRecord};
pub use usage::Usage;
pub use values::{List, Map, Text};
