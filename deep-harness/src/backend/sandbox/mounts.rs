//! The mounts that keep [`Protected`] files from bubblewrap's commands.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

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
    /// Those at the start. A repository that comes later may be one that the agent is still making.
    git: Option<Vec<(PathBuf, Found)>>,
    /// What the last search found, so that the next reads only the folders that have changed.
    folders: HashMap<PathBuf, Listing>,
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
        Self { workspace, env_files, git_folders, git: None, folders: HashMap::new() }
    }

    /// Bubblewrap's arguments for the files that are there now. No command may be running, since it could put a link
    /// in the place of a folder that is about to be mounted.
    ///
    /// A mount point cannot be renamed, so each folder around a protected file is mounted on itself. Otherwise one
    /// command could move the file, and one beside it would find it unprotected.
    pub(super) fn args(&mut self) -> Vec<OsString> {
        let is_wanted = self.env_files || self.git_folders && self.git.is_none();
        let found = if is_wanted { self.search() } else { Vec::new() };
        let (env, git): (Vec<_>, Vec<_>) = found.into_iter().partition(|(_, kind)| *kind == Found::EnvFile);
        // In this order, a folder is mounted before what is in it.
        let mut mounts = BTreeMap::<&Path, (&str, PathBuf)>::new();
        for (path, kind) in env.iter().chain(&*self.git.get_or_insert(git)) {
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
