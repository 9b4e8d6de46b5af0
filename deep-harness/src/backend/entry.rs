use serde::{Deserialize, Serialize};

use super::VirtualPath;

/// One item of a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its whole path.
    pub path: VirtualPath,
    /// What it is or, for a link, what it leads to.
    pub kind: EntryKind,
    /// Whether it is a symbolic link.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_link: bool,
}

impl Entry {
    /// An entry that is not a link.
    pub fn new(path: VirtualPath, kind: EntryKind) -> Self {
        Self { path, kind, is_link: false }
    }

    /// A link to something of this kind.
    pub fn link(path: VirtualPath, kind: EntryKind) -> Self {
        Self { path, kind, is_link: true }
    }
}

/// What an [`Entry`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Directory,
    /// A pipe, a socket, a device, or a link that cannot be followed.
    Other,
}

/// The results of a listing or a search, sorted by path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Found<T> {
    /// The results.
    pub items: Vec<T>,
    /// Why there may be more, if there may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial: Option<Partial>,
}

impl<T> Found<T> {
    /// All the results that there are.
    pub fn new(items: Vec<T>) -> Self {
        Self { items, partial: None }
    }

    /// Notes that results may be missing. Of several reasons it keeps the weightiest.
    pub fn mark(&mut self, reason: Partial) {
        self.partial = self.partial.max(Some(reason));
    }
}

/// Why results may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Partial {
    /// Some files or folders could not be read, vanished, or have a name that is not a [`VirtualPath`].
    Unreadable,
    /// There are more results than were asked for.
    Limit,
    /// Time ran out.
    Timeout,
}
