//! Accepting connections, within bounds on their number and on how long a client may keep one waiting.
//!
//! At a bound, those that have waited longest for their clients make way, so a new client is always heard.

mod link;

use std::cmp::Reverse;
use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::header::CONNECTION;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use self::link::{Link, Watched};
use crate::reply::Refusal;

/// Enough for a client of each running run, each waiting run and each WebSocket that the defaults allow.
const MAX_OPEN: usize = 16_384;
/// How many may have no request. Those need no key.
const MAX_WITHOUT_REQUEST: usize = 2048;
/// Bounds a request's line and headers, and what is buffered of a body or a response.
const BUFFER_BYTES: usize = 32 << 10;
/// No connection makes way before it has waited this long.
const LEAST_WAIT: Duration = Duration::from_secs(1);
/// How many make way at once.
const BATCH: usize = 128;
const RETRY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Default)]
struct Counts {
    open: usize,
    /// Those of them that have a request.
    busy: usize,
}

struct Connections {
    router: TowerToHyperService<Router>,
    tls: Option<TlsAcceptor>,
    counts: watch::Sender<Counts>,
    max_open: usize,
    closing: CancellationToken,
}

/// Serves until `closing` is cancelled and the last connection has ended. `files` is how many the process may open.
pub(crate) async fn serve(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    router: Router,
    files: usize,
    closing: CancellationToken,
) {
    // The rest is for the database, and for what nodes open.
    let max_open = MAX_OPEN.min(files - files / 8);
    // Given its state, a router builds its routes once, and not for each request.
    let (router, counts) = (TowerToHyperService::new(router.with_state(())), watch::Sender::default());
    let all = Arc::new(Connections { router, tls: tls.map(TlsAcceptor::from), counts, max_open, closing });
    all.closing.run_until_cancelled(all.accept(listener)).await;
    let _ = all.counts.subscribe().wait_for(|counts| counts.open == 0).await;
}

impl Connections {
    async fn accept(self: &Arc<Self>, listener: TcpListener) {
        let (mut links, mut clock) = (Vec::new(), tokio::time::interval(Duration::from_secs(1)));
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = clock.tick() => {
                    cut_overdue(&mut links);
                    if self.is_crowded() {
                        cut_longest_waiting(&links, true);
                    }
                    continue;
                }
            };
            match accepted {
                Ok((socket, peer)) => {
                    self.make_room(&links).await;
                    // Events are small, and must not wait for the next.
                    let _ = socket.set_nodelay(true);
                    let link = Link::new(self.clone());
                    links.push(Arc::downgrade(&link));
                    self.counts.send_modify(|counts| counts.open += 1);
                    tokio::spawn(self.clone().converse(Watched { socket, link }, peer));
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                // Most likely the rest of the process has used up its files.
                Err(error) => {
                    tracing::warn!(%error, "a connection cannot be accepted");
                    cut_longest_waiting(&links, false);
                    sleep(LEAST_WAIT / 4).await;
                }
            }
        }
    }

    /// Streams can last for ever, so they must leave some connections for health checks and for refusals.
    fn is_crowded(&self) -> bool {
        self.counts.borrow().busy > self.max_open - self.max_open.div_ceil(32)
    }

    async fn make_room(&self, links: &[Weak<Link>]) {
        let has_room =
            |counts: &Counts| counts.open < self.max_open && counts.open - counts.busy < MAX_WITHOUT_REQUEST;
        let mut counts = self.counts.subscribe();
        while !has_room(&counts.borrow()) {
            if !cut_longest_waiting(links, false) && counts.borrow().open >= self.max_open {
                cut_longest_waiting(links, true);
            }
            let _ = timeout(RETRY, counts.wait_for(has_room)).await;
        }
    }

    async fn converse(self: Arc<Self>, socket: Watched, peer: SocketAddr) {
        let (all, link) = (self.clone(), socket.link.clone());
        // The handshake is part of the time that a client has for its first request.
        let socket = match &self.tls {
            None => Either::Left(socket),
            Some(tls) => match self.closing.run_until_cancelled(Box::pin(tls.accept(socket))).await {
                Some(Ok(stream)) => Either::Right(Box::new(stream)),
                _ => return,
            },
        };
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            link.begin_request();
            all.clone().answer(request, link.clone())
        });
        let mut options = http1::Builder::new();
        options.max_buf_size(BUFFER_BYTES).header_read_timeout(None);
        let mut connection = pin!(options.serve_connection(TokioIo::new(socket), service).with_upgrades());
        if self.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        link: Arc<Link>,
    ) -> Result<Response, Infallible> {
        let response = if self.is_crowded() && request.uri().path() != "/ok" {
            ([(CONNECTION, "close")], Refusal::overloaded("open connections")).into_response()
        } else {
            self.router.call(request).await?
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let end = EndOfResponse(link);
        // This adapter keeps the body's length, and is dropped with it.
        Ok(response.map(|body| {
            Body::new(body.map_err(move |error| {
                let _ = &end;
                error
            }))
        }))
    }
}

struct EndOfResponse(Arc<Link>);

impl Drop for EndOfResponse {
    fn drop(&mut self) {
        self.0.end_response();
    }
}

fn cut_overdue(links: &mut Vec<Weak<Link>>) {
    links.retain(|link| link.strong_count() > 0);
    let is_overdue = |link: &Arc<Link>| link.waiting().is_some_and(|(waited, most)| waited > most);
    links.iter().filter_map(Weak::upgrade).filter(is_overdue).for_each(|link| link.cut());
}

/// Among those that have a request, or those that have none. It says whether there were any.
fn cut_longest_waiting(links: &[Weak<Link>], are_busy: bool) -> bool {
    let links = links.iter().filter_map(Weak::upgrade).filter(|link| link.is_busy() == are_busy);
    let mut waiting: Vec<_> = links.filter_map(|link| Some((link.waiting()?.0, link))).collect();
    waiting.sort_unstable_by_key(|(waited, _)| Reverse(*waited));
    waiting.iter().take(BATCH).filter(|(waited, _)| *waited >= LEAST_WAIT).for_each(|(_, link)| link.cut());
    !waiting.is_empty()
}
