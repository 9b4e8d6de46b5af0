use std::sync::Arc;

use super::Edit;
use crate::archive::ChannelDiff;
use crate::record::{Loaded, Reader};
use crate::run::read_state;
use crate::state::owned;
use crate::task::Plan;
use crate::{
    Archive, CheckpointId, Error, ErrorKind, Graph, History, Namespace, Result, Snapshot, State, ThreadId,
};

/// The checkpoints of one graph in a thread: its root graph, or one [`inside`](crate::Thread::inside) it.
///
/// Reading needs no claim on the thread, so it works while a run goes on. On a thread that does not exist it
/// fails with [`ErrorKind::UnknownThread`].
pub struct Timeline<S> {
    pub(crate) graph: Graph<S>,
    pub(crate) thread: ThreadId,
    pub(crate) namespace: Namespace,
    /// For a nested graph: the thread's own, whose `admit` hooks also see an edit.
    pub(crate) root: Option<Arc<Plan>>,
}

impl<S: State> Timeline<S> {
    /// The newest checkpoint, with what has happened since: the writes of finished tasks, and pending questions.
    pub async fn state(&self) -> Result<Snapshot<S>> {
        let archive = self.graph.archive()?;
        self.snapshot(self.reader(&archive).require_head(&self.namespace).await?.0)
    }

    /// A checkpoint exactly as it was saved.
    pub async fn state_at(&self, checkpoint: &CheckpointId) -> Result<Snapshot<S>> {
        self.ensure_own(checkpoint)?;
        self.snapshot(self.reader(&self.graph.archive()?).at(checkpoint).await?)
    }

    /// The checkpoints on all branches, newest first.
    pub fn history(&self) -> History {
        History::new(self.graph.archive(), &self.thread, &self.namespace)
    }

    /// The channels that differ between two checkpoints of the thread. [`Archive::diff`] also crosses threads.
    pub async fn diff(&self, from: &CheckpointId, to: &CheckpointId) -> Result<Vec<ChannelDiff>> {
        self.graph.archive()?.diff((&self.thread, from), (&self.thread, to)).await
    }

    /// Writes `update` as if the last node had returned it: the reducers apply, and that node's edges and
    /// branches decide anew what runs next. Pending questions are dropped. This is LangGraph's `update_state`.
    pub fn update(&self, update: S::Update) -> Edit<S> {
        Edit::new(self, update, None, true)
    }

    /// Makes several updates as one: all are saved, or none. This is LangGraph's `bulk_update_state`.
    ///
    /// Each of `steps` becomes a checkpoint, as if the nodes that it names had run together and returned their updates.
    /// The reducers take those in the order given. The last step's routes decide what runs next.
    pub fn bulk_update<N: Into<String>>(
        &self,
        steps: impl IntoIterator<Item = impl IntoIterator<Item = (N, S::Update)>>,
    ) -> Edit<S> {
        let erase = |(node, update): (N, S::Update)| (node.into(), update.into().writes);
        let steps = steps.into_iter().map(|step| step.into_iter().map(erase).collect()).collect();
        Edit::of_steps(self.clone(), Ok(steps), |state, _| owned(state))
    }

    /// Starts a branch from an earlier checkpoint, with `update` written through the reducers. What was to run
    /// next stays so, unless you name a node to route [`as`](Edit::as_node). The original is untouched.
    ///
    /// The branch becomes the thread's newest checkpoint, which `resume` goes on from.
    pub fn fork(&self, checkpoint: &CheckpointId, update: S::Update) -> Edit<S> {
        Edit::new(self, update, Some(checkpoint.clone()), false)
    }

    fn reader<'a>(&'a self, archive: &'a Archive) -> Reader<'a> {
        archive.reader(&self.thread).for_schema(&self.graph.plan.schema)
    }

    fn snapshot(&self, loaded: Loaded) -> Result<Snapshot<S>> {
        let outline = Snapshot::of(&loaded);
        Ok(outline.with(owned(read_state(self.graph.plan.clone(), loaded)?)?))
    }

    /// Makes `name` stand for a checkpoint of the thread, as [`Archive::bookmark`] does.
    pub async fn bookmark(&self, name: &str, checkpoint: &CheckpointId) -> Result<()> {
        self.graph.archive()?.bookmark(&self.thread, name, checkpoint).await
    }

    /// The checkpoint that a bookmark's name, or an id in text, stands for.
    pub async fn resolve(&self, name_or_id: &str) -> Result<CheckpointId> {
        self.graph.archive()?.resolve(&self.thread, name_or_id).await
    }
}

impl<S> Timeline<S> {
    pub(super) fn ensure_own(&self, checkpoint: &CheckpointId) -> Result<()> {
        if checkpoint.namespace == self.namespace {
            return Ok(());
        }
        let why = format!(
            "checkpoint `{checkpoint}` belongs to another graph of the thread; reach it with `inside`"
        );
        Err(Error::new(ErrorKind::UnknownCheckpoint, why))
    }
}

impl<S> Clone for Timeline<S> {
    fn clone(&self) -> Self {
        Self {
            graph: self.graph.clone(),
            thread: self.thread.clone(),
            namespace: self.namespace.clone(),
            root: self.root.clone(),
        }
    }
}
