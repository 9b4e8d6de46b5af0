//! A backend for each user.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use graph_core::ChannelSpec;
use parking_lot::Mutex;

use super::{Backend, BackendResult, Edit, Entry, Execution, FileMatches, Found, Grep, Page, Scope};
use super::{Search, Version, VirtualPath, Window};

/// Each may hold an open folder.
const MOST_OPEN: usize = 256;
/// Well within what a file system allows a name.
const LONGEST_NAME: usize = 160;

type Open = dyn Fn(String) -> BoxFuture<'static, BackendResult<Arc<dyn Backend>>> + Send + Sync;

/// Gives each thread the files of its [owner](graph_core::Context::owner). It is for backends that all threads would
/// share, such as a folder; the state and the store are private already. Each user's folder has snapshots of its own.
///
/// ```
/// use deep_harness::backend::{DiskBackend, PerUserBackend};
///
/// # let folder = tempfile::tempdir()?; let all = folder.path().to_owned();
/// let backend = PerUserBackend::new(DiskBackend::new(&all)?, move |user| {
///     let folder = all.join(PerUserBackend::folder_name(&user));
///     async move {
///         std::fs::create_dir_all(&folder)?;
///         DiskBackend::new(folder)
///     }
/// });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct PerUserBackend {
    unowned: Arc<dyn Backend>,
    open: Arc<Open>,
    opened: Arc<Mutex<HashMap<String, Arc<dyn Backend>>>>,
}

impl PerUserBackend {
    /// `unowned` is for threads that have no owner, and `open` makes a backend of the same kind from a user's id. It
    /// can be called again for the same user, and must then give the same files.
    pub fn new<B, F>(unowned: B, open: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        B: Backend,
        F: Future<Output = BackendResult<B>> + Send + 'static,
    {
        let erase = |backend: B| Arc::new(backend) as Arc<dyn Backend>;
        let open = move |user: String| open(user).map(move |opened| opened.map(erase)).boxed();
        Self { unowned: Arc::new(unowned), open: Arc::new(open), opened: Arc::default() }
    }

    /// A name for a user's folder, which is safe whatever the id is, and differs for each even if case is ignored.
    pub fn folder_name(user: &str) -> String {
        let escape = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'@' => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        };
        let name: String = user.bytes().map(escape).collect();
        if name.is_empty() {
            return "%".into();
        }
        // A long name goes on in folders. Only those on the way end in `+`, so no user's folder is in another's.
        let parts: Vec<_> = name.as_bytes().chunks(LONGEST_NAME).map(String::from_utf8_lossy).collect();
        parts.join("+/")
    }

    async fn of(&self, scope: &Scope) -> BackendResult<Arc<dyn Backend>> {
        self.of_owner(scope.context().ok().and_then(|context| context.owner())).await
    }

    async fn of_owner(&self, owner: Option<&str>) -> BackendResult<Arc<dyn Backend>> {
        let Some(user) = owner else { return Ok(self.unowned.clone()) };
        let known = self.opened.lock().get(user).cloned();
        if let Some(backend) = known {
            return Ok(backend);
        }
        let backend = (self.open)(user.to_owned()).await?;
        let mut opened = self.opened.lock();
        if opened.len() >= MOST_OPEN {
            opened.clear();
        }
        Ok(opened.entry(user.to_owned()).or_insert(backend).clone())
    }
}

#[cfg(feature = "snapshots")]
impl PerUserBackend {
    /// Those in `backend` whose folders have snapshots. There are none if its workspace is a shared folder, whose
    /// snapshots every user can see.
    pub(crate) fn kept_in(backend: &dyn Backend) -> Vec<(VirtualPath, Self)> {
        let own = backend.folders_per_user();
        let is_workspace =
            own.first().is_some_and(|(mount, _)| mount.is_root() || backend.folders_on_disk().is_empty());
        if is_workspace { own } else { Vec::new() }
    }

    /// The folders in `backend` that the snapshots of this owner's threads cover, the workspace first.
    pub(crate) async fn kept_folders(
        backend: &dyn Backend,
        owner: Option<&str>,
    ) -> BackendResult<Vec<(VirtualPath, super::DiskBackend)>> {
        let mut folders = Vec::new();
        for (mount, each) in Self::kept_in(backend) {
            let own = Box::pin(each.of_owner(owner)).await?.folders_on_disk();
            folders.extend(own.into_iter().map(|(inner, disk)| (inner.under(&mount), disk)));
        }
        folders.extend(backend.folders_on_disk());
        Ok(folders)
    }

    pub(crate) fn unowned(&self) -> &dyn Backend {
        &*self.unowned
    }
}

#[async_trait]
impl Backend for PerUserBackend {
    async fn ls(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Found<Entry>> {
        self.of(scope).await?.ls(scope, path).await
    }

    async fn download(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<Vec<u8>> {
        self.of(scope).await?.download(scope, path, max_bytes).await
    }

    async fn upload(&self, scope: &Scope, path: &VirtualPath, bytes: Vec<u8>) -> BackendResult<()> {
        self.of(scope).await?.upload(scope, path, bytes).await
    }

    async fn delete(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<()> {
        self.of(scope).await?.delete(scope, path).await
    }

    async fn exists(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<bool> {
        self.of(scope).await?.exists(scope, path).await
    }

    async fn read(&self, scope: &Scope, path: &VirtualPath, window: Window) -> BackendResult<Page> {
        self.of(scope).await?.read(scope, path, window).await
    }

    async fn read_text(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<String> {
        self.of(scope).await?.read_text(scope, path, max_bytes).await
    }

    async fn write(&self, scope: &Scope, path: &VirtualPath, text: &str) -> BackendResult<()> {
        self.of(scope).await?.write(scope, path, text).await
    }

    async fn version(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Version> {
        self.of(scope).await?.version(scope, path).await
    }

    async fn upload_if(
        &self,
        scope: &Scope,
        path: &VirtualPath,
        bytes: Vec<u8>,
        expected: &Version,
    ) -> BackendResult<()> {
        self.of(scope).await?.upload_if(scope, path, bytes, expected).await
    }

    async fn edit(&self, scope: &Scope, path: &VirtualPath, edit: &Edit) -> BackendResult<usize> {
        self.of(scope).await?.edit(scope, path, edit).await
    }

    async fn glob(&self, scope: &Scope, search: &Search) -> BackendResult<Found<VirtualPath>> {
        self.of(scope).await?.glob(scope, search).await
    }

    async fn grep(&self, scope: &Scope, search: &Search, grep: &Grep) -> BackendResult<Found<FileMatches>> {
        self.of(scope).await?.grep(scope, search, grep).await
    }

    async fn resolve(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<VirtualPath> {
        self.of(scope).await?.resolve(scope, path).await
    }

    fn can_execute(&self) -> bool {
        self.unowned.can_execute()
    }

    fn shell_notes(&self) -> Option<String> {
        self.unowned.shell_notes()
    }

    async fn execute(&self, scope: &Scope, command: &str, timeout: Duration) -> BackendResult<Execution> {
        self.of(scope).await?.execute(scope, command, timeout).await
    }

    #[cfg(feature = "disk")]
    fn folders_per_user(&self) -> Vec<(VirtualPath, Self)> {
        let is_on_disk = !self.unowned.folders_on_disk().is_empty();
        is_on_disk.then(|| (VirtualPath::root(), self.clone())).into_iter().collect()
    }

    fn needs_store(&self) -> bool {
        self.unowned.needs_store()
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        self.unowned.channels()
    }
}

debug_fields!(PerUserBackend);
