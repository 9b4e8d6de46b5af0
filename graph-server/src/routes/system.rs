//! What the server says of itself.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Route;
use crate::access::Access;
use crate::app::App;
use crate::graphs::Graphs;
use crate::metrics;
use crate::reply::Reply;
use crate::runs::stopping;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/ok", health, "Check that the server takes runs").gives::<Health>().open(),
        Route::get("/info", info, "Get the server's version and graphs").gives::<Info>(),
        Route::get("/metrics", metrics, "Get Prometheus metrics").gives_text(metrics::CONTENT_TYPE),
        Route::get("/openapi.json", description, "Get this description").gives::<Value>(),
    ]
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    pub ok: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Info {
    version: &'static str,
    /// Only the inspector is served.
    read_only: bool,
    graphs: Vec<String>,
    /// An answer to a question that is not pending is refused.
    strict_resume: bool,
    /// Who asked, on a server that has users.
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<Identity>,
}

#[derive(Serialize, JsonSchema)]
struct Identity {
    id: String,
    is_admin: bool,
}

impl Info {
    pub(super) fn new(graphs: Option<&Graphs>, access: &Access) -> Self {
        let served = graphs.iter().flat_map(|graphs| &graphs.all);
        Self {
            version: env!("CARGO_PKG_VERSION"),
            read_only: graphs.is_none(),
            graphs: served.map(|served| served.name.clone()).collect(),
            strict_resume: true,
            caller: access.owner().map(|id| Identity { id: id.to_owned(), is_admin: access.is_admin() }),
        }
    }
}

/// The OpenAPI document.
#[derive(Clone)]
pub(super) struct Description(pub Bytes);

async fn health(State(app): State<App>) -> Reply<Json<Health>> {
    if app.runs.is_draining() {
        return Err(stopping());
    }
    app.health.check().await.map(|()| Json(Health { ok: true }))
}

async fn info(State(app): State<App>) -> Json<Info> {
    Json(Info::new(Some(&app.graphs), &app.access))
}

async fn metrics(State(app): State<App>) -> Reply<impl IntoResponse> {
    app.access.require_admin()?;
    let (running, waiting) = app.runs.load();
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], app.metrics.render(running, waiting)))
}

async fn description(Extension(Description(document)): Extension<Description>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], document)
}
