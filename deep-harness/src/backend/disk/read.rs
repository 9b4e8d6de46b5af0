//! Reading, listing and searching real files.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use cap_std::fs::{File, FileType, Metadata, OpenOptions};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};

use super::jail::{Jail, Place};
use crate::backend::BackendErrorKind::{IsDirectory, NotText, SpecialFile};
use crate::backend::page::looks_binary;
use crate::backend::search::{Collector, Hit};
use crate::backend::{
    BackendError, BackendResult, Entry, EntryKind, FileMatches, Found, Grep, MAX_FILE_BYTES,
};
use crate::backend::{Partial, Search, VirtualPath};

/// The most entries that are taken from one folder.
const MAX_ENTRIES: usize = 200_000;

pub(super) fn regular(metadata: Metadata) -> BackendResult<Metadata> {
    match kind_of(metadata.file_type()) {
        EntryKind::File => Ok(metadata),
        EntryKind::Directory => Err(IsDirectory.into()),
        EntryKind::Other => Err(SpecialFile.into()),
    }
}

pub(super) fn open(place: &Place) -> BackendResult<BufReader<File>> {
    // Even opening a device can do something, so look first.
    regular(place.metadata()?)?;
    let mut options = OpenOptions::new();
    // If a pipe has taken the file's place since, opening it must not wait for a writer.
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = place.dir.open_with(&place.relative, options.read(true))?;
    regular(file.metadata()?)?;
    Ok(BufReader::new(file))
}

pub(super) fn whole(place: &Place, max_bytes: u64) -> BackendResult<Vec<u8>> {
    let (file, mut bytes) = (open(place)?, Vec::new());
    // The second test is for a file that grows meanwhile.
    if file.get_ref().metadata()?.len() > max_bytes
        || file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)? as u64 > max_bytes
    {
        return Err(BackendError::too_large(max_bytes));
    }
    Ok(bytes)
}

pub(super) fn ls(jail: &Jail, path: &VirtualPath) -> BackendResult<Found<Entry>> {
    let place = jail.locate(path)?;
    let kind = kind_of(place.metadata()?.file_type());
    if kind != EntryKind::Directory {
        return Ok(Found::new(vec![Entry::new(path.clone(), kind)]));
    }
    let (mut found, mut children) = (Found::new(Vec::new()), place.dir.read_dir(&place.relative)?);
    for child in children.by_ref().take(MAX_ENTRIES) {
        if child.as_ref().is_ok_and(|child| jail.hides(&place.real.join(child.file_name()))) {
            continue;
        }
        let described = child.ok().and_then(|child| {
            let (path, kind) = (path.join(child.file_name().to_str()?).ok()?, child.file_type().ok()?);
            if !kind.is_symlink() {
                return Some(Entry::new(path, kind_of(kind)));
            }
            let target = jail.locate(&path).ok().and_then(|target| target.metadata().ok());
            Some(Entry::link(path, target.map_or(EntryKind::Other, |target| kind_of(target.file_type()))))
        });
        match described {
            Some(entry) => found.items.push(entry),
            None => found.mark(Partial::Unreadable),
        }
    }
    if children.next().is_some() {
        found.mark(Partial::Limit);
    }
    found.items.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

pub(super) fn glob(jail: &Jail, search: &Search) -> BackendResult<Found<VirtualPath>> {
    walk(jail, search, |found, file| {
        found.add(file.clone());
        Ok(())
    })
}

pub(super) fn grep(jail: &Jail, search: &Search, grep: &Grep) -> BackendResult<Found<FileMatches>> {
    if kind_of(jail.locate(search.root())?.metadata()?.file_type()) == EntryKind::Other {
        return Err(SpecialFile.into());
    }
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .heap_limit(Some(MAX_FILE_BYTES as usize))
        .build();
    walk(jail, search, |found, path| {
        let mut file = open(&jail.locate(path)?)?;
        if looks_binary(file.fill_buf()?) {
            return Err(NotText.into());
        }
        let sink = sinks::Bytes(|number, line| {
            Ok(grep.match_line(number, line).is_none_or(|line| found.add_line(path, line, grep.mode())))
        });
        match searcher.search_reader(&grep.matcher, InTime { file, search }, sink) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => found.inherit(Some(Partial::Timeout)),
            searched => searched?,
        }
        Ok(())
    })
}

/// Breadth first, so that a search which is cut short has covered the files nearest to its root.
fn walk<T: Hit>(
    jail: &Jail,
    search: &Search,
    mut visit: impl FnMut(&mut Collector<'_, T>, &VirtualPath) -> BackendResult<()>,
) -> BackendResult<Found<T>> {
    let (mut found, mut folders) = (Collector::new(search), VecDeque::from([search.root().clone()]));
    while let Some(folder) = folders.pop_front().filter(|_| found.wants_more()) {
        let Some(listing) = found.tolerate(&folder, ls(jail, &folder))? else { continue };
        for file in found.sift(listing, &mut folders) {
            if found.wants_more() {
                let visited = visit(&mut found, &file);
                found.tolerate(&file, visited)?;
            }
        }
    }
    Ok(found.finish())
}

/// Stops in the middle of a huge file when a search's time is up.
struct InTime<'a, R> {
    file: R,
    search: &'a Search,
}

impl<R: Read> Read for InTime<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.search.is_late() { Err(io::ErrorKind::TimedOut.into()) } else { self.file.read(buffer) }
    }
}

fn kind_of(kind: FileType) -> EntryKind {
    match (kind.is_file(), kind.is_dir()) {
        (true, _) => EntryKind::File,
        (_, true) => EntryKind::Directory,
        _ => EntryKind::Other,
    }
}
