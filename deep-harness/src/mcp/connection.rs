//! One connection to a server, from its handshake until it is lost.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::HeaderName;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation, PingRequest, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use tokio::time::timeout;

use super::McpServer;
use super::process::Process;
use super::server::Address;
use crate::remote::{client_for, root_cause, sensitive, web_url};

const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    pub service: RunningService<RoleClient, ClientConfig>,
    process: Option<Process>,
    /// A request failed, so the next must first ask whether the server is still there.
    is_in_doubt: AtomicBool,
}

/// A failed handshake.
struct NotOpened {
    why: String,
    /// The server did answer, with an error.
    was_declined: bool,
}

impl From<String> for NotOpened {
    fn from(why: String) -> Self {
        Self { why, was_declined: false }
    }
}

impl Connection {
    /// The older handshake goes first: many servers hang or end on any other first message. One that speaks only
    /// the protocol of 2026-07-28 declines it.
    pub(super) async fn open(server: &McpServer) -> Result<Self, String> {
        let opened = match Self::shake_hands(server, ClientLifecycleMode::Initialize).await {
            Err(first) if first.was_declined => {
                let newer =
                    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                Self::shake_hands(server, newer).await.map_err(|_| first)
            }
            opened => opened,
        };
        opened.map_err(|failure| server.secrets.quote(&failure.why))
    }

    async fn shake_hands(server: &McpServer, lifecycle: ClientLifecycleMode) -> Result<Self, NotOpened> {
        let we = Implementation::new("deepgraph", env!("CARGO_PKG_VERSION"));
        let we = ClientConfig::new(ClientCapabilities::default(), we)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let limit = server.start_timeout;
        let (served, process) = match &server.address {
            Address::Program(program) => {
                let (process, output, input) = Process::start(program, server)?;
                (timeout(limit, we.serve_with_lifecycle((output, input), lifecycle)).await, Some(process))
            }
            Address::Url(url) => {
                let transport = http(url, server)?;
                (timeout(limit, we.serve_with_lifecycle(transport, lifecycle)).await, None)
            }
        };
        let why = match served {
            Ok(Ok(service)) => return Ok(Self { service, process, is_in_doubt: AtomicBool::new(false) }),
            Ok(Err(ClientInitializeError::JsonRpcError(error))) => {
                return Err(NotOpened {
                    why: format!("it declined to connect: {}", error.message),
                    was_declined: true,
                });
            }
            Ok(Err(ClientInitializeError::TransportError { error, .. })) => transport_fault(&error),
            Ok(Err(error)) => error.to_string(),
            Err(_) => {
                format!("it did not answer within {limit:?}; if it is slow to start, raise `start_timeout`")
            }
        };
        Err(with_log(why, process.as_ref()).await.into())
    }

    /// Waits for an answer, or for the server's end. Dropping this tells the server to cancel the request.
    pub(super) async fn ask<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, ServiceError> {
        let ended = async {
            match &self.process {
                Some(process) => process.ended().await,
                None => std::future::pending().await,
            }
        };
        let answer = tokio::select! {
            biased;
            answer = timeout(limit, request) => answer.unwrap_or(Err(ServiceError::Timeout { timeout: limit })),
            () = ended => Err(ServiceError::TransportClosed),
        };
        self.is_in_doubt.fetch_or(answer.is_err(), Ordering::Relaxed);
        answer
    }

    pub(super) async fn is_alive(&self, server: &McpServer) -> bool {
        if self.service.is_transport_closed() || self.process.as_ref().is_some_and(Process::has_ended) {
            return false;
        }
        if !self.is_in_doubt.load(Ordering::Relaxed) {
            return true;
        }
        let ping = self.service.send_request(ClientRequest::PingRequest(PingRequest::default()));
        let is_alive = match self.ask(PING_TIMEOUT.min(server.call_timeout), ping).await {
            Err(ServiceError::McpError(error)) => error.code == ErrorCode::METHOD_NOT_FOUND,
            answer => answer.is_ok(),
        };
        self.is_in_doubt.store(!is_alive, Ordering::Relaxed);
        is_alive
    }

    /// Why a request failed, with what the server wrote about it.
    pub(super) async fn explain(&self, error: ServiceError, server: &McpServer) -> String {
        let why = match error {
            ServiceError::TransportSend(error) => transport_fault(&error),
            ServiceError::TransportClosed => "the connection closed".to_owned(),
            ServiceError::Timeout { timeout } => format!("it did not answer within {timeout:?}"),
            other => other.to_string(),
        };
        server.secrets.quote(&with_log(why, self.process.as_ref()).await)
    }
}

async fn with_log(why: String, process: Option<&Process>) -> String {
    match process {
        Some(process) => process.explain(why).await,
        None => why,
    }
}

fn http(url: &str, server: &McpServer) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let url = web_url(url)?;
    let headers = server.headers.iter().map(|(name, value)| {
        let header = HeaderName::try_from(name).ok().zip(sensitive(value));
        header.ok_or_else(|| format!("the header {name:?} has a character that HTTP does not allow"))
    });
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.collect::<Result<HashMap<_, _>, _>>()?);
    // By default a broken stream is tried for ever, so a dead server would look like a slow one.
    let mut retries = ExponentialBackoff::default();
    (retries.max_times, retries.base_duration) = (Some(3), Duration::from_millis(250));
    config.retry_config = std::sync::Arc::new(retries);
    Ok(StreamableHttpClientTransport::with_client(client_for(&url)?, config))
}

/// The SDK's own text names Rust types, and quotes the URL, which may hold a key.
fn transport_fault(fault: &DynamicTransportError) -> String {
    match fault.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => format!("it cannot be reached ({})", root_cause(error)),
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "it refused the credentials; give a valid token in an `Authorization` header".to_owned()
        }
        _ => fault.error.to_string(),
    }
}
