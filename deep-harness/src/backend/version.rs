use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::BackendErrorKind::{Denied, IsDirectory, NotDirectory, NotFound, SpecialFile, TooLarge};
use super::{Backend, BackendResult, MAX_FILE_BYTES, Scope, VirtualPath};

/// What is at a path, as a short value that changes when that does. Compare only versions from one backend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Version {
    /// Nothing is there.
    Absent,
    /// A file, or anything else that is not a folder.
    File(String),
    /// A folder, with all that is in it.
    Folder(String),
}

impl Version {
    /// For a backend: the version of a file with this content.
    pub fn of(content: &[u8]) -> Self {
        Self::File(format!("{:016x}", xxh3_64(content)))
    }

    /// For a backend: the version of a folder, from a description of each thing in it, in any order.
    pub fn of_folder(descriptions: impl IntoIterator<Item = String>) -> Self {
        let sum = descriptions.into_iter().map(|text| xxh3_64(text.as_bytes())).fold(0, u64::wrapping_add);
        Self::Folder(format!("{sum:016x}"))
    }
}

/// The version by `download` and `ls` alone.
pub(super) async fn by_content<B: Backend + ?Sized>(
    backend: &B,
    scope: &Scope,
    path: &VirtualPath,
) -> BackendResult<Version> {
    let (mut descriptions, mut rest) = (Vec::new(), vec![path.clone()]);
    while let Some(next) = rest.pop() {
        let version = match backend.download(scope, &next, MAX_FILE_BYTES).await {
            Ok(content) => Version::of(&content),
            Err(error) => match error.kind() {
                IsDirectory => {
                    let entries = backend.ls(scope, &next).await?.items.into_iter();
                    rest.extend(
                        entries.filter(|entry| !entry.is_link && entry.path != next).map(|entry| entry.path),
                    );
                    continue;
                }
                NotFound | NotDirectory => Version::Absent,
                Denied | SpecialFile | TooLarge => Version::File(String::new()),
                _ => return Err(error),
            },
        };
        if next == *path {
            return Ok(version);
        }
        descriptions.push(format!("{next} {version:?}"));
    }
    Ok(Version::of_folder(descriptions))
}
