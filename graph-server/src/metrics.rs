//! What `/metrics` shows.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::types::RunStatus;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BUCKET_SECONDS: [f64; 9] = [0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0];
const ENDINGS: [(RunStatus, &str); 3] =
    [(RunStatus::Success, "success"), (RunStatus::Error, "error"), (RunStatus::Interrupted, "interrupted")];

/// Every label value is one of ours, so none needs escaping.
type Counters<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    running: Gauge,
    waiting: Gauge,
    endings: [Counter; ENDINGS.len()],
    durations: Histogram,
    requests: Counters<3>,
    webhooks: Counters<1>,
}

impl Default for Metrics {
    fn default() -> Self {
        let (running, waiting, runs, requests): (Gauge, Gauge, Counters<1>, Counters<3>) = Default::default();
        let durations = Histogram::new(BUCKET_SECONDS);
        let mut registry = Registry::with_prefix("deepgraph");
        registry.register("runs_running", "Runs that are running", running.clone());
        registry.register("runs_pending", "Accepted runs that wait", waiting.clone());
        registry.register("runs", "Runs that have ended", runs.clone());
        registry.register("run_duration_seconds", "How long runs ran", durations.clone());
        registry.register("http_requests", "Requests that reached a route", requests.clone());
        let webhooks = Counters::<1>::default();
        registry.register("webhook_attempts", "Attempts to deliver a webhook", webhooks.clone());
        let endings = ENDINGS.map(|(_, name)| runs.get_or_create_owned(&[("status", name.into())]));
        Self { registry, running, waiting, endings, durations, requests, webhooks }
    }
}

impl Metrics {
    pub(crate) fn count_request(&self, method: &str, route: &str, status: StatusCode) {
        let labels = [
            ("method", method.to_ascii_uppercase()),
            ("route", route.into()),
            ("status", status.as_str().into()),
        ];
        self.requests.get_or_create(&labels).inc();
    }

    pub(crate) fn count_webhook(&self, outcome: &str) {
        self.webhooks.get_or_create(&[("outcome", outcome.into())]).inc();
    }

    /// `time` is how long the graph ran, if it did.
    pub(crate) fn count_run(&self, status: RunStatus, time: Option<Duration>) {
        if let Some(index) = ENDINGS.iter().position(|(ending, _)| *ending == status) {
            self.endings[index].inc();
        }
        time.inspect(|time| self.durations.observe(time.as_secs_f64()));
    }

    pub(crate) fn render(&self, running: usize, waiting: usize) -> String {
        self.running.set(running as i64);
        self.waiting.set(waiting as i64);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

/// What one worker of a pool has done. The names differ from a replica's, so that no query counts a run twice.
#[cfg_attr(not(feature = "temporal"), allow(dead_code, reason = "only Temporal starts a worker"))]
pub(crate) struct WorkerMetrics {
    registry: Registry,
    pub(crate) running: Gauge,
    pub(crate) slots: Gauge,
    pub(crate) handed_on: Counter,
    endings: [Counter; ENDINGS.len()],
    durations: Histogram,
}

impl Default for WorkerMetrics {
    fn default() -> Self {
        let (running, slots, handed_on, runs): (Gauge, Gauge, Counter, Counters<1>) = Default::default();
        let durations = Histogram::new(BUCKET_SECONDS);
        let mut registry = Registry::with_prefix("deepgraph_worker");
        registry.register("runs_running", "Runs that this worker has now", running.clone());
        registry.register("slots", "How many runs it takes at once", slots.clone());
        registry.register("runs", "Runs that it has ended", runs.clone());
        registry.register("runs_handed_on", "Runs that it has left for another attempt", handed_on.clone());
        registry.register("run_duration_seconds", "How long the runs that it ended ran", durations.clone());
        let endings = ENDINGS.map(|(_, name)| runs.get_or_create_owned(&[("status", name.into())]));
        Self { registry, running, slots, handed_on, endings, durations }
    }
}

#[cfg_attr(not(feature = "temporal"), allow(dead_code, reason = "only Temporal starts a worker"))]
impl WorkerMetrics {
    pub(crate) fn count_run(&self, status: RunStatus, time: Option<Duration>) {
        if let Some(index) = ENDINGS.iter().position(|(ending, _)| *ending == status) {
            self.endings[index].inc();
        }
        time.inspect(|time| self.durations.observe(time.as_secs_f64()));
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}
