use graph_core::{Archive, CheckpointInfo, Namespace, Text, ThreadId, ThreadRecord};

use crate::args::Target;
use crate::database::{Access, Database};
use crate::exit::{Exit, Result};
use crate::terminal::{self, Table, joined, time};

#[derive(clap::Args)]
pub(crate) struct HistoryFlags {
    #[command(flatten)]
    target: Target,
    /// Add the checkpoints of sub-agents and other nested graphs
    #[arg(long)]
    nested: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn history(args: HistoryFlags) -> Result<Exit> {
    Database::with(&args.target.place, Access::Read, async |database| {
        let record = database.thread(args.target.thread.as_deref()).await?;
        let (archive, thread) = (&database.archive, record.id.clone());
        let mut checkpoints = oldest_first(archive, &thread, &Namespace::root()).await?;
        let nested = if args.nested || !args.json { archive.nested(&thread).await? } else { Vec::new() };
        for namespace in nested.iter().filter(|_| args.nested) {
            checkpoints.extend(oldest_first(archive, &thread, namespace).await?);
        }
        if args.json {
            return terminal::print_json(&checkpoints);
        }
        let mut table = table(&checkpoints, &record);
        if record.pruned {
            table.remark("\nSome checkpoints have been pruned.".to_owned());
        }
        if !args.nested && !nested.is_empty() {
            table.remark(format!("\nNested graphs: {}. --nested lists their checkpoints.", nested.len()));
        }
        terminal::print(format_args!("Thread {thread}\n\n{table}"))
    })
    .await?;
    Ok(Exit::Done)
}

async fn oldest_first(
    archive: &Archive,
    thread: &ThreadId,
    graph: &Namespace,
) -> Result<Vec<CheckpointInfo>> {
    let mut checkpoints = archive.history(thread, graph).await?;
    checkpoints.reverse();
    Ok(checkpoints)
}

/// Each row follows from the one above it, unless a remark says otherwise.
fn table(checkpoints: &[CheckpointInfo], record: &ThreadRecord) -> Table<6> {
    let mut table = Table::new(["ID", "STEP", "SOURCE", "TIME", "RAN", "NEXT"]);
    let mut above = None;
    for CheckpointInfo { id, parent, step, source, ran, next, time_ms, .. } in checkpoints {
        let graph = id.namespace();
        if let Some(task) = graph.task()
            && above.is_none_or(|above: &graph_core::CheckpointId| above.namespace() != graph)
        {
            table.remark(format!("\n-- {}, run by task {task}", graph.path().join(" > ")));
        } else if let Some(parent) =
            parent.as_ref().filter(|parent| above.is_some_and(|above| above != *parent))
        {
            table.remark(format!("-- a branch from {parent}"));
        }
        let names = record.bookmarks.iter().filter(|(_, at)| *at == id);
        table.row([
            names.fold(id.to_string(), |cell, (name, _)| format!("{cell} ({name})")),
            step.to_string(),
            source.to_string(),
            time(*time_ms),
            nodes(ran),
            nodes(next),
        ]);
        above = Some(id);
    }
    table
}

/// Counts repeats, since a fan-out can have thousands of tasks of one node.
pub(super) fn nodes(tasks: &[Text]) -> String {
    joined(tasks.chunk_by(PartialEq::eq).map(|same| match same.len() {
        1 => same[0].to_string(),
        count => format!("{} x{count}", same[0]),
    }))
}
