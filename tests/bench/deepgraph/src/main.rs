//! This project's side of the benchmark. See `tests/bench/README.md` for the workloads, and `docs/performance.md` for
//! the last three.

mod agents;
mod cpu;
mod graphs;

use graph_bench::{Fallible, arguments, report};

const USAGE: &str = "usage: graph-bench WORKLOAD N DB_FILE, where WORKLOAD is loop, fanout, durable-loop, chat, reopen, \
                     agent, swarm, record, cpu-sequence or cpu-parallel";

#[tokio::main]
async fn main() -> Fallible<()> {
    let (workload, n, db) = arguments().ok_or(USAGE)?;
    match workload.as_str() {
        "loop" => graphs::counting(n, None).await,
        "durable-loop" => graphs::counting(n, Some(&db)).await,
        "fanout" => graphs::fanout(n).await,
        "chat" => graphs::chat(n, &db).await,
        "reopen" => graphs::reopen(n, &db).await,
        "agent" => agents::agent(n, &db).await,
        "swarm" => agents::swarm(n, &db).await,
        "record" => agents::record(n, &db).await,
        "cpu-sequence" => cpu::two_nodes(n, cpu::Order::Sequence).await,
        "cpu-parallel" => cpu::two_nodes(n, cpu::Order::Parallel).await,
        _ => Err(USAGE.into()),
    }
    .map(report)
}
