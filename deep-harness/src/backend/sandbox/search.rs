//! Listing and searching a sandbox, many paths to a command. Patterns are matched here, so that they mean what
//! they do on every other backend.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::SandboxBackend;
use super::script::{MAX_PRINTED, STEP_TIME, batch, decode, step_failed};
use crate::backend::BackendErrorKind::{Other, SpecialFile};
use crate::backend::search::{Collector, Ignores};
use crate::backend::{
    BackendResult, Entry, EntryKind, FileMatches, Found, Grep, Omission, Partial, Scope, Search, VirtualPath,
};

const MAX_LISTING_BYTES: usize = 8 << 20;
/// Few enough that a search with a limit fetches little that it does not need.
const FILES_AT_ONCE: usize = 256;

type Listing = BackendResult<Found<Entry>>;

impl SandboxBackend {
    pub(super) async fn list(&self, path: &VirtualPath) -> Listing {
        let listings = self.list_first(&VecDeque::from([path.clone()]), STEP_TIME).await?;
        listings.into_iter().next().unwrap_or_else(|| Err(Other.at(path)))
    }

    /// Breadth first, so that a search which is cut short has the files nearest to its root.
    pub(super) async fn walk(&self, scope: &Scope, search: &Search) -> BackendResult<Found<VirtualPath>> {
        let mut found = Collector::walking(search, Ignores::around(self, scope, search).await);
        let mut folders = VecDeque::from([search.root().clone()]);
        while !folders.is_empty() && found.wants_more() {
            for listing in self.list_first(&folders, time_for(search)).await? {
                let Some(folder) = folders.pop_front() else { break };
                let Some(listing) = found.tolerate(&folder, EntryKind::Directory, listing)? else { continue };
                let is_late = listing.partial == Some(Partial::Timeout);
                let rules = Ignores::read(self, scope, Ignores::files(&folder, &listing.items)).await;
                found
                    .sift(&folder, listing, &rules, &mut folders)
                    .into_iter()
                    .for_each(|file| found.add(file));
                found.inherit(is_late.then_some(Partial::Timeout));
            }
        }
        Ok(found.finish())
    }

    pub(super) async fn find_text(
        &self,
        scope: &Scope,
        search: &Search,
        grep: &Grep,
    ) -> BackendResult<Found<FileMatches>> {
        let files = self.walk(scope, &search.clone().limit(usize::MAX)).await?;
        let root = search.root();
        if files.items.is_empty() && !search.is_late() {
            let is_special = |entry: &Entry| entry.path == *root && entry.kind == EntryKind::Other;
            if self.list(root).await?.items.iter().any(is_special) {
                return Err(SpecialFile.at(root));
            }
        }
        let (mut found, mut rest) = (Collector::new(search), &files.items[..]);
        while !rest.is_empty() && found.wants_more() {
            let (next, later) = rest.split_at(batch(rest, FILES_AT_ONCE).len());
            let mut candidates = self.candidates(next, search, grep).await?;
            while !candidates.is_empty() && found.wants_more() {
                self.scan_first(&mut candidates, &mut found, search, grep).await?;
            }
            rest = later;
        }
        found.add_gaps_of(&files);
        Ok(found.finish())
    }

    /// Lists one or more of the first folders. The last listing may be cut short, and then says so.
    async fn list_first(
        &self,
        folders: &VecDeque<VirtualPath>,
        time: Duration,
    ) -> BackendResult<Vec<Listing>> {
        let limit = MAX_LISTING_BYTES.to_string();
        let step = self.attempt("list", &[vec![&*limit], batch(folders, usize::MAX)].concat(), time).await?;
        if step.exit_code != 0 && !step.timed_out {
            return Err(step_failed(&step));
        }
        let (mut listings, mut listing) = (Vec::new(), Found::new(Vec::new()));
        for record in step.stdout.split_inclusive('\0').filter_map(|record| record.strip_suffix('\0')) {
            let Some(folder) = folders.get(listings.len()) else { break };
            match record.strip_prefix('/').map(str::parse) {
                Some(Ok(0)) => listings.push(Ok(take_sorted(&mut listing))),
                Some(code) => {
                    listing = Found::new(Vec::new());
                    let refusal = code.ok().and_then(|code| self.refusal(code, folder));
                    listings.push(Err(refusal.unwrap_or_else(|| Other.at(folder))));
                }
                None => match entry(folder, record) {
                    Some(entry) => listing.items.push(entry),
                    None => {
                        listing.leave_out(Omission::Name, Entry::new(folder.clone(), EntryKind::Directory))
                    }
                },
            }
        }
        if listings.is_empty() {
            listing.mark(if step.timed_out { Partial::Timeout } else { Partial::Limit });
            listings.push(Ok(take_sorted(&mut listing)));
        }
        Ok(listings)
    }

    /// Those of the files that may match. The sandbox can rule out the others only for literal text.
    async fn candidates(
        &self,
        files: &[VirtualPath],
        search: &Search,
        grep: &Grep,
    ) -> BackendResult<VecDeque<VirtualPath>> {
        let mut candidates: VecDeque<_> = files.iter().cloned().collect();
        if grep.is_regex() || grep.pattern().contains('\0') || files.contains(search.root()) {
            return Ok(candidates);
        }
        let names: Vec<_> = files.iter().map(|file| format!(".{file}")).collect();
        let kind = if grep.pattern().is_ascii() { "ascii" } else { "other" };
        let args: Vec<_> =
            [grep.pattern(), kind].into_iter().chain(names.iter().map(String::as_str)).collect();
        let step = self.attempt("holding", &args, time_for(search)).await?;
        if step.exit_code == 0 {
            let holding: HashSet<_> = step.stdout.lines().filter_map(|name| name.strip_prefix('.')).collect();
            candidates.retain(|file| holding.contains(file.as_str()));
        }
        Ok(candidates)
    }

    /// Fetches, scans and removes one or more of the first files. Of one that is too large, it scans the start.
    async fn scan_first(
        &self,
        files: &mut VecDeque<VirtualPath>,
        found: &mut Collector<'_, FileMatches>,
        search: &Search,
        grep: &Grep,
    ) -> BackendResult<()> {
        let limit = MAX_PRINTED.to_string();
        let args = [vec![&*limit], batch(&*files, FILES_AT_ONCE)].concat();
        let step = self.attempt("contents", &args, time_for(search)).await?;
        if !step.timed_out && (step.exit_code != 0 || step.stdout.is_empty()) {
            return Err(step_failed(&step));
        }
        for (index, record) in step.stdout.split_inclusive(['.', '!']).enumerate() {
            let is_cut = !record.ends_with(['.', '!']);
            let Some(file) = files.pop_front_if(|_| index == 0 || !is_cut) else { break };
            let mut content = decode(record.trim_end_matches(['.', '!']))?;
            if is_cut {
                content.truncate(memchr::memrchr(b'\n', &content).unwrap_or(content.len()));
            }
            found.scan(&file, &content, grep)?;
            if record.ends_with('!') {
                found.leave_out_file(Omission::Unreadable, &file);
            } else if is_cut && !step.timed_out {
                found.leave_out_file(Omission::TooLarge, &file);
            }
        }
        found.inherit(step.timed_out.then_some(Partial::Timeout));
        Ok(())
    }
}

fn time_for(search: &Search) -> Duration {
    search.time_left().unwrap_or(STEP_TIME)
}

fn take_sorted(listing: &mut Found<Entry>) -> Found<Entry> {
    listing.items.sort_by(|a, b| a.path.cmp(&b.path));
    std::mem::replace(listing, Found::new(Vec::new()))
}

/// Nothing, if the name is not UTF-8 or cannot be in a path.
fn entry(folder: &VirtualPath, record: &str) -> Option<Entry> {
    let (letter, name) = record.split_at_checked(1).filter(|_| !record.contains('\u{fffd}'))?;
    let kind = match letter {
        "f" | "F" => EntryKind::File,
        "d" | "D" => EntryKind::Directory,
        _ => EntryKind::Other,
    };
    let path = folder.join(name).ok()?;
    Some(if matches!(letter, "F" | "D" | "O") { Entry::link(path, kind) } else { Entry::new(path, kind) })
}
