//! Names for checkpoints, which the inspector also uses for branches.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use graph_core::{CheckpointId, ThreadId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Route;
use crate::app::App;
use crate::extract::{Body, Ids};
use crate::reply::{Refusal, Reply};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/threads/{thread_id}/bookmarks", set, "Name a checkpoint, or rename it")
            .takes::<NewBookmark>()
            .gives::<Bookmarks>(),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NewBookmark {
    /// If it is in use, it is moved.
    name: String,
    checkpoint_id: String,
    /// A name to remove, if it stands for the same checkpoint.
    replaces: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Bookmarks {
    /// Each name that the thread now has, with its checkpoint's id.
    bookmarks: BTreeMap<String, String>,
}

async fn set(
    State(app): State<App>,
    Ids(id): Ids<ThreadId>,
    Body(NewBookmark { name, checkpoint_id, replaces }): Body<NewBookmark>,
) -> Reply<Json<Bookmarks>> {
    let naming = async {
        let before = app.thread(&id).await?.bookmarks;
        let checkpoint: CheckpointId = checkpoint_id.parse()?;
        app.archive.bookmark(&id, &name, &checkpoint).await?;
        if let Some(old) = replaces.filter(|old| *old != name && before.get(old) == Some(&checkpoint)) {
            app.archive.remove_bookmark(&id, &old).await?;
        }
        Ok::<_, Refusal>(app.thread(&id).await?.bookmarks)
    };
    let all = app.runs.while_idle(&id, naming).await?;
    Ok(Json(Bookmarks { bookmarks: all.into_iter().map(|(name, at)| (name, at.to_string())).collect() }))
}
