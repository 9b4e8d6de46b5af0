//! `export` and `import`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use deep_harness::rewind::{ExportWithFiles, RewindError};

use super::langgraph::{self, LangGraphFlags};
use crate::database::{Access, Database};
use crate::exit::{Exit, Failure, Result};
use crate::flags::{Place, Target};
use crate::terminal::{self, counted};

#[derive(clap::Args)]
pub(crate) struct ExportFlags {
    #[command(flatten)]
    target: Target,
    /// Add the files of its snapshots
    #[arg(long)]
    files: bool,
    /// Makes no difference: an export is JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ImportFlags {
    #[command(flatten)]
    place: Place,
    /// What `export` wrote, or - for stdin
    #[arg(required_unless_present = "langgraph")]
    file: Option<PathBuf>,
    /// The thread's id [default: the one that it had]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    to: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    from: LangGraphFlags,
}

pub(crate) async fn export(args: ExportFlags) -> Result<Exit> {
    Database::with(&args.target.place, Access::Read, async |database| {
        let thread = database.thread(args.target.thread.as_deref()).await?.id;
        // An export is printable ASCII, so there is nothing to clean.
        let output = BufWriter::new(io::stdout());
        let written = match args.files {
            true => database.files(&args.target.place)?.export(&thread, output).await,
            false => {
                database.archive.export(&thread).await?.write_to(output).await.map_err(RewindError::Thread)
            }
        };
        match written {
            Err(RewindError::Thread(error))
                if error
                    .find::<io::Error>()
                    .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) =>
            {
                Ok(())
            }
            written => written.map_err(Failure::failed),
        }
    })
    .await?;
    Ok(Exit::Done)
}

pub(crate) async fn import(mut args: ImportFlags) -> Result<Exit> {
    if let Some(source) = args.from.langgraph.take() {
        return langgraph::import(source, args.from, &args.place, args.json).await;
    }
    let file = args.file.unwrap_or_default();
    // Read first, so that a bad file creates no database.
    let unusable = |why: &dyn std::fmt::Display| Failure::usage(format!("{file:?}: {why}"));
    let read = match file.as_os_str() == "-" {
        true if io::stdin().is_terminal() => {
            return Err(Failure::usage("pipe an export in, or name its file"));
        }
        true => ExportWithFiles::read(io::stdin()),
        false => ExportWithFiles::read(File::open(&file).map_err(|error| unusable(&error))?),
    };
    let thread = args.to.into_iter().fold(read.map_err(|error| unusable(&error))?, ExportWithFiles::renamed);
    Database::with(&args.place, Access::Create, async |database| {
        let imported = database.files(&args.place)?.import(thread).await;
        let (record, snapshots) = imported.map_err(|error| match error {
            RewindError::Thread(error) if error.kind() == graph_core::ErrorKind::ThreadExists => {
                Failure::usage(format!("{error} (--to gives it another)"))
            }
            _ => error.into(),
        })?;
        if args.json {
            terminal::print_json(&record)
        } else {
            let files = if snapshots == 0 {
                String::new()
            } else {
                format!(" with {}", counted(snapshots, "snapshot"))
            };
            terminal::print(format_args!("Imported the thread {} ({}){files}", record.id, record.status))
        }
    })
    .await?;
    Ok(Exit::Done)
}
