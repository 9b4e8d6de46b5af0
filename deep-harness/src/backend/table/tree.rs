use std::collections::VecDeque;

use graph_core::Map;
use graph_core::reducer::MapEdits;

use super::{FileData, Planned};
use crate::backend::BackendErrorKind::{Conflict, IsDirectory, NotDirectory, NotFound};
use crate::backend::search::{Collector, Ignores, MAX_IGNORE_BYTES};
use crate::backend::{BackendError, BackendResult, Edit, Entry, EntryKind, FileMatches, Found, Grep};
use crate::backend::{MAX_FILE_BYTES, Search, Version, VirtualPath};

/// A table, seen as folders. An operation on one file takes time logarithmic in the number of files.
#[derive(Clone, Debug, Default)]
pub(super) struct Tree(pub Map<FileData>);

impl Tree {
    pub(super) fn has(&self, path: &VirtualPath) -> bool {
        self.0.contains_key(path.as_str()) || self.is_folder(path)
    }

    pub(super) fn content(&self, path: &VirtualPath, max_bytes: u64) -> BackendResult<&[u8]> {
        match self.0.get(path.as_str()).map(FileData::as_bytes) {
            Some(bytes) if bytes.len() as u64 > max_bytes => Err(BackendError::too_large(max_bytes).at(path)),
            Some(bytes) => Ok(bytes),
            None if self.is_folder(path) => Err(IsDirectory.at(path)),
            None => Err(NotFound.at(path)),
        }
    }

    pub(super) fn ls(&self, path: &VirtualPath) -> BackendResult<Found<Entry>> {
        let entry = |(file, _): (VirtualPath, _)| match file.step_from(path) {
            Some(folder) if folder != file => Entry::new(folder, EntryKind::Directory),
            _ => Entry::new(file, EntryKind::File),
        };
        let mut entries: Vec<_> = self.files_at(path)?.into_iter().map(entry).collect();
        entries.dedup();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Found::new(entries))
    }

    pub(super) fn glob(&self, search: &Search, ignores: Ignores) -> BackendResult<Found<VirtualPath>> {
        let (mut found, mut folders) =
            (Collector::walking(search, ignores), VecDeque::from([search.root().clone()]));
        while let Some(folder) = folders.pop_front().filter(|_| found.wants_more()) {
            let listing = self.ls(&folder)?;
            let read = |file: &VirtualPath| self.content(file, MAX_IGNORE_BYTES).map(Vec::from).ok();
            let rules: Vec<_> = Ignores::files(&folder, &listing.items).iter().filter_map(read).collect();
            found.sift(&folder, listing, &rules, &mut folders).into_iter().for_each(|file| found.add(file));
        }
        Ok(found.finish())
    }

    pub(super) async fn grep(
        &self,
        search: &Search,
        ignores: Ignores,
        grep: &Grep,
    ) -> BackendResult<Found<FileMatches>> {
        let (files, mut found) =
            (self.glob(&search.clone().limit(usize::MAX), ignores)?, Collector::new(search));
        for path in &files.items {
            if found.wants_more() {
                found.scan(path, self.content(path, u64::MAX)?, grep)?;
                // Nothing here waits, so it would keep the thread to itself.
                tokio::task::coop::consume_budget().await;
            }
        }
        found.add_gaps_of(&files);
        Ok(found.finish())
    }

    pub(super) fn version(&self, path: &VirtualPath) -> Version {
        match (self.0.get(path.as_str()), self.files_at(path)) {
            (Some(file), _) => Version::of(file.as_bytes()),
            (None, Ok(files)) => Version::of_folder(
                files.iter().map(|(path, file)| format!("{path} {:?}", Version::of(file.as_bytes()))),
            ),
            (None, Err(_)) => Version::Absent,
        }
    }

    pub(super) fn put_if(&self, path: &VirtualPath, data: &FileData, expected: &Version) -> Planned<()> {
        let planned = self.put(path, data)?;
        if self.version(path) == *expected { Ok(planned) } else { Err(Conflict.at(path)) }
    }

    pub(super) fn put(&self, path: &VirtualPath, data: &FileData) -> Planned<()> {
        if !self.0.contains_key(path.as_str()) {
            if self.is_folder(path) {
                return Err(IsDirectory.at(path));
            }
            if path.ancestors().any(|ancestor| self.0.contains_key(ancestor)) {
                return Err(NotDirectory.at(path));
            }
        }
        Ok(((), MapEdits::new().put(path.as_str(), data.clone())))
    }

    pub(super) fn edit(&self, path: &VirtualPath, edit: &Edit) -> Planned<usize> {
        let (edited, count) =
            edit.apply(self.content(path, MAX_FILE_BYTES)?).map_err(|error| error.at(path))?;
        Ok((count, MapEdits::new().put(path.as_str(), edited.into())))
    }

    pub(super) fn delete(&self, path: &VirtualPath) -> Planned<()> {
        if path.is_root() {
            return Err(BackendError::root_stays().at(path));
        }
        let files = self.files_at(path)?;
        Ok(((), files.iter().fold(MapEdits::new(), |edits, (file, _)| edits.remove(file.as_str()))))
    }

    fn is_folder(&self, path: &VirtualPath) -> bool {
        path.is_root() || self.0.with_prefix(&path.with_slash()).next().is_some()
    }

    /// The file at a path, or the files inside it. A key that is not a normal path is out of any tool's reach.
    fn files_at(&self, path: &VirtualPath) -> BackendResult<Vec<(VirtualPath, FileData)>> {
        if !self.has(path) {
            return Err(NotFound.at(path));
        }
        let (prefix, own) = (path.with_slash(), self.0.get(path.as_str()).filter(|_| !path.is_root()));
        let inside = self.0.with_prefix(&prefix).filter_map(|(key, data)| {
            let file = VirtualPath::new(key).ok().filter(|file| *key == file.as_str() && file != path)?;
            Some((file, data.clone()))
        });
        Ok(own.map(|data| (path.clone(), data.clone())).into_iter().chain(inside).collect())
    }
}
