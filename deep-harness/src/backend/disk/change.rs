//! Writing, editing and deleting real files.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use cap_std::fs::{File, Metadata, OpenOptions};
use parking_lot::{Mutex, MutexGuard};

use super::jail::{Jail, Place};
use super::read;
use crate::backend::BackendErrorKind::{Denied, NotDirectory};
use crate::backend::{BackendError, BackendResult, Edit, MAX_FILE_BYTES, VirtualPath, stripe};

pub(super) fn write(place: &Place, bytes: &[u8]) -> BackendResult<()> {
    let _turn = turn(place);
    replace(place, bytes)
}

pub(super) fn edit(place: &Place, edit: &Edit) -> BackendResult<usize> {
    let _turn = turn(place);
    let (text, count) = edit.apply(&read::whole(place, MAX_FILE_BYTES)?)?;
    replace(place, text.as_bytes()).map(|()| count)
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
fn replace(place: &Place, bytes: &[u8]) -> BackendResult<()> {
    let old = match place.metadata() {
        Ok(old) => Some(read::regular(old)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    // A rename asks only the folder, and would get round this.
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(BackendError::new(Denied, "this file is read-only."));
    }
    place.dir.create_dir_all(place.relative.parent().ok_or(NotDirectory)?)?;

    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let (draft, file) = loop {
        let name = format!(".draft-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
        let draft = place.relative.with_file_name(name);
        match place.dir.open_with(&draft, OpenOptions::new().write(true).create_new(true)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            opened => break (draft, opened?),
        }
    };
    let done = fill(file, old, bytes).and_then(|()| place.dir.rename(&draft, &place.dir, &place.relative));
    Ok(done.inspect_err(|_| drop(place.dir.remove_file(&draft)))?)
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
