//! What a simulator needs of the engine. To crash-test a graph, use `graph_checkpoint::sim`, which is built on this.
//!
//! A [simulated](crate::Run::simulated) run lets a [`Simulation`] choose the order of its tasks and the results of
//! its journalled work.

use std::fmt::Debug;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::clock::set_clock;
use crate::{Namespace, Text, codec};

/// Watches and directs a run, with all the graphs nested in it.
#[async_trait]
pub trait Simulation: Send + Sync + 'static {
    /// The task starts when this returns.
    async fn before_task(&self, task: &TaskSite);

    /// The task's result is taken when this returns.
    async fn after_task(&self, task: &TaskSite);

    /// A rank for each of a step's `tasks`, by which their writes reach `channel`; `None` keeps task order.
    /// It is asked only about channels that several tasks wrote and whose reducer is not built in.
    fn write_order(&self, step_id: u128, channel: &str, tasks: u32) -> Option<Vec<u32>>;

    /// The JSON that the node gets in the place of the `result` of work that has just been done, if another.
    fn replace_result(&self, work: &WorkSite, result: &str) -> Option<String>;

    /// This code runs from now until the matching [`leave`](Simulation::leave). Calls nest, and span no wait.
    fn enter(&self, site: Site<'_>);

    /// Ends the innermost [`enter`](Simulation::enter).
    fn leave(&self);
}

/// The code that is running.
#[derive(Clone, Copy, Debug)]
pub enum Site<'a> {
    /// A node or its hooks.
    Task(&'a TaskSite),
    /// Journalled work.
    Work(&'a WorkSite),
}

/// A task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskSite {
    /// The graph instance that it belongs to.
    pub graph: Namespace,
    /// Its node.
    pub node: Text,
    /// The number of its step.
    pub step: i64,
    /// Tells its step from all others of the thread. Unlike a task's id, it is the same wherever runs were stopped.
    pub step_id: u128,
    /// Its place in task order.
    pub index: u32,
    /// How many tasks its step has.
    pub tasks: u32,
}

/// A piece of journalled work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkSite {
    /// Stands for its task, its name, its occurrence and its request, wherever runs were stopped.
    pub id: u128,
    /// Its name in the journal.
    pub name: String,
    /// Its [idempotency key](crate::IdempotencyKey), as that displays.
    pub key: String,
}

/// A piece of work in a simulated run.
pub(crate) struct SimulatedWork {
    pub simulation: Arc<dyn Simulation>,
    pub site: WorkSite,
}

impl SimulatedWork {
    pub(crate) fn at(&self) -> (&dyn Simulation, Site<'_>) {
        (&*self.simulation, Site::Work(&self.site))
    }

    /// The result that the simulation chooses for work that gave `value`.
    #[cold]
    pub(crate) fn result<T: Debug + Serialize + DeserializeOwned>(&self, value: T) -> T {
        let Ok(json) = codec::encode(&value) else { return value };
        let other = self.simulation.replace_result(&self.site, &codec::canonical(&json));
        other.and_then(|other| serde_json::from_str(&other).ok()).unwrap_or(value)
    }
}

/// Awaits `future`, and tells the simulation, if there is one, whenever it runs.
pub(crate) fn run_at<F: Future + ?Sized>(
    at: Option<(&dyn Simulation, Site<'_>)>,
    mut future: Pin<&mut F>,
) -> impl Future<Output = F::Output> {
    poll_fn(move |waking| {
        let _entered = at.map(|(simulation, site)| {
            simulation.enter(site);
            Entered(simulation)
        });
        future.as_mut().poll(waking)
    })
}

/// Leaves a site even if its code panics.
struct Entered<'a>(&'a dyn Simulation);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.0.leave();
    }
}
