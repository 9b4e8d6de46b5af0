//! Counters, in Prometheus's text format. Every label value is one of ours, so none needs escaping.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;

use crate::runs::RunStatus;

const BUCKET_SECONDS: [f64; 9] = [0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0];
const ENDINGS: [(RunStatus, &str); 3] =
    [(RunStatus::Success, "success"), (RunStatus::Error, "error"), (RunStatus::Interrupted, "interrupted")];

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    /// By method, route and status.
    requests: BTreeMap<(&'static str, &'static str, u16), u64>,
    endings: [u64; ENDINGS.len()],
    buckets: [u64; BUCKET_SECONDS.len()],
    timed: u64,
    seconds: f64,
}

impl Metrics {
    pub(crate) fn count_request(&self, method: &'static str, route: &'static str, status: StatusCode) {
        *self.0.lock().requests.entry((method, route, status.as_u16())).or_default() += 1;
    }

    pub(crate) fn count_run(&self, status: RunStatus) {
        if let Some(index) = ENDINGS.iter().position(|(ending, _)| *ending == status) {
            self.0.lock().endings[index] += 1;
        }
    }

    pub(crate) fn time_run(&self, time: Duration) {
        let (mut counts, seconds) = (self.0.lock(), time.as_secs_f64());
        (counts.timed, counts.seconds) = (counts.timed + 1, counts.seconds + seconds);
        let buckets = counts.buckets.iter_mut().zip(BUCKET_SECONDS);
        buckets.filter(|(_, bound)| seconds <= *bound).for_each(|(count, _)| *count += 1);
    }

    pub(crate) fn render(&self, running: usize, waiting: usize) -> String {
        let counts = self.0.lock();
        let requests = counts.requests.iter().map(|((method, route, status), count)| {
            let method = method.to_ascii_uppercase();
            format!(r#"{{method="{method}",route="{route}",status="{status}"}} {count}"#)
        });
        let endings = ENDINGS
            .iter()
            .zip(counts.endings)
            .map(|((_, name), count)| format!(r#"{{status="{name}"}} {count}"#));
        let buckets = BUCKET_SECONDS
            .iter()
            .zip(counts.buckets)
            .map(|(bound, count)| format!(r#"_bucket{{le="{bound}"}} {count}"#));
        let totals = [
            format!(r#"_bucket{{le="+Inf"}} {}"#, counts.timed),
            format!("_sum {}", counts.seconds),
            format!("_count {}", counts.timed),
        ];
        [
            family("runs_running", "gauge", "Runs that are running.", [format!(" {running}")]),
            family("runs_pending", "gauge", "Accepted runs that wait.", [format!(" {waiting}")]),
            family("runs_total", "counter", "Runs that have ended.", endings),
            family("run_duration_seconds", "histogram", "How long runs ran.", buckets.chain(totals)),
            family("http_requests_total", "counter", "Requests that reached a route.", requests),
        ]
        .concat()
    }
}

/// Each sample is what follows the metric's name on its line.
fn family(name: &str, kind: &str, help: &str, samples: impl IntoIterator<Item = String>) -> String {
    let head = format!("# HELP deepgraph_{name} {help}\n# TYPE deepgraph_{name} {kind}\n");
    samples.into_iter().fold(head, |text, sample| text + &format!("deepgraph_{name}{sample}\n"))
}
