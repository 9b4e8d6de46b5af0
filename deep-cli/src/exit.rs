//! How the program ends.

use graph_core::ErrorKind;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Paused = 3,
    Cancelled = 130,
}

/// The one message of a command that did not work. It names the cause and, where it can, the remedy.
#[derive(Debug)]
pub(crate) struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    /// The command cannot work as it was given.
    pub(crate) fn usage(message: impl ToString) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    /// The same command may work another time.
    pub(crate) fn failed(message: impl ToString) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }

    /// The engine's own message offers a takeover, which has no flag here.
    pub(crate) fn busy() -> Self {
        Self::failed("another process is running this thread; wait for it to end, or stop it")
    }
}

impl From<graph_core::Error> for Failure {
    fn from(error: graph_core::Error) -> Self {
        use ErrorKind::*;
        match error.kind() {
            UnknownThread | UnknownCheckpoint | ThreadExists | Incompatible | Refused | UnknownInterrupt
            | InvalidAnswer => Self::usage(error.message()),
            InvalidUpdate if error.node().is_none() => Self::usage(error),
            Cancelled => Self { exit: Exit::Cancelled, message: "the run was cancelled".to_owned() },
            Busy => Self::busy(),
            _ => Self::failed(error),
        }
    }
}
