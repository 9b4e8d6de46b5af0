//! Giving each checkpoint a snapshot of the workspace.

mod check;
#[cfg(feature = "snapshots")]
pub(crate) mod error;
pub(crate) mod records;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use graph_core::{ChannelSpec, Channels, Context, NodeError, NodeResult, Opening};
use xxhash_rust::xxh3::xxh3_128;

use self::error::RewindError;
#[cfg(feature = "snapshots")]
pub(crate) use self::error::blocking;
use super::Filesystem;
use crate::agent::{Flow, NextTool, Setup, ToolRequest};
use crate::backend::snapshot::{Exclusions, SnapshotStore, Workspace};
use crate::backend::{Backend, DiskBackend, PerUserBackend, SNAPSHOT, SnapshotName, Tracker, VirtualPath};
use crate::{Middleware, ToolError, ToolOutput};

/// The built-in tools that change files only through the backend, which records those changes itself.
const RECORDED_BY_BACKEND: [&str; 6] =
    ["write_file", "edit_file", "delete", "execute", "edit_memory", "task"];

/// Makes each checkpoint name a snapshot of the folder that the agent works in, so that
/// [`FileHistory`](crate::rewind::FileHistory) can put the files back. It covers sub-agents too.
///
/// It also refuses to go on from a checkpoint whose files another branch or fork has changed since. A run that is not
/// saved takes no snapshots. A deep agent gets this from [`snapshots`](crate::DeepAgentBuilder::snapshots).
///
/// ```
/// use deep_harness::Agent;
/// use deep_harness::backend::DiskBackend;
/// use deep_harness::middleware::{Filesystem, Snapshots};
///
/// # let model = deep_models::ScriptedModel::new([]);
/// # let folder = tempfile::tempdir()?; let project = folder.path();
/// let files = Filesystem::new(DiskBackend::new(project)?);
/// let snapshots = Snapshots::new(&files, "snapshots.db");
/// let agent = Agent::builder(model).middleware(files).middleware(snapshots).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Snapshots {
    /// `None` if the backend has no folder on disk.
    source: Option<Source>,
}

impl Snapshots {
    /// The workspace is the first [folder on disk](crate::backend::Backend::folders_on_disk) of the backend of `files`.
    /// In any other, only what file tools change is kept. What the backend hides, and what the permissions deny the
    /// agent to read, is never copied. Give a file outside the workspace as `store`; it is made when it is first needed.
    ///
    /// With a [`PerUserBackend`], each thread's workspace is its owner's folder.
    pub fn new(files: &Filesystem, store: impl Into<SnapshotStore>) -> Self {
        let (backend, store) = (files.backend(), store.into());
        let source = if PerUserBackend::kept_in(&**backend).is_empty() {
            workspace_in(backend.folders_on_disk(), files, &store).map(Source::Shared)
        } else {
            Some(Source::PerUser(Arc::new(files.clone()), store))
        };
        Self { source }
    }

    /// The workspace of a thread that has no owner; `None` if the backend has no folder on disk.
    pub fn folder_of(backend: &dyn Backend) -> Option<PathBuf> {
        let folders = match PerUserBackend::kept_in(backend).first() {
            Some((_, each)) => each.unowned().folders_on_disk(),
            None => backend.folders_on_disk(),
        };
        folders.first().map(|(_, disk)| disk.root().to_owned())
    }
}

#[derive(Clone, Debug)]
enum Source {
    Shared(Workspace),
    PerUser(Arc<Filesystem>, SnapshotStore),
}

impl Source {
    async fn workspace_of(self, owner: Option<&str>) -> NodeResult<Workspace> {
        match self {
            Self::Shared(workspace) => Ok(workspace),
            Self::PerUser(files, store) => {
                let folders = PerUserBackend::kept_folders(&**files.backend(), owner).await?;
                let lacking =
                    || NodeError::msg("snapshots need a folder on disk, and this user's backend has none");
                workspace_in(folders, &files, &store).ok_or_else(lacking)
            }
        }
    }
}

fn workspace_in(
    folders: Vec<(VirtualPath, DiskBackend)>,
    files: &Filesystem,
    store: &SnapshotStore,
) -> Option<Workspace> {
    let mut folders = folders.into_iter();
    let (mount, disk) = folders.next()?;
    let hidden = Exclusions::of(&disk).mounted_at(mount.as_str());
    let hidden = folders.fold(hidden, |all, (mount, disk)| all.with_route(mount.as_str(), &disk));
    let exclusions = files.read_rules().fold(hidden, |all, (glob, is_denied)| all.rule(glob, is_denied));
    Some(store.workspace(disk.root(), exclusions))
}

#[async_trait]
impl Middleware for Snapshots {
    fn name(&self) -> &str {
        "snapshots"
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        vec![SNAPSHOT.spec()]
    }

    fn setup(&self, setup: &mut Setup) {
        match self.source.clone() {
            Some(source) => setup.on_open(move |opening| start_tracking(source.clone(), opening)),
            None => setup.mistake(
                "snapshots need a folder on this machine's disk, and the backend has none; use a disk, shell or \
                 bubblewrap backend, or leave snapshots out",
            ),
        }
    }

    /// A tool that is not known to be harmless could change any file, as a command can.
    async fn wrap_tool_call(
        &self,
        request: ToolRequest,
        context: &Context,
        next: NextTool,
    ) -> NodeResult<ToolOutput> {
        let (name, arguments) = (request.call.name(), request.call.sendable_arguments());
        let tool = request.substitute.as_ref().or_else(|| next.tool(name));
        let tracker = context.shared::<Tracker>().filter(|tracker| {
            tool.is_some_and(|tool| {
                let is_built_in = RECORDED_BY_BACKEND.contains(&tool.name()) && tool.has_confinement();
                !is_built_in && !tool.is_confined(arguments, tracker.root())
            })
        });
        let Some(tracker) = tracker else { return next.forward(request).await };
        Box::pin(tracker.command(context, next.run(request))).await.map_err(|error| {
            ToolError::new(format!("The call did not run, since the files could not be kept first: {error}"))
        })?
    }

    async fn after_agent(&self, _: &Arc<Channels>, context: &Context) -> NodeResult<Flow> {
        if let Some(tracker) = context.shared::<Tracker>() {
            tracker.settle(context).await;
        }
        Ok(Flow::proceed())
    }
}

async fn start_tracking(source: Source, opening: Opening<Channels>) -> NodeResult<()> {
    // A mounted agent's changes are recorded by the agent around it.
    if opening.shared::<Tracker>().is_some() {
        return Ok(());
    }
    let workspace = source.workspace_of(opening.thread.owner()).await?;
    let (name, unbound) = match check::going_on(&workspace, &opening).await {
        Ok(Some(known)) => known,
        Ok(None) => {
            let origin = format!("{} {}", opening.thread.created_ms, opening.thread.id);
            let family = format!("{:032x}", xxh3_128(origin.as_bytes()));
            (SnapshotName { family, ..SnapshotName::default() }, None)
        }
        Err(RewindError::Thread(error)) => return Err(error.into()),
        Err(refusal) => return Err(NodeError::from(refusal)),
    };
    if opening.shared::<Tracker>().is_none() {
        let thread = opening.thread.id.to_string();
        Tracker::new(workspace, thread, opening.stamps(), name, unbound).start(&opening);
    }
    Ok(())
}
