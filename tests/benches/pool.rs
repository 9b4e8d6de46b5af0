//! Runs a second on one worker and on three, with a model that sleeps. It fails if three give less than 2.5 times as many.
//!
//! `tests/services.sh cargo bench -p tests --features services --bench pool --profile dev`
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../graph-server/tests/it/support/client.rs"]
mod client;
#[path = "../it/services/pool.rs"]
mod pool;

use std::process::ExitCode;
use std::time::Instant;

use futures::{StreamExt, stream};
use serde_json::json;

/// Few, so that slots are the limit and not the processors of a machine that runs the whole pool.
const SLOTS: usize = 2;
/// The same for any number of workers.
const RUNS: usize = 36;
const WANTED: f64 = 2.5;

/// From the first request until the last run is seen to have succeeded.
async fn rate(workers: usize) -> f64 {
    let pool = pool::Pool::new(30);
    let (replica, _workers) = (pool.replica(), Vec::from_iter((0..workers).map(|_| pool.worker(SLOTS))));
    let body =
        json!({ "assistant_id": "sleeper", "input": { "messages": [{ "role": "user", "content": "Hi" }] } });
    let start = Instant::now();
    let runs: Vec<_> =
        stream::iter(0..RUNS).map(|_| replica.submit(body.clone())).buffered(4).collect().await;
    replica.all_succeed(&runs).await;
    let seconds = start.elapsed().as_secs_f64();
    let rate = RUNS as f64 / seconds;
    println!("{workers} x {SLOTS} slots: {RUNS} runs in {seconds:.1} s, {rate:.2} a second");
    rate
}

#[tokio::main]
async fn main() -> ExitCode {
    let (one, three) = (rate(1).await, rate(3).await);
    println!("ratio {:.2}; at least {WANTED} is wanted", three / one);
    if three / one >= WANTED { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
