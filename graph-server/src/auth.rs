//! The hook that says who sent a request.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use futures::future::BoxFuture;
use graph_core::Caller;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, sleep_until, timeout};

use crate::reply::Refusal;

pub(crate) type Authenticator =
    Arc<dyn Fn(Credentials) -> BoxFuture<'static, Result<Caller, Denied>> + Send + Sync>;

pub(crate) type Confirmer = Arc<dyn Fn(Caller) -> BoxFuture<'static, Result<Caller, Denied>> + Send + Sync>;

/// How often the credentials of an open stream or socket are checked again, and how long that may take.
const RECHECK: Duration = Duration::from_secs(60);

/// A request's credentials, which its stream or socket must not outlast.
pub(crate) struct SignIn {
    authenticate: Authenticator,
    credentials: Credentials,
    began: Instant,
    has_lapsed: AtomicBool,
}

impl SignIn {
    pub(crate) fn new(authenticate: Authenticator, credentials: Credentials) -> Self {
        Self { authenticate, credentials, began: Instant::now(), has_lapsed: AtomicBool::new(false) }
    }

    /// Ends once they no longer give all that `caller` reaches.
    pub(crate) async fn lapse(&self, caller: &Caller) {
        let mut checked = self.began;
        loop {
            sleep_until(checked + RECHECK).await;
            checked = Instant::now();
            let found = timeout(RECHECK, (self.authenticate)(self.credentials.clone())).await;
            if !matches!(found, Ok(Ok(now)) if now.id == caller.id && (now.is_admin || !caller.is_admin)) {
                self.has_lapsed.store(true, Ordering::Relaxed);
                return;
            }
        }
    }

    pub(crate) fn has_lapsed(&self) -> bool {
        self.has_lapsed.load(Ordering::Relaxed)
    }
}

/// What a request offers to show who sent it. See [`Server::authenticate`](crate::Server::authenticate).
#[derive(Clone)]
pub struct Credentials(pub(crate) HeaderMap);

impl Credentials {
    /// Its keys or tokens: a bearer token, `x-api-key`, and a WebSocket's subprotocol `key.TOKEN`.
    ///
    /// Try each, since LangGraph's clients fill `x-api-key` from the environment unasked.
    pub fn tokens(&self) -> Vec<String> {
        tokens(&self.0)
    }

    /// A header, such as `cookie`, if the request has it and it is ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }
}

/// Shows no header.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

pub(crate) fn tokens(headers: &HeaderMap) -> Vec<String> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = text(header::AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then_some(token.trim()));
    bearer.into_iter().chain(text("x-api-key")).map(str::to_owned).chain(subprotocol(headers)).collect()
}

/// A browser can set no other header on a WebSocket.
fn subprotocol(headers: &HeaderMap) -> Option<String> {
    let lists = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    let key = lists.flat_map(|list| list.split(',')).find_map(|name| name.trim().strip_prefix("key."))?;
    String::from_utf8(percent_decode_str(key).collect()).ok()
}

/// Why a request has no caller. The client gets the text.
#[derive(Clone, Debug)]
pub struct Denied {
    status: StatusCode,
    why: String,
}

impl Denied {
    /// The credentials are missing, wrong or out of date: 401.
    pub fn unknown(why: impl Into<String>) -> Self {
        Self { status: StatusCode::UNAUTHORIZED, why: why.into() }
    }

    /// The request has no key or token that is known: 401, with a text that says how to send one.
    pub fn missing() -> Self {
        Self::unknown("the key or token is missing or wrong; send it as a bearer token or as `x-api-key`")
    }

    /// The user is known, and may not use the server: 403.
    pub fn forbidden(why: impl Into<String>) -> Self {
        Self { status: StatusCode::FORBIDDEN, why: why.into() }
    }

    /// The credentials cannot be checked just now: 503, which clients retry.
    pub fn unavailable(why: impl Into<String>) -> Self {
        Self { status: StatusCode::SERVICE_UNAVAILABLE, why: why.into() }
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)
    }
}

impl std::error::Error for Denied {}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        Self::new(denied.status, denied.why)
    }
}
