//! A worker's metrics, on an address of their own.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::metrics::{self, WorkerMetrics};
use crate::{Error, ErrorKind, Result, connections, server};

/// It needs no key, so it gets few of the files that runs need.
const MAX_CONNECTIONS: usize = 64;

/// Serves until it is dropped.
pub(super) struct Exporter {
    pub address: SocketAddr,
    _stop: DropGuard,
}

impl Exporter {
    pub(super) fn start(address: SocketAddr, counts: Arc<WorkerMetrics>) -> Result<Self> {
        let listener = server::open_listener(address)?;
        let address =
            listener.local_addr().map_err(|error| Error::new(ErrorKind::Bind, error.to_string()))?;
        let show = move || std::future::ready(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], counts.render()));
        let (router, stop) = (Router::new().route("/metrics", get(show)), CancellationToken::new());
        tokio::spawn(connections::serve(listener, None, router, MAX_CONNECTIONS, stop.clone()));
        Ok(Self { address, _stop: stop.drop_guard() })
    }
}
