//! Rules on which paths the file tools may read and write.

mod pattern;
mod rules;
mod verdict;

use serde::{Deserialize, Serialize};

pub(super) use self::rules::Rules;
pub(super) use self::verdict::{Access, Verdict, View};

/// A rule for the file tools, on absolute globs such as `/private/**` or `/**/*.{key,pem}`.
///
/// Wildcards cover names that start with a dot. A rule that matches a folder covers all that is in it.
/// A call is judged both by the path that it gives and by where links lead from there.
///
/// Its serde form is `{"operations": ["read"], "paths": ["/private/**"], "mode": "deny"}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Permission {
    operations: Vec<FileOperation>,
    paths: Vec<String>,
    #[serde(default)]
    mode: PermissionMode,
}

/// What a [`Permission`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileOperation {
    /// `ls`, `read_file`, `glob` and `grep`. Also `edit_file`, since whether an edit matches tells of the content.
    Read,
    /// `write_file`, `edit_file` and `delete`.
    Write,
}

/// What a [`Permission`] decides, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PermissionMode {
    /// The call runs.
    #[default]
    Allow,
    /// The call waits for approval. A listing or a search does so whenever it could reach such a path.
    Interrupt,
    /// The call fails with `PERMISSION_DENIED`. Listings and searches leave the path out.
    Deny,
}

impl Permission {
    /// A rule with any mode.
    pub fn new(
        mode: PermissionMode,
        operations: impl IntoIterator<Item = FileOperation>,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { operations: operations.into_iter().collect(), paths, mode }
    }

    /// Allows, whatever later rules say.
    pub fn allow(
        operations: impl IntoIterator<Item = FileOperation>,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(PermissionMode::Allow, operations, paths)
    }

    /// Refuses.
    pub fn deny(
        operations: impl IntoIterator<Item = FileOperation>,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(PermissionMode::Deny, operations, paths)
    }

    /// Asks a person.
    pub fn interrupt(
        operations: impl IntoIterator<Item = FileOperation>,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(PermissionMode::Interrupt, operations, paths)
    }
}
