//! Starting the runs of threads that are due, or that have a message which no run will take.
//!
//! The database's index says which threads are due, so one that sleeps costs nothing here. A thread stays in that index
//! until it has been woken, and the engine checks under the thread's claim that it is still due. So a crash loses no
//! thread, and of several replicas only one wakes it. All that is kept in memory is what need not be looked at again yet.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::http::StatusCode;
use futures::StreamExt;
use graph_core::storage::now_ms;
use graph_core::{Caller, Result, Status, ThreadId, ThreadRecord};
use tokio::time::{Instant, sleep};

use super::sequel::{Cause, Reminder, WOKEN_BY, from_item};
use super::services::Services;
use super::{RunRequest, Runs};
use crate::access::Access;
use crate::reply::{Refusal, Reply};
use crate::settings::Settings;
use crate::types::{Failure, RunStatus, time};

/// How long it can take to notice what another process has sent or saved.
const POLL: Duration = Duration::from_secs(1);
/// The first and the longest pause before a busy thread is looked at again. It doubles in between.
const SOON: Duration = Duration::from_millis(50);
const AT_LENGTH: Duration = Duration::from_secs(5);
/// The pause after a thread could not be woken.
const RETRY: Duration = Duration::from_secs(30);
/// The least pause after a round, for each row that it read. Many threads that stay due then take a small share of time.
const REST_A_ROW: Duration = Duration::from_micros(50);
/// An idle round needs only one row.
const FIRST_PAGE: usize = 4;
const PAGE: usize = 512;
const AT_ONCE: usize = 32;

/// A reason to look at a thread. When the reason changes, so does the call.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Call {
    /// With the time at which it fell due.
    Due(ThreadId, u64),
    /// With the version of its reminder.
    Message(ThreadId, u64),
}

/// What came of a call.
enum Handled {
    Started,
    /// The thread has a run, or something else is in the way for a moment.
    Busy,
    /// It cannot be woken as things stand.
    Stuck,
}

/// When a call is looked at again.
struct Hold {
    until: Instant,
    pause: Duration,
    is_stuck: bool,
}

pub(super) struct Waker {
    runs: Weak<Runs>,
    /// How many due threads may have a run at once. The others stay in the index, and leave room for clients' runs.
    capacity: usize,
    held: HashMap<Call, Hold>,
}

impl Waker {
    /// It ends when `runs` drains or is dropped.
    pub(super) fn spawn(runs: &Arc<Runs>, settings: &Settings) {
        let capacity = settings.max_running.min(settings.max_running.saturating_add(settings.max_queued) / 2);
        let waker = Self { runs: Arc::downgrade(runs), capacity: capacity.max(1), held: HashMap::new() };
        if runs.services.checkpointer.as_wait_store().is_some() {
            tokio::spawn(waker.run(runs.services.has_news.clone()));
        }
    }

    async fn run(mut self, has_news: Arc<tokio::sync::Notify>) {
        let mut was_failing = false;
        while let Some(runs) = self.runs.upgrade().filter(|runs| !runs.is_draining()) {
            let round = self.round(&runs).await;
            drop(runs);
            if let (Err(error), false) = (&round, was_failing) {
                tracing::warn!(%error, "the threads that are due cannot be read");
            }
            was_failing = round.is_err();
            let (rows, pause) = round.unwrap_or((0, POLL));
            let next = Instant::now() + pause;
            sleep(SOON.min(pause).max(REST_A_ROW * rows)).await;
            let _ = tokio::time::timeout_at(next, has_news.notified()).await;
        }
    }

    /// Gives the number of rows to rest for, which is 0 while it is getting through a backlog, and
    /// the pause until there may be more to do.
    async fn round(&mut self, runs: &Runs) -> Result<(u32, Duration)> {
        let (services, mut earlier) = (&*runs.services, std::mem::take(&mut self.held));
        let (mut calls, mut waiting, mut stuck, mut in_hand) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let (mut rows, mut pause, mut after) = (0_u32, POLL, None);
        let (instant, now) = (Instant::now(), now_ms());
        'pages: loop {
            let limit = if after.is_none() { FIRST_PAGE } else { PAGE };
            let page = services.archive.due(after.as_ref(), limit).await?;
            after = page.last().filter(|_| page.len() == limit).cloned();
            for due in page {
                if due.at_ms > now {
                    pause = pause.min(Duration::from_millis(due.at_ms - now));
                    break 'pages;
                }
                rows = rows.saturating_add(1);
                let call = Call::Due(due.thread, due.at_ms);
                let hold = earlier.remove(&call);
                in_hand += usize::from(hold.as_ref().is_some_and(|hold| !hold.is_stuck));
                match hold {
                    Some(hold) if hold.until > instant => drop(self.held.insert(call, hold)),
                    Some(hold) if !hold.is_stuck => calls.push((call, hold.pause)),
                    Some(hold) => stuck.push((call, hold)),
                    None => waiting.push((call, Duration::ZERO)),
                }
            }
            if after.is_none() || waiting.len() > self.capacity {
                break;
            }
        }
        let room = self.capacity.saturating_sub(in_hand);
        if waiting.len() > room {
            (pause, rows) = (SOON, if room > 0 { 0 } else { rows });
        }
        // These come last, or enough of them would keep the threads behind them from ever being reached.
        let mut stuck = stuck.into_iter();
        calls.extend(
            waiting.into_iter().chain(stuck.by_ref().map(|(call, _)| (call, Duration::ZERO))).take(room),
        );
        self.held.extend(stuck.map(|(call, hold)| (call, Hold { until: instant + POLL, ..hold })));
        for reminder in services.reminders().await? {
            let call = Call::Message(reminder.key.into(), reminder.version);
            match earlier.remove(&call) {
                Some(hold) if hold.until > instant => drop(self.held.insert(call, hold)),
                hold => calls.push((call, hold.map_or(Duration::ZERO, |hold| hold.pause))),
            }
        }

        let handling: Vec<_> = calls.into_iter().map(|(call, paused)| handle(runs, call, paused)).collect();
        let held: Vec<_> = futures::stream::iter(handling).buffer_unordered(AT_ONCE).collect().await;
        self.held.extend(held);
        let next_look =
            self.held.values().map(|hold| hold.until.saturating_duration_since(Instant::now())).min();
        let pause = pause.saturating_sub(instant.elapsed());
        Ok((rows, next_look.map_or(pause, |next_look| pause.min(next_look))))
    }
}

/// `paused` is how long the call was held last.
async fn handle(runs: &Runs, call: Call, paused: Duration) -> (Call, Hold) {
    let (thread, handled) = match &call {
        // The database may be closed next.
        Call::Due(thread, _) | Call::Message(thread, _) if runs.is_draining() => (thread, Ok(Handled::Busy)),
        Call::Due(thread, _) => (thread, wake(runs, thread).await),
        Call::Message(thread, _) => (thread, answer(runs, thread).await),
    };
    let handled = handled.unwrap_or_else(|refusal| match refusal.status {
        StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            Handled::Busy
        }
        // Its user has been removed, which is no fault.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Handled::Stuck,
        status => {
            tracing::warn!(%thread, why = refusal.detail, "a thread could not be woken");
            if status.is_server_error() { Handled::Busy } else { Handled::Stuck }
        }
    });
    let pause = match handled {
        Handled::Started => POLL,
        Handled::Busy => (paused * 2).clamp(SOON, AT_LENGTH),
        Handled::Stuck => RETRY,
    };
    (call, Hold { until: Instant::now() + pause, pause, is_stuck: matches!(handled, Handled::Stuck) })
}

async fn wake(runs: &Runs, thread: &ThreadId) -> Reply<Handled> {
    let services = &*runs.services;
    if runs.is_busy(thread).await? {
        return Ok(Handled::Busy);
    }
    let Some(record) = services.archive.thread(thread).await? else { return Ok(Handled::Stuck) };
    let Some(served) = services.graphs.of_thread(&record) else { return Ok(Handled::Stuck) };
    // Since the index was read, a run may have come and gone. And another program may be waking it.
    let Some(cause) = why_due(services, &record).await?.filter(|_| record.status != Status::Running) else {
        return Ok(Handled::Busy);
    };
    // A run that fails before it saves anything, or is given up, leaves the thread due.
    let last = services.last_finished(thread, None).await?.map(|run| run.info);
    let failed =
        last.filter(|run| run.status != RunStatus::Success && run.updated_at >= time(record.updated_ms));
    if failed.iter().flat_map(|run| &run.error).any(|failure| failure.error == Failure::GAVE_UP) {
        return Ok(Handled::Stuck);
    }
    let failed = failed.filter(|run| run.metadata.contains_key(WOKEN_BY));
    if failed
        .as_ref()
        .is_some_and(|run| run.updated_at > time(now_ms().saturating_sub(RETRY.as_millis() as u64)))
    {
        return Ok(Handled::Stuck);
    }
    let request = services.sequel(&record, served, cause, None, None).await?;
    runs.submit(confirmed(runs, request, &record).await?).await?;
    if let Some(failed) = failed {
        // So that the tries do not pile up.
        services.run_store.forget(thread, failed.run_id).await?;
    }
    Ok(Handled::Started)
}

/// Gives a run its caller as they are now. The thread's owner takes the place of an administrator who is one no more.
async fn confirmed(runs: &Runs, mut request: RunRequest, thread: &ThreadRecord) -> Reply<RunRequest> {
    let Some(saved) = request.terms.caller.take() else { return Ok(request) };
    let is_owner = thread.owner() == Some(saved.id.as_str());
    let caller = match runs.confirm(*saved).await {
        Ok(caller) if is_owner || caller.is_admin => caller,
        Err(refusal) if is_owner || refusal.status.is_server_error() => return Err(refusal),
        _ => {
            let nobody = || Refusal::new(StatusCode::FORBIDDEN, "the thread has no user left");
            runs.confirm(Caller::new(thread.owner().ok_or_else(nobody)?)).await?
        }
    };
    request.terms.caller = Some(Box::new(caller));
    Ok(request)
}

async fn why_due(services: &Services, thread: &ThreadRecord) -> Result<Option<Cause>> {
    let Some((wake, store)) = thread.wake.as_ref().zip(services.checkpointer.as_wait_store()) else {
        return Ok(None);
    };
    for name in &wake.signals {
        if !store.unread(&thread.id, name, 0, 1).await?.is_empty() {
            return Ok(Some(Cause::Signal));
        }
    }
    Ok(wake.at_ms.filter(|at| *at <= now_ms()).map(|_| Cause::Time))
}

/// Starts a run for a thread's messages, once it is clear that no other will take them.
async fn answer(runs: &Runs, thread: &ThreadId) -> Reply<Handled> {
    let services = &*runs.services;
    // First, so that it is dismissed only for messages that were there to be seen.
    let Some(item) = services.reminder(thread).await? else { return Ok(Handled::Busy) };
    if runs.is_busy(thread).await? {
        return Ok(Handled::Busy);
    }
    let (version, record) = (item.version, services.archive.thread(thread).await?);
    if record.as_ref().is_some_and(|record| record.status == Status::Running) {
        return Ok(Handled::Busy);
    }
    if let Some(record) = record
        && let Some(number) = services.unanswered(&record).await?
    {
        let Reminder { graph, terms, caller } = from_item(item)?;
        let Some(served) = services.graphs.of_thread(&record).or_else(|| services.graphs.by_name(&graph))
        else {
            return Ok(Handled::Stuck);
        };
        let request = services.sequel(&record, served, Cause::Message(number), terms, caller).await?;
        let request = confirmed(runs, request, &record).await?;
        // Unlike a wake, it is new work, and so waits if its sender has had too many runs.
        let as_sender = runs.seen_by(Access::of(request.terms.caller.as_deref().cloned()));
        as_sender.submit(request).await?;
    }
    // If the thread has stopped short of its end, the run that takes it there leaves a new one.
    services.dismiss(thread, version).await?;
    Ok(Handled::Started)
}
