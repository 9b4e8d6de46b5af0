//! The real files that an agent does not get by default, though they are in its folder.

use std::ffi::OsStr;
use std::path::Path;

/// A kind of real file that holds secrets or runs later. [`DiskBackend`](super::DiskBackend) and the bubblewrap
/// sandbox keep each kind from an agent, at any depth, until their `allow` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protected {
    /// `.env`, `.env.local`, `prod.env`, `.envrc` and the like are hidden. Templates such as `.env.example` are not.
    EnvFiles,
    /// What is in `.git` can be read and not changed, since a hook is code that runs later. Its `config`, which can
    /// hold a token, is hidden.
    GitFolders,
    /// If the root is or holds the home folder, the names there that start with a dot are hidden: `.ssh`, `.bashrc`.
    HomeSettings,
}

impl Protected {
    pub(crate) const ALL: [Self; 3] = [Self::EnvFiles, Self::GitFolders, Self::HomeSettings];
}

const BACKUPS: [&str; 5] = [".bak", ".backup", ".old", ".orig", ".local"];
const TEMPLATES: [&str; 5] = ["example", "sample", "template", "tpl", "dist"];

/// Names are compared without letter case, as some file systems do. A folder of such a name is usually a Python
/// environment, so the caller leaves folders alone.
pub(super) fn is_env_name(name: &OsStr) -> bool {
    if !name.as_encoded_bytes().windows(3).any(|part| part.eq_ignore_ascii_case(b"env")) {
        return false;
    }
    let name = name.to_string_lossy().to_ascii_lowercase();
    let name = name.trim_end_matches('~');
    let name = BACKUPS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let starts_so =
        name.starts_with('.') && matches!(words.clone().nth(1), Some("env" | "envrc" | "flaskenv"));
    (starts_so || name.ends_with(".env")) && !words.any(|word| TEMPLATES.contains(&word))
}

/// `.git` may also be a file, which names the real folder.
pub(super) fn is_git_name(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

pub(super) fn is_in_git(path: &Path) -> bool {
    path.iter().any(is_git_name)
}

/// In a Git folder, the settings of a repository, a submodule or a work tree.
pub(super) fn is_git_config_name(name: &OsStr) -> bool {
    ["config", "config.worktree"].iter().any(|config| name.eq_ignore_ascii_case(config))
}
