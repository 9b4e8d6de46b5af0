//! The agent's files when there are `[users]`: each has their own, unless a backend says `shared = true`.

use std::collections::HashMap;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deep_harness::backend::{Backend, BackendError, BackendErrorKind, MemoryBackend, PerUserBackend};
use parking_lot::Mutex;

use super::backend::{Host, Kind, Mistake, Shell, Storage};
use super::parse::Switch;
use super::{Config, Settings};
use crate::exit::{Failure, Result};
use crate::real_path::real;

/// In a backend's root, the folder that has one for each user.
const FOLDER: &str = "deepgraph_users";

/// Whether `folder` is one that this user is given.
pub(crate) fn is_folder_of(user: &str, folder: &Path) -> bool {
    folder.ends_with(Path::new(FOLDER).join(PerUserBackend::folder_name(user)))
}

impl Settings {
    /// Whether users must be kept from the snapshots of any folder but their own.
    pub(crate) fn has_private_snapshots(&self) -> bool {
        !self.config.shares_workspace()
    }
}

impl Config {
    /// Whether the folder that snapshots are taken of is the same for all threads.
    pub(super) fn shares_workspace(&self) -> bool {
        let is_shared = |storage: &Storage| storage.is_on_disk() && storage.shared == Some(true);
        self.users.is_none()
            || is_shared(&self.backend)
            || !self.backend.is_on_disk() && self.routes.values().any(is_shared)
    }

    /// Marks the backends of which each user gets their own, and refuses what would let one user reach another's.
    pub(super) fn separate_users(&mut self, host: &Host) -> Result<()> {
        if self.users.is_none() {
            return Ok(());
        }
        let refuse =
            |why: String| Failure::usage(format!("{}: with [users], {why}", host.settings[0].display()));
        if let Some(file) = self.memory.iter().find(|file| file.starts_with('~')) {
            let remedy = "keep it among the agent's files";
            return Err(refuse(format!("every user could read and edit the memory file {file:?}; {remedy}")));
        }
        let has_shell = matches!(self.shell, Some(Switch(Some(_))));
        if has_shell && self.backend.kind == Kind::Disk && self.backend.shared != Some(true) {
            return Err(refuse(
                "a shell would let each user reach the others' files and the database; use the backend type \
                 `bubblewrap`, or set `backend.shared = true` if all users may have this machine"
                    .into(),
            ));
        }
        for storage in iter::once(&mut self.backend).chain(self.routes.values_mut()) {
            match storage.kind {
                _ if storage.shared == Some(true) => {}
                Kind::State | Kind::Store => {}
                Kind::Disk if storage.allow_links_outside == Some(true) => {
                    return Err(refuse(
                        "a link could lead to another's folder; remove `allow_links_outside`".into(),
                    ));
                }
                Kind::Disk | Kind::Bubblewrap | Kind::Memory => storage.is_per_user = true,
                Kind::Command | Kind::LangsmithSandbox | Kind::ContextHub => {
                    let remedy = "choose another type, or set `shared = true` in its table";
                    return Err(refuse(format!("all would share the files of a remote backend; {remedy}")));
                }
            }
        }
        let on_disk = || iter::once(&self.backend).chain(self.routes.values()).filter(|it| it.is_on_disk());
        let mut exposed = Vec::new();
        for storage in on_disk() {
            exposed.extend(host.root_of(storage).ok().filter(|_| !storage.is_per_user));
            exposed.extend(
                storage.read_only.iter().flatten().filter_map(|path| Some(real(&host.path(path).ok()?))),
            );
            // A sandbox has the system's programs.
            exposed.extend((storage.kind == Kind::Bubblewrap).then(|| PathBuf::from("/usr")));
        }
        for root in on_disk().filter(|it| it.is_per_user).filter_map(|storage| host.root_of(storage).ok()) {
            let folders = root.join(FOLDER);
            if let Some(open) =
                exposed.iter().find(|open| folders.starts_with(open) || open.starts_with(&folders))
            {
                let remedy = "give the backends roots that are apart";
                return Err(refuse(format!(
                    "every user can read {open:?}, and so the files in {folders:?}; {remedy}"
                )));
            }
        }
        Ok(())
    }
}

impl Host {
    fn root_of(&self, storage: &Storage) -> Result<PathBuf, Mistake> {
        Ok(real(&self.path(storage.root.as_deref().unwrap_or("."))?))
    }

    /// As [`open`](Self::open), with a backend for each user if `storage` is marked so.
    pub(super) async fn open_for_users(
        &self,
        storage: Storage,
        prefix: &str,
        shell: Option<Switch<Shell>>,
    ) -> Result<Arc<dyn Backend>, Mistake> {
        if !storage.is_per_user {
            return self.open(storage, prefix, shell).await;
        }
        if storage.kind == Kind::Memory {
            let whole = self.open(storage, prefix, shell).await?;
            let all = Mutex::new(HashMap::<String, Arc<dyn Backend>>::new());
            return Ok(Arc::new(PerUserBackend::new(whole, move |user| {
                let own = all.lock().entry(user).or_insert_with(|| Arc::new(MemoryBackend::new())).clone();
                std::future::ready(Ok(own))
            })));
        }
        let (host, folders) = (self.clone(), self.root_of(&storage)?.join(FOLDER));
        // A thread without an owner can still be doing what a user asked, as a remote sub-agent's does.
        let (mut outer_host, mut outer) = (self.clone(), storage.clone());
        outer_host.secrets.push(folders.clone());
        if storage.kind == Kind::Bubblewrap {
            // A sandbox hides only a folder that exists, and says so.
            let _ = std::fs::create_dir(&folders);
            outer.hide.get_or_insert_default().push(FOLDER.to_owned());
        }
        let whole = outer_host.open(outer, prefix, shell.clone()).await?;
        Ok(Arc::new(PerUserBackend::new(whole, move |user| {
            let folder = folders.join(PerUserBackend::folder_name(&user));
            let (host, storage, shell) = (host.clone(), storage.clone(), shell.clone());
            async move {
                let failed = |why: String| {
                    BackendError::new(
                        BackendErrorKind::Other,
                        format!("Cannot open this user's folder: {why}"),
                    )
                };
                std::fs::create_dir_all(&folder).map_err(|error| failed(error.to_string()))?;
                let root = folder.to_str().ok_or_else(|| failed("its path is not UTF-8".into()))?.to_owned();
                let own = Storage { root: Some(root), hide: None, ..storage };
                host.open(own, "/", shell).await.map_err(|why| failed(why.to_string()))
            }
        })))
    }
}
