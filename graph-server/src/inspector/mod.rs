//! The inspector: a page, and the read-only routes that it draws from. They need no graph's code.
//!
//! The routes serve that page alone, so they may change with any release; `inspector/types.d.ts` is their other
//! side. Ids go in the query, since a thread's can be any text, `..` included.

mod assets;
mod files;
mod history;
mod nested;
mod tails;
mod threads;
mod titles;
mod totals;
mod values;

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{self, MethodRouter};
use graph_core::housekeeping::MessageSearch;
use graph_core::{Archive, Checkpointer, Namespace, StoredValues, ThreadId};
use serde::Deserialize;

pub(crate) use self::assets::pages;
use self::tails::Tails;
use self::titles::Titles;
use self::totals::Totals;
use crate::access::{Access, AsCaller, View, Whole};
use crate::graphs::Graphs;
use crate::records::Records;
use crate::workspace::Workspace;

/// What the page reads, behind the key.
pub(crate) fn data(
    threads: Arc<dyn Checkpointer>,
    served: Option<(Arc<Graphs>, Records)>,
    workspace: Option<Arc<dyn Workspace>>,
) -> Router {
    let (graphs, records) = served.unzip();
    let archive = Archive::new(threads.clone());
    let messages = Arc::new(MessageSearch::new(&archive));
    Router::new()
        .route("/inspector/api/threads", get(threads::list))
        .route("/inspector/api/thread", get(threads::one))
        .route("/inspector/api/runs", get(threads::runs))
        .route("/inspector/api/history", get(history::page))
        .route("/inspector/api/outline", get(history::outline))
        .route("/inspector/api/nested", get(nested::summary))
        .route("/inspector/api/calls", get(nested::calls))
        .route("/inspector/api/periods", get(history::periods))
        .route("/inspector/api/fork", get(values::fork))
        .route("/inspector/api/state", get(values::state))
        .route("/inspector/api/items", get(values::items))
        .route("/inspector/api/entry", get(values::entry))
        .route("/inspector/api/diff", get(values::diff))
        .route("/inspector/api/file-changes", get(files::changes))
        .route("/inspector/api/file-diff", get(files::diff))
        .route("/inspector/api/pending-file", get(files::pending))
        .route_layer(map_response(keep_out_of_caches))
        .with_state(Whole::new(Source {
            threads,
            archive,
            graphs,
            records,
            access: Access::default(),
            workspace,
            messages,
            titles: Arc::default(),
            tails: Arc::default(),
            totals: Arc::default(),
        }))
}

fn get<T: 'static>(handler: impl Handler<T, Source>) -> MethodRouter<Whole<Source>> {
    routing::get(AsCaller(handler))
}

impl View for Source {
    fn narrowed(&self, access: &Access) -> Self {
        let threads = access.threads(&self.threads);
        Self {
            archive: Archive::new(threads.clone()),
            graphs: self.graphs.as_ref().map(|graphs| Arc::new(graphs.on(&threads))),
            workspace: access.workspace(self.workspace.as_ref(), &threads),
            access: access.clone(),
            threads,
            ..self.clone()
        }
    }
}

/// A handler gets its caller's [view](View) of it.
#[derive(Clone)]
struct Source {
    threads: Arc<dyn Checkpointer>,
    archive: Archive,
    /// `None` if the server only reads.
    graphs: Option<Arc<Graphs>>,
    records: Option<Records>,
    access: Access,
    workspace: Option<Arc<dyn Workspace>>,
    /// It answers only among the threads that it is given, so all callers share it.
    messages: Arc<MessageSearch>,
    titles: Arc<Titles>,
    tails: Arc<Tails>,
    totals: Arc<Totals>,
}

impl Source {
    /// What the caller may see of a state. Private channels are for administrators.
    fn shown(&self, mut state: StoredValues) -> StoredValues {
        if !self.access.is_admin() {
            // The page offers a rewind if this names a snapshot.
            state
                .private
                .retain(|name| state.kinds.get(name).is_none_or(|kind| kind.as_str() != "workspace/1"));
            state.remove_private();
        }
        state
    }
}

/// A thread's own graph, or one nested in it.
#[derive(Deserialize)]
struct Place {
    thread: ThreadId,
    #[serde(default)]
    graph: Namespace,
}

async fn keep_out_of_caches(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
