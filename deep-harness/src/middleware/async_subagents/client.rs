//! The requests to one agent's server.

use std::sync::OnceLock;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{AsyncSubAgent, AsyncTaskStatus};
use crate::remote::{Secrets, client_for, root_cause};

/// A thread comes with its whole state.
const MAX_REPLY_BYTES: usize = 64 << 20;
pub(super) const PAGE: usize = 100;

pub(super) struct Client {
    pub agent: AsyncSubAgent,
    /// Made at the first request, since loading TLS roots is slow.
    connection: OnceLock<Result<Connection, String>>,
}

struct Connection {
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    secrets: Secrets,
}

#[derive(Deserialize)]
pub(super) struct Run {
    pub run_id: String,
    pub status: AsyncTaskStatus,
    #[serde(default)]
    pub metadata: Value,
    #[serde(default)]
    pub error: Value,
    #[serde(default)]
    pub multitask_strategy: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Thread {
    pub status: String,
    pub values: Value,
    /// Lists of questions by task.
    pub interrupts: Value,
}

/// Why a request came to nothing. Its text holds no secret.
pub(super) struct Failure {
    pub status: Option<StatusCode>,
    /// Whether another try could succeed.
    pub may_pass: bool,
    pub text: String,
}

pub(super) type Reply<T> = Result<T, Failure>;

impl Failure {
    fn lasting(text: impl Into<String>) -> Self {
        Self { status: None, may_pass: false, text: text.into() }
    }
}

impl Client {
    pub(super) fn new(agent: AsyncSubAgent) -> Self {
        Self { agent, connection: OnceLock::new() }
    }

    pub(super) async fn create_thread(&self, body: Value) -> Reply<()> {
        self.send(Method::POST, &[], &[], Some(body)).await.map(drop)
    }

    pub(super) async fn thread(&self, thread: &str) -> Reply<Thread> {
        self.parse(&self.send(Method::GET, &[thread], &[], None).await?)
    }

    pub(super) async fn create_run(&self, thread: &str, body: Value) -> Reply<Run> {
        self.parse(&self.send(Method::POST, &[thread, "runs"], &[], Some(body)).await?)
    }

    pub(super) async fn run(&self, thread: &str, run: &str) -> Reply<Run> {
        self.parse(&self.send(Method::GET, &[thread, "runs", run], &[], None).await?)
    }

    /// Newest first.
    pub(super) async fn runs(&self, thread: &str, limit: usize) -> Reply<Vec<Run>> {
        self.parse(&self.send(Method::GET, &[thread, "runs"], &[("limit", &limit.to_string())], None).await?)
    }

    pub(super) async fn cancel(&self, thread: &str, run: &str) -> Reply<()> {
        let query = [("wait", "0"), ("action", "interrupt")];
        self.send(Method::POST, &[thread, "runs", run, "cancel"], &query, None).await.map(drop)
    }

    /// The server's words, fit for a message.
    pub(super) fn quote(&self, text: &str) -> String {
        self.connect().map_or(&self.agent.secrets, |connection| &connection.secrets).quote(text)
    }

    fn connect(&self) -> Reply<&Connection> {
        let connection = self.connection.get_or_init(|| {
            let ((url, headers), mut secrets) = (self.agent.check()?, self.agent.secrets.clone());
            secrets.add_url(&url);
            self.agent.headers.iter().for_each(|(_, value)| secrets.add(value));
            Ok(Connection { http: client_for(&url)?, url, headers, secrets })
        });
        connection.as_ref().map_err(Failure::lasting)
    }

    /// `path` is below `/threads`.
    async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Reply<Vec<u8>> {
        let Connection { http, url, headers, .. } = self.connect()?;
        let mut url = url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("threads").extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = http.request(method, url).headers(headers.clone()).timeout(self.agent.timeout);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }

        let lost = |error: reqwest::Error| {
            let why = if error.is_timeout() {
                "it took too long".to_owned()
            } else {
                self.quote(&root_cause(&error))
            };
            Failure { status: None, may_pass: true, text: format!("its server did not answer ({why})") }
        };
        let (mut response, mut bytes) = (request.send().await.map_err(lost)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Failure::lasting(format!(
                    "its server's reply is over {} MiB",
                    MAX_REPLY_BYTES >> 20
                )));
            }
            bytes.extend_from_slice(&chunk);
        }
        match response.status() {
            status if status.is_success() => Ok(bytes),
            status => Err(Failure {
                status: Some(status),
                may_pass: status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
                text: format!(
                    "its server answered {status}: {}",
                    self.quote(&String::from_utf8_lossy(&bytes))
                ),
            }),
        }
    }

    fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Reply<T> {
        serde_json::from_slice(reply).map_err(|why| {
            Failure::lasting(format!(
                "its server's reply is not in LangGraph's form ({})",
                self.quote(&why.to_string())
            ))
        })
    }
}
