use std::time::Duration;

use async_trait::async_trait;

use crate::backend::{BackendResult, Execution};

/// A place apart from this process where commands run. [`SandboxBackend`](super::SandboxBackend) makes a whole
/// backend of it.
///
/// It needs a POSIX `sh` and `base64`, `cat`, `chmod`, `cksum`, `grep`, `head`, `ls`, `mkdir`, `mv`,
/// `readlink`, `rm`, `stat`, `tail` and `wc`. Paths here are the sandbox's own, and absolute.
#[async_trait]
pub trait Sandbox: Send + Sync + 'static {
    /// Runs a command with `sh`, with no input, and always from the same folder.
    ///
    /// One that fails or times out is still an `Ok`. It must be stopped, with its children, at the time limit and
    /// when the future is dropped. Output within the limit must come back whole, NUL characters included.
    async fn execute(&self, command: &str, limits: CommandLimits) -> BackendResult<Execution>;

    /// Creates or replaces a file in a folder that exists.
    async fn upload(&self, path: &str, bytes: Vec<u8>) -> BackendResult<()>;

    /// The bytes of a regular file, or [`too_large`](crate::backend::BackendError::too_large) if there are more
    /// than `max_bytes`.
    async fn download(&self, path: &str, max_bytes: u64) -> BackendResult<Vec<u8>>;

    /// What a model should know of this sandbox, such as that it has no network.
    fn notes(&self) -> Option<String> {
        None
    }
}

/// The limits of one command in a [`Sandbox`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandLimits {
    /// How long it may take.
    pub timeout: Duration,
    /// How much output to keep, both streams together.
    pub max_output_bytes: usize,
}

impl CommandLimits {
    /// Limits on time and on output.
    pub fn new(timeout: Duration, max_output_bytes: usize) -> Self {
        Self { timeout, max_output_bytes }
    }
}
