//! What the Postgres checkpointer promises. `tests/services.sh` runs the tests that need a server.

mod contract;

use std::env;

use graph_checkpoint::Postgres;
use graph_core::ThreadId;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test through tests/services.sh"))
}

/// The URL of a schema that does not exist yet.
fn fresh_url() -> String {
    format!("{}?schema=t{}", variable("DEEPGRAPH_TEST_POSTGRES"), ThreadId::generate())
}

async fn fresh() -> Postgres {
    Postgres::connect(fresh_url()).await.unwrap()
}
