//! Taking a remote thread to its next stop. That is safe to repeat, wherever it was cut off.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use graph_core::Context;
use graph_core::storage::now_ms;
use reqwest::{Method, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::events::Relay;
use super::question::{Question, millis};
use crate::middleware::AsyncTaskStatus;
use crate::middleware::async_subagents::{Client, Failure, PAGE, Reply, Run, Thread};

/// The waits after failures in a row, which together let a server restart.
const WAITS_MS: [u64; 6] = [100, 200, 400, 800, 1600, 3200];
/// Between looks at a run whose stream has ended early.
const REJOIN: Duration = Duration::from_millis(200);
/// Between looks at a thread that is neither running nor stopped.
const UNSETTLED: Duration = Duration::from_secs(1);
/// How long a cancelled caller waits for the server to hear of it.
const FAREWELL: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stop {
    Done(Map<String, Value>),
    Asks(Vec<Question>),
    /// It sleeps or waits for a signal, and is to be looked at again at this time.
    Waits {
        until_ms: u64,
    },
}

enum Found {
    Stop(Stop),
    /// Its sleep is over, and it needs a run.
    Due,
    Unsettled,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ThreadState {
    values: Value,
    next: Vec<String>,
    tasks: Vec<Task>,
    checkpoint: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Task {
    interrupts: Vec<Question>,
    error: Value,
    result: Value,
}

pub(super) struct Leg<'a> {
    pub client: &'a Arc<Client>,
    pub context: &'a Context,
    pub thread: &'a str,
    /// With `digest`, this is how the leg knows its runs.
    pub number: usize,
    pub digest: String,
    /// Only for a thread that may not have begun.
    pub input: Option<&'a Value>,
    pub questions: &'a [Question],
    pub answers: &'a [Value],
    /// How long a wait for a signal is left alone.
    pub patience_ms: u64,
}

/// What one try of a leg has seen. Dropped before its end, it cancels the remote run.
struct Watch<'a> {
    leg: &'a Leg<'a>,
    relay: Relay<'a>,
    /// A request for a run that has had no reply yet.
    starting: Option<BoxFuture<'static, Reply<Response>>>,
    /// The newest run at the time when this try asked for one.
    started_after: Option<Option<String>>,
    has_joined: bool,
    has_ended: bool,
}

impl Leg<'_> {
    pub(super) async fn run(&self) -> Reply<Stop> {
        let relay = Relay::new(self.context, &self.client.agent.graph_id);
        let mut watch = Watch {
            leg: self,
            relay,
            starting: None,
            started_after: None,
            has_joined: false,
            has_ended: false,
        };
        let mut waits = WAITS_MS.iter();
        let ended = loop {
            match watch.look().await {
                Ok(Some(stop)) => break Ok(stop),
                Ok(None) => waits = WAITS_MS.iter(),
                Err(failure) => match waits.next().filter(|_| failure.may_pass) {
                    Some(wait) => tokio::time::sleep(Duration::from_millis(*wait)).await,
                    None => break Err(failure),
                },
            }
        };
        watch.has_ended = true;
        ended
    }

    fn is_own(&self, run: &Run) -> bool {
        leg_of(run) == Some(self.number) && run.metadata["answers"] == self.digest
    }

    async fn runs(&self) -> Reply<Vec<Run>> {
        self.client.runs(self.thread, PAGE).await
    }

    async fn state(&self) -> Reply<ThreadState> {
        state(self.client, self.thread).await
    }

    /// The request for a run, with what the thread has not taken in yet. With neither, it goes on from its checkpoint.
    /// `None` if the thread has come to its end without this leg, as after a deadline.
    async fn request(&self, is_first_run: bool) -> Reply<Option<Value>> {
        let mut body = json!({
            "assistant_id": self.client.agent.graph_id,
            "metadata": { "leg": self.number, "answers": self.digest },
            // Should an earlier try's request arrive only now, one of the two is refused.
            "multitask_strategy": "reject",
            "on_disconnect": "continue",
        });
        if let Some(input) = self.input {
            if is_first_run || self.state().await?.checkpoint["checkpoint_id"].is_null() {
                body["input"] = input.clone();
            }
            return Ok(Some(body));
        }
        let state = self.state().await?;
        if state.next.is_empty() && state.tasks.is_empty() && !state.checkpoint["checkpoint_id"].is_null() {
            return Ok(None);
        }
        let pending = state.questions();
        let is_open =
            |asked: &Question| pending.iter().any(|other| other.id == asked.id && !other.is_overdue());
        let answers = self.questions.iter().zip(self.answers).filter(|(question, _)| is_open(question));
        let resume: Map<_, _> =
            answers.filter_map(|(question, answer)| Some((question.id.clone()?, answer.clone()))).collect();
        if !resume.is_empty() {
            body["command"] = json!({ "resume": resume });
        }
        Ok(Some(body))
    }

    /// Where the run `ended` has left the thread. If `is_fresh`, this try has made that run.
    async fn stop(&self, ended: &Run, is_fresh: bool) -> Reply<Found> {
        let state = self.state().await?;
        let questions = state.questions();
        if !questions.is_empty() {
            return Ok(Found::Stop(Stop::Asks(questions)));
        }
        if state.next.is_empty() {
            return Ok(Found::Stop(state.into_end()));
        }
        let thread = self.client.thread(self.thread).await?;
        // A thread that was woken between these looks can seem paused.
        let is_newest = self.runs().await?.first().is_some_and(|run| run.run_id == ended.run_id);
        if thread.status != "interrupted" || !is_newest {
            return Ok(Found::Unsettled);
        }
        let Some(waits) = thread.waits.as_array().filter(|waits| !waits.is_empty()) else {
            return Ok(Found::Stop(Stop::Asks(vec![Question::breakpoint(&state.next)])));
        };
        let (first, now) = (waits.iter().filter_map(|wait| millis(&wait["until"])).min(), now_ms());
        let until_ms = match first.filter(|_| only_sleeps(&thread)) {
            Some(until_ms) if until_ms > now => {
                hold(self.client, self.thread, ended).await?;
                until_ms
            }
            Some(_) if !is_fresh => return Ok(Found::Due),
            _ => first.filter(|first| *first > now).unwrap_or(u64::MAX).min(now + self.patience_ms),
        };
        Ok(Found::Stop(Stop::Waits { until_ms }))
    }
}

impl Watch<'_> {
    /// Looks at the thread, and starts or follows a run if the leg has not ended.
    async fn look(&mut self) -> Reply<Option<Stop>> {
        let (leg, runs) = (self.leg, self.leg.runs().await?);
        let newest_id = runs.first().map(|run| run.run_id.clone());
        let is_ours = self.started_after.as_ref().is_some_and(|before| *before != newest_id);
        if let Some(active) = runs.iter().find(|run| run.status.is_active()) {
            if std::mem::replace(&mut self.has_joined, true) {
                tokio::time::sleep(REJOIN).await;
            }
            let path = [leg.thread, "runs", &active.run_id, "stream"];
            let last_event = self.relay.last_event(&active.run_id);
            let stream = leg.client.open_stream(Method::GET, &path, last_event.as_deref(), None).await?;
            self.relay.pass_on(stream, leg.client.agent.timeout).await;
            return Ok(None);
        }
        // A person or the server may have made a run since the leg's own, so the newest tells how the thread stands.
        match runs.first().filter(|_| runs.iter().any(|run| leg.is_own(run))) {
            Some(run) if run.status == AsyncTaskStatus::Success => match leg.stop(run, is_ours).await? {
                Found::Stop(stop) => return Ok(Some(stop)),
                Found::Unsettled => {
                    tokio::time::sleep(UNSETTLED).await;
                    return Ok(None);
                }
                Found::Due => {}
            },
            // What an earlier try left unfinished goes on, and so does a run that such a try has cancelled late.
            Some(run) if is_ours || (self.has_joined && run.status != AsyncTaskStatus::Cancelled) => {
                return Err(self.failure_of(run).await);
            }
            _ => {}
        }
        let Some(mut body) = leg.request(runs.is_empty()).await? else {
            return Ok(Some(leg.state().await?.into_end()));
        };
        self.relay.ask_for_events(&mut body);
        let (client, thread) = (leg.client.clone(), leg.thread.to_owned());
        self.started_after = Some(newest_id.clone());
        let started = (self.starting.insert(Box::pin(async move {
            client.open_stream(Method::POST, &[&thread, "runs", "stream"], None, Some(body)).await
        })))
        .await;
        self.starting = None;
        let refusal = match started {
            Ok(stream) => {
                self.relay.pass_on(stream, leg.client.agent.timeout).await;
                None
            }
            Err(failure) => Some(failure),
        };
        // Whatever the reply, only a new run is progress: servers differ in how they say that a thread is busy.
        if leg.runs().await?.first().map(|run| &run.run_id) != newest_id.as_ref() {
            return Ok(None);
        }
        Err(refusal.unwrap_or_else(|| Failure::lasting("its server does not list the run that it accepted")))
    }

    async fn failure_of(&mut self, run: &Run) -> Failure {
        let Leg { client, thread, .. } = self.leg;
        if run.status != AsyncTaskStatus::Error {
            return Failure::lasting(format!("its run on thread {thread} was stopped ({})", run.status));
        }
        let tasks = self.leg.state().await.unwrap_or_default().tasks;
        let mut accounts =
            [&run.error, &self.relay.error].into_iter().chain(tasks.iter().map(|it| &it.error));
        let why = accounts.find_map(|error| error["message"].as_str().or(error.as_str()));
        let text = format!("its run failed: {}", client.quote(why.unwrap_or("its server gave no reason")));
        let status = is_refusal(run).then_some(StatusCode::UNPROCESSABLE_ENTITY);
        Failure { status, may_pass: false, text }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        let (client, thread, starting) =
            (self.leg.client.clone(), self.leg.thread.to_owned(), self.starting.take());
        let cancel = async move {
            if let Some(starting) = starting {
                drop(starting.await);
            }
            call_off(&client, &thread).await.map_err(|failure| failure.text)
        };
        self.leg.context.clean_up(async move {
            let ended = tokio::time::timeout(FAREWELL, cancel).await;
            if let Err(why) = ended.unwrap_or_else(|_| Err("its server took too long".to_owned())) {
                tracing::warn!("a remote graph's run could not be cancelled: {why}");
            }
        });
    }
}

/// Cancels the thread's run, even if that has just ended in a sleep.
async fn call_off(client: &Client, thread: &str) -> Reply<()> {
    if client.stop(thread).await? || !only_sleeps(&client.thread(thread).await?) {
        return Ok(());
    }
    match client.runs(thread, 1).await?.first() {
        Some(newest) => hold(client, thread, newest).await,
        None => Ok(()),
    }
}

/// Keeps the server from waking a thread that `run` has left asleep. The caller does that, unless it has given up.
async fn hold(client: &Client, thread: &str, run: &Run) -> Reply<()> {
    match client.cancel(thread, &run.run_id).await {
        Err(failure) if failure.may_pass => Err(failure),
        // It is held already, or has been woken.
        _ => Ok(()),
    }
}

fn only_sleeps(thread: &Thread) -> bool {
    let waits = thread.waits.as_array().filter(|waits| !waits.is_empty());
    waits.is_some_and(|waits| waits.iter().all(|wait| wait["signal"].is_null()))
}

async fn state(client: &Client, thread: &str) -> Reply<ThreadState> {
    client.parse(&client.send(Method::GET, &[thread, "state"], &[], None).await?)
}

pub(super) async fn pending(client: &Client, thread: &str) -> Reply<Vec<Question>> {
    Ok(state(client, thread).await?.questions())
}

impl ThreadState {
    fn into_end(self) -> Stop {
        Stop::Done(if let Value::Object(values) = self.values { values } else { Map::new() })
    }

    /// Some servers go on listing the questions of a task that has finished.
    fn questions(&self) -> Vec<Question> {
        let unfinished = self.tasks.iter().filter(|task| task.result.as_object().is_none_or(Map::is_empty));
        unfinished.flat_map(|task| &task.interrupts).cloned().collect()
    }
}

pub(super) fn leg_of(run: &Run) -> Option<usize> {
    run.metadata["leg"].as_u64()?.try_into().ok()
}

/// Whether the run failed on an answer, and left the thread as it was.
pub(super) fn is_refusal(run: &Run) -> bool {
    run.error["error"] == "INVALID_ANSWER"
}
