//! Updates and forks.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Timeline;
use crate::archive::{check_bookmark_name, claim_destination, status_before};
use crate::error::contained;
use crate::record::{Destination, Loaded, Note, NoteEvent, Reader, transplant};
use crate::run::{
    Driver, add_checkpoint, apply_edit, apply_edits, apply_saved_results, replace_input, restore,
};
use crate::state::{Output, StateRef, Writes, owned};
use crate::storage::Batch;
use crate::task::{GraphInstance, Plan, Session, Settings};
use crate::{
    Archive, CheckpointId, CheckpointInfo, CheckpointSource, Error, ErrorKind, Namespace, OnBusy, Result,
    Snapshot, State, ThreadId,
};

/// An update or a fork that has not been saved. Set its options, then `.await` it for the new checkpoint.
///
/// It runs no node, and it is saved whole or not at all.
#[must_use = "an edit does nothing until it is awaited"]
pub struct Edit<S> {
    timeline: Timeline<S>,
    options: Options,
    /// Why its writes could not be read.
    refusal: Option<Error>,
    output: Output<S>,
}

/// The steps of a bulk update, each with the nodes that it stands in for and their writes.
pub(crate) type Steps<N = String> = Vec<Vec<(N, Writes)>>;

struct Options {
    writes: Writes,
    /// If set, they take the place of `writes` and `node`.
    steps: Option<Steps>,
    at: Option<CheckpointId>,
    /// Whether it stands in for a node, and so decides anew what runs next.
    routes: bool,
    node: Option<String>,
    /// Takes the place of the input that waits at the checkpoint.
    input: Option<Writes>,
    bookmark: Option<String>,
    new_thread: Option<ThreadId>,
    on_busy: OnBusy,
}

impl<S: State> Edit<S> {
    pub(super) fn new(
        timeline: &Timeline<S>,
        update: S::Update,
        at: Option<CheckpointId>,
        routes: bool,
    ) -> Self {
        Self::giving(timeline.clone(), Ok(update.into().writes), at, routes, |state, _| owned(state))
    }
}

impl<S> Edit<S> {
    pub(crate) fn giving(
        timeline: Timeline<S>,
        writes: Result<Writes>,
        at: Option<CheckpointId>,
        routes: bool,
        output: Output<S>,
    ) -> Self {
        let (writes, refusal) =
            writes.map_or_else(|error| (Writes::default(), Some(error)), |writes| (writes, None));
        let options = Options {
            writes,
            steps: None,
            at,
            routes,
            node: None,
            input: None,
            bookmark: None,
            new_thread: None,
            on_busy: OnBusy::default(),
        };
        Self { timeline, options, refusal, output }
    }

    pub(crate) fn of_steps(timeline: Timeline<S>, steps: Result<Steps>, output: Output<S>) -> Self {
        let mut edit = Self::giving(timeline, Ok(Writes::default()), None, true, output);
        match steps {
            Ok(steps) => edit.options.steps = Some(steps),
            Err(error) => edit.refusal = Some(error),
        }
        edit
    }

    pub(crate) fn replacing_input(mut self, read: impl FnOnce(&Plan) -> Result<Writes>) -> Self {
        match read(&self.timeline.graph.plan) {
            Ok(input) => self.options.input = Some(input),
            Err(error) => self.refusal = self.refusal.or(Some(error)),
        }
        self
    }

    /// Also [bookmarks](Archive::bookmark) the new checkpoint, which names a fork's branch.
    pub fn bookmark(mut self, name: impl Into<String>) -> Self {
        self.options.bookmark = Some(name.into());
        self
    }

    /// Acts as a step in which only `node` ran and wrote the update: its edges, joins and branches give what
    /// runs next, in the place of what was to.
    pub fn as_node(mut self, node: impl Into<String>) -> Self {
        (self.options.node, self.options.routes) = (Some(node.into()), true);
        self
    }

    /// Edits this checkpoint instead of the newest, as a new branch.
    pub fn at(mut self, checkpoint: &CheckpointId) -> Self {
        self.options.at = Some(checkpoint.clone());
        self
    }

    /// Makes a new thread instead of a branch. It starts with a copy of the checkpoint, and its record names
    /// the original, whose thread is only read.
    pub fn to_thread(mut self, thread: impl Into<ThreadId>) -> Self {
        self.options.new_thread = Some(thread.into());
        self
    }

    /// What to do if a run holds the thread. The default is to refuse.
    pub fn on_busy(mut self, on_busy: OnBusy) -> Self {
        self.options.on_busy = on_busy;
        self
    }
}

impl<S: 'static> IntoFuture for Edit<S> {
    type Output = Result<Snapshot<S>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { timeline, mut options, refusal, output } = self;
        Box::pin(async move {
            refusal.map_or(Ok(()), Err)?;
            options.at.iter().try_for_each(|at| timeline.ensure_own(at))?;
            if let Some(root) = &timeline.root {
                for writes in options.input.iter_mut().chain([&mut options.writes]) {
                    root.admit_nested_edit(&timeline.namespace, writes)?;
                }
            }
            let (archive, plan) = (timeline.graph.archive()?, timeline.graph.plan.clone());
            let (outline, state) =
                contained(options.save(&archive, &timeline.thread, &timeline.namespace, plan)).await?;
            Ok(outline.with(output(state, &timeline.graph.plan.schema)?))
        })
    }
}

/// Where an edit goes: after `base`, as entry `seq` of its namespace, together with `batch`.
struct Site {
    base: Option<Loaded>,
    seq: u64,
    batch: Batch,
    /// `batch` holds a copy of the checkpoint, which is all that a fork without writes needs.
    copied: bool,
}

impl Options {
    async fn save(
        mut self,
        archive: &Archive,
        thread: &ThreadId,
        namespace: &Namespace,
        plan: Arc<Plan>,
    ) -> Result<(Snapshot<()>, StateRef)> {
        self.bookmark.as_deref().map(check_bookmark_name).transpose()?;
        let steps = self.admit(&plan)?;
        let node = self.node.as_ref().map(|name| plan.require(name, ErrorKind::InvalidUpdate)).transpose()?;
        let source = archive.reader(thread);
        let claim = match &self.new_thread {
            Some(new) => {
                let at = match self.at.take() {
                    Some(at) => at,
                    None => source.require_head(namespace).await?.0.id,
                };
                claim_destination(archive, thread, self.at.insert(at), new).await?
            }
            None => crate::record::Recorder::claim(&archive.0, thread, self.on_busy).await?,
        };
        let source = if self.new_thread.is_some() { source } else { claim.0.reader() };
        let Site { base, seq, mut batch, copied } = self.site(source, namespace).await?;

        let namespace = base.as_ref().map_or(namespace, |base| &base.id.namespace).clone();
        let session = Session::new(Settings::default(), Some(claim.0.clone()));
        let instance = GraphInstance::outermost(session, plan.clone(), namespace.clone(), seq);
        let mut saved: Option<CheckpointInfo> = base.as_ref().map(Loaded::info);
        // The edges of a node that failed lead on as if it had not, so the route that its handler chose stays.
        let is_after_handler = base.as_ref().is_some_and(|base| base.header.recovered);
        let routes = self.routes && (node.is_some() || steps.is_some() || !is_after_handler);
        let mut driver = match base {
            Some(base) => restore(instance, base, !routes)?,
            None => Driver::new(instance),
        };
        if let Some(steps) = steps {
            apply_saved_results(&mut driver)?;
            for step in steps {
                apply_edits(&mut driver, step)?;
                saved = add_checkpoint(&mut driver, CheckpointSource::Update, &mut batch)?;
            }
        } else if self.routes || !self.writes.0.is_empty() || self.input.is_some() || !copied {
            let node = if routes { Some(node.map_or_else(|| driver.last_node(), Ok)?) } else { None };
            apply_saved_results(&mut driver)?;
            apply_edit(&mut driver, self.writes, node)?;
            if let Some(input) = self.input {
                replace_input(&mut driver, input)?;
            }
            let source = if self.routes { CheckpointSource::Update } else { CheckpointSource::Fork };
            saved = add_checkpoint(&mut driver, source, &mut batch)?;
        }
        let checkpoint = saved.ok_or_else(crate::error::no_checkpointer)?;

        if namespace.is_root() {
            claim.0.with_thread_record(|record| record.graph = plan.name.to_string());
        }
        if let Some(name) = self.bookmark {
            claim.0.with_thread_record(|record| record.bookmarks.insert(name, checkpoint.id.clone()));
        }
        archive.keep_reads(&claim.0.thread, &batch).await?;
        claim.0.finish(batch, status_before(&checkpoint), None).await?;
        let (next, waiting_joins) = (checkpoint.next.clone(), driver.waiting_joins());
        let outline = Snapshot {
            checkpoint,
            state: (),
            next,
            interrupts: Vec::new(),
            waits: Vec::new(),
            failures: Vec::new(),
            waiting_joins,
        };
        Ok((outline, driver.into_state()))
    }

    /// Lets the `admit` hooks see each update. For a bulk update, gives its steps with their nodes found.
    fn admit(&mut self, plan: &Plan) -> Result<Option<Steps<u32>>> {
        self.input.iter_mut().try_for_each(|input| plan.admit_input(input))?;
        let Some(steps) = self.steps.take() else { return plan.admit_edit(&mut self.writes).map(|()| None) };
        let refuse = |why| Err(Error::new(ErrorKind::InvalidUpdate, why));
        if steps.is_empty() || steps.iter().any(Vec::is_empty) {
            return refuse("a bulk update needs at least one step, and at least one update in each step");
        }
        if self.node.is_some() {
            return refuse("each update of a bulk update names its own node; leave out `as_node`");
        }
        let admit = |(node, mut writes): (String, Writes)| {
            plan.admit_edit(&mut writes)?;
            Ok((plan.require(&node, ErrorKind::InvalidUpdate)?, writes))
        };
        steps.into_iter().map(|step| step.into_iter().map(admit).collect()).collect::<Result<_>>().map(Some)
    }

    async fn site(&self, source: Reader<'_>, namespace: &Namespace) -> Result<Site> {
        let in_place = |base, seq, batch| Ok(Site { base, seq, batch, copied: false });
        let Some(at) = &self.at else {
            if namespace.is_root() {
                let (base, seq) = source.head(namespace).await?.unzip();
                return in_place(base, seq.unwrap_or(0), Batch::default());
            }
            let (base, seq) = source.require_head(namespace).await?;
            return in_place(Some(base), seq, withdraw_questions(source, namespace).await?);
        };
        let end = source.end(&Namespace::root()).await?;
        let destination = match self.new_thread {
            Some(_) => Destination::NewThread,
            None if namespace.is_root() => {
                return in_place(Some(source.at(at).await?), end, Batch::default());
            }
            None => Destination::Branch(end),
        };
        let (batch, copy) = transplant(source, at, destination, None, &[]).await?;
        Ok(Site { seq: copy.id.seq + 1, base: Some(copy), batch, copied: true })
    }
}

/// Checks that a nested graph is still under way, and takes its questions off each enclosing graph's list.
async fn withdraw_questions(source: Reader<'_>, nested: &Namespace) -> Result<Batch> {
    let (mut batch, mut outer) = (Batch::default(), Namespace::root());
    for level in nested.levels() {
        let (mut head, end) = source.require_head(&outer).await?;
        if head.progress.round != level.round || head.progress.is_finished(level.task) {
            let why = format!(
                "the nested graph `{nested}` is in the thread's past; fork one of its checkpoints instead"
            );
            return Err(Error::new(ErrorKind::InvalidUpdate, why));
        }
        let mut asked = head.progress.tasks.remove(&level.task).unwrap_or_default().asked;
        asked.retain(|question| !question.id.is_inside(nested) && head.progress.is_pending(question));
        let event = NoteEvent::Stopped {
            task: level.task,
            asked,
            journal: Vec::new(),
            error: None,
            attempt: None,
            time: None,
        };
        batch.entries.push((outer.clone(), Note { round: level.round, run: None, event }.to_entry(end)?));
        outer = outer.child(level);
    }
    Ok(batch)
}
