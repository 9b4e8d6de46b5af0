use graph_core::{Archive, RunStart, ThreadRecord};

use crate::args::Place;
use crate::database::{Access, Database};
use crate::exit::{Exit, Result};
use crate::kinds;
use crate::terminal::{self, Table, brief, time};

#[derive(clap::Args)]
pub(crate) struct ThreadsFlags {
    #[command(flatten)]
    place: Place,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn threads(args: ThreadsFlags) -> Result<Exit> {
    if args.place.is_unused()? {
        if args.json {
            terminal::print_json(&[(); 0])?
        } else {
            terminal::print("No threads yet.")?
        }
        return Ok(Exit::Done);
    }
    Database::with(&args.place, Access::Read, async |database| {
        let threads = database.threads().await?;
        if args.json {
            return terminal::print_json(&threads);
        }
        let mut table = Table::new(["THREAD", "STATUS", "GRAPH", "RUNS", "UPDATED", "ABOUT"]);
        for thread in threads {
            let about = about(&database.archive, &thread).await.unwrap_or_default();
            let ThreadRecord { id, status, graph, runs, updated_ms, .. } = thread;
            table.row([id.to_string(), status.to_string(), graph, runs.to_string(), time(updated_ms), about]);
        }
        terminal::print(table)
    })
    .await?;
    Ok(Exit::Done)
}

/// Where a thread came from: the thread that it was forked from, or its first prompt. A damaged thread is
/// listed without it.
pub(crate) async fn about(archive: &Archive, thread: &ThreadRecord) -> Option<String> {
    if let Some((source, checkpoint)) = &thread.forked_from {
        return Some(format!("fork of {source} at {checkpoint}"));
    }
    let RunStart::Input(first) = archive.runs(&thread.id).await.ok()?.into_iter().next()?.start else {
        return None;
    };
    let stored = archive.state_at(&thread.id, &first).await.ok()?.state;
    let is_conversation = |channel| stored.kinds.get(channel).is_some_and(|kind| kind == kinds::MESSAGES);
    let (_, _, edits) = stored.pending.iter().find(|(_, channel, _)| is_conversation(channel))?;
    Some(brief(edits.pointer("/0/put/content")?.as_str()?, 60))
}
