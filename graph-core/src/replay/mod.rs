//! Running today's code against a thread's record, to find the first place where it does something else.
//!
//! Each recorded step runs again. Journalled work and answers come from the record, and the store gives the items as
//! they were read, so nothing is written. Input and edits are taken as they were saved. [`ReplayAll`] does this
//! for many threads at once.
//!
//! ```
//! # use graph_core::*;
//! # #[derive(Clone, Default, State)] struct Order { receipt: Text }
//! async fn check(thread: Thread<Order>) -> Result<()> {
//!     if let Some(difference) = thread.replay().await?.difference {
//!         println!("{difference}");
//!         thread.fork_before(&difference, "what-if").await?.resume().await?;
//!     }
//!     Ok(())
//! }
//! ```

mod all;
mod report;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;

pub use self::all::ReplayAll;
pub use self::report::{DifferenceGroup, DifferingThread, ReplayReport, ThreadProblem};
use crate::error::contained;
pub use crate::record::{Describe, Description, Mismatch};
use crate::record::{Link, Questions, Reader};
use crate::run::{Driver, into_output, replay_root, try_resume};
use crate::state::owned;
pub use crate::task::{Difference, DifferenceKind, Recheck, Rechecks};
use crate::task::{GraphInstance, Halt, Replayer, Session, Settings};
use crate::{CheckpointId, Error, ErrorKind, Graph, Namespace, Result, State, ThreadId};

/// A replay that has not started. Set its options, then `.await` it. See [`Thread::replay`](crate::Thread::replay).
#[must_use = "a replay does nothing until it is awaited"]
pub struct Replay<S> {
    graph: Graph<S>,
    thread: ThreadId,
    last: Option<CheckpointId>,
    settings: Settings,
}

/// What a replay found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replayed<S> {
    /// `None` if today's code did all that the record says, and nothing else. Where nothing differs but a step
    /// could not be checked, it names that step, as [`Unchecked`](DifferenceKind::Unchecked).
    pub difference: Option<Difference>,
    /// The graph's output as today's code made it, where the replay ended.
    pub state: S,
    /// Whether it reached a checkpoint from which nothing was left to run.
    pub is_done: bool,
    /// How many steps matched, those of nested graphs included.
    pub steps: u64,
    /// How many results came from the record.
    pub results: u64,
    /// How many of those were [made again](crate::Context::recheck), as a pure tool's are.
    pub rechecks: Rechecks,
}

impl<S> Replayed<S> {
    /// Whether the record had nothing to compare, as after a prune or in a fork that has not run. Any code would
    /// then show no difference.
    pub fn compared_nothing(&self) -> bool {
        self.difference.is_none() && self.steps == 0 && self.results == 0
    }
}

impl<S: State> Replay<S> {
    pub(crate) fn new(graph: &Graph<S>, thread: &ThreadId) -> Self {
        Self { graph: graph.clone(), thread: thread.clone(), last: None, settings: Settings::default() }
    }

    /// Follows the branch that leads to this checkpoint of the root graph, and ends there. The default is the
    /// newest, with the unfinished step after it.
    pub fn until(self, checkpoint: &CheckpointId) -> Self {
        Self { last: Some(checkpoint.clone()), ..self }
    }

    /// As [`Run::provide`](crate::Run::provide): such values are not in the record.
    pub fn provide(mut self, value: impl Any + Send + Sync) -> Self {
        self.settings.provided.push(Box::new(value));
        self
    }

    /// For tests: asserts that today's code does what the record says.
    ///
    /// # Panics
    ///
    /// With the difference, if there is one; or if the record cannot be read, or has
    /// [nothing to compare](Replayed::compared_nothing).
    #[expect(clippy::panic, reason = "it is an assertion")]
    pub async fn assert_same(self) -> Replayed<S> {
        let thread = self.thread.clone();
        match self.await {
            Ok(Replayed { difference: Some(difference), .. }) => {
                panic!("thread `{thread}` differs from its record {difference}")
            }
            Ok(replayed) if replayed.compared_nothing() => {
                panic!(
                    "thread `{thread}` has no step to replay, so any code would pass; record a run, and do not prune it"
                )
            }
            Ok(replayed) => replayed,
            Err(error) => panic!("thread `{thread}` cannot be replayed: {error}"),
        }
    }

    /// With `tries_resume`, it also gives the error with which a resume of the thread would be refused.
    async fn run(self, tries_resume: bool) -> Result<(Replayed<S>, Option<Error>)> {
        let Self { graph, thread, last, mut settings } = self;
        let (store, root) = (graph.archive()?.0, Namespace::root());
        if let Some(nested) = last.as_ref().filter(|last| !last.namespace.is_root()) {
            let why = format!("`{nested}` is inside a nested graph; a replay ends at one of the root graph");
            return Err(Error::new(ErrorKind::UnknownCheckpoint, why));
        }
        let path = Link::path(&*store, &thread, &root, last.as_ref().map(|last| last.seq)).await?;
        if path.is_empty() {
            let reader = Reader::new(&*store, &thread);
            if let Some(last) = &last {
                reader.at(last).await?;
            }
            return Err(reader.nothing_in(&root));
        }
        let mut questions = Questions::default();
        for link in &path {
            questions.0.extend(link.progress()?.questions.0);
        }
        let nesting = store.namespaces(&thread).await?.iter().filter_map(Namespace::task).collect();
        let record = store.thread(&thread).await?;
        let owner = record.as_ref().and_then(|record| record.owner()).map(Box::from);
        let first_id = record.and_then(|record| record.first_id).unwrap_or(thread.clone());
        let replayer = Arc::new(Replayer { owner, ..Replayer::new(store, thread, first_id, nesting) });

        settings.replayer = Some(replayer.clone());
        let session = Session::new(settings, None);
        let _tell_tasks = session.ended.clone().drop_guard();
        session.questions.get_or_init(|| questions);
        let instance = || GraphInstance::outermost(session.clone(), graph.plan.clone(), Namespace::root(), 0);
        let mut driver = Driver::new(instance());
        let (is_done, difference) = match replay_root(&mut driver, &replayer, &path).await {
            Ok(is_done) => (is_done, None),
            Err(Halt::RecordEnds | Halt::Unchecked) => (false, None),
            Err(Halt::Differs(difference)) => (false, Some(*difference)),
            Err(Halt::Fault(error)) => return Err(error),
        };
        let difference =
            difference.or_else(|| replayer.unchecked.get().map(|unchecked| (**unchecked).clone()));
        let [steps, results] =
            [&replayer.steps, &replayer.results].map(|count| count.load(Ordering::Relaxed));
        let (state, rechecks) = (owned(into_output(driver)?)?, replayer.rechecks.lock().clone());
        let mut refusal = None;
        if tries_resume && last.is_none() {
            replayer.tries_resume.store(true, Ordering::Relaxed);
            refusal = try_resume(instance(), &replayer).await.err();
        }
        Ok((Replayed { difference, state, is_done, steps, results, rechecks }, refusal))
    }
}

impl<S: State> IntoFuture for Replay<S> {
    type Output = Result<Replayed<S>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let thread = self.thread.clone();
        Box::pin(async move {
            let ended = contained(self.run(false)).await;
            ended.map(|(replayed, _)| replayed).map_err(|error| error.in_thread(Some(&thread)))
        })
    }
}
