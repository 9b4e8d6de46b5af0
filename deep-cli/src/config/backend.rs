//! `[backend]`, `[routes.PREFIX]` and `shell`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use deep_harness::backend::{
    Backend, CompositeBackend, DiskBackend, MemoryBackend, Protected, ShellBackend, StateBackend,
    StoreBackend, VirtualPath,
};
use serde::{Deserialize, Serialize};

use super::Configure;
use super::parse::Switch;
use crate::database::{SECRET_VARIABLES, copies_root, data_folder};
use crate::exit::{Failure, Result};

/// Where some of the agent's files are. It is one flat table, since serde loses the lines of a tagged enum's keys.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { type = "state" }"#)]
pub(super) struct Storage {
    #[serde(default, rename = "type")]
    pub kind: Kind,
    pub root: Option<String>,
    pub allow_links_outside: Option<bool>,
    pub allow_env_file: Option<bool>,
    pub allow_git_folder: Option<bool>,
    pub namespace: Option<Vec<String>>,
    pub network: Option<bool>,
    pub read_only: Option<Vec<String>>,
    pub hide: Option<Vec<String>>,
    pub prefix: Option<Vec<String>>,
    // Consent is to a digest of this, so a later key that is not set must leave that as it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<bool>,
    /// Set by `Config::separate_users`.
    #[serde(skip)]
    pub is_per_user: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    #[default]
    Disk,
    State,
    Store,
    Memory,
    Bubblewrap,
    Command,
    LangsmithSandbox,
    ContextHub,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Shell {
    pub env: BTreeMap<String, String>,
    pub inherit_env: bool,
    pub max_output_bytes: Option<usize>,
    // As in `Storage`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lasting: bool,
}

/// This machine, as the flags describe it.
#[derive(Clone)]
pub(super) struct Host {
    pub workspace: PathBuf,
    /// `None` if it is on a server.
    pub database: Option<PathBuf>,
    /// The agent.toml in use, then the one that a later run could pick up, then those of `mcp_files`.
    pub settings: Vec<PathBuf>,
    /// Other files that the agent must not read.
    pub secrets: Vec<PathBuf>,
    /// Set for a replay.
    pub recording: Option<deep_harness::Recording>,
}

impl Host {
    pub(super) async fn backend(
        &self,
        main: Storage,
        shell: Option<Switch<Shell>>,
        routes: BTreeMap<String, Storage>,
    ) -> Result<Arc<dyn Backend>> {
        let main = self
            .open_for_users(main, "/", shell)
            .await
            .map_err(|why| Failure::usage(format!("[backend]: {why}")))?;
        if routes.is_empty() {
            return Ok(main);
        }
        let mut composite = CompositeBackend::new(main);
        for (prefix, storage) in routes {
            let routed =
                async { Ok(composite.route(&prefix, self.open_for_users(storage, &prefix, None).await?)?) };
            composite =
                routed.await.map_err(|why: Mistake| Failure::usage(format!("[routes.{prefix:?}]: {why}")))?;
        }
        Ok(Arc::new(composite))
    }

    pub(super) async fn open(
        &self,
        storage: Storage,
        prefix: &str,
        shell: Option<Switch<Shell>>,
    ) -> Result<Arc<dyn Backend>, Mistake> {
        storage.check()?;
        let is_shell_refused = matches!(shell, Some(Switch(None)));
        Ok(match (storage.kind, shell.and_then(|shell| shell.0)) {
            (Kind::Disk, None) => Arc::new(self.disk(&storage)?),
            (Kind::Disk, Some(shell)) => {
                let local = ShellBackend::new(self.disk(&storage)?)
                    .set(shell.env, |local, (name, value)| local.with_env(name, value))
                    .set(shell.max_output_bytes, ShellBackend::with_max_output_bytes);
                Arc::new(if shell.inherit_env { local.inherit_env_except(SECRET_VARIABLES) } else { local })
            }
            (Kind::Bubblewrap | Kind::Command | Kind::LangsmithSandbox, _) if is_shell_refused => {
                return Err(
                    "a sandbox has a shell; remove `shell = false`, and list the tools in `files.tools`"
                        .into(),
                );
            }
            (Kind::Bubblewrap | Kind::Command | Kind::LangsmithSandbox, shell) => {
                Arc::new(self.sandbox(storage, shell.unwrap_or_default()).await?)
            }
            (_, Some(_)) => {
                return Err("this type cannot run commands; choose another, or remove `shell`".into());
            }
            (Kind::Memory, None) => Arc::new(MemoryBackend::new()),
            (Kind::Store, None) => {
                let by_prefix = vec!["files".to_owned(), VirtualPath::new(prefix)?.to_string()];
                Arc::new(StoreBackend::new(storage.namespace.unwrap_or(by_prefix)))
            }
            (Kind::ContextHub, None) => Arc::new(self.context_hub(&storage)?),
            (Kind::State, None) => Arc::new(StateBackend::new()),
        })
    }

    /// An agent that could change its own record or settings could lift its own limits.
    fn disk(&self, storage: &Storage) -> Result<DiskBackend, Mistake> {
        let root = storage.root.as_deref().map(|root| self.path(root)).transpose()?;
        let disk = DiskBackend::new(root.as_ref().unwrap_or(&self.workspace))?;
        // A fork's copy is in the data folder, and nothing leads from it to the rest of that.
        let is_copy = storage.allow_links_outside != Some(true)
            && copies_root().is_ok_and(|copies| disk.root().starts_with(crate::real_path::real(&copies)));
        let disk = disk
            .set(&self.database, DiskBackend::hide_with_side_files)
            .set(data_folder().ok().filter(|_| !is_copy), DiskBackend::hide)
            .set(&self.settings, DiskBackend::hide)
            .set(&self.secrets, DiskBackend::hide)
            .set(self.env_file(storage), DiskBackend::hide)
            .set(storage.allowed(), DiskBackend::allow);
        Ok(if storage.allow_links_outside == Some(true) { disk.allow_links_outside() } else { disk })
    }

    /// The file with the user's keys, unless the agent may have it. If it is a link, its target must be hidden too.
    /// A folder of that name holds none.
    pub(super) fn env_file(&self, storage: &Storage) -> Option<PathBuf> {
        let file = self.workspace.join(crate::env::FILE_NAME);
        (storage.allow_env_file != Some(true) && !file.is_dir()).then_some(file)
    }

    /// A real path, which may start at the workspace or at `~`.
    pub(super) fn path(&self, path: &str) -> Result<PathBuf, Mistake> {
        Ok(in_home(path).map_err(|failure| failure.message)?.unwrap_or_else(|| self.workspace.join(path)))
    }
}

pub(super) type Mistake = Box<dyn std::error::Error>;

impl Storage {
    pub(super) fn is_on_disk(&self) -> bool {
        matches!(self.kind, Kind::Disk | Kind::Bubblewrap)
    }

    /// Applies `--root`, which starts at the current folder and not at the workspace.
    pub(super) fn move_to(&mut self, root: &str) -> Result<()> {
        if !self.is_on_disk() {
            return Err(Failure::usage("--root needs a backend of the type `disk` or `bubblewrap`"));
        }
        let folder = std::fs::canonicalize(root).ok().filter(|folder| folder.is_dir());
        let folder = folder.and_then(|folder| folder.into_os_string().into_string().ok());
        let unusable =
            || Failure::usage(format!("--root {root:?} is not a folder, or its path is not UTF-8"));
        self.root = Some(folder.ok_or_else(unusable)?);
        Ok(())
    }

    pub(super) fn allowed(&self) -> impl Iterator<Item = Protected> + use<> {
        let kinds =
            [(self.allow_env_file, Protected::EnvFiles), (self.allow_git_folder, Protected::GitFolders)];
        kinds.into_iter().filter_map(|(is_allowed, kind)| is_allowed?.then_some(kind))
    }

    fn check(&self) -> Result<(), String> {
        use Kind::*;
        let keys: [(&str, bool, &[Kind]); _] = [
            ("root", self.root.is_some(), &[Disk, Bubblewrap, Command, LangsmithSandbox]),
            ("allow_links_outside", self.allow_links_outside.is_some(), &[Disk]),
            ("allow_env_file", self.allow_env_file.is_some(), &[Disk, Bubblewrap]),
            ("allow_git_folder", self.allow_git_folder.is_some(), &[Disk, Bubblewrap]),
            ("namespace", self.namespace.is_some(), &[Store]),
            ("network", self.network.is_some(), &[Bubblewrap]),
            ("read_only", self.read_only.is_some(), &[Bubblewrap]),
            ("hide", self.hide.is_some(), &[Bubblewrap]),
            ("prefix", self.prefix.is_some(), &[Command]),
            ("name", self.name.is_some(), &[LangsmithSandbox, ContextHub]),
            (
                "shared",
                self.shared.is_some(),
                &[Disk, Memory, Bubblewrap, Command, LangsmithSandbox, ContextHub],
            ),
            ("snapshot", self.snapshot.is_some(), &[LangsmithSandbox]),
            ("base_url", self.base_url.is_some(), &[LangsmithSandbox, ContextHub]),
        ];
        match keys.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&self.kind)) {
            Some((key, ..)) => {
                Err(format!("`{key}` means nothing to this type; remove it, or change `type`"))
            }
            None => Ok(()),
        }
    }
}

/// The real path, if `path` starts at the user's home folder.
pub(super) fn in_home(path: &str) -> Result<Option<PathBuf>> {
    let Ok(rest) = std::path::Path::new(path).strip_prefix("~") else { return Ok(None) };
    let unknown = || Failure::usage(format!("`{path}` is in the home folder, which is unknown; set HOME"));
    Ok(Some(std::env::home_dir().ok_or_else(unknown)?.join(rest)))
}
