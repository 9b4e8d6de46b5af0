use clap::builder::NonEmptyStringValueParser;
use graph_core::{Text, ThreadId};
use serde_json::{Map, Value};

use super::show::snapshot;
use crate::args::Target;
use crate::database::{Access, Database};
use crate::exit::{Exit, Failure, Result};
use crate::{kinds, terminal};

#[derive(clap::Args)]
pub(crate) struct ForkFlags {
    #[command(flatten)]
    target: Target,
    /// A checkpoint from `history`, or a bookmark [default: the newest]
    #[arg(long, value_name = "ID")]
    at: Option<String>,
    /// The new thread [default: a new id]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    to: Option<String>,
    /// Values that replace those of the checkpoint, as {"channel": value}
    #[arg(long, value_name = "JSON")]
    set: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn fork(args: ForkFlags) -> Result<Exit> {
    let set: Map<String, Value> =
        serde_json::from_str(args.set.as_deref().unwrap_or("{}")).map_err(|error| {
            Failure::usage(format!(
                r#"--set is not a JSON object ({error}); give it as '{{"channel": value}}'"#
            ))
        })?;
    let to = args.to.map_or_else(ThreadId::generate, ThreadId::from);
    Database::with(&args.target.place, Access::Write, async |database| {
        let from = database.thread(args.target.thread.as_deref()).await?.id;
        let source = snapshot(database, &from, args.at.as_deref()).await?;
        for (channel, value) in &set {
            kinds::check(source.state.kinds.get(channel.as_str()).map(Text::as_str), value).map_err(
                |why| {
                    let remedy = "`deepgraph show --json` prints the form that it takes";
                    Failure::usage(format!(
                        "--set gives `{channel}` a value that does not fit it ({why}); {remedy}"
                    ))
                },
            )?;
        }
        let at = source.checkpoint.id;
        database.archive.fork(&from, &at, &to, set).await?;
        terminal::note("A fork rewinds the saved state only. Files on disk are not rewound.");
        if args.json {
            terminal::print_json(&database.thread(Some(to.as_str())).await?)
        } else {
            terminal::print(format_args!("Forked {from} at {at} to the thread {to}"))
        }
    })
    .await?;
    Ok(Exit::Done)
}
