use std::collections::HashMap;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use graph_core::housekeeping::{MessageSearch, ThreadSearch};
use graph_core::{Archive, Status, ThreadRecord};
use serde_json::{Value, json};

use crate::database::{Access, Database, find_threads};
use crate::exit::{Exit, Result};
use crate::flags::{Place, parse_age};
use crate::terminal;
use crate::terminal::{Table, about, time, wake_in_words};

#[derive(clap::Args)]
pub(crate) struct ThreadsFlags {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    filters: Filters,
    /// Only threads whose messages have all these words
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    search: Option<String>,
    /// First add new messages to the database's index, which makes later searches quick
    #[arg(long)]
    update_index: bool,
    /// Only the most recent N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

// Conditions on threads. A thread must meet all that are given.
#[derive(clap::Args, Default, PartialEq)]
pub(super) struct Filters {
    /// Only threads with one of these statuses
    #[arg(long, value_delimiter = ',', value_parser = statuses())]
    status: Vec<Status>,
    /// Only threads of the graph with this name
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// Only threads last used at least this long ago, such as 30d or 12h
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Option<Duration>,
    /// Only threads used less than this long ago
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    newer_than: Option<Duration>,
    /// Only threads with this metadata; VALUE is JSON, or else text
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    metadata: Vec<Value>,
}

impl Filters {
    /// A thread that waits is in use, however long ago it ran. Only its status chooses it for removal.
    pub(super) fn spares(&self, thread: &ThreadRecord) -> bool {
        thread.wake.is_some() && self.status.is_empty()
    }

    pub(super) fn search(&self, archive: &Archive) -> ThreadSearch {
        let search = self.status.iter().copied().fold(archive.search(), ThreadSearch::status);
        let search = self.graph.iter().fold(search, ThreadSearch::graph);
        let search = self.older_than.into_iter().fold(search, ThreadSearch::older_than);
        let search = self.newer_than.into_iter().fold(search, ThreadSearch::newer_than);
        self.metadata.iter().cloned().fold(search, ThreadSearch::metadata)
    }
}

fn statuses() -> impl TypedValueParser<Value = Status> {
    PossibleValuesParser::new([
        "empty",
        "running",
        "paused",
        "waiting",
        "done",
        "failed",
        "cancelled",
        "abandoned",
    ])
    .try_map(|name| serde_json::from_value(Value::String(name)))
}

fn label(pair: &str) -> Result<Value, &'static str> {
    let (key, value) = pair.split_once('=').ok_or("give it as KEY=VALUE")?;
    Ok(json!({ key: serde_json::from_str(value).unwrap_or_else(|_| Value::from(value)) }))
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
    let access = if args.update_index { Access::Write } else { Access::Read };
    Database::with(&args.place, access, async |database| {
        let (filtered, limit) = (args.filters.search(&database.archive), args.limit.unwrap_or(usize::MAX));
        let (messages, mut excerpts) = (MessageSearch::new(&database.archive), HashMap::new());
        let words = args.search.as_deref().filter(|words| !words.trim().is_empty());
        let mut threads =
            find_threads(if words.is_some() { filtered } else { filtered.limit(limit) }).await?;
        if args.update_index {
            messages.update_index(threads.clone()).await?;
        }
        if let Some(words) = words {
            for found in messages.find(words, std::mem::take(&mut threads)).await?.into_iter().take(limit) {
                excerpts.extend(
                    messages.excerpt(&found).await?.map(|excerpt| (found.record.id.clone(), excerpt)),
                );
                threads.push(found.record);
            }
        }
        threads.reverse();
        if args.json {
            return terminal::print_json(&threads);
        }
        let mut table = Table::new(["THREAD", "STATUS", "GRAPH", "RUNS", "UPDATED", "ABOUT"]);
        for thread in threads {
            let about = match excerpts.get(&thread.id) {
                Some(excerpt) => format!("{} at {}: {excerpt}", excerpt.role, excerpt.checkpoint),
                None => about(&database.archive, &thread).await.unwrap_or_default(),
            };
            let wake = thread.wake.as_deref().filter(|_| thread.status != Status::Running);
            let about = wake.map(|wake| format!("({}) ", wake_in_words(wake))).unwrap_or_default() + &about;
            let ThreadRecord { id, status, graph, runs, updated_ms, .. } = thread;
            table.row([id.to_string(), status.to_string(), graph, runs.to_string(), time(updated_ms), about]);
        }
        terminal::print(table)
    })
    .await?;
    Ok(Exit::Done)
}
