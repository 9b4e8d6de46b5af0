//! The workloads on the default deep agent.

use std::time::Duration;

use deepgraph::checkpoint::Sqlite;
use deepgraph::harness::backend::FILES;
use deepgraph::harness::{Agent, DeepAgentBuilder};
use deepgraph::models::{Message, ScriptedModel, ToolCall};
use graph_bench::{Fallible, Measured, RECURSION_LIMIT, text, timed};
use serde_json::json;

/// An agent whose model writes one file on each of `turns` turns, and then answers.
fn writer(turns: u64, latency: Duration, sqlite: &Sqlite) -> DeepAgentBuilder {
    let texts: Vec<_> = (0..turns).map(text).collect();
    let model = ScriptedModel::from_fn(move |request| {
        let last_turn = request.messages.last().and_then(|last| last.tool_call_id()?.parse::<usize>().ok());
        let turn = last_turn.map_or(0, |last| last + 1);
        let Some(text) = texts.get(turn) else { return Ok(Message::assistant("done")) };
        let arguments = json!({ "file_path": format!("/{turn}.txt"), "content": text });
        Ok(Message::assistant("").with_tool_call(ToolCall::new(turn.to_string(), "write_file", arguments)))
    });
    let model = model.with_latency(latency).with_context_window(100_000_000).without_recording();
    Agent::deep(model).checkpointer(sqlite.clone())
}

async fn files_written(agent: Agent, thread: String) -> Fallible<u64> {
    let outcome = agent.thread(thread).run(Agent::input("go")).recursion_limit(RECURSION_LIMIT).await?;
    Ok(outcome.state.get(&FILES)?.len() as u64)
}

pub(crate) async fn agent(n: u64, db: &str) -> Measured {
    let sqlite = Sqlite::open(db).await?;
    let measured = timed(files_written(writer(n, Duration::ZERO, &sqlite).build()?, "t".to_owned())).await;
    sqlite.close().await?;
    measured
}

/// Records `n` threads of 20 turns, under the name by which `deepgraph replay` knows its own.
pub(crate) async fn record(n: u64, db: &str) -> Measured {
    let sqlite = Sqlite::open(db).await?;
    let agent = writer(20, Duration::ZERO, &sqlite).name("deepgraph").build()?;
    let measured = timed(async {
        let mut files = 0;
        for thread in 0..n {
            files += files_written(agent.clone(), thread.to_string()).await?;
        }
        Ok(files)
    })
    .await;
    sqlite.close().await?;
    measured
}

pub(crate) async fn swarm(n: u64, db: &str) -> Measured {
    let sqlite = Sqlite::open(db).await?;
    let agent = writer(5, Duration::from_millis(100), &sqlite).build()?;
    let measured = timed(async {
        let runs: Vec<_> =
            (0..n).map(|thread| tokio::spawn(files_written(agent.clone(), thread.to_string()))).collect();
        futures::future::try_join_all(runs).await?.into_iter().sum()
    })
    .await;
    sqlite.close().await?;
    measured
}
