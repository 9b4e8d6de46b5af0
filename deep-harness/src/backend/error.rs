use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::VirtualPath;

/// The result of a file operation. It can go in the journal as it is.
pub type BackendResult<T> = Result<T, BackendError>;

/// Why a file operation failed, in words that a model can act on. It shows no path of the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackendError {
    kind: BackendErrorKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<VirtualPath>,
    problem: String,
}

/// The kinds of [`BackendError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BackendErrorKind {
    /// The text is not a [`VirtualPath`].
    InvalidPath,
    /// A pattern, an offset or an edit makes no sense.
    InvalidArgument,
    /// Nothing is at the path.
    NotFound,
    /// A file was wanted.
    IsDirectory,
    /// A file is where a folder has to be.
    NotDirectory,
    /// It is a pipe, a socket or a device.
    SpecialFile,
    /// The content is binary, or neither UTF-8 nor UTF-16 with a byte order mark.
    NotText,
    /// It is over a limit on size.
    TooLarge,
    /// The path is out of reach, or may not be changed.
    Denied,
    /// The text to replace is not in the file.
    NoMatch,
    /// The text to replace is there more than once.
    Ambiguous,
    /// Others changed the file meanwhile.
    Conflict,
    /// The backend cannot do this, or not from here.
    Unsupported,
    /// The storage failed.
    Other,
}

impl BackendError {
    /// An error with its own text. Leave the path out of that, and give it with [`at`](Self::at).
    pub fn new(kind: BackendErrorKind, problem: impl Into<String>) -> Self {
        Self { kind, path: None, problem: problem.into() }
    }

    /// Names the path that it is about.
    #[must_use]
    pub fn at(self, path: &VirtualPath) -> Self {
        Self { path: Some(path.clone()), ..self }
    }

    /// What went wrong.
    pub fn kind(&self) -> BackendErrorKind {
        self.kind
    }

    /// The path that it is about.
    pub fn path(&self) -> Option<&VirtualPath> {
        self.path.as_ref()
    }

    /// The error for a file of more than `limit` bytes.
    pub fn too_large(limit: u64) -> Self {
        Self::new(BackendErrorKind::TooLarge, format!("too large for this; the limit is {limit} bytes."))
    }

    /// The error for deleting a backend's root.
    pub fn root_stays() -> Self {
        Self::new(BackendErrorKind::Denied, "this folder cannot be deleted. Delete what is in it instead.")
    }
}

impl BackendErrorKind {
    /// An error about `path`, with the usual text for this kind.
    pub fn at(self, path: &VirtualPath) -> BackendError {
        BackendError::from(self).at(path)
    }
}

/// Gives the usual text for the kind.
impl From<BackendErrorKind> for BackendError {
    fn from(kind: BackendErrorKind) -> Self {
        use BackendErrorKind::*;
        let problem = match kind {
            InvalidPath => "not a valid path.",
            InvalidArgument => "an argument is not valid.",
            NotFound => "no such file or folder. List its folder, or search by name, to find the right path.",
            IsDirectory => "this is a folder. Give the path of a file.",
            NotDirectory => "a part of this path is a file, so nothing can be inside it.",
            SpecialFile => "this is a pipe, a socket or a device, not a regular file.",
            NotText => "not UTF-8 text. It is binary, or in another encoding such as GBK or Latin-1.",
            TooLarge => "too large.",
            Denied => "access is denied.",
            NoMatch => {
                "the text to replace was not found. Read the file again and copy the text exactly, with its \
                 indentation and without line numbers."
            }
            Ambiguous => "the text to replace occurs more than once.",
            Conflict => "others changed this file meanwhile, so it was left as it is. Read it and try again.",
            Unsupported => "this backend cannot do that.",
            Other => "the storage failed.",
        };
        Self::new(kind, problem)
    }
}

impl From<io::Error> for BackendError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => BackendErrorKind::NotFound.into(),
            io::ErrorKind::IsADirectory => BackendErrorKind::IsDirectory.into(),
            io::ErrorKind::NotADirectory => BackendErrorKind::NotDirectory.into(),
            io::ErrorKind::PermissionDenied => BackendErrorKind::Denied.into(),
            _ => Self::new(BackendErrorKind::Other, error.to_string()),
        }
    }
}

impl From<graph_core::Error> for BackendError {
    fn from(error: graph_core::Error) -> Self {
        Self::new(BackendErrorKind::Other, error.to_string())
    }
}

impl fmt::Display for BackendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{path}: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

impl std::error::Error for BackendError {}
