//! Tells live writers from dead ones.
//!
//! Each checkpointer that can write is an *owner*, and locks a file of its own beside the database. The
//! operating system drops that lock when the process ends, however it ends, so there is no lease to wait out.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher as _, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use super::connect::beside;

pub(super) type OwnerId = i64;

const INFIX: &str = "-owner-";

/// Alive until dropped.
pub(super) struct Owner {
    pub id: OwnerId,
    path: PathBuf,
    _lock: File,
}

impl Owner {
    /// Makes a new owner. Call it in a write transaction, for the sake of [`remove_dead`].
    pub(super) fn register(database: &Path) -> io::Result<Self> {
        let id = RandomState::new().hash_one(std::process::id()).cast_signed();
        let path = lock_path(database, id);
        let lock = File::create_new(&path)?;
        let locked = lock.try_lock();
        let owner = Self { id, path, _lock: lock };
        locked?;
        Ok(owner)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub(super) fn is_alive(database: &Path, owner: OwnerId) -> io::Result<bool> {
    // Shared, so that two who ask at once do not take each other for the owner.
    match File::open(lock_path(database, owner)).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
    }
}

fn lock_path(database: &Path, owner: OwnerId) -> PathBuf {
    beside(database, &format!("{INFIX}{owner:016x}"))
}

/// Removes the files of dead owners.
///
/// Call it in a write transaction, or it could take a file that is new, and not yet locked, for a dead one.
pub(super) fn remove_dead(database: &Path) -> io::Result<()> {
    for file in fs::read_dir(database.parent().unwrap_or(database))?.flatten() {
        let path = file.path();
        let id =
            path.to_string_lossy().rsplit_once(INFIX).and_then(|(_, id)| u64::from_str_radix(id, 16).ok());
        if let Some(owner) = id.map(u64::cast_signed)
            && path == lock_path(database, owner)
            && file.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
            && matches!(is_alive(database, owner), Ok(false))
        {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
