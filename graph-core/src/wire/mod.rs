//! Any compiled graph with JSON in and out, for servers and command lines.
//!
//! ```
//! # use graph_core::*;
//! use graph_core::wire::{JsonGraph, Start};
//! use serde_json::json;
//!
//! #[derive(Clone, Default, State)]
//! struct Basket {
//!     #[reducer(append)]
//!     items: List<Text>,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
//! let graph = StateGraph::<Basket>::new()
//!     .node("bag", |_, _| async { Ok(Basket::update().items(["bag"])) })
//!     .edge(START, "bag")
//!     .compile()?;
//!
//! let outcome = JsonGraph::from(graph).run(json!({ "items": "milk" })).await?;
//! assert_eq!(outcome.state.to_json()?, json!({ "items": ["milk", "bag"] }));
//! # Ok(()) }
//! ```
//!
//! Input and updates are objects of channel and write:
//!
//! | Reducer | A write |
//! | --- | --- |
//! | `append` | a list of items, or one item |
//! | `by_id` | the same, where `{"__remove__": id}` removes an item and `{"__clear__": true}` all |
//! | `merge` | an object. `{"__remove__": true}` removes a key, as does `null` if that is no valid value |
//! | the others | the write in its serde form |
//! | any | `{"__overwrite__": value}` sets the value past the reducer; `{"__writes__": [..]}` is several writes |
//!
//! A channel can have a [`WireForm`] of its own. Private channels can be neither read nor written.

mod from_kept;
mod lazy;
mod prepared;
mod schemas;
mod snapshot;
mod start;
mod thread;
mod view;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

pub use self::lazy::{LazyChannel, LazyState};
pub use self::prepared::Prepared;
pub use self::schemas::Schemas;
pub use self::snapshot::{JsonSnapshot, TaskState};
pub use self::start::Start;
pub use self::thread::JsonThread;
use crate::event::Values;
use crate::outline::Outline;
use crate::record::TextStore;
pub use crate::reducer::WireForm;
use crate::{Checkpointer, Graph, Run, RunDue, State, Store, ThreadId, run};

/// A compiled graph without its state's type. A [`Graph`] converts into it, and it is cheap to clone.
#[derive(Clone)]
pub struct JsonGraph(Graph<Values>);

impl JsonGraph {
    /// As [`Graph::with_checkpointer`].
    #[must_use]
    pub fn with_checkpointer(mut self, checkpointer: impl Checkpointer) -> Self {
        self.0.checkpointer = Some(TextStore::around(checkpointer));
        self
    }

    /// As [`Graph::with_store`].
    #[must_use]
    pub fn with_store(mut self, store: impl Store) -> Self {
        self.0.store = Some(Arc::new(store));
        self
    }

    /// The graph's name.
    pub fn name(&self) -> &str {
        &self.0.plan.name
    }

    /// Its channels, nodes and edges.
    pub fn outline(&self) -> &Outline {
        &self.0.plan.outline
    }

    /// The JSON schemas of its input, output and state.
    pub fn schemas(&self) -> Schemas {
        Schemas::of(&self.0.plan)
    }

    /// Checks input, and gives it as the `admit` hooks leave it. Use it for input that you store and run many times.
    pub fn admitted(&self, input: Value) -> crate::Result<Value> {
        let plan = &self.0.plan;
        let mut writes = plan.schema.writes_from_json(input)?;
        plan.admit_input(&mut writes)?;
        plan.schema.chosen_writes_to_json(&writes, |_| true)
    }

    /// As [`Graph::run`].
    pub fn run(&self, input: Value) -> Run<Values> {
        let thread = self.0.checkpointer.as_ref().map(|_| ThreadId::generate());
        let writes = self.0.plan.schema.writes_from_json(input);
        self.0.start(thread, writes.map(|writes| run::Start::Input { writes, at: None }), Values::of)
    }

    /// As [`Graph::run_due`].
    pub fn run_due(&self) -> RunDue<Values> {
        RunDue::new(&self.0, Values::of)
    }

    /// A handle to a thread, which need not exist yet. Using it takes a checkpointer.
    pub fn thread(&self, id: impl Into<ThreadId>) -> JsonThread {
        JsonThread::new(self.0.clone(), id.into())
    }
}

impl<S: State> From<&Graph<S>> for JsonGraph {
    fn from(graph: &Graph<S>) -> Self {
        Self(graph.recast())
    }
}

impl<S: State> From<Graph<S>> for JsonGraph {
    fn from(graph: Graph<S>) -> Self {
        Self::from(&graph)
    }
}

impl fmt::Debug for JsonGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JsonGraph").field(&self.name()).finish()
    }
}
