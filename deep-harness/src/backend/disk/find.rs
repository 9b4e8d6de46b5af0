//! Searching real files, by name and by content.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::sync::Arc;
use std::{panic, thread, vec};

use cap_std::fs::Dir;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use parking_lot::Mutex;

use super::jail::{Jail, Place};
use super::read::{self, kind_of};
use crate::backend::BackendErrorKind::SpecialFile;
use crate::backend::encoding::START_BYTES;
use crate::backend::search::{Collector, Hit, Ignores, MAX_IGNORE_BYTES};
use crate::backend::{BackendResult, EntryKind, FileMatches, Found, Grep, MAX_FILE_BYTES};
use crate::backend::{Omission, Partial, Search, VirtualPath};

/// The most files that a thread takes at a time.
const SHARE: usize = 64;
/// A search that ends within this many shares starts no threads.
const SHARES_ALONE: usize = 4;
/// One thread lists at a time, so more would mostly wait.
const MAX_THREADS: usize = 6;

pub(super) fn glob(jail: &Jail, search: &Search, ignores: Ignores) -> BackendResult<Found<VirtualPath>> {
    let mut walk = Walk::new(jail, search, ignores);
    while let Some((_, files)) = walk.next_folder()? {
        for file in files {
            if walk.found.wants_more() {
                walk.found.add(file);
            }
        }
    }
    Ok(walk.found.finish())
}

/// Threads take shares in the walk's order and finish each, so the results do not depend on their timing.
pub(super) fn grep(
    jail: &Jail,
    search: &Search,
    ignores: Ignores,
    grep: &Grep,
) -> BackendResult<Found<FileMatches>> {
    if kind_of(jail.locate(search.root())?.metadata()?.file_type()) == EntryKind::Other {
        return Err(SpecialFile.into());
    }
    let shares = Mutex::new(Shares::new(Walk::new(jail, search, ignores)));
    let work = |most| Scanner::new(search, grep).work(&shares, most);
    if work(SHARES_ALONE)? {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        thread::scope(|scope| {
            // One that cannot start leaves its part to the others.
            let start = |_| thread::Builder::new().spawn_scoped(scope, || work(usize::MAX)).ok();
            let others: Vec<_> = (1..threads).filter_map(start).collect();
            work(usize::MAX)?;
            others
                .into_iter()
                .try_for_each(|other| other.join().unwrap_or_else(|why| panic::resume_unwind(why)).map(drop))
        })?;
    }
    Ok(shares.lock().take_results(search))
}

/// Breadth first, so that a search which is cut short has covered the files nearest to its root.
struct Walk<'a, T> {
    jail: &'a Jail,
    found: Collector<'a, T>,
    folders: VecDeque<VirtualPath>,
}

impl<'a, T: Hit> Walk<'a, T> {
    fn new(jail: &'a Jail, search: &'a Search, ignores: Ignores) -> Self {
        Self {
            jail,
            found: Collector::walking(search, ignores),
            folders: VecDeque::from([search.root().clone()]),
        }
    }

    /// A folder and its files that the search selects. A root that is a file stands for both.
    fn next_folder(&mut self) -> BackendResult<Option<(Place, Vec<VirtualPath>)>> {
        while let Some(folder) = self.folders.pop_front().filter(|_| self.found.wants_more()) {
            let listed = self
                .jail
                .locate(&folder)
                .and_then(|place| Ok((read::list(self.jail, &place, &folder)?, place)));
            if let Some((listing, place)) = self.found.tolerate(&folder, EntryKind::Directory, listed)? {
                let read =
                    |file: &VirtualPath| read::whole(&self.jail.locate(file).ok()?, MAX_IGNORE_BYTES).ok();
                let rules: Vec<_> = Ignores::files(&folder, &listing.items).iter().filter_map(read).collect();
                return Ok(Some((place, self.found.sift(&folder, listing, &rules, &mut self.folders))));
            }
        }
        Ok(None)
    }
}

/// Some files of one folder.
struct Share {
    number: usize,
    folder: Arc<Place>,
    files: Vec<VirtualPath>,
}

/// What the threads of a grep have in common.
struct Shares<'a> {
    walk: Walk<'a, FileMatches>,
    /// What is left of the last folder.
    rest: Option<(Arc<Place>, vec::IntoIter<VirtualPath>)>,
    given: usize,
    results: BTreeMap<usize, Found<FileMatches>>,
    /// How much of the search's limit the results take.
    weight: usize,
}

impl<'a> Shares<'a> {
    fn new(walk: Walk<'a, FileMatches>) -> Self {
        Self { walk, rest: None, given: 0, results: BTreeMap::new(), weight: 0 }
    }

    fn next(&mut self) -> BackendResult<Option<Share>> {
        loop {
            if let Some((folder, files)) = self.rest.as_mut().filter(|(_, files)| files.len() > 0) {
                self.given += 1;
                let (folder, files) = (folder.clone(), files.take(SHARE).collect());
                return Ok(self.walk.found.wants_more().then_some(Share {
                    number: self.given,
                    folder,
                    files,
                }));
            }
            let Some((folder, files)) = self.walk.next_folder()? else { return Ok(None) };
            self.rest = Some((Arc::new(folder), files.into_iter()));
        }
    }

    fn hand_in(&mut self, number: usize, found: Found<FileMatches>, limit: usize) {
        self.weight += found.items.iter().map(Hit::weight).sum::<usize>();
        self.walk.found.inherit(found.partial.max((self.weight > limit).then_some(Partial::Limit)));
        if !found.items.is_empty() || !found.left_out.is_empty() {
            self.results.insert(number, found);
        }
    }

    fn take_results(&mut self, search: &'a Search) -> Found<FileMatches> {
        let mut all = Collector::new(search);
        let results = std::mem::take(&mut self.results);
        results.values().flat_map(|found| found.items.iter().cloned()).for_each(|file| all.add_file(file));
        // Only now, since a collector that is marked as cut short takes no more.
        all.add_gaps_of(self.walk.found.so_far());
        results.values().for_each(|found| all.add_gaps_of(found));
        all.finish()
    }
}

/// One thread's part in a grep.
struct Scanner<'a> {
    search: &'a Search,
    /// A copy, since threads that share a matcher contend for its scratch space.
    grep: Grep,
    searcher: Searcher,
    start: Vec<u8>,
}

impl<'a> Scanner<'a> {
    fn new(search: &'a Search, grep: &Grep) -> Self {
        let searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .heap_limit(Some(MAX_FILE_BYTES as usize))
            .build();
        Self { search, grep: grep.clone(), searcher, start: vec![0; START_BYTES] }
    }

    /// Searches at most `most` shares, and says whether there may be more.
    fn work(&mut self, shares: &Mutex<Shares<'_>>, most: usize) -> BackendResult<bool> {
        for _ in 0..most {
            let Some(Share { number, folder, files }) = shares.lock().next()? else { return Ok(false) };
            // Opened once, so that no file's whole path is resolved again.
            let opened = folder.dir.open_dir(&folder.relative);
            let mut found = Collector::new(self.search);
            for file in &files {
                if found.wants_more() {
                    let scanned = self.scan(&folder, opened.as_ref().ok(), file, &mut found);
                    found.tolerate(file, EntryKind::File, scanned)?;
                }
            }
            shares.lock().hand_in(number, found.finish(), self.search.max_results());
        }
        Ok(true)
    }

    fn scan(
        &mut self,
        place: &Place,
        folder: Option<&Dir>,
        path: &VirtualPath,
        found: &mut Collector<'_, FileMatches>,
    ) -> BackendResult<()> {
        let Self { search, grep, searcher, start } = self;
        let (mut file, size) = match folder {
            _ if path == search.root() => read::open_unbuffered(place)?,
            Some(folder) => read::open_seen(folder, path.name())?,
            None => read::open_seen(&place.dir, place.relative.join(path.name()))?,
        };
        let read = file.read(start)?;
        if !found.is_searchable(path, &start[..read], grep)? {
            return Ok(());
        }
        // As on every backend, the start decides. But a huge data file with a header of text would use up the time.
        let gives_up_at_nul = size > MAX_FILE_BYTES && path != search.root();
        searcher.set_binary_detection(if gives_up_at_nul {
            BinaryDetection::quit(0)
        } else {
            BinaryDetection::none()
        });
        // Most files are whole by now, and need no further call to find their end.
        let rest = InTime { file, search }.take(if read as u64 == size { 0 } else { u64::MAX });
        let sink = Matches { path, grep, found: &mut *found };
        match searcher.search_reader(&grep.matcher, start[..read].chain(rest), sink) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => found.inherit(Some(Partial::Timeout)),
            searched => searched?,
        }
        Ok(())
    }
}

/// Takes the matches of one file.
struct Matches<'a, 'b> {
    path: &'a VirtualPath,
    grep: &'a Grep,
    found: &'a mut Collector<'b, FileMatches>,
}

impl Sink for Matches<'_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        let line = self.grep.match_line(line.line_number().unwrap_or_default(), line.bytes());
        Ok(line.is_none_or(|line| self.found.add_line(self.path, line, self.grep.mode())))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.found.leave_out_file(Omission::Binary, self.path);
        Ok(false)
    }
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
