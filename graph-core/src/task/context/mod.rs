//! What a node can do besides reading the state and returning an update.

mod asleep;
mod awaited;
mod deadline;
mod effect;
mod failure;
mod heartbeat;
mod inbox;
mod interrupt;
mod journal;
mod json;
mod steps;
mod store;
mod task_ref;
#[cfg(feature = "json-schema")]
mod typed_interrupt;
mod updates;
mod usage;
mod wait;
mod work;

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub(crate) use self::asleep::Asleep;
pub use self::deadline::Deadline;
pub use self::effect::Effect;
pub(crate) use self::failure::KeepCause;
pub use self::journal::IdempotencyKey;
pub(crate) use self::store::Reads;
pub(crate) use self::task_ref::TaskRef;
pub use self::updates::SavedUpdate;
pub(crate) use self::work::Work;
use super::pulse::Pulse;
use super::running::Task;
use crate::event::{Custom, EventKind, Modes, Token};
use crate::ids::escape;
use crate::{Caller, Error, ErrorKind, Namespace, ParentCall, Result, TaskId, Text, ThreadId};

/// A task's link to its run: for questions, the journal, events, nested graphs and the values that the
/// caller provided. It is cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub(crate) task: TaskRef,
    scope: Option<Arc<Scope>>,
}

struct Scope {
    /// In front of the keys of questions, journal entries and nested graphs. Ends with a colon.
    prefix: String,
    /// For work on another thread, which can be given up before the run is.
    stop: Option<CancellationToken>,
    /// For an attempt that has an idle timeout.
    pulse: Option<Arc<Pulse>>,
    call: Option<Arc<ParentCall>>,
}

impl Context {
    pub(crate) fn new(task: Arc<Task>) -> Self {
        Self { task: task.into(), scope: None }
    }

    /// The name of the running node.
    pub fn node(&self) -> &str {
        &self.task.node().name
    }

    /// The number of the running step. The input is step 0 of a new thread.
    pub fn step(&self) -> i64 {
        self.task.step
    }

    /// The running task.
    pub fn task_id(&self) -> TaskId {
        self.task.id()
    }

    /// The graph instance that the task belongs to.
    pub fn namespace(&self) -> &Namespace {
        &self.task.instance.namespace
    }

    /// The run's thread; `None` if the run is not being saved.
    pub fn thread_id(&self) -> Option<&ThreadId> {
        self.task.instance.session.thread()
    }

    /// Who asked for the run: a server's user, or the [`Caller`] that the run was [provided](crate::Run::provide).
    pub fn caller(&self) -> Option<&Caller> {
        self.provided().last()
    }

    /// The id of the user who [owns](crate::ThreadRecord::owner) the run's thread. That is the caller, unless an
    /// administrator or a program runs it.
    pub fn owner(&self) -> Option<&str> {
        self.task.instance.session.owner.as_deref()
    }

    /// The value of type `T` that was given to [`Run::provide`](crate::Run::provide).
    pub fn get<T: Any + Send + Sync>(&self) -> Result<&T> {
        self.provided().last().ok_or_else(|| {
            let name = std::any::type_name::<T>();
            Error::new(
                ErrorKind::Node,
                format!("the run was given no `{name}`; pass one with `.provide(..)`"),
            )
        })
    }

    /// Every value of this type that the run was given, in order. [`get`](Self::get) gives the last.
    pub fn provided<T: Any + Send + Sync>(&self) -> impl Iterator<Item = &T> {
        self.task.instance.session.settings.provided.iter().filter_map(|value| value.downcast_ref())
    }

    /// Whether this is a [what-if run](crate::Run::as_what_if), which should change nothing outside unasked.
    pub fn is_what_if(&self) -> bool {
        self.task.instance.session.settings.is_what_if
    }

    /// The value of type `T` that an `on_open` hook has [shared](crate::Opening::share) with this run.
    pub fn shared<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.task.instance.session.values.get()?.shared()
    }

    /// The values of type `T` that are [attached](crate::StateGraph::attach) to this graph or to one around it,
    /// outermost first.
    pub fn attached<T: Any + Send + Sync>(&self) -> impl Iterator<Item = &T> {
        self.attached_by().map(|(_, value)| value)
    }

    /// As [`attached`](Context::attached), each with the graph instance that it is attached to.
    pub fn attached_by<T: Any + Send + Sync>(&self) -> impl Iterator<Item = (&Namespace, &T)> {
        self.task.instance.attached.iter().filter_map(|(graph, value)| Some((graph, value.downcast_ref()?)))
    }

    /// A context whose questions, journal entries and nested graphs are counted apart, under `name`.
    ///
    /// Those are told apart by the order in which they occur, so give each concurrent part of a node its own.
    #[must_use]
    pub fn scoped(&self, name: &str) -> Self {
        // Every hook of every task comes through here, and `format!` would allocate three times.
        self.with_scope([self.prefix(), &escape(name), ":"].concat(), self.stop().cloned())
    }

    /// A context whose nested graphs record that they run for `call`. [`Archive::nested_start`](crate::Archive::nested_start)
    /// reads that back.
    #[must_use]
    pub fn for_call(&self, call: ParentCall) -> Self {
        let (prefix, stop, pulse) = (self.prefix().to_owned(), self.stop().cloned(), self.pulse().cloned());
        let scope = Scope { prefix, stop, pulse, call: Some(Arc::new(call)) };
        Self { task: self.task.clone(), scope: Some(Arc::new(scope)) }
    }

    pub(crate) fn parent_call(&self) -> Option<&Arc<ParentCall>> {
        self.scope.as_ref()?.call.as_ref()
    }

    /// Whether the run, or this attempt of a CPU-bound node, has been given up. Async work is simply dropped
    /// and need not ask.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation().is_cancelled()
    }

    /// Waits until [`is_cancelled`](Context::is_cancelled), as work that a node spawned may want to.
    pub async fn cancelled(&self) {
        self.cancellation().cancelled().await;
    }

    /// Starts `work` in the background, and has the run wait for it before it ends, even a cancelled run. It suits
    /// the `Drop` of something that must tell a service to stop. Give the work a timeout.
    pub fn clean_up(&self, work: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let values = self.task.instance.session.values.get_or_init(Arc::default);
            values.clean_ups.lock().push(runtime.spawn(work));
        }
    }

    /// Whether anyone listens to events of one of these modes. An [idle timeout](crate::Node::idle_timeout) listens
    /// to tokens and custom events.
    pub fn is_streaming(&self, modes: Modes) -> bool {
        self.task.instance.session.wants(modes)
            || (modes.intersects(Modes::TOKENS | Modes::CUSTOM) && self.pulse().is_some())
    }

    /// Sends a custom event, and waits while the reader is behind.
    pub async fn emit(&self, value: impl Serialize + Any + Send + Sync) {
        self.note_progress();
        let event = || EventKind::Custom(self.task.info(), Custom::new(value));
        self.task.instance.emit(Modes::CUSTOM, event).await;
    }

    /// Sends a piece of streamed text, and waits while the reader is behind.
    pub async fn emit_token(&self, token: Token) {
        self.note_progress();
        self.task.instance.emit(Modes::TOKENS, || EventKind::Token(self.task.info(), token)).await;
    }

    /// As [`emit_token`](Context::emit_token), for a piece of a list item that will have the id `item`, so that a
    /// reader can put the finished item in the place of its pieces. Give each try a new id.
    pub async fn emit_token_of(&self, item: &Text, token: Token) {
        self.note_progress();
        self.task
            .instance
            .emit_about(Some(item), Modes::TOKENS, || EventKind::Token(self.task.info(), token))
            .await;
    }

    /// A context for another thread, and the token that tells it to stop.
    pub(crate) fn detached(&self) -> (Self, CancellationToken) {
        let stop = self.cancellation().child_token();
        (self.with_scope(self.prefix().to_owned(), Some(stop.clone())), stop)
    }

    fn with_scope(&self, prefix: String, stop: Option<CancellationToken>) -> Self {
        let pulse = self.scope.as_ref().and_then(|scope| scope.pulse.clone());
        let call = self.parent_call().cloned();
        Self { task: self.task.clone(), scope: Some(Arc::new(Scope { prefix, stop, pulse, call })) }
    }

    pub(crate) fn prefix(&self) -> &str {
        self.scope.as_ref().map_or("", |scope| &scope.prefix)
    }

    fn stop(&self) -> Option<&CancellationToken> {
        self.scope.as_ref()?.stop.as_ref()
    }

    fn cancellation(&self) -> &CancellationToken {
        self.stop().unwrap_or(&self.task.instance.session.ended)
    }
}
