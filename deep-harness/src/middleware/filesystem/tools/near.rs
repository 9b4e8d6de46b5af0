//! The name that a model meant, when it gives one that is not there.

use graph_core::NodeResult;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::call::{Call, failure};
use crate::backend::BackendErrorKind::NotFound;
use crate::backend::{BackendError, BackendResult, VirtualPath};
use crate::middleware::filesystem::permissions::View;

/// Longer than any name on a disk. Comparing two takes time by the product of their lengths.
const MAX_NAME_BYTES: usize = 255;

/// The result of an operation on `path`. If that is missing, the error gives a similar one that this call may see.
pub(super) async fn or_similar<T>(
    call: &Call,
    path: &VirtualPath,
    result: BackendResult<T>,
) -> NodeResult<T> {
    match result {
        Err(error) if error.kind() == NotFound => {
            Err(failure(similar(call, path).await.map_or(error, |near| {
                let problem =
                    format!("no such file or folder. If you mean this one, copy its name exactly: {near}");
                BackendError::new(NotFound, problem).at(path)
            })))
        }
        result => result.map_err(failure),
    }
}

async fn similar(call: &Call, path: &VirtualPath) -> Option<VirtualPath> {
    let mut found = VirtualPath::root();
    for name in path.as_str().split('/').skip(1) {
        let exact = found.join(name).ok()?;
        found =
            if call.files.exists(&exact).await.ok()? { exact } else { nearest(call, &found, name).await? };
    }
    // A name after a corrected one was only seen to exist.
    let view = unapproved_view(call, &found.parent()?).await?;
    let entry = call.files.ls(&view.root).await.ok()?.items.into_iter().find(|entry| entry.path == found)?;
    (found != *path && view.shows_entry(&call.files, &entry).await).then_some(found)
}

async fn nearest(call: &Call, folder: &VirtualPath, name: &str) -> Option<VirtualPath> {
    let view = unapproved_view(call, folder).await.filter(|_| name.len() <= MAX_NAME_BYTES)?;
    let (wanted, entries) = (folded(name), call.files.ls(folder).await.ok()?.items);
    let most = (wanted.chars().count() / 4).min(3);
    let rank = |other: &str| {
        let other_folded = folded(other);
        let is_close = other_folded.len().abs_diff(wanted.len()) <= most * 4;
        let distance =
            is_close.then(|| strsim::osa_distance(&wanted, &other_folded)).filter(|edits| *edits <= most);
        distance.or_else(|| (stem(other) == stem(name)).then_some(most + 1))
    };
    let mut ranked: Vec<_> =
        entries.iter().filter_map(|entry| Some((rank(entry.path.name())?, entry))).collect();
    ranked.sort_by_key(|(distance, _)| *distance);
    for (_, entry) in ranked {
        if view.shows_entry(&call.files, entry).await {
            return Some(entry.path.clone());
        }
    }
    None
}

/// An approval was for the path that the call gave, and not for those beside it.
async fn unapproved_view(call: &Call, folder: &VirtualPath) -> Option<View> {
    Some(View { approved: false, ..call.view(Some(folder.as_str())).await.ok()? })
}

/// Without what is hard to see or to type: letter case, accents, and the kind of a space, a quote or a dash.
fn folded(name: &str) -> String {
    let letters = name.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase);
    letters.map(|c| if c.is_alphanumeric() { c } else { ' ' }).collect()
}

fn stem(name: &str) -> &str {
    name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(name)
}
