//! What the builder collects.

use std::time::Duration;

use crate::auth::{Authenticator, Confirmer};
use crate::rate::Rate;
use crate::{Error, Result};

/// How often a run may die with its process, unless that is set.
pub(crate) const MAX_ATTEMPTS: u32 = 10;

const BODY_BYTES: usize = 8 << 20;
const STREAM_BUFFER_BYTES: usize = 8 << 20;

pub(crate) type ErrorCodes = fn(&graph_core::Error) -> Option<&str>;

#[derive(Clone)]
pub(crate) struct Settings {
    pub api_key: Option<String>,
    pub authenticator: Option<Authenticator>,
    pub confirmer: Option<Confirmer>,
    pub user_requests: Option<Rate>,
    pub user_runs: Option<Rate>,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    pub max_body_bytes: usize,
    pub max_running: usize,
    pub max_queued: usize,
    pub max_sockets: usize,
    pub max_attempts: u32,
    pub stream_buffer_bytes: usize,
    pub grace: Duration,
    pub error_codes: Option<ErrorCodes>,
    pub webhook_secrets: Vec<String>,
    pub webhook_hosts: Vec<String>,
    pub thread_ttl: Option<Duration>,
    /// By the name of their graph.
    pub descriptions: Vec<(String, String)>,
}

impl Settings {
    /// Whether a client must show who it is, so that other machines may be served.
    pub(crate) fn has_authentication(&self) -> bool {
        self.api_key.is_some() || self.authenticator.is_some()
    }

    /// The most that one body, and all large ones together, may [weigh](crate::weight).
    pub(crate) fn max_body_weight(&self) -> usize {
        self.max_body_bytes.max(BODY_BYTES).saturating_mul(8)
    }

    /// The most that a single server's unfinished runs may weigh.
    pub(crate) fn max_queue_weight(&self) -> usize {
        self.max_body_weight().saturating_mul(3)
    }

    pub(crate) fn max_unread_bytes(&self) -> usize {
        self.stream_buffer_bytes.max(STREAM_BUFFER_BYTES).saturating_mul(16)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.thread_ttl.is_some_and(|ttl| ttl.is_zero()) {
            return Err(Error::settings(
                "`thread_ttl` must be above 0; leave it out to keep threads for ever",
            ));
        }
        for rate in self.user_requests.iter().chain(&self.user_runs) {
            if self.authenticator.is_none() || rate.period < Duration::from_secs(1) {
                let why = "a limit for each user needs `authenticate`, and a period of at least a second";
                return Err(Error::settings(why));
            }
        }
        let zeros = [("max_running", self.max_running == 0), ("max_attempts", self.max_attempts == 0)];
        match zeros.iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(Error::settings(format!("`{name}` must be at least 1"))),
            None => Ok(()),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            api_key: None,
            authenticator: None,
            confirmer: None,
            user_requests: None,
            user_runs: None,
            hosts: Vec::new(),
            origins: Vec::new(),
            max_body_bytes: BODY_BYTES,
            max_running: 2_000,
            max_queued: 10_000,
            max_sockets: 2_000,
            max_attempts: MAX_ATTEMPTS,
            stream_buffer_bytes: STREAM_BUFFER_BYTES,
            // Within the 30 s after which Kubernetes kills a process.
            grace: Duration::from_secs(25),
            error_codes: None,
            webhook_secrets: Vec::new(),
            webhook_hosts: Vec::new(),
            thread_ttl: None,
            descriptions: Vec::new(),
        }
    }
}
