//! The outermost graph of a run: claiming the thread, running it, and recording how it ended.

use std::sync::Arc;

use futures::TryFutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::driver::End;
use super::keeping::{keep, state_to_keep};
use super::restore::apply_unfinished;
use super::start::{Options, Start, open};
use super::waking::note_wake;
use super::{Breakpoints, Driver, Outcome};
use crate::codec;
use crate::error::{contained, no_checkpointer};
use crate::record::{ClaimGuard, Recorder, waits_in};
use crate::state::StateRef;
use crate::storage::Batch;
use crate::task::{Plan, Session, Settings};
use crate::{CheckpointId, Checkpointer, Error, ErrorKind, Interrupt, OnBusy, Result, Status, ThreadId};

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
        let options = Options {
            is_admitted: self.is_admitted,
            saves_only_at_exit: self.save_only_at_exit,
            run_id: self.id.clone(),
        };
        let claim = unless_cancelled(cancel.as_ref(), Box::pin(self.claim())).await?;
        let session = Session::new(self.settings, claim.as_ref().map(|claim| claim.0.clone()));
        let _tell_tasks = session.ended.clone().drop_guard();

        let mut kept = None;
        let running = async {
            let mut driver = Box::pin(open(session.clone(), self.plan, start, options)).await?;
            driver.breakpoints = breakpoints;
            let end = driver.run().await.and_then(|end| super::drain::check(&session, end));
            if let Some(values) = session.values.get() {
                values.finish_work().await;
            }
            if let Some(recorder) = session.background_recorder() {
                Box::pin(recorder.catch_up()).await?;
            }
            note_wake(&driver, &end);
            let end = end?;
            kept = state_to_keep(&driver).map(|state| (state, driver.instance.plan.clone()));
            into_outcome(driver, &end)
        };
        let result = unless_cancelled(cancel.as_ref(), contained(Box::pin(running))).await;
        session.ended.cancel();
        if let Some(values) = session.values.get() {
            values.finish_clean_ups().await;
        }

        let Some(recorder) = session.recorder.as_ref().filter(|recorder| recorder.has_recorded()) else {
            return result;
        };
        let status = match result.as_ref().map_err(Error::kind) {
            Ok(outcome) => outcome.status,
            Err(ErrorKind::Cancelled | ErrorKind::Drained) => Status::Cancelled,
            Err(ErrorKind::InvalidAnswer) => Status::Paused,
            Err(_) => Status::Failed,
        };
        if let Some((state, _)) = &kept {
            recorder.with_thread_record(|record| record.kept_key = state.key);
        }
        let recorded = Box::pin(recorder.finish(Batch::default(), status, result.as_ref().err())).await;
        if let Some((state, plan)) = kept.filter(|_| recorded.is_ok()) {
            keep(state, &plan, &session, recorder);
        }
        result.and_then(|outcome| recorded.map(|()| outcome))
    }

    async fn claim(&mut self) -> Result<Option<ClaimGuard>> {
        let Some(thread) = &self.thread else { return Ok(None) };
        let checkpointer = self.checkpointer.as_ref().ok_or_else(no_checkpointer)?;
        codec::encode(&self.metadata).map_err(|error| error.during("the thread's metadata"))?;
        let claim = Recorder::claim(checkpointer, thread, self.on_busy).await?;
        let (is_what_if, changes_owner) = claim.0.with_thread_record(|record| {
            let owner = record.owner().map(str::to_owned);
            record.graph = self.plan.name.to_string();
            record.metadata.extend(self.metadata.drain(..));
            (record.is_what_if(), owner.is_some_and(|owner| record.owner() != Some(owner.as_str())))
        });
        if changes_owner {
            let why = "the thread has another owner, and a run cannot change that; use another thread";
            return Err(Error::new(ErrorKind::Refused, why));
        }
        if is_what_if && !self.settings.is_what_if {
            let why = "this is a what-if fork, which runs only in its own copy of the files; go on with \
                       `deepgraph resume`, or with `WhatIf::resume` in a program";
            return Err(Error::new(ErrorKind::Incompatible, why));
        }
        claim.0.name_run(self.id.take());
        if self.save_only_at_exit {
            claim.0.save_only_at_exit();
        } else if self.settings.saves_in_background {
            claim.0.save_in_background();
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

fn into_outcome(mut driver: Driver, end: &End) -> Result<Outcome<StateRef>> {
    let (instance, unfinished) = (driver.instance.clone(), std::mem::take(&mut driver.unfinished));
    if !unfinished.finished.is_empty() {
        apply_unfinished(&mut driver, unfinished.writes)?;
    }
    let tasks = (0..)
        .zip(&driver.schedule.tasks)
        .filter(|(task, _)| unfinished.finished.binary_search(task).is_err());
    let waiting_joins = driver.waiting_joins();
    let is_done = matches!(end, End::Done);
    for join in waiting_joins.iter().filter(|_| is_done) {
        tracing::warn!(node = %join.target, missing = ?join.missing, "the run ended with a join still waiting");
    }
    let (waits, mut interrupts) = (waits_in(&unfinished.asked), unfinished.asked);
    interrupts.retain(Interrupt::is_question);
    let status = match (is_done, &interrupts[..], &waits[..]) {
        (true, ..) => Status::Done,
        (_, [], [_, ..]) => Status::Waiting,
        _ => Status::Paused,
    };
    Ok(Outcome {
        status,
        interrupts,
        waits,
        next: tasks.map(|(_, task)| instance.plan.node(task.node).name.clone()).collect(),
        waiting_joins,
        usage: instance.session.usage(),
        thread: instance.session.thread().cloned(),
        checkpoint: driver
            .writer
            .and_then(|writer| writer.head)
            .map(|seq| CheckpointId::new(&instance.namespace, seq)),
        state: driver.live.into_output(&instance.plan.schema, &*instance.plan.initial)?,
    })
}
