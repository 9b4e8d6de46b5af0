//! Taking signals from the thread's inbox. One commit both journals them and marks them as taken.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Context, Work};
use crate::codec::{self, Json};
use crate::record::{Ending, Note, NoteEvent, Recorder};
use crate::storage::{Batch, InboxChange, Signal, WaitStore};
use crate::task::running::Task;
use crate::{ErrorKind, Interrupt, NodeResult, Result, Text, Update};

/// So many of the largest signals still fit in one journal entry.
const MOST_AT_ONCE: usize = 50;

/// A reason can quote the signal.
const LONGEST_REASON: usize = 300;

/// The inbox of a run that is being saved, as one task reaches it.
pub(super) struct Inbox<'a> {
    task: &'a Task,
    recorder: &'a Recorder,
    store: &'a dyn WaitStore,
    with_note: Option<&'a WithNote<'a>>,
}

/// Makes a further note for the commit that takes these values.
type WithNote<'a> = dyn Fn(&[Json]) -> Result<NoteEvent> + Sync + 'a;

pub(super) struct Found<T> {
    pub values: Vec<T>,
    /// Why the last signal that was set aside did not fit.
    pub refused: Option<Text>,
    /// Whether a signal was sent after the deadline, which has then passed whatever this machine's clock says.
    pub has_late: bool,
}

impl Context {
    /// Takes the [signals](crate::Thread::signal) of this name that are in the thread's inbox now: up to 50, oldest
    /// first. It never waits for one. Each is given to one task, which gets it again if it starts again.
    ///
    /// A signal that is not a `T` is set aside, with a warning in the log. If there is no signal, nothing is saved.
    pub async fn take_signals<T: DeserializeOwned>(&self, name: &str) -> NodeResult<Vec<T>> {
        self.take_with(name, None).await
    }

    /// As [`take_signals`](Context::take_signals), for signals that become an update which the task returns. It is
    /// [saved as a part](Context::save_partial) in the commit that takes them, so they outlive a step that new input drops.
    pub async fn take_signals_as_update<T: DeserializeOwned, S>(
        &self,
        name: &str,
        as_update: impl Fn(Vec<T>) -> Update<S> + Sync,
    ) -> NodeResult<Option<Update<S>>> {
        let (task, part) = (self.task.index, self.task.log().occurrence("#/partial"));
        let partial: &WithNote<'_> = &|bodies| {
            let values = bodies.iter().map(|body| codec::decode(body)).collect::<Result<_>>()?;
            let writes = as_update(values).writes.to_stored(&self.task.instance.plan.schema)?;
            Ok(NoteEvent::Partial { task, part, writes })
        };
        let values = self.take_with(name, self.task.instance.plan.keep_finished.then_some(partial)).await?;
        Ok((!values.is_empty()).then(|| as_update(values)))
    }

    async fn take_with<T: DeserializeOwned>(
        &self,
        name: &str,
        with_note: Option<&WithNote<'_>>,
    ) -> NodeResult<Vec<T>> {
        Signal::check_name(name)?;
        let journal_name = format!("signals {name}");
        let (is_known, work) = (self.is_next_in_journal(&journal_name)?, self.next_work(&journal_name));
        self.task.log().has_asked = true;
        if is_known && let Some(known) = self.recall_wait(&work).await? {
            return Ok(codec::decode(&known)?);
        }
        match self.inbox().filter(|_| !self.is_retracing()) {
            Some(inbox) => {
                Ok(Inbox { with_note, ..inbox }.take(&work, name, MOST_AT_ONCE, None).await?.values)
            }
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn inbox(&self) -> Option<Inbox<'_>> {
        let recorder = self.task.instance.session.recorder.as_deref()?;
        Some(Inbox { task: &self.task, recorder, store: recorder.store.as_wait_store()?, with_note: None })
    }

    /// Whether an earlier attempt got further than this one has. It found nothing here, and went on from that.
    fn is_retracing(&self) -> bool {
        let (log, depth) = (self.task.log(), self.namespace().levels().count());
        let is_ahead = |asked: &Interrupt| match asked.source.levels().nth(depth) {
            Some(graph) => !log.has_reached_graph(graph.label),
            None => !asked.id.first().split().is_some_and(|(_, key)| log.has_reached_question(key)),
        };
        log.kept.keys().any(|key| !log.has_reached(key)) || log.awaited.iter().any(is_ahead)
    }
}

impl Inbox<'_> {
    /// Takes up to `most` signals that were sent by `until_ms`. If there are any, they become the result of `work`.
    pub(super) async fn take<T: DeserializeOwned>(
        &self,
        work: &Work<'_>,
        name: &str,
        most: usize,
        until_ms: Option<u64>,
    ) -> Result<Found<T>> {
        let (mut found, mut after) = (Found { values: Vec::new(), refused: None, has_late: false }, 0);
        let taken_by = self.recorder.run_number();
        while found.values.is_empty() {
            let page = self.store.unread(&self.recorder.thread, name, after, most).await?;
            let Some(last) = page.last() else { break };
            after = last.number;
            let (mut bodies, mut changes) = (Vec::new(), Vec::new());
            for signal in page {
                if until_ms.is_some_and(|until| signal.sent_ms > until) {
                    found.has_late = true;
                    continue;
                }
                // Another task of this run may have taken it, in a commit that has not landed.
                if !self.task.instance.session.taken_signals.lock().insert(signal.number) {
                    continue;
                }
                match self.decode(&signal) {
                    Ok((value, body)) => {
                        if body.get() == signal.body.trim_start() {
                            changes.push(InboxChange::Mark { number: signal.number, taken_by });
                        } else {
                            // What a hook has removed must not stay in the inbox.
                            changes.push(InboxChange::Remove(signal.number));
                            changes.push(InboxChange::Add(Signal {
                                taken_by,
                                body: body.get().into(),
                                ..signal
                            }));
                        }
                        found.values.push(value);
                        bodies.push(body);
                    }
                    Err(error) => {
                        tracing::warn!(signal = name, %error, "a signal is set aside");
                        found.refused =
                            Some(error.message().chars().take(LONGEST_REASON).collect::<String>().into());
                        // Without its key, so that the sender can send it again, corrected.
                        changes.push(InboxChange::Remove(signal.number));
                        if error.kind() != ErrorKind::Refused {
                            changes.push(InboxChange::Add(Signal { key: None, taken_by, ..signal }));
                        }
                    }
                }
            }
            if !changes.is_empty() {
                self.recorder.stay_due_for(name);
                self.commit(work, &bodies, changes).await?;
            }
        }
        Ok(found)
    }

    async fn commit(&self, work: &Work<'_>, bodies: &[Json], inbox: Vec<InboxChange>) -> Result<()> {
        let (task, instance, mut batch) =
            (self.task, &self.task.instance, Batch { inbox, ..Batch::default() });
        if !bodies.is_empty() {
            let entry = work.entry(Ending::Done, codec::encode_one_way(bodies)?);
            task.log().used.push(entry.key.clone());
            task.restore(vec![entry.clone()]);
            let further = self.with_note.map(|make| make(bodies)).transpose()?;
            for event in [NoteEvent::Once { task: task.index, entry }].into_iter().chain(further) {
                let note = Note { round: task.round, run: self.recorder.run_number(), event };
                instance.open_step.lock().note(&instance.namespace, instance.take_seq(), note, &mut batch)?;
            }
        }
        self.recorder.commit(&mut batch).await
    }

    /// Its value, once the `admit` hooks have seen it.
    fn decode<T: DeserializeOwned>(&self, signal: &Signal) -> Result<(T, Json)> {
        let mut body = RawValue::from_string(signal.body.clone()).map_err(codec::misfit::<T>)?;
        let admitting = self.task.instance.session.admitting.get();
        if let Some(plan) = admitting.filter(|_| signal.body.starts_with(Signal::UNADMITTED)) {
            body = plan.admit_signal(&signal.name, body)?;
        }
        Ok((codec::decode(&body)?, body))
    }
}
