//! What differs between two snapshots.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::history::{self, Row};
use super::log::{self, Author};
use super::path;
use super::{Actor, FileChange, FileVersion, Snapshot, SnapshotResult, SnapshotStore};

impl SnapshotStore {
    /// The paths that differ between two snapshots, in order. They may be of different workspaces.
    ///
    /// A path that is not scanned, such as an ignored one, shows only when it comes or goes.
    pub fn changes(&self, from: &Snapshot, to: &Snapshot) -> SnapshotResult<Vec<FileChange>> {
        let mut changes = differences(&self.read()?, from, to)?;
        changes.retain(is_certain);
        // A copy of a workspace lacks what was not scanned, though nobody deleted that.
        changes
            .retain(|change| from.log == to.log || change.before.is_scanned() && change.after.is_scanned());
        Ok(changes)
    }

    /// What some authors changed from one snapshot to a later one of the same workspace: for each path, its
    /// versions before their first change and after their last. `by` gets `None` for the user.
    pub fn changes_by(
        &self,
        from: &Snapshot,
        to: &Snapshot,
        by: &dyn Fn(Option<&Actor>) -> bool,
    ) -> SnapshotResult<Vec<FileChange>> {
        let db = self.read()?;
        let log = history::require(&db, from)?;
        if history::require(&db, to)? != log {
            return Err(history::not_found());
        }
        let is_picked = |row: &&Row| by(row.author.actor());
        let mut changes = Vec::new();
        for path in history::paths_between(&db, log, from.position, to.position)? {
            let rows = history::rows_between(&db, log, &path, from.position + 1, to.position)?;
            let (Some(first), Some(last)) = (rows.iter().find(is_picked), rows.iter().rfind(is_picked))
            else {
                continue;
            };
            let before = log::version_at(&db, log, &path, first.position - 1)?;
            if before != last.version && !path.is_empty() {
                let is_outside = rows.iter().filter(is_picked).all(|row| row.author == Author::Outside);
                changes
                    .push(FileChange { is_outside, ..FileChange::new(path, before, last.version.clone()) });
            }
        }
        changes.retain(is_certain);
        Ok(changes)
    }
}

/// Each path whose version differs, if only in whether it is scanned.
pub(super) fn differences(
    db: &Connection,
    from: &Snapshot,
    to: &Snapshot,
) -> SnapshotResult<Vec<FileChange>> {
    let (log, other) = (history::require(db, from)?, history::require(db, to)?);
    let mut changes = Vec::new();
    if log == other {
        let (low, high) = (from.position.min(to.position), from.position.max(to.position));
        for path in history::paths_between(db, log, low, high)? {
            let before = log::version_at(db, log, &path, from.position)?;
            let after = log::version_at(db, log, &path, to.position)?;
            if before != after && !path.is_empty() {
                let rows = history::rows_between(db, log, &path, low + 1, high)?;
                let is_outside = rows.iter().all(|row| row.author == Author::Outside);
                let is_partly_outside = !is_outside && rows.iter().any(|row| row.author == Author::Outside);
                changes.push(FileChange {
                    is_outside,
                    is_partly_outside,
                    ..FileChange::new(path, before, after)
                });
            }
        }
        return Ok(changes);
    }
    let mut old = BTreeMap::new();
    history::each_file(db, log, from.position, |path, version| drop(old.insert(path, version)))?;
    history::each_file(db, other, to.position, |path, after| {
        let before = old.remove(&path).unwrap_or(FileVersion::Absent);
        changes.extend((before != after).then(|| FileChange::new(path, before, after)));
    })?;
    changes.extend(old.into_iter().map(|(path, before)| FileChange::new(path, before, FileVersion::Absent)));
    // Both workspaces share those, whichever has kept them.
    changes.retain(|change| !path::is_beyond(&change.bytes));
    changes.sort_by(|one, other| one.bytes.cmp(&other.bytes));
    Ok(changes)
}

/// A file that only starts or stops being scanned may be just as it was.
fn is_certain(change: &FileChange) -> bool {
    let sides = [&change.before, &change.after];
    sides.iter().all(|side| side.is_scanned()) || sides.contains(&&FileVersion::Absent)
}
