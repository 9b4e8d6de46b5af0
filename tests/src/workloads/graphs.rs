//! The workloads on plain graphs.

use std::sync::Arc;

use graph_core::{Context, END, Goto, Graph, List, NodeResult, Result, START, State, StateGraph, Target};

use super::work;

/// The steps of [`looping`].
pub const STEPS: u32 = 150;
pub(super) const WIDE: u32 = 12;
pub(super) const NARROW: u32 = 3;

const WORKER: Target<String> = Target::new("worker");

/// The state of all these graphs.
#[derive(Clone, Debug, Default, PartialEq, State)]
pub struct Work {
    /// Tells nested graphs apart.
    pub name: String,
    /// Counts steps or rounds.
    #[reducer(sum)]
    pub count: u32,
    /// Each task's result.
    #[reducer(append)]
    pub log: List<String>,
}

/// [`STEPS`] steps of one task.
pub fn looping() -> Result<Graph<Work>> {
    counting_to(STEPS)
}

fn counting_to(end: u32) -> Result<Graph<Work>> {
    StateGraph::<Work>::new()
        .node("step", |state, _| async move {
            Ok(Work::update().count(1).log([work(format_args!("{}step-{}", state.name, state.count))]))
        })
        .edge(START, "step")
        .branch("step", ["step", END], move |state| if state.count < end { "step" } else { END })
        .compile()
}

/// `rounds` times: a step that plans, then `width` tasks of `worker`, each given a key of its own.
fn in_rounds<Fut>(
    rounds: u32,
    width: u32,
    worker: impl Fn(String, Context) -> Fut + Send + Sync + 'static,
) -> Result<Graph<Work>>
where
    Fut: Future<Output = NodeResult<Vec<String>>> + Send + 'static,
{
    StateGraph::<Work>::new()
        .node("plan", |state: Arc<Work>, _| async move {
            Ok(Work::update().count(1).log([work(format_args!("plan-{}", state.count))]))
        })
        .worker(&WORKER, move |key, _, context| {
            let results = worker(key, context);
            async { Ok(Work::update().log(results.await?)) }
        })
        .edge(START, "plan")
        .edge("worker", "plan")
        .branch("plan", ["worker"], move |state| -> Vec<Goto> {
            let tasks = (0..width).filter(|_| state.count <= rounds);
            tasks.map(|task| WORKER.send(format!("round-{}-task-{task}", state.count))).collect()
        })
        .compile()
}

pub(super) fn fanning_out() -> Result<Graph<Work>> {
    in_rounds(8, WIDE, |key, _| async move {
        let result = work(&key);
        // So that they finish out of order.
        for _ in 0..key.bytes().last().unwrap_or(0) % 4 {
            tokio::task::yield_now().await;
        }
        Ok(vec![result])
    })
}

pub(super) fn nesting() -> Result<Graph<Work>> {
    let child = StateGraph::<Work>::new()
        .subgraph("inner", &counting_to(5)?)
        .node(
            "last",
            |state, _| async move { Ok(Work::update().log([work(format_args!("{}last", state.name))])) },
        )
        .edge(START, "inner")
        .edge("inner", "last")
        .compile()?;
    in_rounds(3, NARROW, move |key, context| {
        let running = context.run(&child, Work::update().name(key + "-"));
        async { Ok(running.await?.log.iter().cloned().collect()) }
    })
}

pub(super) fn asking() -> Result<Graph<Work>> {
    in_rounds(4, NARROW, |key, context| async move {
        let before = context.once("before", |_| async { Ok(work(format_args!("{key}-before"))) }).await?;
        let answer = context.interrupt(&key)?;
        Ok(vec![before, answer, work(format_args!("{key}-after"))])
    })
}
