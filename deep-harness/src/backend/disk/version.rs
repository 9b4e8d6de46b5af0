//! Telling whether a real file or folder has changed.

use std::path::PathBuf;

use cap_std::fs::Metadata;

use super::jail::{Jail, Place};
use super::read;
use crate::backend::BackendErrorKind::{NotDirectory, NotFound};
use crate::backend::{BackendError, BackendResult, MAX_FILE_BYTES, Version, VirtualPath};

pub(super) fn at(jail: &Jail, path: &VirtualPath) -> BackendResult<Version> {
    match jail.locate(path) {
        Err(error) if error.kind() == NotDirectory => Ok(Version::Absent),
        place => of(&place?),
    }
}

/// A file is known by its content. One that is too large for that, and those in a folder, by size and time.
pub(super) fn of(place: &Place) -> BackendResult<Version> {
    let metadata = match place.metadata().map_err(BackendError::from) {
        Err(error) if matches!(error.kind(), NotFound | NotDirectory) => return Ok(Version::Absent),
        metadata => metadata?,
    };
    if !metadata.is_dir() {
        let content = read::whole(place, MAX_FILE_BYTES);
        return Ok(
            content.map_or_else(|_| Version::File(describe(&metadata)), |content| Version::of(&content))
        );
    }
    let (mut descriptions, mut folders) = (Vec::new(), Vec::<PathBuf>::from([place.relative.clone()]));
    while let Some(folder) = folders.pop() {
        for entry in place.dir.read_dir(&folder).into_iter().flatten().flatten() {
            let (path, Ok(metadata)) = (folder.join(entry.file_name()), entry.metadata()) else { continue };
            if metadata.is_dir() {
                folders.push(path);
            } else {
                descriptions.push(format!("{} {}", path.display(), describe(&metadata)));
            }
        }
    }
    Ok(Version::of_folder(descriptions))
}

fn describe(metadata: &Metadata) -> String {
    let since_1970 =
        metadata.modified().ok().and_then(|time| time.into_std().duration_since(std::time::UNIX_EPOCH).ok());
    format!("{} {}", metadata.len(), since_1970.unwrap_or_default().as_nanos())
}
