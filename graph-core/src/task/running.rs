//! What the engine keeps about one running task.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use parking_lot::{Mutex, MutexGuard};

use super::context::{Asleep, Reads, TaskRef};
use super::plan::PlanNode;
use super::session::GraphInstance;
use crate::command::RawCommand;
use crate::event::TaskInfo;
use crate::record::{Ending, JournalEntry, Tally};
use crate::state::{LiveState, StateRef, Writes};
use crate::{Error, ErrorKind, Interrupt, Result, TaskId};

/// In front of the keys of all that an error handler does.
pub(super) const HANDLER_SCOPE: &str = "(on_error):";

pub(crate) struct Task {
    pub instance: Arc<GraphInstance>,
    pub round: u64,
    pub step: i64,
    pub index: u32,
    pub node: u32,
    /// Whether an earlier run may have started it.
    pub resumed: bool,
    /// The address of its step's snapshot. A reference would keep the state from being changed in place.
    snapshot: usize,
    ids_given: AtomicU32,
    /// Most tasks never need one.
    log: OnceLock<Box<Mutex<TaskLog>>>,
}

/// Where in its graph instance a task stands.
#[derive(Clone, Copy)]
pub(crate) struct TaskPosition<'a> {
    pub round: u64,
    pub step: i64,
    pub index: u32,
    pub node: u32,
    pub resumed: bool,
    pub snapshot: &'a StateRef,
}

#[inline]
fn address(state: &StateRef) -> usize {
    Arc::as_ptr(state).addr()
}

/// What a task has done through its context. The driver trusts this over the node's return value, so a node
/// that swallows an error cannot swallow a pause.
#[derive(Default)]
pub(crate) struct TaskLog {
    /// Entries that outlive an attempt.
    pub kept: HashMap<String, JournalEntry>,
    pub attempts_failed: u32,
    /// Entries to save with the task.
    pub recorded: Vec<JournalEntry>,
    /// The keys of the journal entries and, behind a `#`, the answers that this attempt has used.
    pub used: Vec<String>,
    /// What it has read from the store and not saved yet.
    pub reads: Reads,
    /// Set once an item that an earlier attempt had read is found deleted.
    pub has_lost_read: bool,
    /// What the task waited for when an earlier run left it, at any depth.
    pub awaited: Vec<Interrupt>,
    pub asked: Vec<Interrupt>,
    pub has_asked: bool,
    pub suspended: bool,
    pub(super) asleep: Option<Box<Asleep>>,
    /// Set once an error handler has taken over. The node does not run again, so all it did counts as reached.
    pub(super) has_failed: bool,
    /// Why an answer was not accepted, or cannot be delivered. The task fails with it.
    pub rejection: Option<Error>,
    /// What a [recheck](crate::Context::recheck) was given. Its task may not use the journal.
    pub recheck: Option<Arc<dyn Any + Send + Sync>>,
    /// A nested graph's command for this task's graph.
    pub handoff: Option<RawCommand>,
    occurrences: HashMap<String, u32>,
    /// One for each piece of journalled work that is being polled just now, and on which thread.
    tallies: Vec<(ThreadId, Tally)>,
    /// By key, what the failed tries of journalled work have counted.
    pub(super) failed_tries: HashMap<String, Tally>,
    /// In a replay, how often each key has been tried.
    tries: HashMap<String, usize>,
}

impl TaskLog {
    /// How often `what` has occurred before in this attempt.
    pub(crate) fn occurrence(&mut self, what: &str) -> u32 {
        self.count(what, 1)
    }

    pub(super) fn occurrences_of(&self, what: &str) -> u32 {
        self.occurrences.get(what).copied().unwrap_or(0)
    }

    /// Adds occurrences, and gives the number before them.
    pub(crate) fn count(&mut self, what: &str, more: u32) -> u32 {
        for tally in self.open_tallies() {
            let count = tally.entry(what.to_owned()).or_default();
            *count = count.saturating_add(more);
        }
        let count = self.occurrences.entry(what.to_owned()).or_default();
        std::mem::replace(count, count.saturating_add(more))
    }

    /// Adds to the number of its nested graphs that have ended, and gives the number before.
    pub(crate) fn count_ended_graphs(&mut self, more: u32) -> u32 {
        self.count("#/ended", more)
    }

    pub(crate) fn reject(&mut self, error: &Error) {
        self.rejection = Some(Error::new(error.kind(), error.message()));
    }

    fn open_tallies(&mut self) -> impl Iterator<Item = &mut Tally> {
        self.tallies.iter_mut().filter(|(on, _)| *on == thread::current().id()).map(|(_, tally)| tally)
    }

    pub(super) fn retract(&mut self, what: &str, occurrence: u32) {
        if let Some(count) =
            self.occurrences.get_mut(what).filter(|count| **count == occurrence.saturating_add(1))
        {
            *count = occurrence;
            self.open_tallies()
                .filter_map(|tally| tally.get_mut(what))
                .for_each(|count| *count = count.saturating_sub(1));
        }
    }

    /// Whether the task is polling journalled work just now.
    pub(super) fn is_inside_work(&mut self) -> bool {
        self.open_tallies().next().is_some()
    }

    /// Counts a try of the work with this key, and gives the number before it.
    pub(crate) fn tried(&mut self, key: &str) -> usize {
        let tries = self.tries.entry(key.to_owned()).or_default();
        std::mem::replace(tries, *tries + 1)
    }

    /// Whether this attempt has come to the journal entry with this key, or skipped work that had.
    pub(crate) fn has_reached(&self, key: &str) -> bool {
        key.rsplit_once(':').is_some_and(|(counted, occurrence)| self.has_counted(counted, occurrence))
    }

    pub(crate) fn has_reached_question(&self, key: &str) -> bool {
        let (prefix, occurrence) = split_scope(key);
        self.has_counted(&format!("#{prefix}"), occurrence)
    }

    pub(super) fn has_reached_graph(&self, label: &str) -> bool {
        let (name, key) = label.split_once(':').unwrap_or((label, "0"));
        let (prefix, occurrence) = split_scope(key);
        self.has_counted(&format!("/{prefix}{name}"), occurrence)
    }

    fn has_counted(&self, what: &str, occurrence: &str) -> bool {
        if self.has_failed && !what.trim_start_matches(['#', '/']).starts_with(HANDLER_SCOPE) {
            return true;
        }
        self.occurrences.get(what).zip(occurrence.parse::<u32>().ok()).is_some_and(|(count, at)| at < *count)
    }

    /// The whole journal of a task that has finished.
    pub(crate) fn take_journal(&mut self) -> Vec<JournalEntry> {
        let mut earlier: Vec<_> = std::mem::take(&mut self.kept).into_values().collect();
        if !earlier.is_empty() {
            let done = self.recorded.iter().filter(|entry| entry.ending.is_done());
            let done_again: HashSet<_> = done.map(|entry| &entry.key).collect();
            earlier.retain(|entry| !done_again.contains(&entry.key));
            earlier.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            earlier
                .iter_mut()
                .filter(|entry| !self.has_reached(&entry.key))
                .for_each(|entry| entry.ending = Ending::Unused);
        }
        self.recorded.append(&mut earlier);
        std::mem::take(&mut self.recorded)
    }

    fn is_stopped(&self) -> bool {
        self.suspended || self.rejection.is_some() || self.handoff.is_some()
    }
}

fn split_scope(key: &str) -> (&str, &str) {
    key.split_at(key.rfind(':').map_or(0, |colon| colon + 1))
}

/// Lends a tally to the task's log for one poll, and takes it back even if that panics.
struct Counting<'a> {
    task: &'a Task,
    tally: &'a mut Tally,
    thread: ThreadId,
}

impl<'a> Counting<'a> {
    fn start(task: &'a Task, tally: &'a mut Tally) -> Self {
        let thread = thread::current().id();
        task.log().tallies.push((thread, std::mem::take(tally)));
        Self { task, tally, thread }
    }
}

impl Drop for Counting<'_> {
    fn drop(&mut self) {
        let open = &mut self.task.log().tallies;
        if let Some(ours) = open.iter().rposition(|(on, _)| *on == self.thread) {
            *self.tally = open.remove(ours).1;
        }
    }
}

impl TaskRef {
    /// Awaits `work`, and adds to `tally` what occurs in it but not what occurs beside it.
    pub(crate) async fn tallied<T>(&self, tally: &mut Tally, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|waking| {
            let _counting = Counting::start(self, tally);
            work.as_mut().poll(waking)
        })
        .await
    }
}

impl Task {
    pub(crate) fn new(instance: Arc<GraphInstance>, position: TaskPosition<'_>) -> Self {
        let TaskPosition { round, step, index, node, resumed, snapshot } = position;
        Self {
            instance,
            round,
            step,
            index,
            node,
            resumed,
            snapshot: address(snapshot),
            ids_given: AtomicU32::new(0),
            log: OnceLock::new(),
        }
    }

    /// Makes it a new task of the same graph instance.
    #[inline]
    pub(crate) fn reassign(&mut self, position: TaskPosition<'_>) {
        let TaskPosition { round, step, index, node, resumed, snapshot } = position;
        (self.round, self.step, self.index, self.node, self.resumed) = (round, step, index, node, resumed);
        (self.snapshot, *self.ids_given.get_mut()) = (address(snapshot), 0);
        if self.has_log() {
            self.log.take();
        }
    }

    /// Whether `state` is the one in the step's checkpoint, which no hook has changed.
    pub(crate) fn is_snapshot(&self, state: &StateRef) -> bool {
        self.snapshot == address(state)
    }

    #[inline]
    pub(crate) fn node(&self) -> &PlanNode {
        self.instance.plan.node(self.node)
    }

    pub(crate) fn id(&self) -> TaskId {
        TaskId::new(&self.instance.namespace, self.round, self.index)
    }

    pub(crate) fn info(&self) -> TaskInfo {
        let node = self.node();
        TaskInfo { id: self.id(), node: node.name.clone(), wire_name: node.wire_name, step: self.step }
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, TaskLog> {
        self.log.get_or_init(Box::default).lock()
    }

    #[inline]
    pub(crate) fn has_log(&self) -> bool {
        self.log.get().is_some()
    }

    pub(crate) fn take_log(&self) -> TaskLog {
        self.log.get().map(|log| std::mem::take(&mut *log.lock())).unwrap_or_default()
    }

    pub(crate) fn restore(&self, journal: Vec<JournalEntry>) {
        let done = journal.into_iter().filter(|entry| entry.ending.is_done());
        self.log().kept.extend(done.map(|entry| (entry.key.clone(), entry)));
    }

    fn peek(&self, test: impl FnOnce(&TaskLog) -> bool) -> bool {
        self.log.get().is_some_and(|log| test(&log.lock()))
    }

    pub(crate) fn has_asked(&self) -> bool {
        self.peek(|log| log.has_asked)
    }

    pub(crate) fn is_awaiting(&self) -> bool {
        self.peek(|log| !log.awaited.is_empty())
    }

    pub(crate) fn ensure_running(&self) -> Result<()> {
        if self.peek(TaskLog::is_stopped) { Err(Error::suspended()) } else { Ok(()) }
    }

    /// For a hook or node that has returned a result.
    pub(crate) fn ensure_result_counts(&self) -> Result<()> {
        self.ensure_running().or_else(|stop| self.log().refuse_if_asleep().and(Err(stop)))
    }

    pub(crate) fn can_retry(&self, error: &Error) -> bool {
        error.kind() != ErrorKind::Suspended && !self.peek(TaskLog::is_stopped)
    }

    /// Prepares another attempt. What the failed one recorded is dropped: it may be why it failed.
    pub(crate) fn start_over(&self) {
        let log = &mut *self.log();
        let (kept, awaited) = (std::mem::take(&mut log.kept), self.still_awaited(log));
        *log = TaskLog { kept, awaited, attempts_failed: log.attempts_failed + 1, ..TaskLog::default() };
        self.ids_given.store(0, Ordering::Relaxed);
    }

    /// Binds the task's writes to their channels, and gives new list items their ids.
    #[inline]
    pub(crate) fn prepare(&self, writes: &mut Writes) -> Result<()> {
        writes.resolve(&self.instance.plan.schema, self.index)?;
        writes.identify(&self.instance.plan.schema, &mut || {
            self.instance.item_id(self.step, self.index, self.next_item())
        });
        Ok(())
    }

    /// Journalled work numbers its items apart, in its tally, so that skipping it does not free their ids.
    fn next_item(&self) -> u32 {
        let of_work = self.log.get().and_then(|log| {
            let mut log = log.lock();
            log.is_inside_work().then(|| log.occurrence("#/item") | 1 << 31)
        });
        of_work.unwrap_or_else(|| self.ids_given.fetch_add(1, Ordering::Relaxed))
    }

    /// The state as the next hook sees it: with `writes` applied to a copy.
    pub(crate) fn preview(&self, state: StateRef, writes: &mut Writes) -> Result<StateRef> {
        self.prepare(writes)?;
        let mut view = LiveState::new(state);
        view.apply(&self.instance.plan.schema, writes.0.clone(), None).map_err(|(_, error)| error)?;
        Ok(view.state)
    }
}
