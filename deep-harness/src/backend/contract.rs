use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use graph_core::ChannelSpec;
use tokio::sync::{Mutex, MutexGuard};

use super::BackendErrorKind::{Conflict, NotDirectory, NotFound, NotText, Other, Unsupported};
use super::encoding::TextFile;
use super::search::{grep_files, walk};
use super::{BackendError, BackendResult, Edit, Entry, Execution, FileMatches, Found, Grep, Page, Scope};
use super::{PastFiles, Search, Version, VirtualPath, Window, stripe, version};

/// The largest file that is ever held in memory whole, as an edit needs it to be: 32 MiB.
pub(crate) const MAX_FILE_BYTES: u64 = 32 << 20;

/// A tree of files. Four methods are required: `ls`, `download`, `upload` and `delete`. The rest have defaults
/// that are built on those. The feature `suite` has checks for an implementation.
///
/// No method may block the async runtime, or wait for ever on what it finds, such as a pipe.
#[async_trait]
#[allow(unused_variables)]
pub trait Backend: Send + Sync + 'static {
    /// The entries of a folder, sorted by path. For anything but a folder, that one entry.
    async fn ls(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Found<Entry>>;

    /// A file's bytes, or [`BackendError::too_large`] if there are more than `max_bytes`.
    async fn download(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<Vec<u8>>;

    /// Creates or replaces a file, and creates the folders around it.
    async fn upload(&self, scope: &Scope, path: &VirtualPath, bytes: Vec<u8>) -> BackendResult<()>;

    /// Removes a file, a whole folder, or a link and not what it leads to. It refuses the root.
    async fn delete(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<()>;

    /// Whether a file or a folder is there.
    async fn exists(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<bool> {
        match self.ls(scope, path).await {
            Err(error) if matches!(error.kind(), NotFound | NotDirectory) => Ok(false),
            listed => listed.map(|_| true),
        }
    }

    /// Some lines of a text file. The default handles files up to 32 MiB.
    async fn read(&self, scope: &Scope, path: &VirtualPath, window: Window) -> BackendResult<Page> {
        let bytes = self.download(scope, path, MAX_FILE_BYTES).await?;
        window.read(&bytes[..]).map_err(|error| error.at(path))
    }

    /// A whole text file of at most `max_bytes`, with its line endings and without a byte order mark.
    async fn read_text(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<String> {
        let bytes = self.download(scope, path, max_bytes).await?;
        TextFile::decode(&bytes).map(|file| file.text.into_owned()).map_err(|error| error.at(path))
    }

    /// Creates or replaces a text file. One that exists keeps its encoding, byte order mark and line endings, and is
    /// refused if it is not text. [`upload`](Backend::upload) writes exact bytes.
    async fn write(&self, scope: &Scope, path: &VirtualPath, text: &str) -> BackendResult<()> {
        self.upload(scope, path, in_form_of_file(self, scope, path, text).await?).await
    }

    /// What is at a path now. The default downloads the file, or every file in the folder.
    async fn version(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Version> {
        version::by_content(self, scope, path).await
    }

    /// As [`upload`](Backend::upload), but it fails with `Conflict` unless the path still has this
    /// [`version`](Backend::version).
    ///
    /// The default takes turns with the edits of this process. If there are other writers, override it.
    async fn upload_if(
        &self,
        scope: &Scope,
        path: &VirtualPath,
        bytes: Vec<u8>,
        expected: &Version,
    ) -> BackendResult<()> {
        let _turn = turn(path).await;
        if self.version(scope, path).await? != *expected {
            return Err(Conflict.at(path));
        }
        self.upload(scope, path, bytes).await
    }

    /// Replaces text in a file, and says how many times. Of concurrent edits, none may be lost.
    ///
    /// The default makes the edits of this process take turns. If there are other writers, override it.
    async fn edit(&self, scope: &Scope, path: &VirtualPath, edit: &Edit) -> BackendResult<usize> {
        let _turn = turn(path).await;
        let bytes = self.download(scope, path, MAX_FILE_BYTES).await?;
        let (edited, count) = edit.apply(&bytes).map_err(|error| error.at(path))?;
        self.upload(scope, path, edited).await.map(|()| count)
    }

    /// The regular files that `search` [selects](Search::selects). Links below its root are left out, and not
    /// followed: permissions rely on that. The default also leaves out ignored files, and names both in
    /// [`Found::left_out`].
    async fn glob(&self, scope: &Scope, search: &Search) -> BackendResult<Found<VirtualPath>> {
        walk(self, scope, search).await
    }

    /// The matches in the files that [`glob`](Backend::glob) gives. The search's limit counts lines if those
    /// are wanted, and else files. A binary file is skipped, unless it is the root, which is an error.
    async fn grep(&self, scope: &Scope, search: &Search, grep: &Grep) -> BackendResult<Found<FileMatches>> {
        grep_files(self, scope, search, grep).await
    }

    /// The path with every link in it followed, whether or not anything is there yet. A backend that has links
    /// must override this, or they get round permissions.
    async fn resolve(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<VirtualPath> {
        Ok(path.clone())
    }

    /// Whether it has [`execute`](Backend::execute).
    fn can_execute(&self) -> bool {
        false
    }

    /// What a model has to know to write commands for it, above all how their paths match the file tools'.
    fn shell_notes(&self) -> Option<String> {
        None
    }

    /// Runs a shell command in the root. One that fails or times out is still an `Ok`.
    async fn execute(&self, scope: &Scope, command: &str, timeout: Duration) -> BackendResult<Execution> {
        Err(BackendError::new(Unsupported, "This backend cannot run commands."))
    }

    /// Whether all its files are in the agent's state. Only then may a replay use it.
    fn is_in_state(&self) -> bool {
        false
    }

    /// What takes its place for a tool that a replay runs again; `None` if it may be used as it is. By default, a
    /// call that uses files outside the state is not compared. A backend that wraps another can wrap that one's.
    fn for_replay(&self, past: &PastFiles) -> Option<Arc<dyn Backend>> {
        (!self.is_in_state()).then(|| past.missing())
    }

    /// Whether a change at `path` can reach only the agent's state, the run's store and the real `folder`, whose
    /// path has no links. A what-if run makes no other change unasked.
    fn keeps_changes_in(&self, path: &VirtualPath, folder: &Path) -> bool {
        self.is_in_state()
    }

    /// As [`keeps_changes_in`](Backend::keeps_changes_in), for all that a command can do.
    fn keeps_commands_in(&self, folder: &Path) -> bool {
        false
    }

    /// The folders on this machine's disk that hold its files, each with the path at which it shows that folder.
    /// Snapshots are taken of the first. A backend that wraps another must pass this on.
    #[cfg(feature = "disk")]
    fn folders_on_disk(&self) -> Vec<(VirtualPath, super::DiskBackend)> {
        Vec::new()
    }

    /// The backends in it that give each user a folder on disk, each with the path at which it shows that folder.
    /// A backend that wraps another must pass this on too.
    #[cfg(feature = "disk")]
    fn folders_per_user(&self) -> Vec<(VirtualPath, super::PerUserBackend)> {
        Vec::new()
    }

    /// Whether it uses the running graph's store, so that an agent's run without one fails at its start.
    fn needs_store(&self) -> bool {
        false
    }

    /// The channels that it needs in the agent's state. A middleware that uses it declares them as its own.
    fn channels(&self) -> Vec<ChannelSpec> {
        Vec::new()
    }
}

/// What an operation does with its path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    /// It follows a link at the path.
    Write,
    /// It removes a link itself.
    Delete,
}

async fn turn(path: &VirtualPath) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];
    stripe(&TURNS, path.as_str().as_bytes()).lock().await
}

/// The bytes of `text` in the encoding and with the line endings of the file that it is to replace.
pub(super) async fn in_form_of_file<B: Backend + ?Sized>(
    backend: &B,
    scope: &Scope,
    path: &VirtualPath,
    text: &str,
) -> BackendResult<Vec<u8>> {
    match backend.download(scope, path, MAX_FILE_BYTES).await {
        Ok(old) => TextFile::decode(&old).map(|old| old.rewrite(text)).map_err(|_| {
            let problem = "not UTF-8 text, so writing it would lose its encoding. It is binary, or in another \
                           encoding such as GBK or Latin-1. To replace it all the same, delete it first.";
            BackendError::new(NotText, problem).at(path)
        }),
        Err(error) if error.kind() == Other => Err(error),
        // There is no file to follow. If none can be put there either, the upload says why.
        Err(_) => Ok(text.into()),
    }
}

#[async_trait]
#[warn(clippy::missing_trait_methods, reason = "a default here would silently replace the backend's own")]
impl<B: Backend + ?Sized> Backend for Arc<B> {
    async fn ls(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Found<Entry>> {
        B::ls(self, scope, path).await
    }

    async fn download(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<Vec<u8>> {
        B::download(self, scope, path, max_bytes).await
    }

    async fn upload(&self, scope: &Scope, path: &VirtualPath, bytes: Vec<u8>) -> BackendResult<()> {
        B::upload(self, scope, path, bytes).await
    }

    async fn delete(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<()> {
        B::delete(self, scope, path).await
    }

    async fn exists(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<bool> {
        B::exists(self, scope, path).await
    }

    async fn read(&self, scope: &Scope, path: &VirtualPath, window: Window) -> BackendResult<Page> {
        B::read(self, scope, path, window).await
    }

    async fn read_text(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<String> {
        B::read_text(self, scope, path, max_bytes).await
    }

    async fn write(&self, scope: &Scope, path: &VirtualPath, text: &str) -> BackendResult<()> {
        B::write(self, scope, path, text).await
    }

    async fn version(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Version> {
        B::version(self, scope, path).await
    }

    async fn upload_if(
        &self,
        scope: &Scope,
        path: &VirtualPath,
        bytes: Vec<u8>,
        expected: &Version,
    ) -> BackendResult<()> {
        B::upload_if(self, scope, path, bytes, expected).await
    }

    async fn edit(&self, scope: &Scope, path: &VirtualPath, edit: &Edit) -> BackendResult<usize> {
        B::edit(self, scope, path, edit).await
    }

    async fn glob(&self, scope: &Scope, search: &Search) -> BackendResult<Found<VirtualPath>> {
        B::glob(self, scope, search).await
    }

    async fn grep(&self, scope: &Scope, search: &Search, grep: &Grep) -> BackendResult<Found<FileMatches>> {
        B::grep(self, scope, search, grep).await
    }

    async fn resolve(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<VirtualPath> {
        B::resolve(self, scope, path).await
    }

    fn can_execute(&self) -> bool {
        B::can_execute(self)
    }

    fn shell_notes(&self) -> Option<String> {
        B::shell_notes(self)
    }

    async fn execute(&self, scope: &Scope, command: &str, timeout: Duration) -> BackendResult<Execution> {
        B::execute(self, scope, command, timeout).await
    }

    fn is_in_state(&self) -> bool {
        B::is_in_state(self)
    }

    fn for_replay(&self, past: &PastFiles) -> Option<Arc<dyn Backend>> {
        B::for_replay(self, past)
    }

    fn keeps_changes_in(&self, path: &VirtualPath, folder: &Path) -> bool {
        B::keeps_changes_in(self, path, folder)
    }

    fn keeps_commands_in(&self, folder: &Path) -> bool {
        B::keeps_commands_in(self, folder)
    }

    #[cfg(feature = "disk")]
    fn folders_on_disk(&self) -> Vec<(VirtualPath, super::DiskBackend)> {
        B::folders_on_disk(self)
    }

    #[cfg(feature = "disk")]
    fn folders_per_user(&self) -> Vec<(VirtualPath, super::PerUserBackend)> {
        B::folders_per_user(self)
    }

    fn needs_store(&self) -> bool {
        B::needs_store(self)
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        B::channels(self)
    }
}
