//! `serve`

mod files;

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use deep_harness::middleware::Snapshots;
use graph_server::Server;

pub(super) use self::files::ServedFiles;
use crate::agent_files::AgentFiles;
use crate::config::{self, Configure, Settings, Setup};
use crate::database::{Access, Database};
use crate::env;
use crate::exit::{Exit, Result};
use crate::flags::{AgentFlags, Place};
use crate::listen::ListenFlags;
use crate::pool::{self, PoolFlags};

/// It can hold several, apart by spaces.
const WEBHOOK_SECRET_VARIABLE: &str = "DEEPGRAPH_WEBHOOK_SECRET";

#[derive(clap::Args)]
pub(crate) struct ServeFlags {
    #[command(flatten)]
    listen: ListenFlags,
    /// What clients call the agent: its graph id
    #[arg(long, default_value = "agent", value_parser = NonEmptyStringValueParser::new())]
    name: String,
    /// What the agent is for, as MCP clients show it to their models
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A host that webhooks may go to though it is not public; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_webhook_host: Vec<String>,
    /// Delete the server's threads once they have been idle for this long, such as 30d [default: never]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    thread_ttl: Option<Duration>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    agent: AgentFlags,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    pool: PoolFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// How many runs work at once [default: 2000]
    #[arg(long, value_name = "N")]
    max_running: Option<NonZeroUsize>,
    /// How many more may wait, before the answer is 429 [default: 10000]
    #[arg(long, value_name = "N")]
    max_queued: Option<usize>,
    /// How many attempts at a run may die with their servers before it fails [default: 10]
    #[arg(long, value_name = "N", conflicts_with = "temporal")]
    max_attempts: Option<NonZeroU32>,
    /// How many WebSockets may be open [default: 2000]
    #[arg(long, value_name = "N")]
    max_sockets: Option<usize>,
    /// The largest request body [default: 8388608]
    #[arg(long, value_name = "N")]
    max_body_bytes: Option<NonZeroUsize>,
    /// How much of a run's stream is kept for a client that is slow or rejoins [default: 8388608]
    #[arg(long, value_name = "N")]
    stream_buffer_bytes: Option<NonZeroUsize>,
    /// How long runs get to reach a checkpoint after a signal; they go on at the next start [default: 25s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    grace: Option<Duration>,
}

pub(crate) async fn serve(flags: ServeFlags) -> Result<Exit> {
    let ServeFlags {
        listen,
        name,
        description,
        allow_webhook_host,
        thread_ttl,
        mut place,
        agent,
        limits,
        pool,
    } = flags;
    let listen = listen.check(&place, Settings::read(agent.config.as_deref(), &place)?.callers()?)?;
    place.secrets.extend(listen.tls_key().map(ToOwned::to_owned));
    let webhook_secrets = env::read(|var| var(WEBHOOK_SECRET_VARIABLE))?.unwrap_or_default();
    let temporal = pool.check_if_wanted(&place)?;
    let Setup { agent, backend, files, .. } = config::setup(&agent, &place).await?;
    let folder = match Snapshots::folder_of(&*backend) {
        Some(folder) => folder,
        None => place.workspace()?,
    };
    Database::with(&place, Access::Create, async |database| {
        let server = match temporal {
            Some(temporal) => pool::replica(database, temporal).await?,
            None => Server::new(database.storage.clone()),
        };
        // An approval shows no more of a file than the agent could read.
        let readable = agent.tools().has("read_file").then(|| AgentFiles::new(files, database));
        let workspace = ServedFiles::new(database, &place, folder, listen.callers.as_ref())
            .map(|served| served.reading(readable));
        let server = webhook_secrets.split_whitespace().fold(server, Server::webhook_secret);
        let server = allow_webhook_host.into_iter().fold(server, Server::allow_webhook_host);
        let server = server
            .set(description, |server, text| server.describe(&name, text))
            .set(thread_ttl, Server::thread_ttl)
            .graph(name, agent.into_graph())
            .error_codes(deep_harness::error_code)
            .set(workspace, Server::workspace)
            .set(&listen.callers, |server, callers| callers.limit(server))
            .set(limits.max_running.map(NonZeroUsize::get), Server::max_running)
            .set(limits.max_queued, Server::max_queued)
            .set(limits.max_attempts.map(NonZeroU32::get), Server::max_attempts)
            .set(limits.max_sockets, Server::max_sockets)
            .set(limits.max_body_bytes.map(NonZeroUsize::get), Server::max_body_bytes)
            .set(limits.stream_buffer_bytes.map(NonZeroUsize::get), Server::stream_buffer_bytes)
            .set(limits.grace, Server::grace);
        listen.serve(server).await
    })
    .await
}
