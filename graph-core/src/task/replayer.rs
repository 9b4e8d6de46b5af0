//! Giving tasks their recorded results.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::context::Work;
use super::difference::ReplayPosition;
use super::running::Task;
use super::{Difference, DifferenceKind, Rechecks};
use crate::codec::{self, Json};
use crate::ids::unescape;
use crate::record::{Description, Ending, JournalEntry, Mismatch};
use crate::state::StateRef;
use crate::{CheckpointId, Checkpointer, Error, ErrorKind, InterruptId, Result, TaskId, ThreadId};

/// What the tasks of a replay have in the place of a recorder. It can only read.
pub(crate) struct Replayer {
    pub store: Arc<dyn Checkpointer>,
    pub thread: ThreadId,
    /// What the ids of its list items derive from.
    pub first_id: ThreadId,
    pub owner: Option<Box<str>>,
    /// The tasks that ran a nested graph.
    pub nesting: HashSet<TaskId>,
    pub journals: Mutex<HashMap<TaskId, Arc<RecordedJournal>>>,
    /// The first step that could not be checked.
    pub unchecked: OnceLock<Box<Difference>>,
    pub steps: AtomicU64,
    pub results: AtomicU64,
    pub rechecks: Mutex<Rechecks>,
    /// The root graph's checkpoint after the step that is being replayed.
    pub step_end: Mutex<Option<CheckpointId>>,
    /// Set once the replay is over, to find out whether a resume would be refused.
    pub tries_resume: AtomicBool,
}

/// Why a replay does not go on.
pub(crate) enum Halt {
    Differs(Box<Difference>),
    /// The recorded run got no further either.
    RecordEnds,
    /// The step cannot be run again. The replay goes on from the checkpoint after it, if there is one.
    Unchecked,
    /// The record could not be read.
    Fault(Error),
}

impl From<Box<Difference>> for Halt {
    fn from(difference: Box<Difference>) -> Self {
        Self::Differs(difference)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

/// The journal of one running task.
pub(crate) struct RecordedJournal {
    pub position: ReplayPosition,
    pub state: StateRef,
    /// Whether the recorded task finished, so that whatever is not here is new.
    is_whole: bool,
    /// By key, the tries in order.
    tries: BTreeMap<String, Vec<JournalEntry>>,
    halt: Mutex<Option<Halt>>,
    pub halted: CancellationToken,
}

impl RecordedJournal {
    pub(crate) fn new(
        position: ReplayPosition,
        state: StateRef,
        is_whole: bool,
        journal: Vec<JournalEntry>,
    ) -> Self {
        let mut tries = BTreeMap::<_, Vec<JournalEntry>>::new();
        for entry in journal.into_iter().filter(|entry| entry.ending != Ending::Unused) {
            let tries = tries.entry(entry.key.clone()).or_default();
            // A result stands behind the failures, and in the place of an earlier attempt's.
            tries.retain(|earlier| !(earlier.ending.is_done() && entry.ending.is_done()));
            tries.push(entry);
            tries.sort_by_key(|entry| entry.ending.is_done());
        }
        Self { position, state, is_whole, tries, halt: Mutex::default(), halted: CancellationToken::new() }
    }

    /// Has the task dropped while this waits, so that it cannot swallow the error.
    pub(crate) async fn halt(&self, why: Halt) -> Error {
        self.halt.lock().get_or_insert(why);
        self.halted.cancel();
        tokio::task::yield_now().await;
        stopped()
    }

    pub(crate) fn take_halt(&self) -> Option<Halt> {
        self.halt.lock().take()
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.tries.contains_key(key)
    }

    /// For something that today's code does and the record lacks.
    pub(crate) fn lacks(&self, mismatch: Mismatch) -> Halt {
        if self.is_whole {
            self.position.differs(DifferenceKind::Request, mismatch).into()
        } else {
            Halt::RecordEnds
        }
    }

    /// Finds the recorded work and answers that the finished `task` has not asked for.
    pub(crate) fn check_used(&self, task: &Task) -> Result<(), Box<Difference>> {
        let log = task.log();
        let mut results = self.tries.values().flatten().filter(|entry| entry.ending.is_done());
        if let Some(entry) = results.find(|entry| !log.has_reached(&entry.key)) {
            let mismatch =
                about(&entry.key, |work| format!("{work} is in the record, but is no longer asked for"))
                    .between_values(Some(&entry.result), None);
            return Err(self.position.differs(DifferenceKind::Request, mismatch));
        }
        let first = InterruptId::new(&task.id(), "");
        for (id, question) in
            task.instance.session.questions.get().into_iter().flat_map(|all| all.0.range(&first..))
        {
            let Some(key) = id.as_str().strip_prefix(first.as_str()) else { break };
            if let Some(answer) = question.answer.as_ref().filter(|_| !log.has_reached_question(key)) {
                let what = format!("the question `{id}` has an answer in the record, but is no longer asked");
                let mismatch = Mismatch::new(what)
                    .in_general("a question that has an answer in the record is no longer asked")
                    .between_values(Some(answer), None);
                return Err(self.position.differs(DifferenceKind::Question, mismatch));
            }
        }
        Ok(())
    }
}

impl Replayer {
    pub(crate) fn new(
        store: Arc<dyn Checkpointer>,
        thread: ThreadId,
        first_id: ThreadId,
        nesting: HashSet<TaskId>,
    ) -> Self {
        let (journals, unchecked, steps, results, rechecks, step_end, tries_resume) = Default::default();
        Self {
            store,
            thread,
            first_id,
            owner: None,
            nesting,
            journals,
            unchecked,
            steps,
            results,
            rechecks,
            step_end,
            tries_resume,
        }
    }

    /// Fails for a context that has outlived its task, and for a recheck's.
    pub(crate) fn recorded_journal(&self, task: &Task) -> Result<Arc<RecordedJournal>> {
        if task.log().recheck.is_some() {
            task.log().reject(&stopped());
            return Err(stopped());
        }
        self.journals.lock().get(&task.id()).cloned().ok_or_else(stopped)
    }

    pub(crate) fn is_trying_resume(&self) -> bool {
        self.tries_resume.load(Ordering::Relaxed)
    }

    /// Stops a task that has come to work which a resume would do.
    pub(crate) async fn end_of_record(&self, task: &Task) -> Error {
        let Ok(recorded_journal) = self.recorded_journal(task) else { return stopped() };
        recorded_journal.halt(Halt::RecordEnds).await
    }

    /// Stops a task whose recorded read is of an item that is gone.
    pub(crate) async fn cannot_check(&self, task: &Task) -> Error {
        let Ok(recorded_journal) = self.recorded_journal(task) else { return stopped() };
        let what = "the step cannot be checked, because an item that it read has been deleted or is in another store";
        self.unchecked.get_or_init(|| {
            recorded_journal.position.differs(DifferenceKind::Unchecked, Mismatch::new(what))
        });
        recorded_journal.halt(Halt::Unchecked).await
    }

    /// What the next try of the work came to.
    pub(crate) async fn result_of(&self, task: &Task, work: &Work<'_>) -> Result<Json> {
        let recorded_journal = self.recorded_journal(task)?;
        // As real work would, so that work which started together is counted in the same order.
        tokio::task::yield_now().await;
        let (tries, tried) = (
            recorded_journal.tries.get(&work.key).map_or(&[][..], Vec::as_slice),
            task.log().tried(&work.key),
        );
        let entry = match tries.get(tried) {
            Some(entry) if entry.request == work.request => entry,
            other => {
                let halt = self.explain(&recorded_journal, work, other).await.unwrap_or_else(Halt::Fault);
                return Err(recorded_journal.halt(halt).await);
            }
        };
        // A try's tally includes those of the tries before it.
        let earlier = tried.checked_sub(1).and_then(|earlier| tries.get(earlier));
        for (what, times) in &entry.inner {
            let counted = earlier.and_then(|earlier| earlier.inner.get(what)).copied().unwrap_or(0);
            task.log().count(what, times.saturating_sub(counted));
        }
        self.results.fetch_add(1, Ordering::Relaxed);
        match entry.ending {
            Ending::Done | Ending::Unused => Ok(entry.result.clone()),
            Ending::Failed => Err(work.traits.load_error(&entry.result)?),
            Ending::CutOff => {
                if recorded_journal.is_whole {
                    // What cut it off is the task's own doing, and should do so again.
                    let lasted = Duration::from_millis(codec::decode(&entry.result)?);
                    tokio::time::sleep(lasted.saturating_mul(2).saturating_add(Duration::from_secs(1))).await;
                }
                let mismatch = about(&work.key, |work| {
                    format!("{work} was cut off in the record, but is waited for now")
                });
                Err(recorded_journal.halt(recorded_journal.lacks(mismatch)).await)
            }
        }
    }

    async fn explain(
        &self,
        recorded_journal: &RecordedJournal,
        work: &Work<'_>,
        recorded: Option<&JournalEntry>,
    ) -> Result<Halt> {
        let describer = work.traits.describer;
        let Some(recorded) = recorded else {
            let new = || about(&work.key, |work| format!("{work} is not in the record"));
            return Ok(recorded_journal.lacks(
                describer.map_or_else(new, |describer| describer.compare(None, &*recorded_journal.state)),
            ));
        };
        let mismatch = match describer {
            Some(describer) => {
                let description = Description::load(&*self.store, recorded);
                describer.compare(Some(&description.await?), &*recorded_journal.state)
            }
            None => about(&work.key, |work| format!("the request of {work} differs")),
        };
        Ok(recorded_journal.position.differs(DifferenceKind::Request, mismatch).into())
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Cancelled, "the replay has stopped")
}

/// A mismatch in the work with this journal key. `clause` is given the words that name the work.
fn about(key: &str, clause: impl Fn(&str) -> String) -> Mismatch {
    Mismatch::new(clause(&named(key))).in_general(clause(&named_in_general(key)))
}

/// Without the key's scope and number. A name is cut after its first word, since an id often follows that.
fn named_in_general(key: &str) -> String {
    if let Some(label) = key.strip_prefix('/') {
        return format!("the graph `{}`", unescape(label.split(':').next().unwrap_or(label)));
    }
    let name = unescape(key.rsplit(':').nth(1).unwrap_or(key));
    match name.split_once(|next: char| !next.is_alphabetic() && !"_()".contains(next)) {
        Some((word, _)) => format!("the work `{word}…`"),
        None => format!("the work `{name}`"),
    }
}

/// A journal key, for people.
fn named(key: &str) -> String {
    match key.rsplit_once(':').map(|(name, occurrence)| (name, occurrence.parse::<u64>())) {
        _ if key.starts_with('/') => format!("the graph `{}`", unescape(&key[1..])),
        Some((name, Ok(0))) => format!("the work `{}`", unescape(name)),
        Some((name, Ok(earlier))) => {
            format!("the work `{}` (number {})", unescape(name), earlier.saturating_add(1))
        }
        _ => format!("the work `{key}`"),
    }
}
