use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;

use super::SandboxBackend;
use super::launcher::{Args, Launcher};
use crate::backend::BackendErrorKind::InvalidArgument;
use crate::backend::shell::guidance::BACKGROUND_JOBS;
use crate::backend::shell::process::clean_environment;
use crate::backend::{BackendError, BackendResult};

/// What the usual prefixes need to find their far side.
const CLIENT_VARIABLES: [&str; 9] = [
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_CERT_PATH",
    "DOCKER_TLS_VERIFY",
    "CONTAINER_HOST",
    "KUBECONFIG",
    "XDG_RUNTIME_DIR",
];

/// A sandbox that is reached by putting some words before a command, such as `docker exec -i NAME` or
/// `ssh HOST`. It confines as much as that container or account does.
///
/// The prefix must pass its input on, use no terminal, and ask no question. It may keep its arguments apart or
/// have a shell parse them again. A command is stopped on the far side at its time limit, when the call is
/// dropped, and when the connection ends.
///
/// ```no_run
/// use deep_harness::backend::CommandPrefix;
///
/// # async fn example() -> deep_harness::backend::BackendResult<()> {
/// let backend = CommandPrefix::new(["docker", "exec", "-i", "builder"]).folder("/work").start().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct CommandPrefix {
    words: Vec<OsString>,
    folder: String,
    env: Vec<(OsString, OsString)>,
}

impl CommandPrefix {
    /// A program and its arguments.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { words, folder: String::new(), env: clean_environment(&CLIENT_VARIABLES) }
    }

    /// Sets the workspace, a folder that exists on the far side. The default is wherever a shell starts there.
    pub fn folder(self, folder: impl Into<String>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Sets a variable for the prefix's program. Otherwise that gets only harmless ones, and those by which ssh,
    /// Docker, Podman and kubectl find their far side.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Tries the prefix, and gives the backend.
    pub async fn start(self) -> BackendResult<SandboxBackend> {
        SandboxBackend::start(self.launcher()?).await.map_err(
            |error| {
                let problem = format!(
                    "The command prefix does not work: {error} Followed by `sh`, it has to start a shell that \
                     reads its input, with no terminal and no question: `docker exec -i`, `ssh -o BatchMode=yes`."
                );
                BackendError::new(error.kind(), problem)
            },
        )
    }

    /// As [`SandboxBackend::stand_in`].
    pub fn stand_in(self, recording: &crate::Recording) -> BackendResult<SandboxBackend> {
        SandboxBackend::stand_in(self.launcher()?, recording)
    }

    fn launcher(self) -> BackendResult<Launcher> {
        let Self { words, folder, env } = self;
        let mut words = words.into_iter();
        let program = words.next().ok_or_else(|| {
            BackendError::new(InvalidArgument, "The command prefix is empty. Give one such as `ssh HOST`.")
        })?;
        let notes = Some(BACKGROUND_JOBS.to_owned());
        let args: Args = Arc::new(words.collect::<Vec<_>>());
        Ok(Launcher { program, args: Arc::new(move || args.clone()), env, folder, notes })
    }
}

/// Leaves out the arguments and variables, which may be keys.
impl fmt::Debug for CommandPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandPrefix").field("program", &self.words.first()).finish_non_exhaustive()
    }
}
