//! `import --langgraph`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use deepgraph::langgraph::{self, Import, Report, Subject};
use serde_json::json;

use crate::config::{self, Configure};
use crate::database::{Access, Database, Location};
use crate::exit::{Exit, Failure, Result};
use crate::flags::Place;
use crate::terminal::{self, ProgressBar, counted, exact_json, joined, visible};

/// Of the threads and items that came with the same remark, so many are named.
const MOST_NAMED: usize = 5;

#[derive(clap::Args)]
#[command(next_help_heading = "From LangGraph")]
pub(crate) struct LangGraphFlags {
    /// Import all threads and items of LangGraph's SQLite file or Postgres database
    #[arg(long, value_name = "FILE|URL", conflicts_with_all = ["file", "to"])]
    pub langgraph: Option<PathBuf>,
    /// The key in a checkpoint's metadata that names the thread's owner
    #[arg(long, value_name = "KEY", conflicts_with = "file", value_parser = NonEmptyStringValueParser::new())]
    owner_from: Option<String>,
    /// A namespace that names its items' owner, such as memories.{owner}
    #[arg(long, value_name = "PATTERN", conflicts_with = "file")]
    owned_items: Vec<String>,
    /// The owner of all other threads and items
    #[arg(long, value_name = "USER", conflicts_with = "file", value_parser = NonEmptyStringValueParser::new())]
    owner: Option<String>,
    /// The graph that goes on with the threads [default: for an agent's, this program's]
    #[arg(long, value_name = "NAME", conflicts_with = "file", value_parser = NonEmptyStringValueParser::new())]
    graph: Option<String>,
    /// A channel of the agent's state that your Rust agent has too
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    keep_channel: Vec<String>,
    /// Embed the items as the [store] of this agent.toml says
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    config: Option<PathBuf>,
}

pub(super) async fn import(
    source: PathBuf,
    flags: LangGraphFlags,
    place: &Place,
    is_json: bool,
) -> Result<Exit> {
    if let Some(file) = &flags.config {
        config::set_up_store(file, place)?;
    }
    // Opened first, so that a bad source creates no database.
    let source = open(source, place).await?;
    let mut bar = ProgressBar::new("Importing");
    let import = Import::new(source)
        .set(flags.owner_from, Import::owner_from)
        .set(flags.owned_items, Import::owned_items)
        .set(flags.owner, Import::owner)
        .set(flags.graph, Import::graph)
        .set(flags.keep_channel, Import::keep_channel)
        .on_progress(move |done, total| bar.show(done as usize, total as usize));
    let report = Database::with(place, Access::Create, async |database| {
        Ok(import.run_apart(database.archive.clone(), database.storage.clone()).await?)
    })
    .await?;
    if is_json {
        terminal::print_json(&report)?;
    } else {
        print(&report)?;
    }
    Ok(if report.is_complete() { Exit::Done } else { Exit::Failed })
}

async fn open(source: PathBuf, place: &Place) -> Result<langgraph::Database> {
    let opened = match Location::parse(source).map_err(|why| Failure::usage(format!("--langgraph {why}")))? {
        Location::File(path) => {
            let real = |path: &Path| path.canonicalize().ok();
            if real(&path).is_some() && real(&path) == place.database()?.file().and_then(real) {
                return Err(Failure::usage("--langgraph and --db name the same file; give --db another"));
            }
            langgraph::Database::open(path).await
        }
        #[cfg(feature = "postgres")]
        Location::Postgres(url) => langgraph::Database::connect(&url).await,
    };
    opened.map_err(Failure::usage)
}

fn print(report: &Report) -> Result<()> {
    let mut remarks: BTreeMap<&str, Vec<&Subject>> = BTreeMap::new();
    for problem in &report.problems {
        match problem.is_left_out {
            true => terminal::note(format_args!(
                "Left out {}: {}",
                name(&problem.subject),
                visible(&problem.message)
            )),
            false => remarks.entry(&problem.message).or_default().push(&problem.subject),
        }
    }
    for (message, subjects) in remarks {
        let named = joined(subjects.iter().take(MOST_NAMED).map(|subject| name(subject)));
        let more = match subjects.len().saturating_sub(MOST_NAMED) {
            0 => String::new(),
            more => format!(" and {more} more, which --json names"),
        };
        terminal::note(format_args!("warning: {named}{more}: {}", visible(message)));
    }
    for note in &report.notes {
        terminal::note(format_args!("note: {}", visible(note)));
    }
    let (threads, items) = (counted(report.threads, "thread"), counted(report.items, "item"));
    let mut lines =
        vec![format!("Imported {threads} with {}, and {items}.", counted(report.checkpoints, "checkpoint"))];
    if report.unchanged_threads + report.unchanged_items > 0 {
        let (threads, items) =
            (counted(report.unchanged_threads, "thread"), counted(report.unchanged_items, "item"));
        lines.push(format!("Already here: {threads} and {items}."));
    }
    let (threads, items) = (report.threads - report.owned_threads, report.items - report.owned_items);
    if report.owned_threads + report.owned_items > 0 && threads + items > 0 {
        let (threads, items) = (counted(threads, "thread"), counted(items, "item"));
        lines.push(format!("Without an owner, and so only for administrators: {threads} and {items}."));
    }
    terminal::print(lines.join("\n"))
}

fn name(subject: &Subject) -> String {
    match subject {
        Subject::Thread(id) => format!("thread {}", exact_json(&json!(id))),
        Subject::Item(namespace, key) => {
            format!("item {} in {}", exact_json(&json!(key)), exact_json(&json!(namespace)))
        }
        other => format!("{other:?}"),
    }
}
