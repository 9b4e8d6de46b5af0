use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use crate::exit::{Exit, Failure, Result};
use crate::flags::Place;
use crate::terminal;

/// A line that starts with `#` and no blank is a setting, and the file must load with any or all of them on.
const TEMPLATE: &str = include_str!("init.toml");

#[derive(clap::Args)]
pub(crate) struct InitFlags {
    /// The folder that the agent works in
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
}

pub(crate) fn init(args: InitFlags) -> Result<Exit> {
    let path = Place { workspace: args.workspace, ..Place::default() }.workspace()?.join("agent.toml");
    let unwritable = |error| Failure::failed(format!("cannot write {}: {error}", path.display()));
    let mut file = File::create_new(&path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Failure::usage(format!("{} exists already; move it away to get a fresh one", path.display()))
        }
        _ => unwritable(error),
    })?;
    if let Err(error) = file.write_all(TEMPLATE.as_bytes()) {
        // Half a file would load, without its approval rules.
        let _ = fs::remove_file(&path);
        return Err(unwritable(error));
    }
    terminal::print(format_args!("Wrote {}. Choose a model in it, then run `deepgraph`.", path.display()))?;
    Ok(Exit::Done)
}
