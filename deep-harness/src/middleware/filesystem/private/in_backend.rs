//! Finding which private files of a backend are an agent's own.
//!
//! Threads of the first release wrote theirs to the backend, where nothing marks their owner. A file is an agent's own
//! if the notice that replaced one of its results names it, or its summary does, directly or through an archive.

use std::collections::BTreeSet;

use deep_models::Message;
use graph_core::{Channels, Map};

use super::{HASH_DIGITS, PrivatePaths};
use crate::MESSAGES;
use crate::backend::BackendErrorKind::{NotDirectory, NotFound};
use crate::backend::{Backend, BackendResult, FileData, Scope, VirtualPath};
use crate::middleware::Summarization;
use crate::middleware::filesystem::eviction::name_start;
use crate::middleware::filesystem::tools::caps_its_results;

pub(super) async fn add_own(
    files: &mut Map<FileData>,
    paths: &PrivatePaths,
    state: &Channels,
    backend: &dyn Backend,
    scope: &Scope,
) -> BackendResult<()> {
    let newest = Summarization::summary(state).and_then(|summary| VirtualPath::new(summary.archive()?).ok());
    let mut wanted: Vec<_> = newest.into_iter().collect();
    for message in state.get(&MESSAGES)? {
        wanted.extend(evicted_to(message, paths));
    }
    let mut seen = BTreeSet::new();
    while let Some(path) = wanted.pop() {
        if !paths.contains(&path) || !seen.insert(path.clone()) {
            continue;
        }
        if !files.contains_key(path.as_str()) {
            match backend.download(scope, &path, u64::MAX).await {
                Ok(bytes) => drop(files.insert(path.as_str(), bytes.into())),
                Err(error) if matches!(error.kind(), NotFound | NotDirectory) => continue,
                Err(error) => return Err(error),
            }
        }
        let archive = files.get(path.as_str()).filter(|_| path.name().ends_with(".md"));
        wanted.extend(archive.and_then(|archive| archive_before(archive.as_text()?, &path)));
    }
    Ok(())
}

/// A file tool's result does not count, since it repeats any path that the model gives.
fn evicted_to(result: &Message, paths: &PrivatePaths) -> Option<VirtualPath> {
    let call_id = result.tool_call_id().filter(|_| !result.tool_name().is_some_and(caps_its_results))?;
    let (text, start) = (result.text(), name_start(call_id));
    paths.folders().find_map(|folder| named_in(&text, folder, &start, ".txt"))
}

fn archive_before(archive: &str, path: &VirtualPath) -> Option<VirtualPath> {
    let (introduction, _) = archive.strip_prefix("## before this\n")?.split_once("<summary>")?;
    named_in(introduction, path.parent()?.as_str(), "", ".md")
}

/// The first path in `text` of the form `{folder}/{start}{hash}{extension}`.
fn named_in(text: &str, folder: &str, start: &str, extension: &str) -> Option<VirtualPath> {
    let prefix = format!("{}/{start}", folder.trim_end_matches('/'));
    let length = prefix.len() + HASH_DIGITS + extension.len();
    let mut named = text.match_indices(&prefix).filter_map(|(at, _)| text.get(at..at + length));
    VirtualPath::new(named.find(|path| path.ends_with(extension))?).ok()
}
