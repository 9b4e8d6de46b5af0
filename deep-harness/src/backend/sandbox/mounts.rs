//! The mounts that keep [`Protected`] files from bubblewrap's commands.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::backend::Protected;
use crate::backend::protected::{is_env_name, is_git_config_name, is_git_name, is_in_git};

/// Where commands see the workspace.
pub(super) const WORKSPACE: &str = "/workspace";
/// A folder can change twice in one tick of its clock, so a time this recent does not tell that it is unchanged.
const RECENT: Duration = Duration::from_secs(2);

pub(super) struct Mounts {
    workspace: PathBuf,
    env_files: bool,
    git_folders: bool,
    /// For each `.git` that has been seen, by its time of creation: whether a command made it.
    is_own: HashMap<SystemTime, bool>,
    /// When commands last began to run, and when they had all ended.
    busy: Arc<Mutex<Range<SystemTime>>>,
    running: Weak<Launch>,
    /// What the last search found, so that the next reads only the folders that have changed.
    folders: HashMap<PathBuf, Listing>,
}

/// The arguments of commands that overlap, which hold it while they run.
pub(super) struct Launch {
    args: Vec<OsString>,
    busy: Arc<Mutex<Range<SystemTime>>>,
}

impl AsRef<[OsString]> for Launch {
    fn as_ref(&self) -> &[OsString] {
        &self.args
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        self.busy.lock().end = SystemTime::now();
    }
}

struct Listing {
    modified: Option<SystemTime>,
    folders: Vec<PathBuf>,
    found: Vec<(PathBuf, Found)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    EnvFile,
    Git,
    GitConfig,
}

impl Mounts {
    pub(super) fn new(workspace: PathBuf, protected: &[Protected]) -> Self {
        let [env_files, git_folders] =
            [Protected::EnvFiles, Protected::GitFolders].map(|kind| protected.contains(&kind));
        let (is_own, folders) = Default::default();
        let busy = Arc::new(Mutex::new(UNIX_EPOCH..UNIX_EPOCH));
        Self { workspace, env_files, git_folders, is_own, busy, running: Weak::new(), folders }
    }

    /// Bubblewrap's arguments, with the mounts in the middle. They are made anew only while no command runs, since one
    /// could put a link in the place of a folder that is about to be mounted.
    pub(super) fn launch(&mut self, before: &[OsString], after: &[OsString]) -> Arc<Launch> {
        self.running.upgrade().unwrap_or_else(|| {
            let args = [before, &self.args(), after].concat();
            self.busy.lock().start = SystemTime::now() - RECENT;
            let launch = Arc::new(Launch { args, busy: self.busy.clone() });
            self.running = Arc::downgrade(&launch);
            launch
        })
    }

    /// Whether the path is in a repository that a command made. The agent must be able to go on with that.
    fn is_in_own_git(&mut self, path: &Path) -> bool {
        let git = path.ancestors().filter(|folder| folder.file_name().is_some_and(is_git_name)).last();
        let created = git.and_then(|git| fs::symlink_metadata(self.workspace.join(git)).ok()?.created().ok());
        created
            .is_some_and(|time| *self.is_own.entry(time).or_insert_with(|| self.busy.lock().contains(&time)))
    }

    /// A mount point cannot be renamed, so each folder around a protected file is mounted on itself. Otherwise one
    /// command could move the file, and one beside it would find it unprotected.
    fn args(&mut self) -> Vec<OsString> {
        let mut found = if self.env_files || self.git_folders { self.search() } else { Vec::new() };
        found.retain(|(path, kind)| *kind == Found::EnvFile || !self.is_in_own_git(path));
        // In this order, a folder is mounted before what is in it.
        let mut mounts = BTreeMap::<&Path, (&str, PathBuf)>::new();
        for (path, kind) in &found {
            let around = path.ancestors().skip(1).filter(|folder| folder.parent().is_some());
            for folder in around.filter(|folder| !(self.git_folders && is_in_git(folder))) {
                mounts.insert(folder, ("--bind-try", self.workspace.join(folder)));
            }
            let mount = match kind {
                // An ordinary mount gives no access to a device, so opening the file fails.
                Found::EnvFile => ("--ro-bind", "/dev/null".into()),
                Found::Git => ("--ro-bind-try", self.workspace.join(path)),
                // Git stops at settings that it cannot open, and works with empty ones.
                Found::GitConfig => ("--dev-bind", "/dev/null".into()),
            };
            mounts.insert(path, mount);
        }
        let args = mounts.into_iter().map(|(path, (flag, source))| {
            [flag.into(), source.into(), Path::new(WORKSPACE).join(path).into()]
        });
        args.flatten().collect()
    }

    fn search(&mut self) -> Vec<(PathBuf, Found)> {
        let (mut known, mut found) = (std::mem::take(&mut self.folders), Vec::new());
        let mut unvisited = vec![PathBuf::new()];
        while let Some(folder) = unvisited.pop() {
            let modified = fs::metadata(self.workspace.join(&folder)).and_then(|it| it.modified()).ok();
            let modified = modified.filter(|time| time.elapsed().is_ok_and(|age| age > RECENT));
            let listing =
                known.remove(&folder).filter(|known| modified.is_some() && known.modified == modified);
            let listing = listing.unwrap_or_else(|| self.list(&folder, modified));
            unvisited.extend_from_slice(&listing.folders);
            found.extend_from_slice(&listing.found);
            self.folders.insert(folder, listing);
        }
        found
    }

    fn list(&self, folder: &Path, modified: Option<SystemTime>) -> Listing {
        let mut listing = Listing { modified: None, folders: Vec::new(), found: Vec::new() };
        let Ok(entries) = fs::read_dir(self.workspace.join(folder)) else { return listing };
        for entry in entries.flatten() {
            let Some(kind) = entry.file_type().ok().filter(|kind| !kind.is_symlink()) else { continue };
            let name = entry.file_name();
            let found = if self.env_files && !kind.is_dir() && is_env_name(&name) {
                Some(Found::EnvFile)
            } else if self.git_folders && is_git_name(&name) {
                Some(Found::Git)
            } else {
                let is_config = !kind.is_dir() && is_git_config_name(&name) && is_in_git(folder);
                (self.git_folders && is_config).then_some(Found::GitConfig)
            };
            listing.found.extend(found.map(|found| (folder.join(&name), found)));
            listing.folders.extend(kind.is_dir().then(|| folder.join(&name)));
        }
        Listing { modified, ..listing }
    }
}
