//! The agent on a copy of its workspace.

use std::iter;
use std::path::Path;

use super::Config;
use super::backend::{Host, Kind, Storage};
use crate::exit::{Failure, Result};
use crate::real_path::real;

impl Config {
    /// Moves the folder that snapshots record, and each route inside that, to `copy`. Only an agent with real files
    /// needs there to be one.
    pub(super) fn move_to_copy(&mut self, host: &Host, copy: Result<&Path>) -> Result<()> {
        let is_shared = self.shares_workspace();
        let storages: Vec<_> = iter::once(&mut self.backend).chain(self.routes.values_mut()).collect();
        if storages.first().is_some_and(|main| matches!(main.kind, Kind::Command | Kind::LangsmithSandbox)) {
            return Err(Failure::usage(
                "a `command` or `langsmith_sandbox` backend has no snapshots, and its real files are never used",
            ));
        }
        let root_of = |storage: &Storage| {
            host.path(storage.root.as_deref().unwrap_or(".")).map(|root| real(&root)).map_err(Failure::usage)
        };
        let on_disk: Vec<_> =
            storages.into_iter().filter(|it| it.is_on_disk() && !(is_shared && it.is_per_user)).collect();
        let Some(first) = on_disk.first() else { return Ok(()) };
        let (workspace, copy) = (root_of(first)?, copy?);
        for storage in on_disk {
            let Ok(root) = root_of(storage)?.strip_prefix(&workspace).map(|inside| copy.join(inside)) else {
                continue;
            };
            // An ignored folder is in no snapshot.
            std::fs::create_dir_all(&root).map_err(Failure::failed)?;
            storage.hide.iter_mut().for_each(|hidden| hidden.retain(|folder| root.join(folder).is_dir()));
            // The copy is of the owner's folder.
            storage.is_per_user = false;
            // A link could lead back to the real files.
            storage.allow_links_outside = None;
            let unusable = || {
                Failure::usage(format!("the path {root:?} is not UTF-8; set XDG_DATA_HOME to one that is"))
            };
            storage.root = Some(root.to_str().ok_or_else(unusable)?.to_owned());
        }
        Ok(())
    }
}
