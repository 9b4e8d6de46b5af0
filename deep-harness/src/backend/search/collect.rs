//! Gathering results within a search's limits, and the searches that need only `ls` and `download`.

use std::collections::VecDeque;

use super::{FileMatches, Grep, GrepMode, Ignores, MatchedLine, Search};
use crate::backend::BackendErrorKind::{NotText, TooLarge};
use crate::backend::encoding::{is_binary, is_malformed};
use crate::backend::{
    Backend, BackendResult, Entry, EntryKind, Found, MAX_FILE_BYTES, Omission, Partial, Scope, VirtualPath,
};

pub(in crate::backend) struct Collector<'a, T> {
    search: &'a Search,
    ignores: Ignores,
    found: Found<T>,
    room: usize,
}

impl<'a, T: Hit> Collector<'a, T> {
    pub(in crate::backend) fn new(search: &'a Search) -> Self {
        Self::walking(search, Ignores::default())
    }

    /// For a walk, with the rules from around its root.
    pub(in crate::backend) fn walking(search: &'a Search, ignores: Ignores) -> Self {
        Self { search, ignores, found: Found::new(Vec::new()), room: search.max_results() }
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
        kind: EntryKind,
        result: BackendResult<V>,
    ) -> BackendResult<Option<V>> {
        let reason = match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if path == self.search.root() => return Err(error.at(path)),
            Err(error) if error.kind() == NotText => Omission::Binary,
            Err(error) if error.kind() == TooLarge => Omission::TooLarge,
            Err(_) => Omission::Unreadable,
        };
        self.found.leave_out(reason, Entry::new(path.clone(), kind));
        Ok(None)
    }

    pub(in crate::backend) fn leave_out_file(&mut self, reason: Omission, file: &VirtualPath) {
        self.found.leave_out(reason, Entry::new(file.clone(), EntryKind::File));
    }

    /// Queues the folders of a listing that are worth entering, and gives its files that the search selects.
    /// `ignore_files` has the contents of its [`Ignores::files`].
    pub(in crate::backend) fn sift(
        &mut self,
        folder: &VirtualPath,
        mut listing: Found<Entry>,
        ignore_files: &[Vec<u8>],
        folders: &mut VecDeque<VirtualPath>,
    ) -> Vec<VirtualPath> {
        let Self { search, ignores, found, .. } = self;
        if listing.partial.take().is_some_and(|why| why != Partial::Unreadable || listing.left_out.is_empty())
        {
            found.leave_out(Omission::Unreadable, Entry::new(folder.clone(), EntryKind::Directory));
        }
        found.add_gaps_of(&listing);
        ignores.add(folder, ignore_files, listing.items.iter().any(|entry| entry.path.name() == ".git"));
        if search.points_at(folder, true) {
            ignores.lift_if_ignored(folder);
        }
        let (rules, mut files) = (ignores.applying_in(folder), Vec::new());
        for entry in listing.items {
            let (path, is_folder) = (&entry.path, entry.kind == EntryKind::Directory);
            let is_link = entry.is_link && path != search.root();
            let is_wanted = match entry.kind {
                EntryKind::Directory => search.enters_apart_from_dots(path),
                EntryKind::File => search.selects_apart_from_dots(path),
                // A link that cannot be followed may stand for either.
                _ => is_link && (search.enters_apart_from_dots(path) || search.selects_apart_from_dots(path)),
            };
            if !is_wanted {
                continue;
            }
            if !search.allows_dots(path) {
                found.leave_out(Omission::DotName, entry);
            } else if is_link {
                found.leave_out(Omission::Link, entry);
            } else if search.skips_ignored
                && rules.ignore(path, is_folder)
                && !search.points_at(path, is_folder)
            {
                found.leave_out(Omission::Ignored, entry);
            } else if is_folder {
                folders.push_back(entry.path);
            } else {
                files.push(entry.path);
            }
        }
        files
    }

    pub(in crate::backend) fn add_gaps_of<U>(&mut self, other: &Found<U>) {
        self.found.add_gaps_of(other);
    }

    #[cfg(feature = "disk")]
    pub(in crate::backend) fn inherit(&mut self, partial: Option<Partial>) {
        self.found.partial = self.found.partial.max(partial);
    }

    #[cfg(feature = "disk")]
    pub(in crate::backend) fn so_far(&self) -> &Found<T> {
        &self.found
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

    /// Whether to search a file that starts so. It notes one that cannot be searched, or only in part.
    pub(in crate::backend) fn is_searchable(
        &mut self,
        path: &VirtualPath,
        start: &[u8],
        grep: &Grep,
    ) -> BackendResult<bool> {
        if is_binary(start) {
            return self.tolerate::<()>(path, EntryKind::File, Err(NotText.into())).map(|_| false);
        }
        if !grep.pattern().is_ascii() && is_malformed(start) {
            self.leave_out_file(Omission::Encoding, path);
        }
        Ok(true)
    }

    pub(in crate::backend) fn scan(
        &mut self,
        path: &VirtualPath,
        content: &[u8],
        grep: &Grep,
    ) -> BackendResult<()> {
        if !self.is_searchable(path, content, grep)? {
            return Ok(());
        }
        let text = encoding_rs::UTF_8.decode(content).0;
        let lines = (1..).zip(text.split_inclusive('\n').map(str::as_bytes));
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
    let mut found = Collector::walking(search, Ignores::around(backend, scope, search).await);
    let mut folders = VecDeque::from([search.root().clone()]);
    while let Some(folder) = folders.pop_front().filter(|_| found.wants_more()) {
        if let Some(listing) =
            found.tolerate(&folder, EntryKind::Directory, backend.ls(scope, &folder).await)?
        {
            let rules = Ignores::read(backend, scope, Ignores::files(&folder, &listing.items)).await;
            found.sift(&folder, listing, &rules, &mut folders).into_iter().for_each(|file| found.add(file));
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
        if let Some(content) =
            found.tolerate(file, EntryKind::File, backend.download(scope, file, MAX_FILE_BYTES).await)?
        {
            found.scan(file, &content, grep)?;
        }
        // A backend in memory never waits, and would keep the thread to itself.
        tokio::task::coop::consume_budget().await;
    }
    found.add_gaps_of(&files);
    Ok(found.finish())
}
