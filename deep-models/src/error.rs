//! Why a model gave no reply.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The kinds of failure that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The model is set up wrongly: a missing key or name, a bad URL, an untrusted certificate.
    Config,
    /// The server refused the key.
    Auth,
    /// Too many requests for now. Retryable.
    RateLimit,
    /// The account has run out of credit.
    Quota,
    /// The request does not fit in the model's context window.
    ContextOverflow,
    /// The server could not be reached. Retryable.
    Connection,
    /// The server went silent. Retryable.
    Timeout,
    /// The server failed. Retryable.
    Server,
    /// The server refused the request as it stands.
    BadRequest,
    /// The reply broke off before its end. Retryable.
    IncompleteStream,
    /// The reply could not be understood, or was too large.
    Decode,
    /// Anything else.
    Other,
}

impl ModelErrorKind {
    /// Every kind. A later release may add to it.
    pub const ALL: &[Self] = &[
        Self::Config,
        Self::Auth,
        Self::RateLimit,
        Self::Quota,
        Self::ContextOverflow,
        Self::Connection,
        Self::Timeout,
        Self::Server,
        Self::BadRequest,
        Self::IncompleteStream,
        Self::Decode,
        Self::Other,
    ];

    /// A code for programs and logs, which stays the same across releases.
    pub fn code(self) -> &'static str {
        match self {
            Self::Config => "MODEL_CONFIG",
            Self::Auth => "MODEL_AUTH",
            Self::RateLimit => "MODEL_RATE_LIMIT",
            Self::Quota => "MODEL_QUOTA",
            Self::ContextOverflow => "MODEL_CONTEXT_OVERFLOW",
            Self::Connection => "MODEL_CONNECTION",
            Self::Timeout => "MODEL_TIMEOUT",
            Self::Server => "MODEL_SERVER",
            Self::BadRequest => "MODEL_BAD_REQUEST",
            Self::IncompleteStream => "MODEL_INCOMPLETE_STREAM",
            Self::Decode => "MODEL_DECODE",
            Self::Other => "MODEL_ERROR",
        }
    }
}

/// Why a model gave no reply.
///
/// The message holds the whole chain of causes as text. There is no `source`, because an HTTP library's
/// error could show a URL with its credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
}

impl ModelError {
    /// An error whose `message` names the cause and, if it can, the remedy.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry_after: None }
    }

    /// Records the HTTP status.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Records how long the server asked to be left alone.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// The kind of failure.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The kind's stable code, such as `MODEL_RATE_LIMIT`.
    pub fn code(&self) -> &'static str {
        self.kind.code()
    }

    /// The HTTP status, if the server answered with a failing one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        use ModelErrorKind::{Connection, IncompleteStream, RateLimit, Server, Timeout};
        matches!(self.kind, RateLimit | Connection | Timeout | Server | IncompleteStream)
    }

    /// How long the server asked to be left alone. This is the server's word, so cap it.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
