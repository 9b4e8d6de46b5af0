//! What every request passes before it reaches a route.

mod key;
mod site;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, timeout, timeout_at};

use self::key::Key;
use self::site::Sites;
use crate::reply::{Refusal, Reply};
use crate::settings::Settings;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// A client that is cut off while it sends sees a broken connection, and not why.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Guard {
    key: Option<Key>,
    sites: Sites,
    max_body_bytes: usize,
}

impl Guard {
    pub(crate) fn new(settings: &Settings) -> crate::Result<Arc<Self>> {
        let key = settings.api_key.as_deref().map(Key::new).transpose()?;
        let sites = Sites::new(&settings.hosts, &settings.origins, key.is_some())?;
        Ok(Arc::new(Self { key, sites, max_body_bytes: settings.max_body_bytes }))
    }

    /// Joins the routes that need no key with those that do.
    pub(crate) fn around(self: &Arc<Self>, open: Router, private: Router) -> Router {
        let private = private.layer(from_fn_with_state(self.clone(), check_caller));
        // In this order, so that a path which matches nothing is the private router's.
        open.merge(private).layer(from_fn_with_state(self.clone(), check_site))
    }

    /// Without a key only this machine is served, wherever a user has mounted the router.
    fn check_peer(&self, request: &Request) -> Reply<()> {
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
        if self.key.is_none() && peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback()) {
            let why = "this server has no API key, so it serves only its own machine";
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        }
        Ok(())
    }

    async fn read(&self, body: Body) -> Reply<Body> {
        if body.is_end_stream() {
            return Ok(body);
        }
        let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
        let too_slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");
        let deadline = Instant::now() + BODY_TIMEOUT;
        while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(too_slow)? {
            let chunk =
                chunk.map_err(|error| Refusal::invalid(format!("the body cannot be read: {error}")))?;
            if whole.len() + chunk.len() > self.max_body_bytes {
                let rest = chunks.try_for_each(|_| std::future::ready(Ok(())));
                let _ = timeout(DISCARD_TIMEOUT, rest).await;
                let why = format!("the body is larger than {} bytes", self.max_body_bytes);
                return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why));
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }
}

async fn check_site(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Reply<Response> {
    guard.check_peer(&request)?;
    let foreign = guard.sites.check(&request)?;
    let mut response = match foreign.as_ref().and_then(|_| site::preflight(&request)) {
        Some(permission) => permission,
        None => next.run(request).await,
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    site::share(headers, foreign);
    Ok(response)
}

async fn check_caller(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Reply<Response> {
    site::refuse_embedding(request.headers())?;
    if let Some(key) = &guard.key {
        key.check(request.headers())?;
    }
    let (parts, body) = request.into_parts();
    let request = Request::from_parts(parts, guard.read(body).await?);
    Ok(next.run(request).await)
}
