//! The rules of `.gitignore` and its kin. The `ignore` crate matches them, and the backend reads their files.

use std::collections::HashMap;
use std::iter::successors;

use futures::future::join_all;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Search;
use crate::backend::{Backend, Entry, EntryKind, Scope, VirtualPath};

/// A folder's ignore files, each with the entry that shows it in a listing. A later one overrides an earlier.
const FILES: [(&str, EntryKind, &str); 3] = [
    (".git", EntryKind::Directory, ".git/info/exclude"),
    (".gitignore", EntryKind::File, ".gitignore"),
    (".ignore", EntryKind::File, ".ignore"),
];

/// A larger ignore file is not used.
pub(in crate::backend) const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// The rules of the folders that a search has met.
#[derive(Default)]
pub(in crate::backend) struct Ignores(HashMap<VirtualPath, Rules>);

enum Rules {
    /// Those of the folders around a repository do not apply in it.
    Own { patterns: Gitignore, is_repository: bool },
    /// The search points into this ignored folder, so nothing in it is ignored.
    Lifted,
}

/// The rules that apply in one folder, the nearest first.
pub(super) struct Applying<'a>(Vec<(&'a VirtualPath, &'a Gitignore)>);

impl Ignores {
    /// The rules of the folders around a search's root.
    pub(in crate::backend) async fn around<B: Backend + ?Sized>(
        backend: &B,
        scope: &Scope,
        search: &Search,
    ) -> Self {
        let mut ignores = Self::default();
        for folder in successors(search.root().parent(), VirtualPath::parent).collect::<Vec<_>>() {
            let files = FILES.iter().filter_map(|(.., name)| folder.join(name).ok()).collect();
            let contents = Self::read(backend, scope, files).await;
            let is_repository = match folder.join(".git") {
                Ok(git) if !folder.is_root() => backend.exists(scope, &git).await.unwrap_or(false),
                _ => false,
            };
            ignores.add(&folder, &contents, is_repository);
        }
        ignores
    }

    /// The ignore files that a folder with these entries may have.
    pub(in crate::backend) fn files(folder: &VirtualPath, entries: &[Entry]) -> Vec<VirtualPath> {
        let has = |name: &str, kind| {
            entries.iter().any(|entry| entry.kind == kind && !entry.is_link && entry.path.name() == name)
        };
        FILES
            .iter()
            .filter(|(name, kind, _)| has(name, *kind))
            .filter_map(|(.., file)| folder.join(file).ok())
            .collect()
    }

    /// The contents of those that can be read. Without one, a search only covers more.
    pub(in crate::backend) async fn read<B: Backend + ?Sized>(
        backend: &B,
        scope: &Scope,
        files: Vec<VirtualPath>,
    ) -> Vec<Vec<u8>> {
        let reads: Vec<_> =
            files.iter().map(|file| backend.download(scope, file, MAX_IGNORE_BYTES)).collect();
        join_all(reads).await.into_iter().flatten().collect()
    }

    pub(super) fn add(&mut self, folder: &VirtualPath, contents: &[Vec<u8>], is_repository: bool) {
        if contents.is_empty() && !is_repository {
            return;
        }
        let mut builder = GitignoreBuilder::new(".");
        for content in contents {
            // As in Git, a line that is not valid matches nothing.
            encoding_rs::UTF_8.decode(content).0.lines().for_each(|line| drop(builder.add_line(None, line)));
        }
        let patterns = builder.build().unwrap_or_else(|_| Gitignore::empty());
        self.0.entry(folder.clone()).or_insert(Rules::Own { patterns, is_repository });
    }

    /// Lifts all rules in a folder that is ignored, lies in one that is, or has all its content ignored.
    pub(super) fn lift_if_ignored(&mut self, folder: &VirtualPath) {
        let is_ignored = |path: VirtualPath| {
            path.parent().is_some_and(|parent| self.applying_in(&parent).ignore(&path, true))
        };
        if successors(folder.join("any name at all").ok(), VirtualPath::parent).any(is_ignored) {
            self.0.insert(folder.clone(), Rules::Lifted);
        }
    }

    pub(super) fn applying_in(&self, folder: &VirtualPath) -> Applying<'_> {
        let (mut applying, mut is_outside) = (Vec::new(), false);
        let outwards = successors((!self.0.is_empty()).then(|| folder.clone()), VirtualPath::parent);
        for (folder, rules) in outwards.filter_map(|folder| self.0.get_key_value(&folder)) {
            match rules {
                Rules::Lifted => return Applying(Vec::new()),
                Rules::Own { .. } if is_outside => {}
                Rules::Own { patterns, is_repository } => {
                    applying.push((folder, patterns));
                    is_outside = *is_repository;
                }
            }
        }
        Applying(applying)
    }
}

impl Applying<'_> {
    pub(super) fn ignore(&self, path: &VirtualPath, is_folder: bool) -> bool {
        let mut matches = self
            .0
            .iter()
            .filter_map(|(folder, patterns)| Some(patterns.matched(path.relative_to(folder)?, is_folder)));
        matches.find(|matched| !matched.is_none()).is_some_and(|matched| matched.is_ignore())
    }
}
