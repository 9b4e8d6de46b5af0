//! The process that the durability tests start, race and kill.
//!
//! `graph-worker JOB DB_FILE THREAD` prints `opening`, `opened`, a line for each task, and `finished` or `error`.
//! JOB is a workload, or `read`, or `gate` or `queue`, which add one to the thread's count once the input ends.

use std::process::ExitCode;

use deepgraph_tests::Fallible;
use deepgraph_tests::workloads::graphs::Work;
use deepgraph_tests::workloads::{Workload, work};
use graph_checkpoint::Sqlite;
use graph_core::{Archive, OnBusy, START, StateGraph};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run().await else { return ExitCode::SUCCESS };
    println!("error {error:?}");
    ExitCode::FAILURE
}

async fn run() -> Fallible<()> {
    let [_, job, db, thread] = <[String; 4]>::try_from(std::env::args().collect::<Vec<_>>())
        .map_err(|_| "usage: graph-worker JOB DB_FILE THREAD")?;
    println!("opening");
    let sqlite = Sqlite::builder(db).read_only(job == "read").open().await?;
    println!("opened");
    match job.as_str() {
        "read" => {
            let values = Archive::new(sqlite.clone()).state(thread).await?.state.values;
            println!("values {}", serde_json::to_string(&values)?);
        }
        "gate" => count_one(&sqlite, &thread, OnBusy::Refuse).await?,
        "queue" => count_one(&sqlite, &thread, OnBusy::Wait).await?,
        _ => serde_json::from_value::<Workload>(job.into())?.finish(sqlite.clone(), &thread).await?,
    }
    println!("finished");
    Ok(sqlite.close().await?)
}

async fn count_one(sqlite: &Sqlite, thread: &str, on_busy: OnBusy) -> Fallible<()> {
    let graph = StateGraph::<Work>::new()
        .node("gate", |state, _| async move {
            let result = work(state.count);
            std::io::read_to_string(std::io::stdin())?;
            Ok(Work::update().count(1).log([result]))
        })
        .edge(START, "gate");
    graph
        .compile()?
        .with_checkpointer(sqlite.clone())
        .thread(thread)
        .run(Work::update())
        .on_busy(on_busy)
        .await?;
    Ok(())
}
