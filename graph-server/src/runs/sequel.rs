//! What is stored for the runs that the server starts itself: those that wake a thread, or answer a message.

use graph_core::store::{Comparison, Expect, Item, RESERVED, Search};
use graph_core::wire::Start;
use graph_core::{Caller, ErrorKind, Result, Status, ThreadId, ThreadRecord};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::request::RunRequest;
use super::run_store::{CARRIED, decode, encode, history, parse};
use super::services::Services;
use crate::access::Access;
use crate::graphs::Served;
use crate::types::{Finished, Job, Mode, RunOptions, RunStatus, Strategy, StreamOptions};

/// The name of the signals that are messages for a run.
pub(crate) const STEER: &str = "steer";
/// The key in the metadata of a run that the server has started.
pub(super) const WOKEN_BY: &str = "woken_by";
const MESSAGE_NUMBER: &str = "message_number";

/// By thread, a [`Reminder`].
const REMINDERS: [&str; 2] = [RESERVED, "reminders"];

/// Why the server starts a run.
pub(super) enum Cause {
    Time,
    Signal,
    /// With the number of the newest that is unread.
    Message(u64),
}

/// What a run passes on to one that the server starts after it.
#[derive(Serialize, Deserialize)]
struct Carried {
    terms: RunOptions,
    stream: StreamOptions,
    interrupt_before: Vec<String>,
    interrupt_after: Vec<String>,
}

/// Says that a thread may have a message which no run will take.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reminder {
    /// For a thread that has no graph yet.
    pub graph: String,
    /// The sender's, if it gave any.
    pub terms: Option<RunOptions>,
    /// The sender. Set by `Runs::note_signal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
}

/// Each record is one text, so that its depth is no concern of the store's.
fn to_item(record: &impl Serialize) -> Result<Value> {
    Ok(json!({ "text": encode(record)? }))
}

pub(super) fn from_item<T: DeserializeOwned>(mut item: Item) -> Result<T> {
    parse(&decode::<String>(item.value.get_mut("text").map(Value::take).unwrap_or_default())?)
}

impl Services {
    /// Records a finished run, and keeps or drops what the next needs of its `job`. It is safe to repeat.
    pub(super) async fn finish(
        &self,
        run: &Finished,
        job: impl Future<Output = Result<Option<Job>>>,
    ) -> Result<()> {
        let (store, thread) = (&self.run_store.0, &run.info.thread_id);
        // Read before the thread is, so that a process which was frozen here cannot undo what a later run has left.
        let ((), carried) =
            tokio::try_join!(self.run_store.finish(run), store.get(&CARRIED, thread.as_str()))?;
        let expect = carried.map_or(Expect::Absent, |item| Expect::Version(item.version));
        let leave = async {
            let Some(record) = self.checkpointer.thread(thread).await? else { return Ok(()) };
            let has_message = self.unanswered(&record).await?.is_some();
            if record.wake.is_none() && !has_message {
                if !matches!(expect, Expect::Absent) {
                    store.write(&CARRIED, thread.as_str(), None, expect).await?;
                }
                return Ok(());
            }
            // Any other has left the thread as an earlier run had.
            if run.info.status == RunStatus::Success
                && let Some(Job { info, terms, start, .. }) = job.await?
            {
                let [interrupt_before, interrupt_after] = start.breakpoints().map(<[String]>::to_vec);
                let carried = Carried { terms, stream: info.kwargs, interrupt_before, interrupt_after };
                store.write(&CARRIED, thread.as_str(), Some(to_item(&carried)?), expect).await?;
            }
            if has_message {
                self.remind(thread, Reminder::default()).await?;
            }
            self.has_news.notify_one();
            Ok::<_, graph_core::Error>(())
        };
        match leave.await {
            // Trying again would not help, and the run must end.
            Err(error) if error.kind() != ErrorKind::Storage => {
                tracing::warn!(%thread, %error, "a run's options could not be kept for the next");
                Ok(())
            }
            left => left,
        }
    }

    /// The number of the newest message that calls for a run: the thread has nothing left to do, and no run was
    /// started for that message before. A graph that takes no messages is so run once, and not for ever.
    pub(super) async fn unanswered(&self, thread: &ThreadRecord) -> Result<Option<u64>> {
        if !matches!(thread.status, Status::Done | Status::Empty) {
            return Ok(None);
        }
        let Some(newest) = self.archive.unread(&thread.id, STEER).await?.pop() else { return Ok(None) };
        let started = Search::within(&history(&thread.id))
            .filter(&["info", "metadata", MESSAGE_NUMBER], Comparison::AtLeast, newest.number)
            .limit(1);
        Ok(self.run_store.0.search(started).await?.is_empty().then_some(newest.number))
    }

    /// Gives the thread's reminder a new version. One without terms leaves an earlier one's.
    pub(super) async fn remind(&self, thread: &ThreadId, reminder: Reminder) -> Result<()> {
        let store = &self.run_store.0;
        loop {
            let earlier = store.get(&REMINDERS, thread.as_str()).await?;
            let version = earlier.as_ref().map(|item| item.version);
            let value = match earlier.filter(|_| reminder.terms.is_none()) {
                Some(earlier) if reminder.caller.is_some() => {
                    to_item(&Reminder { caller: reminder.caller.clone(), ..from_item(earlier)? })?
                }
                Some(earlier) => earlier.value,
                None => to_item(&reminder)?,
            };
            if store.compare_and_put(&REMINDERS, thread.as_str(), version, value).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn reminders(&self) -> Result<Vec<Item>> {
        self.run_store.0.search(Search::within(&REMINDERS)).await
    }

    pub(super) async fn reminder(&self, thread: &ThreadId) -> Result<Option<Item>> {
        self.run_store.0.get(&REMINDERS, thread.as_str()).await
    }

    /// Removes a reminder, unless another message has renewed it since this version.
    pub(super) async fn dismiss(&self, thread: &ThreadId, version: u64) -> Result<()> {
        self.run_store.0.write(&REMINDERS, thread.as_str(), None, Expect::Version(version)).await.map(drop)
    }

    /// A run like the thread's last, but with these `terms` and this `sender` if there are any.
    pub(super) async fn sequel(
        &self,
        record: &ThreadRecord,
        served: &Served,
        cause: Cause,
        terms: Option<RunOptions>,
        sender: Option<Caller>,
    ) -> Result<RunRequest> {
        let thread = &record.id;
        let carried = self.run_store.0.get(&CARRIED, thread.as_str()).await?.map(from_item).transpose()?;
        let carried = carried.unwrap_or_else(|| Carried {
            terms: RunOptions::default(),
            stream: StreamOptions {
                stream_mode: vec![Mode::Values],
                stream_subgraphs: false,
                stream_resumable: false,
            },
            interrupt_before: Vec::new(),
            interrupt_after: Vec::new(),
        });
        // The thread may have come from a program, or have been given to someone else.
        let caller = sender
            .or_else(|| carried.terms.caller.as_deref().cloned())
            .filter(|caller| Access::of(Some(caller.clone())).reaches(record.owner()))
            .or_else(|| record.owner().map(Caller::new));
        let start =
            Start::new().interrupt_before(carried.interrupt_before).interrupt_after(carried.interrupt_after);
        let mut metadata = Map::new();
        let (start, woken_by) = match cause {
            Cause::Time => (start.wake(), "time"),
            Cause::Signal => (start.wake(), "signal"),
            Cause::Message(number) => {
                metadata.insert(MESSAGE_NUMBER.into(), number.into());
                (start.input(json!({})), "message")
            }
        };
        metadata.insert(WOKEN_BY.into(), woken_by.into());
        Ok(RunRequest {
            thread: thread.clone(),
            creates_thread: false,
            start,
            terms: RunOptions {
                graph: served.name.clone(),
                caller: caller.map(Box::new),
                not_before_ms: 0,
                ..terms.unwrap_or(carried.terms)
            },
            // Another replica may be starting the same.
            strategy: Strategy::Reject,
            metadata,
            stream: carried.stream,
            is_watched: false,
        })
    }
}
