//! Serves the graphs that tests/conformance/server specifies, on 127.0.0.1.

mod extra;
mod graphs;
mod options;
#[cfg(feature = "services")]
mod pool;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use deepgraph_tests::Fallible;
use deepgraph_tests::long_chat::chatter;
use deepgraph_tests::workloads::{alarm, errand};
use graph_checkpoint::Sqlite;
use graph_core::wire::JsonGraph;
use graph_server::Server;

use crate::options::{Options, USAGE};

#[tokio::main]
async fn main() -> ExitCode {
    let Some(options) = Options::parse(std::env::args().skip(1)) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    match run(&options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: &Options) -> Fallible<()> {
    match options.database.as_deref().filter(|database| database.contains("://")) {
        #[cfg(feature = "services")]
        Some(url) => pool::run(url, options).await,
        None if options.temporal.is_none() && options.slots.is_none() => on_sqlite(options).await,
        _ => Err("a pool needs a Postgres URL, and a build with the feature `services`".into()),
    }
}

async fn on_sqlite(options: &Options) -> Fallible<()> {
    let scratch = options.database.is_none().then(tempfile::tempdir).transpose()?;
    let temporary = scratch.as_ref().map(|folder| folder.path().join("runs.db"));
    let file = options.database.as_ref().map(PathBuf::from).or(temporary);
    let database = Sqlite::open(file.unwrap_or_default()).await?;
    serve(Server::new(database.clone()), options).await?;
    Ok(database.close().await?)
}

fn graphs(options: &Options) -> Fallible<Vec<(&'static str, JsonGraph)>> {
    let mut graphs = vec![
        ("echo", graphs::echo()?.into()),
        ("approve", graphs::approve()?.into()),
        ("slow", graphs::slow(options.trace.clone())?.into()),
    ];
    if options.has_extra {
        graphs.extend([
            ("tokens", extra::tokens()?.into()),
            ("nested", extra::nested()?.into()),
            ("patient", extra::patient()?.into()),
            ("counter", extra::counter()?.into()),
            ("booking", extra::booking()?.into()),
            ("deposit", extra::deposit()?.into()),
            ("sleeper", extra::sleeper()?.into_graph().into()),
            ("courier", extra::courier()?.into_graph().into()),
            ("agent", extra::agent()?.into_graph().into()),
        ]);
    }
    if options.has_chatter {
        graphs.push(("chatter", chatter().build()?.into_graph().into()));
    }
    if let Some(trace) = &options.trace {
        graphs.push(("alarm", alarm::build(trace.clone())?.into()));
        graphs.push(("errand", errand::build(trace.clone())?.into()));
    }
    Ok(graphs)
}

async fn serve(server: Server, options: &Options) -> Fallible<()> {
    let mut server = server.error_codes(deep_harness::error_code);
    server = graphs(options)?.into_iter().fold(server, |server, (name, graph)| server.graph(name, graph));
    server = options.key.iter().fold(server, Server::api_key);
    server = options.max_running.into_iter().fold(server, Server::max_running);
    server = options.max_queued.into_iter().fold(server, Server::max_queued);
    if let Some(secret) = &options.webhook_secret {
        server = server.webhook_secret(secret).allow_webhook_host("127.0.0.1");
    }
    server = options.grace.into_iter().fold(server, Server::grace);

    let listening = server.bind((Ipv4Addr::LOCALHOST, options.port)).await?;
    println!("listening on http://{}", listening.address());
    Ok(listening.serve().await?)
}
