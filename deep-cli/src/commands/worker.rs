//! `worker`

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use crate::exit::{Exit, Result};
use crate::flags::{AgentFlags, Place};
use crate::pool::PoolFlags;

#[derive(clap::Args)]
pub(crate) struct WorkerFlags {
    /// What the servers call the agent
    #[arg(long, default_value = "agent", value_parser = NonEmptyStringValueParser::new())]
    name: String,
    /// How many runs it takes at once [default: 100]
    #[arg(long, value_name = "N")]
    max_running: Option<NonZeroUsize>,
    /// How many attempts at a run may die with their workers before it fails [default: 10]
    #[arg(long, value_name = "N")]
    max_attempts: Option<NonZeroU32>,
    /// How long runs get to reach a checkpoint after a signal; they go to other workers [default: 25s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    grace: Option<Duration>,
    /// Serve /metrics on this address, with no key
    #[arg(long, value_name = "IP:PORT")]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    agent: AgentFlags,
    #[command(flatten)]
    pool: PoolFlags,
}

#[cfg(not(feature = "temporal"))]
pub(crate) async fn worker(flags: WorkerFlags) -> Result<Exit> {
    match flags.pool.check(&flags.place)? {}
}

#[cfg(feature = "temporal")]
pub(crate) async fn worker(flags: WorkerFlags) -> Result<Exit> {
    use graph_server::Worker;

    use crate::config::{self, Configure};
    use crate::database::{Access, Database};
    use crate::signals::Signals;
    use crate::{pool, terminal};

    let WorkerFlags { name, max_running, max_attempts, grace, metrics, place, agent, pool } = flags;
    let temporal = pool.check(&place)?;
    let agent = config::agent(&agent, &place).await?;
    Database::with(&place, Access::Create, async |database| {
        let worker = Worker::new(pool::postgres(database)?, temporal.clone())
            .graph(name, agent.into_graph())
            .error_codes(deep_harness::error_code)
            .set(max_running.map(NonZeroUsize::get), Worker::max_running)
            .set(max_attempts.map(NonZeroU32::get), Worker::max_attempts)
            .set(metrics, Worker::metrics)
            .set(grace, Worker::grace);
        let signals = Signals::watch()?;
        let working = worker.start().await?;
        terminal::print(format_args!("Working on {temporal}"))?;
        if let Some(address) = working.metrics_address() {
            terminal::print(format_args!("Metrics: http://{address}/metrics"))?;
        }
        signals.stop_gently(async |stop| working.run_until(stop).await).await?;
        Ok(Exit::Done)
    })
    .await
}
