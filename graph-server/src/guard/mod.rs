//! What every request passes before it reaches a route.

mod intake;
mod key;
mod site;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};

use self::intake::Intake;
use self::key::Key;
use self::site::Sites;
use crate::access::Access;
use crate::auth::{Authenticator, Credentials, SignIn};
use crate::rate::RateLimit;
use crate::reply::{Refusal, Reply};
use crate::settings::Settings;
use crate::unread::Unread;
use crate::weight;

/// A caller's id is part of the namespace of each item.
const MAX_ID_BYTES: usize = 256;

pub(crate) struct Guard {
    key: Option<Key>,
    authenticator: Option<Authenticator>,
    rate: Option<RateLimit>,
    sites: Sites,
    intake: Intake,
    unread: Arc<Unread>,
}

impl Guard {
    pub(crate) fn new(
        settings: &Settings,
        rate: Option<RateLimit>,
        unread: Arc<Unread>,
    ) -> crate::Result<Arc<Self>> {
        let key = settings.api_key.as_deref().map(Key::new).transpose()?;
        let sites = Sites::new(&settings.hosts, &settings.origins, settings.has_authentication())?;
        let authenticator = settings.authenticator.clone();
        Ok(Arc::new(Self { key, authenticator, rate, sites, intake: Intake::new(settings), unread }))
    }

    pub(crate) fn has_users(&self) -> bool {
        self.authenticator.is_some()
    }

    /// `None` for a client that has the key, or needs none.
    async fn identify(&self, headers: &HeaderMap) -> Reply<Option<Access>> {
        let authenticate = match (&self.key, &self.authenticator) {
            (None, None) => return Ok(None),
            (Some(key), _) if key.is_in(headers) => return Ok(None),
            (_, Some(authenticate)) => authenticate,
            (Some(_), None) => {
                let why = "the API key is missing or wrong; send it as `x-api-key` or as a bearer token";
                return Err(Refusal::new(StatusCode::UNAUTHORIZED, why));
            }
        };
        let caller = authenticate(Credentials(headers.clone())).await?;
        if !(1..=MAX_ID_BYTES).contains(&caller.id.len()) || caller.id.contains(char::is_control) {
            let why = format!("a caller's id must have 1 to {MAX_ID_BYTES} bytes, and no control character");
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        }
        let weight = weight::of_texts(&caller.roles) + weight::of_fields(&caller.details);
        weight::check_small("the caller", weight, "give it fewer roles and details")?;
        if let Some(rate) = &self.rate {
            rate.take(&caller.id).await?;
        }
        Ok(Some(Access::signed_in(caller, SignIn::new(authenticate.clone(), Credentials(headers.clone())))))
    }

    /// Joins the routes that need no key with those that do.
    pub(crate) fn around(self: &Arc<Self>, open: Router, private: Router) -> Router {
        let private = private.layer(from_fn_with_state(self.clone(), check_caller));
        // In this order, so that a path which matches nothing is the private router's.
        open.merge(private).layer(self.sites.cors()).layer(from_fn_with_state(self.clone(), check_site))
    }

    /// Without a key only this machine is served, wherever a user has mounted the router.
    fn check_peer(&self, request: &Request) -> Reply<()> {
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
        if self.key.is_none()
            && !self.has_users()
            && peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback())
        {
            let why = "this server has no API key, so it serves only its own machine";
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        }
        Ok(())
    }
}

async fn check_site(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Reply<Response> {
    guard.check_peer(&request)?;
    guard.sites.check(&request)?;
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

async fn check_caller(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Reply<Response> {
    let (mut parts, body) = request.into_parts();
    site::refuse_embedding(&parts.headers)?;
    let access = guard.identify(&parts.headers).await?;
    if let Some(access) = &access {
        parts.extensions.insert(access.clone());
    }
    let request = Request::from_parts(parts, body);
    guard.unread.room().await?;
    let response = guard.unread.count(guard.intake.pass(request, next).await.into_response());
    let is_stream =
        || response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "text/event-stream");
    Ok(match access.filter(|_| is_stream()) {
        Some(access) => response.map(|body| until_lapse(body, access)),
        None => response,
    })
}

/// Breaks a stream off once its credentials no longer hold, so that its client comes back with new ones.
fn until_lapse(body: Body, access: Access) -> Body {
    let watched = access.clone();
    let lapse = async move { watched.lapse().await };
    let chunks = body.into_data_stream().map_err(io::Error::other).take_until(lapse);
    let error =
        stream::once(async { Err::<Bytes, _>(io::Error::other("the client's credentials have lapsed")) });
    Body::from_stream(chunks.chain(error.filter(move |_| std::future::ready(access.has_lapsed()))))
}
