use serde_json::Value;

use super::snapshot::Snapshots;
use super::{JsonSnapshot, Prepared, Start};
use crate::codec::{StoredWrite, decode};
use crate::event::Values;
use crate::record::{Header, read};
use crate::state::{Writes, by_channel};
use crate::{
    Archive, CheckpointId, Edit, Error, ErrorKind, Graph, Namespace, Result, Run, RunRecord, START,
    SendSignal, ThreadId, Timeline, run,
};

/// A [`Thread`](crate::Thread) of a [`JsonGraph`](super::JsonGraph).
///
/// To survive a crash, store each [`Prepared`] start with an id of your own, and give that [`id`](Run::id) to
/// its run. On restart, [`find_run`](JsonThread::find_run) tells what became of it:
///
/// | Its record | Then |
/// | --- | --- |
/// | none | [`run`](JsonThread::run) it: nothing of it was saved |
/// | [`Abandoned`](crate::Status::Abandoned) | [`recover`](JsonThread::recover) it: its whole start was saved |
/// | any other | it had ended |
#[derive(Clone)]
pub struct JsonThread {
    graph: Graph<Values>,
    id: ThreadId,
    with_nested: bool,
    is_lazy: bool,
}

impl JsonThread {
    pub(super) fn new(graph: Graph<Values>, id: ThreadId) -> Self {
        Self { graph, id, with_nested: false, is_lazy: false }
    }

    /// Its id.
    pub fn id(&self) -> &ThreadId {
        &self.id
    }

    /// Checks a start and lets the `admit` hooks see it. It only reads the thread, so a run may be going on.
    ///
    /// Answers are bound here to the questions that are pending now. Should those be gone when the run starts, it
    /// fails and changes nothing, so an answer never reaches a question that its sender has not seen.
    pub async fn prepare(&self, start: Start) -> Result<Prepared> {
        let (archive, plan) = (self.graph.archive()?, &*self.graph.plan);
        Prepared::new(start, plan, archive.reader(&self.id).for_schema(&plan.schema)).await
    }

    /// The run of a prepared start. All of the start is saved in the run's first commit.
    pub fn run(&self, mut prepared: Prepared) -> Run<Values> {
        let breakpoints = std::mem::take(&mut prepared.breakpoints);
        self.start(prepared.into_start(&self.graph.plan)).admitted(breakpoints)
    }

    /// Carries on a run of this start that was cut off: a resume with the start's breakpoints. Give it the same
    /// [`id`](Run::id).
    pub fn recover(&self, prepared: Prepared) -> Run<Values> {
        self.start(Ok(run::Start::Resume(run::Answers::ById(Vec::new())))).admitted(prepared.breakpoints)
    }

    /// As [`Thread::wake`](crate::Thread::wake).
    pub fn wake(&self) -> Run<Values> {
        self.start(Ok(run::Start::Wake))
    }

    /// As [`Thread::signal`](crate::Thread::signal).
    pub fn signal(&self, name: &str, value: Value) -> SendSignal {
        self.graph.signal(&self.id, name, value)
    }

    /// The newest run that was given this [`id`](Run::id).
    pub async fn find_run(&self, id: &str) -> Result<Option<RunRecord>> {
        Ok(self.graph.archive()?.runs(&self.id).await?.into_iter().rfind(|run| run.id.as_deref() == Some(id)))
    }

    /// Has its snapshots include the [`state`](super::TaskState::state) of the graphs that their tasks ran.
    #[must_use]
    pub fn with_nested(self) -> Self {
        Self { with_nested: true, ..self }
    }

    /// Has its snapshots give their values as a [`lazy`](JsonSnapshot::lazy) state, where it has the graph's code.
    /// The snapshots inside their tasks are built as usual.
    #[must_use]
    pub fn lazily(self) -> Self {
        Self { is_lazy: true, ..self }
    }

    /// The newest checkpoint, with what has happened since.
    pub async fn state(&self) -> Result<JsonSnapshot> {
        self.state_in(&Namespace::root()).await
    }

    /// The same for any graph in the thread.
    pub async fn state_in(&self, namespace: &Namespace) -> Result<JsonSnapshot> {
        self.snapshots(&self.graph.archive()?, namespace).newest(namespace).await
    }

    /// A checkpoint at any depth.
    pub async fn state_at(&self, checkpoint: &CheckpointId) -> Result<JsonSnapshot> {
        let archive = self.graph.archive()?;
        let newest = archive.reader(&self.id).newest(&checkpoint.namespace).await?;
        self.snapshots(&archive, &checkpoint.namespace)
            .at(checkpoint, newest.is_some_and(|newest| newest.id == *checkpoint))
            .await
    }

    /// Up to `limit` checkpoints of one graph on all branches, newest first. Give the last of one page as
    /// `before` to get the next.
    pub async fn history(
        &self,
        namespace: &Namespace,
        before: Option<&CheckpointId>,
        limit: usize,
    ) -> Result<Vec<JsonSnapshot>> {
        let archive = self.graph.archive()?;
        let (reader, snapshots, mut page) =
            (archive.reader(&self.id), self.snapshots(&archive, namespace), Vec::new());
        let bound = before.map_or(Ok(u64::MAX), |id| id.as_bound_in(namespace))?;
        for listed in reader.history(namespace, bound, limit).await? {
            page.push(snapshots.at(&listed.id, before.is_none() && page.is_empty()).await?);
        }
        Ok(page)
    }

    /// As [`Timeline::update`].
    pub fn update(&self, update: Value) -> Edit<Values> {
        self.edit(None, update, true)
    }

    /// As [`update`](JsonThread::update), on a checkpoint of the root graph or of a subgraph, as a new branch.
    pub fn update_at(&self, checkpoint: &CheckpointId, update: Value) -> Edit<Values> {
        self.edit(Some(checkpoint), update, true)
    }

    /// As [`Timeline::bulk_update`].
    pub fn bulk_update<N: Into<String>>(
        &self,
        steps: impl IntoIterator<Item = impl IntoIterator<Item = (N, Value)>>,
    ) -> Edit<Values> {
        let read =
            |(node, update): (N, Value)| Ok((node.into(), self.graph.plan.schema.writes_from_json(update)?));
        let steps = steps.into_iter().map(|step| step.into_iter().map(read).collect()).collect();
        let timeline = Timeline {
            graph: self.graph.clone(),
            thread: self.id.clone(),
            namespace: Namespace::root(),
            root: None,
        };
        Edit::of_steps(timeline, steps, Values::of)
    }

    /// As [`Timeline::fork`], on a checkpoint of any graph that it [knows](JsonThread::knows).
    pub fn fork(&self, checkpoint: &CheckpointId, update: Value) -> Edit<Values> {
        self.edit(Some(checkpoint), update, false)
    }

    /// As [`fork`](JsonThread::fork), on the checkpoint of an input, with `input` in the place of that.
    pub fn fork_with_input(&self, checkpoint: &CheckpointId, update: Value, input: Value) -> Edit<Values> {
        self.fork(checkpoint, update).replacing_input(|plan| plan.schema.writes_from_json(input))
    }

    /// The input that waits at a checkpoint, in the form that a run takes. `None` if the checkpoint has none, or its
    /// graph is not [known](JsonThread::knows).
    pub async fn input_at(&self, checkpoint: &CheckpointId) -> Result<Option<Value>> {
        let Some(plan) = self.graph.plan.declared(&checkpoint.namespace) else { return Ok(None) };
        let archive = self.graph.archive()?;
        let entry = archive.reader(&self.id).checkpoint(checkpoint).await?;
        let header: Header = read(&checkpoint.namespace, &entry)?;
        let start = header.next.into_iter().find(|task| task.node == START);
        let Some(payload) = start.and_then(|task| task.payload) else { return Ok(None) };
        let stored: Vec<StoredWrite> = decode(&payload)?;
        let (writes, mut shown) = (Writes::from_stored(&stored, &plan.schema)?, Vec::new());
        for write in &writes.0 {
            let (_, spec) = plan.schema.require(&write.name)?;
            // An `admit` hook wrote the others, and does so again for new input.
            if spec.options.input {
                shown.push((
                    &*write.name,
                    spec.show(write.given.as_any(), write.overwrite)?,
                    write.overwrite,
                ));
            }
        }
        Ok(Some(by_channel(shown)))
    }

    /// Whether it has the code of a graph in the thread, which an edit needs. It has that of the root graph, of
    /// subgraph nodes, and of the graphs that are [declared](crate::StateGraph::may_run).
    pub fn knows(&self, graph: &Namespace) -> bool {
        self.graph.plan.declared(graph).is_some()
    }

    fn edit(&self, at: Option<&CheckpointId>, update: Value, routes: bool) -> Edit<Values> {
        let (mut graph, namespace) =
            (self.graph.clone(), at.map(|at| at.namespace.clone()).unwrap_or_default());
        let writes = match self.graph.plan.declared(&namespace) {
            Some(plan) => {
                graph.plan = plan.clone();
                plan.schema.writes_from_json(update)
            }
            None => {
                let why = format!(
                    "`{namespace}` is not a subgraph node, so its channels are not known here; declare it with `may_run`"
                );
                Err(Error::new(ErrorKind::InvalidUpdate, why))
            }
        };
        let timeline =
            Timeline { graph, thread: self.id.clone(), namespace, root: Some(self.graph.plan.clone()) };
        Edit::giving(timeline, writes, at.cloned(), routes, Values::of)
    }

    fn start(&self, start: Result<run::Start>) -> Run<Values> {
        self.graph.start(Some(self.id.clone()), start, Values::of)
    }

    fn snapshots<'a>(&'a self, archive: &'a Archive, graph: &'a Namespace) -> Snapshots<'a> {
        Snapshots::new(archive, &self.id, &self.graph.plan, self.with_nested, self.is_lazy.then_some(graph))
    }
}
