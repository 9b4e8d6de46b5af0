//! What changed in the files on disk, and what they hold, as the server's [`Workspace`] tells it.

use axum::Json;
use axum::extract::State;
use graph_core::{CheckpointId, StoredValues, ThreadId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Place, Source, history, values};
use crate::extract::Params;
use crate::reply::{Refusal, Reply};
use crate::workspace::{CANNOT_READ, ThreadCheckpoint, Workspace, refusal};

const MOST_FILES: usize = 200;

#[derive(Deserialize)]
pub(super) struct Between {
    thread: ThreadId,
    /// The thread of `from`, if that is another.
    from_thread: Option<ThreadId>,
    from: CheckpointId,
    to: CheckpointId,
    /// The file to compare or, in a list, text that the paths must hold.
    #[serde(default)]
    path: String,
}

impl Between {
    fn ends(&self) -> (ThreadCheckpoint<'_>, ThreadCheckpoint<'_>) {
        ((self.from_thread.as_ref().unwrap_or(&self.thread), &self.from), (&self.thread, &self.to))
    }
}

fn workspace(source: &Source) -> Reply<&dyn Workspace> {
    source.workspace.as_deref().ok_or_else(|| Refusal::not_found("this server has no snapshots of files"))
}

/// Null if either checkpoint has no snapshot.
pub(super) async fn changes(
    State(source): State<Source>,
    Params(asked): Params<Between>,
) -> Reply<Json<Value>> {
    let (from, to) = asked.ends();
    let Value::Array(mut changes) = workspace(&source)?.changes(from, to).await.map_err(refusal)? else {
        return Ok(Json(Value::Null));
    };
    let total = changes.len();
    changes.retain(|change| change["path"].as_str().is_some_and(|path| path.contains(&asked.path)));
    let matching = changes.len();
    changes.truncate(MOST_FILES);
    Ok(Json(json!({ "changes": changes, "matching": matching, "total": total })))
}

pub(super) async fn diff(State(source): State<Source>, Params(asked): Params<Between>) -> Reply<Json<Value>> {
    let (from, to) = asked.ends();
    match workspace(&source)?.diff(from, to, &asked.path).await.map_err(refusal)? {
        Value::Null => {
            Err(Refusal::not_found(format!("`{}` does not differ between these checkpoints", asked.path)))
        }
        diff => Ok(Json(diff)),
    }
}

#[derive(Deserialize)]
pub(super) struct File {
    path: String,
}

/// The text of a file that a pending call would change, null for a new file, or the problem with reading it.
pub(super) async fn pending(
    State(source): State<Source>,
    Params(place): Params<Place>,
    Params(File { path }): Params<File>,
) -> Reply<Json<Value>> {
    let newest =
        history::newest(&source.archive, &place).await?.ok_or_else(|| history::no_checkpoint(&place))?;
    let state = source.archive.state_at(&place.thread, &newest.id).await?.state;
    if let Some(text) = file_in(source.shown(state), &path) {
        return Ok(Json(json!({ "text": text })));
    }
    let Some(workspace) = &source.workspace else { return Ok(Json(json!({ "problem": CANNOT_READ }))) };
    Ok(Json(match workspace.read_pending(&place.thread, &place.graph, &path).await {
        Ok(text) => json!({ "text": text }),
        Err(error) => json!({ "problem": error.to_string() }),
    }))
}

fn file_in(state: StoredValues, path: &str) -> Option<String> {
    let mut channels = state.kinds.iter().filter(|(_, kind)| kind.as_str() == values::FILES);
    channels.find_map(|(name, _)| state.values.get(name)?.get(path)?.as_str().map(str::to_owned))
}
