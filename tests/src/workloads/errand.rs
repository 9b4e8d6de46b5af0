//! The graph that the tests of a pool run, on workers that they kill and freeze.
//!
//! All workers append to one file, which so gives one order to what they do. Each try at a piece of work has a mark
//! of its own, `PID.N`. It adds `start THREAD KEY MARK` and `end THREAD KEY MARK`, and its result is `done:KEY@MARK;`.
//! So the stored entries say which of the tries were saved.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use graph_core::{Context, Goto, Graph, List, NodeResult, Result, START, State, StateGraph, Target};

const WIDTH: u32 = 3;
const PACE: Duration = Duration::from_millis(40);
const PART: Target<String> = Target::new("part");

/// How the key of a run's last piece of work ends. That one waits while its process has a [`hold_file`].
pub const LAST: &str = "last";

/// The state.
#[derive(Clone, Debug, Default, State)]
pub struct Errand {
    /// Starts each key, and so tells a thread's runs apart.
    pub name: String,
    /// How many rounds of parallel tasks are still to come.
    pub rounds: i32,
    /// Each result.
    #[reducer(append)]
    pub log: List<String>,
}

/// While this file exists, that process finishes no run.
pub fn hold_file(trace: &Path, process: u32) -> PathBuf {
    trace.with_extension(format!("hold-{process}"))
}

/// Rounds of a plan and parallel tasks, each with a `once`; then a subgraph of two steps.
pub fn build(trace: PathBuf) -> Result<Graph<Errand>> {
    let tracer = Arc::new(Tracer { file: trace, tries: AtomicU64::new(0) });
    let step = |label: &'static str| {
        let tracer = tracer.clone();
        move |state: Arc<Errand>, context: Context| {
            let tracer = tracer.clone();
            async move {
                let key = format!("{}-{}-{label}", state.name, state.rounds);
                let update = Errand::update().log([tracer.work(&context, &key).await?]);
                Ok(if label == "plan" { update.rounds(state.rounds.saturating_sub(1)) } else { update })
            }
        }
    };
    let ending = StateGraph::<Errand>::new()
        .node("sum", step("sum"))
        .node(LAST, step(LAST))
        .edge(START, "sum")
        .edge("sum", LAST)
        .compile()?;
    StateGraph::<Errand>::new()
        .name("errand")
        .node("plan", step("plan"))
        .worker(&PART, move |key, _, context| part(tracer.clone(), key, context))
        .subgraph("ending", &ending)
        .edge(START, "plan")
        .edge("part", "plan")
        .branch("plan", ["part", "ending"], |state| -> Vec<Goto> {
            let send = |part| PART.send(format!("{}-{}-part-{part}", state.name, state.rounds));
            if state.rounds < 0 { vec!["ending".into()] } else { (0..WIDTH).map(send).collect() }
        })
        .compile()
}

async fn part(tracer: Arc<Tracer>, key: String, context: Context) -> NodeResult<ErrandUpdate> {
    let once = format!("{key}-once");
    let first = context.once("first", |_| tracer.work(&context, &once)).await?;
    Ok(Errand::update().log([first, tracer.work(&context, &key).await?]))
}

struct Tracer {
    file: PathBuf,
    tries: AtomicU64,
}

impl Tracer {
    async fn work(&self, context: &Context, key: &str) -> NodeResult<String> {
        let (process, number) = (std::process::id(), self.tries.fetch_add(1, Ordering::Relaxed));
        let thread = context.thread_id().map_or("-", |thread| thread.as_str());
        let note = |event| {
            // One write, so that the lines of different processes do not mix.
            let line = format!("{event} {thread} {key} {process}.{number}\n");
            std::fs::File::options().create(true).append(true).open(&self.file)?.write_all(line.as_bytes())
        };
        note("start")?;
        // Uneven, so that parallel tasks are saved one by one.
        tokio::time::sleep(PACE + PACE * (number % 4) as u32 / 4).await;
        while key.ends_with(LAST) && hold_file(&self.file, process).exists() {
            tokio::time::sleep(PACE).await;
        }
        note("end")?;
        Ok(format!("done:{key}@{process}.{number};"))
    }
}
