//! What a comparison or a rewind says of each path.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::{FileVersion, path};

/// A file, link or folder that differs between two moments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FileChange {
    /// From the workspace's root, or absolute if it lies beyond that. Control characters, and bytes that are not
    /// UTF-8, are escaped.
    pub path: String,
    /// How it differs.
    pub kind: ChangeKind,
    /// What was there.
    pub before: FileVersion,
    /// What took its place.
    pub after: FileVersion,
    /// Whether it is known to be the user's doing, with no part in it by an agent or a rewind.
    pub is_outside: bool,
    /// Whether the user made a part of it, and an agent or a rewind the rest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partly_outside: bool,
    #[serde(skip)]
    pub(super) bytes: Vec<u8>,
}

/// How a path differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// Nothing was there.
    Added,
    /// It has other content, or is of another type.
    Modified,
    /// Nothing is there.
    Deleted,
    /// Only its permissions differ.
    ModeChanged,
}

/// A path that a rewind changes only if it is forced to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Conflict {
    /// As [`FileChange::path`].
    pub path: String,
    /// Why.
    pub reason: ConflictReason,
}

/// Why a rewind holds back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConflictReason {
    /// The user, or an unrelated thread, changed it too.
    Edited,
    /// It is not known who changed it, as in the middle of a long command or after a kill.
    MaybeEdited,
    /// It is not the agent's, and stands where something must go back.
    InTheWay,
    /// The command that wrote it also removed something that no snapshot has, so it may be that, moved.
    MaybeMoved,
}

/// A path that a rewind does not change, or that a copy lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LeftAlone {
    /// As [`FileChange::path`].
    pub path: String,
    /// Such as `ignored` or `too large`.
    pub reason: String,
    /// Whether the agent is known to have changed it, so that a change of the agent's stays.
    pub was_changed: bool,
}

impl FileChange {
    pub(super) fn new(bytes: Vec<u8>, before: FileVersion, after: FileVersion) -> Self {
        let kind = match (&before, &after) {
            (FileVersion::Absent, _) => ChangeKind::Added,
            (_, FileVersion::Absent) => ChangeKind::Deleted,
            (FileVersion::File { hash: old, .. }, FileVersion::File { hash: new, .. }) if old == new => {
                ChangeKind::ModeChanged
            }
            (FileVersion::Folder { .. }, FileVersion::Folder { .. }) => ChangeKind::ModeChanged,
            _ => ChangeKind::Modified,
        };
        Self {
            path: path::show(&bytes),
            kind,
            before,
            after,
            is_outside: false,
            is_partly_outside: false,
            bytes,
        }
    }

    /// [`path`](Self::path) with nothing escaped.
    pub fn real_path(&self) -> PathBuf {
        path::to_path(path::real(&self.bytes))
    }

    /// Whether it concerns a folder, and no file or link.
    pub fn is_folder(&self) -> bool {
        [&self.before, &self.after]
            .iter()
            .all(|version| matches!(version, FileVersion::Folder { .. } | FileVersion::Absent))
    }
}

impl LeftAlone {
    pub(super) fn new(bytes: &[u8], reason: impl fmt::Display, was_changed: bool) -> Self {
        Self { path: path::show(bytes), reason: reason.to_string(), was_changed }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::ModeChanged => "mode changed",
        })
    }
}

impl fmt::Display for ConflictReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Edited => "was changed by someone else since",
            Self::MaybeEdited => "may have been changed by someone else, as while a long command ran",
            Self::InTheWay => "is not the agent's, and is in the way",
            Self::MaybeMoved => "may be the only copy of an ignored or hidden file that a command moved",
        })
    }
}
