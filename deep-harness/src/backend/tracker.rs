//! Recording one run's changes to its workspace, and stamping its checkpoints with the newest snapshot.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use graph_core::event::Modes;
use graph_core::{Channels, Context, NodeResult, Opening, Stamps};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::contract::Change;
use super::keeper::{Keeper, Target};
use super::sign_of_life::SIGN_OF_LIFE;
use super::snapshot::{Actor, Operation, Scan, ScanProgress, Workspace};
use super::snapshot::{SnapshotError, SnapshotErrorKind, SnapshotResult};
use super::{
    Backend, BackendError, BackendResult, PerUserBackend, SNAPSHOT, Scope, SnapshotName, VirtualPath,
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What the [`Snapshots`](crate::middleware::Snapshots) middleware reports, as custom events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum SnapshotEvent {
    /// The run waits for a scan of the workspace. This comes ten times a second.
    #[serde(rename = "snapshot_scanning")]
    Scanning {
        /// How many files have been read.
        files: u64,
        /// Their size.
        bytes: u64,
        /// How many files are new or changed, and so must be read.
        total_files: u64,
        /// Their size.
        total_bytes: u64,
    },
    /// The wait that `Scanning` told of is over.
    #[serde(rename = "snapshot_scanned")]
    Scanned,
    /// A rewind may not take back what commands change, since the workspace is past a limit or a scan failed. This
    /// comes at most once in a run.
    #[serde(rename = "snapshot_commands_untracked")]
    CommandsUntracked {
        /// A sentence for the user.
        reason: String,
    },
}

/// Shared by all the tasks of a run, at any depth.
pub(crate) struct Tracker {
    workspace: Workspace,
    thread: String,
    stamps: Stamps,
    name: Mutex<SnapshotName>,
    /// The names that the first scan is to stand for; `None` once it has ended. The scan holds this lock.
    unbound: Mutex<Option<Vec<String>>>,
    progress: Mutex<Option<ScanProgress>>,
    /// Why commands are not tracked, until the user is told.
    warning: Mutex<Option<String>>,
    has_warned: AtomicBool,
}

impl Tracker {
    /// Stamps the run with a new name for its first scan. `unbound` is an earlier run's, whose scan never ended.
    pub(crate) fn new(
        workspace: Workspace,
        thread: String,
        stamps: Stamps,
        mut name: SnapshotName,
        unbound: Option<String>,
    ) -> Self {
        let scan = name.scan.insert(uuid::Uuid::now_v7().simple().to_string()).clone();
        stamps.set(&SNAPSHOT, Some(name.clone()));
        Self {
            workspace,
            thread,
            stamps,
            name: Mutex::new(name),
            unbound: Mutex::new(Some(unbound.into_iter().chain([scan]).collect())),
            progress: Mutex::default(),
            warning: Mutex::default(),
            has_warned: AtomicBool::new(false),
        }
    }

    /// Keeps a run without a tracker from passing an earlier run's snapshot off as its own. A tracker that is made
    /// later replaces this stamp.
    pub(crate) async fn mark_absence(opening: Opening<Channels>) -> NodeResult<()> {
        if let (None, Some(name)) = (opening.shared::<Self>(), opening.state.get(&SNAPSHOT)?) {
            opening.stamps().set(&SNAPSHOT, Some(SnapshotName { is_off: true, ..name.clone() }));
        }
        Ok(())
    }

    pub(crate) fn root(&self) -> &Path {
        self.workspace.root()
    }

    /// Hands itself to the run's tasks, and starts the first scan. If that fails, the first change to a file tries
    /// again and reports the error.
    pub(crate) fn start(self, opening: &Opening<Channels>) {
        let tracker = Arc::new(self);
        opening.share(tracker.clone());
        opening.share(Arc::new(tracker.clone() as Arc<dyn Keeper>));
        let scanning = spawn_blocking(move || at_low_priority(|| drop(tracker.first_scan())));
        opening.end_after(async { drop(scanning.await) });
    }

    /// Waits for the first scan, and shows its progress.
    pub(crate) async fn settle(self: &Arc<Self>, context: &Context) {
        let has_scanned = self.unbound.try_lock().is_some_and(|unbound| unbound.is_none());
        if !has_scanned && let Err(error) = self.after_first_scan(context, |_| Ok(())).await {
            self.warn(format!("No snapshot of the workspace was taken: {error}"));
        }
        self.tell_warning(context).await;
    }

    /// Runs work that could change any file. It does not start unless the files are kept.
    pub(crate) async fn command<T>(
        self: &Arc<Self>,
        context: &Context,
        work: impl Future<Output = T>,
    ) -> SnapshotResult<T> {
        let actor = self.actor(context);
        let begin = move |tracker: &Self| tracker.workspace.begin_command(&actor);
        let operation = self.after_first_scan(context, begin).await?;
        Ok(self.during(context, operation, work).await)
    }

    async fn during<T>(
        self: &Arc<Self>,
        context: &Context,
        operation: Operation,
        work: impl Future<Output = T>,
    ) -> T {
        let result = SIGN_OF_LIFE.scope(operation.sign_of_life(), work).await;
        let finish = move |tracker: &Self| operation.finish().map(|scan| tracker.advance(scan));
        // The work is done, so its result stands. The next scan that succeeds finds its changes.
        if let Err(error) = self.after_first_scan(context, finish).await {
            self.warn(format!("The snapshot of this step lacks its changes: {error}"));
        }
        self.tell_warning(context).await;
        result
    }

    /// Does blocking work off the async runtime.
    async fn after_first_scan<T: Send + 'static>(
        self: &Arc<Self>,
        context: &Context,
        work: impl FnOnce(&Self) -> SnapshotResult<T> + Send + 'static,
    ) -> SnapshotResult<T> {
        let (tracker, mut has_told) = (self.clone(), false);
        let mut running = spawn_blocking(move || tracker.first_scan().and_then(|()| work(&tracker)));
        let ended = loop {
            if !context.is_streaming(Modes::CUSTOM) {
                break running.await;
            }
            if let Ok(ended) = tokio::time::timeout(PROGRESS_INTERVAL, &mut running).await {
                break ended;
            }
            let progress = *self.progress.lock();
            if let Some(ScanProgress { files, bytes, total_files, total_bytes, .. }) = progress {
                context.emit(SnapshotEvent::Scanning { files, bytes, total_files, total_bytes }).await;
                has_told = true;
            }
        };
        if has_told {
            context.emit(SnapshotEvent::Scanned).await;
        }
        ended.map_err(|lost| SnapshotError::new(SnapshotErrorKind::Other, lost.to_string()))?
    }

    fn first_scan(&self) -> SnapshotResult<()> {
        let mut unbound = self.unbound.lock();
        let Some(names) = &*unbound else { return Ok(()) };
        let scan = self.workspace.scan(&mut |progress| *self.progress.lock() = Some(progress));
        *self.progress.lock() = None;
        let scan = scan?;
        names.iter().try_for_each(|name| self.workspace.bind(name, &scan.snapshot))?;
        self.advance(scan);
        *unbound = None;
        Ok(())
    }

    fn advance(&self, Scan { snapshot, over_limit, .. }: Scan) {
        over_limit.into_iter().for_each(|reason| self.warn(reason));
        let mut name = self.name.lock();
        // Parallel calls can get here in any order.
        let is_newer =
            |(log, position): &(String, u64)| *log == snapshot.log && *position > snapshot.position;
        if !name.at.as_ref().is_some_and(is_newer) {
            *name = name.moved_to(&snapshot);
            self.stamps.set(&SNAPSHOT, Some(name.clone()));
        }
    }

    fn actor(&self, context: &Context) -> Actor {
        let family = self.name.lock().family.clone();
        Actor { family, thread: self.thread.clone(), call: context.task_id().to_string() }
    }

    fn warn(&self, reason: String) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!("{reason}");
            *self.warning.lock() = Some(reason);
        }
    }

    async fn tell_warning(&self, context: &Context) {
        let warning = self.warning.lock().take();
        if let Some(reason) = warning {
            context.emit(SnapshotEvent::CommandsUntracked { reason }).await;
        }
    }
}

#[async_trait]
impl Keeper for Tracker {
    async fn keep_around(
        self: Arc<Self>,
        backend: &dyn Backend,
        scope: &Scope,
        target: Target<'_>,
        work: BoxFuture<'_, ()>,
    ) -> BackendResult<()> {
        let context = scope.context()?;
        let Some((path, change)) = target else { return Ok(self.command(context, work).await?) };
        let real = real_path(backend, scope, path, change).await.map_err(|error| error.at(path))?;
        // The backend refuses to write over a folder, so keeping all that is in it would be wasted.
        let is_refused = move |real: &Path| change == Change::Write && real.is_dir();
        let operation = match real {
            Some(real) => {
                let actor = self.actor(context);
                let begin = move |tracker: &Tracker| {
                    (!is_refused(&real)).then(|| tracker.workspace.begin_change(&actor, &real)).transpose()
                };
                self.after_first_scan(context, begin)
                    .await
                    .map_err(|error| BackendError::from(error).at(path))?
            }
            None => None,
        };
        match operation {
            Some(operation) => self.during(context, operation, work).await,
            None => work.await,
        }
        Ok(())
    }
}

/// So that a long scan does not slow the searches that an agent begins with. The work gets a thread of its own, since
/// no thread can take its priority back. Only Linux sets that for one thread, and those that it starts.
fn at_low_priority(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        let lowered = || {
            #[cfg(target_os = "linux")]
            rustix::process::nice(6).ok();
            work();
        };
        std::thread::Builder::new().spawn_scoped(scope, lowered).ok();
    });
}

/// The real path that a change will reach; `None` if it can lose nothing on this machine's disk.
async fn real_path(
    backend: &dyn Backend,
    scope: &Scope,
    path: &VirtualPath,
    change: Change,
) -> BackendResult<Option<PathBuf>> {
    let owner = scope.context()?.owner();
    let refusal = match locate(backend, owner, path, change).await {
        Err(refusal) => refusal,
        located => return located,
    };
    if !backend.exists(scope, path).await? {
        return Ok(None);
    }
    // A sandbox can follow links that lead elsewhere, or nowhere, from outside it.
    let resolved = match (change, path.parent()) {
        (Change::Delete, Some(folder)) => backend.resolve(scope, &folder).await?.join(path.name())?,
        _ => backend.resolve(scope, path).await?,
    };
    if resolved == *path { Err(refusal) } else { locate(backend, owner, &resolved, change).await }
}

async fn locate(
    backend: &dyn Backend,
    owner: Option<&str>,
    path: &VirtualPath,
    change: Change,
) -> BackendResult<Option<PathBuf>> {
    let top = VirtualPath::root();
    let innermost = (PerUserBackend::kept_folders(backend, owner).await?.into_iter())
        .filter_map(|(mount, disk)| Some((path.moved(&mount, &top)?, disk)))
        .filter(|(inner, _)| !inner.is_root())
        .min_by_key(|(inner, _)| inner.as_str().len());
    match innermost {
        Some((inner, disk)) => disk.real_path_to_change(&inner, change == Change::Delete).await.map(Some),
        None => Ok(None),
    }
}
