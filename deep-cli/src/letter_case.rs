//! Files that macOS and Windows would find, but Linux does not.

use std::path::Path;

/// What to tell the user if `path` is missing, but is there with its name in another letter case.
pub(crate) fn misnamed(path: &Path) -> Option<String> {
    if path.symlink_metadata().is_ok() {
        return None;
    }
    let name = path.file_name()?;
    let files = path.parent()?.read_dir().ok()?.flatten();
    let other = files
        .filter(|file| file.file_name().eq_ignore_ascii_case(name))
        .map(|file| file.path())
        .find(|file| file.is_file())?;
    Some(format!(
        "{} is not read, since letter case counts; rename it to {}",
        other.display(),
        name.display()
    ))
}
