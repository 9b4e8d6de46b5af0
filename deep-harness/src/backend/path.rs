use std::fmt;
use std::str::FromStr;

use graph_core::Text;
use serde::{Deserialize, Serialize};

use super::{BackendError, BackendErrorKind, BackendResult};

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 255;

/// An absolute, normalised path in a backend. It cannot name anything above the root, and is cheap to clone.
///
/// ```
/// use deep_harness::backend::VirtualPath;
///
/// assert_eq!(VirtualPath::new("src//./[...slug].tsx")?.as_str(), "/src/[...slug].tsx");
/// assert!(VirtualPath::new("/src/../../etc").is_err());
/// # Ok::<(), deep_harness::backend::BackendError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct VirtualPath(Text);

impl VirtualPath {
    /// Normalises a path; a relative one starts at the root. It refuses a `..` segment, a leading `~`, a drive
    /// letter, a backslash and a control character.
    pub fn new(path: &str) -> BackendResult<Self> {
        let segments = || path.split('/').filter(|segment| !matches!(*segment, "" | "."));
        let fault = if path.len() > MAX_BYTES || segments().count() > MAX_DEPTH {
            "is too long"
        } else if path.contains(char::is_control) {
            "contains a control character"
        } else if matches!(path.as_bytes(), [drive, b':'] | [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic())
        {
            "starts with a drive letter"
        } else if path.contains('\\') {
            "contains a backslash"
        } else if path.starts_with('~') {
            "starts with `~`"
        } else if segments().any(|segment| segment == "..") {
            "contains `..`"
        } else {
            let joined: String = segments().flat_map(|segment| ["/", segment]).collect();
            return Ok(if joined.is_empty() { Self::root() } else { Self(joined.into()) });
        };
        let shown = &path[..path.floor_char_boundary(200)];
        let problem =
            format!("The path {shown:?} {fault}. Give a path from the workspace's root, such as /docs/a.md.");
        Err(BackendError::new(BackendErrorKind::InvalidPath, problem))
    }

    /// The path `/`.
    pub fn root() -> Self {
        Self("/".into())
    }

    /// Whether it is `/`.
    pub fn is_root(&self) -> bool {
        self.0 == "/"
    }

    /// The path as text. Only the root ends with a slash.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its last segment, which is empty for the root.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The folder that it is in.
    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.0.rsplit_once('/').filter(|_| !self.is_root())?;
        Some(if parent.is_empty() { Self::root() } else { Self(parent.into()) })
    }

    /// The path of `relative` inside this folder.
    pub fn join(&self, relative: &str) -> BackendResult<Self> {
        let joined = [if self.is_root() { "" } else { self.as_str() }, "/", relative].concat();
        // A search joins every name that it meets, and most need no normalising.
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'/' | b'\\');
        let is_name = !matches!(relative, "" | "." | "..") && relative.bytes().all(is_plain);
        // Each segment takes two bytes at least.
        if is_name && joined.len() <= 2 * MAX_DEPTH { Ok(Self(joined.into())) } else { Self::new(&joined) }
    }

    /// What follows `folder`, without a leading slash, if this is that folder or lies in it.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(folder.as_str())?;
        if folder.is_root() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// Whether this is `folder` or lies in it. Whole segments are compared.
    pub fn starts_with(&self, folder: &Self) -> bool {
        self.relative_to(folder).is_some()
    }

    /// Where this path would be if the folder `from`, which holds it, were at `to`.
    pub fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        Some(match self.relative_to(from)? {
            _ if from == to => self.clone(),
            "" => to.clone(),
            rest => Self(format!("{}{rest}", to.with_slash()).into()),
        })
    }

    /// Where this path is seen when its backend's root is at `mount`.
    pub(super) fn under(&self, mount: &Self) -> Self {
        self.moved(&Self::root(), mount).unwrap_or_else(|| mount.clone())
    }

    /// What the paths inside this folder start with.
    pub(super) fn with_slash(&self) -> String {
        if self.is_root() { "/".to_owned() } else { format!("{self}/") }
    }

    /// The folders around it, outermost first, without the root.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').skip(1).map(|(end, _)| &self.0[..end])
    }

    /// The entry of `folder` on the way to this path.
    pub(super) fn step_from(&self, folder: &Self) -> Option<Self> {
        let next = self.relative_to(folder)?.split('/').next().filter(|next| !next.is_empty())?;
        Some(Self(format!("{}{next}", folder.with_slash()).into()))
    }
}

impl FromStr for VirtualPath {
    type Err = BackendError;

    fn from_str(path: &str) -> BackendResult<Self> {
        Self::new(path)
    }
}

impl TryFrom<String> for VirtualPath {
    type Error = BackendError;

    fn try_from(path: String) -> BackendResult<Self> {
        Self::new(&path)
    }
}

impl AsRef<str> for VirtualPath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for VirtualPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for VirtualPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
