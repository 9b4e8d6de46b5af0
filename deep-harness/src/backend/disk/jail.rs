//! From virtual paths to real ones.
//!
//! Links are followed here, to learn where a path really leads. The file is then opened through cap-std, which
//! holds the confinement even if a link is changed in between.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata};

use crate::backend::BackendErrorKind::{Denied, InvalidPath};
use crate::backend::{BackendError, BackendResult, VirtualPath};

/// As on Linux.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub(super) struct Jail {
    pub root: PathBuf,
    pub confined: bool,
    pub hidden: Vec<Hidden>,
    dir: Arc<Dir>,
}

/// A real path that may be used.
pub(super) struct Place {
    pub dir: Arc<Dir>,
    /// From `dir`, and never empty.
    pub relative: PathBuf,
    pub real: PathBuf,
}

#[derive(Clone, Debug)]
pub(super) struct Hidden {
    path: PathBuf,
    side_files: bool,
}

impl Jail {
    pub(super) fn open(root: &Path) -> io::Result<Self> {
        let root = fs::canonicalize(root)?;
        let dir = Arc::new(Dir::open_ambient_dir(&root, ambient_authority())?);
        Ok(Self { root, confined: true, hidden: Vec::new(), dir })
    }

    /// What a path leads to.
    pub(super) fn locate(&self, path: &VirtualPath) -> BackendResult<Place> {
        self.admit(follow(&self.root.join(&path.as_str()[1..]), MAX_LINKS)?)
    }

    /// The entry that a path names, even if that is a link.
    pub(super) fn locate_entry(&self, path: &VirtualPath) -> BackendResult<Place> {
        let folder = self.locate(&path.parent().ok_or_else(BackendError::root_stays)?)?;
        self.admit(folder.real.join(path.name()))
    }

    pub(super) fn resolve(&self, path: &VirtualPath) -> BackendResult<VirtualPath> {
        let real = self.locate(path)?.real;
        // What lies outside the root has no other virtual path.
        let Ok(inside) = real.strip_prefix(&self.root) else { return Ok(path.clone()) };
        let names: Option<Vec<_>> = inside.iter().map(|name| name.to_str()).collect();
        VirtualPath::root().join(&names.ok_or(InvalidPath)?.join("/"))
    }

    pub(super) fn hides(&self, real: &Path) -> bool {
        self.hidden.iter().any(|hidden| hidden.covers(real))
    }

    pub(super) fn hides_inside(&self, folder: &Path) -> bool {
        self.hidden.iter().any(|hidden| hidden.path.starts_with(folder))
    }

    fn admit(&self, real: PathBuf) -> BackendResult<Place> {
        if self.hides(&real) {
            return Err(BackendError::new(Denied, "this path is reserved, and cannot be read or changed."));
        }
        let (dir, base) = if real.starts_with(&self.root) {
            (self.dir.clone(), self.root.as_path())
        } else if self.confined {
            return Err(BackendError::new(
                Denied,
                "a link leads outside the workspace, so it was not followed.",
            ));
        } else {
            let top = real.ancestors().last().unwrap_or(&real);
            (Arc::new(Dir::open_ambient_dir(top, ambient_authority())?), top)
        };
        let relative = Path::new(".").join(real.strip_prefix(base).map_err(|_| InvalidPath)?);
        Ok(Place { dir, relative, real })
    }
}

impl Place {
    pub(super) fn metadata(&self) -> io::Result<Metadata> {
        self.dir.symlink_metadata(&self.relative)
    }
}

impl Hidden {
    /// The path's own entry and, in case that is a link, what it leads to.
    pub(super) fn both_ends(path: &Path, side_files: bool) -> [Self; 2] {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let real = |path: &Path| follow(path, MAX_LINKS).unwrap_or_else(|_| path.to_owned());
        let entry = path.parent().zip(path.file_name()).map(|(folder, name)| real(folder).join(name));
        [entry.unwrap_or_else(|| real(&path)), real(&path)].map(|path| Self { path, side_files })
    }

    fn covers(&self, real: &Path) -> bool {
        let rest = real.as_os_str().as_encoded_bytes().strip_prefix(self.path.as_os_str().as_encoded_bytes());
        real.starts_with(&self.path) || (self.side_files && matches!(rest, Some([b'-' | b'.', ..])))
    }
}

/// Like `canonicalize`, but the end of the path, or of a link in it, need not exist.
fn follow(path: &Path, links_left: usize) -> io::Result<PathBuf> {
    let missing = match fs::canonicalize(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => error,
        done => return done,
    };
    let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Err(missing) };
    let folder = follow(folder, links_left)?;
    match (fs::read_link(folder.join(name)), links_left.checked_sub(1)) {
        (Ok(target), Some(links_left)) => follow(&folder.join(target), links_left),
        (Ok(_), None) => Err(io::Error::other("too many links in a row")),
        (Err(_), _) => Ok(folder.join(name)),
    }
}
