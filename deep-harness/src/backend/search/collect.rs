//! Gathering results within a search's limits, and the searches that need only `ls` and `download`.

use std::collections::VecDeque;

use super::{FileMatches, Grep, GrepMode, MatchedLine, Search};
use crate::backend::BackendErrorKind::NotText;
use crate::backend::page::looks_binary;
use crate::backend::{
    Backend, BackendResult, Entry, EntryKind, Found, MAX_FILE_BYTES, Partial, Scope, VirtualPath,
};

pub(in crate::backend) struct Collector<'a, T> {
    search: &'a Search,
    found: Found<T>,
    room: usize,
}

impl<'a, T: Hit> Collector<'a, T> {
    pub(in crate::backend) fn new(search: &'a Search) -> Self {
        Self { search, found: Found::new(Vec::new()), room: search.max_results() }
    }

    /// Whether to go on. Ask only when there is more to do, because a no marks the results as partial.
    pub(in crate::backend) fn wants_more(&mut self) -> bool {
        if self.found.partial < Some(Partial::Limit) && self.search.is_late() {
            self.found.mark(Partial::Timeout);
        }
        self.found.partial < Some(Partial::Limit)
    }

    pub(in crate::backend) fn add(&mut self, item: T) {
        if self.take_room() {
            self.found.items.push(item);
        }
    }

    /// A failure at the root fails the search, and one below it leaves a gap.
    pub(in crate::backend) fn tolerate<V>(
        &mut self,
        path: &VirtualPath,
        result: BackendResult<V>,
    ) -> BackendResult<Option<V>> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if path == self.search.root() => return Err(error.at(path)),
            Err(error) if error.kind() == NotText => {}
            Err(_) => self.found.mark(Partial::Unreadable),
        }
        Ok(None)
    }

    /// Queues the folders of a listing that are worth entering, and gives its files that the search selects.
    pub(in crate::backend) fn sift(
        &mut self,
        listing: Found<Entry>,
        folders: &mut VecDeque<VirtualPath>,
    ) -> Vec<VirtualPath> {
        self.inherit(listing.partial.map(|_| Partial::Unreadable));
        let mut files = Vec::new();
        for Entry { path, kind, is_link } in listing.items {
            match kind {
                _ if is_link && path != *self.search.root() => {}
                EntryKind::Directory if self.search.enters(&path) => folders.push_back(path),
                EntryKind::File if self.search.selects(&path) => files.push(path),
                _ => {}
            }
        }
        files
    }

    pub(in crate::backend) fn inherit(&mut self, partial: Option<Partial>) {
        self.found.partial = self.found.partial.max(partial);
    }

    #[cfg(feature = "disk")]
    pub(in crate::backend) fn partial(&self) -> Option<Partial> {
        self.found.partial
    }

    pub(in crate::backend) fn finish(mut self) -> Found<T> {
        self.found.items.sort_by(|a, b| a.path().cmp(b.path()));
        self.found
    }

    fn take_room(&mut self) -> bool {
        match self.room.checked_sub(1) {
            Some(room) => self.room = room,
            None => self.found.mark(Partial::Limit),
        }
        self.found.partial != Some(Partial::Limit)
    }
}

impl Collector<'_, FileMatches> {
    /// Adds a match, and says whether to go on in its file.
    pub(in crate::backend) fn add_line(
        &mut self,
        path: &VirtualPath,
        line: MatchedLine,
        mode: GrepMode,
    ) -> bool {
        let is_first = self.found.items.last().is_none_or(|last| last.path != *path);
        if (is_first || mode == GrepMode::Lines) && !self.take_room() {
            return false;
        }
        if is_first {
            self.found.items.push(FileMatches::new(path.clone()));
        }
        if let Some(file) = self.found.items.last_mut() {
            file.count += 1;
            file.lines.extend((mode == GrepMode::Lines).then_some(line));
        }
        mode != GrepMode::Files
    }

    /// Adds as much of another collector's result as there is room for.
    #[cfg(feature = "disk")]
    pub(in crate::backend) fn add_file(&mut self, file: FileMatches) {
        if file.lines.is_empty() {
            return self.add(file);
        }
        for line in file.lines {
            self.add_line(&file.path, line, GrepMode::Lines);
        }
    }

    pub(in crate::backend) fn scan(
        &mut self,
        path: &VirtualPath,
        content: &[u8],
        grep: &Grep,
    ) -> BackendResult<()> {
        if looks_binary(content) {
            return self.tolerate::<()>(path, Err(NotText.into())).map(drop);
        }
        let lines = (1..).zip(content.split_inclusive(|byte| *byte == b'\n'));
        for line in lines.filter_map(|(number, line)| grep.match_line(number, line)) {
            if !self.add_line(path, line, grep.mode()) {
                break;
            }
        }
        Ok(())
    }
}

/// A result of a search.
pub(in crate::backend) trait Hit {
    fn path(&self) -> &VirtualPath;

    /// The same result, for a backend whose root is at `mount`.
    fn mounted_at(self, mount: &VirtualPath) -> Self;

    /// How much of the search's limit it takes.
    fn weight(&self) -> usize {
        1
    }
}

impl Hit for VirtualPath {
    fn path(&self) -> &VirtualPath {
        self
    }

    fn mounted_at(self, mount: &VirtualPath) -> Self {
        self.under(mount)
    }
}

impl Hit for FileMatches {
    fn path(&self) -> &VirtualPath {
        &self.path
    }

    fn mounted_at(self, mount: &VirtualPath) -> Self {
        Self { path: self.path.under(mount), ..self }
    }

    fn weight(&self) -> usize {
        self.lines.len().max(1)
    }
}

/// Breadth first, so that a search which is cut short has the files nearest to its root.
pub(in crate::backend) async fn walk<B: Backend + ?Sized>(
    backend: &B,
    scope: &Scope,
    search: &Search,
) -> BackendResult<Found<VirtualPath>> {
    let (mut found, mut folders) = (Collector::new(search), VecDeque::from([search.root().clone()]));
    while let Some(folder) = folders.pop_front().filter(|_| found.wants_more()) {
        if let Some(listing) = found.tolerate(&folder, backend.ls(scope, &folder).await)? {
            found.sift(listing, &mut folders).into_iter().for_each(|file| found.add(file));
        }
    }
    Ok(found.finish())
}

pub(in crate::backend) async fn grep_files<B: Backend + ?Sized>(
    backend: &B,
    scope: &Scope,
    search: &Search,
    grep: &Grep,
) -> BackendResult<Found<FileMatches>> {
    let files = backend.glob(scope, &search.clone().limit(usize::MAX)).await?;
    let mut found = Collector::new(search);
    for file in &files.items {
        if !found.wants_more() {
            break;
        }
        if let Some(content) = found.tolerate(file, backend.download(scope, file, MAX_FILE_BYTES).await)? {
            found.scan(file, &content, grep)?;
        }
        // A backend in memory never waits, and would keep the thread to itself.
        tokio::task::coop::consume_budget().await;
    }
    found.inherit(files.partial);
    Ok(found.finish())
}
