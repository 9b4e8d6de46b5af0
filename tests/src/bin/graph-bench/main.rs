//! This project's side of the benchmark. See `tests/bench/README.md` for the workloads, and
//! `docs/performance.md` for the rest.

mod agents;
mod cpu;
mod graphs;
mod long_chat;
mod long_thread;
#[cfg(feature = "postgres")]
mod postgres;
mod search;
mod waking;

use std::time::Instant;

use deepgraph_tests::Fallible;
use serde_json::json;

/// High enough for any size of workload.
const RECURSION_LIMIT: u64 = 10_000_000;

/// The seconds that a workload took, and the value that shows it was done.
type Measured = Fallible<(f64, u64)>;

#[tokio::main]
async fn main() -> Fallible<()> {
    let usage = "usage: graph-bench WORKLOAD N DB_FILE, where WORKLOAD is loop, fanout, durable-loop, chat, reopen, \
                 agent, swarm, record, prompts, replay-prompts, edits, \
                 cpu-sequence, cpu-parallel, long-thread, search, sleeping or waking; \
                 or with the feature `services`: graph-bench pool-waking N NEW_SCHEMA; \
                 or with the feature `postgres`: graph-bench postgres-commits N URL";
    let [_, workload, n, db] =
        <[String; 4]>::try_from(std::env::args().collect::<Vec<_>>()).map_err(|_| usage)?;
    let n = n.parse().map_err(|_| usage)?;
    let (seconds, check) = match workload.as_str() {
        "loop" => graphs::counting(n, None).await?,
        "durable-loop" => graphs::counting(n, Some(&db)).await?,
        "fanout" => graphs::fanout(n).await?,
        "chat" => graphs::chat(n, &db).await?,
        "reopen" => graphs::reopen(n, &db).await?,
        "agent" => agents::agent(n, &db).await?,
        "swarm" => agents::swarm(n, &db).await?,
        "record" => agents::record(n, &db).await?,
        "prompts" => return long_chat::prompts(n, &db).await,
        "replay-prompts" => long_chat::replay(&db).await?,
        "edits" => long_chat::edits(n, &db).await?,
        "cpu-sequence" => cpu::two_nodes(n, cpu::Order::Sequence).await?,
        "cpu-parallel" => cpu::two_nodes(n, cpu::Order::Parallel).await?,
        "search" => return search::search(n, &db).await,
        "long-thread" => return long_thread::compare(n, &db).await,
        "sleeping" => return waking::sleeping(n, &db).await,
        "waking" => return waking::on_sqlite(n, &db).await,
        #[cfg(feature = "services")]
        "pool-waking" => return waking::in_a_pool(n, &db).await,
        #[cfg(feature = "postgres")]
        "postgres-commits" => return postgres::commits(n, &db).await,
        _ => return Err(usage.into()),
    };
    println!("{}", json!({ "seconds": seconds, "check": check }));
    Ok(())
}

async fn timed(work: impl Future<Output = Fallible<u64>>) -> Measured {
    let start = Instant::now();
    let check = work.await?;
    Ok((start.elapsed().as_secs_f64(), check))
}

/// 1,024 characters that barely compress: the same as the peer's.
fn text(seed: u64) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let next =
        |x: &u64| Some(x.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
    std::iter::successors(Some(seed), next)
        .skip(1)
        .take(1024)
        .map(|x| char::from(ALPHABET[(x >> 58) as usize]))
        .collect()
}
