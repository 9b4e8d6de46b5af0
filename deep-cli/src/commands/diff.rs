use clap::builder::NonEmptyStringValueParser;
use deep_harness::backend::snapshot::FileVersion;
use deep_harness::rewind::{FileChange, FileDiff, SNAPSHOT};
use graph_core::diff::{Author, Change, ChannelDiff, Part};
use graph_core::{START, ThreadId};
use serde_json::{Value, json};

use crate::database::{Access, Database};
use crate::exit::{Exit, Result};
use crate::flags::Target;
use crate::terminal;
use crate::terminal::{change_row, indented, kinds, visible};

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
        let mut channels = archive.diff((&thread, &from), (&other, &to)).await?;
        // The files say more than the name of their snapshot does.
        let names_differ = channels.extract_if(.., |diff| diff.channel == SNAPSHOT.name()).count() > 0;
        let files = database.files(&args.target.place)?;
        let changes = match names_differ {
            true => files.changes((&thread, &from), (&other, &to)).await?,
            false => Some(Vec::new()),
        };
        if args.json {
            let mut described = Vec::new();
            for change in changes.iter().flatten() {
                let mut entry = json!(change);
                entry["diff"] = json!(files.diff(change).await?);
                described.push(entry);
            }
            let files = changes.is_some().then_some(described);
            let (from, to) = (
                json!({ "thread": thread, "checkpoint": from }),
                json!({ "thread": other, "checkpoint": to }),
            );
            return terminal::print_json(
                &json!({ "from": from, "to": to, "channels": channels, "files": files }),
            );
        }
        terminal::print(format_args!("From {thread} at {from} to {other} at {to}"))?;
        if channels.is_empty() {
            terminal::print("\nNo channel differs.")?;
        }
        channels.iter().try_for_each(|diff| terminal::print(channel(diff, &other)))?;
        let Some(changes) = changes else {
            return terminal::print("\nFiles on disk are not compared, since a snapshot is not here.");
        };
        if !changes.is_empty() {
            terminal::print("\nfiles on disk")?;
        }
        for change in &changes {
            terminal::print(indented(&file(change, files.diff(change).await?), 1))?;
        }
        Ok(())
    })
    .await?;
    Ok(Exit::Done)
}

fn file(change: &FileChange, diff: FileDiff) -> String {
    let author = match (change.is_outside, change.is_partly_outside) {
        (true, _) => " (not by the agent)",
        (_, true) => " (in part not by the agent)",
        _ => "",
    };
    let mode = |version: &FileVersion| match version {
        FileVersion::File { mode, .. } | FileVersion::Folder { mode, .. } => Some(*mode),
        _ => None,
    };
    let modes = mode(&change.before).zip(mode(&change.after)).filter(|(before, after)| before != after);
    let modes = modes.map(|(before, after)| format!(" (mode {before:o} to {after:o})")).unwrap_or_default();
    let body = match diff {
        FileDiff::Text { unified, is_cut, .. } => {
            // The row above the hunks names the file already.
            let hunks = unified.split_inclusive('\n').skip_while(|line| !line.starts_with("@@"));
            visible(&hunks.collect::<String>()) + if is_cut { "(the rest is left out)" } else { "" }
        }
        FileDiff::Binary => "(not text)".to_owned(),
        FileDiff::TooLarge => "(too large to compare)".to_owned(),
        FileDiff::NotScanned => "(not scanned)".to_owned(),
        _ => String::new(),
    };
    format!("{}{modes}{author}\n{}", change_row(change), indented(&body, 1))
}

/// The changes, each run of them under its author.
fn channel(diff: &ChannelDiff, thread: &ThreadId) -> String {
    let mut lines = vec![format!("\n{}", diff.channel)];
    for run in diff.changes.chunk_by(|a, b| a.by == b.by && a.earlier == b.earlier) {
        lines.extend(run[0].earlier.iter().chain(&run[0].by).map(|by| format!("  {}", author(by, thread))));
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
        _ => kinds::preview(value, PREVIEW),
    };
    let sides = [('-', &change.before), ('+', &change.after)].into_iter();
    let lines = sides.filter_map(|(sign, value)| Some(format!("{sign} {place}{}", show(value.as_ref()?))));
    lines.map(|line| line.replace('\n', "\n  ")).collect::<Vec<_>>().join("\n")
}
