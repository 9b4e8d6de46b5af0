//! The engine's error, and the one that nodes return.

mod node;
mod panic;

use std::any::Any;
use std::error::Error as StdError;
use std::fmt;

pub use self::node::NodeError;
pub(crate) use self::panic::{contain_panic, contained};
use crate::ThreadId;

type Cause = Box<dyn StdError + Send + Sync>;

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The result of a node, hook or reducer.
pub type NodeResult<T> = std::result::Result<T, NodeError>;

/// What went wrong, for callers that must branch on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The graph has structural mistakes.
    Compile,
    /// A write names an unknown channel, conflicts with another, or was refused by its reducer.
    InvalidUpdate,
    /// A branch or command names a target that it cannot reach.
    InvalidRoute,
    /// The run took as many steps as it was allowed.
    RecursionLimit,
    /// A node or hook returned an error.
    Node,
    /// A node, hook, branch or reducer panicked, or a value's own code did.
    Panic,
    /// A node ran past its timeout.
    Timeout,
    /// The run was cancelled.
    Cancelled,
    /// The run stopped at a checkpoint, as its [`Drain`](crate::Drain) asked.
    Drained,
    /// Not a failure: the task has paused, or has handed its result to a parent graph. Pass it on.
    Suspended,
    /// One answer was given while several questions are pending.
    AmbiguousAnswer,
    /// An answer is for a question that is not pending.
    UnknownInterrupt,
    /// An answer is not what its question asked for. The question stays pending.
    InvalidAnswer,
    /// An `admit` hook refused the input, update, answer or signal, or an `on_open` hook the run; or an inbox is full,
    /// or a search too long.
    Refused,
    /// The thread has no checkpoint.
    UnknownThread,
    /// The thread has no such checkpoint.
    UnknownCheckpoint,
    /// A fork's new thread exists already.
    ThreadExists,
    /// The thread was to be woken, and nothing that it waits for has come.
    NotDue,
    /// Another writer holds the thread.
    Busy,
    /// Another writer took the thread over, so this one can save nothing more.
    Superseded,
    /// A thread was used on a graph without a checkpointer.
    NoCheckpointer,
    /// A node asked for the store, and the graph has none.
    NoStore,
    /// A search has a filter or a query that cannot be applied, or the fields to embed cannot be.
    InvalidFilter,
    /// The store cannot do what was asked, such as search by meaning without an index.
    Unsupported,
    /// A store's embedder failed or gave unusable vectors, or an item has those of another model.
    Embedder,
    /// The database is encrypted with another key than the one given, or only one of the two has a key.
    WrongKey,
    /// A value could not be loaded back equal, so it was not saved.
    Encode,
    /// What is stored does not fit this graph or this version of the library.
    Incompatible,
    /// What is stored is damaged.
    Damaged,
    /// The checkpointer or store could not read or write.
    Storage,
}

/// An engine error: its [kind](Error::kind), its cause, and where in the run it happened.
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
    thread: Option<ThreadId>,
    step: Option<i64>,
    node: Option<String>,
}

impl Error {
    /// An error of `kind`. The message should name the cause and, where it can, the remedy.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, cause: None, thread: None, step: None, node: None }))
    }

    /// Keeps the error behind this one, for [`find`](Error::find). The message does not change.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.0.cause = Some(cause.into());
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, without the node and step.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The thread of the run that failed.
    pub fn thread(&self) -> Option<&ThreadId> {
        self.0.thread.as_ref()
    }

    /// The step of the outermost graph that failed.
    pub fn step(&self) -> Option<i64> {
        self.0.step
    }

    /// The node that failed; inside nested graphs a path, such as `experts/security`.
    pub fn node(&self) -> Option<&str> {
        self.0.node.as_deref()
    }

    /// The first error of type `E` among the causes, such as the one that a node returned.
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        let first = self.0.cause.as_deref().map(|cause| cause as &(dyn StdError + 'static));
        std::iter::successors(first, |&cause| cause.source()).find_map(|cause| {
            cause.downcast_ref().or_else(|| cause.downcast_ref::<Self>().and_then(Self::find))
        })
    }

    #[cold]
    pub(crate) fn panicked(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        Self::new(ErrorKind::Panic, format!("panicked: {}", text.unwrap_or("no message")))
    }

    pub(crate) fn suspended() -> Self {
        Self::new(ErrorKind::Suspended, "the task is suspended; return this error from the node")
    }

    /// For a downcast that the typed API has already ruled out.
    #[cold]
    pub(crate) fn wrong_type<T>() -> Self {
        let wanted = std::any::type_name::<T>();
        Self::new(ErrorKind::InvalidUpdate, format!("a value is not of the declared type `{wanted}`"))
    }

    /// Says what was being done, in front of the message.
    pub(crate) fn during(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn in_node(mut self, node: &str, step: i64) -> Self {
        let inner = self.0.node.take();
        self.0.node = Some(inner.map_or_else(|| node.to_owned(), |inner| format!("{node}/{inner}")));
        self.0.step = Some(step);
        self
    }

    pub(crate) fn in_thread(mut self, thread: Option<&ThreadId>) -> Self {
        self.0.thread = thread.cloned();
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(node), Some(step)) = (&self.0.node, self.0.step) {
            write!(f, "node `{node}` failed in step {step}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

// `main` and `unwrap` print this form, so it has to read well too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
    }
}

impl StdError for Error {
    /// The message already tells the direct cause, so the chain goes on from behind it.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.cause.as_deref()?.source()
    }
}

/// Names for a message: "`a`, `b`", or "none".
pub(crate) fn listed(names: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if quoted.is_empty() { "none".to_owned() } else { quoted.join(", ") }
}

pub(crate) fn no_checkpointer() -> Error {
    Error::new(
        ErrorKind::NoCheckpointer,
        "a thread needs a checkpointer; give the graph one with `with_checkpointer`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_one_word_wide() {
        assert_eq!(size_of::<Error>(), size_of::<usize>());
        assert_eq!(size_of::<NodeResult<()>>(), size_of::<usize>());
    }

    #[test]
    fn a_node_error_keeps_its_cause_and_an_engine_error_its_kind() {
        let error = Error::from(NodeError::from(std::io::Error::other("no disk")));
        assert_eq!(error.kind(), ErrorKind::Node);
        assert_eq!(error.find::<std::io::Error>().unwrap().to_string(), "no disk");
        assert!(NodeError::from(Error::suspended()).is_suspension());
        assert!(NodeError::from(Cause::from(Error::suspended())).is_suspension());
    }
}
