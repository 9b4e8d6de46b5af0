//! What the tasks of a run share.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use super::drain::Draining;
use super::opening::RunValues;
use super::plan::{Attached, Plan};
use super::pulse::Pulse;
use super::replayer::Replayer;
use crate::event::{Event, EventKind, Modes};
use crate::record::{Note, NoteEvent, OpenStep, Question, Questions, Recorder};
use crate::simulation::Simulation;
use crate::storage::Batch;
use crate::store::UserStore;
use crate::{EarlierRuns, InterruptId, Namespace, Result, Store, Text, ThreadId, Usage};

pub(crate) struct Settings {
    pub recursion_limit: u64,
    pub concurrency: usize,
    pub provided: Vec<Box<dyn Any + Send + Sync>>,
    pub store: Option<Arc<dyn Store>>,
    pub modes: Modes,
    pub events: Option<mpsc::Sender<Event>>,
    /// Set in a replay, which has no recorder.
    pub replayer: Option<Arc<Replayer>>,
    pub simulation: Option<Arc<dyn Simulation>>,
    pub saves_in_background: bool,
    pub is_what_if: bool,
    pub drain: Option<Box<Draining>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            recursion_limit: 10_000,
            concurrency: usize::MAX,
            provided: Vec::new(),
            store: None,
            modes: Modes::default(),
            events: None,
            replayer: None,
            simulation: None,
            saves_in_background: false,
            is_what_if: false,
            drain: None,
        }
    }
}

/// One run, with all the graphs nested in it.
pub(crate) struct Session {
    pub settings: Settings,
    pub recorder: Option<Arc<Recorder>>,
    /// The owner of its thread.
    pub owner: Option<Box<str>>,
    /// Fires when the run ends, in whatever way.
    pub ended: CancellationToken,
    /// Tells this thread from any other, even one of the same id in another database.
    pub nonce: u64,
    /// Ids are unique in a thread, so one map serves all depths and all steps.
    pub questions: OnceLock<Questions>,
    pub started: Instant,
    pub earlier: OnceCell<EarlierRuns>,
    /// Set once an `on_open` hook has run.
    pub values: OnceLock<Arc<RunValues>>,
    /// The numbers of the signals that its tasks have taken.
    pub taken_signals: Mutex<BTreeSet<u64>>,
    /// The outermost graph, if it has `admit` hooks and the run is being saved.
    pub admitting: OnceLock<Arc<Plan>>,
    usage: Mutex<Usage>,
}

impl Session {
    pub(crate) fn new(settings: Settings, recorder: Option<Arc<Recorder>>) -> Arc<Self> {
        let mut owner = settings.replayer.as_ref().and_then(|replayer| replayer.owner.clone());
        let nonce = match &recorder {
            Some(recorder) => recorder.with_thread_record(|thread| {
                owner = thread.owner().map(Box::from);
                xxh3_64(format!("{} {}", thread.created_ms, thread.id).as_bytes()) ^ thread.salt
            }),
            None => uuid::Uuid::now_v7().as_u64_pair().1,
        };
        let ended = CancellationToken::new();
        Arc::new(Self {
            settings,
            recorder,
            owner,
            ended,
            nonce,
            questions: OnceLock::new(),
            started: Instant::now(),
            earlier: OnceCell::new(),
            values: OnceLock::new(),
            taken_signals: Mutex::default(),
            admitting: OnceLock::new(),
            usage: Mutex::default(),
        })
    }

    pub(crate) fn thread(&self) -> Option<&ThreadId> {
        let replayed = || self.settings.replayer.as_ref().map(|replayer| &replayer.thread);
        self.recorder.as_ref().map(|recorder| &recorder.thread).or_else(replayed)
    }

    /// A graph's store as this run may see it.
    pub(crate) fn part_of(&self, store: Option<Arc<dyn Store>>) -> Option<Arc<dyn Store>> {
        let Some(owner) = &self.owner else { return store };
        Some(Arc::new(UserStore::new(store?, owner)))
    }

    /// The id that the thread's history was begun under.
    fn first_id(&self) -> Option<ThreadId> {
        let replayed = || self.settings.replayer.as_ref().map(|replayer| replayer.first_id.clone());
        let recorded = |recorder: &Arc<Recorder>| recorder.with_thread_record(|record| record.seed().clone());
        self.recorder.as_ref().map(recorded).or_else(replayed)
    }

    #[inline]
    pub(crate) fn wants(&self, modes: Modes) -> bool {
        self.settings.modes.intersects(modes)
    }

    /// The recorder, if a step's commit can still be under way when the next step runs.
    #[inline]
    pub(crate) fn background_recorder(&self) -> Option<&Recorder> {
        self.recorder.as_deref().filter(|_| self.settings.saves_in_background)
    }

    pub(crate) fn question(&self, id: &InterruptId) -> Option<&Question> {
        self.questions.get()?.get(id)
    }

    pub(crate) fn has_answer(&self, id: &InterruptId) -> bool {
        self.questions.get().is_some_and(|questions| questions.has_answer(id))
    }

    pub(crate) fn update_usage<T>(&self, change: impl FnOnce(&mut Usage) -> T) -> T {
        let mut usage = self.usage.lock();
        let result = change(&mut usage);
        if let Some(recorder) = &self.recorder {
            recorder.set_usage(&usage);
        }
        result
    }

    pub(crate) fn usage(&self) -> Usage {
        self.usage.lock().clone()
    }
}

/// One instance of a graph in a run.
pub(crate) struct GraphInstance {
    pub session: Arc<Session>,
    pub plan: Arc<Plan>,
    pub namespace: Namespace,
    pub store: Option<Arc<dyn Store>>,
    /// Those of the graphs around it, and then its own.
    pub attached: Vec<(Namespace, Attached)>,
    /// Set if the checkpoint that it was resumed from lacks a channel of the graph.
    pub resumed_incomplete: AtomicBool,
    pub open_step: Mutex<OpenStep>,
    /// Set if it runs inside a node that has an idle timeout.
    pub pulse: OnceLock<Arc<Pulse>>,
    /// The step after which this run's recursion limit fails it.
    pub failing_step: AtomicI64,
    /// The `keys` of its last checkpoint, and those of the graphs around it in one number.
    pub keys: AtomicU64,
    outer_keys: u64,
    seed: u128,
    next_seq: AtomicU64,
}

impl GraphInstance {
    pub(crate) fn new(
        session: Arc<Session>,
        plan: Arc<Plan>,
        namespace: Namespace,
        store: Option<Arc<dyn Store>>,
        outer: Option<&Self>,
        seed: u128,
        next_seq: u64,
    ) -> Arc<Self> {
        let own = plan.attached.iter().map(|value| (namespace.clone(), value.clone()));
        Arc::new(Self {
            attached: outer.iter().flat_map(|outer| &outer.attached).cloned().chain(own).collect(),
            keys: 0.into(),
            outer_keys: outer.map_or(0, Self::all_keys),
            session,
            plan,
            namespace,
            store,
            resumed_incomplete: false.into(),
            open_step: Mutex::default(),
            pulse: OnceLock::new(),
            failing_step: 0.into(),
            seed,
            next_seq: next_seq.into(),
        })
    }

    /// An instance that no task is running: the root graph's, or one that is being read or edited.
    pub(crate) fn outermost(
        session: Arc<Session>,
        plan: Arc<Plan>,
        namespace: Namespace,
        next_seq: u64,
    ) -> Arc<Self> {
        // Without a thread, a list may well be passed on to another run, whose new ids must differ.
        let owner = session.first_id().map_or_else(|| session.nonce.to_string(), |id| id.to_string());
        let seed = xxh3_128(format!("{namespace} {owner}").as_bytes());
        let store = session.part_of(session.settings.store.clone());
        Self::new(session, plan, namespace, store, None, seed, next_seq)
    }

    /// What the idempotency keys of its running step rest on. It is 0 for all that format 1 stored.
    pub(crate) fn all_keys(&self) -> u64 {
        match (self.outer_keys, self.keys.load(Ordering::Relaxed)) {
            (outer, 0) => outer,
            (outer, own) => xxh3_64_with_seed(&own.to_le_bytes(), outer),
        }
    }

    /// A number that is particular to `what` in one task. It rests on the step and not on entry numbers,
    /// which depend on where the run was stopped.
    pub(crate) fn derive(&self, step: i64, task: u32, what: &[u8]) -> u128 {
        xxh3_128(&[&self.seed.to_le_bytes()[..], &step.to_le_bytes(), &task.to_le_bytes(), what].concat())
    }

    /// Tells a step from all others of the thread, wherever its runs were stopped.
    pub(crate) fn step_id(&self, step: i64) -> u128 {
        self.derive(step, 0, b"the step")
    }

    /// The id of one of a task's new list items.
    pub(crate) fn item_id(&self, step: i64, task: u32, position: u32) -> String {
        format!("{:032x}", self.derive(step, task, &position.to_le_bytes()))
    }

    pub(crate) fn take_seq(&self) -> u64 {
        self.next_seq.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn emit(&self, mode: Modes, kind: impl FnOnce() -> EventKind) -> impl Future<Output = ()> {
        self.emit_about(None, mode, kind)
    }

    pub(crate) fn emit_about(
        &self,
        item: Option<&Text>,
        mode: Modes,
        kind: impl FnOnce() -> EventKind,
    ) -> impl Future<Output = ()> {
        self.emit_event(mode, move |source| Event { source, kind: kind(), item: item.cloned(), state: None })
    }

    pub(crate) fn emit_event(
        &self,
        mode: Modes,
        event: impl FnOnce(Namespace) -> Event,
    ) -> impl Future<Output = ()> {
        let events = self.session.settings.events.as_ref().filter(|_| self.session.wants(mode));
        let sending = events.map(|events| events.send(event(self.namespace.clone())));
        // A reader that has gone wants no more events, which is no reason to fail.
        OptionFuture::from(sending).map(drop)
    }

    /// Saves progress in the step that `round` opened, if the run is being saved.
    pub(crate) fn note<'a>(
        &'a self,
        round: u64,
        events: impl IntoIterator<Item = NoteEvent> + Send + 'a,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Some(recorder) = &self.session.recorder else { return Ok(()) };
            let (run, mut batch) = (recorder.run_number(), Batch::default());
            for event in events {
                let note = Note { round, run, event };
                self.open_step.lock().note(&self.namespace, self.take_seq(), note, &mut batch)?;
            }
            recorder.commit(&mut batch).await
        })
    }
}
