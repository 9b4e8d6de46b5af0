//! The HTTP routes, a module for each kind of thing.

mod assistant_edits;
mod assistants;
mod batches;
mod bookmarks;
mod commands;
mod crons;
mod follow;
mod list;
mod mcp;
mod new_run;
mod rewind;
mod runs;
mod search;
mod signals;
mod socket;
mod state;
mod store;
mod system;
mod table;
mod thread_events;
mod thread_stream;
mod threads;
mod ttl;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{any, get};
use axum::{Extension, Json, Router};
use graph_core::Checkpointer;

pub(crate) use self::crons::cron_request;
use self::system::{Description, Health, Info};
use self::table::{Route, Table};
use crate::access::{Access, check_named_threads};
use crate::app::App;
use crate::guard::Guard;
use crate::inspector;
use crate::reply::{Refusal, Reply};
use crate::workspace::Workspace;

/// The most that one page of a list holds.
const MAX_PAGE: usize = 1000;

/// Routes of LangGraph's server that this one lacks. A bare 404 would read as an unknown id.
const UNSUPPORTED: &[(&str, &[&str])] = &[(
    "listing subgraphs; draw the graph with `xray`",
    &["/assistants/{assistant_id}/subgraphs", "/assistants/{assistant_id}/subgraphs/{*rest}"],
)];

pub(crate) fn all(app: App, guard: &Arc<Guard>) -> Router {
    let parts = [
        system::routes,
        assistants::routes,
        assistant_edits::routes,
        batches::routes,
        crons::routes,
        mcp::routes,
        threads::routes,
        search::routes,
        state::routes,
        bookmarks::routes,
        rewind::routes,
        runs::routes,
        follow::routes,
        commands::routes,
        thread_events::routes,
        thread_stream::routes,
        signals::routes,
        store::routes,
        socket::routes,
    ];
    let table = Table(parts.iter().flat_map(|routes| routes()).collect());
    let description = Description(table.openapi().to_string().into());
    let (open, mut private) = table.into_routers(&app);
    for &(what, paths) in UNSUPPORTED {
        for path in paths {
            private = private.route(path, any(async move || Refusal::unsupported(what)));
        }
    }
    let data = inspector::data(
        app.checkpointer.clone(),
        Some((app.graphs.clone(), app.records.clone())),
        app.workspace.clone(),
    );
    with_pages(open, private.layer(Extension(description)).merge(data), app.checkpointer.clone(), guard)
}

pub(crate) fn read_only(
    threads: Arc<dyn Checkpointer>,
    workspace: Option<Arc<dyn Workspace>>,
    guard: &Arc<Guard>,
) -> Router {
    let open = Router::new().route("/ok", get(async || Json(Health { ok: true })));
    let info = async |access: Option<Extension<Access>>| {
        Json(Info::new(None, &access.map(|access| access.0).unwrap_or_default()))
    };
    let private = Router::new().route("/info", get(info));
    with_pages(open, private.merge(inspector::data(threads.clone(), None, workspace)), threads, guard)
}

fn with_pages(
    open: Router,
    mut private: Router,
    threads: Arc<dyn Checkpointer>,
    guard: &Arc<Guard>,
) -> Router {
    if guard.has_users() {
        private = private.route_layer(from_fn_with_state(threads, check_named_threads));
    }
    let wrong_method = async || {
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route has no such method; `Allow` lists its own")
    };
    let [open, private] = [open.merge(inspector::pages()), private]
        .map(|routes| routes.method_not_allowed_fallback(wrong_method));
    guard.around(open, private)
}

/// The front page of a server that is not part of another application.
pub(crate) fn standalone(router: Router) -> Router {
    let unknown = async || Refusal::not_found("there is no such route; /openapi.json lists them");
    router.route("/", get(async || Redirect::temporary("inspector"))).fallback(unknown)
}

/// The size of a page, which is 10 unless the client says.
fn page_size(limit: Option<usize>) -> Reply<usize> {
    let too_large = || Refusal::invalid(format!("`limit` can be at most {MAX_PAGE}; ask for more in pages"));
    Some(limit.unwrap_or(10)).filter(|&limit| limit <= MAX_PAGE).ok_or_else(too_large)
}

/// Refuses the first of these options that was given.
fn refuse_any<const N: usize>(options: [(&str, bool); N]) -> Reply<()> {
    options.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(what, _)| Err(Refusal::unsupported(what)))
}
