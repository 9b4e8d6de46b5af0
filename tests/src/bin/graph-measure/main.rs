//! The workloads of `docs/performance.md` that are not in the side-by-side benchmark.

mod long_chat;
mod long_thread;
#[cfg(feature = "postgres")]
mod postgres;
mod search;
mod waking;

use graph_bench::{Fallible, arguments, report};

const USAGE: &str = "usage: graph-measure WORKLOAD N DB_FILE, where WORKLOAD is prompts, replay-prompts, edits, \
                     long-thread, search, sleeping or waking; \
                     or with the feature `services`: graph-measure pool-waking N NEW_SCHEMA; \
                     or with the feature `postgres`: graph-measure postgres-commits N URL";

#[tokio::main]
async fn main() -> Fallible<()> {
    let (workload, n, db) = arguments().ok_or(USAGE)?;
    match workload.as_str() {
        "prompts" => long_chat::prompts(n, &db).await,
        "replay-prompts" => long_chat::replay(&db).await.map(report),
        "edits" => long_chat::edits(n, &db).await.map(report),
        "search" => search::search(n, &db).await,
        "long-thread" => long_thread::compare(n, &db).await,
        "sleeping" => waking::sleeping(n, &db).await,
        "waking" => waking::on_sqlite(n, &db).await,
        #[cfg(feature = "services")]
        "pool-waking" => waking::in_a_pool(n, &db).await,
        #[cfg(feature = "postgres")]
        "postgres-commits" => postgres::commits(n, &db).await,
        _ => Err(USAGE.into()),
    }
}
