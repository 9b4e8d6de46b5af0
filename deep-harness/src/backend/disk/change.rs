//! Writing, editing and deleting real files.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use cap_std::fs::{File, Metadata, OpenOptions};
use parking_lot::{Mutex, MutexGuard};

use super::jail::{Jail, Place};
use super::{read, version};
use crate::backend::BackendErrorKind::{Conflict, Denied, NotDirectory};
use crate::backend::{BackendError, BackendResult, Edit, MAX_FILE_BYTES, Version, VirtualPath, stripe};

/// Each lost attempt means that another process got through, so this many can edit one file at once.
const EDIT_ATTEMPTS: usize = 256;
/// Writers hold a folder's lock only to check and rename. A longer hold is some other program's.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn write(place: &Place, bytes: &[u8], expected: Option<&Version>) -> BackendResult<()> {
    let _turn = turn(place);
    replace(place, bytes, expected)
}

pub(super) fn edit(place: &Place, edit: &Edit) -> BackendResult<usize> {
    let _turn = turn(place);
    for _ in 0..EDIT_ATTEMPTS {
        let content = read::whole(place, MAX_FILE_BYTES)?;
        let (edited, count) = edit.apply(&content)?;
        match replace(place, &edited, Some(&Version::of(&content))) {
            Err(error) if error.kind() == Conflict => {}
            done => return done.map(|()| count),
        }
    }
    Err(Conflict.into())
}

pub(super) fn delete(jail: &Jail, path: &VirtualPath) -> BackendResult<()> {
    let place = jail.locate_entry(path)?;
    let _turn = turn(&place);
    if !place.metadata()?.is_dir() {
        return Ok(place.dir.remove_file(&place.relative)?);
    }
    if jail.root.starts_with(&place.real) || jail.hides_inside(&place.real) {
        return Err(BackendError::root_stays());
    }
    Ok(place.dir.remove_dir_all(&place.relative)?)
}

/// By real path and for the whole process, so it holds across links, and across backends on one folder.
fn turn(place: &Place) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
    stripe(&TURNS, place.real.as_os_str().as_encoded_bytes()).lock()
}

/// Writes a file beside the target and renames it, so that neither a reader nor a crash meets half of it.
fn replace(place: &Place, bytes: &[u8], expected: Option<&Version>) -> BackendResult<()> {
    let old = match place.metadata() {
        Ok(old) => Some(read::regular(old)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    // A rename asks only the folder, and would get round this.
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(BackendError::new(Denied, "this file is read-only."));
    }
    let folder = place.relative.parent().ok_or(NotDirectory)?;
    place.dir.create_dir_all(folder)?;

    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let (draft, file) = loop {
        let name = format!(".draft-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
        let draft = place.relative.with_file_name(name);
        match place.dir.open_with(&draft, OpenOptions::new().write(true).create_new(true)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            opened => break (draft, opened?),
        }
    };
    let done = fill(file, old, bytes).map_err(BackendError::from).and_then(|()| {
        let _lock = lock(place, folder);
        match expected {
            Some(expected) if version::of(place)? != *expected => Err(Conflict.into()),
            _ => Ok(place.dir.rename(&draft, &place.dir, &place.relative)?),
        }
    });
    done.inspect_err(|_| drop(place.dir.remove_file(&draft)))
}

/// Keeps other processes from renaming a file between this one's check and its own rename. The folder is locked
/// because the file is replaced, or not there yet. Where that cannot be done, the check alone has to do.
fn lock(place: &Place, folder: &Path) -> Option<fs::File> {
    let (folder, started) = (place.dir.open(folder).ok()?.into_std(), Instant::now());
    while matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock)) && started.elapsed() < LOCK_PATIENCE
    {
        thread::sleep(Duration::from_millis(1));
    }
    Some(folder)
}

fn fill(mut file: File, old: Option<Metadata>, bytes: &[u8]) -> io::Result<()> {
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use cap_std::fs::MetadataExt;
            // Only a privileged process may give a file away; for any other it stays its own.
            std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid())).ok();
        }
        file.set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.sync_data()
}
