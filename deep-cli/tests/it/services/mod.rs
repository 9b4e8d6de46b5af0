//! The program on Postgres. `tests/services.sh` runs these.

mod commands;
mod format_5;
mod langgraph;
#[cfg(all(unix, feature = "temporal"))]
mod pool;
mod secrets;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use graph_core::ThreadId;

/// A variable that `tests/services.sh` sets.
pub(crate) fn service(name: &str) -> String {
    let name = format!("DEEPGRAPH_TEST_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set; run this through tests/services.sh"))
}

/// The URL of a database that does not exist yet.
pub(crate) fn database() -> String {
    format!("{}?schema=cli_{}", service("POSTGRES"), ThreadId::generate().as_str().replace('-', ""))
}

/// The URL of a whole new database, for a dump that names its schema.
fn empty_database() -> String {
    let (server, name) =
        (service("POSTGRES"), format!("cli_{}", ThreadId::generate().as_str().replace('-', "")));
    psql(&server, format!("CREATE DATABASE {name}").as_bytes());
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
}

fn psql(url: &str, script: &[u8]) {
    let mut psql = Command::new(Path::new(&service("POSTGRES_BIN")).join("psql"));
    let psql = psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", url]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut psql = psql.spawn().unwrap();
    psql.stdin.take().unwrap().write_all(script).unwrap();
    assert!(psql.wait().unwrap().success());
}
