//! `export` and `import`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use graph_core::housekeeping::ExportedThread;

use crate::args::{Place, Target};
use crate::database::{Access, Database};
use crate::exit::{Exit, Failure, Result};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct ExportFlags {
    #[command(flatten)]
    target: Target,
    /// Makes no difference: an export is JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ImportFlags {
    #[command(flatten)]
    place: Place,
    /// What `export` wrote, or - for stdin
    file: PathBuf,
    /// The thread's id [default: the one that it had]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    to: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn export(args: ExportFlags) -> Result<Exit> {
    Database::with(&args.target.place, Access::Read, async |database| {
        let thread = database.thread(args.target.thread.as_deref()).await?.id;
        // An export is printable ASCII, so there is nothing to clean.
        let written = database.archive.export(&thread).await?.write_to(BufWriter::new(io::stdout())).await;
        match written {
            Err(error)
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

pub(crate) async fn import(args: ImportFlags) -> Result<Exit> {
    // Read first, so that a bad file creates no database.
    let unusable = |why: &dyn std::fmt::Display| Failure::usage(format!("{:?}: {why}", args.file));
    let read = match args.file.as_os_str() == "-" {
        true if io::stdin().is_terminal() => {
            return Err(Failure::usage("pipe an export in, or name its file"));
        }
        true => ExportedThread::read(io::stdin()),
        false => ExportedThread::read(File::open(&args.file).map_err(|error| unusable(&error))?),
    };
    let thread = args.to.into_iter().fold(read.map_err(|error| unusable(&error))?, ExportedThread::renamed);
    Database::with(&args.place, Access::Create, async |database| {
        let record = database.archive.import(thread).await.map_err(|error| match error.kind() {
            graph_core::ErrorKind::ThreadExists => Failure::usage(format!("{error} (--to gives it another)")),
            _ => error.into(),
        })?;
        if args.json {
            terminal::print_json(&record)
        } else {
            terminal::print(format_args!("Imported the thread {} ({})", record.id, record.status))
        }
    })
    .await?;
    Ok(Exit::Done)
}
