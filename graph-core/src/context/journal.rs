//! The task journal: results of outside work, kept so that the work need not be done again.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use super::Context;
use crate::ids::escape;
use crate::record::{JournalEntry, NoteEvent};
use crate::{Error, ErrorKind, NodeResult, Result, codec};

/// The name of a piece of work in the journal, and optionally what was asked for. A name converts into it.
#[must_use]
pub struct Effect<'a> {
    name: Cow<'a, str>,
    request: Result<Option<String>>,
}

impl<'a> Effect<'a> {
    /// Work that is known by its name and by how often that name has occurred in the task.
    pub fn new(name: impl Into<Cow<'a, str>>) -> Self {
        Self { name: name.into(), request: Ok(None) }
    }

    /// Keeps a digest of the request with the result, so that it is never given for a different request.
    /// Equal requests must serialize equally, which a `HashMap` does not.
    pub fn request(self, request: &(impl Serialize + ?Sized)) -> Self {
        let digest = codec::encode_one_way(request).map(|json| xxh3_128(json.get().as_bytes()) as u64);
        Self { request: digest.map(|digest| Some(format!("{digest:016x}"))), ..self }
    }
}

impl<'a> From<&'a str> for Effect<'a> {
    fn from(name: &'a str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Effect<'_> {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

/// Names one piece of work to an outside service. It is the same each time that work is tried, and differs
/// for all other work, a rerun's and a fork's included. It displays as a UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IdempotencyKey(u128);

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        uuid::Builder::from_custom_bytes(self.0.to_be_bytes()).into_uuid().fmt(f)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Saved {
    AtOnce,
    WithTask,
}

impl Context {
    /// Does `work` and saves its result at once, so that when the node starts again after a pause, a retry or
    /// a crash, it gets the result back without the work being done again.
    ///
    /// An error is not saved. Work that a crash cuts off runs again, with the same [`IdempotencyKey`]: this is
    /// "at least once", and an outside service that honours the key makes it harmless.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use graph_core::*;
    /// # #[derive(Clone, Default, State)] struct Order { receipt: Text }
    /// # async fn charge(_: String) -> NodeResult<String> { Ok(String::new()) }
    /// async fn pay(_: Arc<Order>, context: Context) -> NodeResult<OrderUpdate> {
    ///     let receipt = context.once("charge", |key| charge(key.to_string())).await?;
    ///     let _: bool = context.interrupt("Was it delivered?")?;
    ///     Ok(Order::update().receipt(receipt))
    /// }
    /// ```
    pub async fn once<'a, T, Fut>(
        &self,
        effect: impl Into<Effect<'a>>,
        work: impl FnOnce(IdempotencyKey) -> Fut,
    ) -> NodeResult<T>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = NodeResult<T>>,
    {
        self.journalled(effect.into(), Saved::AtOnce, work).await
    }

    /// As [`once`](Context::once), but the result is saved with the task, at no extra commit: when the task
    /// finishes or pauses. After a failure or a crash the work is done again. Use it for reads and model calls.
    pub async fn record<'a, T, Fut>(
        &self,
        effect: impl Into<Effect<'a>>,
        work: impl FnOnce(IdempotencyKey) -> Fut,
    ) -> NodeResult<T>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = NodeResult<T>>,
    {
        self.journalled(effect.into(), Saved::WithTask, work).await
    }

    /// Whether this is a replay, in which results come from the record and nothing outside may be touched.
    pub fn is_replaying(&self) -> bool {
        false
    }

    /// Waits, as between two tries. A replay does not.
    pub async fn sleep(&self, wait: std::time::Duration) {
        if !self.is_replaying() {
            tokio::time::sleep(wait).await;
        }
    }

    async fn journalled<T, Fut>(
        &self,
        Effect { name, request }: Effect<'_>,
        saved: Saved,
        work: impl FnOnce(IdempotencyKey) -> Fut,
    ) -> NodeResult<T>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = NodeResult<T>>,
    {
        let (task, request) = (&self.task, request?);
        let blame = |error: Error| error.during(format_args!("journal entry `{name}`"));
        let counted = format!("{}{}", self.prefix(), escape(&name));
        let occurrence = task.log().occurrence(&counted);
        let key = format!("{counted}:{occurrence}");
        if let Some(known) = self.recall(&key, &request, saved).map_err(blame)? {
            return Ok(codec::decode(&known.result).map_err(blame)?);
        }

        let identity = format!("{:x} {} {key}", task.lane.session.nonce, task.id());
        let mut inner = task.log().failed_tries.remove(&key).unwrap_or_default();
        let result = task
            .tallied(&mut inner, async { work(IdempotencyKey(xxh3_128(identity.as_bytes()))).await })
            .await;
        let value = result.inspect_err(|_| {
            let mut log = task.log();
            log.retract(&counted, occurrence);
            log.failed_tries.insert(key.clone(), std::mem::take(&mut inner));
        })?;
        if saved == Saved::WithTask && task.lane.session.recorder.is_none() {
            return Ok(value);
        }
        let entry = JournalEntry { key, request, inner, result: codec::encode(&value).map_err(blame)? };
        task.log().used.push(entry.key.clone());
        if saved == Saved::WithTask {
            task.log().recorded.push(entry);
        } else {
            task.restore(vec![entry.clone()]);
            task.lane.note(task.round, NoteEvent::Once { task: task.index, entry }).await?;
        }
        Ok(value)
    }

    fn recall(&self, key: &str, request: &Option<String>, saved: Saved) -> Result<Option<JournalEntry>> {
        let mut log = self.task.log();
        match log.kept.get(key).cloned() {
            Some(entry) if entry.request == *request => {
                log.used.push(key.to_owned());
                for (what, times) in &entry.inner {
                    log.count(what, *times);
                }
                Ok(Some(entry))
            }
            // Neither the old result nor a second side effect is safe.
            Some(_) if saved == Saved::AtOnce => Err(Error::new(
                ErrorKind::Incompatible,
                "this work was already done for a different request; rerun the step to do it again",
            )),
            _ => Ok(None),
        }
    }
}
