//! Backends whose files and commands are in a sandbox.

mod bubblewrap;
mod content;
mod contract;
#[cfg(feature = "langsmith")]
mod hosted;
mod launcher;
mod mounts;
mod prefix;
mod script;
mod search;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::bubblewrap::Bubblewrap;
pub use self::contract::{CommandLimits, Sandbox};
#[cfg(feature = "langsmith")]
pub use self::hosted::LangSmithSandbox;
pub use self::prefix::CommandPrefix;
use self::script::{STEP_TIME, quote, step_failed};
use super::BackendErrorKind::{Denied, NotDirectory, NotFound, Unsupported};
use super::shell::guidance::{HOW_PATHS_MAP, IN_BASH, IN_SH};
use super::shell::process::DEFAULT_MAX_OUTPUT_BYTES;
use super::{Backend, BackendError, BackendResult, Edit, Entry, Execution, FileMatches, Found, Grep, Page};
use super::{DiskBackend, Scope, Search, Version, VirtualPath, Window};

const SAME_PATHS: &str = "Commands and the file tools use the same paths.";

const PROBE: &str = r#"
for tool in base64 cat chmod cksum grep head ls mkdir mv readlink rm stat tail wc; do
    command -v $tool >/dev/null || { echo "it has no \`$tool\`. Install that in it." >&2; exit 1; }
done
if command -v bash >/dev/null; then echo bash; else echo sh; fi
pwd -P"#;

/// The backend on a [`Sandbox`]. Its `/` is the folder that the sandbox's commands start in, and no path or link
/// takes a file operation out of that.
///
/// A write replaces its file in one step and keeps its permissions. An edit is made again if the file has
/// changed since it was read.
///
/// [`Bubblewrap`] and [`CommandPrefix`] each start one.
#[derive(Clone)]
#[must_use]
pub struct SandboxBackend {
    sandbox: Arc<dyn Sandbox>,
    /// The sandbox's name for `/`.
    root: VirtualPath,
    has_bash: bool,
    max_output_bytes: usize,
    /// Its `/` on this machine, if that is known, with the same files hidden.
    disk: Option<DiskBackend>,
    /// Whether commands can change nothing but that folder.
    is_sealed: bool,
}

impl SandboxBackend {
    /// Checks that the sandbox answers and has the utilities, and learns its folder and whether it has bash.
    pub async fn start(sandbox: impl Sandbox) -> BackendResult<Self> {
        let probe = sandbox.execute(PROBE, CommandLimits::new(STEP_TIME, DEFAULT_MAX_OUTPUT_BYTES)).await?;
        if probe.exit_code != 0 {
            return Err(step_failed(&probe));
        }
        let (shell, folder) = probe.stdout.split_once('\n').unwrap_or_default();
        let (has_bash, folder) = (shell == "bash", folder.strip_suffix('\n').unwrap_or(folder));
        let root = VirtualPath::new(folder).ok().filter(|root| root.as_str() == folder).ok_or_else(|| {
            let problem = format!("The sandbox starts in {folder:?}. Use a folder with a plainer path.");
            BackendError::new(Unsupported, problem)
        })?;
        Ok(Self::new(Arc::new(sandbox), root, has_bash))
    }

    /// For a replay: it tells the model what the recorded one did, and runs nothing to find that out.
    pub fn stand_in(sandbox: impl Sandbox, recording: &crate::Recording) -> BackendResult<Self> {
        let root = VirtualPath::new(if recording.has_prompted(SAME_PATHS) { "/" } else { "/workspace" })?;
        let has_bash = recording.has_prompted(IN_BASH);
        Ok(Self::new(Arc::new(sandbox), root, has_bash))
    }

    fn new(sandbox: Arc<dyn Sandbox>, root: VirtualPath, has_bash: bool) -> Self {
        let max_output_bytes = DEFAULT_MAX_OUTPUT_BYTES;
        Self { sandbox, root, has_bash, max_output_bytes, disk: None, is_sealed: false }
    }

    /// Sets how much of a command's output is kept, both streams together. The default is 100,000 bytes.
    pub fn with_max_output_bytes(self, max_output_bytes: usize) -> Self {
        Self { max_output_bytes, ..self }
    }
}

#[async_trait]
impl Backend for SandboxBackend {
    async fn ls(&self, _: &Scope, path: &VirtualPath) -> BackendResult<Found<Entry>> {
        self.list(path).await.map_err(|error| error.at(path))
    }

    async fn download(&self, _: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<Vec<u8>> {
        self.whole(path, max_bytes).await.map_err(|error| error.at(path))
    }

    async fn upload(&self, _: &Scope, path: &VirtualPath, bytes: Vec<u8>) -> BackendResult<()> {
        self.store(path, bytes, None).await.map_err(|error| error.at(path))
    }

    async fn version(&self, _: &Scope, path: &VirtualPath) -> BackendResult<Version> {
        self.version_of(path).await
    }

    async fn upload_if(
        &self,
        _: &Scope,
        path: &VirtualPath,
        bytes: Vec<u8>,
        expected: &Version,
    ) -> BackendResult<()> {
        self.store(path, bytes, Some(expected)).await.map_err(|error| error.at(path))
    }

    async fn delete(&self, _: &Scope, path: &VirtualPath) -> BackendResult<()> {
        let folder = path.parent().ok_or_else(|| BackendError::root_stays().at(path))?;
        self.call("delete", &[folder.as_str(), path.name()], path).await.map(drop)
    }

    async fn exists(&self, _: &Scope, path: &VirtualPath) -> BackendResult<bool> {
        match self.call("exists", &[path.as_str()], path).await {
            Err(error) if matches!(error.kind(), NotFound | NotDirectory | Denied) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    async fn read(&self, _: &Scope, path: &VirtualPath, window: Window) -> BackendResult<Page> {
        self.page(path, window).await.map_err(|error| error.at(path))
    }

    async fn edit(&self, _: &Scope, path: &VirtualPath, edit: &Edit) -> BackendResult<usize> {
        self.change(path, edit).await.map_err(|error| error.at(path))
    }

    async fn glob(&self, scope: &Scope, search: &Search) -> BackendResult<Found<VirtualPath>> {
        self.walk(scope, search).await
    }

    async fn grep(&self, scope: &Scope, search: &Search, grep: &Grep) -> BackendResult<Found<FileMatches>> {
        self.find_text(scope, search, grep).await
    }

    async fn resolve(&self, _: &Scope, path: &VirtualPath) -> BackendResult<VirtualPath> {
        VirtualPath::new(&self.call("resolve", &[path.as_str()], path).await?)
    }

    fn keeps_changes_in(&self, _: &VirtualPath, folder: &Path) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.root().starts_with(folder))
    }

    fn keeps_commands_in(&self, folder: &Path) -> bool {
        self.is_sealed && self.keeps_changes_in(&VirtualPath::root(), folder)
    }

    fn folders_on_disk(&self) -> Vec<(VirtualPath, DiskBackend)> {
        self.disk.iter().map(|disk| (VirtualPath::root(), disk.clone())).collect()
    }

    fn can_execute(&self) -> bool {
        true
    }

    fn shell_notes(&self) -> Option<String> {
        let paths = if self.root.is_root() { SAME_PATHS } else { HOW_PATHS_MAP };
        let shell = if self.has_bash { IN_BASH } else { IN_SH };
        let notes = self.sandbox.notes().map(|notes| format!(" {notes}")).unwrap_or_default();
        Some(format!("{shell} {paths}{notes}"))
    }

    async fn execute(&self, _: &Scope, command: &str, timeout: Duration) -> BackendResult<Execution> {
        let in_bash = self.has_bash.then(|| format!("exec bash --norc -c -- {}", quote(command)));
        let limits = CommandLimits::new(timeout, self.max_output_bytes);
        self.sandbox.execute(in_bash.as_deref().unwrap_or(command), limits).await
    }
}

debug_fields!(SandboxBackend { root });
