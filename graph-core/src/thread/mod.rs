//! Threads: running them, reading their past, and editing it.

mod due;
mod edit;
mod timeline;

use std::ops::Deref;

use serde::Serialize;

pub use self::due::{RunDue, Woken};
pub use self::edit::Edit;
pub use self::timeline::Timeline;
use crate::replay::Replay;
use crate::run::{Answers, Start};
use crate::state::owned;
use crate::task::Difference;
use crate::{
    CheckpointId, Graph, InterruptId, Namespace, Result, Run, RunRecord, SendSignal, State, ThreadId,
    ThreadRecord, Usage, codec,
};

/// A conversation with a graph: its state carries over from run to run, and every step of it is kept.
///
/// It dereferences to the [`Timeline`] of its root graph, which has `state`, `history`, `update` and `fork`.
///
/// ```
/// # use graph_core::*;
/// # #[derive(Clone, Default, State)] struct Order { item: Text }
/// async fn order_tea(graph: &Graph<Order>) -> Result<()> {
///     let thread = graph.thread("order-1");
///     let outcome = thread.run(Order::update().item("tea")).await?;
///     if let [asked] = &outcome.interrupts[..] {
///         println!("{}", asked.question::<String>()?);
///         let paused_at = thread.state().await?.checkpoint.id;
///         thread.answer(true).await?;
///         thread.fork(&paused_at, Order::update().item("coffee")).to_thread("order-2").await?;
///     }
///     Ok(())
/// }
/// ```
pub struct Thread<S>(Timeline<S>);

impl<S: State> Thread<S> {
    pub(crate) fn new(graph: &Graph<S>, id: ThreadId) -> Self {
        Self(Timeline { graph: graph.clone(), thread: id, namespace: Namespace::root(), root: None })
    }

    /// Its id.
    pub fn id(&self) -> &ThreadId {
        &self.thread
    }

    /// Runs the graph from its start, on the newest state with `input` written to it. An unfinished step and
    /// its questions are dropped.
    pub fn run(&self, input: S::Update) -> Run<S> {
        self.start(Ok(Start::Input { writes: input.into().writes, at: None }))
    }

    /// As [`run`](Thread::run), on the state of an earlier checkpoint, as a new branch.
    pub fn run_from(&self, checkpoint: &CheckpointId, input: S::Update) -> Run<S> {
        self.start(Ok(Start::Input { writes: input.into().writes, at: Some(checkpoint.clone()) }))
    }

    /// Goes on from the newest checkpoint: after a breakpoint, a failure, a crash, an update or a fork. Tasks
    /// that had finished do not run again, and unanswered questions are asked again. A run that was cut off
    /// as it came to a breakpoint has not paused there, so this one does.
    pub fn resume(&self) -> Run<S> {
        self.start(Ok(Start::Resume(Answers::ById(Vec::new()))))
    }

    /// As [`resume`](Thread::resume), but only if a time or a signal that the thread waits for has come. Otherwise
    /// the run fails with [`NotDue`](crate::ErrorKind::NotDue), and changes nothing.
    pub fn wake(&self) -> Run<S> {
        self.start(Ok(Start::Wake))
    }

    /// Puts a named value in the thread's inbox, where it stays until a node [takes](crate::Context::wait_for_signal)
    /// it. The thread may be running, or may not have started yet. If it waits for this signal, it is then
    /// [due](Graph::run_due).
    pub fn signal(&self, name: &str, value: impl Serialize) -> SendSignal {
        self.graph.signal(&self.thread, name, value)
    }

    /// The oldest 50 signals of this name that no run has taken.
    pub async fn unread(&self, name: &str) -> Result<Vec<crate::storage::Signal>> {
        self.graph.archive()?.unread(&self.thread, name).await
    }

    /// Answers the one pending question and goes on.
    pub fn answer(&self, answer: impl Serialize) -> Run<S> {
        self.start(codec::encode_one_way(&answer).map(|json| Start::Resume(Answers::Bare(json))))
    }

    /// Answers some or all of the pending questions by id and goes on. The others stay pending.
    pub fn answer_each(
        &self,
        answers: impl IntoIterator<Item = (impl Into<InterruptId>, impl Serialize)>,
    ) -> Run<S> {
        let encoded =
            answers.into_iter().map(|(id, answer)| Ok((id.into(), codec::encode_one_way(&answer)?)));
        self.start(encoded.collect::<Result<_>>().map(|answers| Start::Resume(Answers::ById(answers))))
    }

    /// Runs again from a checkpoint, as a new branch: LangGraph's replay. Its tasks all run anew, and ask their
    /// questions anew. The checkpoint may be one of a nested graph.
    pub fn rerun(&self, checkpoint: &CheckpointId) -> Run<S> {
        self.start(Ok(Start::Rerun(checkpoint.clone())))
    }

    /// Runs today's code against the record of all its runs, and finds the first [difference](crate::replay).
    /// It writes nothing.
    pub fn replay(&self) -> Replay<S> {
        Replay::new(&self.graph, &self.thread)
    }

    /// Forks the new thread `to` from the last checkpoint that a replay matched, at any depth.
    /// [`resume`](Thread::resume) that to go live from there.
    pub async fn fork_before(&self, difference: &Difference, to: impl Into<ThreadId>) -> Result<Self> {
        let fork = Self::new(&self.graph, to.into());
        self.graph.archive()?.fork(&self.thread, &difference.checkpoint, fork.id(), []).await?;
        Ok(fork)
    }

    /// Its status, labels and times; `None` if it does not exist.
    pub async fn record(&self) -> Result<Option<ThreadRecord>> {
        self.graph.archive()?.thread(&self.thread).await
    }

    /// Its runs, oldest first.
    pub async fn runs(&self) -> Result<Vec<RunRecord>> {
        self.graph.archive()?.runs(&self.thread).await
    }

    /// What all its runs have spent, nested graphs included, and failed or cancelled runs too.
    pub async fn usage(&self) -> Result<Usage> {
        Ok(self.runs().await?.iter().map(|run| &run.usage).sum())
    }

    /// The nested graphs that its tasks have run, on all branches, in the order in which they started.
    pub async fn nested(&self) -> Result<Vec<Namespace>> {
        self.graph.archive()?.nested(&self.thread).await
    }

    /// The timeline of one of its [`nested`](Thread::nested) graphs, which is an instance of `graph`.
    ///
    /// After an update or a fork there, [`resume`](Thread::resume) this thread to go on from it.
    pub fn inside<C: State>(&self, graph: &Graph<C>, namespace: &Namespace) -> Timeline<C> {
        let mut graph = graph.clone();
        graph.checkpointer.clone_from(&self.graph.checkpointer);
        let root = Some(self.graph.plan.clone());
        Timeline { graph, thread: self.thread.clone(), namespace: namespace.clone(), root }
    }

    fn start(&self, start: Result<Start>) -> Run<S> {
        self.graph.start(Some(self.thread.clone()), start, |state, _| owned(state))
    }
}

impl<S> Deref for Thread<S> {
    type Target = Timeline<S>;

    fn deref(&self) -> &Timeline<S> {
        &self.0
    }
}

impl<S> Clone for Thread<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: State> Graph<S> {
    /// A handle to a thread, which need not exist yet. Using it takes a checkpointer.
    pub fn thread(&self, id: impl Into<ThreadId>) -> Thread<S> {
        Thread::new(self, id.into())
    }
}
