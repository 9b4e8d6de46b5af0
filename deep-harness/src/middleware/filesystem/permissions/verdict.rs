//! Judging a call, which takes a look at the backend: where links lead, and whether a path is a folder.

use std::sync::Arc;

use super::FileOperation::{Read, Write};
use super::{FileOperation, PermissionMode, Rules};
use crate::backend::{BackendErrorKind, BackendResult, Entry, EntryKind, Files, VirtualPath};
use crate::middleware::filesystem::private::PrivatePaths;

/// What a tool does with its path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    ReadFile,
    WriteFile,
    EditFile,
    Search,
    Delete,
}

impl Access {
    pub(crate) fn operations(self) -> &'static [FileOperation] {
        match self {
            Self::ReadFile | Self::Search => &[Read],
            Self::WriteFile | Self::Delete => &[Write],
            Self::EditFile => &[Read, Write],
        }
    }
}

pub(crate) struct Verdict {
    pub mode: PermissionMode,
    /// Where the path leads.
    pub real: VirtualPath,
}

impl Rules {
    pub(crate) async fn judge(
        &self,
        files: &Files,
        access: Access,
        path: &VirtualPath,
    ) -> BackendResult<Verdict> {
        if !self.restrict() {
            return Ok(Verdict { mode: PermissionMode::Allow, real: path.clone() });
        }
        let as_file = |path: &VirtualPath| {
            let modes = access.operations().iter().map(|operation| self.for_file(*operation, path));
            modes.fold(PermissionMode::Allow, Ord::max)
        };
        let link = if access == Access::Delete { own_path_of_link(files, path).await? } else { None };
        let real = match link {
            Some(real) => return Ok(Verdict { mode: as_file(path).max(as_file(&real)), real }),
            None => match files.resolve(path).await {
                Ok(real) => real,
                // Why it failed could tell of what may not be seen.
                Err(_) if as_file(path) == PermissionMode::Deny => {
                    return Ok(Verdict { mode: PermissionMode::Deny, real: path.clone() });
                }
                Err(error) => return Err(error),
            },
        };
        let file = as_file(path).max(as_file(&real));
        let folder = match access {
            Access::Search => self.for_searching(path).max(self.for_searching(&real)),
            Access::Delete => self.for_deleting(path).max(self.for_deleting(&real)),
            Access::ReadFile | Access::WriteFile | Access::EditFile => file,
        };
        let mode = if folder != file && may_be_folder(files, path).await { folder } else { file };
        Ok(Verdict { mode, real })
    }
}

/// If `path` is a link, where that link itself really is. Deleting it touches nothing else.
async fn own_path_of_link(files: &Files, path: &VirtualPath) -> BackendResult<Option<VirtualPath>> {
    let Some(folder) = path.parent() else { return Ok(None) };
    let siblings = files.ls(&folder).await.map(|found| found.items).unwrap_or_default();
    if !siblings.iter().any(|entry| entry.is_link && entry.path == *path) {
        return Ok(None);
    }
    files.resolve(&folder).await?.join(path.name()).map(Some)
}

async fn may_be_folder(files: &Files, path: &VirtualPath) -> bool {
    match files.ls(path).await {
        Ok(found) => !matches!(&found.items[..], [only] if only.path == *path),
        Err(error) => error.kind() != BackendErrorKind::NotFound,
    }
}

/// What a listing or a search may show of what is under its root.
#[derive(Clone)]
pub(crate) struct View {
    pub rules: Arc<Rules>,
    pub root: VirtualPath,
    pub real_root: VirtualPath,
    pub approved: bool,
    pub private: PrivatePaths,
    /// Whether the private files that it meets are the agent's own. Those in the workspace may be anyone's.
    pub has_own_private: bool,
}

impl View {
    /// For a file that a search reached, which is never through a link below the root.
    pub(crate) fn shows_file(&self, file: &VirtualPath) -> bool {
        self.shows_by_both_names(file, EntryKind::File)
    }

    pub(crate) async fn shows_entry(&self, files: &Files, entry: &Entry) -> bool {
        let target =
            if entry.is_link && self.rules.restrict() { files.resolve(&entry.path).await.ok() } else { None };
        self.shows_by_both_names(&entry.path, entry.kind)
            && target.is_none_or(|real| self.shows(&real, entry.kind))
    }

    fn shows_by_both_names(&self, path: &VirtualPath, kind: EntryKind) -> bool {
        if self.private.contains(path) {
            return self.has_own_private;
        }
        let real = path.moved(&self.root, &self.real_root);
        self.shows(path, kind) && real.is_some_and(|real| real == *path || self.shows(&real, kind))
    }

    fn shows(&self, path: &VirtualPath, kind: EntryKind) -> bool {
        let is_folder = kind == EntryKind::Directory;
        let mode = if is_folder { self.rules.for_searching(path) } else { self.rules.for_file(Read, path) };
        mode.lets_through(self.approved) && !self.private.contains(path)
    }
}
