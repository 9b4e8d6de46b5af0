use clap::builder::NonEmptyStringValueParser;
use graph_core::diff::{Author, Change, ChannelDiff, Part};
use graph_core::{START, ThreadId};
use serde_json::{Value, json};

use crate::args::Target;
use crate::database::{Access, Database};
use crate::exit::{Exit, Result};
use crate::kinds;
use crate::terminal::{self, brief, indented};

/// How much is shown of a value that is not text.
const PREVIEW: usize = 200;

#[derive(clap::Args)]
pub(crate) struct DiffFlags {
    #[command(flatten)]
    target: Target,
    /// A checkpoint from `history`, or a bookmark
    #[arg(value_name = "A")]
    from: String,
    /// Another [default: the newest]
    #[arg(value_name = "B")]
    to: Option<String>,
    /// The thread that B is in [default: the same]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    other: Option<String>,
    /// Print JSON, with nothing shortened
    #[arg(long)]
    json: bool,
}

pub(crate) async fn diff(args: DiffFlags) -> Result<Exit> {
    Database::with(&args.target.place, Access::Read, async |database| {
        let (archive, thread) = (&database.archive, database.thread(args.target.thread.as_deref()).await?.id);
        let other = database.thread(Some(args.other.as_deref().unwrap_or(thread.as_str()))).await?.id;
        let from = archive.resolve(&thread, &args.from).await?;
        let to = super::show::snapshot(database, &other, args.to.as_deref()).await?.checkpoint.id;
        let channels = archive.diff((&thread, &from), (&other, &to)).await?;
        if args.json {
            let (from, to) = (
                json!({ "thread": thread, "checkpoint": from }),
                json!({ "thread": other, "checkpoint": to }),
            );
            return terminal::print_json(&json!({ "from": from, "to": to, "channels": channels }));
        }
        terminal::print(format_args!("From {thread} at {from} to {other} at {to}"))?;
        if channels.is_empty() {
            return terminal::print("\nNo channel differs.");
        }
        channels.iter().try_for_each(|diff| terminal::print(channel(diff, &other)))
    })
    .await?;
    Ok(Exit::Done)
}

/// The changes, each run of them under its author.
fn channel(diff: &ChannelDiff, thread: &ThreadId) -> String {
    let mut lines = vec![format!("\n{}", diff.channel)];
    for run in diff.changes.chunk_by(|a, b| a.by == b.by) {
        lines.extend(run[0].by.iter().map(|by| format!("  {}", author(by, thread))));
        lines.extend(run.iter().map(|change| indented(&difference(change, diff.kind.as_deref()), 2)));
    }
    lines.join("\n")
}

fn author(by: &Author, thread: &ThreadId) -> String {
    let who = match (&by.node, &by.task) {
        (Some(node), _) if *node == START => "the input".to_owned(),
        (Some(node), Some(task)) => format!("{node} (task {task})"),
        _ => format!("the {}", by.source),
    };
    let place = if by.thread == *thread { String::new() } else { format!(" of {}", by.thread) };
    let verb = if by.undone { "without the change by" } else { "by" };
    format!("{verb} {who}, at {}{place}:", by.checkpoint)
}

fn difference(change: &Change, kind: Option<&str>) -> String {
    let place = match &change.at {
        Part::Item(index) => format!("[{index}] "),
        Part::Key(key) => format!("{key}: "),
        Part::Line(number) => format!("{number}| "),
        _ => String::new(),
    };
    if !change.inside.is_empty() {
        let inside = change.inside.iter().map(|inner| indented(&difference(inner, None), 1));
        return format!("~ {}\n{}", place.trim_end(), inside.collect::<Vec<_>>().join("\n"));
    }
    let show = |value: &Value| match (&change.at, value) {
        (Part::Line(_), Value::String(line)) => line.clone(),
        (Part::Item(_), _) if kind.is_some() => kinds::render(kind, &json!([value])),
        _ => brief(&value.to_string(), PREVIEW),
    };
    let sides = [('-', &change.before), ('+', &change.after)].into_iter();
    let lines = sides.filter_map(|(sign, value)| Some(format!("{sign} {place}{}", show(value.as_ref()?))));
    lines.map(|line| line.replace('\n', "\n  ")).collect::<Vec<_>>().join("\n")
}
