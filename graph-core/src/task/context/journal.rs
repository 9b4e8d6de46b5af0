//! The task journal: results of outside work, kept so that the work need not be done again.

use std::fmt::{self, Debug};
use std::pin::pin;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Context, Effect, Work};
use crate::codec::Json;
use crate::ids::escape;
use crate::record::{Ending, JournalEntry, NoteEvent};
use crate::simulation::{SimulatedWork, WorkSite, run_at};
use crate::{Error, ErrorKind, NodeResult, Result, codec};

/// Names one piece of work to an outside service. It is the same each time that work is tried, and differs
/// for all other work, a rerun's and a fork's included. It displays as a UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IdempotencyKey(u128);

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&uuid::Builder::from_custom_bytes(self.0.to_be_bytes()).into_uuid(), f)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Saved {
    AtOnce,
    WithTask,
    /// With the task, but a task that starts again does the work again.
    ForReplay,
}

impl Context {
    /// Does `work` and saves its result at once, so that when the node starts again after a pause, a retry or
    /// a crash, it gets the result back without the work being done again.
    ///
    /// Work that failed is tried again. Work that a crash cuts off runs again, with the same [`IdempotencyKey`]: this is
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
        T: Debug + Serialize + DeserializeOwned,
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
        T: Debug + Serialize + DeserializeOwned,
        Fut: Future<Output = NodeResult<T>>,
    {
        self.journalled(effect.into(), Saved::WithTask, work).await
    }

    /// Saves now, in one commit, the results that [`record`](Context::record) has given this task so far. Like
    /// those of [`once`](Context::once), they then outlive a failure, a retry and a crash.
    pub async fn save_recorded(&self) -> Result<()> {
        let done = self.task.log().recorded.extract_if(.., |entry| entry.ending.is_done()).collect();
        self.save_at_once(done).await
    }

    /// Whether this is a [replay](crate::replay), in which results come from the record and nothing outside may
    /// be touched.
    pub fn is_replaying(&self) -> bool {
        self.task.instance.session.settings.replayer.is_some()
    }

    /// Whether the run is [simulated](crate::simulation). Journalled work may then give another result than the one
    /// that it made.
    pub fn is_simulated(&self) -> bool {
        self.task.instance.session.settings.simulation.is_some()
    }

    fn simulated(&self, work: &Work<'_>, name: &str, key: IdempotencyKey) -> Option<Box<SimulatedWork>> {
        let task = &self.task;
        let simulation = task.instance.session.settings.simulation.clone()?;
        let id = task.instance.derive(
            task.step,
            task.index,
            format!("{} {:?}", work.key, work.request).as_bytes(),
        );
        let site = WorkSite { id, name: name.to_owned(), key: key.to_string() };
        Some(Box::new(SimulatedWork { simulation, site }))
    }

    /// Waits in place, as between two tries. A replay does not. For a long wait, use [`sleep`](Context::sleep).
    pub async fn delay(&self, wait: Duration) {
        if !self.is_replaying() {
            tokio::time::sleep(wait).await;
        }
    }

    /// Records `value` if there is one. In a replay, gives the value that was recorded here, if one was.
    ///
    /// It suits something outside that is looked at often and seldom changes. A task that starts again looks again.
    pub async fn note_for_replay<T>(&self, effect: Effect<'_>, value: Option<T>) -> Result<Option<T>>
    where
        T: Debug + Serialize + DeserializeOwned,
    {
        let is_there =
            if self.is_replaying() { self.is_next_in_journal(&effect.name)? } else { value.is_some() };
        if !is_there {
            // Counted all the same, or a later one would be taken for it.
            self.task.log().occurrence(&format!("{}{}", self.prefix(), escape(&effect.name)));
            return Ok(None);
        }
        Ok(self.journalled(effect, Saved::ForReplay, |_| async { Ok(value) }).await?)
    }

    /// Whether the record, or an earlier attempt, has an entry for the next work of this name.
    pub(super) fn is_next_in_journal(&self, name: &str) -> Result<bool> {
        let counted = format!("{}{}", self.prefix(), escape(name));
        let key = format!("{counted}:{}", self.task.log().occurrences_of(&counted));
        Ok(match &self.task.instance.session.settings.replayer {
            Some(replayer) => replayer.recorded_journal(&self.task)?.has(&key),
            None => self.task.log().kept.contains_key(&key),
        })
    }

    async fn journalled<T, Fut>(
        &self,
        Effect { name, request, is_exact, traits }: Effect<'_>,
        saved: Saved,
        run: impl FnOnce(IdempotencyKey) -> Fut,
    ) -> NodeResult<T>
    where
        T: Debug + Serialize + DeserializeOwned,
        Fut: Future<Output = NodeResult<T>>,
    {
        let blame = |error: Error| error.during(format_args!("journal entry `{name}`"));
        let counted = format!("{}{}", self.prefix(), escape(&name));
        let mut work = Work::next(&self.task, &counted, request?, traits);
        if let Some(recorded) = self.replayed(&work, saved, is_exact, &blame) {
            return Ok(codec::load(&recorded.await?).map_err(blame)?);
        }
        if let Some(known) = self.recall(&work.key, &work.request, saved, is_exact).map_err(blame)? {
            return Ok(codec::load(&known.result).map_err(blame)?);
        }
        if let Some(catching_up) = self.catch_up(saved) {
            catching_up.await?;
        }
        let key = self.begin(&mut work)?;
        let simulated = self.simulated(&work, &name, key).filter(|_| saved != Saved::ForReplay);
        let result = {
            let running = pin!(async { run(key).await });
            let running = run_at(simulated.as_deref().map(SimulatedWork::at), running);
            self.task.tallied(&mut work.inner, running).await
        };
        self.end(&mut work, result.as_ref().err().map(|error| &**error));
        let value = match simulated {
            Some(simulated) => simulated.result(result?),
            None => result?,
        };
        if saved != Saved::AtOnce && self.task.instance.session.recorder.is_none() {
            return Ok(value);
        }
        let entry = match codec::encode(&value) {
            // The run does not depend on it.
            Err(_) if saved == Saved::ForReplay => return Ok(value),
            encoded => work.entry(Ending::Done, encoded.map_err(blame)?),
        };
        self.task.log().used.push(entry.key.clone());
        if saved == Saved::AtOnce {
            self.save_at_once(vec![entry]).await?;
        } else {
            self.task.log().recorded.push(entry);
        }
        Ok(value)
    }

    // The next four are apart from `journalled` so that they are compiled once, and not for each kind of work.

    /// In a replay, the work's result.
    fn replayed<'a>(
        &'a self,
        work: &'a Work<'_>,
        saved: Saved,
        is_exact: bool,
        blame: &'a (dyn Fn(Error) -> Error + Sync),
    ) -> Option<BoxFuture<'a, Result<Json>>> {
        let replayer = self.task.instance.session.settings.replayer.as_ref()?;
        Some(Box::pin(async move {
            if !replayer.is_trying_resume() {
                return replayer.result_of(&self.task, work).await.inspect_err(|_| work.retract());
            }
            // As in a real resume, so that work which was done for another request is refused.
            if let Some(known) = self.recall(&work.key, &work.request, saved, is_exact).map_err(blame)? {
                return Ok(known.result);
            }
            Err(replayer.end_of_record(&self.task).await)
        }))
    }

    /// The work's key names a step, which a crash must not take back once the work has begun.
    fn catch_up(&self, saved: Saved) -> Option<BoxFuture<'_, Result<()>>> {
        let recorder =
            self.task.instance.session.background_recorder().filter(|_| saved != Saved::ForReplay)?;
        Some(Box::pin(recorder.catch_up()))
    }

    fn begin(&self, work: &mut Work<'_>) -> Result<IdempotencyKey> {
        self.note_progress();
        let task = &*self.task;
        let identity = format!("{:x} {} {}", task.instance.session.nonce, task.id(), work.key);
        let key = IdempotencyKey(xxh3_128_with_seed(identity.as_bytes(), task.instance.all_keys()));
        {
            let mut log = task.log();
            log.ensure_awake(self.prefix())?;
            work.inner = log.failed_tries.remove(&work.key).unwrap_or_default();
        }
        work.start();
        Ok(key)
    }

    fn end(&self, work: &mut Work<'_>, error: Option<&Error>) {
        self.note_progress();
        work.end(error);
        if error.is_some() {
            work.retract();
            self.task.log().failed_tries.insert(work.key.clone(), std::mem::take(&mut work.inner));
        }
    }

    /// Makes the entries outlive this attempt, in one commit.
    pub(super) async fn save_at_once(&self, entries: Vec<JournalEntry>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let task = &self.task;
        task.restore(entries.clone());
        let notes = entries.into_iter().map(|entry| NoteEvent::Once { task: task.index, entry });
        task.instance.note(task.round, notes).await
    }

    pub(super) fn recall(
        &self,
        key: &str,
        request: &Option<String>,
        saved: Saved,
        is_exact: bool,
    ) -> Result<Option<JournalEntry>> {
        let mut log = self.task.log();
        match log.kept.get(key).filter(|_| saved != Saved::ForReplay).cloned() {
            Some(entry) if entry.request == *request => {
                log.used.push(key.to_owned());
                for (what, times) in &entry.inner {
                    log.count(what, *times);
                }
                Ok(Some(entry))
            }
            // Neither the old result nor a second side effect is safe.
            Some(_) if is_exact || saved == Saved::AtOnce => Err(Error::new(
                ErrorKind::Incompatible,
                "this work was already done for a different request; rerun the step to do it again",
            )),
            _ => Ok(None),
        }
    }
}
