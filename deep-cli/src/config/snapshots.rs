//! `[snapshots]`.

use std::iter;

use deep_harness::backend::snapshot::SnapshotLimits;

use super::Config;
use super::backend::{Kind, Storage};
use crate::trust::Item;
use crate::{database, terminal};

impl Config {
    /// `None` if there are to be no snapshots. Unless the settings say, there are for any files on disk.
    pub(super) fn snapshot_limits(&self) -> Option<SnapshotLimits> {
        match &self.snapshots {
            Some(switch) => switch.0,
            None => self.has_files_on_disk().then(SnapshotLimits::default),
        }
    }

    /// Snapshots are not encrypted, so beside an encrypted database there are none unless the settings ask for them.
    pub(super) fn may_snapshot(&self, quiet: bool) -> bool {
        let may = self.snapshots.is_some() || !database::has_key();
        if !may && !quiet {
            terminal::note(
                "The database has a key, so there are no snapshots of files, and no undo for them. \
                 To keep them unencrypted, set `snapshots = true`.",
            );
        }
        may
    }

    /// The other limits refuse a change that cannot be kept, so lowering them loses nothing.
    pub(super) fn snapshot_request(&self) -> Option<Item> {
        let scanned =
            |limits: SnapshotLimits| [limits.max_file_bytes, limits.max_files, limits.max_scan_bytes];
        let usual = scanned(SnapshotLimits::default());
        match self.snapshot_limits().map(scanned) {
            None if self.has_files_on_disk() => {
                Some(Item::new("let the agent change files with no snapshot to undo that".into(), ()))
            }
            Some(set) if iter::zip(set, usual).any(|(set, usual)| set < usual) => {
                Some(Item::new("keep less in snapshots than usual, so that less can be undone".into(), set))
            }
            _ => None,
        }
    }

    fn has_files_on_disk(&self) -> bool {
        iter::once(&self.backend).chain(self.routes.values()).any(Storage::is_on_disk)
    }
}

impl super::Settings {
    pub(crate) fn has_files_in_store(&self) -> bool {
        let config = &self.config;
        iter::once(&config.backend).chain(config.routes.values()).any(|storage| storage.kind == Kind::Store)
    }
}
