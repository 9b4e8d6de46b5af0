//! The outermost graph of a run: claiming the thread, finding where to start, and recording how it ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryFutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::driver::End;
use super::{Breakpoints, Driver, Lane, Outcome, Session, Settings, Steering};
use crate::codec::{self, Json};
use crate::error::{contained, listed};
use crate::graph::Plan;
use crate::record::{
    ClaimGuard, Destination, Loaded, Note, NoteEvent, Progress, Reader, Recorder, transplant,
};
use crate::state::{StateRef, Writes};
use crate::storage::Batch;
use crate::thread::no_checkpointer;
use crate::{
    CheckpointId, CheckpointSource, Checkpointer, Error, ErrorKind, InterruptId, Namespace, OnBusy, Result,
    RunStart, Status, ThreadId,
};

pub(crate) enum Start {
    Input {
        writes: Writes,
        at: Option<CheckpointId>,
    },
    Resume(Answers),
    Rerun(CheckpointId),
    Steer(Box<Steering>),
    /// As a resume, for a run that was cut off and so may not have had its last breakpoint.
    Recover,
}

pub(crate) enum Answers {
    /// For the one pending question.
    Bare(Json),
    ById(Vec<(InterruptId, Json)>),
}

pub(super) struct Request {
    pub plan: Arc<Plan>,
    checkpointer: Option<Arc<dyn Checkpointer>>,
    thread: Option<ThreadId>,
    pub settings: Settings,
    pub metadata: Vec<(String, Value)>,
    pub id: Option<String>,
    pub breakpoints: Breakpoints,
    pub is_admitted: bool,
    pub on_busy: OnBusy,
    pub save_only_at_exit: bool,
    pub cancel: Option<CancellationToken>,
}

impl Request {
    pub(super) fn new(
        plan: Arc<Plan>,
        checkpointer: Option<Arc<dyn Checkpointer>>,
        thread: Option<ThreadId>,
    ) -> Self {
        let (settings, metadata, on_busy) = Default::default();
        Self {
            plan,
            checkpointer,
            thread,
            settings,
            metadata,
            id: None,
            breakpoints: Breakpoints::default(),
            is_admitted: false,
            on_busy,
            save_only_at_exit: false,
            cancel: None,
        }
    }

    pub(super) fn execute(self, start: Result<Start>) -> BoxFuture<'static, Result<Outcome<StateRef>>> {
        let thread = self.thread.clone();
        let span = tracing::info_span!("run", graph = %self.plan.name, thread = thread.as_ref().map(ThreadId::as_str));
        let run = match start {
            Ok(start) => self.run(start),
            Err(error) => return Box::pin(std::future::ready(Err(error.in_thread(thread.as_ref())))),
        };
        // Combinators, since an async block around a future keeps room for two copies of it.
        Box::pin(run.map_err(move |error| error.in_thread(thread.as_ref())).instrument(span))
    }

    async fn run(mut self, mut start: Start) -> Result<Outcome<StateRef>> {
        if let Start::Input { writes, .. } = &mut start {
            if self.is_admitted {
                writes.resolve(&self.plan.schema, 0)?
            } else {
                self.plan.admit_input(writes)?
            }
        }
        let breakpoints = self.breakpoints.resolve(&self.plan)?;
        let cancel = self.cancel.take();
        let claim = unless_cancelled(cancel.as_ref(), Box::pin(self.claim())).await?;
        let session = Session::new(self.settings, claim.as_ref().map(|claim| claim.0.clone()));
        let _tell_tasks = session.ended.clone().drop_guard();

        let running = async {
            let owes_breakpoints = match (&start, &session.recorder) {
                (Start::Recover, Some(recorder)) => Box::pin(recorder.took_last_step()).await?,
                _ => false,
            };
            let mut driver = Box::pin(open(session.clone(), self.plan, start, self.is_admitted)).await?;
            driver.breakpoints = breakpoints;
            let plan = &*driver.lane.plan;
            if owes_breakpoints && (driver.breaks_after(plan) || driver.breaks_before(plan)) {
                return driver.into_outcome(&End::Paused);
            }
            let end = driver.run().await?;
            driver.into_outcome(&end)
        };
        let result = unless_cancelled(cancel.as_ref(), contained(Box::pin(running))).await;
        session.ended.cancel();

        let Some(recorder) = session.recorder.as_ref().filter(|recorder| recorder.has_recorded()) else {
            return result;
        };
        let status = match result.as_ref().map_err(Error::kind) {
            Ok(outcome) => outcome.status,
            Err(ErrorKind::Cancelled) => Status::Cancelled,
            Err(ErrorKind::InvalidAnswer) => Status::Paused,
            Err(_) => Status::Failed,
        };
        let recorded = Box::pin(recorder.finish(Batch::default(), status, result.as_ref().err())).await;
        result.and_then(|outcome| recorded.map(|()| outcome))
    }

    async fn claim(&mut self) -> Result<Option<ClaimGuard>> {
        let Some(thread) = &self.thread else { return Ok(None) };
        let checkpointer = self.checkpointer.as_ref().ok_or_else(no_checkpointer)?;
        codec::encode(&self.metadata).map_err(|error| error.during("the thread's metadata"))?;
        let claim = Recorder::claim(checkpointer, thread, self.on_busy).await?;
        claim.0.with_thread_record(|record| {
            record.graph = self.plan.name.to_string();
            record.metadata.extend(self.metadata.drain(..));
        });
        claim.0.name_run(self.id.take());
        if self.save_only_at_exit {
            claim.0.save_only_at_exit();
        }
        Ok(Some(claim))
    }
}

async fn unless_cancelled<T>(
    cancel: Option<&CancellationToken>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(cancel) = cancel else { return work.await };
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Error::new(ErrorKind::Cancelled, "the run was cancelled; resume the thread to go on")),
        result = work => result,
    }
}

/// Everything that can refuse the run comes before its first commit.
async fn open(session: Arc<Session>, plan: Arc<Plan>, start: Start, is_admitted: bool) -> Result<Driver> {
    let root = Namespace::root();
    let lane = |end| Lane::outermost(session.clone(), plan.clone(), Namespace::root(), end);
    let Some(recorder) = &session.recorder else {
        let Start::Input { writes, .. } = start else { return Err(no_checkpointer()) };
        let mut driver = Driver::new(lane(0));
        return driver.accept(writes).await.map(|()| driver);
    };
    let reader = recorder.reader().for_schema(&plan.schema);
    match start {
        Start::Input { writes, at } => {
            let found =
                if recorder.existed || at.is_some() { base(reader, at.as_ref()).await? } else { None };
            let end = found.as_ref().map_or(0, |(_, end)| *end);
            let mut driver = match found {
                Some((loaded, _)) => Driver::restore(lane(end), loaded, false)?,
                None => Driver::new(lane(0)),
            };
            if plan.keep_finished {
                driver.progress.iter_mut().for_each(Progress::abandon);
                driver.apply_saved_results()?;
            }
            recorder.begin_run(RunStart::Input(CheckpointId::new(&root, end)));
            driver.accept(writes).await.map(|()| driver)
        }
        Start::Steer(steering) => Box::pin(steering.open(&session, recorder, &plan)).await,
        Start::Resume(_) | Start::Recover => {
            let answers =
                if let Start::Resume(answers) = start { answers } else { Answers::ById(Vec::new()) };
            let (mut loaded, end) = reader.require_head(&root).await?;
            let answers = address(answers, &loaded.progress, (!is_admitted).then_some(&*plan))?;
            let mut known = std::mem::take(&mut loaded.progress.answers);
            known.extend(answers.clone());
            session.answers.get_or_init(|| known);
            let driver = Driver::restore(lane(end), loaded, true)?;
            let checked = driver.check_unfinished(reader).await?;
            recorder.begin_run(RunStart::Resume(answers.keys().cloned().collect()));
            let mut batch = Batch::default();
            if !answers.is_empty() {
                let note = Note {
                    round: driver.round,
                    run: recorder.run_number(),
                    event: NoteEvent::Answers(answers),
                };
                batch.entries.push((root, note.to_entry(driver.lane.take_seq())?));
            }
            if checked.can_wait() {
                recorder.hold(batch);
                return Ok(driver);
            }
            recorder.commit_now(batch).await.map(|()| driver)
        }
        Start::Rerun(id) => {
            recorder.begin_run(RunStart::Rerun(id.clone()));
            let (batch, outermost) = rewind(recorder, &id).await?;
            // Only to find out, before anything is saved, whether the graph still fits.
            Driver::restore(lane(0), outermost, true)?;
            recorder.commit_now(batch).await?;
            let (mut loaded, end) = reader.require_head(&root).await?;
            session.answers.get_or_init(|| std::mem::take(&mut loaded.progress.answers));
            Driver::restore(lane(end), loaded, true)
        }
    }
}

/// The root graph's checkpoint `at` or else its newest, with the first unused entry number. The newest comes with
/// the progress of its step.
pub(super) async fn base(reader: Reader<'_>, at: Option<&CheckpointId>) -> Result<Option<(Loaded, u64)>> {
    let root = Namespace::root();
    let Some(at) = at else { return reader.head(&root).await };
    require_root(at)?;
    // A damaged tip must not stand in the way of a branch from before it.
    if let Ok(Some(newest)) = reader.newest(&root).await
        && newest.id == *at
        && let Ok(head) = reader.head(&root).await
    {
        return Ok(head);
    }
    Ok(Some((reader.at(at).await?, reader.end(&root).await?)))
}

pub(crate) fn require_root(id: &CheckpointId) -> Result<()> {
    if id.namespace.is_root() {
        return Ok(());
    }
    let why = format!("`{id}` is inside a nested graph, and input goes to the root graph");
    Err(Error::new(ErrorKind::UnknownCheckpoint, why))
}

/// The entries that make `id` the thread's tip, with all its tasks to run anew; and the root graph's
/// checkpoint that the run will start from.
async fn rewind(recorder: &Recorder, id: &CheckpointId) -> Result<(Batch, Loaded)> {
    let (reader, root) = (recorder.reader(), Namespace::root());
    let end = reader.end(&root).await?;
    let (copy, _) = transplant(reader, id, Destination::Branch(end), recorder.run_number()).await?;
    let outermost =
        reader.opening(&root, id.namespace.levels().next().map_or(id.seq, |level| level.round)).await?;
    let is_edit = matches!(outermost.header.source, CheckpointSource::Update | CheckpointSource::Fork);
    if is_edit && reader.history(&root, end, 1).await?.iter().any(|newest| newest.id == *id) {
        // It is the start of a branch already, so a copy would add nothing.
        let restart =
            Note { round: end, run: recorder.run_number(), event: NoteEvent::Restart }.to_entry(end)?;
        return Ok((Batch { entries: vec![(root, restart)], ..Batch::default() }, outermost));
    }
    Ok((copy, outermost))
}

/// Matches answers with pending questions, and lets the hooks of `admitting` see each.
pub(crate) fn address(
    answers: Answers,
    progress: &Progress,
    admitting: Option<&Plan>,
) -> Result<BTreeMap<InterruptId, Json>> {
    let pending: Vec<_> = progress.pending().collect();
    let ids = || listed(pending.iter().map(|question| &question.id));
    let answers = match (answers, &pending[..]) {
        (Answers::ById(answers), _) => answers,
        (Answers::Bare(answer), [only]) => vec![(only.id.clone(), answer)],
        (Answers::Bare(_), []) => {
            let why = "the thread has no pending question; resume it without an answer";
            return Err(Error::new(ErrorKind::UnknownInterrupt, why));
        }
        (Answers::Bare(_), _) => {
            let why = format!("several questions are pending; answer each by its id: {}", ids());
            return Err(Error::new(ErrorKind::AmbiguousAnswer, why));
        }
    };
    let mut by_id: BTreeMap<_, _> = pending.iter().map(|question| (&question.id, *question)).collect();
    let admit = |(id, mut answer): (InterruptId, Json)| {
        let Some(question) = by_id.remove(&id) else {
            let why = format!("question `{id}` is not pending, or is answered twice; pending: {}", ids());
            return Err(Error::new(ErrorKind::UnknownInterrupt, why));
        };
        if let Some(plan) = admitting.filter(|plan| !plan.admit.is_empty()) {
            let given: Value = codec::decode(&answer)?;
            let mut admitted = given.clone();
            plan.admit_answer(question, &mut admitted)?;
            if admitted != given {
                answer = codec::encode(&admitted)?;
            }
        }
        Ok((id, answer))
    };
    answers.into_iter().map(admit).collect()
}

impl Driver {
    fn into_outcome(mut self, end: &End) -> Result<Outcome<StateRef>> {
        let (lane, unfinished) = (self.lane.clone(), std::mem::take(&mut self.unfinished));
        if !unfinished.finished.is_empty() {
            self.apply_unfinished(unfinished.writes)?;
        }
        let tasks = (0..)
            .zip(&self.schedule.tasks)
            .filter(|(task, _)| unfinished.finished.binary_search(task).is_err());
        let waiting_joins = self.waiting_joins();
        let is_done = matches!(end, End::Done);
        for join in waiting_joins.iter().filter(|_| is_done) {
            tracing::warn!(node = %join.target, missing = ?join.missing, "the run ended with a join still waiting");
        }
        Ok(Outcome {
            status: if is_done { Status::Done } else { Status::Paused },
            interrupts: unfinished.asked,
            next: tasks.map(|(_, task)| lane.plan.node(task.node).name.clone()).collect(),
            waiting_joins,
            usage: lane.session.usage(),
            thread: lane.session.thread().cloned(),
            checkpoint: self
                .trail
                .and_then(|trail| trail.head)
                .map(|seq| CheckpointId::new(&lane.namespace, seq)),
            state: self.live.into_output(&lane.plan.schema, &*lane.plan.initial)?,
        })
    }
}
