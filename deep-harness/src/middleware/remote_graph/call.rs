//! One call of a remote graph, from its input through its questions and waits to its end.
//!
//! A call is a series of *legs*: the first sends the input, and each other sends answers. A leg that stops at a wait
//! is taken up again later. Each stop is journalled.

use std::sync::Arc;

use graph_core::{Context, Effect, Error, ErrorKind, NodeError, NodeResult, ThreadId};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::leg::{Leg, Stop, is_refusal, leg_of, pending};
use super::question::{Question, time};
use crate::middleware::AsyncTaskStatus;
use crate::middleware::async_subagents::{Client, Failure, PAGE, Reply, persistently};
use crate::{Origin, Scrubbers};

/// Between looks at a thread that a signal may wake. The time doubles from the first to the longest.
const FIRST_LOOK_MS: u64 = 1000;
const LONGEST_LOOK_MS: u64 = 15 * 60 * 1000;

/// Where a leg has left the call.
#[derive(Debug, Serialize, Deserialize)]
struct Standing {
    /// The remote thread, and the local one that it belongs to.
    thread: String,
    owner: Option<ThreadId>,
    stop: Stop,
}

struct Call<'a> {
    client: &'a Arc<Client>,
    context: &'a Context,
    input: &'a Value,
    /// The answers to the questions of each pause.
    rounds: Vec<Vec<Value>>,
    /// How long to wait for the next look, should a signal be awaited.
    patience_ms: u64,
}

pub(super) async fn run(
    client: &Arc<Client>,
    context: &Context,
    input: &Value,
) -> NodeResult<Map<String, Value>> {
    let mut call = Call { client, context, input, rounds: Vec::new(), patience_ms: FIRST_LOOK_MS };
    let mut last = None::<Standing>;
    loop {
        let request = (&client.agent.graph_id, input, &call.rounds, last.as_ref().map(|last| &last.thread));
        let effect = Effect::new("remote graph").request(&request);
        let standing = context.record(effect, |key| call.advance(key.to_string(), last.as_ref())).await?;
        context.save_recorded().await?;
        match &standing.stop {
            Stop::Done(values) => return Ok(values.clone()),
            Stop::Asks(questions) => {
                // All are asked before the first pause is passed on.
                let answers: Vec<_> = questions.iter().map(|question| question.ask(context)).collect();
                call.rounds.push(answers.into_iter().collect::<NodeResult<_>>()?);
                call.patience_ms = FIRST_LOOK_MS;
            }
            Stop::Waits { until_ms } => {
                context.sleep_until(time(*until_ms)).await?;
                call.patience_ms = LONGEST_LOOK_MS.min(call.patience_ms * 2);
            }
        }
        last = Some(standing);
    }
}

impl Call<'_> {
    async fn advance(&self, key: String, last: Option<&Standing>) -> NodeResult<Standing> {
        let owner = self.context.thread_id().cloned();
        let questions = match last {
            Some(Standing { stop: Stop::Asks(questions), .. }) => questions.as_slice(),
            _ => &[],
        };
        let thread = match last {
            None => self.open(&key).await.map_err(|failure| self.error(failure))?,
            Some(last) if last.owner == owner => last.thread.clone(),
            Some(last) => {
                let name =
                    format!("copy of {} for {}", last.thread, owner.as_ref().map_or("", |id| id.as_str()));
                let answered = self.rounds.len() - usize::from(!questions.is_empty());
                let copy = |_| async move {
                    self.copy(&last.thread, answered).await.map_err(|failure| self.error(failure))
                };
                self.context.once(Effect::new(name), copy).await?
            }
        };
        if !questions.is_empty() {
            self.check_unanswered(&thread, questions).await.map_err(|failure| self.error(failure))?;
        }
        let stop = self.leg(&thread, last.is_none().then_some(self.input), questions).await?;
        Ok(Standing { thread, owner, stop })
    }

    fn metadata(&self) -> Value {
        Value::from_iter(self.context.thread_id().map(|id| ("parent_thread_id", id.as_str())))
    }

    /// Makes the thread, unless an earlier try with the same input has.
    async fn open(&self, key: &str) -> Reply<String> {
        let name = hash(json!([key, self.client.agent.graph_id, self.input]));
        let thread = uuid::Builder::from_custom_bytes(name.to_be_bytes()).into_uuid().to_string();
        let body = json!({ "thread_id": thread, "if_exists": "do_nothing", "metadata": self.metadata() });
        persistently(|| self.client.create_thread(body.clone())).await?;
        Ok(thread)
    }

    /// A fork's own copy of the `original`'s thread, which had had this many rounds of answers at the fork.
    async fn copy(&self, original: &str, answered: usize) -> Reply<String> {
        self.check_not_past(original, answered).await?;
        let path = [original, "copy"];
        let reply = persistently(|| self.client.send(Method::POST, &path, &[], None)).await?;
        let copy: Value = self.client.parse(&reply)?;
        let copy = copy["thread_id"].as_str().ok_or_else(|| Failure::lasting("its server made no copy"))?;
        // The original may have been answered meanwhile.
        self.check_not_past(original, answered).await?;
        let (path, labels) = ([copy], json!({ "metadata": self.metadata() }));
        persistently(|| self.client.send(Method::PATCH, &path, &[], Some(labels.clone()))).await?;
        Ok(copy.to_owned())
    }

    async fn check_not_past(&self, thread: &str, answered: usize) -> Reply<()> {
        let runs = persistently(|| self.client.runs(thread, PAGE)).await?;
        let is_past =
            runs.iter().any(|run| leg_of(run).is_some_and(|leg| leg > answered) && !is_refusal(run));
        if is_past { Err(moved_on(thread)) } else { Ok(()) }
    }

    /// Fails if another branch, or a run that was rolled back, has taken the thread another way.
    async fn check_unanswered(&self, thread: &str, questions: &[Question]) -> Reply<()> {
        let (number, digest) = (self.rounds.len(), self.digest(thread));
        let runs = persistently(|| self.client.runs(thread, PAGE)).await?;
        let Some((leg, run)) = runs.iter().find_map(|run| Some((leg_of(run)?, run))) else { return Ok(()) };
        if leg < number || (leg == number && run.metadata["answers"] == digest) {
            return Ok(());
        }
        // Answers that the graph has refused or failed on can be given anew.
        if leg == number && run.status == AsyncTaskStatus::Error {
            let pending = persistently(|| pending(self.client, thread)).await?;
            if questions.iter().all(|question| pending.iter().any(|other| other.id == question.id)) {
                return Ok(());
            }
        }
        Err(moved_on(thread))
    }

    /// Of all the answers. With the thread in it, a copy does not take the original's runs for its own.
    fn digest(&self, thread: &str) -> String {
        format!("{:032x}", hash(json!([thread, self.rounds])))
    }

    /// `questions` are those that the last round of answers is for, unless that has been taken in.
    async fn leg(&self, thread: &str, input: Option<&Value>, questions: &[Question]) -> NodeResult<Stop> {
        let leg = Leg {
            client: self.client,
            context: self.context,
            thread,
            number: self.rounds.len(),
            digest: self.digest(thread),
            input,
            questions,
            answers: self.rounds.last().map_or(&[][..], Vec::as_slice),
            patience_ms: self.patience_ms,
        };
        let (mut stop, scrubbers) = (leg.run().await, Scrubbers::of(self.context, Origin::ToolResult));
        match &mut stop {
            Ok(Stop::Done(values)) => values.values_mut().try_for_each(|it| scrubbers.json(it).map(drop))?,
            Ok(Stop::Asks(asked)) => asked.iter_mut().try_for_each(|it| it.scrub(&scrubbers))?,
            Ok(Stop::Waits { .. }) => {}
            Err(failure) => _ = scrubbers.text(&mut failure.text)?,
        }
        stop.map_err(|failure| match failure.status {
            Some(reqwest::StatusCode::UNPROCESSABLE_ENTITY) if !questions.is_empty() => {
                let why = format!("the answer was not accepted, so answer again: {}", failure.text);
                Error::new(ErrorKind::InvalidAnswer, blame(self.client, &why)).into()
            }
            _ => self.error(failure),
        })
    }

    fn error(&self, failure: Failure) -> NodeError {
        NodeError::msg(blame(self.client, &failure.text))
    }
}

/// A server copies a thread only as it is now, and starting anew unasked would repeat what the graph has done.
fn moved_on(thread: &str) -> Failure {
    Failure::lasting(format!(
        "its thread {thread} has gone on with another answer; rerun the step to call the graph again from its start"
    ))
}

fn hash(mut value: Value) -> u128 {
    value.sort_all_objects();
    xxh3_128(value.to_string().as_bytes())
}

pub(super) fn blame(client: &Client, why: &str) -> String {
    format!("the remote graph `{}`: {why}", client.agent.graph_id)
}
