//! The program on Postgres. `tests/services.sh` runs these.

mod commands;
mod langgraph;
#[cfg(all(unix, feature = "temporal"))]
mod pool;
mod secrets;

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
