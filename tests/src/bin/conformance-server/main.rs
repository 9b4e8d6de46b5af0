//! Serves the graphs that tests/conformance/server specifies, on 127.0.0.1.

mod extra;
mod graphs;

use std::error::Error;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use graph_checkpoint::Sqlite;
use graph_server::Server;

const USAGE: &str = "usage: conformance-server PORT [OPTION...]

  --db FILE        the database; by default a temporary one
  --key KEY        require this API key
  --extra          also serve `tokens`, `nested`, `counter` and `agent`
  --max-running N
  --max-queued N
  --grace SECONDS
  --trace FILE     append a line each time that a task of `slow` starts

With the port 0 the system chooses one. The first line of output names it.";

#[derive(Default)]
struct Options {
    port: u16,
    database: Option<PathBuf>,
    key: Option<String>,
    has_extra: bool,
    max_running: Option<usize>,
    max_queued: Option<usize>,
    grace: Option<Duration>,
    trace: Option<PathBuf>,
}

impl Options {
    fn parse(mut words: impl Iterator<Item = String>) -> Option<Self> {
        let mut options = Self { port: words.next()?.parse().ok()?, ..Self::default() };
        while let Some(flag) = words.next() {
            match &*flag {
                "--db" => options.database = Some(words.next()?.into()),
                "--key" => options.key = Some(words.next()?),
                "--extra" => options.has_extra = true,
                "--max-running" => options.max_running = Some(words.next()?.parse().ok()?),
                "--max-queued" => options.max_queued = Some(words.next()?.parse().ok()?),
                "--grace" => {
                    options.grace = Some(Duration::try_from_secs_f64(words.next()?.parse().ok()?).ok()?)
                }
                "--trace" => options.trace = Some(words.next()?.into()),
                _ => return None,
            }
        }
        Some(options)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Some(options) = Options::parse(std::env::args().skip(1)) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    match serve(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(options: Options) -> Result<(), Box<dyn Error>> {
    let scratch = options.database.is_none().then(tempfile::tempdir).transpose()?;
    let temporary = scratch.as_ref().map(|folder| folder.path().join("runs.db"));
    let database = Sqlite::open(options.database.or(temporary).unwrap_or_default()).await?;

    let mut server = Server::new(database.clone())
        .error_codes(deep_harness::error_code)
        .graph("echo", graphs::echo()?)
        .graph("approve", graphs::approve()?)
        .graph("slow", graphs::slow(options.trace)?);
    if options.has_extra {
        server = server
            .graph("tokens", extra::tokens()?)
            .graph("nested", extra::nested()?)
            .graph("patient", extra::patient()?)
            .graph("counter", extra::counter()?)
            .graph("agent", &*extra::agent()?);
    }
    server = options.key.into_iter().fold(server, Server::api_key);
    server = options.max_running.into_iter().fold(server, Server::max_running);
    server = options.max_queued.into_iter().fold(server, Server::max_queued);
    server = options.grace.into_iter().fold(server, Server::grace);

    let listening = server.bind((Ipv4Addr::LOCALHOST, options.port)).await?;
    println!("listening on http://{}", listening.address());
    listening.serve().await?;
    Ok(database.close().await?)
}
