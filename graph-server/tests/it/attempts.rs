//! `max_attempts` on a single server. Dropping a server's runtime stands for killing its process.

use graph_checkpoint::Memory;
use serde_json::json;
use tokio::runtime::Builder;

use crate::support::{TestServer, gated, until, with};

/// Does `work` on a server, which then dies.
fn until_death<T>(database: &Memory, attempts: u32, work: impl AsyncFnOnce(&TestServer) -> T) -> T {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        work(&TestServer::on(database.clone(), |server| server.max_attempts(attempts)).await).await
    })
}

#[test]
fn a_run_gets_exactly_as_many_attempts_as_are_allowed() {
    for (attempts, durability) in [(1, "sync"), (2, "sync"), (3, "sync"), (1, "exit"), (2, "exit")] {
        let database = Memory::new();
        let is_running = async |server: &TestServer, run: &str| {
            until(async || server.read(run).await["status"] != "pending").await;
            server.read(run).await["status"] == "running"
        };
        let (run, waiting) = until_death(&database, attempts, async |server| {
            let thread = server.thread().await;
            let run = server.start(&thread, with(gated("a", 1), json!({ "durability": durability }))).await;
            assert!(is_running(server, &run).await);
            (run, server.start(&thread, gated("b", 1)).await)
        });
        for _ in 1..attempts {
            assert!(until_death(&database, attempts, async |server| is_running(server, &run).await));
        }
        until_death(&database, attempts, async |server| {
            assert!(!is_running(server, &run).await, "{attempts} {durability}");
            assert_eq!(server.join(&run).await["__error__"]["error"], "GAVE_UP");
            // It has only waited, so it has lost no attempt.
            assert!(is_running(server, &waiting).await);
        });
    }
}
