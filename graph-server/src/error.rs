//! Why a server could not start or serve.

use std::fmt;

/// The result of starting or running a server.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that must branch on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is wrong or unsafe.
    Settings,
    /// The address could not be listened on.
    Bind,
    /// Another server has the database.
    InUse,
    /// The database could not be read or written.
    Storage,
    /// Temporal could not be reached, or refused.
    Temporal,
}

/// Why a server could not start or serve.
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<graph_core::Error> for Error {
    fn from(error: graph_core::Error) -> Self {
        Self::new(ErrorKind::Storage, error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `main` prints this form, so it has to read well too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind)
    }
}

impl std::error::Error for Error {}
