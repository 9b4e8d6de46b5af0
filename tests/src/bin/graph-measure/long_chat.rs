//! The workloads on what a long thread costs. `tests/measure/long_chat.py` judges them.

use std::time::Instant;

use deep_harness::MESSAGES;
use deepgraph_tests::long_chat::{chatter, editor, file_after, file_in, first_order, prompt};
use graph_bench::{Fallible, Measured, RECURSION_LIMIT, timed};
use graph_checkpoint::Sqlite;
use serde_json::json;

/// One thread of `n` prompts. It also prints the seconds of each.
pub(crate) async fn prompts(n: u64, db: &str) -> Fallible<()> {
    let sqlite = Sqlite::open(db).await?;
    let thread = chatter().checkpointer(sqlite.clone()).build()?.thread("t");
    let (mut each, mut messages) = (Vec::new(), 0);
    for number in 0..n {
        let start = Instant::now();
        messages = thread.run(prompt(number)).await?.state.get(&MESSAGES)?.len();
        each.push(start.elapsed().as_secs_f64());
    }
    sqlite.close().await?;
    println!("{}", json!({ "seconds": each.iter().sum::<f64>(), "check": messages, "each": each }));
    Ok(())
}

/// Replays the thread that `prompts` left in `db`.
pub(crate) async fn replay(db: &str) -> Measured {
    let sqlite = Sqlite::open(db).await?;
    let thread = chatter().checkpointer(sqlite.clone()).build()?.thread("t");
    let measured = timed(async {
        let replayed = thread.replay().await?;
        match replayed.difference {
            Some(difference) => Err(difference.to_string().into()),
            None => Ok(replayed.state.get(&MESSAGES)?.len() as u64),
        }
    })
    .await;
    sqlite.close().await?;
    measured
}

/// `n` edits of a file of 200 KB in the state backend. The check is the size of the database.
pub(crate) async fn edits(n: u64, db: &str) -> Measured {
    let sqlite = Sqlite::open(db).await?;
    let thread = editor(1).checkpointer(sqlite.clone()).build()?.thread("t");
    let start = Instant::now();
    thread.run(first_order(&format!("0 {n}"))).recursion_limit(RECURSION_LIMIT).await?;
    let seconds = start.elapsed().as_secs_f64();
    if file_in(&thread.state().await?.state) != Some(file_after(usize::try_from(n)?).as_str()) {
        return Err("the stored file does not have the edits".into());
    }
    sqlite.close().await?;
    Ok((seconds, std::fs::metadata(db)?.len()))
}
