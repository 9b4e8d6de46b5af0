//! Giving each handler its caller's view of the server, and nothing else.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, RawPathParams, Request, State};
use axum::handler::Handler;
use axum::middleware::Next;
use axum::response::Response;
use graph_core::{Checkpointer, ThreadId};

use super::Access;
use crate::reply::Reply;

/// The parameters of a path or a query that name a thread.
const THREAD_PARAMETERS: [&str; 3] = ["thread_id", "thread", "from_thread"];

/// What handlers share, which can be narrowed to what one caller reaches.
pub(crate) trait View: Clone + Send + Sync + 'static {
    fn narrowed(&self, access: &Access) -> Self;
}

/// A router's state. No handler can take it, so a route that is not made with [`AsCaller`] does not compile.
#[derive(Clone)]
pub(crate) struct Whole<S>(S);

impl<S> Whole<S> {
    pub(crate) fn new(state: S) -> Self {
        Self(state)
    }
}

/// A handler whose `State` is its caller's view.
#[derive(Clone)]
pub(crate) struct AsCaller<H>(pub H);

impl<H: Handler<T, S>, T, S: View> Handler<T, Whole<S>> for AsCaller<H> {
    type Future = H::Future;

    fn call(self, request: Request, Whole(whole): Whole<S>) -> H::Future {
        let view = match request.extensions().get::<Access>() {
            Some(access) => whole.narrowed(access),
            None => whole,
        };
        self.0.call(request, view)
    }
}

/// Answers 404 if the address names another's thread. The views hide it anyway, but some routes answer an unknown
/// thread with an empty list or an error in the body.
pub(crate) async fn check_named_threads(
    State(all): State<Arc<dyn Checkpointer>>,
    request: Request,
    next: Next,
) -> Reply<Response> {
    let Some(access) = request.extensions().get::<Access>().filter(|access| !access.is_admin()).cloned()
    else {
        return Ok(next.run(request).await);
    };
    let (mut parts, body) = request.into_parts();
    let mut pairs =
        Query::<Vec<(String, String)>>::try_from_uri(&parts.uri).map_or(Vec::new(), |query| query.0);
    if let Ok(path) = RawPathParams::from_request_parts(&mut parts, &()).await {
        pairs.extend(path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    for parameter in THREAD_PARAMETERS {
        // A handler refuses a parameter that is repeated, so one read for each is enough.
        let named =
            pairs.iter().rfind(|(name, _)| name == parameter).map(|(_, id)| ThreadId::from(id.as_str()));
        if let Some(thread) = named {
            access.check(all.thread(&thread).await?.as_ref())?;
        }
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}
